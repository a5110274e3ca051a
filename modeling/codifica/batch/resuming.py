"""Whether a stopped run may go on with this model."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.pipeline.identity import Identity
from codifica.runtime.locating import BUNDLED, former_bundled

logger = logging.getLogger(__name__)


def check_resumes(run: Path, begun_with: Iterable[str], identity: Identity) -> None:
    """A run outlives an upgrade, whose rules may differ from those that it was begun with."""
    others = sorted(set(begun_with) - {str(identity)})
    for other in others:
        if not identity.is_same_model(other):
            raise CodificaError(f"{run}: begun with the model {other}, and this is {identity}{_remedy(other)}")
    if others:
        logger.warning("%s: begun under another release; the notes that are left get this release's rules", run)


def _remedy(model: str) -> str:
    name, _, digest = model.partition("@")
    # Only release 1.0 gave digests of this length.
    if name not in BUNDLED or not re.fullmatch(r"\w{8}", digest):
        return ""
    return f". Nothing is lost: to finish with the model that release 1.0 bundled, {former_bundled(name, '--model ')}"
