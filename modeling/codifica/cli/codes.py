"""`codifica link` and `terminology`."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.compact.checkpoint import SENTENCE_ENCODER
from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)


def link(
    terms: Annotated[list[str], typer.Argument(help="Bare terms, such as albañil.")],
    model: options.Model = "cantemist",
    terminology: options.TerminologyFile = None,
    linker: options.Linker = None,
    sentence_encoder: options.SentenceEncoder = SENTENCE_ENCODER,
    label: Annotated[str | None, typer.Option(help="The terms' label, for a linker that searches by it.")] = None,
    top_k: Annotated[int, typer.Option("--top-k", "-k", min=1, help="Codes for each term.")] = 5,
    as_json: options.Json = False,
    terms_file: options.TermsFile = None,
) -> None:
    """Give the best codes of bare terms."""
    from codifica.batch.options import PipelineOptions
    from codifica.io.exports.terminal import print_table, scheme_cells

    rules = options.local_rules(None, terms_file, model)
    pipeline = options.build_pipeline(PipelineOptions(model, terminology, linker, sentence_encoder, rules=rules))
    if label is not None and label not in pipeline.task.labels:
        raise CodificaError(f"no label {label!r}; choose from {', '.join(pipeline.task.labels)}")
    for term, codes in zip(terms, pipeline.link(terms, top_k, [label] * len(terms)), strict=True):
        if as_json:
            print(json.dumps({"term": term, "codes": [code.to_dict() for code in codes]}, ensure_ascii=False))
        else:
            rows = [{"code": c.code, **scheme_cells(c), "score": c.score, "description": c.description} for c in codes]
            print_table(rows, sys.stdout, term, "" if rows else "no codes")
    options.hint_at_descriptions(pipeline)


def terminology(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Lists to store instead, on a machine with no network.")
    ] = None,
) -> None:
    """Download the code lists, which give codes descriptions."""
    from codifica.io.lists.terminology import OFFICIAL_LISTS, download_list, store_list

    for path in map(store_list, files) if files else map(download_list, OFFICIAL_LISTS):
        logger.info(f"stored {path}")
