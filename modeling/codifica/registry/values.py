"""Reading the values that a text states for a tumour's fields, each with what is asserted of it and whose it is."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, takewhile
from typing import Any

from codifica.core.record import Mention
from codifica.core.resources import read_resource
from codifica.pipeline.tags import Span
from codifica.registry.findings import Finding
from codifica.registry.report import Report
from codifica.text.phrases import word_classes
from codifica.text.words import Words, fold

# MERGED Reading the values that a text states for a tumour's fields, each with what is asserted of it and whose it is.
# MERGED `fields.toml` has the wordings. A value that is denied is dropped or turned into its opposite, and one that belongs to
# MERGED another thing, such as a nuclear grade or a margin's distance, is dropped.

_TYPES: Mapping[str, type] = {"text": str, "number": float, "millimetres": float, "count": int, "boolean": bool}
_MEASURE = re.compile(r"(\d+(?:[.,]\d+)?) ?(c?)")
_LEADERS = frozenset("._…")
#: A sentence is read with so many words of the line that heads its list, and a value's owner is sought so far back.
_REACH = 20


class Field:
    """A table of `fields.toml`."""

    def __init__(self, name: str, table: Mapping[str, Any]) -> None:
        self.name, self.type, self.is_fact = name, table["type"], table.get("fact", False)
        self.is_summed, self.denied = table.get("summed", False), table.get("denied", {})
        self.needs_owner = table.get("needs_owner", False)
        self.sites, self.types = table.get("sites", "C00-C80"), table.get("types", "8000-9999")
        self.behaviours = table.get("behaviours", "0123")
        #: All that it can be, lowest first. Empty for a number.
        self.values = [*map(self.parse, table.get("values", ()))]
        self.takes_highest = table.get("takes_highest", False)
        words = word_classes({key: table.get(key, "") for key in ("cues", "others", "others_after", "own")})
        self.cues, self.others, self.own = words["cues"], words["others"], words["own"]
        self.others_after = words["others_after"]
        self._patterns = table["patterns"]

    @cached_property
    def patterns(self) -> list[tuple[re.Pattern[str], str]]:
        return [(_compiled(pattern), value) for pattern, value in self._patterns]

    def parse(self, text: str) -> Any:
        readings = read_resource("registry/fields.toml")["readings"]
        if self.type == "count":
            return sum(int(number) for word in text.split(" y ") if (number := readings.get(word, word)).isdigit())
        if self.type in ("number", "millimetres"):
            measures = _MEASURE.findall(text)
            # In "2 x 1,5 cm", the last unit is that of both.
            scale = 10 if self.type == "millimetres" and measures[-1][1] else 1
            return round(scale * max(float(number.replace(",", ".")) for number, _ in measures), 3)
        return text == "true" if self.type == "boolean" else readings.get(text, text)


def _compiled(pattern: str) -> re.Pattern[str]:
    fragments = read_resource("registry/fields.toml")["fragments"]
    while (expanded := re.sub(r"\{([a-z]\w*)\}", lambda name: fragments[name[1]], pattern)) != pattern:
        pattern = expanded
    return re.compile(pattern)


@cache
def tumour_fields() -> dict[str, Field]:
    return {name: Field(name, table) for name, table in read_resource("registry/fields.toml")["fields"].items()}


def fact_types() -> dict[str, type]:
    """Return the name and the type of each fact, in the order in which tables show them."""
    return {name: _TYPES[field.type] for name, field in tumour_fields().items() if field.is_fact}


@dataclass(eq=False)
class Value:
    field: str
    value: Any
    words: range
    segment: int
    #: The number of the pattern that read it.
    pattern: int
    #: The last tumour that its sentence names before it.
    owner: Finding | None = None
    is_doubted: bool = False
    is_past: bool = False


def _spaced(words: Words, word: int) -> str:
    """Return a folded word after a space, if the text has any there. A row of leader dots reads as one colon."""
    form = words.forms[word]
    if form in _LEADERS and words.forms[word - 1] in _LEADERS:
        return ""
    if form in _LEADERS and (form == "…" or words.forms[word + 1 : word + 2] == [form]):
        return ":"
    return " " + fold(form) if words.starts[word] > words.ends[word - 1] else fold(form)


class ValueReader:
    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self.report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._texts: dict[int, tuple[str, list[int], list[int]]] = {}
        self._values: dict[tuple[str, int], list[Value]] = {}

    def read(self, name: str, sentences: Sequence[int]) -> list[Value]:
        """Return what some sentences state of a field, in their order."""
        field, values = tumour_fields()[name], []
        for number in sentences:
            if (name, number) not in self._values:
                self._values[name, number] = [*self._asserted(field, number)] if self.has_cue(field, number) else []
            values += self._values[name, number]
        return values

    def has_cue(self, field: Field, number: int) -> bool:
        cues = field.cues
        return not (cues.isdisjoint(self.report.vocabulary(number)) and cues.isdisjoint(self._header_tokens(number)))

    def _header_tokens(self, number: int) -> list[str]:
        header = self.report.segments[number].header
        return self.report.tokens[header.words.start : header.words.stop][-_REACH:] if header else []

    def _text(self, number: int) -> tuple[str, list[int], list[int]]:
        """Return a sentence after its list's header as folded text, with the offset and the number of each word."""
        if number not in self._texts:
            words, segment = self.report.words, self.report.segments[number]
            numbers = [*(segment.header.body[-_REACH:] if segment.header else ()), *segment.body]
            pieces = [_spaced(words, word) for word in numbers]
            if segment.header and (end := len(numbers) - len(segment.body)):
                pieces[end - 1] = ":"
            self._texts[number] = "".join(pieces), [*accumulate(map(len, pieces), initial=0)], numbers
        return self._texts[number]

    def _matches(self, field: Field, number: int) -> Iterator[tuple[Value, range]]:
        """Yield each value with the words of it that a cue may deny. Of two that overlap, the first and longer wins."""
        text, offsets, numbers = self._text(number)
        own = self.report.segments[number].body.start

        def words_of(start: int, end: int) -> range:
            first, last = (numbers[bisect_right(offsets, offset) - 1] for offset in (start, end - 1))
            return range(max(first, own), last + 1)

        found = [
            (match, place, template)
            for place, (pattern, template) in enumerate(field.patterns)
            for match in pattern.finditer(text)
        ]
        end = 0
        for match, place, template in sorted(found, key=lambda item: (item[0].start(), -item[0].end())):
            if match.start() >= end and (words := words_of(*match.span())):
                end = match.end()
                if not template:
                    continue
                marked = [match.span(name) for name, group in match.groupdict().items() if group]
                asserted = words_of(*marked[0]) if marked else words
                yield Value(field.name, field.parse(match.expand(template)), words, number, place), asserted or words

    def _asserted(self, field: Field, number: int) -> Iterator[Value]:
        matches = [
            (value, words) for value, words in self._matches(field, number) if not self._is_foreign(field, value)
        ]
        if not matches:
            return
        probes = {Span(words, ""): Mention(0, 0, "", "") for _, words in matches}
        sentence = self.report.segments[number].words
        named = self._findings[bisect_left(self._starts, sentence.start) : bisect_left(self._starts, sentence.stop)]
        # A denial inside a tumour's name, as in "tipo no especial", is no denial of what follows it.
        masked = {word for words in (*(span.words for span in probes), *(its.words for its in named)) for word in words}
        self.report.assert_probes(probes, masked)
        for value, words in matches:
            flags = probes[Span(words, "")].attributes
            value.owner = next((finding for finding in reversed(named) if finding.words.start <= words.start), None)
            value.is_doubted = bool(flags["uncertain"] or flags["hypothetical"])
            value.is_past = bool(flags["historical"])
            is_inside_name = value.owner and words.start in value.owner.words and not value.owner.is_excluded
            if flags["negated"] and not is_inside_name and not field.is_summed:
                if (opposite := field.denied.get(str(value.value).lower())) is None:
                    continue
                value.value = field.parse(opposite)
            if not flags["family"]:
                yield value

    def _is_foreign(self, field: Field, value: Value) -> bool:
        """Return whether the nearest thing that is named before a value, or straight after it, is not the tumour."""
        report, words = self.report, value.words
        segment = report.segments[value.segment]
        after = report.after(words.stop, 5)
        if not field.others_after.isdisjoint(takewhile(",".__ne__, after)):
            return True
        if not field.others:
            return False
        before = report.tokens[max(segment.body.start, words.start - _REACH) : words.stop]
        for word in reversed(before):
            # A noun in -oma is a tumour, and one in -osis or -itis is another disease.
            if word in field.own or word.endswith("oma"):
                return False
            if word in field.others or (word.endswith(("osis", "itis")) and not field.is_summed):
                return True
        return field.needs_owner and field.own.isdisjoint(self._header_tokens(value.segment))


# MERGED Joining the categories of a TNM stage, which a report may spread over several lines.

#: An N or an M belongs to a T at most so many sentences before it.
_FARTHEST_CATEGORY = 5


def joined_stages(categories: Sequence[Value]) -> list[Value]:
    """Join each T to the N and M that follow it. A bare T is a stage only with an N: it may be a vertebra."""
    stages: list[list[Value]] = []
    for category in categories:
        if "T" in category.value:
            stages.append([category])
            continue
        is_near = bool(stages) and category.segment - stages[-1][-1].segment <= _FARTHEST_CATEGORY
        if is_near and all(earlier.value[0] != category.value[0] for earlier in stages[-1]):
            stages[-1].append(category)
    return [
        replace(stage[0], value=_spelled(stage), words=range(stage[0].words.start, stage[-1].words.stop))
        for stage in stages
        if stage[0].value[0] != "T" or len(stage) > 1
    ]


def _spelled(stage: Sequence[Value]) -> str:
    """Return the stage without spaces, and with a 1 for the letter l that is typed in its place."""
    text = re.sub(r"[ ]|(?<=[yrpc])-", "", "".join(category.value for category in stage)).replace("Tl", "T1")
    return re.sub(r"x|\(..is\)", lambda found: found[0].upper(), text)
