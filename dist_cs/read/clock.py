"""Times and durations, in the units of the time column: seconds since 1970 for dates, or the column's own numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import spellings, zones
from dist_cs.read.columns import is_text
from dist_cs.read.dates import DAY, is_dated
from dist_cs.read.names import fold
from dist_cs.read.options import NO_ZONE, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.values import TypeInference
from dist_cs.read.zoning import NAME_THE_ZONE, Style, Zoning

Times = NDArray[np.float64]

UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": DAY, "week": 7 * DAY}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)")
_TIME_NAMES = ("time", "timestamp", "ts", "date", "datetime", "step")


@dataclass(frozen=True)
class Clock:
    """How one data set tells the time."""

    dated: bool  # by dates, or else by plain numbers
    order: str | None = field(default=None, compare=False)  # of day and month, where the dates showed one
    zone: str | None = field(default=None, compare=False)  # in which times are shown; None if they have none

    @classmethod
    def of(cls, dated: bool, order: str | None, basis: str | None) -> Clock:
        """Return the clock of times that have this basis of read/zoning.py."""
        return cls(dated, order or None, None if basis == NO_ZONE else basis)

    @property
    def style(self) -> Style:
        return Style(self.order or "", self.zone or NO_ZONE)

    @property
    def found(self) -> dict[str, str | None]:
        """What a schema keeps of the times that this clock tells."""
        return {"time_order": self.order, "clock_zone": self.style.basis if self.dated else None}

    def local(self, moments: Times) -> Times:
        """Return what the zone's clocks show at these moments, as seconds since 1970. Hours and weekdays follow."""
        return moments if self.zone in (None, "UTC") else zones.to_local(moments, str(self.zone))

    def from_local(self, local: Times) -> Times:
        """Undo `local`."""
        return local if self.zone in (None, "UTC") else zones.from_local(local, str(self.zone))

    def moment(self, value: Any, flag: str, schema: Schema) -> float:
        """Read the value of a flag such as --as-of. With no zone, it is in that of --time-zone, or else in UTC."""
        if self.dated and isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        raw = RawTable(flag, {flag: pa.chunked_array([[str(value)]])}, range(1, 2))
        if not self.dated:
            return _number(raw, flag, schema)
        # A flag is typed by hand, so ISO 8601 serves whatever the files use.
        formats = (
            [] if re.match(r"\d{4}-", str(value)) else time_formats(schema.time or schema.label_time or "", schema)
        )
        try:
            written = TypeInference(raw, [], schema).written(flag, formats, self.order or "", "", required=False)
        except InputError:
            written = None
        if written is None or not written.read.all():
            raise InputError(f"{flag} {shown(value)} is not a date such as 2024-01-31 or 2024-01-31T14:00.")
        if written.zones[0].as_py() and not (self.zone or schema.time_zone or schema.lenient):
            raise InputError(f"{flag} {shown(value)} has a time zone, but the data has none. {NAME_THE_ZONE}")
        kept = self.style.basis if schema.time_zone else None
        return float(np.round(Zoning(raw, flag, schema, kept).apply(written)[0][0], 6))

    def given(self, value: Any, flag: str, schema: Schema) -> float | None:
        """Do as `moment` for a flag that may have been left out."""
        return None if value is None else self.moment(value, flag, schema)

    def spelt(self, moment: float) -> str:
        """Write a moment so that `moment` reads it back exactly."""
        if not self.dated:
            return repr(float(moment))
        return f"{np.datetime64(round(moment * 1e6), 'us')}{'Z' if self.zone else ''}"

    def duration(self, value: Any, flag: str) -> float:
        """Read the value of a flag such as --label-delay."""
        text = str(value).strip()
        # In capitals, M could as well be months.
        written = None if text.endswith("M") else _DURATION.fullmatch(text.lower())
        if self.dated:
            if written:
                unit = next(seconds for name, seconds in UNITS.items() if name[0] == written[2][0])
                return float(written[1]) * unit
            if text == "0":
                return 0.0
            raise InputError(f"{flag} {shown(value)} is not a duration such as 90m, 12h, 30d or 4w.")
        try:
            if 0 <= float(text) < math.inf:
                return float(text)
        except ValueError:
            pass
        raise InputError(
            f"{flag} {shown(value)} is not a number of 0 or more. The time column holds plain numbers, so give it in "
            "their unit. If they are dates, say so with --date-format, such as %Y%m%d or unix-s."
        )

    def words(self, moment: float) -> str:
        """Write a moment as a message or a page shows it."""
        if not self.dated:
            return f"{moment:,.12g}"
        local = np.datetime64(math.floor(self.local(np.array([moment]))[0]), "s")
        return str(local).replace("T", " ").removesuffix(" 00:00:00")

    def span_words(self, span: float) -> str:
        """Write a duration in the largest unit that it holds at least once."""
        if not self.dated:
            return f"{span:,.6g}"
        unit = max(
            (name for name in UNITS if name != "week" and UNITS[name] <= span), key=UNITS.__getitem__, default="second"
        )
        count = f"{round(span / UNITS[unit], 1):,g}"
        return f"{count} {unit}" if count == "1" else f"{count} {unit}s"

    def column(self, moments: Times) -> pa.Array:
        """Return moments as an output file holds them."""
        if not self.dated:
            return pa.array(moments, pa.float64())
        kind = pa.timestamp("us", None if self.zone == "UTC" else self.zone)
        return pa.array(np.round(moments * 1e6).astype(np.int64), kind)

    def after(self, moment: float) -> float:
        """Return the moment just after this one."""
        return max(moment + 1e-6, np.nextafter(moment, np.inf)) if self.dated else float(np.nextafter(moment, np.inf))


def time_formats(name: str, schema: Schema) -> list[str]:
    """Return the formats that --date-format gives for a column of times: its own, or else those for all.

    Where the date and the time of day are apart, each gets its part of a format for all.
    """
    if own := spellings.formats_for(name, schema.date_format):
        return own
    formats, apart = spellings.formats_for("", schema.date_format), list(map(fold, schema.time_columns))
    if len(apart) < 2 or fold(name) not in apart:
        return formats
    return [part for format in formats if (part := spellings.date_and_clock(format)[apart.index(fold(name))])]


def blank_from(as_of: Any, raw: RawTable, names: Iterable[str], times: Times, clock: Clock, schema: Schema) -> None:
    """Blank these columns in the rows from --as-of on, so that later cells have no say in how a column is read."""
    if as_of is not None and (late := times >= clock.moment(as_of, "--as-of", schema)).any():
        places = pa.array(np.arange(len(late)), mask=late)
        for name in names:
            raw.columns[name] = raw.columns[name].take(places)


def ignored_dates(raw: RawTable, used: Collection[str | None], flag: str) -> list[str]:
    """Warn of a column of times that nothing reads."""
    if (name := unused_dates(raw, used)) is None:
        return []
    return [
        f'{raw.name}: the times in column "{name}" were ignored, so a score may rest on what happened after '
        f'its label, and the test figures may flatter the model. Name the column with {flag} "{name}".'
    ]


def unused_dates(raw: RawTable, used: Collection[str | None]) -> str | None:
    """Return a column that nothing reads, though it holds dates or is named as times are."""
    for name, column in raw.columns.items():
        if name in used:
            continue
        dated = is_dated(column)
        if is_text(column):
            dated = (pc.mean(pc.match_substring_regex(column[:1000].drop_null(), spellings.SHAPE)).as_py() or 0) > 0.25
        if dated or named_as_time(name) or fold(name) == "confirmed":
            return name
    return None


def named_as_time(name: str) -> bool:
    """Tell whether a column's name says that it holds times, as a column of plain numbers cannot."""
    return fold(name) in _TIME_NAMES


def _number(raw: RawTable, flag: str, schema: Schema) -> float:
    """A decimal point serves whatever the files use."""
    for spelling in (Schema(), schema):
        with suppress(InputError):
            if (number := TypeInference(raw, [flag], spelling).numbers(flag, "")[0].as_py()) is not None:
                return float(number)
    raise InputError(f"{flag} {shown(raw.columns[flag][0])} is not a number, as the values of the time column are.")
