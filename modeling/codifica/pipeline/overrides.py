"""Putting a user's decisions in place of the model's: their own terms, and the corrections of retraining."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from codifica.core.record import Mention
from codifica.core.schemes import Scheme
from codifica.core.task import LocalRules, LocalTerm, Task
from codifica.pipeline.analysis import SHORTLIST, Analysis, Ranking, Stage
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.codes import rank_given_mentions, term_document
from codifica.pipeline.spans import mention_at
from codifica.pipeline.tags import Span, TagSet, candidates, layer_tags
from codifica.text.wordings import WordingIndex, term_wording
from codifica.text.words import Words, fold

#: A longer mention whose code is less likely than this is only a guess.
_LIKELY_CODE = 0.5
#: One word of a wording. An accent that stands alone, as it may for an apostrophe, is folded to a space.
_FOLDED_WORD = re.compile(r"(\S+| )(?: |$)")


class Override(NamedTuple):
    """A user's decision about a span. `code` is None for words that are no mention, and empty for an uncoded one."""

    span: Span
    code: str | None
    attributes: Mapping[str, str | bool] = {}


def apply_overrides(
    analysis: Analysis, overrides: Sequence[Override], scheme: Scheme, spared: Collection[Span] = ()
) -> None:
    """Put the overrides, which may overlap, in place of every span that shares a word with one and is not `spared`."""
    if not overrides:
        return
    taken = {word for override in overrides for word in override.span.own_words}
    # The spans that fell short go too, or their codes would come back as suggestions.
    for span in {*analysis.spans, *analysis.mentions}:
        if not taken.isdisjoint(span.own_words) and span not in spared:
            analysis.spans.pop(span, None)
            analysis.rankings.pop(span, None)
            analysis.mentions.pop(span, None)
    for span, code, attributes in overrides:
        analysis.overridden.add(span)
        if code is not None:
            mention = analysis.mentions[span] = mention_at(analysis.words, span, 1.0)
            vars(mention).update(scheme.record_values(code), code=code or None, attributes=dict(attributes))
            analysis.spans[span], analysis.rankings[span] = 1.0, [(code, 1.0)] if code else []
    analysis.mentions = dict(sorted(analysis.mentions.items(), key=lambda item: (item[1].start, item[1].end)))
    analysis.document.mentions = list(analysis.mentions.values())


def _claim_words(place: range, taken: set[int]) -> bool:
    """Add the words to `taken` if none of them is there yet, and return whether they were added."""
    if is_free := taken.isdisjoint(place):
        taken.update(place)
    return is_free


class Correction(NamedTuple):
    """A phrase, as hashes, and the mentions that it must have. A config stores it as a list."""

    first_word: int
    length: int
    phrase: int
    #: The words that are decided, counted from the phrase's first. The other words are their context.
    start: int
    stop: int
    #: For each mention: its fragments' starts and stops, its label, its code and its attributes.
    mentions: Sequence[Any]


def is_apart(words: range, spans: Iterable[Span]) -> bool:
    """Return whether each span lies wholly inside the words or wholly outside them."""
    return all(len({word in words for word in span.own_words}) == 1 for span in spans)


class Corrections:
    """The stage that applies the corrections that retraining remembered, longest phrase first."""

    def __init__(self, stored: Iterable[Sequence[Any]], scheme: Scheme) -> None:
        self._scheme, self._index = scheme, WordingIndex[Correction | None]()
        for correction in map(Correction._make, stored):
            self._index.add_hashed(correction.first_word, correction.length, correction.phrase, correction, None)

    def matches(self, analysis: Analysis) -> Iterator[tuple[int, Correction]]:
        """Yield the first word and the correction of each phrase. Inside a longer mention, a phrase does not count."""
        for place, _, key in self._index.matches(analysis.words.forms):
            correction = self._index[key]
            if correction and is_apart(place[correction.start : correction.stop], analysis.mentions):
                yield place.start, correction

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            overrides, taken = [], set[int]()
            for first, correction in sorted(self.matches(analysis), key=lambda match: -match[1].length):
                decided = range(first + correction.start, first + correction.stop)
                if _claim_words(decided, taken):
                    overrides.append(Override(Span(decided, ""), None))
                    for edges, label, code, attributes in correction.mentions:
                        fragments = (range(first + start, first + stop) for start, stop in edges)
                        overrides.append(Override(Span.from_fragments(fragments, label), code or "", attributes))
            apply_overrides(analysis, overrides, self._scheme)


class TermFinder:
    """Finds a user's own terms in a text."""

    def __init__(self, terms: Iterable[LocalTerm]) -> None:
        self._terms, self._index = {term.wording: term for term in terms}, WordingIndex[None]()
        for wording in self._terms:
            self._index.add(_FOLDED_WORD.findall(wording), None)

    def find(self, words: Words, barriers: Set[int]) -> list[tuple[range, LocalTerm]]:
        """Return the terms of a text that hold none of the `barriers`, longest first and without overlaps."""
        matches, taken = [], set[int]()
        for place, _, _ in self._index.matches(words.forms):
            # The wording itself is compared, so that no hash collision can make a mention.
            term = self._terms.get(" ".join(map(fold, words.forms[place.start : place.stop])))
            if term and barriers.isdisjoint(place) and not _is_glued(words, place.start, place.stop):
                matches.append((place, term))
        matches.sort(key=lambda match: (-len(match[0]), -len(match[1].wording)))
        return [(place, term) for place, term in matches if _claim_words(place, taken)]


class TermOverrides:
    """The stage in which a user's own terms win over the model.

    `coding` has the stages that give a span the model's codes. Without `tags`, only `relink` can be used.
    """

    def __init__(self, task: Task, rules: LocalRules, coding: Sequence[Stage], tags: TagSet | None = None) -> None:
        self._task, self._rules, self._tags, self._layers = task, rules, tags, layer_tags(task)
        self._find_terms = TermFinder(rules.terms.entries).find
        self._codes_alone = lru_cache(4096)(
            lambda quote: rank_given_mentions(coding, [term_document(quote)], SHORTLIST)[0][0]
        )

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            if matches := self._find_terms(analysis.words, set(analysis.item_ends())):
                self._override(analysis, matches)

    def relink(self, text: str, ranking: Ranking) -> Ranking:
        """Return the codes of a bare term, given those that the model gives it."""
        words = Words.from_text(text)
        for place, term in self._find_terms(words, set()):
            if term.wording == term_wording(text) or not self._says_more(ranking, 1.0, words.quote(place), term):
                return [] if term.code is None else [(term.code, 1.0)]
        return ranking

    def _override(self, analysis: Analysis, matches: Sequence[tuple[range, LocalTerm]]) -> None:
        by_word = defaultdict(list)
        for span in analysis.mentions:
            for word in span.words:
                by_word[word].append(span)
        touched = {place: dict.fromkeys(span for word in place for span in by_word[word]) for place, _ in matches}
        replaced = {
            span for place, term in matches for span in touched[place] if not self._stands(analysis, span, place, term)
        }
        overrides = []
        for place, term in matches:
            former = next((analysis.mentions[span] for span in touched[place] if span in replaced), None)
            if former is not None and term.code is not None:
                overrides.append(Override(Span(place, term.label or former.label), term.code, former.attributes))
            elif touched[place] or term.code is None:
                # Inside a mention that stands, a term is no mention of its own.
                overrides.append(Override(Span(place, ""), None))
            else:
                overrides.append(self._new_mention(analysis, place, term))
        apply_overrides(analysis, overrides, self._task.scheme, analysis.mentions.keys() - replaced)

    def _stands(self, analysis: Analysis, span: Span, place: range, term: LocalTerm) -> bool:
        """Return whether a mention holds the whole term and more than punctuation besides, and says more with it."""
        words, ranking = analysis.words, analysis.rankings.get(span, [])
        holds_term = span.words.start <= place.start and place.stop <= span.words.stop
        is_longer = holds_term and any(words.forms[word][0].isalnum() for word in span.words if word not in place)
        return is_longer and self._says_more(ranking, analysis.spans[span], words.quote(place), term)

    def _says_more(self, ranking: Ranking, probability: float, quote: str, term: LocalTerm) -> bool:
        """Return whether a longer mention says more than a term, as "carcinoma ductal" does beside "carcinoma".

        A mention does not where the model only repeats the code that the term is there to correct, or guesses.
        """
        if term.code is None:
            return True
        if not ranking:
            return False
        code, score = ranking[0]
        alone = next((code for code, _ in self._codes_alone(quote)), "")
        if term.code in (code, alone):
            return True
        if self._broadest(code) == self._broadest(alone):
            return code != alone and self._broadest(code) == term.code
        return score >= _LIKELY_CODE * probability

    def _broadest(self, code: str) -> str:
        while broader := self._task.scheme.broader(code):
            code = broader
        return code

    def _new_mention(self, analysis: Analysis, place: range, term: LocalTerm) -> Override:
        """Return a mention for a term that the model missed. The tagger's leanings fill in its label and attributes."""
        scores, task = analysis.scores, self._task
        assert scores and self._tags and analysis.segmentation, "the segmentation and tagger stages come first"
        usual = "SITUACION_LABORAL" if task.scheme.is_snomed(str(term.code)) else "PROFESION"
        span = Span(place, term.label or _leaning(self._tags, scores.tags[place], usual))
        whose, probe = "PACIENTE", Mention(0, 0, "", span.label)
        if task.attributes:
            # The cues are asked here, because the assertion stage no longer asks them once a mention has a class.
            assert_mentions(analysis.segmentation, {span: probe}, self._rules, set(place))
            whose = "FAMILIAR" if probe.attributes["family"] else whose
        attributes = {name: _leaning(self._layers[name], scores.layers[name][place], whose) for name in task.attributes}
        return Override(span, term.code, attributes)


def _leaning(tags: TagSet, probabilities: np.ndarray, usual: str) -> str:
    """Return the label that a tagger leans to for some words, or else the `usual` one, or else the first."""
    if candidates(probabilities).any():
        return tags.likeliest_label(probabilities)
    return usual if usual in tags.labels else tags.labels[0]


def _is_glued(words: Words, *edges: int) -> bool:
    """Return whether a reader sees one word across any of the edges between words, as in "CA125" and "5mm"."""
    touching = (edge for edge in edges if 0 < edge < len(words) and words.ends[edge - 1] == words.starts[edge])
    return any(words.forms[edge - 1][0].isalnum() and words.forms[edge][0].isalnum() for edge in touching)
