"""BRAT standoff, in which a `.txt` file has its annotations in an `.ann` file beside it."""

import logging
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations
from pathlib import Path
from unicodedata import normalize

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.resources import read_resource
from codifica.core.schemes import SCHEMES, code_of_reference
from codifica.core.task import Task
from codifica.io.annotations.manifest import replace_files
from codifica.io.files import numbered_lines, read_text, visible_files
from codifica.io.reading import CorpusError, gathering
from codifica.io.unfinished import check_finished
from codifica.text.words import fold

logger = logging.getLogger(__name__)

#: The binary attribute of a span that is one of the record's `entities`. BRAT has only one kind of span.
_ENTITY_MARK = "codifica_entity"
_LINE_GAP = re.compile(r"[^\S\r\n]*[\r\n]\s*")
#: The ways in which other tools count offsets: where each goes wrong, and how many code points it then falls short.
_MISCOUNTS = {
    "count CRLF as one character": (re.compile("\r\n"), 1),
    "count UTF-16 units": (re.compile("[\U00010000-\U0010ffff]"), -1),
    "leave out the BOM": (re.compile("^\ufeff"), 1),
}
#: One token with a digit or an underscore, or a code of ICD-10-PCS, which may have only letters.
_CODE_FORM = re.compile(r"(?=\D*\d|[^_]*_)\S+|[bcdfghx][a-hj-np-z]([a-hj-np-z]{3})?[b-df-hj-np-tv-z]{2}", re.I)
#: A code of ICD-O-3, ESCO, SNOMED CT, ICD-9, ICD-10 or ICD-10-PCS. None of their lists has a word among its codes.
_STANDARD_FORM = re.compile(r"(sctid:? ?|m[ -])?\d[\w./]{2,}|[a-z]{1,2}\d[\w.]+", re.I)
_REMARK_WORDS = frozenset(read_resource("io/annotations/brat_notes.toml")["remark_words"].split())
_UNSAFE_IN_NAME = re.compile(r'[<>:"\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_LONGEST_NAME, _DEEPEST_NAME = 100, 8
#: A function from a file's offset to one in code points.
_Converter = Callable[[int], int]


@dataclass
class _TextBound:
    """A `T` line, with what the other lines say about it."""

    span: Mention
    #: The codes of its `N` lines.
    references: list[str] = field(default_factory=list)
    #: The place of each of its notes, by the note's wording.
    notes: dict[str, str] = field(default_factory=dict)


#: A document that has no spans yet, and the spans of its `.ann` file.
_Unfilled = tuple[Document, list[_TextBound]]


def read_brat(folder: Path, need_text: bool = True) -> list[Document]:
    """Read every document under a folder. A text without an `.ann` has no mentions."""
    return read_brat_folders([folder], need_text)[0]


def read_brat_folders(folders: Iterable[Path | None], need_text: bool = True) -> list[list[Document]]:
    """Read each of a corpus's folders, or raise one error that names every fault. None gives no documents."""
    corpus = []
    with gathering() as faults:
        for folder in folders:
            with faults.noting():
                corpus.append(_read_folder(folder, need_text) if folder else [])
    _add_spans([file for files in corpus for file in files])
    return [[document for document, _ in files] for files in corpus]


def _read_folder(folder: Path, need_text: bool) -> list[_Unfilled]:
    check_finished(folder)
    texts = {path.with_suffix(""): path for path in visible_files(folder, ".txt")}
    annotations = {path.with_suffix(""): path for path in visible_files(folder, ".ann")}
    files = []
    with gathering() as faults:
        for stem in sorted(texts.keys() | annotations.keys()):
            text = None
            with faults.noting():
                if stem in texts:
                    text = read_text(texts[stem])
                elif need_text:
                    raise CodificaError(f"{annotations[stem]}: there is no {stem.name}.txt beside it")
            with faults.noting():
                bounds = _read_bounds(annotations[stem], text) if stem in annotations else []
                files.append((Document(stem.relative_to(folder).as_posix(), text or ""), bounds))
    return files


def _read_bounds(path: Path, text: str | None) -> list[_TextBound]:
    """Read an `.ann` file, mending offsets that were miscounted, or raise one error that names every bad line."""
    lines = list(numbered_lines(path))
    possible = [name for name, (pattern, _) in _MISCOUNTS.items() if pattern.search(text or "")]
    attempts = []
    # Each combination of the miscounts that this text allows is tried, beginning with none.
    for miscounts in chain.from_iterable(combinations(possible, count) for count in range(len(possible) + 1)):
        bounds, faults = _parse_lines(lines, text, _offset_converter(text or "", miscounts))
        if not faults:
            if miscounts:
                logger.warning(f"{path}: the offsets {' and '.join(miscounts)}, and were mended")
            return bounds
        attempts.append(faults)
    # The way of counting that gives the fewest faults is the file's, and those faults are the real ones.
    raise CorpusError(*min(attempts, key=len))


def _offset_converter(text: str, miscounts: Sequence[str]) -> _Converter:
    """Return the function that undoes some miscounts."""
    steps = []
    for pattern, shift in map(_MISCOUNTS.__getitem__, miscounts):
        # The BOM shifts even an offset of 0, so it counts as lying before the text.
        steps += [(-1 if match[0] == "\ufeff" else match.start(), shift) for match in pattern.finditer(text)]
    offsets, total_shifts = [], [0]
    for position, shift in sorted(steps):
        offsets.append(position - total_shifts[-1])
        total_shifts.append(total_shifts[-1] + shift)
    return lambda offset: offset + total_shifts[bisect_left(offsets, offset)]


def _parse_lines(
    lines: Sequence[tuple[str, str]], text: str | None, convert: _Converter
) -> tuple[list[_TextBound], list[str]]:
    """Return the spans of an `.ann` file, and the faults of its lines in their order."""
    bounds: dict[str, _TextBound] = {}
    # The ids of bad lines count too, so that the lines about a bad one are not also blamed.
    ids = {line.split(maxsplit=1)[0] for _, line in lines}
    faults = {}
    # The spans are read first, since a line may be about a later one.
    for place, line in sorted(lines, key=lambda numbered: not numbered[1].startswith("T")):
        line_id, _, rest = line.partition("\t")
        body, _, tail = rest.partition("\t")
        try:
            if not body.strip() or not re.fullmatch(r"[TAMNRE#]\w*|\*", line_id):
                raise CodificaError(f"{place}: not a BRAT line (an id such as T1, a tab, then the annotation)")
            if line_id in bounds:
                raise CodificaError(f"{place}: the line's id is used twice")
            if line_id[0] == "T":
                # The id is taken even if the line is bad.
                bounds[line_id] = _TextBound(Mention(0, 0, "", ""))
                bounds[line_id].span = _parse_span(body.strip(), tail, text, place, convert)
            elif line_id[0] in "AMN#":
                _attach(line_id[0], body.split(), tail.strip(), place, bounds, ids)
        except CodificaError as error:
            faults[place] = str(error)
    return list(bounds.values()), [faults[place] for place, _ in lines if place in faults]


def _parse_span(body: str, quoted: str, text: str | None, place: str, convert: _Converter) -> Mention:
    match = re.fullmatch(r"(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)", body)
    if not match:
        raise CodificaError(f"{place}: expected a label and offsets, as in 'LABEL 10 18' or 'LABEL 10 18;22 30'")
    offsets = [(convert(int(start)), convert(int(end))) for start, end in map(str.split, match[2].split(";"))]
    if text is not None and quoted.split() != text_at(text, offsets).split():
        # Some tools add columns after the quoted text.
        quoted = quoted.partition("\t")[0]
    check_span(text, offsets, quoted, place)
    fragments = offsets[:1]
    for start, end in offsets[1:]:
        # brat cuts a span at each line break, and it is still one span.
        if text and _LINE_GAP.fullmatch(text[fragments[-1][1] : start]):
            start = fragments.pop()[0]
        fragments.append((start, end))
    start, end = min(start for start, _ in fragments), max(end for _, end in fragments)
    wording = quoted if text is None else text_at(text, fragments)
    return Mention(start, end, wording, match[1], fragments=fragments if len(fragments) > 1 else [])


def text_at(text: str, offsets: Iterable[tuple[int, int]]) -> str:
    return " ".join(text[start:end] for start, end in offsets)


def check_span(text: str | None, offsets: Sequence[tuple[int, int]], quoted: str, place: str) -> None:
    """Refuse offsets that are out of order or, if there is a text, do not give what is quoted, spacing apart."""
    for start, end in offsets:
        if start >= end:
            raise CodificaError(f"{place}: the span {start} {end} does not end after it starts")
        if text is not None and end > len(text):
            raise CodificaError(f"{place}: the span {start} {end} runs past the text's {len(text)} characters")
    if text and normalize("NFC", text_at(text, offsets)).split() != normalize("NFC", quoted).split():
        raise CodificaError(f"{place}: the text at {offsets[0][0]} {offsets[-1][1]} is not the text that is quoted")


def _attach(kind: str, fields: list[str], note: str, place: str, bounds: dict[str, _TextBound], ids: set[str]) -> None:
    """Add a reference, an attribute or a note to the span that it is about."""
    if len(fields) < (3 if kind == "N" else 2):
        raise CodificaError(f"{place}: the line does not say which annotation it is about, or what it says of it")
    target, value = fields[1], " ".join(fields[2:])
    if target not in ids:
        raise CodificaError(f"{place}: the line is about an annotation that is not in the file")
    if target not in bounds:
        return
    if kind == "N":
        bounds[target].references.append(code_of_reference(value))
    elif kind != "#":
        bounds[target].span.attributes[fields[0]] = value or True
    elif note:
        bounds[target].notes.setdefault(note, place)


def _add_spans(files: Sequence[_Unfilled]) -> None:
    """Give the documents their spans. It takes the whole corpus to tell what is a code, and what an entity."""
    all_bounds = [bound for _, bounds in files for bound in bounds]
    unmarked = [bound for bound in all_bounds if _ENTITY_MARK not in bound.span.attributes]
    notes = [(note, place) for bound in unmarked if not bound.references for note, place in bound.notes.items()]
    reference_count = sum(len(bound.references) for bound in unmarked)
    codes = _codes_among(Counter(note for note, _ in notes), reference_count, len(unmarked))
    if remarks := [place for note, place in notes if note not in codes]:
        where = f"{len(remarks):,} (the first at {Path(remarks[0]).name})"
        logger.warning(f"notes passed over as free text, not codes: {where}; an N line always gives a code")

    def span_codes(bound: _TextBound) -> list[str]:
        return list(dict.fromkeys(bound.references)) or [note for note in bound.notes if note in codes]

    # A span that is added in brat has no mark, and goes with the others of its label.
    entity_labels = {bound.span.label for bound in all_bounds if _ENTITY_MARK in bound.span.attributes}
    entity_labels -= {bound.span.label for bound in unmarked if span_codes(bound)}
    for document, bounds in files:
        for bound in sorted(bounds, key=lambda bound: (bound.span.start, bound.span.end)):
            span = bound.span
            if span.attributes.pop(_ENTITY_MARK, False) or span.label in entity_labels:
                document.entities.append(span)
            else:
                # A span with two codes gives two mentions.
                for code in span_codes(bound) or [""]:
                    document.mentions.append(replace(span, code=code or None, attributes=dict(span.attributes)))
        document.codes = distinct_codes(document.mentions)


def distinct_codes(mentions: Iterable[Mention]) -> list[ScoredCode]:
    """Return the distinct codes of the mentions, in their order."""
    return [ScoredCode(code) for code in dict.fromkeys(mention.code for mention in mentions) if code]


def _codes_among(notes: Counter[str], reference_count: int, mention_count: int) -> set[str]:
    """Return the notes that are codes. brat has one box for a note, where annotators write both codes and remarks.

    `notes` counts those of the mentions that have no `N` line, and `reference_count` is the number of `N` lines.
    """
    formal = {note for note in notes if _has_code_form(note)}
    worded = {note: count for note, count in notes.items() if note not in formal}
    # A remark shows itself by a word such as "revisar", or by being far longer than the notes that recur.
    plain = {note: count for note, count in worded.items() if not _has_remark_word(note)}
    longest = max((len(note.split()) for note, count in plain.items() if count > 1), default=2)
    labels = Counter({note: count for note, count in plain.items() if len(note.split()) <= 2 * longest + 1})
    # Remarks are on few mentions and seldom repeat. Words are codes if most mentions have one, or several recur.
    nonstandard = labels.total() + sum(notes[note] for note in formal if not _STANDARD_FORM.fullmatch(note))
    recurring = [count for count in labels.values() if count > 1]
    is_list = len(recurring) > 1 and 2 * sum(recurring) >= labels.total()
    if 2 * nonstandard <= mention_count and not (is_list and 5 * nonstandard >= notes.total() + reference_count):
        return formal
    # A frequent note is then a code even if it reads as a remark, as "dudoso" is beside "benigno" and "maligno".
    return formal | labels.keys() | {note for note, count in worded.items() if count >= max(3, notes.total() / 20)}


def _has_code_form(note: str) -> bool:
    if any(scheme.fits(scheme.canonical(note)) for name, scheme in SCHEMES.items() if name != "flat"):
        return True
    return bool(_CODE_FORM.fullmatch(note)) and not _has_remark_word(note)


def _has_remark_word(note: str) -> bool:
    return not _REMARK_WORDS.isdisjoint(map(fold, re.findall(r"\w+|\?", note)))


def write_brat(documents: Iterable[Document], folder: Path, task: Task | None = None) -> None:
    """Write the documents, which are read twice, in place of an earlier run's. A task adds `annotation.conf`."""

    def make_files() -> Iterator[tuple[str, str]]:
        for document in with_file_names(documents):
            entities = [replace(span, attributes=span.attributes | {_ENTITY_MARK: True}) for span in document.entities]
            spans = [_cut_at_line_breaks(span, document.text) for span in (*document.mentions, *entities)]
            yield f"{document.id}.txt", document.text
            yield f"{document.id}.ann", format_annotations(spans)
        if task:
            yield "annotation.conf", _configuration(task)

    replace_files(folder, make_files)


def _cut_at_line_breaks(mention: Mention, text: str) -> Mention:
    pieces = []
    for start, end in mention.offsets:
        for gap in _LINE_GAP.finditer(text, start, end):
            if start < gap.start() and gap.end() < end:
                pieces.append((start, gap.start()))
                start = gap.end()
        pieces.append((start, end))
    is_cut = len(pieces) > len(mention.offsets)
    return replace(mention, text=text_at(text, pieces), fragments=pieces) if is_cut else mention


def format_annotations(mentions: Sequence[Mention]) -> str:
    """Return the content of an `.ann` file, with codes as notes."""
    lines = []
    attribute_count = 0
    for number, mention in enumerate(mentions, 1):
        offsets = ";".join(f"{start} {end}" for start, end in mention.offsets)
        lines.append(f"T{number}\t{mention.label} {offsets}\t{one_line(mention.text)}")
        if mention.code is not None:
            lines.append(f"#{number}\tAnnotatorNotes T{number}\t{mention.code}")
        for name, value in (mention.attributes | {"needs_review": bool(mention.needs_review)}).items():
            if value is not False:
                attribute_count += 1
                lines.append(f"A{attribute_count}\t{name} T{number}" + ("" if value is True else f" {value}"))
    return "".join(f"{line}\n" for line in lines)


def one_line(text: str) -> str:
    """Return a span's text with a space for each tab and line-break character, so that its length stays."""
    return re.sub(r"[^\S \xa0]", " ", text)


def _configuration(task: Task) -> str:
    """Return the content of the `annotation.conf` that brat needs to edit a task's documents."""
    flags = [name for name, kind in task.attribute_types.items() if kind is bool]
    lines = ["[entities]", *task.labels, *task.entities, ""]
    lines += ["[relations]", "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>", "", "[events]", ""]
    lines += ["[attributes]", *(f"{flag}\tArg:<ENTITY>" for flag in (*flags, "needs_review"))]
    if task.entities:
        lines.append(f"{_ENTITY_MARK}\tArg:{'|'.join(task.entities)}")
    lines += [f"{name}\tArg:<ENTITY>, Value:{'|'.join(values)}" for name, values in task.attributes.items()]
    return "\n".join([*lines, ""])


def unique_name(name: str, taken: dict[str, int]) -> str:
    """Return the name or, if it is taken, `name~2` and so on. `taken` holds each name's last number, and is updated."""
    choice = name
    while choice in taken:
        taken[name] += 1
        choice = f"{name}~{taken[name]}"
    taken[choice] = 1
    return choice


def with_file_names(documents: Iterable[Document]) -> Iterator[Document]:
    """Yield the documents under ids that can name files on any system, stay inside a folder, and all differ."""
    taken: dict[str, int] = {}
    for document in documents:
        parts = [_UNSAFE_IN_NAME.sub("_", part)[:_LONGEST_NAME] or "_" for part in document.id.split("/")]
        name = "/".join(parts[-_DEEPEST_NAME:])
        # Many file systems ignore case.
        yield replace(document, id=name + unique_name(name.lower(), taken).removeprefix(name.lower()))
