"""From texts to documents: the path that taggers, ensembles and the dictionary share."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from typing import Any, overload

from .base import CodificaModel
from .configuration import AnnotatorConfig
from .decoding import Decoder
from .document import Document, Mention
from .errors import CodificaError
from .ranking import SHORTLIST, Ranking, add_rankings
from .tags import Span, TagSet
from .word_scores import WordScores
from .words import Words

# Texts are read together up to about this many characters, so that batches fill while memory stays flat.
_CHUNK_CHARACTERS = 200_000
_REMEMBERED_LINKS = 20_000


class Annotator(CodificaModel):
    def __init__(self, config: AnnotatorConfig) -> None:
        super().__init__(config)
        self.tag_set = TagSet(self.task.labels, config.tags)
        self.layers = {name: TagSet(values) for name, values in self.task.attributes.items()}
        self.layers |= {entity: TagSet([entity]) for entity in self.task.entities}
        self._links_of: object = None
        self._links: dict[tuple[str, str | None], Ranking] = {}

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """Score each text. The words of its spans in `coded` get codes even where they seem to be in no mention."""
        raise NotImplementedError

    def ask_linkers(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        """The linkers' part of each term's code scores, to which the words' part is added."""
        return [[] for _ in queries]

    @overload
    def annotate(self, texts: str | Document) -> Document: ...  # type: ignore[overload-overlap]
    @overload
    def annotate(self, texts: Sequence[str | Document]) -> list[Document]: ...  # type: ignore[overload-overlap]
    @overload
    def annotate(self, texts: Iterable[str | Document]) -> Iterator[Document]: ...
    def annotate(self, texts: Any) -> Any:
        """Find and code the mentions of one text, or of many in order: a list gives a list, a stream a stream.

        A `Document` in place of a text lends its id and its columns to the result.
        """
        if isinstance(texts, str | Document):
            return self.annotate([texts])[0]
        documents = (document for chunk in in_chunks(texts) for document, _ in self.read(chunk))
        return list(documents) if isinstance(texts, Sized) else documents

    def rank_terms(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        documents = [Document("", term, [Mention(0, len(term), term, label or "")]) for term, label in queries]
        return [rankings[0] for rankings in self.rank_mentions(documents, top_k)]

    def rank_mentions(self, documents: Iterable[Document], top_k: int) -> Iterator[list[Ranking]]:
        """The best codes of the mentions that each document already has, read in their context."""
        for chunk in in_chunks(documents):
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
                yield [add_rankings([its_scores.mean_codes(span.words), its_links[span]])[:top_k] for span in its_spans]

    def read(self, chunk: Sequence[Document]) -> list[tuple[Document, WordScores]]:
        """Annotate some documents in one go, and give the scores behind each result too."""
        texts = [Words.of(document.text) for document in chunk]
        with self.answering():
            scores = self.score_words(texts, [[]] * len(texts), SHORTLIST)
            parts = self.config, self.task, self.tag_set, self.layers
            decoders = [Decoder(*parts, *pair) for pair in zip(texts, scores, strict=True)]
            linked = self._link_spans(texts, [decoder.spans for decoder in decoders], SHORTLIST)
        identity = self.identity
        documents = []
        for given, decoder, links in zip(chunk, decoders, linked, strict=True):
            documents.append(decoder.document(given.id, identity, links))
            documents[-1].columns = dict(given.columns)
        return list(zip(documents, scores, strict=True))

    def _link_spans(
        self, texts: Sequence[Words], spans: Sequence[Collection[Span]], top_k: int
    ) -> list[dict[Span, Ranking]]:
        """Each distinct wording is linked once."""
        queries = [
            {span: (words.quote(span.words), span.label or None) for span in its_spans}
            for words, its_spans in zip(texts, spans, strict=True)
        ]
        if self._links_of != (self.identity, top_k) or len(self._links) > _REMEMBERED_LINKS:
            self._links_of, self._links = (self.identity, top_k), {}
        known = self._links
        if new := list(dict.fromkeys(q for its in queries for q in its.values() if q[0] and q not in known)):
            known.update(zip(new, self.ask_linkers(new, top_k), strict=True))
        return [{span: known.get(query, []) for span, query in its.items()} for its in queries]


def in_chunks(texts: Iterable[str | Document]) -> Iterator[list[Document]]:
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
