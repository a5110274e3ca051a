"""The routes of the review workstation. They serve its pages alone, and are no public interface.

Whatever names a patient or quotes a note travels in a body, and never in a URL.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from codifica.batch.writers import Writer
from codifica.core.errors import CodificaError
from codifica.io.reading import json_safe
from codifica.register.register import NoSuchPatient
from codifica.registry.site_names import known_sites
from codifica.review.page import render_page, valid_codes
from codifica.review.project import NoSuchNote, Note, Project, StorageError, refresh_record
from codifica.server.downloads import file_response
from codifica.server.guard import PUBLIC_PATHS, Guard, Limits
from codifica.server.patients import add_patient_routes
from codifica.server.presence import Name, Presence, Visit

logger = logging.getLogger(__name__)

_Key = Annotated[int, InPath(ge=0, lt=2**63)]
_Words = Annotated[str, Field(max_length=1000)]
_DownloadFormat = Annotated[Literal["jsonl", "csv", "xlsx"], Body()]


class _Listing(BaseModel):
    search: _Words = ""
    states: tuple[Literal["pending", "started", "done"], ...]
    code: _Words = ""
    site: _Words = ""
    offset: Annotated[int, Field(ge=0, lt=2**62)] = 0
    limit: Annotated[int, Field(ge=0, le=200)] = 50
    tab: _Words = ""


class _Decision(BaseModel):
    #: The version that the coder was looking at, and the whole record as they now want it.
    revision: int
    record: dict[str, Any]
    action: Name
    coder: Name


def create_workstation(project: Project, writer: Writer, limits: Limits) -> FastAPI:
    """Return the application through which coders list, open, decide and export a project's notes."""
    task, terminology = writer.task, writer.terminology
    with project.open() as notes:
        project_id = notes.settings()["id"]
    page = render_page([], task, terminology, writer.language, "workstation", project_id)
    valid = valid_codes(task, terminology)
    presence = Presence()
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)

    def code_exists(kind: str, code: str) -> bool:
        if kind == "site":
            return code in known_sites()
        return code in valid if valid else task.scheme.fits(code)

    def to_json(note: Note, tab: str = "", with_text: bool = True) -> dict[str, Any]:
        """Return a note as the page takes it. Given the tab that asks, name the coders who have it open elsewhere."""
        record = refresh_record(note.record, task.scheme, terminology).to_dict() | ({} if with_text else {"text": ""})
        return note._asdict() | {"record": record, "others": presence.other_coders(note.key, tab) if tab else []}

    @app.middleware("http")
    async def check_and_answer(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        # A tab may outlive its server, and the next one at that port have other notes under the same keys.
        if request.url.path not in PUBLIC_PATHS and request.headers.get("codifica-project") != project_id:
            return JSONResponse({"detail": "this server has another project"}, 412)
        try:
            response = await call_next(request)
        except StorageError as error:
            logger.error("%s", error)
            response = JSONResponse({"detail": "the project cannot be read or written"}, 507)
        except CodificaError as error:
            is_gone = isinstance(error, NoSuchNote | NoSuchPatient)
            response = JSONResponse({"detail": str(error)}, 404 if is_gone else 422)
        except Exception as error:  # the message or traceback could quote a note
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
    def list_notes(listing: _Listing) -> JSONResponse:
        search = json_safe(listing.search).strip()
        with project.open() as notes:
            total, hits = notes.find(search, listing.states, listing.code, listing.site, listing.offset, listing.limit)
            progress = notes.progress()
        listed = [to_json(note, listing.tab, with_text=False) for note in hits]
        return JSONResponse({"total": total, "notes": listed, "progress": progress})

    @app.post("/notes/{key}")
    def open_note(key: _Key, visit: Visit) -> JSONResponse:
        with project.open() as notes:
            note = notes.get(key)
        presence.enter(key, visit)
        return JSONResponse(to_json(note, visit.tab))

    @app.post("/leave")
    async def leave(visit: Visit) -> None:
        presence.leave(visit)

    @app.put("/notes/{key}")
    def save_decision(key: _Key, decision: _Decision) -> JSONResponse:
        wanted = json_safe(decision.record) | {"reviewer": decision.coder}
        with project.open(writes=True) as notes:
            is_stored = notes.decide(key, decision.revision, wanted, decision.action, code_exists)
            current = notes.get(key)
        return JSONResponse(to_json(current), 200 if is_stored else 409)

    @app.get("/notes/{key}/history")
    def history(key: _Key) -> JSONResponse:
        with project.open() as notes:
            versions = notes.versions(notes.get(key))
        return JSONResponse([entry._asdict() | {"record": entry.record.to_dict() | {"text": ""}} for entry in versions])

    @app.post("/export")
    def download(format: _DownloadFormat, done_only: Annotated[bool, Body()] = False) -> FileResponse:
        exporter = replace(writer, format=format)
        return file_response(project, lambda path: exporter.save_project(project, path, done_only))

    if task.scheme.codes_tumours:
        page_of_patients = render_page([], task, terminology, writer.language, "patients", project_id)

        @app.get("/patients")
        async def patients_page() -> HTMLResponse:
            return HTMLResponse(page_of_patients)

        add_patient_routes(app, project, writer.language, presence, code_exists)

    return app
