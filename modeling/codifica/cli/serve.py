"""`codifica serve`."""

import logging
from typing import Annotated

import typer

from codifica.cli import options
from codifica.core.extras import require

logger = logging.getLogger(__name__)


def serve(
    model: options.Model = "cantemist",
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="CODIFICA_TOKEN", help="What clients must send as a bearer token.")
    ] = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="Larger requests get 413.")] = 2_000_000,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests in progress; more get 503.")] = 64,
    terminology: options.TerminologyFile = None,
    language: options.Language = options.Languages.es,
    min_score: options.MinScore = None,
    device: options.Device = "auto",
    int8: options.Int8 = False,
    scout: options.Scout = None,
    rules: options.RulesFile = None,
) -> None:
    """Serve POST /annotate, and a page to paste a note into."""
    require("fastapi", "serve")
    uvicorn = require("uvicorn", "serve")
    from codifica.batch.options import PipelineOptions
    from codifica.server.app import create_app
    from codifica.server.guard import Limits, listen

    with listen(host, port, token) as listener:
        chosen = PipelineOptions(
            model,
            terminology,
            device=device,
            int8=int8,
            scout=scout,
            min_score=min_score,
            rules=options.local_rules(rules),
        )
        pipeline = options.build_pipeline(chosen)
        pipeline.check_finds_mentions()
        options.hint_at_descriptions(pipeline)
        app = create_app(pipeline, Limits(token or None, max_bytes, max_queue), language)
        shown_host = f"[{host}]" if ":" in host else host
        logger.info(f"serving {pipeline.identity} at http://{shown_host}:{listener.getsockname()[1]}")
        # No access log: a client may put a note in a URL.
        uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])
