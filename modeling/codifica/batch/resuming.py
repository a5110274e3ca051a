"""Whether a stopped run may go on with this model."""

import logging
from collections.abc import Iterable
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.pipeline.identity import Identity

logger = logging.getLogger(__name__)


def check_resumes(run: Path, begun_with: Iterable[str], identity: Identity) -> None:
    """A run outlives an upgrade, whose rules may differ from those that it was begun with."""
    others = sorted(set(begun_with) - {str(identity)})
    for other in others:
        if not identity.is_same_model(other):
            raise CodificaError(f"{run}: begun with the model {other}, and this is {identity}")
    if others:
        logger.warning("%s: begun under another release; the notes that are left get this release's rules", run)
