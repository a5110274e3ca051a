"""`codifica link` and `terminology`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.locating import SENTENCE_ENCODER
from codifica.messages import say
from codifica.model.errors import CodificaError


def link(
    terms: Annotated[list[str], typer.Argument(help="Bare terms, such as albañil.")],
    model: options.Model = "cantemist",
    terminology: options.TerminologyFile = None,
    linker: options.Linker = None,
    sentence_encoder: options.SentenceEncoder = SENTENCE_ENCODER,
    label: Annotated[str | None, typer.Option(help="The terms' label, for a linker that searches by it.")] = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", min=1, help="Codes for each term.")] = 5,
    as_json: options.Json = False,
) -> None:
    """Give the best codes of bare terms."""
    from codifica.batch.coder import Setup
    from codifica.outputs.terminal import print_table

    coder = options.load_coder(Setup(model, terminology, linker, sentence_encoder))
    if label is not None and label not in coder.model.task.labels:
        raise CodificaError(f"no label {label!r}; choose from {', '.join(coder.model.task.labels)}")
    for term, codes in zip(terms, coder.model.link(terms, top_k, [label] * len(terms)), strict=True):
        if coder.terminology:
            coder.terminology.describe(codes)
        if as_json:
            print(json.dumps({"term": term, "codes": [code.to_dict() for code in codes]}, ensure_ascii=False))
        else:
            rows = [
                {"code": c.code, "ISCO": c.isco_group, "score": c.score, "description": c.description} for c in codes
            ]
            print_table(rows, sys.stdout, term, "" if rows else "no codes")
    options.hint_at_descriptions(coder)


def terminology(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Lists to store instead, on a machine with no network.")
    ] = None,
) -> None:
    """Download the official code lists, for descriptions from then on."""
    from codifica.code_lists import OFFICIAL_LISTS, download_list, store_list

    for path in map(store_list, files) if files else map(download_list, OFFICIAL_LISTS):
        say(f"stored {path}")
