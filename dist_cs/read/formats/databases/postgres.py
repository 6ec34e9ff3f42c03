"""A PostgreSQL database, through ADBC. Its driver finds the password in PGPASSWORD or in ~/.pgpass."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.read.formats.databases.connection import (
    Connection,
    DeclaredKey,
    QualifiedName,
    declared,
    plain_time,
    quoted,
    refusal,
)
from dist_cs.read.sources import without_password

_PATIENCE = 30  # seconds for a server to answer at all
_SETTINGS = (
    "TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "LOCAL TimeZone = 'UTC'",
    # With either of these two, an unchanged table may come in another order at each reading.
    "LOCAL synchronize_seqscans = off",
    "LOCAL max_parallel_workers_per_gather = 0",
)
_RELATIONS = """
    SELECT nspname::text, relname::text, relkind IN ('v', 'm') FROM pg_class JOIN pg_namespace s ON s.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        AND NOT relispartition"""
_COLUMNS = """ARRAY(
    SELECT attname::text FROM unnest({key}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""
_KEYS = f"""
    SELECT s.nspname::text, t.relname::text, {_COLUMNS.format(key="conkey", table="conrelid")},
        ps.nspname::text, p.relname::text, {_COLUMNS.format(key="confkey", table="confrelid")}
    FROM pg_constraint c JOIN pg_class t ON t.oid = conrelid JOIN pg_namespace s ON s.oid = t.relnamespace
    LEFT JOIN pg_class p ON p.oid = confrelid LEFT JOIN pg_namespace ps ON ps.oid = p.relnamespace
    WHERE contype IN ('p', 'f') AND conparentid = 0 AND s.nspname !~ '^pg_' ORDER BY c.oid"""


@contextmanager
def connect(address: str) -> Iterator[Connection]:
    name = without_password(address)
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            f"Reading {name} needs PostgreSQL's driver. Install it with `pip install 'dist-cs[postgres]'`."
        ) from None
    if "connect_timeout=" not in address and "PGCONNECT_TIMEOUT" not in os.environ:
        address += f"{'&' if '?' in address else '?'}connect_timeout={_PATIENCE}"
    try:
        with dbapi.connect(address) as connection, connection.cursor() as cursor:
            for setting in _SETTINGS:
                cursor.execute(f"SET {setting}")
            yield _Postgres(name, cursor)
    except dbapi.Error as error:
        remedy = "Give the password in the environment variable PGPASSWORD." if "password" in str(error) else ""
        raise refusal(name, _cause(error), remedy) from None


class _Postgres(Connection):
    def __init__(self, name: str, cursor: Any) -> None:
        self._cursor = cursor
        ((schema,),) = self._all("SELECT current_schema()::text")
        super().__init__(name, schema)

    def relations(self) -> dict[QualifiedName, bool]:
        return {QualifiedName(schema, name): is_view for schema, name, is_view in self._all(_RELATIONS)}

    def keys(self) -> list[DeclaredKey]:
        return declared(self._all(_KEYS))

    def rows(self, query: str, name: str) -> pa.Table:
        """The driver hands over types that it does not know, such as UUID, as bytes. The server spells those out."""
        from adbc_driver_postgresql import dbapi

        inner = f"(\n{query.rstrip().rstrip(';')}\n) AS q"
        try:
            fields = self._table(f"SELECT * FROM {inner} LIMIT 0").schema
            columns = [f"{quoted(one.name)}::text" if _own_type(one) else plain_time(one) for one in fields]
            table = self._table(f"SELECT {', '.join(columns)} FROM {inner}")
        except (dbapi.Error, OSError, pa.ArrowInvalid) as error:
            raise refusal(name, _cause(error)) from None
        pairs = zip(fields, table.columns, strict=True)
        return pa.table(
            [_numbers(cells) if _own_type(one) == "numeric" else cells for one, cells in pairs], fields.names
        )

    def _table(self, query: str) -> pa.Table:
        self._cursor.execute(query)
        return self._cursor.fetch_arrow_table()

    def _all(self, query: str) -> list[tuple]:
        self._cursor.execute(query)
        return list(self._cursor.fetchall())


def _own_type(field: pa.Field) -> str:
    """Return PostgreSQL's name for a type that Arrow has no equal of, and nothing for any other."""
    return str((field.metadata or {}).get(b"ADBC:postgresql:typname", b"").decode())


def _numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read a NUMERIC. Whole numbers may be ids, so they keep every digit, as text if they must."""
    whole = pc.replace_substring_regex(text, r"\.0*$", "")
    if not pc.all(pc.match_substring_regex(whole, r"^-?\d+$"), min_count=0).as_py():
        return text.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    return whole


def _cause(error: Exception) -> Exception:
    """Leave out what the driver puts before the server's own words."""
    return Exception(re.sub(r"^.*?(\[libpq\] (Failed to [\w ]+: )?|(?=ERROR:))(ERROR: +)?", "", str(error), count=1))
