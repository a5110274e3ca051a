"""Splitting words into subwords with any tokenizer, and saving that tokenizer in the form that `AutoTokenizer` reads.

The pipeline tokenizes each word alone. `AutoTokenizer` is given raw text, so the saved tokenizer has steps in front
that find the words. They are taken off again on reading: their regular expressions know other letters than Python's
do, and a model must get the ids that it was trained on.
"""

import hashlib
import json
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

from codifica.core.errors import CodificaError
from codifica.text.words import clean, fold, memoized

_LONGEST_WORD = 48
_BARE_SPACES = ("▁", "Ġ")
#: The ids of this text stand for what a tokenizer does.
_PROBE = " La Biopsia del niño MÁS reciente, pT2-N0 (5 µm): carcinoma."
TOKENIZER_FILE = "tokenizer.json"
#: The model cuts its own windows, so this only keeps transformers from warning that no limit is set.
_LONGEST_INPUT = 100_000
_SPECIAL_TOKENS = {
    "unk_token": ("[UNK]", "<unk>"),
    # Padding is masked, so a vocabulary without a token for it can use any.
    "pad_token": ("[PAD]", "<pad>", "[UNK]", "<unk>", "<|endoftext|>"),
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
}
#: The steps in front of a saved tokenizer, which do what `clean`, `fold` and `Words.from_text` do.
_REMOVAL = {"type": "Replace", "content": ""}
_CLEANING = [{**_REMOVAL, "pattern": {"Regex": r"[\x{ad}\x{200c}\x{200d}\x{2060}]"}}, {"type": "NFC"}]
_FOLDING = [*_CLEANING, {"type": "NFKD"}, {**_REMOVAL, "pattern": {"Regex": r"\p{Mn}"}}, {"type": "Lowercase"}]
_WORD_PATTERN = r"[\p{L}\p{Nl}\p{No}\p{Mn}]+|\d+|[^\s\p{Cc}\p{Cf}]"
_SPLITTING = [
    {"type": "Split", "pattern": {"Regex": _WORD_PATTERN}, "behavior": "Removed", "invert": True},
    # A space before each word.
    {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False},
]
_STEP_LISTS = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers"}


@dataclass
class Subwords:
    """The token ids of a run of words, and in `firsts` the place in `ids` where each word begins."""

    ids: np.ndarray
    firsts: np.ndarray


class SubwordSplitter:
    """A tokenizer that is applied word by word, so that offsets never depend on a tokenizer's own idea of them."""

    def __init__(self, tokenizer: Tokenizer, folded: bool) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer
        self._is_folded = folded
        added = tokenizer.get_added_tokens_decoder().values()
        is_plain = isinstance(tokenizer.model, WordPiece) and all(token.special for token in added)
        self._wordpiece = tokenizer.model if is_plain else None
        self._packed = memoized(self._pack)
        probe = tokenizer.encode("?")
        ordinary = [position for position, special in enumerate(probe.special_tokens_mask) if not special]
        #: The special tokens that open and close every sequence, such as [CLS] and [SEP].
        self.opening: list[int] = probe.ids[: ordinary[0]]
        self.closing: list[int] = probe.ids[ordinary[-1] + 1 :]
        self._placeholder = [probe.ids[ordinary[-1]]]

    @cached_property
    def digest(self) -> str:
        return tokenizer_digest(self.tokenizer)

    def split(self, words: Sequence[str]) -> Subwords:
        ids = np.frombuffer(b"".join(map(self._packed, words)), np.int32).astype(np.int64)
        firsts = np.flatnonzero(ids < 0)
        ids[firsts] = ~ids[firsts]
        return Subwords(ids, firsts)

    def _pack(self, word: str) -> bytes:
        """Return a word's ids as bytes, which are fast to join. The first id has its bits inverted, to mark it."""
        first, *others = self._pieces(word)
        return array("i", [~first, *others]).tobytes()

    def regroup(self, ids: np.ndarray) -> tuple[np.ndarray, Subwords]:
        """Find the words in ids that were made from raw text. Return the places of their subwords, and the subwords."""
        opens, is_space, is_special = (table.take(ids, mode="clip") for table in self._kinds)
        places = np.flatnonzero(~is_space & ~is_special)
        follows_gap = np.diff(places, prepend=-2) > 1
        return places, Subwords(ids[places], np.flatnonzero(opens[places] | follows_gap))

    def is_space(self, ids: np.ndarray) -> np.ndarray:
        return self._kinds[1].take(ids, mode="clip")

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Three tables by id: whether a token opens a word, is a bare space, and opens or closes a sequence."""
        tokens = [self.tokenizer.id_to_token(id) or "" for id in range(max(self.tokenizer.get_vocab().values()) + 1)]
        if prefix := getattr(self.tokenizer.model, "continuing_subword_prefix", None):
            opens = np.array([not token.startswith(prefix) for token in tokens])
        else:
            opens = np.array([token.startswith(_BARE_SPACES) for token in tokens])
        is_special = np.isin(np.arange(len(tokens)), [*self.opening, *self.closing])
        return opens | ~opens.any(), np.array([token in _BARE_SPACES for token in tokens]), is_special

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Return the ids of each word's subwords. Every word has at least one."""
        return [*map(self._pieces, words)]

    def _pieces(self, word: str) -> list[int]:
        word = (fold if self._is_folded else clean)(word[:_LONGEST_WORD])
        if self._wordpiece and word.isascii() and word.isalpha() and word.islower():
            # No step before the model would change such a word, and they take most of the time.
            return [token.id for token in self._wordpiece.tokenize(word)]
        # The space tells byte-level BPE that a word starts here.
        encoding = self.tokenizer.encode(f" {word}", add_special_tokens=False)
        # A word is read at its first subword, which should not be a space on its own.
        ids = [id for id, token in zip(encoding.ids, encoding.tokens, strict=True) if token not in _BARE_SPACES]
        return ids or self._placeholder


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    """Return a hash of a tokenizer's vocabulary and behaviour. Its other settings change when transformers saves it."""
    model = json.loads(tokenizer.to_str())["model"]
    return hashlib.sha256(json.dumps([model, tokenizer.encode(_PROBE).ids], sort_keys=True).encode()).hexdigest()


def with_raw_text_steps(tokenizer: Tokenizer, folded: bool) -> Tokenizer:
    """Return a tokenizer of raw text that gives the ids that `tokenizer` gives word by word."""
    parts = json.loads(tokenizer.to_str())
    for kind, steps in (("normalizer", _FOLDING if folded else _CLEANING), ("pre_tokenizer", _SPLITTING)):
        parts[kind] = {"type": "Sequence", _STEP_LISTS[kind]: [*steps, *filter(None, [parts[kind]])]}
    # The added space has no character of its own, so trimming it would cut a letter off the offsets.
    processor = parts["post_processor"] or {}
    for step in processor.get("processors", [processor]):
        if "trim_offsets" in step:
            step["trim_offsets"] = False
    return Tokenizer.from_str(json.dumps(parts))


def tokenizer_settings(tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the settings that transformers needs beside a tokenizer, above all its special tokens."""
    settings: dict[str, Any] = {"pad_token": tokenizer.id_to_token(0)}
    settings |= {"model_input_names": ["input_ids", "attention_mask"], "model_max_length": _LONGEST_INPUT}
    for role, names in _SPECIAL_TOKENS.items():
        if known := [name for name in names if tokenizer.token_to_id(name) is not None]:
            settings[role] = known[0]
    return settings


def write_tokenizer(tokenizer: Tokenizer, folded: bool, place: Callable[[str], Path]) -> None:
    """Save a tokenizer of single words for `AutoTokenizer`. `place` gives the path for each file's name."""
    with_raw_text_steps(tokenizer, folded).save(str(place(TOKENIZER_FILE)), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"} | tokenizer_settings(tokenizer)
    place("tokenizer_config.json").write_bytes(f"{json.dumps(settings, indent=2)}\n".encode())


def without_raw_text_steps(stored: str | bytes) -> Tokenizer:
    """Return the tokenizer of single words, from the JSON of one that `with_raw_text_steps` may have made."""
    parts = json.loads(stored)
    for kind, name in _STEP_LISTS.items():
        steps = (parts[kind] or {}).get(name, [])
        if added := next((front for front in (_FOLDING, _CLEANING, _SPLITTING) if steps[: len(front)] == front), None):
            parts[kind] = next(iter(steps[len(added) :]), None)
    return Tokenizer.from_str(json.dumps(parts))


def read_tokenizer(path: Path) -> Tokenizer:
    """Read a saved tokenizer as the tokenizer of single words."""
    try:
        return without_raw_text_steps(path.read_bytes())
    except Exception as error:  # the library raises nothing narrower
        raise CodificaError(f"{path}: the tokenizer is damaged ({error})") from error
