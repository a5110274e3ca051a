"""The stage in which a user's own terms win over the model."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from codifica.core.local_rules import LocalRules
from codifica.core.local_terms import LocalTerm
from codifica.core.memo import memoized
from codifica.core.record import Document, Mention
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, Stage
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.overrides import Override, apply_overrides
from codifica.pipeline.rankings import Ranking
from codifica.pipeline.tags import Span, TagSet, candidates, layer_tags
from codifica.text.term_index import TermIndex, term_wording
from codifica.text.words import Words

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
