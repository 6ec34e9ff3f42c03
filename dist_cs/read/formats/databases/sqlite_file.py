"""A SQLite file, through Python's own library."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from dist_cs.read.formats.databases.connection import Connection, DeclaredKey, QualifiedName, not_a_query, refusal
from dist_cs.read.names import match
from dist_cs.store.location import Location

MAGIC = b"SQLite format 3\0"
_CELLS = 2**18  # that are held as Python's objects at one time
_MAIN = "main"
_INNER = ("config", "content", "data", "docsize", "idx", "segdir", "segments", "stat", "node", "parent", "rowid")


@contextmanager
def connect(file: Location) -> Iterator[Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(file.path).as_uri()}?mode=ro", uri=True)) as connection:
            # A reader could still write other files, through ATTACH and VACUUM INTO.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield _SQLite(str(file), connection)
    except sqlite3.Error as error:
        raise refusal(str(file), error) from None


class _SQLite(Connection):
    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        super().__init__(name, _MAIN)
        self._connection = connection

    def relations(self) -> dict[QualifiedName, bool]:
        found = self._connection.execute(
            "SELECT name, type, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        # A virtual table, such as an index of words, keeps tables of its own beside the user's.
        inner = {f"{name}_{ending}" for name, _, virtual in found if virtual for ending in _INNER}
        return {
            QualifiedName(_MAIN, name): kind == "view" or virtual for name, kind, virtual in found if name not in inner
        }

    def keys(self) -> list[DeclaredKey]:
        tables = [table for table, is_view in self.relations().items() if not is_view]
        primary = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
        own = {one.name: tuple(name for (name,) in self._connection.execute(primary, [one.name])) for one in tables}
        keys = [DeclaredKey(table, own[table.name]) for table in tables if own[table.name]]
        foreign = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
        for table in tables:
            for _, rows in groupby(self._connection.execute(foreign, [table.name]), lambda row: row[0]):
                _, parents, columns, others = zip(*rows, strict=True)
                # SQLite keeps a reference as it was typed, even to a table that does not exist.
                if (parent := match(parents[0], own)) is not None:
                    others = own[parent] if None in others else others
                    keys.append(DeclaredKey(table, columns, QualifiedName(_MAIN, parent), others))
        return keys

    def rows(self, query: str, name: str) -> pa.Table:
        try:
            cursor = self._connection.execute(query)
            if cursor.description is None:
                raise not_a_query(name)
            names = [column[0] for column in cursor.description]
            chunks: list[list[pa.Array]] = [[] for _ in names]
            while batch := cursor.fetchmany(_CELLS // len(names)):
                for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                    column.append(_array(cells))
        except sqlite3.Error as error:
            raise refusal(name, error) from None
        return pa.table(list(map(_joined, chunks)), names)


def _array(cells: Sequence[Any]) -> pa.Array:
    """SQLite types each cell by itself. Cells of mixed types become text, and are then read as a file's would be."""
    try:
        return pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return _text(cells)


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    if len(kinds) < 2:
        kind = kinds.pop() if kinds else pa.string()
        return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
    if kinds == {pa.int64(), pa.float64()}:
        try:
            return pa.chunked_array([chunk.cast(pa.float64()) for chunk in chunks])
        except pa.ArrowInvalid:  # an integer would lose digits
            pass
    return pa.chunked_array([_text(chunk.to_pylist()) for chunk in chunks])


def _text(cells: Sequence[Any]) -> pa.Array:
    """Write a whole number alike, whether or not its neighbours had turned it into a floating-point one."""
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return pa.array([None if cell is None else str(cell) for cell in whole], pa.string())
