"""The commands that make, publish and score models: `prepare`, `train`, `ensemble`, `push` and `evaluate`."""

import json
import logging
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from codifica.cli import options
from codifica.compact.checkpoint import BUNDLED, locate
from codifica.core.errors import CodificaError

if TYPE_CHECKING:
    from codifica.scoring.tracks import AnnotationSet

logger = logging.getLogger(__name__)

_REGISTRY_TASKS = ("tumours", "primaries")
_TRAINED_ON = "the model was trained on {:,} of these {:,} texts, so the scores flatter it"
_COUNT_AS_MISSED = "whose mentions count as missed"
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
    recipe: Annotated[str, Argument(help="A built-in recipe, a YAML file, or `registry` to learn from coded reports.")],
    data: Annotated[
        Path,
        Option(
            help="A corpus zip or folder, prepared data, BRAT or JSON Lines. To adapt an encoder, any notes. "
            "For `registry`, a table of coded reports or a review project."
        ),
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
    accuracy: Annotated[
        float | None, Option(help="For `registry`: the share of unflagged reports to get right. By default, 0.97.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="MODEL", help="For `registry`: a compact tumour model, in place of cantemist.")
    ] = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    patient_column: options.GuessedPatientColumn = None,
    date_column: options.GuessedDateColumn = None,
) -> None:
    """Train the model that a recipe describes, or learn a registry's own coding from its coded reports."""
    of_archive = {"accuracy": accuracy, "base": base, "text_columns": text_column, "id_column": id_column}
    of_archive |= {"patient_column": patient_column, "date_column": date_column}
    given: dict[str, Any] = {name: value for name, value in of_archive.items() if value is not None}
    if recipe == "registry":
        if terminology or unlabelled or settings:
            raise CodificaError("`train registry` does not go with --terminology, --unlabelled or --set")
        _train_registry(data, out, given)
        return push(str(out.resolve()), push_to, public) if push_to else None
    if given:
        raise CodificaError("--accuracy, --base and the columns' flags go only with `train registry`")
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


def _train_registry(data: Path, out: Path, settings: dict[str, Any]) -> None:
    from codifica.io.exports.terminal import print_table
    from codifica.training.archive.measures import PAGE_FILE, promise
    from codifica.training.archive.run import DISAGREEMENTS_FILE, train_registry

    measures = train_registry(data, out, **settings)
    print_table(measures["by field"], sys.stdout, "Right on the held-out reports, per cent")
    if measures["weakest sites"]:
        print_table(measures["weakest sites"], sys.stdout, "Weakest sites")
    print("\n".join(promise(measures)))
    logger.info(f"saved in {out}; {PAGE_FILE} there plots accuracy against the share that is coded unaided")
    if count := measures["disagreements"]:
        logger.info(f"disputed reports: {count:,}; `codifica review {out / DISAGREEMENTS_FILE}` opens them")


def ensemble(
    models: Annotated[list[str], Argument(help="Bundled names, checkpoint folders or Hub ids, of one task.")],
    out: Annotated[Path, Option(help="A new folder.")],
) -> None:
    """Join models into one that predicts by their vote."""
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise CodificaError(f"{out}: already exists; choose another folder")
    from codifica.hub.loading import ensemble
    from codifica.models.tensors import quietly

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
    from codifica.hub.loading import load_checkpoint
    from codifica.models.tensors import quietly

    with quietly():
        commit = load_checkpoint(model).push_to_hub(repo_id, private=not public, revision=revision)
    logger.info(f"pushed: {commit}")


def evaluate(
    gold: Annotated[Path, Option(help="A submission layout, a BRAT folder, JSON Lines, or a registry's coded table.")],
    pred: Annotated[Path, Option(help="The predictions, in any of the same forms. For tumours, records.")],
    task: Annotated[
        str, Option(help="cantemist, meddoprof, custom (any other), tumours or primaries. Registry tables need none.")
    ] = "custom",
    terminology: options.TerminologyFile = None,
    split: Annotated[str | None, Option(help="The split to take, where --gold is a whole corpus.")] = None,
    errors: Annotated[bool, Option("--errors", help="Add the error analysis and confidence intervals.")] = False,
    train: Annotated[
        list[Path] | None, Option(help="For --errors: training data, to tell seen codes from unseen ones.")
    ] = None,
    as_json: options.Json = False,
    against: Annotated[
        Path | None, Option(help="Another system's predictions, to compare with by a paired bootstrap.")
    ] = None,
) -> None:
    """Score predictions, by the official rules and strictly."""
    from codifica.core.schemes import infer_scheme
    from codifica.core.task import TASKS
    from codifica.io.lists.terminology import find_terminology
    from codifica.scoring import report
    from codifica.scoring.ids import check_overlap
    from codifica.scoring.tracks import document_places, read_annotation_set, score_tracks
    from codifica.scoring.tumours import is_coded_table

    if task not in (*TASKS, "custom", *_REGISTRY_TASKS):
        raise CodificaError(f"no task {task!r}; choose {', '.join((*TASKS, *_REGISTRY_TASKS))} or custom")
    if task in _REGISTRY_TASKS or (task == "custom" and is_coded_table(gold)):
        if against:
            raise CodificaError("--against compares mentions and codes, not a registry's rows")
        return _evaluate_tumours(gold, pred, task, as_json)
    expected, predicted = read_annotation_set(gold, split, is_gold=True), read_annotation_set(pred)
    codes = [code for name in expected.ids for _, code in expected.labelled_spans("norm", name)]
    scheme = TASKS[task].scheme if task in TASKS else infer_scheme(codes)
    code_list = find_terminology(terminology, scheme)
    valid = code_list.terms if code_list else None
    scores = score_tracks(task, expected, predicted, valid)
    if not scores:
        raise CodificaError(f"{gold} and {pred} have no track of {task} in common")
    gold_places = document_places(expected, gold)
    check_overlap(gold_places, document_places(predicted, pred), (gold, pred), "documents", _COUNT_AS_MISSED)
    tracks = list(scores)
    _warn_of_training_texts(expected, predicted, pred)
    if errors:
        seen = report.training_codes(train, expected) if train else None
        scores["errors"] = report.analyse_errors(expected, predicted, tracks, scheme, seen)
    if against:
        rival = read_annotation_set(against)
        shared = [track for track in score_tracks(task, expected, rival, valid) if track in tracks]
        if not shared or not set(expected.ids) & set(rival.ids):
            raise CodificaError(f"{against} has no track or no document id in common with {gold} and {pred}")
        # A submission may leave out a document with no mention, but a file of records has every one that was read.
        for source, system, other in ((pred, predicted, rival), (against, rival, predicted)):
            lacking = len(set(expected.ids).intersection(other.ids).difference(system.ids))
            if lacking and system.seen_in_training is not None:
                raise CodificaError(f"{source}: lacks {lacking} documents that the other system has; annotate them too")
        check_overlap(gold_places, document_places(rival, against), (gold, against), "documents", _COUNT_AS_MISSED)
        _warn_of_training_texts(expected, rival, against)
        scores["comparison"] = {track: report.compare_systems(track, expected, predicted, rival) for track in shared}
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        report.print_scores(scores, sys.stdout)


def _warn_of_training_texts(gold: "AnnotationSet", predicted: "AnnotationSet", source: Path) -> None:
    """Warn of gold documents that the model was trained on."""
    from codifica.pipeline.pipeline import text_hash

    if predicted.seen_in_training is not None:
        if count := len(predicted.seen_in_training.intersection(gold.ids)):
            logger.warning(f"{source}: {_TRAINED_ON.format(count, len(gold.ids))}")
        return
    # Only records name their model, so any other predictions are checked against each bundled one.
    hashes = [text_hash(text) for text in gold.texts.values()]
    for name in BUNDLED:
        learned = set(locate(name)[1]["training_texts"].split())
        if count := sum(digest in learned for digest in hashes):
            logger.warning(f"{source}: if this is from the bundled {name}, {_TRAINED_ON.format(count, len(gold.ids))}")


def _evaluate_tumours(gold: Path, pred: Path, task: str, as_json: bool) -> None:
    """Score reports' tumours or patients' primaries. Unless the task says which, the predictions' columns do."""
    from codifica.io.exports.terminal import print_table
    from codifica.scoring import tumours
    from codifica.scoring.ids import check_overlap

    if task == "custom" and any("omop" in row for _, row in islice(tumours.coded_rows(pred), 1)):
        task = "primaries"
    if task == "primaries":
        patients, primaries = tumours.read_primaries(gold), tumours.read_primaries(pred, is_gold=False)
        check_overlap(patients.places, primaries.places, (gold, pred), "patients", "who count as having no primary")
        scores = tumours.score_patients(patients, primaries)
    else:
        shared = tumours.shared_ids(gold, pred)
        expected, predicted = tumours.read_gold_reports(gold, shared), tumours.read_predictions(pred, shared)
        check_overlap(expected.places, predicted.places, (gold, pred), "reports", "which count as not reportable")
        scores = tumours.score_reports(expected, predicted)
        if count := sum(bool(predicted[name].seen_in_training) for name in expected.keys() & predicted.keys()):
            logger.warning(f"{pred}: {_TRAINED_ON.format(count, len(expected))}")
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        print_table([{"measure": name, **row} for name, row in scores.items()], sys.stdout)
