import io
from collections import Counter

import pypdf
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from pypdf.annotations import FreeText
from pypdf.generic import ArrayObject, DictionaryObject, FloatObject, NameObject

from codifica.core.errors import CodificaError
from codifica.io.notes import pages, pdf_text
from codifica.io.notes.pages import Page
from codifica.io.notes.printed import Word
from codifica.io.notes.reading_order import page_text
from tests.printouts import DIAGNOSIS, HEIGHT, HISTORY, WIDTH, drawing, read, wrapped

PAGES = {}


def page(draw):
    """Register a function that draws a page and returns its text as the eye reads it."""
    PAGES[draw.__name__] = draw
    return draw


def table(sheet, y, rows, xs=(60, 320, 450)):
    for x, cells in zip(xs, zip(*rows, strict=True), strict=False):
        sheet.put(x, y, "\n".join(cells))
    return "\n".join("\t".join(row).rstrip() for row in rows)


@page
def columns_between_a_header_and_a_footer(sheet):
    sheet.put(60, 800, "Hospital del Valle")
    sheet.put(480, 800, "Página 1")
    return f"{sheet.header(60)}\n\n{sheet.columns(100)}\n\nHospital del Valle\tPágina 1"


@page
def columns_right_under_the_header(sheet):
    return f"{sheet.header(60)}\n\n{sheet.columns(86)}"


@page
def columns_whose_baselines_differ(sheet):
    return sheet.columns(100, drop=6)


@page
def columns_without_headings(sheet):
    return sheet.columns(100, wrapped(HISTORY), wrapped(DIAGNOSIS))


@page
def columns_in_capitals(sheet):
    return sheet.columns(100, wrapped(HISTORY.upper()), wrapped(DIAGNOSIS.upper()))


@page
def columns_of_one_line(sheet):
    return sheet.columns(100, "DATOS CLÍNICOS\nMelanoma previo", "DIAGNÓSTICO\nNevus azul")


@page
def columns_whose_paragraphs_end_together(sheet):
    return sheet.columns(100, *("\n\n".join([wrapped(text, 30)] * 2) for text in (HISTORY, DIAGNOSIS)))


@page
def a_left_column_that_is_longer(sheet):
    return sheet.columns(100, left=f"DATOS CLÍNICOS\n{wrapped(HISTORY)}\n\n{wrapped(HISTORY)}")


@page
def three_columns(sheet):
    lines = wrapped(f"{HISTORY} {DIAGNOSIS} {HISTORY}", 30).split("\n")
    columns = ["\n".join(lines[start : start + 4]) for start in (0, 4, 8)]
    for x, column in zip((40, 210, 380), columns, strict=True):
        sheet.put(x, 100, column)
    return "\n\n".join(columns)


@page
def two_patients_with_columns(sheet):
    parts = sheet.header(60), sheet.columns(100), sheet.header(165, "Ruiz Paz, Eva", "7702"), sheet.columns(200)
    return "\n\n".join(parts)


@page
def two_patients_with_fields_only_on_the_left(sheet):
    sheet.put(60, 165, header := "HOSPITAL DEL VALLE\nPaciente: Ruiz Paz, Eva\nNHC: 7702")
    return "\n\n".join([sheet.columns(100), header, sheet.columns(215)])


@page
def two_patients_with_side_bars(sheet):
    bars = [f"Paciente: {name}\nNHC: {number}\nEdad: 61" for name, number in (("Ana Vidal", 5501), ("Eva Ruiz", 7702))]
    return f"{sheet.columns(100, bars[0])}\n\n{sheet.columns(170, bars[1])}"


@page
def a_side_bar_of_names(sheet):
    return sheet.columns(100, "Dra. Vega\nDr. Roca\nDra. Sanz\nDr. Mas", wrapped(f"{DIAGNOSIS} {HISTORY}"))


@page
def the_patient_in_a_side_bar_on_the_right(sheet):
    sheet.columns(100, body := f"DIAGNÓSTICO\n{wrapped(DIAGNOSIS)}", bar := "Paciente: Ana Vidal\nNHC: 5501\nEdad: 61")
    return f"{bar}\n\n{body}"


@page
def a_section_under_the_columns(sheet):
    sheet.put(60, 165, section := "COMENTARIO\nSe avisa al servicio.")
    return f"{sheet.columns(100)}\n\n{section}"


@page
def a_table_under_the_columns(sheet):
    rows = table(sheet, 165, [("CK7", "Positivo"), ("CK20", "Negativo"), ("p53", "Mutado")])
    return f"{sheet.columns(100)}\n\n{rows}"


@page
def columns_between_ruled_tables(sheet):
    above = table(sheet, 87, [("Servicio", "Cirugía")])
    below = table(sheet, 152, [("Margen", "Libre."), ("Ganglios", "Negativos.")])
    for y in (90, 142):
        sheet.rule(55, 300, y)
        sheet.rule(302, 540, y)
    return f"{above}\n\n{sheet.columns(100, wrapped(HISTORY), wrapped(DIAGNOSIS, 35))}\n\n{below}"


@page
def columns_with_a_rule_under_their_headings(sheet):
    sheet.rule(55, 540, 103)
    return sheet.columns(100)


@page
def columns_right_under_other_fields(sheet):
    return table(sheet, 87, [("Servicio: Cirugía", "Cama: 12")]) + f"\n\n{sheet.columns(100)}"


@page
def a_right_column_that_begins_higher(sheet):
    return sheet.columns(100, right=f"en dos bloques.\n\n{wrapped(DIAGNOSIS)}", drop=-26)


@page
def a_table_of_results_under_a_heading(sheet):
    rows = [("MICROSCOPÍA", ""), ("Marcador", "Resultado"), ("CK7", "Positivo."), ("CK20", "Negativo.")]
    return table(sheet, 100, rows)


@page
def a_header_with_unknown_labels_between_columns(sheet):
    fields = table(sheet, 178, [("Usuario: Eva Ruiz", "Clave: 7702")])
    return "\n\n".join([sheet.columns(100), fields, sheet.columns(204)])


@page
def a_heading_at_the_foot_of_the_left_column(sheet):
    return sheet.columns(100, f"{wrapped(HISTORY)}\n\nDIAGNÓSTICO", wrapped(DIAGNOSIS))


@page
def wide_spaces_of_justified_lines(sheet):
    rows = [("Se", "observan", "glándulas", "que"), ("en", "conjunto", "infiltran", "las"), ("un", "ganglio.", "", "")]
    for x, words in zip((60, 85, 146, 213), zip(*rows, strict=True), strict=True):
        sheet.put(x, 100, "\n".join(words), font="Courier")
    return "\n".join(" ".join(row).strip() for row in rows)


@page
def labels_beside_values(sheet):
    return table(sheet, 100, [("Paciente:", "Vidal Soto, Ana"), ("NHC:", "5501"), ("Diagnóstico:", "Nevus azul.")])


@page
def labels_over_values(sheet):
    return table(sheet, 100, [("Paciente", "NHC", "Fecha"), ("Vidal Soto, Ana", "5501", "03/02/2024")])


@page
def markers_beside_results_in_small_letters(sheet):
    results = ["positivo en el 90% de las células", "positivo en el 20% de las células", "negativo en toda la muestra"]
    return table(sheet, 100, list(zip(("Estrógenos", "Progesterona", "p53"), results, strict=True)))


@page
def specimens_beside_diagnoses(sheet):
    rows = [("Muestra", "Diagnóstico"), ("A. Colon", "Adenocarcinoma de tipo"), ("", "intestinal.")]
    return table(sheet, 100, [*rows, ("B. Recto", "Pólipo hiperplásico.")]).replace("\n\t", "\n")


@page
def section_labels_in_the_margin(sheet):
    sheet.columns(100, "DATOS\nCLÍNICOS", wrapped(HISTORY))
    sheet.columns(178, "DIAGNÓSTICO", wrapped(DIAGNOSIS), drop=-13)
    return f"DATOS CLÍNICOS\t{wrapped(HISTORY)}\n\nDIAGNÓSTICO\t{wrapped(DIAGNOSIS)}"


@page
def typed_spaces_that_are_in_line(sheet):
    sheet.put(
        60, 100, text := "Se ve un tumor.  Mide dos cm y\nllega al borde.  No hay otras\nlesiones.", font="Courier"
    )
    return text.replace("  ", " ")


@page
def bold_by_overprinting_and_a_superscript(sheet):
    for x in (60, 60.4):
        sheet.put(x, 100, "Mitosis: 11 por mm")
    sheet.put(60 + sheet.stringWidth("Mitosis: 11 por mm"), 96, "2", size=6)
    return "Mitosis: 11 por mm2"


@page
def a_hyphen_at_the_end_of_a_line(sheet):
    sheet.put(60, 100, text := "Se observa un adeno-\ncarcinoma.")
    return text


@page
def a_watermark_and_text_up_the_margin(sheet):
    text = sheet.columns(400)
    for angle, x, size, words in ((90, 30, 8, "Documento de uso interno"), (45, 120, 50, "COPIA")):
        sheet.saveState()
        sheet.translate(x, 360)
        sheet.rotate(angle)
        sheet.put(0, HEIGHT, words, size)
        sheet.restoreState()
    return f"{text}\n\nDocumento de uso interno\n\nCOPIA"


@page
def underlines_and_rules(sheet):
    sheet.put(60, 100, text := "Carcinoma basocelular\nBordes libres")
    sheet.rule(60, 165, 101.5)
    sheet.rule(60, 165, 100)
    sheet.rule(20, 570, 110)
    sheet.grid([55, 170], [HEIGHT - 91, HEIGHT - 104, HEIGHT - 117])
    return text


@page
def white_on_a_dark_banner_and_black_on_a_highlight(sheet):
    sheet.block(50, 500, 88, 104)
    sheet.block(50, 500, 105, 117, grey=0.9)
    sheet.put(60, 113, "Nevus azul")
    sheet.setFillGray(1)
    sheet.put(60, 100, "DIAGNÓSTICO")
    return "DIAGNÓSTICO\nNevus azul"


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_read_as_the_eye_reads_it(tmp_path, name):
    with drawing(tmp_path / "a.pdf") as sheet:
        expected = PAGES[name](sheet)
    assert read(tmp_path / "a.pdf") == ([Page(expected)], "")


def struck_by_a_line(sheet):
    sheet.rule(60, 60 + sheet.stringWidth("Melanoma maligno"), 97)


def struck_by_a_rectangle(sheet):
    sheet.block(60, 60 + sheet.stringWidth("Melanoma maligno"), 96.8, 97.4)


def struck_inside_a_form(sheet):
    sheet.beginForm("line")
    sheet.rule(10, 10 + sheet.stringWidth("Melanoma maligno", "Helvetica", 10), 97)
    sheet.endForm()
    sheet.translate(50, 0)
    sheet.doForm("line")


@pytest.mark.parametrize("strike", [struck_by_a_line, struck_by_a_rectangle, struck_inside_a_form])
@pytest.mark.parametrize("space", [" ", ""])
def test_struck_out_text_is_left_out_with_a_remark(tmp_path, strike, space):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.put(60, 87, f"DIAGNÓSTICO\nMelanoma maligno{space}Nevus azul\nBordes libres")
        strike(sheet)
    assert read(tmp_path / "a.pdf") == (
        [Page("DIAGNÓSTICO\nNevus azul\nBordes libres")],
        "its struck-out or deleted text was left out",
    )


def test_the_words_around_struck_ones_stay_one_phrase(tmp_path):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.put(60, 100, "Carcinoma de células basales escamoso")
        sheet.rule(*(60 + sheet.stringWidth(text) for text in ("Carcinoma ", "Carcinoma de células basales")), 97)
    assert read(tmp_path / "a.pdf")[0] == [Page("Carcinoma escamoso")]


def test_annotations_strike_text_out_and_add_text(tmp_path):
    with drawing(file := io.BytesIO()) as sheet:
        sheet.put(60, 100, "Piel: melanoma\nmaligno. Bordes libres")
    writer = pypdf.PdfWriter(clone_from=file)
    corners = [82, 752, 130, 752, 82, 739, 130, 739, 60, 739, 98, 739, 60, 726, 98, 726]
    strike = {"/QuadPoints": corners, "/Rect": [60, 726, 130, 752]}
    entries = {NameObject(key): ArrayObject(map(FloatObject, numbers)) for key, numbers in strike.items()}
    writer.add_annotation(0, DictionaryObject({NameObject("/Subtype"): NameObject("/StrikeOut")} | entries))
    writer.add_annotation(0, FreeText(text="nevus azul", rect=(140, 739, 220, 752)))
    writer.write(tmp_path / "a.pdf")
    assert read(tmp_path / "a.pdf")[0] == [Page("Piel: nevus azul\nBordes libres")]


@pytest.mark.parametrize("way", ["white", "transparent", "unpainted", "covered", "blacked out", "off the page"])
def test_text_that_does_not_show_is_left_out_with_a_remark(tmp_path, way):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.saveState()
        sheet.setFillGray(int(way == "white"), alpha=int(way != "transparent"))
        if way == "blacked out":
            sheet.block(50, 200, 88, 104)
        sheet.drawString(-200 if way == "off the page" else 60, HEIGHT - 100, "Melanoma", 3 * (way == "unpainted"))
        sheet.restoreState()
        if way == "covered":
            sheet.block(50, 200, 88, 104, grey=1)
        sheet.put(60, 100 if way == "covered" else 130, "Nevus azul")
    assert read(tmp_path / "a.pdf") == ([Page("Nevus azul")], "its white, covered or invisible text was left out")


@pytest.mark.parametrize("angle", [90, 180, 270])
@pytest.mark.parametrize("is_shown_upright", [True, False])
def test_a_turned_page_is_read_like_an_upright_one(tmp_path, angle, is_shown_upright):
    with drawing(file := io.BytesIO(), (900, 900)) as sheet:
        sheet.translate(450, 450)
        sheet.rotate(angle)
        sheet.translate(-450, -450)
        expected = f"{sheet.header(60)}\n\n{sheet.columns(100)}"
        sheet.put(60, 300, "Melanoma")
        sheet.rule(60, 107, 297)
    writer = pypdf.PdfWriter(clone_from=file)
    writer.pages[0].rotate(angle * is_shown_upright)
    writer.write(tmp_path / "a.pdf")
    assert read(tmp_path / "a.pdf")[0] == [Page(expected)]


def test_a_forms_values_are_beside_their_labels(tmp_path):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.put(60, 100, "Diagnóstico:\nLado:", leading=20)
        sheet.put(80, 140, "Metástasis\nBordes libres", leading=20)
        form = sheet.acroForm
        form.textfield("melanoma", x=200, y=HEIGHT - 104, height=16)
        form.choice("2", options=[("derecho", "1"), ("izquierdo", "2")], x=200, y=HEIGHT - 124, height=16)
        form.checkbox(checked=False, x=60, y=HEIGHT - 142, size=12)
        form.checkbox(checked=True, x=60, y=HEIGHT - 162, size=12)
    assert read(tmp_path / "a.pdf")[0] == [
        Page("Diagnóstico: melanoma\nLado: izquierdo\n☐ Metástasis\n☒ Bordes libres")
    ]


def test_a_letterhead_under_a_report_is_no_scan(tmp_path):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.picture(Image.new("L", (WIDTH, HEIGHT), 250))
        expected = f"{sheet.header(120)}\n\n{sheet.columns(160)}"
    assert read(tmp_path / "a.pdf") == ([Page(expected)], "any text inside its pictures was not read")


def test_pages_keep_their_places_and_limits_are_refused_by_name(tmp_path, monkeypatch):
    with drawing(tmp_path / "a.pdf") as sheet:
        for text in ("", "Nevus", HISTORY, HISTORY, "Quiste", HISTORY):
            sheet.put(20, 100, text)
            sheet.showPage()
    monkeypatch.setattr(pdf_text, "MAX_PAGE_CHARACTERS", 50)
    unread = Page("", "unread")
    assert read(tmp_path / "a.pdf") == (
        [Page(""), Page("Nevus"), unread, unread, Page("Quiste"), unread],
        f"{tmp_path / 'a.pdf'}: pages 3-4, 6 not read: more than 50 characters on one page",
    )
    monkeypatch.setattr(pages, "MAX_PAGES", 5)
    with pytest.raises(CodificaError, match=r"a\.pdf: more than 5 pages"):
        read(tmp_path / "a.pdf")


def test_a_blank_or_damaged_file_is_refused(tmp_path):
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.showPage()
    with pytest.raises(CodificaError, match=r"a\.pdf: it is blank"):
        read(tmp_path / "a.pdf")
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4 and no more")
    with pytest.raises(CodificaError, match=r"a\.pdf: not a PDF, or damaged"):
        read(tmp_path / "a.pdf")


PHRASES = [
    "DIAGNÓSTICO",
    "DATOS CLÍNICOS",
    "NHC: 5501",
    "Se ve un tumor que",
    "mide dos cm de eje",
    "y llega al borde.",
]
PIECES = st.tuples(st.sampled_from(PHRASES), st.integers(0, 3), st.integers(0, 30), st.sampled_from([6, 10, 10, 14]))


@settings(derandomize=True, deadline=None, max_examples=60, phases=[Phase.generate])
@given(st.lists(PIECES, min_size=12, unique_by=lambda piece: piece[1:3]))
def test_any_layout_keeps_every_word_once_whatever_the_order_of_drawing(pieces):
    words = [Word(text, 150 * x, 150 * x + 5 * len(text), 6.5 * y, size) for text, x, y, size in pieces]
    text = page_text(words)
    assert Counter("".join(text.split())) == Counter("".join(word.text for word in words).replace(" ", ""))
    assert page_text(words[::-1]) == text
