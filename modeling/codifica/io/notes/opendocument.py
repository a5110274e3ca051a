"""The sections of an OpenDocument text, with their tables, text boxes and footnotes."""

import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from xml.etree.ElementTree import Element

from codifica.io.files import inherit_styles, read_part
from codifica.io.layout import COMMENTS, CUT, HIDDEN, STRUCK, Section, aside, struck_out, table_row

_CHARACTERS = {"line-break": "\n", "tab": "\t"}
_NOT_TEXT = {"tracked-changes", "placeholder", "hidden-text", "note-citation", "page-number", "page-count"}
#: A picture's description and its content.
_NOT_TEXT |= {"desc", "title", "binary-data"}
#: The family of the style that an element names, where it is not the element's own name.
_FAMILIES = {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text"}
_PROPERTIES = ("display", "break-before", "break-after", "master-page-name")
#: LibreOffice may give only one of these.
_LINE_THROUGH = ("text-line-through-style", "text-line-through-type")
_MOST_SPACES = 80


def opendocument_sections(package: zipfile.ZipFile, omissions: set[str]) -> list[Section]:
    """Return the sections, and add to `omissions` a warning for each kind of text that was left out."""
    content, shared = read_part(package, "content.xml"), read_part(package, "styles.xml")
    if content.find(".//tracked-changes//deletion") is not None:
        omissions.add(STRUCK)
    # Each of the two parts has automatic styles of its own, whose names may be the same.
    body = StyledText([*shared.iterfind("styles/style"), *content.iter("style")], omissions)
    margins = StyledText(shared.iter("style"), omissions)
    masters = {master.get("name", ""): master for master in shared.iter("master-page")}
    margin_text = cache(margins.text)

    @cache
    def shown(name: str, kind: str) -> list[str]:
        """Return the headers or the footers of a master page, and of the one that it names for the later pages."""
        first = masters.get(name, Element("missing"))
        pages = first, masters.get(first.get("next-style-name", ""), first)
        parts = (page.find(kind + side) for page in pages for side in ("-first", "", "-left"))
        return [margin_text(part) for part in parts if part is not None and part.get("display") != "false"]

    [root] = content.iterfind("body/text")
    runs: list[tuple[str, list[str]]] = []
    for block in _blocks(root):
        text, master = body.text(block), body.style(block).get("master-page-name")
        if master or (text and not runs):
            runs.append((master or ("Standard" if "Standard" in masters else next(iter(masters), "")), []))
        if text:
            runs[-1][1].append(text)
    return [Section(shown(name, "header"), "".join(blocks), shown(name, "footer")) for name, blocks in runs]


def _blocks(parent: Element) -> Iterator[Element]:
    """Yield the paragraphs and tables that may begin a page."""
    for child in parent:
        if child.tag in ("section", "list", "list-item") and child.get("display") != "none":
            yield from _blocks(child)
        else:
            yield child


class StyledText:
    """A set of styles, and the walk that turns an element which uses them into text."""

    def __init__(self, styles: Iterable[Element], omissions: set[str]) -> None:
        self.omissions = omissions
        declared = {}
        for style in styles:
            family = style.get("family", "text")
            stated = {key: value for part in (style, *style) for key, value in part.items()}
            properties = {key: stated[key] for key in _PROPERTIES if key in stated}
            if lines := [stated[key] for key in _LINE_THROUGH if key in stated]:
                properties["line-through"] = "none" if "none" in lines else "solid"
            declared[f"{family} {style.get('name')}"] = f"{family} {style.get('parent-style-name')}", properties
        self.styles = inherit_styles(declared)
        self.has_line_through = any(style.get("line-through") == "solid" for style in self.styles.values())

    def style(self, element: Element) -> dict[str, str]:
        return self.styles.get(f"{_FAMILIES.get(element.tag, element.tag)} {element.get('style-name', '')}", {})

    def text(self, element: Element, in_paragraph: bool = False, is_struck: bool = False) -> str:
        """Return what an element shows. The flags say what the elements around it are."""
        style = self.style(element)
        if "none" in (style.get("display"), element.get("display")):
            self.omissions.add(HIDDEN)
            return CUT
        is_struck = style["line-through"] != "none" if "line-through" in style else is_struck
        match element.tag:
            case "s":
                return " " * min(int(element.get("c", 1)), _MOST_SPACES)
            case "annotation":
                self.omissions.add(COMMENTS)
                return ""
            case "change":
                return CUT
            case "note" if is_struck:
                return CUT
            case "note-body" | "text-box":
                text = self.children(element, False, False)
                return aside(text) if in_paragraph else text
            case "table-row":
                text = table_row(list(self.cells(element)))
            case "p" | "h":
                text = self.children(element, True, is_struck) + "\n"
            case tag if tag in _NOT_TEXT:
                return ""
            case tag:
                text = self.children(element, in_paragraph, is_struck) + _CHARACTERS.get(tag, "")
        before, after = ("\f" if style.get(side) == "page" else "" for side in ("break-before", "break-after"))
        return before + text + after

    def children(self, element: Element, in_paragraph: bool, is_struck: bool) -> str:
        def shown(text: str | None) -> str:
            # Outside a paragraph, text is only the XML's indentation.
            if not (text and in_paragraph):
                return ""
            if is_struck and text.strip():
                self.omissions.add(STRUCK)
            return struck_out(text) if is_struck else text

        pieces = [self.text(child, in_paragraph, is_struck) + shown(child.tail) for child in element]
        return shown(element.text) + "".join(pieces)

    def cells(self, row: Element) -> Iterator[str]:
        """Yield a row's cells. One that spans columns counts once, and one that spans rows is empty in the later."""
        spanned = 0
        for cell in row:
            if cell.tag == "table-cell":
                yield self.text(cell)
                spanned = int(cell.get("number-columns-spanned", 1))
            elif spanned <= 0:
                yield ""
            spanned -= 1
