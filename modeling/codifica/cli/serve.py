"""`codifica serve`."""

import logging
from typing import Annotated

import typer

from codifica.cli import options

logger = logging.getLogger(__name__)


def serve(
    model: options.Model = "cantemist",
    host: options.Host = "127.0.0.1",
    port: options.Port = 8000,
    token: options.Token = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="Larger requests get 413.")] = 2_000_000,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests in progress; more get 503.")] = 64,
    terminology: options.TerminologyFile = None,
    language: options.Language = options.Languages.es,
    min_score: options.MinScore = None,
    device: options.Device = "auto",
    int8: options.Int8 = False,
    scout: options.Scout = None,
    rules: options.RulesFile = None,
    terms: options.TermsFile = None,
    document_type: options.DocumentType = None,
) -> None:
    """Serve POST /annotate, and a page to paste a note into."""
    from codifica.batch.options import PipelineOptions
    from codifica.server.app import create_app
    from codifica.server.guard import Limits
    from codifica.server.running import address_of, listen, run

    with listen(host, port, token) as listener:
        chosen = PipelineOptions(
            model,
            terminology,
            device=device,
            int8=int8,
            scout=scout,
            min_score=min_score,
            rules=options.local_rules(rules, terms, model),
            workers=1,
            document_type=document_type,
        )
        pipeline = options.build_pipeline(chosen)
        pipeline.check_finds_mentions()
        options.hint_at_descriptions(pipeline)
        app = create_app(pipeline, Limits(token or None, max_bytes, max_queue), language)
        logger.info(f"serving {pipeline.identity} at {address_of(host, listener)}")
        run(app, listener)
