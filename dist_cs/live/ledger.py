"""An open state: each row counts once, and is on the disk before its answer is given."""

import sqlite3
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from operator import attrgetter, is_
from typing import Any, TypedDict, cast

import numpy as np

from dist_cs.decision.explainer import Reason
from dist_cs.errors import InputError, RunError
from dist_cs.live.columns import ColumnReader, Label, Row, placed
from dist_cs.live.folder import StateFolder
from dist_cs.live.history import LiveHistory, Scored
from dist_cs.live.labels import LabelTimes
from dist_cs.live.log import LoggedLabel, LoggedRelated, LoggedRow, LoggedRows
from dist_cs.live.model import RowModel
from dist_cs.live.reasons import RowReasons
from dist_cs.live.related import RelatedTable
from dist_cs.messages import shown
from dist_cs.read.zones import DAY
from dist_cs.store.location import Place

_TIME = attrgetter("time")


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

    def take(self, rows: Sequence[Row], *, remember: bool = True, any_gaps: bool = False) -> LoggedRows:
        """Score rows, in order of their times, and return each one's entry in the log. A fault changes nothing."""
        history = self.folder.history
        if history is None:
            return self._add(rows, 0, remember)
        known, present = self.log.find([row.name for row in rows]), history.present
        fresh = sorted(_new(rows, known, self.reader), key=_TIME)
        if fresh and not any_gaps and _TIME(fresh[-1]) - present >= self._max_gap:  # else no gap can be that long
            self._check_gaps(fresh, present)
        added = self._add(fresh, bisect_left(fresh, present, key=_TIME), remember)
        if len(fresh) == len(rows) and all(map(is_, fresh, rows)):
            return added
        known.update(zip(added.id, added.rows(), strict=True))
        return LoggedRows.of([known[row.name] for row in rows])

    def take_related(self, table: RelatedTable, rows: Sequence[Row]) -> None:
        """Take rows of a related table. A repeated one does nothing."""
        known, first = self.log.find_related(table.name, [row.name for row in rows]), self.folder.arrival + 1
        if new := _new(rows, known, table.reader, f" of the table {shown(table.name)}"):
            self._label_times.look_at([], [])
            self._change(first + len(new) - 1, related=len(new))
            self.log.add_related(
                LoggedRelated(arrival, str(row.name), row.time, row.logged, table.name)
                for arrival, row in enumerate(new, first)
            )
            cast(LiveHistory, self.folder.history).add(table, new)

    def take_labels(self, labels: Sequence[tuple[Any, str, Label]]) -> Taken:
        """Take labels on earlier rows, each with its id as it was given and as text. A repeated one does nothing."""
        rows, history = self.log.find([name for _, name, _ in labels]), self.folder.history
        known, arrival, new = self.log.labels_of(list(rows.values())), self.folder.arrival + 1, []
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
                known[name].append(Label(label.code, history.present if history and label.time is None else label.time))
                new.append(LoggedLabel(arrival, name, known[name][-1].time, label.code))
        if new:
            self._change(arrival, labels=len(new))
            self.log.add_labels(new)
            if history is not None:
                history.relabel(new, self.log)
        unknown = [id for id, name, _ in labels if name not in rows]
        return Taken(taken=len(labels) - len(unknown), unknown=unknown)

    def reasons(self, logged: LoggedRow, top: int, *, raising: bool = False) -> list[Reason]:
        """Return the reasons for an answer, unless another model gave it. `raising` asks for those that raised it."""
        if logged.model != self.folder.model_number:
            return []
        row = Row(logged.id, logged.id, logged.time, self.reader.reread(logged.cells))
        return self._reasons(row, np.frombuffer(logged.inputs, "<f4"), raising or bool(logged.flag), top)

    def warm_up(self) -> None:
        """Load or compile every kernel now, and not in the first request."""
        history = self.folder.history
        row = Row("", "", history.present if history and history.rows else 0.0, dict.fromkeys(self.reader.columns))
        for count in (1, 8):
            self._reasons(row, self._scored([row] * count, remember=False).inputs[0], True, 1)

    def forget(self, before: float | None) -> int:
        with self._lock:
            with self.together():
                count = self.log.forget(before, self.model.children)
            try:
                self._ahead = True
                self.folder.replace_snapshot()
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

    def _add(self, rows: Sequence[Row], late: int, remember: bool) -> LoggedRows:
        """Score new rows, of which the first so many are `late`."""
        if not rows:
            return LoggedRows.of([])
        count, model, first = len(rows), self.model, self.folder.arrival + 1
        thresholds, dated = model.thresholds(rows), self._dated_labels(rows, first)
        if remember:
            self._change(first + count - 1, rows=count, late=late)
        scored = self._scored(rows, remember)
        probabilities = model.probabilities(scored.margins)
        flags = (probabilities > thresholds).view(np.uint8).tolist()
        # SQLite is handed ints and bytearrays much faster than bools and bytes.
        kept, size = bytearray(scored.inputs.astype("<f4", copy=False).tobytes()), 4 * scored.inputs.shape[1]
        logged = LoggedRows(
            range(first, first + count),
            [row.name for row in rows],
            [row.time for row in rows],
            [row.labels[0].code if row.labels and row.labels[0].time is None else None for row in rows],
            [row.logged for row in rows],
            [self.folder.model_number] * count,
            scored.margins.tolist(),
            probabilities.tolist(),
            flags,
            [1] * late + [0] * (count - late),
            [kept[start : start + size] for start in range(0, len(kept), size)] if size else [kept] * count,
        )
        if remember:
            self.log.add_rows(logged)
            if dated:
                self.log.add_labels(dated)
            assert self._uncommitted is not None
            self._uncommitted["flagged"] += sum(flags)
        return logged

    def _scored(self, rows: Sequence[Row], remember: bool) -> Scored:
        if (history := self.folder.history) is not None:
            return history.score(rows) if remember else history.try_out(rows)
        model, nothing = self.model, np.empty((0, len(rows)), np.float32)
        return Scored(model.margins(model.encoder(model.numbers(rows), nothing), rows), nothing.T)

    def _dated_labels(self, rows: Sequence[Row], first: int) -> list[LoggedLabel]:
        """Settle the times of the labels that came with some rows, and return those that have one."""
        history, dated = self.folder.history, []
        labels = [label for row in rows if row.labels for label in row.labels]
        self._label_times.look_at(rows, [label for label in labels if label.time is not None])
        if not labels:
            return []
        needs_time = history is not None and history.delay is None and self.model.estimator.uses_labels_
        for arrival, row in [one for one in enumerate(rows, first) if one[1].labels]:
            for place, label in enumerate(row.labels):
                if label.time is not None and row.name is not None:
                    label = self._label_times.settled(label, row.time)
                    row.labels = [*row.labels[:place], label, *row.labels[place + 1 :]]
                    dated.append(LoggedLabel(arrival, row.name, label.time, label.code))
                elif needs_time:
                    column = self.reader.schema.label_time
                    raise InputError(
                        f"The label of {shown(row.name)} has no time in column {shown(column)}, and the model has no "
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

    def _check_gaps(self, rows: Sequence[Row], present: float) -> None:
        """An empty state may start at any date but one that is still to come."""
        span, newest = self.model.decider.profile.span, "the newest row so far"
        if present == -np.inf and span is not None and span.dated and rows and cast(float, rows[0].time) > time.time():
            present, newest = span.last, "the last row of the fit"
        for row in rows:
            moment = cast(float, row.time)
            if moment - present > self._max_gap and present > -np.inf and abs(moment - time.time()) > DAY:
                clock = self.reader.clock
                raise InputError(
                    f"The row {shown(row.name)} is of {clock.words(moment)}, which is more than "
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
        self._label_times, self._ahead = LabelTimes(self.reader, self.log), False


def _new(
    rows: Sequence[Row], known: Mapping[str | None, LoggedRow | LoggedRelated], reader: ColumnReader, where: str = ""
) -> list[Row]:
    """Return the first row under each id that is not `known`, and refuse one that differs from its id's first."""
    new: dict[str | None, Row] = {}
    for row in rows:
        if (logged := known.get(row.name)) is not None:
            column = reader.difference(row, logged.time, reader.reread(logged.cells))
        elif (first := new.setdefault(row.name, row)) is not row:
            column = reader.difference(row, first.time, first.cells)
        else:
            continue
        if column is not None:
            message = f"Another row{where} has the id {shown(row.name)}: they differ in {shown(column)}."
            raise ConflictError(f"{message} An id counts once.", column=column)
    return list(new.values())


def _max_gap(model: RowModel, given: Any) -> float:
    if given is not None:
        return model.reader.duration(given, "--max-gap")
    if (span := model.decider.profile.span) is not None:
        return (span.last - span.first) / 10
    return model.history.scales[0] if model.history else np.inf
