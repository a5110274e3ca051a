"""The hashed features from which the n-gram linker codes a term. Stored checkpoints depend on their exact values."""

import re
import zlib
from array import array
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from codifica.text.words import Words, fold, memoized

_WORD_AND_NEXT_LETTERS = re.compile(r" ([^ ]*)(?=(.{0,4}))")
#: Spellings that sound alike in Spanish, and those of one Greek or Latin root, each with the one that stands for all.
_SOUNDS = [
    (re.compile(spelling), sound)
    for spelling, sound in {
        "ph": "f",
        "ll": "y",
        "(?<!c)h": "",
        "v": "b",
        "z|c(?=[ei])": "s",
        "qu|k": "c",
        "g(?=[ei])": "j",
        "y": "i",
        r"([a-z])\1": r"\1",
    }.items()
]
_INFLECTION = re.compile("[aeo]?s?$")
#: A shorter word may be an abbreviation, and is left as it is.
_SHORTEST_STEMMED = 5
_FUNCTION_WORDS = "de del la el los las un una unos unas en a al y e o u su sus para por tipo sai"
_SKIPPED = frozenset([*_FUNCTION_WORDS.split(), *',.-()/":;'])


def term_features(plain: str, config: Mapping[str, Any], is_bare: bool = False) -> np.ndarray:
    """Return the buckets of a wording's features, of the kind that a linker's config names.

    A term `is_bare` if it is no mention of a text, but stands alone as a survey's answer does.
    """
    if config.get("stems"):
        hashes = _stem_hashes(plain, ("bare" if is_bare else "text") if config.get("bare_terms") else None)
    else:
        hashes = _spelling_hashes(plain)
    return np.frombuffer(hashes, np.int64) % config["buckets"]


def context_features(words: Words, span: range, reach: int, buckets: int) -> np.ndarray:
    """Return the buckets of up to `reach` words on each side of a span. An empty span has none."""
    before, after = words.forms[max(span.start - reach, 0) : span.start], words.forms[span.stop : span.stop + reach]
    names = [*(f"<{fold(word)}" for word in before), *(f">{fold(word)}" for word in after)] if span else []
    return np.frombuffer(_hashed(names), np.int64) % buckets


def _hashed(names: Iterable[str]) -> bytes:
    """Return the names' hashes as bytes, which are much faster to join than arrays."""
    return array("q", map(zlib.crc32, map(str.encode, names))).tobytes()


def _spelling_hashes(plain: str) -> bytes:
    """Return the hashes of a wording's character n-grams, words, pairs of words and whole."""
    pairs = [f"b{first} {second}" for first, second in pairwise(["^", *plain.split(), "$"])]
    # The whole wording counts twice, so that one hash collision cannot cost a known wording its code.
    whole = _hashed([*pairs, f"={plain}", f"=={plain}"])
    return b"".join([*map(_word_hashes, _WORD_AND_NEXT_LETTERS.findall(f" {plain} ")), whole])


@memoized
def _word_hashes(word_and_next_letters: tuple[str, str]) -> bytes:
    """Return the hashes of a word, and of the character n-grams that begin in it or at the space before it."""
    word, text = word_and_next_letters[0], " " + "".join(word_and_next_letters)
    ngrams = [*map(text.__getitem__, _ngram_slices((len(word), len(text))))]
    return _hashed([*ngrams, f"w{word}"] if word else ngrams)


@memoized
def _ngram_slices(lengths: tuple[int, int]) -> list[slice]:
    word, text = lengths
    return [slice(start, start + n) for n in (3, 4, 5) for start in range(min(word, text - n) + 1)]


@memoized
def word_stem(word: str) -> str:
    """Return a folded word as it sounds, without its ending of gender and number."""
    if len(word) < _SHORTEST_STEMMED or not word.isalpha():
        return word
    for spelling, sound in _SOUNDS:
        word = spelling.sub(sound, word)
    return _INFLECTION.sub("", word, count=1)


def content_stems(plain: str) -> list[str]:
    """Return the stems of a wording's words, without its articles, prepositions and signs."""
    words = plain.split()
    return [word_stem(word) for word in words if word not in _SKIPPED] or words


def _stem_hashes(plain: str, source: str | None) -> bytes:
    """Return the hashes of a wording's words as written, and of its stems: in parts, in pairs and all together.

    The first stem has features of its own, since a Spanish phrase begins with its head. With a `source`, the stems
    also have features that only terms of that source share, so that one wording can have a code for each.
    """
    words, stems = plain.split(), content_stems(plain)
    whole, head = " ".join(sorted(stems)), stems[0] if stems else ""
    # A pair has no order, so that "carcinoma, papilar" is like "papilar, carcinoma".
    pairs = {(a, b) if a < b else (b, a) for a, b in (*pairwise(stems), *((head, stem) for stem in stems[2:]))}
    names = [f"b{first} {second}" for first, second in sorted(pairs)]
    names += [f"R{first} {second}" for first, second in pairwise(["^", *words, "$"])]
    names += [*(f"r{word}" for word in words), f"={whole}", f"=={whole}"]
    if source:
        names += 2 * [f"{source}:{name}" for name in ("", *stems, f"={whole}")]
    return b"".join([*map(_hashes_of_stem, stems), _hashes_of_head(head), _hashed(names)])


def _ngrams(stem: str, sizes: Iterable[int]) -> list[str]:
    text = f" {stem} "
    return [text[start : start + size] for size in sizes for start in range(len(text) - size + 1)]


@memoized
def _hashes_of_stem(stem: str) -> bytes:
    return _hashed([*_ngrams(stem, (3, 4, 5)), f"w{stem}"])


@memoized
def _hashes_of_head(stem: str) -> bytes:
    return _hashed([f"h{stem}", f"h{stem}", *(f"H{ngram}" for ngram in _ngrams(stem, (4,)))])
