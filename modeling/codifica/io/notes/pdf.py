"""A PDF's pages: the text that they show, or what OCR finds in those that are scans."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from codifica.io.files import open_seekable, reporting_damage
from codifica.io.layout import PICTURES, STRUCK
from codifica.io.notes.ocr import ILLEGIBLE, LONGEST_SIDE, check_tesseract, recognise
from codifica.io.notes.pages import Page, UnreadPage, read_pages
from codifica.io.notes.printed import Word, straightened
from codifica.io.notes.reading_order import page_text
from codifica.io.reading import Reading

if TYPE_CHECKING:
    from codifica.io.notes.pdf_drawing import Drawing

_INVISIBLE = "its white, covered or invisible text was left out"
#: Pixels to a point, at 300 dots an inch.
_OCR_SCALE = 300 / 72
#: The share of the page's height, at its top and at its foot, in which a scan's stamps and page numbers are printed.
_MARGIN = 0.12
#: The share of a page from which its pictures may be a scan, and from which they may be one even beside a text.
_SMALLEST_SCAN, _LARGEST_FIGURE = 0.15, 0.45
#: On a page with no text, pictures that take more than this share are read.
_LARGEST_LOGO = 0.02
#: A stamp has fewer words than this. A picture under more is a letterhead.
_STAMP_WORDS = 40


def read_pdf(path: Path, reading: Reading) -> Iterator[Page]:
    """Yield the pages, one at a time."""
    import pypdfium2

    from codifica.io.notes.pdf_drawing import Drawing

    def read_page(index: int) -> Page:
        try:
            with closing(document[index]) as page:
                return _read_page(Drawing(page), path, reading)
        except pypdfium2.PdfiumError:
            raise UnreadPage("damaged") from None

    with (
        open_seekable(path, reading.max_file_bytes) as stream,
        reporting_damage(path, "PDF"),
        closing(pypdfium2.PdfDocument(stream)) as document,
    ):
        document.init_forms()
        yield from read_pages(path, len(document), read_page, reading)


def _read_page(drawing: "Drawing", path: Path, reading: Reading) -> Page:
    from codifica.io.notes.pdf_annotations import with_form_values
    from codifica.io.notes.pdf_text import TextLayer

    layer = TextLayer(drawing)
    words = with_form_values(layer.visible, drawing)
    if layer.has_struck_text:
        reading.remark(path, STRUCK)
    # Scanning software hides the words that it recognised over or under the picture.
    overlay = [word for word in layer.hidden if any(box.holds(word.centre) for box in drawing.pictures)]
    if len(overlay) > max(2, len(words) / 2):
        return Page(page_text(words + straightened(overlay)), "ocr")
    if _is_scan(drawing, words) or layer.is_garbled:
        if recognised := _recognise(drawing, words, with_text=layer.is_garbled):
            return Page(page_text(words + recognised), "ocr")
    elif drawing.pictures:
        reading.remark(path, PICTURES)
    if layer.hidden:
        reading.remark(path, _INVISIBLE)
    return Page(page_text(words, drawing.rules))


def _is_scan(drawing: "Drawing", words: list[Word]) -> bool:
    """Return whether a page's content may be in its pictures, or in letters that are drawn as shapes."""
    share = sum(picture.area for picture in drawing.pictures) / (drawing.width * drawing.height)
    if not words:
        return share > _LARGEST_LOGO or drawing.has_outlines
    if share < _SMALLEST_SCAN:
        return False
    body = [word.centre for word in words if word.angle == 0 and _MARGIN < word.baseline / drawing.height < 1 - _MARGIN]
    if share > _LARGEST_FIGURE:
        largest = max(drawing.pictures, key=lambda picture: picture.area)
        body = [point for point in body if largest.holds(point)]
    # A sideways page has no words in its body, yet is no scan.
    return len(body) < _STAMP_WORDS and sum(word.angle != 0 for word in words) < 3 * _STAMP_WORDS


def _recognise(drawing: "Drawing", words: list[Word], with_text: bool) -> list[Word]:
    """Return the words that OCR finds beside those of the text layer."""
    scale = min(_OCR_SCALE, LONGEST_SIDE / max(drawing.width, drawing.height))
    try:
        check_tesseract()
        return recognise(drawing.render(scale, without=() if with_text else drawing.texts), scale)
    except UnreadPage as failure:
        # A picture without words, beside a text with some, is a photograph of the specimen.
        if failure.cause == ILLEGIBLE and len(words) >= _STAMP_WORDS:
            return []
        raise UnreadPage(failure.cause, page_text(words)) from None
