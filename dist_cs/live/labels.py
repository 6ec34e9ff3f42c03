"""From when a label counts."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from dist_cs.errors import InputError
from dist_cs.live.log import Log
from dist_cs.live.rows import RowReader
from dist_cs.live.runs import Label
from dist_cs.read import zones
from dist_cs.read.zones import DAY

_FIRST_ROW, _FIRST_LABEL = "first row with a time of day", "first label with a time of day"


class LabelTimes:
    """Settles the times of one call's labels, as read/timing.py does for a file's.

    A label with only a date counts from the end of its day, once some row has shown a time of day. Midnight stands for
    a date until some label has shown one. The log keeps when each of those first happened.
    """

    def __init__(self, reader: RowReader, log: Log) -> None:
        self._reader, self._log, self._zone = reader, log, reader.schema.clock_zone
        self._first = {name: log.fact(name) or np.inf for name in (_FIRST_ROW, _FIRST_LABEL)}
        self._seen = dict(self._first)

    def look_at(self, times: Sequence[float | None], labels: Sequence[Label]) -> None:
        """Start on a call that has rows of these times, and these labels."""
        self._seen = dict(self._first)
        if self._seen[_FIRST_ROW] == np.inf:
            self._see(_FIRST_ROW, times)
        if labels:
            self._see(_FIRST_LABEL, [label.time for label in labels if label.dated])

    def settled(self, label: Label, row_time: float | None) -> Label:
        """Return a dated label with the time from which it counts, or refuse one from before its row."""
        if label.time is None or row_time is None:
            return label
        time = label.time
        if label.dated and not (local := zones.local_of(time, self._zone)) % DAY:
            end = zones.moment_of(local + DAY, self._zone)
            if (time < self._seen[_FIRST_LABEL] and end > self._seen[_FIRST_ROW]) or time < row_time < end:
                time = end - 1e-3
        if time < row_time:
            words, column = self._reader.clock.words, self._reader.schema.label_time or "time"
            raise InputError(
                f"The label is dated {words(time)}, which is before its row's time, {words(row_time)}. A label cannot "
                "be known before its row: check that both are in one time zone.",
                column=column,
            )
        return Label(label.code, time)

    def keep(self) -> None:
        """Log what the call has shown, now that it is taken."""
        if self._seen != self._first:
            self._first = dict(self._seen)
            for name, time in self._first.items():
                self._log.note(name, time)

    def _see(self, name: str, times: Sequence[float | None]) -> None:
        earlier = (cast(float, time) for time in times if time is not None and time < self._seen[name])
        found = (time for time in earlier if zones.local_of(time, self._zone) % DAY)
        self._seen[name] = min(found, default=self._seen[name])
