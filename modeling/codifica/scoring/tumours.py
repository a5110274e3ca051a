"""Scoring a report's tumours, and a patient's primaries, against a registry's own coding.

The coding is a table with a tumour in each row, or JSON Lines with a report and its `tumours` on each line.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import UNFINISHED_STATES, Document, Tumour
from codifica.io.coded_cells import cell_text, read_codes, read_morphologies, read_side
from codifica.io.dates import read_date
from codifica.io.exports.rows import phrases
from codifica.io.files import BOM, read_text
from codifica.io.identifiers import id_key
from codifica.io.reading import gathering, report_unfinished
from codifica.io.tables.reader import TABLE_SUFFIXES, table_rows
from codifica.registry.archive_model import UNSTATED
from codifica.registry.codes import is_reportable
from codifica.registry.second_opinion import DISAGREEMENTS
from codifica.registry.values import fact_types
from codifica.scoring.ids import ById, RowWarnings
from codifica.text.words import wording

OTHER_FIELDS = ("laterality", "grade", "tnm", "metastatic")
#: The other headings under which registries keep each field.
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
#: A fact's value by its first six letters, in Spanish or English.
_FACT_WORDS = {"positi": "positive", "+": "positive", "negati": "negative", "-": "negative", "equivo": "equivocal"}
_FACT_WORDS |= {"libre": "free", "afecto": "involved", "afecta": "involved", "compro": "involved"}
_YES, _NO = ("true", "yes", "si", "s", "1", "verdadero"), ("false", "no", "n", "0", "falso", "")
_OTHER_PATIENT, _OTHER_LINE = "but another patient", "and each of the two claims to list all its tumours"
_Cells = Mapping[str, Any]
#: A primary's date and site.
_Slot = tuple[Any, str]
_Primaries = Sequence["GoldTumour"]


@dataclass
class GoldTumour:
    """A tumour as the registry coded it. Any one of its morphologies and topographies counts as right."""

    morphology: list[str]
    topography: list[str]
    #: Those of `OTHER_FIELDS` that the registry codes, with None for "not stated", and a primary's `date`.
    others: dict[str, Any] = field(default_factory=dict)
    #: The facts that the registry codes, with None for "not stated".
    facts: dict[str, Any] = field(default_factory=dict)

    def has_site(self, topography: str) -> bool:
        return any(code[:3] == topography[:3] for code in self.topography)

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        """Return whether a prediction is right, by measure. A missing prediction is wrong in every measure."""
        others = [name for name in OTHER_FIELDS if name in self.others]
        if tumour is None:
            return dict.fromkeys(("morphology", "site", "subsite", *others), False)
        return {
            "morphology": tumour.morphology in self.morphology,
            "site": self.has_site(tumour.topography),
            "subsite": tumour.topography in self.topography,
            **{name: comparable_field(getattr(tumour, name)) == comparable_field(self.others[name]) for name in others},
        }


@dataclass
class GoldReport:
    """A report as the registry coded it."""

    reportable: bool
    tumours: list[GoldTumour]
    #: A case report is scored by its principal tumour, and a pathology report by whichever fits best.
    is_case: bool = False

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        return self.best_fit(tumour).agreement(tumour)

    def best_fit(self, tumour: Tumour | None) -> GoldTumour:
        """Return the coded tumour that a predicted one is scored against."""

        def fit(gold: GoldTumour) -> tuple[int, int]:
            is_right = gold.agreement(tumour)
            return is_right["morphology"] + is_right["site"], sum(is_right.values())

        return self.tumours[0] if self.is_case else max(self.tumours, key=fit)


def comparable_field(value: object) -> str:
    """Return a field as it is compared: in lower case, without spaces or a stage's suffixes such as "(sn)"."""
    return re.sub(r"\(.*?\)|\s", "", str(value or "")).lower()


def coded_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each row's place and its cells by field. A JSON object of patients gives a row for each patient."""
    patients = None
    if path.suffix.lower() == ".json":
        with suppress(ValueError):
            text = read_text(path).lstrip(BOM)
            patients = json.loads(text)
    if patients and isinstance(patients, dict) and all(isinstance(tumours, list) for tumours in patients.values()):
        # A dictionary keeps only the last value of a repeated key.
        names = Counter(name for name, _ in json.loads(text, object_pairs_hook=list))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise CodificaError(f"{path}[{repeated[0]}]: the patient is listed twice; join the two lists")
        yield from ((f"{path}[{name}]", {"patient": name, "tumours": tumours}) for name, tumours in patients.items())
        return
    for place, row in table_rows(path):
        yield place, cells_by_field(row)


def cells_by_field(row: _Cells) -> dict[str, Any]:
    """Return a row's cells under their fields' English names."""
    # Spaces go too, so that "Ki 67" is `ki67`.
    cells = {wording(heading).replace(" ", ""): cell for heading, cell in row.items()}
    return {_FIELDS.get(heading, heading): cell for heading, cell in cells.items()} | cells


def coded_fields(row: _Cells, place: str) -> tuple[bool | None, list[dict[str, list[str]]]]:
    """Return whether an archive's row is reportable, if it says, and the right values of each of its tumours' fields.

    Any code may be missing, and a site may lack its subsite. An empty side or grade has no values.
    """
    tumours = []
    for cells in _tumour_rows(row, place) if "tumours" in row else [row]:
        fields: dict[str, list[str]] = {}
        if cells.get("morphology"):
            fields["morphology"] = read_morphologies(cells, place)
        if re.fullmatch(r"[cC]\d\d", topography := cell_text(cells.get("topography"))):
            fields["site"] = [topography.upper()]
        elif cells.get("topography"):
            fields["subsite"] = read_codes(cells, "topography", place)
            fields["site"] = [code[:3] for code in fields["subsite"]]
        if fields:
            for name, read in ("laterality", read_side), ("grade", _read_grade):
                if name in cells:
                    fields[name] = [read(cell) or UNSTATED] if (cell := cell_text(cells[name])) else []
            tumours.append(fields)
    return _read_flag(row, "reportable", place) if cell_text(row.get("reportable")) else None, tumours


def is_coded_table(path: Path) -> bool:
    """Return whether a file codes tumours, and not mentions."""
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        with suppress(CodificaError):
            _, row = next(coded_rows(path), ("", {}))
            return "mentions" not in row and ("tumours" in row or "topography" in row)
    return False


def shared_ids(*paths: Path) -> set[str]:
    """Return the ids that have several texts, as a report and its amendment do. Return none if a row has no text."""
    shared = set()
    for path in paths:
        hashes: dict[str, int] = {}
        for _, row in coded_rows(path):
            if "text" not in row:
                return set()
            name, text_hash = cell_text(row.get("id")), hash(cell_text(row["text"]))
            if hashes.setdefault(name, text_hash) != text_hash:
                shared.add(name)
    return shared


def read_predictions(path: Path, shared: Collection[str] = ()) -> ById[Document]:
    """Read the predicted tumours of each report from records, or from a table with a row for each tumour."""
    documents = ById[Document]()
    repeats = _Repeats("id", is_gold=False)
    for place, row in coded_rows(path):
        key = _report_key(row, place, shared)
        if repeats.is_copy(key, row, place):
            continue
        documents.places.setdefault(key, place)
        document = documents.setdefault(key, Document(key, ""))
        document.tumours = document.tumours or []
        document.needs_review = document.needs_review or _is_flagged(row, place)
        document.seen_in_training = row.get("seen_in_training") is True
        for cells in _tumour_rows(row, place):
            coded = _read_tumour(cells, place)
            facts = {name: value for name, value in coded.facts.items() if value is not None}
            tumour = Tumour(coded.morphology[0], coded.topography[0], **coded.others, facts=facts)
            tumour.needs_review = _is_flagged(cells, place)
            document.tumours.append(tumour)
            document.reportable = document.reportable or is_reportable(tumour.morphology, tumour.topography)
        # A registry's own model may record a tumour that the general rule does not.
        document.reportable = document.reportable or row.get("reportable") is True
    repeats.warnings.log()
    return documents


def _is_flagged(row: _Cells, place: str) -> bool:
    """Return whether a prediction needs review for any reason but a disagreement with its input's own codes.

    Where the gold table was itself annotated, those codes are the answers.
    """
    cell = row.get("reasons") or []
    reasons = set(map(cell_text, cell if isinstance(cell, list) else cell_text(cell).split(";")))
    translated = {phrases("es")["reasons"][reason] for reason in DISAGREEMENTS}
    return _read_flag(row, "needs_review", place) and not (reasons and reasons <= {*DISAGREEMENTS, *translated})


def read_gold_reports(path: Path, shared: Collection[str] = ()) -> ById[GoldReport]:
    """Read the coding of each report whose review is not unfinished, or raise one error that names every bad row."""
    reports = ById[GoldReport]()
    unfinished = set()
    repeats = _Repeats("id", is_gold=True)
    with gathering() as faults:
        for place, row in coded_rows(path):
            with faults.noting():
                key = _report_key(row, place, shared)
                if row.get("review") in UNFINISHED_STATES:
                    unfinished.add(key)
                    continue
                if repeats.is_copy(key, row, place):
                    continue
                # A reviewed record leaves out what the text does not state, and its coder agreed.
                unstated = dict.fromkeys(OTHER_FIELDS) if row.get("review") and "tumours" in row else {}
                tumours = [_read_tumour({**unstated, **cells}, place) for cells in _tumour_rows(row, place)]
                is_case = "tumours" in row and "reportable" not in row
                reports.places.setdefault(key, place)
                report = reports.setdefault(key, GoldReport(False, [], is_case))
                report.tumours += tumours
                if cell_text(row.get("reportable")):
                    report.reportable |= _read_flag(row, "reportable", place)
                else:
                    report.reportable |= any(is_reportable(gold.morphology[0], gold.topography[0]) for gold in tumours)
    repeats.warnings.log()
    report_unfinished(len(unfinished), len(reports), path)
    return reports


def read_primaries(path: Path, is_gold: bool = True) -> ById[list[GoldTumour]]:
    """Read the dated primaries of each patient, or raise one error that names every bad row."""
    patients = ById[list[GoldTumour]]()
    repeats = _Repeats("patient", is_gold)
    rows = list(coded_rows(path))
    if rows and not any("patient" in row for _, row in rows):
        raise CodificaError(f"{rows[0][0]}: the row has no 'patient'")
    with gathering() as faults:
        for place, row in rows:
            with faults.noting():
                if not (key := id_key(row.get("patient"))):
                    repeats.warnings.add(place, "the row has no patient's id, so it is not scored")
                elif not repeats.is_copy(key, row, place):
                    patients.places.setdefault(key, place)
                    primaries = patients.setdefault(key, [])
                    primaries += [_read_tumour(cells, place, is_dated=True) for cells in _tumour_rows(row, place)]
    repeats.warnings.log()
    return patients


class _Repeats:
    """Tells a further tumour of a report or a patient from a copied row, and from a conflicting use of the id."""

    def __init__(self, id_field: str, is_gold: bool) -> None:
        self.warnings = RowWarnings()
        self._id_field, self._is_gold = id_field, is_gold
        #: The first place of each distinct row, and the first value and place of each of an id's traits.
        self._rows: dict[tuple[str, int], str] = {}
        self._traits: dict[tuple[str, str], tuple[object, str]] = {}

    def is_copy(self, key: str, row: _Cells, place: str) -> bool:
        """Return whether a row repeats an earlier one. Raise if a conflict leaves the gold no right answer."""
        content = key, hash(repr(row))
        if content in self._rows:
            self.warnings.add(place, "the row repeats {}, and counts once", self._rows[content])
            return True
        self._rows[content] = place
        for trait, value in self._traits_of(row, place).items():
            first_value, first_place = self._traits.setdefault((key, trait), (value, place))
            if value == first_value:
                continue
            conflict = f"the row has the {self._id_field} of {{}}, {trait}"
            if self._is_gold and trait in (_OTHER_PATIENT, _OTHER_LINE):
                raise CodificaError(f"{place}: {conflict.format(first_place)}; correct or remove one of them")
            self.warnings.add(place, f"{conflict}; they are scored as one", first_place)
            break
        return False

    def _traits_of(self, row: _Cells, place: str) -> dict[str, object]:
        """Return what all the rows of an id should agree in, each under the words for a disagreement."""
        traits: dict[str, object] = {}
        if self._id_field == "id":
            traits |= {_OTHER_PATIENT: id_key(row.get("patient")), "but another date": _day(row.get("date"))}
        if "tumours" in row:
            traits[_OTHER_LINE] = place
        else:
            traits["but only one of the two has a tumour"] = bool(_tumour_rows(row, place))
        return {trait: value for trait, value in traits.items() if value is not None}


def _day(cell: object) -> object:
    """Return a cell's date, or its text if it has no date, or None if it is empty."""
    with suppress(CodificaError):
        return read_date(cell)
    return cell_text(cell) or None


def _required(row: _Cells, name: str, place: str) -> str:
    if not (cell := cell_text(row.get(name))):
        raise CodificaError(f"{place}: the row has no {name!r}")
    return cell


def _report_key(row: _Cells, place: str, shared: Collection[str]) -> str:
    """Return a report's id, with its text if the id is among the `shared_ids`."""
    name = _required(row, "id", place)
    return f"{name}\n{row['text']}" if name in shared else name


def _read_flag(row: _Cells, name: str, place: str) -> bool:
    word = wording(cell_text(row.get(name)))
    if word not in _YES + _NO:
        raise CodificaError(f"{place}: {name!r} must be yes or no")
    return word in _YES


def _tumour_rows(row: _Cells, place: str) -> list[_Cells]:
    """Return the cells of each tumour in a row: those of its `tumours`, or else the row's own."""
    if "tumours" in row:
        tumours = row["tumours"] or []
        if not isinstance(tumours, list) or not all(isinstance(cells, dict) for cells in tumours):
            raise CodificaError(f"{place}: 'tumours' must be a list of objects")
        return tumours
    if "morphology" not in row:
        raise CodificaError(f"{place}: no 'morphology' column, and no 'tumours'")
    return [row] if row["morphology"] or row.get("topography") else []


def _read_grade(cell: str) -> str | None:
    return next((digit for digit in cell if digit in "1234"), None)


def _read_tumour(row: _Cells, place: str, is_dated: bool = False) -> GoldTumour:
    morphology = read_morphologies(row, place)
    others: dict[str, Any] = {name: cell_text(row[name]) for name in OTHER_FIELDS if name in row}
    if "laterality" in others:
        others["laterality"] = read_side(others["laterality"])
    if "grade" in others:
        others["grade"] = _read_grade(others["grade"])
    if "metastatic" in others:
        others["metastatic"] = _read_flag(row, "metastatic", place)
    if is_dated:
        try:
            others["date"] = read_date(row["date"]) if cell_text(row.get("date")) else None
        except CodificaError as error:
            raise CodificaError(f"{place}: {error}") from None
    topography = read_codes(row, "topography", place)
    # A record gives every fact, in `facts`. A table gives those that it has columns for.
    cells = (row["facts"] or {}) if "facts" in row else row
    if not isinstance(cells, dict):
        raise CodificaError(f"{place}: 'facts' must be an object")
    kinds = {name: kind for name, kind in fact_types().items() if "facts" in row or name in row}
    facts = {name: _read_fact(cells, name, kind, place) for name, kind in kinds.items()}
    return GoldTumour(morphology, topography, others, facts)


def _read_fact(row: _Cells, name: str, kind: type, place: str) -> Any:
    """Return a fact's value, or None for an empty cell, which means "not stated"."""
    if not (cell := cell_text(row.get(name))):
        return None
    if kind is bool:
        return _read_flag(row, name, place)
    if kind is str:
        return _FACT_WORDS.get(wording(cell).rstrip("s")[:6], cell.replace(" ", "").lower())
    try:
        return float(cell.rstrip("% ").replace(",", "."))
    except ValueError:
        raise CodificaError(f"{place}: {name!r} must be a number") from None


def _share(outcomes: Iterable[bool]) -> dict[str, Any]:
    listed = list(outcomes)
    right, count = sum(listed), len(listed)
    return {"per cent": round(100 * right / count, 1) if count else None, "right": right, "of": count}


def score_reports(gold: Mapping[str, GoldReport], predicted: Mapping[str, Document]) -> dict[str, dict[str, Any]]:
    """Return the share of reports that are right by each measure. One with no prediction counts as not reportable."""
    documents = {name: predicted.get(name, Document(name, "")) for name in gold}
    cancers = [name for name, report in gold.items() if report.reportable]
    benign = [documents[name] for name, report in gold.items() if not report.reportable]
    scores = {"found": _share(bool(documents[name].reportable) for name in cancers)}
    scores["cleared"] = _share(not document.reportable for document in benign)
    principal = {name: next(iter(documents[name].tumours or ()), None) for name in cancers if gold[name].tumours}
    rows = {name: gold[name].agreement(tumour) for name, tumour in principal.items()}
    for measure in ("morphology", "site", "subsite", *OTHER_FIELDS):
        scores[measure] = _share(row[measure] for row in rows.values() if measure in row)
    unflagged = {name for name, tumour in principal.items() if tumour and not tumour.needs_review}
    scores["unflagged"] = _share(name in unflagged for name in principal)
    scores["unflagged and right"] = _share(rows[name]["morphology"] and rows[name]["site"] for name in unflagged)
    scores["unflagged and whole row right"] = _share(all(rows[name].values()) for name in unflagged)
    scores["benign flagged"] = _share(bool(document.needs_review) for document in benign)
    scores["benign called cancer, unflagged"] = _share(bool(d.reportable) and not d.needs_review for d in benign)
    facts = [
        (coded, tumour.facts.get(fact) if tumour else None)
        for name, tumour in principal.items()
        for fact, coded in gold[name].best_fit(tumour).facts.items()
    ]
    scores["facts, precision"] = _share(coded == read for coded, read in facts if read is not None)
    scores["facts, recall"] = _share(coded == read for coded, read in facts if coded is not None)
    return {measure: share for measure, share in scores.items() if share["of"]}


def score_patients(gold: Mapping[str, _Primaries], predicted: Mapping[str, _Primaries]) -> dict[str, dict[str, Any]]:
    """Return the share of patients who have the right number of primaries, each with the right site and first date."""
    return {"patients": _share(_can_be_paired(gold[patient], predicted.get(patient, ())) for patient in gold)}


def _can_be_paired(gold: _Primaries, predicted: _Primaries) -> bool:
    """Return whether two lists of primaries pair up one to one, with the same site and date in each pair."""
    unpaired = Counter((primary.others["date"], primary.topography[0][:3]) for primary in predicted)
    # Under each date and site, the gold primaries that are paired with it, each as the slots that it would accept.
    holders: dict[_Slot, Counter[frozenset[_Slot]]] = defaultdict(Counter)

    def pair(accepted: frozenset[_Slot], visited: set[_Slot]) -> bool:
        """Take a free slot, or one whose holder can move: an augmenting path, which visits each site at most once."""
        taken = next((slot for slot in accepted if unpaired[slot]), None)
        if taken:
            unpaired[taken] -= 1
            holders[taken][accepted] += 1
            return True
        unvisited = accepted - visited
        visited |= unvisited
        for slot in unvisited:
            for holder, count in holders[slot].items():
                if count and pair(holder, visited):
                    holders[slot][holder] -= 1
                    holders[slot][accepted] += 1
                    return True
        return False

    slots = (frozenset((primary.others["date"], code[:3]) for code in primary.topography) for primary in gold)
    return len(gold) == len(predicted) and all(pair(accepted, set()) for accepted in slots)
