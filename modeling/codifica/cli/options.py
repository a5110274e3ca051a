"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[
    str, typer.Option("--model", "-m", metavar="MODEL", help="cantemist, meddoprof, a checkpoint folder or a Hub id.")
]
TerminologyFile = Annotated[
    Path | None, typer.Option("--terminology", metavar="FILE", help="A list of valid codes with their descriptions.")
]
Linker = Annotated[
    str | None,
    typer.Option(
        "--linker",
        metavar="LINKER",
        help="In place of the model's own: heads, semantic, semantic-separate, or another model or linker.",
    ),
]
SentenceEncoder = Annotated[
    str, typer.Option("--sentence-encoder", metavar="NAME", help="The encoder of the semantic linkers.")
]
LABSE = "sentence-transformers/LaBSE"
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
