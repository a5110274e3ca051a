"""Dates as people type them, day first, and the placeholders that stand for no date."""

import datetime
import re

from codifica.core.errors import CodificaError
from codifica.io.identifiers import NO_VALUE
from codifica.text.words import fold

#: The first three letters of each month in Spanish, English and Catalan.
_MONTHS = "ene jan gen|feb|mar|abr apr|may mai|jun|jul|ago aug|sep set|oct|nov|dic dec des"
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTHS.split("|"), 1) for name in names.split()}
_GAP = r"(?: del? | d['’]|[-/., ]+)"
_DAY, _MONTH = r"(?P<day>\d\d?)[o°]?", r"(?P<month>\d\d?|[a-z]{3,10})"
_TIME = r"(?:(?:t|,? |,? a las | - )\d\d?:\d\d.*)?\.?"
_FORMS = [
    re.compile(f"(?:[a-z]{{3,10}},? )?{form}{_TIME}")
    for form in (
        rf"(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>[a-z]{{3,10}}){_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
        r"(?P<day>\d\d?)(?P<month>[a-z]{3})(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\d{4}|\d{6})?",
        r"(?P<day>\d\d)(?P<month>\d\d)(?P<year>\d{4})",
    )
]
_FIRST_YEAR = 1900
_SERIAL = re.compile(r"([1-5]\d{4})(?:[.,]\d+)?")
#: A date whose order only its column can tell.
NUMERIC_DATE = re.compile(r"\s*(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)(?!\d)")
#: The pattern of a date inside a line, for a search that ignores case.
DATE_IN_TEXT = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d? ?[-/.] ?\d\d? ?[-/.] ?(?:\d{4}|\d\d)"
    rf"|\d\d?[º°]?(?: de | d['’]|[-/. ]?)(?:{'|'.join(_MONTH_NUMBERS)})[^\W\d]*(?: del? |[-/., ]*)(?:\d{{4}}|\d\d)"
    rf"|(?:{'|'.join(_MONTH_NUMBERS)})[^\W\d]* \d\d?(?:,| del?)? \d{{4}})(?!\d)"
)
#: Zeros, nines, and the first day of Excel, Access, SQL Server, .NET and Unix, in any order of their numbers.
_PLACEHOLDER = re.compile(
    r"(?:[09\W]+|.*(?<!\d)(?:1899|190[01]|1753|1800|000[01]|9999|2999|2099|3000|4000|4712)(?!\d).*"
    r"|(?:1899|1900|0001|9999)\d{4}|\d{4}(?:1899|1900|9999)|0?[01]\W0?1\W00|0?1\W0?1\W1970|1970\W?01\W?01"
    r"|dd\Wmm\Wa+|s\W?[fd]\W?|(?:sin|no|desconoc|pendiente)\D*)"
)
_ONLY_TIME = re.compile(r"[ t]+\d\d?:\d\d.*")


def is_placeholder_date(cell: object) -> bool:
    """Return whether a cell is empty, or has what a database or a clerk writes where there is no date."""
    text = _ONLY_TIME.sub("", fold(str("" if cell is None else cell))).strip()
    return bool(NO_VALUE.fullmatch(text) or _PLACEHOLDER.fullmatch(text)) and not re.fullmatch(
        r"0?9\W0?9\W[09]{2}", text
    )


def read_date(cell: object) -> datetime.date:
    """Return the past date in a cell. An error never quotes the cell, which may be a patient's."""
    text = " ".join(fold(str("" if cell is None else cell)).split())
    if is_placeholder_date(text):
        raise CodificaError("the date is empty, or a placeholder")
    # Excel counts days from the end of 1899. Five digits may also be a date such as 3-04-21 that has lost its signs.
    if (serial := _SERIAL.fullmatch(text)) and not 1 <= int(text[1:3]) <= 12:
        text = str(datetime.date(1899, 12, 30) + datetime.timedelta(int(serial[1])))
    matches = [match for form in _FORMS if (match := form.fullmatch(text))]
    dates = {date for match in matches if (date := _past_date(**match.groupdict()))}
    if len(dates) == 1:
        return dates.pop()
    if dates or re.fullmatch(rf"\d{{4,6}}|{_MONTH}{_GAP}\d{{4}}|\d{{4}}{_GAP}\d\d?", text):
        raise CodificaError("the date is ambiguous; write its day, month and year, as in 31/12/2024")
    cause = "is no past day of the calendar, read day first" if matches else "cannot be read"
    raise CodificaError(f"the date {cause}; write it as 31/12/2024 or 2024-12-31")


def _past_date(year: str, month: str, day: str) -> datetime.date | None:
    today, number = datetime.date.today(), int(year)
    if len(year) == 2:
        number += 2000 if 2000 + number <= today.year else 1900
    try:
        date = datetime.date(number, int(month) if month.isdigit() else _MONTH_NUMBERS.get(month[:3], 0), int(day))
    except ValueError:
        return None
    return date if number >= _FIRST_YEAR and date <= today + datetime.timedelta(1) else None
