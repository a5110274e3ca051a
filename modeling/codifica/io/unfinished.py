"""The files in which a run keeps its records until it ends, and refusing to read a run that has not ended."""

import os
from pathlib import Path

from codifica.core.errors import CodificaError

#: What is added to an output's name for a run's journal, and for a Ray run's folder of parts.
JOURNAL_SUFFIX, PARTS_SUFFIX = ".partial.jsonl", ".partial"
#: The file that marks a folder of parts, and names the run's model.
RUN_FILE = "_run.json"


def check_finished(path: Path) -> None:
    """Refuse a file or a folder that is, or lies in, the journal, the parts or the output of a run in progress."""
    resolved = os.path.realpath(path)
    for place in (resolved, os.path.dirname(resolved)):
        output = place.removesuffix(JOURNAL_SUFFIX).removesuffix(PARTS_SUFFIX)
        is_journal = place == resolved and place.removesuffix(".gz").endswith(JOURNAL_SUFFIX)
        if (
            is_journal
            or os.path.isfile(output + JOURNAL_SUFFIX)
            or os.path.isfile(f"{output}{PARTS_SUFFIX}/{RUN_FILE}")
        ):
            remedy = "to finish it, give its command again with --resume"
            raise CodificaError(f"{path}: the run that writes {os.path.basename(output)} has not ended; {remedy}")
