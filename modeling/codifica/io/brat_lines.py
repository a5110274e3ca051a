"""The lines of one `.ann` file, checked against its text."""

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Mention
from codifica.core.schemes import code_of_reference
from codifica.io.brat_offsets import other_readings
from codifica.io.faults import CorpusError
from codifica.io.text import numbered_lines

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
