"""The registry stage of a model that has learned from an archive: observing a report, and recoding its first tumour."""

import logging
import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from codifica.core.errors import CodificaError, warn_once
from codifica.core.record import Document, Evidence, Mention, Tumour
from codifica.core.task import LocalRules
from codifica.pipeline.analysis import Analysis, Stage
from codifica.pipeline.identity import rules_digest
from codifica.registry.archive_model import (
    BY_A_TERM,
    DIAGNOSIS_EMPHASIS,
    UNSTATED,
    ArchiveModel,
    Observation,
    Opinion,
    WordClassifier,
    question_for,
)
from codifica.registry.checks import failed_checks
from codifica.registry.codes import is_reportable
from codifica.registry.confidence import EMPTY_TEXT, FIELD_DOUBTS, SURE_SCORE, field_probabilities
from codifica.registry.fields import Diagnosis
from codifica.registry.findings import Finding
from codifica.registry.parts import CONCLUDING_PARTS
from codifica.registry.sites import Site
from codifica.registry.stage import Registry, age_in, sex_in, tumour_record
from codifica.registry.tumours import TumourFinder
from codifica.registry.values import tumour_fields
from codifica.text.wordings import word_hash
from codifica.text.words import Words, memoized

#: The version of a checkpoint's `archive` settings and arrays. Raise it when a feature or its hash changes.
ARCHIVE_FORMAT = 1
SEVERAL_TUMOURS = "the report may have several tumours, and only the first is learned from the archive"
#: A word is one feature wherever it is, and another in the diagnosis or in the specimen's name, where pairs count too.
#: Each of the three has a number, which is mixed into its features' keys, and an emphasis.
_ANYWHERE, _IN_DIAGNOSIS, _IN_SPECIMEN = (0, 0.5), (0x5BD1E995, DIAGNOSIS_EMPHASIS), (0x1B873593, 0.7)
_GROUPS: dict[str | None, tuple[int, float]] = dict.fromkeys(CONCLUDING_PARTS, _IN_DIAGNOSIS)
_GROUPS["specimen"] = _IN_SPECIMEN
_PAIR_EMPHASIS, _CODE_EMPHASIS, _OPINION_EMPHASIS = 0.7, 1.5, 1.5
#: The field of a tumour's record, or of its score, that each learned field belongs to where the two names differ.
_RECORD_FIELDS = {"reportable": "diagnosed", "several": "diagnosed", "site": "topography", "subsite": "topography"}
#: A word beside the strongest joins the evidence if it weighs at least this share of that word.
_LEAST_EVIDENCE_SHARE = 0.25
#: A run is compared with training once it has so many reports, and is far from it if a share is higher by so much.
_LEAST_WATCHED, _FAR_SHARE = 30, 0.1
#: The words of one report in so many are looked up, which costs little and is enough.
_WATCHED_STEP = 10


@memoized
def _word_key(form: str) -> int:
    """Return a word's hash, or 0 for punctuation."""
    return word_hash(form) if form[0].isalnum() else 0


def plain_word_keys(text: str) -> np.ndarray:
    """Return the feature of each word of a text, whatever part it is in."""
    return np.fromiter(filter(None, map(_word_key, Words.from_text(text).forms)), np.uint32)


def _word_features(words: Words, finder: TumourFinder) -> list[tuple[int, float, int, int]]:
    """Return each occurrence of a feature as its key, its emphasis, its first word and its last.

    These are the text's own words and not the report's, from which shorthand may have been taken out as furniture.
    """
    report, features = finder.report, []
    keys, starts, ends = [*map(_word_key, words.forms)], words.starts, words.ends
    with_tumours = {finding.sentence for finding in finder.findings} if report.is_case else ()
    edges = [bisect_left(starts, report.words.starts[sentence.words.start]) for sentence in report.sentences[1:]]
    for sentence, (start, stop) in enumerate(pairwise([0, *edges, len(keys)])):
        part = report.parts[sentence] if report.parts else None
        group, emphasis = _IN_DIAGNOSIS if sentence in with_tumours else _GROUPS.get(part, _ANYWHERE)
        previous = -1
        for word in compress(range(start, stop), keys[start:stop]):
            key = keys[word]
            features.append((key, _ANYWHERE[1], word, word))
            if group:
                features.append((key ^ group, emphasis, word, word))
            if previous >= 0:
                # A laboratory's own code, such as "D-23", is two words with at most a sign between them.
                is_code = starts[word] == ends[word - 1] and starts[word] - ends[previous] <= 1
                if group or is_code:
                    pair = (keys[previous] * 0x9E3779B1 + key) % 2**32 ^ group
                    features.append((pair, emphasis * (_CODE_EMPHASIS if is_code else _PAIR_EMPHASIS), previous, word))
            previous = word
    return features


class ObservedReport:
    """A report that the general pipeline has coded, as an archive's model sees it."""

    def __init__(self, analysis: Analysis, finder: TumourFinder, diagnoses: Sequence[Diagnosis]) -> None:
        self.words, self.finder, document = analysis.words, finder, analysis.document
        self.features = _word_features(analysis.words, finder)
        self.reportable = [tumour for tumour in diagnoses if is_reportable(tumour.morphology, tumour.site.code)]
        #: The general pipeline's first tumour, if it has any.
        self.first = next(iter(self.reportable or diagnoses), None)
        # A text that the general pipeline does not clear may well be a cancer.
        probability = min(1 - finder.cancer_probability, 0.6 if document.reasons else 1)
        opinions, morphology = {}, ""
        if self.first:
            probabilities = field_probabilities(finder, self.first, is_first=True)
            probability = probabilities["diagnosed"] if self.reportable else probability
            source = BY_A_TERM if self.first.most_specific.terms else "by the tagger"
            morphology = f"{self.first.morphology} {source}"
            opinions = self._tumour_opinions(self.first)
            opinions["morphology"] = Opinion(self.first.morphology, probabilities["morphology"], morphology)
        verdict = "yes" if self.reportable else "no"
        opinions["reportable"] = Opinion(verdict, probability, f"{verdict} {morphology}")
        # The classifier reads the general pipeline's codes as three more words.
        emphases = {key: emphasis for key, emphasis, _, _ in self.features}
        for name in opinions.keys() & {"reportable", "site", "morphology"}:
            emphases[word_hash(f"{name} {opinions[name].value}")] = _OPINION_EMPHASIS
        keys = sorted(emphases)
        self.observation = Observation(
            np.array(keys, np.uint32), np.array([*map(emphases.get, keys)], np.float32), opinions
        )

    def _tumour_opinions(self, tumour: Diagnosis) -> dict[str, Opinion]:
        values = {
            "site": (tumour.site.code[:3], tumour.organ_probability),
            "subsite": (tumour.site.code, tumour.subsite_probability),
            "several": ("yes" if len(self.reportable) > 1 else "no", 1.0),
        }
        for name in tumour.choices.keys() & {"laterality", "grade"}:
            values[name] = tumour.choices[name].value or UNSTATED, tumour.choices[name].probability
        return {name: Opinion(value, probability, value) for name, (value, probability) in values.items()}

    def add_site_opinions(self, with_fields: bool = True) -> None:
        """Where the general pipeline found no tumour, ask it for the site, and any other fields, of the diagnosis."""
        report = self.finder.report
        if not self.first and report.sentences:
            concluding = (report.sentences[number] for number in report.sentences_in(*CONCLUDING_PARTS))
            statements = (sentence for sentence in concluding if sentence.values or not sentence.heading)
            sentence = next(statements, report.sentences[-1])
            tumour = self.tumour_at(sentence.words[-1:], "8000/3")
            if with_fields:
                self.finder.fill_fields(tumour)
            self.observation.opinions.update(self._tumour_opinions(tumour))

    def tumour_at(self, words: range, morphology: str) -> Diagnosis:
        """Return a tumour that some words of the report name, with the site that the general pipeline gives it."""
        mention = Mention(0, 0, "", "", morphology)
        return self.finder.with_topography(Finding(self.finder.report, words, mention, is_user_coded=True))

    def evidence(self, classifier: WordClassifier, question: str, value: str) -> tuple[int, int] | None:
        """Return the offsets of the run of words that weighs most for a value, or None if no word speaks for it."""
        if not self.features:
            return None
        keys, emphases, firsts, lasts = map(np.array, zip(*self.features, strict=True))
        weights = classifier.contributions(keys.astype(np.uint32), question, value) * emphases
        by_word = np.bincount(firsts, weights, len(self.words)) + np.bincount(lasts, weights, len(self.words))
        numbers = np.unique(firsts)
        strengths = by_word[numbers]
        if strengths.max() <= 0:
            return None
        first = last = int(strengths.argmax())
        is_strong = strengths >= _LEAST_EVIDENCE_SHARE * strengths.max()
        while first > 0 and is_strong[first - 1]:
            first -= 1
        while last + 1 < len(numbers) and is_strong[last + 1]:
            last += 1
        return self.words.offsets(range(numbers[first], numbers[last] + 1))


def _applicable_fields(tumour: Diagnosis) -> list[str]:
    """Return the fields and facts that a tumour with these codes may have."""
    return [name for name, kind in tumour_fields().items() if kind.applies_to(tumour.morphology, tumour.site.code)]


@dataclass
class _RunTally:
    """What a run has coded so far, to be compared with the reports that the model was measured on."""

    reports: int = 0
    flagged: int = 0
    unknown_shares: float = 0
    sampled: int = 0
    warned: set[str] = field(default_factory=set)


@dataclass(kw_only=True)
class ArchiveRegistry(Registry):
    """The registry stage, with the first tumour and the flag of each report decided as the archive would have them."""

    model: ArchiveModel
    #: A report whose learned fields are together less likely than this needs review.
    threshold: float
    #: The shares of `flagged` reports and of `unknown words` among the held-out reports, if any were held out.
    usual_shares: Mapping[str, float] = field(default_factory=dict)
    _tally: _RunTally = field(default_factory=_RunTally)

    def record(self, analysis: Analysis, finder: TumourFinder, diagnoses: Sequence[Diagnosis]) -> None:
        super().record(analysis, finder, diagnoses)
        document = analysis.document
        if EMPTY_TEXT in document.reasons:
            return
        report = ObservedReport(analysis, finder, diagnoses)
        margins, opinions = self.model.classifier.margins(report.observation), report.observation.opinions
        general = document.tumours or []
        row = {"reportable": self.model.reportable(margins, opinions)}
        if row["reportable"].value == "no":
            document.tumours, document.reportable = general[len(report.reportable) :], False
            kept = [] if "reportable" in self.model.trust else document.reasons
            document.reasons = kept or self._doubts(row)
            return
        report.add_site_opinions(with_fields="laterality" in self.model.trust or "grade" in self.model.trust)
        row |= self.model.tumour(margins, opinions)
        if "morphology" in row and report.first and report.first.finding.is_user_coded:
            # A user's own term wins over the archive too.
            row["morphology"] = opinions["morphology"]
        first = self._recoded(report, row, sex_in(document.columns), age_in(document.columns))
        document.tumours, document.reportable = [first, *general[1:]], True
        for further in general[1 : len(report.reportable)]:
            further.reasons, further.needs_review = [*further.reasons, SEVERAL_TUMOURS], True
        document.reasons = list(dict.fromkeys(reason for tumour in document.tumours for reason in tumour.reasons))

    def _doubts(self, row: Mapping[str, Opinion]) -> list[str]:
        """Return no reason for a row that reaches the threshold, and otherwise name its doubtful fields."""
        if self.model.score(row) >= self.threshold:
            return []
        if "several" in row and row["several"].value == "yes":
            return [SEVERAL_TUMOURS]
        floor = max(SURE_SCORE, min(answer.probability for answer in row.values()))
        doubtful = [name for name, answer in row.items() if answer.probability <= floor]
        return [
            SEVERAL_TUMOURS if name == "several" else FIELD_DOUBTS[_RECORD_FIELDS.get(name, name)] for name in doubtful
        ]

    def _recoded(self, report: ObservedReport, row: Mapping[str, Opinion], sex: str | None, age: int | None) -> Tumour:
        """Return the record of a report's first tumour, with the learned fields in place of the general ones."""
        finder, opinions = report.finder, report.observation.opinions
        values = {name: answer.value for name, answer in (opinions | dict(row)).items() if answer.value}
        morphology, topography = values.get("morphology", "8000/3"), values["subsite"]
        changed = [name for name in row if name != "several" and values[name] != opinions.get(name, ("",))[0]]
        # The words for the site come last, so that they stand for the topography where the subsite has changed too.
        spans = {
            _RECORD_FIELDS.get(name, name): span
            for name in reversed(changed)
            if (span := report.evidence(self.model.classifier, question_for(name, values["site"]), values[name]))
        }
        tumour = report.first
        if tumour is None:
            named = spans.get("morphology") or spans.get("diagnosed") or (0, 0)
            last_word = len(finder.report.words) - 1
            tumour = report.tumour_at(
                finder.report.words.touching(*named) or range(last_word, last_word + 1), morphology
            )
        if not report.first or (tumour.morphology, tumour.site.code) != (morphology, topography):
            had_fields = _applicable_fields(tumour) if report.first else None
            site = Site(topography, tumour.site.name)
            tumour = replace(tumour, morphology=morphology, site=site, choices=dict(tumour.choices), probabilities={})
            if _applicable_fields(tumour) != had_fields:
                finder.fill_fields(tumour)
                # The stage may have changed the behaviour, which is the archive's to decide.
                tumour.morphology = morphology
        learned = {_RECORD_FIELDS.get(name, name) for name in (*self.model.trust, "reportable")}
        general = field_probabilities(finder, tumour, is_first=True)
        unlearned = {name: probability for name, probability in general.items() if name not in learned}
        if "morphology" not in values:
            unlearned["morphology"] = 0
        reasons = failed_checks(morphology, topography, tumour.choices["tnm"].value, sex, age) + self._doubts(row)
        reasons += [FIELD_DOUBTS[name] for name, probability in unlearned.items() if probability < SURE_SCORE]
        learned_probabilities = [answer.probability for name, answer in row.items() if name != "several"]
        score = math.prod([*learned_probabilities, *unlearned.values()])
        record = tumour_record(finder, tumour, score, list(dict.fromkeys(reasons)))
        evidence = {item.field: item for item in record.evidence}
        evidence |= {name: Evidence(name, *span) for name, span in spans.items() if name != "diagnosed"}
        for name in row.keys() & {"laterality", "grade"}:
            setattr(record, name, None if values[name] == UNSTATED else values[name])
            if values[name] == UNSTATED:
                evidence.pop(name, None)
        record.evidence = list(evidence.values())
        return record

    def watch(self, documents: Sequence[Document]) -> None:
        """Warn, once for each, if a run's share of flags or of unknown words is far above that of training."""
        tally = self._tally
        for document in documents:
            if tally.reports < _LEAST_WATCHED or tally.reports % _WATCHED_STEP == 0:
                tally.unknown_shares += self.model.classifier.unknown(plain_word_keys(document.text))
                tally.sampled += 1
            tally.reports += 1
            tally.flagged += bool(document.needs_review)
        if tally.reports < _LEAST_WATCHED or not self.usual_shares:
            return
        shares = {"flagged": tally.flagged / tally.reports, "unknown words": tally.unknown_shares / tally.sampled}
        # A few reports may have many flags by chance, so two standard errors are allowed for.
        allowances = {"flagged": _FAR_SHARE + 1 / math.sqrt(tally.reports), "unknown words": _FAR_SHARE}
        subjects = {"flagged": "of these reports need review", "unknown words": "of these reports' words are new to it"}
        for name, share in shares.items():
            if share > self.usual_shares[name] + allowances[name] and name not in tally.warned:
                tally.warned.add(name)
                logging.getLogger("codifica").warning(
                    f"these reports are unlike the model's archive: {share:.0%} {subjects[name]}, against "
                    f"{self.usual_shares[name]:.0%} in training. Its measured accuracy may not hold; check a sample."
                )


def archive_stages(
    settings: Mapping[str, Any] | None, arrays: Mapping[str, np.ndarray], rules: LocalRules
) -> dict[str, Stage]:
    """Return the stage that takes the general registry stage's place, given the `archive` of a checkpoint's config."""
    if not settings:
        return {}
    if settings["format_version"] > ARCHIVE_FORMAT:
        raise CodificaError("the model was learned from an archive by a later release; upgrade codifica")
    if settings["rules"] != rules_digest():
        warn_once("the model's accuracy was measured under another release's rules; train it again to measure it anew")
    classifier = WordClassifier(dict(settings["questions"]), arrays)
    model = ArchiveModel(classifier, settings["codings"], settings["trust"], settings["least_convention"])
    stage = ArchiveRegistry(rules, model=model, threshold=settings["threshold"], usual_shares=settings["usual_shares"])
    return {"registry": stage}
