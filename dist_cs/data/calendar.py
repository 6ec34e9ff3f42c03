"""The hour and the weekday of timed rows, as inputs."""

import numpy as np
from numpy.typing import NDArray

from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY

HOUR, WEEKDAY = CALENDAR = ("hour of day", "day of week")
_THURSDAY = 3  # the first day of 1970, when Monday is 0


def calendar(times: Times, clock: Clock) -> dict[str, NDArray[np.float32]]:
    """Return the hour of day and the day of the week, from 0 for Monday, in the clock's zone."""
    days, seconds = np.divmod(clock.local(times), DAY)
    return {HOUR: (seconds // 3_600).astype(np.float32), WEEKDAY: ((days + _THURSDAY) % 7).astype(np.float32)}
