"""The folders that the shared tasks' official scorers read."""

import csv
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from codifica.formats.brat import format_annotations, with_file_names, write_file
from codifica.formats.task_tables import NORM_HEADER
from codifica.formats.text import one_line
from codifica.model.document import Document
from codifica.storage import replacing


def write_submission(documents: Iterable[Document], folder: Path, with_class: bool) -> None:
    """MEDDOPROF's layout (`ner/`, `class/`, `norm.tsv`) if `with_class`, else CANTEMIST's (`brat/`, `coding.tsv`)."""
    with (
        replacing(folder / ("norm.tsv" if with_class else "coding.tsv")) as partial,
        partial.open("w", encoding="utf-8", newline="") as stream,
    ):
        table = csv.writer(stream, delimiter="\t", lineterminator="\n")
        if with_class:
            table.writerow(NORM_HEADER)
        for document in with_file_names(documents):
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
