"""The text of a scan, as Tesseract recognises it. Pictures reach Tesseract through a pipe, and never the disk."""

import io
import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from codifica.io.files import open_seekable, reporting_damage
from codifica.io.notes.pages import Page, UnreadPage, check_pixels, read_pages
from codifica.io.notes.printed import Word, straightened
from codifica.io.notes.reading_order import page_text
from codifica.io.reading import Reading

if TYPE_CHECKING:
    from PIL.Image import Image

#: The longest side of a picture that Tesseract is given, in pixels: an A4 sheet at 400 dots an inch.
LONGEST_SIDE = 4700
ILLEGIBLE = "OCR finds no legible text; it may be handwritten, a photograph or a poor scan"
_NO_TESSERACT = (
    "the text of a scan needs OCR, by Tesseract with Spanish; install it with "
    "`apt install tesseract-ocr tesseract-ocr-spa` or `conda install -c conda-forge tesseract`"
)
_MOST_SECONDS = 120
#: Tesseract's mean confidence, out of 100, from which a page is surely the right way up, and from which it is read.
_UPRIGHT_CONFIDENCE, _LEGIBLE_CONFIDENCE = 75, 55
#: Tesseract reads the rules of tables and forms as these signs, or as doubtful strings that are like no word.
_RULE_SIGNS, _SPECK_CONFIDENCE = " \n|_", 30
_WORDLIKE = re.compile(r"(?i)[^\W\d_]{3}|\d\d|^(?:no|ni|[\d+-])\W?$")


def read_picture(path: Path, reading: Reading) -> Iterator[Page]:
    """Yield the page that a picture shows, or each page of a TIFF file."""
    from PIL import Image, ImageOps
    from PIL.TiffImagePlugin import TiffImageFile

    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "picture"):
        picture = Image.open(stream, formats=("TIFF", "PNG", "JPEG", "BMP"))

        def read_page(index: int) -> Page:
            check_tesseract()
            picture.seek(index)
            check_pixels(*picture.size)
            # A fax has half as many dots an inch downwards as across.
            across, down = picture.info.get("dpi", (1, 1))
            sheet = _on_white(ImageOps.exif_transpose(picture))
            if 1.5 * down < across < 2.5 * down:
                sheet = sheet.resize((sheet.width, round(sheet.height * across / down)))
            sheet.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            return Page(page_text(recognise(sheet)), "ocr")

        # The further frames of a camera's JPEG file are previews.
        count = getattr(picture, "n_frames", 1) if isinstance(picture, TiffImageFile) else 1
        yield from read_pages(path, count, read_page, reading)


def _on_white(picture: "Image") -> "Image":
    """Return a picture in 256 greys, with white wherever it is transparent."""
    from PIL import Image

    if picture.mode.startswith("I;16"):
        picture = picture.point(lambda level: level / 256)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("L")


def recognise(sheet: "Image", scale: float = 1) -> list[Word]:
    """Return the words of a grey picture, whichever way up it is. Their places are divided by `scale`."""
    attempts = []
    for angle in (0, 180, 90, 270):
        words, confidence = _run_tesseract(sheet.rotate(angle, expand=True), scale)
        attempts.append((confidence, [word._replace(angle=angle) for word in straightened(words)]))
        if confidence >= _UPRIGHT_CONFIDENCE or (not words and angle == 0 and _is_blank(sheet)):
            return attempts[-1][1]
    confidence, words = max(attempts)
    if confidence < _LEGIBLE_CONFIDENCE:
        raise UnreadPage(ILLEGIBLE)
    return words


def _is_blank(sheet: "Image") -> bool:
    """Return whether a sheet has no more ink than some specks."""
    return sum(sheet.histogram()[:160]) < 0.002 * sheet.width * sheet.height


def check_tesseract() -> None:
    if not has_tesseract():
        raise UnreadPage(_NO_TESSERACT)


@cache
def has_tesseract() -> bool:
    """Return whether Tesseract is installed with its Spanish data."""
    try:
        return b"spa" in subprocess.run(["tesseract", "--list-langs"], capture_output=True).stdout.split()
    except OSError:
        return False


def _run_tesseract(sheet: "Image", scale: float) -> tuple[list[Word], float]:
    """Return the words of the level lines, and the mean confidence of all letters, where others count as 0."""
    picture = io.BytesIO()
    sheet.save(picture, "PPM")
    command = ["tesseract", "stdin", "stdout", "-l", "spa", "-c", "tessedit_create_hocr=1"]
    # Tesseract's threads slow it down on a machine that is busy.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    try:
        hocr = subprocess.check_output(
            command, input=picture.getvalue(), stderr=subprocess.DEVNULL, env=environment, timeout=_MOST_SECONDS
        )
    except subprocess.SubprocessError:
        raise UnreadPage(f"Tesseract failed, or its OCR took more than {_MOST_SECONDS} seconds") from None
    words, confidences = [], []
    for line in ElementTree.fromstring(hocr).iterfind(".//{*}p/{*}span"):
        shape = _properties(line)
        # Tesseract reads a line that runs up or down the page, but does not always say that it did.
        x0, y0, x1, y1 = shape["bbox"]
        is_level = "textangle" not in shape and y1 - y0 < 2 * (x1 - x0)
        for element in line:
            text, found = "".join(element.itertext()).strip(_RULE_SIGNS), _properties(element)
            confidences += [found["x_wconf"][0] if is_level else 0] * len(text)
            is_speck = found["x_wconf"][0] < _SPECK_CONFIDENCE and not _WORDLIKE.search(text)
            if text and is_level and not is_speck:
                (left, _, right, _), (slope, offset) = found["bbox"], shape.get("baseline", (0, 0))
                baseline = y1 + offset + slope * (left - x0)
                size = max(shape["x_size"][0], 1)
                # The boxes of two words may touch, so each is narrowed a little.
                words.append(Word(text, left / scale, (right - size / 8) / scale, baseline / scale, size / scale))
    return words, fmean(confidences or [0])


def _properties(element: ElementTree.Element) -> dict[str, list[float]]:
    """Return the numbers in an hOCR element's title, such as "bbox 10 20 90 40; x_wconf 96", by their names."""
    entries = map(str.split, element.get("title", "").split(";"))
    return {name: list(map(float, values)) for name, *values in entries}
