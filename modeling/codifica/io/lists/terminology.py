"""Code lists: reading one, and storing the official ones so that every run finds them."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from codifica.core import __version__
from codifica.core.errors import CodificaError
from codifica.core.schemes import SCHEMES, Scheme
from codifica.core.storage import home_folder, replacing
from codifica.core.task import Terminology
from codifica.io.reading import Reading
from codifica.io.tables.delimited import numbered_rows, trimmed_rows
from codifica.io.tables.reader import sheet_grids

# MERGED Downloading a file.

_TIMEOUT_SECONDS = 60


def download(url: str, target: Path, checksum: str | None = None) -> Path:
    """`checksum` is like `md5:…`. A failure of any kind is an `OSError`."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    # Zenodo asks each program to name itself.
    headers = {"User-Agent": f"codifica/{__version__}"}
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), headers=headers, timeout=_TIMEOUT_SECONDS)
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader))
    except ValueError as error:
        raise OSError("the download is damaged") from error


# MERGED Code lists: a code in the first column or under its heading, with its description and any synonyms.

_CODE_HEADINGS = {"code", "codes", "codigo", "código", "cod", "id"}


def read_terminology(path: Path, scheme: Scheme) -> Terminology:
    terms: dict[str, list[str]] = {}
    code_column, is_top, sheet = 0, True, ""
    for place, columns in _rows(path):
        # Titles and a header may come before a sheet's first code.
        is_top, sheet = is_top or place.rpartition(":")[0] != sheet, place.rpartition(":")[0]
        if is_top and (named := [n for n, cell in enumerate(columns) if cell.lower() in _CODE_HEADINGS]):
            code_column = min(named, key=lambda number: columns[number].lower() == "id")
            continue
        code = scheme.canonical(columns.pop(code_column) if code_column < len(columns) else "")
        if is_top and not (scheme.fits(code) or re.search(r"\d[./]|^\d", code)):
            continue
        scheme.check(code, place)
        known, is_top = terms.setdefault(code, []), False
        for cell in columns:
            # A row number is no description.
            for synonym in () if cell.isdigit() else cell.split("|"):
                if (synonym := " ".join(synonym.split())) and synonym not in known:
                    known.append(synonym)
    if not terms:
        raise CodificaError(f"{path}: no usable row; expected a code in the first column, then its description")
    return Terminology(terms, scheme)


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    if (sheets := sheet_grids(path, Reading())) is None:
        yield from numbered_rows(path)
    for title, grid in (sheets or {}).items():
        rows = list(trimmed_rows(grid, f"{path}[{title}]"))
        # A sheet's table need not begin in its first column.
        indent = min((next(n for n, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
        yield from ((place, cells[indent:]) for place, cells in rows)


# MERGED The official code lists: stored once, then found by every run.

OFFICIAL_LISTS = {name: scheme.official_list for name, scheme in SCHEMES.items() if scheme.official_list}
#: The project's own everyday terms, in a folder for each scheme.
OWN_TERMS = Path(__file__).parent / "terms"


def _place(scheme_name: str) -> Path:
    return home_folder() / "terminology" / f"{scheme_name}.tsv"


def stored_list(scheme: Scheme) -> Path | None:
    return path if (path := _place(scheme.name)).is_file() else None


def find_terminology(given: Path | None, scheme: Scheme) -> Terminology | None:
    path = given or stored_list(scheme)
    return read_terminology(path, scheme) if path else None


def store_list(source: Path) -> Path:
    """Keep a list that the user already has, under whichever scheme its codes fit."""
    causes = []
    for name in OFFICIAL_LISTS:
        try:
            read_terminology(source, SCHEMES[name])
        except CodificaError as error:
            causes.append(error)
            continue
        with replacing(_place(name)) as partial:
            partial.write_bytes(source.read_bytes())
        return _place(name)
    raise CodificaError("; ".join(dict.fromkeys(map(str, causes))))


def download_list(scheme_name: str) -> Path:
    server = os.environ.get("CODIFICA_GITHUB_URL", "https://raw.githubusercontent.com").rstrip("/")
    url = f"{server}/{OFFICIAL_LISTS[scheme_name]}"
    try:
        with tempfile.TemporaryDirectory() as folder, replacing(_place(scheme_name)) as partial:
            partial.write_bytes(download(url, Path(folder, "list")).read_bytes())
            # A proxy's error page must not take the place of a good list.
            read_terminology(partial, SCHEMES[scheme_name])
    except (OSError, CodificaError) as error:
        cause = "this is not a code list" if isinstance(error, CodificaError) else error
        raise CodificaError(f"{url}: {cause}; fetch the file yourself and run `codifica terminology FILE`") from error
    return _place(scheme_name)
