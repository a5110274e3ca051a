"""From texts to records: a model's stages, in order. The command line, the service, Ray and `annotate` run them."""

import gc
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, ScoredCode, as_document, has_referents, is_document, scored_items
from codifica.core.task import NO_LOCAL_RULES, SEVERAL_CODES, LocalRules, Task, Terminology
from codifica.pipeline.abbreviations import find_abbreviations
from codifica.pipeline.analysis import SHORTLIST, Analysis, Linker, Ranking, Stage, WordTagger
from codifica.pipeline.assertion import flag_mentions
from codifica.pipeline.codes import (
    TermCache,
    add_further_codes,
    calibrate_scores,
    link_spans,
    rank_document_codes,
    rank_given_mentions,
    scored_code,
    term_document,
)
from codifica.pipeline.identity import Identity
from codifica.pipeline.overrides import Corrections, TermOverrides
from codifica.pipeline.spans import SpanDecoder
from codifica.pipeline.tags import TagSet
from codifica.text.segmentation import segment

#: Texts are read together up to about this many characters, so that batches fill while memory stays flat.
_CHUNK_CHARACTERS = 100_000


def build_stages(
    task: Task, config: Mapping[str, Any], tagger: WordTagger | None, linker: Linker | None, rules: LocalRules
) -> dict[str, Stage]:
    """Return by name the stages that a checkpoint's config asks for. Without a tagger, they can only link."""
    scheme = task.scheme
    cached_linker = None if linker is None else TermCache(linker)
    linking = partial(link_spans, scheme=scheme, linker=cached_linker, floor=config.get("score_floor") or 0)
    if tagger is None:
        return {"linker": linking} | ({"overrides": TermOverrides(task, rules, [linking])} if rules.terms else {})
    tags, tagging = TagSet(task.labels, config["tags"]), partial(tag_words, tagger=tagger)
    by_class, suggest = has_referents(task.attributes), config["suggest"]
    ranking = partial(rank_document_codes, scheme=scheme, rule=config["ranking"], suggest=suggest, by_class=by_class)
    learned = set((config.get("training_texts") or "").split()) - {text_hash("")}
    stages: dict[str, Stage | None] = {
        "segmentation": partial(segment_texts, rules=rules),
        "tagger": tagging,
        "spans": SpanDecoder(task, tags, config["constrained"], config["span_floor"], suggest),
        "abbreviations": find_abbreviations if config.get("abbreviations") else None,
        "linker": linking,
        "corrections": Corrections(config["corrections"], scheme) if config.get("corrections") else None,
        "overrides": TermOverrides(task, rules, [tagging, linking], tags) if rules.terms else None,
        "assertion": partial(flag_mentions, rules=rules, by_class=by_class),
        "further codes": add_further_codes if SEVERAL_CODES in task.overlaps else None,
        "codes": ranking,
        "calibration": partial(calibrate_scores, curve=config["calibration"]),
        "training texts": partial(_mark_training_texts, hashes=learned) if learned else None,
    }
    return {name: stage for name, stage in stages.items() if stage is not None}


def segment_texts(analyses: Sequence[Analysis], rules: LocalRules = NO_LOCAL_RULES) -> None:
    for analysis in analyses:
        analysis.segmentation = segment(analysis.words, rules)
        analysis.words = analysis.segmentation.words


def tag_words(analyses: Sequence[Analysis], tagger: WordTagger) -> None:
    texts = [analysis.words for analysis in analyses]
    coded = [[span.words for span in analysis.spans] for analysis in analyses]
    top_k = max((analysis.top_k for analysis in analyses), default=SHORTLIST)
    for analysis, scores in zip(analyses, tagger.score_words(texts, coded, top_k), strict=True):
        analysis.scores = scores


def text_hash(text: str) -> str:
    """Return a short hash that does not depend on a byte order mark, the line endings or other spacing."""
    words = " ".join(text.removeprefix("\ufeff").split())
    return hashlib.sha256(words.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def joined_hashes(groups: Iterable[str | None]) -> str | None:
    """Return the union of some hashes, or of lists of them, as a config stores it."""
    return " ".join(sorted({digest for group in groups for digest in (group or "").split()})) or None


def _mark_training_texts(analyses: Sequence[Analysis], hashes: Set[str]) -> None:
    """Mark the texts that the model was trained on, so that nobody takes its score there for a measurement."""
    for analysis in analyses:
        analysis.document.seen_in_training = text_hash(analysis.document.text) in hashes or None


@dataclass
class ReviewThreshold:
    """The stage that marks the mentions that score below `min_score`, and drops none."""

    min_score: float

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            for mention in analysis.document.mentions:
                mention.needs_review = (mention.score or 0) < self.min_score


@dataclass
class Pipeline:
    """A model's named stages, in order. A linker's pipeline has no `tagger` and no `spans`."""

    task: Task
    identity: Identity
    stages: dict[str, Stage]
    terminology: Terminology | None = None
    #: A `map` that shares chunks among processes. They have the stages as first built, so `replace` leaves it behind.
    workers: Callable[..., Iterator[list[Document]]] | None = field(default=None, init=False)

    def annotate(self, texts: Iterable[str | Document]) -> Iterator[Document]:
        """Yield each text's record. If you pass a `Document`, the result keeps its id and its columns."""
        return chain.from_iterable(self.coded_chunks(texts))

    def coded_chunks(self, texts: Iterable[str | Document]) -> Iterator[list[Document]]:
        """Yield the records in the groups in which they are coded."""
        self.check_finds_mentions()
        coded = (self.workers or map)(self.code, in_chunks(texts))
        return map(self._with_descriptions, map(self._watched, coded))

    def check_finds_mentions(self) -> None:
        if "tagger" not in self.stages:
            raise CodificaError(f"{self.identity.name} is a linker: it codes bare terms but does not find mentions")

    def code(self, documents: Sequence[Document]) -> list[Document]:
        """Return the records of one chunk, without their descriptions."""
        with collector_paused():
            return [analysis.document for analysis in self.analyse(documents)]

    def analyse(self, documents: Sequence[Document]) -> list[Analysis]:
        """Run every stage on some documents in one go, and keep what lies behind each result."""
        analyses = [Analysis.from_document(document, str(self.identity)) for document in documents]
        for stage in self.stages.values():
            stage(analyses)
        return analyses

    def _watched(self, documents: list[Document]) -> list[Document]:
        """Show the records to any stage that judges a run as a whole. A worker's copy of a stage sees only a part."""
        for stage in self.stages.values():
            if hasattr(stage, "watch"):
                stage.watch(documents)
        return documents

    def _with_descriptions(self, documents: list[Document]) -> list[Document]:
        if self.terminology:
            self.terminology.describe(chain.from_iterable(map(scored_items, documents)))
            for tumour in chain.from_iterable(document.tumours or () for document in documents):
                tumour.description = self.terminology.description(tumour.morphology)
        return documents

    def link(self, terms: Sequence[str], top_k: int, labels: Sequence[str | None] | None) -> list[list[ScoredCode]]:
        """Return the best codes of each bare term, with their descriptions."""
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
        """Return the best codes of each pair of a bare term and its label, which may be None."""
        rankings = [ranking for [ranking] in self.rank_mentions([term_document(*pair) for pair in terms], top_k)]
        if isinstance(local := self.stages.get("overrides"), TermOverrides):
            return [local.relink(term, ranking) for (term, _), ranking in zip(terms, rankings, strict=True)]
        return rankings

    def rank_mentions(self, documents: Iterable[Document], top_k: int) -> Iterator[list[Ranking]]:
        """Yield the best codes of the mentions that each document already has, read in their context."""
        coding = [stage for name, stage in self.stages.items() if name in ("tagger", "linker")]
        for chunk in in_chunks(documents):
            yield from rank_given_mentions(coding, chunk, top_k)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection. The stages make many objects and no cycles, and a collection walks all torch's too."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_chunks(texts: Iterable[str | Document]) -> Iterator[list[Document]]:
    """Group texts, documents or rows into the lists of documents that are coded together."""
    chunk: list[Document] = []
    characters = 0
    for text in texts:
        chunk.append(_as_note(text))
        # An empty text must count for something, or a stream of them would never fill a chunk.
        characters += len(chunk[-1].text) + 100
        if characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def is_one_note(given: Any) -> bool:
    """Return whether `annotate` was given one text, document or row, rather than a table or a stream of them."""
    if hasattr(given, "columns"):
        return is_document(given)
    if _is_row(given):
        return not _is_nested(given.get("text"))
    return isinstance(given, bytes) or is_document(given) or not _is_nested(given)


def notes_of(given: Any) -> Iterable[Any]:
    """Return the notes of a table or a stream. Iterating over a DataFrame or a dict would give its columns' names."""
    if hasattr(given, "columns") and hasattr(given, "to_pylist"):
        return given.to_pylist()
    if hasattr(given, "columns") or _is_row(given):
        names = list(given.columns if hasattr(given, "columns") else given.keys())
        _check_has_text(names)
        return [dict(zip(names, cells, strict=True)) for cells in zip(*(given[name] for name in names), strict=True)]
    # A Dataset may be set to give its rows as tensors or DataFrames.
    return given.with_format(None) if hasattr(given, "with_format") else given


def _as_note(given: Any) -> Document:
    """Return a text, a document or a row as a document. A row's `id` is kept, and its plain cells as `columns`."""
    if isinstance(given, str):
        return Document("", given)
    if is_document(given):
        return as_document(given)
    if not _is_row(given):
        raise CodificaError(f"expected a text, a Document or a row, not {type(given).__name__}")
    _check_has_text(list(given.keys()))
    # NumPy's scalars are no JSON.
    row = {str(name): cell.item() if getattr(cell, "ndim", None) == 0 else cell for name, cell in given.items()}
    given_id, text = row.pop("id", None), row.pop("text")
    name = "" if given_id is None else str(given_id)
    if not isinstance(text, str):
        raise CodificaError(f"the text of row {name!r} is {type(text).__name__}, not a string")
    if "mentions" in row and "model" in row:
        return Document(name, text, columns=dict(row.get("columns") or {}))
    return Document(name, text, columns={key: plain_cell(cell) for key, cell in row.items() if not _is_nested(cell)})


def _is_row(given: Any) -> bool:
    """Return whether an input is a mapping, or a pandas Series with `text` in its index. Another Series is a column."""
    return isinstance(given, Mapping) or (hasattr(given, "keys") and not hasattr(given, "columns") and "text" in given)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str)


def plain_cell(cell: Any) -> Any:
    """Return a cell as JSON would have it: a date is a string, and pandas' missing values are null."""
    if cell is None or (str(cell) in ("nan", "NaT", "<NA>") and not isinstance(cell, str)):
        return None
    return cell if isinstance(cell, str | int | float) else str(cell)


def _check_has_text(names: list[Any]) -> None:
    if "text" not in names:
        shown = ", ".join(map(str, names[:8]))
        raise CodificaError(f"no column is named 'text', among {shown}; rename it, or give that column alone")
