"""Fitting the span reranker to candidates from taggers that did not see their documents."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from codifica.compact.arrays import sigmoid
from codifica.compact.reranker import (
    Candidates,
    KeyCounts,
    KnownWordings,
    Proposer,
    SpanReranker,
    Trees,
    WordingCounts,
    find_candidates,
)
from codifica.core.record import Document
from codifica.models.heads import RerankerArrays
from codifica.models.tagger import Tagger
from codifica.pipeline.analysis import Query
from codifica.pipeline.codes import TermCache
from codifica.pipeline.spans import best_disjoint
from codifica.scoring.ner_f1.span_f1 import count_matches, total
from codifica.text.segmentation import segment
from codifica.text.wordings import combined
from codifica.text.words import Words
from codifica.training.data import TrainingData
from codifica.training.recipe import Recipe, Reranker
from codifica.training.synthetic import synthetic_texts
from codifica.training.taggers.dictionary import build_dictionary, count_wordings
from codifica.training.targets import span_of

# MERGED Gradient boosting of oblivious trees, for a probability.

_BINS = 24
#: The learning rate is this over the number of trees.
_TOTAL_RATE = 12
_LEAF_PENALTY = 10
_COLUMN_SHARE = 0.3


def boost(features: np.ndarray, is_right: np.ndarray, log_odds: np.ndarray, count: int, depth: int, seed: int) -> Trees:
    """The trees that correct the given log-odds."""
    random = np.random.default_rng(seed)
    # Most rows are easy, so the bins follow the uncertain ones.
    weights = sigmoid(log_odds) * sigmoid(-log_odds) + 0.01
    edges = np.quantile(features, np.arange(1, _BINS) / _BINS, 0, method="inverted_cdf", weights=weights).T
    # In the precision of a checkpoint's file.
    edges = edges.astype(np.float16).astype(np.float32)
    bins = np.stack([its.searchsorted(column) for its, column in zip(edges, features.T, strict=True)])
    trees = Trees(np.zeros((count, depth), np.int64), *(np.zeros((count, n), np.float32) for n in (depth, 2**depth)))
    for tree in range(count):
        predicted = sigmoid(log_odds)
        moments = is_right - predicted, predicted * (1 - predicted)
        reached = np.zeros(len(features), np.int64)
        for level in range(depth):
            columns = random.permutation(len(bins))[: round(_COLUMN_SHARE * len(bins))]
            gains = np.stack([_gains(reached * _BINS + bins[column], moments, 2**level) for column in columns])
            best, edge = np.unravel_index(gains.argmax(), gains.shape)
            trees.columns[tree, level], trees.thresholds[tree, level] = columns[best], edges[columns[best], edge]
            reached += (bins[columns[best]] > edge) << level
        gradient, curvature = (np.bincount(reached, its, 2**depth) for its in moments)
        trees.leaves[tree] = min(_TOTAL_RATE / count, 0.5) * gradient / (curvature + _LEAF_PENALTY)
        log_odds = log_odds + trees.leaves[tree, reached]
    return trees


def _gains(cells: np.ndarray, moments: tuple[np.ndarray, np.ndarray], nodes: int) -> np.ndarray:
    """Of splitting every node after each bin."""
    gradient, curvature = (np.bincount(cells, its, nodes * _BINS).reshape(nodes, -1).cumsum(1) for its in moments)
    left = gradient**2 / (curvature + _LEAF_PENALTY)
    right = (gradient[:, -1:] - gradient) ** 2 / (curvature[:, -1:] - curvature + _LEAF_PENALTY)
    return np.asarray((left + right).sum(0)[:-1])


# MERGED Choosing the floors on a span's probability and on a mention's score, from cross-validated candidates.

SPAN_FLOORS = np.arange(20, 81) / 100
_SCORE_FLOORS = np.arange(0, 61) / 100
#: Floors within this much F1 of the best, or within so many mentions, are as good. The middle one is taken.
_TOLERANCE, _TOLERATED_MENTIONS = 0.001, 2


class Chosen(NamedTuple):
    """A span that the lowest floor would keep."""

    probability: float
    is_right: bool
    #: The probability of the linker's best code, and whether that and the span are both right.
    code_probability: float
    is_coded_right: bool


def choose_span_floor(chosen: Sequence[Chosen], mentions: int) -> tuple[float, float]:
    """With the F1 of the spans."""
    probabilities, is_right, _, _ = np.array(chosen).reshape(-1, 4).T
    return _best(probabilities, is_right, SPAN_FLOORS, mentions)


def choose_score_floor(chosen: Sequence[Chosen], mentions: int, span_floor: float) -> tuple[float, float]:
    """With the F1 of spans and codes together."""
    kept = [its for its in chosen if its.probability >= span_floor]
    probabilities, _, code_probabilities, is_right = np.array(kept).reshape(-1, 4).T
    return _best(probabilities * code_probabilities, is_right, _SCORE_FLOORS, mentions)


def _best(scores: np.ndarray, is_right: np.ndarray, floors: np.ndarray, mentions: int) -> tuple[float, float]:
    is_kept = scores >= floors[:, None]
    f1 = 2 * (is_kept @ is_right) / (is_kept.sum(1) + mentions)
    is_good = f1 >= f1.max() - max(_TOLERANCE, _TOLERATED_MENTIONS / mentions)
    return round(float(np.median(floors[is_good])), 2), float(f1.max())


# MERGED Cross-validation folds: candidates from taggers that did not see their documents, judged against the gold.

logger = logging.getLogger(__name__)

#: For each annotated mention. Without them, the reranker would doubt every term that the corpus lacks.
_SYNTHETIC_TEXTS = 0.25


class Judged(NamedTuple):
    candidates: Candidates
    is_right: np.ndarray
    #: Candidates by the probability of the linker's best code, and whether that and the span are both right.
    coding: np.ndarray


class Fold(NamedTuple):
    gold: Judged
    synthetic: Judged | None


TrainTagger = Callable[[TrainingData, Path], Tagger]


def known_wordings(data: TrainingData) -> KnownWordings | None:
    """None where only the outer layer of tags gives candidates."""
    return count_wordings(data) if data.has_corpus_terms else KnownWordings() if data.task.overlaps else None


def _splits(recipe: Recipe, data: TrainingData) -> Iterator[tuple[TrainingData, list[Document]]]:
    """What each fold learns from, and the documents that it does not see."""
    assert recipe.reranker is not None
    # Neighbours go to different folds, so each gets its share of every source and of the documents with mentions.
    count, documents = recipe.reranker.folds, sorted(data.train, key=lambda document: not document.mentions)
    for number in range(count):
        seen = [its for place, its in enumerate(documents) if place % count != number]
        yield replace(data, train=seen, dev=[]), documents[number::count]


def dictionary_f1(recipe: Recipe, data: TrainingData) -> float:
    counts = [
        count_matches(*([(m.offsets, m.code or "") for m in its.mentions] for its in pair))
        for seen, unseen in _splits(recipe, data)
        for pair in zip(build_dictionary(seen, "").annotate(unseen), unseen, strict=True)
    ]
    return total(counts).scores()["f1"]


def cross_validate(recipe: Recipe, data: TrainingData, checkpoints: Path, train: TrainTagger) -> list[Fold] | None:
    assert recipe.reranker is not None
    count, folds = recipe.reranker.folds, []
    if sum(bool(document.mentions) for document in data.train) < count:
        logger.warning(f"the model gets no reranker's trees: that takes {count} or more documents with mentions")
        return None
    for number, (seen, unseen) in enumerate(_splits(recipe, data)):
        logger.info(f"the reranker's tagger {number + 1} of {count}")
        tagger = train(seen, checkpoints / f"fold{number + 1}")
        size = round(_SYNTHETIC_TEXTS * sum(len(its.mentions) for its in unseen)) if recipe.sampling.synthetic else 0
        lines = synthetic_texts(replace(data, train=unseen), size, recipe.seed + 1 + number)
        proposer = Proposer(tagger.tag_set, known_wordings(seen))
        if not (gold := _judged(tagger, unseen, proposer)):
            logger.warning("the model gets no reranker's trees: its taggers find no span in unseen documents")
            return None
        folds.append(Fold(gold, _judged(tagger, lines, proposer)))
    return folds


def _judged(tagger: Tagger, documents: Sequence[Document], proposer: Proposer) -> Judged | None:
    texts = [segment(Words.of(document.text)).words for document in documents]
    scores = tagger.score_words(texts, [[]] * len(texts), 1)
    if not (candidates := find_candidates(texts, [*map(proposer, texts, scores)], tagger.tag_set)):
        return None
    gold = {(n, span_of(m, texts[n]), m.code) for n, document in enumerate(documents) for m in document.mentions}
    pairs = [*zip(candidates.documents.tolist(), candidates.spans, strict=True)]
    coding = np.zeros((len(pairs), 2))
    if tagger.linker is not None:
        queries = [Query(span.quote(texts[n]), span.label, texts[n], span.words) for n, span in pairs]
        for row, ranking in enumerate(TermCache(tagger.linker).rank_codes(queries, 1)):
            coding[row] = (ranking[0][1], (*pairs[row], ranking[0][0]) in gold) if ranking else 0
    spans = {its[:2] for its in gold}
    return Judged(candidates, np.array([pair in spans for pair in pairs]), coding)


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
