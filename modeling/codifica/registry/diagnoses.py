"""The features that tell a text's own diagnosis from a tumour that it only names, and the principal from the rest."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from codifica.pipeline.codes import log_odds
from codifica.registry.codes import group_breadth, is_listed, is_systemic, may_be_same_type, morphology_group
from codifica.registry.findings import Finding
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS
from codifica.registry.ranking import WORD_VALUE, Features
from codifica.registry.values import ValueReader

_HEDGE_REACH, _LONGEST_FIELD_VALUE = 8, 10
#: So many sentences after a finding are read for what they say of it. Its stage and addenda are read however far.
_FOLLOWING_SENTENCES = 12
#: A sentence that is less likely than this to be in the diagnosis or an addendum diagnoses nothing.
_MAY_CONCLUDE = 0.1
#: A date, or a study's number such as B24-0312 or 24B0312.
_STUDY = re.compile(r"\d\d/\d\d/\d\d|(?i:[a-z]\d\d[-/]|\d\d-?[a-z]{1,2}-?)\d{3}")


def diagnosis_candidates(findings: Sequence[Finding], reader: ValueReader) -> dict[Finding, Features]:
    """Return the findings that may be diagnoses, each with its features."""
    report, findings = reader.report, list(filter(_is_placed_as_diagnosis, findings))
    denied = {finding.sentence: finding for finding in findings if "negated" in finding.flags}
    possible = [finding for finding in findings if not (finding.is_excluded or finding.is_vague or finding.is_unlisted)]
    morphology_counts = Counter(finding.morphology for finding in possible)
    group_counts = Counter(morphology_group(finding.morphology) for finding in possible if finding.is_malignant)
    last_sentences = {morphology_group(finding.morphology): finding.sentence for finding in possible}
    narrowed_groups = {
        morphology_group(finding.morphology)
        for finding in possible
        if finding.behaviour == "3" and "uncertain" not in finding.flags
        if not is_listed(finding.morphology, "unspecific")
    }
    seen, candidates = set(), {}
    for finding in possible:
        group, breadth = morphology_group(finding.morphology), group_breadth(finding.morphology)
        kind, is_unspecific = (finding.part, finding.is_malignant, breadth), is_listed(finding.morphology, "unspecific")
        features = candidates[finding] = {
            "bias": 1,
            f"breadth {0 if _has_specific_term(finding) else breadth}": 1,
            f"behaviour {finding.behaviour}": 1,
            "metastasis": finding.is_metastasis,
            "length": math.log(min(len(finding.terms[0].stems if finding.terms else finding.words), 3)),
            "no term": not finding.terms and not finding.is_user_coded,
            "a description": _is_only_descriptive(finding),
            **_phrasing_features(finding),
            "first of its part": kind not in seen,
            "same type": math.log(morphology_counts[finding.morphology]),
            "same group": math.log(group_counts[group] or 1) * (breadth == 0),
            "narrowed elsewhere": is_unspecific and group in narrowed_groups,
            "outside the diagnosis": finding.part not in CONCLUDING_PARTS and bool(report.sentences_in("diagnosis")),
        }
        seen.add(kind)
        if report.is_case:
            features |= {
                "unspecific": is_unspecific,
                "passed over": finding.mention is None,
                "score": max(min(log_odds(finding.score), 3), -3) / 3,
                f"in {finding.part}": 1,
                "first sentence": finding.sentence == 0,
                "position": finding.sentence / len(report.sentences),
                "group's last place": last_sentences[group] / len(report.sentences),
            }
        else:
            features |= _placement_features(finding) | _later_features(finding, possible, denied, reader)
            # An addendum that only speaks of "the melanoma" does not replace a melanoma of a stated type.
            features["in addendum"] = finding.part == "addendum" and not features["narrowed elsewhere"]
    return candidates


def _is_placed_as_diagnosis(finding: Finding) -> bool:
    """Return whether a finding stands where tumours are diagnosed. With no such part, only the clinical data do not."""
    report = finding.report
    if report.is_case or report.in_conclusion[finding.sentence] >= _MAY_CONCLUDE:
        return True
    return not report.sentences_in("diagnosis") and finding.part != "clinical"


def is_doubted(finding: Finding) -> bool:
    """Return whether a finding is uncertain, and not by a hedge that registries accept, such as "compatible con"."""
    if "uncertain" not in finding.flags:
        return False
    report = finding.report
    around = report.after(finding.words.stop, 2) + report.before(finding.words.start, _HEDGE_REACH)
    hedge = next((place for place, word in enumerate(around) if word in report.cues["accepted_hedge"]), None)
    return hedge is None or report.any_cue("denial", around[: hedge + 3]) or "descartar" in around


def is_asserted(finding: Finding) -> bool:
    """Return whether the text says that the patient has the tumour now, with at most an accepted hedge."""
    return finding.flags <= {"uncertain"} and not is_doubted(finding)


def is_conclusion(finding: Finding) -> bool:
    """Return whether a finding has a histology, and opens a line or a field."""
    return finding.has_histology and not any(map(str.isalpha, finding.report.before(finding.words.start, 3)))


def is_plainly_stated(finding: Finding) -> bool:
    """Return whether a finding is affirmed as a conclusion, under a heading that surely is the final diagnosis."""
    report, sentence = finding.report, finding.sentence
    is_under_heading = report.sentences[sentence].section == "diagnosis"
    is_placed = is_under_heading and finding.part == "diagnosis" and report.in_conclusion[sentence] > 0.9
    return is_placed and is_conclusion(finding) and not finding.flags and not _has_later_conclusion(finding)


def _has_later_conclusion(finding: Finding) -> bool:
    """Return whether the report goes on to another diagnosis heading, which is not just another specimen's."""
    report = finding.report
    later = (sentence for sentence in report.sentences_in("diagnosis") if sentence > finding.sentence)
    return finding.specimen is None and any(report.sentences[sentence].heading == "diagnosis" for sentence in later)


def _has_specific_term(finding: Finding) -> bool:
    """Return whether a finding's words give a specific morphology at some site, as "carcinoma papilar" does."""
    return any(len(term.stems) > 1 and not group_breadth(term.code) for term in finding.terms if term.code)


def _is_only_descriptive(finding: Finding) -> bool:
    """Return whether a finding names no histology, like "neoplasia maligna", nor a category, like Bethesda VI."""
    is_vague_sarcoma = finding.morphology[:4] == "8800" and finding.tokens[0] in finding.report.cues["vague"]
    return (is_vague_sarcoma or not finding.has_histology) and not finding.report.any_cue("category", finding.tokens)


def _is_withdrawn(finding: Finding) -> bool:
    """Return whether a tumour is named only to be turned down, as in "se retira el diagnóstico de melanoma"."""
    return finding.report.follows_cue(finding.words, "withdrawn", 8)


def _phrasing_features(finding: Finding) -> Features:
    """Return what the words around a finding say of it."""
    report, words, sentence, flags = finding.report, finding.words, finding.sentence, finding.flags
    clause, rest = report.before(words.start, 16), report.after(words.stop, 14)
    # In a report's "cicatriz y carcinoma", the scar is another finding.
    before = clause[:8] if report.is_case else list(takewhile("y".__ne__, clause[:8]))
    after = rest[:6]
    # In "Juicio clínico: carcinoma", the label of the field says whose opinion it is.
    colon = words.start - len(clause[:_LONGEST_FIELD_VALUE]) - 1
    label = list(takewhile(str.isalpha, report.before(colon, 3))) if colon > 0 and report.tokens[colon] == ":" else []
    # A denial reaches no further than a "but" or an "and".
    in_reach = takewhile(lambda word: word not in ("pero", "sino", "embargo", "y", "con"), clause)
    return {
        "hedged": "uncertain" in flags and not is_doubted(finding),
        "doubted": is_doubted(finding),
        "only possible": "uncertain" in flags and report.any_cue("possible", before[:2]),
        "historical": "historical" in flags,
        "hypothetical": "hypothetical" in flags,
        "background": report.any_cue("background", before),
        "referral": report.any_cue("referral", label) or (len(label) == 1 and report.any_cue("scan", label)),
        "given as the type": report.tokens[report.sentences[sentence].body.start] in report.cues["subtype"],
        "withdrawn": _is_withdrawn(finding),
        "opens its line": finding.opens_line,
        "reason": before[:1] == ["por"] and any("ectomi" in word or word in report.cues["done"] for word in before),
        "treated": report.any_cue("treated", after),
        "treated, further on": report.any_cue("treated", rest[6:]),
        "positive": report.any_cue("positive", before),
        "recurrence": report.any_cue("recurrence", before[:4] + after[:2]),
        "component": report.any_cue("component", before[:3]) or report.any_cue("beside", after),
        "with a share": "%" in after[:3],
        "in brackets": "(" in before and ")" not in before[: before.index("(")],
        "after a denial": report.any_cue("denial", clause) and report.any_cue("denial", in_reach),
        "opens its clause": not any(map(str.isalpha, before)),
        "after a colon": report.tokens[words.start - len(before) - 1] == ":",
        "provisional": report.has(sentence, "provisional"),
        "final": report.has(sentence, "final"),
        "from histology": report.has(sentence, "histology"),
        "with details": report.has(sentence, "detail"),
        "of nodes": report.has(sentence, "nodes"),
    }


def _placement_features(finding: Finding) -> Features:
    """Return where a finding stands in a report. The model's score plays no part, since it varies with the layout."""
    report, start = finding.report, finding.words.start
    sentence, diagnosis = report.sentences[finding.sentence], report.sentences_in("diagnosis")
    is_headed_later = any(later.heading == "diagnosis" for later in report.sentences[finding.sentence + 1 :])
    opening = report.words.quote(range(sentence.words.start, start))
    # Every report concludes somewhere, so a sentence is measured against the one that is likeliest to.
    share = report.in_conclusion[finding.sentence] / max(*report.in_conclusion, 0.1)
    doubt = -math.log(min(max(share, 0.01) / 0.9, 1))
    return {
        "the stated diagnosis": finding.part in CONCLUDING_PARTS and is_conclusion(finding) and not finding.flags,
        "plainly stated": is_plainly_stated(finding),
        "may not conclude" if diagnosis else "may not conclude, nor does any part": doubt,
        "no diagnosis part": not diagnosis,
        "before the diagnosis heading": sentence.section != "diagnosis" and is_headed_later,
        "a later conclusion": _has_later_conclusion(finding),
        "new in an addendum": finding.part == "addendum" and not report.is_corrected and not is_conclusion(finding),
        # A report may have a table of the patient's earlier results.
        "of a numbered or dated study": finding.part != "addendum" and bool(_STUDY.search(opening)),
        # "Sospechoso de carcinoma" is a category of cytology, and no diagnosis.
        "in a category": "uncertain" in finding.flags and any(report.has(number, "category") for number in diagnosis),
        "deep in its sentence": min(start - sentence.body.start, 20) / 20,
        **{f"follows {word[:6]}": WORD_VALUE for word in report.before(start, 5) if len(word) > 3},
        **{f"precedes {word[:6]}": WORD_VALUE for word in report.after(finding.words.stop, 4) if len(word) > 3},
    }


def _later_features(
    finding: Finding, possible: list[Finding], denied: Mapping[int, Finding], reader: ValueReader
) -> Features:
    """Return what the rest of a report's conclusion says for or against a finding: in its specimen, or in an addendum.

    `possible` has the findings that may be diagnoses, and `denied` a denied finding for each sentence that has any.
    """
    report, specimen = finding.report, finding.report.specimens[finding.sentence]
    later = [
        sentence
        for sentence in report.sentences_in(*CONCLUDING_PARTS, finding.part)
        if sentence > finding.sentence and report.parts[sentence] not in BACKGROUND_PARTS
        if specimen is None or report.specimens[sentence] in (specimen, None)
    ]
    following = later[:_FOLLOWING_SENTENCES]
    nearby = [finding.sentence, *following]
    nearby_tokens = report.tokens[finding.words.stop : report.sentences[nearby[-1]].words.stop]
    followers = [other for other in possible if other.sentence in following and "uncertain" not in other.flags]
    is_typed_later = _is_only_descriptive(finding) and not all(map(_is_only_descriptive, followers))
    samples = (sentence for sentence in following if report.has(sentence, "sample"))
    addendum = [sentence for sentence in later if report.parts[sentence] == "addendum"]
    features = _addendum_features(finding, addendum, possible, denied) | {
        "a description, a type follows": is_typed_later,
        "narrowed in its sentence": any(_is_narrowed_by(finding, other) for other in possible),
        "details later": any(report.affirms(sentence, "detail") for sentence in nearby),
        "sample later": specimen is None and any(":" in report.vocabulary(sentence) for sentence in samples),
        "taken back": report.any_cue("retraction", nearby_tokens),
    }
    if not finding.is_malignant:
        return features
    earlier = [number for number in report.sentences_in(finding.part) if number < finding.sentence]
    earlier = [number for number in earlier if report.specimens[number] == specimen]
    stages = [stage.value for stage in reader.stages([finding.sentence, *later])]
    invasive = [other for other in possible if other.behaviour == "3" and other.has_histology]
    rivals = [other for other in followers if other in invasive and other.morphology != finding.morphology]
    in_sentence = {other.morphology for other in possible if other.sentence == finding.sentence}
    features |= {
        "staged": any("T0" not in stage and stage[0] != "c" for stage in stages),
        "no tumour left in the stage": any("T0" in stage for stage in stages),
        "denied later": any(_is_denied_by(finding, denied[sentence]) for sentence in following if sentence in denied),
        "cleared elsewhere": any(map(report.denies_cancer, earlier + following)),
        "one of a list of cancers": len(in_sentence) > 2,
        "in situ beside invasive": finding.behaviour == "2" and any(not other.flags for other in invasive),
        "nothing left": any(report.has(sentence, "remnant") and report.has(sentence, "denial") for sentence in nearby),
        "inconclusive": any(report.has(sentence, "inconclusive") for sentence in following),
        "another type follows": any(map(is_conclusion, rivals)),
    }
    # Benign findings say nothing against a cancer that is staged or plainly stated.
    if not stages and not is_plainly_stated(finding):
        features["benign later"] = any(not other.is_malignant for other in followers)
        features["beside a benign tumour"] = any(not other.is_malignant and is_conclusion(other) for other in possible)
        features["ends harmless"] = any(map(report.is_harmless, following[-1:]))
        features["harmless later"] = any(map(report.is_harmless, following))
        features["harmless earlier"] = any(map(report.is_harmless, earlier)) or any(map(report.denies_cancer, earlier))
    return features


def _addendum_features(
    finding: Finding, addendum: list[int], possible: list[Finding], denied: Mapping[int, Finding]
) -> Features:
    """Return whether the sentences of an addendum replace a finding, or take back a cancer."""
    report = finding.report
    amendments = [other for other in possible if other.sentence in addendum and not _is_withdrawn(other)]
    is_replaced = bool(amendments) and all(other.morphology != finding.morphology for other in amendments)
    features: Features = {"amended": is_replaced, "corrected": is_replaced and report.is_corrected}
    if addendum and finding.is_malignant:
        is_benign = bool(amendments) or any(map(report.is_harmless, addendum))
        is_benign &= not any(other.is_malignant for other in amendments)
        features["corrected to benign"] = is_benign and report.is_corrected
        features["retracted"] = any(_is_denied_by(finding, denied[number]) for number in addendum if number in denied)
    return features


def _is_denied_by(finding: Finding, denied: Finding) -> bool:
    """Return whether a denial is of a finding's tumour, and not only of a subtype, its invasion or its metastases."""
    report = finding.report
    is_of_invasion = finding.behaviour == "2" and denied.behaviour == "3"
    is_of_spread = denied.is_metastasis != finding.is_metastasis and not is_systemic(finding.morphology)
    is_of_detail = report.has(denied.sentence, "aspect") or report.follows_cue(denied.words, "component", 3)
    is_broad = group_breadth(denied.morphology) > 0 and not _has_specific_term(denied)
    is_same = may_be_same_type(denied.morphology, finding.morphology)
    covers = is_broad or denied.morphology[:3] == finding.morphology[:3]
    return is_same and covers and not (is_of_invasion or is_of_spread or is_of_detail)


def _is_narrowed_by(finding: Finding, later: Finding) -> bool:
    """Return whether a later finding narrows another, as in "adenocarcinoma compatible con colangiocarcinoma"."""
    if later.sentence != finding.sentence or not 0 < later.words.start - finding.words.stop <= 11:
        return False
    between = finding.report.tokens[finding.words.stop : later.words.start]
    is_tied = finding.report.any_cue("accepted_hedge", between[-4:])
    return is_tied and later.morphology != finding.morphology and later.morphology > "8011"
