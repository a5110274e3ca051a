"""Telling a pathology report from a case report, and finding a report's parts."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from codifica.core.local_rules import LocalRules
from codifica.core.memo import memoized
from codifica.core.resources import read_resource
from codifica.registry.morphology import bundled_terms
from codifica.registry.ranking import SequenceModel, Unit
from codifica.text.lines import Line
from codifica.text.phrases import token, tokens_of
from codifica.text.sections import Segmentation
from codifica.text.words import Words

# MERGED Telling a pathology report from a case report, by its headings and by all of its words together.


def genre_features(segmentation: Segmentation, tokens: Sequence[str]) -> tuple[set[str], dict[str, float]]:
    """Return the text's distinct words, and the features of its layout."""
    words = set(tokens)
    headings = [segment.heading for segment in segmentation.segments if segment.heading]
    layout = {"the bias": 1, "the length": math.log(1 + len(words)) - 4}
    layout |= dict.fromkeys((f"heading {heading}" for heading in headings), 1)
    layout |= dict.fromkeys((f"last heading {heading}" for heading in headings[-1:]), 1)
    return words, layout


def word_value(words: set[str]) -> float:
    """Return how much each word counts. It falls with their number, so that no few words can decide."""
    return 1 / math.sqrt(10 + len(words))


def find_genre(segmentation: Segmentation, tokens: Sequence[str], weights: Mapping[str, float]) -> str:
    """Return `report` or `case`."""
    words, layout = genre_features(segmentation, tokens)
    logit = word_value(words) * sum(map(weights.get, words, repeat(0)))
    logit += sum(weights.get(name, 0) * value for name, value in layout.items())
    return "case" if logit > 0 else "report"


# MERGED Finding the parts of a pathology report, from the words, the shape and the neighbours of each line.
# MERGED Furniture is found first, among the lines as they were printed, because a page may end in the middle of a sentence.
# MERGED The other parts are found among the sentences of what is left. No feature depends on capitals.

#: The parts that can diagnose a tumour.
CONCLUDING_PARTS = ("diagnosis", "addendum")
#: These say what the pathologist saw in the cells.
DESCRIBING_PARTS = ("microscopy", "ancillary")
#: These give what was thought before the sample was studied.
BACKGROUND_PARTS = ("clinical", "history", "family_history", "provisional")
#: These say nothing of the patient's tumours.
UNREAD_PARTS = ("furniture", "header", "legend", "references")
#: The part that a section's heading announces, where its name differs.
PART_OF_SECTION = {"clinical_data": "clinical", "immunohistochemistry": "ancillary"}

_STEM_LETTERS, _LONGEST_HEADING_LABEL, _LETTERHEAD_LINES = 7, 8, 6
_LABEL_ENDS = frozenset(":]>»→~|=—…?")
_SUFFIXES = ("oma", "omas", "itis", "osis", "tomia", "plasia")
#: Added to the score of the part that a user's own heading names, so that it wins.
_DECISIVE = 30


class PartModels(NamedTuple):
    #: The weights of `genre_features`.
    genre: Mapping[str, float]
    furniture: SequenceModel
    parts: SequenceModel


@cache
def bundled_part_models() -> PartModels:
    tables = read_resource("registry/parts.toml")
    genre = {name: int(tenths) / 10 for name, tenths in (row.split("\t") for row in tables["genre"].splitlines())}
    return PartModels(genre, SequenceModel.from_table(tables["furniture"]), SequenceModel.from_table(tables["parts"]))


def line_units(words: Words, lines: Sequence[Line]) -> list[Unit]:
    """Describe the printed lines, for the model that tells furniture from content."""
    tokens = [[*map(token, words.forms[line.words.start : line.words.stop])] for line in lines]
    # A running head repeats the letterhead, the patient's name or the report's number.
    pairs = [set(pairwise(form.lower() for form in words.forms[line.words.start : line.words.stop])) for line in lines]
    letterhead = set().union(*pairs[:_LETTERHEAD_LINES])
    units = []
    for number, (line, own) in enumerate(zip(lines, tokens, strict=True)):
        label = _label(own)
        features = _word_features(own, label) + _place_features(number, len(lines))
        features += ["after a blank"] * line.follows_blank + ["marker"] * bool(line.marker)
        if number:
            features += [
                f"previous ends {_stem(tokens[number - 1][-1])}",
                f"previous opens {_stem(tokens[number - 1][0])}",
            ]
        if number + 1 < len(lines):
            features += [f"next opens {_stem(tokens[number + 1][0])}"] + ["before a blank"] * lines[
                number + 1
            ].follows_blank
        if number >= _LETTERHEAD_LINES and 2 * len(pairs[number] & letterhead) > len(pairs[number]):
            features.append("repeats the letterhead")
        is_run_on = number > 0 and tokens[number - 1][-1] not in ".:"
        opening = "heading" if line.follows_blank else "label" if label else "sentence" if is_run_on else "line"
        units.append(Unit(features, opening))
    return units


def sentence_units(segmentation: Segmentation, tokens: Sequence[str]) -> list[Unit]:
    """Describe the sentences, for the model that gives each its part."""
    words, segments, units = segmentation.words, segmentation.segments, []
    later = Counter(segment.heading for segment in segments if segment.heading)
    has_diagnosis, last_final = "diagnosis" in later, _last_final_heading(segmentation, tokens)
    for number, segment in enumerate(segments):
        own = tokens[segment.body.start : segment.words.stop] or ["."]
        # A full stop may be one that segmentation added to the line.
        own = own[:-1] if own[-1] == "." and len(own) > 1 else own
        label = _label(own)
        later[segment.heading or ""] -= 1
        diagnosis = "later" if later["diagnosis"] > 0 else "earlier" if has_diagnosis else "nowhere"
        features = _word_features(own, label) + _place_features(number, len(segments))
        features += [f"section {segment.section}, diagnosis {diagnosis}", f"section {segment.section}"]
        features += [f"{suffix}, diagnosis {diagnosis}" for suffix in set(map(_suffix, own[:4])) if suffix]
        if segment.heading:
            features += [f"heads {segment.heading}", f"heads {segment.heading}, diagnosis {diagnosis}"]
        if "/ # /" in " ".join(own[:12]) or own[:4].count("#") > 1:
            features += ["opens with numbers", f"opens with numbers, diagnosis {diagnosis}"]
        if number < last_final:
            features.append(f"section {segment.section}, a final diagnosis later")
        if segment.marker:
            features.append("bullet" if segment.marker.is_bullet else f"marker {segment.marker.style}")
        if number + 1 == len(segments):
            features.append(f"last, diagnosis {diagnosis}")
        is_title = (
            segment.opens_item
            and sum(map(str.isalpha, own)) <= 4
            and words.starts[segment.words[-1]] == words.ends[segment.words[-1]]
        )
        if label or is_title:
            features.append(
                f"{'title' if is_title or len(label) + 1 == len(own) else 'field'}, section {segment.section}"
            )
        opening = (
            "heading"
            if segment.heading
            else "label"
            if label or is_title
            else "line"
            if segment.opens_item
            else "sentence"
        )
        units.append(Unit(features, opening))
    return units


def part_probabilities(
    segmentation: Segmentation, tokens: Sequence[str], model: SequenceModel, rules: LocalRules
) -> np.ndarray:
    """Return the probability of each of the model's labels for each sentence."""
    units = sentence_units(segmentation, tokens)
    scores = model.scores(units)
    for section, heading in rules.headings:
        part = "clinical" if "history" in section else PART_OF_SECTION.get(section, section)
        words = tokens_of(heading)
        for number, segment in enumerate(segmentation.segments):
            if part in model.labels and tokens[segment.body.start : segment.body.start + len(words)] == words:
                scores[number, model.labels.index(part)] += _DECISIVE * (segment.heading == section)
    return model.probabilities(units, scores)


def _last_final_heading(segmentation: Segmentation, tokens: Sequence[str]) -> int:
    """Find the last heading such as "Diagnóstico definitivo", which makes an earlier diagnosis provisional."""
    return max(
        (
            number
            for number, segment in enumerate(segmentation.segments)
            if segment.heading == "diagnosis"
            and not {"definitivo", "final", "diferido"}.isdisjoint(tokens[segment.body.start : segment.body.start + 4])
        ),
        default=0,
    )


@memoized
def _stem(word: str) -> str:
    return word[:_STEM_LETTERS] if word.isalnum() else ascii(word)[1:-1].replace("\\", "")


@memoized
def _suffix(word: str) -> str:
    return next((f"-{suffix}" for suffix in _SUFFIXES if word.endswith(suffix) and len(word) > 5), "")


@memoized
def _term_kind(word: str) -> str:
    """Return whether a word is a tumour's name or goes with one, which holds for names that training has not seen."""
    terms = bundled_terms()
    return "tumour" if terms.may_open(word) and len(word) > 4 else "qualifier" if terms.is_qualifier(word) else ""


def _label(tokens: Sequence[str]) -> Sequence[str]:
    """Return the words before the colon of a field or a heading, or before the mark that stands for one."""
    for place, word in enumerate(tokens[: _LONGEST_HEADING_LABEL + 1]):
        is_leader = word in "._-" and tokens[place + 1 : place + 2] in (["."], ["_"], ["-"])
        if (word in _LABEL_ENDS or is_leader) and any(map(str.isalpha, tokens[:place])):
            return tokens[:place]
    return ()


def _word_features(tokens: Sequence[str], label: Sequence[str]) -> list[str]:
    stems = [*map(_stem, tokens)]
    alphabetic_words = [*filter(str.isalpha, tokens[:_LONGEST_HEADING_LABEL])]
    alphabetic = [*map(_stem, alphabetic_words)]
    features = ["bias", *dict.fromkeys(stems), *filter(None, dict.fromkeys(map(_suffix, tokens)))]
    features += [f"opens {stems[0]}", f"opens with {' '.join(alphabetic[:2])}", f"ends {stems[-1]}"]
    features += {f"term {kind}" for kind in map(_term_kind, tokens) if kind}
    features += [f"opens with term {_term_kind(word)}" for word in alphabetic_words[:1]]
    features += [f"tumours {min(sum(_term_kind(word) == 'tumour' for word in tokens), 3)}"]
    features.append(f"length {len(tokens).bit_length()}")
    # A heading may be a few words on a line of their own.
    title = stems[: len(label)] if label else stems if len(stems) <= 5 else []
    features += [f"title {stem}" for stem in dict.fromkeys(title)]
    features += [f"title {first} {second}" for first, second in pairwise(title)]
    if label and len(label) + 1 < len(tokens):
        features += [f"value {stems[len(label) + 1]}", f"value {_suffix(tokens[len(label) + 1])}"]
        features += [f"{stem}, value {_term_kind(tokens[len(label) + 1])}" for stem in ("a title", *title[:1])]
    return features


def _place_features(number: int, count: int) -> list[str]:
    return [f"from the top {min(number, 4)}", f"from the end {min(count - 1 - number, 3)}", *["alone"] * (count == 1)]
