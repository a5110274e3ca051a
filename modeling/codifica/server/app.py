"""The routes of the HTTP service, which `codifica serve` runs."""

import asyncio
import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from threading import Event
from types import GenericAlias
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from codifica.core import __version__
from codifica.core.record import Document
from codifica.io.reading import json_safe
from codifica.io.tables.jsonl import record_model
from codifica.pipeline.pipeline import Pipeline
from codifica.review.page import render_page
from codifica.server.guard import Guard, Limits

logger = logging.getLogger(__name__)

_MOST_TEXTS = 10_000
_USAGE = f'send JSON: {{"text": "..."}} with an optional "id", or {{"texts": ["...", ...]}} with at most {_MOST_TEXTS}'


class OneText(BaseModel, extra="forbid"):
    """A request to code one note."""

    text: str
    id: str = ""


class ManyTexts(BaseModel, extra="forbid"):
    """A request to code several notes."""

    texts: Annotated[list[str], Field(max_length=_MOST_TEXTS)]


def _explain_bad_body(error: RequestValidationError) -> str:
    """Say what is wrong with a request's body without quoting any of it. Even a key may be a note."""
    body, first = error.body, error.errors()[0]
    if first["type"] == "json_invalid":
        return f"the body is not valid JSON at character {first['loc'][-1]}"
    if isinstance(body, bytes):
        return "the Content-Type is not application/json"
    if not isinstance(body, dict):
        return "the body is not a JSON object"
    if ("text" in body) == ("texts" in body):
        return 'the body must have either "text" or "texts"'
    form = OneText if "text" in body else ManyTexts
    first = next((fault for fault in error.errors() if form.__name__ in fault["loc"]), first)
    if first["type"] == "extra_forbidden":
        return f"the body has a field other than {' and '.join(map(json.dumps, form.model_fields))}"
    return f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg'].lower()}"


async def _unless_abandoned(request: Request, work: Future[list[Document]], abandoned: Event) -> list[Document]:
    """Wait for the work's result. If the client goes first, the work leaves the queue or stops at its next batch."""
    result: asyncio.Future[Any] = asyncio.wrap_future(work)
    gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, gone], return_when=asyncio.FIRST_COMPLETED)
        return result.result() if result.done() else []
    finally:
        abandoned.set()
        result.cancel()
        gone.cancel()


def create_app(pipeline: Pipeline, limits: Limits, language: str) -> FastAPI:
    """Return the service: `POST /annotate`, `GET /health`, and a page to paste a note into."""
    # The interactive documentation pages would fetch their scripts from outside.
    app = FastAPI(title="codifica", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, limits=limits)
    # The model already uses every core, and one thread keeps the requests in order.
    model_thread = ThreadPoolExecutor(1)
    page = render_page([], pipeline.task, pipeline.terminology, language, "service")
    record = record_model()
    # The guard checks the token. This only puts it in the OpenAPI description.
    security = [Depends(HTTPBearer(auto_error=False))]

    @app.exception_handler(RequestValidationError)
    async def refuse_without_echo(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": f"{_explain_bad_body(error)}; {_USAGE}"}, 422)

    @app.exception_handler(400)
    async def explain_unparsed(request: Request, error: Exception) -> JSONResponse:
        cause = "is not in UTF-8" if isinstance(error.__cause__, UnicodeError) else "cannot be parsed as JSON"
        return JSONResponse({"detail": f"the body {cause}; {_USAGE}"}, 400)

    @app.post("/annotate", response_model=record | GenericAlias(list, record), dependencies=security)
    async def annotate(body: OneText | ManyTexts, request: Request) -> Any:
        """One text gives its record. Many give a list of records, in order, with their positions as ids."""
        given = [(body.id, body.text)] if isinstance(body, OneText) else enumerate(body.texts)
        notes = [Document(json_safe(str(name)), json_safe(text)) for name, text in given]
        abandoned = Event()
        wanted = takewhile(lambda _: not abandoned.is_set(), notes)
        try:
            work = model_thread.submit(lambda: list(pipeline.annotate(wanted)))
            documents = await _unless_abandoned(request, work, abandoned)
        except Exception as error:  # the message or traceback could quote the note
            logger.error(f"a request failed with {type(error).__name__}")
            return JSONResponse({"detail": "the model failed on this request"}, 500)
        if len(documents) < len(notes):
            return JSONResponse({"detail": "the client went away"}, 499)
        records = [document.to_dict() for document in documents]
        return JSONResponse(records[0] if isinstance(body, OneText) else records, headers={"Cache-Control": "no-store"})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": str(pipeline.identity)}

    @app.get("/", include_in_schema=False)
    async def paste_page() -> HTMLResponse:
        return HTMLResponse(page)

    return app
