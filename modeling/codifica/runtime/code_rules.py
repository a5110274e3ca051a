"""What the n-gram linker knows beside its weights: whole terms, cue words, and which codes are usual."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np

from codifica.core.memo import memoized
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.pipeline.rankings import Ranking, add_rankings, scaled
from codifica.runtime.code_axes import CodeAxes
from codifica.runtime.numeric import softmax
from codifica.runtime.weights import Weights

#: Of a known term's probability: what goes to its code, whatever the classifier says.
_KNOWN_SHARE = 0.8
#: Taken from the logit of each value that contradicts a cue. Those of a code's first part spread far wider.
_CUE_PENALTY, _FIRST_PART_PENALTY = 4, 30
_FOREIGN_PENALTY = 1000
_UNUSUAL_FACTOR = 0.1
#: At least so many codes are weighed by whether they are usual.
_SHORTLIST = 8
_SCORE = itemgetter(1)


def wording_hashes(wordings: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(its.encode(), digest_size=8).digest() for its in wordings)
    return np.frombuffer(b"".join(digests), "<i8")


def stem(scheme: Scheme, code: str) -> str:
    """A code's first two parts, such as a histology with a behaviour. Few of the valid pairs are ever used."""
    return "".join(scheme.parts(code)[:2])


class CodeRules:
    """A linker of format 1 has none of the three, and is then ranked by its logits alone."""

    def __init__(self, config: Mapping[str, Any], weights: Weights, task: Task, axes: CodeAxes) -> None:
        self._task, self._axes, self._usual = task, axes, (usual := set(config.get("usual_stems") or ()))
        self._factor: Callable[[str], float] = memoized(
            lambda code: 1 if stem(task.scheme, code) in usual else _UNUSUAL_FACTOR
        )
        count = config.get("known_terms") or 0
        self._hashes, self._codes = (
            weights.stored(name, count) if count else np.zeros(0, np.int64) for name in ("term_hashes", "term_codes")
        )
        by_label = config.get("label_roots") or {}
        roots, seen = [task.scheme.path(value)[0] for value in axes.values[0] if by_label], {*chain(*by_label.values())}
        #: By label, whether each value of a code's first part is ruled out.
        self._foreign = {label: np.isin(roots, [*seen.difference(its)]) for label, its in by_label.items()}
        self._cues: list[list[tuple[Callable[[str], object], np.ndarray]]] = [[] for _ in axes.values]
        for cue in config.get("cues") or ():
            axis = task.scheme.part_names.index(cue["part"])
            contradicts = np.array([not re.fullmatch(cue["values"], value) for value in axes.values[axis]])
            words, penalty = re.compile(cue["words"]), _CUE_PENALTY if axis else _FIRST_PART_PENALTY
            # A search would try a pattern that is tied to the start at every other character too.
            self._cues[axis].append((words.match if words.pattern[0] == "^" else words.search, penalty * contradicts))

    def rank(
        self, wordings: Sequence[str], labels: Sequence[str | None], logits: Sequence[np.ndarray], top_k: int
    ) -> list[Ranking]:
        """`logits` has those of each part of the code, and is changed. For each part, the first cue found counts."""
        for cues, its_logits in zip(self._cues, logits, strict=True):
            rows = range(len(wordings))
            uncued = set(rows)
            for search, penalties in cues:
                found = uncued.intersection(compress(rows, map(search, wordings)))
                its_logits[[*found]] -= penalties
                uncued -= found
        for row, label in enumerate(labels):
            if label in self._foreign:
                logits[0][row, self._foreign[label]] -= _FOREIGN_PENALTY
        rankings = self._axes.best_valid([*map(softmax, logits)], max(top_k, _SHORTLIST) if self._usual else top_k)
        if self._usual:
            rankings = [*map(self._usual_first, rankings)]
        hashes = wording_hashes(wordings)
        starts, stops = self._hashes.searchsorted(hashes, "left"), self._hashes.searchsorted(hashes, "right")
        for row in np.flatnonzero(starts < stops).tolist():
            # A wording that is listed more than once has all those codes together.
            codes = [self._task.codes[number] for number in self._codes[starts[row] : stops[row]]]
            if known := [(code, _KNOWN_SHARE) for code in codes if self._suits(code, labels[row])]:
                rankings[row] = add_rankings([known, scaled(rankings[row], 1 - _KNOWN_SHARE)])
        if self._foreign:
            rankings = [
                [it for it in its if self._suits(it[0], label)] for its, label in zip(rankings, labels, strict=True)
            ]
        return [ranking[:top_k] for ranking in rankings]

    def _suits(self, code: str, label: str | None) -> bool:
        return label not in self._foreign or not self._foreign[label][(self._axes.encode(code) or [0])[0]]

    def _usual_first(self, ranking: Ranking) -> Ranking:
        """The scores keep their sum."""
        weighed = [(code, score * self._factor(code)) for code, score in ranking]
        if weighed == ranking or not (after := sum(map(_SCORE, weighed))):
            return ranking
        weighed.sort(key=_SCORE, reverse=True)
        return scaled(weighed, sum(map(_SCORE, ranking)) / after)
