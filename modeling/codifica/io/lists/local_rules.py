"""Reading a user's own rules: a TOML file of cues and headings, and a table of terms."""

import logging
import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.local_rules import CUE_KINDS, OTHER_SECTION, SECTIONS, LocalRules, LocalTerm, LocalTerms
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.io.columns import TOP_ROWS, Grid, Unread, heading_words
from codifica.io.files import BOM, read_text
from codifica.io.reading import Reading
from codifica.io.tables.delimited import SEPARATORS, delimited_rows
from codifica.io.tables.reader import sheet_grids
from codifica.text.wordings import term_wording
from codifica.text.words import fold

# MERGED A user's file of cues, headings and abbreviations, in TOML.

_KINDS = {"cues": CUE_KINDS, "headings": (*SECTIONS, OTHER_SECTION), "words": ("abbreviations",)}


def read_rules(path: Path) -> LocalRules:
    text = read_text(path).removeprefix(BOM)

    def error(name: str, cause: str, after: str = "") -> CodificaError:
        found = re.search(rf"(?ms){re.escape(after)}.*?^[^#\n]*?({re.escape(name)})", text)
        line = text.count("\n", 0, found.start(1)) + 1 if found else 1
        return CodificaError(f"{path}:{line}: {cause}")

    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as failure:
        cause, _, place = str(failure).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else len(text.splitlines())
        raise CodificaError(f'{path}:{line}: not TOML ({cause}); expected lines such as negation = ["sin"]') from None
    listed: dict[str, list[tuple[str, str]]] = {name: [] for name in _KINDS}
    for name, table in tables.items():
        if name not in _KINDS or not isinstance(table, dict):
            raise error(name, f"{name} is not one of the tables {', '.join(f'[{its}]' for its in _KINDS)}")
        for kind, phrases in table.items():
            if kind not in _KINDS[name]:
                raise error(kind, f"[{name}] has no {kind}; choose from {', '.join(_KINDS[name])}", f"[{name}")
            for phrase in phrases if isinstance(phrases, list) else [phrases]:
                if not isinstance(phrase, str) or not any(map(str.isalpha, phrase)):
                    raise error(kind, f"{kind} takes phrases in quotation marks, each with a word in it", f"[{name}")
                listed[name].append((kind, phrase))
    return LocalRules(tuple(listed["cues"]), tuple(listed["headings"]), tuple(word for _, word in listed["words"]))


# MERGED A user's table of terms: a wording, its code or a mark for never, and optionally a label.

logger = logging.getLogger(__name__)

_NEVER = ("", "-", "–", "—", "never", "nunca", "no", "none", "ninguno", "no codificar")
#: The words that a column's heading may begin with, the surest first.
_WORDING_HEADINGS = (
    *("wording", "term", "termino", "expresion", "frase", "phrase", "literal", "mencion", "mention"),
    *("texto", "text", "descripcion", "description", "diagnostico", "ocupacion", "nombre", "name"),
)
_CODE_HEADINGS = ("code", "codigo", "cod", "cie", "cieo", "icd", "icdo", "esco", "morfologia", "morphology")
_LABEL_HEADINGS = ("label", "etiqueta")
_DATE_CELL = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}|(?i:[a-z]{3,4})\.?-\d+")
#: After its line. None could not be split.
_TermRow = tuple[int, list[str] | None]


class _Layout(NamedTuple):
    wording: int
    code: int
    label: int | None
    width: int


def read_terms(path: Path, task: Task) -> LocalTerms:
    """Every bad line is in the one error."""
    found: dict[str, tuple[str, LocalTerm]] = {}
    errors, listed = [], set(task.codes)
    if not any((sheets := _term_sheets(path, task.scheme)).values()):
        raise CodificaError(f"{path}: the table is empty; expected a wording and its code on each line")
    for name, rows in sheets.items():
        for line, cells, layout in _laid_out(rows, task.scheme):
            place = f"{name}:{line}"
            try:
                term = _term(cells, layout, task, listed, place)
            except CodificaError as error:
                errors.append(str(error))
                continue
            first, known = found.setdefault(term.wording, (place, term))
            if known.code != term.code or len({known.label, term.label} - {None}) > 1:
                errors.append(f"{place}: the same wording has another code or label at {first}")
            elif term.label:
                found[term.wording] = first, term
    if errors:
        raise CodificaError("\n".join(errors))
    # A list grows old, so a code that it lacks may be right.
    if unlisted := [place for place, term in found.values() if listed and term.code and term.code not in listed]:
        others = f", nor are those of {len(unlisted) - 1:,} more lines" if unlisted[1:] else ""
        logger.warning(f"{unlisted[0]}: the code is not in the model's list{others}; it is used as written")
    if not found:
        logger.warning(f"{path}: the table has no rows below its header")
    never = sum(term.code is None for _, term in found.values())
    logger.info(f"{path}: wordings with a code: {len(found) - never:,}; never to code: {never:,}")
    return LocalTerms.of(term for _, term in found.values())


def _term_sheets(path: Path, scheme: Scheme) -> dict[str, list[_TermRow]]:
    def evidence(grid: Grid) -> tuple[int, int]:
        rows = [cells for _, cells in islice(_filled_rows(grid), 10 * TOP_ROWS) if cells and len(cells) > 1]
        return sum(_has_code(cells, scheme) or _header(cells) is not None for cells in rows), len(rows)

    if (grids := sheet_grids(path, Reading())) is None:
        # Wordings have commas, so the separator is the one that sets the codes apart.
        separator = max(SEPARATORS, key=lambda its: evidence(delimited_rows(path, its, Reading())))
        return {str(path): [*_filled_rows(delimited_rows(path, separator, Reading()))]}
    sheets = {f"{path}[{title}]": rows for title, grid in grids.items() if (rows := [*_filled_rows(grid)])}
    # Each line of a cover would be a wording never to code.
    tables = {name: rows for name, rows in sheets.items() if evidence(rows)[0]}
    for name in sorted(sheets.keys() - tables.keys()) if tables else ():
        logger.warning(f"{name}: a sheet with no header and no code was passed over")
    return tables or sheets


def _filled_rows(grid: Grid) -> Iterator[_TermRow]:
    for line, row in grid:
        cells = row and [cell if isinstance(cell, Unread) else cell.strip() for cell in row]
        if cells is None or (any(map(_is_filled, cells)) and not cells[0].startswith(("#", "sep="))) or _header(cells):
            yield line, cells


def _is_filled(cell: str) -> bool:
    return bool(cell) or isinstance(cell, Unread)


def _is_code(cell: str, scheme: Scheme) -> bool:
    return scheme.fits(scheme.canonical(cell))


def _has_code(cells: Sequence[str], scheme: Scheme) -> bool:
    return any(_is_code(cell, scheme) or (cell and fold(cell) in _NEVER) for cell in cells)


def _header(cells: Sequence[str]) -> _Layout | None:
    # Singular and plural count alike.
    openings = [next(iter(heading_words(cell)), "").removesuffix("s").removesuffix("e") for cell in cells]

    def column(names: Sequence[str]) -> int | None:
        return next((openings.index(its) for name in names if (its := name.removesuffix("e")) in openings), None)

    if (code := column(_CODE_HEADINGS)) is None or (wording := column(_WORDING_HEADINGS)) is None:
        return None
    return _Layout(wording, code, column(_LABEL_HEADINGS), len(cells))


def _laid_out(rows: Sequence[_TermRow], scheme: Scheme) -> Iterator[tuple[int, list[str] | None, _Layout]]:
    """The rows of terms, each with the columns that its header names, or else with the usual ones."""
    filled = [cells for _, cells in rows if cells]
    # A sheet's table need not begin in its first column.
    left = min((next(n for n, cell in enumerate(cells) if _is_filled(cell)) for cells in filled), default=0)
    first, second = (sum(n < len(its) and _is_code(its[n], scheme) for its in filled) for n in (left, left + 1))
    is_code_first = first > second and any(len(cells) > left + 1 for cells in filled)
    layout = _Layout(left + is_code_first, left + 1 - is_code_first, left + 2, left + 3)
    headers = {line: its for line, cells in rows if cells and (its := _header(cells))}
    top = next((number for number, (line, _) in enumerate(rows[:TOP_ROWS]) if line in headers), 0)
    # What is above the header is a title, unless it has a code, as where two files were joined.
    has_title = not any(_has_code((cells or [])[layout.code : layout.code + 1], scheme) for _, cells in rows[:top])
    for line, cells in rows[top * has_title :]:
        if line in headers:
            layout = headers[line]
        else:
            yield line, cells, layout


def _term(cells: list[str] | None, layout: _Layout, task: Task, listed: set[str], place: str) -> LocalTerm:
    """The file may be notes that were given by mistake, so a message quotes nothing but what looks like a code."""
    if cells is None:
        raise CodificaError(f"{place}: a quotation mark is not closed, or not doubled inside a cell")
    written, code, label = (cells[n] if n is not None and n < len(cells) else "" for n in layout[:3])
    for cell in (written, code, label):
        if isinstance(cell, Unread):
            raise CodificaError(f"{place}: a cell {cell.cause}")
    if any(cells[layout.width :]):
        remedy = "a wording with a separator needs quotation marks, and further columns need a header"
        raise CodificaError(f"{place}: the row has too many cells; {remedy}")
    if not any(map(str.isalnum, wording := term_wording(written))):
        raise CodificaError(f"{place}: there is no wording")
    if fold(code).rstrip(".") in _NEVER and code not in listed:
        if not code and (_holds_code(written, task.scheme, listed) or _holds_code(label, task.scheme, listed)):
            raise CodificaError(f"{place}: the code is not in its own column; use the separator of the other lines")
        return LocalTerm(wording, None)
    if not _is_code(code, task.scheme):
        if _DATE_CELL.fullmatch(code):
            raise CodificaError(f"{place}: a spreadsheet has made the code a date; format the column as text")
        if len(code) < 16 and any(map(str.isdigit, code)):
            task.scheme.check(code, place)
        expected = f"one of the model's ({task.scheme.name}), or nunca, never or nothing for a wording never to code"
        raise CodificaError(f"{place}: the code is not {expected}; a header would be término, código")
    return LocalTerm(wording, task.scheme.canonical(code), _label(label, task, place) if label else None)


def _holds_code(cell: str, scheme: Scheme, listed: set[str]) -> bool:
    """Such a line would otherwise be a wording never to code. A small number is more likely a word, as in "tipo 11"."""
    pieces = map(scheme.canonical, re.split(f"[{SEPARATORS} ]", cell))
    return any(piece in listed and len(piece) > 3 and any(map(str.isdigit, piece)) for piece in pieces)


def _label(written: str, task: Task, place: str) -> str:
    alike = [label for label in task.labels if heading_words(label) == heading_words(written)]
    if not alike:
        raise CodificaError(f"{place}: the model has no such label; choose from {', '.join(task.labels)}")
    return written if written in alike else alike[0]
