"""Adding notes to a review project, and taking them out. Nothing that a coder has decided is ever replaced."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from codifica.batch.options import PipelineOptions, absolute_model, build_pipeline, progress_bar
from codifica.batch.readings import ProjectReading
from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import Document
from codifica.core.task import Task
from codifica.io.columns import read_cell
from codifica.io.sources import Source, count_notes, read_notes
from codifica.pipeline.pipeline import Pipeline, in_chunks
from codifica.review.page import infer_task
from codifica.review.project import Note, Notes, Project, pop_kept_record

logger = logging.getLogger(__name__)

#: What can happen to a note, with the level and the words of the line that counts it.
_OUTCOMES = {
    "added": (logging.INFO, "notes added"),
    "same id": (logging.WARNING, "added notes that share an id with another; both count, even if one is an amendment"),
    "copy": (logging.WARNING, "added notes with another's text, patient and date; --remove takes them out again"),
    "known": (logging.INFO, "notes that the project already has, and keeps as they are"),
    "updated": (logging.INFO, "notes that no one had worked on, now with the new codes"),
    "contested": (logging.WARNING, "notes whose decisions in the file differ, and went only to their history"),
    "removed": (logging.INFO, "notes removed"),
    "worked on": (logging.WARNING, "notes that stay, because someone has worked on them"),
    "absent": (logging.WARNING, "notes that the project does not have under that id"),
}


class Intake:
    """Makes one command's changes to a project. Each chunk is stored as it is done, so a stopped command can go on."""

    def __init__(self, project: Project, reading: ProjectReading, options: PipelineOptions) -> None:
        self._project, self._reading, self._options = project, reading, options
        self._outcomes: Counter[str] = Counter()
        #: The keys of the stored notes that this command's inputs have already matched.
        self._matched: set[int] = set()

    def add(self, sources: Sequence[Source]) -> None:
        """Store the records in some files as they are, and the other notes with the model's codes."""
        annotated = (source.path for source in sources if Path(source.path).with_suffix(".ann").is_file())
        if path := next(annotated, None):
            logger.warning(f"{path}: a review reads no .ann file; the notes get the model's mentions")
        self._code(self._store_records(read_notes(sources, self._reading)), count_notes(sources, self._reading))

    def add_amended(self, notes: Iterable[Document], amend: Callable[[Document], Document]) -> None:
        """Store some notes with the model's codes, after `amend` has changed each record."""
        self._code(iter(notes), amend=amend)

    def remove(self, sources: Sequence[Source]) -> None:
        """Take out the notes in some files, except those that someone has ever worked on."""
        for chunk in in_chunks(read_notes(sources, self._reading)):
            with self._project.open(writes=True) as stored:
                for note in chunk:
                    pop_kept_record(note)
                    if not (known := self._find_same(stored, note)):
                        self._outcomes["absent"] += 1
                    elif any(version.action != "predicted" for version in stored.versions(known)):
                        self._outcomes["worked on"] += 1
                    else:
                        stored.remove(known)
                        self._outcomes["removed"] += 1
        self._log_outcomes()

    def code_again(self) -> None:
        """Recode the notes that another model coded and that no one has worked on."""
        identity = str(self._pipeline.identity)
        self._code(record for record in self._project.records(("pending",)) if record.model != identity)

    @cached_property
    def _pipeline(self) -> Pipeline:
        """The model, which is loaded only if a note needs it, and then becomes the project's."""
        pipeline = build_pipeline(self._options)
        pipeline.check_finds_mentions()
        model, rules = self._options.model, self._options.rules
        # A coder may choose the codes of the local terms too.
        codes = {*pipeline.task.codes, *(term.code for term in rules.terms.entries if term.code)}
        task = replace(pipeline.task, codes=sorted(codes))
        self._adopt_task(task, model, model=absolute_model(model), rules=rules.to_dict())
        return pipeline

    def _adopt_task(self, task: Task, source: str, **settings: object) -> None:
        """Merge a task into the project's, and store the settings. A stopped command goes on with them."""
        settings |= {"patient_column": self._reading.patient_column, "date_column": self._reading.date_column}
        with self._project.open(writes=True) as stored:
            if earlier := stored.settings().get("task"):
                task = _merge_tasks(Task.from_dict(earlier), task, source)
            stored.save_settings({"task": task.to_dict(), **settings})

    def _code(self, notes: Iterator[Document], total: int = 0, amend: Callable[..., Document] | None = None) -> None:
        """Run the model on the notes, if there are any, and store the records."""
        with progress_bar(total) as self._bar:
            if first := next(notes, None):
                for chunk in self._pipeline.coded_chunks(chain([first], notes)):
                    with self._project.open(writes=True) as stored:
                        for record in chunk:
                            self._store(stored, amend(record) if amend else record, "predicted")
        self._log_outcomes()

    def _store_records(self, inputs: Iterable[Document]) -> Iterator[Document]:
        """Store the inputs that are finished records, and yield the notes that need the model."""
        for chunk in in_chunks(inputs):
            pairs = [(note, pop_kept_record(note)) for note in chunk]
            records = [record for _, record in pairs if record]
            notes = [note for note, record in pairs if not record]
            if records:
                self._adopt_task(infer_task(records), "the file of records")
            identity = str(self._pipeline.identity) if notes else None
            uncoded = []
            with self._project.open(writes=True) as stored:
                for record in records:
                    self._store(stored, record, "predicted" if review_state(record) == "pending" else "imported")
                for note in notes:
                    known = self._find_same(stored, note)
                    if known and (known.record.model == identity or known.record.review != "pending"):
                        self._finish_note(stored, known.key, known.record.columns, note, "known")
                    else:
                        uncoded.append(note)
            yield from uncoded

    def _store(self, stored: Notes, record: Document, action: str) -> None:
        """Store a record that the model `predicted`, or that is `imported` with a coder's decisions."""
        if not (known := self._find_same(stored, record)):
            patient, date = self._reading.patient_and_date(record)
            self._outcomes["same id"] += patient != record.id and stored.has_id(record.id)
            self._outcomes["copy"] += stored.has_copy(record, patient, date)
            self._finish_note(stored, stored.add(record, action), {}, record, "added")
            return
        # An earlier model may be run again, but an earlier export is out of date.
        versions = [known.record] if action == "predicted" else [version.record for version in stored.versions(known)]
        is_new = _version_content(record) not in map(_version_content, versions)
        outcome = "known"
        if is_new and known.record.review == "pending":
            stored.save(known.key, record, action)
            outcome = "updated"
        elif is_new and action == "imported":
            stored.add_to_history(known.key, record, action)
            outcome = "contested"
        self._finish_note(stored, known.key, known.record.columns, record, outcome)

    def _find_same(self, stored: Notes, note: Document) -> Note | None:
        """Return the stored note that is the same report as `note`, if there is one."""
        unmatched = None
        for known in stored.similar_to(note):
            if not _agree(self._reading.patient_and_date(known.record), self._reading.patient_and_date(note)):
                continue
            shared = known.record.columns.keys() & note.columns.keys()
            if _agree((read_cell(known.record, name) for name in shared), (read_cell(note, name) for name in shared)):
                return known
            # A later export may change a note's other columns. Within one command, rows that differ are two notes.
            if not unmatched and known.key not in self._matched:
                unmatched = known
        return unmatched

    def _finish_note(self, stored: Notes, key: int, old_columns: dict[str, Any], note: Document, outcome: str) -> None:
        """Update a stored note's columns, patient and date from the input `note`, and count its outcome."""
        note = replace(note, columns=old_columns | note.columns)
        stored.set_columns(key, note.columns, *self._reading.patient_and_date(note))
        self._matched.add(key)
        self._outcomes[outcome] += 1
        self._bar.update()

    def _log_outcomes(self) -> None:
        for outcome, (level, words) in _OUTCOMES.items():
            if count := self._outcomes.pop(outcome, 0):
                logger.log(level, f"{words}: {count:,}")


def _agree(first: Iterable[str | None], second: Iterable[str | None]) -> bool:
    """Return whether two rows of cells are equal wherever both are filled."""
    return all(one == other for one, other in zip(first, second, strict=True) if one and other)


def _version_content(record: Document) -> list[object]:
    """Return what tells one version of a note from another. Descriptions change with the terminology, and do not."""
    mentions = [(m.offsets, m.label, m.code, m.attributes, m.review) for m in record.mentions]
    tumours = [replace(tumour, description=None) for tumour in record.tumours or ()]
    return [record.model, review_state(record), record.reviewed_at, mentions, tumours]


def _merge_tasks(stored: Task, new: Task, source: str) -> Task:
    """Add any new labels and codes, such as a retrained model's, to a project's task. Another scheme is refused."""
    # Records with no mention, or with few, may not show their task.
    if not stored.labels:
        return new
    is_inferred = new.name == "custom" and set(new.labels) <= set(stored.labels)
    if stored.scheme is not new.scheme and not is_inferred:
        schemes = f"has {new.scheme.name} codes, and the project {stored.scheme.name} codes"
        raise CodificaError(f"{source} {schemes}; start another project with --project")
    names = sorted({*stored.attributes, *new.attributes})
    attributes = {name: sorted({*stored.attributes.get(name, ()), *new.attributes.get(name, ())}) for name in names}
    labels, codes = sorted({*stored.labels, *new.labels}), sorted({*stored.codes, *new.codes})
    return replace(stored, labels=labels, attributes=attributes, codes=codes)
