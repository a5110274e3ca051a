"""Which of a corpus's notes are codes. brat has one box for a note, where annotators write both codes and remarks."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from codifica.core.resources import read_resource
from codifica.core.schemes import SCHEMES
from codifica.text.words import fold

#: One token with a digit or an underscore. Or a code of ICD-10-PCS, which may have only letters.
_CODE_FORM = re.compile(r"(?=\D*\d|[^_]*_)\S+|[bcdfghx][a-hj-np-z]([a-hj-np-z]{3})?[b-df-hj-np-tv-z]{2}", re.I)
#: ICD-O-3, ESCO, SNOMED CT, ICD-9, ICD-10 and ICD-10-PCS. None of their lists has a word among its codes.
_STANDARD_FORM = re.compile(r"(sctid:? ?|m[ -])?\d[\w./]{2,}|[a-z]{1,2}\d[\w.]+", re.I)
_PIECE = re.compile(r"\w+|\?")


def codes_among(notes: Iterable[str], reference_count: int, mention_count: int) -> set[str]:
    """`notes` are those of the mentions that have no `N` line, and `reference_count` is the number of `N` lines."""
    counts = Counter(notes)
    formed = {note for note in counts if _has_code_form(note)}
    worded = Counter({note: count for note, count in counts.items() if note not in formed})
    listed = _listed_words(worded)
    own = listed.total() + sum(counts[note] for note in formed if not _STANDARD_FORM.fullmatch(note))
    # Remarks are on few mentions and seldom repeat. Words are codes if most mentions have one, or several recur.
    recurring = [count for count in listed.values() if count > 1]
    is_list = len(recurring) > 1 and 2 * sum(recurring) >= listed.total()
    if 2 * own <= mention_count and not (is_list and 5 * own >= counts.total() + reference_count):
        return formed
    # As "dudoso" is, beside "benigno" and "maligno".
    usual = {note for note, count in worded.items() if count >= max(3, counts.total() / 20)}
    return formed | listed.keys() | usual


def _has_code_form(note: str) -> bool:
    if any(scheme.fits(scheme.canonical(note)) for name, scheme in SCHEMES.items() if name != "flat"):
        return True
    return bool(_CODE_FORM.fullmatch(note)) and not _has_remark_word(note)


def _has_remark_word(note: str) -> bool:
    return not _remark_words().isdisjoint(map(fold, _PIECE.findall(note)))


@cache
def _remark_words() -> frozenset[str]:
    return frozenset(read_resource("io/brat_notes.toml")["remark_words"].split())


def _listed_words(worded: Counter[str]) -> Counter[str]:
    """Without those that read as remarks: by a word, or by being far longer than the notes that recur."""
    plain = {note: count for note, count in worded.items() if not _has_remark_word(note)}
    longest = max((len(note.split()) for note, count in plain.items() if count > 1), default=2)
    return Counter({note: count for note, count in plain.items() if len(note.split()) <= 2 * longest + 1})
