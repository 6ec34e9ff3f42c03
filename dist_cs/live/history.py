"""What the rows and labels so far have left in memory, under one model, and how the next ones change it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError, warn
from dist_cs.features.aggregates import IS_COSTLY, IS_INNOCENT, VERDICT_COLUMNS
from dist_cs.features.declarations import OWN, ROWS, History
from dist_cs.features.formulas import Stream
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import SCORED, VERDICTS, HistoryPlan
from dist_cs.features.state import State
from dist_cs.live.log import Arrivals, Log, LoggedLabel
from dist_cs.live.messages import KeptSenders, Key, MessagePass, Sender
from dist_cs.live.model import RowModel
from dist_cs.live.related import RelatedTable
from dist_cs.live.runs import Label, LoggedRow, TypedRows
from dist_cs.messages import counted, shown
from dist_cs.read.single_cells import link_name

Keys = dict[str, Sequence[int | None]]  # under each link, the number of each row's value
_AS_PARENTS = Stream(ROWS, "parents")


class Change(NamedTuple):
    """What a verdict does to the sums of its row's keys."""

    time: float
    code: int
    earlier: int | None  # the verdict that it replaces


class Verdict(NamedTuple):
    """One event in the stream of verdicts."""

    place: int
    """Of its row, among some."""
    time: float
    columns: Sequence[int]
    """A value for each of `VERDICT_COLUMNS`."""

    @classmethod
    def of(cls, place: int, change: Change) -> "Verdict":
        time, code, earlier = change
        return cls(place, time, (earlier is None, code - (earlier or 0), 1 - code, code))


@dataclass(frozen=True)
class KeptHistory:
    """A `LiveHistory` as a snapshot holds it."""

    state: dict[str, np.ndarray]
    values: dict[str, pa.LargeStringArray]
    first_seen: dict[str, np.ndarray]
    senders: KeptSenders | None
    rows: int
    related: dict[str, tuple[int, float | None]]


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
        self.related: dict[str, tuple[int, float | None]]
        self.related = dict.fromkeys(model.tables, (0, None)) if kept is None else kept.related
        """For each related table, how many rows have come, and the time of the newest."""
        kinds = [*model.kinds.values(), *(kind for table in model.tables.values() for kind in table.kinds.values())]
        self.numbers: dict[str, dict[str, int]] = {kind: {} for kind in kinds}
        """The number of each value of each kind of link. They only grow."""
        self._first_seen: dict[str, list[float]] = {kind: [] for kind in model.links.values()}
        self._senders: dict[Key, tuple[Sender, ...]] = kept.senders.restored() if kept and kept.senders else {}
        for kind, values in kept.values.items() if kept else ():
            self.numbers[kind].update(zip(values.to_pylist(), range(len(values)), strict=True))
        self._first_seen |= {kind: times.tolist() for kind, times in kept.first_seen.items()} if kept else {}

    @property
    def present(self) -> float:
        return self._state.present

    @property
    def keys(self) -> int:
        return self._state.keys

    def first_seen(self, link: str, value: str | None) -> float:
        """Return the time of the first row that held a value, in any role, or NaN for a blank."""
        kind = self.model.links[link]
        number, times = self.numbers[kind].get(value or ""), self._first_seen[kind]
        return np.nan if number is None or number >= len(times) else times[number]

    def known_keys(self, rows: TypedRows) -> Keys:
        """Return the keys of those links in which none of these rows has a new value, or a blank."""
        keys: Keys = {}
        for link, kind in self.model.kinds.items() if rows.names else ():
            try:
                found = itemgetter(*_values(rows, link))(self.numbers[kind])
            except KeyError:
                continue
            keys[link] = found if type(found) is tuple else (found,)
        return keys

    def score(self, rows: TypedRows, known: Keys) -> Scored:
        """Score rows in this order, and take each in with its labels. `known` are their `known_keys`."""
        return self._score(rows, self._query(rows, self._meet(rows, known)), remember=True)

    def try_out(self, rows: TypedRows) -> Scored:
        """Return what `score` would, and change nothing."""
        sizes = [(numbers, len(numbers)) for numbers in self.numbers.values()]
        try:
            with self._state.trial(rows.times[-1]):
                return self._score(rows, self._query(rows, self._keys(rows, self.model.kinds)), remember=False)
        finally:
            for numbers, size in sizes:
                while len(numbers) > size:
                    numbers.popitem()

    def add(self, table: RelatedTable, rows: TypedRows) -> None:
        """Take in new rows of a related table."""
        count, newest = self.related[table.name]
        for records in table.records(rows, self._keys(rows, table.kinds), count):
            self._state.update(records)
        times = [time for time in (newest, *rows.times) if time is not None]
        self.related[table.name] = count + len(rows), max(times, default=None)

    def relabel(
        self, labels: Sequence[LoggedLabel], logged: Sequence[LoggedRow], before: Mapping[Any, list[Label]], log: Log
    ) -> None:
        """Take in the labels of one call, which are in the log. Their rows are `logged`, and had those `before`."""
        if not self._reads_labels:
            return
        arrival, gone, come, unsure = labels[0].arrival, [], [], dict[tuple[str, int | None, int], int]()
        after = {row.id: list(before[row.id]) for row in logged}
        for label in labels:
            after[label.id].append(Label(label.label, label.time))
        rows = self.model.reader.reread(logged)
        keys = self._keys(rows, self.model.kinds)
        for place, row in enumerate(logged):
            moment = cast(float, row.time)
            old, new = self._changes(moment, before[row.id]), self._changes(moment, after[row.id])
            gone += [Verdict.of(place, change) for change in old if change not in new]
            come += [Verdict.of(place, change) for change in new if change not in old]
            for change in old:
                if change not in new and change.time < self.present:
                    unsure |= {(link, keys[link][place], change.code): place for link in keys}
        if gone:
            self._state.retract(self._records(gone, keys))
        # The state holds only the last time of each class, which may just have been taken back.
        for (link, key, code), place in unsure.items():
            value = rows.names[place] if link == OWN else rows.cells[link][place]
            if key is not None and (time := self._last_verdict(link, value, code, log, arrival)) is not None:
                flag = [name == (IS_COSTLY if code else IS_INNOCENT) for name in VERDICT_COLUMNS]
                alone: Keys = {other: [key if other == link else None] for other in keys}
                self._state.update(self._records([Verdict(0, time, flag)], alone))
        self._state.update(self._records(come, keys))

    def replay(self, log: Log, after: int) -> int:
        """Take in all that the log holds after an arrival, as it was taken then. Return how much that was."""
        count, read, faults = 0, Counter[str](), defaultdict[str, Counter[str]](Counter)
        for run in log.since(after):
            count += sum(map(len, run))
            if run.rows:
                self._replay_rows(run, faults[ROWS])
                read[ROWS] += len(run.rows)
            elif run.labels:
                logged = list(log.find(list({label.id for label in run.labels})).values())
                self.relabel(run.labels, logged, log.labels_of(logged, run.labels[0].arrival), log)
            elif (table := self.model.tables.get(name := run.related[0].name)) is not None:
                if table.streams and table.saved.schema.time and any(one.time is None for one in run.related):
                    raise InputError(f"The state holds no times of the table {shown(name)}. Start a new state.")
                self.add(table, table.reader.reread(run.related, faults[name]))
                read[name] += len(run.related)
        history = cast(History, self.model.history)
        for name, count_read in read.items():
            reader = self.model.reader if name == ROWS else self.model.tables[name].reader
            needed = reader.columns if self.model.networks or name != ROWS else (*reader.links, *history.columns)
            _check_columns({column: faults[name][column] for column in needed}, count_read, name)
        return count

    def snapshot(self) -> Callable[[], KeptHistory]:
        """Copy all this quickly, and return a function that finishes the work, which another thread may call."""
        state, senders, rows, related = self._state.snapshot(), dict(self._senders), self.rows, dict(self.related)
        values = {kind: list(numbers) for kind, numbers in self.numbers.items()}
        first_seen = {kind: np.array(times) for kind, times in self._first_seen.items()}

        def finish() -> KeptHistory:
            texts = {kind: pa.array(some, pa.large_string()) for kind, some in values.items()}
            return KeptHistory(state, texts, first_seen, KeptSenders.of(senders) if senders else None, rows, related)

        return finish

    def _replay_rows(self, run: Arrivals, faults: Counter[str]) -> None:
        rows = self.model.reader.reread(run.rows, faults)
        places = {name: place for place, name in enumerate(rows.names)}
        if len(places) < len(rows) or None in places or None in rows.times:
            raise InputError(
                "Some of the state's rows have no id or no time, which this model needs. Start a new state."
            )
        rows.labels = {place: [Label(row.label)] for place, row in enumerate(run.rows) if row.label is not None}
        for label in run.labels:
            rows.labels.setdefault(places[label.id], []).append(Label(label.label, label.time))
        if self.model.networks:
            self.score(rows, self.known_keys(rows))
        else:
            self._query(rows, self._meet(rows, self.known_keys(rows)), answer=False)
            self.rows += len(rows)

    def _score(self, rows: TypedRows, history: Array, *, remember: bool) -> Scored:
        model = self.model
        inputs = model.encoder(model.numbers(rows), history)
        if model.cascade is None or not model.networks:
            scored = Scored(model.margins(inputs, rows), history.T)
        else:
            messages = MessagePass(model.cascade, self._senders, rows, self.rows)
            scored = Scored(model.margins(inputs, rows, messages), np.hstack([history.T, messages.received()]))
            self._senders.update(messages.changed if remember else ())
        self.rows += remember * len(rows)
        return scored

    def _query(self, rows: TypedRows, keys: Keys, *, answer: bool = True) -> Array:
        """Give the state the rows in runs, each after what its rows are to others: verdicts, and perhaps parents.

        A late row starts a run, so that no row which came before it sees it. Its own verdicts may be due already, and
        so wait for the next.
        """
        state, times = self._state, rows.times
        column = partial(self.model.reader.values, rows)
        records = self._plan.listed(SCORED, times, keys, column)
        parents = self._plan.listed(_AS_PARENTS, times, keys, column) if _AS_PARENTS in self._plan.fields else None
        if parents is None and not self._innocent and not rows.labels:
            return state.query(records, answer=answer)
        found, verdicts, start, present = [], list[Verdict](), 0, state.present

        def run(end: int) -> int:
            if verdicts:
                state.update(self._records(verdicts, keys))
                verdicts.clear()
            if parents is not None:
                state.update(parents[start:end])
            if end > start:
                found.append(state.query(records[start:end], answer=answer))
            return end

        for place, time in enumerate(times):
            if time >= present:
                present = time
            elif parents is not None:
                start = run(place)
            if self._innocent or (self._reads_labels and place in rows.labels):
                changes = self._changes(time, rows.labels.get(place, ()))
                if changes[0].time < present:
                    start = run(place + 1)
                verdicts += [Verdict.of(place, change) for change in changes]
        run(len(rows))
        return found[0] if len(found) == 1 else np.hstack(found)

    def _keys(self, rows: TypedRows, kinds: Mapping[str, str], known: Keys | None = None) -> Keys:
        """Number the values of some links, the new ones too."""
        keys = dict(known or {})
        for link, kind in kinds.items():
            if link not in keys:
                numbers = self.numbers[kind]
                keys[link] = [
                    None if one is None else numbers.setdefault(one, len(numbers)) for one in _values(rows, link)
                ]
        return keys

    def _meet(self, rows: TypedRows, known: Keys) -> Keys:
        """Return the keys of rows that are taken in, and note when each was first held."""
        keys, times = self._keys(rows, self.model.kinds, known), rows.times
        # A related table may have brought a value that no row has held.
        held_before = known if not self.model.tables and min(times) >= self.present else ()
        for link, kind in self.model.links.items():
            if link not in held_before:
                first_seen = self._first_seen[kind]
                first_seen += [np.inf] * (len(self.numbers[kind]) - len(first_seen))
                for number, time in zip(keys[link], times, strict=True):
                    if number is not None and time < first_seen[number]:
                        first_seen[number] = time
        return keys

    def _records(self, verdicts: Sequence[Verdict], keys: Keys) -> Array:
        places, times, values = zip(*verdicts, strict=True) if verdicts else ((), (), ())
        own = {link: [numbers[place] for place in places] for link, numbers in keys.items()}
        columns = {name: [one[at] for one in values] for at, name in enumerate(VERDICT_COLUMNS)}
        return self._plan.listed(VERDICTS, times, own, columns.__getitem__)

    def _changes(self, time: float, labels: Sequence[Label]) -> list[Change]:
        """Return a row's verdicts in order, as `Timeline.known` gives them. Of two with one time, the last holds."""
        due = time + (self.delay or 0.0)
        if not labels and not self._innocent:
            return []
        if len(labels) == 1 and ((known_at := labels[0].time) is None or not self._innocent):
            return [Change(due if known_at is None else known_at, labels[0].code, None)]
        known = {due if label.time is None else label.time: label.code for label in labels}
        if self._innocent and all(moment > due for moment in known):
            known[due] = 0
        ordered = [(0.0, None), *sorted(known.items())]
        return [Change(moment, cast(int, code), earlier) for (_, earlier), (moment, code) in pairwise(ordered)]

    def _last_verdict(self, link: str, value: str, code: int, log: Log, arrival: int) -> float | None:
        """Search the log for the last verdict of one class on a value of a link, among those that count by now.

        One that a delay brought is on the latest row that has one. A later one can only be dated.
        """

        def times(row: LoggedRow) -> list[float]:
            if row.arrival >= arrival or (link != OWN and self.model.reader.reread([row]).cells[link] != [value]):
                return []
            changes = self._changes(cast(float, row.time), log.labels_of([row], arrival + 1)[row.id])
            return [change.time for change in changes if change.code == code and change.time < self.present]

        if link == OWN:
            return max(times(log.find([value])[value]), default=None)
        first, delay = self.first_seen(link, value), self.delay or 0.0
        due = ((cast(float, row.time) + delay, row) for row in log.holding(value, first, self.present - delay))
        by_delay = next((time for time, row in due if time in times(row)), None)
        dated = log.judged(code, first if by_delay is None else by_delay, self.present)
        return next((time for time, row in dated if time in times(row)), by_delay)


def _values(rows: TypedRows, link: str) -> list[Any]:
    return list(map(link_name, rows.names)) if link == OWN else rows.cells[link]


def _check_columns(faults: Mapping[str, int], rows: int, table: str) -> None:
    """A new model may read a column that the logged rows of a table lack."""
    for name, count in faults.items():
        column = shown(name) + ("" if table == ROWS else f" of the table {shown(table)}")
        if count == rows:
            raise InputError(
                f"The model's history is made from the column {column}, which none of the state's rows has in a form "
                "that it can read. Start a new state from files that have it."
            )
        if count:
            warn(
                f"The column {column} is missing or unreadable in {counted(count, 'row')} of the state's {rows:,}, "
                "and counts as blank there."
            )
