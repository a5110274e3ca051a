"""The text of an OpenDocument file as its reader sees it."""

import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from codifica.io.markup import HIDDEN, MARGINS
from codifica.io.office import read_part
from codifica.io.reading import Reading

_MARKS = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t"}
_NOT_TEXT = (
    "tracked-changes",
    "annotation",
    "placeholder",
    "hidden-text",
    "note-citation",
    "desc",
    "title",
    "binary-data",
)
_MOST_SPACES = 80


def odt_text(package: zipfile.ZipFile, place: object, reading: Reading) -> str:
    content, shared = read_part(package, "content.xml"), read_part(package, "styles.xml")
    styles = (*content.iter("style"), *shared.iter("style"))
    if any("".join(its.itertext()).strip() for its in (*shared.iter("master-page"), *content.iter("annotation"))):
        reading.remark(place, MARGINS)
    hidden = {style.get("name") for style in styles if style.find("text-properties[@display='none']") is not None}

    def pieces(element: Element, in_paragraph: bool) -> Iterator[str]:
        if element.get("style-name", "") in hidden or element.get("display") == "none":
            return reading.remark(place, HIDDEN)
        if element.tag in _NOT_TEXT:
            return
        in_paragraph |= element.tag in ("p", "h")
        yield (element.text or "") * in_paragraph
        for child in element:
            yield from pieces(child, in_paragraph)
            yield (child.tail or "") * in_paragraph
        yield " " * min(int(element.get("c", 1)), _MOST_SPACES) if element.tag == "s" else _MARKS.get(element.tag, "")

    [body] = content.iterfind("body/text")
    return "".join(pieces(body, False))
