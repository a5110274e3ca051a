"""The shared tasks' six tracks, by the official rules and strictly."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from codifica.core.record import Document
from codifica.scoring.annotations import AnnotationSet
from codifica.scoring.coding_map.average_precision import mean_average_precision
from codifica.scoring.ner_f1.span_f1 import Counts, count_matches, total

OFFICIAL_TRACKS = {"cantemist": ("ner", "norm", "coding"), "meddoprof": ("ner", "class", "norm")}


def tracks_of(task: str, gold: AnnotationSet) -> Sequence[str]:
    """A shared task's own tracks; for another corpus, all that its gold has."""
    if task in OFFICIAL_TRACKS:
        return OFFICIAL_TRACKS[task]
    spans = [track for track in gold.mentions if any(gold.labelled_spans(track, name) for name in gold.ids)]
    return [*spans, "coding"] if "norm" in spans else spans


def strict_counts(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> list[Counts]:
    """In NORM, a mention without a code counts too."""
    return _counts(track, gold, predicted, track == "norm")


def _counts(track: str, gold: AnnotationSet, predicted: AnnotationSet, unlabelled: bool) -> list[Counts]:
    return [count_matches(*(its.labelled_spans(track, n, unlabelled) for its in (predicted, gold))) for n in gold.ids]


def rankings(gold: AnnotationSet, predicted: AnnotationSet) -> list[tuple[Sequence[str], Sequence[str]]]:
    return [((predicted.codes or {}).get(name, ()), (gold.codes or {}).get(name, ())) for name in gold.ids]


def score_tracks(
    task: str, gold: AnnotationSet, predicted: AnnotationSet, valid: Collection[str] | None = None
) -> dict[str, Any]:
    """Each track that both sides have: its official figures, with the strict ones under `strict`."""
    known = None if valid is None else {code.lower() for code in valid}
    scores: dict[str, Any] = {}
    for track in tracks_of(task, gold):
        if track == "coding" and gold.codes is not None and predicted.codes is not None:
            pairs = rankings(gold, predicted)
            kept = [([c for c in ranked if known is None or c.lower() in known], codes) for ranked, codes in pairs]
            official = mean_average_precision(pair for pair in kept if pair[0])
            scores[track] = {"map": official, "strict": {"map": mean_average_precision(pairs)}}
        elif track in gold.mentions and track in predicted.mentions:
            strict, counts = strict_counts(track, gold, predicted), _counts(track, gold, predicted, False)
            if (task, track) == ("meddoprof", "norm"):
                counts = _lenient_norm_counts(gold, predicted, known)
            scores[track] = {**total(counts).scores(), "strict": total(strict).scores()}
    return scores


def _lenient_norm_counts(gold: AnnotationSet, predicted: AnnotationSet, known: Collection[str] | None) -> list[Counts]:
    """The official MEDDOPROF scorer drops invalid codes, and documents that have no gold mention."""
    counts = []
    for name in gold.ids:
        found = [item for item in predicted.labelled_spans("norm", name) if known is None or item[1].lower() in known]
        if expected := gold.labelled_spans("norm", name):
            counts.append(count_matches(found, expected))
    return counts


def strict_figures(task: str, gold: Iterable[Document], predicted: Iterable[Document]) -> dict[str, float]:
    """The headline figure of each track, in per cent, under the name that tables give it."""
    scores = score_tracks(task, AnnotationSet.of(gold, is_gold=True), AnnotationSet.of(predicted))
    return {
        "MAP" if track == "coding" else track.upper(): round(100 * its["strict"].get("f1", its["strict"].get("map")), 2)
        for track, its in scores.items()
    }
