"""The routes of the review workstation. They serve its page alone, and are no public interface.

Whatever names a patient or quotes a note travels in a body, and never in a URL.
"""

import logging
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, StringConstraints
from starlette.background import BackgroundTask

from codifica.batch.writers import Export
from codifica.core.errors import CodificaError
from codifica.io.reading import json_safe
from codifica.registry.codes import is_reportable
from codifica.registry.primaries import Sighting, find_primaries
from codifica.review.decisions import Conflict, decide
from codifica.review.page import render_page
from codifica.review.project import NoSuchNote, Note, Query, StorageError, refreshed
from codifica.review.vocabulary import valid_codes
from codifica.server.guard import Guard, Limits

logger = logging.getLogger(__name__)

#: A tab in the background may report only once a minute.
_PRESENCE_SECONDS = 75
Key = Annotated[int, InPath(ge=0, lt=2**63)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Words = Annotated[str, Field(max_length=1000)]


class Listing(BaseModel):
    search: Words = ""
    states: tuple[Literal["pending", "started", "done"], ...]
    code: Words = ""
    site: Words = ""
    offset: Annotated[int, Field(ge=0, lt=2**62)] = 0
    limit: Annotated[int, Field(ge=0, le=200)] = 50
    tab: Words = ""


class Visit(BaseModel):
    tab: Name
    coder: Name


class Decision(BaseModel):
    revision: int
    record: dict[str, Any]
    action: Name
    coder: Name


class Download(BaseModel):
    format: Literal["jsonl", "csv", "xlsx"]
    done_only: bool = False


class _Presence:
    """Who has which note open. It only warns: the revisions are what keep one coder from overwriting another."""

    def __init__(self) -> None:
        self._tabs: dict[str, tuple[int, str, float]] = {}

    def report(self, key: int, visit: Visit) -> None:
        self._tabs[visit.tab] = key, visit.coder, time.monotonic() + _PRESENCE_SECONDS

    def leave(self, tab: str) -> None:
        self._tabs.pop(tab, None)

    def others(self, key: int, tab: str) -> list[str]:
        now, tabs = time.monotonic(), self._tabs.copy().items()
        return sorted({coder for its, (note, coder, until) in tabs if note == key and its != tab and until > now})


def create_workstation(export: Export, limits: Limits) -> FastAPI:
    project, task, terminology = export.project, export.task, export.terminology
    with project.open() as notes:
        project_id = notes.settings()["id"]
    page = render_page([], task, terminology, export.language, "workstation", project_id)
    valid, presence = valid_codes(task, terminology), _Presence()
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)

    def shown(note: Note, tab: str = "", whole: bool = True) -> dict[str, Any]:
        record = refreshed(note.record, task.scheme, terminology).to_dict() | ({} if whole else {"text": ""})
        return note._asdict() | {"record": record, "others": presence.others(note.key, tab) if tab else []}

    @app.middleware("http")
    async def answer(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        # A tab may outlive its server, and the next one at that port have other notes under the same keys.
        if request.url.path != "/" and request.headers.get("codifica-project") != project_id:
            return JSONResponse({"detail": "this server has another project"}, 412)
        try:
            response = await call_next(request)
        except Conflict as conflict:
            response = JSONResponse(shown(conflict.current), 409)
        except StorageError as error:
            logger.error("%s", error)
            response = JSONResponse({"detail": "the project cannot be read or written"}, 507)
        except CodificaError as error:
            response = JSONResponse({"detail": str(error)}, 404 if isinstance(error, NoSuchNote) else 422)
        except Exception as error:  # its message or traceback could quote a note
            logger.error(f"a request failed with {type(error).__name__}")
            response = JSONResponse({"detail": "the request failed"}, 500)
        response.headers.update({"Cache-Control": "no-store", "X-Frame-Options": "DENY"})
        return response

    app.add_middleware(Guard, limits=limits)

    @app.exception_handler(RequestValidationError)
    async def refuse_without_echo(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": "the request is not one that the page sends"}, 422)

    @app.get("/")
    async def workstation_page() -> HTMLResponse:
        return HTMLResponse(page)

    @app.post("/notes")
    def list_notes(listing: Listing) -> JSONResponse:
        query = Query(json_safe(listing.search), listing.states, listing.code, listing.site)
        with project.open() as notes:
            total, found = notes.find(query, listing.offset, listing.limit)
            progress = notes.progress()
        listed = [shown(note, listing.tab, whole=False) for note in found]
        return JSONResponse({"total": total, "notes": listed, "progress": progress})

    @app.post("/notes/{key}")
    def open_note(key: Key, visit: Visit) -> JSONResponse:
        with project.open() as notes:
            note = notes.get(key)
        presence.report(key, visit)
        return JSONResponse(shown(note, visit.tab))

    @app.post("/leave")
    async def leave(visit: Visit) -> None:
        presence.leave(visit.tab)

    @app.put("/notes/{key}")
    def save_note(key: Key, its: Decision) -> JSONResponse:
        record = json_safe(its.record)
        return JSONResponse(
            shown(decide(project, key, its.revision, record, its.action, its.coder, task.scheme, valid))
        )

    @app.get("/notes/{key}/history")
    def history(key: Key) -> JSONResponse:
        with project.open() as notes:
            versions = notes.versions(notes.get(key))
        return JSONResponse([its._asdict() | {"record": its.record.to_dict() | {"text": ""}} for its in versions])

    @app.get("/notes/{key}/patient")
    def patient(key: Key) -> JSONResponse:
        with project.open() as notes:
            note = notes.get(key)
            reports = notes.of_patient(note.patient) if note.patient else [note]
        # By key, since two reports may share an id.
        sightings = [
            Sighting(str(report.key), report.date, tumour)
            for report in reports
            for tumour in report.record.tumours or ()
            if is_reportable(tumour.morphology, tumour.topography)
        ]
        primaries = find_primaries(note.patient or "", sightings)
        return JSONResponse({"reports": [shown(its, whole=False) for its in reports], "primaries": primaries})

    @app.post("/export")
    def download(wanted: Download) -> FileResponse:
        # Beside the project, where the notes are allowed to be.
        folder = tempfile.TemporaryDirectory(".tmp", f".{project.path.name}.", project.path.parent)
        replace(export, done_only=wanted.done_only).save(wanted.format, path := Path(folder.name, "export"))
        return FileResponse(path, background=BackgroundTask(folder.cleanup))

    return app
