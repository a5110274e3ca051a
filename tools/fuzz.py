"""Fuzz a parser that is written here. Any error but a `CodificaError` is a fault.

pip install atheris
python tools/fuzz.py brat|terminology|table|hl7 [-max_total_time=600]
"""

import logging
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["codifica"], exclude=["codifica.text.words"]):
    from codifica.core.errors import CodificaError
    from codifica.core.schemes import SCHEMES
    from codifica.io.annotations.brat import read_brat
    from codifica.io.lists.terminology import read_terminology
    from codifica.io.notes.hl7 import read_hl7
    from codifica.io.reading import Reading
    from codifica.io.sources import Source, read_notes
    from codifica.io.tables.jsonl import record_line

TEXT = "\ufeffUn 😀 linfoma\r\nde Hodgkin."
SEEDS = {
    "brat": [
        "T1\tX 6 13\tlinfoma\n#1\tAnnotatorNotes T1\t9590/3\nA1\tnegated T1\n",
        "T1\tX 6 13;15 17\tlinfoma de\nN1\tReference T1 ICD:1\tx\nR1\tr Arg1:T1 Arg2:T1\n",
    ],
    "terminology": ['Lista\ncode,term\nM8140/3,"a, b|c"\n', "id;código\n1;2211.1\n2;SCTID: 7\tjefe/jefa\n"],
    "table": [
        '0Título\nid;texto;texto_2\nB1;"a\nb";<p>c&aacute;</p>\nB1;{\\rtf1 \\\'e1}\\n;Ã³\n',
        '1[{"id": 1, "macro": "a", "micro": null}, "b"]',
        '1{"id": "a", "text": "b", "mentions": [], "columns": "{}"}\n{"filas": [{"text": "c"}]}',
        "2<table><tr><td>id<td colspan=2>texto<tr><td>1<td><b>a</b></table>",
        "3id\ttexto\n1\ta\n",
    ],
    "hl7": [
        "BHS|^~\\&|\rMSH|^~\\&|||||2024||ORU|||||||||8859/15\rPID|||7^^^H^MR||A^B|C|19500101|F\rORC|RE\r"
        "OBR|||B1||||20240102||||||a||T&b\rOBX|1|FT|22637-3||a\\.br\\\\XF3\\~b\nc||||||F\rADD|d\rNTE|||e\r"
        "OBX|2|CE|x||M-81403^f^SNM\rOBX|3|ED|||^^^Base64^YQ==\rSPM||||^g\rBTS|1\r",
        "".join(
            f"\x0bMSH|^~\\&|||||{time}||ORU\rPID|||7\rOBR|||B1|s\rOBX|{time}|TX|{heading}|1|{time}||||||{status}\r\x1c"
            for time, (heading, status) in enumerate([("DX", "P"), ("DX", "F"), ("ADT", "F"), ("DX", "C"), ("", "X")])
        ),
    ],
}


def brat(data: bytes, folder: Path) -> None:
    (folder / "a.txt").write_bytes(TEXT.encode())
    (folder / "a.ann").write_bytes(data)
    for mention in read_brat(folder)[0].mentions:
        assert mention.text == " ".join(TEXT[start:end] for start, end in mention.offsets)


def terminology(data: bytes, folder: Path) -> None:
    (path := folder / "a.tsv").write_bytes(data)
    for scheme in SCHEMES.values():
        with suppress(CodificaError):
            read_terminology(path, scheme).synonyms()


def table(data: bytes, folder: Path) -> None:
    """The first byte chooses the format and the options."""
    choice = data[0] if data else 0
    (path := folder / f"a.{('csv', 'json', 'xls', 'txt')[choice % 4]}").write_bytes(data[1:])
    for note in read_notes([Source("a", str(path))], Reading(max_characters=300, join_rows=choice > 127)):
        record_line(note).encode()


def hl7(data: bytes, folder: Path) -> None:
    for note in read_hl7(data, "a", "a.hl7", Reading(max_characters=300)):
        assert bool(note.text) != (note.columns["status"] == "cancelled")
        record_line(note).encode()


def main() -> None:
    name, *options = sys.argv[1:]
    parse = {"brat": brat, "terminology": terminology, "table": table, "hl7": hl7}[name]
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[name]):
            Path(corpus, str(number)).write_bytes(seed.encode())

        def attempt(data: bytes) -> None:
            with suppress(CodificaError):
                parse(data, Path(scratch))

        atheris.Setup([sys.argv[0], corpus, "-max_len=600", "-len_control=0", "-timeout=20", *options], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
