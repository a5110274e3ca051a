"""The commands that start a server: `review` and `serve`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from codifica.cli import options
from codifica.core.errors import CodificaError

# MERGED `codifica review`.

if TYPE_CHECKING:
    from codifica.review.project import Project

logger = logging.getLogger(__name__)

#: A decision holds a note's mentions, and not its text.
_MAX_BYTES, _MAX_QUEUE = 50_000_000, 64


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    xlsx = "xlsx"
    html = "html"


def review(
    context: typer.Context,
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Notes or records to add. With none, the project is opened as it is.")
    ] = None,
    project_file: Annotated[
        Path, typer.Option("--project", metavar="FILE", help="The SQLite file of the notes and the decisions.")
    ] = Path("review.sqlite"),
    port: options.Port = 8001,
    host: options.Host = "127.0.0.1",
    token: options.Token = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the project as .jsonl, .csv, .xlsx or .html, and end.")
    ] = None,
    done_only: Annotated[bool, typer.Option("--done-only", help="Export only the notes that are marked done.")] = False,
    overwrite: options.Overwrite = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Take the inputs' notes out, if no one has worked on them, and end.")
    ] = False,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Codes the notes. By default, the last one or cantemist."),
    ] = None,
    patient_column: Annotated[str | None, typer.Option(metavar="NAME", help="By default, one named like nhc.")] = None,
    date_column: Annotated[str | None, typer.Option(metavar="NAME", help="By default, one named like fecha.")] = None,
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    language: options.Language = options.Languages.es,
    workers: options.Workers = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Review and correct the codes of notes, in a browser. Every decision is stored as it is made."""
    from codifica.batch.intake import Intake
    from codifica.batch.journal import protect_inputs, with_terms
    from codifica.batch.options import PipelineOptions
    from codifica.batch.writers import Export
    from codifica.compact.checkpoint import BUNDLED
    from codifica.core.local_rules import LocalRules
    from codifica.core.task import Task
    from codifica.io.lists.terminology import find_terminology
    from codifica.io.sources import Source, find_sources
    from codifica.review.decisions import FiledReading, Filing
    from codifica.review.project import Project
    from codifica.server.guard import Limits, address_of, listen, run
    from codifica.server.workstation import create_workstation

    if export and export.suffix.lower().lstrip(".") not in Format.__members__:
        raise CodificaError(f"{export}: an export ends in {', '.join(f'.{its}' for its in Format)}")
    if done_only and not export:
        raise CodificaError("--done-only goes with --export")
    if (patient_column or date_column) and not inputs:
        raise CodificaError("--patient-column and --date-column apply to the notes that are given; give them again")
    if remove and (export or not inputs):
        raise CodificaError("--remove goes with the inputs and flags that added the notes, and not with --export")
    if (remove or not inputs) and not project_file.exists():
        raise CodificaError(f"{project_file}: no such project; give the notes to review, or name it with --project")
    # A port that is taken is refused before the model runs.
    listener = None if export or remove else context.with_resource(listen(host, port, token))
    named = {"patient_column": patient_column, "date_column": date_column}
    reading = FiledReading(
        text_column or (),
        id_column,
        encoding=encoding,
        repair=repair,
        join_rows=join_rows,
        filing=Filing(),
        unseen=tuple(filter(None, named.values())),
    )
    if not (sources := find_sources(inputs or (), reading)) and inputs:
        raise typer.Exit(2)
    if export and export.exists():
        protect_inputs(export, [*with_terms(sources, terms), Source("", str(project_file))])
        if not (overwrite and export.is_file()):
            raise CodificaError(f"{export}: already exists; replace it with --overwrite")
    is_new = not project_file.exists()
    project = Project(project_file, may_create=bool(sources))
    if is_new:
        context.call_on_close(lambda: _remove_if_empty(project))
    with project.open() as notes:
        settings = notes.settings()
    reading.filing = Filing(*(given or settings.get(name) for name, given in named.items()))
    # A project of records has had no model yet.
    usual = name if (name := settings.get("task", {}).get("name")) in BUNDLED else BUNDLED[0]
    model_name = model or settings.get("model", usual)
    local_rules = options.local_rules(rules, terms, model_name, LocalRules.from_dict(settings.get("rules", {})))
    chosen = PipelineOptions(model_name, terminology, rules=local_rules, workers=workers, document_type=document_type)
    intake = Intake(project, reading, chosen, options.build_pipeline)
    if remove:
        intake.remove(sources)
        raise typer.Exit(1 if reading.refused else 0)
    if sources:
        intake.add(sources)
    if model or rules or terms:
        intake.code_again()
    with project.open() as notes:
        stored_task, progress = notes.settings().get("task", {}), notes.progress()
    if not progress["total"]:
        raise CodificaError("there is no note to review")
    if done_only and not progress["done"]:
        raise CodificaError(f"{project_file}: no note is marked done, so --done-only has nothing to export")
    task = Task.from_dict(stored_task)
    contents = Export(project, task, find_terminology(terminology, task.scheme), language, local_rules, done_only)
    summary = f"{project_file} ({progress['done']:,} of {progress['total']:,} notes done)"
    if export:
        contents.save(export.suffix.lower().lstrip("."), export)
        logger.info(f"exported {summary} to {export}")
    elif listener:
        app = create_workstation(contents, Limits(token or None, _MAX_BYTES, _MAX_QUEUE))
        logger.info(f"reviewing {summary}; Ctrl-C stops; open {address_of(host, listener)}")
        run(app, listener)
    raise typer.Exit(1 if reading.refused else 0)


def _remove_if_empty(project: "Project") -> None:
    """A call that failed leaves no project that would hold the next one to its task."""
    with project.open() as notes:
        is_empty = not notes.progress()["total"]
    if is_empty:
        project.path.unlink()


# MERGED `codifica serve`.


def serve(
    model: options.Model = "cantemist",
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    token: options.Token = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="Larger requests get 413.")] = 2_000_000,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests in progress; more get 503.")] = 64,
    terminology: options.TerminologyFile = None,
    language: options.Language = options.Languages.es,
    min_score: options.MinScore = None,
    device: options.Device = "auto",
    int8: options.Int8 = False,
    scout: options.Scout = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Serve POST /annotate, and a page to paste a note into."""
    from codifica.batch.options import PipelineOptions
    from codifica.server.app import create_app
    from codifica.server.guard import Limits, address_of, listen, run

    with listen(host, port, token) as listener:
        chosen = PipelineOptions(
            model,
            terminology,
            device=device,
            int8=int8,
            scout=scout,
            min_score=min_score,
            rules=options.local_rules(rules, terms, model),
            workers=1,
            document_type=document_type,
        )
        pipeline = options.build_pipeline(chosen)
        pipeline.check_finds_mentions()
        options.hint_at_descriptions(pipeline)
        app = create_app(pipeline, Limits(token or None, max_bytes, max_queue), language)
        logger.info(f"serving {pipeline.identity} at {address_of(host, listener)}")
        run(app, listener)
