"""The linker's table of wordings whose code is beyond doubt."""

from collections import Counter, defaultdict

from codifica.core.task import SEVERAL_CODES
from codifica.models.linkers.ngram import NgramLinker
from codifica.runtime.code_rules import wording_hashes
from codifica.text.words import wording
from codifica.training.data import TrainingData

#: An annotation is one vote. So it takes two to overrule the terminology, and one to overrule the word list.
_OFFICIAL_VOTES, _LISTED_VOTES = 1.5, 0.9


def known_terms(data: TrainingData, base: NgramLinker | None) -> list[tuple[int, str]]:
    """Pairs of a wording's hash and a code, sorted. A base's entry stays unless the data always gives another code."""
    table: dict[int, list[str]] = {}
    if base is not None and base.config.known_terms:
        for key, number in zip(base.term_hashes.tolist(), base.term_codes.tolist(), strict=True):
            table.setdefault(key, []).append(base.task.codes[number])
    old_codes, as_written = set(base.task.codes if base else ()), data.task.scheme.as_written
    official = [(form, code) for term, code in data.synonyms() for form in (term, as_written(term))]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for terms, weight in ((official, _OFFICIAL_VOTES), (data.listed_terms(), _LISTED_VOTES)):
        for plain, code in dict.fromkeys((wording(term), code) for term, code in terms if code not in old_codes):
            votes[plain][code] += weight  # type: ignore[assignment]
    for text, code in data.coded_mentions():
        votes[wording(text)][code] += 1
    together = _codes_together(data) if SEVERAL_CODES in data.task.overlaps else {}
    for key, (plain, its) in zip(wording_hashes(votes).tolist(), votes.items(), strict=True):
        (code, most), (_, second), *_ = *its.most_common(2), ("", 0)
        if codes := together.get(plain) or [code] * (most > second and second <= 1):
            table[key] = codes if len(its) == 1 else table.get(key, codes)
    return sorted((key, code) for key, codes in table.items() for code in codes)


def _codes_together(data: TrainingData) -> dict[str, list[str]]:
    """By wording, the several codes that most of its spans have."""
    spans: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for number, document in enumerate(data.train):
        for mention in document.mentions:
            if mention.code and data.task.scheme.fits(mention.code):
                spans[wording(mention.text)][number, mention.offsets].add(mention.code)
    usual = {plain: Counter(map(frozenset, its.values())).most_common(1)[0] for plain, its in spans.items()}
    return {w: sorted(codes) for w, (codes, count) in usual.items() if len(codes) > 1 and 2 * count > len(spans[w])}
