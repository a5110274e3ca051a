"""Fetching the corpora from Zenodo."""

import hashlib
import http.client
import json
import os
import urllib.request
from pathlib import Path

from tqdm.auto import tqdm

from codifica.core.errors import CodificaError

RECORDS = {"cantemist": ("3978041",), "meddoprof": ("4775741", "5077976")}
_TIMEOUT_SECONDS = 60


def download_corpus(name: str, folder: Path) -> list[Path]:
    """Download every zip of the corpus's records, each checked against the record's checksum."""
    server = os.environ.get("CODIFICA_ZENODO_URL", "https://zenodo.org").rstrip("/")
    archives = []
    for record in RECORDS[name]:
        url = f"{server}/api/records/{record}"
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                files = [file for file in json.load(response)["files"] if file["key"].endswith(".zip")]
            for file in files:
                archives.append(folder / f"{record}-{Path(file['key']).name}")
                if _fetch(file["links"]["self"], archives[-1], file["size"]) != file["checksum"]:
                    raise OSError("the download is damaged")
        except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
            raise CodificaError(f"{url}: {error}; download the zip yourself and pass it as --source") from error
    return archives


def _fetch(url: str, target: Path, size: int) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        target.open("wb") as stream,
        tqdm(desc=target.name, total=size, unit="B", unit_scale=True, disable=None) as progress,
    ):
        while block := response.read(1 << 20):
            stream.write(block)
            digest.update(block)
            progress.update(len(block))
    return f"md5:{digest.hexdigest()}"
