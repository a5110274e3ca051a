"""Spans of words as tag sequences, and back."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from codifica.core.task import DISCONTINUOUS, NESTED, Task
from codifica.text.words import Words

OUTSIDE = 0
#: The target of a word that has no loss.
IGNORED = -100
#: A word whose probability of being in a mention is below this is passed over by every costly step.
CANDIDATE_FLOOR = 0.02
#: Less likely spans and codes are not considered.
MIN_PROBABILITY = 0.01
#: The further layers of tags for mentions. No BRAT name has a space, so these cannot be an attribute's or an entity's.
NESTED_MENTION, FIRST_FRAGMENT, LATER_FRAGMENT = "nested mention", "first fragment", "later fragment"
MENTION_LAYERS = {NESTED_MENTION: NESTED, FIRST_FRAGMENT: DISCONTINUOUS, LATER_FRAGMENT: DISCONTINUOUS}


class Span(NamedTuple):
    """A labelled run of words. `words` includes the `gaps` between the fragments of a discontinuous span."""

    words: range
    label: str
    gaps: tuple[range, ...] = ()

    @classmethod
    def from_fragments(cls, fragments: Iterable[range], label: str) -> "Span":
        """Return the span of some fragments in order. Fragments that touch become one."""
        first, *others = [*fragments] or [range(0)]
        return reduce(cls.with_fragment, others, cls(first, label))

    @property
    def fragments(self) -> list[range]:
        edges = [self.words.start, *(edge for gap in self.gaps for edge in (gap.start, gap.stop)), self.words.stop]
        return [*map(range, edges[::2], edges[1::2])]

    def with_fragment(self, later: range) -> "Span":
        gaps = (*self.gaps, range(self.words.stop, later.start)) if later.start > self.words.stop else self.gaps
        return Span(range(self.words.start, later.stop), self.label, gaps)

    @property
    def own_words(self) -> Sequence[int]:
        return [word for fragment in self.fragments for word in fragment] if self.gaps else self.words

    def forms(self, words: Words) -> list[str]:
        return [words.forms[word] for word in self.own_words]

    def quote(self, words: Words) -> str:
        return " ".join(map(words.quote, self.fragments)) if self.gaps else words.quote(self.words)


class TagSet:
    """The tags of one layer: O, then for each label in turn B and I under `bio`, or B, I, E and S under `bioes`."""

    def __init__(self, labels: Sequence[str], scheme: str = "bio") -> None:
        self.labels, self.scheme = list(labels), scheme
        self.tags = [("O", ""), *((prefix, label) for label in labels for prefix in scheme.upper().replace("O", ""))]
        self._index = {tag: index for index, tag in enumerate(self.tags)}

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def names(self) -> list[str]:
        return [f"{prefix}-{label}" if label else prefix for prefix, label in self.tags]

    def all_outside(self, length: int) -> np.ndarray:
        """Return the tag probabilities of a text that surely has no span."""
        probabilities = np.zeros((length, len(self)), np.float32)
        probabilities[:, OUTSIDE] = 1
        return probabilities

    def encode(self, spans: Iterable[Span], length: int) -> np.ndarray:
        """Tag a text of `length` words. Where spans overlap, the longest is kept."""
        tags = np.full(length, OUTSIDE)
        for words, label, _ in sorted(spans, key=lambda span: -len(span.words)):
            if tags[words.start : words.stop].any():
                continue
            tags[words.start : words.stop] = self._index["I", label]
            tags[words[0]] = self._index["B", label]
            if self.scheme == "bioes":
                tags[words[-1]] = self._index["E" if len(words) > 1 else "S", label]
        return tags

    def spans(self, tags: np.ndarray) -> list[Span]:
        """Return the spans of any tag sequence. An I or E that continues nothing opens a span."""
        spans: list[Span] = []
        is_open = False
        for word in np.flatnonzero(tags).tolist():
            prefix, label = self.tags[tags[word]]
            if is_open and prefix in "IE" and spans[-1].words.stop == word and spans[-1].label == label:
                spans[-1] = Span(range(spans[-1].words.start, word + 1), label)
            else:
                spans.append(Span(range(word, word + 1), label))
            is_open = prefix in "BI"
        return spans

    @cached_property
    def allowed(self) -> np.ndarray:
        """Return whether the tag of each column may follow the tag of each row."""

        def may_follow(before: tuple[str, str], after: tuple[str, str]) -> bool:
            if after[0] in "IE":
                return before[0] in "BI" and before[1] == after[1]
            return self.scheme == "bio" or before[0] in "OES"

        return np.array([[may_follow(before, after) for after in self.tags] for before in self.tags])

    def decode(self, probabilities: np.ndarray, constrained: bool) -> np.ndarray:
        """Return each word's likeliest tag or, if `constrained`, the likeliest valid sequence."""
        if not constrained:
            return np.asarray(probabilities.argmax(-1))
        is_candidate = candidates(probabilities)
        tags = np.where(is_candidate, probabilities.argmax(-1), OUTSIDE)
        padded = np.concatenate([[OUTSIDE], tags, [OUTSIDE]])
        is_allowed = self.allowed[padded[:-1], padded[1:]].tolist()
        for start, stop in np.flatnonzero(np.diff(is_candidate, prepend=False, append=False)).reshape(-1, 2).tolist():
            # Where each word's likeliest tag already makes a valid sequence, no search can do better.
            if not all(is_allowed[start : stop + 1]):
                tags[start:stop] = self._viterbi(np.log(probabilities[start:stop] + 1e-12))
        return tags

    def _viterbi(self, scores: np.ndarray) -> list[int]:
        penalties = np.where(self.allowed, 0.0, -np.inf)
        best = penalties[OUTSIDE] + scores[0]
        sources = []
        for word_scores in scores[1:]:
            through = best[:, None] + penalties
            sources.append(through.argmax(0))
            best = through.max(0) + word_scores
        path = [int((best + penalties[:, OUTSIDE]).argmax())]
        for source in reversed(sources):
            path.append(int(source[path[-1]]))
        return path[::-1]

    def convert(self, probabilities: np.ndarray, target: "TagSet") -> np.ndarray:
        """Return one text's tag probabilities in another scheme for the same labels."""
        if target.scheme == self.scheme:
            return probabilities
        by_label = probabilities[:, 1:].reshape(len(probabilities), len(self.labels), len(self.scheme) - 1)
        if target.scheme == "bio":
            # S joins B, and E joins I.
            converted = by_label[..., :2] + by_label[..., :1:-1]
        else:
            following = np.concatenate([by_label[1:, :, 1:], np.zeros_like(by_label[:1, :, 1:])])
            goes_on = np.minimum(following / np.maximum(by_label.sum(-1, keepdims=True), 1e-9), 1)
            converted = np.concatenate([by_label * goes_on, by_label[..., ::-1] * (1 - goes_on)], -1)
        return np.concatenate([probabilities[:, :1], converted.reshape(len(probabilities), len(target) - 1)], 1)

    def closed_at(self, probabilities: np.ndarray, marks: Sequence[int]) -> np.ndarray:
        """Return the probabilities with no span over the words `marks`. A span that reaches one ends before it."""
        closed = probabilities.copy()
        if self.scheme == "bioes":
            last = [mark - 1 for mark in marks if mark]
            by_label = closed[last, 1:].reshape(len(last), len(self.labels), 4)
            # B joins S, and I joins E.
            by_label[..., 2:] += by_label[..., 1::-1]
            by_label[..., :2] = 0
            closed[last, 1:] = by_label.reshape(len(last), len(self) - 1)
        closed[marks] = self.all_outside(1)
        return closed

    def likeliest_label(self, probabilities: np.ndarray) -> str:
        """Return the label with the most probability over all the given words."""
        return self.labels[int(probabilities[:, 1:].sum(0).reshape(len(self.labels), -1).sum(1).argmax())]


def candidates(probabilities: np.ndarray) -> np.ndarray:
    """Return whether each word may be in a mention."""
    return np.asarray(probabilities[:, OUTSIDE] < 1 - CANDIDATE_FLOOR)


def span_probabilities(probabilities: np.ndarray, tags: TagSet) -> dict[Span, float]:
    """Return every likely span, with the probability that it opens, goes on at each next word, and closes."""
    closed = tags.convert(probabilities, TagSet(tags.labels, "bioes"))
    by_label = closed[:, 1:].reshape(len(closed), len(tags.labels), 4)
    spans = {}
    for start, label in np.argwhere(by_label[..., 0] + by_label[..., 3] >= MIN_PROBABILITY).tolist():
        still_open, _, _, ends_here = by_label[start, label].tolist()
        stop = start + 1
        while True:
            if ends_here >= MIN_PROBABILITY:
                spans[Span(range(start, stop), tags.labels[label])] = ends_here
            if still_open < MIN_PROBABILITY or stop == len(closed):
                break
            _, inside, end, _ = by_label[stop, label].tolist()
            share = still_open / max(inside + end, still_open)
            still_open, ends_here, stop = share * inside, share * end, stop + 1
    return spans


def layer_tags(task: Task) -> dict[str, TagSet]:
    """Return the tags of each attribute, entity type and further layer of mentions, in the order of their heads."""
    attributes = {name: TagSet(values) for name, values in task.attributes.items()}
    further = {name: TagSet(task.labels) for name, kind in MENTION_LAYERS.items() if kind in task.overlaps}
    return attributes | {entity: TagSet([entity]) for entity in task.entities} | further
