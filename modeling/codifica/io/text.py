"""Bytes to text, the same way for every format."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from codifica.core.errors import CodificaError
from codifica.io.files import opened

BOM = "\ufeff"
_ENCODINGS = ["utf_8", "utf_16_le", "utf_16_be", "cp1252", "cp850", "latin_1"]
#: Catalan's and Galician's letters count as Spanish. A small letter amid capitals does not, nor the reverse.
_NOT_SPANISH = re.compile(r"[^\t\n\r -~áéíóúüñàèòïç·ÁÉÍÓÚÜÑÀÈÒÇ¿ºª“”’–\ufeff]|(?<=[A-Z]{2})[àé]|(?<=[a-z])[ÁÓÚÀÈÒÇ]")
SAMPLE_BYTES, _BLOCK = 1 << 20, 1 << 16


def encoding_of(data: bytes, name: object) -> str:
    """Of those that fit, the one that gives Spanish. Unaided, the library takes short Windows-1252 for CP850."""
    # A sample must not end inside a character.
    sample = (
        data.rstrip(b"\xc2\xc3")
        if len(data) < SAMPLE_BYTES
        else data[: len(data[:SAMPLE_BYTES].rstrip(bytes(range(128, 256)))) & ~1]
    )
    fitting = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(fitting, key=lambda its: (len(_NOT_SPANISH.findall(str(its))), _ENCODINGS.index(its.encoding)))
    if len(_NOT_SPANISH.findall(text := str(best))) > 10 + len(text) / 3 and (best.encoding != "utf_8" or "\0" in text):
        raise CodificaError(f"{name}: not text in UTF-8, UTF-16, Windows-1252 or CP850; if it is text, give --encoding")
    return best.encoding


def decode(data: bytes, name: object, encoding: str | None = None) -> str:
    """Line endings and the BOM stay, since offsets count them."""
    return data.decode(encoding or encoding_of(data, name), "replace")


def read_text(path: Path) -> str:
    with opened(path) as stream:
        return decode(stream.read(), path)


def text_stream(stream: BinaryIO, name: object, encoding: str | None) -> io.TextIOWrapper:
    encoding = encoding or encoding_of(stream.read(SAMPLE_BYTES), name)
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, "replace", newline="")


def text_lines(path: Path, limit: int = -1, encoding: str | None = None) -> Iterator[str]:
    """Each line with its ending, and without the file's BOM. A line longer than `limit` is cut short."""
    with opened(path) as stream:
        text = text_stream(stream, path, encoding)
        line = text.readline(limit).removeprefix(BOM)
        while line:
            yield line
            while line and line[-1] not in "\r\n":
                line = text.readline(_BLOCK)
            line = text.readline(limit)


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place (`file:line`)."""
    for number, line in enumerate(text_lines(path), 1):
        if line.strip():
            yield f"{path}:{number}", line.rstrip("\r\n")


def one_line(text: str) -> str:
    """A span's text with each tab and line-break character as a space, so its length stays."""
    return re.sub(r"[^\S \xa0]", " ", text)
