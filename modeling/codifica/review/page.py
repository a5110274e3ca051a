"""The coder's screen: one page that holds its own data, style and script."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from codifica.core.record import Document, as_document, is_document
from codifica.core.task import Task, Terminology
from codifica.io.exports.rows import phrases
from codifica.io.lists.terminology import find_terminology
from codifica.review.project import certainty, refreshed, with_decisions
from codifica.review.vocabulary import task_of, vocabulary

_TEMPLATES = Path(__file__).parent / "templates"


def render_page(
    documents: Iterable[Document],
    task: Task,
    terminology: Terminology | None,
    language: str,
    form: Literal["file", "service", "workstation"] = "file",
    project_id: str | None = None,
) -> str:
    """The service's page takes pasted notes. The workstation's holds none, and asks its server for them."""
    import jinja2

    notes = [refreshed(with_decisions(document), task.scheme, terminology) for document in documents]
    data = {
        "records": [note.to_dict() for note in notes],
        "certainties": [*map(certainty, notes)],
        "phrases": phrases(language),
        "projectId": project_id,
        "vocabulary": vocabulary(task, terminology),
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    # Records are downloaded again, in the order of their fields.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        data=data, language=language, say=data["phrases"], form=form, has_tumours=task.scheme.codes_tumours
    )


@dataclass(repr=False)
class View:
    """Shows itself in a notebook. `html` is the whole page."""

    html: str

    def _repr_html_(self) -> str:
        frame = (
            'sandbox="allow-scripts allow-downloads allow-modals allow-forms" style="width:100%;height:680px;border:0"'
        )
        return f'<iframe title="codifica" {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def show(
    documents: Document | Mapping[str, Any] | Iterable[Document | Mapping[str, Any]], language: str = "es"
) -> View:
    """The highlighted view of one document or record, or of several."""
    given: Any = [documents] if is_document(documents) or isinstance(documents, Mapping) else documents
    copies = [Document.from_dict(as_document(document).to_dict()) for document in given]
    task = task_of(copies)
    return View(render_page(copies, task, find_terminology(None, task.scheme), language))
