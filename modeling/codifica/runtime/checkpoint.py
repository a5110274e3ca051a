"""The names and the version of a checkpoint's files, and the migration of its config."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError

#: Raised whenever a stored checkpoint would mean something else to newer code.
FORMAT_VERSION = 3
CONFIG_FILE = "config.json"
WEIGHT_FILE = "model.safetensors"
TAGGER = "codifica-tagger"
#: By model type, the class of each of the papers' models, and the code heads with which a `Tagger` is the same.
PAPER_MODELS = {
    "codifica-multihead": ("MultiHeadModel", "axes"),
    "codifica-two-experts-model": ("TwoExpertsModel", "axes"),
    "codifica-joint": ("JointModel", "tree"),
}

#: Gives the local path of one of a model's own files.
Fetch = Callable[[str], Path]


def check_format(config: Mapping[str, Any], source: str) -> None:
    if (version := config.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise CodificaError(
            f"{source}: the checkpoint has format {version}, newer than {FORMAT_VERSION}; upgrade codifica"
        )


def general_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored config in today's format, with a `Tagger`'s config in place of a paper's model's."""
    config, model_type = dict(stored), stored.get("model_type")
    if config.get("format_version", FORMAT_VERSION) < FORMAT_VERSION:
        # These formats saved a subclass as its base, and format 2 had a paper's model's type in its identity.
        config |= {"format_version": FORMAT_VERSION, "architectures": None}
        config |= {"former_type": model_type} if model_type in PAPER_MODELS else {}
    if model_type in PAPER_MODELS:
        class_name, code_heads = PAPER_MODELS[model_type]
        config |= {"model_type": TAGGER, "code_heads": code_heads}
        config |= {"architectures": None} if config.get("architectures") == [class_name] else {}
    if config.get("linker"):
        config["linker"] = general_config(config["linker"])
    if config.get("members"):
        config["members"] = [*map(general_config, config["members"])]
    return config
