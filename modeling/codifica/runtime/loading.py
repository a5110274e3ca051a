"""The pipeline of a compact checkpoint, straight from its files."""

from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from codifica.core.errors import CodificaError
from codifica.core.local_rules import LocalRules
from codifica.pipeline.pipeline import Pipeline
from codifica.runtime.assembly import compact_pipeline
from codifica.runtime.checkpoint import WEIGHT_FILE
from codifica.runtime.locating import fetch_file
from codifica.runtime.weights import Weights
from codifica.text.tokenizer_files import TOKENIZER_FILE, read_tokenizer


def load_compact_pipeline(source: str, config: Mapping[str, Any], rules: LocalRules) -> Pipeline | None:
    """Of a checkpoint that `runs_on_numpy`. None if it has no single weight file, as when it was saved in shards."""

    def tokenizer(prefix: str) -> Tokenizer:
        if not (path := fetch_file(source, prefix + TOKENIZER_FILE)):
            raise CodificaError(f"{source}: the checkpoint lacks {prefix}{TOKENIZER_FILE}")
        return read_tokenizer(path)

    try:
        path = fetch_file(source, WEIGHT_FILE)
        return compact_pipeline(config, Weights(load_file(path), source), tokenizer, rules) if path else None
    except SafetensorError as error:
        raise CodificaError(f"{source}: the weight file is damaged or cut short ({error})") from error
    except KeyError as error:
        raise CodificaError(f"{source}: the config lacks {error}") from None
