"""Coding chunks of notes in order, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from codifica.batch.coder import Coder, Setup
from codifica.model.document import Document
from codifica.model.errors import CodificaError

_coder: Coder


def coded_chunks(coder: Coder, notes: Iterable[Document], workers: int) -> Iterator[list[Document]]:
    import torch

    from codifica.model.annotator import in_chunks

    if workers == 1:
        yield from map(coder.code, in_chunks(notes))
        return
    arguments = coder.setup, max(torch.get_num_threads() // workers, 1)
    # Not forked: torch's threads do not survive a fork.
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


def _start(setup: Setup, threads: int) -> None:
    global _coder
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    import torch

    torch.set_num_threads(threads)
    _coder = Coder(setup)


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _code(chunk: list[Document]) -> list[Document]:
    return _coder.code(chunk)
