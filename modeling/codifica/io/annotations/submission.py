"""The shared tasks' own formats: CANTEMIST's ranked codes, MEDDOPROF's coded spans, and the scorers' folders."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.io.annotations import brat
from codifica.io.annotations.manifest import replace_files
from codifica.io.reading import gathering
from codifica.io.tables.delimited import list_rows

_NORM_HEADER = ("filename", "text", "span", "code")
#: A span's two offsets, which the 2022 release of MEDDOPROF puts in a column each.
_SPAN_CELLS = re.compile(r"(?:^|\t)(\d+)(?: +|\t)(\d+)(?=\t\D|$)")


def read_coding_table(path: Path) -> dict[str, list[str]]:
    """Return each document's codes in the file's order. The gold file has a header, and a prediction has none."""
    codes = defaultdict(list)
    with gathering() as faults:
        for index, (place, row) in enumerate(list_rows(path)):
            if len(row) != 2 or not all(row) or (index == 0 and row[0].lower() == "code"):
                faults.append(f"{place}: expected two columns, a document and then a code")
            elif index > 0 or row[1].lower() != "code":
                codes[row[0]].append(row[1])
    return dict(codes)


def read_norm_table(path: Path, texts: Mapping[str, str]) -> dict[str, list[Mention]]:
    """Return each document's coded spans, which have no label. Offsets must lie within the `texts` given."""
    mentions = defaultdict(list)
    with gathering() as faults:
        for index, (place, row) in enumerate(list_rows(path)):
            is_header = index == 0 and not any(map(str.isdigit, "".join(row)))
            if not is_header:
                with faults.noting():
                    name = re.sub(r"\.(txt|ann)$", "", row[0])
                    mentions[name].append(_coded_span(row, place, texts.get(name) or None))
    return dict(mentions)


def _coded_span(row: list[str], place: str, text: str | None) -> Mention:
    middle = "\t".join(row[1:-1])
    span = _SPAN_CELLS.search(middle)
    if not span or not row[0]:
        raise CodificaError(f"{place}: expected the columns {', '.join(_NORM_HEADER)}, with a span such as '10 18'")
    start, end = int(span[1]), int(span[2])
    # The table's own copy of the text is not compared: official tables drop punctuation from it.
    wording = text[start:end] if text else middle.replace(span[0], "").strip("\t")
    brat.check_span(text, [(start, end)], wording, place)
    return Mention(start, end, wording, "", row[-1])


def write_submission(documents: Iterable[Document], folder: Path, with_class: bool) -> None:
    """Write MEDDOPROF's `ner/`, `class/` and `norm.tsv` if `with_class`, else CANTEMIST's `brat/` and `coding.tsv`."""
    table_file = folder / ("norm.tsv" if with_class else "coding.tsv")
    replace_files(folder, lambda: _annotation_files(documents, with_class))
    with replacing(table_file) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream, delimiter="\t", lineterminator="\n")
        if with_class:
            table.writerow(_NORM_HEADER)
        for document in brat.with_file_names(documents):
            if with_class:
                for span in filter(lambda mention: mention.code, document.mentions):
                    table.writerow((document.id, brat.one_line(span.text), f"{span.start} {span.end}", span.code))
            else:
                table.writerows((document.id, code.code) for code in document.codes)


def _annotation_files(documents: Iterable[Document], with_class: bool) -> Iterator[tuple[str, str]]:
    """Yield the path and the content of each `.ann` file of a submission."""
    for document in brat.with_file_names(documents):
        # The official scorers skip a whole file that has anything but plain spans and notes.
        plain = [replace(mention, attributes={}, needs_review=None) for mention in document.mentions]
        if with_class:
            spans = [replace(mention, code=None) for mention in plain]
            classes = [str(mention.attributes["class"]) for mention in document.mentions]
            classed = [replace(span, label=label) for span, label in zip(spans, classes, strict=True)]
            yield f"ner/{document.id}.ann", brat.format_annotations(spans)
            yield f"class/{document.id}.ann", brat.format_annotations(classed)
        else:
            yield f"brat/{document.id}.ann", brat.format_annotations(plain)
