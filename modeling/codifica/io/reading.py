"""How notes are to be read, and where refusals, faults and remarks go."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.migrations import count_unreviewed_mentions
from codifica.core.record import UNFINISHED_STATES, Document
from codifica.io.files import decode, encoding_of
from codifica.io.markup import LEFT_OUT, PICTURES, REPAIRS

# MERGED How notes are to be read, and where refusals and remarks go.

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 2_000_000
RESULT_COLUMNS = frozenset({"model", "needs_review"})
NO_NOTES = "a table of results, without the notes' text; give the .jsonl records"


class WrongTable(Exception):
    """Ends the reading, where a `CodificaError` refuses one row: it would be true of every row."""


def check_is_no_result(row: Mapping[str, Any], place: object) -> None:
    """A table of mentions or tumours quotes sentences, which would be taken for the notes."""
    if row.keys() >= RESULT_COLUMNS and not isinstance(row.get("mentions"), list):
        raise WrongTable(f"{place}: {NO_NOTES}")


@dataclass
class Reading:
    text_columns: Sequence[str] = ()
    id_column: str | None = None
    max_characters: int = MAX_CHARACTERS
    #: None has it detected.
    encoding: str | None = None
    #: Whether markup and wrongly decoded characters are mended.
    repair: bool = True
    #: Whether a row with the id of the row above, or with none, goes on with that note.
    join_rows: bool = False
    refused: int = 0
    _remarks: Counter[str] = field(default_factory=Counter)

    @property
    def max_bytes(self) -> int:
        """Of a note with its markup and its pictures."""
        return 16 * self.max_characters + (1 << 20)

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """Those that are never guessed to be the id."""
        return ()

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        """The last step in reading a table's row, for a subclass that wants more of it."""
        return note

    def refuse(self, error: CodificaError) -> None:
        self.refused += 1
        logger.error("%s", error)

    def remark(self, place: object, message: str, level: int = logging.WARNING) -> None:
        """Said the first time. `sum_up` says how often it came."""
        self._remarks[message] += 1
        if self._remarks[message] == 1:
            logger.log(level, "%s: %s", place, message)

    def sum_up(self) -> None:
        for message, count in self._remarks.items():
            if count > 1:
                logger.info(f"{count:,} times in all: {message}")
        self._remarks.clear()

    def encoding_of(self, data: bytes, place: object) -> str:
        encoding = self.encoding or encoding_of(data, place)
        if not self.encoding and not encoding.startswith("utf"):
            self.remark(place, f"read as {encoding}; if its accents come out wrong, give --encoding", logging.INFO)
        return encoding

    def too_long(self, place: object) -> CodificaError:
        return CodificaError(f"{place}: longer than {self.max_characters:,} characters; raise --max-characters")

    def checked(self, text: str, place: object) -> str:
        if len(text) > self.max_characters:
            raise self.too_long(place)
        # Memory grows with the words, and each punctuation mark is one. Prose has one in five or six characters.
        most_words = max(self.max_characters, MAX_CHARACTERS) // 4
        if len(text) > most_words and any(islice(re.finditer(r"[^\W\d_]+|\d+|\S", text), most_words, None)):
            raise CodificaError(f"{place}: more than {most_words:,} words and signs; raise --max-characters")
        if "\ufffd" in text:
            self.remark(place, "some characters are lost (U+FFFD); if the file still has them, give --encoding")
        return text

    def plain(self, text: str, place: object) -> str:
        """Without its markup."""
        for kind, repair in REPAIRS.items() if self.repair else ():
            if not (is_markup := kind in ("RTF", "HTML")) and len(text) > self.max_characters:
                break
            try:
                repaired = repair(text)
            except Exception as error:  # the parsers raise nearly anything, and may quote the note
                raise CodificaError(
                    f"{place}: its {kind} cannot be converted; --no-repair reads it as it is"
                ) from error
            if repaired != text:
                self.remark(place, f"converted {kind}; offsets refer to the record's text", logging.INFO)
                for message in (message for message, sign in LEFT_OUT.items() if is_markup and sign.search(text)):
                    if message == PICTURES and not repaired.strip():
                        raise CodificaError(f"{place}: it has a picture and no text; run OCR on it first")
                    self.remark(place, message)
            text = repaired
        return text


@dataclass
class SilentReading(Reading):
    """Keeps what it would have said: for a count, or for a cluster's node to send back."""

    errors: list[str] = field(default_factory=list)
    remarks: list[tuple[str, str, int]] = field(default_factory=list)

    @classmethod
    def like(cls, reading: Reading) -> "SilentReading":
        return cls(*(getattr(reading, its.name) for its in fields(Reading) if its.name not in ("refused", "_remarks")))

    def refuse(self, error: CodificaError) -> None:
        self.errors.append(str(error))

    def remark(self, place: object, message: str, level: int = logging.WARNING) -> None:
        self.remarks.append((str(place), message, level))


# MERGED Gathering all that is wrong with a corpus, so that one run shows what there is to mend.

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


# MERGED Making any cell's value fit a record.


def json_safe(value: Any) -> Any:
    """A value that JSON in UTF-8 can hold."""
    if isinstance(value, dict):
        return {json_safe(str(key)): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str):
        # Half of an emoji, as a cut-off export leaves it.
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        try:
            return decode(value, "")
        except CodificaError:
            return value.hex()
    return value if value is None or isinstance(value, int | float) else str(value)


# MERGED Which of a review's notes count as labelled.


def labelled(documents: Iterable[Document], source: object) -> list[Document]:
    """Without the notes that a coder has not marked done. Their mentions are the model's, and some may be missing."""
    given = list(documents)
    kept = [document for document in given if document.review not in UNFINISHED_STATES]
    report_unfinished(len(given) - len(kept), len(kept), source)
    if unreviewed := count_unreviewed_mentions(kept):
        remedy = "to leave them out, open the file with `codifica review` and export it"
        logger.warning(f"{source}: {unreviewed:,} mentions that no one reviewed count as gold; {remedy}")
    return kept


def report_unfinished(left_out: int, kept: int, source: object) -> None:
    if left_out and not kept:
        raise CodificaError(f"{source}: no note of this review is marked done, so none counts as labelled")
    if left_out:
        logger.info(f"{source}: using the {kept:,} notes that are marked done, and not the other {left_out:,}")
