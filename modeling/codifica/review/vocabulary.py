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
from codifica.io.lists.terminology import OWN_TERMS, read_terminology
from codifica.registry.checks import SEX_COLUMNS, SEXES
from codifica.registry.codes import rules
from codifica.registry.morphology import bundled_terms
from codifica.registry.site_names import site_labels, site_synonyms
from codifica.registry.values import fact_types, tumour_fields


@cache
def _bundled_tasks() -> list[Task]:
    return [Task.from_dict(locate(name)[1]["task"]) for name in BUNDLED]


def task_of(documents: Sequence[Document]) -> Task:
    """For records that come without their model."""
    mentions = [mention for document in documents for mention in (*document.mentions, *document.rejected)]
    labels, models = {its.label for its in mentions}, {(its.model or "").partition("@")[0] for its in documents}
    # A few codes may not show their scheme, but only ESCO's have an ISCO group.
    is_esco = any(mention.isco_group for mention in mentions)
    scheme = SCHEMES["esco"] if is_esco else infer_scheme([mention.code for mention in mentions if mention.code])
    for task in _bundled_tasks():
        is_unknown = task.scheme.codes_tumours and any(its.tumours is not None for its in documents)
        if labels <= set(task.labels) and (labels or task.name in models or is_unknown):
            return (
                task
                if scheme is task.scheme or not any(m.code for m in mentions)
                else replace(task, scheme=scheme, codes=[])
            )
    values = defaultdict(set)
    for name, value in (pair for mention in mentions for pair in mention.attributes.items()):
        if isinstance(value, str):
            values[name].add(value)
    return Task("custom", sorted(labels), scheme, {name: sorted(its) for name, its in sorted(values.items())})


def valid_codes(task: Task, terminology: Terminology | None) -> set[str]:
    """Empty where no list says which codes exist: a model's own are only those that its corpus had."""
    listed = {code for its in _bundled_tasks() if its.scheme is task.scheme for code in its.codes}
    listed.update(terminology.terms if terminology else ())
    # A tumour's morphology is of ICD-O-3.2, which has codes that the shared task's list lacks.
    listed.update(bundled_terms().codes if task.scheme.codes_tumours else ())
    return listed and listed | set(task.codes)


def vocabulary(task: Task, terminology: Terminology | None) -> dict[str, Any]:
    """As JSON, for the page's script."""
    scheme, valid = task.scheme, valid_codes(task, terminology)
    lists = [read_terminology(path, scheme) for path in sorted(OWN_TERMS.glob(f"{scheme.name}/*.tsv"))]
    terms: dict[str, list[str]] = defaultdict(list)
    for its in filter(None, (terminology, *lists)):
        for term, code in its.synonyms():
            terms[code] += [term] if code in valid and term not in terms[code] else []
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
        "descriptions": terminology and {code: its[0] for code, its in terminology.terms.items() if its},
        "terms": terms,
        "registry": _registry() if scheme.codes_tumours else None,
    }


def _registry() -> dict[str, Any]:
    sites = {"labels": site_labels(), "synonyms": site_synonyms()}
    checks = {name: rules()[name] for name in ("checks", "nervous_system")}
    facts = {name: tumour_fields()[name].values for name in fact_types()}
    counts = [name for name, kind in fact_types().items() if kind is int]
    return {"sites": sites, "sexColumns": SEX_COLUMNS, "sexes": SEXES, "facts": facts, "counts": counts, **checks}
