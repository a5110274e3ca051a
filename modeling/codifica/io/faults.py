"""Gathering all that is wrong with a corpus, so that one run shows what there is to mend."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from codifica.core.errors import CodificaError

_MOST_SHOWN, _MOST_OF_A_FILE = 100, 10
_AFTER_FILE = re.compile(r"(:\d+)?: ")


class CorpusError(CodificaError):
    """Its arguments are the faults, each a line that starts with its place."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        counts: Counter[str] = Counter()
        ranks = []
        for fault in self.args:
            counts[file := _AFTER_FILE.split(fault, maxsplit=1)[0]] += 1
            ranks.append(counts[file])
        # In a flood, one file that is wrong throughout must not hide the others.
        chosen = sorted(range(len(ranks)), key=lambda index: max(ranks[index], _MOST_OF_A_FILE))[:_MOST_SHOWN]
        lines = [f"{len(ranks):,} faults in {len(counts):,} file{'s' * (len(counts) > 1)}:"]
        lines += [self.args[index] for index in sorted(chosen)]
        lines += [f"and {len(ranks) - len(chosen):,} more"] * (len(ranks) > len(chosen))
        return "\n".join(lines)


class Faults:
    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        """An error ends only this block."""
        try:
            yield
        except CodificaError as error:
            self.found += error.args


@contextmanager
def gathering() -> Iterator[Faults]:
    """Ends in one error with all the faults that were noted, and any that cut the block short."""
    faults = Faults()
    with faults.noting():
        yield faults
    if faults.found:
        raise CorpusError(*dict.fromkeys(faults.found))
