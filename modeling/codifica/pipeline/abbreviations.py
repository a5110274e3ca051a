"""The stage that follows a note's own abbreviations: after "sarcoma de Ewing (SE)", each "SE" is that sarcoma."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from codifica.pipeline.analysis import Analysis
from codifica.pipeline.tags import Span
from codifica.text.words import Words, fold

_LENGTHS = range(2, 7)
#: So many words may stand between a mention and the bracket, as the site does in "cáncer de mama (CM)".
_MOST_WORDS_BETWEEN = 3
#: An abbreviation is a mention with this share of the probability of the mention that it stands for.
_TRUST = 0.9


def follow_abbreviations(analyses: Sequence[Analysis]) -> None:
    """Record what each abbreviation of a mention stands for, and make it a mention wherever it is in none."""
    for analysis in analyses:
        words, definitions = analysis.words, dict[str, Span]()
        for span in analysis.mentions:
            for short, long in _definitions(words, span):
                definitions.setdefault(short, span)
                analysis.abbreviations.setdefault(short, long)
        if not definitions:
            continue
        taken = {word for span in analysis.mentions for word in span.words}
        for word, form in enumerate(words.forms):
            if form in definitions and word not in taken and not _is_among_capitals(words, word):
                defined = definitions[form]
                span, score = Span(range(word, word + 1), defined.label), _TRUST * analysis.spans[defined]
                start, end = words.offsets(span.words)
                mention = replace(analysis.mentions[defined], start=start, end=end, text=form, score=score)
                mention.attributes = dict(mention.attributes)
                analysis.spans[span], analysis.mentions[span] = score, mention
        analysis.mentions = dict(sorted(analysis.mentions.items(), key=lambda item: item[0].words.start))
        analysis.document.mentions = list(analysis.mentions.values())


def _is_among_capitals(words: Words, word: int) -> bool:
    """Return whether the next word is in capitals too, so that this one may be an ordinary word, as in "SE OBSERVA"."""
    following = "".join(words.forms[word + 1 : word + 2])
    return len(following) > 1 and following.isupper()


def _definitions(words: Words, span: Span) -> Iterator[tuple[str, str]]:
    """Yield each abbreviation that is bracketed in or just after a mention, with the mention's words before it."""
    forms, start = words.forms, span.words.start
    for bracket in range(start + 1, min(span.words.stop + _MOST_WORDS_BETWEEN + 1, len(forms) - 2)):
        if forms[bracket] == "(" and forms[bracket + 2] == ")" and not span.gaps:
            long_form = forms[start:bracket]
            if all(map(str.isalpha, long_form)) and _abbreviates(forms[bracket + 1], long_form):
                yield forms[bracket + 1], words.quote(range(start, bracket))


def _abbreviates(short: str, long_form: Sequence[str]) -> bool:
    """Return whether a word in capitals begins as the long form does, and has only its letters, in their order."""
    letters = fold("".join(long_form))
    remaining = iter(letters)
    # After words in capitals, any short word in brackets would pass.
    is_acronym = short.isupper() and len(short) in _LENGTHS and not long_form[0].isupper()
    return is_acronym and fold(short)[0] == letters[0] and all(letter in remaining for letter in fold(short))
