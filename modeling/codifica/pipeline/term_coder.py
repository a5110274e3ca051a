"""Deciding one code for each bare term, as a survey's coder does: with a broader group where the answer is vague."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.resources import read_resource
from codifica.core.schemes import Esco
from codifica.pipeline.analysis import Ranking
from codifica.pipeline.pipeline import Pipeline
from codifica.text.words import wording

#: By default, a term whose score is below this needs review.
MIN_SCORE = 0.7
#: A term longer than this is a note, in which `annotate` would find the terms.
LONGEST_TERM = 500
#: So many of the linker's codes are added up, which hold nearly all of its probability.
_RANKED_CODES = 40
#: The likeliest unit group or code stands if it has the first probability. Otherwise a broader group needs the second.
_FLOOR, _BROADER_FLOOR = 0.3, 0.6
#: What may part two occupations in one answer, as in "camarero y albañil", and how sure each must then be alone.
_CONJUNCTION, _SURE_PART = re.compile(r"(?i) [ye] |;|(?<=\w{3}) ?/ ?(?=\w{3})"), 0.95
#: The numbers by which surveys mark a missing answer. pandas writes them with a decimal.
_MISSING_VALUE = re.compile(r"(-\d+|0|9+|9+8|88)(\.0)?")
_TERMS_AT_ONCE = 2000

NO_ANSWER = "there is no answer to code"
UNSURE = "the code is in doubt"
BROADER = "only a broader group is likely"
UNKNOWN = "no code is likely"
SEVERAL = "the answer may name several things"
TOO_LONG = "the text is too long to be a term"


class CodedTerm(NamedTuple):
    """One term's result. For an occupation, `score` is the probability of its ISCO group."""

    code: str | None = None
    isco_group: str | None = None
    description: str | None = None
    score: float | None = None
    alternatives: Sequence[str] = ()
    needs_review: bool = False
    reasons: Sequence[str] = ()


def _letters_and_digits(term: str) -> str:
    return "".join(filter(str.isalnum, wording(term)))


class TermCoder:
    """Turns a linker's rankings into decisions. `top_k` counts a term's code and its alternatives."""

    def __init__(self, pipeline: Pipeline, min_score: float | None, top_k: int, label: str | None = None) -> None:
        if top_k < 1:
            raise CodificaError("top_k must be at least 1")
        self._pipeline, self._scheme, self._top_k, self._label = pipeline, pipeline.task.scheme, top_k, label
        self._min_score = MIN_SCORE if min_score is None else min_score
        self.has_groups = isinstance(self._scheme, Esco)
        self._non_answers = {"", *map(_letters_and_digits, read_resource("pipeline/non_answers.toml")["answers"])}

    def code(self, terms: Sequence[str]) -> list[CodedTerm]:
        results = []
        for start in range(0, len(terms), _TERMS_AT_ONCE):
            batch = terms[start : start + _TERMS_AT_ONCE]
            parts = {term: _CONJUNCTION.split(term, 3) for term in batch if not self._without_linking(term)}
            linked = list(dict.fromkeys(chain(parts, *parts.values())))
            rankings = self._pipeline.rank_terms([(term.strip(), self._label) for term in linked], _RANKED_CODES)
            decided = dict(zip(linked, map(self._decide, rankings), strict=True))
            for term in batch:
                result = self._without_linking(term) or decided[term]
                alone = [decided[part] for part in parts.get(term, ())]
                if len({p.isco_group or p.code for p in alone if (p.score or 0) >= _SURE_PART}) > 1:
                    result = result._replace(needs_review=True, reasons=[*result.reasons, SEVERAL])
                elif "?" in term and not result.reasons:
                    result = result._replace(needs_review=True, reasons=[UNSURE])
                results.append(result)
        return results

    def _without_linking(self, term: str) -> CodedTerm | None:
        """Return the result of a term that there is no point in linking, or else None."""
        if len(term) > LONGEST_TERM:
            return CodedTerm(needs_review=True, reasons=[TOO_LONG])
        if _letters_and_digits(term) in self._non_answers or _MISSING_VALUE.fullmatch(term.strip()):
            return CodedTerm(reasons=[NO_ANSWER])
        return None if any(map(str.isalpha, term)) else CodedTerm(needs_review=True, reasons=[UNKNOWN])

    def _decide(self, ranking: Ranking) -> CodedTerm:
        if not ranking:
            return CodedTerm(needs_review=True, reasons=[UNKNOWN])
        choices = self._best_of_each_group(ranking)
        (code, score), reasons = choices[0], []
        if score < _FLOOR and (broader := self._broader_group(ranking)):
            (code, score), reasons = broader, [BROADER]
        elif score < _FLOOR:
            guesses = [other for other, _ in choices[: self._top_k - 1]]
            return CodedTerm(alternatives=guesses, needs_review=True, reasons=[UNKNOWN])
        elif score < self._min_score:
            reasons = [UNSURE]
        others = [other for other, share in choices if other != code and share >= 0.01][: self._top_k - 1]
        description = self._pipeline.terminology.description(code) if self._pipeline.terminology else None
        group = self._scheme.record_values(code).get("isco_group")
        return CodedTerm(code, group, description, round(min(score, 1), 4), others, bool(reasons), reasons)

    def _best_of_each_group(self, ranking: Ranking) -> Ranking:
        """Return each ISCO group's best code with the whole group's probability. Any other code is its own group."""
        best: dict[str, str] = {}
        totals: dict[str, float] = defaultdict(float)
        for code, score in ranking:
            group = self._scheme.record_values(code).get("isco_group", code)
            totals[best.setdefault(group, code)] += score
        return sorted(totals.items(), key=lambda item: -item[1])

    def _broader_group(self, ranking: Ranking) -> tuple[str, float] | None:
        """Return the narrowest minor, sub-major or major ISCO group that is likely, with its probability."""
        totals: dict[str, float] = defaultdict(float)
        for code, score in ranking:
            group = self._scheme.record_values(code).get("isco_group", "")
            for length in range(1, min(len(group), 3) + 1):
                totals[group[:length]] += score
        likely = [(group, total) for group, total in totals.items() if total >= _BROADER_FLOOR]
        return max(likely, key=lambda item: len(item[0]), default=None)
