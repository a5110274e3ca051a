import pytest
from PIL import Image

from codifica.core.errors import CodificaError
from codifica.io.notes import ocr, pages
from codifica.io.notes.ocr import has_tesseract, read_picture
from codifica.io.notes.pages import Page
from tests.printouts import HEIGHT, WIDTH, drawing, read, scan_of

needs_tesseract = pytest.mark.skipif(not has_tesseract(), reason="Tesseract with Spanish is not installed")
LINE = "Biopsia de próstata con adenocarcinoma acinar."


def report(sheet):
    return f"{sheet.header(60)}\n\n{sheet.columns(100)}"


def scanned_line(text=LINE, height=120):
    return scan_of(lambda sheet: sheet.put(60, 100, text, size=12), height)[0]


@needs_tesseract
def test_a_slanted_scan_is_read_in_columns_with_the_stamp_on_it(tmp_path):
    scan, expected = scan_of(report)
    with drawing(tmp_path / "a.pdf") as sheet:
        sheet.picture(scan.rotate(1.5, Image.Resampling.BICUBIC, fillcolor="white"))
        sheet.put(60, 820, "Copia auténtica")
    assert read(tmp_path / "a.pdf") == ([Page(f"{expected}\n\nCopia auténtica", "ocr")], "")


@pytest.mark.slow
@needs_tesseract
def test_each_frame_of_a_tiff_is_a_page_whichever_way_up_it_is(tmp_path):
    first, *others = (scanned_line().rotate(angle, expand=True).convert("1", dither=0) for angle in (180, 90, 270))
    first.save(tmp_path / "a.tif", append_images=[*others, Image.new("1", (99, 99), 1)], compression="group4")
    assert read(tmp_path / "a.tif", read_picture) == ([Page(LINE, "ocr")] * 3 + [Page("", "ocr")], "")


@needs_tesseract
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_a_picture_is_read(tmp_path, name):
    picture = scanned_line()
    if name == "a.png":
        picture = Image.merge("LA", (Image.new("L", picture.size), picture.point(lambda level: 255 - level)))
    picture.save(tmp_path / name)
    assert read(tmp_path / name, read_picture) == ([Page(LINE, "ocr")], "")


@needs_tesseract
def test_a_picture_with_no_words_or_too_many_pixels_or_of_no_kind_is_refused(tmp_path, monkeypatch):
    Image.radial_gradient("L").save(tmp_path / "a.png")
    with pytest.raises(CodificaError, match=r"a\.png: page 1 not read: OCR finds no legible text"):
        read(tmp_path / "a.png", read_picture)
    monkeypatch.setattr(pages, "MAX_PIXELS", 100)
    with pytest.raises(CodificaError, match="more than 100 pixels"):
        read(tmp_path / "a.png", read_picture)
    (tmp_path / "b.png").write_text("a.png\n")
    with pytest.raises(CodificaError, match=r"b\.png: not a picture"):
        read(tmp_path / "b.png", read_picture)


@pytest.fixture
def no_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(ocr, "has_tesseract", has_tesseract.__wrapped__)


def test_without_tesseract_scanned_pages_are_refused_once_with_the_remedy(tmp_path, no_tesseract):
    with drawing(tmp_path / "a.pdf") as sheet:
        for stamp, is_scan in (("", True), ("Nevus azul", False), ("Copia auténtica", True)):
            if is_scan:
                sheet.picture(scanned_line(height=HEIGHT))
            sheet.put(60, 820, stamp)
            sheet.showPage()
    found, said = read(tmp_path / "a.pdf")
    assert found == [Page("", "unread"), Page("Nevus azul"), Page("Copia auténtica", "unread")]
    assert said.count("a.pdf: pages 1, 3 not read: the text of a scan needs OCR") == 1
    assert "apt install tesseract-ocr tesseract-ocr-spa" in said and "conda install -c conda-forge tesseract" in said
    scanned_line().save(tmp_path / "b.png")
    with pytest.raises(CodificaError, match=r"b\.png: page 1 not read: the text of a scan needs OCR"):
        read(tmp_path / "b.png", read_picture)


@pytest.mark.parametrize("is_under_the_picture", [False, True])
def test_the_text_that_a_scanner_laid_over_a_scan_is_used(tmp_path, no_tesseract, is_under_the_picture):
    with drawing(tmp_path / "a.pdf") as sheet:
        if is_under_the_picture:
            sheet.put(60, 200, LINE)
        sheet.picture(Image.new("L", (WIDTH, HEIGHT), 240))
        if not is_under_the_picture:
            sheet.drawString(60, 600, LINE, mode=3)
    assert read(tmp_path / "a.pdf") == ([Page(LINE, "ocr")], "")
