"""Sending a checkpoint folder to the Hub."""

import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, ModelCard, get_token

from codifica.core.errors import CodificaError
from codifica.models.checkpoint import CARD_FILE

_CAUSES = {401: "the token was refused", 403: "the token may not write there", 404: "no such namespace or branch"}


def create_repository(repo_id: str, private: bool, token: str | bool | None) -> str:
    """Create the repository if need be, and return its full id. A public one is refused unless it was asked for."""
    if not isinstance(token, str) and not get_token():
        raise CodificaError("no Hugging Face token; run `hf auth login`, or set HF_TOKEN")
    hub = HfApi(token=token)
    try:
        repo_id = hub.create_repo(repo_id, private=private, exist_ok=True).repo_id
        is_public = not hub.model_info(repo_id).private
    except Exception as error:  # the client's errors share no base class
        raise _failure(repo_id, error) from error
    if private and is_public:
        raise CodificaError(f"{repo_id} is public; choose another repository, or say so (--public, private=False)")
    return repo_id


def upload(model: Any, repo_id: str, private: bool, token: str | bool | None, tags: Any = (), **arguments: Any) -> Any:
    """Save a model, add one tag or a list of `tags` to its card, and upload the folder."""
    repo_id = create_repository(repo_id, private, token)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tags = [tags] if isinstance(tags, str) else tags or ()
        if added := [*(model.model_tags or ()), *tags]:
            card = ModelCard.load(Path(folder, CARD_FILE))
            card.data.tags = list(dict.fromkeys([*(card.data.tags or ()), *added]))
            card.save(Path(folder, CARD_FILE))
        return upload_folder(Path(folder), repo_id, token, **arguments)


def upload_folder(folder: Path, repo_id: str, token: str | bool | None, **arguments: Any) -> Any:
    try:
        return HfApi(token=token).upload_folder(repo_id=repo_id, folder_path=folder, **arguments)
    except Exception as error:  # the client's errors share no base class
        raise _failure(repo_id, error) from error


def _failure(repo_id: str, error: Exception) -> CodificaError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    cause = _CAUSES.get(status or 0) or str(error).strip().partition("\n")[0] or type(error).__name__
    return CodificaError(f"{repo_id}: not pushed: {cause}")
