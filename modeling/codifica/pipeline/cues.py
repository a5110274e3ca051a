"""The cue lists of `cues.toml`, with a user's own, ready for look-up."""

from functools import lru_cache

from codifica.core.local_rules import LocalRules
from codifica.core.resources import read_resource
from codifica.text.phrases import Phrases, tokens_of, word_classes


class Cues:
    def __init__(self, rules: LocalRules) -> None:
        lists = read_resource("pipeline/cues.toml")
        self.words = word_classes(lists["words"])
        own = [(kind, [word for word in tokens_of(phrase) if word not in UNREAD]) for kind, phrase in rules.cues]
        self.phrases = Phrases(lists["cues"], self.words, own)


#: The marks that a passage leaves out, so that "s'observa", "no-Hodgkin" and "T.A.C." read as their words.
UNREAD = frozenset(".'-")


@lru_cache(maxsize=8)
def cues_with(rules: LocalRules) -> Cues:
    return Cues(rules)
