"""Pushing a complete repository at each checkpoint, which the Trainer's own pushes do not."""

import logging
from typing import Any

from transformers import TrainerCallback

from codifica.core.errors import CodificaError
from codifica.models.base import hosted

logger = logging.getLogger(__name__)


class PushCheckpoints(TrainerCallback):
    """A `Trainer` callback. A failed push is a warning, so that it cannot cost the run."""

    def __init__(self, repo_id: str, private: bool = True) -> None:
        self._repo_id, self._private = repo_id, private

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            try:
                hosted(kwargs["model"]).push_to_hub(
                    self._repo_id, private=self._private, commit_message=f"Step {state.global_step}"
                )
            except CodificaError as error:
                logger.warning(f"{error}")
