"""Fitting the span reranker, and the span floor, to candidates from taggers that did not see their documents."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from codifica.core.record import Document
from codifica.models.stored_arrays import RerankerArrays
from codifica.models.tagger import Tagger
from codifica.pipeline.spans import best_disjoint
from codifica.pipeline.tags import Span
from codifica.runtime.numeric import sigmoid
from codifica.runtime.reranker import KeyCounts, SpanReranker
from codifica.runtime.span_features import Candidates, find_candidates
from codifica.runtime.trees import Trees
from codifica.text.hashes import combined
from codifica.text.segmentation import segment
from codifica.text.words import Words
from codifica.training.boosting import boost
from codifica.training.data import TrainingData
from codifica.training.recipe import Recipe, Reranker
from codifica.training.synthetic import synthetic_texts

logger = logging.getLogger(__name__)

_FLOORS = np.arange(20, 81) / 100
#: Floors whose F1 is this close to the best are as good, and the middle one is taken.
_TOLERANCE = 0.001
#: For each annotated mention. Without them, the reranker would doubt every term that the corpus lacks.
_SYNTHETIC_TEXTS = 0.25


class _Judged(NamedTuple):
    candidates: Candidates
    is_right: np.ndarray


class _Fold(NamedTuple):
    gold: _Judged
    synthetic: _Judged | None


def add_reranker(
    model: Tagger,
    recipe: Recipe,
    data: TrainingData,
    checkpoints: Path,
    train_tagger: Callable[[TrainingData, Path], Tagger],
) -> None:
    assert recipe.reranker is not None
    count, folds = recipe.reranker.folds, []
    # Neighbours go to different folds, so each gets its share of every source and of the documents with mentions.
    documents = sorted(data.train, key=lambda document: not document.mentions)
    if len(documents) < count or not documents[count - 1].mentions:
        return logger.warning(f"the model gets no reranker: that takes {count} or more documents with mentions")
    for number in range(count):
        logger.info(f"the reranker's tagger {number + 1} of {count}")
        unseen = documents[number::count]
        seen = replace(data, train=[its for place, its in enumerate(documents) if place % count != number], dev=[])
        tagger = train_tagger(seen, checkpoints / f"fold{number + 1}")
        size = round(_SYNTHETIC_TEXTS * sum(len(its.mentions) for its in unseen)) if recipe.sampling.synthetic else 0
        lines = synthetic_texts(replace(data, train=unseen), size, recipe.seed + 1 + number)
        if not (gold := _judged(tagger, unseen)):
            return logger.warning("the model gets no reranker: its taggers find no span in unseen documents")
        folds.append(_Fold(gold, _judged(tagger, lines)))
    total = sum(len(document.mentions) for document in documents)
    reranker, floor = _fit(folds, total, recipe.reranker, recipe.seed)
    if recipe.heads.span_floor is None:
        model.config.span_floor = floor
    sizes = {"keys": len(reranker.counts.keys), "trees": recipe.reranker.trees, "depth": recipe.reranker.depth}
    model.config.reranker, model.reranker = sizes, RerankerArrays(sizes).to(model.device)
    arrays = reranker.counts._asdict() | reranker.trees._asdict()
    model.reranker.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def _judged(tagger: Tagger, documents: Sequence[Document]) -> _Judged | None:
    texts = [segment(Words.of(document.text)).words for document in documents]
    scores = tagger.score_words(texts, [[]] * len(texts), 1)
    if not (candidates := find_candidates(texts, [its.tags for its in scores], tagger.tag_set)):
        return None
    gold = [
        {Span(words.touching(m.start, m.end), m.label) for m in document.mentions}
        for document, words in zip(documents, texts, strict=True)
    ]
    pairs = zip(candidates.spans, candidates.documents, strict=True)
    return _Judged(candidates, np.array([span in gold[number] for span, number in pairs]))


def _fit(folds: Sequence[_Fold], mentions: int, settings: Reranker, seed: int) -> tuple[SpanReranker, float]:
    """The reranker and its floor. A fold's candidates get their counts from the other folds."""
    features, targets = [], []
    for fold in folds:
        counts = _counts([other.gold for other in folds if other is not fold])
        features.append(np.concatenate([counts.features(its.candidates) for its in fold if its]))
        targets.append(np.concatenate([its.is_right for its in fold if its]))

    def trees(left_out: int | None) -> Trees:
        kept = [number for number in range(len(folds)) if number != left_out]
        rows, is_right = (np.concatenate([its[number] for number in kept]) for its in (features, targets))
        return boost(rows, is_right, rows[:, 0], settings.trees, settings.depth, seed)

    plain, reranked = [], []
    for number, (gold, _) in enumerate(folds):
        plain += _chosen(gold, gold.candidates.probabilities)
        correction = trees(number)(features[number][: len(gold.is_right)])
        reranked += _chosen(gold, sigmoid(gold.candidates.log_odds + correction))
    before, after = _f1_by_floor(plain, mentions), _f1_by_floor(reranked, mentions)
    floor = round(float(np.median(_FLOORS[after >= after.max() - _TOLERANCE])), 2)
    logger.info(f"cross-validated F1: {before.max():.2%}, and {after.max():.2%} reranked, with a floor of {floor}")
    return SpanReranker(_counts([fold.gold for fold in folds]), trees(None)), floor


def _counts(folds: Sequence[_Judged]) -> KeyCounts:
    keys, values = [], []
    for candidates, is_right in folds:
        its = combined(candidates.keys, candidates.documents[:, None]).ravel()
        _, groups, repeats = np.unique(its, return_inverse=True, return_counts=True)
        rows = np.stack([np.ones(len(is_right)), is_right, candidates.probabilities], 1)
        # An annotator repeats a choice within a document, so each repeat counts for less.
        values.append(rows.repeat(candidates.keys.shape[1], 0) / np.sqrt(repeats[groups])[:, None])
        keys.append(candidates.keys.ravel())
    distinct, groups = np.unique(np.concatenate(keys), return_inverse=True)
    sums = [np.bincount(groups, column) for column in np.concatenate(values).T]
    return KeyCounts(distinct, np.stack(sums, 1, dtype=np.float32))


def _chosen(judged: _Judged, probabilities: np.ndarray) -> list[tuple[float, bool]]:
    """The probability of each span that the lowest floor would keep, and whether it is right."""
    candidates, chosen = judged.candidates, []
    for rows in np.split(np.arange(len(probabilities)), np.flatnonzero(np.diff(candidates.documents)) + 1):
        places = {candidates.spans[row]: row for row in rows}
        kept = best_disjoint({span: probabilities[row] for span, row in places.items()}, _FLOORS[0])
        chosen += [(probability, judged.is_right[places[span]]) for span, probability in kept.items()]
    return chosen


def _f1_by_floor(chosen: Sequence[tuple[float, bool]], mentions: int) -> np.ndarray:
    probabilities, is_right = np.array(chosen).reshape(-1, 2).T
    is_kept = probabilities >= _FLOORS[:, None]
    return np.asarray(2 * (is_kept @ is_right) / (is_kept.sum(1) + mentions))
