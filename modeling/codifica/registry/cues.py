"""The word lists of `cues.toml`, ready for look-up."""

from collections.abc import Mapping
from functools import cache

from codifica.core.resources import read_resource
from codifica.text.phrases import word_classes


@cache
def cue_words() -> Mapping[str, frozenset[str]]:
    return word_classes(read_resource("registry/cues.toml")["words"])
