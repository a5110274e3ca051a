"""Adding notes to a review project, and taking them out. Nothing that a coder has decided is ever replaced."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from codifica.batch.options import PipelineOptions, progress_bar
from codifica.compact.checkpoint import BUNDLED
from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import Document
from codifica.core.task import Task
from codifica.io.reading import WrongTable
from codifica.io.sources import Source, count_notes, read_notes
from codifica.pipeline.pipeline import Pipeline, in_chunks
from codifica.review.decisions import FiledReading, columns_agree
from codifica.review.project import Note, Notes, Project, kept_record
from codifica.review.vocabulary import task_of

logger = logging.getLogger(__name__)

_OUTCOMES = {
    "added": (logging.INFO, "notes added"),
    "namesake": (logging.WARNING, "added notes that share an id with another; both count, even if one is an amendment"),
    "twin": (logging.WARNING, "added notes with another's text, patient and date; --remove takes them out again"),
    "known": (logging.INFO, "notes that the project already has, and keeps as they are"),
    "updated": (logging.INFO, "notes that no one had worked on, now with the new codes"),
    "contested": (logging.WARNING, "notes whose decisions in the file differ, and went only to their history"),
    "removed": (logging.INFO, "notes removed"),
    "worked on": (logging.WARNING, "notes that stay, because someone has worked on them"),
    "absent": (logging.WARNING, "notes that the project does not have under that id"),
}


class Intake:
    def __init__(
        self,
        project: Project,
        reading: FiledReading,
        options: PipelineOptions,
        build: Callable[[PipelineOptions], Pipeline],
    ) -> None:
        self._project, self._reading, self._options, self._build = project, reading, options, build
        self._filing = reading.filing
        self._outcomes: Counter[str] = Counter()
        self._filed: set[int] = set()
        self._headings: set[tuple[str | None, str | None]] = set()

    @cached_property
    def _pipeline(self) -> Pipeline:
        pipeline = self._build(self._options)
        pipeline.check_finds_mentions()
        model = self._options.model
        # The next call may come from another folder.
        kept = model if model in BUNDLED or not Path(model).exists() else str(Path(model).resolve())
        # A coder may choose the hospital's own codes too.
        rules = self._options.rules
        codes = {*pipeline.task.codes, *filter(None, (term.code for term in rules.terms.entries))}
        self._adopt(replace(pipeline.task, codes=sorted(codes)), model, model=kept, rules=rules.to_dict())
        return pipeline

    def add(self, sources: Sequence[Source]) -> None:
        if brat := next((its.path for its in sources if Path(its.path).with_suffix(".ann").is_file()), None):
            logger.warning(f"{brat}: a review reads no .ann file; the notes get the model's mentions")
        self._code(self._to_code(self._read(sources)), count_notes(sources, self._reading))
        named = self._filing.patient_column, self._filing.date_column
        for patient, date in sorted(self._headings - {named}, key=str):
            if patient or any(named):
                patients = f"patients are from {patient!r}" if patient else "there are no patients"
                dates, remedy = f"dates from {date!r}" if date else "no dates", "--patient-column and --date-column"
                logger.info(f"{patients} and {dates}; {remedy} say otherwise")

    def remove(self, sources: Sequence[Source]) -> None:
        """Only the notes that no one has ever worked on."""
        for chunk in in_chunks(self._read(sources)):
            with self._project.open(writes=True) as stored:
                for note in chunk:
                    kept_record(note)
                    if not (known := self._same(stored, note)):
                        self._outcomes["absent"] += 1
                    elif any(version.action != "predicted" for version in stored.versions(known)):
                        self._outcomes["worked on"] += 1
                    else:
                        stored.remove(known)
                        self._outcomes["removed"] += 1
        self._sum_up()

    def _read(self, sources: Sequence[Source]) -> Iterator[Document]:
        try:
            yield from read_notes(sources, self._reading)
        except WrongTable as error:
            raise CodificaError(str(error)) from None

    def code_again(self) -> None:
        """The notes that no one has worked on, where another model coded them."""
        identity = str(self._pipeline.identity)
        self._code((its for its in self._project.records(("pending",)) if its.model != identity), 0)

    def _code(self, notes: Iterator[Document], total: int) -> None:
        """Each chunk is stored as it is done, so a run that was stopped goes on where it was."""
        with progress_bar(total) as self._bar:
            if first := list(islice(notes, 1)):
                for chunk in self._pipeline.coded_chunks(chain(first, notes)):
                    with self._project.open(writes=True) as stored:
                        for record in chunk:
                            self._store(stored, record, "predicted")
        self._sum_up()

    def _sum_up(self) -> None:
        for outcome, (level, words) in _OUTCOMES.items():
            if count := self._outcomes.pop(outcome, 0):
                logger.log(level, f"{words}: {count:,}")

    def _to_code(self, read: Iterable[Document]) -> Iterator[Document]:
        """Stores the records, and gives the notes that need the model."""
        for chunk in in_chunks(read):
            pairs = [(note, kept_record(note)) for note in chunk]
            records, notes = [its for _, its in pairs if its], [note for note, its in pairs if not its]
            if records:
                self._adopt(task_of(records), "the file of records")
            identity = str(self._pipeline.identity) if notes else None
            waiting = []
            with self._project.open(writes=True) as stored:
                for record in records:
                    self._store(stored, record, "predicted" if review_state(record) == "pending" else "imported")
                for note in notes:
                    known = self._same(stored, note)
                    if known and (known.record.model == identity or known.record.review != "pending"):
                        self._file(stored, known.key, known.record, note)
                        self._count("known")
                    else:
                        waiting.append(note)
            yield from waiting

    def _adopt(self, task: Task, source: str, **settings: object) -> None:
        """A project has one task. It gains any new labels and codes of a retrained model.

        The settings are stored before any note, so that a run which was stopped goes on with them.
        """
        with self._project.open(writes=True) as stored:
            if before := stored.settings().get("task"):
                task = _joined(Task.from_dict(before), task, source)
            stored.remember({"task": task.to_dict(), **asdict(self._filing), **settings})

    def _store(self, stored: Notes, record: Document, action: str) -> None:
        if not (known := self._same(stored, record)):
            patient, date = self._filing.patient(record), self._filing.readable_date(record)
            self._outcomes["namesake"] += patient != record.id and stored.has_id(record.id)
            self._outcomes["twin"] += stored.has_twin(record, patient, date)
            key, outcome = stored.add(record), "added"
        elif any(_is_same_version(its, record) for its in _known_versions(stored, known, action)):
            key, outcome = known.key, "known"
        elif known.record.review == "pending":
            key, outcome = known.key, "updated"
        else:
            key, outcome = known.key, "contested" if action == "imported" else "known"
        if outcome != "known":
            (stored.archive if outcome == "contested" else stored.save)(key, record, action)
        self._file(stored, key, known.record if known else record, record)
        self._count(outcome)

    def _same(self, stored: Notes, note: Document) -> Note | None:
        """A later export may change a note's other columns. Within one call, rows that differ are two notes."""
        alike = [its for its in stored.like(note) if not self._filing.tells_apart(its.record, note)]
        agreeing = (its for its in alike if columns_agree(its.record, note))
        return next(chain(agreeing, (its for its in alike if its.key not in self._filed)), None)

    def _file(self, stored: Notes, key: int, before: Document, now: Document) -> None:
        self._filed.add(key)
        note = replace(now, columns=before.columns | now.columns)
        stored.file(key, note.columns, self._filing.patient(note), self._filing.readable_date(note))
        self._headings.add((self._filing.patient_heading(note.columns), self._filing.date_heading(note.columns)))

    def _count(self, outcome: str) -> None:
        self._outcomes[outcome] += 1
        self._bar.update()


def _known_versions(stored: Notes, note: Note, action: str) -> list[Document]:
    """An earlier model may be run again, but an earlier export is out of date."""
    return [note.record] if action == "predicted" else [version.record for version in stored.versions(note)]


def _is_same_version(stored: Document, given: Document) -> bool:
    def labels(record: Document) -> list[object]:
        mentions = [(m.offsets, m.label, m.code, m.attributes, m.review) for m in record.mentions]
        tumours = [replace(tumour, description=None) for tumour in record.tumours or ()]
        return [record.model, review_state(record), record.reviewed_at, mentions, tumours]

    return labels(stored) == labels(given)


def _joined(first: Task, second: Task, source: str) -> Task:
    # Records with no mention, or with few, may not show their task.
    if not first.labels:
        return second
    is_inferred = second.name == "custom" and set(second.labels) <= set(first.labels)
    if first.scheme is not second.scheme and not is_inferred:
        kinds = f"has {second.scheme.name} codes, and the project {first.scheme.name} codes"
        raise CodificaError(f"{source} {kinds}; start another project with --project")
    names = sorted({*first.attributes, *second.attributes})
    return replace(
        first,
        labels=sorted({*first.labels, *second.labels}),
        attributes={its: sorted({*first.attributes.get(its, ()), *second.attributes.get(its, ())}) for its in names},
        codes=sorted({*first.codes, *second.codes}),
    )
