"""Bytes to text, the same way for every format."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from codifica.core.errors import CodificaError

BOM = "\ufeff"
_BLOCK = 1 << 16
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "utf-8"}
_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office document",
    b"{\\rtf": "an RTF document",
}


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.start + 1].decode("cp1252", "replace"), error.start + 1


codecs.register_error("codifica-windows", _as_windows)


def _codec(head: bytes, name: object) -> tuple[str, str]:
    """The encoding and error handler of a file that begins so.

    Bytes that are not UTF-8 are read as Windows-1252, which also serves exports that were joined from both.
    """
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise CodificaError(f"{name}: this is {kind}, not plain text")
    encoding = next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)
    # In UTF-16 without a mark, every other byte of Spanish text is zero.
    for candidate, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if encoding is None and high.count(0) > 0.7 * len(high) and low.count(0) < 0.1 * len(low):
            encoding = candidate
    codec = (encoding, "replace") if encoding not in (None, "utf-8") else ("utf-8", "codifica-windows")
    # Real notes hold a stray control character, even NUL; binary files are full of them.
    if len(_CONTROL.findall(text := head.decode(str(codec[0]), codec[1]))) > 2 + len(text) // 20:
        raise CodificaError(f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252")
    return str(codec[0]), codec[1]


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise CodificaError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error


def _text_stream(stream: BinaryIO, name: object) -> io.TextIOWrapper:
    buffered = io.BufferedReader(stream, _BLOCK)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, *_codec(buffered.peek(_BLOCK)[:_BLOCK], name), newline="")


def read_stream(stream: BinaryIO, name: object, limit: int = -1) -> str:
    """Line endings and the BOM stay, since offsets count them. No more than `limit` characters are read."""
    return _text_stream(stream, name).read(limit)


def read_text(path: Path, limit: int = -1) -> str:
    with opened(path) as stream:
        return read_stream(stream, path, limit)


def text_lines(path: Path, limit: int = -1) -> Iterator[str]:
    """Each line with its ending, and without the file's BOM. A line longer than `limit` is cut short."""
    with opened(path) as stream:
        text = _text_stream(stream, path)
        line = text.readline(limit).removeprefix(BOM)
        while line:
            yield line
            while line and line[-1] not in "\r\n":
                line = text.readline(_BLOCK)
            line = text.readline(limit)


def numbered_lines(path: Path, limit: int = -1) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place (`file:line`)."""
    for number, line in enumerate(text_lines(path, limit), 1):
        if line.strip():
            yield f"{path}:{number}", line.rstrip("\r\n")


def one_line(text: str) -> str:
    """A span's text with each tab and line-break character as a space, so its length stays."""
    return re.sub(r"[^\S \xa0]", " ", text)


def walk(folder: Path, *suffixes: str) -> Iterator[str]:
    """The files with these suffixes in any case, at any depth, without hidden files and Office's lock files."""

    def unreadable(error: OSError) -> None:
        raise CodificaError(f"{error.filename}: {(error.strerror or 'cannot be read').lower()}") from error

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith((".", "~$")):
                yield os.path.join(parent, name)


def visible_files(folder: Path, suffix: str) -> list[Path]:
    return [Path(name) for name in walk(folder, suffix)]
