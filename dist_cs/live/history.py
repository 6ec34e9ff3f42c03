"""What the rows and labels so far have left in memory, under one model, and how the next ones change it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError, warn
from dist_cs.features.aggregates import IS_COSTLY, IS_INNOCENT, VERDICT_COLUMNS
from dist_cs.features.declarations import History
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import SCORED, VERDICTS, HistoryPlan
from dist_cs.features.state import State
from dist_cs.live.log import Log, LoggedLabel, LoggedRow
from dist_cs.live.messages import KeptSenders, Key, MessagePass, Sender
from dist_cs.live.model import RowModel
from dist_cs.live.rows import Label, Row
from dist_cs.messages import counted, shown

Keys = dict[str, int | None]  # the number of a row's value under each link


class Change(NamedTuple):
    """What a verdict does to the sums of its row's keys."""

    time: float
    code: int
    earlier: int | None  # the verdict that it replaces


_COLUMNS = {
    (code, earlier): dict(zip(VERDICT_COLUMNS, (earlier is None, code - (earlier or 0), 1 - code, code), strict=True))
    for code in (0, 1)
    for earlier in (None, 0, 1)
}


@dataclass(frozen=True)
class KeptHistory:
    """A `LiveHistory` as a snapshot holds it."""

    state: dict[str, np.ndarray]
    values: dict[str, pa.LargeStringArray]
    first_seen: dict[str, np.ndarray]
    senders: KeptSenders | None
    rows: int


class Scored(NamedTuple):
    margins: Array
    inputs: Array
    """What the log keeps of each row for its reasons."""


class LiveHistory:
    def __init__(self, model: RowModel, plan: HistoryPlan, kept: KeptHistory | None = None) -> None:
        self.model, self._plan, schema = model, plan, model.reader.schema
        self.delay = None if schema.label_delay is None else model.reader.duration(schema.label_delay, "--label-delay")
        self._reads_labels = VERDICTS in plan.fields
        self._innocent = self._reads_labels and schema.unlabelled == "innocent" and not schema.positives_only
        self._state = State(plan) if kept is None else State.restored(plan, kept.state)
        self.rows = 0 if kept is None else kept.rows
        self.numbers: dict[str, dict[str, int]] = {kind: {} for kind in model.links.values()}
        """The number of each value of each kind of link. They only grow."""
        self._first_seen: dict[str, list[float]] = {kind: [] for kind in self.numbers}
        self._senders: dict[Key, tuple[Sender, ...]] = kept.senders.restored() if kept and kept.senders else {}
        for kind, values in kept.values.items() if kept else ():
            self.numbers[kind].update(zip(values.to_pylist(), range(len(values)), strict=True))
            self._first_seen[kind] += cast(KeptHistory, kept).first_seen[kind].tolist()
        self._links = [(link, self.numbers[kind], self._first_seen[kind]) for link, kind in model.links.items()]

    @property
    def present(self) -> float:
        return self._state.present

    @property
    def keys(self) -> int:
        return self._state.keys

    def first_seen(self, link: str, value: str | None) -> float:
        """Return the time of the first row that held a value, in any role, or NaN for a blank."""
        kind = self.model.links[link]
        return self._first_seen[kind][self.numbers[kind][value]] if value in self.numbers[kind] else np.nan

    def score(self, rows: Sequence[Row]) -> Scored:
        """Score rows in this order, and take each in with its labels."""
        return self._score(rows, self._query(rows, [self._keys(row) for row in rows]), remember=True)

    def try_out(self, rows: Sequence[Row]) -> Scored:
        """Return what `score` would, and change nothing."""
        new: dict[str, dict[str, int]] = {kind: {} for kind in self.numbers}

        def number(kind: str, value: str | None) -> int | None:
            if value is None or value in self.numbers[kind]:
                return self.numbers[kind].get(value or "")
            return new[kind].setdefault(value, len(self.numbers[kind]) + len(new[kind]))

        keys = [{link: number(kind, row.cells[link]) for link, kind in self.model.links.items()} for row in rows]
        with self._state.trial(cast(float, rows[-1].time)):
            return self._score(rows, self._query(rows, keys), remember=False)

    def relabel(self, labels: Sequence[LoggedLabel], log: Log) -> None:
        """Take in the labels of one call, which are about rows that are in the log, and are there themselves."""
        if not self._reads_labels:
            return
        arrival, gone, come, unsure = labels[0].arrival, [], [], set()
        rows = list(log.find(list({label.id for label in labels})).values())
        before, after = log.labels_of(rows, arrival), log.labels_of(rows, arrival + 1)
        for row in rows:
            old, new = (self._changes(cast(float, row.time), some[row.id]) for some in (before, after))
            cells = self.model.reader.reread(row.cells)
            keys = self._known_keys(cells)
            gone += [self._verdict(keys, change) for change in old if change not in new]
            come += [self._verdict(keys, change) for change in new if change not in old]
            for change in old:
                if change not in new and change.time < self.present:
                    unsure |= {(link, cells[link], change.code) for link in keys if cells[link] is not None}
        if gone:
            self._state.retract(np.array(gone, np.float64))
        # The state holds only the last time of each class, which may just have been taken back.
        for link, value, code in sorted(unsure):
            if (time := self._last_verdict(link, value, code, log, arrival)) is not None:
                keys = dict.fromkeys(self.model.links) | {link: self.numbers[self.model.links[link]][value]}
                flag = dict.fromkeys(VERDICT_COLUMNS, 0) | {IS_COSTLY if code else IS_INNOCENT: 1}
                come.append(self._plan.record(VERDICTS, time, keys, flag))
        self._state.update(np.array(come, np.float64))

    def replay(self, log: Log, after: int) -> int:
        """Take in all that the log holds after an arrival, as it was taken then. Return how much that was."""
        reader, count, faults, read = self.model.reader, 0, Counter[str](), self.rows
        for logged, labels in log.since(after):
            count += len(logged) + len(labels)
            if labels and not logged:
                self.relabel(labels, log)
            if not logged:
                continue
            rows = {
                id: Row(id, id, time, reader.reread(cells, faults), () if code is None else (Label(code),))
                for _, id, time, code, cells in logged
            }
            if len(rows) < len(logged) or None in rows or any(row.time is None for row in rows.values()):
                raise InputError(
                    "Some of the state's rows have no id or no time, which this model needs. Start a new state."
                )
            for label in labels:
                rows[label.id].labels = (*rows[label.id].labels, Label(label.label, label.time))
            some = list(rows.values())
            if self.model.networks:
                self.score(some)
            else:
                self._query(some, [self._keys(row) for row in some], answer=False)
                self.rows += len(some)
        self._check_columns(faults, self.rows - read)
        return count

    def snapshot(self) -> Callable[[], KeptHistory]:
        """Copy all this quickly, and return a function that finishes the work, which another thread may call."""
        state, senders, rows = self._state.snapshot(), dict(self._senders), self.rows
        values = {kind: list(numbers) for kind, numbers in self.numbers.items()}
        first_seen = {kind: np.array(times) for kind, times in self._first_seen.items()}

        def finish() -> KeptHistory:
            texts = {kind: pa.array(some, pa.large_string()) for kind, some in values.items()}
            return KeptHistory(state, texts, first_seen, KeptSenders.of(senders) if senders else None, rows)

        return finish

    def _score(self, rows: Sequence[Row], history: Array, *, remember: bool) -> Scored:
        model = self.model
        inputs = model.encoder(model.numbers(rows), history)
        if model.cascade is None or not model.networks:
            scored = Scored(model.margins(inputs, rows), history.T)
        else:
            messages = MessagePass(model.cascade, self._senders, rows, self.rows)
            scored = Scored(model.margins(inputs, rows, messages), np.hstack([history.T, *messages.states]))
            self._senders.update(messages.changed if remember else ())
        self.rows += remember * len(rows)
        return scored

    def _query(self, rows: Sequence[Row], keys: list[Keys], *, answer: bool = True) -> Array:
        """A late row's own label may be due already, and so is held back until that row has been scored."""
        state, record, found = self._state, self._plan.record, []
        records: list[list[float | None]] = []
        verdicts: list[list[float | None]] = []
        present = state.present
        for row, own in zip(rows, keys, strict=True):
            time = cast(float, row.time)
            records.append(record(SCORED, time, own, row.cells))
            if time > present:
                present = time
            if not self._innocent and not (row.labels and self._reads_labels):
                continue
            changes = self._changes(time, row.labels)
            if changes[0].time < present:
                state.update(np.array(verdicts, np.float64))
                found.append(state.query(np.array(records, np.float64), answer=answer))
                records, verdicts = [], []
            verdicts += [self._verdict(own, change) for change in changes]
        if verdicts:
            state.update(np.array(verdicts, np.float64))
        if records:
            found.append(state.query(np.array(records, np.float64), answer=answer))
        return found[0] if len(found) == 1 else np.hstack(found)

    def _keys(self, row: Row) -> Keys:
        keys: Keys = {}
        for link, numbers, first_seen in self._links:
            number = keys[link] = (
                None if (value := row.cells[link]) is None else numbers.setdefault(value, len(numbers))
            )
            if number == len(first_seen):
                first_seen.append(cast(float, row.time))
            elif number is not None and row.time < first_seen[number]:  # type: ignore[operator]
                first_seen[number] = cast(float, row.time)
        return keys

    def _known_keys(self, cells: dict[str, str]) -> Keys:
        return {link: numbers.get(cells[link]) for link, numbers, _ in self._links}

    def _changes(self, time: float, labels: Sequence[Label]) -> list[Change]:
        """Return a row's verdicts in order, as `Timeline.known` gives them. Of two with one time, the last holds."""
        due = time + (self.delay or 0.0)
        if len(labels) == 1 and labels[0].time is None:
            return [Change(due, labels[0].code, None)]
        known = {due if label.time is None else label.time: label.code for label in labels}
        if self._innocent and all(moment > due for moment in known):
            known[due] = 0
        ordered = [(0.0, None), *sorted(known.items())]
        return [Change(moment, cast(int, code), earlier) for (_, earlier), (moment, code) in pairwise(ordered)]

    def _verdict(self, keys: Keys, change: Change) -> list[float | None]:
        return self._plan.record(VERDICTS, change.time, keys, _COLUMNS[change.code, change.earlier])

    def _last_verdict(self, link: str, value: str, code: int, log: Log, arrival: int) -> float | None:
        """Search the log for the last verdict of one class on a link's value, among those that count by now.

        One that a delay brought is on the latest row that has one. A later one can only be dated.
        """

        def times(rows: Iterator[LoggedRow] | list[LoggedRow]) -> Iterator[tuple[float, bool]]:
            for row in rows:
                if row.arrival < arrival and self.model.reader.reread(row.cells)[link] == value:
                    own, labels = cast(float, row.time), log.labels_of([row], arrival + 1)[row.id]
                    for change in self._changes(own, labels):
                        if change.code == code and change.time < self.present:
                            yield change.time, change.time == own + (self.delay or 0.0)

        first = self.first_seen(link, value)
        earlier = log.holding(value, first, self.present - (self.delay or 0.0), arrival)
        found = [time for time, by_delay in islice(filter(lambda one: one[1], times(earlier)), 1)]
        found += [time for time, _ in times(log.judged_holding(value, code, max([first, *found]), self.present))]
        return max(found, default=None)

    def _check_columns(self, faults: Counter[str], rows: int) -> None:
        """A new model may read a column that the logged rows lack."""
        history = cast(History, self.model.history)
        for column in self.model.reader.columns if self.model.networks else (*self.model.links, *history.columns):
            if faults[column] == rows > 0:
                raise InputError(
                    f"The model's history is made from the column {shown(column)}, which none of the state's rows has "
                    "in a form that it can read. Start a new state from files that have it."
                )
            if faults[column]:
                warn(
                    f"The column {shown(column)} is missing or unreadable in {counted(faults[column], 'row')} of the "
                    f"state's {rows:,}, and counts as blank there."
                )
