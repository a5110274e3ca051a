"""What a finished record says of the sample behind each tumour: how it was taken, and whether the tumour is new."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from typing import Any

from codifica.core.record import Document, Mention, Tumour, has_flag, is_affirmed
from codifica.core.resources import read_resource
from codifica.registry.codes import FIRST_HISTOLOGY, is_systemic, may_be_same_type, site_group
from codifica.registry.report import Specimens
from codifica.registry.site_names import named_sites
from codifica.text.labels import fields_named, headings_by_field
from codifica.text.phrases import Phrases, lookup_tokens, token, word_classes
from codifica.text.segmentation import segment
from codifica.text.words import Words, memoized

#: IARC's codes for the basis of diagnosis.
CYTOLOGY, HISTOLOGY_OF_METASTASIS, HISTOLOGY_OF_PRIMARY, UNKNOWN_BASIS = 5, 6, 7, 9
#: Of the procedures that are named equally near a tumour, the last in this order is its sample.
_PROCEDURES = ("smear", "cytology", "biopsy", "resection")
_BACKGROUND_SECTIONS = ("clinical_data", "history", "family_history")
_LONGEST_LABEL = 5
#: A cue is at most so many tokens from what it speaks of.
_REACH = 6
_YEARS_AGO = re.compile(r"hace (\w+ ){0,2}(#|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|varios) anos")


class _Nearness(IntEnum):
    """How surely a procedure that a report names is the one that sampled a tumour."""

    UNRELATED = 0
    #: In a comment, or only hinted at.
    ASIDE = 1
    ELSEWHERE = 2
    #: In the specimen's field or column, or above the tumour in the diagnosis.
    SPECIMEN = 3
    #: Under the same letter or number as the tumour.
    SAME_LABEL = 4
    OWN_SENTENCE = 5


def describe_sample(record: Document, tumour: Tumour) -> dict[str, Any]:
    """Return what a record says of one tumour's sample, as JSON values.

    `basis` is IARC's basis of diagnosis, and `resection` says whether the tumour was cut out. `known_from` is
    "recurrence", "metastasis" or "history" if the text presents the tumour so, and else None. `earlier_year` is the
    first year in which the text says that the patient had this cancer, or None.
    """
    text = _read_text(record.text)
    # Without a document's type, the tumour tells: only a case's lacks `metastatic`.
    is_case = record.document_type == "case" if record.document_type else tumour.metastatic is None
    course = _Course(text, record, tumour)
    procedure = None if is_case else _procedure(text, course.sentence, record, tumour)
    if is_case:
        basis = UNKNOWN_BASIS
    elif procedure in ("smear", "cytology"):
        basis = CYTOLOGY
    else:
        basis = HISTOLOGY_OF_METASTASIS if tumour.metastatic else HISTOLOGY_OF_PRIMARY
    return {
        "basis": basis,
        "resection": procedure == "resection",
        "known_from": course.known_from(is_case),
        "earlier_year": course.earlier_year(),
    }


@cache
def _cues() -> Mapping[str, frozenset[str]]:
    return word_classes(read_resource("registry/samples.toml")["words"])


@cache
def _procedure_phrases() -> Phrases:
    return Phrases(read_resource("registry/samples.toml")["procedures"], _cues(), ())


def _has_cue(cue: str, tokens: Sequence[str]) -> bool:
    return not _cues()[cue].isdisjoint(tokens)


@memoized
def _sample_token(word: str) -> str:
    plain = token(word)
    return "ectomia" if plain.endswith(("ectomia", "ectomias")) and plain != "polipectomia" else plain


def _named_procedures(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the kind of each procedure that a sentence names as the present one."""
    for match in _procedure_phrases().find(tokens, lambda stop: stop >= len(tokens) - 1):
        before, after = _clause_before(tokens, match.start)[-3:], _clause(tokens[match.stop : match.stop + _REACH])
        is_another = _has_cue("before_another_procedure", before) or _has_cue("after_another_procedure", after)
        if match.kind != "other" and not is_another:
            yield match.kind


class _Text:
    """A record's text as sentences of tokens, with the procedures that each names."""

    def __init__(self, text: str) -> None:
        self.segmentation = segment(Words.from_text(text))
        self.words, self.sentences = self.segmentation.words, self.segmentation.segments
        tokens = list(map(_sample_token, self.words.forms))
        self.tokens = [tokens[sentence.words.start : sentence.words.stop] for sentence in self.sentences]
        self.procedures = [set(_named_procedures(sentence)) for sentence in self.tokens]

    @cached_property
    def specimens(self) -> Specimens:
        return Specimens(self.segmentation, [sentence.section for sentence in self.sentences])

    @cached_property
    def background(self) -> set[int]:
        """Return the sentences on the first line of the clinical data or the history. The next may be the sample's."""
        numbers, lines_left = set(), 0
        for number, sentence in enumerate(self.sentences):
            if sentence.heading:
                lines_left = (1 if sentence.values else 2) if sentence.heading in _BACKGROUND_SECTIONS else 0
            elif sentence.opens_item:
                lines_left -= 1
            if lines_left > 0:
                numbers.add(number)
        return numbers

    def sentence_at(self, offset: int) -> int:
        return self.segmentation.index(self.words.touching(offset, offset + 1).start)

    def words_around(self, mention: Mention) -> list[str]:
        """Return the words that may date a mention. In "fumador desde 1990, cáncer", the comma shuts the year out."""
        first = self.words.touching(mention.start, mention.end).start
        sentence = self.sentences[self.segmentation.index(first)].words
        before = self.words.forms[max(first - _REACH, sentence.start) : first]
        after = self.words.forms[first : min(first + 3 * _REACH, sentence.stop)]
        return [*_clause_before(before, len(before)), *takewhile(";".__ne__, after)]

    def is_specimen_field(self, number: int) -> bool:
        """Return whether a sentence has a label such as "Muestra:"."""
        sentence = self.sentences[number]
        label = range(sentence.body.start, sentence.values[0]) if sentence.values else range(0)
        return 0 < len(label) <= _LONGEST_LABEL and "specimen" in fields_named(self.words.quote(label))


#: A record's tumours are described one after another.
_read_text = lru_cache(maxsize=1)(_Text)


def _procedure(text: _Text, own: int | None, record: Document, tumour: Tumour) -> str:
    """Return the kind of procedure that is named nearest to a tumour, whose diagnosis is the sentence `own`."""
    named = [(_nearness(text, number, own), kind) for number, kinds in enumerate(text.procedures) for kind in kinds]
    for heading in headings_by_field(tuple(record.columns)).get("specimen", ()):
        cell = list(map(_sample_token, lookup_tokens(str(record.columns[heading] or ""))))
        named += [(_Nearness.SPECIMEN, kind) for kind in _named_procedures(cell)]
    # A pathological stage takes a resection, and margins suggest one.
    named += [(_Nearness.ELSEWHERE, "resection")] if re.match("[yr]*p", tumour.tnm or "") else []
    named += [(_Nearness.ASIDE, "resection")] if "margins" in tumour.facts else []
    ranks = [
        (_Nearness.ASIDE if kind == "smear" else nearness, _PROCEDURES.index(kind))
        for nearness, kind in named
        if nearness != _Nearness.UNRELATED
    ]
    return _PROCEDURES[max(ranks)[1]] if ranks else "biopsy"


def _nearness(text: _Text, number: int, own: int | None) -> _Nearness:
    """Return how surely a sentence speaks of the sample of the diagnosis in the sentence `own`."""
    sentence = text.sentences[number]
    if own is not None:
        if number == own or sentence is text.sentences[own].header:
            return _Nearness.OWN_SENTENCE
        if (label := text.specimens[number]) and text.specimens[own]:
            return _Nearness.SAME_LABEL if label == text.specimens[own] else _Nearness.UNRELATED
    if text.is_specimen_field(number):
        return _Nearness.SPECIMEN
    if number in text.background or _has_cue("letterhead", text.tokens[number]):
        return _Nearness.UNRELATED
    if sentence.section in (*_BACKGROUND_SECTIONS, "comment"):
        return _Nearness.ASIDE
    heads_diagnosis = own is not None and sentence.section == "diagnosis" and number < own
    return _Nearness.SPECIMEN if heads_diagnosis else _Nearness.ELSEWHERE


class _Course:
    """Reads what a text says of one tumour's past."""

    def __init__(self, text: _Text, record: Document, tumour: Tumour) -> None:
        self._text, self._tumour = text, tumour
        self._is_alone = len(record.tumours or ()) <= 1
        mentions = [mention for mention in record.mentions if text.sentences and _may_name(mention, tumour)]
        #: The mentions that may be of this tumour, by sentence.
        self._mentions: dict[int, list[Mention]] = {}
        for mention in mentions:
            self._mentions.setdefault(text.sentence_at(mention.start), []).append(mention)
        starts = [span.start for span in tumour.evidence if span.field == "morphology"]
        # A tumour that a coder added has no evidence, and a report's diagnosis usually comes last.
        starts += [mention.start for mention in reversed(mentions) if not has_flag(mention, "historical")]
        #: The sentence that diagnoses the tumour, if it is known.
        self.sentence = text.sentence_at(starts[0]) if starts and text.sentences else None
        #: Where each sentence first names the tumour.
        self._starts = {number: named[0].start for number, named in self._mentions.items()}
        if self.sentence is not None:
            self._starts[self.sentence] = starts[0]

    def known_from(self, is_case: bool) -> str | None:
        if self._tumour.metastatic:
            return "metastasis"
        # A case goes on from its tumour's first diagnosis to any recurrence.
        sentences = [number for number in range(len(self._text.sentences)) if not is_case or number == self.sentence]
        if "r" in (self._tumour.tnm or "").partition("T")[0] or any(map(self._affirms_recurrence, sentences)):
            return "recurrence"
        if is_case:
            mentions = [mention for number in sentences for mention in self._mentions.get(number, ())]
            is_past = any(has_flag(mention, "historical") for mention in mentions)
        else:
            is_past = any(_YEARS_AGO.search(" ".join(map(token, words))) for words in self._histories)
        return "history" if is_past else None

    def earlier_year(self) -> int | None:
        return min((int(word) for words in self._histories for word in words if token(word) == "yyyy"), default=None)

    @cached_property
    def _histories(self) -> list[list[str]]:
        """Return the words around each mention that gives this cancer, in this organ, as the patient's history."""
        text, histories = self._text, []
        for number, mentions in self._mentions.items():
            past = [mention for mention in mentions if has_flag(mention, "historical") or number in text.background]
            is_other_sentence = number != self.sentence and not _has_cue("citation", text.tokens[number])
            if past and is_other_sentence and self._names_organ(number):
                histories += [text.words_around(mention) for mention in past if is_affirmed(mention)]
        return histories

    def _names_organ(self, number: int) -> bool:
        """Return whether a sentence names the tumour's organ. A haematological cancer needs none."""
        organs = map(site_group, named_sites(self._text.tokens[number]))
        return is_systemic(self._tumour.morphology) or site_group(self._tumour.topography) in organs

    def _affirms_recurrence(self, number: int) -> bool:
        """Return whether a sentence says that this tumour has recurred."""
        tokens = self._text.tokens[number]
        leads = [_clause_before(tokens, place) for place in self._recurrences(number)]
        if not leads or number == self.sentence:
            return bool(leads)
        if number in self._text.background or self._text.sentences[number].section in _BACKGROUND_SECTIONS:
            is_stated = "?" not in tokens and not all(_has_cue("hedge", lead) for lead in leads)
            return is_stated and number in self._mentions and self._names_organ(number)
        # "Recidiva local." and "Es una recidiva" conclude, and "La recidiva es rara" does not.
        concludes = any(_has_cue("concluding", lead) or all(len(word) == 1 for word in lead) for lead in leads)
        return concludes and self._is_alone

    def _recurrences(self, number: int) -> Iterator[int]:
        """Yield the place in a sentence of each word for a tumour's recurrence that is not denied or in question."""
        tokens, words, cues = self._text.tokens[number], self._text.sentences[number].words, _cues()
        for place, word in enumerate(tokens):
            if word in cues["recurrence"] or word in cues["recurrent"]:
                before, after = _clause_before(tokens, place), tokens[place + 1 : place + 3]
                follows_tumour = number in self._starts and self._starts[number] < self._text.words.starts[words[place]]
                is_of_tumour = word in cues["recurrence"] or (follows_tumour and not _has_cue("not_a_tumour", before))
                if is_of_tumour and not (_has_cue("not_affirmed", before) or _has_cue("not_affirmed_after", after)):
                    yield place


def _clause_before(tokens: Sequence[str], place: int) -> list[str]:
    """Return the tokens of a token's clause that come shortly before it."""
    return _clause(tokens[max(place - _REACH, 0) : place][::-1])[::-1]


def _clause(tokens: Sequence[str]) -> list[str]:
    return list(takewhile(lambda word: word not in ",;:()", tokens))


def _may_name(mention: Mention, tumour: Tumour) -> bool:
    """Return whether a mention is of a tumour's type. An in-situ precursor is not the invasive cancer."""
    code = (mention.code or "")[:6]
    if not re.fullmatch(r"\d{4}/\d", code) or has_flag(mention, "family") or has_flag(mention, "negated"):
        return False
    if code < FIRST_HISTOLOGY:
        # A "cáncer de mama" or a "tumor vesical" is a carcinoma, and not a later sarcoma or lymphoma.
        return code[5] != "0" and may_be_same_type("8010/3", tumour.morphology)
    return code[5].replace("6", "3") == tumour.morphology[5] and may_be_same_type(code, tumour.morphology)
