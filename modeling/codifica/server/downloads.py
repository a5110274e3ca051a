"""Answering a request with a file that is written for it."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from codifica.review.project import Project


def file_response(project: Project, write: Callable[[Path], None]) -> FileResponse:
    """Return a response with the file that `write` makes, which is deleted once it is sent."""
    # Beside the project, where the notes are allowed to be.
    folder = tempfile.TemporaryDirectory(".tmp", f".{project.path.name}.", project.path.parent)
    path = Path(folder.name, "export")
    write(path)
    return FileResponse(path, background=BackgroundTask(folder.cleanup))
