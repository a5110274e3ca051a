"""What several commands share."""

import gc
import logging
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from codifica.core.errors import CodificaError
from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules

logger = logging.getLogger(__name__)

_Format = TypeVar("_Format", bound=StrEnum)

if TYPE_CHECKING:
    from codifica.batch.options import PipelineOptions
    from codifica.pipeline.pipeline import Pipeline


class Languages(StrEnum):
    es = "es"
    en = "en"


DocumentType = Annotated[
    Literal["report", "case"] | None,
    typer.Option(help="Read every text as a pathology report, or as a case report. By default, as each looks."),
]
Model = Annotated[
    str, typer.Option("--model", "-m", metavar="MODEL", help="cantemist, meddoprof, a checkpoint folder or a Hub id.")
]
TerminologyFile = Annotated[
    Path | None, typer.Option("--terminology", metavar="FILE", help="A code list, in place of the stored official one.")
]
Linker = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="In place of the model's own: heads, semantic, semantic-separate, or a model."),
]
SentenceEncoder = Annotated[str, typer.Option(metavar="NAME", help="The encoder of the semantic linkers.")]
RulesFile = Annotated[
    Path | None, typer.Option("--rules", metavar="FILE", help="Your own cues, headings and abbreviations, in TOML.")
]
TermsFile = Annotated[
    Path | None,
    typer.Option("--terms", metavar="FILE", help="A table of your own wordings and codes, which win over the model."),
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A table's column of notes. Give it again for each further part."),
]
JoinRows = Annotated[bool, typer.Option("--join-rows", help="Read successive rows with one id as one note.")]
Repair = Annotated[bool, typer.Option(help="Turn RTF, HTML, escapes and garbled accents into plain text.")]


def _known_encoding(name: str | None) -> str | None:
    try:
        b"a".decode(name or "utf-8", "replace")
    except (LookupError, UnicodeError):
        raise typer.BadParameter("not an encoding such as utf-8, cp1252 or cp850") from None
    return name


Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_known_encoding, help="Of text files, in place of the detected one."),
]
IdColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of ids.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Language = Annotated[Languages, typer.Option(help="Of the page, and of behaviours and reasons in files of rows.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="Mark the mentions below it as needing review.")]
Device = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="auto (the CPU for a compact model, else the best present), cpu, cuda, cuda:1, mps..."
    ),
]
Host = Annotated[str, typer.Option(help="Any address but loopback needs a token.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
Token = Annotated[str | None, typer.Option(envvar="CODIFICA_TOKEN", help="What clients must send as a bearer token.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Processes that code. By default, up to 4 for a compact model.")
]
Int8 = Annotated[bool, typer.Option("--int8", help="Run a pretrained encoder in int8 (the onnx extra).")]
Scout = Annotated[
    str | None, typer.Option(metavar="MODEL", help="A small model that picks the passages that a large one reads.")
]


def format_of(output: Path | None, formats: type[_Format]) -> _Format:
    suffix = output.suffix.lower().lstrip(".") if output else "txt"
    name = {"txt": "table", "json": "jsonl", "htm": "html"}.get(suffix, suffix)
    if name not in formats.__members__:
        raise CodificaError(f"{output}: the extension names no format; choose one with -f")
    return formats(name)


def local_rules(rules: Path | None, terms: Path | None, model: str, kept: LocalRules = NO_LOCAL_RULES) -> LocalRules:
    """Each file that is given takes the place of its own part of the `kept` rules."""
    from codifica.io.lists.local_rules import read_rules

    local = replace(read_rules(rules), terms=kept.terms) if rules else kept
    if terms is None:
        return local
    from codifica.compact.checkpoint import locate
    from codifica.core.task import Task
    from codifica.io.lists.local_rules import read_terms

    if not (task := locate(model)[1].get("task")):
        raise CodificaError(f"{model}: not a codifica model; its config has no task")
    return replace(local, terms=read_terms(terms, Task.from_dict(task)))


def build_pipeline(options: "PipelineOptions") -> "Pipeline":
    # Loading makes many lasting objects, which the collector would otherwise walk again and again.
    gc.disable()
    try:
        return options.build()
    finally:
        gc.freeze()
        gc.enable()


def hint_at_descriptions(pipeline: "Pipeline") -> None:
    if pipeline.terminology is None and pipeline.task.scheme.official_list:
        logger.info(
            "note: `codifica terminology` downloads the official code lists, which give each code its description"
        )
