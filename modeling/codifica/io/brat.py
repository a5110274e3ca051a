"""BRAT standoff: a `.txt` file and its `.ann`."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.schemes import code_of_reference
from codifica.core.task import Task
from codifica.io.brat_offsets import other_readings
from codifica.io.files import visible_files
from codifica.io.storage import replacing
from codifica.io.text import numbered_lines, one_line, read_text

logger = logging.getLogger(__name__)

_SPAN = re.compile(r"(\S+) (\d{1,12} \d{1,12}(?:;\d{1,12} \d{1,12})*)")
_UNSAFE_IN_NAME = re.compile(r'[<>:"\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
_LONGEST_NAME, _DEEPEST_NAME = 100, 8
_LINE_GAP = re.compile(r"[^\S\r\n]*[\r\n]\s*")
_ID = re.compile(r"[TAMNRE#]\w*|\*")


def read_annotations(path: Path, text: str | None) -> list[Mention]:
    """The mentions of an `.ann` file in text order, checked against the text where there is one.

    A code is a mention's `N` line or, failing that, its note. A span with two codes gives two mentions.
    """
    lines = list(numbered_lines(path))
    try:
        return _read_annotations(lines, text, int)
    except CodificaError as error:
        furthest = error
    for habit, convert in other_readings(text or ""):
        try:
            mentions = _read_annotations(lines, text, convert)
        except CodificaError as error:
            # The reading that gets furthest is the file's, and its error is the real one.
            furthest = max(furthest, error, key=lambda its: int(str(its).removeprefix(f"{path}:").partition(":")[0]))
        else:
            logger.warning(f"{path}: the offsets {habit}, and were mended")
            return mentions
    raise furthest


def _read_annotations(
    lines: Iterable[tuple[str, str]], text: str | None, convert: Callable[[int], int]
) -> list[Mention]:
    mentions: dict[str, Mention] = {}
    passed_over = set()
    references = []
    for place, line in lines:
        name, _, rest = line.partition("\t")
        body, _, tail = rest.partition("\t")
        if not body.strip() or not _ID.fullmatch(name):
            raise CodificaError(f"{place}: not a BRAT line (an id such as T1, a tab, then the annotation)")
        if name in mentions:
            raise CodificaError(f"{place}: the id {name} is used twice")
        if name[0] == "T":
            mentions[name] = _text_bound(body.strip(), tail, text, place, convert)
        else:
            passed_over.add(name)
            if name[0] in "AMN#":
                references.append((place, name[0], body.split(), tail.strip()))

    notes: dict[str, list[str]] = {}
    normalisations: dict[str, list[str]] = {}
    for place, kind, fields, tail in references:
        if len(fields) < (3 if kind == "N" else 2):
            raise CodificaError(f"{place}: the line does not say which annotation it is about, or what it says of it")
        target, value = fields[1], " ".join(fields[2:])
        if target in passed_over:
            continue
        if target not in mentions:
            raise CodificaError(f"{place}: there is no annotation {target[:20]} in the file")
        if kind == "N":
            normalisations.setdefault(target, []).append(code_of_reference(value))
        elif kind != "#":
            mentions[target].attributes[fields[0]] = value or True
        elif tail:
            notes.setdefault(target, []).append(tail)

    coded = [
        replace(mention, code=code or None, attributes=dict(mention.attributes))
        for name, mention in mentions.items()
        for code in dict.fromkeys(normalisations.get(name) or notes.get(name) or [""])
    ]
    return in_text_order(coded)


def in_text_order(mentions: Iterable[Mention]) -> list[Mention]:
    return sorted(mentions, key=lambda mention: (mention.start, mention.end))


def codes_of(mentions: Iterable[Mention]) -> list[ScoredCode]:
    return [ScoredCode(code) for code in dict.fromkeys(mention.code for mention in mentions) if code]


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
        joined.append((joined.pop()[0] if _LINE_GAP.fullmatch(text[joined[-1][1] : start]) else start, end))
    return joined


def _within_lines(mention: Mention, text: str) -> Mention:
    pieces = []
    for start, end in mention.offsets:
        for gap in _LINE_GAP.finditer(text, start, end):
            if start < gap.start() and gap.end() < end:
                pieces.append((start, gap.start()))
                start = gap.end()
        pieces.append((start, end))
    if len(pieces) == len(mention.offsets):
        return mention
    return replace(mention, text=" ".join(text[start:end] for start, end in pieces), fragments=pieces)


def read_brat(folder: Path, need_text: bool = True) -> list[Document]:
    """Every document under a folder. A text without an `.ann` has no mentions."""
    texts = {path.with_suffix(""): path for path in visible_files(folder, ".txt")}
    annotations = {path.with_suffix(""): path for path in visible_files(folder, ".ann")}
    documents = []
    for stem in sorted(texts.keys() | annotations.keys()):
        if need_text and stem not in texts:
            raise CodificaError(f"{annotations[stem]}: there is no {stem.name}.txt beside it")
        text = read_text(texts[stem]) if stem in texts else None
        mentions = read_annotations(annotations[stem], text) if stem in annotations else []
        documents.append(Document(stem.relative_to(folder).as_posix(), text or "", mentions, codes_of(mentions)))
    return documents


def format_annotations(mentions: Sequence[Mention]) -> str:
    """The content of an `.ann` file, with codes as notes."""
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


class UniqueNames:
    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def take(self, name: str) -> str:
        """The name or, if it is taken, `name~2` and so on."""
        choice = name
        while choice in self._repeats:
            self._repeats[name] += 1
            choice = f"{name}~{self._repeats[name]}"
        self._repeats[choice] = 1
        return choice


def with_file_names(documents: Iterable[Document]) -> Iterator[Document]:
    """The documents under ids that can name files on any system, stay inside a folder, and differ from one another."""
    taken = UniqueNames()
    for document in documents:
        parts = [_UNSAFE_IN_NAME.sub("_", part)[:_LONGEST_NAME] or "_" for part in document.id.split("/")]
        name = "/".join(parts[-_DEEPEST_NAME:])
        folded = taken.take(name.lower())
        yield replace(document, id=name + folded[len(name.lower()) :])


def write_file(folder: Path, document: Document, suffix: str, content: str) -> None:
    """Write one of the files of a document from `with_file_names`."""
    # Replaced, not opened: a link there could lead to a gold file.
    with replacing(folder / f"{document.id}{suffix}") as partial:
        partial.write_bytes(content.encode())


def brat_configuration(task: Task) -> str:
    """The content of `annotation.conf`."""
    flags = [name for name, kind in task.attribute_types.items() if kind is bool]
    attributes = [f"{flag}\tArg:<ENTITY>" for flag in (*flags, "needs_review")]
    attributes += [f"{name}\tArg:<ENTITY>, Value:{'|'.join(values)}" for name, values in task.attributes.items()]
    overlap = "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>"
    sections = {
        "entities": [*task.labels, *task.entities],
        "relations": [overlap],
        "events": [],
        "attributes": attributes,
    }
    return "\n".join(f"[{name}]\n" + "".join(f"{line}\n" for line in lines) for name, lines in sections.items())


def write_brat(documents: Iterable[Document], folder: Path) -> set[str]:
    """Returns the names that were written."""
    folder.mkdir(parents=True, exist_ok=True)
    names = set()
    for document in with_file_names(documents):
        spans = [_within_lines(span, document.text) for span in (*document.mentions, *document.entities)]
        write_file(folder, document, ".txt", document.text)
        write_file(folder, document, ".ann", format_annotations(spans))
        names.add(document.id)
    return names


def remove_stale(folder: Path, names: set[str], is_own: bool) -> None:
    """Take away an earlier run's documents, but only from a folder that `is_own`, and from its folders in use."""
    in_use, left = {(folder / name).parent for name in names} | {folder}, 0
    for path in visible_files(folder, ".ann") if folder.is_dir() else ():
        if path.relative_to(folder).with_suffix("").as_posix() in names:
            continue
        if is_own and path.parent in in_use:
            path.unlink()
            path.with_suffix(".txt").unlink(missing_ok=True)
        else:
            left += 1
    if left:
        logger.warning(f"{folder}: {left:,} .ann files that are not of this run were left as they are")
