"""The routes of the workstation's page of patients. They serve that page alone, and are no public interface.

Whatever names a patient travels in a body, and never in a URL.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, Field

from codifica.core.errors import CodificaError
from codifica.io.exports.primaries import write_primaries
from codifica.io.reading import json_safe
from codifica.register.register import Register
from codifica.review.project import Project
from codifica.server.downloads import file_response
from codifica.server.presence import Name, Presence, Visit

#: The standard normal quantile of a two-sided 95% interval.
_Z = 1.959964
_CODE_KINDS = {"topography": "site", "morphology": "code"}
_Number = Annotated[int, Field(ge=0, lt=2**62)]
_Words = Annotated[str, Field(max_length=1000)]


class _Listing(BaseModel):
    kind: Literal["queue", "all"]
    search: _Words = ""
    offset: _Number = 0
    limit: Annotated[int, Field(ge=0, le=200)] = 50
    tab: _Words = ""


class _Opening(Visit):
    #: The patient's key, or else the key of one of their notes.
    key: _Words = ""
    note: _Number = 0


class _Decision(Visit):
    key: _Words
    #: The state of the patient that the coder was looking at.
    revision: _Number
    decision: dict[str, Any]


class _Export(BaseModel):
    format: Literal["csv", "xlsx", "jsonl", "canreg", "encr", "fhir"]
    changed_only: bool = False
    coder: Name


def wilson_interval(right: int, checked: int) -> tuple[float, float] | None:
    """Return Wilson's 95% interval for the share of rows that are right, or None if none was checked."""
    if not checked:
        return None
    centre, margin = right + _Z**2 / 2, _Z * math.sqrt(right * (checked - right) / checked + _Z**2 / 4)
    return (centre - margin) / (checked + _Z**2), (centre + margin) / (checked + _Z**2)


def add_patient_routes(
    app: FastAPI, project: Project, language: str, presence: Presence, code_exists: Callable[[str, str], bool]
) -> None:
    """Add the routes through which coders list patients, decide on their primaries, and export them."""

    def visit_patient(register: Register, key: str, visit: Visit) -> dict[str, Any]:
        """Return a patient, or the one whom they were merged into, and note that a tab has them open."""
        key = register.owner(key)
        patient = register.patient(key)
        presence.enter(key, visit)
        return patient | {"others": presence.other_coders(key, visit.tab)}

    def check_codes(fields: object) -> None:
        for field, kind in _CODE_KINDS.items():
            if isinstance(fields, dict) and field in fields and not code_exists(kind, str(fields[field])):
                raise CodificaError(f"the decision has a {kind} that does not exist")

    @app.post("/register/queue")
    def list_patients(listing: _Listing) -> JSONResponse:
        search = json_safe(listing.search).strip()
        with project.open() as notes:
            reports = notes.keys_with_id(search)
            total, entries = notes.register.queue(listing.kind, search, listing.offset, listing.limit, reports)
            counts = notes.register.accuracy()
        patients = [entry | {"others": presence.other_coders(entry["key"], listing.tab)} for entry in entries]
        accuracy = counts | {"interval": wilson_interval(counts["right"], counts["checked"])}
        return JSONResponse({"total": total, "patients": patients, "accuracy": accuracy})

    @app.post("/register/patient")
    def open_patient(opening: _Opening) -> JSONResponse:
        with project.open() as notes:
            key = opening.key or notes.register.key_of_note(opening.note)
            return JSONResponse(visit_patient(notes.register, key, opening))

    @app.post("/register/text")
    def report_text(note: Annotated[_Number, Body(embed=True)]) -> JSONResponse:
        with project.open() as notes:
            return JSONResponse(notes.get(note).record.text)

    @app.post("/register/decision")
    def save_decision(request: _Decision) -> JSONResponse:
        decision = json_safe(request.decision)
        check_codes(decision.get("fields"))
        with project.open(writes=True) as notes:
            is_stored = notes.register.decide(request.key, request.revision, decision, request.coder)
            patient = visit_patient(notes.register, request.key, request)
        return JSONResponse({"stored": is_stored, "patient": patient})

    @app.post("/register/export")
    def export_primaries(export: _Export) -> FileResponse:
        def write(path: Path) -> None:
            with (
                project.open(writes=True) as notes,
                notes.register.exporting(export.coder, export.changed_only) as rows,
            ):
                write_primaries(rows, export.format, path, language)

        return file_response(project, write)
