"""Cross-validation folds: candidates from taggers that did not see their documents, judged against the gold."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from codifica.core.record import Document
from codifica.models.tagger import Tagger
from codifica.pipeline.linking import TermCache
from codifica.pipeline.protocols import Query
from codifica.runtime.known_wordings import KnownWordings
from codifica.runtime.proposals import Proposer
from codifica.runtime.span_features import Candidates, find_candidates
from codifica.scoring.ner_f1.span_f1 import count_matches, total
from codifica.text.segmentation import segment
from codifica.text.words import Words
from codifica.training.data import TrainingData
from codifica.training.dictionary_training import build_dictionary
from codifica.training.recipe import Recipe
from codifica.training.synthetic import synthetic_texts
from codifica.training.targets import span_of
from codifica.training.wordings import count_wordings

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
