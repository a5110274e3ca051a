"""Finding a checkpoint by bundled name, folder or Hub id."""

import json
import os
import re
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.runtime.checkpoint import CONFIG_FILE, check_format, general_config

BUNDLED_FOLDER = Path(__file__).parent.parent / "pretrained"
BUNDLED = ("cantemist", "meddoprof")
#: The semantic linkers' default.
SENTENCE_ENCODER = "sentence-transformers/LaBSE"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def locate(model: str | os.PathLike[str], **hub_arguments: Any) -> tuple[str, dict[str, Any]]:
    """What to give `from_pretrained`, and the checkpoint's config.

    A bundled name wins over a folder of the same name, which `./name` reaches.
    """
    source = str(BUNDLED_FOLDER / model) if model in BUNDLED else os.path.expanduser(model)
    folder = Path(source)
    if folder.exists():
        config_path = folder / hub_arguments.get("subfolder", "") / CONFIG_FILE
        if not config_path.is_file():
            raise CodificaError(f"{source}: not a checkpoint folder (it has no {CONFIG_FILE})")
    elif isinstance(model, str) and _HUB_ID.fullmatch(source) and not folder.parent.exists():
        config_path = _download_config(source, hub_arguments)
    else:
        raise CodificaError(f"{source}: no such model; give {', '.join(BUNDLED)}, a checkpoint folder or a Hub id")
    try:
        config = dict(json.loads(config_path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise CodificaError(f"{config_path}: the config is damaged ({error})") from error
    check_format(config, source)
    return source, general_config(config)


def former_bundled(name: str, option: str) -> str:
    """How to get the weights that release 1.0 bundled under a name, and give them to `option`."""
    return (
        "in a clone of codifica, run `git worktree add ../codifica-1.0 a458c22`, "
        f"and add {option}../codifica-1.0/modeling/codifica/pretrained/{name} to this command"
    )


def fetch_file(source: str, name: str, **hub_arguments: Any) -> Path | None:
    """A file of a located checkpoint, or None if it has no such file."""
    if Path(source).is_dir():
        return path if (path := Path(source, hub_arguments.get("subfolder", ""), name)).is_file() else None
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name, **hub_arguments))
    except Exception:  # as below
        return None


def _download_config(repository: str, hub_arguments: dict[str, Any]) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, CONFIG_FILE, **hub_arguments))
    except Exception as error:  # the client's errors share no base class
        cause = f"no such folder, and the Hub did not give such a model ({type(error).__name__})"
        raise CodificaError(f"{repository}: {cause}") from error
