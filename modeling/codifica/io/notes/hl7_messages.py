"""The messages in a file of HL7 version 2, and the text of their fields.

python-hl7 parses each message. The file is divided here, because that library stops at the first bad line and has one
character set for a file. Escapes are read here too: its own reader takes each `\\Xhh\\` byte for a character, drops
what follows a lone backslash, and logs the field.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.files import BOM, decode, detect_encoding
from codifica.io.reading import Reading

#: The most separators in one message. Each one becomes an object in memory.
MAX_SEPARATORS = 500_000
#: The start of a message, a batch or a file, which declares the field separator and the other delimiters.
_HEADER = rb"(?:MSH|BHS|FHS)(?P<separator>[^\w\s])(?:(?!(?P=separator))[^\w\s]){2,5}(?:amp;)?(?P=separator)"
_MLLP_START, _MLLP_END = b"\x0b", b"\x1c"
#: A header may follow a log's prefix, or the last field of a file that another was joined to.
_BOUNDARY = re.compile(rb"(?P<line_end>\r\r\n|\r\n?|\n)|(?P<frame>[\x0b\x1c])|(?=" + _HEADER + rb")")
#: A line that has a time of day to the second, or that starts like a comment or a ruler.
_LOG_LINE = re.compile(rb"\d\d:\d\d:\d\d|^\s*(?:[#\[]|[-=*_]{3})")
#: The field of each segment that holds prose, in which senders leave line breaks unescaped.
_PROSE_FIELDS = {b"OBX": 5, b"NTE": 3, b"OBR": 13}
_OBSERVATION_STATUS = 11
_CHARACTER_SET = 18
_ESCAPE = (
    r"(?P<hex>(?:{e}X(?:[0-9A-Fa-f]{{2}})+{e})+)"
    r"|{e}(?:(?P<delimiter>[FSTRE])|\.(?P<command>(?i:br|sp|ce|sk|in|ti|fi|nf)) ?[-+]?\d*"
    r"|[HN]|[CM][0-9A-F]{{4,6}}|Z\w+){e}"
)
_FORMATTING = {"br": "\n", "sp": "\n", "ce": "\n", "sk": " "}


def is_hl7(head: bytes) -> bool:
    """Return whether a file's first bytes hold the start of a message or a batch."""
    # Without its zero bytes, a header in UTF-16 is one in ASCII.
    return re.search(rb'(?<![\w"])' + _HEADER, head.replace(b"\0", b"")) is not None


@dataclass
class Segment:
    """A segment, whose fields are given by their numbers in the standard. A field that is not there is empty."""

    parsed: Any
    #: The encodings to try in turn on bytes that are escaped as hexadecimal.
    encodings: list[str]

    @property
    def name(self) -> str:
        return str(self.parsed[0])

    def lines(self, number: int) -> list[str]:
        """Return each repetition of a field of prose, in which other delimiters are ordinary characters."""
        return [self._unescape(str(repetition)) for repetition in self._repetitions(number)]

    def repetitions(self, number: int) -> list[list[list[str]]]:
        """Return each repetition of a field as its components, and each component as its subcomponents."""
        return [
            [[self._unescape(part).strip() for part in _children(component)] for component in _children(repetition)]
            for repetition in self._repetitions(number)
        ]

    def value(self, number: int, component: int = 1) -> str:
        """Return the first subcomponent of one component in a field's first repetition."""
        return component_of(next(iter(self.repetitions(number)), []), component)

    def _repetitions(self, number: int) -> list[Any]:
        return _children(self.parsed[number]) if number < len(self.parsed) else []

    def _unescape(self, text: str) -> str:
        if text == '""':
            return ""
        escape = self.parsed.esc
        return re.sub(_ESCAPE.format(e=re.escape(escape)), self._meaning, text) if escape in text else text

    def _meaning(self, escape: re.Match[str]) -> str:
        if escape["delimiter"]:
            delimiters: str = self.parsed.separators[1:] + self.parsed.esc
            return delimiters["FRSTE".index(escape["delimiter"])]
        if not escape["hex"]:
            return _FORMATTING.get((escape["command"] or "").lower(), "")
        # The bytes of one character may be in successive escapes. Some senders put a zero byte before each.
        data = bytes.fromhex(escape["hex"].replace(self.parsed.esc, "").replace("X", "")).replace(b"\0", b"")
        return re.sub(r"\r\n?", "\n", _first_decoding(data, self.encodings))


def component_of(repetition: list[list[str]], number: int) -> str:
    """Return the first subcomponent of a repetition's component, counting from 1."""
    return next(iter(repetition[number - 1]), "") if number <= len(repetition) else ""


def _children(node: Any) -> list[Any]:
    """Return the parts of a node in python-hl7's tree, which has a string in place of a node with one part."""
    return [node] if isinstance(node, str) else list(node)


def _first_decoding(data: bytes, encodings: list[str]) -> str:
    for encoding in encodings:
        with suppress(UnicodeError, LookupError):
            return data.decode(encoding)
    return data.decode("cp1252", "replace")


@dataclass
class _Block:
    """The lines from a header to the next header, trailer or end of a frame."""

    first_line: int
    lines: list[bytes] = field(default_factory=list)
    #: Whether a line ending or the end of a frame follows the last line.
    is_terminated: bool = False


def read_messages(data: bytes, place: str, reading: Reading) -> Iterator[tuple[str, list[Segment]]]:
    """Yield the place and the segments of each message. One that is damaged is refused, and the reading goes on."""
    is_wide = b"\0" in data[:8]
    if is_wide:
        data = decode(data, place, reading.encoding).encode(errors="replace")
    data = data.replace(BOM.encode(), b"").rstrip(b"\0\x1a")
    given = [reading.encoding] if reading.encoding and not is_wide else []
    detected = [] if given else _legacy_encoding(data, place)
    sends_status = False
    for block in _blocks(data, place, reading):
        message_place = f"{place}:{block.first_line}"
        with reading.refusing():
            lines = _segment_lines(block, message_place, reading)
            has_status = [line.count(line[3:4]) >= _OBSERVATION_STATUS for line in lines if line.startswith(b"OBX")]
            sends_status = sends_status or any(has_status)
            # Files often lack their last line ending, so only a missing status shows that a result was cut.
            if not block.is_terminated and lines[-1].startswith(b"OBX") and sends_status and not has_status[-1]:
                raise CodificaError(f"{message_place}: the HL7 message is cut short in a result")
            yield message_place, _parse(lines, given, detected, message_place)


def _legacy_encoding(data: bytes, place: str) -> list[str]:
    """Return the encoding of the lines that are not in UTF-8, if there are any and it can be told."""
    lines = [line for line in data.splitlines() if line.decode(errors="ignore").encode() != line]
    with suppress(CodificaError):
        return [detect_encoding(b"\n".join(lines), place)] if lines else []
    return []


def _lines(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each line's number, its bytes, and the line ending or frame character after it, if there is one."""
    number, start = 1, 0
    for boundary in _BOUNDARY.finditer(data):
        yield number, data[start : boundary.start()], boundary[0]
        number, start = number + bool(boundary["line_end"]), boundary.end()
    yield number, data[start:], b""


def _blocks(data: bytes, place: str, reading: Reading) -> list[_Block]:
    """Divide a file into its messages, and check them against the trailers of any batches."""
    blocks: list[_Block] = []
    current = None
    batch_start, open_envelopes = 0, set()
    for number, line, ending in _lines(data):
        line = line.lstrip() if _is_segment(line.lstrip()) else line
        name = line[:3] if _is_segment(line) or line.strip() in (b"BTS", b"FTS") else None
        if name in (b"FHS", b"BHS"):
            current, batch_start = None, len(blocks)
            open_envelopes.add(line[:1])
        elif name in (b"FTS", b"BTS"):
            count, found = re.match(rb"\d{0,9}", line[4:]), len(blocks) - batch_start
            if name == b"BTS" and count and count[0] and int(count[0]) != found:
                reading.remark(f"{place}:{number}", f"the batch should have {int(count[0])} messages, and has {found}")
            current, batch_start = None, len(blocks)
            open_envelopes.discard(line[:1])
        elif name == b"MSH" or (current is None and name in (b"PID", b"OBR", b"OBX")):
            blocks.append(current := _Block(number))
        elif current is None and line.strip():
            reading.remark(f"{place}:{number}", "lines outside the HL7 messages were passed over", logging.INFO)
        if current and line.strip():
            current.lines.append(line)
            current.is_terminated = ending not in (b"", _MLLP_START)
        if ending == _MLLP_END:
            current = None
    if open_envelopes:
        reading.remark(place, "the batch has no trailer (BTS or FTS), so the file may be cut short")
    return blocks


def _is_segment(line: bytes) -> bool:
    """Return whether a line starts with a segment's name and a character that can be a field separator."""
    return re.match(rb"[A-Z][A-Z0-9]{2}[|#!$%*@]|" + _HEADER, line) is not None


def _segment_lines(block: _Block, place: str, reading: Reading) -> list[bytes]:
    """Return a line for each segment, with its continuations, and without a log's lines after the message."""
    header, *rest = block.lines
    if not header.startswith(b"MSH") or not re.match(_HEADER, header):
        raise CodificaError(f"{place}: the HL7 message's header (MSH) is missing or damaged")
    separator = header[3:4]
    while rest and (separator not in rest[-1] and _LOG_LINE.search(rest[-1])):
        rest.pop()
        reading.remark(place, "lines outside the HL7 messages were passed over", logging.INFO)
    segments, field_number, has_stray_line = [[header]], 0, False
    for line in rest:
        name = segments[-1][0][:3]
        starts_segment = re.match(rb"[A-Z][A-Z0-9]{2}", line) and line[3:4] in (separator, b"")
        is_in_prose = field_number == _PROSE_FIELDS.get(name) or name.startswith(b"Z")
        is_damaged_segment = not (starts_segment or is_in_prose) and separator in line and not _LOG_LINE.search(line)
        if is_damaged_segment or (starts_segment and has_stray_line):
            # The line may be what is left of the diagnosis, or of another patient's PID.
            raise CodificaError(f"{place}: the HL7 message has a line that is no segment")
        if line.startswith(b"ADD" + separator):
            segments[-1].append(line[4:])
        elif starts_segment and (line[3:] or not is_in_prose):
            segments.append([line])
            field_number = 0
        elif is_in_prose:
            segments[-1].append(b"\n" + line)
        else:
            has_stray_line = True
            reading.remark(place, "a line that is no HL7 segment was passed over")
        field_number += segments[-1][-1].count(separator)
    return [b"".join(pieces) for pieces in segments]


def _parse(lines: list[bytes], given: list[str], detected: list[str], place: str) -> list[Segment]:
    """Decode and parse a message. `given` holds any `--encoding`, and `detected` any guess for the whole file."""
    import hl7

    data, separator = b"\r".join(lines), lines[0][3:4]
    fields = lines[0].split(separator)
    if sum(map(data.count, {*separator, *fields[1][:4], *b"\r"} - set(fields[1][2:3]))) > MAX_SEPARATORS:
        raise CodificaError(f"{place}: the HL7 message has more than {MAX_SEPARATORS:,} fields and components")
    part = re.search(rb"8859\D(\d\d?)", b"".join(fields[_CHARACTER_SET - 1 : _CHARACTER_SET]))
    # Senders that declare Latin-1 write Windows-1252.
    declared = [] if not part else ["cp1252" if part[1] == b"1" else f"iso8859_{int(part[1])}"]
    # Accents in a legacy set are next to never valid UTF-8, so valid UTF-8 overrules the declared set.
    encodings = [*given, "utf_8", *declared, *detected]
    text = decode(data, place, given[0]) if given else _first_decoding(data, encodings)
    try:
        message = hl7.parse(text)
    except Exception:  # the library raises nearly anything, and may quote the message
        raise CodificaError(f"{place}: the HL7 message cannot be parsed") from None
    if len(set(message.separators + message.esc)) <= len(message.separators):
        raise CodificaError(f"{place}: the HL7 message's header (MSH) gives one delimiter two meanings")
    return [Segment(segment, encodings) for segment in message]
