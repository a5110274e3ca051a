"""Plain text from a note as laboratory systems export it: RTF, HTML, escaped line breaks, garbled accents."""

import html
import re

#: Warnings about what a note's plain text lacks.
PICTURES = "any text inside its pictures was not read"
HIDDEN = "its hidden text was left out"
MARGINS = "its headers, footers and comments were not read"
MARKUP = ("RTF", "HTML")
#: What shows, in RTF or HTML, that each of those warnings is due.
OMISSION_SIGNS = {
    PICTURES: re.compile(r"(?i)\\pict|<img"),
    HIDDEN: re.compile(r"\\v(?![a-z0])|display: ?none"),
    MARGINS: re.compile(r"\\(?:(?:header|footer)[lrf]?|annotation)(?![a-z])"),
}

_RTF_BRACES = re.compile(r"\\[\\{}]|[{}]")
#: Hidden or deleted text, which striprtf would keep. The group is an escaped backslash, which starts no command.
_RTF_HIDDEN = re.compile(r"(\\\\)|\\(?:v|deleted)1?(?![a-z\d])(?:[^{}\\]|\\(?!v0|deleted0|plain)[\s\S])*+")
#: The commands that open a text box or a footnote, which striprtf would leave out.
_RTF_ASIDES = re.compile(r"(?:\\\*\s*)?\\(?:shp|shpinst|(shptxt|footnote))(?![a-z])")

_BLOCKS = "html|body|p|div|br|table|tr|td|ul|ol|li|h[1-6]|pre"
_TAG_END = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+)|\s+(?:nowrap|checked|selected|hidden))*+\s*/?>"""
_BLOCK_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}){_TAG_END}")
_KNOWN_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}|span|font|strong|em){_TAG_END}|</(?:b|i|u|sub|sup)>")
#: A "<" that opens no tag, as in "margen <a 1 mm". A parser would drop the text up to the next ">".
_LESS_THAN = re.compile(rf"<(?![!?]|/?[a-zA-Z][\w:]*{_TAG_END})")
_ENTITY = re.compile(
    r"&(?:[a-zA-Z](?:acute|tilde|uml|grave|cedil)|nbsp|amp|lt|gt|quot|ord[mf]|deg|micro|#\d+|#x[\da-fA-F]+);"
)
_FORM_CONTROL = re.compile(r"(?i)<input\b[^<>]*>|<select\b[^<>]*>(?:[^<]*</?opt[^<>]*>)*+[^<]*</select>")
_CELL_END = "\ue000"

#: Line breaks as JSON, HL7 and Excel escape them. In "positivo\negativo", the backslash stands for a slash.
_LINE_BREAK = re.compile(
    r"\\r\\n|\\\.br\\|(?:\\X0D\\)?\\X0A\\|\\X0D\\|_x000D_\n?|\\r(?![a-zá-ú])"
    r"|\\n(?!egat|ecr[oó]|eopl|uev|[oó]dul|ormal|ota|o\b|[uú]cle|evus|ervi|asal)"
)
_WINDOWS_PATH = re.compile(r"((?:\b[A-Za-z]:|\\\\[\w.-]{2,})(?:\\[a-z\d][\w.-]*|\\[A-Z][\w.-]*\\?)+)")
_MOJIBAKE = re.compile("[ÃÂ\x80-\x9f]|â€|ï»¿")


def from_rtf(text: str) -> str:
    """Convert each RTF document in the text, and keep what lies between the documents."""
    if "{\\rtf" not in text:
        return text
    from striprtf.striprtf import rtf_to_text

    pieces, end = [], 0
    while (start := text.find("{\\rtf", end)) >= 0:
        pieces.append(text[end:start])
        depth, end = 0, len(text)
        for brace in _RTF_BRACES.finditer(text, start):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                end = brace.end()
                break
        visible = _RTF_HIDDEN.sub(r"\1", text[start:end])
        plain = rtf_to_text(_RTF_ASIDES.sub(lambda aside: " " if aside[1] else "", visible), errors="replace")
        # RTF spells a character beyond U+FFFF as two.
        pieces.append(plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return "".join(pieces) + (text[end:] if text[end:].strip("\0\r\n ") else "")


def from_html(text: str) -> str:
    """Convert a note that may be HTML in whole or in part. A note without tags only has its entities converted."""
    if "&lt;" in text and not _KNOWN_TAG.search(text) and _KNOWN_TAG.search(html.unescape(text)):
        text = html.unescape(text)
    if not _KNOWN_TAG.search(text):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _FORM_CONTROL.sub(lambda control: _control_value(control[0]), text)
    if not text.lstrip("\ufeff \r\n").startswith(("<!", "<?")):
        # Before the first block, a line break is the note's own.
        opening = _BLOCK_TAG.split(text, maxsplit=1)[0]
        text = re.sub(r"\r?\n", "<br>", opening) + text[len(opening) :]
    return render_html(_LESS_THAN.sub("&lt;", text))


def _control_value(control: str) -> str:
    """Return what a form's list, check box or field shows."""
    if control.lower().startswith("<select"):
        options = re.findall(r"(?i)<option([^<>]*)>([^<]*)", control) or [("", "")]
        selected = [text for attributes, text in options if "selected" in attributes.lower()]
        return f" {selected[0] if selected else options[0][1]} "
    if re.search(r"(?i)type=.?(checkbox|radio)", control):
        return "☒ " if "checked" in control.lower() else "☐ "
    is_text = not re.search(r"(?i)type=.?(hidden|submit|button|reset|password)", control)
    value = re.search(r"""(?i)\svalue=("[^"]*"|'[^']*'|[^\s>]*)""", control)
    return " " + value[1].strip("\"'") + " " if is_text and value else ""


def render_html(source: str) -> str:
    """Return the text that a browser would show, with a tab between a table's cells."""
    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    # inscriptis would set cells side by side, and so mix their lines. It also stops at the first document's end.
    source = re.sub(r"(?i)</t[dh]\s*>", _CELL_END, source.lstrip("\ufeff"))
    source = re.sub(r"(?i)<(/?)(?:table|tr|html|body)\b", r"<\1div", re.sub(r"(?i)<t[dh]\b[^<>]*>", "", source))
    text = get_text(f"<html><body>{source}</body></html>", ParserConfig(css=CSS_PROFILES["strict"]))
    text = re.sub(f" ?{_CELL_END} ?", "\t", text).replace("\xa0", " ")
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def _from_escapes(text: str) -> str:
    """Convert escaped line breaks and tabs, except inside Windows paths."""
    if "\\" not in text and "_x000D_" not in text:
        return text
    pieces = _WINDOWS_PATH.split(text)
    pieces[::2] = [re.sub(r"\\t(?![a-zá-ú])", "\t", _LINE_BREAK.sub("\n", piece)) for piece in pieces[::2]]
    return "".join(pieces)


def _from_mojibake(text: str) -> str:
    # ftfy is slow to import and to run, so it only sees a text that has signs of damage.
    if not _MOJIBAKE.search(text):
        return text
    import ftfy

    return "\n".join(map(ftfy.fix_encoding, text.split("\n")))


#: The repairs in the order in which they are made, each under the name of what it undoes.
REPAIRS = {"RTF": from_rtf, "HTML": from_html, "escaped line breaks": _from_escapes, "garbled accents": _from_mojibake}
