"""The official code lists: stored once, then found by every run."""

import os
import tempfile
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.schemes import SCHEMES, Scheme
from codifica.core.terminology import Terminology
from codifica.io.downloading import download
from codifica.io.storage import home_folder, replacing
from codifica.io.terminology import read_terminology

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
