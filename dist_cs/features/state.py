"""History as a state that is kept. A batch is a replay through it, so that live and batch cannot differ."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import numpy as np

from dist_cs.features.aggregates import VERDICT_COLUMNS
from dist_cs.features.formulas import Field
from dist_cs.features.kernel.code import (
    HEAD,
    JOURNALLED,
    KEYS,
    MORE_CELLS,
    MORE_KEYS,
    MORE_LANES,
    STREAM,
    TAIL,
    TIME,
    USED,
    VOID,
    Array,
    Memory,
)
from dist_cs.features.kernel.keys import FULLEST, rehash, undo
from dist_cs.features.kernel.loop import replay
from dist_cs.features.plan import VERDICTS, HistoryPlan

_LANES = 40  # rows that are done together. With a power of two, their registers would crowd one place in the cache.
_SPARE = 256  # the least room that an array is given to grow in


class State:
    """What the events so far have left, under one plan. Events and rows come as the plan's records.

    An event waits in a queue until a strictly later row comes. So rows of one time do not see each other, and a verdict
    that is given ahead of its time falls due by itself. An event from before the present counts at its true time.
    """

    def __init__(self, plan: HistoryPlan) -> None:
        self.plan = plan
        self._memory = Memory(
            cells=plan.empty.copy(),
            slots=np.zeros((_SPARE, 2), np.int64),
            queue=np.empty((0, plan.width)),
            journal=np.empty(0),
            counts=np.zeros(MORE_LANES + 1, np.int64),
            present=np.array([-np.inf]),
            of_rows=plan.of_rows.repeat(_LANES, axis=1),
            of_events=plan.of_events.copy(),
            chains=np.empty((1, 2), np.int64),
            values=np.empty(len(plan.code.writes) + len(plan.code.rates)),
        )
        self._memory.counts[[USED, JOURNALLED]] = len(plan.empty), -1

    @property
    def present(self) -> float:
        """The time of the newest row."""
        return float(self._memory.present[0])

    @property
    def keys(self) -> int:
        """How many keys, and pairs of keys, have had an event. Memory grows with these, and with the queue."""
        return int(self._memory.counts[KEYS])

    def query(self, rows: Array, *, answer: bool = True) -> Array:
        """Return the features of these rows, with a line for each feature. Each row then is an event for the next.

        They should be in order of time. One from before the present gets what the state holds by then. Without
        `answer` the rows are only taken in.
        """
        if self._memory.counts[HEAD] < len(rows):
            self._requeue(self._waiting, len(rows))
        out = np.empty((len(self.plan.code.outputs) if answer else 0, len(rows)), np.float32)
        self._replay(rows, -np.inf, out)
        return out

    def update(self, events: Array) -> None:
        """Take in events of any streams, at any times and in any order."""
        if not len(events):
            return
        if len(events) > 1:
            events = events[np.argsort(events[:, TIME], kind="stable")]
        counts, count = self._memory.counts, len(events)
        if counts[TAIL] + count > len(self._memory.queue) or counts[HEAD] < count:
            self._requeue(self._waiting, count)
        queue, head, tail = self._memory.queue, counts[HEAD], counts[TAIL]
        if head == tail or events[0, TIME] >= queue[tail - 1, TIME]:
            queue[tail : tail + count], counts[TAIL] = events, tail + count
            return
        # The events that wait make way towards whichever end of the queue is nearer.
        times = queue[head:tail, TIME]
        low, high = head + bisect_right(times, events[0, TIME]), head + bisect_right(times, events[-1, TIME])
        if high - head < tail - low:
            queue[head - count : high], counts[HEAD] = _merged(queue[head:high], events), head - count
        else:
            queue[low : tail + count], counts[TAIL] = _merged(queue[low:tail], events), tail + count

    def retract(self, verdicts: Array) -> Array:
        """Take back verdicts that were given to `update`, and return those that had counted already.

        The state holds only the last time of each class, so where one of those was it, that time is now unknown. To
        restore it, `update` with the last verdict that stands, as one that adds nothing to any sum.
        """
        waiting, counted = self._waiting, np.ones(len(verdicts), bool)
        for place, verdict in enumerate(verdicts):
            alike = waiting[
                bisect_left(waiting[:, TIME], verdict[TIME]) : bisect_right(waiting[:, TIME], verdict[TIME])
            ]
            same = ((alike == verdict) | (np.isnan(alike) & np.isnan(verdict))).all(axis=1)
            if same.any():
                alike[same.argmax(), STREAM], counted[place] = VOID, False
        opposites, fields = verdicts[counted], self.plan.fields[VERDICTS]
        opposites[:, [fields[one] for name in VERDICT_COLUMNS if (one := Field("column", name)) in fields]] *= -1
        self.advance(self.present)
        self.update(opposites)
        self.advance(self.present)
        return verdicts[counted]

    def advance(self, time: float) -> None:
        """Let all events from before this time count, as a row of this time would."""
        self._replay(np.empty((0, self.plan.width)), time, np.empty((0, 0), np.float32))

    @contextmanager
    def trial(self, until: float) -> Iterator[None]:
        """Undo at the end of the block all that is done in it, which may be about rows up to this time."""
        before, counts, present = self._memory, self._memory.counts.copy(), self.present
        self._requeue(self._waiting[: bisect_left(self._waiting[:, TIME], max(until, present))], 0)
        before.counts[JOURNALLED] = 0
        try:
            yield
        finally:
            after = self._memory
            undo(after.cells, after.journal[: after.counts[JOURNALLED]])
            after.counts[[HEAD, TAIL, JOURNALLED]], after.present[0] = counts[[HEAD, TAIL, JOURNALLED]], present
            self._memory = after._replace(queue=before.queue)

    def snapshot(self) -> dict[str, Array]:
        """Return a copy of all that the state holds. It means something only under the same plan."""
        memory = self._memory
        return {
            "cells": memory.cells[: memory.counts[USED]].copy(),
            "keys": memory.slots.compress(memory.slots[:, 1] != 0, axis=0),
            "queue": self._waiting.copy(),
            "present": memory.present.copy(),
        }

    @classmethod
    def restored(cls, plan: HistoryPlan, snapshot: Mapping[str, Array]) -> Self:
        self = cls(plan)
        self._memory.counts[[USED, KEYS]] = len(snapshot["cells"]), len(snapshot["keys"])
        self._memory = self._memory._replace(cells=np.array(snapshot["cells"]), present=np.array(snapshot["present"]))
        self._rehash(np.array(snapshot["keys"]), len(snapshot["keys"]))
        self._requeue(snapshot["queue"], 0)
        return self

    @property
    def _waiting(self) -> Array:
        memory = self._memory
        return memory.queue[memory.counts[HEAD] : memory.counts[TAIL]]

    def _replay(self, rows: Array, until: float, out: Array) -> None:
        done = replay(self.plan.code, self._memory, rows, 0, until, out)
        while self._memory.counts[MORE_LANES]:
            self._make_room()
            done = replay(self.plan.code, self._memory, rows, done, until, out)

    def _make_room(self) -> None:
        memory = self._memory
        used, keys, journalled, more_cells, more_keys = memory.counts[[USED, KEYS, JOURNALLED, MORE_CELLS, MORE_KEYS]]
        journal = memory.journal if journalled < 0 else _grown(memory.journal, journalled, more_cells + 2 * more_keys)
        self._memory = memory._replace(cells=_grown(memory.cells, used, more_cells), journal=journal)
        if (lanes := memory.counts[MORE_LANES]) > len(memory.chains):
            lanes = max(lanes, 2 * len(memory.chains)) | 1
            chains = np.empty((lanes, 2), np.int64)
            self._memory = self._memory._replace(of_events=self.plan.of_events.repeat(lanes, axis=1), chains=chains)
        if keys + more_keys > FULLEST * len(memory.slots):
            self._rehash(memory.slots, keys + more_keys)

    def _rehash(self, entries: Array, keys: int) -> None:
        slots = np.zeros((int(2 * keys / FULLEST) + _SPARE, 2), np.int64)
        rehash(entries, slots)
        self._memory = self._memory._replace(slots=slots)

    def _requeue(self, waiting: Array, more: int) -> None:
        """Put these records into a new queue, with room for as many more before them, and after them."""
        room = more + len(waiting) // 2 + _SPARE
        queue = np.empty((len(waiting) + 2 * room, self.plan.width))
        queue[room : room + len(waiting)] = waiting
        self._memory = self._memory._replace(queue=queue)
        self._memory.counts[[HEAD, TAIL]] = room, room + len(waiting)


def _merged(records: Array, others: Array) -> Array:
    return np.insert(records, records[:, TIME].searchsorted(others[:, TIME], "right"), others, axis=0)


def _grown(array: Array, used: int, more: int) -> Array:
    """Memory that is never written costs nothing, so an array can afford to double."""
    if used + more <= len(array):
        return array
    larger = np.empty(2 * used + more + _SPARE)
    larger[:used] = array[:used]
    return larger
