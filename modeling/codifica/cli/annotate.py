"""The command that codes notes, `annotate`, and `terminology`, which gives them names."""

import logging
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option

from codifica.cli import options
from codifica.compact.checkpoint import SENTENCE_ENCODER, locate
from codifica.core.errors import CodificaError
from codifica.io.reading import MAX_CHARACTERS, Reading

logger = logging.getLogger(__name__)

_Format = Literal["table", "jsonl", "csv", "xlsx", "parquet", "html", "brat", "submission"]


def annotate(
    context: Context,
    inputs: Annotated[
        list[Path], Argument(help="Notes, tables of notes, folders, zip archives, or - for standard input.")
    ],
    model: options.Model = "cantemist",
    given_format: Annotated[_Format | None, options.FORMAT] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A file; a folder for brat and submission.")] = None,
    terminology: options.TerminologyFile = None,
    text_column: options.TextColumns = None,
    id_column: options.IdColumn = None,
    join_rows: options.JoinRows = False,
    encoding: options.Encoding = None,
    repair: options.Repair = True,
    rows: Annotated[
        Literal["mentions", "documents", "tumours"],
        Option(help="What a row of csv, xlsx or parquet is. On the screen, tumours hides the mentions."),
    ] = "mentions",
    language: options.Language = "es",
    min_score: options.MinScore = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    max_characters: options.MaxCharacters = MAX_CHARACTERS,
    workers: options.Workers = None,
    ray: Annotated[bool, Option("--ray", help="Run on a Ray cluster that is started here.")] = False,
    ray_address: Annotated[str | None, Option(metavar="ADDRESS", help="Run on an existing Ray cluster.")] = None,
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
    from codifica.batch.destination import Destination
    from codifica.batch.options import PipelineOptions, build_pipeline, hint_at_descriptions, read_local_rules
    from codifica.batch.run import Run
    from codifica.batch.writers import Writer
    from codifica.io.sources import count_notes, find_sources, read_notes
    from codifica.review.project import ReviewReading

    on_ray = ray or ray_address is not None
    if on_ray and (output is None or given_format not in (None, "parquet")):
        raise CodificaError("Ray writes a folder of Parquet records, named with -o")
    format = "parquet" if on_ray else given_format or options.infer_format(output, _Format)
    if output is None and (resume or format in ("xlsx", "parquet", "brat", "submission")):
        raise CodificaError(f"{'--resume' if resume else f'-f {format}'} needs an output; name it with -o")
    # A submission is scored by its offsets into the texts as they are.
    repair &= format != "submission"
    reading_class = ReviewReading if format == "html" else Reading
    reading = reading_class(text_column or (), id_column, max_characters, encoding, repair, join_rows)
    reading.splits_files = format != "submission"
    if not (sources := find_sources(inputs, reading)):
        raise Exit(2)
    destination = Destination(output, format, overwrite, resume, on_ray, format == "jsonl") if output else None
    if destination:
        context.with_resource(destination.claimed(sources, terms))

    # What can be refused is refused before the model loads, and with an old output untouched.
    locate(model)
    own_rules = read_local_rules(model, rules, terms)
    pipeline_options = PipelineOptions(
        model, terminology, own_rules, document_type, workers, min_score, device, int8, scout, linker, sentence_encoder
    )
    if not on_ray:
        notes = read_notes(sources, reading)
        first = list(islice(notes, 1))
        if reading.refused and not first:
            raise Exit(2)
    pipeline = build_pipeline(pipeline_options)
    pipeline.check_finds_mentions()
    if rows == "tumours" and not pipeline.task.scheme.codes_tumours:
        raise CodificaError(f"{model} is no tumour model, so it gives no --rows tumours")
    with options.offering_resume(bool(destination)):
        if destination and on_ray:
            from codifica.batch.cluster import run_on_cluster

            account = run_on_cluster(pipeline_options, pipeline, sources, reading, destination, ray_address)
        else:
            writer = Writer(pipeline.task, pipeline.terminology, own_rules, language, format, rows)
            account = Run(pipeline, chain(first, notes), count_notes(sources, reading), writer).write(destination)
    if account.counted:
        hint_at_descriptions(pipeline)
    logger.info(f"{account.including(reading)}{f'. Written to {output}' if output and account.counted else ''}")
    raise Exit(0 if not reading.refused else 1 if account.counted else 2)


def terminology(
    files: Annotated[list[Path] | None, Argument(help="Lists to store instead, on a machine with no network.")] = None,
) -> None:
    """Download the code lists, which give codes descriptions."""
    from codifica.io.lists.terminology import OFFICIAL_LISTS, download_list, store_list

    for path in map(store_list, files) if files else map(download_list, OFFICIAL_LISTS):
        logger.info(f"stored {path}")
