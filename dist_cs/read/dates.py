"""Read a column's dates and times as they are written, by the lists of read/spellings.py or by --date-format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import duck, spellings
from dist_cs.read.columns import count_matches, is_text
from dist_cs.read.raw_table import RawTable
from dist_cs.read.zones import DAY as DAY
from dist_cs.read.zones import Seconds

TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
YEAR = 365.2425 * DAY
YEAR_1, YEAR_100, YEAR_10000 = (days * DAY for days in (-719_162, -683_003, 2_932_897))
CODES = 0.2  # the share of values such as 40-47-84, which are no date in any order, from which a column holds codes


@dataclass(frozen=True)
class Written:
    """Dates and times before any zone is applied.

    The order is "dmY" or "mdY", with a small y if the years have two digits. It is "" if the cells show none, as
    with ISO 8601 or named months. Models keep these words, so they never change.
    """

    seconds: Seconds  # since 1970 on the writer's clock, or NaN for a gap
    zones: pa.DictionaryArray  # the zone of each as it is written, which may be ""
    order: str = ""

    @classmethod
    def in_zone(cls, seconds: Seconds, zone: str) -> Written:
        return cls(seconds, pa.DictionaryArray.from_arrays(np.zeros(len(seconds), np.int8), [zone]))

    @property
    def read(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.seconds)

    def or_else(self, other: Written) -> Written:
        """Fill the gaps from another reading of the same cells."""
        zones = pc.if_else(self.read, self.zones.dictionary_decode(), other.zones.dictionary_decode())
        return Written(np.where(self.read, self.seconds, other.seconds), zones.dictionary_encode())


def seconds_of(column: pa.ChunkedArray) -> Seconds:
    """Return the seconds in a column of Arrow's dates, timestamps, times or durations."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.cast(pa.int32() if pa.types.is_time32(column.type) else pa.int64())
    return np.asarray(ticks.cast(pa.float64(), safe=False).to_numpy() / TICKS[column.type.unit])


def is_dated(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_date(column.type) or pa.types.is_timestamp(column.type))


def from_dated(column: pa.ChunkedArray) -> Written:
    """Read Arrow's dates or timestamps. Those with a zone are held in UTC."""
    return Written.in_zone(seconds_of(column), "UTC" if getattr(column.type, "tz", None) else "")


def from_unix(raw: RawTable, name: str, numbers: pa.ChunkedArray, formats: Sequence[str]) -> Written:
    """Read numbers in one of the formats of `spellings.UNIX`, and refuse them if they are plainly in another."""
    format, *others = dict.fromkeys(formats)
    if others:
        raise InputError(f'--date-format gives column "{name}" both {format} and {others[0]}. Name each one\'s column.')
    ticks = numbers.cast(pa.float64(), safe=False).to_numpy()
    seconds = ticks / spellings.UNIX[format]
    faults, given = (seconds < YEAR_1) | (seconds >= YEAR_10000), seconds[seconds > 0]
    if format != "unix-s" and len(given) and given.max() < min(50 * DAY, 2 * given.min()):
        faults = seconds > 0  # a coarser unit crowds every date into a few days of 1970
    if faults.any():
        row = int(faults.argmax())
        raise InputError(
            f'{raw.at(row)}: in the format {format}, {ticks[row]:.0f} in column "{name}" would be in the year '
            f"{1970 + seconds[row] // YEAR:.0f}. Correct it, or give --date-format the right one of "
            f"{', '.join(spellings.UNIX)}."
        )
    return Written.in_zone(seconds, "UTC")


def digits_of(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return numbers as text, with whole ones as their digits alone."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))).as_py():
            column = column.cast(pa.int64())
    return pc.replace_substring_regex(column if is_text(column) else column.cast(pa.string()), r"\.0+$", "")


@dataclass
class DateText:
    """A column of text that may hold dates, with null for a gap. Each distinct value is read once."""

    raw: RawTable
    name: str
    text: pa.ChunkedArray
    remedy: str  # for a cell that is no date
    lenient: bool = False  # as in `Schema`: years of two digits are then taken as they were at the fit

    def dates(self, formats: Sequence[str], kept: str | None, *, required: bool) -> Written | None:
        """Return the dates, or None if the column holds something else.

        The user's `formats` hold if they fit any cell, or if they are `required`. ISO 8601 is understood beside them.
        `kept` is the order that a fit found, which settles what the cells leave open, or None if it found no dates.
        """
        found = self._in_formats(formats)
        if found is not None and (required or found.read.any()):
            if not found.read.all():
                found = found.or_else(self._with_clock(_parse(self._dates, [spellings.ISO])))
            if not required and not self._mostly(found.read) and not self._shaped.any():
                return None
            return self._complete(found, f"a date in the format {' or '.join(formats)}")
        if not self._mostly(self._shaped) or (kept is None and self._are_codes()):
            return None
        days, order = self._either_order(kept or "")
        return self._complete(replace(self._with_clock(days), order=order), "a date like the others")

    def mostly_in(self, formats: Sequence[str]) -> bool:
        found = self._in_formats(formats)
        return found is not None and bool(found.read.any()) and self._mostly(found.read)

    def times_of_day(self, formats: Sequence[str]) -> Written:
        """Return the seconds since midnight in a column that holds times of day alone."""
        undated = pc.is_in(self._dates, pa.array(spellings.NO_DATE)).to_numpy(zero_copy_only=False)
        found = self._with_clock(np.where(undated, 0.0, np.nan))
        if (given := self._in_formats(formats)) is not None:
            found = replace(given, seconds=given.seconds % DAY).or_else(found)
        return self._complete(found, "a time of day such as 14:00 or 2:00:30 PM")

    @cached_property
    def _values(self) -> pa.Array:
        return self.text.unique().drop_null()

    @cached_property
    def _places(self) -> NDArray[np.int32]:
        """Each row's place among the values. That of a gap is one past their end."""
        return np.asarray(pc.index_in(self.text, self._values).fill_null(len(self._values)).to_numpy())

    @cached_property
    def _shaped(self) -> NDArray[np.bool_]:
        return _matches(self._values, spellings.SHAPE)

    @cached_property
    def _cells(self) -> dict[str, pa.Array]:
        return _fields(self._values, spellings.CELL)

    @cached_property
    def _dates(self) -> pa.Array:
        """The different dates that the values start with."""
        return self._cells["date"].unique()

    def _mostly(self, marked: NDArray[np.bool_]) -> bool:
        """Tell whether at least half of the cells have one of the marked values."""
        return bool(2 * np.append(marked, False)[self._places].sum() >= len(self.text) - self.text.null_count)

    def _with_clock(self, days: Seconds) -> Written:
        """Give each value its date's entry of `days`, and add its time of day."""
        cells = self._cells
        clocks = pc.binary_join_element_wise(cells["clock"], cells["half"], "").dictionary_encode()
        seconds = _parse(clocks.dictionary, spellings.TIMES_OF_DAY) % DAY
        for spelt, value in ((spellings.END_OF_DAY, DAY), ([""], 0)):
            seconds[pc.is_in(clocks.dictionary, pa.array(spelt)).to_numpy(zero_copy_only=False)] = value
        fractions = pc.binary_join_element_wise("0.", cells["fraction"], "0", "").cast(pa.float64()).to_numpy()
        seconds = days[pc.index_in(cells["date"], self._dates).to_numpy()] + seconds[clocks.indices.to_numpy()]
        # In 14:00.5, the fraction is not one of a second.
        seconds[(fractions > 0) & (pc.count_substring(cells["clock"], ":").to_numpy() < 2)] = np.nan
        return Written(seconds + fractions, cells["zone"].dictionary_encode())

    def _in_formats(self, formats: Sequence[str]) -> Written | None:
        found = None
        for format in formats:
            other = self._in_format(format)
            if found is not None and (clash := np.abs(found.seconds - other.seconds) > 0).any():
                raise InputError(
                    f"{self._cell(int(clash.argmax()))} is another date in the format {format} than in the one before "
                    f'it. Say which holds for this column, as in --date-format "{self.name}={format}".'
                )
            found = other if found is None else found.or_else(other)
        return found

    def _in_format(self, format: str) -> Written:
        values, (date, clock) = self._values, spellings.date_and_clock(format)
        if (width := spellings.width_in_digits(format)) is not None:
            # A number loses its leading zeros, of which a date has at most one.
            digits = digits_of(values)
            long_enough = pc.greater_equal(pc.utf8_length(digits), width - 1 if date else 1)
            padded = pc.if_else(long_enough, pc.utf8_lpad(digits, width, "0"), None)
            found = Written.in_zone(_parse(padded, [format]), "")
            if clock or found.read.all():
                return found
            whole = pc.if_else(pc.equal(pc.utf8_length(self._dates), width), self._dates, None)
            return found.or_else(self._with_clock(_parse(whole, [format])))
        plain, pattern = spellings.without_zone(format)
        if not clock and plain == format:  # any time of day may follow
            return self._with_clock(_parse(self._dates, [format], any_year=self.lenient))
        found = Written.in_zone(_parse(values, [plain], any_year=self.lenient), "")
        if found.read.all():
            return found
        pieces = _fields(values, pattern)
        seconds = _parse(pc.binary_join_element_wise(pieces["head"], pieces["tail"], ""), [plain])
        return found.or_else(Written(seconds, pieces["zone"].dictionary_encode()))

    def _are_codes(self) -> bool:
        """Tell sort codes and the like from dates with years of two digits."""
        if count_matches(self._values, spellings.SHORT_YEAR) < self._shaped.sum():
            return False
        days = _parse(self._values, [*spellings.DAY_FIRST, *spellings.MONTH_FIRST, *spellings.YEAR_FIRST])
        return bool(np.isnan(days[self._shaped]).sum() >= CODES * self._shaped.sum() > 0)

    def _either_order(self, kept: str) -> tuple[Seconds, str]:
        """Return the start of each of the dates, and the order in which they are written."""
        dates, flag = self._dates, f'--date-format "{self.name}='
        day_first, month_first = (
            _parse(dates, [*formats, *spellings.UNAMBIGUOUS])
            for formats in (spellings.DAY_FIRST, spellings.MONTH_FIRST)
        )
        lead, differ = np.isnan(month_first).sum() - np.isnan(day_first).sum(), np.abs(day_first - month_first) > 0
        if lead:
            order = "dm" if lead > 0 else "md"
        elif not differ.any():
            order = ""
        elif kept:
            order = kept[:2]
        else:
            raise InputError(
                f"{self._dated_cell(int(differ.argmax()))} may have the day or the month first, and no other row "
                f'settles it. Give the format, such as {flag}%d/%m/%Y" or {flag}%m/%d/%Y".'
            )
        days, short = month_first if order == "md" else day_first, _matches(dates, spellings.SHORT_YEAR).all()
        if short and len(dates) and not kept.endswith("y"):
            self._check_short_years(days, flag)
        return days, order and order + ("y" if short else "Y")

    def _check_short_years(self, days: Seconds, flag: str) -> None:
        # 24-01-31 is also a date with the year last. Days taken for years scatter the dates over decades.
        early = _parse(self._dates, spellings.YEAR_FIRST)
        if _matches(self._dates, r"^\d\d").all() and np.ptp(early) < np.ptp(days):
            raise InputError(
                f'{self._dated_cell(0)} may have the year first or last. Give the format, such as {flag}%y-%m-%d" or '
                f'{flag}%d-%m-%y". If these are codes and no dates, give --category "{self.name}".'
            )
        # Dates of birth run across the turn from 68 to 69.
        if np.ptp(days) > 90 * YEAR and not self.lenient:
            raise InputError(
                f"{self._dated_cell(int(days.argmax()))} would be in the year {1970 + days.max() // YEAR:.0f}, since "
                "years of two digits stand for 1969 to 2068. Write them with four digits, or if that year is right, "
                "give the format with --date-format."
            )

    def _complete(self, found: Written, wanted: str) -> Written:
        """Return the reading of each row, and refuse a cell that has none."""
        if not found.read.all():
            raise InputError(f"{self._cell(int(found.read.argmin()))} is not {wanted}. {self.remedy}")
        codes = np.append(found.zones.indices.to_numpy(), 0).astype(np.int32)[self._places]
        zones = pa.DictionaryArray.from_arrays(codes, found.zones.dictionary.to_pylist() or [""])
        return Written(np.append(found.seconds, np.nan)[self._places], zones, found.order)

    def _cell(self, place: int) -> str:
        """Name the first cell that holds one of the values."""
        row = int((self._places == place).argmax())
        return f'{self.raw.at(row)}: in column "{self.name}", {shown(self._values[place].as_py())}'

    def _dated_cell(self, place: int) -> str:
        return self._cell(pc.index(self._cells["date"], self._dates[place]).as_py())


def order_warnings(raw: RawTable, name: str, order: str, kept: str) -> list[str]:
    """Return a warning if a column plainly has the day and the month in another order than at the fit."""
    if not order or not kept or order[0] == kept[0]:
        return []
    now, then = ("day", "month") if order[0] == "d" else ("month", "day")
    return [
        f'{raw.name}: the dates in column "{name}" have the {now} first, and were read so, but had the {then} first '
        "when the model was fitted. Check the export, and confirm the order with --date-format."
    ]


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False))


def _fields(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return what each named group of a pattern holds. In a cell that does not match, the first holds a "?"."""
    found = pc.extract_regex(text, pattern)
    groups = [group.cast(pa.string()).fill_null("" if place else "?") for place, group in enumerate(found.flatten())]
    return {field.name: group for field, group in zip(found.type, groups, strict=True)}


def _parse(text: pa.Array, formats: Sequence[str], *, any_year: bool = False) -> Seconds:
    """Return the seconds since 1970 in the first format that fits each cell, or NaN. No format may have a zone."""
    import duckdb

    with duck.connect() as database:
        database.register("cells", pa.table({"cell": text}))
        try:
            found = database.execute("SELECT epoch(try_strptime(cell, $1)) AS seconds FROM cells", [list(formats)])
            seconds: Seconds = np.ma.filled(found.fetchnumpy()["seconds"], np.nan).astype(np.float64)
        except duckdb.Error as error:
            raise InputError(
                f'--date-format "{formats[0]}" is not a format such as %d/%m/%Y: {str(error).splitlines()[0]}'
            ) from None
    seconds[~_matches(text, r"\d")] = np.nan  # every format takes words such as "epoch"
    if not any_year:  # %Y would take 31/01/24 for a day in the year 31
        seconds[(seconds < YEAR_100) & ~_matches(text, r"\d{4}")] = np.nan
    return seconds
