"""What a PDF's annotations add to a page: a form's values, typed-on text, and marks that strike text out."""

from collections.abc import Iterator
from ctypes import c_ushort
from typing import Any

import pypdfium2.raw as pdfium

from codifica.io.notes.pdf_drawing import Drawing
from codifica.io.notes.printed import Box, Word

_TICKED, _UNTICKED = "☒", "☐"
_HIDDEN = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_CHOICES = (pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX)
#: The font size that is assumed for a value with no label beside it.
_USUAL_SIZE = 10


def _annotations(drawing: Drawing, *kinds: int) -> Iterator[tuple[Any, Box]]:
    """Yield the visible annotations of these kinds, with their boxes."""
    for index in range(pdfium.FPDFPage_GetAnnotCount(drawing.page)):
        annotation, rect = pdfium.FPDFPage_GetAnnot(drawing.page, index), pdfium.FS_RECTF()
        try:
            if pdfium.FPDFAnnot_GetSubtype(annotation) in kinds and not pdfium.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
                pdfium.FPDFAnnot_GetRect(annotation, rect)
                yield annotation, drawing.box(rect.left, rect.bottom, rect.right, rect.top)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def struck_areas(drawing: Drawing) -> list[Box]:
    """Return the areas that are marked as struck out, one for each line of text."""
    areas, quad = [], pdfium.FS_QUADPOINTSF()
    for annotation, box in _annotations(drawing, pdfium.FPDF_ANNOT_STRIKEOUT):
        count = pdfium.FPDFAnnot_CountAttachmentPoints(annotation)
        for index in range(count):
            pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            areas.append(Box.around(list(map(drawing.point, xs, ys))))
        if not count:
            areas.append(box)
    return areas


def drawn_lines(drawing: Drawing) -> list[Box]:
    """Return the boxes of the straight lines that someone drew on the page."""
    start, end = pdfium.FS_POINTF(), pdfium.FS_POINTF()
    return [
        drawing.box(start.x, start.y, end.x, end.y)
        for annotation, _ in _annotations(drawing, pdfium.FPDF_ANNOT_LINE)
        if pdfium.FPDFAnnot_GetLine(annotation, start, end)
    ]


def with_form_values(words: list[Word], drawing: Drawing) -> list[Word]:
    """Add each field's value beside its label, so that "Metástasis: no" is read as one."""
    annotations = _annotations(drawing, pdfium.FPDF_ANNOT_WIDGET, pdfium.FPDF_ANNOT_FREETEXT)
    fields = [(box, _value(annotation, drawing.page.formenv)) for annotation, box in annotations]
    words = list(words)
    for box, value in sorted(field for field in fields if field[1]):
        beside = [word for word in words if not word.angle and box.top <= word.baseline <= box.bottom + 3]
        before = [word for word in beside if word.left <= box.left]
        after = [word for word in beside if word.left > box.left]
        # A check box has its label on the right, and any other field on the left.
        if value in (_TICKED, _UNTICKED) and after:
            label = min(after, key=lambda word: word.left)
            words[words.index(label)] = label._replace(text=f"{value} {label.text}", left=box.left)
        elif before:
            # Beside a tall field, the label is the line that is nearest its top.
            top = min(word.baseline for word in before)
            label = max((word for word in before if word.baseline < top + 2), key=lambda word: word.left)
            words[words.index(label)] = label._replace(text=f"{label.text} {value}", right=max(label.right, box.left))
        else:
            right = min(box.right, box.left + len(value) * _USUAL_SIZE / 2)
            words.append(Word(value, box.left, right, min(box.top + _USUAL_SIZE, box.bottom), _USUAL_SIZE))
    return words


def _value(annotation: Any, form: Any) -> str:
    """Return what a form's field or a typed-on text shows."""
    if pdfium.FPDFAnnot_GetSubtype(annotation) == pdfium.FPDF_ANNOT_FREETEXT:
        return _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if state := _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"AS"):
        return _UNTICKED if state == "Off" else _TICKED
    # A list's entry may be a code with the words that are shown for it.
    if pdfium.FPDFAnnot_GetFormFieldType(form, annotation) in _CHOICES:
        options = range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
        if chosen := [index for index in options if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, index)]:
            return "; ".join(_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, index) for index in chosen)
    # The form knows the values that fields inherit, but not the fields that it fails to list.
    own_value = _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"V")
    return own_value or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Any, *arguments: Any) -> str:
    """Call one of PDFium's functions that fill a buffer with UTF-16, and return the text."""
    size = getter(*arguments, None, 0)
    buffer = (c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return "\n".join(bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").strip().splitlines())
