"""Reading a registry's own coding: a table with a tumour in each row, or JSON Lines with a report on each line."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import UNFINISHED_STATES, Document, Tumour
from codifica.io.dates import read_date
from codifica.io.files import read_text
from codifica.io.reading import gathering, report_unfinished
from codifica.io.tables.reader import TABLE_SUFFIXES, table_rows
from codifica.registry.codes import is_reportable
from codifica.registry.values import fact_types
from codifica.text.words import wording

# MERGED A registry's own coding of a report, and how a tumour agrees with it.

OTHER_FIELDS = ("laterality", "grade", "tnm", "metastatic")


@dataclass
class GoldTumour:
    #: Every code that is right.
    morphology: list[str]
    topography: list[str]
    #: Those of `OTHER_FIELDS` that the registry codes, with None for "not stated"; and a primary's `date`.
    others: dict[str, Any] = field(default_factory=dict)
    #: The facts that the registry codes, with None for "not stated".
    facts: dict[str, Any] = field(default_factory=dict)

    def has_site(self, topography: str) -> bool:
        return any(its[:3] == topography[:3] for its in self.topography)

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        """By measure. No prediction is wrong in all of them."""
        others = [name for name in OTHER_FIELDS if name in self.others]
        if tumour is None:
            return dict.fromkeys(("morphology", "site", "subsite", *others), False)
        return {
            "morphology": tumour.morphology in self.morphology,
            "site": self.has_site(tumour.topography),
            "subsite": tumour.topography in self.topography,
            **{name: plain_field(getattr(tumour, name)) == plain_field(self.others[name]) for name in others},
        }


@dataclass
class GoldReport:
    reportable: bool
    tumours: list[GoldTumour]
    #: A case report is scored by its principal tumour, and a pathology report by whichever fits best.
    is_case: bool = False

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        return self.best_fit(tumour).agreement(tumour)

    def best_fit(self, tumour: Tumour | None) -> GoldTumour:
        """Return the coded tumour that a predicted one is scored against."""

        def fit(gold: GoldTumour) -> tuple[int, int]:
            row = gold.agreement(tumour)
            return row["morphology"] + row["site"], sum(row.values())

        return max(self.tumours[: 1 if self.is_case else None], key=fit)


def plain_field(value: object) -> str:
    """Return a field as it is compared. A stage's suffixes in brackets, such as "(sn)", are not."""
    return re.sub(r"\(.*?\)|\s", "", str(value or "")).lower()


# MERGED A registry's own coding: a table with a tumour in each row, or JSON Lines with each report's `tumours`.

_HEADINGS = {
    "morphology": "morfologia mor morfo histologia",
    "behaviour": "behavior comportamiento beh",
    "topography": "topografia top topo site localizacion",
    "laterality": "lateralidad lado",
    "grade": "grado",
    "metastatic": "metastasis metastasico",
    "reportable": "registrable notificable",
    "id": "informe report biopsia",
    "patient": "paciente nhc regno",
    "date": "fecha incid",
}
_FIELDS = {heading: name for name, headings in _HEADINGS.items() for heading in headings.split()}
_CODES = {
    "morphology": (re.compile(r"(?:m\W*)?([89]\d{3})\W?([0-369])\d?(?:/h)?"), r"\1/\2", "8140/3"),
    "topography": (re.compile(r"c?\W*(\d\d)[.,]?(\d)"), r"C\1.\2", "C18.7"),
}
_SIDES = {"r": "right", "d": "right", "1": "right", "l": "left", "i": "left", "e": "left", "2": "left"}
_SIDES |= {"b": "bilateral", "4": "bilateral"}
#: By their first six letters, in Spanish or English.
_FACT_WORDS = {"positi": "positive", "+": "positive", "negati": "negative", "-": "negative", "equivo": "equivocal"}
_FACT_WORDS |= {"libre": "free", "afecto": "involved", "afecta": "involved", "compro": "involved"}
_TRUTH = dict.fromkeys(("true", "yes", "si", "s", "1", "verdadero"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", "falso", ""), False)


def coded_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each after its place, with the fields' own names. A JSON object of patients gives a row for each."""
    if path.suffix.lower() == ".json" and (patients := _patients(path)):
        yield from ((f"{path}[{name}]", {"patient": name, "tumours": its}) for name, its in patients.items())
        return
    for place, row in table_rows(path):
        named = {_heading(heading): cell for heading, cell in row.items()}
        yield place, {_FIELDS.get(heading, heading): cell for heading, cell in named.items()} | named


def _heading(written: str) -> str:
    """Return a column's name without capitals, accents or spaces, so that "Ki 67" is `ki67`."""
    return wording(written).replace(" ", "")


def is_coded_table(path: Path) -> bool:
    """Whether it codes tumours, and not mentions."""
    if not (path.is_file() and path.suffix.lower() in TABLE_SUFFIXES):
        return False
    try:
        row = next(coded_rows(path), ("", {}))[1]
    except CodificaError:
        return False
    return "mentions" not in row and ("tumours" in row or "topography" in row)


def shared_ids(*paths: Path) -> set[str]:
    """Those of reports with different texts, such as a report and its amendment. Empty unless all give the text."""
    shared = set()
    for path in paths:
        texts: dict[str, int] = {}
        for place, row in coded_rows(path):
            if "text" not in row:
                return set()
            if texts.setdefault(name := _key(row, "id", place), text := hash(_text(row["text"]))) != text:
                shared.add(name)
    return shared


def _report_key(row: Mapping[str, Any], place: str, shared: Collection[str]) -> str:
    name = _key(row, "id", place)
    return f"{name}\n{row['text']}" if name in shared else name


def read_predictions(path: Path, shared: Collection[str] = ()) -> dict[str, Document]:
    """From records, or from a table with a row for each tumour."""
    documents: dict[str, Document] = {}
    for place, row in coded_rows(path):
        document = documents.setdefault(name := _report_key(row, place, shared), Document(name, "", tumours=[]))
        document.needs_review = document.needs_review or _truth(row.get("needs_review"), "needs_review", place)
        flags = [its.get("needs_review") for its in row.get("tumours") or [row] if isinstance(its, dict)]
        for its, flag in zip(_tumours(row, place), flags, strict=False):
            needs_review = _truth(flag, "needs_review", place)
            facts = {name: value for name, value in its.facts.items() if value is not None}
            tumour = Tumour(its.morphology[0], its.topography[0], **its.others, needs_review=needs_review, facts=facts)
            document.tumours = [*(document.tumours or ()), tumour]
            document.reportable = document.reportable or is_reportable(tumour.morphology, tumour.topography)
    return documents


def _patients(path: Path) -> dict[str, list[Any]] | None:
    try:
        whole = json.loads(read_text(path).lstrip("\ufeff"))
    except ValueError:
        return None
    return whole if isinstance(whole, dict) and all(isinstance(its, list) for its in whole.values()) else None


def check_rows(path: Path, key: str) -> None:
    """Name every bad row at once. `key` is `id` for reports, and `patient` for primaries."""
    with gathering() as faults:
        for place, row in coded_rows(path):
            with faults.noting():
                _key(row, key, place)
                if row.get("review") not in UNFINISHED_STATES:
                    _tumours(row, place, is_dated=key == "patient")
                    if key == "id":
                        _truth(row.get("reportable"), "reportable", place)


def read_gold_reports(path: Path, shared: Collection[str] = ()) -> dict[str, GoldReport]:
    reports: dict[str, GoldReport] = {}
    unfinished = set()
    for place, row in coded_rows(path):
        if row.get("review") in UNFINISHED_STATES:
            unfinished.add(_report_key(row, place, shared))
            continue
        if row.get("review") and isinstance(row.get("tumours"), list):
            # A record leaves out what the text does not state, and its coder agreed.
            unstated = dict.fromkeys(OTHER_FIELDS)
            row["tumours"] = [unstated | t if isinstance(t, dict) else t for t in row["tumours"]]
        tumours = _tumours(row, place)
        report = reports.setdefault(
            _report_key(row, place, shared), GoldReport(False, [], "tumours" in row and "reportable" not in row)
        )
        report.tumours += tumours
        if _text(row.get("reportable")):
            report.reportable |= _truth(row["reportable"], "reportable", place)
        else:
            report.reportable |= any(is_reportable(its.morphology[0], its.topography[0]) for its in tumours)
    report_unfinished(len(unfinished), len(reports), path)
    return reports


def read_primaries(path: Path) -> dict[str, list[GoldTumour]]:
    """By patient."""
    patients: dict[str, list[GoldTumour]] = {}
    for place, row in coded_rows(path):
        patients.setdefault(_key(row, "patient", place), []).extend(_tumours(row, place, is_dated=True))
    return patients


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _key(row: Mapping[str, Any], name: str, place: str) -> str:
    if not (key := _text(row.get(name))):
        raise CodificaError(f"{place}: the row has no {name!r}")
    return key


def _truth(cell: object, name: str, place: str) -> bool:
    if (value := _TRUTH.get(wording(_text(cell)))) is None:
        raise CodificaError(f"{place}: {name!r} must be yes or no")
    return value


def _tumours(row: Mapping[str, Any], place: str, is_dated: bool = False) -> list[GoldTumour]:
    if not {"tumours", "morphology"} & set(row):
        raise CodificaError(f"{place}: no 'morphology' column, and no 'tumours'")
    listed = row["tumours"] or [] if "tumours" in row else [row] * bool(row["morphology"] or row.get("topography"))
    if not isinstance(listed, list) or not all(isinstance(its, dict) for its in listed):
        raise CodificaError(f"{place}: 'tumours' must be a list of objects")
    return [_tumour(its, place, is_dated) for its in listed]


def _tumour(row: Mapping[str, Any], place: str, is_dated: bool) -> GoldTumour:
    morphology = _codes(row, "morphology", place, _text(row.get("behaviour")))
    others = {name: _text(row[name]) for name in OTHER_FIELDS if name in row}
    values: dict[str, Any] = dict(others)
    if "laterality" in others:
        values["laterality"] = _SIDES.get(others["laterality"][:1].lower())
    if "grade" in others:
        values["grade"] = next(iter(re.findall("[1-4]", others["grade"])), None)
    if "metastatic" in others:
        values["metastatic"] = _truth(others["metastatic"], "metastatic", place)
    if is_dated:
        try:
            values["date"] = read_date(row["date"]) if _text(row.get("date")) else None
        except CodificaError as error:
            raise CodificaError(f"{place}: {error}") from None
    return GoldTumour(
        [re.sub("/[69]", "/3", its) for its in morphology], _codes(row, "topography", place), values, _facts(row, place)
    )


def _facts(row: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Read the `facts` of a record, or the columns that are named after facts. An empty cell is "not stated"."""
    if not isinstance(cells := row.get("facts") or {}, dict):
        raise CodificaError(f"{place}: 'facts' must be an object")
    facts: dict[str, Any] = {}
    for name, kind in fact_types().items():
        if "facts" in row or name in row:
            cell = _text((cells if "facts" in row else row).get(name))
            facts[name] = _fact(cell, name, kind, place) if cell else None
    return facts


def _fact(cell: str, name: str, kind: type, place: str) -> Any:
    if kind is bool:
        return _truth(cell, name, place)
    if kind is str:
        return _FACT_WORDS.get(wording(cell).rstrip("s")[:6], cell.replace(" ", "").lower())
    try:
        return float(cell.rstrip("% ").replace(",", "."))
    except ValueError:
        raise CodificaError(f"{place}: {name!r} must be a number") from None


def _codes(row: Mapping[str, Any], name: str, place: str, behaviour: str = "") -> list[str]:
    """A cell may list several. A histology may have its behaviour in a column of its own."""
    pattern, form, example = _CODES[name]
    cells = map(_text, row[name] if isinstance(row.get(name), list) else re.split(r"[;|]", _text(row.get(name))))
    found = [pattern.fullmatch(cell.lower() + behaviour * (len(cell) == 4)) for cell in cells]
    if not found or not all(found):
        raise CodificaError(f"{place}: {name!r} is not a code such as {example}")
    return [its.expand(form) for its in found if its]
