"""Every spelling of a date or a time that is read with no flag, and what the values of --date-format mean.

A cell is a date, then perhaps a time of day, then perhaps a zone. `CELL` finds the three, and each is read by its own
list. The patterns mean the same to Python's `re` and to Arrow, and the formats are those of `strptime`. This module
imports no library, so whatever reads a single row can share it with the readers of files.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from dist_cs.read.names import fold

_YEARS = ("%y", "%Y")  # in this order, since %Y would take 24 for the year 24
_MONTHS = ("%b", "%B")

ISO = "%Y-%m-%d"
DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in _YEARS]
MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in _YEARS]
UNAMBIGUOUS = [
    *(f"%d{mark}{month}{mark}{year}" for mark in " -" for month in _MONTHS for year in _YEARS),
    *(f"{month} %d{comma} %Y" for month in _MONTHS for comma in (",", "")),
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
]
YEAR_FIRST = [f"%y{mark}%m{mark}%d" for mark in "/.-"]  # never taken unasked: a column that may be so is refused
TIMES_OF_DAY = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p"]
END_OF_DAY = ["24:00", "24:00:00"]
NO_DATE = ["", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "0 days"]  # as programs write a time alone
UNIX = {"unix-s": 1.0, "unix-ms": 1e3, "unix-us": 1e6, "unix-ns": 1e9}  # ticks in a second

_UTC = "(?i:Z|UTC|GMT)"
_NAME = r"[A-Za-z]{2}[A-Za-z0-9_/+-]*"  # an IANA zone, or letters such as BST
_ZONE = rf"{_UTC}?[-+]\d\d?(?::?\d\d){{0,2}}(?: [A-Z]{{2,5}}|\[{_NAME}\])?|{_UTC}|{_NAME}"
LETTERS = re.compile("[A-Za-z]{2,5}")
CELL = (
    r"^(?P<date>.*?)(?:(?:^|,? +|T)(?P<clock>\d\d?:\d\d?(?::\d\d?)?)(?:[.,](?P<fraction>\d*))?"
    rf"[ {chr(0x202F)}]?(?P<half>[AaPp][Mm]\b)? *(?P<zone>{_ZONE})?)?$"
)

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
#: Cells that are meant as dates, whether or not they can be read.
SHAPE = (
    rf"^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(,?[ T]+\d\d?:\d\d.*)?$"
)
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d$"

_OFFSET = re.compile(rf"{_UTC}?([-+])(\d\d?)(?::?([0-5]\d))?(?::?([0-5]\d))?(?:[ \[].*)?")
_ZONE_FIELD = re.compile(r" *(?:%z *%Z|%[zZ]|(?<!%)(?:Z|UTC|GMT)$)")
_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%j": 3, "%H": 2, "%M": 2, "%S": 2, "%g": 3, "%f": 6}


def offset_of(zone: str) -> int | None:
    """Return the seconds by which a cell's zone is ahead of UTC, if it says so itself. Letters such as BST do not."""
    if re.fullmatch(_UTC, zone):
        return 0
    if (found := _OFFSET.fullmatch(zone)) is None or int(found[2]) > 23:
        return None
    return int(f"{found[1]}1") * (3_600 * int(found[2]) + 60 * int(found[3] or 0) + int(found[4] or 0))


def column_and_format(option: str) -> tuple[str, str]:
    """Split a value of --date-format. The column is empty if the format is for all."""
    column = option.partition("%")[0].rpartition("=")[0]
    return column, option[len(column) + 1 :] if column else option


def formats_for(column: str, options: Sequence[str]) -> list[str]:
    """Return the formats that --date-format gives for this column by name, or for all if the name is empty."""
    return [format for name, format in map(column_and_format, options) if fold(name) == fold(column)]


def date_and_clock(format: str) -> tuple[str, str]:
    """Split a format where its time of day starts. Either part may be empty."""
    found = re.search(r"[ T]*(%[-]?[HIcXT].*)", format)
    return (format[: found.start()], found[1]) if found else (format, "")


def without_zone(format: str) -> tuple[str, str]:
    """Return a format less its zone, and the pattern that cuts a cell into its `head`, its `zone` and its `tail`.

    The zone is never left to `strptime`, which would guess what letters mean.
    """
    before, *after = _ZONE_FIELD.split(format, maxsplit=1)
    words = len("".join(after).split())
    pattern = rf"^(?P<head>.*?\d(?: ?[AaPp][Mm]\b)?) *(?P<zone>{_ZONE})(?P<tail>(?: +\S+){{{words}}})$"
    return "".join([before, *after]), pattern


def width_in_digits(format: str) -> int | None:
    """Return how many digits a format writes, if it writes nothing else."""
    fields = re.findall("%?.", format)
    return sum(_WIDTHS[field] for field in fields) if all(field in _WIDTHS for field in fields) else None
