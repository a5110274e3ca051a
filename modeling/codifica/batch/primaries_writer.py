"""Each output format of the primaries."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from codifica.batch.patients import Primary
from codifica.io.canreg import VARIABLES, canreg_row
from codifica.io.delimited import write_csv
from codifica.io.fhir import write_bundle
from codifica.io.rows import TUMOUR_COLUMNS, Sheet, tumour_cells
from codifica.io.storage import replacing
from codifica.io.terminal import print_primaries
from codifica.io.xlsx import write_xlsx
from codifica.registry.values import fact_types


def write_primaries(primaries: Iterable[Primary], format: str, path: Path | None, language: str) -> None:
    """A file appears whole or not at all."""
    if path is None:
        return _write_text(primaries, format, sys.stdout, language)
    with replacing(path) as partial:
        if format == "xlsx":
            return write_xlsx([_sheet(primaries, language)], partial)
        # Excel reads a CSV file as UTF-8 only if it has the mark.
        with partial.open("w", encoding="utf-8-sig" if format == "csv" else "utf-8", newline="") as stream:
            return _write_text(primaries, format, stream, language)


def _write_text(primaries: Iterable[Primary], format: str, stream: TextIO, language: str) -> None:
    rows = (primary.row for primary in primaries)
    if format == "csv":
        write_csv(_sheet(primaries, language), stream)
    elif format == "canreg":
        write_csv(Sheet("canreg", dict.fromkeys(VARIABLES, str), (canreg_row(*its) for its in primaries)), stream)
    elif format == "jsonl":
        stream.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        (write_bundle if format == "fhir" else print_primaries)(rows, stream)


def _sheet(primaries: Iterable[Primary], language: str) -> Sheet:
    rows = (tumour_cells(its.row, language) | {"reports": "; ".join(its.row["reports"])} for its in primaries)
    columns = {"patient": str, "date": str} | TUMOUR_COLUMNS | {"omop": str, "reports": str} | fact_types()
    return Sheet("primaries", columns, ([*map(row.get, columns)] for row in rows))
