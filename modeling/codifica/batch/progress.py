"""The progress bar of a run."""

import os
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 2


def progress_bar(notes: int) -> Any:
    # A terminal gets a bar. A log gets a line now and then.
    interval = 0.2 if os.isatty(2) else 30
    return tqdm(
        total=max(notes, 0), unit="note", delay=_QUIET_SECONDS, mininterval=interval, maxinterval=60, smoothing=0.05
    )
