"""The history of whole tables, by a replay of their events through a new state."""

from collections.abc import Mapping

import numpy as np

from dist_cs.features.formulas import Stream
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import SCORED, VERDICTS, Events, HistoryPlan
from dist_cs.features.state import State
from dist_cs.read.timeline import Verdicts

_CELLS = 2**20  # the features of the rows that are replayed at a time
_EVENTS = 2**16  # of one stream, that are taken in at a time


def replay(
    plan: HistoryPlan,
    rows: Events,
    verdicts: Verdicts | None,
    tables: Mapping[str, Events] | None = None,
    asked: Array | None = None,
) -> dict[str, Array]:
    """Return each feature of each row, given the verdicts on the rows and the other tables that the plan reads.

    If only some rows are marked as `asked`, the features are theirs alone, and the others are only their history.
    """
    state, feeds, every = State(plan), [], rows
    if asked is not None:
        rows = every.among(asked)
        if plan.fields[SCORED] and not asked.all():
            feeds.append(_Feed(SCORED, every.among(~asked)))
    scored = _Feed(SCORED, rows, ends=True)
    for stream in plan.fields:
        if stream == VERDICTS and verdicts is not None:
            feeds.append(_Feed(stream, every.verdicts(verdicts)))
        elif stream not in (SCORED, VERDICTS):
            events = (tables or {})[stream.table] if stream.table else every
            if stream.role == "parents" and events.as_parents is not None:
                events = events._replace(times=events.as_parents)
            feeds.append(_Feed(stream, events))
    columns = {name: np.empty(len(rows.times), np.float32) for name in plan.history.features}
    step = max(256, _CELLS // max(len(columns), 16))
    while scored.done < len(rows.times):
        until = min([scored.time_after(step), *(feed.time_after(_EVENTS) for feed in feeds)])
        for feed in feeds:
            state.update(plan.records(feed.stream, feed.events, feed.take(until)))
        chosen = scored.take(until, step)
        places = slice(scored.done - len(chosen), scored.done) if scored.in_order else chosen
        for column, values in zip(columns.values(), state.query(plan.records(SCORED, rows, chosen)), strict=True):
            column[places] = values
        state.advance(until)
    return columns


class _Feed:
    """Hands out the events of one stream in order of time."""

    def __init__(self, stream: Stream, events: Events, *, ends: bool = False) -> None:
        self.stream, self.events, self.done, self._ends = stream, events, 0, ends
        self.in_order = bool((events.times[1:] >= events.times[:-1]).all())
        self._order = None if self.in_order else np.argsort(events.times, kind="stable")
        self._times = events.times if self._order is None else events.times[self._order]

    def time_after(self, count: int) -> float:
        """Return the time up to which about so many more events come. The scored rows' last time ends it all."""
        if self.done + count >= len(self._times) and not self._ends:
            return np.inf
        return float(self._times[min(self.done + count, len(self._times)) - 1])

    def take(self, until: float, most: int | None = None) -> Array:
        first, self.done = self.done, int(self._times.searchsorted(until, "right"))
        if most is not None:
            self.done = min(self.done, first + most)
        return np.arange(first, self.done) if self._order is None else self._order[first : self.done]
