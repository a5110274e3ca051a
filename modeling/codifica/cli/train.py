"""The commands that make and publish models: `prepare`, `train`, `ensemble` and `push`."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from codifica.cli import options
from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)

_Public = Annotated[bool, Option("--public", help="Push in public. A model can hold words of its training notes.")]


def prepare(
    corpus: Literal["cantemist", "meddoprof"],
    source: Annotated[
        list[Path] | None, Option(help="A zip or a folder; may be repeated. Without it, Zenodo is asked.")
    ] = None,
    out: Annotated[Path | None, Option(help="In a checkout, dataset_scripts/NAME by default.")] = None,
) -> None:
    """Prepare a corpus for `load_dataset` and for training."""
    in_checkout = (folder / "dataset_scripts" / corpus for folder in (Path.cwd(), *Path.cwd().parents))
    out = out or next((folder for folder in in_checkout if folder.is_dir()), None)
    if out is None:
        raise CodificaError("this is not a checkout of codifica; name a folder with --out")
    import datasets

    from codifica.corpora.prepare import prepare

    datasets.disable_progress_bars()
    sizes = prepare(corpus, source or [], out)
    logger.info(f"{out}: {', '.join(f'{split} {size}' for split, size in sizes.items())}")


def train(
    recipe: Annotated[str, Argument(help="A built-in recipe's name, or a YAML file.")],
    data: Annotated[
        Path, Option(help="A corpus zip or folder, prepared data, BRAT or JSON Lines. To adapt an encoder, any notes.")
    ],
    out: Annotated[Path, Option(help="The checkpoint folder. The same command again resumes a stopped run.")],
    terminology: options.TerminologyFile = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="More notes, or a corpus whose labels are ignored; may be repeated.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a value: training.epochs=4.")
    ] = None,
    push_to: Annotated[
        str | None, Option("--push", metavar="REPO_ID", help="Upload checkpoints and the model.")
    ] = None,
    public: _Public = False,
) -> None:
    """Train the model that a recipe describes."""
    from codifica.training.recipe import parse_overrides, read_recipe

    # A wrong recipe is refused before torch is imported.
    validated = read_recipe(recipe, parse_overrides(settings or []))
    from codifica.io.exports.terminal import print_table
    from codifica.training.run import train
    from codifica.training.run_folder import processes, score_table

    train(validated, data, out, terminology, unlabelled=unlabelled or (), push_to=push_to, private=not public)
    if not processes().is_main_process:
        return
    if rows := score_table(out):
        print_table(rows, sys.stdout)
    logger.info(f"saved in {out}")


def ensemble(
    models: Annotated[list[str], Argument(help="Bundled names, checkpoint folders or Hub ids, of one task.")],
    out: Annotated[Path, Option(help="A new folder.")],
) -> None:
    """Join models into one that predicts by their vote."""
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise CodificaError(f"{out}: already exists; choose another folder")
    from codifica.hub.devices import quietly
    from codifica.hub.loading import ensemble

    model = ensemble(models, out.resolve().name)
    with quietly():
        model.save_pretrained(out)
    logger.info(f"saved in {out}")


def push(
    model: Annotated[str, Argument(help="A bundled name, a checkpoint folder or a Hub id.")],
    repo_id: Annotated[str, Argument(help="Such as my-hospital/tumours.")],
    public: _Public = False,
    revision: Annotated[str | None, Option(help="An existing branch to commit to.")] = None,
) -> None:
    """Upload a model to the Hugging Face Hub, privately."""
    from codifica.hub.devices import quietly
    from codifica.hub.loading import load_checkpoint

    with quietly():
        commit = load_checkpoint(model).push_to_hub(repo_id, private=not public, revision=revision)
    logger.info(f"pushed: {commit}")
