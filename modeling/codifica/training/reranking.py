"""Fitting the span reranker to candidates from taggers that did not see their documents."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from codifica.models.stored_arrays import RerankerArrays
from codifica.models.tagger import Tagger
from codifica.pipeline.spans import best_disjoint
from codifica.runtime.known_wordings import WordingCounts
from codifica.runtime.numeric import sigmoid
from codifica.runtime.reranker import KeyCounts, SpanReranker
from codifica.runtime.trees import Trees
from codifica.text.hashes import combined
from codifica.training.boosting import boost
from codifica.training.data import TrainingData
from codifica.training.floors import SPAN_FLOORS, Chosen, choose_score_floor, choose_span_floor
from codifica.training.folds import Fold, Judged, TrainTagger, cross_validate, dictionary_f1, known_wordings
from codifica.training.recipe import Recipe, Reranker

logger = logging.getLogger(__name__)

#: Just under the probability of a wording that was annotated once, where the tagger sees nothing.
_KNOWN_ONCE = 0.24
_NO_COUNTS = KeyCounts(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))


def add_reranker(model: Tagger, recipe: Recipe, data: TrainingData, checkpoints: Path, train: TrainTagger) -> None:
    assert recipe.reranker is not None
    known, depth = known_wordings(data), recipe.reranker.depth
    if folds := cross_validate(recipe, data, checkpoints, train):
        spans = sum(len({(m.offsets, m.label) for m in document.mentions}) for document in data.train)
        reranker, plain, reranked = _fit(folds, data, recipe.reranker, recipe.seed)
        (_, before), (floor, after) = choose_span_floor(plain, spans), choose_span_floor(reranked, spans)
        logger.info(f"cross-validated F1: {before:.2%}, and {after:.2%} reranked, with a floor of {floor}")
        if recipe.heads.span_floor is None:
            model.config.span_floor = floor
        if recipe.heads.score_floor is None and model.linker is not None:
            model.config.score_floor, f1 = choose_score_floor(reranked, spans, model.config.span_floor)
            rival = f"its dictionary has {dictionary_f1(recipe, data):.2%}"
            logger.info(f"with the codes: {f1:.2%}, with a floor of {model.config.score_floor} on the score; {rival}")
    elif known:
        # The known wordings still give their candidates, with the rates at which they were annotated.
        trees = Trees(np.zeros((1, depth), np.int64), *(np.zeros((1, n), np.float32) for n in (depth, 2**depth)))
        reranker = SpanReranker(_NO_COUNTS, trees)
        model.config.span_floor = _KNOWN_ONCE if recipe.heads.span_floor is None else recipe.heads.span_floor
    else:
        return
    sizes = {"keys": len(reranker.counts.keys), "trees": len(reranker.trees.leaves), "depth": depth}
    arrays = reranker.counts._asdict() | reranker.trees._asdict()
    if known is not None:
        sizes["wordings"] = len(known)
        counts = np.array([*known.values()], np.float32).reshape(len(known), len(WordingCounts._fields))
        arrays |= {"wordings": np.array([*known], np.int64), "wording_counts": counts}
    model.config.reranker, model.reranker = sizes, RerankerArrays(sizes).to(model.device)
    model.reranker.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def _fit(
    folds: Sequence[Fold], data: TrainingData, settings: Reranker, seed: int
) -> tuple[SpanReranker, list[Chosen], list[Chosen]]:
    """With the spans that are chosen without it and with it. A fold's candidates get their counts from the others."""
    features, targets, may_overlap = [], [], bool(data.task.overlaps)

    def counts_of(its: Sequence[Fold]) -> KeyCounts:
        # A fold's known wordings come from the other folds' gold, so counts of its candidates would give that away.
        return _NO_COUNTS if data.has_corpus_terms else _counts([fold.gold for fold in its])

    for fold in folds:
        counts = counts_of([other for other in folds if other is not fold])
        features.append(np.concatenate([counts.features(its.candidates) for its in fold if its]))
        targets.append(np.concatenate([its.is_right for its in fold if its]))

    def trees(left_out: int | None) -> Trees:
        kept = [number for number in range(len(folds)) if number != left_out]
        rows, is_right = (np.concatenate([its[number] for number in kept]) for its in (features, targets))
        return boost(rows, is_right, rows[:, 0], settings.trees, settings.depth, seed)

    plain, reranked = [], []
    for number, (gold, _) in enumerate(folds):
        plain += _chosen(gold, gold.candidates.probabilities, may_overlap)
        correction = trees(number)(features[number][: len(gold.is_right)])
        reranked += _chosen(gold, sigmoid(gold.candidates.log_odds + correction), may_overlap)
    return SpanReranker(counts_of(folds), trees(None)), plain, reranked


def _counts(folds: Sequence[Judged]) -> KeyCounts:
    keys, values = [], []
    for candidates, is_right, _ in folds:
        its = combined(candidates.keys, candidates.documents[:, None]).ravel()
        _, groups, repeats = np.unique(its, return_inverse=True, return_counts=True)
        rows = np.stack([np.ones(len(is_right)), is_right, candidates.probabilities], 1)
        # An annotator repeats a choice within a document, so each repeat counts for less.
        values.append(rows.repeat(candidates.keys.shape[1], 0) / np.sqrt(repeats[groups])[:, None])
        keys.append(candidates.keys.ravel())
    distinct, groups = np.unique(np.concatenate(keys), return_inverse=True)
    sums = [np.bincount(groups, column) for column in np.concatenate(values).T]
    return KeyCounts(distinct, np.stack(sums, 1, dtype=np.float32))


def _chosen(judged: Judged, probabilities: np.ndarray, may_overlap: bool) -> list[Chosen]:
    candidates, chosen = judged.candidates, []
    for rows in np.split(np.arange(len(probabilities)), np.flatnonzero(np.diff(candidates.documents)) + 1):
        places = {candidates.spans[row]: row for row in rows}
        kept = best_disjoint({span: probabilities[row] for span, row in places.items()}, SPAN_FLOORS[0], may_overlap)
        chosen += [
            Chosen(its, judged.is_right[places[span]], *judged.coding[places[span]]) for span, its in kept.items()
        ]
    return chosen
