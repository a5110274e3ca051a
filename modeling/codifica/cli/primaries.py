"""The `primaries` command: reports in, and each patient's primaries out, with or without a lasting register."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option

from codifica.cli import options
from codifica.core.errors import CodificaError
from codifica.io.reading import MAX_CHARACTERS

if TYPE_CHECKING:
    from codifica.registry.primaries import Primary

logger = logging.getLogger(__name__)

_Format = Literal["table", "jsonl", "csv", "xlsx", "canreg", "encr", "fhir"]


def primaries(
    context: Context,
    inputs: Annotated[
        list[Path] | None,
        Argument(help="Reports in any format, folders of them, their records, or a Ray run's folder."),
    ] = None,
    project_file: Annotated[
        Path | None, Option("--project", metavar="FILE", help="A register to add the reports to. All of it is written.")
    ] = None,
    known_cases: Annotated[
        Path | None, Option(metavar="TABLE", help="The cases that the registry already has, or CanReg5's export.")
    ] = None,
    changed: Annotated[bool, Option("--changed", help="Write only what has changed since the last export.")] = False,
    patient_column: options.GuessedPatientColumn = None,
    date_column: options.GuessedDateColumn = None,
    given_format: Annotated[_Format | None, options.FORMAT] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A file.")] = None,
    model: options.ProjectModel = None,
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    language: options.Language = "es",
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    max_characters: options.MaxCharacters = MAX_CHARACTERS,
    workers: options.Workers = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Give each patient's primaries, by the IARC rules."""
    from codifica.batch.account import Account
    from codifica.batch.destination import Destination
    from codifica.batch.intake import Intake, opened_project, project_defaults
    from codifica.batch.journal import Journal
    from codifica.batch.options import PipelineOptions, read_local_rules
    from codifica.batch.patients import ReportReading, finished_primaries, project_register, store_reports
    from codifica.batch.readings import ProjectReading
    from codifica.io.exports.primaries import write_primaries
    from codifica.io.lists.known_cases import read_known_cases
    from codifica.io.sources import find_sources
    from codifica.register.register import temporary_register

    format = given_format or options.infer_format(output, _Format)
    if not project_file and (changed or not inputs):
        raise CodificaError("--changed needs a register; name it with --project" if changed else "give some reports")
    if project_file and resume:
        raise CodificaError("a project needs no --resume: the same command goes on from where it stopped")
    if output is None and (resume or format == "xlsx"):
        raise CodificaError(f"{'--resume' if resume else '-f xlsx'} needs an output; name it with -o")
    reading_class = ProjectReading if project_file else ReportReading
    reading = reading_class(text_column or (), id_column, max_characters, encoding, repair, join_rows)
    reading.patient_column, reading.date_column = reading.required_columns = patient_column, date_column
    reading.warns_of_gaps = True
    sources = find_sources(inputs or (), reading)
    if inputs and not sources:
        raise Exit(2)
    destination = Destination(output, format, overwrite, None if project_file else resume) if output else None
    if destination:
        context.with_resource(destination.claimed(sources, terms, project_file, known_cases))
    known = list(read_known_cases(known_cases, encoding)) if known_cases else []
    journal = Journal(destination) if destination and not project_file else None

    with ExitStack() as stack, options.offering_resume(bool(journal)):
        if isinstance(reading, ReportReading):
            model = model or "cantemist"
            wanted = PipelineOptions(model, terminology, read_local_rules(model, rules, terms), document_type, workers)
            register, account = stack.enter_context(temporary_register()), Account()
            store_reports(register, sources, reading, wanted, journal)
            if reading.refused and not register.report_totals():
                raise Exit(2)
        else:
            assert project_file and isinstance(reading, ProjectReading)
            project = stack.enter_context(opened_project(project_file, may_create=bool(sources or known)))
            stored_model, stored_rules = project_defaults(project, reading)
            own_rules = read_local_rules(model or stored_model, rules, terms, stored_rules)
            wanted = PipelineOptions(model or stored_model, terminology, own_rules, document_type, workers)
            intake = Intake(project, reading, wanted, needs_tumours=True)
            account = intake.add(sources)
            if model or rules or terms:
                intake.code_again()
            register = stack.enter_context(project_register(project))
        # What is only shown on the screen has not been sent anywhere.
        rows = stack.enter_context(
            finished_primaries(register, known, changed, bool(project_file) and format != "table")
        )
        tally = _Tally(rows)
        write_primaries(tally, format, output, language)
        if not project_file:
            account.add_reports(register.report_totals())
            account = account.including(reading)
        if doubtful := register.count_doubtful():
            remedy = "`codifica review` shows" if project_file else "`codifica annotate --rows tumours` lists"
            logger.warning(f"{doubtful:,} of the reports gave no primary but need review; {remedy} them")
    if journal:
        journal.remove()
    written = f"{'Changed primaries' if changed else 'Primaries'}{f' in {output}' if output else ''}: {tally}"
    logger.info(f"{account}. {written}" if sources else written)
    raise Exit(1 if reading.refused or reading.bad_dates else 0)


class _Tally:
    """Counts the primaries that pass through it."""

    def __init__(self, primaries: Iterable["Primary"]) -> None:
        self._primaries, self._rows, self._flagged = primaries, 0, 0

    def __iter__(self) -> Iterator["Primary"]:
        for primary in self._primaries:
            self._rows += 1
            self._flagged += primary.row["needs_review"]
            yield primary

    def __str__(self) -> str:
        return f"{self._rows:,}, of which {self._flagged:,} flagged"
