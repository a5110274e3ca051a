"""Input that would fill the memory is refused under a cap on it."""

import gzip
import os
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from tests.exports import write_zip

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")]
CAP, RUN = 700 * 2**20, b"a" * 2**20


def run_capped(*inputs):
    import resource

    return subprocess.run(
        [sys.executable, "-m", "codifica", "annotate", *inputs, "-f", "jsonl"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"},
        capture_output=True,
        text=True,
    )


def fill(stream, before, after):
    with stream:
        stream.write(before)
        for _ in range(800):
            stream.write(RUN)
        stream.write(after)


def test_a_huge_cell_or_member_is_refused_and_the_rest_is_coded(tmp_path):
    parts = {"a.zip": "a.txt", "b.docx": "word/document.xml", "c.xlsx": "xl/sharedStrings.xml", "d.odt": "content.xml"}
    for name, part in parts.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive:
            fill(archive.open(part, "w"), b"<t>", b"</t>")
    fill(gzip.open(tmp_path / "e.csv.gz", "wb", 1), b"id,texto\n1,", b"\n2,Melanoma.\n")  # noqa: SIM115
    fill(gzip.open(tmp_path / "f.json.gz", "wb", 1), b'[{"texto": "', b'"}]')  # noqa: SIM115
    pyarrow.parquet.write_table(
        pyarrow.table({"texto": ["a" * 400 * 2**20]}), tmp_path / "g.parquet", compression="zstd"
    )
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "texto"
    book.save(tmp_path / "h.xlsx")
    cell = '<table-cell value-type="string" number-columns-repeated="100"><p>Melanoma</p></table-cell>'
    rows = f'<table><table-row number-rows-repeated="1000000">{cell}</table-row></table>'
    write_zip(tmp_path / "i.ods", {"content.xml": rows})
    ended = run_capped(*sorted(tmp_path.iterdir()))
    errors = [line for line in ended.stderr.splitlines() if line.startswith("error: ")]
    assert (ended.returncode, len(errors), ended.stdout.count("\n")) == (1, 9, 1), ended.stderr[-2000:]
    assert "i.ods: its sheets expand" in ended.stderr


def test_a_run_of_characters_within_the_limit_is_coded_or_refused(tmp_path):
    for number, unit in enumerate(["a", "melanoma ", "1", "<p>", "-", "\\"]):
        (tmp_path / f"{number}.txt").write_bytes(f"Biopsia: carcinoma {unit * (1_900_000 // len(unit))}".encode())
    ended = run_capped(tmp_path)
    assert (ended.stdout.count("\n"), ended.stderr.count("words and signs")) == (4, 2), ended.stderr[-2000:]
