"""`codifica link`."""

import json
import sys
from typing import Annotated

import typer

from codifica.cli import options
from codifica.model.errors import CodificaError


def link(
    terms: Annotated[list[str], typer.Argument(help="Bare terms, such as albañil.")],
    model: options.Model = "cantemist",
    terminology: options.TerminologyFile = None,
    linker: options.Linker = None,
    sentence_encoder: options.SentenceEncoder = options.LABSE,
    label: Annotated[str | None, typer.Option(help="The terms' label, for a linker that searches by it.")] = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", min=1, help="Codes for each term.")] = 5,
    as_json: options.Json = False,
) -> None:
    """Give the best codes of bare terms."""
    from codifica.coder import Setup
    from codifica.formats.terminal import print_table

    coder, descriptions = Setup(model, terminology, linker, sentence_encoder).load()
    if label is not None and label not in coder.task.labels:
        raise CodificaError(f"no label {label!r}; choose from {', '.join(coder.task.labels)}")
    for term, codes in zip(terms, coder.link(terms, top_k, [label] * len(terms)), strict=True):
        if descriptions:
            descriptions.describe(codes)
        if as_json:
            print(json.dumps({"term": term, "codes": [code.to_dict() for code in codes]}, ensure_ascii=False))
        else:
            rows = [
                {"code": c.code, "ISCO": c.isco_group, "score": c.score, "description": c.description} for c in codes
            ]
            print_table(rows, sys.stdout, term, "" if rows else "no codes")
