"""Page headers, tables, footnotes and struck-out text, as Word, OpenDocument, RTF and HTML show them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codifica.core.errors import CodificaError
from codifica.io.markup import from_html, from_rtf
from codifica.io.notes.office import read_office
from codifica.io.reading import Reading
from tests.exports import word_part, write_docx, write_zip

STRUCK = "its struck-out or deleted text was left out"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs, properties=""):
    content = "".join(piece if piece.startswith("<") else run(piece) for piece in runs)
    return f"<w:p><w:pPr>{properties}</w:pPr>{content}</w:p>"


def row(*cells, properties=""):
    content = "".join(f"<w:tc>{cell if cell.startswith('<') else paragraph(cell)}</w:tc>" for cell in cells)
    return f"<w:tr><w:trPr>{properties}</w:trPr>{content}</w:tr>"


def section(extra="", **margins):
    """Each of `margins` is named like `header_first`, and its value names a part."""
    links = (name.split("_") + [part] for name, part in margins.items())  # noqa: RUF005
    references = "".join(f'<w:{kind}Reference w:type="{pages}" r:id="{part}"/>' for kind, pages, part in links)
    return f"<w:sectPr>{references}{extra}</w:sectPr>"


@pytest.fixture
def word(tmp_path):
    def read(*blocks, **contents):
        parts = {f"word/{name}.xml": word_part(content, "part") for name, content in contents.items()}
        links = "".join(f'<Relationship Id="{name}" Target="{name}.xml"/>' for name in contents)
        parts["word/_rels/document.xml.rels"] = f"<R>{links}</R>"
        return read_office(write_docx(tmp_path / "a.docx", "".join(blocks), parts), Reading())

    return read


@pytest.fixture
def odt(tmp_path):
    def read(body, styles="", shared=""):
        content = f"<c><automatic-styles>{styles}</automatic-styles><body><text>{body}</text></body></c>"
        parts = {"content.xml": content, "styles.xml": f"<s>{shared}</s>"}
        return read_office(write_zip(tmp_path / "a.odt", parts), Reading())

    return read


def test_each_word_section_lies_between_the_headers_and_footers_that_it_shows(word):
    first = section(header_default="ana", header_first="stale", header_even="stale", footer_default="foot")
    text = word(
        paragraph("Nevus", properties=first),
        paragraph("en dos columnas.", properties=section('<w:type w:val="continuous"/>')),
        paragraph("Linfoma.", properties=section("<w:titlePg/>", header_default="luis", header_first="copy")),
        paragraph("Adenda.", '<w:r><w:br w:type="page"/></w:r>', "Fin.", properties=section()),
        paragraph(),
        section(),
        ana=paragraph("NHC: 1", "<w:r><w:ptab/></w:r>", "Ana"),
        luis=paragraph("NHC: 2"),
        copy=paragraph("NHC: 2"),
        stale=paragraph("NHC: 9"),
        foot=paragraph("Pie"),
    )
    assert [page.split() for page in text.split("\f")] == [
        ["NHC:", "1", "Ana", "Nevus", "en", "dos", "columnas.", "Pie"],
        ["NHC:", "2", "Linfoma.", "Pie"],
        ["NHC:", "2", "Adenda."],
        ["Fin.", "Pie"],
    ]
    assert text.startswith("NHC: 1\tAna\nNevus\nen dos columnas.\n")


def test_the_first_pages_header_is_next_to_the_body(word):
    margins = {name: paragraph(name) for name in ("uno", "par", "resto")}
    properties = section("<w:titlePg/>", header_first="uno", header_even="par", header_default="resto")
    text = word(paragraph("Nevus."), properties, settings="<w:evenAndOddHeaders/>", **margins)
    assert text == "par\nresto\nuno\nNevus.\n"


def test_page_numbers_are_left_out_and_other_fields_are_read(word):
    def field(instruction, value):
        begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{at}"/></w:r>' for at in ("begin", "separate", "end"))
        return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(value)}{end}"

    total = f'<w:fldSimple w:instr="NUMPAGES">{run("1")}</w:fldSimple>'
    foot = paragraph("Página ", field(" PAGE ", "1"), " de ", total, " NHC ", field("MERGEFIELD PAGE_NHC", "7"))
    assert word(paragraph("Nevus."), section(footer_default="foot"), foot=foot) == "Nevus.\n\nPágina  de  NHC 7\n"


def test_a_footnote_follows_its_paragraph_and_a_box_breaks_no_sentence(word):
    def box(text):
        return f"<w:r><w:pict><w:txbxContent>{paragraph(text)}</w:txbxContent></w:pict></w:r>"

    cited = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    notes = "".join(f'<w:footnote w:id="{n}">{paragraph(f"Nota {n}.")}</w:footnote>' for n in (2, 3))
    text = word(paragraph(box("NHC: 1"), "Sin", cited, box("Sello"), " tumor."), paragraph("Otro."), footnotes=notes)
    assert text == "NHC: 1\nSin tumor.\nNota 2.\nSello\nOtro.\n"


def test_a_row_is_one_line_unless_a_cell_has_several_in_every_format(word, odt):
    expected = "Logo\tNHC\tFecha\n\t123\t\nMacro\nUn cilindro.\nMicro\na\tb\n"
    inner = paragraph("Micro") + f"<w:tbl>{row('a', 'b')}</w:tbl>" + paragraph()
    rows = row("Logo", "NHC", "Fecha"), row("", "123", ""), row(paragraph("Macro") + paragraph("Un cilindro."), inner)
    assert word("<w:tbl>", *rows, "</w:tbl>") == expected

    def cells(*contents):
        return "".join(f"<table-cell><p>{content}</p></table-cell>" for content in contents)

    inner = f"<table-cell><p>Micro</p><table><table-row>{cells('a', 'b')}</table-row></table></table-cell>"
    rows = (
        f'<table-cell number-columns-spanned="2"><p>Logo</p></table-cell><covered-table-cell/>{cells("NHC", "Fecha")}',
        f"<covered-table-cell/>{cells('123', '')}",
        cells("Macro</p><p>Un cilindro.") + inner,
    )
    assert odt("<table>" + "".join(f"<table-row>{content}</table-row>" for content in rows) + "</table>") == expected
    rtf = (
        r"{\rtf1\trowd\pard\intbl Logo\cell NHC\cell Fecha\cell\row\cell 123\cell\cell\row Macro\par Un cilindro.\cell "
        r"Micro\par\itap2 a\nestcell b\nestcell{\*\nesttableprops\nestrow}{\nonesttables\par}\itap1\cell\row}"
    )
    assert from_rtf(rtf) == expected
    page = (
        "<table><tr><td rowspan=2>Logo<th><p>NHC</p><td>Fecha<tr><td>123<td>"
        "<tr><td>Macro<br>Un cilindro.<td>Micro<table><tr><td>a<td>b</table></table>"
    )
    assert from_html(page) == expected.rstrip("\n")


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("Piel: [melanoma] carcinoma.", "Piel: carcinoma."),
        ("carcinoma[ ductal ]infiltrante", "carcinoma infiltrante"),
        ("carci[m]noma [in situ].", "carcinoma."),
        ("Sin signos de|[nevus ni de]|melanoma", "Sin signos de\nmelanoma"),
        ("[Melanoma.] Nevus", "Nevus"),
    ],
)
def test_struck_out_text_leaves_a_sound_sentence_in_every_format(word, odt, capsys, marked, plain):
    def spelled(opening, closing, line_break):
        return marked.replace("[", opening).replace("]", closing).replace("|", line_break)

    lines = [re.split(r"[\[\]]", line) for line in marked.split("|")]
    blocks = [paragraph(*(run(words, "<w:strike/>" * (n % 2)) for n, words in enumerate(line))) for line in lines]
    assert word(*blocks) == plain + "\n" and STRUCK in capsys.readouterr().err
    style = '<style name="S" family="text"><text-properties text-line-through-style="solid"/></style>'
    body = spelled('<span style-name="S">', "</span>", "</p><p>")
    assert odt(f"<p>{body}</p>", style) == plain + "\n" and STRUCK in capsys.readouterr().err
    for source in (
        "{\\rtf1 " + spelled(r"{\strike ", "}", r"\par ") + "}",
        "{\\rtf1 " + spelled(r"\striked1 ", r"\plain ", r"\line ") + "}",
        "{\\rtf1 " + spelled(r"\strike {\b ", r"}\strike0 ", r"\par ") + "}",
        *(spelled(f"<{tag}>", f"</{tag}>", "<br>") for tag in ("s", "STRIKE", "del")),
        spelled('<span style="TEXT-DECORATION: underline line-through">', "</span>", "<br>"),
        "<style>p{} span.x, #y{text-decoration-line:line-through}</style>"
        + spelled("<span class=x>", "</span>", "<br>"),
    ):
        assert Reading().repaired(source, "a") == plain and STRUCK in capsys.readouterr().err, source


def test_word_strikes_through_styles_and_tracked_deletions(word):
    styles = (
        '<w:style w:styleId="A"><w:basedOn w:val="A"/><w:rPr><w:dstrike/></w:rPr></w:style>'
        '<w:style w:styleId="B"><w:basedOn w:val="A"/></w:style>'
        '<w:style w:styleId="C"><w:basedOn w:val="A"/><w:rPr><w:dstrike w:val="0"/></w:rPr></w:style>'
    )
    text = word(
        paragraph("no", run("Uno", '<w:dstrike w:val="false"/>'), properties='<w:pStyle w:val="B"/>'),
        paragraph(run("no", '<w:rStyle w:val="B"/>'), run("Dos", '<w:rStyle w:val="C"/>')),
        paragraph("Tres", properties="<w:rPr><w:strike/></w:rPr>"),
        f"<w:tbl>{row('no', properties='<w:del/>')}{row('Cuatro', paragraph(run('no', '<w:strike/>')))}</w:tbl>",
        paragraph("Sin", f"<w:del>{run(' no')}</w:del>", properties="<w:rPr><w:del/></w:rPr>"),
        paragraph("tumor"),
        styles=styles,
    )
    assert text == "Uno\nDos\nTres\nCuatro\t\nSin tumor\n"


def test_opendocument_master_pages_notes_and_inherited_lines(odt):
    shared = (
        '<styles><style name="Old" family="paragraph"><text-properties text-line-through-type="single"/></style>'
        "</styles>"
        '<master-page name="Standard"><header><p>NHC: 1</p></header><header-left display="false"><p>9</p></header-left>'
        "<footer><p>Página <page-number>1</page-number></p></footer></master-page>"
        '<master-page name="Next"><header><p>NHC: 2</p></header></master-page>'
        '<master-page name="Unused"><header><p>NHC: 9</p></header></master-page>'
    )
    styles = (
        '<style name="P1" family="paragraph" parent-style-name="Old"/>'
        '<style name="P2" family="paragraph" master-page-name="Next"/>'
        '<style name="P3" family="paragraph"><paragraph-properties break-before="page"/></style>'
        '<style name="T" family="text"><text-properties text-line-through-style="none"/></style>'
    )
    body = (
        "<p>Sin<note><note-citation>1</note-citation><note-body><p>Nota.</p></note-body></note> tumor.</p>"
        '<section><p style-name="P2">Dos.</p></section><p style-name="P1">no <span style-name="T">Sí.</span></p>'
        '<p style-name="P3">Fin.</p>'
    )
    assert odt(body, styles, shared) == "NHC: 1\nSin tumor.\nNota.\n\nPágina\n\fNHC: 2\nDos.\nSí.\n\fFin.\n"


def test_rtf_sections_show_their_own_or_inherited_headers():
    source = (
        r"{\rtf1{\headerf NHC: 9\par}{\headerl NHC: 9\par}{\header NHC: 1\par}"
        r"{\footer P\'e1gina {\field{\*\fldinst { PAGE }}{\fldrslt\plain 1}}\par}"
        r"Sin{\*\footnote Nota.} tumor.\par\sect\sectd\titlepg{\headerr NHC: 2\par}{\headerf NHC: 2\par}{\footer}"
        r"Dos\sect\sectd\sbknone columnas.\page Fin.\par\sect\sectd {\field{\*\fldinst REF a}{\fldrslt Adenda.}}}"
    )
    pages = ["NHC: 1\nSin tumor.\nNota.\n\nPágina\n", "NHC: 2\nDos\ncolumnas.\n", "Fin.\n", "NHC: 2\nAdenda."]
    assert from_rtf(source).split("\f") == pages


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        (r"{\rtf1\ansicpg850 ri\'a4\'a2n \u8805?\uc2\u181\'3f\'3fm \uc0\u-10179\u-8704}", "riñón ≥µm 😀"),
        (r"{\rtf1{\fonttbl{\f1\fcharset161 G;}}{\f1\'e1}-\'e1 \{\\\}{\pict\bin2 }}}.}", "α-á {\\}."),
        (r"{\rtf1{\stylesheet{\strike a;}}Uno {\deleted no\par}dos{\v no{\v0 .}}", "Uno dos."),
        ("<div><s><p>no</p><p>no</p></s>Uno</div>", "Uno"),
        ("<style>.a,.b{display:none} .b.c{display:block}</style><p class=a>no<p class='b c'>Uno", "Uno"),
        ("<style>@media print{.a{display:none}}</style><p class=a>Uno<p hidden>no", "Uno"),
        ("<div>Uno</div><div style='page-break-before:always;padding-left:9999em'>Dos</div>", "Uno\n\fDos"),
        ("<html><style>.a{display:none}</style><p>Uno</html><html><p class=a>Dos</html>", "Uno\nDos"),
    ],
)
def test_rtf_characters_and_html_style_sheets(source, plain):
    assert from_html(from_rtf(source)) == plain


def test_a_header_cannot_be_repeated_until_it_fills_the_memory(word):
    sections = [paragraph("a", properties=section(header_default="long"))] * 300
    with pytest.raises(CodificaError, match=r"a\.docx: its page headers and footers come to over 20,000,000"):
        word(*sections, long=paragraph("a" * 100_000))


def test_markup_that_would_fill_the_memory_is_refused(word, tmp_path):
    with pytest.raises(CodificaError, match="more than 1,000,000 tags"):
        word("<w:p/>" * 1_000_000)
    parts = {"word/document.xml": '<!DOCTYPE d [<!ENTITY a "b">]>' + word_part("<w:body/>")}
    with pytest.raises(CodificaError, match="its XML has a DTD"):
        read_office(write_zip(tmp_path / "b.docx", parts), Reading())
    with pytest.raises(CodificaError, match="its RTF"):
        Reading().repaired("{\\rtf1 " + "{" * 10_000, "a")


RTF_PIECES = r"{ } a \'e1 \u-5 \par \cell \row \nestcell \nestrow \intbl \itap3 \sect \page \strike \v \deleted \plain"
RTF_PIECES += r" {\header {\footnote {\shptxt {\*\fldinst PAGE \fldrslt \bin1 \uc9 \ansicpg0 \sbknone \ ."
HTML_PIECES = (
    "a . <p> <br> <table> </table> <tr> <td> </td> <s> </s> <pre> <li> <style> </style> { } &#12; &#1; </html>"
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(RTF_PIECES.split())), st.lists(st.sampled_from(HTML_PIECES.split())))
def test_any_markup_gives_text_without_the_readers_own_marks(rtf, page):
    text = from_rtf("{\\rtf1 " + " ".join(rtf)) + from_html("<p>" + "".join(page))
    assert not re.search("[\ufdd0-\ufdef\ud800-\udfff]", text)
