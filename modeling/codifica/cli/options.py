"""What several commands share."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from codifica.locating import locate
from codifica.messages import say

if TYPE_CHECKING:
    from codifica.batch.coder import Coder, Setup


class Languages(StrEnum):
    es = "es"
    en = "en"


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
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Language = Annotated[Languages, typer.Option(help="Of the page, and of behaviours in words.")]
MinScore = Annotated[float | None, typer.Option(min=0, max=1, help="Mark the mentions below it as needing review.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:1, mps...")]
Int8 = Annotated[bool, typer.Option("--int8", help="Run a pretrained encoder in int8 (the onnx extra).")]
Scout = Annotated[
    str | None, typer.Option(metavar="MODEL", help="A small model that picks the passages that a large one reads.")
]


def load_coder(setup: "Setup") -> "Coder":
    # A wrong name is reported before the seconds that torch takes to import.
    locate(setup.model)
    from codifica.batch.coder import Coder

    # The imports make a million lasting objects, which the collector would otherwise walk again and again.
    gc.disable()
    try:
        return Coder(setup)
    finally:
        gc.freeze()
        gc.enable()


def hint_at_descriptions(coder: "Coder") -> None:
    from codifica.code_lists import OFFICIAL_LISTS

    if coder.terminology is None and coder.model.task.scheme.name in OFFICIAL_LISTS:
        say("note: `codifica terminology` downloads the official code lists, which give each code its description")
