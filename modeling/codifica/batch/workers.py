"""Coding chunks of notes in order, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from codifica.batch.options import PipelineOptions
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.pipeline.pipeline import Pipeline, in_chunks
from codifica.runtime.threads import thread_count

_pipeline: Pipeline


def coded_chunks(
    options: PipelineOptions, pipeline: Pipeline, notes: Iterable[Document], workers: int
) -> Iterator[list[Document]]:
    if workers == 1:
        yield from (list(pipeline.annotate(chunk)) for chunk in in_chunks(notes))
        return
    arguments = options, max(thread_count() // workers, 1)
    # Not forked: the numeric libraries' threads do not survive a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start, arguments)
    waiting: deque[Future[list[Document]]] = deque()
    try:
        for chunk in in_chunks(notes):
            waiting.append(pool.submit(_code, chunk))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool:
        raise CodificaError("a worker died, perhaps for lack of memory; --resume goes on from here") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(options: PipelineOptions, threads: int) -> None:
    global _pipeline
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    _pipeline = options.build(threads=threads)


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _code(chunk: list[Document]) -> list[Document]:
    return list(_pipeline.annotate(chunk))
