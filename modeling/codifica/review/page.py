"""The coder's screen: one HTML page that holds its own style, script and notes, and the codes to choose from."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from codifica.compact.checkpoint import BUNDLED, locate
from codifica.core.record import (
    AFFIRMED,
    FLAG_VALUES,
    FLAGS,
    STATUS_FLAGS,
    Document,
    as_document,
    has_referents,
    is_document,
)
from codifica.core.resources import read_resource
from codifica.core.schemes import RECORD_COLUMNS, SCHEMES, infer_scheme
from codifica.core.task import Task, Terminology
from codifica.io.exports.rows import phrases
from codifica.io.lists.terminology import BUNDLED_TERMS, find_terminology, read_terminology
from codifica.registry.checks import check_tables
from codifica.registry.codes import is_among, rules
from codifica.registry.morphology import bundled_terms
from codifica.registry.site_names import site_labels, site_synonyms
from codifica.registry.stage import AGE_CELL, AGE_HEADING, SEX_COLUMNS, SEXES
from codifica.registry.values import fact_types, tumour_fields
from codifica.review.project import certainty, refresh_record, with_decisions

_TEMPLATES = Path(__file__).parent / "templates"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)
_SANDBOX = "allow-scripts allow-downloads allow-modals allow-forms"


def render_page(
    documents: Iterable[Document],
    task: Task,
    terminology: Terminology | None,
    language: str,
    form: Literal["file", "service", "workstation", "patients"] = "file",
    project_id: str | None = None,
) -> str:
    """Return a page's HTML. The service's takes pasted notes, and the workstation's two ask their server for them."""
    import jinja2

    notes = [refresh_record(with_decisions(document), task.scheme, terminology) for document in documents]
    data = {
        "records": [note.to_dict() for note in notes],
        "certainties": [certainty(note) for note in notes],
        "phrases": phrases(language),
        "projectId": project_id,
        "vocabulary": _vocabulary(task, terminology),
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    # Jinja would sort the keys, but a downloaded record must keep the order of its fields.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template("patients.html" if form == "patients" else "page.html")
    script = _join_modules(form, set())
    return template.render(data=data, say=data["phrases"], language=language, form=form, script=script)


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


@cache
def _bundled_tasks() -> list[Task]:
    return [Task.from_dict(locate(name)[1]["task"]) for name in BUNDLED]


def infer_task(documents: Sequence[Document]) -> Task:
    """Infer the task of records that come without their model: a bundled model's if one fits, or else a custom one."""
    mentions = [mention for document in documents for mention in (*document.mentions, *document.rejected)]
    labels = {mention.label for mention in mentions}
    codes = [mention.code for mention in mentions if mention.code]
    models = {(document.model or "").partition("@")[0] for document in documents}
    has_tumours = any(document.tumours is not None for document in documents)
    # A few codes may not show their scheme, but only ESCO's have an ISCO group.
    scheme = SCHEMES["esco"] if any(mention.isco_group for mention in mentions) else infer_scheme(codes)
    for task in _bundled_tasks():
        has_sign_of_task = labels or task.name in models or (has_tumours and task.scheme.codes_tumours)
        if has_sign_of_task and labels <= set(task.labels):
            return task if scheme is task.scheme or not codes else replace(task, scheme=scheme, codes=[])
    attributes = defaultdict(set)
    for mention in mentions:
        for name, value in mention.attributes.items():
            if isinstance(value, str):
                attributes[name].add(value)
    return Task("custom", sorted(labels), scheme, {name: sorted(attributes[name]) for name in sorted(attributes)})


def valid_codes(task: Task, terminology: Terminology | None) -> set[str]:
    """Return the codes that exist, or an empty set if no list says: a model knows only the codes of its corpus."""
    listed = {code for bundled in _bundled_tasks() if bundled.scheme is task.scheme for code in bundled.codes}
    listed.update(terminology.terms if terminology else ())
    # A tumour's morphology is of ICD-O-3.2, which has codes that the shared task's list lacks.
    listed.update(bundled_terms().codes if task.scheme.codes_tumours else ())
    return listed | set(task.codes) if listed else set()


def _vocabulary(task: Task, terminology: Terminology | None) -> dict[str, Any]:
    """Return what the page's script needs to know of the task, as JSON data."""
    scheme, valid = task.scheme, valid_codes(task, terminology)
    lists = [read_terminology(path, scheme) for path in sorted(BUNDLED_TERMS.glob(f"{scheme.name}/*.tsv"))]
    synonyms: dict[str, list[str]] = {}
    preferred = read_resource("review/search.toml")
    usual = preferred["morphologies"] if scheme.codes_tumours else {}
    usual_list = Terminology({code: names.split("|") for code, names in usual.items()}, scheme)
    for code_list in filter(None, (terminology, usual_list, *lists)):
        for term, code in code_list.synonyms():
            known = synonyms.setdefault(code, [])
            if code in valid and term not in known:
                known.append(term)
    return {
        "labels": task.labels,
        "attributes": task.attributes,
        "flags": [flag for flag in FLAGS if flag not in task.attributes],
        "affirmedAttributes": AFFIRMED if has_referents(task.attributes) else dict.fromkeys(STATUS_FLAGS, False),
        "flagValues": FLAG_VALUES,
        "recordColumns": RECORD_COLUMNS,
        "scheme": {
            "name": scheme.name,
            "pattern": scheme.pattern.pattern,
            "refinement": scheme.refinement and scheme.refinement.pattern,
            "prefix": scheme.prefix,
            "columns": scheme.columns,
            "isOfficial": bool(scheme.official_list),
        },
        "isListed": bool(valid),
        "codes": replace(task, codes=sorted(valid or task.codes)).to_dict()["codes"],
        "descriptions": terminology and {code: terms[0] for code, terms in terminology.terms.items() if terms},
        "terms": synonyms,
        "usualCodes": [*usual, *preferred["sites"]],
        "registry": _registry_tables() | {"currentCodes": _current_codes(synonyms)} if scheme.codes_tumours else None,
    }


def _current_codes(codes: Iterable[str]) -> dict[str, str]:
    """Return the ICD-O-3.2 morphology for each of the codes that this edition has made malignant, or has moved."""
    now_malignant, current = read_resource("review/search.toml")["now_malignant"], {}
    for code in codes:
        moved = rules()["moved"].get(code) or rules()["moved"].get(code[:4], "")
        if code[4:] in ("/0", "/1") and is_among(code, now_malignant) and code not in bundled_terms().codes:
            current[code] = f"{code[:4]}/3"
        elif code[4:] == moved[4:]:
            current[code] = moved
    return current


def _registry_tables() -> dict[str, Any]:
    sites = {"labels": site_labels(), "synonyms": site_synonyms()}
    checks = {"checks": check_tables(), "nervous_system": rules()["nervous_system"]}
    checks |= {"ageHeading": AGE_HEADING, "ageCell": AGE_CELL}
    facts = {name: tumour_fields()[name].values for name in fact_types()}
    counts = [name for name, kind in fact_types().items() if kind is int]
    return {"sites": sites, "sexColumns": SEX_COLUMNS, "sexes": SEXES, "facts": facts, "counts": counts, **checks}
