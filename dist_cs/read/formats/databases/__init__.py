"""SQLite, DuckDB and PostgreSQL, each through its own library, and only ever read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dist_cs.errors import InputError
from dist_cs.read.formats.databases import duckdb_file, postgres, sqlite_file
from dist_cs.read.formats.databases.connection import Connection
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.sources import DatabaseTable, is_server
from dist_cs.store.location import Location, reading


def read_database(source: DatabaseTable, expected: Expected) -> RawTable:
    with open_database(source.source) as database:
        query = database.select(source.table) if source.query is None else source.query
        return from_arrow(str(source), database.rows(query, str(source)), expected)


def is_database(start: bytes) -> bool:
    """Tell a database by the first 16 bytes of its file, since people give both kinds the extension .db."""
    return start.startswith(sqlite_file.MAGIC) or start[8:12] == duckdb_file.MAGIC


@contextmanager
def open_database(source: str) -> Iterator[Connection]:
    if is_server(source):
        opened = postgres.connect(source)
    else:
        file = Location.of(source)
        opened = (sqlite_file if _start(file).startswith(sqlite_file.MAGIC) else duckdb_file).connect(file)
    with opened as database:
        yield database


def _start(file: Location) -> bytes:
    if not file.is_local:
        raise InputError(f"{file} is not on this machine, and a database's file must be. Copy it here.")
    with reading(file):
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
        if file.is_file():
            with file.filesystem.open_input_file(file.path) as stream:
                if is_database(start := stream.read(16)):
                    return bytes(start)
    raise InputError(f'{file} is neither a SQLite nor a DuckDB file, so it takes no "table" or "query".')
