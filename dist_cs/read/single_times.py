"""Read one time as a file's cell is read, by the lists of read/spellings.py, but without Arrow or DuckDB."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any, cast

import numpy as np

from dist_cs.read import spellings, zones
from dist_cs.read.dates import YEAR_1, YEAR_10000
from dist_cs.read.options import NO_ZONE, Schema, is_zone
from dist_cs.read.single_cells import number, plain
from dist_cs.read.values import NUMBER_GAPS
from dist_cs.read.zones import DAY, EPOCH

Local = tuple[float, str]
"""Seconds since 1970 on the writer's clock, and the zone as it is written, which may be ""."""

_CLOCK = r"[ T]\d\d:\d\d:\d\d(?:\.\d{1,6}0{0,3})?"
_ISO = re.compile(rf"(\d{{4}}-\d\d-\d\d{_CLOCK})(Z|[+-][01]\d:[0-5]\d|)", re.ASCII)
_PLAIN = re.compile(rf"(?:[12]\d{{3}}-\d\d-\d\d{_CLOCK}Z?\n)++", re.ASCII)
_CELL, _SHAPE = re.compile(spellings.CELL, re.ASCII), re.compile(spellings.SHAPE, re.ASCII)
_DIGITS = re.compile(r"-?\d+(\.\d*)?", re.ASCII)
_IN_PYTHON = {"%-": "%", "%g": "%f", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%h": "%b", "%x": "%Y-%m-%d"}
_LONGEST = 100  # characters


@dataclass(frozen=True)
class DateReader:
    """How one column of a fit held dates. Its methods raise a ValueError whose text follows the value."""

    schema: Schema
    formats: Sequence[str]
    order: str | None  # of day and month, as in `Written`
    basis: str | None  # as in read/zoning.py
    loose_dates: bool = False  # as in `Zoning`, and so is the next
    fold: int = 0

    def __call__(self, value: Any) -> float | None:
        """Return seconds since 1970, or None for a gap."""
        written = self.written(value)
        return None if written is None else self.in_zone(*written)

    def written(self, value: Any) -> Local | None:
        if type(value) is not str:
            value = plain(value)
            if isinstance(value, date):
                return _of_datetime(value if isinstance(value, datetime) else datetime(*value.timetuple()[:3]))
        elif not self.formats and (iso := _ISO.fullmatch(value)):
            try:
                return (datetime.fromisoformat(iso[1]) - EPOCH).total_seconds(), iso[2]
            except ValueError:  # as for 24:00:00, which is read below
                pass
        text = "" if value is None else str(value).strip()
        if text.upper() in NUMBER_GAPS:
            return None
        if len(text) <= _LONGEST and (found := self._in_formats(text) or self._spelt(text)):
            return found
        formats = "".join(f", or in the format {format}" for format in self.formats)
        raise ValueError(f"is not a date such as 2024-01-31 14:00:05{formats}")

    def plain(self, values: list[Any]) -> list[float] | None:
        """Read a whole column to the microsecond, if it holds datetimes or ISO 8601, and no zone shifts it."""
        kinds = {kind.__name__ for kind in set(map(type, values))}
        as_written = self.schema.time_zone is None and self.basis in (None, NO_ZONE)
        with suppress(ValueError, TypeError):  # a day that there is not, or a datetime with a zone
            if kinds <= {"datetime", "Timestamp"} and as_written:
                return [datetime.__sub__(value, EPOCH).total_seconds() for value in values]
            if kinds == {"str"} and not self.formats and _PLAIN.fullmatch(text := "\n".join(values) + "\n"):
                in_utc = text.count("Z") == len(values) and self.basis != NO_ZONE
                if text.count("\n") == len(values) and (in_utc if "Z" in text else as_written):
                    lines = text.replace("Z", "").splitlines() if in_utc else values
                    return cast(list[float], (np.array(lines, "datetime64[us]").astype(np.int64) / 1e6).tolist())
        return None

    def time_of_day(self, value: Any) -> Local:
        """Read the second of two columns, which holds a time of day alone."""
        text = str(plain(value)).strip()[:_LONGEST]
        if found := self._in_formats(text):
            return found[0] % DAY, found[1]
        if (cell := _CELL.match(text)) and cell["date"] in spellings.NO_DATE and (found := _with_clock(0.0, cell)):
            return found
        raise ValueError("is not a time of day such as 14:00 or 2:00:30 PM")

    def in_zone(self, local: float, zone: str) -> float:
        """Do as `Zoning.apply`."""
        own, checked = self.schema.time_zone, not self.schema.lenient
        if zone:
            if own is None and checked and self.basis == NO_ZONE:
                raise ValueError("has a time zone, but the model was fitted on times with none. Leave it out")
            return self._moment(local, zone)
        if own is not None:
            moment = zones.moment_of(local, own)
            return max(moment, zones.moment_of(local, own, fold=1)) if self.fold and local % DAY else moment
        if self.basis not in (None, NO_ZONE) and checked and (local % DAY or not self.loose_dates):
            raise ValueError("has no time zone, but the model was fitted on times with one. Add it, such as Z")
        return local

    def _moment(self, local: float, zone: str) -> float:
        if (offset := spellings.offset_of(zone)) is not None:
            return local - offset
        if not spellings.LETTERS.fullmatch(zone) and is_zone(zone):
            return zones.moment_of(local, zone)
        if spellings.LETTERS.fullmatch(zone) and self.schema.time_zone is not None:
            moment = float(zones.from_lettered(np.array([local]), zone, self.schema.time_zone)[0])
            if moment == moment:
                return moment
        raise ValueError("ends in a zone that the model does not know. Write an offset, such as +01:00")

    def _in_formats(self, text: str) -> Local | None:
        for format in self.formats:
            if format not in spellings.UNIX:
                if found := _in_format(text, format):
                    return found
            elif _DIGITS.fullmatch(text):
                seconds = (number(text, Schema()) or 0.0) / spellings.UNIX[format]
                if not YEAR_1 <= seconds < YEAR_10000:
                    raise ValueError(f"is no time in the format {format}, which the model was fitted with")
                return seconds, "UTC"
        return None

    def _spelt(self, text: str) -> Local | None:
        if not _SHAPE.match(text) or not (cell := _CELL.match(text)):
            return None
        day_first, month_first = _either_order(cell["date"])
        if None not in (day_first, month_first) and day_first != month_first and not self.order:
            raise ValueError("may have the day or the month first. Write it as 2024-01-31")
        days = month_first if day_first is None or (self.order or "").startswith("m") else day_first
        return _with_clock(day_first if days is None else days, cell)


def in_microseconds(seconds: float) -> float:
    """Round as `np.round(seconds, 6)` does."""
    return round(seconds * 1e6) / 1e6


def _of_datetime(time: datetime) -> Local:
    seconds = (time.replace(tzinfo=None) - EPOCH).total_seconds()
    return (seconds, "") if (offset := time.utcoffset()) is None else (seconds - offset.total_seconds(), "UTC")


def _in_format(text: str, format: str) -> Local | None:
    """Do as `DateText._in_format`."""
    (date_part, clock), (bare, pattern) = spellings.date_and_clock(format), spellings.without_zone(format)
    if (width := spellings.width_in_digits(format)) is not None and (digits := re.fullmatch(r"(\d+)(\.0+)?", text)):
        whole = (width - 1 if date_part else 1) <= len(digits[1]) <= width  # a number loses its leading zeros
        seconds = _parsed(digits[1].zfill(width), format) if whole else None
        return None if seconds is None else (seconds, "")
    if not clock and bare == format:  # any time of day may follow
        return (cell := _CELL.match(text)) and _with_clock(_parsed(cell["date"], format), cell)
    if (seconds := _parsed(text, bare)) is not None:
        return seconds, ""
    if (pieces := re.match(pattern, text)) and (seconds := _parsed(pieces["head"] + pieces["tail"], bare)) is not None:
        return seconds, pieces["zone"]
    return None


def _with_clock(days: float | None, cell: re.Match[str]) -> Local | None:
    """Add a cell's time of day to the start of its day."""
    if days is None or not cell["clock"]:
        return None if days is None else (days, "")
    hour, minute, *second = map(int, cell["clock"].split(":"))
    fraction = float(f"0.{cell['fraction'] or ''}0")
    if cell["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (cell["half"].upper() == "PM")
    in_range = hour < 24 or cell["clock"] in spellings.END_OF_DAY
    if not in_range or max(minute, *second, 0) > 59 or (fraction and not second):
        return None
    return days + 3_600 * hour + 60 * minute + sum(second) + fraction, cell["zone"] or ""


@lru_cache(1_024)
def _either_order(text: str) -> tuple[float | None, float | None]:
    """Return the start of a day, read with the day first and with the month first."""
    return _first_fit(text, spellings.DAY_FIRST), _first_fit(text, spellings.MONTH_FIRST)


def _first_fit(text: str, formats: Sequence[str]) -> float | None:
    marks = _marks(text)
    found = (_parsed(text, format) for format in (*formats, *spellings.UNAMBIGUOUS) if _marks(format) == marks)
    return next((seconds for seconds in found if seconds is not None), None)


def _marks(text: str) -> str:
    """Only formats with a cell's punctuation are tried, since `strptime` keeps only a few of them compiled."""
    return re.sub(r"[%\w\s]", "", text)


def _parsed(text: str, format: str) -> float | None:
    for theirs, ours in _IN_PYTHON.items():
        format = format.replace(theirs, ours)
    try:
        return (datetime.strptime(text, format) - EPOCH).total_seconds()
    except (ValueError, re.error):
        return None
