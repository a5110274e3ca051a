"""The linker's table of wordings whose code is beyond doubt."""

from collections import Counter, defaultdict

from codifica.models.linkers.ngram import NgramLinker
from codifica.runtime.code_rules import wording_hashes
from codifica.text.words import wording
from codifica.training.data import TrainingData

#: An annotation is one vote. So it takes two to overrule the terminology, and one to overrule the word list.
_OFFICIAL_VOTES, _LISTED_VOTES = 1.5, 0.9


def known_terms(data: TrainingData, base: NgramLinker | None) -> dict[int, str]:
    """By a wording's hash. A base's entry stays unless the data has that wording."""
    table: dict[int, str] = {}
    if base is not None and base.config.known_terms:
        codes = (base.task.codes[number] for number in base.term_codes.tolist())
        table = dict(zip(base.term_hashes.tolist(), codes, strict=True))
    old_codes, as_written = set(base.task.codes if base else ()), data.task.scheme.as_written
    official = [(form, code) for term, code in data.synonyms() for form in (term, as_written(term))]
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for terms, weight in ((official, _OFFICIAL_VOTES), (data.listed_terms(), _LISTED_VOTES)):
        for plain, code in dict.fromkeys((wording(term), code) for term, code in terms if code not in old_codes):
            votes[plain][code] += weight  # type: ignore[assignment]
    for text, code in data.coded_mentions():
        votes[wording(text)][code] += 1
    for key, its in zip(wording_hashes(votes).tolist(), votes.values(), strict=True):
        (code, most), (_, second), *_ = *its.most_common(2), ("", 0)
        table.pop(key, None)
        if most > second and second <= 1:
            table[key] = code
    return dict(sorted(table.items()))
