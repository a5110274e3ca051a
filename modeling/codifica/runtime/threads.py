"""How many threads NumPy's matrix products use."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any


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
