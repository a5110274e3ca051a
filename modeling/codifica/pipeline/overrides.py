"""Putting a user's decisions in place of the model's: their own terms, and the corrections that retraining remembered."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from codifica.core.local_rules import LocalRules, LocalTerm
from codifica.core.memo import memoized
from codifica.core.record import Document, Mention
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, Ranking, Stage
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.spans import mention_at
from codifica.pipeline.tags import Span, TagSet, candidates, layer_tags
from codifica.text.wordings import TermIndex, term_wording, word_hash, wording_hash
from codifica.text.words import Words

# MERGED Putting a user's decisions in place of the model's, however they were found.


class Override(NamedTuple):
    span: Span
    #: None where the words are no mention, and empty for a mention without a code.
    code: str | None
    attributes: Mapping[str, str | bool] = {}


def apply_overrides(
    analysis: Analysis, overrides: Sequence[Override], scheme: Scheme, spared: Collection[Span] = ()
) -> None:
    """Each takes the place of every span that shares a word with it, except the `spared`. They may overlap one another.

    The spans that fell short go too, or their codes would come back as suggestions.
    """
    if not overrides:
        return
    taken = {word for override in overrides for word in override.span.own_words}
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


# MERGED What retraining remembers of a user's corrections: phrases, as hashes, and the mentions that each must have.


class Correction(NamedTuple):
    """A config holds it as a list. Places count from the first word of the phrase."""

    first_word: int
    length: int
    phrase: int
    #: The words that it decides. The others are their context.
    start: int
    stop: int
    #: Each is its fragments' starts and stops, its label, its code and its attributes.
    mentions: Sequence[Any]

    def overrides(self, first: int) -> list[Override]:
        found = [Override(Span(range(first + self.start, first + self.stop), ""), None)]
        for fragments, label, code, attributes in self.mentions:
            pieces = (range(first + start, first + stop) for start, stop in fragments)
            found.append(Override(Span.of(pieces, label), code or "", attributes))
        return found


def is_apart(words: range, spans: Iterable[Span]) -> bool:
    """Whether no span reaches across an end of the words."""
    inside = ((word in words for word in span.own_words) for span in spans)
    return all(len({*its}) == 1 for its in inside)


class Corrections:
    def __init__(self, stored: Iterable[Sequence[Any]], scheme: Scheme) -> None:
        self._scheme = scheme
        self._by_first: dict[int, dict[int, dict[int, Correction]]] = defaultdict(lambda: defaultdict(dict))
        for its in map(Correction._make, stored):
            self._by_first[its.first_word][its.length][its.phrase] = its

    def matches(self, analysis: Analysis) -> Iterator[tuple[int, Correction]]:
        """Each with its first word. Inside a longer mention, a phrase is not the one that was corrected."""
        forms = analysis.words.forms
        for first, word in enumerate(map(word_hash, forms)):
            for length, by_phrase in self._by_first[word].items() if word in self._by_first else ():
                its = by_phrase.get(wording_hash(forms[first : first + length]))
                if its and is_apart(range(first + its.start, first + its.stop), analysis.mentions):
                    yield first, its

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            taken: set[int] = set()
            overrides = []
            for first, its in sorted(self.matches(analysis), key=lambda match: -match[1].length):
                if taken.isdisjoint(words := range(first + its.start, first + its.stop)):
                    taken.update(words)
                    overrides += its.overrides(first)
            apply_overrides(analysis, overrides, self._scheme)


# MERGED The stage in which a user's own terms win over the model.

#: A longer mention whose code is less likely than this is only a guess.
_LIKELY_CODE = 0.5


class TermOverrides:
    def __init__(self, task: Task, rules: LocalRules, coding: Sequence[Stage], tags: TagSet | None = None) -> None:
        """`coding` has the stages that give a span the model's own codes. With no `tags`, it can only `relink`."""
        self._task, self._rules, self._coding, self._tags = task, rules, coding, tags
        self._index, self._layers = TermIndex(rules.terms.entries), layer_tags(task)
        self._code_alone = memoized(self._model_code)

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            assert analysis.segmentation is not None, "the segmentation stage comes first"
            if matches := self._index.find(analysis.words, set(analysis.segmentation.item_ends())):
                self._override(analysis, matches)

    def relink(self, text: str, ranking: Ranking) -> Ranking:
        """The codes of a bare term, given the model's."""
        words = Words.of(text)
        for place, term in self._index.find(words):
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
            # Inside a mention that stands, a term is no mention of its own.
            if term.code is None or (touched[place] and former is None):
                overrides.append(Override(Span(place, ""), None))
            else:
                overrides.append(self._coded(analysis, place, term, former))
        apply_overrides(analysis, overrides, self._task.scheme, analysis.mentions.keys() - replaced)

    def _stands(self, analysis: Analysis, span: Span, place: range, term: LocalTerm) -> bool:
        words, ranking = analysis.words, analysis.rankings.get(span, [])
        is_longer = _holds_more(words, span.words, place)
        return is_longer and self._says_more(ranking, analysis.spans[span], words.quote(place), term)

    def _says_more(self, ranking: Ranking, probability: float, quote: str, term: LocalTerm) -> bool:
        """Whether a longer mention stands, as "carcinoma ductal" must beside the term "carcinoma".

        It does not where the model only repeats the code that the term is there to correct, or guesses.
        """
        if term.code is None:
            return True
        if not ranking:
            return False
        (code, score), alone = ranking[0], self._code_alone(quote)
        if term.code in (code, alone):
            return True
        if self._broadest(code) == self._broadest(alone):
            return code != alone and self._broadest(code) == term.code
        return score >= _LIKELY_CODE * probability

    def _broadest(self, code: str) -> str:
        while broader := self._task.scheme.broader(code):
            code = broader
        return code

    def _model_code(self, quote: str) -> str:
        analysis = Analysis.of(Document("", quote))
        span = Span(range(len(analysis.words)), "")
        analysis.spans = {span: 1.0}
        for stage in self._coding:
            stage([analysis])
        return next((code for code, _ in analysis.rankings[span]), "")

    def _coded(self, analysis: Analysis, place: range, term: LocalTerm, replaced: Mention | None) -> Override:
        """What the term leaves open is the replaced mention's, or what the tagger leans to, or else the usual."""
        if replaced is not None:
            return Override(Span(place, term.label or replaced.label), term.code, replaced.attributes)
        scores, task = analysis.scores, self._task
        assert scores is not None and self._tags is not None, "the tagger stage comes first"
        usual = "SITUACION_LABORAL" if task.scheme.is_snomed(str(term.code)) else "PROFESION"
        span = Span(place, term.label or _leaning(self._tags, scores.tags, place) or _among(task.labels, usual))
        attributes = {
            name: _leaning(self._layers[name], scores.layers[name], place)
            or _among(values, self._whose(analysis, span))
            for name, values in task.attributes.items()
        }
        return Override(span, term.code, attributes)

    def _whose(self, analysis: Analysis, span: Span) -> str:
        """By the cues, which the assertion stage no longer asks once a mention has a class."""
        assert analysis.segmentation is not None
        probe = Mention(0, 0, "", span.label)
        assert_mentions(analysis.segmentation, {span: probe}, cues_with(self._rules), set(span.words))
        return "FAMILIAR" if probe.attributes["family"] else "PACIENTE"


def _holds_more(words: Words, outer: range, inner: range) -> bool:
    """Whether it holds all of `inner`, and more than punctuation besides."""
    holds = outer.start <= inner.start and inner.stop <= outer.stop
    return holds and any(words.forms[word][0].isalnum() for word in outer if word not in inner)


def _leaning(tags: TagSet, probabilities: np.ndarray, place: range) -> str | None:
    rows = probabilities[place.start : place.stop]
    return tags.likeliest_label(rows) if candidates(rows).any() else None


def _among(values: Sequence[str], usual: str) -> str:
    return usual if usual in values else values[0]
