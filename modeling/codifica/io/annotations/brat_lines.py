"""The lines of one `.ann` file, checked against its text."""

import logging
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Mention
from codifica.core.resources import read_resource
from codifica.core.schemes import SCHEMES, code_of_reference
from codifica.io.files import numbered_lines
from codifica.io.reading import CorpusError
from codifica.text.words import fold

# MERGED Offsets as other tools count them, converted to code points.

#: What a tool may miscount, and how many code points more there are than it counts.
_HABITS = {
    "count CRLF as one character": (re.compile("\r\n"), 1),
    "count UTF-16 units": (re.compile("[\U00010000-\U0010ffff]"), -1),
    "leave out the BOM": (re.compile("^\ufeff"), 1),
}


def other_readings(text: str) -> Iterator[tuple[str, Callable[[int], int]]]:
    """Each way to miscount this text, simplest first: its description, and the function that converts an offset."""
    possible = [name for name, (pattern, _) in _HABITS.items() if pattern.search(text)]
    for count in range(1, len(possible) + 1):
        for names in combinations(possible, count):
            yield " and ".join(names), _converter(text, names)


def _converter(text: str, names: tuple[str, ...]) -> Callable[[int], int]:
    # The BOM shifts even an offset of 0, so it counts as lying before the text.
    found = [(m.start() - (m[0] == "\ufeff"), _HABITS[n][1]) for n in names for m in _HABITS[n][0].finditer(text)]
    places, shifts = [], [0]
    for position, shift in sorted(found):
        places.append(position - shifts[-1])
        shifts.append(shifts[-1] + shift)
    return lambda offset: offset + shifts[bisect_left(places, offset)]


# MERGED Which of a corpus's notes are codes. brat has one box for a note, where annotators write both codes and remarks.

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
    return frozenset(read_resource("io/annotations/brat_notes.toml")["remark_words"].split())


def _listed_words(worded: Counter[str]) -> Counter[str]:
    """Without those that read as remarks: by a word, or by being far longer than the notes that recur."""
    plain = {note: count for note, count in worded.items() if not _has_remark_word(note)}
    longest = max((len(note.split()) for note, count in plain.items() if count > 1), default=2)
    return Counter({note: count for note, count in plain.items() if len(note.split()) <= 2 * longest + 1})


logger = logging.getLogger(__name__)

LINE_GAP = re.compile(r"[^\S\r\n]*[\r\n]\s*")
_SPAN = re.compile(r"(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)")
_ID = re.compile(r"[TAMNRE#]\w*|\*")
_NUMBERED_ID = re.compile(r"[TAMNRE#]\d{1,6}")


@dataclass
class TextBound:
    """A `T` line, with what the other lines say of it."""

    span: Mention
    #: The codes of its `N` lines.
    references: list[str] = field(default_factory=list)
    #: Each note's place, by its wording.
    notes: dict[str, str] = field(default_factory=dict)


def read_lines(path: Path, text: str | None) -> list[TextBound]:
    """The error names every bad line."""
    lines = list(numbered_lines(path))
    bounds, faults = _parse(lines, text, int)
    for habit, convert in other_readings(text or "") if faults else ():
        bounds, its_faults = _parse(lines, text, convert)
        if not its_faults:
            logger.warning(f"{path}: the offsets {habit}, and were mended")
            return bounds
        # The reading with the fewest faults is the file's, and they are the real ones.
        faults = min(faults, its_faults, key=len)
    if faults:
        raise CorpusError(*faults)
    return bounds


def _parse(
    lines: Sequence[tuple[str, str]], text: str | None, convert: Callable[[int], int]
) -> tuple[list[TextBound], list[str]]:
    bounds: dict[str, TextBound] = {}
    # Also of bad lines, so that the lines about one are not blamed too.
    names = {line.split(maxsplit=1)[0] for _, line in lines}
    faults = {}
    # The spans first, since a line may be about a later one.
    for place, line in sorted(lines, key=lambda its: not its[1].startswith("T")):
        name, _, rest = line.partition("\t")
        body, _, tail = rest.partition("\t")
        try:
            if not body.strip() or not _ID.fullmatch(name):
                raise CodificaError(f"{place}: not a BRAT line (an id such as T1, a tab, then the annotation)")
            if name in bounds:
                raise CodificaError(f"{place}: the id {_shown(name)} is used twice")
            if name[0] == "T":
                # Holds the id even if the line is bad.
                bounds[name] = TextBound(Mention(0, 0, "", ""))
                bounds[name].span = _text_bound(body.strip(), tail, text, place, convert)
            elif name[0] in "AMN#":
                _attach(name[0], body.split(), tail.strip(), place, bounds, names)
        except CodificaError as error:
            faults[place] = str(error)
    return list(bounds.values()), [faults[place] for place, _ in lines if place in faults]


def _attach(kind: str, fields: list[str], tail: str, place: str, bounds: dict[str, TextBound], names: set[str]) -> None:
    if len(fields) < (3 if kind == "N" else 2):
        raise CodificaError(f"{place}: the line does not say which annotation it is about, or what it says of it")
    target, value = fields[1], " ".join(fields[2:])
    if target not in names:
        raise CodificaError(f"{place}: there is no annotation {_shown(target)} in the file")
    if target not in bounds:
        return
    if kind == "N":
        bounds[target].references.append(code_of_reference(value))
    elif kind != "#":
        bounds[target].span.attributes[fields[0]] = value or True
    elif tail:
        bounds[target].notes.setdefault(tail, place)


def _shown(name: str) -> str:
    """What stands where an id should may be a piece of the note."""
    return name if _NUMBERED_ID.fullmatch(name) else "of that name"


def checked_text(text: str | None, offsets: Sequence[tuple[int, int]], quoted: str, place: str) -> str:
    """The span's own text, once its offsets are found to give what is quoted, spacing apart."""
    for start, end in offsets:
        if start >= end:
            raise CodificaError(f"{place}: the span {start} {end} does not end after it starts")
        if text is not None and end > len(text):
            raise CodificaError(f"{place}: the span {start} {end} runs past the text's {len(text)} characters")
    if text is None:
        return quoted
    found = " ".join(text[start:end] for start, end in offsets)
    if unicodedata.normalize("NFC", found).split() != unicodedata.normalize("NFC", quoted).split():
        raise CodificaError(f"{place}: the text at {offsets[0][0]} {offsets[-1][1]} is not the text that is quoted")
    return found


def _text_bound(body: str, quoted: str, text: str | None, place: str, convert: Callable[[int], int]) -> Mention:
    match = _SPAN.fullmatch(body)
    if not match:
        raise CodificaError(f"{place}: expected a label and offsets, as in 'LABEL 10 18' or 'LABEL 10 18;22 30'")
    offsets = [
        (convert(int(start)), convert(int(end)))
        for start, end in (fragment.split() for fragment in match[2].split(";"))
    ]
    if text is not None and quoted.split() != " ".join(text[start:end] for start, end in offsets).split():
        # Some tools add columns after the quoted text.
        quoted = quoted.partition("\t")[0]
    found = checked_text(text, offsets, quoted, place)
    if text is not None and len(offsets) > 1:
        offsets = _across_line_breaks(offsets, text)
        found = " ".join(text[start:end] for start, end in offsets)
    start, end = min(start for start, _ in offsets), max(end for _, end in offsets)
    return Mention(start, end, found, match[1], fragments=offsets if len(offsets) > 1 else [])


def _across_line_breaks(offsets: Sequence[tuple[int, int]], text: str) -> list[tuple[int, int]]:
    """brat cuts a span at each line break, and it is still one span."""
    joined = [offsets[0]]
    for start, end in offsets[1:]:
        joined.append((joined.pop()[0] if LINE_GAP.fullmatch(text[joined[-1][1] : start]) else start, end))
    return joined
