"""The measures of an archive's model on the held-out reports, as tables, as its card and as a page with a plot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from codifica.batch.archive import CodedFields
from codifica.registry.confidence import SURE_SCORE
from codifica.registry.site_names import site_labels
from codifica.training.archive.fitting import CONFIDENCE, lower_bound

PAGE_FILE = "accuracy.html"
_MEASURED_FIELDS = ("reportable", "site", "subsite", "morphology", "behaviour", "laterality", "grade")
_WEAKEST_SITES = 5
#: The plot's curve has at most so many points, and begins once it rests on so many reports.
_CURVE_POINTS, _LEAST_PLOTTED = 200, 5


class Outcome(NamedTuple):
    """A held-out report's labels, and its values by field from the general pipeline and from the archive's model."""

    labels: CodedFields
    before: Mapping[str, str | None]
    after: Mapping[str, str | None]
    score: float
    is_flagged: bool

    def agreement(self, values: Mapping[str, str | None]) -> dict[str, bool]:
        """Return whether each labelled field is right. A cancer that was called not reportable is wrong in all."""
        if values["reportable"] == "no":
            values = {"reportable": "no"}
        agreement = {name: values.get(name) in self.labels[name] for name in _MEASURED_FIELDS if name in self.labels}
        if "morphology" in self.labels:
            behaviours = [code[-2:] for code in self.labels["morphology"]]
            agreement["behaviour"] = (values.get("morphology") or "")[-2:] in behaviours
        return agreement | {"whole report": all(agreement.values())}

    @property
    def is_right(self) -> bool:
        return self.agreement(self.after)["whole report"]


def _per_cent(outcomes: Iterable[bool]) -> float:
    listed = list(outcomes)
    return round(100 * sum(listed) / len(listed), 1)


def measure(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return, in per cent, each field's accuracy before and after, the unaided reports' and the weakest sites'."""
    by_field, by_site = defaultdict(list), defaultdict(list)
    for outcome in outcomes:
        before, after = outcome.agreement(outcome.before), outcome.agreement(outcome.after)
        for name in after:
            by_field[name].append((before[name], after[name]))
        if "site" in outcome.labels:
            by_site[outcome.labels["site"][0]].append(outcome.is_right)
    fields = []
    for name in (*_MEASURED_FIELDS, "whole report"):
        if pairs := by_field[name]:
            before_share, after_share = map(_per_cent, zip(*pairs, strict=True))
            fields.append({"field": name, "before": before_share, "after": after_share, "reports": len(pairs)})
    # A site is surely weak if even the upper bound on its accuracy is low.
    faulty = [site for site, rights in by_site.items() if not all(rights)]
    faulty.sort(key=lambda site: -lower_bound(by_site[site].count(False), len(by_site[site])))
    sites = [
        {
            "site": f"{site} {site_labels().get(site, '')}",
            "right": _per_cent(by_site[site]),
            "reports": len(by_site[site]),
        }
        for site in faulty[:_WEAKEST_SITES]
    ]
    unaided = [outcome.is_right for outcome in outcomes if not outcome.is_flagged]
    measures = {"held out": len(outcomes), "by field": fields, "weakest sites": sites}
    measures["unaided"] = _per_cent(not outcome.is_flagged for outcome in outcomes)
    if unaided:
        both_sides = (1 + CONFIDENCE) / 2
        low, high = (lower_bound(unaided.count(kind), len(unaided), both_sides).item() for kind in (True, False))
        measures |= {"unaided right": _per_cent(unaided), "interval": [round(100 * low, 1), round(100 - 100 * high, 1)]}
    return measures


def promise(measures: Mapping[str, Any]) -> list[str]:
    """Return the sentences that say what was held out, how the threshold was chosen, and what it gave."""
    target, learned = f"{100 * measures['accuracy']:g}%", measures["reports"] - measures["held out"]
    order = "the latest" if measures["held out by"] == "date" else "the last, since there are no dates"
    sentences = [f"Of {measures['reports']:,} reports, {measures['held out']:,} were held out by patient: {order}."]
    if measures["threshold"]:
        bound = f"a {CONFIDENCE:.0%} lower bound of {target} in cross-validation on the other {learned:,}"
        sentences.append(f"The review threshold is {measures['threshold']:.3f}, the lowest with {bound}.")
    else:
        cause = f"The other {learned:,} are too few, or agree too seldom with the model, to show {target} accuracy"
        sentences.append(
            f"{cause}. So the review threshold stays at the default of {SURE_SCORE}, and promises nothing."
        )
    unaided = f"Of the held-out reports, {measures['unaided']}% were coded unaided"
    if "interval" in measures:
        low, high = measures["interval"]
        interval = f"{CONFIDENCE:.0%} interval, {low} to {high}"
        unaided += f", and {measures['unaided right']}% of those agree with the archive in every field ({interval})"
    sentences.append(f"{unaided}.")
    if measures["threshold"] and measures.get("interval", [0, 100])[1] < 100 * measures["accuracy"]:
        sentences.append(f"That is short of {target}: the latest reports differ from the earlier ones.")
    whole = measures["by field"][-1]
    if whole["after"] < whole["before"]:
        sentences.append("On the held-out reports, this model does worse than the one that it began from.")
    if "reportable" not in measures["fields"]:
        sentences.append("The archive has too few reports of one kind to teach or measure which are reportable.")
    return sentences


def _curve(outcomes: Sequence[Outcome]) -> list[tuple[float, float, float]]:
    """Return the share of the reports that reach each score, with their accuracy and its lower bound, in per cent."""
    right = np.cumsum([outcome.is_right for outcome in sorted(outcomes, key=lambda outcome: -outcome.score)])
    counts = np.unique(np.linspace(min(_LEAST_PLOTTED, len(right)), len(right), _CURVE_POINTS).astype(int))
    columns = counts / len(right), right[counts - 1] / counts, lower_bound(right[counts - 1], counts)
    return [tuple(point) for point in (100 * np.array(columns).T).round(2).tolist()]


def write_card_and_page(folder: Path, name: str, measures: Mapping[str, Any], outcomes: Sequence[Outcome]) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    values = {"name": name, "measures": measures, "promise": promise(measures), "curve": _curve(outcomes)}
    for template, file in ("card.md", "README.md"), (PAGE_FILE, PAGE_FILE):
        (folder / file).write_text(templates.get_template(template).render(values), encoding="utf-8", newline="\n")
