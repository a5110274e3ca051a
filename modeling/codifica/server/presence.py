"""Which coder has which note or patient open. This only warns: revisions keep one coder from overwriting another."""

import time
from typing import Annotated

from pydantic import BaseModel, StringConstraints

#: A tab in the background may report only once a minute.
_PRESENCE_SECONDS = 75
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Visit(BaseModel):
    """A browser's tab, and the coder who works in it."""

    tab: Name
    coder: Name


class Presence:
    """What each tab has open: a note, whose key is a number, or a patient, whose key is a string."""

    def __init__(self) -> None:
        self._tabs: dict[str, tuple[int | str, str, float]] = {}

    def enter(self, key: int | str, visit: Visit) -> None:
        self._tabs[visit.tab] = key, visit.coder, time.monotonic() + _PRESENCE_SECONDS

    def leave(self, visit: Visit) -> None:
        self._tabs.pop(visit.tab, None)

    def other_coders(self, key: int | str, tab: str) -> list[str]:
        """Return the coders who have a note or a patient open in a tab other than this one."""
        visits = [visit for other_tab, visit in self._tabs.copy().items() if other_tab != tab]
        return sorted({coder for open_key, coder, expiry in visits if open_key == key and expiry > time.monotonic()})
