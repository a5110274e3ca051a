"""The routes of the review workstation. They serve its page alone, and are no public interface.

Whatever names a patient or quotes a note travels in a body, and never in a URL.
"""

import logging
import tempfile
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, StringConstraints
from starlette.background import BackgroundTask

from codifica.batch.writers import ProjectExport
from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import Document
from codifica.core.schemes import Scheme
from codifica.io.reading import json_safe
from codifica.registry.codes import is_reportable
from codifica.registry.primaries import Sighting, find_primaries
from codifica.registry.site_names import known_sites
from codifica.review.page import render_page
from codifica.review.project import (
    NoSuchNote,
    Note,
    StorageError,
    checked_record,
    refreshed,
    unversioned_fields,
    used_codes,
)
from codifica.review.vocabulary import valid_codes
from codifica.server.guard import Guard, Limits

logger = logging.getLogger(__name__)

#: A tab in the background may report only once a minute.
_PRESENCE_SECONDS = 75
_Key = Annotated[int, InPath(ge=0, lt=2**63)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
_Words = Annotated[str, Field(max_length=1000)]


class _Listing(BaseModel):
    search: _Words = ""
    states: tuple[Literal["pending", "started", "done"], ...]
    code: _Words = ""
    site: _Words = ""
    offset: Annotated[int, Field(ge=0, lt=2**62)] = 0
    limit: Annotated[int, Field(ge=0, le=200)] = 50
    tab: _Words = ""


class _Visit(BaseModel):
    tab: _Name
    coder: _Name


class _Decision(BaseModel):
    #: The version that the coder was looking at, and the whole record as they now want it.
    revision: int
    record: dict[str, Any]
    action: _Name
    coder: _Name


class _Download(BaseModel):
    format: Literal["jsonl", "csv", "xlsx"]
    done_only: bool = False


class _OpenNote(NamedTuple):
    key: int
    coder: str
    expiry: float


def create_workstation(export: ProjectExport, limits: Limits) -> FastAPI:
    """Return the application through which coders list, open, decide and export a project's notes."""
    project, task, terminology = export.project, export.task, export.terminology
    with project.open() as notes:
        project_id = notes.settings()["id"]
    page = render_page([], task, terminology, export.language, "workstation", project_id)
    valid = valid_codes(task, terminology)
    # The note that each tab has open. It only warns: the revisions are what keep one coder from overwriting another.
    open_notes: dict[str, _OpenNote] = {}
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)

    def other_coders(key: int, tab: str) -> list[str]:
        """Return the coders who have a note open in a tab other than this one."""
        visits = [visit for other_tab, visit in open_notes.copy().items() if other_tab != tab]
        return sorted({visit.coder for visit in visits if visit.key == key and visit.expiry > time.monotonic()})

    def to_json(note: Note, tab: str = "", with_text: bool = True) -> dict[str, Any]:
        """Return a note as the page takes it. Given the tab that asks, name the coders who have it open elsewhere."""
        record = refreshed(note.record, task.scheme, terminology).to_dict() | ({} if with_text else {"text": ""})
        return note._asdict() | {"record": record, "others": other_coders(note.key, tab) if tab else []}

    @app.middleware("http")
    async def check_and_answer(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        # A tab may outlive its server, and the next one at that port have other notes under the same keys.
        if request.url.path != "/" and request.headers.get("codifica-project") != project_id:
            return JSONResponse({"detail": "this server has another project"}, 412)
        try:
            response = await call_next(request)
        except StorageError as error:
            logger.error("%s", error)
            response = JSONResponse({"detail": "the project cannot be read or written"}, 507)
        except CodificaError as error:
            response = JSONResponse({"detail": str(error)}, 404 if isinstance(error, NoSuchNote) else 422)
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
    def open_note(key: _Key, visit: _Visit) -> JSONResponse:
        with project.open() as notes:
            note = notes.get(key)
        open_notes[visit.tab] = _OpenNote(key, visit.coder, time.monotonic() + _PRESENCE_SECONDS)
        return JSONResponse(to_json(note, visit.tab))

    @app.post("/leave")
    async def leave(visit: _Visit) -> None:
        open_notes.pop(visit.tab, None)

    @app.put("/notes/{key}")
    def save_decision(key: _Key, decision: _Decision) -> JSONResponse:
        """Store a coder's decision, unless it is unsound or the note has changed since they opened it."""
        with project.open(writes=True) as notes:
            current = notes.get(key)
            fixed = unversioned_fields(current.record) | {"reviewer": decision.coder, "reviewed_at": None}
            decided = checked_record(json_safe(decision.record) | fixed, "the record")
            decided.review = review_state(decided)
            if current.revision != decision.revision:
                # A page sends a decision again if the answer was lost.
                is_repeat = replace(current.record, reviewed_at=None) == decided
                return JSONResponse(to_json(current), 200 if is_repeat else 409)
            _check_new_codes(decided, [version.record for version in notes.versions(current)], task.scheme, valid)
            decided.reviewed_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
            notes.save(key, decided, decision.action)
            saved = notes.get(key)
        return JSONResponse(to_json(saved))

    @app.get("/notes/{key}/history")
    def history(key: _Key) -> JSONResponse:
        with project.open() as notes:
            versions = notes.versions(notes.get(key))
        return JSONResponse([entry._asdict() | {"record": entry.record.to_dict() | {"text": ""}} for entry in versions])

    @app.get("/notes/{key}/patient")
    def patient(key: _Key) -> JSONResponse:
        with project.open() as notes:
            note = notes.get(key)
            reports = notes.for_patient(note.patient) if note.patient else [note]
        # By key, since two reports may share an id.
        sightings = [
            Sighting(str(report.key), report.date, tumour)
            for report in reports
            for tumour in report.record.tumours or ()
            if is_reportable(tumour.morphology, tumour.topography)
        ]
        primaries = find_primaries(note.patient or "", sightings)
        listed = [to_json(report, with_text=False) for report in reports]
        return JSONResponse({"reports": listed, "primaries": primaries})

    @app.post("/export")
    def download(wanted: _Download) -> FileResponse:
        # Beside the project, where the notes are allowed to be.
        folder = tempfile.TemporaryDirectory(".tmp", f".{project.path.name}.", project.path.parent)
        path = Path(folder.name, "export")
        replace(export, done_only=wanted.done_only).save(wanted.format, path)
        return FileResponse(path, background=BackgroundTask(folder.cleanup))

    return app


def _check_new_codes(decided: Document, earlier: list[Document], scheme: Scheme, valid: Collection[str]) -> None:
    """Refuse a code or a site that does not exist. One from an earlier version may stay, though a list lacks it."""

    def codes(record: Document) -> set[tuple[str, str]]:
        alternatives = {("code", other.code) for mention in record.mentions for other in mention.alternatives}
        return used_codes(record) | alternatives

    for kind, code in codes(decided).difference(*map(codes, earlier)):
        is_valid_code = code in valid if valid else scheme.fits(code)
        if not (code in known_sites() if kind == "site" else is_valid_code):
            raise CodificaError(f"the record has a {kind} that does not exist")
