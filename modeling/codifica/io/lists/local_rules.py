"""Reading a user's own rules: a TOML file of cues, headings and abbreviations, and a table of terms."""

import logging
import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.resources import read_resource
from codifica.core.schemes import Scheme
from codifica.core.task import SITE_LABEL, LocalRules, LocalTerm, LocalTerms, Task
from codifica.io.columns import TOP_ROWS, Grid, Unread, count_empty_columns, heading_words, is_filled
from codifica.io.files import BOM, read_text
from codifica.io.reading import Faults, Reading
from codifica.io.tables.delimited import BROKEN_QUOTING, SEPARATORS, delimited_rows
from codifica.io.tables.reader import sheet_grids
from codifica.registry.site_names import known_sites, unspecified_subsite
from codifica.text.wordings import term_wording
from codifica.text.words import fold

logger = logging.getLogger(__name__)

#: The kinds of cue that a user may add. `pipeline/cues.toml` explains them.
_CUE_KINDS = ["negation", "post_negation", "uncertainty", "post_uncertainty", "family", "historical"]
_CUE_KINDS += ["post_historical", "hypothetical", "termination", "pseudo"]
#: The keys that each table of the TOML file may have.
_KINDS = {"cues": _CUE_KINDS, "headings": [*read_resource("text/layout.toml")["headings"]], "words": ["abbreviations"]}
#: What stands in place of a code for a wording that is never to be coded.
_NEVER = ("", "-", "–", "—", "never", "nunca", "no", "none", "ninguno", "no codificar")
#: The words that a column's heading may begin with, the surest first.
_WORDING_HEADINGS = ["wording", "term", "termino", "expresion", "frase", "phrase", "literal", "mencion", "mention"]
_WORDING_HEADINGS += ["texto", "text", "descripcion", "description", "diagnostico", "ocupacion", "nombre", "name"]
_CODE_HEADINGS = ["code", "codigo", "cod", "cie", "cieo", "icd", "icdo", "esco", "morfologia", "morphology"]
_SITE_HEADINGS = ["topografia", "topography", "localizacion", "site", "topo"]
_TOPOGRAPHY = re.compile(r"(?i)c ?(\d\d)(?:[.,]?(\d))?")
_LABEL_HEADINGS = ["label", "etiqueta"]
_DATE_CELL = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}|(?i:[a-z]{3,4})\.?-\d+")


def read_rules(path: Path) -> LocalRules:
    """Read a TOML file of cues, headings and abbreviations. An error names its line."""
    text = read_text(path).removeprefix(BOM)

    def error_at(key: str, cause: str, after: str = "") -> CodificaError:
        match = re.search(rf"(?ms){re.escape(after)}.*?^[^#\n]*?({re.escape(key)})", text)
        line = text.count("\n", 0, match.start(1)) + 1 if match else 1
        return CodificaError(f"{path}:{line}: {cause}")

    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, position = str(error).partition(" (at ")
        line = match[0] if (match := re.search(r"\d+", position)) else len(text.splitlines())
        raise CodificaError(f'{path}:{line}: not TOML ({cause}); expected lines such as negation = ["sin"]') from None
    rules: dict[str, list[tuple[str, str]]] = {name: [] for name in _KINDS}
    for name, table in tables.items():
        if name not in _KINDS or not isinstance(table, dict):
            raise error_at(name, f"{name} is not one of the tables [cues], [headings], [words]")
        for kind, phrases in table.items():
            if kind not in _KINDS[name]:
                raise error_at(kind, f"[{name}] has no {kind}; choose from {', '.join(_KINDS[name])}", f"[{name}")
            for phrase in phrases if isinstance(phrases, list) else [phrases]:
                if not isinstance(phrase, str) or not any(map(str.isalpha, phrase)):
                    raise error_at(kind, f"{kind} takes phrases in quotation marks, each with a word in it", f"[{name}")
                rules[name].append((kind, phrase))
    return LocalRules(tuple(rules["cues"]), tuple(rules["headings"]), tuple(word for _, word in rules["words"]))


class _Layout(NamedTuple):
    """The index of each column in a table of terms, and how many columns the table may have."""

    wording: int
    code: int
    label: int | None
    width: int
    #: A column of topographies, beside one of morphologies.
    site: int | None = None


def read_terms(path: Path, task: Task) -> LocalTerms:
    """Read a table of wordings, each with its code or a mark for never, and any label. One error names every fault."""
    sheets = _read_sheets(path, task.scheme)
    if not any(sheets.values()):
        raise CodificaError(f"{path}: the table is empty; expected a wording and its code on each line")
    # A wording may have both a code and a site, so the key also says whether the term is a site.
    terms: dict[tuple[str, bool], LocalTerm] = {}
    places: dict[tuple[str, bool], str] = {}
    faults, model_codes = Faults(), set(task.codes)
    for name, rows in sheets.items():
        for line, cells, layout in _term_rows(rows, task.scheme):
            with faults.noting():
                place = f"{name}:{line}"
                for term in _read_row(cells, layout, task, model_codes, place):
                    key = term.wording, term.label == SITE_LABEL
                    earlier, first_place = terms.setdefault(key, term), places.setdefault(key, place)
                    if earlier.code != term.code or len({earlier.label, term.label} - {None}) > 1:
                        faults.append(f"{place}: the same wording has another code or label at {first_place}")
                    elif term.label:
                        terms[key] = term
    if faults:
        raise CodificaError("\n".join(faults))
    table = LocalTerms.from_terms(terms.values())
    coded = [term for term in terms.values() if term.code is not None and term.label != SITE_LABEL]
    # A list grows old, so a code that it lacks may be right.
    if model_codes and (unlisted := [places[term.wording, False] for term in coded if term.code not in model_codes]):
        others = f", nor are those of {len(unlisted) - 1:,} more lines" if unlisted[1:] else ""
        logger.warning(f"{unlisted[0]}: the code is not in the model's list{others}; it is used as written")
    sites = f"; with a site: {len(table.sites):,}" if table.sites else ""
    logger.info(f"{path}: wordings with a code: {len(coded):,}; never to code: {len(table) - len(coded):,}{sites}")
    return table


def _read_sheets(path: Path, scheme: Scheme) -> dict[str, list[tuple[int, list[str] | None]]]:
    """Return the filled rows of each sheet that has terms, by the sheet's place. A text file is one sheet."""

    def count_rows(grid: Grid) -> tuple[int, int]:
        """Count the first rows that have a code or are a header, and all those that have several cells."""
        rows = [cells for _, cells in islice(_filled_rows(grid), 10 * TOP_ROWS) if cells and len(cells) > 1]
        return sum(_has_code(cells, scheme) or _read_header(cells) is not None for cells in rows), len(rows)

    grids = sheet_grids(path, Reading())
    if grids is None:
        # Wordings have commas, so the separator is the one that sets the codes apart.
        separator = max(SEPARATORS, key=lambda sign: count_rows(delimited_rows(path, sign, Reading())))
        return {str(path): list(_filled_rows(delimited_rows(path, separator, Reading())))}
    sheets = {f"{path}[{title}]": list(_filled_rows(grid)) for title, grid in grids.items()}
    # Each line of a cover would be a wording never to code.
    tables = {name: rows for name, rows in sheets.items() if count_rows(rows)[0]}
    for name in sorted(sheets):
        if tables and sheets[name] and name not in tables:
            logger.warning(f"{name}: a sheet with no header and no code was passed over")
    return tables or sheets


def _filled_rows(grid: Grid) -> Grid:
    """Yield the trimmed rows that are neither blank nor comments. A header may begin with `#`."""
    for line, row in grid:
        cells = row and [cell if isinstance(cell, Unread) else cell.strip() for cell in row]
        if cells is None or _read_header(cells) or (any(map(is_filled, cells)) and not re.match("#|sep=", cells[0])):
            yield line, cells


def _is_code(cell: str, scheme: Scheme) -> bool:
    return scheme.fits(scheme.canonical(cell)) or (scheme.codes_tumours and bool(_TOPOGRAPHY.fullmatch(cell)))


def _has_code(cells: Sequence[str], scheme: Scheme) -> bool:
    return any(_is_code(cell, scheme) or (cell and fold(cell) in _NEVER) for cell in cells)


def _read_header(cells: Sequence[str]) -> _Layout | None:
    # Singular and plural count alike, so "expresiones" and "expresion" are both cut to the same stem.
    stems = [(heading_words(cell) or [""])[0].removesuffix("s").removesuffix("e") for cell in cells]

    def column(headings: Sequence[str]) -> int | None:
        wanted = (heading.removesuffix("e") for heading in headings)
        return next((stems.index(stem) for stem in wanted if stem in stems), None)

    wording, code, site = column(_WORDING_HEADINGS), column(_CODE_HEADINGS), column(_SITE_HEADINGS)
    code = site if code is None else code
    if wording is None or code is None:
        return None
    return _Layout(wording, code, column(_LABEL_HEADINGS), len(cells), site)


def _term_rows(
    rows: Sequence[tuple[int, list[str] | None]], scheme: Scheme
) -> Iterator[tuple[int, list[str] | None, _Layout]]:
    """Yield each row of terms with its line, and with the layout that the header above gives, or else the usual one."""
    filled = [cells for _, cells in rows if cells]
    left = count_empty_columns(filled)

    def count_codes(column: int) -> int:
        return sum(column < len(cells) and _is_code(cells[column], scheme) for cells in filled)

    is_code_first = count_codes(left) > count_codes(left + 1) and any(len(cells) > left + 1 for cells in filled)
    wording, code = (left + 1, left) if is_code_first else (left, left + 1)
    layout = _Layout(wording, code, left + 2, left + 3)
    headers = [_read_header(cells or []) for _, cells in rows]
    start = next((index for index, header in enumerate(headers[:TOP_ROWS]) if header), 0)
    # What is above the header is a title, unless it has a code, as where two files were joined.
    if any(_has_code((cells or [])[code : code + 1], scheme) for _, cells in rows[:start]):
        start = 0
    for (line, cells), header in zip(rows[start:], headers[start:], strict=True):
        if header:
            layout = header
        else:
            yield line, cells, layout


def _read_row(
    cells: list[str] | None, layout: _Layout, task: Task, model_codes: set[str], place: str
) -> Iterator[LocalTerm]:
    """Yield a row's term and, for a tumour model, the site in its column of topographies."""
    if cells and task.scheme.codes_tumours and layout.site is not None:
        code, site = (cells[column] if column < len(cells) else "" for column in (layout.code, layout.site))
        # Beside a column of codes, such a heading may also stand over remarks, as in "mama".
        if _TOPOGRAPHY.fullmatch(site):
            yield _read_term(cells, layout._replace(code=layout.site), task, model_codes, place)
            if not code:
                return
        elif layout.site == layout.code:
            raise CodificaError(f"{place}: the site is not a topography such as C18.7")
    yield _read_term(cells, layout, task, model_codes, place)


def _read_term(cells: list[str] | None, layout: _Layout, task: Task, model_codes: set[str], place: str) -> LocalTerm:
    # The file may be notes that were given by mistake, so a message quotes nothing but what looks like a code.
    if cells is None:
        raise CodificaError(f"{place}: {BROKEN_QUOTING}")
    written, code, label = (cells[n] if n is not None and n < len(cells) else "" for n in layout[:3])
    for cell in (written, code, label):
        if isinstance(cell, Unread):
            raise CodificaError(f"{place}: a cell {cell.cause}")
    if any(cells[layout.width :]):
        remedy = "a wording with a separator needs quotation marks, and further columns need a header"
        raise CodificaError(f"{place}: the row has too many cells; {remedy}")
    wording = term_wording(written)
    if not any(map(str.isalnum, wording)):
        raise CodificaError(f"{place}: there is no wording")
    if fold(code).rstrip(".") in _NEVER and code not in model_codes:
        # A code inside another cell would make a wording never to code. A small number is a word, as in "tipo 11".
        pieces = model_codes.intersection(
            map(task.scheme.canonical, re.split(f"[{SEPARATORS} ]", f"{written} {label}"))
        )
        if not code and any(len(piece) > 3 and re.search(r"\d", piece) for piece in pieces):
            raise CodificaError(f"{place}: the code is not in its own column; use the separator of the other lines")
        return LocalTerm(wording, None)
    if task.scheme.codes_tumours and (site := _TOPOGRAPHY.fullmatch(code)):
        topography = f"C{site[1]}.{site[2]}" if site[2] else unspecified_subsite(f"C{site[1]}")
        if topography not in known_sites():
            raise CodificaError(f"{place}: ICD-O-3 has no topography {code}")
        return LocalTerm(wording, topography, SITE_LABEL)
    if not _is_code(code, task.scheme):
        if _DATE_CELL.fullmatch(code):
            raise CodificaError(f"{place}: a spreadsheet has made the code a date; format the column as text")
        if len(code) < 16 and any(map(str.isdigit, code)):
            task.scheme.check(code, place)
        expected = f"one of the model's ({task.scheme.name}), or nunca, never or nothing for a wording never to code"
        raise CodificaError(f"{place}: the code is not {expected}; a header would be término, código")
    if label and label not in task.labels:
        alike = [known for known in task.labels if heading_words(known) == heading_words(label)]
        if not alike:
            raise CodificaError(f"{place}: the model has no such label; choose from {', '.join(task.labels)}")
        label = alike[0]
    return LocalTerm(wording, task.scheme.canonical(code), label or None)
