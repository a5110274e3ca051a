"""The coder's screen: one page that holds its own data, style and script."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codifica.core.record import AFFIRMED, FLAGS, Document, as_document, is_document, scored_items
from codifica.core.schemes import RECORD_COLUMNS, Scheme, infer_scheme
from codifica.core.terminology import Terminology
from codifica.io.code_lists import find_terminology
from codifica.io.language import phrases

_TEMPLATES = Path(__file__).parent / "templates"


def render_page(
    documents: Iterable[Document], scheme: Scheme, terminology: Terminology | None, language: str, served: bool = False
) -> str:
    """A `served` page also has a form, which posts a note to the server that it came from."""
    import jinja2

    data = {
        "records": [document.to_dict() for document in documents],
        "phrases": phrases(language),
        # The script has no rule of its own about codes or assertions. It applies these.
        "affirmedAttributes": AFFIRMED,
        "scheme": {
            "pattern": scheme.pattern.pattern,
            "refinement": scheme.refinement and scheme.refinement.pattern,
            "columns": scheme.columns,
        },
        "recordColumns": RECORD_COLUMNS,
        "flags": FLAGS,
        "descriptions": {code: terms[0] for code, terms in terminology.terms.items() if terms} if terminology else {},
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    # Records are downloaded again, in the order of their fields.
    environment.policies["json.dumps_kwargs"] = {}
    return environment.get_template("page.html").render(
        data=data, language=language, say=data["phrases"], served=served
    )


@dataclass(repr=False)
class View:
    """Shows itself in a notebook. `html` is the whole page."""

    html: str

    def _repr_html_(self) -> str:
        frame = (
            'sandbox="allow-scripts allow-downloads allow-modals allow-forms" style="width:100%;height:640px;border:0"'
        )
        return f'<iframe title="codifica" {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def show(
    documents: Document | Mapping[str, Any] | Iterable[Document | Mapping[str, Any]], language: str = "es"
) -> View:
    """The highlighted view of one document or record, or of several."""
    given: Any = [documents] if is_document(documents) or isinstance(documents, Mapping) else documents
    copies = [Document.from_dict(as_document(document).to_dict()) for document in given]
    scheme = infer_scheme([mention.code for document in copies for mention in document.mentions if mention.code])
    if terminology := find_terminology(None, scheme):
        terminology.describe(item for document in copies for item in scored_items(document))
    return View(render_page(copies, scheme, terminology, language))
