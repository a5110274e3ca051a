"""The error that users are meant to read, and the log that carries progress and warnings. Neither quotes a note."""

import logging
import sys
from functools import cache
from importlib import import_module
from typing import Any


class CodificaError(ValueError):
    """Bad input or a wrong call. The message names the place and the cause, and quotes no patient text."""


def require(module: str, extra: str) -> Any:
    """Import a library that the base install leaves out, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CodificaError(f'this needs the {extra} extra: pip install "codifica[{extra}]"') from error


class StandardErrorHandler(logging.Handler):
    """A handler that prints plain lines, unless the program has configured logging itself."""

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
