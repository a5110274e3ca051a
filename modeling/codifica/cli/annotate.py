"""The commands that code notes: `annotate` and `primaries`."""

import logging
from contextlib import closing
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.compact.checkpoint import SENTENCE_ENCODER, locate
from codifica.core.errors import CodificaError
from codifica.io.reading import MAX_CHARACTERS, Reading

# MERGED `codifica annotate`.

logger = logging.getLogger(__name__)


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    xlsx = "xlsx"
    parquet = "parquet"
    html = "html"
    brat = "brat"
    submission = "submission"


class Rows(StrEnum):
    mentions = "mentions"
    documents = "documents"
    tumours = "tumours"


_NEED_A_PATH = (Format.xlsx, Format.parquet, Format.brat, Format.submission)


def annotate(
    context: typer.Context,
    inputs: Annotated[
        list[Path], typer.Argument(help="Notes, tables of notes, folders, zip archives, or - for standard input.")
    ],
    model: options.Model = "cantemist",
    format: Annotated[Format | None, typer.Option("--format", "-f", help="By default, that of -o's extension.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file; a folder for brat and submission.")
    ] = None,
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    rows: Annotated[
        Rows, typer.Option(help="What a row of csv, xlsx or parquet is. On the screen, tumours hides the mentions.")
    ] = Rows.mentions,
    language: options.Language = options.Languages.es,
    min_score: options.MinScore = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a run that was stopped.")] = False,
    overwrite: options.Overwrite = False,
    max_characters: Annotated[int, typer.Option(min=1, help="Longer notes are refused.")] = MAX_CHARACTERS,
    workers: options.Workers = None,
    ray: Annotated[bool, typer.Option("--ray", help="Run on a Ray cluster that is started here.")] = False,
    ray_address: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on an existing Ray cluster.")] = None,
    device: options.Device = "auto",
    int8: options.Int8 = False,
    scout: options.Scout = None,
    linker: options.Linker = None,
    sentence_encoder: options.SentenceEncoder = SENTENCE_ENCODER,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Find the mentions in notes and give them codes."""
    from codifica.batch.journal import Destination, with_terms
    from codifica.batch.options import PipelineOptions
    from codifica.io.sources import count_notes, find_sources, read_notes
    from codifica.review.project import ReviewReading

    on_ray = ray or ray_address is not None
    if on_ray and (output is None or format not in (None, Format.parquet)):
        raise CodificaError("Ray writes a folder of Parquet records, named with -o")
    format = Format.parquet if on_ray else format or options.format_of(output, Format)
    if output is None and (format in _NEED_A_PATH or resume):
        raise CodificaError(f"{'--resume' if resume else f'-f {format}'} needs an output; name it with -o")
    # A submission is scored by its offsets into the texts as they are.
    repair &= format != Format.submission
    reader = ReviewReading if format == Format.html else Reading
    reading = reader(text_column or (), id_column, max_characters, encoding, repair, join_rows)
    if not (sources := find_sources(inputs, reading)):
        raise typer.Exit(2)
    destination = output and Destination(output, format, resume, overwrite, on_ray)
    if destination:
        context.with_resource(destination.claimed(with_terms(sources, terms)))
        if destination.is_finished:
            return logger.info(f"{output}: the run has already ended")

    # What can be refused is refused before the model loads, and with an old output untouched.
    locate(model)
    chosen = PipelineOptions(
        model,
        terminology,
        linker,
        sentence_encoder,
        device,
        int8,
        scout,
        min_score,
        options.local_rules(rules, terms, model),
        workers,
        document_type,
    )
    try:
        if destination and on_ray:
            from codifica.batch.cluster import check_cluster_inputs, run_on_cluster

            check_cluster_inputs(sources)
            pipeline = options.build_pipeline(chosen)
            pipeline.check_finds_mentions()
            count = run_on_cluster(chosen, pipeline, sources, reading, destination, ray_address, workers)
        else:
            notes = read_notes(sources, reading)
            if not (first := list(islice(notes, 1))) and reading.refused:
                raise typer.Exit(2)
            pipeline = options.build_pipeline(chosen)
            pipeline.check_finds_mentions()
            if rows == Rows.tumours and not pipeline.task.scheme.codes_tumours:
                raise CodificaError(f"{model} is no tumour model, so it gives no --rows tumours")
            from codifica.batch.run import Run
            from codifica.batch.writers import Writer

            run = Run(pipeline, chain(first, notes), count_notes(sources, reading))
            writer = Writer(format, rows, language, pipeline.task, pipeline.terminology, chosen.rules)
            run.save(writer, destination) if destination else run.print(writer)
            count = run.count
    except KeyboardInterrupt:
        logger.info("stopped; --resume goes on from here" if destination else "stopped")
        raise
    if count:
        options.hint_at_descriptions(pipeline)
    if output and count:
        logger.info(
            f"{count:,} notes coded into {output}" + (f"; {reading.refused:,} refused" if reading.refused else "")
        )
    raise typer.Exit(0 if not reading.refused else 1 if count else 2)


# MERGED `codifica primaries`.


class PrimariesFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    xlsx = "xlsx"
    canreg = "canreg"
    fhir = "fhir"


def primaries(
    context: typer.Context,
    inputs: Annotated[list[Path], typer.Argument(help="Tables of reports, their records, or a Ray run's folder.")],
    patient_column: Annotated[str, typer.Option(metavar="NAME", help="The column that says whose a report is.")],
    date_column: Annotated[str, typer.Option(metavar="NAME", help="The column of dates, day first or ISO.")],
    format: Annotated[
        PrimariesFormat | None, typer.Option("--format", "-f", help="By default, that of -o's extension.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file.")] = None,
    model: options.Model = "cantemist",
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    language: options.Language = options.Languages.es,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Give each patient's primaries, by the IARC rules."""
    from codifica.batch.journal import protect_inputs, with_terms
    from codifica.batch.options import PipelineOptions
    from codifica.batch.patients import PatientStore, ReportReading, fill_store
    from codifica.batch.writers import write_primaries
    from codifica.core.storage import locked
    from codifica.io.sources import find_sources

    format = format or options.format_of(output, PrimariesFormat)
    if output is None and format == PrimariesFormat.xlsx:
        raise CodificaError("-f xlsx needs an output; name it with -o")
    reading = ReportReading(
        text_column or (),
        id_column,
        encoding=encoding,
        repair=repair,
        join_rows=join_rows,
        patient_column=patient_column,
        date_column=date_column,
    )
    if not (sources := find_sources(inputs, reading)):
        raise typer.Exit(2)
    if output and (output.is_file() or not output.exists()):
        context.with_resource(locked(output))
    if output and output.exists():
        protect_inputs(output, with_terms(sources, terms))
        if not (overwrite and output.is_file()):
            raise CodificaError(
                f"{output}: already exists; " + ("choose a file" if overwrite else "replace it with --overwrite")
            )
    local_rules = options.local_rules(rules, terms, model)
    chosen = PipelineOptions(model, terminology, rules=local_rules, workers=workers, document_type=document_type)
    with closing(PatientStore(keeps_details=format == PrimariesFormat.canreg)) as store:
        fill_store(store, sources, reading, chosen, options.build_pipeline)
        if reading.refused and not store.reports:
            raise typer.Exit(2)
        write_primaries(store.primaries(), format, output, language)
    if output:
        logger.info(f"the primaries of {store.reports:,} reports are in {output}")
    if store.doubtful:
        remedy = "`codifica annotate --rows tumours` lists them"
        logger.warning(f"{store.doubtful:,} of the reports gave no primary but need review; {remedy}")
    raise typer.Exit(1 if reading.refused else 0)
