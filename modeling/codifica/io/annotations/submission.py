"""The shared tasks' own formats: CANTEMIST's ranked codes, MEDDOPROF's coded spans, and the scorers' folders."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.io.annotations.brat import format_annotations, remove_stale, with_file_names, write_file
from codifica.io.annotations.brat_lines import checked_text
from codifica.io.files import one_line
from codifica.io.reading import gathering
from codifica.io.tables.delimited import numbered_rows

NORM_HEADER = ("filename", "text", "span", "code")
_SPAN_CELLS = re.compile(r"(?:^|\t)(\d+)(?: +|\t)(\d+)(?=\t\D|$)")


def read_coding_table(path: Path) -> dict[str, list[str]]:
    """Each document's codes in the file's order. The gold file has a header, and a prediction has none."""
    codes = defaultdict(list)
    with gathering() as faults:
        for index, (place, row) in enumerate(numbered_rows(path)):
            with faults.noting():
                if len(row) != 2 or not all(row) or (not index and row[0].lower() == "code"):
                    raise CodificaError(f"{place}: expected two columns, a document and then a code")
                if index or row[1].lower() != "code":
                    codes[row[0]].append(row[1])
    return dict(codes)


def read_norm_table(path: Path, texts: Mapping[str, str]) -> dict[str, list[Mention]]:
    """Each document's coded spans, which have no label. Offsets must lie within the `texts` given."""
    mentions = defaultdict(list)
    with gathering() as faults:
        for index, (place, row) in enumerate(numbered_rows(path)):
            if index or any(character.isdigit() for cell in row for character in cell):
                with faults.noting():
                    name, mention = _coded_span(row, place, texts)
                    mentions[name].append(mention)
    return dict(mentions)


def _coded_span(row: list[str], place: str, texts: Mapping[str, str]) -> tuple[str, Mention]:
    # The 2022 release gives the two offsets a column each.
    span = _SPAN_CELLS.search(middle := "\t".join(row[1:-1]))
    if not span or not row[0]:
        raise CodificaError(f"{place}: expected the columns {', '.join(NORM_HEADER)}, with a span such as '10 18'")
    name, start, end = re.sub(r"\.(txt|ann)$", "", row[0]), int(span[1]), int(span[2])
    # The table's own copy of the text is not compared: official tables drop punctuation from it.
    whole = texts.get(name) or None
    quoted = whole[start:end] if whole else middle.replace(span[0], "").strip("\t")
    return name, Mention(start, end, checked_text(whole, [(start, end)], quoted, place), "", row[-1])


def write_submission(documents: Iterable[Document], folder: Path, with_class: bool) -> None:
    """MEDDOPROF's layout (`ner/`, `class/`, `norm.tsv`) if `with_class`, else CANTEMIST's (`brat/`, `coding.tsv`)."""
    path, names = folder / ("norm.tsv" if with_class else "coding.tsv"), set()
    is_own = path.is_file()
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", newline="") as stream,
    ):
        table = csv.writer(stream, delimiter="\t", lineterminator="\n")
        if with_class:
            table.writerow(NORM_HEADER)
        for document in with_file_names(documents):
            names.add(document.id)
            # The official scorers skip a whole file that has anything but plain spans and notes.
            plain = [replace(mention, attributes={}, needs_review=None) for mention in document.mentions]
            if not with_class:
                write_file(folder / "brat", document, ".ann", format_annotations(plain))
                table.writerows((document.id, code.code) for code in document.codes)
                continue
            spans = [replace(mention, code=None) for mention in plain]
            classes = [
                replace(span, label=str(mention.attributes["class"]))
                for span, mention in zip(spans, document.mentions, strict=True)
            ]
            write_file(folder / "ner", document, ".ann", format_annotations(spans))
            write_file(folder / "class", document, ".ann", format_annotations(classes))
            table.writerows((document.id, one_line(m.text), f"{m.start} {m.end}", m.code) for m in plain if m.code)
    for layer in ("ner", "class") if with_class else ("brat",):
        remove_stale(folder / layer, names, is_own)
