"""Bytes to text, the same way for every format."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from codifica.model.errors import CodificaError

BOM = "\ufeff"
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")
_SIGNATURES = {b"%PDF-": "a PDF", b"PK\x03\x04": "a zip archive or an Office document", b"{\\rtf": "an RTF document"}


def decode(data: bytes, name: object) -> str:
    """UTF-8, UTF-16, or else Windows-1252. Line endings and the BOM stay, since offsets count them."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise CodificaError(f"{name}: this is {kind}, not plain text")
    marked = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "utf-8"}
    for encoding in [encoding for mark, encoding in marked.items() if data.startswith(mark)] or _unmarked(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Real notes hold a stray control character, even NUL; binary files are full of them.
        if len(_CONTROL.findall(text)) <= 2 + len(text) // 20:
            return text
    raise CodificaError(f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252")


def _unmarked(data: bytes) -> list[str]:
    """In UTF-16, every other byte of Spanish text is zero."""
    even, odd = data[0:2000:2], data[1:2000:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > 0.7 * len(high) and low.count(0) < 0.1 * len(low):
            return [encoding]
    return ["utf-8", "cp1252"]


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise CodificaError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place (`file:line`)."""
    for number, line in enumerate(_LINE_BREAK.split(read_text(path).removeprefix(BOM)), 1):
        if line.strip():
            yield f"{path}:{number}", line


def one_line(text: str) -> str:
    """A span's text with each tab and line-break character as a space, so its length stays."""
    return re.sub(r"[^\S \xa0]", " ", text)


def visible_files(folder: Path, suffix: str) -> list[Path]:
    """The files with that suffix in any case, at any depth, without hidden ones such as macOS's `._name`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == suffix
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
