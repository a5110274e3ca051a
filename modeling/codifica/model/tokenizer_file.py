"""Reading a checkpoint's tokenizer."""

from pathlib import Path

from tokenizers import Tokenizer

from .errors import CodificaError

TOKENIZER_FILE = "tokenizer.json"


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise CodificaError(f"{path}: the tokenizer is damaged ({error})") from error
