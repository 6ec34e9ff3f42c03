"""The log of a state: every row, label and answer in the order of arrival, in one SQLite file.

All else in a state's folder follows from it. To change what it holds after a release, raise `FORMAT_VERSION` and add
the statements that bring the last format up to it to `_FORMATS`.
"""

import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from math import nan
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from dist_cs.errors import InputError
from dist_cs.live.columns import Label

NAME = "log.sqlite"
FORMAT_VERSION = 1

_APPLICATION = 0x64637331  # marks the file as one of ours
_TABLES = "rows", "labels", "related"
_AT_ONCE = 50  # rows in one statement, which is twice as fast as one in each
_RUN = 10_000  # rows that are read at a time
_PROBE = 2**18  # bytes, for which a disk that was full must have room again

#: Under each format, the statements that make it from the one before.
_FORMATS = {
    1: [
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
        "CREATE TABLE models (number INTEGER PRIMARY KEY, digest TEXT UNIQUE)",
        # All tables share one count of arrivals. `label` is one that came with its row, and had no time.
        """CREATE TABLE rows (
            arrival INTEGER PRIMARY KEY, id TEXT UNIQUE, time REAL, label INTEGER, cells TEXT,
            model INTEGER, margin REAL, probability REAL, flag INTEGER, late INTEGER, inputs BLOB
        )""",
        "CREATE INDEX rows_by_time ON rows (time) WHERE time IS NOT NULL",
        "CREATE INDEX labelled_rows ON rows (time) WHERE label IS NOT NULL",
        # The labels of one call share an arrival, and those that came with a row have the row's.
        "CREATE TABLE labels (arrival INTEGER, id TEXT, time REAL, label INTEGER)",
        *(f"CREATE INDEX labels_by_{column} ON labels ({column})" for column in ("arrival", "id", "time")),
        """CREATE TABLE related (
            arrival INTEGER PRIMARY KEY, id TEXT, time REAL, cells TEXT, name TEXT, UNIQUE (name, id)
        )""",
    ]
}


class LoggedRow(NamedTuple):
    arrival: int
    id: str | None
    time: float | None
    label: int | None
    cells: str
    model: int
    margin: float
    probability: float
    flag: int
    late: int
    inputs: bytes | bytearray
    """The row's history, and its states in any networks, as float32 numbers. Its reasons follow from these."""


class LoggedRows(NamedTuple):
    """Some `LoggedRow`s as columns, which spares a list of rows an object for each."""

    arrival: Sequence[int]
    id: Sequence[str | None]
    time: Sequence[float | None]
    label: Sequence[int | None]
    cells: Sequence[str]
    model: Sequence[int]
    margin: Sequence[float]
    probability: Sequence[float]
    flag: Sequence[int]
    late: Sequence[int]
    inputs: Sequence[bytes | bytearray]

    @classmethod
    def of(cls, rows: Sequence[LoggedRow]) -> Self:
        return cls._make(zip(*rows, strict=True) if rows else [()] * _WIDTH)

    def rows(self) -> list[LoggedRow]:
        return list(map(LoggedRow._make, zip(*self, strict=True)))


class LoggedLabel(NamedTuple):
    arrival: int
    id: str
    time: float | None
    label: int


class LoggedRelated(NamedTuple):
    arrival: int
    id: str
    time: float | None
    cells: str
    name: str
    """Of its table."""


class Arrivals(NamedTuple):
    """A run of rows with the labels that came with them, or the labels of one call, or a run of one table's rows."""

    rows: Sequence[tuple[int, str, float, int | None, str]] = ()
    """The first five fields of a `LoggedRow`."""
    labels: Sequence[LoggedLabel] = ()
    related: Sequence[LoggedRelated] = ()


class Log:
    def __init__(self, folder: Path, *, writes: bool) -> None:
        uri = f"{(folder / NAME).absolute().as_uri()}?mode={'rwc' if writes else 'ro'}"
        self._db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
        self.execute = self._db.execute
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
        for setting in ("journal_mode=WAL", "synchronous=FULL", "cache_size=-16000", "journal_size_limit=16000000"):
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

    def roll_back(self) -> None:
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
        return int(max(self._one(f"SELECT max(arrival) FROM {table}") or 0 for table in _TABLES))

    def mark(self, arrival: int) -> str:
        """Return a text that tells this log, up to an arrival, from a copy that has gone on in another way."""
        query = "SELECT arrival, id, time FROM {} WHERE arrival <= ? ORDER BY arrival DESC, rowid DESC LIMIT 1"
        last = [self.execute(query.format(table), (arrival,)).fetchall() for table in _TABLES]
        return f"{self.fact('identity')} {last}"

    def add_rows(self, rows: LoggedRows) -> None:
        """A plain table's row takes the place of an earlier one with its id."""
        if (count := len(rows.id)) == 1:
            self.execute(_ADD_ROW, [column[0] for column in rows])
            return
        values: list[Any] = [None] * (count * _WIDTH)
        # SQLite stores NaN as NULL, and Python hands it a float several times as fast as None.
        labels = [nan if code is None else code for code in rows.label]
        for place, column in enumerate(rows):
            values[place::_WIDTH] = labels if place == _LABEL else column
        whole = (count - count % _AT_ONCE) * _WIDTH
        for first in range(0, whole, _AT_ONCE * _WIDTH):
            self.execute(_ADD_ROWS, values[first : first + _AT_ONCE * _WIDTH])
        for first in range(whole, len(values), _WIDTH):
            self.execute(_ADD_ROW, values[first : first + _WIDTH])

    def add_related(self, rows: Iterable[LoggedRelated]) -> None:
        self._db.executemany("INSERT INTO related VALUES (?, ?, ?, ?, ?)", rows)

    def find_related(self, table: str, ids: Sequence[str | None]) -> dict[str | None, LoggedRelated]:
        found = self.execute(f"SELECT * FROM related WHERE name = ? AND id IN {_LIST}", (table, _listed(ids)))
        return {row[1]: LoggedRelated(*row) for row in found}

    def add_labels(self, labels: Iterable[LoggedLabel]) -> None:
        self._db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", labels)

    def find(self, ids: Sequence[str | None]) -> dict[str | None, LoggedRow]:
        if len(ids) == 1:
            found = self.execute("SELECT * FROM rows WHERE id = ?", ids)
        else:
            found = self.execute(f"SELECT * FROM rows WHERE id IN {_LIST}", (_listed(ids),))
        return {row[1]: LoggedRow(*row) for row in found}

    def known(self, ids: Sequence[str]) -> set[str]:
        return {id for (id,) in self.execute(f"SELECT id FROM rows WHERE id IN {_LIST}", (_listed(ids),))}

    def labels_of(self, rows: Sequence[LoggedRow], before: float = float("inf")) -> dict[str | None, list[Label]]:
        """Return the labels that each of these rows had got before some arrival, in the order in which they came."""
        labels = {row.id: [] if row.label is None else [Label(row.label)] for row in rows}
        query = f"SELECT id, label, time FROM labels WHERE id IN {_LIST} AND +arrival < ? ORDER BY rowid"
        for id, code, time in self.execute(query, (_listed(list(labels)), before)):
            labels[id].append(Label(code, time))
        return labels

    def since(self, arrival: int) -> Iterator[Arrivals]:
        """Yield all that came after an arrival, in order."""
        for low in range(arrival, self.last_arrival(), _RUN):
            between = "WHERE arrival > ? AND arrival <= ? ORDER BY arrival, rowid", (low, low + _RUN)
            rows, labels, related = (
                self.execute(f"SELECT {what} {between[0]}", between[1]).fetchall()
                for what in ("arrival, id, time, label, cells FROM rows", "* FROM labels", "* FROM related")
            )
            along = {label[0] for label in labels} & {row[0] for row in rows}
            # Each entry comes after its arrival and the name of its run.
            entries: list[tuple[int, Any, Any]] = [(row[0], None, row) for row in rows]
            entries += [(one[0], None if one[0] in along else one[0], LoggedLabel(*one)) for one in labels]
            entries += [(one[0], one[-1], LoggedRelated(*one)) for one in related]
            for _, run in groupby(sorted(entries, key=itemgetter(0)), itemgetter(1)):
                by_kind = defaultdict(list)
                for _, _, entry in run:
                    by_kind[type(entry)].append(entry)
                yield Arrivals(by_kind[tuple], by_kind[LoggedLabel], by_kind[LoggedRelated])

    def holding(self, value: str, first: float, end: float, before: float) -> Iterator[LoggedRow]:
        """Yield the rows from one time up to another whose cells contain a text, the latest first."""
        query = (
            "SELECT * FROM rows WHERE time >= ? AND time <= ? AND +arrival < ? AND instr(cells, ?) ORDER BY time DESC"
        )
        return map(LoggedRow._make, self.execute(query, (first, end, before, _needle(value))))

    def judged_holding(self, value: str, code: int, first: float, end: float) -> list[LoggedRow]:
        """Return the rows whose cells contain a text, and that have a label of one class between two times."""
        judged = "SELECT id FROM labels WHERE time >= ? AND time < ? AND label = ?"
        query = f"SELECT * FROM rows WHERE id IN ({judged}) AND instr(cells, ?)"
        return list(map(LoggedRow._make, self.execute(query, (first, end, code, _needle(value)))))

    def rows_from(self, time: float | None) -> list[LoggedRow]:
        found = (
            self.execute("SELECT * FROM rows")
            if time is None
            else self.execute("SELECT * FROM rows WHERE time >= ?", (time,))
        )
        return sorted(map(LoggedRow._make, found))

    def last_rows(self, count: int) -> list[LoggedRow]:
        return list(map(LoggedRow._make, self.execute("SELECT * FROM rows ORDER BY arrival DESC LIMIT ?", (count,))))

    def first_time(self) -> float | None:
        return self._one("SELECT min(time) FROM rows WHERE time IS NOT NULL")

    def newest_label(self, present: float, delay: float) -> float:
        """Return the last time before the present at which a label became known."""
        dated = self._one("SELECT max(time) FROM labels WHERE time <= ?", present)
        query = "SELECT max(time) + ? FROM rows INDEXED BY labelled_rows WHERE label IS NOT NULL AND time <= ?"
        found = dated, self._one(query, delay, present - delay)
        return float(max((time for time in found if time is not None), default=float("-inf")))

    def forget(self, before: float | None, tables: Sequence[str]) -> int:
        """Delete the rows from before a time, or all, with their labels and the rows of some related tables.

        No earlier snapshot then fits the log.
        """
        self.execute(f"DELETE FROM related WHERE time < ? AND name IN {_LIST}", (before, _listed(tables)))
        old = ("", ()) if before is None else ("WHERE time < ?", (before,))
        self.execute(f"DELETE FROM labels WHERE id IN (SELECT id FROM rows {old[0]})", old[1])
        self.note("identity", uuid.uuid4().hex)
        return self.execute(f"DELETE FROM rows {old[0]}", old[1]).rowcount

    def compact(self) -> None:
        """Write the file anew, so that it shrinks and keeps no trace of what was deleted."""
        self.execute("VACUUM")
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _one(self, query: str, *values: Any) -> Any:
        found = self.execute(query, values).fetchall()
        return found[0][0] if found else None


_WIDTH, _LABEL = len(LoggedRow._fields), LoggedRow._fields.index("label")
_ROW = f"({', '.join('?' * _WIDTH)})"
_ADD_ROW, _ADD_ROWS = (f"REPLACE INTO rows VALUES {', '.join([_ROW] * count)}" for count in (1, _AT_ONCE))
_LIST = "(SELECT value FROM json_each(?))"


def _listed(ids: Sequence[str | None]) -> str:
    return orjson.dumps(ids).decode()


def _needle(value: str) -> str:
    return orjson.dumps(value).decode()[1:-1]
