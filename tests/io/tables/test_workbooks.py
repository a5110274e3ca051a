"""Hidden sheets, struck-out cells and limits, in every kind of workbook."""

import datetime
import struct
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from xlsxwriter import Workbook

from codifica.core.errors import CodificaError
from codifica.io.reading import Reading
from codifica.io.tables.reader import read_table, sheet_grids
from tests.exports import write_zip

HEADER = ["id", "fecha", "nhc", "texto"]
#: What the first sheet of each trial workbook shows, by line. Line 3 is struck out.
SHOWN = {1: HEADER, 2: ["B1", "2024-01-02", "00042", "Piel: nevus azul."], 4: ["B3", "", "", "Linfoma."]}
SAID = ["a hidden sheet was passed over", ":2: its struck-out or deleted text", ":3: a struck-out row was left out"]


def sheets(path):
    grids = sheet_grids(path, Reading())
    return {title: {line: cells for line, cells in grid if any(cells)} for title, grid in grids.items()}


def check(path, capsys, title="2024"):
    assert sheets(path) == {title: SHOWN}
    said = capsys.readouterr().err
    assert all(part in said for part in SAID), said


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_an_xlsx_workbook(tmp_path, capsys, state):
    book = openpyxl.Workbook()
    book.active.title = "2024"
    text = CellRichText("Piel: nevus", TextBlock(InlineFont(strike=True), " o melanoma "), "azul.")
    for row in (
        HEADER,
        ["B1", datetime.date(2024, 1, 2), 42, text],
        ["B2", 1, 2, "x"],
        ["B3", None, "#N/A", "Linfoma."],
    ):
        book.active.append(row)
    book.active["C2"].number_format = "00000"
    for cell in book.active[3]:
        cell.font = Font(strike=True)
    book.create_sheet("vieja").sheet_state = state
    book["vieja"]["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsm")
    check(tmp_path / "a.xlsm", capsys)


def test_a_shared_texts_runs_overrule_their_cells_font(tmp_path):
    with Workbook(tmp_path / "a.xlsx") as book:
        struck, bold = book.add_format({"font_strikeout": True}), book.add_format({"bold": True})
        sheet = book.add_worksheet("a")
        sheet.write_rich_string("A1", "Melanoma ", bold, "Nevus\nazul", struck)
        sheet.write_rich_string("B1", "Sin ", struck, "nevus ni ", bold, "tumor")
    assert sheets(tmp_path / "a.xlsx") == {"a": {1: ["Nevus\nazul", "Sin tumor"]}}


@pytest.mark.parametrize("visibility", [1, 2])
def test_a_binary_xls_workbook(tmp_path, capsys, visibility):
    book = xlwt.Workbook()
    sheet, struck = book.add_sheet("2024"), xlwt.easyxf("font: struck_out on")
    for column, heading in enumerate(HEADER):
        sheet.write(0, column, heading)
        sheet.write(2, column, ["B2", 1, True, "x"][column], struck)
    sheet.write(1, 0, "B1")
    sheet.write(1, 1, datetime.date(2024, 1, 2), xlwt.easyxf(num_format_str="dd/mm/yyyy"))
    sheet.write(1, 2, 42, xlwt.easyxf(num_format_str="00000"))
    sheet.write_rich_text(1, 3, ["Piel: nevus", (" o melanoma ", struck.font), ("azul.", xlwt.Font())])
    sheet.write(3, 0, "B3")
    sheet.row(3).set_cell_error(2, "#N/A!")
    sheet.write(3, 3, "Linfoma.")
    sheet.write(3, 9, None, struck)
    book.add_sheet("vieja").visibility = visibility
    book.save(tmp_path / "a.xls")
    check(tmp_path / "a.xls", capsys)


def test_the_values_of_a_binary_xls_workbook(tmp_path):
    book = xlwt.Workbook()
    book.dates_1904 = True
    sheet, moment = book.add_sheet("a"), xlwt.easyxf(num_format_str="dd/mm/yyyy hh:mm")
    for column, value in enumerate([datetime.datetime(2024, 1, 2, 9, 30), datetime.time(9, 30), 28_000_000]):
        sheet.write(0, column, value, moment)
    for column, value in enumerate([0, 2.5, False]):
        sheet.write(1, column, value)
    sheet.write_rich_text(2, 0, ["Melanoma ", ("Nevus", xlwt.Font())], xlwt.easyxf("font: struck_out on"))
    book.save(tmp_path / "a.xls")
    rows = {1: ["2024-01-02 09:30:00", "09:30:00", "28000000"], 2: ["0", "2.5", "False"], 3: ["Nevus", "", ""]}
    assert sheets(tmp_path / "a.xls") == {"a": rows}


def test_an_emoji_may_be_divided_between_two_records_of_a_binary_xls_workbook(tmp_path):
    book, texts = xlwt.Workbook(), ["🙂" * 5000, "a" + "🙂" * 5000]
    sheet = book.add_sheet("a")
    for column, text in enumerate(texts):
        sheet.write(0, column, text)
    book.save(tmp_path / "a.xls")
    assert sheets(tmp_path / "a.xls") == {"a": {1: texts}}


def test_a_binary_xls_workbook_is_refused_if_it_expands_too_far_or_is_cut_short(tmp_path):
    book = xlwt.Workbook()
    sheet, text = book.add_sheet("a"), "a" * 30_000
    for row in range(4000):
        sheet.write(row, 0, text)
    book.save(path := tmp_path / "a.xls")
    with pytest.raises(CodificaError, match="more than 100,000,000 characters"):
        sheets(path)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(CodificaError, match=r"a\.xls: not a workbook, or damaged"):
        sheets(path)


def test_a_binary_xls_workbook_whose_sectors_form_a_loop_is_refused(tmp_path):
    def entry(name, kind, child, sector):
        return struct.pack(
            "<64sHBx3i36x2i4x", name.encode("utf-16-le"), 2 * len(name) + 2, kind, -1, -1, child, sector, 64
        )

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x2i4x6i", 62, 3, 0xFFFE, 9, 6, 1, 1, 4096, 2, 1, -2, 0, 0
    )
    table = struct.pack("<4i", -3, -2, -2, -2)
    directory = (entry("Root Entry", 5, 1, 3) + entry("Workbook", 2, -1, 0)).ljust(512, b"\0")
    # The table of short sectors is all zeros, so the first sector follows itself.
    (tmp_path / "a.xls").write_bytes(header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + directory + bytes(1024))
    with pytest.raises(CodificaError, match="not a workbook, or damaged") as failure:
        sheets(tmp_path / "a.xls")
    assert "a loop of sectors" in str(failure.value.__cause__)


def test_only_struck_out_reports_count_as_withdrawn(tmp_path):
    reports = [[f"B{number}", "2024-01-02", "42", "Piel: nevus azul."] for number in range(300)]
    contents = {"2024": [["Borrador"], HEADER, *reports], "claves": [["clave", "valor"], ["A", "alta"], ["B", "baja"]]}
    with Workbook(tmp_path / "a.xlsx") as book:
        struck = book.add_format({"font_strikeout": True})
        for title, rows in contents.items():
            sheet = book.add_worksheet(title)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row, struck if row[0] in ("Borrador", "B0", "B299", "B") else None)
    reading = Reading()
    assert (len(list(read_table(tmp_path / "a.xlsx", "a", reading))), reading.replaced) == (298, 2)


def ods_cell(text, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def ods_row(*cells, repeats=1):
    content = "".join(cell if cell.startswith("<table:") else ods_cell(cell) for cell in cells)
    return f'<table:table-row table:number-rows-repeated="{repeats}">{content}</table:table-row>'


def write_ods(path, rows, hidden_rows=""):
    names = ("office", "table", "text", "style", "calcext")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in names)
    line = '<style:text-properties style:text-line-through-style="solid"/>'
    styles = {"text": line, "table-cell": line, "table": '<style:table-properties table:display="false"/>'}
    declared = "".join(f'<style:style style:name="x" style:family="{f}">{s}</style:style>' for f, s in styles.items())
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{declared}</office:automatic-styles>"
        f'<office:body><office:spreadsheet><table:table table:name="2024">{rows}</table:table>'
        f'<table:table table:name="vieja" table:style-name="x">{hidden_rows}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<manifest/>"}
    return write_zip(path, parts | {"content.xml": content})


def test_an_ods_workbook_that_ends_in_a_million_empty_rows(tmp_path, capsys):
    empty = '<table:table-cell table:number-columns-repeated="16380"/>'
    number = ods_cell("00042", 'office:value-type="float" office:value="42"')
    error = ods_cell("#N/A", 'office:value-type="string" calcext:value-type="error"')
    rows = (
        ods_row(*HEADER, empty),
        ods_row("B1", "2024-01-02", number, 'Piel: nevus <text:span text:style-name="x">maligno</text:span> azul.'),
        ods_row(ods_cell("x", 'office:value-type="string" table:style-name="x" table:number-columns-repeated="4"')),
        ods_row("B3", "<table:table-cell/>", error, "Linfoma."),
        ods_row(empty, repeats=1_048_572),
    )
    check(write_ods(tmp_path / "a.ods", "".join(rows), ods_row("Melanoma")), capsys)


EXCEL_2003 = """<?xml version="1.0" encoding="{encoding}"?><?mso-application progid="Excel.Sheet"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Styles><Style ss:ID="z"><NumberFormat ss:Format="00000"/></Style>
<Style ss:ID="s"><Font ss:StrikeThrough="1"/></Style><Style ss:ID="t" ss:Parent="s"/></Styles>
<Worksheet ss:Name="Año"><Table><Column ss:Index="3" ss:StyleID="z"/>
<Row>{header}</Row>
<Row><Cell><Data ss:Type="String"><![CDATA[B1]]></Data><Comment><Data>¿Seguro?</Data></Comment></Cell>
<Cell><Data ss:Type="DateTime">2024-01-02T00:00:00.000</Data></Cell><Cell><Data ss:Type="Number">42.0</Data></Cell>
<Cell><Data ss:Type="String">Piel: nevus <S><Font>maligno</Font></S> azul.</Data></Cell></Row>
<Row ss:StyleID="t"><Cell ss:Index="4"><Data ss:Type="String">Sarcoma.</Data></Cell></Row>
<Row><Cell ss:MergeAcross="1"><Data ss:Type="String">B3</Data></Cell><Cell><Data ss:Type="Error">#N/A</Data></Cell>
<Cell><Data ss:Type="String">Linfoma.</Data></Cell></Row>
</Table></Worksheet>
<Worksheet ss:Name="vieja"><Table><Row>{header}</Row></Table>
<WorksheetOptions xmlns="urn:schemas-microsoft-com:office:excel"><Visible>SheetVeryHidden</Visible></WorksheetOptions>
</Worksheet></Workbook>"""


def excel_2003(encoding="utf-8"):
    header = "".join(f'<Cell><Data ss:Type="String">{name}</Data></Cell>' for name in HEADER)
    return EXCEL_2003.format(encoding=encoding, header=header)


@pytest.mark.parametrize(("encoding", "prefix"), [("utf-8", ""), ("utf-16", "ss:"), ("windows-1252", "ss:")])
def test_the_xml_of_excel_2003(tmp_path, capsys, encoding, prefix):
    source = excel_2003(encoding)
    for tag in ("Workbook", "Worksheet ", "Worksheet>", "Table", "Row", "Cell", "Data"):
        source = source.replace(f"<{tag}", f"<{prefix}{tag}").replace(f"</{tag}", f"</{prefix}{tag}")
    (tmp_path / "a.xls").write_bytes(source.encode(encoding))
    check(tmp_path / "a.xls", capsys, "Año")


def test_damaged_xml_is_refused_by_line(tmp_path):
    (tmp_path / "a.xls").write_bytes(excel_2003().replace("Linfoma", "<").encode())
    with pytest.raises(CodificaError, match=r"a\.xls:12: the workbook's XML is damaged"):
        sheets(tmp_path / "a.xls")


def test_tables_in_html(tmp_path, capsys):
    (tmp_path / "a.xls").write_text(
        "<html><style>.old {display: none} .xl7 {text-decoration: line-through}</style>"
        "<table><tr><th>id<th>fecha<th>nhc<th>texto"
        "<tr><td>B1<td>2024-01-02<td>00042<td>Piel: nevus <s>maligno</s> azul."
        "<tr class=xl7><td>B2<td colspan=2 rowspan=2>1<td>Sarcoma.<tr><td>B3<td>Linfoma.</table>"
        "<table style='display:none'><tr><td>x</table><div class=old><table><tr><td>x</table></div>"
    )
    check(tmp_path / "a.xls", capsys, "1")


def test_a_cells_hidden_text_is_left_out_unless_excel_only_clipped_it(tmp_path, capsys):
    table = "<table><tr><td>Mela<span\nstyle='display:none'>noma</span></table>"
    (tmp_path / "a.xls").write_text(f'<html xmlns:x="urn:schemas-microsoft-com:office:excel">{table}')
    assert (sheets(tmp_path / "a.xls"), capsys.readouterr().err) == ({"1": {1: ["Melanoma"]}}, "")
    (tmp_path / "b.xls").write_text(table)
    assert sheets(tmp_path / "b.xls") == {"1": {1: ["Mela"]}} and "its hidden text" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "limit"),
    [
        (ods_row(ods_cell("a", 'table:number-columns-repeated="1000"'), repeats=100_000), "1,000,000 filled cells"),
        (ods_row("a" * 5000, repeats=500_000), "100,000,000 characters"),
        (ods_row('a<text:s text:c="2000000000"/>'), "100,000,000 characters"),
        (
            ods_row("<table:table-cell/>", repeats=1_000_000)
            + ods_row('<table:table-cell table:number-columns-repeated="99"/>', "a"),
            "30,000,000 cells",
        ),
    ],
    ids=range(4),
)
def test_repeats_in_an_ods_workbook_are_limited_even_in_a_hidden_sheet(tmp_path, rows, limit):
    with pytest.raises(CodificaError, match=rf"a\.ods: its sheets expand to more than {limit}"):
        sheets(write_ods(tmp_path / "a.ods", ods_row("id"), rows))


def test_a_shared_text_counts_at_each_use(tmp_path):
    with Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_row("A1", ["a" * 30_000] * 4000)
    assert zipfile.ZipFile(tmp_path / "a.xlsx").getinfo("xl/sharedStrings.xml").file_size < 40_000
    with pytest.raises(CodificaError, match="more than 100,000,000 characters"):
        sheets(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "source",
    [
        excel_2003().replace('ss:Index="4"', 'ss:Index="2000000000"'),
        excel_2003().replace('ss:MergeAcross="1"', 'ss:MergeAcross="2000000000"'),
        "<table><tr>" + "<td colspan=999>" * 31_000,
    ],
    ids=range(3),
)
def test_skipped_and_merged_cells_are_limited(tmp_path, source):
    (tmp_path / "a.xls").write_bytes(source.encode())
    with pytest.raises(CodificaError, match="more than 30,000,000 cells"):
        sheets(tmp_path / "a.xls")


def test_rows_that_calamine_would_drop_are_refused(tmp_path):
    rows = ods_row("id") + ods_row("<table:table-cell/>", repeats=1_048_575) + ods_row("B1")
    with pytest.raises(CodificaError, match="more than 1,048,576 rows"):
        sheets(write_ods(tmp_path / "a.ods", rows))


def write_xlsb(path, text, places):
    """The workbook has `text` at each row and column of `places`, in a visible sheet and in a hidden one."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def record(kind, content=b""):
        return number(kind) + number(len(content)) + content

    def string(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    names = (record(156, struct.pack("<II", state, state) + string("r") + string(f"s{state}")) for state in (0, 1))
    cells = (record(0, struct.pack("<I13x", row)) + record(7, struct.pack("<I8x", column)) for row, column in places)
    parts = {
        "xl/workbook.bin": b"".join(names) + record(144) + record(157) + record(132),
        "xl/_rels/workbook.bin.rels": '<Relationships><Relationship Id="r" Target="worksheets/a.bin"/></Relationships>',
        "xl/sharedStrings.bin": record(159, struct.pack("<II", 1, 1)) + record(19, b"\0" + string(text)),
        "xl/worksheets/a.bin": record(148, bytes(16)) + record(145) + b"".join(cells) + record(146),
    }
    return write_zip(path, parts)


def test_an_xlsb_workbook_and_its_limits(tmp_path):
    path = tmp_path / "a.xlsb"
    assert sheets(write_xlsb(path, "Nevus", [(0, 0), (1, 1)])) == {"s0": {1: ["Nevus", ""], 2: ["", "Nevus"]}}
    with pytest.raises(CodificaError, match="more than 30,000,000 cells"):
        sheets(write_xlsb(path, "a", [(0, 0), (1_000_000, 16_000)]))
    with pytest.raises(CodificaError, match="more than 100,000,000 characters"):
        sheets(write_xlsb(path, "a" * 30_000, [(0, column) for column in range(4000)]))
