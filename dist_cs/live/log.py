"""The log of a state: every row, label and answer in the order of arrival, in one SQLite file.

The rows of one call are kept together, as the columns of one *run*. Where ids count up, one is found by the `low` and
the `high` of its run. Any other has its hash in the table `ids`. Each such entry would dirty a page of its own, so they
are written many at a time, and until then are held in memory.

All else in a state's folder follows from it. To change what it holds after a release, raise `FORMAT_VERSION` and add
the statements that bring the last format up to it to `_FORMATS`.
"""

import sqlite3
import uuid
import zlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import groupby
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import orjson

from dist_cs.errors import InputError
from dist_cs.features.kernel.code import Array
from dist_cs.live.runs import Label, LoggedRow, LoggedRows, as_json

NAME = "log.sqlite"
FORMAT_VERSION = 1

_APPLICATION = 0x64637331  # marks the file as one of ours
_LONGEST = 1_000  # rows in a run, which is read whole to find one of them
_UNINDEXED = 50_000  # arrivals, after which their ids are written to the index
_INDEXED = "last arrival whose ids are indexed"
_AT_ONCE = 10_000  # arrivals that are replayed at a time
_PROBE = 2**18  # bytes, for which a disk that was full must have room again
_SETTINGS = "page_size=8192", "journal_mode=WAL", "synchronous=FULL", "cache_size=-4000", "journal_size_limit=16000000"

#: Under each format, the statements that make it from the one before.
_FORMATS = {
    1: [
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
        "CREATE TABLE models (number INTEGER PRIMARY KEY, digest TEXT UNIQUE)",
        # All tables share one count of arrivals, and a run has that of its last row. `earliest` is its own first time,
        # `labelled` that of its first row with a label, and `oldest`, `newest` and `highest` are of all rows so far.
        """CREATE TABLE runs (
            arrival INTEGER PRIMARY KEY, count INTEGER, model INTEGER, earliest REAL, labelled REAL, oldest REAL,
            newest REAL, highest TEXT, low TEXT, high TEXT, ids BLOB, answers BLOB, cells BLOB, inputs BLOB
        )""",
        "CREATE INDEX runs_by_id ON runs (high, low) WHERE high IS NOT NULL",
        "CREATE INDEX labelled_runs ON runs (labelled) WHERE labelled IS NOT NULL",
        "CREATE TABLE ids (hash INTEGER, run INTEGER, PRIMARY KEY (hash, run)) WITHOUT ROWID",
        # The labels of one call share an arrival, and those that came with a row have the row's.
        "CREATE TABLE labels (arrival INTEGER, id TEXT, time REAL, label INTEGER)",
        *(f"CREATE INDEX labels_by_{column} ON labels ({column})" for column in ("arrival", "id", "time")),
        """CREATE TABLE related (
            arrival INTEGER PRIMARY KEY, id TEXT, time REAL, cells BLOB, name TEXT, UNIQUE (name, id)
        )""",
    ]
}


class LoggedLabel(NamedTuple):
    arrival: int
    id: str
    time: float | None
    label: int


class LoggedRelated(NamedTuple):
    arrival: int
    id: str
    time: float | None
    cells: dict[str, Any]
    name: str
    """Of its table."""


class Arrivals(NamedTuple):
    """Some rows with the labels that came with them, or the labels of one call, or some rows of one related table."""

    rows: Sequence[LoggedRow] = ()
    labels: Sequence[LoggedLabel] = ()
    related: Sequence[LoggedRelated] = ()


@dataclass
class _Ends:
    """Of all the rows so far."""

    oldest: float
    newest: float
    key: str
    """That of the highest id."""
    indexed: int
    unindexed: dict[str, int]
    """The run of each later id that does not count up."""


class Log:
    def __init__(self, folder: Path, *, writes: bool) -> None:
        uri = f"{(folder / NAME).absolute().as_uri()}?mode={'rwc' if writes else 'ro'}"
        self._db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
        self.execute, self._changed = self._db.execute, False
        try:
            self._open(folder, writes)
        except BaseException:
            self._db.close()
            raise

    def _open(self, folder: Path, writes: bool) -> None:
        version, ours = self._one("PRAGMA user_version"), self._one("PRAGMA application_id") == _APPLICATION
        if not ours and (not writes or self._one("SELECT count(*) FROM sqlite_schema")):
            raise InputError(f"{folder} holds no state of dist-cs. Give another folder as --state.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"The state {folder} has format version {version}, and this dist-cs reads up to version "
                f"{FORMAT_VERSION}. Upgrade dist-cs."
            )
        if not writes:
            return
        for setting in _SETTINGS:
            self.execute(f"PRAGMA {setting}")
        if version < FORMAT_VERSION:
            self.begin()
            for step in range(version + 1, FORMAT_VERSION + 1):
                for statement in _FORMATS[step]:
                    self.execute(statement)
            self.execute(f"PRAGMA application_id={_APPLICATION}")
            self.execute(f"PRAGMA user_version={FORMAT_VERSION}")
            self.note("identity", uuid.uuid4().hex)
            self.commit()

    def begin(self) -> None:
        """Until the commit, a reader sees the log as it is now, and nothing that a writer adds is on the disk."""
        self.execute("BEGIN")

    def commit(self) -> None:
        self.execute("COMMIT")
        self._changed = False

    def roll_back(self) -> None:
        if self._changed:
            vars(self).pop("_ends", None)
        with suppress(sqlite3.Error):  # after some faults SQLite has done so itself
            self.execute("ROLLBACK")

    def close(self) -> None:
        self._db.close()

    def check_room(self) -> None:
        """Raise an error unless the log can be written again."""
        self.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self.note("probe", bytes(_PROBE))
        self.execute("DELETE FROM facts WHERE name = 'probe'")

    def fact(self, name: str) -> Any:
        return self._one("SELECT value FROM facts WHERE name = ?", name)

    def note(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def model_number(self, digest: str, *, add: bool) -> int:
        """Return the number under which a model's answers are logged, or 0 if it has given none."""
        if add:
            self.execute("INSERT OR IGNORE INTO models (digest) VALUES (?)", (digest,))
        return int(self._one("SELECT number FROM models WHERE digest = ?", digest) or 0)

    def last_arrival(self) -> int:
        return int(max(self._one(f"SELECT max(arrival) FROM {table}") or 0 for table in ("runs", "labels", "related")))

    def mark(self, arrival: int) -> str:
        """Return a text that tells this log, up to an arrival, from a copy that has gone on in another way."""
        query = "SELECT arrival, {} WHERE arrival <= ? ORDER BY arrival DESC, rowid DESC LIMIT 1"
        tables = "substr(ids, -100), newest FROM runs", "id, time FROM labels", "id, time FROM related"
        return f"{self.fact('identity')} {[self.execute(query.format(one), (arrival,)).fetchall() for one in tables]}"

    def add_rows(self, rows: LoggedRows) -> None:
        """A plain table's row takes the place of an earlier one with its id."""
        if (count := len(rows.id)) <= _LONGEST:
            self._add_run(rows)
            return
        for first in range(0, count, _LONGEST):
            self._add_run(rows.take(range(first, first + _LONGEST)))

    def add_related(self, rows: Iterable[LoggedRelated]) -> None:
        values = ((*row[:3], as_json(row.cells), row.name) for row in rows)
        self._db.executemany("INSERT INTO related VALUES (?, ?, ?, ?, ?)", values)

    def find_related(self, table: str, ids: Sequence[str]) -> list[LoggedRelated]:
        return self._related(f"name = ? AND id IN {_LIST}", table, _listed(ids))

    def add_labels(self, labels: Iterable[LoggedLabel]) -> None:
        self._db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", labels)

    def find(self, ids: Sequence[str]) -> dict[str | None, LoggedRow]:
        if not ids or _bounds(ids)[0] > self._ends.key:
            return {}
        wanted, found = set(ids), dict[str | None, LoggedRow]()
        for arrival in sorted(self._runs_of(wanted)):
            held = orjson.loads(self._one("SELECT ids FROM runs WHERE arrival = ?", arrival))
            if places := [place for place, id in enumerate(held) if id in wanted]:
                (run,) = self._runs("arrival = ?", arrival)
                found |= {row.id: row for row in run.take(places).rows()}
        return found

    def inputs(self, arrival: int) -> Array:
        """Return what a `LoggedRow` that was read from here leaves out."""
        last, count = self.execute("SELECT arrival, count " + _NEXT_RUN, (arrival,)).fetchall()[0]
        with self._db.blobopen("runs", "inputs", last, readonly=True) as blob:
            size = len(blob) // count
            blob.seek(size * (count - 1 - (last - arrival)))
            return np.frombuffer(blob.read(size), "<f4")

    def labels_of(self, rows: Sequence[LoggedRow], before: float = float("inf")) -> dict[str | None, list[Label]]:
        """Return the labels that each of these rows had got before some arrival, in the order in which they came."""
        labels = {row.id: [] if row.label is None else [Label(row.label)] for row in rows}
        query = f"SELECT id, label, time FROM labels WHERE id IN {_LIST} AND +arrival < ? ORDER BY rowid"
        for id, code, time in self.execute(query, (_listed(list(labels)), before)):
            labels[id].append(Label(code, time))
        return labels

    def since(self, arrival: int) -> Iterator[Arrivals]:
        """Yield all that came after an arrival, in order."""
        low, last = arrival, self.last_arrival()
        while low < last:
            high = low + _AT_ONCE
            high = max(high, self._one("SELECT iif(arrival - count < ?1, arrival, 0) " + _NEXT_RUN, high) or 0)
            between, low = ("arrival > ? AND arrival <= ? ORDER BY arrival, rowid", low, high), high
            rows, related = [row for run in self._runs(*between) for row in run.rows()], self._related(*between)
            labels = self.execute(f"SELECT * FROM labels WHERE {between[0]}", between[1:]).fetchall()
            along = {label[0] for label in labels} & {row[0] for row in rows}
            # Each entry comes after its arrival and the name of its group.
            entries: list[tuple[int, Any, Any]] = [(row[0], None, row) for row in rows]
            entries += [(one[0], None if one[0] in along else one[0], LoggedLabel(*one)) for one in labels]
            entries += [(one.arrival, one.name, one) for one in related]
            for _, group in groupby(sorted(entries, key=itemgetter(0)), itemgetter(1)):
                by_kind = defaultdict(list)
                for _, _, entry in group:
                    by_kind[type(entry)].append(entry)
                yield Arrivals(by_kind[LoggedRow], by_kind[LoggedLabel], by_kind[LoggedRelated])

    def holding(self, value: str, first: float, end: float) -> Iterator[LoggedRow]:
        """Yield the rows from one time up to another that may have a cell of this value, the latest first."""
        needle, waiting = as_json(value)[1:-1], list[tuple[float, int, LoggedRow]]()
        query = (
            "SELECT arrival, newest FROM runs WHERE arrival >= ? AND earliest <= ? AND instr(cells, ?) ORDER BY 1 DESC"
        )
        for arrival, newest in self.execute(query, (self._reaching(first), end, needle)):
            while waiting and -waiting[0][0] >= newest:
                yield heappop(waiting)[-1]
            (run,) = self._runs("arrival = ?", arrival)
            for row in run.take(_places_holding(run, value)).rows():
                if row.time is not None and row.time <= end:
                    heappush(waiting, (-row.time, row.arrival, row))
        yield from (row for _, _, row in sorted(waiting))

    def judged(self, code: int, first: float, end: float) -> Iterator[tuple[float, LoggedRow]]:
        """Yield the times of the labels of one class between two times, each with its row, the latest first."""
        query = "SELECT time, id FROM labels WHERE time >= ? AND time < ? AND label = ? ORDER BY time DESC"
        labels = self.execute(query, (first, end, code))
        while some := labels.fetchmany(_LONGEST):
            rows = self.find([id for _, id in some])
            yield from ((time, rows[id]) for time, id in some)

    def rows_from(self, time: float | None) -> list[LoggedRow]:
        runs = self._runs("arrival >= ?", 0 if time is None else self._reaching(time))
        latest = {row.arrival if row.id is None else row.id: row for run in runs for row in run.rows()}
        return sorted(row for row in latest.values() if time is None or (row.time is not None and row.time >= time))

    def last_rows(self, count: int) -> list[LoggedRow]:
        rows: list[LoggedRow] = []
        for run in self._runs("true ORDER BY arrival DESC"):
            rows += reversed(run.rows())
            if len(rows) >= count:
                break
        return rows[:count]

    @property
    def first_time(self) -> float:
        """It is infinite while no row has a time."""
        return self._ends.oldest

    def first_related(self, table: str) -> float | None:
        return cast(float | None, self._one("SELECT min(time) FROM related WHERE name = ?", table))

    def newest_label(self, present: float, delay: float) -> float:
        """Return the last time before the present at which a label became known."""
        times = [self._one("SELECT max(time) FROM labels WHERE time <= ?", present)]
        for run in self._runs("labelled <= ? ORDER BY labelled DESC LIMIT 2", present - delay):
            times += [time + delay for time in _labelled(run) if time <= present - delay]
        return float(max((time for time in times if time is not None), default=-inf))

    def forget(self, before: float | None, tables: Sequence[str]) -> int:
        """Delete the rows from before a time, or all, with their labels and the rows of some related tables.

        No earlier snapshot then fits the log.
        """
        self.execute(f"DELETE FROM related WHERE time < ? AND name IN {_LIST}", (before, _listed(tables)))
        self.note("identity", uuid.uuid4().hex)
        self.execute("DELETE FROM ids")
        self.note(_INDEXED, 0)
        self._ends, self._changed, count, gone = _Ends(inf, -inf, "", 0, {}), True, 0, set[str]()
        for (arrival,) in self.execute("SELECT arrival FROM runs").fetchall():
            (run,) = self._runs("arrival = ?", arrival)
            inputs = np.frombuffer(self._one("SELECT inputs FROM runs WHERE arrival = ?", arrival), "<f4")
            kept = [place for place, time in enumerate(run.time) if None not in (before, time) and time >= before]
            rest = run._replace(inputs=inputs.reshape(len(run.id), -1)).take(kept)
            self.execute("DELETE FROM runs WHERE arrival = ?", (arrival,))
            if kept:
                self._add_run(rest._replace(arrival=[arrival], inputs=np.array(rest.inputs)))
            gone.update(run.id)
            gone.difference_update(rest.id)
            count += len(run.id) - len(kept)
        self.execute(f"DELETE FROM labels WHERE id IN {_LIST}", (_listed(list(gone)),))
        return count

    def compact(self) -> None:
        """Write the file anew, so that it shrinks and keeps no trace of what was deleted."""
        self.execute("VACUUM")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _one(self, query: str, *values: Any) -> Any:
        found = self.execute(query, values).fetchall()
        return found[0][0] if found else None

    @cached_property
    def _ends(self) -> _Ends:
        last = self.execute("SELECT oldest, newest, highest FROM runs ORDER BY arrival DESC LIMIT 1").fetchall()
        (oldest, newest, key), indexed = last[0] if last else (inf, -inf, ""), self.fact(_INDEXED) or 0
        later = self.execute("SELECT arrival, ids FROM runs WHERE arrival > ? AND high IS NULL ORDER BY 1", (indexed,))
        return _Ends(oldest, newest, key, indexed, {id: run for run, ids in later for id in orjson.loads(ids) if id})

    def _add_run(self, rows: LoggedRows) -> None:
        ends, arrival, earliest, low, high = self._ends, rows.arrival[-1], None, None, None
        self._changed = True
        if rows.time[0] is not None:
            times = sorted(rows.time)
            earliest, ends.oldest, ends.newest = times[0], min(ends.oldest, times[0]), max(ends.newest, times[-1])
        if ids := list(filter(None, rows.id)):
            low, high = _bounds(ids)
            # The first ids may lie anywhere, and all later ones would then have to be looked for in their run.
            counts_up, ends.key = "" < ends.key < low, max(ends.key, high)
            if not counts_up:
                ends.unindexed.update(dict.fromkeys(ids, arrival))
                low = high = None
        if arrival - ends.indexed >= _UNINDEXED:
            self._index(arrival)
        labelled = None if rows.label.count(None) == len(rows.id) else min(_labelled(rows), default=None)
        answers = rows.time, rows.label, rows.margin, rows.probability, rows.flag, rows.late
        about = arrival, len(rows.id), rows.model[0], earliest, labelled, ends.oldest, ends.newest, ends.key, low, high
        inputs = np.ascontiguousarray(rows.inputs, "<f4")
        self.execute(_ADD_RUN, (*about, as_json(rows.id), as_json(answers), as_json(rows.cells), inputs))

    def _index(self, arrival: int) -> None:
        ends = self._ends
        hashes, runs = np.array(_hashes(ends.unindexed), np.int64), np.array([*ends.unindexed.values()], np.int64)
        order = np.argsort(hashes)
        entries = zip(hashes[order].tolist(), runs[order].tolist(), strict=True)
        self._db.executemany("INSERT OR IGNORE INTO ids VALUES (?, ?)", entries)
        self.note(_INDEXED, arrival)
        ends.indexed, ends.unindexed = arrival, {}

    def _runs_of(self, ids: set[str]) -> set[int]:
        """Return the runs that may hold any of these ids."""
        unindexed = self._ends.unindexed
        runs = {unindexed[id] for id in unindexed.keys() & ids}
        runs.update(run for (run,) in self.execute(_RUNS_BY_HASH, (orjson.dumps(sorted(_hashes(ids))).decode(),)))
        keys = sorted(map(_key, ids))
        place = 0
        while place < len(keys) and (found := self.execute(_RUN_BY_BOUNDS, (keys[place],)).fetchall()):
            (run, low, high), first = found[0], place
            place = bisect_right(keys, high, first)
            if keys[place - 1] >= low:
                runs.add(run)
        return runs

    def _runs(self, where: str, *values: Any) -> Iterator[LoggedRows]:
        query = f"SELECT arrival, count, model, ids, answers, cells FROM runs WHERE {where}"
        for last, count, model, *texts in self.execute(query, values):
            ids, answers, cells = map(orjson.loads, texts)
            yield LoggedRows._make(
                (range(last - count + 1, last + 1), ids, *answers, [model] * count, cells, [None] * count)
            )

    def _related(self, where: str, *values: Any) -> list[LoggedRelated]:
        found = self.execute(f"SELECT * FROM related WHERE {where}", values)
        return [LoggedRelated(arrival, id, time, orjson.loads(cells), name) for arrival, id, time, cells, name in found]

    def _reaching(self, time: float) -> int:
        """Return an arrival before which no row is as late as this time."""

        def newest(arrival: int) -> float:
            found = self._one("SELECT newest " + _NEXT_RUN, arrival)
            return inf if found is None else found

        return bisect_left(range(self.last_arrival()), time, key=newest)


_LIST = "(SELECT value FROM json_each(?))"
_NEXT_RUN = "FROM runs WHERE arrival >= ?1 ORDER BY arrival LIMIT 1"
_ADD_RUN = f"INSERT INTO runs VALUES ({', '.join('?' * 14)})"
_RUNS_BY_HASH = "SELECT run FROM json_each(?) CROSS JOIN ids ON hash = value"
_RUN_BY_BOUNDS = "SELECT arrival, low, high FROM runs WHERE high >= ? ORDER BY high LIMIT 1"


def _key(id: str) -> str:
    """Shorter ids come first, so that "t10" comes after "t9"."""
    return f"{len(id):04}{id}"


def _bounds(ids: Sequence[str]) -> tuple[str, str]:
    """Return the lowest and the highest key of some ids."""
    if len(set(map(len, ids))) == 1:
        return _key(min(ids)), _key(max(ids))
    ordered = sorted(sorted(ids), key=len)
    return _key(ordered[0]), _key(ordered[-1])


def _hashes(ids: Iterable[str]) -> list[int]:
    """Ids that share a hash only cost the reading of another run."""
    return list(map(zlib.crc32, map(str.encode, ids)))


def _listed(ids: Sequence[str | None]) -> str:
    return orjson.dumps(ids).decode()


def _labelled(rows: LoggedRows) -> list[float]:
    """Return the times of the rows that came with a label."""
    return [time for time, label in zip(rows.time, rows.label, strict=True) if None not in (time, label)]


def _places_holding(rows: LoggedRows, value: str) -> list[int]:
    """A model that did not read a column as a link left its cells as they came, such as in numbers."""
    return sorted({place for column in rows.cells.values() for place, cell in enumerate(column) if value in str(cell)})
