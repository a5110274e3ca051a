"""Progress and warnings. They go to standard error and never quote a note."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
