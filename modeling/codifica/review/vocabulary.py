"""The labels and codes that a coder may choose from, and the rules that the page applies to them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from codifica.compact.checkpoint import BUNDLED, locate
from codifica.core.record import AFFIRMED, FLAG_VALUES, FLAGS, STATUS_FLAGS, Document, has_referents
from codifica.core.schemes import RECORD_COLUMNS, SCHEMES, infer_scheme
from codifica.core.task import Task, Terminology
from codifica.io.lists.terminology import BUNDLED_TERMS, read_terminology
from codifica.registry.codes import rules
from codifica.registry.confidence import SEX_COLUMNS, SEXES
from codifica.registry.morphology import bundled_terms
from codifica.registry.site_names import site_labels, site_synonyms
from codifica.registry.values import fact_types, tumour_fields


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


def vocabulary(task: Task, terminology: Terminology | None) -> dict[str, Any]:
    """Return what the page's script needs to know of the task, as JSON data."""
    scheme, valid = task.scheme, valid_codes(task, terminology)
    lists = [read_terminology(path, scheme) for path in sorted(BUNDLED_TERMS.glob(f"{scheme.name}/*.tsv"))]
    synonyms: dict[str, list[str]] = {}
    for code_list in filter(None, (terminology, *lists)):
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
        "registry": _registry_tables() if scheme.codes_tumours else None,
    }


def _registry_tables() -> dict[str, Any]:
    sites = {"labels": site_labels(), "synonyms": site_synonyms()}
    checks = {name: rules()[name] for name in ("checks", "nervous_system")}
    facts = {name: tumour_fields()[name].values for name in fact_types()}
    counts = [name for name, kind in fact_types().items() if kind is int]
    return {"sites": sites, "sexColumns": SEX_COLUMNS, "sexes": SEXES, "facts": facts, "counts": counts, **checks}
