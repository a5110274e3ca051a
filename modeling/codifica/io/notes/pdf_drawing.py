"""What a PDF's page draws besides its letters: pictures, filled shapes and thin lines.

A point is a complex number, so that multiplying turns it. It is measured from the top left of the page as displayed.
"""

import math
from collections.abc import Iterable, Iterator
from ctypes import addressof, c_float, c_int, c_uint
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import pypdfium2.raw as pdfium
from pypdfium2 import PdfMatrix, PdfPage

from codifica.io.notes.pages import UnreadPage, check_pixels
from codifica.io.notes.printed import Box

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_OBJECTS = 200_000
#: No line through a text is thicker than this many points.
_THICKEST_BAR = 2.5
#: A path with more segments than this is a drawing. A page with ten times as many in all may be text in outlines.
_MOST_SEGMENTS = 200


class Colour(NamedTuple):
    #: From 0 for black to 255 for white.
    lightness: float
    opacity: int


class Patch(NamedTuple):
    """A filled shape or a picture, which may hide text."""

    box: Box
    #: Its place in the order of drawing.
    order: int
    lightness: float | None


def colour_of(item: Any, is_stroke: bool) -> Colour:
    channels = red, green, blue, opacity = c_uint(), c_uint(), c_uint(), c_uint(255)
    (pdfium.FPDFPageObj_GetStrokeColor if is_stroke else pdfium.FPDFPageObj_GetFillColor)(item, *channels)
    return Colour(0.3 * red.value + 0.59 * green.value + 0.11 * blue.value, opacity.value)


class Drawing:
    """A page's objects, sorted by what they may do to its text."""

    def __init__(self, page: PdfPage) -> None:
        self.page = page
        self.width, self.height = page.get_size()
        self.rotation = page.get_rotation()
        self._turn, self._corner = 1j ** (self.rotation // 90), 0j
        left, top, _, _ = self.box(*page.get_bbox())
        self._corner = complex(left, top)
        self.texts: list[Any] = []
        #: Each text object's place in the order of drawing, by its address.
        self.order: dict[int, int] = {}
        self.pictures: list[Box] = []
        self.patches: list[Patch] = []
        #: The thin lines and rectangles.
        self.bars: list[Box] = []
        #: Those, and the sides of frames.
        self.rules: list[Box] = []
        self._pixels: list[tuple[int, int]] = []
        self._segments = 0
        objects = _walk(page.raw, pdfium.FPDFPage_CountObjects, pdfium.FPDFPage_GetObject, PdfMatrix())
        for order, (item, kind, matrix) in enumerate(objects):
            if order > _MOST_OBJECTS:
                raise UnreadPage(f"more than {_MOST_OBJECTS:,} objects on one page")
            if kind == pdfium.FPDF_PAGEOBJ_TEXT:
                self.texts.append(item)
                self.order[addressof(item.contents)] = order
            elif kind == pdfium.FPDF_PAGEOBJ_PATH:
                self._add_path(item, matrix, order)
            elif kind == pdfium.FPDF_PAGEOBJ_IMAGE:
                width, height = c_uint(), c_uint()
                pdfium.FPDFImageObj_GetImagePixelSize(item, width, height)
                self._pixels.append((width.value, height.value))
                self.pictures.append(self._bounds(item, matrix))
                self.patches.append(Patch(self.pictures[-1], order, None))

    @property
    def has_outlines(self) -> bool:
        """Whether the page has so many curves that they may be letters drawn as shapes."""
        return self._segments > 10 * _MOST_SEGMENTS

    def point(self, x: float, y: float) -> complex:
        """Return where a point of the PDF's own coordinates is displayed."""
        return complex(x, -y) * self._turn - self._corner

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        return Box.around((self.point(left, bottom), self.point(right, top)))

    def render(self, scale: float, without: Iterable[Any] = ()) -> "Image":
        """Return the page in grey, without its annotations. The objects in `without` are taken off it for good."""
        for size in self._pixels:
            check_pixels(*size)
        for item in without:
            pdfium.FPDFPageObj_SetIsActive(item, False)
        return self.page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False).to_pil()

    def _bounds(self, item: Any, matrix: PdfMatrix) -> Box:
        edges = c_float(), c_float(), c_float(), c_float()
        pdfium.FPDFPageObj_GetBounds(item, *edges)
        return self.box(*matrix.on_rect(*(edge.value for edge in edges)))

    def _add_path(self, path: Any, matrix: PdfMatrix, order: int) -> None:
        """Enter a path among the patches if it is filled, and its dark straight lines among the bars and rules."""
        is_filled, is_stroked, count = c_int(), c_int(), pdfium.FPDFPath_CountSegments(path)
        pdfium.FPDFPath_GetDrawMode(path, is_filled, is_stroked)
        self._segments += count
        colour, bounds = colour_of(path, bool(is_stroked)), self._bounds(path, matrix)
        if is_filled and bounds.thickness > 2 * _THICKEST_BAR:
            self.patches.append(Patch(bounds, order, colour_of(path, is_stroke=False).lightness))
        if not (is_filled or is_stroked) or colour.lightness > 230 or colour.opacity < 64 or count > _MOST_SEGMENTS:
            return
        matrix, width = _matrix_of(path).multiply(matrix), c_float()
        if is_stroked:
            pdfium.FPDFPageObj_GetStrokeWidth(path, width)
        stroke = width.value * math.sqrt(abs(matrix.a * matrix.d - matrix.b * matrix.c))
        for subpath in _subpaths(path, count):
            points = [self.point(*matrix.on_point(*point)) for point in subpath]
            if (box := Box.around(points)).thickness + stroke <= _THICKEST_BAR:
                self.bars.append(box)
                self.rules.append(box)
            elif is_stroked:
                self.rules += [side for side in map(Box.around, pairwise(points)) if side.thickness < 1]


def _matrix_of(item: Any) -> PdfMatrix:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFPageObj_GetMatrix(item, matrix)
    return PdfMatrix.from_raw(matrix)


def _walk(parent: Any, count: Any, get: Any, matrix: PdfMatrix) -> Iterator[tuple[Any, int, PdfMatrix]]:
    """Yield each object in the order of drawing, with its kind and the matrix of the forms that it is inside."""
    for index in range(count(parent)):
        item = get(parent, index)
        if (kind := pdfium.FPDFPageObj_GetType(item)) == pdfium.FPDF_PAGEOBJ_FORM:
            inner = _matrix_of(item).multiply(matrix)
            yield from _walk(item, pdfium.FPDFFormObj_CountObjects, pdfium.FPDFFormObj_GetObject, inner)
        else:
            yield item, kind, matrix


def _subpaths(path: Any, count: int) -> list[list[tuple[float, float]]]:
    subpaths: list[list[tuple[float, float]]] = []
    x, y = c_float(), c_float()
    for index in range(count):
        segment = pdfium.FPDFPath_GetPathSegment(path, index)
        if not subpaths or pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_MOVETO:
            subpaths.append([])
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        subpaths[-1].append((x.value, y.value))
    return subpaths
