"""Where the sentences of a logical line end."""

import re

from codifica.text.lexicon import Lexicon
from codifica.text.phrases import token
from codifica.text.words import Words

SENTENCE_STOPS = ".!?"
_CLIPPED = re.compile(r"[a-záéíóú][bcfgmptv]$|[bcdfgpt][rl]$")


def ends_sentence(words: Words, line: range, mark: int, lexicon: Lexicon) -> bool:
    """Whether another sentence of the line follows one of `SENTENCE_STOPS`."""
    if not line.start < mark < line.stop - 1:
        return False
    before, stop, after = words.forms[mark - 1 : mark + 2]
    if after in ".,;:)?!":
        return False
    if stop != ".":
        return not after.islower() and token(after) not in ("no", "si", "sí")
    is_spaced = words.ends[mark] < words.starts[mark + 1]
    # Leader dots, a decimal point, or the inside of "T.A.C."
    if before == "." or (not is_spaced and ((before.isdigit() and after.isdigit()) or len(before) == len(after) == 1)):
        return False
    if token(before) in lexicon.words["leading_abbreviation"]:
        return False
    is_connected = token(after) in lexicon.words["connecting"]
    if token(before) in lexicon.words["abbreviation"] or (len(before) == 1 and before.isalpha()):
        if (after.istitle() and len(after) > 1) or _is_specimen_letter(words, mark + 1):
            return True
        return lexicon.opens_statement(after) and not (after.islower() and _has_capitals(words, mark))
    # Hardly any Spanish word ends so, so before a small letter it is one that was cut short.
    if after.islower() and _CLIPPED.search(before):
        return False
    return not (is_connected and before.isalpha() and (after.islower() or (before.isupper() and len(before) < 6)))


def _is_specimen_letter(words: Words, word: int) -> bool:
    return words.forms[word] in "ABCDEFGH" and words.forms[word + 1 : word + 2] == [")"]


def _has_capitals(words: Words, word: int) -> bool:
    return not words.text[max(words.starts[word] - 200, 0) : words.starts[word]].islower()
