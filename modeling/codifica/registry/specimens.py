"""Which specimen each sentence and each word of a report is about, by the letters and numbers that label them."""

import re
from collections.abc import Sequence

from codifica.text.markers import marker_at
from codifica.text.segments import Segment, Segmentation
from codifica.text.words import Words, fold

_NOUNS = "tumor lesion rotulado rotulada muestra frasco envase bote pieza biopsia fragmento polipo nodulo"
#: As in "Frasco 2:", "A y B)" and "1, nariz", with a space between any two words.
_OPENING_LABEL = re.compile(
    rf"(?:{_NOUNS.replace(' ', '|')}) (?:(?:n|no|#) (?:[.°o] )?)?"
    r"([1-9]|[a-f]) [,:(.)·-](?! \d)|([a-f1-9]) (?:[y,-] [b-g2-9] [.):]|[/|] [a-z]|, [a-z]{3})"
)
#: As in "A) antro y B) cuerpo", "(a) hélix y (b) mano" and "1, nariz; 2, mano".
_INNER_LABEL = re.compile(
    r"(?:(?<=[\s;,:])(?:\((?=[a-h]))?([A-Ha-h1-9])\)|(?<=[;•*-] )([A-H1-9])[,:]|(?<=[:>] )([A1])[,:])(?= +[^\W\d])"
)
_LONGEST_REMARK = 12


class Specimens:
    """A number may also be no more than an item of a list."""

    def __init__(self, segmentation: Segmentation, parts: Sequence[str | None]) -> None:
        self._of_sentence: list[str | None] = []
        self._inner: list[dict[int, str]] = []
        label: str | None = None
        of_part: set[str | None] = set()
        is_block = False
        for number, (sentence, part) in enumerate(zip(segmentation.segments, parts, strict=True)):
            if number and part != parts[number - 1]:
                # Where each specimen has its own block of parts, its label holds through the block.
                is_block = len(of_part - {None}) == 1 and (is_block or parts[number - 1] == "specimen")
                label = label if is_block and part != "specimen" else None
                of_part = {label}
            is_new_section = sentence.heading and not is_block and not (sentence.marker and sentence.marker.is_bullet)
            label = _opening_label(segmentation.words, sentence, label) or (None if is_new_section else label)
            inner = {} if part == "ancillary" else _inner_labels(segmentation.words, sentence.body)
            self._of_sentence.append(label)
            self._inner.append(inner)
            of_part |= {label, *inner.values()}
            label = next(reversed(inner.values()), label)

    def __getitem__(self, sentence: int) -> str | None:
        """Return the label that holds where a sentence begins."""
        return self._of_sentence[sentence]

    def at(self, word: int, sentence: int) -> str | None:
        labels = [label for start, label in self._inner[sentence].items() if start <= word]
        return labels[-1] if labels else self._of_sentence[sentence]


def _opening_label(words: Words, sentence: Segment, current: str | None) -> str | None:
    start = sentence.values[0] if sentence.heading and sentence.values else sentence.words.start
    if found := _OPENING_LABEL.match(" ".join(map(fold, words.forms[start : start + 5]))):
        return found[1] or found[2]
    marker = marker_at(words, start)
    if not (marker and marker.label) or (sentence.heading and not sentence.values):
        return None
    # Numbered findings may be listed under a lettered specimen.
    return current if current and current.isalpha() and marker.style == "number" else marker.label.lower()


def _inner_labels(words: Words, body: range) -> dict[int, str]:
    """Return the labels inside a sentence, by the word that each is."""
    labels = {}
    for found in _INNER_LABEL.finditer(words.text, *words.offsets(body)) if body else ():
        word = words.touching(*found.span(found.lastindex or 0)).start
        before = words.forms[max(body.start, word - _LONGEST_REMARK) : word]
        # A bracket that closes a remark is no label's, and "A y B)" has one label.
        is_in_remark = before[:-1].count("(") > before.count(")")
        if not (is_in_remark or (len(before) == 2 and fold(before[1]) in "y,-")):
            labels[word] = words.forms[word].lower()
    return labels
