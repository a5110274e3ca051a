"""Downloading a file."""

import logging
import sys
from pathlib import Path

from codifica import __version__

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
