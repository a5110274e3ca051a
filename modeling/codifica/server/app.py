"""The routes."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from types import GenericAlias
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from codifica import __version__
from codifica.core.record import Document
from codifica.io.json_schema import record_model
from codifica.io.values import json_safe
from codifica.pipeline.pipeline import Pipeline
from codifica.review.page import render_page
from codifica.server.guard import Guard, Limits

logger = logging.getLogger(__name__)

_MOST_TEXTS = 10_000
_USAGE = f'send JSON: {{"text": "..."}} with an optional "id", or {{"texts": ["...", ...]}} with at most {_MOST_TEXTS}'


class OneText(BaseModel):
    model_config = ConfigDict(extra="forbid")
    text: str
    id: str = ""


class ManyTexts(BaseModel):
    model_config = ConfigDict(extra="forbid")
    texts: Annotated[list[str], Field(max_length=_MOST_TEXTS)]


def create_app(pipeline: Pipeline, limits: Limits, language: str) -> FastAPI:
    # The interactive documentation pages would fetch their scripts from outside.
    app = FastAPI(title="codifica", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, limits=limits)
    # The model already uses every core, and one thread keeps the requests in order.
    model_thread = ThreadPoolExecutor(1)
    page = render_page([], pipeline.task.scheme, pipeline.terminology, language, served=True)
    identity = str(pipeline.identity)
    record = record_model()
    # The guard checks the token. This only puts it in the OpenAPI description.
    security = [Depends(HTTPBearer(auto_error=False))] if limits.token else []

    @app.exception_handler(RequestValidationError)
    async def refuse_without_echo(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": _USAGE}, 422)

    @app.post("/annotate", response_model=record | GenericAlias(list, record), dependencies=security)
    async def annotate(body: OneText | ManyTexts) -> Any:
        """One text gives its record. Many give a list of records, in order, with their positions as ids."""
        given = [(body.id, body.text)] if isinstance(body, OneText) else enumerate(body.texts)
        notes = [Document(json_safe(str(name)), json_safe(text)) for name, text in given]
        try:
            documents = await asyncio.wrap_future(model_thread.submit(lambda: list(pipeline.annotate(notes))))
        except Exception as error:  # its message or traceback could quote the note
            logger.error(f"a request failed with {type(error).__name__}")
            return JSONResponse({"detail": "the model failed on this request"}, 500)
        records = [document.to_dict() for document in documents]
        return JSONResponse(records[0] if isinstance(body, OneText) else records, headers={"Cache-Control": "no-store"})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": identity}

    @app.get("/", include_in_schema=False)
    async def paste_page() -> HTMLResponse:
        return HTMLResponse(page)

    return app
