"""The `codifica` command: its list of subcommands, and how errors and signals end it."""

import io
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from codifica.cli.annotate import annotate, terminology
from codifica.cli.link import link
from codifica.cli.models import ensemble, evaluate, prepare, push, train
from codifica.cli.primaries import primaries
from codifica.cli.report import report
from codifica.cli.review import review, serve
from codifica.core import __version__
from codifica.core.errors import CodificaError, StandardErrorHandler
from codifica.io.reading import WrongTable

logger = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would show patient text.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = annotate, primaries, review, report, link, terminology, serve, prepare, train, ensemble, evaluate, push
for command in _COMMANDS:
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Find mentions in Spanish clinical text and give them codes.

    Exit status: 0 all done, 1 finished but some input was refused, 2 wrong call or nothing could be done.
    """
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    """Run the command. An expected failure ends it with one line and status 2, and no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    StandardErrorHandler.always = True
    # These signals unwind the stack as Ctrl-C does, so that no temporary file with a note in it is left.
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    signals = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in signals:
        signal.signal(number, lambda received, frame: sys.exit(128 + received))
    try:
        app(prog_name="codifica")
    except (CodificaError, WrongTable) as error:
        logger.error("%s", error)
    except MemoryError:
        logger.error("out of memory; a lower --max-characters refuses the longest notes, and --resume goes on")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        logger.error(f"{place}{(error.strerror or str(error)).lower()}")
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
    # `app` always ends by raising `SystemExit`, so only the failures above get here.
    sys.exit(2)
