"""Code lists: reading one, and storing the official ones so that every run finds them."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from codifica.core import __version__
from codifica.core.errors import CodificaError
from codifica.core.schemes import SCHEMES, Scheme
from codifica.core.storage import home_folder, replacing
from codifica.core.task import Terminology
from codifica.io.columns import count_empty_columns
from codifica.io.reading import Reading
from codifica.io.tables.delimited import list_rows, trimmed_rows
from codifica.io.tables.reader import sheet_grids

#: The path of each scheme's official list on GitHub.
OFFICIAL_LISTS = {name: scheme.official_list for name, scheme in SCHEMES.items() if scheme.official_list}
#: The project's own everyday terms, in a folder for each scheme.
BUNDLED_TERMS = Path(__file__).parent / "terms"
_CODE_HEADINGS = {"code", "codes", "codigo", "código", "cod", "id"}
_TIMEOUT_SECONDS = 60


def read_terminology(path: Path, scheme: Scheme) -> Terminology:
    """Read a list that has a code in its first column or under its heading, with a description and any synonyms."""
    terms: dict[str, list[str]] = {}
    code_column = 0
    for rows in _read_sheets(path):
        # Titles and a header may come before a sheet's first code.
        is_top = True
        for place, cells in rows:
            if is_top and (named := [n for n, cell in enumerate(cells) if cell.lower() in _CODE_HEADINGS]):
                code_column = min(named, key=lambda number: cells[number].lower() == "id")
                continue
            code = scheme.canonical(cells.pop(code_column) if code_column < len(cells) else "")
            if is_top and not (scheme.fits(code) or re.search(r"\d[./]|^\d", code)):
                continue
            scheme.check(code, place)
            synonyms, is_top = terms.setdefault(code, []), False
            # A row number is no description.
            for written in "|".join(cell for cell in cells if not cell.isdigit()).split("|"):
                if (synonym := " ".join(written.split())) and synonym not in synonyms:
                    synonyms.append(synonym)
    if not terms:
        raise CodificaError(f"{path}: no usable row; expected a code in the first column, then its description")
    return Terminology(terms, scheme)


def _read_sheets(path: Path) -> Iterator[Iterable[tuple[str, list[str]]]]:
    """Yield the rows of each sheet, each row with its place. A text file is one sheet."""
    sheets = sheet_grids(path, Reading())
    if sheets is None:
        yield list_rows(path)
    for title, grid in (sheets or {}).items():
        rows = list(trimmed_rows(grid, f"{path}[{title}]"))
        indent = count_empty_columns(cells for _, cells in rows)
        yield [(place, cells[indent:]) for place, cells in rows]


def _stored_path(scheme_name: str) -> Path:
    return home_folder() / "terminology" / f"{scheme_name}.tsv"


def find_terminology(given: Path | None, scheme: Scheme) -> Terminology | None:
    """Read the list that is given, or else the scheme's stored list if there is one."""
    path = given or _stored_path(scheme.name)
    return read_terminology(path, scheme) if given or path.is_file() else None


def store_list(source: Path, scheme_names: Iterable[str] = OFFICIAL_LISTS) -> Path:
    """Store a copy of a list under the first scheme that its codes fit, and return the copy's path."""
    causes = []
    for name in scheme_names:
        try:
            read_terminology(source, SCHEMES[name])
        except CodificaError as error:
            causes.append(str(error))
            continue
        with replacing(_stored_path(name), private=False) as partial:
            partial.write_bytes(source.read_bytes())
        return _stored_path(name)
    raise CodificaError("; ".join(dict.fromkeys(causes)))


def download_list(scheme_name: str) -> Path:
    """Download and store a scheme's official list. A proxy's error page never takes the place of a good list."""
    server = os.environ.get("CODIFICA_GITHUB_URL", "https://raw.githubusercontent.com").rstrip("/")
    url = f"{server}/{OFFICIAL_LISTS[scheme_name]}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            return store_list(download(url, Path(folder, "list")), [scheme_name])
    except (OSError, CodificaError) as error:
        cause = "this is not a code list" if isinstance(error, CodificaError) else error
        raise CodificaError(f"{url}: {cause}; fetch the file yourself and run `codifica terminology FILE`") from error


def download(url: str, target: Path, checksum: str | None = None) -> Path:
    """Download a file and check any checksum, which is written as `md5:…`. Every failure is an `OSError`."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    # Zenodo asks each program to name itself.
    headers = {"User-Agent": f"codifica/{__version__}"}
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), headers=headers, timeout=_TIMEOUT_SECONDS)
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader))
    except ValueError as error:
        raise OSError("the download is damaged") from error
