"""Scoring a report's tumours, and a patient's primaries, against a registry's own coding."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from codifica.core.record import Document
from codifica.io.annotations.coded_tables import OTHER_FIELDS, GoldReport, GoldTumour


def _share(outcomes: Iterable[bool]) -> dict[str, Any]:
    listed = list(outcomes)
    return {
        "per cent": round(100 * sum(listed) / len(listed), 1) if listed else None,
        "right": sum(listed),
        "of": len(listed),
    }


def score_reports(gold: Mapping[str, GoldReport], predicted: Mapping[str, Document]) -> dict[str, dict[str, Any]]:
    """A report without a prediction is called not reportable."""
    documents = {name: predicted.get(name, Document(name, "")) for name in gold}
    scores = {
        "found": _share(bool(documents[name].reportable) for name, its in gold.items() if its.reportable),
        "cleared": _share(not documents[name].reportable for name, its in gold.items() if not its.reportable),
    }
    firsts = {
        name: next(iter(documents[name].tumours or ()), None)
        for name, its in gold.items()
        if its.reportable and its.tumours
    }
    rows = {name: gold[name].agreement(tumour) for name, tumour in firsts.items()}
    for measure in ("morphology", "site", "subsite", *OTHER_FIELDS):
        scores[measure] = _share(row[measure] for row in rows.values() if measure in row)
    unflagged = {name for name, tumour in firsts.items() if tumour and not tumour.needs_review}
    scores["unflagged"] = _share(name in unflagged for name in firsts)
    scores["unflagged and right"] = _share(rows[name]["morphology"] and rows[name]["site"] for name in unflagged)
    scores["unflagged and whole row right"] = _share(all(rows[name].values()) for name in unflagged)
    benign = [documents[name] for name, its in gold.items() if not its.reportable]
    scores["benign flagged"] = _share(bool(document.needs_review) for document in benign)
    scores["benign called cancer, unflagged"] = _share(bool(its.reportable) and not its.needs_review for its in benign)
    facts = [
        (coded, tumour.facts.get(fact) if tumour else None)
        for name, tumour in firsts.items()
        for fact, coded in gold[name].best_fit(tumour).facts.items()
    ]
    scores["facts, precision"] = _share(coded == found for coded, found in facts if found is not None)
    scores["facts, recall"] = _share(coded == found for coded, found in facts if coded is not None)
    return {measure: its for measure, its in scores.items() if its["of"]}


def score_patients(
    gold: Mapping[str, Sequence[GoldTumour]], predicted: Mapping[str, Sequence[GoldTumour]]
) -> dict[str, dict[str, Any]]:
    """A patient is right with the right number of primaries, each with the right site and first date."""

    def is_right(expected: Sequence[GoldTumour], found: Sequence[GoldTumour]) -> bool:
        if not expected or not found:
            return len(expected) == len(found)
        first, *others = expected
        fitting = (
            its for its in found if first.has_site(its.topography[0]) and first.others["date"] == its.others["date"]
        )
        return any(is_right(others, [its for its in found if its is not taken]) for taken in fitting)

    return {"patients": _share(is_right(its, predicted.get(patient, ())) for patient, its in gold.items())}
