"""The text of a Word or OpenDocument file, as its reader sees it."""

import email
import email.policy
import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from codifica.core.errors import CodificaError
from codifica.io.archives import ZIP_SIGNATURE, read_part, related_parts
from codifica.io.files import decode
from codifica.io.markup import HIDDEN, MARGINS, from_html, from_rtf
from codifica.io.reading import Reading

# MERGED The text of a Word file as its reader sees it. python-docx and docx2python leave out fields, or show hidden text.

_MARKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
#: Of the fonts Symbol and Wingdings.
_SYMBOLS = {
    "B3": "≥",
    "A3": "≤",
    "B1": "±",
    "6D": "µ",
    "B4": "×",
    "B0": "°",
    "FE": "☒",
    "FD": "☒",
    "A8": "☐",
    "6F": "☐",
}
#: A second copy of a text box, text that was moved away, and a paragraph's tab stops.
_NOT_TEXT = ("Fallback", "moveFrom", "pPr", "del")


def docx_text(package: zipfile.ZipFile, place: object, reading: Reading) -> str:
    """The body in reading order, with its tables, text boxes, fields and tracked insertions; then its notes."""
    names = sorted(package.namelist())
    main = next(name for name in names if re.fullmatch(r"word/document\d*\.xml", name))
    styles = read_part(package, "word/styles.xml").iter("style")
    hidden_styles = {style.get("styleId") for style in styles if _is_on(style.find("rPr/vanish"))}
    related = related_parts(package, main)

    def is_hidden(element: Element) -> bool:
        if (vanish := element.find("rPr/vanish")) is not None:
            return _is_on(vanish)
        return any(
            its.get("val") in hidden_styles for path in ("rPr/rStyle", "pPr/pStyle") for its in element.iterfind(path)
        )

    def pieces(element: Element) -> Iterator[str]:
        if element.tag in ("r", "p") and is_hidden(element):
            if any(its.text for its in element.iter("t")):
                reading.remark(place, HIDDEN)
        elif element.tag == "t":
            yield element.text or ""
        elif element.tag == "sym":
            yield _SYMBOLS.get(element.get("char", "")[-2:].upper(), " ")
        elif element.tag == "ffData":
            yield _field_value(element)
        elif element.tag == "altChunk":
            yield _embedded_text(package.read(related[element.get("id", "")]), place) + "\n"
        # A content control that nobody filled in shows its prompt.
        elif element.tag not in _NOT_TEXT and not _is_on(element.find("sdtPr/showingPlcHdr")):
            for child in element:
                yield from pieces(child)
            yield _MARKS.get(element.tag, "")

    for name in names:
        if re.fullmatch(r"word/(header\d*|footer\d*|comments)\.xml", name) and [*read_part(package, name).iter("t")]:
            reading.remark(place, MARGINS)
            break
    notes = (
        its for name in ("foot", "end") for its in read_part(package, f"word/{name}notes.xml") if not its.get("type")
    )
    return "".join(piece for part in (read_part(package, main), *notes) for piece in pieces(part))


def _is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def _field_value(field: Element) -> str:
    """Of a form's drop-down or check box. A text field's value is ordinary text."""
    if entries := field.findall("ddList/listEntry"):
        chosen = [*field.iterfind("ddList/result"), *field.iterfind("ddList/default")]
        return entries[int(chosen[0].get("val", 0)) if chosen else 0].get("val", "")
    if field.find("checkBox") is None:
        return ""
    states = [*field.iterfind("checkBox/checked"), *field.iterfind("checkBox/default")]
    return "☒" if states and _is_on(states[0]) else "☐"


def _embedded_text(data: bytes, place: object) -> str:
    if data.startswith(ZIP_SIGNATURE):
        raise CodificaError(f"{place}: it embeds another Word file; open it in Word and save it again")
    if data.lstrip().lower().startswith(b"mime-version"):
        body = email.message_from_bytes(data.lstrip(), policy=email.policy.default).get_body()
        data = body.get_payload(decode=True) if body else data  # type: ignore[assignment]
    return from_html(from_rtf(decode(data, place)))


# MERGED The text of an OpenDocument file as its reader sees it.

_ODT_MARKS = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t"}
_ODT_NOT_TEXT = (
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
        if element.tag in _ODT_NOT_TEXT:
            return
        in_paragraph |= element.tag in ("p", "h")
        yield (element.text or "") * in_paragraph
        for child in element:
            yield from pieces(child, in_paragraph)
            yield (child.tail or "") * in_paragraph
        yield (
            " " * min(int(element.get("c", 1)), _MOST_SPACES) if element.tag == "s" else _ODT_MARKS.get(element.tag, "")
        )

    [body] = content.iterfind("body/text")
    return "".join(pieces(body, False))
