"""The reports in a file of HL7 version 2 results, each as its latest version has it."""

import base64
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import temporary_space
from codifica.io.notes.hl7_messages import is_hl7, read_messages
from codifica.io.notes.hl7_orders import CANCELLED, PRELIMINARY, Observation, read_orders
from codifica.io.notes.hl7_versions import Report, Version, latest_reports
from codifica.io.notes.pdf import read_pdf
from codifica.io.reading import Reading, SilentReading

__all__ = ["is_hl7", "read_hl7"]

_LONGEST_FIELD_VALUE = 30
_SEE_ATTACHMENT = re.compile(r"(?i).{0,30}\b(?:adjunt[oa]?|pdf)\b.{0,30}")


def read_hl7(data: bytes, name: str, place: str, reading: Reading) -> Iterator[Document]:
    """Yield each report once, and count its other versions in `reading.replaced`. A cancelled report has no text."""
    for count, report in enumerate(latest_reports(_versions(data, place, reading), reading), 1):
        with reading.refusing():
            text = "" if report.status == CANCELLED else _text(report, reading)
            reading.check_text(text, report.place)
            if text or report.status == CANCELLED:
                yield Document(report.number or f"{name}-{count}", text, columns=_columns(report))
            elif report.status == PRELIMINARY:
                reading.remark(report.place, "an HL7 order that has no result yet was passed over")
            else:
                raise CodificaError(f"{report.place}: the HL7 result has no text")


def _versions(data: bytes, place: str, reading: Reading) -> Iterator[Version]:
    """Yield what each result message says of each report, in the order of the file."""
    for message_place, segments in read_messages(data, place, reading):
        header = segments[0]
        message_type = header.value(9).upper()[:3]
        with reading.refusing():
            if not re.fullmatch(r"[A-Z][A-Z0-9]{2}", message_type):
                raise CodificaError(f"{message_place}: the HL7 message has no type (MSH-9)")
            if message_type != "ORU":
                reading.remark(message_place, f"an HL7 message of type {message_type}, not ORU, was passed over")
                continue
            by_report = defaultdict(list)
            for order in read_orders(segments, message_place):
                by_report[order.number, *order.patient.items()].append(order)
            sender = header.value(3).upper(), header.value(4).upper()
            yield from (Version(message_place, sender, orders) for orders in by_report.values())


def _columns(report: Report) -> dict[str, str]:
    codes = (code for order in report.orders for result in order.observations for code in result.codes)
    columns = {
        **report.patient,
        "report_number": report.number,
        **report.dates,
        "specimen": _distinct("; ", (order.specimen for order in report.orders)),
        "laboratory_codes": _distinct(" ", codes),
        "status": report.status,
    }
    return {name: cell for name, cell in columns.items() if cell}


def _distinct(separator: str, texts: Iterable[str]) -> str:
    return separator.join(dict.fromkeys(filter(None, texts)))


def _text(report: Report, reading: Reading) -> str:
    """Return each order's specimen, clinical data and results under their headings, or "" if it has no result."""
    results = [result for order in report.orders for result in order.observations if result.text.strip()]
    texts = _texts_to_read(results, report.place, reading)
    if not texts:
        return ""
    only_comments = all(result.section == "comment" for result in texts)
    blocks, stated = [], {""}
    for order in report.orders:
        for heading, text in ("MUESTRA", order.specimen), ("DATOS CLÍNICOS", order.clinical_data):
            if text not in stated:
                blocks.append(f"{heading}: {text}")
                stated.add(text)
        shown = (result for result in order.observations if result in texts or not result.text.strip())
        for heading, group in groupby(shown, lambda result: result.heading):
            lines = (texts.get(result, "") for result in group if result.form != "withdrawn")
            text = reading.repaired("\n".join(lines), report.place).strip()
            if text and heading and not only_comments:
                # A measure or a marker stays on the line of its name, as in "KI-67: 30 %".
                is_field = "\n" not in text and len(text) <= _LONGEST_FIELD_VALUE
                text = f"{heading}: {text}" if is_field else f"{heading}:\n{text}"
            blocks.append(text)
    return "\n\n".join(filter(None, blocks))


def _texts_to_read(results: list[Observation], place: str, reading: Reading) -> dict[Observation, str]:
    """Return the results in prose and, unless they give a diagnosis, the attachments or else the codes' descriptions.

    An attachment repeats the prose, and a code is a second opinion only if its description was not read.
    """
    texts = {result: result.text for result in results if result.form == "text"}
    prose = [result for result in texts if not _SEE_ATTACHMENT.fullmatch(result.text)]
    attachments = [result for result in results if result.form == "attachment"]
    has_diagnosis = any(result.is_diagnosis for result in prose)
    attached = {} if has_diagnosis else {result: _attached_text(result, place, reading) for result in attachments}
    if any(attached.values()):
        texts |= attached
    elif not has_diagnosis:
        if attachments and not any(result.may_diagnose for result in prose):
            remedy = "ask the laboratory for its text, or give the document as a file"
            raise CodificaError(f"{place}: the HL7 result is an attached document that cannot be read; {remedy}")
        texts |= {result: result.text for result in results if result.form == "code"}
    if not all(attached.get(result) for result in attachments):
        reading.remark(place, "a document that is attached to an HL7 result's text was not read")
    return texts


def _attached_text(result: Observation, place: str, reading: Reading) -> str:
    """Return the text of an attached document, or "" if it cannot be read."""
    encoding, _, payload = result.text.partition(":")
    if encoding == "a":
        return payload
    with temporary_space() as space, suppress(ValueError):
        data = bytes.fromhex(payload) if encoding == "hex" else base64.b64decode(payload)
        is_pdf = data.startswith(b"%PDF")
        return (_pdf_text(data, space, place, reading) if is_pdf else reading.decode(data, place)).strip()
    return ""


def _pdf_text(data: bytes, space: str, place: str, reading: Reading) -> str:
    """Return the text of an attached PDF, or "" if any page is a scan."""
    silent = SilentReading(max_characters=reading.max_characters)
    with tempfile.TemporaryDirectory(dir=space) as folder:
        (path := Path(folder, "attached.pdf")).write_bytes(data)
        pages = list(read_pdf(path, silent))
    for _, message, level in silent.remarks:
        reading.remark(place, message, level)
    return "\n".join(page.text for page in pages) if all(page.origin == "text" for page in pages) else ""
