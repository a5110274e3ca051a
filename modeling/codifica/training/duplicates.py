"""Copies of a text under another name. Held-out cases recur in the background set and in the other corpus."""

import re
import zlib
from collections.abc import Iterable

from codifica.core.record import Document

_RUN_LENGTH = 12
_SHARED_RUNS = 0.3


def _runs(text: str) -> set[int]:
    """Hashes of runs of words. Which runs are taken depends on their first word alone, so copies take the same."""
    words = re.findall(r"\w+", text.lower())
    starts = [start for start, word in enumerate(words[: -_RUN_LENGTH + 1]) if len(word) % 4 == 3] or [0]
    return {zlib.crc32(" ".join(words[start : start + _RUN_LENGTH]).encode(errors="replace")) for start in starts}


def without_copies(documents: Iterable[Document], originals: Iterable[Document]) -> list[Document]:
    documents = list(documents)
    known = {run for original in originals for run in _runs(original.text)} if documents else set()
    return [d for d in documents if len((runs := _runs(d.text)) & known) <= _SHARED_RUNS * len(runs)]
