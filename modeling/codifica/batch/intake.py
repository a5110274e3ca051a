"""Adding notes to a review project, and taking them out. Nothing that a coder has decided is ever replaced."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from codifica.batch.account import Account
from codifica.batch.options import PipelineOptions, absolute_model, build_pipeline, progress_bar
from codifica.batch.readings import ProjectReading
from codifica.compact.checkpoint import BUNDLED
from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import Document
from codifica.core.task import LocalRules, Task
from codifica.io.details import report_status
from codifica.io.identifiers import id_key
from codifica.io.sources import Source, count_notes, read_notes
from codifica.pipeline.pipeline import Pipeline, in_chunks
from codifica.review.matching import Matcher
from codifica.review.page import infer_task
from codifica.review.project import Note, Notes, Project, is_flagged, pop_kept_record

logger = logging.getLogger(__name__)

#: Why an input is left out, in the account's words.
_KNOWN = "already in the project"
_CONTESTED = "whose decisions differ from the project's, and went only to their history"
_WORKED_ON = "that someone has worked on"
_ABSENT = "that the project does not have with that id, text and columns"


@contextmanager
def opened_project(path: Path, may_create: bool) -> Iterator[Project]:
    """Open a project for a command. A new one that is left empty is deleted, or it would hold the next to its task."""
    if not may_create and not path.exists():
        raise CodificaError(f"{path}: no such project; give the notes to add to it, or name another with --project")
    is_new = not path.exists()
    project = Project(path, may_create)
    project.close_to_others()
    try:
        yield project
    finally:
        if is_new:
            project.delete_if_empty()


def project_defaults(project: Project, reading: ProjectReading) -> tuple[str, LocalRules]:
    """Give the reading any columns that the project remembers, and return the project's model and rules."""
    with project.open() as notes:
        settings = notes.settings()
    reading.required_columns = reading.patient_column, reading.date_column
    reading.patient_column = reading.patient_column or settings.get("patient_column")
    reading.date_column = reading.date_column or settings.get("date_column")
    # A project that was filled from records has had no model yet, and takes the bundled one of its task.
    task_name = settings.get("task", {}).get("name")
    model = settings.get("model", task_name if task_name in BUNDLED else BUNDLED[0])
    return model, LocalRules.from_dict(settings.get("rules", {}))


class Intake:
    """Makes one command's changes to a project. Each chunk is stored as it is done, so a stopped command can go on."""

    def __init__(
        self, project: Project, reading: ProjectReading, options: PipelineOptions, needs_tumours: bool = False
    ) -> None:
        self._project, self._reading, self._options = project, reading, options
        self._needs_tumours = needs_tumours
        self._matcher = Matcher(reading.patient_and_date)
        self._account = Account()
        #: The key of the first note that this command added, and how many that it added have another's id.
        self._first_key: int | None = None
        self._shared_ids = self._moved = 0
        #: The keys of the reports that were added or updated, some of which the register may find not to count.
        self._report_keys: list[int] = []

    def add(self, sources: Sequence[Source]) -> Account:
        """Store the records in some files as they are, and the other notes with the model's codes."""
        annotated = (source.path for source in sources if Path(source.path).with_suffix(".ann").is_file())
        if path := next(annotated, None):
            logger.warning(f"{path}: a review reads no .ann file; the notes get the model's mentions")
        return self.add_notes(read_notes(sources, self._reading), count_notes(sources, self._reading))

    def add_notes(self, notes: Iterable[Document], total: int = 0) -> Account:
        """Store the notes that a `ProjectReading` has read."""
        self._code(self._store_records(notes), total)
        self._warn_of_repeats()
        return self._close_account()

    def add_amended(self, notes: Iterable[Document], amend: Callable[[Document], Document]) -> Account:
        """Store some notes with the model's codes, after `amend` has changed each record."""
        self._code(iter(notes), amend=amend)
        self._warn_of_repeats()
        return self._close_account()

    def remove(self, sources: Sequence[Source]) -> Account:
        """Take out the notes in some files, except those that someone has ever worked on."""
        try:
            for chunk in in_chunks(read_notes(sources, self._reading)):
                with self._project.open(writes=True) as stored:
                    for note in chunk:
                        pop_kept_record(note)
                        self._remove_note(stored, note)
        finally:
            # Even if nothing was removed now: a run that was killed may have left its notes' bytes.
            self._project.erase_removed()
        logger.info(f"notes removed: {self._account.counted:,}")
        return self._close_account()

    def code_again(self) -> None:
        """Recode the notes that another model coded and that no one has worked on."""
        identity = str(self._pipeline.identity)
        self._code(record for record in self._project.records(("pending",)) if record.model != identity)
        if recoded := self._account.counted + len(self._report_keys):
            logger.info(f"notes that no one had worked on, now with the new codes: {recoded:,}")
        self._project.refresh()

    @cached_property
    def _pipeline(self) -> Pipeline:
        """The model, which is loaded only if a note needs it, and then becomes the project's."""
        pipeline = build_pipeline(self._options)
        pipeline.check_finds_mentions()
        if self._needs_tumours and "registry" not in pipeline.stages:
            raise CodificaError(f"{pipeline.identity.name} is no tumour model")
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

    def _store_records(self, inputs: Iterable[Document]) -> Iterator[Document]:
        """Store the inputs that are finished records, and yield the notes that need the model."""
        for chunk in in_chunks(inputs):
            pairs = [(note, pop_kept_record(note)) for note in chunk]
            # A record of release 1.0 has no tumours, so a register codes its text again.
            pairs = [
                (note, None if self._needs_tumours and record and record.tumours is None else record)
                for note, record in pairs
            ]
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
                    known = self._matcher.find(stored, note)
                    # The model's checks read the columns, so a note is coded again if those have changed.
                    is_coded = known and known.record.model == identity and _has_columns(known.record, note)
                    if known and (is_coded or known.record.review != "pending"):
                        self._update_known(stored, known, note, _KNOWN)
                    else:
                        uncoded.append(note)
            yield from uncoded

    def _store(self, stored: Notes, record: Document, action: str) -> None:
        """Store a record that the model `predicted`, or that is `imported` with a coder's decisions."""
        if not (known := self._matcher.find(stored, record)):
            patient, _ = self._reading.patient_and_date(record)
            is_version = report_status(record) != "final"
            self._shared_ids += patient != record.id and not is_version and stored.has_id(record.id)
            key = stored.add(record, action)
            self._first_key = self._first_key or key
            self._finish_note(stored, key, {}, record)
            self._count(record, key)
            return
        # An earlier model may be run again, but an earlier export is out of date.
        versions = [known.record] if action == "predicted" else [version.record for version in stored.versions(known)]
        is_new = _version_content(record) not in map(_version_content, versions)
        cause: str | None = _KNOWN
        if is_new and known.record.review == "pending" and not self._is_outdated(stored, known, record):
            stored.save(known.key, record, action)
            cause = None
        elif is_new and action == "imported":
            stored.add_to_history(known.key, record, action)
            cause = _CONTESTED
        self._update_known(stored, known, record, cause)

    def _is_outdated(self, stored: Notes, known: Note, note: Document) -> bool:
        """Return whether an input lacks the patient that its stored note has, or has one that was corrected since."""
        patient, _ = self._reading.patient_and_date(note)
        is_other = known.patient is not None and id_key(patient) != id_key(known.patient)
        return is_other and (patient is None or stored.register.was_moved_from(known.key, patient))

    def _update_known(self, stored: Notes, known: Note, note: Document, cause: str | None) -> None:
        """Update a stored note's columns from the input `note`. Unless it moves, `cause` says why it is left out."""
        if self._is_outdated(stored, known, note):
            note = known.record
        elif id_key(self._reading.patient_and_date(note)[0]) != id_key(known.patient):
            self._moved += 1
            cause = None
        if cause:
            self._account.left_out[cause] += 1
        else:
            self._count(note if note.model else known.record, known.key)
        self._finish_note(stored, known.key, known.record.columns, note)

    def _finish_note(self, stored: Notes, key: int, old_columns: dict[str, Any], note: Document) -> None:
        """Update a stored note's columns, patient and date from the input `note`."""
        note = replace(note, columns=old_columns | note.columns)
        stored.set_columns(key, note.columns, *self._reading.patient_and_date(note))
        self._matcher.mark_stored(key, note)
        self._bar.update()

    def _remove_note(self, stored: Notes, note: Document) -> None:
        # Otherwise a row that was already removed would take with it one that differs only in, say, the side.
        if not (known := self._matcher.find(stored, note, same_columns=True)):
            self._account.left_out[_ABSENT] += 1
        elif any(v.action != "predicted" for v in stored.versions(known)) or stored.register.has_decision(known.key):
            self._account.left_out[_WORKED_ON] += 1
        else:
            stored.remove(known)
            self._matcher.mark_removed(known)
            self._count(known.record)

    def _count(self, record: Document, key: int | None = None) -> None:
        """Enter in the account a record that was added, updated or removed. The register will account for a report."""
        if key and record.tumours is not None:
            return self._report_keys.append(key)
        self._account.counted += 1
        self._account.flagged += is_flagged(record)
        if record.reportable is not None:
            self._account.reportable = (self._account.reportable or 0) + record.reportable

    def _close_account(self) -> Account:
        """Return the account of the inputs, with those that the reading did not pass on, and begin another."""
        account, self._account = self._account, Account()
        self._project.refresh()
        if self._report_keys:
            with self._project.open() as stored:
                account.add_reports(stored.register.report_totals(self._report_keys))
            self._report_keys = []
        return account.including(self._reading)

    def _warn_of_repeats(self) -> None:
        if self._moved:
            logger.warning(f"notes that came again with another patient's id, and were moved to it: {self._moved:,}")
        if self._first_key is None:
            return
        if self._shared_ids:
            logger.warning(f"added notes that share an id with another: {self._shared_ids:,}")
        with self._project.open() as stored:
            if copies := stored.count_copies(since=self._first_key):
                remedy = "--remove takes them out again"
                logger.warning(f"added notes with another's text, patient and date; {remedy}: {copies:,}")


def _has_columns(stored: Document, note: Document) -> bool:
    return all(stored.columns.get(name) == cell for name, cell in note.columns.items())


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
