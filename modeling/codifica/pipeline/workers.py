"""Coding chunks of notes in further processes. Most of the work is Python's own, which threads cannot share."""

import gc
import logging
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from codifica.core.record import Document
from codifica.pipeline.pipeline import Pipeline, collector_paused

# MERGED How many threads NumPy's matrix products use.


@cache
def _blas() -> Any:
    # Inside `try`, so that a checkpoint's copy of this code runs without it, on NumPy's own threads.
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """How many threads NumPy may use, which follows `OMP_NUM_THREADS` and `limited_threads`."""
    return max((library["num_threads"] for library in _blas().info()), default=1) if _blas() else 1


def limited_threads(count: int) -> AbstractContextManager[Any]:
    """The limit holds at once, and until the end of any `with` that it is given to."""
    return _blas().limit(limits=count) if _blas() else nullcontext()


# MERGED A process that codes the chunks that it is sent through a pipe.
# MERGED It is not one of `multiprocessing`'s: a fork would break the numeric libraries' threads, and a spawn would run the
# MERGED user's script again.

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


#: Unless more are asked for. Each holds a model.
_MOST_WORKERS = 4
#: Fewer chunks are done before another process has started.
_LEAST_CHUNKS = 3
_Chunk = list[Document]


def usual_workers() -> int:
    return min(thread_count(), _MOST_WORKERS)


@dataclass
class _Job:
    notes: _Chunk
    #: Once it is offered to the other processes.
    future: Future[bytes | None] | None = None
    #: Once this process has done it.
    coded: _Chunk | None = None


class Workers:
    """A `map` over chunks that keeps their order. The other processes start with the first long input, and stay."""

    def __init__(self, build: Callable[[], Pipeline], processes: int) -> None:
        """`build` makes the pipeline in each other process. This one is among the `processes`."""
        self._processes, self._threads = processes, max(thread_count() // processes, 1)
        self._worker = WorkerProcess(build, self._threads)
        self._pool = ThreadPoolExecutor(processes - 1, initializer=self._worker.start)

    def __call__(self, code: Callable[[_Chunk], _Chunk], chunks: Iterable[_Chunk]) -> Iterator[_Chunk]:
        jobs: deque[_Job] = deque()
        remaining, failure = enumerate(chunks, 1), None
        try:
            while True:
                try:
                    self._offer(jobs, remaining)
                except Exception as error:
                    # The notes that were read before a fault in the input are not lost.
                    remaining, failure = enumerate(()), error
                if not jobs:
                    break
                yield self._finish_first(jobs, code)
        finally:
            for future in filter(None, (job.future for job in jobs)):
                future.cancel()
        if failure:
            raise failure

    def _offer(self, jobs: deque[_Job], chunks: Iterator[tuple[int, _Chunk]]) -> None:
        for number, notes in chunks:
            jobs.append(_Job(notes))
            for job in jobs if number >= _LEAST_CHUNKS else ():
                job.future = job.future or self._pool.submit(self._worker.code, job.notes)
            if len(jobs) > 2 * self._processes:
                return

    def _finish_first(self, jobs: deque[_Job], code: Callable[[_Chunk], _Chunk]) -> _Chunk:
        first = jobs[0]
        if first.future is None:
            return code(jobs.popleft().notes)
        # Meanwhile, this process takes the chunks that no other has begun.
        for job in jobs:
            if not first.future.done() and job.future and job.coded is None and job.future.cancel():
                with limited_threads(self._threads):
                    job.coded = code(job.notes)
        jobs.popleft()
        if first.coded is None and (reply := first.future.result()):
            with collector_paused():
                return list(pickle.loads(reply))
        return first.coded or code(first.notes)
