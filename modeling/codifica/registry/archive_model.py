"""The model that a registry's own coded reports teach, and its answer for each field of a report.

There are two opinions of each field: that of the general pipeline, and that of a linear classifier over the report's
hashed words. A small logistic regression for each field says how far to trust them. `training/archive/` fits all this.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import mul
from typing import NamedTuple

import numpy as np

from codifica.pipeline.codes import log_odds
from codifica.registry.site_names import unspecified_subsite
from codifica.text.wordings import find

#: The fields that can be learned. A site has three characters, a subsite is a whole topography code, and `several`
#: says whether the report has more than one reportable tumour.
ARCHIVE_FIELDS = ("reportable", "site", "subsite", "morphology", "laterality", "grade", "several")
#: The value of a side or a grade that the report does not state.
UNSTATED = "none"
#: How the grounds of a morphology end if a listed term gives it, and not only the tagger's guess.
BY_A_TERM = "by a term"
#: The emphasis of a word of the diagnosis. Every other feature has another.
DIAGNOSIS_EMPHASIS = 1.0
#: The sign that the weight of each of the `trust_features` must have, or 0 where it may have either.
TRUST_SIGNS = (0, 1, -1, 1, 0, 1, -1, 0, 0)
#: How many of the classifier's best values are weighed against the general pipeline's.
_CLASSIFIER_CANDIDATES = 3
#: A support vector machine gives about this margin to a value that it rules out.
_RULED_OUT = -1.0
_FEW_NEW_WORDS = 0.25
_Counts = Mapping[str, int]


class Opinion(NamedTuple):
    """A field's value, or None where there is no opinion, and the probability that the value is right."""

    value: str | None
    probability: float
    #: What the opinion rests on. The archive counts how reports with the same grounds were coded.
    grounds: str = ""


NO_OPINION = Opinion(None, 0.0)


class Observation(NamedTuple):
    """All that the model needs of a report: its distinct hashed features, and the general pipeline's opinions."""

    keys: np.ndarray
    #: How much each feature counts, by the part of the report that it is in.
    emphases: np.ndarray
    opinions: dict[str, Opinion]


class Margins(NamedTuple):
    """The classifier's margin for each value of each question, and the share of the diagnosis that is new to it."""

    by_column: np.ndarray
    unknown_share: float


def question_for(name: str, site: str | None) -> str:
    """Return the name of the classifier that answers a field. Each site has its own for the subsite."""
    return f"subsite {site}" if name == "subsite" else name


def feature_vector(rows: np.ndarray, emphases: np.ndarray, idf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of a report's known features, which are not -1, and their TF-IDF values, of unit length."""
    is_known = rows >= 0
    rows = rows[is_known]
    values = emphases[is_known] * idf[rows]
    return rows, values / (math.sqrt(values @ values) or 1)


@dataclass
class WordClassifier:
    """One-against-the-rest linear classifiers for all the questions, as one sparse matrix of features by values."""

    #: The values of each question, in the order of the matrix's columns.
    questions: Mapping[str, Sequence[str]]
    #: The sorted feature `keys` with their `idf`, each column's `biases`, and the matrix in compressed rows: `starts`,
    #: `columns` and `weights`.
    arrays: Mapping[str, np.ndarray]
    first_columns: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        starts = np.cumsum([0, *map(len, self.questions.values())]).tolist()
        self.first_columns = dict(zip(self.questions, starts, strict=False))

    def margins(self, observation: Observation) -> Margins:
        rows, biases = find(self.arrays["keys"], observation.keys), self.arrays["biases"]
        diagnosis = rows[observation.emphases == DIAGNOSIS_EMPHASIS].tolist()
        rows, values = feature_vector(rows, observation.emphases, self.arrays["idf"])
        owners, columns, weights = self._entries(rows)
        by_column = biases + np.bincount(columns, weights * values[owners], len(biases))
        return Margins(by_column, diagnosis.count(-1) / len(diagnosis) if diagnosis else 0)

    def unknown(self, keys: np.ndarray) -> float:
        """Return the share of some features that the archive does not have."""
        return np.count_nonzero(find(self.arrays["keys"], keys) < 0) / max(len(keys), 1)

    def contributions(self, keys: np.ndarray, question: str, value: str) -> np.ndarray:
        """Return how much each of some features speaks for one value of a question."""
        totals, rows = np.zeros(len(keys)), find(self.arrays["keys"], keys)
        if value in self.questions.get(question, ()):
            known = np.flatnonzero(rows >= 0)
            owners, columns, weights = self._entries(rows[known])
            is_wanted = columns == self.first_columns[question] + self.questions[question].index(value)
            places = known[owners[is_wanted]]
            totals[places] = weights[is_wanted] * self.arrays["idf"][rows[places]]
        return totals

    def _entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the entries of some rows of the matrix: each one's place in `rows`, its column and its weight."""
        starts = self.arrays["starts"][rows]
        lengths = self.arrays["starts"][rows + 1] - starts
        owners = np.arange(len(rows)).repeat(lengths)
        entries = np.arange(len(owners)) + (starts - lengths.cumsum() + lengths)[owners]
        return owners, self.arrays["columns"][entries], self.arrays["weights"][entries]

    def best_values(self, margins: Margins, question: str, also: str | None = None) -> dict[str, float]:
        """Return the margins of a question's best values, best first, and then that of the value `also`."""
        values, first = self.questions.get(question, ()), self.first_columns.get(question, 0)
        own = margins.by_column[first : first + len(values)]
        best = {values[place]: own.item(place) for place in (-own).argsort()[:_CLASSIFIER_CANDIDATES].tolist()}
        if also is not None and also not in best:
            best[also] = own.item(values.index(also)) if also in values else _RULED_OUT
        return best


def contexts_of(name: str, opinions: Mapping[str, Opinion], site: str | None) -> tuple[str, str]:
    """Return the two keys under which the archive counts a field's values.

    The first is the grounds of the general pipeline's opinion. The second adds the site, because a registry's
    convention often holds for one organ alone. For the site itself, it adds the morphology.
    """
    grounds = _opinion_at(name, opinions, site).grounds
    beside = {"reportable": opinions.get("site"), "site": opinions.get("morphology")}
    return grounds, f"{grounds} with {(beside[name] or NO_OPINION).value if name in beside else site}"


def trust_features(
    value: str, margins: Mapping[str, float], opinion: Opinion, codings: Sequence[_Counts], unknown_share: float
) -> list[float]:
    """Return what says whether a candidate value is right. Stored weights depend on the order.

    `codings` counts the values that the archive has in each of the two `contexts_of` the field.
    """
    margin, agrees = margins[value], value == opinion.value
    best_rival = max((other for rival, other in margins.items() if rival != value), default=_RULED_OUT)
    # Each context's share of the value is smoothed towards that of the wider one.
    share = 0.7 if agrees else 0.05
    for counts in codings:
        share = (counts.get(value, 0) + share) / (sum(counts.values()) + 1)
    return [
        1,
        margin,
        best_rival,
        log_odds(min(max(share, 0.005), 0.995)) / 2,
        agrees,
        agrees * opinion.probability,
        (not agrees) * opinion.probability,
        unknown_share * margin,
        unknown_share * agrees,
    ]


@dataclass
class ArchiveModel:
    """Weighs the two opinions of each field. A field that has no `trust` weights keeps the general pipeline's value."""

    classifier: WordClassifier
    #: By field and by context, how often the archive has each value.
    codings: Mapping[str, Mapping[str, _Counts]]
    #: By field, the weights of the `trust_features`.
    trust: Mapping[str, Sequence[float]]
    #: So many reports make a convention. Fewer may be the archive's own mistakes.
    least_convention: int

    def candidates(
        self, name: str, margins: Margins, opinions: Mapping[str, Opinion], site: str | None = None
    ) -> dict[str, list[float]]:
        """Return the values that a field may take, each with its `trust_features`. The `site` is the tumour's."""
        opinion = _opinion_at(name, opinions, site)
        values = self.classifier.best_values(margins, question_for(name, site), opinion.value)
        codings = [self.codings[name].get(context, {}) for context in contexts_of(name, opinions, site)]
        # Where the two opinions plainly agree, no other value needs weighing.
        is_agreed = opinion.value == next(iter(values)) and values[opinion.value] > 0
        weighed = islice(values, 1 if is_agreed else None)
        return {value: trust_features(value, values, opinion, codings, margins.unknown_share) for value in weighed}

    def answer(self, name: str, margins: Margins, opinions: Mapping[str, Opinion], site: str | None = None) -> Opinion:
        """Return a field's likeliest value."""
        opinion = _opinion_at(name, opinions, site)
        if name not in self.trust:
            return opinion
        candidates = self.candidates(name, margins, opinions, site)
        logits = {value: sum(map(mul, features, self.trust[name])) for value, features in candidates.items()}
        best = max(logits, key=logits.__getitem__)
        if opinion.value not in (None, best) and self._stands(name, opinions, site, best):
            best = str(opinion.value)
        return Opinion(best, 1 / (1 + math.exp(-logits[best])))

    def _stands(self, name: str, opinions: Mapping[str, Opinion], site: str | None, rival: str) -> bool:
        """Return whether the general pipeline's opinion stands against a value that the model finds likelier.

        The classifier knows only what the archive has. So a type or a site that the archive never has is overruled
        only by a convention: some reports that were read alike and coded otherwise.
        """
        opinion, is_cancer = _opinion_at(name, opinions, site), opinions["reportable"].value == "yes"
        if opinion.probability < 0.5 or (name == "morphology" and not is_cancer):
            return False
        wide, narrow = (self.codings[name].get(context, {}) for context in contexts_of(name, opinions, site))
        is_unseen = is_cancer and opinion.value not in self.classifier.questions.get(name, ())
        if name == "morphology" and is_unseen and opinion.grounds.endswith(BY_A_TERM):
            return narrow.get(rival, 0) < self.least_convention
        if (name == "site" and is_unseen) or (name == "reportable" and is_cancer and "yes" not in wide):
            return sum(wide.values()) < self.least_convention
        return not wide

    def reportable(self, margins: Margins, opinions: Mapping[str, Opinion]) -> Opinion:
        """Return whether the registry records a report, as `yes` or `no`."""
        answer = self.answer("reportable", margins, opinions)
        # An archive of cancers alone cannot teach what is benign. It can still tell a report that reads like them.
        if "reportable" not in self.trust and answer.value == "no" and margins.unknown_share < _FEW_NEW_WORDS:
            morphologies = self.classifier.best_values(margins, "morphology")
            return Opinion("no", 0.0) if max(morphologies.values(), default=1) > 0 else answer
        return answer

    def tumour(self, margins: Margins, opinions: Mapping[str, Opinion]) -> dict[str, Opinion]:
        """Return the learned fields of a reportable report's first tumour."""
        fields: dict[str, Opinion] = {}
        for name in ARCHIVE_FIELDS[1:]:
            # A site that the archive changes takes its subsite with it, even if the archive has no subsites.
            if name in self.trust or (name == "subsite" and "site" in fields):
                site = (fields.get("site") or opinions.get("site", NO_OPINION)).value
                fields[name] = self.answer(name, margins, opinions, site)
        return fields

    def row(self, margins: Margins, opinions: Mapping[str, Opinion]) -> dict[str, Opinion]:
        """Return whether a report is reportable and, if it is, the learned fields of its first tumour."""
        reportable = self.reportable(margins, opinions)
        return {"reportable": reportable} | (self.tumour(margins, opinions) if reportable.value == "yes" else {})

    def score(self, row: Mapping[str, Opinion]) -> float:
        """Return the probability that a row's learned fields are right. It is 0 for one of several tumours."""
        if row.get("several", NO_OPINION).value == "yes":
            return 0.0
        return math.prod(answer.probability for name, answer in row.items() if name in (*self.trust, "reportable"))


def _opinion_at(name: str, opinions: Mapping[str, Opinion], site: str | None) -> Opinion:
    """Return the general pipeline's opinion of a field. In another site than its own, it knows no subsite."""
    opinion = opinions.get(name, NO_OPINION)
    if name == "subsite" and site and not (opinion.value or "").startswith(site):
        return Opinion(unspecified_subsite(site), 0.0, f"elsewhere than {site}")
    return opinion
