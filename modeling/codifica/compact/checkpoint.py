"""The files and the config of a checkpoint, and finding one by bundled name, folder or Hub id."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.migrations import CHECKPOINT_FORMAT, migrate_config

CONFIG_FILE = "config.json"
WEIGHT_FILE = "model.safetensors"
#: The arrays that a tumour model has learned from a registry's archive.
ARCHIVE_FILE = "archive.safetensors"
TAGGER = "codifica-tagger"
#: By model type, the class of each of the papers' models, and the code heads with which a `Tagger` is the same model.
PAPER_MODELS = {
    "codifica-multihead": ("MultiHeadModel", "axes"),
    "codifica-two-experts-model": ("TwoExpertsModel", "axes"),
    "codifica-joint": ("JointModel", "tree"),
}
BUNDLED_FOLDER = Path(__file__).parent.parent / "pretrained"
BUNDLED = ("cantemist", "meddoprof")
#: The encoder that a semantic linker uses unless it is given another.
SENTENCE_ENCODER = "sentence-transformers/LaBSE"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
#: A function that returns the local path of one of a model's files, given its name.
Fetch = Callable[[str], Path]


def locate(model: str | os.PathLike[str], **hub_arguments: Any) -> tuple[str, dict[str, Any]]:
    """Return a checkpoint's folder or Hub id, and its config. A bundled name hides a folder, but `./name` does not."""
    source = str(BUNDLED_FOLDER / model) if model in BUNDLED else os.path.expanduser(model)
    folder = Path(source)
    if folder.exists():
        config_path = folder / hub_arguments.get("subfolder", "") / CONFIG_FILE
        if not config_path.is_file():
            raise CodificaError(f"{source}: not a checkpoint folder (it has no {CONFIG_FILE})")
    elif isinstance(model, str) and _HUB_ID.fullmatch(source) and not folder.parent.exists():
        config_path = _download_file(source, CONFIG_FILE, hub_arguments)
    else:
        raise CodificaError(f"{source}: no such model; give {', '.join(BUNDLED)}, a checkpoint folder or a Hub id")
    try:
        config = dict(json.loads(config_path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise CodificaError(f"{config_path}: the config is damaged ({error})") from error
    check_format(config, source)
    return source, general_config(config)


def fetch_file(source: str, name: str, **hub_arguments: Any) -> Path | None:
    """Return the path of a located checkpoint's file, or None if the checkpoint has no such file."""
    if Path(source).is_dir():
        return path if (path := Path(source, hub_arguments.get("subfolder", ""), name)).is_file() else None
    with suppress(CodificaError):
        return _download_file(source, name, hub_arguments)
    return None


def _download_file(repository: str, name: str, hub_arguments: dict[str, Any]) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, **hub_arguments))
    except Exception as error:  # the client's errors share no base class
        cause = f"no such folder, and the Hub did not give such a model ({type(error).__name__})"
        raise CodificaError(f"{repository}: {cause}") from error


def check_format(config: Mapping[str, Any], source: str) -> None:
    if (version := config.get("format_version", CHECKPOINT_FORMAT)) > CHECKPOINT_FORMAT:
        problem = f"the checkpoint has format {version}, newer than {CHECKPOINT_FORMAT}"
        raise CodificaError(f"{source}: {problem}; upgrade codifica")


def general_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored config in today's format. The config of a paper's model becomes that of the same `Tagger`."""
    config, model_type = migrate_config(stored), stored.get("model_type")
    if model_type in PAPER_MODELS:
        class_name, code_heads = PAPER_MODELS[model_type]
        config |= {"model_type": TAGGER, "code_heads": code_heads}
        if config.get("architectures") == [class_name]:
            config["architectures"] = None
    if config.get("linker"):
        config["linker"] = general_config(config["linker"])
    if config.get("members"):
        config["members"] = [*map(general_config, config["members"])]
    return config
