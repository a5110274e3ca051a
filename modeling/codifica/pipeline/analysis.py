"""What the stages know about one document so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from codifica.core.record import Document, Mention
from codifica.pipeline.protocols import WordScores
from codifica.pipeline.rankings import SHORTLIST, Ranking
from codifica.pipeline.tags import Span
from codifica.text.segments import Segmentation
from codifica.text.words import Words


@dataclass
class Analysis:
    """Each field after `words` is filled by the stage that its comment names."""

    #: The result.
    document: Document
    words: Words
    #: How many codes are kept for a word or a span.
    top_k: int = SHORTLIST
    #: segmentation, which also adds to `words` the full stops that the text's lines leave out.
    segmentation: Segmentation | None = None
    #: tagger
    scores: WordScores | None = None
    #: spans: those to link, with their probabilities. Besides the mentions, they may hold some that fell short.
    spans: dict[Span, float] = field(default_factory=dict)
    #: spans: the document's mentions, by their words.
    mentions: dict[Span, Mention] = field(default_factory=dict)
    #: spans: the codes of those that a model has decoded itself, in place of its words' codes.
    head_codes: dict[Span, Ranking] = field(default_factory=dict)
    #: linker: the codes of each of `spans`.
    rankings: dict[Span, Ranking] = field(default_factory=dict)
    #: overrides: where the user has decided. Those that are not among `mentions` are never to be coded.
    overridden: set[Span] = field(default_factory=set)

    @classmethod
    def of(cls, given: Document, model: str | None = None, top_k: int = SHORTLIST) -> "Analysis":
        """The given document lends its text, id and columns, and is left as it is."""
        return cls(
            Document(given.id, given.text, model=model, columns=dict(given.columns)), Words.of(given.text), top_k
        )


#: A stage takes many documents at once, so that a model can fill its batches.
Stage = Callable[[Sequence[Analysis]], None]
