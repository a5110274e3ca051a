"""The stage that reads a note's own abbreviations: after "sarcoma de Ewing (SE)", a mention "SE" is that sarcoma.

It makes no mention of its own, since the same letters may also be a unit, a test or an ordinary word in capitals.
"""

from collections.abc import Sequence

from codifica.pipeline.analysis import Analysis
from codifica.text.words import fold

_LENGTHS = range(2, 7)
#: So many words may stand between a mention and the bracket, as the site does in "cáncer de mama (CM)".
_MOST_WORDS_BETWEEN = 3


def find_abbreviations(analyses: Sequence[Analysis]) -> None:
    """Record each abbreviation that is bracketed in or just after a mention, with the mention's words before it."""
    for analysis in analyses:
        forms = analysis.words.forms
        for start, stop in ((span.words.start, span.words.stop) for span in analysis.mentions if not span.gaps):
            for bracket in range(start + 1, min(stop + _MOST_WORDS_BETWEEN + 1, len(forms) - 2)):
                is_bracketed = forms[bracket] == "(" and forms[bracket + 2] == ")"
                if is_bracketed and _abbreviates(forms[bracket + 1], forms[start:bracket]):
                    analysis.abbreviations.setdefault(forms[bracket + 1], analysis.words.quote(range(start, bracket)))


def _abbreviates(short: str, long_form: Sequence[str]) -> bool:
    """Return whether a word in capitals begins as the long form does, and has only its letters, in their order."""
    letters = fold("".join(long_form))
    remaining = iter(letters)
    is_acronym = short.isalpha() and short.isupper() and len(short) in _LENGTHS and letters.isalpha()
    return is_acronym and fold(short)[:1] == letters[0] and all(letter in remaining for letter in fold(short))
