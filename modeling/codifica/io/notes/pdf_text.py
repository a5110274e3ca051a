"""The words of a PDF's text layer, sorted into those that a reader sees and those that are struck out or hidden."""

import cmath
import math
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing
from ctypes import addressof, c_double
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium
from pypdfium2 import PdfTextPage

from codifica.io.notes.pages import UnreadPage
from codifica.io.notes.pdf_annotations import drawn_lines, struck_areas
from codifica.io.notes.pdf_drawing import Colour, Drawing, colour_of
from codifica.io.notes.printed import Box, Word, direction

#: An A4 sheet of small print has about 10,000.
MAX_PAGE_CHARACTERS = 40_000
#: PDFium gives a hyphen at the end of a line as this character, with no line break after it.
_LAST_HYPHEN = "\x02"
_WORD = re.compile(rf"[^\s{_LAST_HYPHEN}]+{_LAST_HYPHEN}?|{_LAST_HYPHEN}")
#: What a font gives that does not say which letters its shapes are.
_UNKNOWN_LETTER = re.compile("[\0\x01\x03-\x08\x0e-\x1b\ud800-\udfff\ufffd-\uffff]")
_UNPAINTED = (pdfium.FPDF_TEXTRENDERMODE_INVISIBLE, pdfium.FPDF_TEXTRENDERMODE_CLIP)
#: The heights above the baseline, in ems, between which a line runs through the small letters.
_LOWEST_STRIKE, _HIGHEST_STRIKE = 0.14, 0.52
#: A line that runs on past the words by more ems than this is a table's rule or a form's line.
_LONGEST_OVERHANG = 3
#: Shades of grey that are closer than this look alike.
_LEAST_CONTRAST = 12
#: Visibility is tested on a picture of the page with this many pixels to its longer side.
_PREVIEW_SIDE = 600
#: On a page with more shapes than this, none is thought to hide text.
_MOST_PATCHES = 500


class _Style(NamedTuple):
    """What all the letters of one text object share."""

    size: float
    angle: int
    colour: Colour
    is_painted: bool


class _Span(NamedTuple):
    """A word, with the characters of the page that it stands for and the object that draws its last."""

    word: Word
    start: int
    stop: int
    style: _Style
    item: Any


class TextLayer:
    """A page's words: `visible` ones, and `hidden` ones such as those that OCR software lays over a scan."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._styles: dict[int, _Style] = {}
        with closing(drawing.page.get_textpage()) as text_page:
            self._handle = text_page.raw
            if (count := text_page.count_chars()) > MAX_PAGE_CHARACTERS:
                raise UnreadPage(f"more than {MAX_PAGE_CHARACTERS:,} characters on one page")
            text, unknown_count = _UNKNOWN_LETTER.subn("\ufffd", _characters(text_page, count))
            self._text = text.replace(_LAST_HYPHEN, "-")
            #: Whether the fonts hide what their letters are, so that only OCR can read them.
            self.is_garbled = unknown_count > count / 10
            matches = () if self.is_garbled else _WORD.finditer(text)
            spans = list(self._spans(match.span() for match in matches))
            strikes = self._find_strikes(spans)
            unstruck = self._without_struck(spans, strikes) if strikes else spans
        self.has_struck_text = bool(strikes)
        is_visible = self._visibility(unstruck)
        self.visible = [span.word for span, seen in zip(unstruck, is_visible, strict=True) if seen]
        self.hidden = [span.word for span, seen in zip(unstruck, is_visible, strict=True) if not seen]

    def _spans(self, ranges: Iterable[tuple[int, int]]) -> Iterator[_Span]:
        """Yield each range of characters whole or, if its two ends differ in style or place, letter by letter."""
        handle, point = self._handle, self._drawing.point
        rect, x, y = pdfium.FS_RECTF(), c_double(), c_double()
        address = None
        for start, stop in ranges:
            if not (item := pdfium.FPDFText_GetTextObject(handle, stop - 1)):
                continue
            # Calls to PDFium take most of the time, and most words are in the same object as the one before.
            is_uniform = True
            if address != (address := addressof(item.contents)):
                style, first = self._style(item, stop - 1), pdfium.FPDFText_GetTextObject(handle, start)
                is_uniform = bool(first) and style == self._style(first, start)
            pdfium.FPDFText_GetCharOrigin(handle, start, x, y)
            pdfium.FPDFText_GetLooseCharBox(handle, stop - 1, rect)
            origin, corner, opposite = (
                point(x.value, y.value),
                point(rect.left, rect.top),
                point(rect.right, rect.bottom),
            )
            if style.angle:
                origin, corner, opposite = (place / direction(style.angle) for place in (origin, corner, opposite))
            left, right = origin.real, max(corner.real, opposite.real, origin.real)
            if stop - start > 1 and not (is_uniform and right - left < 1.5 * style.size * (stop - start)):
                yield from self._letters(start, stop)
            elif style.size > 0 and math.isfinite(style.size + right + origin.imag):
                word = Word(self._text[start:stop], left, right, origin.imag, style.size, style.angle)
                yield _Span(word, start, stop, style, item)

    def _letters(self, start: int, stop: int) -> Iterator[_Span]:
        return self._spans(pairwise(range(start, stop + 1)))

    def _style(self, item: Any, index: int) -> _Style:
        if (style := self._styles.get(address := addressof(item.contents))) is None:
            matrix, mode = pdfium.FS_MATRIX(), pdfium.FPDFTextObj_GetTextRenderMode(item)
            pdfium.FPDFText_GetMatrix(self._handle, index, matrix)
            font_size = pdfium.FPDFText_GetFontSize(self._handle, index)
            along = complex(matrix.a, -matrix.b) * font_size
            size = abs((matrix.a * matrix.d - matrix.b * matrix.c) * font_size**2) / (abs(along) or 1)
            degrees = math.degrees(cmath.phase(along)) + self._drawing.rotation if math.isfinite(size) else 0
            # The text over a scan slants as the sheet did.
            step = 90 if abs(math.remainder(degrees, 90)) < 8 else 1
            colour = colour_of(item, is_stroke=mode == pdfium.FPDF_TEXTRENDERMODE_STROKE)
            style = _Style(size, round(degrees / step) * step % 360, colour, mode not in _UNPAINTED)
            self._styles[address] = style
        return style

    def _find_strikes(self, spans: list[_Span]) -> dict[int, list[Box]]:
        """Return the lines and the annotations that strike words out, by each word's index."""
        bars, areas = self._drawing.bars + drawn_lines(self._drawing), struck_areas(self._drawing)
        strikes: dict[int, list[Box]] = {}
        for angle in {span.word.angle for span in spans} & {0, 90, 180, 270} if bars or areas else ():
            level = sorted((span.word.middle, index) for index, span in enumerate(spans) if span.word.angle == angle)
            heights, largest = [height for height, _ in level], max(spans[index].word.size for _, index in level)
            for number, box in enumerate(box.turned(angle) for box in areas + bars):
                nearby = level[bisect_left(heights, box.top - largest) : bisect_right(heights, box.bottom + largest)]
                words = {index: spans[index].word for _, index in nearby}
                for index in _covered(box, words) if number < len(areas) else _crossed(box, words):
                    strikes.setdefault(index, []).append(box)
        return strikes

    def _without_struck(self, spans: list[_Span], strikes: dict[int, list[Box]]) -> list[_Span]:
        """Leave out the struck letters. The word before them takes their room, which would look like a gutter."""
        kept: list[_Span] = []
        # The last letter that was left out, or else the last word that was kept, and whether it was left out.
        last, was_struck = None, False
        for index, span in enumerate(spans):
            for part in self._letters(span.start, span.stop) if index in strikes else (span,):
                word = part.word
                is_struck = any(box.left <= (word.left + word.right) / 2 <= box.right for box in strikes.get(index, ()))
                if not is_struck:
                    kept.append(part)
                elif last and abs(word.baseline - last.baseline) + abs(word.left - last.right) < word.size:
                    room = word.right - (last.right if was_struck else word.left)
                    kept[-1] = kept[-1]._replace(word=kept[-1].word._replace(right=kept[-1].word.right + room))
                else:
                    last = None
                    continue
                last, was_struck = word, is_struck
        return kept

    def _visibility(self, spans: list[_Span]) -> list[bool]:
        """Return whether each word shows. One that is in doubt shows if the page looks different without it."""
        drawing = self._drawing
        sheet = Box(0, 0, drawing.width, drawing.height)
        is_visible = [span.style.is_painted and sheet.holds(span.word.centre) for span in spans]
        doubtful = [index for index, span in enumerate(spans) if is_visible[index] and self._may_be_hidden(span)]
        if doubtful:
            from PIL import ImageChops

            scale = _PREVIEW_SIDE / max(drawing.width, drawing.height)
            before = drawing.render(scale)
            change = ImageChops.difference(before, drawing.render(scale, [spans[index].item for index in doubtful]))
            for index in doubtful:
                _, left, right, baseline, size, angle = spans[index].word
                box = Box(left, baseline - 0.6 * size, right, baseline).turned(-angle)
                pixels = [min(max(0, round(edge * scale)), _PREVIEW_SIDE) for edge in box]
                area = change.crop((pixels[0], pixels[1], pixels[2] + 1, pixels[3] + 1))
                is_visible[index] = any(area.histogram()[_LEAST_CONTRAST // 3 :])
        return is_visible

    def _may_be_hidden(self, span: _Span) -> bool:
        """Return whether a word is nearly white or transparent, under a shape, or on a shape of its own shade."""
        lightness, opacity = span.style.colour
        if lightness > 255 - _LEAST_CONTRAST or opacity < _LEAST_CONTRAST:
            return True
        if not 0 < len(self._drawing.patches) <= _MOST_PATCHES:
            return False
        order, centre = self._drawing.order.get(addressof(span.item.contents), 0), span.word.centre
        return any(
            patch.box.holds(centre)
            for patch in self._drawing.patches
            if patch.order > order
            or (patch.lightness is not None and abs(patch.lightness - lightness) < _LEAST_CONTRAST)
        )


def _characters(text_page: PdfTextPage, count: int) -> str:
    """Return a page's text with one character for each of PDFium's indexes."""
    # The quick way leaves control characters out, and has another sign for the last hyphen.
    if len(text := text_page.get_text_range(errors="replace")) == count:
        return text.replace("\ufffe", _LAST_HYPHEN)
    codes = map(pdfium.FPDFText_GetUnicode, repeat(text_page.raw), range(count))
    return "".join(chr(code) if code <= sys.maxunicode else "\ufffd" for code in codes)


def _covered(area: Box, words: dict[int, Word]) -> list[int]:
    """Return the keys of the words that reach into an area."""
    return [
        key
        for key, word in words.items()
        if area.top <= word.middle <= area.bottom and area.left < word.right and word.left < area.right
    ]


def _crossed(bar: Box, words: dict[int, Word]) -> list[int]:
    """Return the keys of the words that a line strikes out. A rule that only happens to cross some strikes none."""
    height = (bar.top + bar.bottom) / 2
    crossed = {
        key: word
        for key, word in words.items()
        if _LOWEST_STRIKE <= (word.baseline - height) / word.size <= _HIGHEST_STRIKE
        if bar.left < word.right and word.left < bar.right
        if bar.bottom - bar.top < 0.4 * word.size < bar.right - bar.left
    }
    starts = any(word.left - bar.left < _LONGEST_OVERHANG * word.size for word in crossed.values())
    ends = any(bar.right - word.right < _LONGEST_OVERHANG * word.size for word in crossed.values())
    return list(crossed) if starts and ends else []
