"""Knowing a text that a model was trained on, so that nobody takes its score there for a measurement."""

import hashlib
from collections.abc import Iterable, Sequence

from codifica.pipeline.analysis import Analysis


def text_hash(text: str) -> str:
    """Return a short hash that does not depend on a byte order mark, the line endings or other spacing."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return hashlib.sha256(words.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def joined_hashes(groups: Iterable[str | None]) -> str | None:
    """Return the union of some hashes, or of lists of them, as a config stores it."""
    return " ".join(sorted({digest for group in groups for digest in (group or "").split()})) or None


class TrainingTexts:
    """The stage that sets `seen_in_training`."""

    def __init__(self, hashes: str) -> None:
        self._hashes = frozenset(hashes.split()) - {text_hash("")}

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            analysis.document.seen_in_training = text_hash(analysis.document.text) in self._hashes or None
