"""A cache for functions that are called for every word. It is several times faster than `functools.lru_cache`."""

from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MEMO_SIZE = 1 << 16


class _Memo(dict[_Key, _Value]):
    function: Callable[[_Key], _Value]

    def __missing__(self, key: _Key) -> _Value:
        if len(self) >= _MEMO_SIZE:
            self.clear()
        value = self[key] = self.function(key)
        return value


def memoized(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Cache a function of one argument. A hit is a plain look-up in a dict, and runs no Python code."""
    memo = _Memo[_Key, _Value]()
    memo.function = function
    return memo.__getitem__
