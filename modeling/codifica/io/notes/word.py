"""The sections of a Word file, with their tables, text boxes, form fields, footnotes and tracked insertions."""

import email
import email.policy
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from codifica.core.errors import CodificaError
from codifica.io.files import ZIP_SIGNATURE, decode, inherit_styles, is_on, read_part, related_parts
from codifica.io.layout import (
    COMMENTS,
    CUT,
    GAP,
    HIDDEN,
    PAGE_NUMBER_FIELD,
    STRUCK,
    Section,
    aside,
    struck_out,
    table_row,
)
from codifica.io.markup import OMISSION_SIGNS, from_html, from_rtf

_CHARACTERS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
#: A second copy of a text box, text that was moved away, and properties, among which are a paragraph's tab stops.
_NOT_TEXT = {"Fallback", "moveFrom", "pPr", "rPr", "sectPr"}
#: The elements that may wrap a paragraph, a row or a cell.
_WRAPPERS = {"sdt", "sdtContent", "customXml", "ins"}
#: Characters by their codes in the font Symbol, and then in Wingdings.
_SYMBOLS = {"B3": "≥", "A3": "≤", "B1": "±", "6D": "µ", "B4": "×", "B0": "°"}
_SYMBOLS |= {"FE": "☒", "FD": "☒", "A8": "☐", "6F": "☐"}
#: The properties that matter here, by name, where a style or the text itself switches them on or off.
_Switches = dict[str, bool]


def word_sections(package: zipfile.ZipFile, path: Path, omissions: set[str]) -> list[Section]:
    """Return the sections, and add to `omissions` a warning for each kind of text that was left out."""
    name = min(name for name in package.namelist() if re.fullmatch(r"word/document\d*\.xml", name))
    document = _Document(package, name, path, omissions)
    if read_part(package, "word/comments.xml").findall(".//t"):
        omissions.add(COMMENTS)
    has_even_pages = is_on(read_part(package, "word/settings.xml").find("evenAndOddHeaders"))
    # A section inherits each header and footer that it does not replace.
    references: dict[tuple[str, str], str] = {}
    sections = []
    [body] = read_part(package, name).iterfind("body")
    for blocks, properties in _split_at_sections(body):
        references |= {(child.tag, child.get("type", "default")): child.get("id", "") for child in properties}
        # A template may keep a former patient in a header that no page shows.
        shown = {"first": is_on(properties.find("titlePg")), "default": True, "even": has_even_pages}
        headers, footers = (
            [document.margin(references.get((tag, pages), "")) for pages in shown if shown[pages]]
            for tag in ("headerReference", "footerReference")
        )
        text = "".join(document.text(block, {}) for block in blocks)
        sections.append(Section(headers, text, footers, _value(properties, "type") in ("continuous", "nextColumn")))
    return sections


def _split_at_sections(body: Element) -> Iterator[tuple[list[Element], Element]]:
    """Yield each section's paragraphs and tables, with its properties, which its last paragraph holds."""
    blocks = []
    for block in _unwrapped(body):
        blocks.append(block)
        properties = block if block.tag == "sectPr" else block.find("pPr/sectPr")
        if properties is not None and block.find("pPr/rPr/del") is None:
            yield blocks, properties
            blocks = []
    if blocks:
        yield blocks, Element("sectPr")


def _unwrapped(parent: Element) -> Iterator[Element]:
    for child in parent:
        if child.tag in _WRAPPERS and not _shows_prompt(child):
            yield from _unwrapped(child)
        else:
            yield child


class _Document:
    """The parts that a body refers to, and the walk that turns any of its elements into text."""

    def __init__(self, package: zipfile.ZipFile, name: str, path: Path, omissions: set[str]) -> None:
        self.package, self.path, self.omissions = package, path, omissions
        self.related = related_parts(package, name)
        styles = {style.get("styleId", ""): style for style in read_part(package, "word/styles.xml").iter("style")}
        self.styles = inherit_styles(
            {key: (_value(style, "basedOn"), _switches(style)) for key, style in styles.items()}
        )
        notes = [*read_part(package, "word/footnotes.xml"), *read_part(package, "word/endnotes.xml")]
        self.uncited_notes = {(f"{note.tag}Reference", note.get("id")): note for note in notes}
        self.margins = {"": ""}
        self.embedded: set[str] = set()
        #: The instruction of the field that the walk is in.
        self.instruction = ""

    def margin(self, reference: str) -> str:
        """Return the text of a page header or footer."""
        if (name := self.related.get(reference, "")) not in self.margins:
            self.margins[name] = self.text(read_part(self.package, name), {})
        return self.margins[name]

    def text(self, element: Element, switches: _Switches) -> str:
        """Return what an element shows. `switches` are those of its paragraph or its run."""
        match element.tag:
            case "p":
                return self.paragraph(element)
            case "r":
                return self.run(element, switches)
            case "tr" if element.find("trPr/del") is None:
                cells = [cell for cell in _unwrapped(element) if cell.tag == "tc" or _shows_prompt(cell)]
                return table_row([self.text(cell, {}) for cell in cells])
            case "tr" | "del":
                self.omissions.add(STRUCK)
                return CUT
            case "t":
                return "" if PAGE_NUMBER_FIELD.match(self.instruction) else element.text or ""
            case "fldSimple" if PAGE_NUMBER_FIELD.match(element.get("instr", "")):
                return ""
            case "instrText":
                self.instruction = (self.instruction + (element.text or "")).lstrip()[:20]
            case "fldChar" if element.get("fldCharType") != "separate":
                self.instruction = ""
            case "br" if element.get("type") == "page":
                return "\f"
            case "sym":
                return _SYMBOLS.get(element.get("char", "")[-2:].upper(), " ")
            case "ffData":
                return _field_value(element)
            case "txbxContent":
                return aside(self.children(element, {}))
            case "footnoteReference" | "endnoteReference":
                note = self.uncited_notes.pop((element.tag, element.get("id")), None)
                return "" if note is None else aside(self.children(note, {}))
            case "altChunk":
                return self.embedded_text(self.related[element.get("id", "")]) + "\n"
        if element.tag in _NOT_TEXT or _shows_prompt(element):
            return ""
        return self.children(element, switches) + _CHARACTERS.get(element.tag, "")

    def children(self, element: Element, switches: _Switches) -> str:
        return "".join([self.text(child, switches) for child in element])

    def paragraph(self, element: Element) -> str:
        switches = self.styles.get(_value(element, "pPr/pStyle"), {}) | _switches(element)
        text = self.children(element, switches)
        self.instruction = ""
        # Where the paragraph's mark is deleted, its sentence goes on in the next paragraph.
        ending = "\n" if element.find("pPr/rPr/del") is None else GAP
        return ("\f" if switches.get("pageBreakBefore") else "") + text + ending

    def run(self, element: Element, switches: _Switches) -> str:
        switches = switches | self.styles.get(_value(element, "rPr/rStyle"), {}) | _switches(element)
        text = self.children(element, switches)
        is_hidden = switches.get("vanish")
        if not (text and (is_hidden or switches.get("strike") or switches.get("dstrike"))):
            return text
        if text.strip():
            self.omissions.add(HIDDEN if is_hidden else STRUCK)
        return CUT if is_hidden else struck_out(text)

    def embedded_text(self, name: str) -> str:
        """Return the text of the HTML, MHTML or RTF that a report generator put inside the file."""
        data = self.package.read(name)
        if data.startswith(ZIP_SIGNATURE) or name in self.embedded:
            cause = "embeds one part twice" if name in self.embedded else "embeds another Word file"
            raise CodificaError(f"{self.path}: it {cause}; open it in Word and save it again")
        self.embedded.add(name)
        if data.lstrip().lower().startswith(b"mime-version"):
            body = email.message_from_bytes(data.lstrip(), policy=email.policy.default).get_body()
            data = body.get_payload(decode=True) if body else data  # type: ignore[assignment]
        source = decode(data, self.path)
        self.omissions.update(message for message, sign in OMISSION_SIGNS.items() if sign.search(source))
        return from_html(from_rtf(source))


def _switches(element: Element) -> _Switches:
    """Return the switches that a style, a paragraph or a run sets itself."""
    properties = (switch for child in element if child.tag in ("rPr", "pPr") for switch in child)
    names = ("vanish", "strike", "dstrike", "pageBreakBefore")
    return {switch.tag: is_on(switch) for switch in properties if switch.tag in names}


def _value(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def _shows_prompt(element: Element) -> bool:
    """Return whether an element is a content control that nobody filled in."""
    return element.tag == "sdt" and is_on(element.find("sdtPr/showingPlcHdr"))


def _field_value(field: Element) -> str:
    """Return what a form's drop-down or check box shows. A text field's value is ordinary text."""
    if entries := field.findall("ddList/listEntry"):
        chosen = field.findall("ddList/result") + field.findall("ddList/default")
        return entries[int(chosen[0].get("val", 0)) if chosen else 0].get("val", "")
    if field.find("checkBox") is None:
        return ""
    states = field.findall("checkBox/checked") + field.findall("checkBox/default")
    return "☒" if states and is_on(states[0]) else "☐"
