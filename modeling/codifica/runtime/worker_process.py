"""A process that codes the chunks that it is sent through a pipe.

It is not one of `multiprocessing`'s: a fork would break the numeric libraries' threads, and a spawn would run the
user's script again.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from codifica.core.record import Document
from codifica.pipeline.pipeline import Pipeline

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
#: Else glibc hands each chunk's arrays back to the system, and the next chunk pays for the page faults.
_KEPT_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**24))


class WorkerProcess(threading.local):
    """Each thread that calls `start` has a process of its own, which ends with the thread."""

    def __init__(self, build: Callable[[], Pipeline], threads: int) -> None:
        self._build, self._threads = build, threads
        self._process: Any = None

    def start(self) -> None:
        """Returns once the model is loaded."""
        command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve_parent()"]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path)} | dict.fromkeys(_THREAD_VARIABLES, str(self._threads))
        with suppress(OSError):
            # A traceback might quote a note. In a session of its own, it leaves Ctrl-C to this process.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _KEPT_MEMORY | environment,
                start_new_session=True,
            )
            weakref.finalize(threading.current_thread(), self._process.communicate)
            self._ask(self._build)

    def code(self, notes: list[Document]) -> bytes | None:
        """The records, pickled, so that the process is not kept waiting while they are unpacked.

        None if it has ended. The caller then codes the notes, and so meets any error that they cause.
        """
        return self._process and self._ask(notes)

    def _ask(self, request: object) -> Any:
        try:
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            logging.getLogger("codifica").warning("a worker has ended, perhaps for lack of memory; the run goes on")
            self._process = None


def serve_parent() -> None:
    """It ends when the parent closes the pipe, or dies."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pipeline, coded = pickle.load(sys.stdin.buffer)(), None
    gc.freeze()
    while True:
        pickle.dump(pickle.dumps(coded), replies)
        replies.flush()
        coded = pipeline.code(pickle.load(sys.stdin.buffer))
