"""Where a system goes wrong, and how sure its figures are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codifica.core.record import Mention
from codifica.core.schemes import Scheme
from codifica.corpora.splits import read_splits
from codifica.scoring.coding_map.average_precision import average_precision
from codifica.scoring.tracks import AnnotationSet, rankings, strict_counts

# MERGED How sure a strict figure is, and whether one system beats another, from resampling whole documents.

_RESAMPLES = 2000


def interval(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> list[float]:
    """Return the strict figure's 95% interval."""
    return np.percentile(_resampled(track, gold, predicted)[1], [2.5, 97.5]).tolist()


def compare_systems(track: str, gold: AnnotationSet, first: AnnotationSet, second: AnnotationSet) -> dict[str, Any]:
    """Compare two systems' strict figures by a paired bootstrap, which scores both on the same resamples.

    The p-value is two-sided: the share of resamples whose difference strays from the observed one by as much as that
    is from zero (Berg-Kirkpatrick, Burkett and Klein, 2012).
    """
    (figure, samples), (other, other_samples) = (_resampled(track, gold, system) for system in (first, second))
    difference, differences = figure - other, samples - other_samples
    return {
        "against": other,
        "difference": difference,
        "interval": np.percentile(differences, [2.5, 97.5]).tolist(),
        "p": float((1 + (abs(differences - difference) >= abs(difference)).sum()) / (1 + _RESAMPLES)),
    }


def _resampled(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> tuple[float, np.ndarray]:
    """Return the figure, and its value on each resample. The seed is fixed, so every system gets the same resamples."""
    # F1 and MAP are both a ratio of two sums over the documents.
    if track == "coding":
        terms = [(average_precision(ranked, codes), bool(codes)) for ranked, codes in rankings(gold, predicted)]
    else:
        terms = [(2 * counts.right, counts.predicted + counts.gold) for counts in strict_counts(track, gold, predicted)]
    table, random = np.array(terms, float), np.random.default_rng(0)
    resamples = (table[random.integers(len(table), size=len(table))] for _ in range(_RESAMPLES))
    sums = np.array([table.sum(0), *(resample.sum(0) for resample in resamples)])
    figures = sums[:, 0] / np.maximum(sums[:, 1], 1)
    return float(figures[0]), figures[1:]


# MERGED Where a system goes wrong: spans, codes, parts of codes, and how sure the figures are.

_CONFUSIONS = 10


class _Match(NamedTuple):
    #: `exact`, `overlapping` or `missed`.
    kind: str
    gold_codes: list[str]
    code: str | None

    @property
    def is_right(self) -> bool:
        return self.code in self.gold_codes


def training_codes(sources: Iterable[Path], gold: AnnotationSet) -> set[str]:
    """The codes of the training data. The gold's own documents are left out, so a whole corpus may be given."""
    scored = set(gold.ids)
    documents = (d for source in sources for split in read_splits(source).values() for d in split if d.id not in scored)
    return {mention.code for document in documents for mention in document.mentions if mention.code}


def analyse_errors(
    gold: AnnotationSet, predicted: AnnotationSet, tracks: Sequence[str], scheme: Scheme, seen: Collection[str] | None
) -> dict[str, Any]:
    analysis: dict[str, Any] = {"intervals": {track: interval(track, gold, predicted) for track in tracks}}
    if "ner" in tracks:
        matches, spurious = _match_spans("ner", gold, predicted)
        kinds = Counter(match.kind for match in matches)
        analysis["mentions"] = {kind: kinds[kind] for kind in ("exact", "overlapping", "missed")} | {
            "spurious": spurious
        }
    if "norm" not in tracks:
        return analysis
    coded = [match for match in _match_spans("norm", gold, predicted)[0] if match.gold_codes]
    groups = {f"{kind} span": [match for match in coded if match.kind == kind] for kind in ("exact", "overlapping")}
    if seen is not None:
        groups["seen code"] = [match for match in coded if match.gold_codes[0] in seen]
        groups["unseen code"] = [match for match in coded if match.gold_codes[0] not in seen]
    analysis["codes"] = {name: _accuracy(group) for name, group in groups.items()}
    wrong = [(match.gold_codes[0], match.code) for match in coded if match.code and not match.is_right]
    analysis["wrong_parts"] = dict(Counter(part for pair in wrong for part in scheme.differences(*pair)).most_common())
    commonest = Counter(wrong).most_common(_CONFUSIONS)
    analysis["confusions"] = [{"gold": pair[0], "predicted": pair[1], "count": count} for pair, count in commonest]
    return analysis


def _accuracy(matches: Sequence[_Match]) -> dict[str, Any]:
    right = sum(match.is_right for match in matches)
    return {"mentions": len(matches), "right": right, "accuracy": right / len(matches) if matches else None}


def _match_spans(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> tuple[list[_Match], int]:
    """What became of each gold span, and how many predicted spans touch none."""
    matches, spurious = [], 0
    for name in gold.ids:
        found = {mention.offsets: mention for mention in predicted.mentions[track].get(name, ())}
        expected = defaultdict(list)
        for mention in gold.mentions[track].get(name, ()):
            expected[mention.offsets].append(mention)
        for offsets, twins in expected.items():
            nearest = found.get(offsets) or max(found.values(), key=lambda m: _overlap(m, twins[0]), default=None)
            codes = [twin.code for twin in twins if twin.code]
            if nearest is None or _overlap(nearest, twins[0]) <= 0:
                matches.append(_Match("missed", codes, None))
            else:
                matches.append(_Match("exact" if offsets in found else "overlapping", codes, nearest.code))
        spurious += sum(all(_overlap(m, twins[0]) <= 0 for twins in expected.values()) for m in found.values())
    return matches, spurious


def _overlap(first: Mention, second: Mention) -> int:
    return min(first.end, second.end) - max(first.start, second.start)
