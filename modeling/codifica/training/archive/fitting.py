"""Fitting an archive's model: the word classifier, how far to trust each opinion, and the review threshold."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.svm import LinearSVC

from codifica.batch.archive import CodedFields
from codifica.registry.archive_model import (
    ARCHIVE_FIELDS,
    NO_OPINION,
    TRUST_SIGNS,
    ArchiveModel,
    Margins,
    Observation,
    Opinion,
    WordClassifier,
    contexts_of,
    feature_vector,
    question_for,
    trust_features,
)
from codifica.text.wordings import find

#: A feature is kept only if two patients' reports have it, so no one's name or number becomes part of the model.
_LEAST_PATIENTS = 2
_MOST_FEATURES = 200_000
#: Smaller weights change no answer, and would be most of the file.
_LEAST_WEIGHT = 0.02
#: A field is learned only from so many reports, and reportability only from so many of each kind.
LEAST_EXAMPLES = 5
#: A large archive is divided into fewer folds, since two thirds of it teach nearly as much as all of it. Its
#: trust is fitted to only so many of its latest reports.
_FOLDS, _FOLDS_IF_LARGE, _LARGE = 5, 3, 20_000
#: scikit-learn holds a dense row of weights for each value, so only so many values are fitted at once.
_VALUES_AT_ONCE, _MOST_OTHERS = 100, 5000
#: The one-sided confidence of the lower bound on accuracy.
CONFIDENCE = 0.95
_Row = Mapping[str, Opinion]


class Example(NamedTuple):
    """An observed report with its labels, which are `ARCHIVE_FIELDS`. Those that the archive lacks are left out."""

    observation: Observation
    labels: CodedFields
    #: A number for the patient. A report with no patient has one of its own.
    patient: int

    @property
    def site(self) -> str | None:
        return self.labels["site"][0] if "site" in self.labels else None

    def wrong_fields(self, row: _Row) -> list[str]:
        """Return the fields in which an answer differs from the labels, leaving out those that follow from another."""
        wrong = [name for name, answer in row.items() if answer.value not in self.labels.get(name, [answer.value])]
        return [name for name in wrong if name != "subsite" or "site" not in wrong]

    def dispute(self, row: _Row) -> float:
        """Return how sure an answer is of a field that differs from the labels, or 0 if none differs."""
        return max((row[name].probability for name in self.wrong_fields(row) if name != "several"), default=0)


def learnable_fields(examples: Sequence[Example]) -> list[str]:
    """Return the fields of which the archive has enough to learn from."""
    fields = []
    for name in ARCHIVE_FIELDS:
        counts = Counter(example.labels[name][0] for example in examples if name in example.labels)
        is_yes_or_no = name in ("reportable", "several")
        if (min(counts["yes"], counts["no"]) if is_yes_or_no else counts.total()) >= LEAST_EXAMPLES:
            fields.append(name)
    return fields


def cross_validate(examples: Sequence[Example], fields: Collection[str]) -> tuple[dict[str, list[float]], list[_Row]]:
    """Return each field's trust weights, and each example's answer from a classifier that has not seen its patient."""
    patients = [example.patient for example in examples]
    folds = min(_FOLDS if len(examples) < _LARGE else _FOLDS_IF_LARGE, len(set(patients)))
    trust: dict[str, list[float]] = {}
    models: dict[int, ArchiveModel] = {}
    for taught, tested in GroupKFold(folds, shuffle=True, random_state=0).split(patients, groups=patients):
        models |= dict.fromkeys(tested.tolist(), fit_model([examples[number] for number in taught], fields, trust))

    def judged(start: int) -> Iterator[tuple[Example, ArchiveModel, Margins]]:
        for number in range(start, len(examples)):
            yield examples[number], models[number], models[number].classifier.margins(examples[number].observation)

    # The folds' models hold this dict, so they answer with the weights once it is filled.
    trust |= {name: _fit_trust(name, judged(max(len(examples) - _LARGE, 0))) for name in fields}
    return trust, [model.row(margins, example.observation.opinions) for example, model, margins in judged(0)]


def fit_model(examples: Sequence[Example], fields: Collection[str], trust: Mapping[str, list[float]]) -> ArchiveModel:
    """Fit the classifier, and count how the archive codes each field in each context."""
    codings: dict[str, dict[str, dict[str, int]]] = {name: {} for name in fields}
    for example in examples:
        for name in example.labels.keys() & fields:
            for context in contexts_of(name, example.observation.opinions, example.site):
                counts, value = codings[name].setdefault(context, {}), example.labels[name][0]
                counts[value] = counts.get(value, 0) + 1
    # A larger archive has more mistakes, so more reports must agree before they are taken for a convention.
    least_convention = min(1 + len(examples) // 600, 3)
    return ArchiveModel(_fit_classifier(examples, fields), codings, trust, least_convention)


def _fit_classifier(examples: Sequence[Example], fields: Collection[str]) -> WordClassifier:
    keys, idf = _vocabulary(examples)
    vectors = [feature_vector(find(keys, seen.keys), seen.emphases, idf) for seen, _, _ in examples]
    starts = np.cumsum([0, *(len(places) for places, _ in vectors)], dtype=np.int32)
    places = np.concatenate([places for places, _ in vectors], dtype=np.int32)
    matrix = sparse.csr_array(
        (np.concatenate([values for _, values in vectors]), places, starts), (len(vectors), len(keys))
    )
    del vectors, places
    answers: dict[str, dict[int, str]] = defaultdict(dict)
    for number, example in enumerate(examples):
        for name in fields:
            if name in example.labels:
                answers[question_for(name, example.site)][number] = example.labels[name][0]
    questions, blocks, biases = {}, [sparse.csr_array((0, len(keys)))], []
    for question, answered in answers.items():
        questions[question] = sorted(set(answered.values()))
        for weights, bias in _one_against_the_rest(matrix[list(answered)], list(answered.values())):
            blocks.append(sparse.csr_array(weights[None] * (abs(weights) >= _LEAST_WEIGHT)))
            biases.append(bias)
    by_feature = sparse.vstack(blocks).T.tocsr()
    arrays = {"keys": keys, "idf": idf, "biases": np.array(biases, np.float32)}
    arrays |= {"starts": by_feature.indptr.astype(np.int32), "columns": by_feature.indices.astype(np.int32)}
    return WordClassifier(questions, arrays | {"weights": by_feature.data.astype(np.float32)})


def _vocabulary(examples: Sequence[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys of the features that several patients' reports have, and their inverse frequencies."""
    by_patient = defaultdict(list)
    for example in examples:
        by_patient[example.patient].append(example.observation.keys)
    distinct = [np.unique(np.concatenate(reports)) for reports in by_patient.values()]
    keys, counts = np.unique(np.concatenate(distinct), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_FEATURES])
    kept = commonest[counts[commonest] >= _LEAST_PATIENTS]
    return keys[kept], (1 + np.log((1 + len(distinct)) / (1 + counts[kept]))).astype(np.float32)


def _one_against_the_rest(matrix: sparse.csr_array, values: Sequence[str]) -> Iterator[tuple[np.ndarray, float]]:
    """Yield a linear support vector machine's weights and bias for each distinct value, in sorted order."""
    used = np.unique(matrix.indices)
    if len(set(values)) == 1 or not len(used):
        yield from [(np.zeros(matrix.shape[1]), 0.0)] * len(set(values))
        return
    narrow, (distinct, numbers) = matrix[:, used].astype(float), np.unique(values, return_inverse=True)
    for first in range(0, len(distinct), _VALUES_AT_ONCE):
        # The values of the other groups are one class, which sorts last.
        stop = min(first + _VALUES_AT_ONCE, len(distinct))
        classes = np.where((first <= numbers) & (numbers < stop), numbers, stop)
        # A sample of those is enough, since codes that are alike sort together.
        others = np.flatnonzero(classes == stop)
        left_out = np.random.default_rng(0).permutation(others)[_MOST_OTHERS:]
        kept = np.setdiff1d(np.arange(len(classes)), left_out)
        with warnings.catch_warnings(action="ignore"):
            # It warns of many classes with few examples, and of stopping early, both of which are meant.
            machine = LinearSVC(C=2, dual=True, tol=0.1, max_iter=50, random_state=0).fit(narrow[kept], classes[kept])
        fitted = list(zip(machine.coef_, machine.intercept_.tolist(), strict=True))
        if len(fitted) == 1:
            # Two classes share one row, which speaks for the second.
            fitted.insert(0, (-fitted[0][0], -fitted[0][1]))
        for coefficients, bias in fitted[: stop - first]:
            weights = np.zeros(matrix.shape[1])
            weights[used] = coefficients
            yield weights, bias


def _fit_trust(name: str, judged: Iterable[tuple[Example, ArchiveModel, Margins]]) -> list[float]:
    """Fit a logistic regression that says whether a candidate value of a field is right."""
    # Two made-up reports lead a small archive to trust the general pipeline where it is sure, and else the classifier.
    sure, margins = Opinion("general", 0.95), {"learned": 0.0, "general": -1.0}
    features = [trust_features(value, margins, sure, (), 0.5) for value in margins]
    margins = {"other": -1.0, "learned": 0.5}
    features += [trust_features(value, margins, NO_OPINION, (), 0) for value in margins]
    are_right = [False, True, False, True]
    for example, model, classified in judged:
        if name in example.labels:
            candidates = model.candidates(name, classified, example.observation.opinions, example.site)
            features += candidates.values()
            are_right += [value in example.labels[name] for value in candidates]
    regression = LogisticRegression(C=3, fit_intercept=False, solver="newton-cholesky")
    matrix = np.array(features, float)
    # In a small archive, leaving a report out can seem to speak against its value. Such a feature is not used.
    while (is_backward := regression.fit(matrix, are_right).coef_[0] * TRUST_SIGNS < -1e-6).any():
        matrix[:, is_backward] = 0
    return regression.coef_[0].round(4).tolist()


def lower_bound(right: np.ndarray | int, count: np.ndarray | int, confidence: float = CONFIDENCE) -> np.ndarray:
    """Return the Clopper-Pearson lower bound on an accuracy."""
    return np.nan_to_num(stats.beta.ppf(1 - confidence, right, count - right + 1))


def choose_threshold(scores: Sequence[float], are_right: Sequence[bool], accuracy: float) -> float | None:
    """Return the lowest score from which the accuracy's lower bound reaches `accuracy`, or None if there is none.

    It is never under one half, since a row that is more likely wrong than right always needs review.
    """
    order = np.argsort(scores)[::-1]
    ranked, right = np.array(scores)[order], np.cumsum(np.array(are_right)[order])
    # Reports with equal scores are coded unaided together or not at all.
    ends_tie = np.append(ranked[1:] < ranked[:-1], True)
    is_enough = ends_tie & (ranked >= 0.5) & (lower_bound(right, np.arange(1, len(order) + 1)) >= accuracy)
    return float(ranked[is_enough][-1]) if is_enough.any() else None
