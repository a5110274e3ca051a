import gzip
import io
import json
import sys
import textwrap
import unicodedata
from pathlib import Path

import pytest

from codifica.io.reading import Reading
from codifica.io.sources import find_sources, read_notes
from tests.exports import word_part, write_docx, write_odt, write_pdf, write_zip

NOTE = "Varón de 67 años.\nLa biopsia muestra un adenocarcinoma pobremente diferenciado, sin metástasis.\n"
CODED = [("8140/33", False), ("8000/6", True)]
SAVED = {
    "plain": NOTE.encode(),
    "bom": NOTE.encode("utf-8-sig"),
    "utf16": NOTE.encode("utf-16"),
    "windows": NOTE.replace("\n", "\r\n").encode("cp1252"),
    "dos": NOTE.encode("cp850"),
    "garbled": NOTE.encode().decode("latin-1").encode(),
    "escaped": NOTE.replace("\n", "\\r\\n").encode(),
    "rtf": ("{\\rtf1\\ansi " + NOTE.replace("á", "\\'e1").replace("\n", "\\par ") + "}").encode("cp1252"),
    "html": f"<p>{NOTE}</p>".replace("á", "&aacute;").replace("adeno", "<b>adeno</b>").encode(),
    "mac": NOTE.replace("\n", "\r").encode(),
    "joined": NOTE[:20].encode() + NOTE[20:].encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", NOTE).encode(),
    "emoji": f"😀 {NOTE}".encode(),
    "invisible": NOTE.replace("adeno", "adeno\u00ad").replace("sin ", "sin\u00a0").replace("La ", "La\0 \x1b").encode(),
    "capitals": unicodedata.normalize("NFD", NOTE.upper()).encode("ascii", "ignore"),
    "wrapped": "\n".join(textwrap.wrap(NOTE, 33)).encode(),
}


def texts(path, **settings):
    reading = Reading(**settings)
    return [note.text for note in read_notes(find_sources([Path(path)], reading), reading)]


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
    write_docx(tmp_path / "a.docx", body)
    assert json.loads(cli("annotate", tmp_path, "-f", "jsonl").out)["text"] == "Un melanoma\nCelda\tdos\n"


def test_an_oversized_note_is_refused_without_being_read_whole(cli, monkeypatch):
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"a" * len(buffer)
            return len(buffer)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    assert texts("-", max_characters=100) == []
    result = cli("annotate", "-", "--max-characters", 100, stdin=b"a" * 101)
    assert (result.status, result.err) == (
        2,
        "error: standard input: longer than 100 characters; raise --max-characters\n",
    )


@pytest.mark.parametrize(
    ("exported", "plain"),
    [
        (r"Estudio 1 {\rtf1 Tumor{\v oculto} \b s\'f3lido\b0\par} y {\rtf1 otro}.", "Estudio 1 Tumor sólido\n y otro."),
        ("<p>Margen <a 1 mm, Ki67 >5%</p><p style='display:none'>plantilla</p>", "Margen <a 1 mm, Ki67 >5%"),
        (r"{\rtf1 Uno{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Dos}}}{\footnote Tres}}" + "\r\n\0", "Uno\nDos\nTres"),
        ('<p>Tipo:<input value="Nevus"><select><option>a<option selected>b</select></p>', "Tipo: Nevus b"),
        ("<b>Uno</b>\nDos", "Uno\nDos"),
        (
            "<table><tr><td>Grado</td><td>2</td></tr><tr><td>Necrosis</td><td>no</td></tr></table>",
            "Grado\t2\nNecrosis\tno",
        ),
        ("&lt;p&gt;Tumoraci&amp;oacute;n&lt;/p&gt;", "Tumoración"),
        ("met&aacute;stasis &lt;2 mm\nR&D", "metástasis <2 mm\nR&D"),
        (r"Uno\.br\Dos_x000D_Tres\nCuatro", "Uno\nDos\nTres\nCuatro"),
        ("DIAGNÃ“STICO: lesión", "DIAGNÓSTICO: lesión"),
    ],
)
def test_markup_becomes_plain_text_unless_offsets_depend_on_it(tmp_path, exported, plain):
    (tmp_path / "a.txt").write_bytes(exported.encode())
    assert (texts(tmp_path), texts(tmp_path, repair=False)) == ([plain], [exported])
    (tmp_path / "a.ann").touch()
    assert texts(tmp_path) == [exported]


@pytest.mark.parametrize(
    "text",
    [
        "Ki67 <5% y RE >90%; a<b y c>d",
        r"Imagen en C:\notas\nueva.jpg",
        r"positivos\negativos, tumor\tejido",
        "SÃO PAULO",
        "Informe\tB24-7\nDiagnóstico\tNevus",
        "±",
        "",
    ],
)
def test_a_clean_note_is_left_as_it_is(tmp_path, capsys, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert (texts(tmp_path), capsys.readouterr().err) == ([text], "")


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-8", "utf-16-be"])
@pytest.mark.parametrize("text", ["Tumoración", "metástasis", "riñón", "DIAGNÓSTICO"])
def test_one_word_is_enough_to_tell_the_encoding(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert texts(tmp_path) == [text]


def test_one_stray_byte_does_not_spoil_the_accents_of_a_utf8_file(tmp_path):
    (tmp_path / "a.txt").write_bytes((NOTE * 5).encode() + "Lesión".encode("cp1252"))
    assert texts(tmp_path) == [NOTE * 5 + "Lesión"]


def test_the_encoding_can_be_given(cli, capsys):
    result = cli("annotate", "-", "-f", "jsonl", "--encoding", "mac-roman", stdin="Lesión".encode("mac-roman"))
    assert json.loads(result.out)["text"] == "Lesión"
    assert "characters are lost" in cli("annotate", "-", "--encoding", "utf-8", stdin="Lesión".encode("cp1252")).err
    assert "not an encoding" in cli("annotate", "-", "--encoding", "hex").err


def test_a_word_form_is_read_as_it_shows(tmp_path, capsys):
    def run(text, properties=""):
        return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"

    def field(data):
        return f"<w:r><w:fldChar><w:ffData>{data}</w:ffData></w:fldChar></w:r>"

    paragraphs = [
        run("Visible")
        + run(" oculto", "<w:vanish/>")
        + run(" guía", '<w:rStyle w:val="G"/>')
        + run(".", '<w:vanish w:val="0"/>'),
        field('<w:ddList><w:result w:val="1"/><w:listEntry w:val="nevus"/><w:listEntry w:val="linfoma"/></w:ddList>'),
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>') + run(" Necrosis"),
        run("Otro:")
        + '<w:r><w:footnoteReference w:id="2"/></w:r>'
        + f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Elija')}</w:sdtContent></w:sdt>",
    ]
    parts = {
        "word/styles.xml": word_part('<w:style w:styleId="G"><w:rPr><w:vanish/></w:rPr></w:style>', "styles"),
        "word/_rels/document.xml.rels": '<R><Relationship Id="c" Target="/word/c.htm"/></R>',
        "word/c.htm": "<p>Met&aacute;stasis</p>",
        "word/comments.xml": word_part(run("¿Seguro?"), "comments"),
        "word/footnotes.xml": word_part(f"<w:footnote w:id='2'><w:p>{run('Nota')}</w:p></w:footnote>", "footnotes"),
    }
    body = "".join(f"<w:p>{paragraph}</w:p>" for paragraph in paragraphs) + '<w:altChunk r:id="c"/>'
    assert texts(write_docx(tmp_path / "a.docx", body, parts)) == [
        "Visible.\nlinfoma\n☒ Necrosis\nOtro:\nNota\nMetástasis\n"
    ]
    assert "hidden text was left out" in (said := capsys.readouterr().err) and "its comments" in said
    assert texts(write_docx(tmp_path / "b.docx", "<w:p/>", {"word/media/image1.png": "x"})) == []
    assert "b.docx: it has a picture and no text" in capsys.readouterr().err


def test_an_opendocument_text(tmp_path):
    styles = '<style:style style:name="H"><style:text-properties text:display="none"/></style:style>'
    body = (
        '<text:h>Informe</text:h>\n<text:p>Un <text:span>mela</text:span>noma<text:s text:c="2"/>'
        "<office:annotation><text:p>¿seguro?</text:p></office:annotation>"
        'nodular<text:span text:style-name="H">x</text:span></text:p>'
    )
    assert texts(write_odt(tmp_path / "a.odt", body, styles)) == ["Informe\nUn melanoma  nodular\n"]


def test_a_pdf_forms_values_follow_their_labels_and_an_empty_password_is_none(tmp_path):
    lines, values = ("Diagnóstico:", "Metástasis:"), ("melanoma", "no")
    assert texts(write_pdf(tmp_path / "a.pdf", *lines, values=values, password="")) == [
        "Diagnóstico: melanoma\nMetástasis: no"
    ]
    assert texts(write_pdf(tmp_path / "b.pdf", *lines, password="secreto")) == []


def test_an_archive_is_read_like_a_folder_and_what_is_passed_over_is_said(cli, tmp_path):
    files = {
        "a/uno.txt": b"Melanoma.",
        "dos.txt.gz": gzip.compress(b"Linfoma."),
        "tres.doc": rb"{\rtf1 Sarcoma.}",
        "cuatro.docx": write_docx(tmp_path / "x.docx", "<w:p><w:t>Nevus.</w:t></w:p>").read_bytes(),
        "escaneado.TIFF": b"II*\0",
        "viejo.doc": b"\xd0\xcf\x11\xe0" + bytes(99),
        "indice.csv": b"id\n1",
        "__MACOSX/._uno.txt": b"\0",
    }
    for name, content in files.items():
        (path := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for given in (tmp_path / "folder", write_zip(tmp_path / "notes.zip", files)):
        result = cli("annotate", given, "-f", "jsonl")
        records = {record["id"]: record["text"].strip() for record in map(json.loads, result.out.splitlines())}
        assert records == {"uno": "Melanoma.", "dos": "Linfoma.", "tres": "Sarcoma.", "cuatro": "Nevus."}
        assert result.status == 1 and all(name in result.err for name in ("escaneado.TIFF", "viejo.doc", "indice.csv"))


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Metàstasi òssia, cèl·lules".encode("cp1252"), "Metàstasi òssia, cèl·lules"),
        ("pulmón, riñ".encode()[:-1], "pulmón, ri\ufffd"),
    ],
)
def test_catalan_and_a_file_that_was_cut_inside_a_character(tmp_path, content, text):
    (tmp_path / "a.txt").write_bytes(content)
    assert texts(tmp_path) == [text]


@pytest.mark.parametrize(
    ("exported", "said"),
    [
        (r"{\rtf1 Ver{\pict 00}}", "its pictures"),
        ("<p>Ver<img src=a></p>", "its pictures"),
        (r"{\rtf1{\*\annotation a}Ver}", "its comments"),
    ],
)
def test_what_the_plain_text_lacks_is_said(tmp_path, capsys, exported, said):
    (tmp_path / "a.txt").write_bytes(exported.encode())
    assert texts(tmp_path) == ["Ver"] and said in capsys.readouterr().err
