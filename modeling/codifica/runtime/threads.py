"""Running NumPy work side by side. NumPy's own threads share only the matrix products, under half of an LSTM's time."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_BLAS_LIMIT = threading.Lock()


@cache
def _blas() -> Any:
    # Inside `try`, so that a checkpoint's copy of this code runs without it, on NumPy's own threads.
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """How many threads NumPy may use, which follows `OMP_NUM_THREADS` and `limit_threads`."""
    return max((library["num_threads"] for library in _blas().info()), default=1) if _blas() else 1


def limit_threads(count: int) -> None:
    _blas().limit(limits=count)


@contextmanager
def parallel_map() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over as many threads as NumPy may use. Meanwhile, NumPy starts none of its own."""
    # A second caller meanwhile finds a count of 1, and leaves the limit alone.
    with ExitStack() as stack:
        with _BLAS_LIMIT:
            if (count := thread_count()) > 1:
                stack.enter_context(_blas().limit(limits=1))
        yield map if count == 1 else stack.enter_context(ThreadPoolExecutor(count)).map
