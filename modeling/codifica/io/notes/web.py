"""The text of an HTML page, as a browser shows it."""

import re
from collections.abc import Iterator
from typing import Any

from codifica.io.layout import CUT, ExpansionError, plain_text, struck_out, table_row

#: Marks that carry a table's structure and a page break through inscriptis.
_ROW_START, _CELL_END, _ROW_END, _PAGE_BREAK = "\ufdd4", "\ufdd5", "\ufdd6", "\ufdd7"
_CSS_COMMENT = re.compile(r"(?s)/\*.*?(?:\*/|\Z)|<!--|-->")
_SIMPLE_SELECTOR = re.compile(r"\w*[.#][\w-]+")
_PROPERTIES = ("display", "text-decoration", "text-decoration-line", "page-break-before", "page-break-after")
_MOST_SPANNED_CELLS = 1_000_000
#: The characters that XML forbids. lxml reads them in HTML, but refuses a changed text that has one.
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse_html(source: str) -> Any:
    """Return a page's tree, with what its style sheet says of an element copied into the element's attributes.

    A hidden element has the attribute `hidden`, and struck-out text has given way to its marks.
    """
    import lxml.html

    # The parser would end an <s> at the next paragraph, and the page at the first </body>.
    source = re.sub(r"(?i)<(/?)(?:s|strike)(?=[\s>])", r"<\1del", source.lstrip("\ufeff"))
    source = re.sub(r"(?i)<(/?)(?:html|body)\b", r"<\1div", source).replace("\f", _PAGE_BREAK).replace("\0", "")
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    page = lxml.html.document_fromstring(f"<html><body>{source}</body></html>".encode(errors="replace"), parser)
    if parser.error_log.filter_from_fatals():
        raise ExpansionError("its HTML is nested too deeply")
    rules = _style_rules("".join(sheet.text or "" for sheet in page.iter("style")))
    struck = set()
    for element in page.iter():
        style = _style_of(element, rules)
        if style.get("display") == "none":
            element.set("hidden", "")
        for side in ("before", "after"):
            if style.get(f"page-break-{side}") == "always":
                element.set(f"page-break-{side}", "")
        decoration = style.get("text-decoration-line", style.get("text-decoration"))
        is_struck = element.tag == "del" if decoration is None else "line-through" in decoration
        if is_struck or element.getparent() in struck:
            struck.add(element)
        element.text = _shown(element.text, element in struck)
        element.tail = _shown(element.tail, element.getparent() in struck)
    _fill_row_spans(page)
    return page


def _shown(text: str | None, is_struck: bool) -> str:
    text = NOT_XML.sub(" ", text or "")
    return struck_out(text) if is_struck and text.strip() else text


def _style_rules(sheet: str) -> dict[str, dict[str, str]]:
    """Return the declarations for each selector that is one class or id, as in `.old`, `span.old` or `#old`."""
    rules: dict[str, dict[str, str]] = {}
    overruled = set()
    enclosing = []
    for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", _CSS_COMMENT.sub("", sheet.lower())):
        if brace == "{":
            enclosing.append(text.rpartition(";")[2])
        elif enclosing:
            declarations = _declarations(text)
            for selector in map(str.strip, enclosing.pop().split(",")):
                if _SIMPLE_SELECTOR.fullmatch(selector) and not enclosing:
                    rules.setdefault(selector, {}).update(declarations)
                elif declarations.get("display", "none") != "none":
                    overruled.update(re.findall(r"[.#][\w-]+", selector))
    # A rule that is not understood here, such as `.tab.open` or one for print, may show what a simple rule hides.
    for selector, declarations in rules.items():
        if re.sub(r"^\w+", "", selector) in overruled:
            declarations.pop("display", None)
    return rules


def _declarations(style: str) -> dict[str, str]:
    pairs = (declaration.partition(":") for declaration in style.lower().replace("!important", "").split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if name.strip() in _PROPERTIES}


def _style_of(element: Any, rules: dict[str, dict[str, str]]) -> dict[str, str]:
    names = [f".{name}" for name in element.get("class", "").split()] + [f"#{element.get('id', '')}"]
    style: dict[str, str] = {}
    for name in map(str.lower, names):
        style |= rules.get(name, {}) | rules.get(element.tag + name, {})
    return style | _declarations(element.get("style", ""))


def rows_with_cells(table: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each row of a table with its cells, but not those of a table inside it."""
    for row in table.xpath("tr | *[not(self::table)]/tr"):
        yield row, row.xpath("td | th")


def span_of(cell: Any, attribute: str) -> int:
    """Return a cell's `colspan` or `rowspan`."""
    value = cell.get(attribute, "").strip()
    return max(int(value), 1) if re.fullmatch(r"[0-9]{1,3}", value) else 1


def _fill_row_spans(page: Any) -> None:
    """Put an empty cell wherever one from a row above reaches, so that the later cells stay in their columns."""
    added = 0
    for table in page.xpath("//table[.//@rowspan]"):
        # By column, the last row that a cell reaches and how many columns it spans.
        reaching: dict[int, tuple[int, int]] = {}
        for number, (row, cells) in enumerate(rows_with_cells(table)):
            column = 0
            for cell in cells:
                while (span := reaching.get(column, (-1, 0)))[0] >= number:
                    cell.addprevious(row.makeelement("td", colspan=str(span[1])))
                    column, added = column + span[1], added + 1
                reaching[column] = number + span_of(cell, "rowspan") - 1, span_of(cell, "colspan")
                column += reaching[column][1]
            if added > _MOST_SPANNED_CELLS:
                raise ExpansionError(f"its merged cells cover more than {_MOST_SPANNED_CELLS:,} others")


def visible_text(root: Any) -> str:
    """Return what an element of `parse_html` shows, with a tab between a table's cells. This changes the element."""
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_engine import Inscriptis
    from inscriptis.model.config import ParserConfig

    for element in root.xpath(".//*[@hidden]"):
        element.tail = CUT + (element.tail or "")
        element.drop_tree()
    for element in list(root.iter()):
        before, after = (_PAGE_BREAK * (f"page-break-{side}" in element.attrib) for side in ("before", "after"))
        # inscriptis would set cells side by side, and so mix their lines.
        if element.tag in ("table", "tr", "td", "th"):
            if element.tag == "tr":
                before, after = before + _ROW_START, _ROW_END + after
            elif element.tag != "table":
                after += _CELL_END
            element.tag = "div"
        # Margins and padding would become blank lines and spaces, as many as the page asks for.
        style = re.findall(r"(?i)(?:white-space|display) *: *[a-z-]+", element.get("style", ""))
        element.attrib.clear()
        element.set("style", ";".join(style))
        if before:
            element.text = before + (element.text or "")
        if after:
            element.append(root.makeelement("span"))
            element[-1].text = after
    root.tail = None
    text = Inscriptis(root, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    text = "\n".join(line.rstrip() for line in text.replace("\xa0", " ").split("\n")).replace(_PAGE_BREAK, "\f")
    return plain_text(_with_rows(text)).strip("\n\f")


def _with_rows(text: str) -> str:
    """Set each table row that is marked in a text."""
    # For the page and for each row that is open in it, the pieces of each cell so far.
    rows: list[list[list[str]]] = [[[]]]
    for piece in re.split(f"({_ROW_START}|{_CELL_END}|{_ROW_END}\n?)", text):
        if piece == _ROW_START:
            rows.append([[]])
        elif piece == _CELL_END:
            rows[-1].append([])
        elif not piece.startswith(_ROW_END):
            rows[-1][-1].append(piece)
        elif len(rows) > 1:
            *cells, rest = map("".join, rows.pop())
            rows[-1][-1].append(table_row([*cells, rest] if rest.strip() else cells))
    return "".join(piece for row in rows for cell in row for piece in cell)
