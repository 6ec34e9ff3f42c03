"""Times and durations, in the units of the time column: seconds since 1970 for dates, or the column's own numbers."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.columns import first_true, is_text
from dist_cs.read.dates import DAY, SHAPE
from dist_cs.read.names import fold
from dist_cs.read.options import Layout
from dist_cs.read.sheet import Sheet
from dist_cs.read.values import Typist

Times = NDArray[np.float64]

UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": DAY, "week": 7 * DAY}
_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)")
_ZONE = r"\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)\s*$"
_TIME_NAMES = ("time", "timestamp", "ts", "date", "datetime", "step")
_EPOCH = datetime.datetime(1970, 1, 1)


@dataclass(frozen=True)
class Clock:
    """How one data set tells the time."""

    dated: bool  # by dates, or else by plain numbers
    order: str | None = field(default=None, compare=False)  # of day and month, where the dates showed one

    def moment(self, value: Any, flag: str, layout: Layout) -> float:
        """Read the value of a flag such as --as-of."""
        if self.dated and isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        sheet = Sheet(flag, {flag: pa.chunked_array([[str(value)]])}, range(1, 2))
        # A flag is typed by hand, so ISO 8601 and a decimal point serve whatever the files use.
        for spelling in (Layout(), layout):
            try:
                times, clock = read_times(sheet, flag, spelling, spelling.time_order)
            except InputError:
                continue
            if clock == self:
                return float(times[0])
        if self.dated:
            raise InputError(f"{flag} {shown(value)} is not a date such as 2024-01-31 or 2024-01-31T14:00.")
        raise InputError(f"{flag} {shown(value)} is not a number, as the values of the time column are.")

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
            "their unit. If they are dates such as 20240131, say so with --date-format %Y%m%d."
        )

    def words(self, moment: float) -> str:
        """Write a moment as a message or a page shows it."""
        if not self.dated:
            return f"{moment:,.12g}"
        text = (_EPOCH + datetime.timedelta(seconds=math.floor(moment))).isoformat(" ")
        return text.removesuffix(" 00:00:00")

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
        return pa.array(np.round(moments * 1e6).astype(np.int64), pa.timestamp("us"))

    def local(self, moments: Times) -> Times:
        return moments

    def after(self, moment: float) -> float:
        """Return the moment just after this one."""
        return max(moment + 1e-6, np.nextafter(moment, np.inf)) if self.dated else float(np.nextafter(moment, np.inf))


def read_times(
    sheet: Sheet, name: str, layout: Layout, order: str | None = None, *, blanks: bool = False
) -> tuple[Times, Clock]:
    """Read a column of dates or of numbers. If `blanks` are allowed, they become NaN.

    `order` is that of day and month in the fit, which settles dates that could be read either way.
    """
    column = sheet.columns[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if layout.date_format and pa.types.is_integer(column.type):
        column = column.cast(pa.string())
    if is_text(column):
        _refuse_mixed_zones(sheet, name, column)
    alone = Sheet(sheet.name, {name: column}, sheet.rows, decimal=sheet.decimal)
    values, clock = _typed(alone, name, replace(layout, dates=(name,), date_orders=(order or "",)))
    times = values.cast(pa.float64(), safe=False).to_numpy()
    if not blanks and np.isnan(times).any():
        raise InputError(
            f'{sheet.at(int(np.isnan(times).argmax()))}: the time in column "{name}" is blank, as it is in '
            f"{np.isnan(times).sum():,} of {len(times):,} rows. Fill it in, or delete the row."
        )
    # Whole seconds are then exact, so that a delay which ends at a row's time is seen to.
    return (np.round(times * DAY, 6) if clock.dated else times), clock


def blank_from(as_of: Any, sheet: Sheet, names: Iterable[str], times: Times, clock: Clock, layout: Layout) -> None:
    """Blank these columns in the rows from --as-of on, so that later cells have no say in how a column is read."""
    if as_of is not None and (late := times >= clock.moment(as_of, "--as-of", layout)).any():
        places = pa.array(np.arange(len(late)), mask=late)
        for name in names:
            sheet.columns[name] = sheet.columns[name].take(places)


def ignored_dates(sheet: Sheet, used: Collection[str | None], flag: str) -> list[str]:
    """Warn of a column of times that nothing reads."""
    if (name := unused_dates(sheet, used)) is None:
        return []
    return [
        f'{sheet.name}: the times in column "{name}" were ignored, so a score may rest on what happened after '
        f'its label, and the test figures may flatter the model. Name the column with {flag} "{name}".'
    ]


def unused_dates(sheet: Sheet, used: Collection[str | None]) -> str | None:
    """Return a column that nothing reads, though it holds dates or is named as times are."""
    for name, column in sheet.columns.items():
        if name in used:
            continue
        dated = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
        if is_text(column):
            dated = (pc.mean(pc.match_substring_regex(column[:1000].drop_null(), SHAPE)).as_py() or 0) > 0.25
        if dated or named_as_time(name) or fold(name) == "confirmed":
            return name
    return None


def named_as_time(name: str) -> bool:
    """Tell whether a column's name says that it holds times, as a column of plain numbers cannot."""
    return fold(name) in _TIME_NAMES


def _typed(sheet: Sheet, name: str, layout: Layout) -> tuple[pa.ChunkedArray, Clock]:
    remedy = "Write every time in the same way: as a date such as 2024-01-31 14:00, or as a number."
    try:
        typist = Typist(sheet, [name], layout)
        values, kind = typist.feature(name)
    except InputError as error:
        # The typist's last sentence may offer to drop the column, which is no remedy for a time.
        fault = re.split(r" (?:Correct it|Replace it|If it names the rows)", str(error))[0]
        raise InputError(fault if "--date-format" in fault else f"{fault} {remedy}") from None
    if kind == "categories":
        row = first_true(values.is_valid()) or 0
        raise InputError(
            f'{sheet.at(row)}: column "{name}" holds {shown(values[row].as_py())}, which is not a time. {remedy} For '
            "dates in another form, give --date-format."
        )
    return values, Clock(kind == "dates", typist.date_orders.get(name) or None)


def _refuse_mixed_zones(sheet: Sheet, name: str, text: pa.ChunkedArray) -> None:
    """A time with no zone is taken for UTC. Beside others that have one, that could put the rows out of order."""
    zoned = pc.match_substring_regex(text, _ZONE)
    if (with_zone := first_true(zoned)) is not None:
        without = first_true(pc.and_not(pc.match_substring_regex(text, r"\d:\d\d"), zoned))
        if without is not None:
            raise InputError(
                f'{sheet.at(without)}: the time {shown(text[without].as_py())} in column "{name}" has no time zone, '
                f"but {shown(text[with_zone].as_py())} in row {sheet.rows[with_zone]} has one. Write all alike."
            )
