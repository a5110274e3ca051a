"""Reading an archive of coded reports, from a table or a review project, and the queue of its disputed reports."""

import csv
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

from codifica.batch.readings import ProjectReading
from codifica.core.errors import CodificaError
from codifica.core.record import UNFINISHED_STATES, Document, Tumour
from codifica.core.storage import replacing
from codifica.io.columns import has_words
from codifica.io.files import is_file, read_bytes, suffix_of, text_lines
from codifica.io.reading import WrongTable
from codifica.io.sources import find_sources, is_table, read_notes
from codifica.io.tables.delimited import defused
from codifica.io.tables.reader import table_rows
from codifica.pipeline.pipeline import text_hash
from codifica.registry.codes import is_reportable
from codifica.review.project import DISPUTE_SCORE, Project
from codifica.scoring.tumours import cells_by_field, coded_fields
from codifica.text.labels import fields_named

logger = logging.getLogger(__name__)

DISAGREEMENTS_FILE = "disagreements.csv"
#: The fields that `disagreements.csv` gives twice, as stored and as the model has them.
DISPUTED_FIELDS = ("reportable", "topography", "morphology", "laterality", "grade")
DISAGREEMENT_COLUMNS = (
    *("id", "score", "fields"),
    *(f"{whose}_{name}" for whose in ("stored", "model") for name in DISPUTED_FIELDS),
    *("archive", "text_hash"),
)
DISPUTED = "the model disputes the codes that the archive has for this report"
#: The columns that carry a row's codes out of the table's reader, and a dispute through the model.
_CODING, _DISPUTE = " coding", " dispute"
_SQLITE_SIGNATURE = b"SQLite format 3"
#: One tumour's fields, each with the values that count as right. A field that the archive does not give is left out.
CodedFields = dict[str, list[str]]


@dataclass(slots=True)
class CodedReport:
    """A report with the codes that the registry gave it."""

    note: Document
    patient: str | None
    date: str | None
    reportable: bool = False
    #: The tumours that the registry records.
    tumours: list[CodedFields] = field(default_factory=list)


@dataclass
class ArchiveReading(ProjectReading):
    """Reads each row's codes along with its text, and counts the rows that are left out, by cause."""

    #: For each cause, how many rows it left out, and the place of the first.
    left_out: Counter[str] = field(default_factory=Counter)
    first_places: dict[str, str] = field(default_factory=dict)
    #: True while a table is read a second time, when all has been said of it.
    is_read_again: bool = False
    #: For each column that is read as text, how often each hashed cell goes with each coding.
    text_cells: dict[str, Counter[tuple[int, int]]] = field(default_factory=lambda: defaultdict(Counter))

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        is_text = [name not in note.columns or "specimen" in fields_named(name) for name in row]
        texts = [name for name in compress(row, is_text) if name not in ("id", "mentions", "tumours")]
        texts = [name for name in texts if str(row[name]).strip() != note.id and has_words(str(row[name]))]
        note = super().finish(note, {name: cell for name, cell in row.items() if name != "mentions"}, place)
        cells = cells_by_field(row)
        if cells.keys().isdisjoint(("tumours", "reportable", "topography", "morphology")):
            raise WrongTable(f"{place}: no column of codes; name one morfología, topografía or registrable")
        if row.get("review") in UNFINISHED_STATES:
            raise CodificaError(f"{place}: its review is not marked done")
        if "mentions" in row and row.get("model") and not row.get("review"):
            raise CodificaError(f"{place}: its codes are a model's, and no one has reviewed them")
        has_id = note.id in (str(cell).strip() for cell in row.values())
        reportable, tumours = coded_fields(cells, str(place))
        note.columns[_CODING] = str(place), has_id, reportable, tumours
        for name in texts if tumours else ():
            coding = hash(str([(tumour.get("subsite"), tumour.get("morphology")) for tumour in tumours]))
            self.text_cells[name][coding, hash(str(row[name]))] += 1
        return note

    def code_descriptions(self) -> list[str]:
        """Return the text columns that have one wording for each coding, and so would give the answer away."""
        descriptions = []
        for name, pairs in self.text_cells.items():
            codings, cells = map(set, zip(*pairs, strict=True))
            if len(cells) > 1 and len(pairs) <= 1.1 * len(codings) <= pairs.total() * 0.75:
                descriptions.append(name)
        return descriptions

    def remark(self, place: object, message: str, level: int = logging.WARNING) -> None:
        # In an archive, rows that repeat an id are the tumours of one report, and not the parts of its text.
        if "--join-rows" not in message and not self.is_read_again:
            super().remark(place, message, level)

    def refuse(self, error: CodificaError) -> None:
        place, _, cause = str(error).partition(": ")
        self.refused += 1
        self.left_out[cause] += 1
        self.first_places.setdefault(cause, place)


def read_archive(path: Path, reading: ArchiveReading) -> list[CodedReport]:
    """Return the coded reports of a table, a folder of tables or a review project, and say what was left out."""
    is_project = is_file(path) and read_bytes(path, len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE
    try:
        reports = _project_reports(path, reading) if is_project else _table_reports(path, reading)
    except WrongTable as error:
        raise CodificaError(str(error)) from None
    descriptions = [] if reading.text_columns else reading.code_descriptions()
    if descriptions and (texts := [name for name in reading.text_cells if name not in descriptions]):
        logger.warning(f"{path}: not reading {', '.join(descriptions)}, which only repeats the codes in words")
        reading.text_columns, reading.refused, reading.left_out = texts, 0, Counter()
        reading.is_read_again = True
        reports = _table_reports(path, reading)
    causes = [
        f"{reading.first_places[cause]}: {cause}" + (f" ({count:,} rows like this)" if count > 1 else "")
        for cause, count in reading.left_out.most_common()
    ]
    if not reports:
        raise CodificaError("\n".join(causes) or f"{path}: there is no coded report")
    for cause in causes:
        logger.warning(f"left out: {cause}")
    return reports


def _project_reports(path: Path, reading: ArchiveReading) -> list[CodedReport]:
    reports = []
    with Project(path).open() as stored:
        for note in stored.where("state = 'done' ORDER BY key"):
            record = note.record
            if record.tumours is None:
                raise CodificaError(f"{path}: not a project of tumours")
            # A coder who finished a note agreed that it states no side and no grade, where it has none.
            tumours = [{"laterality": "none", "grade": "none"} | tumour.to_dict() for tumour in record.tumours]
            report = CodedReport(Document(record.id, record.text, columns=record.columns), note.patient, note.date)
            _add_codes(report, *coded_fields({"reportable": record.reportable, "tumours": tumours}, str(path)))
            reports.append(report)
        unfinished = stored.progress()["total"] - len(reports)
    if unfinished:
        reading.refuse(CodificaError(f"{path}: notes that are not marked done: {unfinished:,}"))
    return reports


def _table_reports(path: Path, reading: ArchiveReading) -> list[CodedReport]:
    sources = find_sources([path], reading)
    if not all(is_table(source, reading) for source in sources):
        raise CodificaError(f"{path}: not a table of reports with their codes, and not a review project")
    reports: dict[tuple[str | None, ...], CodedReport] = {}
    last = None
    for note in read_notes(sources, reading):
        place, has_id, reportable, tumours = note.columns.pop(_CODING)
        patient, date = reading.patient_and_date(note)
        if note.text.strip():
            # A report has a row for each tumour. Without an id, its text, patient and date tell it from the others.
            key = note.id if has_id else None, patient, date, note.text
            last = reports.setdefault(key, CodedReport(note, patient, date))
        elif not (last and tumours and (note.id == last.note.id or not has_id) and patient in (None, last.patient)):
            reading.refuse(CodificaError(f"{place}: the report has no text"))
            continue
        _add_codes(last, reportable, tumours)
    return list(reports.values())


def _add_codes(report: CodedReport, reportable: bool | None, tumours: Sequence[CodedFields]) -> None:
    """Add one row's tumours to its report. Unless the row says whether it is reportable, its codes do."""
    by_rule = [tumour for tumour in tumours if _is_recorded(tumour)]
    if reportable or (reportable is None and by_rule):
        report.reportable = True
        report.tumours += [tumour for tumour in by_rule or tumours if tumour not in report.tumours]


def _is_recorded(tumour: CodedFields) -> bool:
    return "morphology" not in tumour or is_reportable(tumour["morphology"][0], tumour.get("site", ["C80"])[0])


def write_disagreements(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, DISAGREEMENT_COLUMNS)
        writer.writeheader()
        writer.writerows({name: defused(cell) for name, cell in row.items()} for row in rows)


def hash_cell(note: Document) -> str:
    """Return what tells apart the reports that share an id. Its letter keeps a spreadsheet from making it a number."""
    return f"h{text_hash(note.text)}"


def is_queue(path: Path) -> bool:
    """Return whether a file is a `disagreements.csv`, under any name."""
    return is_file(path) and suffix_of(path) == ".csv" and "stored_morphology" in next(text_lines(path, 1000), "")


def disputed_notes(queue: Path, reading: ArchiveReading) -> Iterator[Document]:
    """Yield the reports that a `disagreements.csv` lists, from its archive, each with both answers as columns."""
    disputes = {}
    for place, row in table_rows(queue):
        if not Path(row["archive"]).exists():
            raise CodificaError(f"{place}: the archive is no longer at {row['archive']}; correct that column")
        disputes[row["archive"], row["id"], row["text_hash"]] = row
    for archive in sorted({archive for archive, *_ in disputes}):
        for report in read_archive(Path(archive), reading):
            if row := disputes.pop((archive, defused(report.note.id), hash_cell(report.note)), {}):
                answers = {
                    whose: " ".join(row[f"{whose}_{name}"] for name in DISPUTED_FIELDS[1:]).strip() or "—"
                    for whose in ("stored", "model")
                }
                dispute = {"dispute": f"{answers['stored']} → {answers['model']}", _DISPUTE: row}
                dispute[DISPUTE_SCORE] = row["score"].replace(",", ".")
                yield replace(report.note, columns=dispute | report.note.columns)
    if disputes:
        raise CodificaError(f"{queue}: {len(disputes):,} of its reports are not in the archive; give train's flags too")


def with_disputed_answer(record: Document) -> Document:
    """Give a disputed note's record the cross-validated answer. The saved model has learned the stored one."""
    row, tumours = record.columns.pop(_DISPUTE), record.tumours or []
    first = tumours.pop(0) if record.reportable else Tumour("8000/3", "C80.9")
    record.reportable, record.needs_review, record.reasons = row["model_reportable"] == "yes", True, [DISPUTED]
    if not record.reportable:
        record.tumours = [tumour for tumour in tumours if not is_reportable(tumour.morphology, tumour.topography)]
        return record
    answers: dict[str, Any] = {name: row[f"model_{name}"] or None for name in DISPUTED_FIELDS[1:]}
    disputed = {"topography" if "site" in name else name for name in row["fields"].split()}
    changes = {
        name: value for name, value in answers.items() if (value or name in disputed) and value != getattr(first, name)
    }
    evidence = [span for span in first.evidence if span.field not in changes]
    first = replace(first, **changes, evidence=evidence, score=None, needs_review=True, reasons=[DISPUTED])
    record.tumours = [first, *tumours]
    return record
