"""Plain text from a note as laboratory systems export it: RTF, HTML, escaped line breaks, garbled accents."""

import html
import re
from collections.abc import Callable

_RTF_START = re.compile(r"\{\\rtf")
_RTF_BRACES = re.compile(r"\\[\\{}]|[{}]")
_RTF_HIDDEN = re.compile(r"\\\\|\\(?:v|deleted)1?(?![a-z\d])(?:[^{}\\]|\\(?!v0|deleted0|plain)[\s\S])*+")
#: What opens a text box or a footnote, which striprtf would leave out.
_RTF_ASIDES = re.compile(r"(?:\\\*\s*)?\\(?:shp|shpinst|shptxt|footnote)(?![a-z])")
_BLOCKS = "html|body|p|div|br|table|tr|td|ul|ol|li|h[1-6]|pre"
_ATTRIBUTES = (
    r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+)|\s+(?:nowrap|checked|selected|hidden))*+\s*/?>"""
)
_BLOCK_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}){_ATTRIBUTES}")
_KNOWN_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}|span|font|strong|em){_ATTRIBUTES}|</(?:b|i|u|sub|sup)>")
#: As in "margen <a 1 mm", which a parser would drop up to the next ">".
_LESS_THAN = re.compile(rf"<(?![!?]|/?[a-zA-Z][\w:]*{_ATTRIBUTES})")
_ENTITY = re.compile(
    r"&(?:[a-zA-Z](?:acute|tilde|uml|grave|cedil)|nbsp|amp|lt|gt|quot|ord[mf]|deg|micro|#\d+|#x[\da-fA-F]+);"
)
#: As JSON, HL7 and Excel write them. In "positivo\negativo", the backslash stands for a slash.
_LINE_BREAK = re.compile(
    r"\\r\\n|\\\.br\\|(?:\\X0D\\)?\\X0A\\|\\X0D\\|_x000D_\n?|\\r(?![a-zá-ú])"
    r"|\\n(?!egat|ecr[oó]|eopl|uev|[oó]dul|ormal|ota|o\b|[uú]cle|evus|ervi|asal)"
)
_PATH = re.compile(r"(?:\b[A-Za-z]:|\\\\[\w.-]{2,})(?:\\[a-z\d][\w.-]*|\\[A-Z][\w.-]*\\?)+")
_CONTROL = re.compile(r"(?i)<input\b[^<>]*>|<select\b[^<>]*>(?:[^<]*</?opt[^<>]*>)*+[^<]*</select>")
_CELL_END = "\ue000"
_MOJIBAKE = re.compile("[ÃÂ\x80-\x9f]|â€|ï»¿")


def from_rtf(text: str) -> str:
    """Of each RTF document in the text. What lies between them stays."""
    if not (found := _RTF_START.search(text)):
        return text
    from striprtf.striprtf import rtf_to_text

    pieces, end = [], 0
    while found:
        pieces.append(text[end : found.start()])
        depth, end = 0, len(text)
        for brace in _RTF_BRACES.finditer(text, found.start()):
            if not (depth := depth + {"{": 1, "}": -1}.get(brace[0], 0)):
                end = brace.end()
                break
        shown = _RTF_HIDDEN.sub(lambda its: its[0] * (its[0] == "\\\\"), text[found.start() : end])
        shown = _RTF_ASIDES.sub(lambda its: " " * its[0].endswith(("txt", "note")), shown)
        # RTF spells a character beyond U+FFFF as two.
        plain = rtf_to_text(shown, errors="replace").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        pieces.append(plain)
        found = _RTF_START.search(text, end)
    return "".join([*pieces, text[end:] if text[end:].strip("\0\r\n ") else ""])


def from_html(text: str) -> str:
    if "&lt;" in text and _KNOWN_TAG.search(unescaped := html.unescape(text)) and not _KNOWN_TAG.search(text):
        text = unescaped
    if not _KNOWN_TAG.search(text):
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _CONTROL.sub(_control_value, text)
    # Outside any block, a line break is the note's own.
    plain = found.start() if (found := _BLOCK_TAG.search(text)) else len(text)
    before = (
        text[:plain] if text.lstrip("\ufeff \r\n").startswith(("<!", "<?")) else re.sub(r"\r?\n", "<br>", text[:plain])
    )
    return html_text(_LESS_THAN.sub("&lt;", before + text[plain:]))


def _control_value(control: re.Match[str]) -> str:
    """What a form's field or list shows."""
    if control[0].lower().startswith("<select"):
        options = re.findall(r"(?i)<option([^<>]*)>([^<]*)", control[0])
        return (
            f" {next((text for tag, text in options if 'selected' in tag.lower()), options[0][1] if options else '')} "
        )
    if re.search(r"(?i)type=.?(checkbox|radio)", control[0]):
        return "☒ " if "checked" in control[0].lower() else "☐ "
    is_text = not re.search(r"(?i)type=.?(hidden|submit|button|reset|password)", control[0])
    value = re.search(r"""(?i)\svalue=("[^"]*"|'[^']*'|[^\s>]*)""", control[0])
    return " " + value[1].strip("\"'") + " " if is_text and value else ""


def html_text(source: str) -> str:
    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    # inscriptis would set cells side by side, and so mix their lines. It also stops at the first document's end.
    source = re.sub(r"(?i)</t[dh]\s*>", _CELL_END, source.lstrip("\ufeff"))
    source = re.sub(r"(?i)<(/?)(?:table|tr|html|body)\b", r"<\1div", re.sub(r"(?i)<t[dh]\b[^<>]*>", "", source))
    text = get_text(f"<html><body>{source}</body></html>", ParserConfig(css=CSS_PROFILES["strict"]))
    return "\n".join(
        line.rstrip() for line in re.sub(f" ?{_CELL_END} ?", "\t", text).replace("\xa0", " ").split("\n")
    ).strip("\n")


def from_escapes(text: str) -> str:
    """A Windows path keeps its backslashes."""
    if "\\" not in text and "_x000D_" not in text:
        return text
    pieces = re.split(f"({_PATH.pattern})", text)
    pieces[::2] = [re.sub(r"\\t(?![a-zá-ú])", "\t", _LINE_BREAK.sub("\n", piece)) for piece in pieces[::2]]
    return "".join(pieces)


def from_mojibake(text: str) -> str:
    if not _MOJIBAKE.search(text):
        return text
    import ftfy

    return "\n".join(map(ftfy.fix_encoding, text.split("\n")))


#: In order, by what each undoes.
REPAIRS: dict[str, Callable[[str], str]] = {
    "RTF": from_rtf,
    "HTML": from_html,
    "escaped line breaks": from_escapes,
    "garbled accents": from_mojibake,
}
PICTURES = "any text inside its pictures was not read"
HIDDEN = "its hidden text was left out"
MARGINS = "its headers, footers and comments were not read"
#: The signs, in RTF or HTML, of what its plain text lacks.
LEFT_OUT = {
    PICTURES: re.compile(r"(?i)\\pict|<img"),
    HIDDEN: re.compile(r"\\v(?![a-z0])|display: ?none"),
    MARGINS: re.compile(r"\\(?:(?:header|footer)[lrf]?|annotation)(?![a-z])"),
}
