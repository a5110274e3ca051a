"""Writing patients' primaries in each format. A file appears whole or not at all."""

import codecs
import json
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, cast

from codifica.core.storage import replacing
from codifica.io.exports import canreg
from codifica.io.exports.encr import write_encr
from codifica.io.exports.fhir import write_bundle
from codifica.io.exports.rows import TUMOUR_COLUMNS, Sheet, tumour_cells
from codifica.io.exports.terminal import print_primaries
from codifica.io.tables.delimited import write_csv
from codifica.io.tables.workbooks import write_xlsx
from codifica.registry.primaries import Primary
from codifica.registry.values import fact_types

logger = logging.getLogger(__name__)

#: Excel reads a CSV file as UTF-8 only if it has the byte order mark.
_ENCODINGS = {"csv": "utf-8-sig", "canreg": canreg.ENCODING}
_REGISTER_COLUMNS: dict[str, type] = {"id": str, "sex": str, "birth_date": str, "age": int, "basis": int, "icd10": str}
_REGISTER_COLUMNS |= {"incident": bool, "known_from": str, "case": str, "known_case": str}
_REGISTER_COLUMNS |= dict.fromkeys(("review", "reviewer", "reviewed_at", "sources"), str)
_WITHDRAWN = "withdrawn since the last export (delete them there; -f csv lists them)"
_KNOWN = "that the registry already has"


def write_primaries(primaries: Iterable[Primary], format: str, path: Path | None, language: str) -> None:
    """Write one of the formats of `codifica primaries`, to standard output if there is no path."""
    rows = (primary.row for primary in primaries)
    if path and format == "xlsx":
        return write_xlsx([_sheet(rows, language)], path)
    with text_output(path, format) as stream:
        if format == "csv":
            write_csv(_sheet(rows, language), stream)
        elif format == "canreg":
            canreg.write_canreg(_to_be_loaded(primaries, with_known=False), stream, language)
        elif format == "encr":
            write_encr(_to_be_loaded(primaries, with_known=True), stream)
        elif format == "jsonl":
            stream.writelines(json.dumps(row) + "\n" for row in rows)
        elif format == "fhir":
            write_bundle(rows, stream)
        else:
            print_primaries(rows, stream)


@contextmanager
def text_output(path: Path | None, format: str) -> Iterator[TextIO]:
    """Open a file in its format's encoding, or else standard output."""
    if path:
        encoding = _ENCODINGS.get(format, "utf-8")
        with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as stream:
            yield stream
    elif format == "canreg" and not sys.stdout.isatty():
        # What is redirected to a file must load too.
        yield cast(TextIO, codecs.getwriter(canreg.ENCODING)(sys.stdout.buffer))
    else:
        yield sys.stdout


def _to_be_loaded(primaries: Iterable[Primary], with_known: bool) -> Iterator[Primary]:
    """Yield the primaries for a format whose every row is loaded as a case, and log how many others there are."""
    left_out: Counter[str] = Counter()
    for primary in primaries:
        if primary.row.get("withdrawn"):
            left_out[_WITHDRAWN] += 1
        elif primary.row.get("case") == "known" and not with_known:
            left_out[_KNOWN] += 1
        else:
            yield primary
    if left_out:
        counts = ", ".join(f"{count:,} {why}" for why, count in sorted(left_out.items()))
        logger.log(logging.WARNING if _WITHDRAWN in left_out else logging.INFO, f"primaries left out: {counts}")


def _sheet(rows: Iterator[dict[str, Any]], language: str) -> Sheet:
    # New columns go at the end, so that a program which counts columns finds the others where they were.
    columns = {"patient": str, "date": str} | TUMOUR_COLUMNS | {"omop": str, "reports": str} | fact_types()
    columns |= _REGISTER_COLUMNS
    first = list(islice(rows, 1))
    if first and "withdrawn" in first[0]:
        columns["withdrawn"] = bool
    cells = (
        tumour_cells(row, language)
        | {"reports": "; ".join(row["reports"]), "sources": _join_sources(row.get("sources", {}))}
        for row in chain(first, rows)
    )
    return Sheet("primaries", columns, (list(map(row.get, columns)) for row in cells))


def _join_sources(sources: Mapping[str, str]) -> str:
    """Return each report with the fields that it gave, as in "B1: date, grade; B2: tnm"."""
    fields_by_report = defaultdict(list)
    for field, report in sources.items():
        fields_by_report[report].append(field)
    return "; ".join(f"{report}: {', '.join(fields)}" for report, fields in fields_by_report.items())
