"""`codifica annotate`."""

import sys
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.messages import say
from codifica.model.errors import CodificaError


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    brat = "brat"
    submission = "submission"


def annotate(
    inputs: Annotated[list[Path], typer.Argument(help="Text files, folders of them, or - for standard input.")],
    model: options.Model = "cantemist",
    format: Annotated[Format, typer.Option("--format", "-f")] = Format.table,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file or a folder.")] = None,
    terminology: options.TerminologyFile = None,
    linker: options.Linker = None,
    sentence_encoder: options.SentenceEncoder = options.LABSE,
) -> None:
    """Find the mentions in notes and give them codes."""
    from codifica.coder import Setup
    from codifica.formats import brat, notes, records, submission, terminal

    refused = []

    def refuse(error: CodificaError) -> None:
        refused.append(error)
        say(f"error: {error}")

    if format in (Format.brat, Format.submission) and output is None:
        raise CodificaError(f"-f {format.value} writes a folder; name it with -o")
    if not (found := notes.find_notes(inputs, refuse)):
        raise typer.Exit(2)
    coder, terms = Setup(model, terminology, linker, sentence_encoder).load()
    documents = coder.annotate(notes.read_notes(found, refuse))
    documents = map(terms.described, documents) if terms else documents
    if output and format == Format.brat:
        brat.write_brat(documents, output)
    elif output and format == Format.submission:
        submission.write_submission(documents, output, "class" in coder.task.attributes)
    else:
        with output.open("w", encoding="utf-8") if output else nullcontext(sys.stdout) as stream:
            (records.write_records if format == Format.jsonl else terminal.print_documents)(documents, stream)
    raise typer.Exit(1 if refused else 0)
