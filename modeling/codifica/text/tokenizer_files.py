"""A tagger's tokenizer on disk, in the form that `AutoTokenizer` reads.

Our pipeline finds the words itself and tokenizes each alone. `AutoTokenizer` is given raw text, so the stored tokenizer
has steps in front that do the same. They are taken off again on reading: their regular expressions know other letters
than Python's do, and a model must get the ids that it was trained on.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from codifica.core.errors import CodificaError

TOKENIZER_FILE = "tokenizer.json"
_SETTINGS_FILE = "tokenizer_config.json"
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


def _removing(pattern: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": ""}


_CLEANING = [_removing(r"[\x{ad}\x{200c}\x{200d}\x{2060}]"), {"type": "NFC"}]
_FOLDING = [*_CLEANING, {"type": "NFKD"}, _removing(r"\p{Mn}"), {"type": "Lowercase"}]
_WORD_PATTERN = r"[\p{L}\p{Nl}\p{No}\p{Mn}]+|\d+|[^\s\p{Cc}\p{Cf}]"
_SPLITTING = [
    {"type": "Split", "pattern": {"Regex": _WORD_PATTERN}, "behavior": "Removed", "invert": True},
    # A space before each word.
    {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False},
]
_STEP_LISTS = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers"}


def for_raw_text(tokenizer: Tokenizer, folded: bool) -> Tokenizer:
    parts = json.loads(tokenizer.to_str())
    for kind, steps in (("normalizer", _FOLDING if folded else _CLEANING), ("pre_tokenizer", _SPLITTING)):
        parts[kind] = {"type": "Sequence", _STEP_LISTS[kind]: [*steps, *filter(None, [parts[kind]])]}
    # The added space has no character of its own, so trimming it would cut a letter off the offsets.
    processor = parts["post_processor"] or {}
    for step in processor.get("processors", [processor]):
        step |= {"trim_offsets": False} if "trim_offsets" in step else {}
    return Tokenizer.from_str(json.dumps(parts))


def tokenizer_settings(tokenizer: Tokenizer) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": _LONGEST_INPUT,
    }
    for role, names in _SPECIAL_TOKENS.items():
        if known := [name for name in names if tokenizer.token_to_id(name) is not None]:
            settings[role] = known[0]
    return {"pad_token": tokenizer.id_to_token(0)} | settings


def write_tokenizer(tokenizer: Tokenizer, folded: bool, place: Callable[[str], Path]) -> None:
    for_raw_text(tokenizer, folded).save(str(place(TOKENIZER_FILE)), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"} | tokenizer_settings(tokenizer)
    place(_SETTINGS_FILE).write_bytes(f"{json.dumps(settings, indent=2)}\n".encode())


def for_words(stored: str | bytes) -> Tokenizer:
    """Return the tokenizer of single words, from the JSON of one that `for_raw_text` may have made."""
    parts = json.loads(stored)
    for kind, name in _STEP_LISTS.items():
        steps = (parts[kind] or {}).get(name, [])
        if added := next((its for its in (_FOLDING, _CLEANING, _SPLITTING) if steps[: len(its)] == its), None):
            parts[kind] = next(iter(steps[len(added) :]), None)
    return Tokenizer.from_str(json.dumps(parts))


def read_tokenizer(path: Path) -> Tokenizer:
    """Return the tokenizer of single words."""
    try:
        return for_words(path.read_bytes())
    except Exception as error:  # the library raises nothing narrower
        raise CodificaError(f"{path}: the tokenizer is damaged ({error})") from error
