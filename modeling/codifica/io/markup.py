"""Plain text from a note as laboratory systems export it: RTF, HTML, escaped line breaks, garbled accents."""

import html
import re

from codifica.io.layout import COMMENTS, HIDDEN, PICTURES, STRUCK
from codifica.io.notes.rtf import read_rtf
from codifica.io.notes.web import parse_html, visible_text

MARKUP = ("RTF", "HTML")
#: What shows, in RTF or HTML, that each warning about the plain text is due.
OMISSION_SIGNS = {
    PICTURES: re.compile(r"(?i)\\pict|<img"),
    HIDDEN: re.compile(r"\\v(?![a-z0])|(?i:display\s*:\s*none|\shidden(?:>|=))"),
    STRUCK: re.compile(r"\\(?:striked?|deleted)(?![a-z0])|(?i:</(?:s|strike|del)>|line-through)"),
    COMMENTS: re.compile(r"\\annotation(?![a-z])"),
}

_BLOCKS = "html|body|p|div|br|table|tr|td|ul|ol|li|h[1-6]|pre"
_TAG_END = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+)|\s+(?:nowrap|checked|selected|hidden))*+\s*/?>"""
_BLOCK_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}){_TAG_END}")
_KNOWN_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}|span|font|strong|em){_TAG_END}|</(?:b|i|u|s|strike|del|sub|sup)>")
#: A "<" that opens no tag, as in "margen <a 1 mm". A parser would drop the text up to the next ">".
_LESS_THAN = re.compile(rf"<(?![!?]|/?[a-zA-Z][\w:]*{_TAG_END})")
_ENTITY = re.compile(
    r"&(?:[a-zA-Z](?:acute|tilde|uml|grave|cedil)|nbsp|amp|lt|gt|quot|ord[mf]|deg|micro|#\d+|#x[\da-fA-F]+);"
)
_FORM_CONTROL = re.compile(r"(?i)<input\b[^<>]*>|<select\b[^<>]*>(?:[^<]*</?opt[^<>]*>)*+[^<]*</select>")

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
    pieces, end = [], 0
    while (start := text.find("{\\rtf", end)) >= 0:
        pieces.append(text[end:start])
        plain, end = read_rtf(text, start)
        pieces.append(plain)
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
    # Each of several pages in one text has its own style sheet.
    pages = re.split(r"(?i)(?<=</html>)", _LESS_THAN.sub("&lt;", text))
    return "\n".join(filter(None, (visible_text(parse_html(page)) for page in pages)))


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
