"""Which column says when a table's rows became known, and which dates come from afterwards."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.draft import vocabulary
from dist_cs.draft.references import Reference
from dist_cs.draft.survey import SurveyedColumn, SurveyedTable
from dist_cs.draft.vocabulary import words
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import spellings
from dist_cs.read.columns import is_text
from dist_cs.read.dates import DAY, Written
from dist_cs.read.links import read_links
from dist_cs.read.options import Schema
from dist_cs.read.values import TypeInference, plain_numbers

_UNIX_SPAN = 4e8, 4e9  # 1982 to 2096
_CHILDREN, _LONG = 3, 30 * DAY  # for each row, and after it: then the rows are taken for entities, and not for events
_LATER = 0.05  # the share of a column's dates that must lie after their rows, for it to be dropped


class TimeColumn(NamedTuple):
    name: str
    grounds: str
    format: str | None = None  # of Unix times


def find_time(table: SurveyedTable, *, rows: bool, parent: bool, any_dates: bool) -> TimeColumn | None:
    """Choose among the dates that every row has. Plain numbers count only if no table has `any_dates`."""
    complete = [column for column in table.columns.values() if column.complete]
    dates = [column for column in complete if is_date(column)]
    usable = [column for column in dates if _rank(column, rows) > (1 if parent else 0)]
    if not usable:
        counters = [one for one in complete if len(words(one.name)) == 1 and _says(one, vocabulary.TIME)]
        counters = [one for one in counters if not any_dates and _numbers(one) is not None]
        return TimeColumn(counters[0].name, "by its name; it holds plain numbers") if counters else None
    best = max(usable, key=lambda column: _rank(column, rows))
    others = [column.name for column in dates if column is not best]
    grounds = f"by its name and place, ahead of {listed(others)}" if others else "the only date that every row has"
    return TimeColumn(best.name, grounds, unix_format(best))


def label_time(table: SurveyedTable, time: str | None) -> str | None:
    """Return the column that may say when each label became known."""
    names = vocabulary.KNOWN | vocabulary.LABEL | {"confirmed"}
    found = (one for one in table.columns.values() if one.name != time and _says(one, names) and is_date(one))
    return next((column.name for column in found), None)


def lives_on(reference: Reference, time: TimeColumn, child_time: TimeColumn) -> bool:
    """Whether a parent's rows have several children each, mostly long after their own time, as customers have."""
    if len(reference.columns) > 1 or len(reference.table.raw) < _CHILDREN * len(reference.parent.raw):
        return False
    born = _seconds(reference.parent.columns[time.name])
    seen = _seconds(reference.table.columns[child_time.name])
    if born is None or seen is None:
        return False
    links = (
        read_links(reference.table.raw, reference.columns),
        read_links(reference.parent.raw, reference.parent_columns),
    )
    keys, parents = (
        one.values.cast(pa.large_string()).take(pa.array(one.codes, mask=one.codes < 0)) for (one,) in links
    )
    places = pc.index_in(keys, parents, skip_nulls=True).fill_null(-1).to_numpy()
    waits = (seen - born[places])[places >= 0]
    return len(waits) > 0 and bool(np.median(waits) > _LONG)


def is_date(column: SurveyedColumn) -> bool:
    return column.dated or unix_format(column) is not None


def unix_format(column: SurveyedColumn) -> str | None:
    if (
        _says(column, vocabulary.TIME | vocabulary.KNOWN | vocabulary.BEGUN)
        and (numbers := _numbers(column)) is not None
    ):
        low, high = (pc.min(numbers).as_py(), pc.max(numbers).as_py())
        for format, ticks in spellings.UNIX.items():
            if _UNIX_SPAN[0] <= low / ticks and high / ticks < _UNIX_SPAN[1]:
                return format
    return None


def from_afterwards(column: SurveyedColumn, time: TimeColumn | None) -> str | None:
    """Say why a date seems to have been filled in after its row was known, and so would show the future."""
    if not is_date(column) or _says(column, vocabulary.NO_EVENT):
        return None
    if time is not None:
        own, rows = _seconds(column), _seconds(column.table.columns[time.name])
        if own is not None and rows is not None and len(given := np.flatnonzero(~np.isnan(own))):
            bare = not (rows % DAY).any()
            if (later := np.mean(own[given] >= rows[given] + (DAY if bare else 60))) >= _LATER:
                return (
                    f"it is after {shown(time.name)} in {later:.0%} of the rows that have it, so it may show the future"
                )
    if _says(column, vocabulary.AFTERWARDS):
        return "by its name it is filled in later, so it may show the future"
    return None


def _rank(column: SurveyedColumn, rows: bool) -> int:
    """The rows are scored when they happen, while another table's rows count from when they are known."""
    for rank, names in (
        (0, vocabulary.NO_EVENT),
        (1, vocabulary.AFTERWARDS),
        (2 if rows else 6, vocabulary.KNOWN),
        (5, vocabulary.BEGUN),
    ):
        if _says(column, names):
            return rank
    return 4 if set(words(column.name)) <= vocabulary.TIME else 3


def _says(column: SurveyedColumn, names: set[str]) -> bool:
    return not names.isdisjoint(words(column.name))


def _numbers(column: SurveyedColumn) -> pa.ChunkedArray | None:
    cells = column.cells
    if not len(cells):
        return None
    if is_text(cells):
        numbers = plain_numbers(cells)
        return None if numbers is None or numbers.null_count else numbers
    return cells if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) else None


def _seconds(column: SurveyedColumn) -> np.ndarray | None:
    """Return each row's date, if it can be read with no help. Zones are passed over, as hours do not matter here."""
    formats = list(filter(None, [unix_format(column)]))
    with suppress(InputError):
        inference = TypeInference(column.table.raw, [column.name], Schema())
        if isinstance(found := inference.written(column.name, formats, "", "", required=bool(formats)), Written):
            return found.seconds
    return None
