"""`codifica primaries`."""

import logging
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)


class Format(StrEnum):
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
    format: Annotated[Format | None, typer.Option("--format", "-f", help="By default, that of -o's extension.")] = None,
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
    from codifica.batch.destination import protect_inputs, with_terms
    from codifica.batch.options import PipelineOptions
    from codifica.batch.patients import PatientStore
    from codifica.batch.primaries_writer import write_primaries
    from codifica.batch.reports import ReportReading, fill_store
    from codifica.io.sources import find_sources
    from codifica.io.storage import locked

    format = format or options.format_of(output, Format)
    if output is None and format == Format.xlsx:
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
    with closing(PatientStore(keeps_details=format == Format.canreg)) as store:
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
