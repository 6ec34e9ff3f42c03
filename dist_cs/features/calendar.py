"""The hour and the weekday of timed rows, as inputs."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.features.descriptions import Derived
from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY
from dist_cs.read.names import match

HOUR, WEEKDAY = CALENDAR = ("hour of day", "day of week")
_THURSDAY = 3  # the first day of 1970, when Monday is 0


def calendar(times: Times, clock: Clock) -> dict[str, NDArray[np.float32]]:
    """Return the hour of day and the day of the week, from 0 for Monday, in the clock's zone."""
    found = hour_and_weekday(clock.local(times))
    return {name: values.astype(np.float32) for name, values in zip(CALENDAR, found, strict=True)}


def hour_and_weekday(local: Any) -> tuple[Any, Any]:
    """Do the same for one time or many, as the zone's clocks show them."""
    days, seconds = divmod(local, DAY)
    return seconds // 3_600, (days + _THURSDAY) % 7


def calendar_columns(times: Times, clock: Clock) -> list[Derived]:
    return [Derived.of("", name, values) for name, values in calendar(times, clock).items()]


def with_calendar(table: Table) -> pa.Table:
    """Return a table's features and, if its rows have dates, their calendar. The user's own column keeps its name."""
    features = table.features
    if table.timeline is not None and table.dated:
        for name, values in calendar(table.times, table.timeline.clock).items():
            if match(name, features.column_names) is None:
                features = features.append_column(name, [values])
    return features
