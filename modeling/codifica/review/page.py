"""The coder's screen: one HTML page that holds its own data, style and script."""

import html
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from codifica.core.record import Document, as_document, is_document
from codifica.core.task import Task, Terminology
from codifica.io.exports.rows import phrases
from codifica.io.lists.terminology import find_terminology
from codifica.review.project import certainty, refresh_record, with_decisions
from codifica.review.vocabulary import infer_task, vocabulary

_TEMPLATES = Path(__file__).parent / "templates"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)
_SANDBOX = "allow-scripts allow-downloads allow-modals allow-forms"


def render_page(
    documents: Iterable[Document],
    task: Task,
    terminology: Terminology | None,
    language: str,
    form: Literal["file", "service", "workstation"] = "file",
    project_id: str | None = None,
) -> str:
    """Return the page's HTML. The service's page takes pasted notes, and the workstation's asks its server for them."""
    import jinja2

    notes = [refresh_record(with_decisions(document), task.scheme, terminology) for document in documents]
    data = {
        "records": [note.to_dict() for note in notes],
        "certainties": [certainty(note) for note in notes],
        "phrases": phrases(language),
        "projectId": project_id,
        "vocabulary": vocabulary(task, terminology),
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    # Jinja would sort the keys, but a downloaded record must keep the order of its fields.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template("page.html")
    return template.render(data=data, language=language, form=form, script=_join_modules(form, set()))


def _join_modules(name: str, joined: set[str]) -> str:
    """Return a JavaScript module preceded by all that it imports, since a page at file:// may import no file."""
    joined.add(name)
    source = (_TEMPLATES / f"{name}.js").read_text(encoding="utf-8")
    imported = [_join_modules(other, joined) for other in _IMPORT.findall(source) if other not in joined]
    return "".join(imported) + _IMPORT.sub("", source)


@dataclass(repr=False)
class View:
    """A page that shows itself in a notebook. `html` is the whole page."""

    html: str

    def _repr_html_(self) -> str:
        frame = f'title="codifica" sandbox="{_SANDBOX}" style="width:100%;height:680px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def show(
    documents: Document | Mapping[str, Any] | Iterable[Document | Mapping[str, Any]], language: str = "es"
) -> View:
    """Return the highlighted view of one document or record, or of several."""
    given: Any = [documents] if is_document(documents) or isinstance(documents, Mapping) else documents
    copies = [Document.from_dict(as_document(document).to_dict()) for document in given]
    task = infer_task(copies)
    return View(render_page(copies, task, find_terminology(None, task.scheme), language))
