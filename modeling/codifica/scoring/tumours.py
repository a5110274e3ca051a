"""Scoring a report's tumours, and a patient's primaries, against a registry's own coding."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from codifica.core.record import Document
from codifica.io.annotations.coded_tables import OTHER_FIELDS, GoldReport, GoldTumour


def _share(outcomes: Iterable[bool]) -> dict[str, Any]:
    listed = list(outcomes)
    right, count = sum(listed), len(listed)
    return {"per cent": round(100 * right / count, 1) if count else None, "right": right, "of": count}


def score_reports(gold: Mapping[str, GoldReport], predicted: Mapping[str, Document]) -> dict[str, dict[str, Any]]:
    """Return the share of reports that are right by each measure. One with no prediction counts as not reportable."""
    documents = {name: predicted.get(name, Document(name, "")) for name in gold}
    cancers = [name for name, report in gold.items() if report.reportable]
    benign = [documents[name] for name, report in gold.items() if not report.reportable]
    scores = {"found": _share(bool(documents[name].reportable) for name in cancers)}
    scores["cleared"] = _share(not document.reportable for document in benign)
    principal = {name: next(iter(documents[name].tumours or ()), None) for name in cancers if gold[name].tumours}
    rows = {name: gold[name].agreement(tumour) for name, tumour in principal.items()}
    for measure in ("morphology", "site", "subsite", *OTHER_FIELDS):
        scores[measure] = _share(row[measure] for row in rows.values() if measure in row)
    unflagged = {name for name, tumour in principal.items() if tumour and not tumour.needs_review}
    scores["unflagged"] = _share(name in unflagged for name in principal)
    scores["unflagged and right"] = _share(rows[name]["morphology"] and rows[name]["site"] for name in unflagged)
    scores["unflagged and whole row right"] = _share(all(rows[name].values()) for name in unflagged)
    scores["benign flagged"] = _share(bool(document.needs_review) for document in benign)
    scores["benign called cancer, unflagged"] = _share(bool(d.reportable) and not d.needs_review for d in benign)
    facts = [
        (coded, tumour.facts.get(fact) if tumour else None)
        for name, tumour in principal.items()
        for fact, coded in gold[name].best_fit(tumour).facts.items()
    ]
    scores["facts, precision"] = _share(coded == read for coded, read in facts if read is not None)
    scores["facts, recall"] = _share(coded == read for coded, read in facts if coded is not None)
    return {measure: share for measure, share in scores.items() if share["of"]}


def score_patients(
    gold: Mapping[str, Sequence[GoldTumour]], predicted: Mapping[str, Sequence[GoldTumour]]
) -> dict[str, dict[str, Any]]:
    """Return the share of patients who have the right number of primaries, each with the right site and first date."""
    return {"patients": _share(_can_be_paired(gold[patient], predicted.get(patient, ())) for patient in gold)}


def _can_be_paired(gold: Sequence[GoldTumour], predicted: Sequence[GoldTumour]) -> bool:
    """Return whether two lists of primaries pair up one to one, with the same site and date in each pair."""
    if not gold or not predicted:
        return len(gold) == len(predicted)
    first, *others = gold
    fitting = (p for p in predicted if first.has_site(p.topography[0]) and first.others["date"] == p.others["date"])
    return any(_can_be_paired(others, [p for p in predicted if p is not taken]) for taken in fitting)
