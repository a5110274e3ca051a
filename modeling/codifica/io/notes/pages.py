"""A page of a printed document, as the readers of PDF files and of pictures give it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from codifica.core.errors import CodificaError
from codifica.io.reading import Reading

MAX_PAGES = 100_000
#: The most pixels in a picture that is unpacked. An A3 sheet at 600 dots an inch has 70 million.
MAX_PIXELS = 80_000_000
_MOST_RANGES_SHOWN = 20


class Page(NamedTuple):
    """A page's text in reading order, and where that text came from."""

    text: str
    #: `text` for a text layer or a blank page, `ocr` for a scan that was recognised, and `unread` for one that was not.
    origin: Literal["text", "ocr", "unread"] = "text"


class UnreadPage(Exception):
    """Why a page cannot be read in full, with as much of its text as can."""

    def __init__(self, cause: str, text: str = "") -> None:
        super().__init__(cause)
        self.cause, self.text = cause, text


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadPage(f"a picture of more than {MAX_PIXELS:,} pixels; scan it at 300 dots an inch")


def read_pages(path: Path, count: int, read_page: Callable[[int], Page], reading: Reading) -> Iterator[Page]:
    """Yield each page, and then refuse in one message those that could not be read. Raise if no page has text."""
    if count > MAX_PAGES:
        raise CodificaError(f"{path}: more than {MAX_PAGES:,} pages; split it into several files")
    unread: dict[str, list[int]] = defaultdict(list)
    # Pages are held back until one has text, so that a file without any gives an error and nothing else.
    held: list[Page] = []
    has_text = False
    for index in range(count):
        try:
            held.append(read_page(index))
        except UnreadPage as failure:
            unread[failure.cause].append(index + 1)
            held.append(Page(failure.text, "unread"))
        if has_text := has_text or bool(held[-1].text):
            yield from held
            held.clear()
    causes = ". ".join(f"{_name_pages(numbers)} not read: {cause}" for cause, numbers in unread.items())
    if not has_text:
        raise CodificaError(f"{path}: {causes or 'it is blank: there is no text to read, with or without OCR'}")
    if causes:
        reading.refuse(CodificaError(f"{path}: {causes}"))


def _name_pages(numbers: list[int]) -> str:
    """Return rising page numbers as "pages 1-3, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES_SHOWN]]
    others = sum(map(len, runs[_MOST_RANGES_SHOWN:]))
    return f"page{'s' * (len(numbers) > 1)} {', '.join(ranges)}" + f" and {others:,} more" * bool(others)
