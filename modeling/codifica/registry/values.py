"""Reading the values that a text states for a tumour's fields and facts, by the wordings of `fields.toml`.

A value that is denied is dropped or turned into its opposite. One that belongs to another thing, such as a nuclear
grade or a margin's distance, is dropped.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, chain, takewhile
from typing import Any

from codifica.core.record import Mention
from codifica.core.resources import read_resource
from codifica.pipeline.tags import Span
from codifica.registry.codes import is_among
from codifica.registry.findings import Finding
from codifica.registry.report import Report
from codifica.text.phrases import word_classes
from codifica.text.words import Words, fold

_TYPES: Mapping[str, type] = {"text": str, "number": float, "millimetres": float, "count": int, "boolean": bool}
_MEASURE = re.compile(r"(\d+(?:[.,]\d+)?) ?(c?)")
_LEADERS = frozenset("._…")
#: A sentence is read with so many words of the line that heads its list, and a value's owner is sought so far back.
_REACH = 20
#: An N or an M belongs to a T at most so many sentences before it.
_FARTHEST_CATEGORY = 5


class Field:
    """One field or fact of a tumour, from its table in `fields.toml`. That file explains each key."""

    def __init__(self, name: str, table: Mapping[str, Any]) -> None:
        self.name, self.type, self._table = name, table["type"], table
        self.is_fact, self.is_summed = table.get("fact", False), table.get("summed", False)
        self.needs_owner, self.takes_highest = table.get("needs_owner", False), table.get("takes_highest", False)
        #: What each value becomes when a sentence denies it.
        self.opposites = table.get("denied", {})
        #: Every value that the field can have, lowest first. The list is empty for a number.
        self.values = list(map(self.parse, table.get("values", ())))
        words = word_classes({key: table.get(key, "") for key in ("cues", "own", "others", "others_after")})
        self.cues, self.tumour_words = words["cues"], words["own"]
        self.other_words, self.other_words_after = words["others"], words["others_after"]

    @cached_property
    def patterns(self) -> list[tuple[re.Pattern[str], str]]:
        """Return each regular expression with the template of its value, in the form that `str.format` takes."""
        # `Match.expand` would parse a template anew for every match.
        return [
            (re.compile(_with_fragments(pattern)), re.sub(r"\\(\d)", r"{\1}", template))
            for pattern, template in self._table["patterns"]
        ]

    def applies_to(self, morphology: str, site: str) -> bool:
        """Return whether such a tumour can have the field at all, as only a paired organ has a laterality."""
        types, sites = self._table.get("types", "8000-9999"), self._table.get("sites", "C00-C80")
        behaviours = self._table.get("behaviours", "0123")
        return morphology[5] in behaviours and is_among(morphology, types) and is_among(site, sites)

    def parse(self, text: str) -> Any:
        """Return the value that a pattern's result stands for, in the field's type."""
        readings = read_resource("registry/fields.toml")["readings"]
        if self.type == "count":
            return sum(int(number) for word in text.split(" y ") if (number := readings.get(word, word)).isdigit())
        if self.type in ("number", "millimetres"):
            measures = _MEASURE.findall(text)
            # In "2 x 1,5 cm", the last unit is that of both.
            scale = 10 if self.type == "millimetres" and measures[-1][1] else 1
            return round(scale * max(float(number.replace(",", ".")) for number, _ in measures), 3)
        return text == "true" if self.type == "boolean" else readings.get(text, text)


def _with_fragments(pattern: str) -> str:
    fragments = read_resource("registry/fields.toml")["fragments"]
    return re.sub(r"\{([a-z]\w*)\}", lambda name: _with_fragments(fragments[name[1]]), pattern)


@cache
def tumour_fields() -> dict[str, Field]:
    return {name: Field(name, table) for name, table in read_resource("registry/fields.toml")["fields"].items()}


@cache
def _fields_by_cue() -> dict[str, list[str]]:
    """Return the names of the fields that each word calls for."""
    names: dict[str, list[str]] = {}
    for name, field in tumour_fields().items():
        for cue in field.cues:
            names.setdefault(cue, []).append(name)
    return names


def fact_types() -> dict[str, type]:
    """Return the name and the type of each fact, in the order in which tables show them."""
    return {name: _TYPES[field.type] for name, field in tumour_fields().items() if field.is_fact}


@dataclass(eq=False)
class Statement:
    """One place where a text states a value of a field."""

    value: Any
    words: range
    sentence: int
    #: The number of the field's pattern that read the value.
    pattern: int
    #: The last tumour that the sentence names before the value.
    owner: Finding | None = None
    is_doubted: bool = False
    is_past: bool = False


class ValueReader:
    """Finds the statements of any field in a text's sentences, and reads each sentence only once for a field."""

    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self.report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._texts: dict[int, tuple[str, list[int], list[int]]] = {}
        self._cued_fields: dict[int, set[str]] = {}
        self._statements: dict[tuple[str, int], list[Statement]] = {}

    def read(self, name: str, sentences: Sequence[int]) -> list[Statement]:
        """Return what some sentences state of a field, in their order."""
        field, statements = tumour_fields()[name], []
        for sentence in sentences:
            if self.has_cue(field, sentence):
                if (key := (name, sentence)) not in self._statements:
                    self._statements[key] = list(self._asserted(field, sentence))
                statements += self._statements[key]
        return statements

    def stages(self, sentences: Sequence[int]) -> list[Statement]:
        """Return the TNM stages of some sentences. Each T is joined to the N and M that follow it, even lines later."""
        groups: list[list[Statement]] = []
        for category in self.read("tnm", sentences):
            is_near = groups and category.sentence - groups[-1][-1].sentence <= _FARTHEST_CATEGORY
            if "T" in category.value:
                groups.append([category])
            elif is_near and all(earlier.value[0] != category.value[0] for earlier in groups[-1]):
                groups[-1].append(category)
        # A bare T is a stage only with an N, since it may be a vertebra.
        return [_joined_stage(group) for group in groups if group[0].value[0] != "T" or len(group) > 1]

    def has_cue(self, field: Field, sentence: int) -> bool:
        """Return whether a sentence, or the line that heads its list, has a word that calls for a field."""
        if sentence not in self._cued_fields:
            fields = _fields_by_cue()
            cues = filter(fields.__contains__, chain(self.report.vocabulary(sentence), self._header_tokens(sentence)))
            self._cued_fields[sentence] = {name for cue in cues for name in fields[cue]}
        return field.name in self._cued_fields[sentence]

    def _header_tokens(self, sentence: int) -> list[str]:
        header = self.report.sentences[sentence].header
        return self.report.tokens[header.words.start : header.words.stop][-_REACH:] if header else []

    def _text(self, sentence: int) -> tuple[str, list[int], list[int]]:
        """Return a sentence after its list's header as folded text, with the offset and the number of each word."""
        if sentence not in self._texts:
            segment = self.report.sentences[sentence]
            header = segment.header.body[-_REACH:] if segment.header else ()
            numbers = [*header, *segment.body]
            pieces = [_spaced_word(self.report.words, word) for word in numbers]
            if header:
                pieces[len(header) - 1] = ":"
            self._texts[sentence] = "".join(pieces), list(accumulate(map(len, pieces), initial=0)), numbers
        return self._texts[sentence]

    def _matches(self, field: Field, sentence: int) -> Iterator[tuple[Statement, range]]:
        """Yield each statement with the words that a cue may deny. Of two that overlap, the first and longer wins."""
        text, offsets, numbers = self._text(sentence)

        def words_between(start: int, end: int) -> range:
            first, last = (numbers[bisect_right(offsets, offset) - 1] for offset in (start, end - 1))
            return range(max(first, self.report.sentences[sentence].body.start), last + 1)

        numbered, end = enumerate(field.patterns), 0
        matches = [(match, n, template) for n, (pattern, template) in numbered for match in pattern.finditer(text)]
        for match, number, template in sorted(matches, key=lambda item: (item[0].start(), -item[0].end())):
            if match.start() >= end and (words := words_between(*match.span())):
                end = match.end()
                if template:
                    marked = [match.span(name) for name, group in match.groupdict().items() if group]
                    deniable = words_between(*marked[0]) if marked else words
                    value = field.parse(template.format(match[0], *match.groups("")))
                    yield Statement(value, words, sentence, number), deniable or words

    def _asserted(self, field: Field, sentence: int) -> Iterator[Statement]:
        """Yield a sentence's statements that are about the patient's tumours, each with its owner and its flags."""
        matches = [match for match in self._matches(field, sentence) if not self._is_of_other_thing(field, match[0])]
        if not matches:
            return
        mentions = {Span(words, ""): Mention(0, 0, "", "") for _, words in matches}
        edges = self.report.sentences[sentence].words
        findings = self._findings[bisect_left(self._starts, edges.start) : bisect_left(self._starts, edges.stop)]
        # A denial inside a tumour's name, as in "tipo no especial", is no denial of what follows it.
        names = {word for finding in findings for word in finding.words}
        self.report.set_flags(mentions, names.union(*(span.words for span in mentions)))
        for statement, words in matches:
            flags = mentions[Span(words, "")].attributes
            owner = next((finding for finding in reversed(findings) if finding.words.start <= words.start), None)
            statement.owner, statement.is_past = owner, bool(flags["historical"])
            statement.is_doubted = bool(flags["uncertain"] or flags["hypothetical"])
            is_inside_name = owner and words.start in owner.words and not owner.is_excluded
            if flags["negated"] and not is_inside_name and not field.is_summed:
                if (opposite := field.opposites.get(str(statement.value).lower())) is None:
                    continue
                statement.value = field.parse(opposite)
            if not flags["family"]:
                yield statement

    def _is_of_other_thing(self, field: Field, statement: Statement) -> bool:
        """Return whether the nearest thing that is named before a value, or straight after it, is not the tumour."""
        report, words = self.report, statement.words
        if not field.other_words_after.isdisjoint(takewhile(",".__ne__, report.after(words.stop, 5))):
            return True
        if not field.other_words:
            return False
        start = max(report.sentences[statement.sentence].body.start, words.start - _REACH)
        for word in reversed(report.tokens[start : words.stop]):
            # A noun in -oma is a tumour, and one in -osis or -itis is another disease.
            if word in field.tumour_words or word.endswith("oma"):
                return False
            if word in field.other_words or (word.endswith(("osis", "itis")) and not field.is_summed):
                return True
        return field.needs_owner and field.tumour_words.isdisjoint(self._header_tokens(statement.sentence))


def _spaced_word(words: Words, word: int) -> str:
    """Return a folded word after a space, if the text has any there. A row of leader dots reads as one colon."""
    form = words.forms[word]
    if form in _LEADERS and words.forms[word - 1] in _LEADERS:
        return ""
    if form in _LEADERS and (form == "…" or words.forms[word + 1 : word + 2] == [form]):
        return ":"
    return " " + fold(form) if words.starts[word] > words.ends[word - 1] else fold(form)


def _joined_stage(categories: Sequence[Statement]) -> Statement:
    """Return a T, N and M as one stage without spaces, and with a 1 for the letter l that is typed in its place."""
    text = re.sub(r"[ ]|(?<=[yrpc])-", "", "".join(category.value for category in categories)).replace("Tl", "T1")
    text = re.sub(r"x|\(..is\)", lambda match: match[0].upper(), text)
    return replace(categories[0], value=text, words=range(categories[0].words.start, categories[-1].words.stop))
