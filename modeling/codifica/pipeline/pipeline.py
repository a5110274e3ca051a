"""From texts to records. The command line, the service, Ray and `model.annotate` all run this."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention, ScoredCode, as_document, is_document, scored_items
from codifica.core.task import Task, Terminology
from codifica.pipeline.analysis import Analysis, Ranking, Stage
from codifica.pipeline.codes import scored_code
from codifica.pipeline.identity import Identity
from codifica.pipeline.overrides import TermOverrides
from codifica.pipeline.tags import Span

# MERGED What `annotate` accepts: texts, documents, and the rows or columns of a table.


def is_one_note(given: Any) -> bool:
    if hasattr(given, "columns") and not is_document(given):
        return False
    if _is_row(given):
        return not isinstance(given.get("text"), Iterable) or isinstance(given["text"], str)
    return isinstance(given, str | bytes) or is_document(given) or not isinstance(given, Iterable)


def notes_of(given: Any) -> Iterable[Any]:
    """Iterating over a DataFrame, or over a dict of columns, would give the names of the columns."""
    if hasattr(given, "columns") and hasattr(given, "to_pylist"):
        return given.to_pylist()
    if hasattr(given, "columns") or _is_row(given):
        _check_has_text(names := list(given.columns if hasattr(given, "columns") else given.keys()))
        return [dict(zip(names, cells, strict=True)) for cells in zip(*(given[name] for name in names), strict=True)]
    # A Dataset may be set to give its rows as tensors or DataFrames.
    return given.with_format(None) if hasattr(given, "with_format") else given


def as_note(given: Any) -> Document:
    """A row lends its `id`, and its plain cells as `columns`."""
    if isinstance(given, str):
        return Document("", given)
    if is_document(given):
        return as_document(given)
    if not _is_row(given):
        raise CodificaError(f"expected a text, a Document or a row, not {type(given).__name__}")
    _check_has_text(list(given.keys()))
    # NumPy's scalars are no JSON.
    row = {str(name): cell.item() if getattr(cell, "ndim", None) == 0 else cell for name, cell in given.items()}
    name, text = str("" if (id := row.pop("id", None)) is None else id), row.pop("text")
    if not isinstance(text, str):
        raise CodificaError(f"the text of row {name!r} is {type(text).__name__}, not a string")
    if "mentions" in row and "model" in row:
        return Document(name, text, columns=dict(row.get("columns") or {}))
    return Document(name, text, columns={key: _plain(cell) for key, cell in row.items() if not _is_nested(cell)})


def _is_row(given: Any) -> bool:
    """A pandas Series is a row if its index has `text`. Else it is a column of texts."""
    return isinstance(given, Mapping) or (hasattr(given, "keys") and not hasattr(given, "columns") and "text" in given)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str)


def _plain(cell: Any) -> Any:
    """As JSON has it: a date is a string, and pandas' missing values are null."""
    if cell is None or (str(cell) in ("nan", "NaT", "<NA>") and not isinstance(cell, str)):
        return None
    return cell if isinstance(cell, str | int | float) else str(cell)


def _check_has_text(names: list[Any]) -> None:
    if "text" not in names:
        shown = ", ".join(map(str, names[:8]))
        raise CodificaError(f"no column is named 'text', among {shown}; rename it, or give that column alone")


# Texts are read together up to about this many characters, so that batches fill while memory stays flat.
_CHUNK_CHARACTERS = 100_000


@dataclass
class Pipeline:
    task: Task
    identity: Identity
    #: In order. A linker's pipeline has no `tagger` and no `spans`.
    stages: dict[str, Stage]
    #: Gives the codes their descriptions.
    terminology: Terminology | None = None
    #: Shares the chunks among processes. They have the stages as they were built, so `replace` leaves it behind.
    workers: Callable[..., Iterator[list[Document]]] | None = field(default=None, init=False)

    def annotate(self, texts: Iterable[str | Document]) -> Iterator[Document]:
        """A `Document` in place of a text lends its id and its columns to the result."""
        return chain.from_iterable(self.coded_chunks(texts))

    def coded_chunks(self, texts: Iterable[str | Document]) -> Iterator[list[Document]]:
        self.check_finds_mentions()
        return map(self._described, (self.workers or map)(self.code, in_chunks(texts)))

    def check_finds_mentions(self) -> None:
        if "tagger" not in self.stages:
            raise CodificaError(f"{self.identity.name} is a linker: it codes bare terms but does not find mentions")

    def code(self, documents: Sequence[Document]) -> list[Document]:
        """The records without their descriptions."""
        with collector_paused():
            return [analysis.document for analysis in self.analyse(documents)]

    def analyse(self, documents: Sequence[Document]) -> list[Analysis]:
        """Run every stage on some documents in one go, and keep what lies behind each result."""
        analyses = [Analysis.of(document, str(self.identity)) for document in documents]
        for stage in self.stages.values():
            stage(analyses)
        return analyses

    def _described(self, documents: list[Document]) -> list[Document]:
        if self.terminology:
            self.terminology.describe(chain.from_iterable(map(scored_items, documents)))
            for tumour in (tumour for document in documents for tumour in document.tumours or ()):
                tumour.description = self.terminology.description(tumour.morphology)
        return documents

    def link(self, terms: Sequence[str], top_k: int, labels: Sequence[str | None] | None) -> list[list[ScoredCode]]:
        """The best codes of each bare term."""
        if top_k < 1:
            raise CodificaError("top_k must be at least 1")
        pairs = list(zip(terms, labels or [None] * len(terms), strict=True))
        distinct = list(dict.fromkeys(pairs))
        rankings = dict(zip(distinct, self.rank_terms(distinct, top_k), strict=True))
        linked = [[scored_code(self.task.scheme, c, round(score, 6)) for c, score in rankings[pair]] for pair in pairs]
        if self.terminology:
            self.terminology.describe(chain.from_iterable(linked))
        return linked

    def rank_terms(self, terms: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        """Each term is given with its label, where that is known."""
        documents = [Document("", term, [Mention(0, len(term), term, label or "")]) for term, label in terms]
        rankings = [its[0] for its in self.rank_mentions(documents, top_k)]
        if isinstance(local := self.stages.get("overrides"), TermOverrides):
            return [local.relink(term, ranking) for (term, _), ranking in zip(terms, rankings, strict=True)]
        return rankings

    def rank_mentions(self, documents: Iterable[Document], top_k: int) -> Iterator[list[Ranking]]:
        """The best codes of the mentions that each document already has, read in their context."""
        for chunk in in_chunks(documents):
            analyses = [Analysis.of(document, top_k=top_k) for document in chunk]
            spans = [
                [Span(analysis.words.touching(m.start, m.end), m.label) for m in document.mentions]
                for analysis, document in zip(analyses, chunk, strict=True)
            ]
            for analysis, its_spans in zip(analyses, spans, strict=True):
                analysis.spans = dict.fromkeys(its_spans, 1.0)
            for name, stage in self.stages.items():
                if name in ("tagger", "linker"):
                    stage(analyses)
            for analysis, its_spans in zip(analyses, spans, strict=True):
                yield [analysis.rankings.get(span, [])[:top_k] for span in its_spans]


@contextmanager
def collector_paused() -> Iterator[None]:
    """The stages make many objects and no cycles. Each collection that they set off would walk all of torch's, too."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_chunks(texts: Iterable[str | Document]) -> Iterator[list[Document]]:
    chunk: list[Document] = []
    characters = 0
    for text in texts:
        chunk.append(as_note(text))
        # An empty text must count for something, or a stream of them would never fill a chunk.
        characters += len(chunk[-1].text) + 100
        if characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
