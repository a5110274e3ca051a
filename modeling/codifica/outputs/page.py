"""The coder's screen: one page that holds its own data, style and script."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from codifica.code_lists import find_terminology
from codifica.formats.terminology import Terminology
from codifica.model.document import Document, as_document
from codifica.model.schemes import Scheme, infer_scheme
from codifica.outputs.language import TEMPLATES, phrases


def render_page(
    documents: Iterable[Document], scheme: Scheme, terminology: Terminology | None, language: str, served: bool = False
) -> str:
    """A `served` page also has a form, which posts a note to the server that it came from."""
    data = {
        "records": [document.to_dict() for document in documents],
        "phrases": phrases(language),
        "codePattern": scheme.pattern.pattern,
        "descriptions": {code: terms[0] for code, terms in terminology.terms.items() if terms} if terminology else {},
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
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
    given = [documents] if isinstance(documents, Document | Mapping) else documents
    copies = [Document.from_dict(as_document(document).to_dict()) for document in given]
    scheme = infer_scheme([mention.code for document in copies for mention in document.mentions if mention.code])
    if terminology := find_terminology(None, scheme):
        copies = [terminology.described(document) for document in copies]
    return View(render_page(copies, scheme, terminology, language))
