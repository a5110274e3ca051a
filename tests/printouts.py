"""PDF files that are drawn piece by piece. Places are in points from the top left of an A4 sheet."""

import io
import textwrap
from contextlib import contextmanager

import pypdfium2
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from codifica.io.notes.pdf import read_pdf
from codifica.io.reading import SilentReading

WIDTH, HEIGHT = 595, 842
HISTORY = "Mujer con dolor abdominal de tres meses y una hermana tratada de un linfoma. Se pide descartar una recidiva."
DIAGNOSIS = (
    "Mucosa gástrica infiltrada por un adenocarcinoma de tipo intestinal que alcanza el borde profundo de la toma."
)


def wrapped(text, width=38):
    return "\n".join(textwrap.wrap(text, width))


LEFT, RIGHT = f"DATOS CLÍNICOS\n{wrapped(HISTORY)}", f"DIAGNÓSTICO\n{wrapped(DIAGNOSIS)}"


class Sheet(Canvas):
    def put(self, x, y, text, size=10, leading=13, font="Helvetica"):
        self.setFont(font, size)
        for number, line in enumerate(text.split("\n")):
            self.drawString(x, HEIGHT - y - number * leading, line)

    def rule(self, left, right, y):
        self.line(left, HEIGHT - y, right, HEIGHT - y)

    def block(self, left, right, top, bottom, grey=0):
        self.saveState()
        self.setFillGray(grey)
        self.rect(left, HEIGHT - bottom, right - left, bottom - top, stroke=0, fill=1)
        self.restoreState()

    def picture(self, picture, top=0, height=HEIGHT):
        self.drawImage(ImageReader(picture), 0, HEIGHT - top - height, WIDTH, height)

    def header(self, y, name="Vidal Soto, Ana", number="5501"):
        """Draw a patient's fields, and return them as they should be read."""
        self.put(320, y, f"NHC: {number}\nFecha: 03/02/2024")
        self.put(60, y, f"Paciente: {name}\nSexo: Mujer")
        return f"Paciente: {name}\tNHC: {number}\nSexo: Mujer\tFecha: 03/02/2024"

    def columns(self, y, left=LEFT, right=RIGHT, drop=0):
        """Draw two columns, the right one first, and return them as they should be read."""
        self.put(320, y + drop, right)
        self.put(60, y, left)
        return f"{left}\n\n{right}"


@contextmanager
def drawing(target, size=(WIDTH, HEIGHT)):
    sheet = Sheet(target if isinstance(target, io.BytesIO) else str(target), size)
    yield sheet
    sheet.save()


def scan_of(draw, height=HEIGHT):
    """Return a picture, at 180 dots an inch, of the top of what a function draws, and what the function returns."""
    with drawing(file := io.BytesIO()) as sheet:
        result = draw(sheet)
    with pypdfium2.PdfDocument(file) as document:
        return document[0].render(2.5, crop=(0, HEIGHT - height, 0, 0), grayscale=True).to_pil(), result


def read(path, reader=read_pdf):
    """Return a file's pages, and all that was said about it."""
    reading = SilentReading()
    pages = list(reader(path, reading))
    return pages, "\n".join(reading.errors + [message for _, message, _ in reading.remarks])
