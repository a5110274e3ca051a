"""The word lists of `layout.toml`, with a user's own, ready for look-up."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from codifica.core.local_rules import LocalRules
from codifica.core.resources import read_resource
from codifica.text.phrases import Phrases, token, tokens_of, word_classes

#: Nouns such as carcinoma, linfoma and sarcomas.
_TUMOUR_NOUN = re.compile(r"\w{3,}omas?")
LONGEST_HEADING = 26


class Lexicon:
    def __init__(self, rules: LocalRules) -> None:
        lists = read_resource("text/layout.toml")
        self.words = word_classes(lists["words"])
        own = {word for abbreviation in rules.abbreviations for word in tokens_of(abbreviation) if word.isalpha()}
        self.words["abbreviation"] |= own
        headings = [(kind, _heading_words(tokens_of(heading))) for kind, heading in rules.headings]
        self._headings = Phrases(lists["headings"], self.words, headings)
        self._cached_heading = lru_cache(maxsize=4096)(self._heading)

    def opens_statement(self, word: str) -> bool:
        return token(word) in self.words["opening"] or _TUMOUR_NOUN.fullmatch(token(word)) is not None

    def may_be_heading(self, forms: Iterable[str]) -> bool:
        """A quick test of the first word alone."""
        first = token(next(filter(str.isalpha, forms), ""))
        return len(first) == 1 or self._headings.begins_with(first)

    def heading(self, forms: Sequence[str]) -> str | None:
        """The kind of section that these words head, if they are a heading and nothing more."""
        return self._cached_heading(*forms) if self.may_be_heading(forms) else None

    def _heading(self, *forms: str) -> str | None:
        # "Historia clínica 0098123" is a record's number.
        if sum(map(str.isalnum, forms)) > LONGEST_HEADING or any(len(form) > 4 and form.isdigit() for form in forms):
            return None
        if not (words := _heading_words(map(token, forms))):
            return None
        if len(letters := "".join(words)) == len(words) > 4:
            # Spaced out, as in "D A T O S  C L I N I C O S".
            splits = ([*filter(None, (letters[:cut], letters[cut:]))] for cut in range(len(letters)))
            return next(filter(None, map(self._kind, splits)), None)
        return self._kind(words)

    def _kind(self, words: Sequence[str]) -> str | None:
        found = self._headings.match(words, 0)
        return found.kind if found and self.words["qualifier"].issuperset(words[found.stop :]) else None


def _heading_words(tokens: Iterable[str]) -> list[str]:
    """Without numbers, dates, ornaments, and a remark in brackets."""
    words: list[str] = []
    depth = 0
    for word in tokens:
        depth += (word == "(" and bool(words)) - (word == ")" and depth > 0)
        if word.isalpha() and word != "yyyy" and not depth:
            words.append(word)
    return words


@lru_cache(maxsize=8)
def lexicon_with(rules: LocalRules) -> Lexicon:
    return Lexicon(rules)
