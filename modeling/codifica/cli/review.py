"""The commands that start a server: `review` and `serve`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from codifica.cli import options
from codifica.compact.checkpoint import CONFIG_FILE
from codifica.core.errors import CodificaError
from codifica.core.task import Task

logger = logging.getLogger(__name__)

_Host = Annotated[str, Option(help="The address to listen at.")]
_Port = Annotated[int, Option(min=0, max=65535)]
_Token = Annotated[
    str | None,
    Option(envvar="CODIFICA_TOKEN", help="What clients must send. By default a new one is made, and put in the link."),
]


def review(
    context: Context,
    inputs: Annotated[
        list[Path] | None,
        Argument(help="Notes, records or a disagreements.csv to add. With none, the project is opened."),
    ] = None,
    project_file: Annotated[
        Path, Option("--project", metavar="FILE", help="The SQLite file of the notes and the decisions.")
    ] = Path("review.sqlite"),
    port: _Port = 8001,
    host: _Host = "127.0.0.1",
    token: _Token = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the project as .jsonl, .csv, .xlsx or .html, and end.")
    ] = None,
    done_only: Annotated[bool, Option("--done-only", help="Export only the notes that are marked done.")] = False,
    overwrite: options.Overwrite = False,
    remove: Annotated[
        bool, Option("--remove", help="Take the inputs' notes out, if no one has worked on them, and end.")
    ] = False,
    model: options.ProjectModel = None,
    patient_column: options.GuessedPatientColumn = None,
    date_column: options.GuessedDateColumn = None,
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    language: options.Language = "es",
    workers: options.Workers = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Review and correct the codes of notes, in a browser. Every decision is stored as it is made."""
    from codifica.batch import archive
    from codifica.batch.destination import Destination
    from codifica.batch.intake import Intake, opened_project, project_defaults
    from codifica.batch.options import PipelineOptions, read_local_rules
    from codifica.batch.readings import ProjectReading
    from codifica.batch.writers import Writer
    from codifica.io.lists.terminology import find_terminology
    from codifica.io.sources import find_sources
    from codifica.server.guard import Limits, choose_token, listen, listening_url, run
    from codifica.server.workstation import create_workstation

    format = export.suffix.lower().lstrip(".") if export else "jsonl"
    if format not in ("jsonl", "csv", "xlsx", "html"):
        raise CodificaError(f"{export}: an export ends in .jsonl, .csv, .xlsx or .html")
    if done_only and not export:
        raise CodificaError("--done-only goes with --export")
    if (patient_column or date_column) and not inputs:
        raise CodificaError("--patient-column and --date-column apply to the notes that are given; give them again")
    if remove and (export or not inputs):
        raise CodificaError("--remove goes with the inputs and flags that added the notes, and not with --export")
    # A port that is taken is refused before the model runs.
    listener = None if export or remove else context.with_resource(listen(host, port))
    secret = choose_token(token) if listener else ""
    reading = ProjectReading(text_column or (), id_column, encoding=encoding, repair=repair, join_rows=join_rows)
    sources = find_sources(inputs or (), reading)
    if inputs and not sources:
        raise Exit(2)
    if export:
        context.with_resource(Destination(export, format, overwrite).claimed(sources, terms, project_file))

    project = context.with_resource(opened_project(project_file, may_create=bool(sources) and not remove))
    reading.patient_column, reading.date_column = patient_column, date_column
    stored_model, stored_rules = project_defaults(project, reading)
    model_name = model or stored_model
    queues = [Path(source.path) for source in sources if archive.is_queue(Path(source.path))]
    if queues and (len(sources) > 1 or remove):
        raise CodificaError(f"{queues[0]}: a list of disagreements goes with no other input, and not with --remove")
    if queues and not model and queues[0].with_name(CONFIG_FILE).is_file():
        model_name = str(queues[0].resolve().parent)
    own_rules = read_local_rules(model_name, rules, terms, stored_rules)
    intake = Intake(project, reading, PipelineOptions(model_name, terminology, own_rules, document_type, workers))
    if remove:
        logger.info(intake.remove(sources))
        raise Exit(1 if reading.refused else 0)
    account = None
    if queues:
        coded = archive.ArchiveReading(text_column or (), id_column, patient_column=reading.patient_column)
        account = intake.add_amended(list(archive.disputed_notes(queues[0], coded)), archive.with_disputed_answer)
    elif sources:
        account = intake.add(sources)
    if (model or rules or terms) and not queues:
        intake.code_again()
    if account:
        logger.info(account)

    project.refresh()
    with project.open() as notes:
        stored_task, progress = notes.settings().get("task", {}), notes.progress()
    if not progress["total"]:
        raise CodificaError("there is no note to review")
    if done_only and not progress["done"]:
        raise CodificaError(f"{project_file}: no note is marked done, so --done-only has nothing to export")
    task = Task.from_dict(stored_task)
    rows = "tumours" if task.scheme.codes_tumours else "mentions"
    writer = Writer(task, find_terminology(terminology, task.scheme), own_rules, language, format, rows)
    summary = f"{project_file} ({progress['done']:,} of {progress['total']:,} notes done)"
    if export:
        writer.save_project(project, export, done_only)
        logger.info(f"exported {summary} to {export}")
    elif listener:
        # The largest request is a decision, which holds a note's mentions but not the text.
        app = create_workstation(project, writer, Limits(secret, max_bytes=50_000_000, max_queue=64))
        # A token that the user chose outlives this run, so it stays out of the log.
        link = listening_url(host, listener, None if token else secret)
        logger.info(f"reviewing {summary}; Ctrl-C stops; open {link}")
        run(app, listener)
    raise Exit(1 if reading.refused else 0)


def serve(
    model: options.Model = "cantemist",
    host: _Host = "127.0.0.1",
    port: _Port = 8000,
    token: _Token = None,
    max_bytes: Annotated[int, Option(min=1, help="Larger requests get 413.")] = 2_000_000,
    max_queue: Annotated[int, Option(min=1, help="Requests in progress; more get 503.")] = 64,
    terminology: options.TerminologyFile = None,
    language: options.Language = "es",
    min_score: options.MinScore = None,
    device: options.Device = "auto",
    int8: options.Int8 = False,
    scout: options.Scout = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Serve POST /annotate, and a page to paste a note into."""
    from codifica.batch.options import PipelineOptions, build_pipeline, hint_at_descriptions, read_local_rules
    from codifica.server.app import create_app
    from codifica.server.guard import Limits, choose_token, listen, listening_url, run

    secret = choose_token(token)
    with listen(host, port) as listener:
        own_rules = read_local_rules(model, rules, terms)
        workers = 1
        wanted = PipelineOptions(model, terminology, own_rules, document_type, workers, min_score, device, int8, scout)
        pipeline = build_pipeline(wanted)
        pipeline.check_finds_mentions()
        hint_at_descriptions(pipeline)
        app = create_app(pipeline, Limits(secret, max_bytes, max_queue), language)
        logger.info(f"serving {pipeline.identity} at {listening_url(host, listener, None if token else secret)}")
        run(app, listener)
