"""A segmented text: its sentences, with their place in lists, fields, specimens and sections."""

from bisect import bisect_right
from dataclasses import dataclass, field

from codifica.text.markers import Marker
from codifica.text.words import Words


@dataclass
class Segment:
    """A sentence, or a heading, list item or `field: value` line that is not even that."""

    words: range
    #: Whether it opens an item: a logical line, a list item or a specimen. No mention runs into one.
    opens_item: bool
    indent: int = 0
    follows_blank: bool = False
    marker: Marker | None = None
    #: The first word of the value of each of its fields.
    values: list[int] = field(default_factory=list)
    #: The kind of section that it heads, alone or as the label of its first field.
    heading: str | None = None
    section: str | None = None
    #: The letter or number of the specimen that it is about.
    specimen: str | None = None
    #: What introduces the list that it is an item of, as "No se observa:" does.
    header: "Segment | None" = field(default=None, repr=False)

    @property
    def body(self) -> range:
        """The words after its marker."""
        return range(self.marker.stop, self.words.stop) if self.marker else self.words


@dataclass
class Segmentation:
    #: Each item ends in a punctuation mark. Where the text has none, it is a full stop of no width.
    words: Words
    #: In order. They cover the words.
    segments: list[Segment]

    def index(self, word: int) -> int:
        return bisect_right(self.words.sentence_starts, word) - 1

    def enclosing(self, span: range) -> range:
        """The words of the segments that a span touches."""
        return range(self.segments[self.index(span[0])].words.start, self.segments[self.index(span[-1])].words.stop)

    def item_ends(self) -> list[int]:
        """The punctuation marks that end an item."""
        return [segment.words.start - 1 for segment in self.segments[1:] if segment.opens_item]
