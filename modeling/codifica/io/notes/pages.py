"""A page of a printed document, as the readers of PDF files and of pictures give it."""

from typing import Literal, NamedTuple


class Page(NamedTuple):
    """A page's text in reading order, and where that text came from."""

    text: str
    #: `text` for a text layer or a blank page, `ocr` for a scan that was recognised, and `unread` for one that was not.
    origin: Literal["text", "ocr", "unread"] = "text"
