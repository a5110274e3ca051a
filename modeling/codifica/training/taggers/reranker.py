"""Fitting the span reranker and the floors, by cross-validation: each tagger finds candidates in unseen documents."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from codifica.compact.arrays import sigmoid
from codifica.compact.reranker import Candidates, KeyCounts, KnownWordings, Trees, WordingCounts, find_candidates
from codifica.core.record import Document, Mention
from codifica.models.layers import Arrays
from codifica.models.tagger import Tagger
from codifica.pipeline.analysis import Query
from codifica.pipeline.codes import TermCache
from codifica.pipeline.spans import best_disjoint
from codifica.text.wordings import combined
from codifica.text.words import Words
from codifica.training.data import TrainingData, mentions_in
from codifica.training.dataset import segmented_words, span_of
from codifica.training.recipe import Recipe, Reranker
from codifica.training.synthetic import synthetic_texts

logger = logging.getLogger(__name__)

#: Without synthetic texts, the reranker would doubt every term that the corpus lacks.
_SYNTHETIC_TEXTS_PER_MENTION = 0.25
_SPAN_FLOORS, _SCORE_FLOORS = np.arange(20, 81) / 100, np.arange(0, 61) / 100
#: Floors within this much F1 of the best, or within so many mentions, are as good. The middle one is taken.
_TOLERANCE, _TOLERATED_MENTIONS = 0.001, 2
#: This is just under the probability of a wording that was annotated once, where the tagger sees nothing.
_FLOOR_WITHOUT_TREES = 0.24
_NO_COUNTS = KeyCounts(np.zeros(1, np.int64), np.zeros((1, 3), np.float32))
_BINS, _LEAF_PENALTY, _COLUMN_SHARE = 24, 10, 0.3
#: The boosting's learning rate is this over the number of trees.
_TOTAL_RATE = 12

_TrainTagger = Callable[[TrainingData, Path], Tagger]
#: A span's probability and whether it is right, followed by its row of `_Judged.coding`.
_Outcome = tuple[float, ...]


class _Judged(NamedTuple):
    """Candidate spans, compared with the gold."""

    candidates: Candidates
    is_right: np.ndarray
    #: Each row has the probability of the linker's best code, and whether that code and the span are both right.
    coding: np.ndarray


class _Fold(NamedTuple):
    gold: _Judged
    synthetic: _Judged | None


def add_reranker(model: Tagger, recipe: Recipe, data: TrainingData, folder: Path, train: _TrainTagger) -> None:
    """Fit the model's reranker, and any floors that the recipe leaves open. `train` trains each fold's tagger."""
    assert recipe.reranker is not None
    known, depth = _known_wordings(data), recipe.reranker.depth
    folds = list(_cross_validate(recipe, recipe.reranker.folds, data, folder, train))
    if len(folds) == recipe.reranker.folds:
        counts, trees, outcomes = _fit_trees(folds, data, recipe.reranker, recipe.seed)
        _set_floors(model, recipe, data, folds, outcomes)
    elif known:
        # The known wordings still give their candidates, with the rates at which they were annotated.
        counts, trees = _NO_COUNTS, _zero_trees(1, depth)
        model.config.span_floor = _FLOOR_WITHOUT_TREES if recipe.heads.span_floor is None else recipe.heads.span_floor
    else:
        return
    sizes = {"keys": len(counts.keys), "trees": len(trees.leaves), "depth": depth}
    if recipe.reranker.context:
        sizes["context"] = 1
    arrays = counts._asdict() | trees._asdict()
    if known is not None:
        sizes["wordings"] = len(known)
        table = np.array([*known.values()], np.float32).reshape(len(known), len(WordingCounts._fields))
        arrays |= {"wordings": np.array([*known], np.int64), "wording_counts": table}
    model.config.reranker, model.reranker = sizes, Arrays(arrays).to(model.device)


def _known_wordings(data: TrainingData) -> KnownWordings | None:
    """Return the wordings that give further candidates, or None if only the outer layer of tags gives any."""
    if data.has_corpus_terms:
        return _count_wordings(data)
    return KnownWordings() if data.task.overlaps else None


def _count_wordings(data: TrainingData) -> KnownWordings:
    """Return how often each term and each mention's wording occurs in the training texts, and how it was annotated."""
    labels, known = data.task.labels, KnownWordings()
    mentions_by_key: dict[int, list[Mention]] = defaultdict(list)
    # Both this and `seen` count by a wording's hash, and by whether it has a gap.
    annotated: Counter[tuple[int, bool]] = Counter()

    texts = [segmented_words(document.text) for document in data.train]
    for document, words in zip(data.train, texts, strict=True):
        keys = {}
        for mention in document.mentions:
            if mention.label in labels and (span := span_of(mention, words)).words:
                keys[span] = known.add(span.forms(words), WordingCounts())
                mentions_by_key[keys[span]].append(mention)
        annotated.update((key, bool(span.gaps)) for span, key in keys.items())
    label_of_root = {root: label for label, roots in data.roots_by_label().items() for root in roots}
    for term, code in data.terms():
        if forms := Words.from_text(term).forms:
            label = label_of_root.get(data.task.scheme.path(code)[0], labels[0])
            known[known.add(forms, WordingCounts())] = WordingCounts(labels.index(label) + 1, is_term=1)
    for key, mentions in mentions_by_key.items():
        code_share = max(Counter(mention.code for mention in mentions).values()) / len(mentions)
        known[key] = known[key]._replace(label=labels.index(mode(m.label for m in mentions)) + 1, code_share=code_share)
    seen = Counter((key, bool(span.gaps)) for words in texts for span, key in known.find(words.forms, labels))
    for key in {key for key, _ in (*seen, *annotated)}:
        known[key] = known[key]._replace(seen=seen[key, False], annotated=annotated[key, False])
        known[key] = known[key]._replace(seen_with_gap=seen[key, True], annotated_with_gap=annotated[key, True])
    return known


def _cross_validate(
    recipe: Recipe, count: int, data: TrainingData, folder: Path, train: _TrainTagger
) -> Iterator[_Fold]:
    """Train a tagger without each fold, and yield its candidates in that fold. Stop with a warning if that fails."""
    if sum(bool(document.mentions) for document in data.train) < count:
        logger.warning(f"the model gets no reranker's trees: that takes {count} or more documents with mentions")
        return
    # Neighbours go to different folds, so each gets its share of every source and of the documents with mentions.
    documents = sorted(data.train, key=lambda document: not document.mentions)
    in_context = recipe.reranker is not None and recipe.reranker.context
    for_lines = data.with_example_terms() if recipe.examples and recipe.examples.lines else data
    for number in range(count):
        logger.info(f"the reranker's tagger {number + 1} of {count}")
        seen = replace(data, train=[document for place, document in enumerate(documents) if place % count != number])
        tagger, unseen = train(seen, folder / f"fold{number + 1}"), documents[number::count]
        size = round(_SYNTHETIC_TEXTS_PER_MENTION * len(mentions_in(unseen))) if recipe.sampling.synthetic else 0
        lines = synthetic_texts(replace(for_lines, train=unseen), size, recipe.seed + 1 + number)
        known = _known_wordings(seen)
        if not (gold := _judged(tagger, unseen, known, in_context)):
            logger.warning("the model gets no reranker's trees: its taggers find no span in unseen documents")
            return
        yield _Fold(gold, _judged(tagger, lines, known, in_context))


def _judged(
    tagger: Tagger, documents: Sequence[Document], known: KnownWordings | None, in_context: bool
) -> _Judged | None:
    """Return a tagger's candidates in some documents, compared with their mentions, or None if there are none."""
    texts = [segmented_words(document.text) for document in documents]
    scores = tagger.score_words(texts, [[]] * len(texts), 1)
    if not (candidates := find_candidates(texts, scores, tagger.tag_set, known)):
        return None
    candidates = candidates.in_context(texts) if in_context else candidates
    gold = {(n, span_of(m, texts[n]), m.code) for n, document in enumerate(documents) for m in document.mentions}
    pairs = [*zip(candidates.documents.tolist(), candidates.spans, strict=True)]
    coding = np.zeros((len(pairs), 2))
    if tagger.linker is not None:
        queries = [Query(span.quote(texts[n]), span.label, texts[n], span.words) for n, span in pairs]
        for row, ranking in enumerate(TermCache(tagger.linker).rank_codes(queries, 1)):
            coding[row] = (ranking[0][1], (*pairs[row], ranking[0][0]) in gold) if ranking else 0
    gold_spans = {(number, span) for number, span, _ in gold}
    return _Judged(candidates, np.array([pair in gold_spans for pair in pairs]), coding)


def _fit_trees(
    folds: Sequence[_Fold], data: TrainingData, settings: Reranker, seed: int
) -> tuple[KeyCounts, Trees, list[_Outcome]]:
    """Return the reranker's counts and trees, and the outcomes of each fold under trees fitted to the others."""
    features, targets = [], []
    for fold in folds:
        counts = _count_keys([other for other in folds if other is not fold], data)
        features.append(np.concatenate([counts.features(part.candidates) for part in fold if part]))
        targets.append(np.concatenate([part.is_right for part in fold if part]))

    def trees(left_out: int | None) -> Trees:
        kept = [number for number in range(len(folds)) if number != left_out]
        rows, is_right = np.concatenate([features[n] for n in kept]), np.concatenate([targets[n] for n in kept])
        return boost(rows, is_right, rows[:, 0], settings.trees, settings.depth, seed)

    outcomes: list[_Outcome] = []
    for number, (gold, _) in enumerate(folds):
        correction = trees(left_out=number)(features[number][: len(gold.is_right)])
        outcomes += _outcomes(gold, sigmoid(gold.candidates.log_odds + correction), data)
    return _count_keys(folds, data), trees(left_out=None), outcomes


def _count_keys(folds: Sequence[_Fold], data: TrainingData) -> KeyCounts:
    """Sum up how the folds' candidates fared under each of their keys, such as the wording or the next word."""
    if data.has_corpus_terms:
        # A fold's known wordings come from the other folds' gold, so counts of its candidates would give that away.
        return _NO_COUNTS
    keys, values = [], []
    for candidates, is_right, _ in (fold.gold for fold in folds):
        keys_in_document = combined(candidates.keys, candidates.documents[:, None]).ravel()
        _, groups, repeats = np.unique(keys_in_document, return_inverse=True, return_counts=True)
        rows = np.stack([np.ones(len(is_right)), is_right, candidates.probabilities], 1)
        # An annotator repeats a choice within a document, so each repeat counts for less.
        values.append(rows.repeat(candidates.keys.shape[1], 0) / np.sqrt(repeats[groups])[:, None])
        keys.append(candidates.keys.ravel())
    distinct, groups = np.unique(np.concatenate(keys), return_inverse=True)
    sums = [np.bincount(groups, column) for column in np.concatenate(values).T]
    return KeyCounts(distinct, np.stack(sums, 1, dtype=np.float32))


def _outcomes(judged: _Judged, probabilities: np.ndarray, data: TrainingData) -> Iterator[_Outcome]:
    """Yield the outcome of each span that the lowest floor would keep."""
    may_overlap = bool(data.task.overlaps)
    for rows in np.split(np.arange(len(probabilities)), np.flatnonzero(np.diff(judged.candidates.documents)) + 1):
        row_of = {judged.candidates.spans[row]: row for row in rows}
        kept = best_disjoint({span: probabilities[row] for span, row in row_of.items()}, _SPAN_FLOORS[0], may_overlap)
        for span, probability in kept.items():
            yield probability, judged.is_right[row_of[span]], *judged.coding[row_of[span]]


def _set_floors(
    model: Tagger, recipe: Recipe, data: TrainingData, folds: list[_Fold], outcomes: list[_Outcome]
) -> None:
    """Choose the floors on a span's probability and on a mention's score, unless the recipe gives them."""
    gold_count = sum(len({(m.offsets, m.label) for m in document.mentions}) for document in data.train)
    plain = [row for gold, _ in folds for row in _outcomes(gold, gold.candidates.probabilities, data)]
    before, after = np.reshape(plain, (-1, 4)), np.reshape(outcomes, (-1, 4))
    _, plain_f1 = _best_floor(before[:, 0], before[:, 1], _SPAN_FLOORS, gold_count)
    floor, f1 = _best_floor(after[:, 0], after[:, 1], _SPAN_FLOORS, gold_count)
    logger.info(f"cross-validated F1: {plain_f1:.2%}, and {f1:.2%} reranked, with a floor of {floor}")
    if recipe.heads.span_floor is None:
        model.config.span_floor = floor
    if recipe.heads.score_floor is None and model.linker is not None:
        span_scores, _, code_scores, is_right = after[after[:, 0] >= model.config.span_floor].T
        model.config.score_floor, f1 = _best_floor(span_scores * code_scores, is_right, _SCORE_FLOORS, gold_count)
        logger.info(f"with the codes: {f1:.2%}, with a floor of {model.config.score_floor} on the score")


def _best_floor(scores: np.ndarray, is_right: np.ndarray, floors: np.ndarray, gold_count: int) -> tuple[float, float]:
    """Return the middle one of the best floors, and the best F1."""
    is_kept = scores >= floors[:, None]
    f1 = 2 * (is_kept @ is_right) / (is_kept.sum(1) + gold_count)
    is_good = f1 >= f1.max() - max(_TOLERANCE, _TOLERATED_MENTIONS / gold_count)
    return round(float(np.median(floors[is_good])), 2), float(f1.max())


def boost(features: np.ndarray, is_right: np.ndarray, log_odds: np.ndarray, count: int, depth: int, seed: int) -> Trees:
    """Fit oblivious trees that correct the given log-odds, by gradient boosting of the logistic loss."""
    random, trees = np.random.default_rng(seed), _zero_trees(count, depth)
    # Most rows are easy, so the bins follow the uncertain ones.
    weights = sigmoid(log_odds) * sigmoid(-log_odds) + 0.01
    edges = np.quantile(features, np.arange(1, _BINS) / _BINS, 0, method="inverted_cdf", weights=weights).T
    # The edges become thresholds, which must survive the half precision of a checkpoint's file.
    edges = edges.astype(np.float16).astype(np.float32)
    bins = np.stack([*map(np.searchsorted, edges, features.T)])
    for tree in range(count):
        predicted = sigmoid(log_odds)
        moments = is_right - predicted, predicted * (1 - predicted)
        reached = np.zeros(len(features), np.int64)
        for level in range(depth):
            columns = random.permutation(len(bins))[: round(_COLUMN_SHARE * len(bins))]
            gains = np.stack([_split_gains(reached * _BINS + bins[column], moments, 2**level) for column in columns])
            best, edge = np.unravel_index(gains.argmax(), gains.shape)
            trees.columns[tree, level], trees.thresholds[tree, level] = columns[best], edges[columns[best], edge]
            reached += (bins[columns[best]] > edge) << level
        gradient, curvature = (np.bincount(reached, moment, 2**depth) for moment in moments)
        trees.leaves[tree] = min(_TOTAL_RATE / count, 0.5) * gradient / (curvature + _LEAF_PENALTY)
        log_odds = log_odds + trees.leaves[tree, reached]
    return trees


def _zero_trees(count: int, depth: int) -> Trees:
    thresholds, leaves = np.zeros((count, depth), np.float32), np.zeros((count, 2**depth), np.float32)
    return Trees(np.zeros((count, depth), np.int64), thresholds, leaves)


def _split_gains(cells: np.ndarray, moments: tuple[np.ndarray, np.ndarray], nodes: int) -> np.ndarray:
    """Return, for each bin but the last, the gain from splitting every node after that bin."""
    gradient, curvature = (np.bincount(cells, m, nodes * _BINS).reshape(nodes, -1).cumsum(1) for m in moments)
    left = gradient**2 / (curvature + _LEAF_PENALTY)
    right = (gradient[:, -1:] - gradient) ** 2 / (curvature[:, -1:] - curvature + _LEAF_PENALTY)
    return np.asarray((left + right).sum(0)[:-1])
