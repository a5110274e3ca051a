"""The text of a Word or OpenDocument file, as its reader sees it.

The XML is walked here because python-docx, docx2python, mammoth, odfdo and odfpy all show hidden text, and most show
a form's prompts or lose its answers. Either fault changes the diagnosis.
"""

import email
import email.policy
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from codifica.core.errors import CodificaError
from codifica.io.files import ZIP_SIGNATURE, decode, open_package, read_part, related_parts
from codifica.io.markup import HIDDEN, MARGINS, PICTURES, from_html, from_rtf
from codifica.io.reading import Reading

#: The character that follows each element's text.
_WORD_MARKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_ODT_MARKS = {"p": "\n", "h": "\n", "line-break": "\n", "tab": "\t"}
#: A second copy of a text box, text that was moved away or deleted, and a paragraph's tab stops.
_WORD_NOT_TEXT = {"Fallback", "moveFrom", "del", "pPr"}
_ODT_NOT_TEXT = {"tracked-changes", "annotation", "placeholder", "hidden-text", "note-citation"}
#: A picture's description and its content.
_ODT_NOT_TEXT |= {"desc", "title", "binary-data"}
#: Characters by their codes in the font Symbol, and then in Wingdings.
_SYMBOLS = {"B3": "≥", "A3": "≤", "B1": "±", "6D": "µ", "B4": "×", "B0": "°"}
_SYMBOLS |= {"FE": "☒", "FD": "☒", "A8": "☐", "6F": "☐"}
_MOST_SPACES = 80


def read_office(path: Path, reading: Reading) -> str:
    with open_package(path, "Word or OpenDocument file", reading.max_file_bytes, reading.max_bytes) as package:
        names = package.namelist()
        text = _odt_text(package, path, reading) if "content.xml" in names else _word_text(package, path, reading)
    if any(name.startswith(("word/media/", "media/", "Pictures/")) for name in names):
        if not text.strip():
            raise CodificaError(f"{path}: it has a picture and no text, so it is probably a scan; run OCR on it first")
        reading.remark(path, PICTURES)
    return text


def _word_text(package: zipfile.ZipFile, path: Path, reading: Reading) -> str:
    """Return the body with its tables, text boxes, fields and tracked insertions, then the footnotes and endnotes."""
    body = min(name for name in package.namelist() if re.fullmatch(r"word/document\d*\.xml", name))
    styles = read_part(package, "word/styles.xml").iter("style")
    hidden_styles = {style.get("styleId") for style in styles if _is_on(style.find("rPr/vanish"))}
    related = related_parts(package, body)

    def is_hidden(element: Element) -> bool:
        if (vanish := element.find("rPr/vanish")) is not None:
            return _is_on(vanish)
        applied = element.findall("rPr/rStyle") + element.findall("pPr/pStyle")
        return any(style.get("val") in hidden_styles for style in applied)

    def pieces(element: Element) -> Iterator[str]:
        if element.tag in ("r", "p") and is_hidden(element):
            if any(text.text for text in element.iter("t")):
                reading.remark(path, HIDDEN)
        elif element.tag == "t":
            yield element.text or ""
        elif element.tag == "sym":
            yield _SYMBOLS.get(element.get("char", "")[-2:].upper(), " ")
        elif element.tag == "ffData":
            yield _field_value(element)
        elif element.tag == "altChunk":
            yield _embedded_text(package.read(related[element.get("id", "")]), path) + "\n"
        # A content control that nobody filled in shows its prompt.
        elif element.tag not in _WORD_NOT_TEXT and not _is_on(element.find("sdtPr/showingPlcHdr")):
            for child in element:
                yield from pieces(child)
            yield _WORD_MARKS.get(element.tag, "")

    margins = [name for name in package.namelist() if re.fullmatch(r"word/(header\d*|footer\d*|comments)\.xml", name)]
    if any(read_part(package, name).findall(".//t") for name in margins):
        reading.remark(path, MARGINS)
    # A note that has a type is only the line that separates the notes from the body.
    notes = [*read_part(package, "word/footnotes.xml"), *read_part(package, "word/endnotes.xml")]
    parts = [read_part(package, body), *(note for note in notes if not note.get("type"))]
    return "".join(piece for part in parts for piece in pieces(part))


def _is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def _field_value(field: Element) -> str:
    """Return what a form's drop-down or check box shows. A text field's value is ordinary text."""
    if entries := field.findall("ddList/listEntry"):
        chosen = field.findall("ddList/result") + field.findall("ddList/default")
        return entries[int(chosen[0].get("val", 0)) if chosen else 0].get("val", "")
    if field.find("checkBox") is None:
        return ""
    states = field.findall("checkBox/checked") + field.findall("checkBox/default")
    return "☒" if states and _is_on(states[0]) else "☐"


def _embedded_text(data: bytes, path: Path) -> str:
    """Return the text of the HTML, MHTML or RTF that a report generator put inside a Word file."""
    if data.startswith(ZIP_SIGNATURE):
        raise CodificaError(f"{path}: it embeds another Word file; open it in Word and save it again")
    if data.lstrip().lower().startswith(b"mime-version"):
        body = email.message_from_bytes(data.lstrip(), policy=email.policy.default).get_body()
        data = body.get_payload(decode=True) if body else data  # type: ignore[assignment]
    return from_html(from_rtf(decode(data, path)))


def _odt_text(package: zipfile.ZipFile, path: Path, reading: Reading) -> str:
    content, shared = read_part(package, "content.xml"), read_part(package, "styles.xml")
    if any("".join(part.itertext()).strip() for part in (*shared.iter("master-page"), *content.iter("annotation"))):
        reading.remark(path, MARGINS)
    styles = (*content.iter("style"), *shared.iter("style"))
    hidden_styles = {style.get("name") for style in styles if style.findall("text-properties[@display='none']")}

    def pieces(element: Element, in_paragraph: bool) -> Iterator[str]:
        if element.get("style-name", "") in hidden_styles or element.get("display") == "none":
            reading.remark(path, HIDDEN)
        elif element.tag == "s":
            yield " " * min(int(element.get("c", 1)), _MOST_SPACES)
        elif element.tag not in _ODT_NOT_TEXT:
            # Outside a paragraph, text is only the XML's indentation.
            in_paragraph |= element.tag in ("p", "h")
            yield element.text if in_paragraph and element.text else ""
            for child in element:
                yield from pieces(child, in_paragraph)
                yield child.tail if in_paragraph and child.tail else ""
            yield _ODT_MARKS.get(element.tag, "")

    [body] = content.iterfind("body/text")
    return "".join(pieces(body, False))
