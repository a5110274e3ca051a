"""The cases that a registry already has, from its own table, CanReg5's export, or an export of codifica."""

import datetime
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io import details
from codifica.io.coded_cells import read_codes, read_morphologies, read_side
from codifica.io.columns import Row, read_cell
from codifica.io.conventions import AS_READ, find_conventions
from codifica.io.dates import is_placeholder_date, read_date
from codifica.io.identifiers import clean_id
from codifica.io.names import name_parts
from codifica.io.reading import Reading, gathering
from codifica.io.tables.reader import open_tables
from codifica.registry.codes import is_among
from codifica.registry.stage import sex_in
from codifica.text.labels import fields_named, label_letters
from codifica.text.words import memoized

_CODE = "(cod|codigo|codi|code|cieo?|cimo|icdo)*"
_NUMBER = "(id|n|no|num|numero|number|cod|codigo)"
_DATE = "(f|fec|fecha|data|date)"
_INCIDENCE = "(incidencia|incidence|incid|inc|diagnostico|diagnostic|diagnosis|diag|dx)"
_CASE = "(caso|cas|case|tumou?r|registro|registre)"
#: The `label_letters` of each field's headings, the best first. The patient's other headings are those of a report.
#: A last capital may be dropped as a filler, so InciD is "inci" and YoI is "yo".
_HEADINGS = {
    "id": [f"{_NUMBER}{_CASE}|{_CASE}{_NUMBER}", "id|caso|registro"],
    "registry_patient": ["regno|pat"],
    "topography": [f"{_CODE}(top|topo|topogr[a-z]+|localizacion|localitzacio|(primary)?site|sitio)(tumor)?{_CODE}"],
    "morphology": [f"{_CODE}(mor|morf|morfo|morph|morpho|mor(f|ph)olog[a-z]+|histolog[a-z]+)(tumor)?{_CODE}"],
    "behaviour": [f"{_CODE}(beh|behaviou?r|comp|comport|comportamiento|comportament){_CODE}"],
    "laterality": ["lat|lateral[a-z]*|lado|side"],
    "date": [f"{_DATE}{_INCIDENCE}|{_INCIDENCE}{_DATE}|incid?|incidencia", _DATE],
    "year": [f"yoi?|(ano|anio|any|year){_INCIDENCE}?|{_INCIDENCE}year"],
    "month": [f"moi?|(mes|month){_INCIDENCE}?|{_INCIDENCE}month"],
    "record_status": ["recs"],
    "incident": ["incident"],
    "withdrawn": ["withdrawn"],
}
_NEEDED = {"patient": "nhc or RegNo", "topography": "topografía or Top", "morphology": "morfología or Mor"}
#: CanReg5's record status for a deleted case.
_DELETED = "2"
#: The organs that ICD-O-3 has. ICD-10 has others, such as C43 for a melanoma.
_ORGANS = "C00-C26 C30-C34 C37-C42 C44 C47-C58 C60-C77 C80"
#: A whole number that was exported as a float: 8140.0 is not 8140/0. Only with two digits is it a site, as in 18.0.
_WHOLE_NUMBER = re.compile(r"^(\d|\d{3,})[.,]00?$")
#: The description that may follow a code, as in "C50.4 - Mama".
_DESCRIPTION = re.compile(r"(?<=\d)\W+[^\W\d_]{2}.*", re.DOTALL)
#: The years 1900 and 2099 are placeholders.
_YEAR, _MONTH = r"(?P<year>19[1-9]\d|20[0-8]\d)", "(?P<month>0?[1-9]|1[0-2])"
#: A date without its day or its month, which CanReg5 writes as 99.
_PARTIAL_DATES = [
    re.compile(rf"{_YEAR}(?:[-/.]?{_MONTH}|[-/.]?99)?(?:[-/.]?99)?"),
    re.compile(rf"(?:99[-/.])?(?:{_MONTH}|99)[-/.]{_YEAR}"),
]


class KnownCase(NamedTuple):
    """One primary tumour that a registry has already recorded. Dates are in ISO form."""

    #: The file and the line.
    place: str
    patient: str
    #: The registry's own id for the case.
    id: str | None
    date: str | None
    topography: str
    morphology: str
    laterality: str | None
    sex: str | None
    birth_date: str | None
    name: str


def read_known_cases(path: Path, encoding: str | None = None) -> Iterator[KnownCase]:
    """Yield the cases of every sheet that has some. After the last, raise one error that names every bad row."""
    # The header is looked for by these columns, and not by a note's, or a title such as "Informe anual" would be it.
    reading = Reading(text_columns=("topografía", "topography", "Top", "Topo"), encoding=encoding)
    sheets, others = [], []
    for table in open_tables(path, reading):
        first = list(islice(table.rows, 1))
        headings = table.header or [name for _, row in first if isinstance(row, dict) for name in row]
        if missing := _missing_columns(headings):
            others.append((len(missing), table.place, f"no column for the {', or the '.join(missing)}"))
        else:
            sheets.append((table.place, chain(first, table.rows)))
    if not sheets:
        _, place, cause = min(others, default=(0, str(path), "the table is empty"))
        raise CodificaError(f"{place}: {cause}")
    for _, place, cause in others:
        reading.remark(place, f"a sheet was passed over: {cause}")
    with gathering() as faults:
        for sheet_place, rows in sheets:
            for line, row in _with_companions(rows):
                with faults.noting():
                    if case := _read_case(row, f"{sheet_place}:{line}", reading):
                        yield case
    reading.sum_up()


@memoized
def _headings_by_field(headings: tuple[str, ...]) -> dict[str, list[str]]:
    letters = {heading: label_letters(heading) for heading in headings if not heading.endswith(AS_READ)}
    return {
        field: [heading for form in forms for heading in letters if re.fullmatch(form, letters[heading])]
        for field, forms in _HEADINGS.items()
    }


def _missing_columns(headings: list[str]) -> list[str]:
    found = {field for field, names in _headings_by_field(tuple(headings)).items() if names}
    if "registry_patient" in found or any("patient" in fields_named(heading) for heading in headings):
        found.add("patient")
    return [f"{field} (such as {examples})" for field, examples in _NEEDED.items() if field not in found]


def _with_companions(rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """Yield the rows with what only a whole column can tell: dates that are month first, and the meaning of M."""
    rows, ahead = tee(rows)
    conventions = find_conventions(row for _, row in ahead if isinstance(row, dict))
    # Until it is deleted, the second iterator holds on to every row that it has not reached.
    del ahead
    for line, row in rows:
        yield line, row if isinstance(row, str) else row | conventions.companions(row)


def _read_case(row: Row, place: str, reading: Reading) -> KnownCase | None:
    """Return a row's case, or None if it is deleted or is nobody's."""
    if isinstance(row, str):
        raise CodificaError(f"{place}: {row}")
    note, headings = Document("", "", columns=row), _headings_by_field(tuple(row))
    cells = {field: _best_cell(note, names) for field, names in headings.items()}
    if cells["record_status"] == _DELETED or cells["withdrawn"].lower() in ("true", "verdadero"):
        return None
    topography, morphology = _read_tumour(cells, place, is_canreg="top" in map(str.lower, headings["topography"]))
    if not (patient := _patient_id(row, headings["registry_patient"], cells["registry_patient"])):
        reading.remark(place, "a case with no patient's id was passed over")
        return None
    try:
        date = _incidence_date(cells)
    except CodificaError as error:
        raise CodificaError(f"{place}: {error}") from None
    return KnownCase(
        place,
        patient,
        clean_id(cells["id"]),
        date,
        topography,
        morphology,
        read_side(cells["laterality"]),
        sex_in(row),
        details.birth_date(note, date),
        " ".join(filter(None, name_parts(note).values())),
    )


def _best_cell(note: Document, headings: list[str]) -> str:
    """Return the first of a field's cells that has a digit, since a code's description may be in a column too."""
    cells = [_WHOLE_NUMBER.sub(r"\1", read_cell(note, heading) or "") for heading in headings]
    return next((cell for cell in cells if re.search(r"\d", cell)), cells[0] if cells else "")


def _patient_id(row: dict[str, Any], registry_headings: list[str], registry_number: str) -> str | None:
    """Return the id that a report would have. The registry's own number serves only in a table with no other."""
    note = Document("", "", columns={name: cell for name, cell in row.items() if name not in registry_headings})
    columns = details.ReportColumns()
    return columns.patient_id(note) if columns.patient_headings(note) else clean_id(registry_number)


def _read_tumour(cells: dict[str, str], place: str, is_canreg: bool) -> tuple[str, str]:
    """Return a row's topography and morphology."""
    codes = {field: _DESCRIPTION.sub("", cells[field]) for field in ("topography", "morphology", "behaviour")}
    if re.fullmatch(r"[cC]\d\d(\.[_xX-]?)?", codes["topography"]):
        codes["topography"] = f"{codes['topography'][:3]}.9"
    elif is_canreg and codes["topography"].isdigit():
        # A spreadsheet turns CanReg5's 019 into 19.
        codes["topography"] = codes["topography"].zfill(3)
    topographies, morphologies = read_codes(codes, "topography", place), read_morphologies(codes, place)
    if len(topographies) > 1 or len(morphologies) > 1:
        raise CodificaError(f"{place}: a cell has several codes; give each tumour a row")
    if not is_among(topographies[0], _ORGANS):
        raise CodificaError(f"{place}: 'topography' is no site of ICD-O-3; ICD-10's codes are not read")
    return topographies[0], morphologies[0]


def _incidence_date(cells: dict[str, str]) -> str | None:
    """Return a case's date. As registries do, take the middle of the month or the year if only that is known."""
    # The date in one of codifica's own rows is then only that of the first report.
    if cells["incident"].lower() in ("false", "falso"):
        return None
    cell = cells["date"] or "-".join(filter(None, (cells["year"], cells["month"])))
    if partial := next(filter(None, (form.fullmatch(cell) for form in _PARTIAL_DATES)), None):
        month, day = (int(partial["month"]), 15) if partial["month"] else (7, 1)
        return datetime.date(int(partial["year"]), month, day).isoformat()
    return None if is_placeholder_date(cell) else read_date(cell).isoformat()
