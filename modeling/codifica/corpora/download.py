"""Fetching the corpora from Zenodo."""

import json
import os
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.io.downloading import download

RECORDS = {"cantemist": ("3978041",), "meddoprof": ("4775741", "5077976")}


def download_corpus(name: str, folder: Path) -> list[Path]:
    """Download every zip of the corpus's records, each checked against the record's checksum."""
    server = os.environ.get("CODIFICA_ZENODO_URL", "https://zenodo.org").rstrip("/")
    archives = []
    for record in RECORDS[name]:
        url = f"{server}/api/records/{record}"
        try:
            for file in json.loads(download(url, folder / f"{record}.json").read_bytes())["files"]:
                if file["key"].endswith(".zip"):
                    target = folder / f"{record}-{Path(file['key']).name}"
                    archives.append(download(file["links"]["self"], target, file["checksum"]))
        except (OSError, ValueError, KeyError) as error:
            raise CodificaError(f"{url}: {error}; download the zip yourself and pass it as --source") from error
    return archives
