import io
import json
import sys
import textwrap
import unicodedata
import zipfile

import pypdf
import pytest
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from codifica.io.text import read_stream

NOTE = "Varón de 67 años.\nLa biopsia muestra un adenocarcinoma pobremente diferenciado, sin metástasis.\n"
CODED = [("8140/33", False), ("8000/6", True)]
SAVED = {
    "plain": NOTE.encode(),
    "bom": NOTE.encode("utf-8-sig"),
    "utf16": NOTE.encode("utf-16"),
    "windows": NOTE.replace("\n", "\r\n").encode("cp1252"),
    "mac": NOTE.replace("\n", "\r").encode(),
    "joined": NOTE[:20].encode() + NOTE[20:].encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", NOTE).encode(),
    "emoji": f"😀 {NOTE}".encode(),
    "invisible": NOTE.replace("adeno", "adeno\u00ad").replace("sin ", "sin\u00a0").replace("La ", "La\0 \x1b").encode(),
    "capitals": unicodedata.normalize("NFD", NOTE.upper()).encode("ascii", "ignore"),
    "wrapped": "\n".join(textwrap.wrap(NOTE, 33)).encode(),
}


def coded(record):
    return [(mention["code"], mention["attributes"]["negated"]) for mention in record["mentions"]]


def test_every_way_to_save_a_note_gives_the_clean_texts_codes(cli, tmp_path):
    for name, content in SAVED.items():
        (tmp_path / f"{name}.txt").write_bytes(content)
    records = [json.loads(line) for line in cli("annotate", tmp_path, "-f", "jsonl").out.split("\n") if line]
    assert {record["id"]: coded(record) for record in records} == dict.fromkeys(SAVED, CODED)
    assert all(r["text"][m["start"] : m["end"]] == m["text"] for r in records for m in r["mentions"])


def test_word_files_keep_split_runs_tables_and_insertions_but_not_deletions(cli, tmp_path):
    body = (
        '<w:p><w:pPr><w:tabs><w:tab w:pos="1"/></w:tabs></w:pPr><w:r><w:t>Un mela</w:t></w:r>'
        "<w:del><w:r><w:delText>XX</w:delText></w:r></w:del><w:ins><w:r><w:t>noma</w:t></w:r></w:ins></w:p>"
        "<w:tbl><w:tr><w:tc><w:p><w:r><w:t>Celda</w:t><w:tab/><w:t>dos</w:t></w:r></w:p></w:tc></w:tr></w:tbl>"
    )
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="urn:w"><w:body>{body}</w:body></w:document>')
    assert json.loads(cli("annotate", tmp_path, "-f", "jsonl").out)["text"] == "Un melanoma\nCelda\tdos\n"


def write_pdf(path, text):
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(900, 200)
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica", "/Encoding": "/WinAnsiEncoding"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in names.items()})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject({NameObject("/F"): font})})
    content = ContentStream(None, writer)
    content.set_data(b"BT /F 12 Tf 20 100 Td (" + text.encode("cp1252") + b") Tj ET")
    page.replace_contents(content)
    writer.write(path)


def test_a_pdf_is_read_and_a_scan_is_explained(cli, tmp_path, monkeypatch):
    write_pdf(tmp_path / "informe.pdf", NOTE.replace("\n", " "))
    write_pdf(tmp_path / "escaneado.pdf", "")
    result = cli("annotate", tmp_path, "-f", "jsonl")
    assert (result.status, coded(json.loads(result.out))) == (1, CODED)
    assert "escaneado.pdf: the PDF has no text layer" in result.err
    monkeypatch.setitem(sys.modules, "pypdf", None)
    assert 'pip install "codifica[pdf]"' in cli("annotate", tmp_path / "informe.pdf").err


def test_an_oversized_note_is_refused_without_being_read_whole(cli):
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"a" * len(buffer)
            return len(buffer)

    assert len(read_stream(Endless(), "endless", limit=101)) == 101
    result = cli("annotate", "-", "--max-characters", 100, stdin=b"a" * 101)
    assert (result.status, result.err) == (
        2,
        "error: standard input: longer than 100 characters; raise --max-characters\n",
    )


@pytest.mark.parametrize(
    ("text", "start", "habit"),
    [
        ("Uno\r\nDos\r\nlinfoma\r\n", 8, "count CRLF as one character"),
        ("😀😀 linfoma.", 5, "count UTF-16 units"),
        ("😀\r\n\r\n\r\nlinfoma", 5, "count CRLF as one character and count UTF-16 units"),
        ("\ufefflinfoma", 0, "leave out the BOM"),
    ],
)
def test_miscounted_brat_offsets_are_mended_with_a_warning(tmp_path, caplog, text, start, habit):
    from codifica import CodificaError
    from codifica.io.brat import read_annotations

    line = f"T1\tX {start} {start + 7}\tlinfoma\n"
    (tmp_path / "a.ann").write_text(line, encoding="utf-8")
    [mention] = read_annotations(tmp_path / "a.ann", text)
    assert text[mention.start : mention.end] == "linfoma"
    assert f"the offsets {habit}, and were mended" in caplog.text
    (tmp_path / "a.ann").write_text(f"{line}T2\tX 0 2\tno\n", encoding="utf-8")
    with pytest.raises(CodificaError, match=r"a\.ann:2: "):
        read_annotations(tmp_path / "a.ann", text)
