"""`codifica annotate`."""

import logging
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.core.errors import CodificaError
from codifica.io.reading import MAX_CHARACTERS, Reading
from codifica.runtime.locating import SENTENCE_ENCODER, locate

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
    from codifica.batch.destination import Destination, with_terms
    from codifica.batch.options import PipelineOptions
    from codifica.io.sources import count_notes, find_sources, read_notes
    from codifica.review.records import ReviewReading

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
            from codifica.batch.writer import Writer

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
