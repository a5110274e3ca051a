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
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from codifica.core.record import Document
from codifica.pipeline.pipeline import Pipeline, collector_paused

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
#: Without these, glibc hands each chunk's arrays back to the system, and the next chunk pays for the page faults.
_KEPT_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**24))
#: The most processes that are used unless more are asked for, since each holds a model.
_MOST_WORKERS = 4
#: An input with fewer chunks is done before another process could start.
_LEAST_CHUNKS = 3
#: How many seconds a thread that serves another process may have to wait for its turn, while this process codes.
_SWITCH_INTERVAL = 0.0002
_Chunk = list[Document]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Return how many threads NumPy may use, which follows `OMP_NUM_THREADS` and `limited_threads`."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


def limited_threads(count: int) -> AbstractContextManager[Any]:
    """Limit NumPy's threads at once, and until the end of any `with` that the result is given to."""
    return _blas().limit(limits=count)


@contextmanager
def _prompt_threads() -> Iterator[None]:
    """Let threads take turns sooner. A worker idles while its thread here waits for a turn, at each pipeful."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_INTERVAL))
    try:
        yield
    finally:
        # If the interval was that short already, it is for whoever shortened it to restore it.
        if usual > _SWITCH_INTERVAL:
            sys.setswitchinterval(usual)


def usual_workers() -> int:
    return min(thread_count(), _MOST_WORKERS)


class _WorkerProcess(threading.local):
    """A process that codes the chunks sent through a pipe. Each thread that calls `start` has one until it ends.

    `multiprocessing` is not used: a fork would break the numeric libraries' threads, and a spawn would run the user's
    script again.
    """

    def __init__(self, build: Callable[[], Pipeline], threads: int) -> None:
        self._build, self._threads = build, threads
        self._process: Any = None

    def start(self) -> None:
        """Start the process, and wait until it has loaded the model."""
        command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve_parent()"]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path)} | dict.fromkeys(_THREAD_VARIABLES, str(self._threads))
        with suppress(OSError):
            # Stderr is dropped, since a traceback might quote a note. A new session leaves Ctrl-C to this process.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _KEPT_MEMORY | environment,
                start_new_session=True,
            )
            weakref.finalize(threading.current_thread(), self._process.communicate)
            self.ask(self._build)

    def ask(self, request: object) -> Any:
        """Send a chunk, and return its records still pickled, so that the process need not wait for their unpacking.

        Return None if the process has ended. The caller then codes the notes, and so meets any error that they cause.
        """
        if self._process is None:
            return None
        try:
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            logging.getLogger("codifica").warning("a worker has ended, perhaps for lack of memory; the run goes on")
            self._process = None


def serve_parent() -> None:
    """Run as a worker: code the chunks that the parent sends, until it closes the pipe or dies."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pipeline, coded = pickle.load(sys.stdin.buffer)(), None
    gc.freeze()
    while True:
        pickle.dump(pickle.dumps(coded), replies)
        replies.flush()
        coded = pipeline.code(pickle.load(sys.stdin.buffer))


@dataclass
class _Job:
    notes: _Chunk
    #: Set once the chunk is offered to the other processes.
    future: Future[bytes | None] | None = None
    #: Set once this process has coded the chunk itself.
    coded: _Chunk | None = None


class Workers:
    """A `map` over chunks that keeps their order. The other processes start with the first long input, and stay."""

    def __init__(self, build: Callable[[], Pipeline], processes: int) -> None:
        """Take the function that builds the pipeline in each other process. `processes` counts this process too."""
        self._processes, self._threads = processes, max(thread_count() // processes, 1)
        self._worker = _WorkerProcess(build, self._threads)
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
            if number >= _LEAST_CHUNKS:
                for job in jobs:
                    job.future = job.future or self._pool.submit(self._worker.ask, job.notes)
            if len(jobs) > 2 * self._processes:
                return

    def _finish_first(self, jobs: deque[_Job], code: Callable[[_Chunk], _Chunk]) -> _Chunk:
        first = jobs[0]
        if first.future is None:
            return code(jobs.popleft().notes)
        # Meanwhile, this process takes the chunks that no other has begun.
        for job in jobs:
            if not first.future.done() and job.future and job.coded is None and job.future.cancel():
                with limited_threads(self._threads), _prompt_threads():
                    job.coded = code(job.notes)
        jobs.popleft()
        if first.coded is None and (reply := first.future.result()):
            with collector_paused():
                return list(pickle.loads(reply))
        return first.coded or code(first.notes)
