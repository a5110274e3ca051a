"""What `codifica evaluate` reports: the scores, how sure they are, and where a system goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from codifica.core.record import Mention
from codifica.core.schemes import Scheme
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.scoring.coding_map.average_precision import average_precision
from codifica.scoring.ner_f1.span_f1 import count_matches
from codifica.scoring.tracks import AnnotationSet, ranking_pairs, span_pairs

_HEADINGS = {"precision": "precision", "recall": "recall", "f1": "F1", "map": "MAP"}
_RESAMPLES = 2000
_LISTED_CONFUSIONS = 10


def print_scores(scores: Mapping[str, Any], stream: TextIO) -> None:
    """Print the result of `score_tracks`, with any `errors` and `comparison` that were added to it."""
    errors = scores.get("errors", {})
    rows = []
    for track, figures in scores.items():
        if track not in ("errors", "comparison"):
            row: dict[str, object] = {"track": track.upper()}
            row |= {heading: 100 * figures[key] if key in figures else None for key, heading in _HEADINGS.items()}
            row["strict"] = 100 * figures["strict"].get("f1", figures["strict"].get("map"))
            if errors:
                row["95% interval"] = " to ".join(f"{100 * bound:.1f}" for bound in errors["intervals"][track])
            rows.append(row)
    print_table(rows, stream, "", "strict: the F1 or MAP without the official rules that flatter a system")
    if comparison := scores.get("comparison"):
        rows = [
            {"track": track.upper(), "against": 100 * pair["against"], "difference": 100 * pair["difference"]}
            | {"95% interval": " to ".join(f"{100 * bound:.2f}" for bound in pair["interval"]), "p": f"{pair['p']:.4f}"}
            for track, pair in comparison.items()
        ]
        print_table(rows, stream, "Paired bootstrap", "difference: the strict figure of --pred less that of --against")
    if "mentions" in errors:
        print_table([errors["mentions"]], stream, "Mentions")
    if "codes" in errors:
        groups = [
            {"gold mentions with": name, **group, "accuracy": group["accuracy"] and 100 * group["accuracy"]}
            for name, group in errors["codes"].items()
        ]
        print_table(groups, stream, "Codes")
    if errors.get("confusions"):
        print_table([errors["wrong_parts"]], stream, "Wrong parts of wrong codes")
        print_table(errors["confusions"], stream, "Commonest confusions")


def compare_systems(track: str, gold: AnnotationSet, first: AnnotationSet, second: AnnotationSet) -> dict[str, Any]:
    """Compare two systems' strict figures by a paired bootstrap, which scores both on the same resamples.

    The p-value is two-sided: the share of resamples whose difference strays from the observed one by as much as that
    is from zero (Berg-Kirkpatrick, Burkett and Klein, 2012).
    """
    figure, samples = _resampled(track, gold, first)
    other, other_samples = _resampled(track, gold, second)
    difference, differences = figure - other, samples - other_samples
    return {
        "against": other,
        "difference": difference,
        "interval": np.percentile(differences, [2.5, 97.5]).tolist(),
        "p": float((1 + (abs(differences - difference) >= abs(difference)).sum()) / (1 + _RESAMPLES)),
    }


def _resampled(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> tuple[float, np.ndarray]:
    """Return the strict figure, and its value on each resample of the documents. All systems get the same resamples."""
    # F1 and MAP are both a ratio of two sums over the documents.
    if track == "coding":
        terms = [(average_precision(ranked, codes), bool(codes)) for ranked, codes in ranking_pairs(gold, predicted)]
    else:
        counts = [count_matches(*pair) for pair in span_pairs(track, gold, predicted, strict=True)]
        terms = [(2 * count.right, count.predicted + count.gold) for count in counts]
    table, random = np.array(terms, float), np.random.default_rng(0)
    resamples = (table[random.integers(len(table), size=len(table))] for _ in range(_RESAMPLES))
    sums = np.array([table.sum(0), *(resample.sum(0) for resample in resamples)])
    figures = sums[:, 0] / np.maximum(sums[:, 1], 1)
    return float(figures[0]), figures[1:]


class _Outcome(NamedTuple):
    """What became of a gold span. Its `kind` is `exact`, `overlapping` or `missed`, and `code` is the predicted one."""

    kind: str
    gold_codes: list[str]
    code: str | None


def training_codes(sources: Iterable[Path], gold: AnnotationSet) -> set[str]:
    """Return the codes of the training data, less the gold's own documents, so that a whole corpus may be given."""
    scored = set(gold.ids)
    splits = [split for source in sources for split in read_splits(source).values()]
    documents = [document for split in splits for document in split if document.id not in scored]
    return {mention.code for document in documents for mention in document.mentions if mention.code}


def analyse_errors(
    gold: AnnotationSet, predicted: AnnotationSet, tracks: Sequence[str], scheme: Scheme, seen: Collection[str] | None
) -> dict[str, Any]:
    """Return each track's 95% interval, and the errors in spans and in codes. `seen` has the codes of the training."""
    intervals = {track: np.percentile(_resampled(track, gold, predicted)[1], [2.5, 97.5]).tolist() for track in tracks}
    analysis: dict[str, Any] = {"intervals": intervals}
    if "ner" in tracks:
        outcomes, spurious = _match_spans("ner", gold, predicted)
        kinds = Counter(outcome.kind for outcome in outcomes) + Counter(spurious=spurious)
        analysis["mentions"] = {kind: kinds[kind] for kind in ("exact", "overlapping", "missed", "spurious")}
    if "norm" not in tracks:
        return analysis
    coded = [span for span in _match_spans("norm", gold, predicted)[0] if span.gold_codes]
    groups = {f"{kind} span": [span for span in coded if span.kind == kind] for kind in ("exact", "overlapping")}
    if seen is not None:
        groups["seen code"] = [span for span in coded if span.gold_codes[0] in seen]
        groups["unseen code"] = [span for span in coded if span.gold_codes[0] not in seen]
    analysis["codes"] = {name: _accuracy(group) for name, group in groups.items()}
    wrong = [(span.gold_codes[0], span.code) for span in coded if span.code and span.code not in span.gold_codes]
    analysis["wrong_parts"] = dict(Counter(part for pair in wrong for part in scheme.differences(*pair)).most_common())
    commonest = Counter(wrong).most_common(_LISTED_CONFUSIONS)
    analysis["confusions"] = [{"gold": pair[0], "predicted": pair[1], "count": count} for pair, count in commonest]
    return analysis


def _accuracy(outcomes: Sequence[_Outcome]) -> dict[str, Any]:
    right = sum(outcome.code in outcome.gold_codes for outcome in outcomes)
    return {"mentions": len(outcomes), "right": right, "accuracy": right / len(outcomes) if outcomes else None}


def _match_spans(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> tuple[list[_Outcome], int]:
    """Return what became of each gold span, and how many predicted spans touch none."""
    outcomes, spurious = [], 0
    for name in gold.ids:
        guesses = {mention.offsets: mention for mention in predicted.mentions[track].get(name, ())}
        expected = defaultdict(list)
        for mention in gold.mentions[track].get(name, ()):
            expected[mention.offsets].append(mention)
        for offsets, same_span in expected.items():
            nearest = guesses.get(offsets) or max(guesses.values(), key=partial(_overlap, same_span[0]), default=None)
            codes = [mention.code for mention in same_span if mention.code]
            if nearest is None or _overlap(nearest, same_span[0]) <= 0:
                outcomes.append(_Outcome("missed", codes, None))
            else:
                outcomes.append(_Outcome("exact" if offsets in guesses else "overlapping", codes, nearest.code))
        spurious += sum(all(_overlap(m, first) <= 0 for first, *_ in expected.values()) for m in guesses.values())
    return outcomes, spurious


def _overlap(first: Mention, second: Mention) -> int:
    return min(first.end, second.end) - max(first.start, second.start)
