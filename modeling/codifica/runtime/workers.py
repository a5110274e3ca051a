"""Coding chunks of notes in further processes. Most of the work is Python's own, which threads cannot share."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from codifica.core.record import Document
from codifica.pipeline.pipeline import Pipeline, collector_paused
from codifica.runtime.threads import limited_threads, thread_count
from codifica.runtime.worker_process import WorkerProcess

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
