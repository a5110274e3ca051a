"""The numbers of patients and reports, as databases export them and spreadsheets damage them."""

import re
import unicodedata
from decimal import Decimal

from codifica.text.words import fold

#: What a database or a spreadsheet writes in a cell that has no value.
NO_VALUE = re.compile(r"(?i)[\W_]*(?:null|nulo|none|nil|nan|nat|n[/.]?[ad]|undefined|vac[ií]o|\\n)?[\W_]*")
#: What else stands where an id is missing, once it is folded: a spreadsheet's error, a clerk's words, or a filler.
_NOBODY = re.compile(
    r"#\D*(?:/0!)?|\[?object.*|x+|[0\W]+|-[19]+|9{5,}|s\W?[nd]\W?|s\W?n?hc|n\W?c\W?|(?:sin|sense|no|not) \D*"
    r"|(?:desconoc|descon[eo]|pendi?ent|unknown|missing|anonim|ignorad|ningun|provisional|externo|error)\D*"
)
_SCIENTIFIC = re.compile(r"(?i)\d(?:[.,]\d+e\+?|e\+)\d{1,3}")
#: A long number that a spreadsheet rounded, and then wrote out in full.
_ROUNDED = re.compile(r"[1-9]\d{4,}0{6}")
_SIGN_BESIDE_LETTER = re.compile(r"(?<=[^\W\d])[ ._-]+|[ ._-]+(?=[^\W\d])")


def clean_id(cell: object) -> str | None:
    """Return an id without what a spreadsheet added to it, or None for a placeholder or an id whose digits are lost."""
    text = unicodedata.normalize("NFKC", "" if cell is None else str(cell))
    text = " ".join(text.split()).strip("'\"=\ufeff\u200b ")
    if _SCIENTIFIC.fullmatch(text):
        # The id is whole only if every digit was written.
        value = Decimal(text.replace(",", "."))
        return f"{value:f}" if value.as_tuple().exponent == 0 else None
    text = re.sub(r"^(\d+)[.,]00?$", r"\1", text)
    if re.fullmatch(r"\d{1,3}([., ])\d{3}(?:\1\d{3})*(?:-\d|-?[A-Za-z])?", text):
        text = re.sub("[., ]", "", text)
    is_nobody = NO_VALUE.fullmatch(text) or _NOBODY.fullmatch(fold(text)) or _ROUNDED.fullmatch(text)
    return None if is_nobody else text


def id_key(cell: object) -> str | None:
    """Return the form that all spellings of one id share, or None for a cell that is nobody's id."""
    text = clean_id(cell)
    return text and _SIGN_BESIDE_LETTER.sub("", text).upper().lstrip("0")


def is_damaged_id(cell: object) -> bool:
    """Return whether a spreadsheet has rounded a long id, as in 2,8E+11."""
    text = str(cell).strip()
    return bool(_SCIENTIFIC.fullmatch(text) or _ROUNDED.fullmatch(text)) and clean_id(text) is None
