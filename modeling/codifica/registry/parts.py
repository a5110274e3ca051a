"""Telling a pathology report from a case report, and finding a report's parts.

First a report's furniture, such as a letterhead or a page number, and a form's unticked options become spaces, so that
no offset moves. Furniture is sought among the printed lines, because a page may end in the middle of a sentence. The
other parts are found among the sentences that are left. No feature depends on capitals.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from codifica.core.resources import read_resource
from codifica.core.task import LocalRules
from codifica.registry.codes import cue_words
from codifica.registry.morphology import bundled_terms
from codifica.registry.ranking import Features, SequenceModel, Unit
from codifica.text.lines import Line
from codifica.text.phrases import lookup_tokens, token
from codifica.text.segmentation import Segmentation
from codifica.text.words import Words, matches_at, memoized

#: The parts that can diagnose a tumour, which together are the report's conclusion.
CONCLUDING_PARTS = ("diagnosis", "addendum")
#: The parts that say what the pathologist saw in the cells.
DESCRIBING_PARTS = ("microscopy", "ancillary")
#: The parts that give what was thought before the specimen was studied.
BACKGROUND_PARTS = ("clinical", "history", "family_history", "provisional")
#: The parts that say nothing of the patient's tumours.
UNREAD_PARTS = ("furniture", "header", "legend", "references")
#: The part that a section's heading announces, where its name differs.
PART_OF_SECTION = {"clinical_data": "clinical", "immunohistochemistry": "ancillary"}

_STEM_LETTERS, _LONGEST_HEADING_LABEL, _LONGEST_BOX_LABEL, _LETTERHEAD_LINES = 7, 8, 5, 6
_LABEL_ENDS = frozenset(":]>»→~|=—…?")
_SUFFIXES = ("oma", "omas", "itis", "osis", "tomia", "plasia")
#: "Diagnóstico definitivo" makes an earlier diagnosis provisional.
_FINAL_WORDS = frozenset({"definitivo", "final", "diferido"})
#: The score that is added to the part that a user's own heading names, so that it wins.
_DECISIVE = 30
#: A line of a diagnosis that is lost costs more than a letterhead that is kept.
_SURE_FURNITURE, _SURE_DESPITE_A_TUMOUR = 0.7, 0.95
_TICK_BOX = re.compile(
    r"(?P<empty>\[[ _]*\]|\([ _]+\)|[☐□◻❑○]|(?<!\S)_{2,5}(?!\S))|[\[(] ?[xX✓✔] ?[\])]|[☒☑■✅●]|(?<!\S)_+[xX✓✔]_+"
)
_TICK_BOX_OPENINGS = "[(_☐□◻❑○☒☑■✅●"
_LINE = re.compile(r"[^\r\n\f]+")
_NEXT_WORDS = re.compile(r"\s*[^\r\n\f\[(☐□☒☑]*")


class PartModels(NamedTuple):
    """The three models of `parts.toml`: for the document type, for the furniture, and for the other parts."""

    case_weights: Mapping[str, float]
    furniture: SequenceModel
    parts: SequenceModel

    def document_type(self, segmentation: Segmentation, tokens: Sequence[str]) -> str:
        """Return `report` or `case`, by the text's headings and by all of its words together."""
        words, word_value, layout = document_type_features(segmentation, tokens)
        logit = word_value * sum(map(self.case_weights.get, words, repeat(0)))
        logit += sum(self.case_weights.get(name, 0) * value for name, value in layout.items())
        return "case" if logit > 0 else "report"

    def readable_text(self, segmentation: Segmentation) -> str:
        """Return a report's text with spaces in place of its furniture and its unticked options."""
        words, lines = segmentation.printed_words, segmentation.printed_lines
        if not lines:
            return words.text
        units = line_units(words, lines)
        furniture = self.furniture.probabilities(units)[:, self.furniture.labels.index("furniture")]
        floors = [_SURE_DESPITE_A_TUMOUR if "term tumour" in unit.features else _SURE_FURNITURE for unit in units]
        return without_unticked(without_lines(words, lines, (furniture > floors).tolist()))

    def part_probabilities(self, segmentation: Segmentation, tokens: Sequence[str], rules: LocalRules) -> np.ndarray:
        """Return the probability of each part for each sentence. A user's own headings overrule the model."""
        labels = self.parts.labels
        extra_scores = np.zeros((len(segmentation.segments), len(labels)))
        for section, heading in rules.headings:
            part = "clinical" if "history" in section else PART_OF_SECTION.get(section, section)
            words = lookup_tokens(heading)
            for number, segment in enumerate(segmentation.segments):
                start = segment.body.start
                if part in labels and segment.heading == section and tokens[start : start + len(words)] == words:
                    extra_scores[number, labels.index(part)] += _DECISIVE
        return self.parts.probabilities(sentence_units(segmentation, tokens), extra_scores)


@cache
def bundled_part_models() -> PartModels:
    tables = read_resource("registry/parts.toml")
    names, weights = _weight_rows(tables["genre"])
    furniture, parts = tables["furniture"], tables["parts"]
    models = (SequenceModel(table["labels"], *_weight_rows(table["weights"])) for table in (furniture, parts))
    return PartModels(dict(zip(names, weights[:, 0].tolist(), strict=True)), *models)


def _weight_rows(text: str) -> tuple[Sequence[str], np.ndarray]:
    """Read lines that each have a feature's name, a tab, and its weights in tenths."""
    names, rows = zip(*(line.split("\t") for line in text.splitlines()), strict=True)
    return names, np.array(" ".join(rows).split(), float).reshape(len(names), -1) / 10


def document_type_features(segmentation: Segmentation, tokens: Sequence[str]) -> tuple[set[str], float, Features]:
    """Return a text's distinct words, the value that each has as a feature, and the features of its layout."""
    words = set(tokens)
    headings = [segment.heading for segment in segmentation.segments if segment.heading]
    layout = {"the bias": 1, "the length": math.log(1 + len(words)) - 4}
    layout |= {f"heading {heading}": 1 for heading in headings}
    layout |= {f"last heading {heading}": 1 for heading in headings[-1:]}
    # A word counts for less in a longer text, so that no few words can decide.
    return words, 1 / math.sqrt(10 + len(words)), layout


def line_units(words: Words, lines: Sequence[Line]) -> list[Unit]:
    """Describe the printed lines, for the model that tells furniture from content."""
    forms = [words.forms[line.words.start : line.words.stop] for line in lines]
    tokens = [list(map(token, line_forms)) for line_forms in forms]
    # A running head repeats the letterhead, the patient's name or the report's number.
    pairs = [set(pairwise(map(str.lower, line_forms))) for line_forms in forms]
    letterhead, units = set().union(*pairs[:_LETTERHEAD_LINES]), []
    for number, line in enumerate(lines):
        label, previous = _label_words(tokens[number]), tokens[number - 1]
        features = _unit_features(tokens[number], label, number, len(lines))
        if line.follows_blank:
            features.append("after a blank")
        if line.marker:
            features.append("marker")
        if number:
            features += [f"previous ends {_stem(previous[-1])}", f"previous opens {_stem(previous[0])}"]
        if number + 1 < len(lines):
            features.append(f"next opens {_stem(tokens[number + 1][0])}")
            if lines[number + 1].follows_blank:
                features.append("before a blank")
        if number >= _LETTERHEAD_LINES and 2 * len(pairs[number] & letterhead) > len(pairs[number]):
            features.append("repeats the letterhead")
        opening = "line" if number == 0 or previous[-1] in ".:" else "sentence"
        units.append(Unit(features, "heading" if line.follows_blank else "label" if label else opening))
    return units


def sentence_units(segmentation: Segmentation, text_tokens: Sequence[str]) -> list[Unit]:
    """Describe the sentences, for the model that gives each its part."""
    words, segments, units = segmentation.words, segmentation.segments, []
    headings = {number: segment.body.start for number, segment in enumerate(segments) if segment.heading == "diagnosis"}
    finals = [number for number, start in headings.items() if _FINAL_WORDS.intersection(text_tokens[start : start + 4])]
    last_heading, last_final = max(headings, default=0), max(finals, default=0)
    for number, segment in enumerate(segments):
        tokens = text_tokens[segment.body.start : segment.words.stop] or ["."]
        # A full stop may be one that segmentation added to the line, which has no width.
        tokens = tokens[:-1] if tokens[-1] == "." and len(tokens) > 1 else tokens
        has_added_stop = words.starts[segment.words[-1]] == words.ends[segment.words[-1]]
        is_title = segment.opens_item and has_added_stop and sum(map(str.isalpha, tokens)) <= 4
        label, section = _label_words(tokens), f"section {segment.section}"
        diagnosis = f"diagnosis {'later' if number < last_heading else 'earlier' if headings else 'nowhere'}"
        features = [*_unit_features(tokens, label, number, len(segments)), f"{section}, {diagnosis}", section]
        features += [f"{suffix}, {diagnosis}" for suffix in set(map(_suffix, tokens[:4])) if suffix]
        if segment.heading:
            features += [f"heads {segment.heading}", f"heads {segment.heading}, {diagnosis}"]
        if "/ # /" in " ".join(tokens[:12]) or tokens[:4].count("#") > 1:
            features += ["opens with numbers", f"opens with numbers, {diagnosis}"]
        if number < last_final:
            features.append(f"{section}, a final diagnosis later")
        if segment.marker:
            features.append("bullet" if segment.marker.is_bullet else f"marker {segment.marker.style}")
        if number + 1 == len(segments):
            features.append(f"last, {diagnosis}")
        opening = "line" if segment.opens_item else "sentence"
        if label or is_title:
            opening = "label"
            features.append(f"{'title' if is_title or len(label) + 1 == len(tokens) else 'field'}, {section}")
        units.append(Unit(features, "heading" if segment.heading else opening))
    return units


def _unit_features(tokens: Sequence[str], label: Sequence[str], number: int, count: int) -> list[str]:
    """Return the features that lines and sentences share: their words, their label, and their place among `count`."""
    place = f"from the top {min(number, 4)}", f"from the end {min(count - 1 - number, 3)}"
    features = [*_features_of_words(tuple(tokens), len(label)), *place]
    return [*features, "alone"] if count == 1 else features


# A short line comes again as a sentence, and a laboratory's headings come in every report.
@lru_cache(maxsize=512)
def _features_of_words(tokens: Sequence[str], label_length: int) -> Sequence[str]:
    """Return the features of a unit's words, of which the first `label_length` are its label."""
    stems, kinds = list(map(_stem, tokens)), list(map(_term_kind, tokens))
    first_words = list(filter(str.isalpha, tokens[:_LONGEST_HEADING_LABEL]))[:2]
    features = ["bias", *dict.fromkeys(stems), *filter(None, dict.fromkeys(map(_suffix, tokens)))]
    features += [f"opens {stems[0]}", f"opens with {' '.join(map(_stem, first_words))}", f"ends {stems[-1]}"]
    features += [f"term {kind}" for kind in set(kinds) if kind]
    features += [f"opens with term {_term_kind(word)}" for word in first_words[:1]]
    features += [f"tumours {min(kinds.count('tumour'), 3)}", f"length {len(tokens).bit_length()}"]
    # A heading may be a few words on a line of their own.
    title = stems[:label_length] if label_length else stems if len(stems) <= 5 else []
    features += [f"title {stem}" for stem in dict.fromkeys(title)]
    features += [f"title {first} {second}" for first, second in pairwise(title)]
    if label_length and (value := label_length + 1) < len(tokens):
        features += [f"value {stems[value]}", f"value {_suffix(tokens[value])}"]
        features += [f"a title, value {kinds[value]}", f"{title[0]}, value {kinds[value]}"]
    return features


@memoized
def _stem(word: str) -> str:
    return word[:_STEM_LETTERS] if word.isalnum() else ascii(word)[1:-1].replace("\\", "")


@memoized
def _suffix(word: str) -> str:
    return f"-{next(filter(word.endswith, _SUFFIXES))}" if len(word) > 5 and word.endswith(_SUFFIXES) else ""


@memoized
def _term_kind(word: str) -> str:
    """Return `tumour`, `qualifier` or nothing, so that the models know a tumour's name that training has not seen."""
    terms = bundled_terms()
    return "tumour" if terms.may_begin(word) and len(word) > 4 else "qualifier" if terms.is_qualifier(word) else ""


def _label_words(tokens: Sequence[str]) -> Sequence[str]:
    """Return the words before the colon of a field or a heading, or before the mark that stands for one."""
    for place, word in enumerate(tokens[: _LONGEST_HEADING_LABEL + 1]):
        is_mark = word in _LABEL_ENDS or (word in "._-" and tokens[place + 1 : place + 2] in (["."], ["_"], ["-"]))
        if is_mark and any(map(str.isalpha, tokens[:place])):
            return tokens[:place]
    return ()


def without_lines(words: Words, lines: Sequence[Line], is_dropped: Sequence[bool]) -> str:
    """Blank some lines and close up the rest, so that a sentence goes on across a page break."""
    text, pieces, end, is_gap = words.text, [], 0, False
    previous: Line | None = None
    for line, dropped in zip(lines, is_dropped, strict=True):
        if not dropped:
            start, stop = words.offsets(line.words)
            margin = text[end:start]
            # After a hyphenated word, the rest of its line may follow with no margin.
            if previous and margin and _is_broken_phrase(words, previous, line):
                margin = "\u200b" * (len(margin) - 1) + " "
            elif is_gap:
                indent_start = len(margin.rstrip(" \t"))
                margin = "\n".rjust(indent_start) + margin[indent_start:]
            pieces += [margin, text[start:stop]]
            end, previous = stop, line
        is_gap = dropped
    return "".join(pieces) + (" " * (len(text) - end) if is_gap else text[end:])


def _is_broken_phrase(words: Words, previous: Line, line: Line) -> bool:
    """Return whether a line break plainly falls inside a phrase, which capitals or a blank line would hide."""
    last, first = token(words.forms[previous.words[-1]]), token(words.forms[line.words.start])
    cues, terms = cue_words(), bundled_terms()
    if line.marker or not last.replace("#", "0").isalnum() or last == first == "#":
        return False
    is_in_measure = last in "#x" and first in cues["after_a_number"]
    if is_in_measure or last == "se" or (last == "no" and first in cues["after_no"]):
        return True
    if ":" in words.forms[line.words.start : line.words.stop][:_LONGEST_BOX_LABEL]:
        return False
    is_short_term_word = len(first) < 3 and terms.is_known(first) and first != "no"
    continues_name = terms.is_qualifier(first) or first in cues["link"] or is_short_term_word
    is_in_name = continues_name and (terms.may_begin(last) or terms.is_qualifier(last))
    return is_in_name or last in cues["link"] or first in cues["predicate"]


def without_unticked(text: str) -> str:
    """Blank the options of a form that are not ticked."""
    boxes = list(matches_at(_TICK_BOX, _TICK_BOX_OPENINGS, text))
    # Without a ticked box somewhere, a circle, a square or a row of underscores is only a bullet or a blank.
    is_form = any(not box["empty"] or box[0][0] in "[(☐" for box in boxes)
    if not (is_form and any(box["empty"] for box in boxes)):
        return text
    characters = list(text)
    for start, end, mark in _box_edits(text):
        characters[start:end] = mark.ljust(end - start)
    return "".join(characters)


def _box_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each span to blank, with the mark that takes its place. A ticked option that opens a line gets a bullet."""
    for line in _LINE.finditer(text):
        if not (boxes := list(_TICK_BOX.finditer(text, *line.span()))):
            continue
        lead, tail = text[line.start() : boxes[0].start()], text[boxes[-1].end() : line.end()]
        # In "Sí ( ) No (X)", each box follows its option.
        boxes_follow = any(map(str.isalnum, lead.rpartition(":")[2])) and not any(map(str.isalnum, tail))
        if boxes_follow or (len(boxes) == 1 and any(map(str.isalnum, lead)) and not tail.strip()):
            edges = [line.start() + lead.rstrip(": ").rfind(":") + 1, *(box.end() for box in boxes)]
        else:
            edges = [*(box.start() for box in boxes), line.end()]
            # The last option may be wrapped onto the next line.
            wrapped = _NEXT_WORDS.match(text, line.end())
            if wrapped and (not tail.strip() or (wrapped[0].strip()[:1].islower() and ":" not in wrapped[0])):
                edges[-1] = wrapped.end()
        for box, start, end in zip(boxes, edges, edges[1:], strict=False):
            mark = "" if text[line.start() : box.start()].strip() else "•"
            yield (start, end, "") if box["empty"] else (*box.span(), mark)
