"""The command that codes bare terms, `link`: a few on the command line, or a table of them."""

import json
import logging
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from codifica.cli import options
from codifica.compact.checkpoint import SENTENCE_ENCODER
from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)

_TableFormat = Literal["table", "jsonl", "csv", "xlsx", "parquet"]


def link(
    terms: Annotated[list[str] | None, Argument(help="Bare terms, such as albañil.")] = None,
    table: Annotated[
        Path | None, Option("--input", metavar="TABLE", help="A table with a term in each row, such as a survey.")
    ] = None,
    text_column: Annotated[str | None, Option(metavar="NAME", help="The table's column of terms.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A file for the coded table.")] = None,
    given_format: Annotated[_TableFormat | None, options.FORMAT] = None,
    model: options.Model = "cantemist",
    terminology: options.TerminologyFile = None,
    linker: options.Linker = None,
    encoder: options.SentenceEncoder = SENTENCE_ENCODER,
    label: Annotated[str | None, Option(help="The terms' label, for a linker that searches by it.")] = None,
    top_k: Annotated[int, Option("--top-k", "-k", min=1, help="Codes for each term.")] = 5,
    as_json: options.Json = False,
    terms_file: options.TermsFile = None,
    min_score: Annotated[float | None, Option(min=0, max=1, help="A row that scores less needs review.")] = None,
    encoding: options.Encoding = None,
    language: options.Language = "es",
    overwrite: options.Overwrite = False,
) -> None:
    """Give the best codes of bare terms, or code each row of a table of them."""
    from codifica.batch.destination import Destination
    from codifica.batch.link import CodedTable
    from codifica.batch.options import PipelineOptions, build_pipeline, hint_at_descriptions, read_local_rules
    from codifica.io.exports.terminal import print_table, scheme_cells
    from codifica.io.tables.term_table import TermTable
    from codifica.pipeline.term_coder import TermCoder

    if bool(terms) == bool(table):
        raise CodificaError("give either some terms, or a table of them with --input")
    if terms and (text_column or output or given_format or encoding or min_score is not None):
        raise CodificaError("--text-column, -o, -f, --encoding and --min-score are for a table; give it with --input")
    format = given_format or ("jsonl" if as_json else options.infer_format(output, _TableFormat))
    if output is None and format in ("xlsx", "parquet"):
        raise CodificaError(f"-f {format} needs an output; name it with -o")
    with Destination(output, format, overwrite).claimed([], table, terms_file) if output else nullcontext():
        rules = read_local_rules(model, None, terms_file)
        pipeline = build_pipeline(PipelineOptions(model, terminology, rules, linker=linker, sentence_encoder=encoder))
        if label is not None and label not in pipeline.task.labels:
            raise CodificaError(f"no label {label!r}; choose from {', '.join(pipeline.task.labels)}")
        if table:
            coded = CodedTable(TermTable(table, text_column, encoding), TermCoder(pipeline, min_score, top_k, label))
            coded.write(output, format, language)
            logger.info(f"{coded.account()}{f'. Written to {output}' if output else ''}")
    for term, codes in zip(terms or (), pipeline.link(terms or (), top_k, [label] * len(terms or ())), strict=True):
        if as_json:
            print(json.dumps({"term": term, "codes": [code.to_dict() for code in codes]}, ensure_ascii=False))
        else:
            rows = [{"code": c.code, **scheme_cells(c), "score": c.score, "description": c.description} for c in codes]
            print_table(rows, sys.stdout, term, "" if rows else "no codes")
    hint_at_descriptions(pipeline)
