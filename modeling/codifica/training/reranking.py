"""Fitting the span reranker to candidates from taggers that did not see their documents."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from codifica.core.record import Document
from codifica.models.stored_arrays import RerankerArrays
from codifica.models.tagger import Tagger
from codifica.pipeline.linking import TermCache
from codifica.pipeline.protocols import Query
from codifica.pipeline.spans import best_disjoint
from codifica.runtime.known_wordings import KnownWordings, WordingCounts
from codifica.runtime.numeric import sigmoid
from codifica.runtime.proposals import Proposer
from codifica.runtime.reranker import KeyCounts, SpanReranker
from codifica.runtime.span_features import Candidates, find_candidates
from codifica.runtime.trees import Trees
from codifica.scoring.measures import count_matches, total
from codifica.text.hashes import combined
from codifica.text.segmentation import segment
from codifica.text.words import Words
from codifica.training.boosting import boost
from codifica.training.data import TrainingData
from codifica.training.dictionary_training import build_dictionary
from codifica.training.floors import SPAN_FLOORS, Chosen, choose_score_floor, choose_span_floor
from codifica.training.recipe import Recipe, Reranker
from codifica.training.synthetic import synthetic_texts
from codifica.training.targets import span_of
from codifica.training.wordings import count_wordings

logger = logging.getLogger(__name__)

#: Just under the probability of a wording that was annotated once, where the tagger sees nothing.
_KNOWN_ONCE = 0.24
_NO_COUNTS = KeyCounts(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))
#: For each annotated mention. Without them, the reranker would doubt every term that the corpus lacks.
_SYNTHETIC_TEXTS = 0.25


class _Judged(NamedTuple):
    candidates: Candidates
    is_right: np.ndarray
    #: Candidates by the probability of the linker's best code, and whether that and the span are both right.
    coding: np.ndarray


class _Fold(NamedTuple):
    gold: _Judged
    synthetic: _Judged | None


_TrainTagger = Callable[[TrainingData, Path], Tagger]


def add_reranker(model: Tagger, recipe: Recipe, data: TrainingData, checkpoints: Path, train: _TrainTagger) -> None:
    assert recipe.reranker is not None
    known, depth = _known(data), recipe.reranker.depth
    if folds := _folds(recipe, data, checkpoints, train):
        spans = sum(len({(m.offsets, m.label) for m in document.mentions}) for document in data.train)
        reranker, plain, reranked = _fit(folds, data, recipe.reranker, recipe.seed)
        (_, before), (floor, after) = choose_span_floor(plain, spans), choose_span_floor(reranked, spans)
        logger.info(f"cross-validated F1: {before:.2%}, and {after:.2%} reranked, with a floor of {floor}")
        if recipe.heads.span_floor is None:
            model.config.span_floor = floor
        if recipe.heads.score_floor is None and model.linker is not None:
            model.config.score_floor, f1 = choose_score_floor(reranked, spans, model.config.span_floor)
            rival = f"its dictionary has {_dictionary_f1(recipe, data):.2%}"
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


def _known(data: TrainingData) -> KnownWordings | None:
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


def _dictionary_f1(recipe: Recipe, data: TrainingData) -> float:
    counts = [
        count_matches(*([(m.offsets, m.code or "") for m in its.mentions] for its in pair))
        for seen, unseen in _splits(recipe, data)
        for pair in zip(build_dictionary(seen, "").annotate(unseen), unseen, strict=True)
    ]
    return total(counts).scores()["f1"]


def _folds(recipe: Recipe, data: TrainingData, checkpoints: Path, train: _TrainTagger) -> list[_Fold] | None:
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
        proposer = Proposer(tagger.tag_set, _known(seen))
        if not (gold := _judged(tagger, unseen, proposer)):
            logger.warning("the model gets no reranker's trees: its taggers find no span in unseen documents")
            return None
        folds.append(_Fold(gold, _judged(tagger, lines, proposer)))
    return folds


def _judged(tagger: Tagger, documents: Sequence[Document], proposer: Proposer) -> _Judged | None:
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
    return _Judged(candidates, np.array([pair in spans for pair in pairs]), coding)


def _fit(
    folds: Sequence[_Fold], data: TrainingData, settings: Reranker, seed: int
) -> tuple[SpanReranker, list[Chosen], list[Chosen]]:
    """With the spans that are chosen without it and with it. A fold's candidates get their counts from the others."""
    features, targets, may_overlap = [], [], bool(data.task.overlaps)

    def counts_of(its: Sequence[_Fold]) -> KeyCounts:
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


def _counts(folds: Sequence[_Judged]) -> KeyCounts:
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


def _chosen(judged: _Judged, probabilities: np.ndarray, may_overlap: bool) -> list[Chosen]:
    candidates, chosen = judged.candidates, []
    for rows in np.split(np.arange(len(probabilities)), np.flatnonzero(np.diff(candidates.documents)) + 1):
        places = {candidates.spans[row]: row for row in rows}
        kept = best_disjoint({span: probabilities[row] for span, row in places.items()}, SPAN_FLOORS[0], may_overlap)
        chosen += [
            Chosen(its, judged.is_right[places[span]], *judged.coding[places[span]]) for span, its in kept.items()
        ]
    return chosen
