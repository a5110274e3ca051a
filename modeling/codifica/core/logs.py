"""Where progress and warnings go. Every module logs under `codifica`, and no message quotes a note."""

import logging
import sys
from functools import cache


class StandardErrorHandler(logging.Handler):
    """Prints plain lines, unless the program has configured logging itself."""

    #: Set by the command line, whose messages must appear whatever a library does to the root logger.
    always = False

    def emit(self, record: logging.LogRecord) -> None:
        if self.always or not logging.getLogger().handlers:
            level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
            print(level + record.getMessage(), file=sys.stderr, flush=True)


def log_to_standard_error() -> None:
    logger = logging.getLogger("codifica")
    logger.addHandler(StandardErrorHandler())
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)


@cache
def warn_once(message: str) -> None:
    logging.getLogger("codifica").warning(message)
