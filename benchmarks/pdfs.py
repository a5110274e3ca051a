"""The time and peak memory of `codifica primaries` on PDF reports, at two sizes in one run.

Each report fills a page: a header of fields, a description, and the text of one of primaries.py's invented reports.
One in five is in two columns. They are read as a folder with a file for each report, and as one long PDF.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from primaries import Reports, run
from reportlab.lib.utils import simpleSplit
from reportlab.pdfgen.canvas import Canvas

from codifica.io.exports.terminal import print_table

FONT, SIZE, LEADING = "Helvetica", 10, 13
LEFT, RIGHT, TOP, WIDTH, GUTTER = 55, 310, 790, 485, 25
#: The lines under the header.
LINES = 46
NAMES = ("Ana", "Luis", "Marta", "Jorge", "Elena", "Pablo", "Rosa")
SURNAMES = ("Vidal", "Soto", "Ruiz", "Paz", "Roca", "Vega", "Sanz", "Mas", "Bravo", "Prieto", "Cano")


def draw_header(canvas: Canvas, number: int, patient: int, date: str) -> None:
    name = f"{SURNAMES[patient % 11]} {SURNAMES[patient // 11 % 11]}, {NAMES[patient % 7]}"
    canvas.drawString(LEFT, TOP, "HOSPITAL DEL VALLE. Servicio de Anatomía Patológica")
    for row, fields in enumerate(
        [(f"Paciente: {name}", f"NHC: {100_000 + patient}"), (f"Nº de informe: B24-{number:05}", f"Fecha: {date}")], 2
    ):
        for x, field in zip((LEFT, RIGHT), fields, strict=True):
            canvas.drawString(x, TOP - row * LEADING, field)
    canvas.line(LEFT, TOP - 4 * LEADING, LEFT + WIDTH, TOP - 4 * LEADING)


def draw_report(canvas: Canvas, number: int, count: int, reports: Reports) -> None:
    """Draw a page of about 50 lines. Patients have three reports on average."""
    between = reports.random.randint
    canvas.setFont(FONT, SIZE)
    draw_header(canvas, number, between(1, max(1, count // 3)), f"{between(1, 28):02}/{between(1, 12):02}/2024")
    columns, width = (2, (WIDTH - GUTTER) / 2) if number % 5 == 0 else (1, WIDTH)
    description = reports.varied(" ".join(reports.random.choices(reports.sentences, k=90)))
    ending = ["", *simpleSplit(reports.text(), FONT, SIZE, width)]
    filling = simpleSplit(description, FONT, SIZE, width)[: max(0, columns * LINES - len(ending) - 1)]
    for index, line in enumerate(["DESCRIPCIÓN MICROSCÓPICA", *filling, *ending][: columns * LINES]):
        column, row = divmod(index, LINES)
        canvas.drawString((LEFT, RIGHT)[column], TOP - (row + 6) * LEADING, line)
    canvas.drawRightString(LEFT + WIDTH, 40, "Página 1 de 1")
    canvas.showPage()


def write(source: Path, count: int, reports: Reports) -> None:
    """Write one long PDF if `source` is named like one, and else a folder of them."""
    reports.random.seed(count)
    if source.suffix == ".pdf":
        files = {source: range(count)}
    else:
        source.mkdir()
        files = {source / f"{number}.pdf": range(number, number + 1) for number in range(count)}
    for path, numbers in files.items():
        canvas = Canvas(str(path))
        for number in numbers:
            draw_report(canvas, number, count, reports)
        canvas.save()


def measure(name: str, count: int, reports: Reports) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, name), Path(folder, "primaries.csv")
        write(source, count, reports)
        costs = run([sys.executable, "-m", "codifica", "primaries", source, "-o", output])
        with output.open("rb") as rows:
            return {"input": name, "reports": count, "primaries": sum(1 for _ in rows) - 1} | costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=10_000)
    count, reports, rows = parser.parse_args().reports, Reports(), []
    for name in ("folder", "month.pdf"):
        small, large = (measure(name, size, reports) for size in (count // 10, count))
        ratios = {column: large[column] / small[column] for column in small if column != "input"}
        rows += [small, large, {"input": "ratio"} | ratios]
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
