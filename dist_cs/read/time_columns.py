"""The columns that --time and --label-time name, as times and the clock that tells them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import dates, spellings, zones
from dist_cs.read.clock import Clock, Times, time_formats
from dist_cs.read.columns import decoded, first_true, is_text
from dist_cs.read.dates import DAY, Written
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.values import TypeInference, plain_numbers
from dist_cs.read.zoning import Zoning

LATE_CLOCKS = 10  # times in a skipped hour that may come from clocks which were put forward late

_NO_NUMBER = r"\d[:/]\d|\d.*[A-Za-z]{2}|[A-Za-z]{2}.*\d"
_DIGIT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?$"


def read_times(raw: RawTable, schema: Schema, as_of: Any = None) -> tuple[Times, Clock]:
    """Read the time of each row or edge, from one column or from a date and a time of day."""
    name, *apart = (raw.require(one, "Name the column of times with --time.") for one in schema.time_columns)
    if apart:
        found: Written | Times = _joined(raw, name, apart[0], schema)
    else:
        found = _read(raw, name, schema, schema.time_order)
    _refuse_blanks(raw, name, found.seconds if isinstance(found, Written) else found)
    if not isinstance(found, Written):
        _refuse_digit_dates(raw, name, found, schema)
        return found, Clock(dated=False)
    times, clock = _in_zone(found, Zoning(raw, name, schema, schema.clock_zone))
    if schema.time_zone is not None and not schema.trusts(name):
        early = np.ones(len(times), bool) if as_of is None else times < clock.moment(as_of, "--as-of", schema)
        _refuse_skipped(raw, name, found, schema.time_zone, early)
    return times, clock


def read_label_times(raw: RawTable, name: str, schema: Schema) -> tuple[Times, Clock]:
    """Read when each label became known, with NaN for a blank. Of two possible moments, the later leaks nothing."""
    found = _read(raw, name, schema, schema.label_time_order)
    if not isinstance(found, Written):
        return found, Clock(dated=False)
    return _in_zone(found, Zoning(raw, name, schema, schema.clock_zone if schema.time_zone else None, fold=1))


def is_unix(name: str, schema: Schema) -> bool:
    return any(format in spellings.UNIX for format in time_formats(name, schema))


def _in_zone(written: Written, zoning: Zoning) -> tuple[Times, Clock]:
    seconds, basis = zoning.apply(written)
    # Whole microseconds are then exact, so that a delay which ends at a row's time is seen to.
    return np.round(seconds, 6), Clock.of(True, written.order, basis)


def _read(raw: RawTable, name: str, schema: Schema, order: str | None) -> Written | Times:
    """Read dates, or else plain numbers."""
    remedy = (
        "Write every time in the same way: as a date such as 2024-01-31 14:00, or as a number. For dates in another "
        f'form, give --date-format "{name}=FORMAT".'
    )
    column, formats = decoded(raw.columns[name]), time_formats(name, schema)
    required = bool(spellings.formats_for(name, schema.date_format))
    if not required and not (is_text(column) and plain_numbers(column) is None):
        # Of the formats for all columns, numbers can only be in those that write numbers. Then they must be.
        digits = [] if schema.lenient else list(filter(spellings.width_in_digits, formats))
        formats, required = [*digits, *(format for format in formats if format in spellings.UNIX)], True
    inference = TypeInference(raw, [name], schema)
    if (written := inference.written(name, formats, order or "", remedy, required=required)) is not None:
        return written
    if is_text(column) and (row := first_true(pc.match_substring_regex(column, _NO_NUMBER))) is not None:
        raise InputError(
            f'{raw.at(row)}: in column "{name}", {shown(column[row])} is not a time. {remedy} If the date is in '
            "another column, give --time DATE_COL --time TIME_COL."
        )
    return np.asarray(inference.numbers(name, remedy).cast(pa.float64(), safe=False).to_numpy())


def _joined(raw: RawTable, date: str, time: str, schema: Schema) -> Written:
    """Add a column of times of day to one of dates."""
    remedy = (
        f'Give --time the date first, and then the time of day. For another form, give --date-format "{time}=FORMAT".'
    )
    column, formats, inference = decoded(raw.columns[time]), time_formats(time, schema), TypeInference(raw, [], schema)
    if pa.types.is_time(column.type) or pa.types.is_duration(column.type):
        clocks = Written.in_zone(dates.seconds_of(column), "")
    elif formats and formats[0] in spellings.UNIX:
        ticks = inference.numbers(time, remedy).cast(pa.float64(), safe=False).to_numpy()
        clocks = Written.in_zone(ticks / spellings.UNIX[formats[0]], "")
    elif dates.is_dated(column):
        clocks = dates.DateText(raw, time, column.cast(pa.string()), remedy).times_of_day([])
    else:
        clocks = inference.date_text(time, remedy).times_of_day(formats)
    _refuse_blanks(raw, time, clocks.seconds)

    own = raw
    if getattr(raw.columns[date].type, "tz", None):  # its midnights are those of its own zone
        own = replace(raw, columns={date: pc.local_timestamp(raw.columns[date])})
    days = _read(own, date, schema, schema.time_order)
    if not isinstance(days, Written):
        raise InputError(
            f'{raw.at(0)}: in column "{date}", {shown(raw.columns[date][0])} is not a date. Give its format, as '
            f'in --date-format "{date}=%Y%m%d".'
        )
    if (timed := days.seconds % DAY > 0).any():
        raise InputError(
            f'{raw.at(int(timed.argmax()))}: in column "{date}", {shown(raw.columns[date][int(timed.argmax())])} '
            f'has a time of day already, to which "{time}" would be added. Give --time once, or a date and then a time.'
        )
    return Written(days.seconds + clocks.seconds, clocks.zones, days.order)


def _refuse_blanks(raw: RawTable, name: str, times: Times) -> None:
    if (blank := np.isnan(times)).any():
        raise InputError(
            f'{raw.at(int(blank.argmax()))}: the time in column "{name}" is blank, as it is in {blank.sum():,} of '
            f"{len(times):,} rows. Fill it in, or delete the row."
        )


def _refuse_digit_dates(raw: RawTable, name: str, times: Times, schema: Schema) -> None:
    """As plain numbers, 20240131 and 20240201 are 70 apart, so a delay or a horizon would be counted wrongly."""
    if (schema.label_delay is None and schema.horizon is None) or schema.lenient or schema.trusts(name):
        return
    if len(times) and times.min() > 19e6:
        digits = dates.digits_of(pa.chunked_array([times]).unique())
        if pc.all(pc.match_substring_regex(digits, _DIGIT_DATE)).as_py():
            format = "%Y%m%d%H%M%S"[: len(digits[0].as_py()) - 2]
            raise InputError(
                f'{raw.name}: column "{name}" holds numbers such as {digits[0]}, which look like dates. Say so with '
                f'--date-format "{name}={format}", and give durations such as 7d. If they are plain numbers, give '
                f'--trust "{name}".'
            )


def _refuse_skipped(raw: RawTable, name: str, written: Written, zone: str, counted: np.ndarray) -> None:
    """Times in the hour that a zone's clocks skip in spring show that they are not that zone's."""
    plain = np.array([not one for one in written.zones.dictionary.to_pylist()])[written.zones.indices.to_numpy()]
    rows = np.flatnonzero(plain & counted)
    local = written.seconds[rows]
    skipped = zones.from_local(local, zone) > zones.from_local(local, zone, fold=1)
    if len(np.unique(local[skipped])) > LATE_CLOCKS:
        first = int(skipped.argmax())
        raise InputError(
            f'{raw.at(rows[first])}: the time {Clock(dated=True).words(local[first])} in column "{name}" never '
            f"came in --time-zone {zone}, whose clocks skipped that hour ({skipped.sum():,} such times in all). Give "
            f'the zone in which the times were written, such as UTC. If it is the right one, give --trust "{name}".'
        )
