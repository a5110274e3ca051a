"""What a finished record says of the sample behind each tumour: how it was taken, and whether the tumour is new."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

from codifica.core.record import Document, Mention, Tumour, has_flag, is_affirmed
from codifica.core.resources import read_resource
from codifica.registry.codes import is_listed, is_systemic, may_be_same_type, site_group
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
_YEARS_AGO = re.compile(r"hace (\w+ ){0,2}(#|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|varios) anos")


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
        before, after = tokens[max(match.start - 4, 0) : match.start], tokens[match.stop : match.stop + 3]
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
        named += [(3, kind) for kind in _named_procedures(cell)]
    ranks = [(1 if kind == "smear" else nearness, _PROCEDURES.index(kind)) for nearness, kind in named if nearness]
    if ranks:
        return _PROCEDURES[max(ranks)[1]]
    is_staged = bool(re.match("[yr]*p", tumour.tnm or ""))
    return "resection" if is_staged or {"margins", "nodes_examined"} & tumour.facts.keys() else "biopsy"


def _nearness(text: _Text, number: int, own: int | None) -> int:
    """Rank how surely a sentence speaks of the sample of the diagnosis in the sentence `own`, from 0 (not) to 5."""
    sentence = text.sentences[number]
    if own is not None:
        if number == own or sentence is text.sentences[own].header:
            return 5
        if (label := text.specimens[number]) and text.specimens[own]:
            return 4 if label == text.specimens[own] else 0
    if text.is_specimen_field(number):
        return 3
    if number in text.background or _has_cue("letterhead", text.tokens[number]):
        return 0
    if sentence.section in (*_BACKGROUND_SECTIONS, "comment"):
        return 1
    return 3 if own is not None and sentence.section == "diagnosis" and number < own else 2


class _Course:
    """Reads what a text says of one tumour's past."""

    def __init__(self, text: _Text, record: Document, tumour: Tumour) -> None:
        self._text, self._tumour = text, tumour
        self._is_alone = len(record.tumours or ()) <= 1
        #: The mentions that may be of this tumour, each with its sentence.
        self._mentions = [
            (mention, text.sentence_at(mention.start))
            for mention in record.mentions
            if text.sentences and _may_name(mention, tumour)
        ]
        starts = [span.start for span in tumour.evidence if span.field == "morphology"]
        # A tumour that a coder added has no evidence, and a report's diagnosis usually comes last.
        starts += [mention.start for mention, _ in reversed(self._mentions) if not has_flag(mention, "historical")]
        self._start = starts[0] if starts and text.sentences else None
        #: The sentence that diagnoses the tumour, if it is known.
        self.sentence = None if self._start is None else text.sentence_at(self._start)

    def known_from(self, is_case: bool) -> str | None:
        if self._tumour.metastatic:
            return "metastasis"
        sentences = range(len(self._text.sentences))
        # A case goes on from its tumour's first diagnosis to any recurrence.
        recurrences = [number for number in sentences if not is_case or number == self.sentence]
        if "r" in (self._tumour.tnm or "").partition("T")[0] or any(map(self._affirms_recurrence, recurrences)):
            return "recurrence"
        if is_case:
            is_past = any(
                has_flag(mention, "historical") for mention, number in self._mentions if number == self.sentence
            )
        else:
            is_past = any(_YEARS_AGO.search(" ".join(self._text.tokens[number])) for number in self._past_sentences)
        return "history" if is_past else None

    def earlier_year(self) -> int | None:
        years = [
            int(self._text.words.forms[word])
            for number in self._past_sentences
            for word, plain in zip(self._text.sentences[number].words, self._text.tokens[number], strict=True)
            if plain == "yyyy"
        ]
        return min(years, default=None)

    @cached_property
    def _past_sentences(self) -> set[int]:
        """Return the sentences that give this cancer, in this organ, as the patient's history."""
        return {
            number
            for mention, number in self._mentions
            if has_flag(mention, "historical") or number in self._text.background
            if is_affirmed(mention) and self._names_organ(number)
        }

    def _names_organ(self, number: int) -> bool:
        """Return whether a sentence names the tumour's organ. A haematological cancer needs none."""
        organs = map(site_group, named_sites(self._text.tokens[number]))
        return is_systemic(self._tumour.morphology) or site_group(self._tumour.topography) in organs

    def _affirms_recurrence(self, number: int) -> bool:
        """Return whether a sentence says that this tumour has recurred."""
        tokens, is_own = self._text.tokens[number], number == self.sentence
        if not (_has_cue("recurrence", tokens) or _has_cue("recurrent", tokens)):
            return False
        sentence = self._text.sentences[number]
        is_background = not is_own and (number in self._text.background or sentence.section in _BACKGROUND_SECTIONS)
        starts = [mention.start for mention, at in self._mentions if at == number]
        starts += [self._start] if is_own and self._start is not None else []
        for place, word in enumerate(tokens):
            before, after = _clause_before(tokens, place), tokens[place + 1 :]
            if word in _cues()["recurrent"]:
                follows_tumour = any(start < self._text.words.starts[sentence.words[place]] for start in starts)
                is_named = follows_tumour and not _has_cue("not_a_tumour", before[-2:])
            else:
                is_named = word in _cues()["recurrence"]
            if not is_named or _has_cue("not_affirmed", before) or _has_cue("not_affirmed_after", after[:2]):
                continue
            if is_background:
                if starts and self._names_organ(number) and "?" not in after and not _has_cue("hedge", before):
                    return True
            elif is_own or (self._is_alone and (not before or _has_cue("concluding", before))):
                return True
        return False


def _clause_before(tokens: Sequence[str], place: int) -> list[str]:
    """Return the words of a token's clause that come shortly before it, with any opening question mark."""
    words: list[str] = []
    for word in tokens[max(place - 6, 0) : place]:
        if word in ",;:()":
            words = []
        elif len(word) > 1 or word in "o¿":
            words.append(word)
    return words


def _may_name(mention: Mention, tumour: Tumour) -> bool:
    """Return whether a mention is of a tumour's type. An in-situ precursor is not the invasive cancer."""
    code = (mention.code or "")[:6]
    if not re.fullmatch(r"\d{4}/\d", code) or has_flag(mention, "family") or has_flag(mention, "negated"):
        return False
    is_vague = is_listed(code, "unspecific") and code < "8006"
    has_behaviour = code[5].replace("6", "3") == tumour.morphology[5] or (is_vague and code[5] == "1")
    return has_behaviour and may_be_same_type(code, tumour.morphology)
