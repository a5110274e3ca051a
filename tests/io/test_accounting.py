"""Rows in equal records out plus rows reported."""

import csv
import io
import json
import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codifica.io.reading import SilentReading
from codifica.io.sources import find_sources, read_notes

PIECES = ["melanoma", "Sin informe", "texto", "ñ", " ", ",", ";", "\t", '"', "'", "\n", "\r\n", "2", "=", "x" * 70]
CELLS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
TEXTS = st.lists(CELLS, min_size=1, max_size=8)


def accounted(path):
    reading = SilentReading(max_characters=100, repair=False)
    notes = list(read_notes(find_sources([path], reading), reading))
    return notes, [int(match[1]) for error in reading.errors if (match := re.search(r":(\d+): ", error))]


def write_csv(path, rows, separator):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([["id", "texto", "servicio"], *rows])


def write_json(path, rows, separator):
    objects = [json.dumps({"id": name, "texto": text}) for name, text, _ in rows]
    path.write_text("\n".join(objects) if separator == "\t" else f"[{','.join(objects)}]", encoding="utf-8")


def write_workbook(path, rows, separator):
    book = openpyxl.Workbook()
    for row in (["id", "texto", "servicio"], *rows):
        book.active.append(row)
    book.save(stream := io.BytesIO())
    path.write_bytes(stream.getvalue())


@pytest.mark.parametrize(("name", "write"), [("n.csv", write_csv), ("n.json", write_json), ("n.xlsx", write_workbook)])
@settings(max_examples=60)
@given(TEXTS, st.sampled_from(",;\t"))
def test_each_row_of_a_sound_table_is_a_record_with_its_text_or_is_reported(tmp_path, name, write, texts, separator):
    write(tmp_path / name, [[f"B{number}", text, "Piel"] for number, text in enumerate(texts)], separator)
    notes, reported = accounted(tmp_path / name)
    unreadable = [len(text) > 100 or (name == "n.xlsx" and text[:1] == "=" != text) for text in texts]
    expected = {f"B{number}": text.split() for number, text in enumerate(texts) if not unreadable[number]}
    assert ({note.id: note.text.split() for note in notes}, len(reported)) == (expected, sum(unreadable))


@settings(max_examples=300)
@given(
    st.lists(st.lists(CELLS.filter(lambda cell: "\n" not in cell), min_size=0, max_size=3), max_size=8),
    st.sampled_from(",;\t"),
)
def test_each_line_of_a_table_that_was_written_without_quoting_is_a_record_or_is_reported(tmp_path, rows, separator):
    rows = [
        ["id", "texto", "servicio"],
        ["B0", "Nevus", "Piel"],
        *([f"B{n}", *cells] for n, cells in enumerate(rows, 1)),
    ]
    (tmp_path / "n.csv").write_bytes("\n".join(map(separator.join, rows)).encode())
    notes, reported = accounted(tmp_path / "n.csv")
    assert sorted([int(note.id[1:]) + 2 for note in notes] + reported) == list(range(2, len(rows) + 1))
