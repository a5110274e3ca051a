"""The options that several commands share: those of the input, of the model and of the output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import BadParameter, Option

from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)


def _check_encoding(name: str | None) -> str | None:
    try:
        b"a".decode(name or "utf-8", "replace")
    except (LookupError, UnicodeError):
        raise BadParameter("not an encoding such as utf-8, cp1252 or cp850") from None
    return name


TextColumns = Annotated[
    list[str] | None, Option(metavar="NAME", help="A table's column of notes. Give it again for each further part.")
]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of ids.")]
GuessedPatientColumn = Annotated[
    str | None, Option(metavar="NAME", help="By default, one named like nhc, or each report's header.")
]
GuessedDateColumn = Annotated[
    str | None, Option(metavar="NAME", help="By default, that of sampling, reception or the report.")
]
JoinRows = Annotated[bool, Option("--join-rows", help="Read successive rows with one id as one note.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", callback=_check_encoding, help="The text files' encoding. By default, detected.")
]
Repair = Annotated[bool, Option(help="Turn RTF, HTML, escapes and garbled accents into plain text.")]

Model = Annotated[
    str, Option("--model", "-m", metavar="MODEL", help="cantemist, meddoprof, a checkpoint folder or a Hub id.")
]
ProjectModel = Annotated[
    str | None, Option("--model", "-m", metavar="MODEL", help="By default, the project's last model, or cantemist.")
]
TerminologyFile = Annotated[
    Path | None, Option("--terminology", metavar="FILE", help="A code list, in place of the stored official one.")
]
RulesFile = Annotated[
    Path | None, Option("--rules", metavar="FILE", help="Your own cues, headings and abbreviations, in TOML.")
]
TermsFile = Annotated[
    Path | None, Option("--terms", metavar="FILE", help="A table of your wordings and codes, which win over the model.")
]
DocumentType = Annotated[
    Literal["report", "case"] | None,
    Option(help="Read every text as a pathology report, or as a case report. By default, as each looks."),
]
Linker = Annotated[
    str | None, Option(metavar="NAME", help="Another linker: heads, semantic, semantic-separate, or a model.")
]
SentenceEncoder = Annotated[str, Option("--sentence-encoder", metavar="NAME", help="The semantic linkers' encoder.")]
MinScore = Annotated[float | None, Option(min=0, max=1, help="Mark the mentions below it as needing review.")]
Workers = Annotated[int | None, Option(min=1, help="Processes that code. By default, up to 4 for a compact model.")]
Device = Annotated[
    str, Option(metavar="NAME", help="auto (CPU for a compact model, else the best present), cpu, cuda, cuda:1, mps...")
]
Int8 = Annotated[bool, Option("--int8", help="Run a pretrained encoder in int8 (the onnx extra).")]
Scout = Annotated[
    str | None, Option(metavar="MODEL", help="A small model that picks the passages that a large one reads.")
]

FORMAT = Option("--format", "-f", help="By default, the format that -o's extension names.")
Resume = Annotated[bool, Option("--resume", help="Go on with a run that was stopped.")]
MaxCharacters = Annotated[int, Option(min=1, help="Longer notes are refused.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Language = Annotated[
    Literal["es", "en"], Option(help="The language of the page, and of behaviours and reasons in files of rows.")
]


def infer_format(output: Path | None, formats: Any) -> str:
    """Return the format that the output's extension names, among those of the `Literal` type `formats`."""
    suffix = output.suffix.lower().lstrip(".") if output else "txt"
    name = {"txt": "table", "json": "jsonl", "htm": "html"}.get(suffix, suffix)
    if name not in get_args(formats):
        raise CodificaError(f"{output}: the extension names no format; choose one with -f")
    return name


@contextmanager
def offering_resume(can_resume: bool) -> Iterator[None]:
    """Say how to go on, if Ctrl-C stops the block."""
    try:
        yield
    except KeyboardInterrupt:
        logger.info("stopped; --resume goes on from here" if can_resume else "stopped")
        raise
