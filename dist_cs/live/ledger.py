"""An open state: each row counts once, and is on the disk before its answer is given."""

import sqlite3
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, TypedDict, cast

import numpy as np

from dist_cs.decision.explainer import Reason
from dist_cs.errors import InputError, RunError
from dist_cs.features.kernel.code import Array
from dist_cs.live.admission import Admission
from dist_cs.live.columns import ColumnReader, placed
from dist_cs.live.folder import StateFolder
from dist_cs.live.history import Keys, LiveHistory, Scored
from dist_cs.live.labels import LabelTimes
from dist_cs.live.log import LoggedLabel, LoggedRelated
from dist_cs.live.model import RowModel
from dist_cs.live.reasons import RowReasons
from dist_cs.live.related import RelatedTable
from dist_cs.live.runs import Label, LoggedRow, LoggedRows, TypedRows, by_row
from dist_cs.messages import shown
from dist_cs.read.zones import DAY
from dist_cs.store.location import Place

Source = Literal["call", "file", "first file"]


class ConflictError(InputError):
    """Another row has been scored under the same id."""


class Taken(TypedDict):
    taken: int
    unknown: list[Any]


class Ledger:
    """An open state that takes typed rows and labels. `Live` and `predict --state` both work through it."""

    def __init__(
        self, model: RowModel, state: Place, max_gap: Any = None, *, writes: bool = True, starts: bool = True
    ) -> None:
        self.model, self.reader, self._max_gap = model, model.reader, _max_gap(model, max_gap)
        self.folder = StateFolder(state, model, writes=writes, starts=starts)
        self.log, self.opened_at = self.folder.log, self.folder.arrival
        self.totals: Counter[str] = Counter()
        """The rows, flags, late rows, labels and related rows that have been taken since it was opened."""
        self.admission = Admission(model, self.folder)
        self._label_times, self._lock = LabelTimes(self.reader, self.log), threading.RLock()
        self._uncommitted: dict[str, int] | None = None if writes else Counter()  # a reader stays in one transaction
        self._within: int | None = None  # the thread whose transaction is open
        self._ahead = self._closed = False  # the first says that memory may hold what the log does not

    def together(self) -> AbstractContextManager[Any]:
        """All that is taken in the block reaches the disk at its end, in one sync, or else none of it does."""
        return self._lock if self._within == threading.get_ident() else self._transaction()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock:
            if self._uncommitted is not None:
                yield
                return
            if self._closed:
                raise RunError("This state has been closed. Open it again.")
            try:
                if self._ahead:
                    self._recover()
                self.log.begin()
                taken = self._uncommitted = defaultdict(int)
                self._within = threading.get_ident()
                yield
                self.log.commit()
            except BaseException as error:
                self.log.roll_back()
                if isinstance(error, sqlite3.Error):
                    raise self.folder.fault(error) from error
                raise
            finally:
                self._uncommitted = self._within = None
            if self._ahead:
                self._ahead = False
                for name, count in taken.items():
                    self.totals[name] += count
                self.folder.count(taken["rows"] + taken["labels"] + taken["related"])

    @property
    def empty_tables(self) -> list[str]:
        """The related tables that the model reads, and of which no row has come."""
        counts = self.folder.history.related if self.folder.history else {}
        return [name for name, (count, _) in counts.items() if not count and self.model.tables[name].streams]

    def take(self, rows: TypedRows, *, remember: bool = True, source: Source = "call") -> LoggedRows:
        """Score rows, in order of their times, and return each one's entry in the log. A fault changes nothing.

        The history that a file needs is for the caller to check, and so are the gaps and links of a state's first.
        """
        history = self.folder.history
        if history is None:
            return self._add(rows, 0, remember)
        known, present = self.log.find(rows.names), history.present
        fresh = _new(rows, known.values(), self.reader)
        if fresh.times != sorted(fresh.times):
            fresh = fresh.take(sorted(range(len(fresh)), key=fresh.times.__getitem__))
        keys = history.known_keys(fresh)
        if fresh.times and source != "first file":
            if fresh.times[-1] - present >= self._max_gap:  # else no gap is that long
                self._check_gaps(fresh, present)
            self.admission.check_strays(fresh)
            if source == "call":
                self.admission.check_history(max(fresh.times[0], present))
            self.admission.check_links(fresh, keys)
        added = self._add(fresh, bisect_left(fresh.times, present), remember, keys)
        if fresh is rows:
            return added
        known.update(zip(added.id, added.rows(), strict=True))
        return LoggedRows.of([known[name] for name in rows.names])

    def take_related(self, table: RelatedTable, rows: TypedRows) -> None:
        """Take rows of a related table. A repeated one does nothing."""
        known, first = self.log.find_related(table.name, rows.names), self.folder.arrival + 1
        if new := _new(rows, known, table.reader, f" of the table {shown(table.name)}"):
            self._label_times.look_at([], [])
            self._change(first + len(new) - 1, related=len(new))
            arrivals, cells = range(first, first + len(new)), by_row(new.cells, len(new))
            self.log.add_related(map(LoggedRelated, arrivals, new.names, new.times, cells, repeat(table.name)))
            cast(LiveHistory, self.folder.history).add(table, new)

    def take_labels(self, labels: Sequence[tuple[Any, str, Label]]) -> Taken:
        """Take labels on earlier rows, each with its id as it was given and as text. A repeated one does nothing."""
        rows, history = self.log.find([name for _, name, _ in labels]), self.folder.history
        before, arrival, new = self.log.labels_of(list(rows.values())), self.folder.arrival + 1, []
        known = dict(before)
        self._label_times.look_at([], [label for _, name, label in labels if name in rows])
        for place, (_, name, label) in enumerate(labels):
            if name not in rows:
                continue
            try:
                label = self._label_times.settled(label, rows[name].time)
            except InputError as error:
                raise InputError(
                    placed(f"On {shown(name)}: {error.args[0]}", place, len(labels)), column=error.column
                ) from None
            alike = [one for one in known[name] if label.time in (None, one.time)]
            if not alike or alike[-1].code != label.code:
                moment = history.present if history and label.time is None else label.time
                known[name] = [*known[name], Label(label.code, moment)]
                new.append(LoggedLabel(arrival, name, moment, label.code))
        if new:
            self._change(arrival, labels=len(new))
            self.log.add_labels(new)
            if history is not None:
                changed = [row for name, row in rows.items() if known[name] is not before[name]]
                history.relabel(new, changed, before, self.log)
        unknown = [id for id, name, _ in labels if name not in rows]
        return Taken(taken=len(labels) - len(unknown), unknown=unknown)

    def reasons(self, logged: LoggedRow, top: int, *, raising: bool = False) -> list[Reason]:
        """Return the reasons for an answer, unless another model gave it. `raising` asks for those that raised it."""
        if logged.model != self.folder.model_number:
            return []
        return self._reasons(self.reader.reread([logged]), self.inputs(logged), raising or logged.flag, top)

    def inputs(self, logged: LoggedRow) -> Array:
        return self.log.inputs(logged.arrival) if logged.inputs is None else logged.inputs

    def warm_up(self) -> None:
        """Load or compile every kernel now, and not in the first request."""
        history = self.folder.history
        self.admission.warm_up()
        time = history.present if history and history.rows else 0.0
        row = TypedRows([""], [""], [time], {column: [None] for column in self.reader.columns})
        for copies in (1, 8):
            self._reasons(row, self._scored(row.take([0] * copies), remember=False).inputs[0], True, 1)

    def check_history(self) -> None:
        """Refuse a state that has rows, but too few to score the next one."""
        if (history := self.folder.history) is not None and history.rows:
            Admission(self.model, self.folder).check_history(history.present)

    def forget(self, before: float | None) -> int:
        with self._lock:
            with self.together():
                count = self.log.forget(before, self.model.children)
                self.check_history()
            try:
                self._ahead = True
                self.folder.replace_snapshot()
                self.admission = Admission(self.model, self.folder)
                self._ahead, self.opened_at = False, min(self.opened_at, self.folder.arrival)
                self.log.compact()
            except sqlite3.Error as error:
                raise RunError(f"The rows are forgotten, but the log could not be written anew: {error}.") from error
        return count

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self.folder.close(save=not self._ahead)

    @cached_property
    def _reasons(self) -> RowReasons:
        return RowReasons(self.model)

    def _add(self, rows: TypedRows, late: int, remember: bool, keys: Keys | None = None) -> LoggedRows:
        """Score new rows, of which the first so many are `late`."""
        if not rows:
            return LoggedRows.of([])
        count, model, first = len(rows), self.model, self.folder.arrival + 1
        thresholds, dated = model.thresholds(rows), self._dated_labels(rows, first)
        if remember:
            self._change(first + count - 1, rows=count, late=late)
        scored = self._scored(rows, remember, keys)
        probabilities = model.probabilities(scored.margins)
        flags = (probabilities > thresholds).tolist()
        labels: list[int | None] = [None] * count
        for place, (label, *_) in rows.labels.items():
            labels[place] = label.code if label.time is None else None
        logged = LoggedRows(
            range(first, first + count),
            rows.names,
            rows.times,
            labels,
            scored.margins.tolist(),
            probabilities.tolist(),
            flags,
            [True] * late + [False] * (count - late),
            [self.folder.model_number] * count,
            rows.cells,
            scored.inputs,
        )
        if remember:
            self.log.add_rows(logged)
            if dated:
                self.log.add_labels(dated)
            assert self._uncommitted is not None
            self._uncommitted["flagged"] += flags.count(True)
        return logged

    def _scored(self, rows: TypedRows, remember: bool, keys: Keys | None = None) -> Scored:
        if (history := self.folder.history) is not None:
            return history.score(rows, keys or {}) if remember else history.try_out(rows)
        model, nothing = self.model, np.empty((0, len(rows)), np.float32)
        return Scored(model.margins(model.encoder(model.numbers(rows), nothing), rows), nothing.T)

    def _dated_labels(self, rows: TypedRows, first: int) -> list[LoggedLabel]:
        """Settle the times of the labels that came with some rows, and return those that have one."""
        history, dated = self.folder.history, []
        labels = [label for some in rows.labels.values() for label in some if label.time is not None]
        self._label_times.look_at(rows.times, labels)
        if not rows.labels:
            return []
        needs_time = history is not None and history.delay is None and self.model.estimator.uses_labels_
        for place, some in rows.labels.items():
            name, rows.labels[place] = rows.names[place], list(some)
            for number, label in enumerate(some):
                if label.time is not None and name is not None:
                    label = rows.labels[place][number] = self._label_times.settled(label, rows.times[place])
                    dated.append(LoggedLabel(first + place, name, label.time, label.code))
                elif needs_time:
                    column = self.reader.schema.label_time
                    raise InputError(
                        f"The label of {shown(name)} has no time in column {shown(column)}, and the model has no "
                        "delay to stand in for it. Fill it in, or send the label later.",
                        column=column,
                    )
        return dated

    def _change(self, arrival: int, **counts: int) -> None:
        """Note that the checks are passed, and that memory is about to be ahead of the disk."""
        assert self._uncommitted is not None
        self._ahead, self.folder.arrival = True, arrival
        for name, count in counts.items():
            self._uncommitted[name] += count
        self._label_times.keep()

    def _check_gaps(self, rows: TypedRows, present: float) -> None:
        """An empty state may start at any date but one that is still to come."""
        span, newest = self.model.decider.profile.span, "the newest row so far"
        if present == -np.inf and span is not None and span.dated and rows.times[0] > time.time():
            present, newest = span.last, "the last row of the fit"
        for name, moment in zip(rows.names, rows.times, strict=True):
            if moment - present > self._max_gap and present > -np.inf and abs(moment - time.time()) > DAY:
                clock = self.reader.clock
                raise InputError(
                    f"The row {shown(name)} is of {clock.words(moment)}, which is more than "
                    f"{clock.span_words(self._max_gap)} after {newest}, of {clock.words(present)}. "
                    "Correct its time, give the rows between them first, or allow the gap with --max-gap.",
                    column=self.reader.schema.time,
                )
            if moment > present:
                present, newest = moment, "the newest row so far"

    def _recover(self) -> None:
        """A call failed halfway. Once the disk takes writes again, bring memory back to where the log is."""
        self.log.check_room()
        self.folder.reload()
        self.admission = Admission(self.model, self.folder)
        self._label_times, self._ahead = LabelTimes(self.reader, self.log), False


def _new(
    rows: TypedRows, known: Collection[LoggedRow | LoggedRelated], reader: ColumnReader, where: str = ""
) -> TypedRows:
    """Return the first row under each id that is not `known`, and refuse one that differs from its id's first."""
    if not known and len(set(rows.names)) == len(rows):
        return rows
    earlier, new = reader.reread(list(known)), []
    firsts = {name: (earlier, place) for place, name in enumerate(earlier.names)}
    for place, name in enumerate(rows.names):
        if name not in firsts:
            firsts[name] = rows, place
            new.append(place)
        elif (column := reader.difference(rows, place, *firsts[name])) is not None:
            message = f"Another row{where} has the id {shown(name)}: they differ in {shown(column)}."
            raise ConflictError(f"{message} An id counts once.", column=column)
    return rows.take(new)


def _max_gap(model: RowModel, given: Any) -> float:
    if given is not None:
        return model.reader.duration(given, "--max-gap")
    if (span := model.decider.profile.span) is not None:
        return (span.last - span.first) / 10
    return model.history.scales[0] if model.history else np.inf
