"""BRAT standoff: a `.txt` file and its `.ann`."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.storage import replacing
from codifica.core.task import Task
from codifica.io.annotations.brat_lines import LINE_GAP, TextBound, codes_among, read_lines
from codifica.io.files import one_line, read_text, visible_files
from codifica.io.reading import gathering

logger = logging.getLogger(__name__)

#: The binary attribute of a span that is one of the record's `entities`. BRAT has only one kind of span.
_ENTITY_MARK = "codifica_entity"
_UNSAFE_IN_NAME = re.compile(r'[<>:"\\|?*\x00-\x1f]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
_LONGEST_NAME, _DEEPEST_NAME = 100, 8

#: A document that has no spans yet, and those of its `.ann` file.
_Unfilled = tuple[Document, list[TextBound]]


def read_brat(folder: Path, need_text: bool = True) -> list[Document]:
    """Every document under a folder. A text without an `.ann` has no mentions."""
    return read_brat_folders([folder], need_text)[0]


def read_brat_folders(folders: Iterable[Path | None], need_text: bool = True) -> list[list[Document]]:
    """The documents of each of a corpus's folders, and none for one that it lacks. The error names every fault."""
    found = []
    with gathering() as faults:
        for folder in folders:
            with faults.noting():
                found.append(_read_folder(folder, need_text) if folder else [])
    _fill([its for files in found for its in files])
    return [[document for document, _ in files] for files in found]


def read_annotations(path: Path, text: str | None) -> list[Mention]:
    """The mentions of an `.ann` file in text order, checked against the text where there is one."""
    document = Document("", text or "")
    _fill([(document, read_lines(path, text))])
    return document.mentions


def _read_folder(folder: Path, need_text: bool) -> list[_Unfilled]:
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
                bounds = read_lines(annotations[stem], text) if stem in annotations else []
                files.append((Document(stem.relative_to(folder).as_posix(), text or ""), bounds))
    return files


def _fill(files: Sequence[_Unfilled]) -> None:
    """Give the documents their spans. It takes the whole corpus to tell what is a code, and what an entity."""
    spans = [bound for _, bounds in files for bound in bounds]
    unmarked = [bound for bound in spans if _ENTITY_MARK not in bound.span.attributes]
    notes = [(note, place) for bound in unmarked if not bound.references for note, place in bound.notes.items()]
    reference_count = sum(len(bound.references) for bound in unmarked)
    codes = codes_among((note for note, _ in notes), reference_count, len(unmarked))
    if remarks := [place for note, place in notes if note not in codes]:
        logger.warning(
            f"notes passed over as free text, not codes: {len(remarks):,} (the first at {Path(remarks[0]).name});"
            " an N line always gives a code"
        )

    def its_codes(bound: TextBound) -> list[str]:
        return [*dict.fromkeys(bound.references or (note for note in bound.notes if note in codes))]

    # A span that is added in brat has no mark, and goes with the others of its label.
    entity_labels = {bound.span.label for bound in spans if _ENTITY_MARK in bound.span.attributes}
    entity_labels -= {bound.span.label for bound in unmarked if its_codes(bound)}
    for document, bounds in files:
        for bound in sorted(bounds, key=lambda its: (its.span.start, its.span.end)):
            span = bound.span
            if span.attributes.pop(_ENTITY_MARK, False) or span.label in entity_labels:
                document.entities.append(span)
            else:
                # A span with two codes gives two mentions.
                for code in its_codes(bound) or [""]:
                    document.mentions.append(replace(span, code=code or None, attributes=dict(span.attributes)))
        document.codes = codes_of(document.mentions)


def codes_of(mentions: Iterable[Mention]) -> list[ScoredCode]:
    return [ScoredCode(code) for code in dict.fromkeys(mention.code for mention in mentions) if code]


def _within_lines(mention: Mention, text: str) -> Mention:
    pieces = []
    for start, end in mention.offsets:
        for gap in LINE_GAP.finditer(text, start, end):
            if start < gap.start() and gap.end() < end:
                pieces.append((start, gap.start()))
                start = gap.end()
        pieces.append((start, end))
    if len(pieces) == len(mention.offsets):
        return mention
    return replace(mention, text=" ".join(text[start:end] for start, end in pieces), fragments=pieces)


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
    attributes += [f"{_ENTITY_MARK}\tArg:{'|'.join(task.entities)}"] if task.entities else []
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
        entities = (replace(its, attributes=its.attributes | {_ENTITY_MARK: True}) for its in document.entities)
        spans = [_within_lines(span, document.text) for span in (*document.mentions, *entities)]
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
