"""What every reader shares: the settings for reading notes, and the ways to report what is wrong with an input."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.migrations import count_unreviewed_mentions
from codifica.core.record import UNFINISHED_STATES, Document
from codifica.io.files import decode, detect_encoding
from codifica.io.layout import ExpansionError
from codifica.io.markup import MARKUP, OMISSION_SIGNS, PICTURES, REPAIRS

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 2_000_000
#: The columns by which a table that codifica wrote is recognised.
RESULT_COLUMNS = frozenset({"model", "needs_review"})
NO_NOTES = "a table of results, without the notes' text; give the .jsonl records"
_MOST_FAULTS_SHOWN = 100


@dataclass
class Reading:
    """The settings with which a run reads its notes, and its count of refusals and remarks."""

    text_columns: Sequence[str] = ()
    id_column: str | None = None
    max_characters: int = MAX_CHARACTERS
    #: The encoding of every file, or None to detect each file's.
    encoding: str | None = None
    #: Convert markup to plain text, and mend wrongly decoded characters.
    repair: bool = True
    #: Add a row that has the id of the row above, or no id, to that row's note.
    join_rows: bool = False
    #: The columns that a registry's commands need, which are therefore never guessed to be the id.
    patient_column: str | None = None
    date_column: str | None = None
    #: A command that groups reports by patient never takes the patient's number for a report's id.
    needs_patients: bool = False
    #: Divide a file of several reports at their headers.
    splits_files: bool = True
    refused: int = 0
    #: How many reports were not passed on, because they are struck out or their file has a later version.
    replaced: int = 0
    _remarks: Counter[str] = field(default_factory=Counter)

    @property
    def max_bytes(self) -> int:
        """The largest file accepted as one note, markup and pictures included."""
        return 16 * self.max_characters + (1 << 20)

    @property
    def max_file_bytes(self) -> int:
        """The largest PDF, workbook or other file that is unpacked in memory."""
        return 8 * self.max_bytes

    @property
    def max_printout(self) -> int:
        """The most bytes of text, or characters of a PDF, in a file of many reports."""
        return 4 * self.max_bytes

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        """Return a note that has been read. A subclass may take more from its `row`, which is empty for a file."""
        return note

    def refuse(self, error: CodificaError) -> None:
        """Log and count an input that cannot be read."""
        self.refused += 1
        logger.error("%s", error)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Refuse the input if the block raises a `CodificaError`, and go on after the block."""
        try:
            yield
        except CodificaError as error:
            self.refuse(error)

    def remark(self, place: object, message: str, level: int = logging.WARNING) -> None:
        """Log a message the first time that it comes, and count its repeats for `sum_up`."""
        self._remarks[message] += 1
        if self._remarks[message] == 1:
            logger.log(level, "%s: %s", place, message)

    def sum_up(self) -> None:
        """Log how often each repeated remark came."""
        for message, count in self._remarks.items():
            if count > 1:
                logger.info(f"{count:,} times in all: {message}")
        self._remarks.clear()

    def decode(self, data: bytes, place: object) -> str:
        """Return a file's text, with a remark if a legacy encoding had to be guessed."""
        encoding = self.encoding or detect_encoding(data, place)
        if not self.encoding and not encoding.startswith("utf"):
            self.remark(place, f"read as {encoding}; if its accents come out wrong, give --encoding", logging.INFO)
        return decode(data, place, encoding)

    def too_long(self, place: object) -> CodificaError:
        return CodificaError(f"{place}: longer than {self.max_characters:,} characters; raise --max-characters")

    def check_text(self, text: str, place: object) -> None:
        """Refuse a note that is too long, and warn of characters that were lost in decoding."""
        if len(text) > self.max_characters:
            raise self.too_long(place)
        # Memory grows with the words, and each punctuation mark is one. Prose has one in five or six characters.
        most_words = max(self.max_characters, MAX_CHARACTERS) // 4
        if len(text) > most_words and any(islice(re.finditer(r"[^\W\d_]+|\d+|\S", text), most_words, None)):
            raise CodificaError(f"{place}: more than {most_words:,} words and signs; raise --max-characters")
        if "\ufffd" in text:
            self.remark(place, "some characters are lost (U+FFFD); if the file still has them, give --encoding")

    def repaired(self, text: str, place: object) -> str:
        """Return a note as plain text, with remarks on what was converted and what was left out."""
        if not self.repair:
            return text
        for kind, repair in REPAIRS.items():
            try:
                plain = repair(text)
            except ExpansionError as error:
                raise CodificaError(f"{place}: {error}") from None
            except Exception as error:  # the parsers raise nearly anything, and may quote the note
                remedy = "--no-repair reads it as it is"
                raise CodificaError(f"{place}: its {kind} cannot be converted; {remedy}") from error
            if plain != text:
                self.remark(place, f"converted {kind}; offsets refer to the record's text", logging.INFO)
            if plain != text and kind in MARKUP:
                if OMISSION_SIGNS[PICTURES].search(text) and not plain.strip():
                    raise CodificaError(f"{place}: it has a picture and no text; run OCR on it first")
                for message, sign in OMISSION_SIGNS.items():
                    if sign.search(text):
                        self.remark(place, message)
            text = plain
        return text


@dataclass
class SilentReading(Reading):
    """A reading that stores its messages instead of logging them, so that a cluster's node can send them back."""

    errors: list[str] = field(default_factory=list)
    remarks: list[tuple[str, str, int]] = field(default_factory=list)

    def refuse(self, error: CodificaError) -> None:
        self.errors.append(str(error))

    def remark(self, place: object, message: str, level: int = logging.WARNING) -> None:
        self.remarks.append((str(place), message, level))


class WrongTable(Exception):
    """A fault that every row of a table would have. It ends the reading, whereas a `CodificaError` refuses one row."""


class CorpusError(CodificaError):
    """All that is wrong with a corpus. Each argument is one fault, and starts with the fault's place."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        lines = [f"{len(self.args):,} faults:", *self.args[:_MOST_FAULTS_SHOWN]]
        if hidden := self.args[_MOST_FAULTS_SHOWN:]:
            lines.append(f"and {len(hidden):,} more")
        return "\n".join(lines)


class Faults(list[str]):
    """The faults found so far in a corpus, gathered so that one run shows all that there is to mend."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Note a `CodificaError` that the block raises, and go on after the block."""
        try:
            yield
        except CodificaError as error:
            self.extend(error.args)


@contextmanager
def gathering() -> Iterator[Faults]:
    """Raise one `CorpusError` after the block, with the faults that were noted and any that cut the block short."""
    faults = Faults()
    with faults.noting():
        yield faults
    if faults:
        raise CorpusError(*dict.fromkeys(faults))


def json_safe(value: Any) -> Any:
    """Return any cell's value as one that JSON in UTF-8, and so a record, can hold."""
    if isinstance(value, dict):
        return {json_safe(str(key)): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str):
        # A cut-off export may leave half of an emoji.
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        try:
            return decode(value, "")
        except CodificaError:
            return value.hex()
    return value if value is None or isinstance(value, int | float) else str(value)


def finished_notes(documents: Iterable[Document], source: object) -> list[Document]:
    """Leave out a review's notes that are not marked done, whose mentions are the model's and may be incomplete."""
    given = list(documents)
    kept = [document for document in given if document.review not in UNFINISHED_STATES]
    report_unfinished(len(given) - len(kept), len(kept), source)
    if unreviewed := count_unreviewed_mentions(kept):
        remedy = "to leave them out, open the file with `codifica review` and export it"
        logger.warning(f"{source}: {unreviewed:,} mentions that no one reviewed count as gold; {remedy}")
    return kept


def report_unfinished(left_out: int, kept: int, source: object) -> None:
    """Log how many of a review's notes were left out, and refuse the review if none is left."""
    if left_out and not kept:
        raise CodificaError(f"{source}: no note of this review is marked done, so none counts as labelled")
    if left_out:
        logger.info(f"{source}: using the {kept:,} notes that are marked done, and not the other {left_out:,}")
