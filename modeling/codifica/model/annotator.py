"""From per-word scores to documents: the path that taggers, ensembles and the dictionary share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np

from .base import CodificaModel
from .configuration import AnnotatorConfig
from .document import Document, Mention, ScoredCode
from .errors import CodificaError
from .ranking import SHORTLIST, Ranking, add_rankings, scaled
from .tags import Span, TagSet
from .words import Words

# Texts are read together up to about this many characters, so that batches fill while memory stays flat.
_CHUNK_CHARACTERS = 200_000


@dataclass
class WordScores:
    """What a model makes of each word of one text."""

    #: Words by tags, for the mentions.
    tags: np.ndarray
    #: The same for each attribute and each entity type.
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The code heads' shortlist for each word that may be in a mention.
    codes: dict[int, Ranking] = field(default_factory=dict)

    def mean_codes(self, words: range) -> Ranking:
        return add_rankings((self.codes.get(word, []) for word in words), len(words))


class Annotator(CodificaModel):
    def __init__(self, config: AnnotatorConfig) -> None:
        super().__init__(config)
        self.tag_set = TagSet(self.task.labels, config.tags)
        self.layers = {name: TagSet(values) for name, values in self.task.attributes.items()}
        self.layers |= {entity: TagSet([entity]) for entity in self.task.entities}

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """Score each text. The words of its spans in `coded` get codes even where they seem to be in no mention."""
        raise NotImplementedError

    def ask_linkers(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        """The linkers' part of each term's code scores, to which the words' part is added."""
        return [[] for _ in queries]

    @overload
    def annotate(self, texts: str | Document) -> Document: ...
    @overload
    def annotate(self, texts: Sequence[str | Document]) -> list[Document]: ...  # type: ignore[overload-overlap]
    @overload
    def annotate(self, texts: Iterable[str | Document]) -> Iterator[Document]: ...
    def annotate(self, texts: Any) -> Any:
        """Find and code the mentions of one text, or of many in order: a list gives a list, a stream a stream.

        A `Document` in place of a text lends its id to the result.
        """
        if isinstance(texts, str | Document):
            return self.annotate([texts])[0]
        documents = (document for chunk in _chunks(texts) for document, _ in self.read(chunk))
        return list(documents) if isinstance(texts, Sized) else documents

    def rank_terms(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        documents = [Document("", term, [Mention(0, len(term), term, label or "")]) for term, label in queries]
        return [rankings[0] for rankings in self.rank_mentions(documents, top_k)]

    def rank_mentions(self, documents: Iterable[Document], top_k: int) -> Iterator[list[Ranking]]:
        """The best codes of the mentions that each document already has, read in their context."""
        for chunk in _chunks(documents):
            texts = [Words.of(document.text) for document in chunk]
            spans = [
                [Span(words.touching(mention.start, mention.end), mention.label) for mention in document.mentions]
                for words, document in zip(texts, chunk, strict=True)
            ]
            coded = [[span.words for span in its_spans] for its_spans in spans]
            with self.answering():
                scores = self.score_words(texts, coded, top_k)
                linked = self._link_spans(texts, spans, top_k)
            for its_scores, its_spans, its_links in zip(scores, spans, linked, strict=True):
                yield [
                    add_rankings([its_scores.mean_codes(span.words), links])[:top_k]
                    for span, links in zip(its_spans, its_links, strict=True)
                ]

    def read(self, chunk: Sequence[Document]) -> list[tuple[Document, WordScores]]:
        """Annotate some documents in one go, and give the scores behind each result too."""
        texts = [Words.of(document.text) for document in chunk]
        with self.answering():
            scores = self.score_words(texts, [[]] * len(texts), SHORTLIST)
            tags = [self.tag_set.decode(its_scores.tags, self.config.constrained) for its_scores in scores]
            spans = [self.tag_set.spans(its_tags) for its_tags in tags]
            linked = self._link_spans(texts, spans, SHORTLIST)
        identity = self.identity
        documents = []
        for index, (words, its_scores) in enumerate(zip(texts, scores, strict=True)):
            mentions = [
                self._mention(words, span, its_scores, tags[index], links)
                for span, links in zip(spans[index], linked[index], strict=True)
            ]
            codes, entities = self._rank_document(mentions), self._entities(words, its_scores)
            documents.append(Document(chunk[index].id, words.text, mentions, codes, identity, entities))
        return list(zip(documents, scores, strict=True))

    def _link_spans(self, texts: Sequence[Words], spans: Sequence[list[Span]], top_k: int) -> list[list[Ranking]]:
        queries = [
            [(_located(words, span).text if span.words else "", span.label or None) for span in its_spans]
            for words, its_spans in zip(texts, spans, strict=True)
        ]
        distinct = list(dict.fromkeys(query for its_queries in queries for query in its_queries if query[0]))
        rankings = dict(zip(distinct, self.ask_linkers(distinct, top_k) if distinct else [], strict=True))
        return [[rankings.get(query, []) for query in its_queries] for its_queries in queries]

    def _mention(self, words: Words, span: Span, scores: WordScores, tags: np.ndarray, links: Ranking) -> Mention:
        rows = slice(span.words.start, span.words.stop)
        mention = _located(words, span, _weakest(scores.tags[rows], tags[rows]))
        for name in self.task.attributes:
            mention.attributes[name] = self.layers[name].likeliest_label(scores.layers[name][rows])
        # The heads' probabilities already allow for the word being in no mention; a linker's do not.
        ranking = add_rankings([scores.mean_codes(span.words), scaled(links, mention.score or 0.0)])
        if not ranking:
            return mention
        best = self.scored(*ranking[0])
        return replace(mention, code=best.code, score=best.score, isco_group=best.isco_group)

    def _entities(self, words: Words, scores: WordScores) -> list[Mention]:
        entities = []
        for name in self.task.entities:
            tags = self.layers[name].decode(scores.layers[name], self.config.constrained)
            for span in self.layers[name].spans(tags):
                rows = slice(span.words.start, span.words.stop)
                entities.append(_located(words, span, _weakest(scores.layers[name][rows], tags[rows])))
        return sorted(entities, key=lambda entity: (entity.start, entity.end))

    def _rank_document(self, mentions: Sequence[Mention]) -> list[ScoredCode]:
        evidence = defaultdict(list)
        for mention in mentions:
            if mention.code is not None:
                evidence[mention.code].append(mention.score or 0.0)
        # Ranked by the doubt that is left, which keeps its precision where a score would round to 1.
        combine = min if self.config.ranking == "best" else math.prod
        doubts = {code: combine([1 - score for score in scores]) for code, scores in evidence.items()}
        return [self.scored(code, 1 - doubts[code]) for code in sorted(doubts, key=doubts.__getitem__)]


def _located(words: Words, span: Span, score: float | None = None) -> Mention:
    start, end = words.offsets(span.words)
    return Mention(start, end, words.text[start:end], span.label, score=score)


def _weakest(probabilities: np.ndarray, tags: np.ndarray) -> float:
    """A span is as likely as the least likely of its tags."""
    return round(float(probabilities[np.arange(len(tags)), tags].min()), 6)


def _chunks(texts: Iterable[str | Document]) -> Iterator[list[Document]]:
    chunk: list[Document] = []
    characters = 0
    for text in texts:
        if not isinstance(text, str | Document):
            raise CodificaError(f"expected a text or a Document, not {type(text).__name__}")
        chunk.append(Document("", text) if isinstance(text, str) else text)
        # An empty text must count for something, or a stream of them would never be answered.
        characters += len(chunk[-1].text) + 100
        if characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
