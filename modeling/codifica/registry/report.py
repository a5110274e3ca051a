"""A text as the registry rules read it: without its furniture, and with the part and the specimen of each sentence."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from codifica.core.record import Mention
from codifica.core.task import LocalRules
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.tags import Span
from codifica.registry.codes import cue_words
from codifica.registry.parts import CONCLUDING_PARTS, PART_OF_SECTION, PartModels
from codifica.text.lines import marker_at
from codifica.text.phrases import token
from codifica.text.segmentation import Segment, Segmentation, segment
from codifica.text.words import Words, clean, fold, memoized

#: A specimen's label that opens a sentence, such as "Frasco 2:", "A y B)" or "1, nariz", with a space between words.
_OPENING_LABEL = re.compile(
    r"(?:tumor|lesion|rotulad[oa]|muestra|frasco|envase|bote|pieza|biopsia|fragmento|polipo|nodulo) "
    r"(?:(?:n|no|#) (?:[.°o] )?)?([1-9]|[a-f]) [,:(.)·-](?! \d)"
    r"|([a-f1-9]) (?:[y,-] [b-g2-9] [.):]|[/|] [a-z]|, [a-z]{3})"
)
#: A label inside a sentence, as in "A) antro y B) cuerpo", "(a) hélix y (b) mano" or "1, nariz; 2, mano".
_INNER_LABEL = re.compile(
    r"(?:(?<=[\s;,:])(?:\((?=[a-h]))?([A-Ha-h1-9])\)|(?<=[;•*-] )([A-H1-9])[,:]|(?<=[:>] )([A1])[,:])(?= +[^\W\d])"
)
_LONGEST_REMARK = 12
_CLAUSE_ENDS = frozenset(".;:")


class Report:
    """A pathology report, with spaces in place of its furniture, or a case report as it is."""

    def __init__(self, text: Segmentation, rules: LocalRules, models: PartModels, document_type: str | None) -> None:
        self.rules, self.cues, self.tokens = rules, cue_words(), list(map(_report_token, text.words.forms))
        self.document_type = document_type or models.document_type(text, self.tokens)
        #: A case tells a patient's story, in which a past cancer is still one of their primaries.
        self.is_case = self.document_type == "case"
        readable = text.words.text if self.is_case else models.readable_text(text)
        if readable != text.words.text:
            text = segment(Words.from_text(readable), rules)
            self.tokens = list(map(_report_token, text.words.forms))
        self.segmentation, self.words, self.sentences = text, text.words, text.segments
        self._vocabularies: dict[int, frozenset[str]] = {}
        self._by_parts: dict[tuple[str | None, ...], list[int]] = {}
        #: Each sentence's part. In a case it is the section that the headings give, if any.
        self.parts = [PART_OF_SECTION.get(sentence.section or "", sentence.section) for sentence in self.sentences]
        #: The probability that each sentence of a report is in the diagnosis or in an addendum.
        self.in_conclusion = [0.5] * len(self.sentences)
        if not self.is_case and self.sentences:
            labels, probabilities = models.parts.labels, models.part_probabilities(text, self.tokens, rules)
            self.parts = [labels[best] for best in probabilities.argmax(1).tolist()]
            self.in_conclusion = probabilities[:, list(map(labels.index, CONCLUDING_PARTS))].sum(1).tolist()
            self._mark_corrections()

    def _mark_corrections(self) -> None:
        """Make an addendum of a correction that follows the diagnosis with no heading of its own."""
        first = self.parts.index("diagnosis") if "diagnosis" in self.parts else len(self.parts)
        is_correcting = False
        for sentence in range(first + 1, len(self.parts)):
            may_correct = self.parts[sentence] in (*CONCLUDING_PARTS, "comment")
            is_correcting = may_correct and (is_correcting or self.affirms(sentence, "correction"))
            if is_correcting:
                self.parts[sentence], self.in_conclusion[sentence] = "addendum", max(self.in_conclusion[sentence], 0.9)

    @cached_property
    def is_corrected(self) -> bool:
        """Return whether an addendum changes something, and does not only add to the report."""
        return any(self.affirms(sentence, "correction") for sentence in self.sentences_in("addendum"))

    @cached_property
    def specimens(self) -> "Specimens":
        return Specimens(self.segmentation, self.parts)

    def sentences_in(self, *parts: str | None) -> list[int]:
        if parts not in self._by_parts:
            self._by_parts[parts] = [sentence for sentence, part in enumerate(self.parts) if part in parts]
        return self._by_parts[parts]

    def vocabulary(self, sentence: int) -> frozenset[str]:
        if sentence not in self._vocabularies:
            words = self.sentences[sentence].words
            self._vocabularies[sentence] = frozenset(self.tokens[words.start : words.stop])
        return self._vocabularies[sentence]

    def has(self, sentence: int, cue: str) -> bool:
        """Return whether a sentence has a word of a cue. This is called so often that it reads the cache itself."""
        return not self.cues[cue].isdisjoint(self._vocabularies.get(sentence) or self.vocabulary(sentence))

    def affirms(self, sentence: int, cue: str) -> bool:
        return self.has(sentence, cue) and not self.has(sentence, "denial")

    def denies_cancer(self, sentence: int) -> bool:
        """Return whether a sentence clears the specimen: "Negativo para malignidad" does, "Bordes sin tumor" not."""
        return self.has(sentence, "denial") and self.has(sentence, "cancer") and not self.has(sentence, "aspect")

    def is_harmless(self, sentence: int) -> bool:
        """Return whether a sentence names a lesion that is no tumour, such as an inflammation."""
        return self.has(sentence, "harmless") or any(word.endswith("itis") for word in self.vocabulary(sentence))

    def before(self, word: int, reach: int) -> list[str]:
        """Return at most `reach` tokens that come before a word in its clause, nearest first."""
        return _first_clause(self.tokens[max(word - reach, 0) : word][::-1])

    def after(self, stop: int, reach: int) -> list[str]:
        """Return at most `reach` tokens from `stop` on, as far as the end of the clause."""
        return _first_clause(self.tokens[stop : stop + reach])

    def any_cue(self, cue: str, tokens: Iterable[str]) -> bool:
        return not self.cues[cue].isdisjoint(tokens)

    def follows_cue(self, words: range, cue: str, reach: int) -> bool:
        """Return whether a word of a cue is at most `reach` tokens before some words, in their clause."""
        return not self.cues[cue].isdisjoint(self.before(words.start, reach))

    def set_flags(self, mentions: Mapping[Span, Mention], masked: set[int]) -> None:
        """Flag mentions, given in text order, as negated, uncertain and so on. No `masked` word is read as a cue."""
        # In a report, the parts say what is history, and a heading that was misread must not.
        assert_mentions(self.segmentation, mentions, self.rules, masked, by_section=self.is_case)


@memoized
def _report_token(word: str) -> str:
    """Return a word's token. "Año" (year) keeps its tilde, without which it is the anus."""
    return "año" if (plain := token(word)) == "ano" and clean(word).lower() == "año" else plain


def _first_clause(tokens: list[str]) -> list[str]:
    for word in tokens:
        if word in _CLAUSE_ENDS:
            return tokens[: tokens.index(word)]
    return tokens


class Specimens(list[str | None]):
    """The letter or number of the specimen that each sentence begins in. A number may be only an item of a list."""

    def __init__(self, segmentation: Segmentation, parts: Sequence[str | None]) -> None:
        self._inner_labels: list[dict[int, str]] = []
        label: str | None = None
        labels_of_part: set[str | None] = set()
        is_block = False
        for number, (sentence, part) in enumerate(zip(segmentation.segments, parts, strict=True)):
            if number and part != parts[number - 1]:
                # Where each specimen has its own block of parts, its label holds through the block.
                is_block = len(labels_of_part - {None}) == 1 and (is_block or parts[number - 1] == "specimen")
                label = label if is_block and part != "specimen" else None
                labels_of_part = {label}
            is_new_section = sentence.heading and not is_block and not (sentence.marker and sentence.marker.is_bullet)
            label = _opening_label(segmentation.words, sentence, label) or (None if is_new_section else label)
            inner = {} if part == "ancillary" else _inner_labels(segmentation.words, sentence.body)
            self.append(label)
            self._inner_labels.append(inner)
            labels_of_part |= {label, *inner.values()}
            label = next(reversed(inner.values()), label)

    def at(self, word: int, sentence: int) -> str | None:
        """Return the label of the specimen that a word is about."""
        labels = [label for start, label in self._inner_labels[sentence].items() if start <= word]
        return labels[-1] if labels else self[sentence]


def _opening_label(words: Words, sentence: Segment, current: str | None) -> str | None:
    """Return the specimen's label that a sentence opens with, if any. `current` is the label in force before it."""
    start = sentence.values[0] if sentence.heading and sentence.values else sentence.words.start
    if match := _OPENING_LABEL.match(" ".join(map(fold, words.forms[start : start + 5]))):
        return match[1] or match[2]
    marker = marker_at(words, start)
    if not (marker and marker.label) or (sentence.heading and not sentence.values):
        return None
    # Numbered findings may be listed under a lettered specimen.
    return current if current and current.isalpha() and marker.style == "number" else marker.label.lower()


def _inner_labels(words: Words, body: range) -> dict[int, str]:
    """Return the specimens' labels inside a sentence, by the number of each one's word."""
    if not body:
        return {}
    labels = {}
    for match in _INNER_LABEL.finditer(words.text, *words.offsets(body)):
        word = words.touching(*match.span(match.lastindex or 0)).start
        before = words.forms[max(body.start, word - _LONGEST_REMARK) : word]
        # A bracket that closes a remark is no label's, and "A y B)" has one label.
        is_in_remark = before[:-1].count("(") > before.count(")")
        if not (is_in_remark or (len(before) == 2 and fold(before[1]) in "y,-")):
            labels[word] = words.forms[word].lower()
    return labels
