"""Where sentences end. Assertion and the outputs' evidence both use this one splitter."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from codifica.core.resources import read_resource
from codifica.text.words import Words, fold

_LINE_BREAK = re.compile(r"\r\n|[\r\n\x0b\x0c\x85\u2028\u2029]")
_CANDIDATE = re.compile(r"[.!?]\s|[\r\n\x0b\x0c\x85\u2028\u2029]")
_SHORTEST_WRAPPED_LINE = 30


def split_sentences(words: Words) -> list[range]:
    """Ranges of words that cover the text. A line break ends a sentence only where it is more than wrapping."""
    candidates = {bisect_left(words.starts, found.end()) for found in _CANDIDATE.finditer(words.text)}
    starts = [word for word in sorted(candidates) if 0 < word < len(words) and _starts_sentence(words, word)]
    return [range(start, stop) for start, stop in pairwise([0, *starts, len(words)]) if start < stop]


def _starts_sentence(words: Words, word: int) -> bool:
    form, previous = words.forms[word], words.forms[word - 1]
    if previous in ".!?":
        return True
    breaks = len(_LINE_BREAK.findall(words.text, words.ends[word - 1], words.starts[word]))
    if breaks > 1 or (form in "-*•" and previous != ":"):
        return True
    if fold(previous) in read_resource("text/sentences.toml")["unfinished"] or form.islower() or not form.isalpha():
        return False
    if not form.isupper():
        return True
    # Capitals hide where a sentence starts. A heading does start one, and a short line ended one.
    recent = words.text[max(words.ends[word - 1] - _SHORTEST_WRAPPED_LINE, 0) : words.ends[word - 1]]
    is_short = len(recent) < _SHORTEST_WRAPPED_LINE or bool(_LINE_BREAK.search(recent))
    return is_short or ":" in words.forms[word + 1 : word + 3]


def enclosing(sentences: Sequence[range], span: range) -> range:
    """The words of the sentences that a span touches."""
    first, last = (sentences[bisect_right(sentences, w, key=lambda its: its.start) - 1] for w in (span[0], span[-1]))
    return range(first.start, last.stop)
