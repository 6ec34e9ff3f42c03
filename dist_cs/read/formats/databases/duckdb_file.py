"""A DuckDB file, opened so that it fetches nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from dist_cs.read.duck import IN_UTC, NO_DOWNLOADS
from dist_cs.read.formats.databases.connection import (
    Connection,
    DeclaredKey,
    QualifiedName,
    declared,
    not_a_query,
    plain_time,
    refusal,
)
from dist_cs.store.location import Location

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAGIC = b"DUCK"  # after a checksum of 8 bytes


@contextmanager
def connect(file: Location) -> Iterator[Connection]:
    import duckdb

    try:
        connection = duckdb.connect(file.path, read_only=True, config={**NO_DOWNLOADS})
    except duckdb.Error as error:
        remedy = "DuckDB lets nobody read a file that is open for writing, so close any other connection to it."
        busy = isinstance(error, duckdb.ConnectionException) or "lock" in str(error).split()
        raise refusal(str(file), error, remedy if busy else "") from None
    with connection:
        connection.execute(f"{IN_UTC}; SET python_enable_replacements = false; SET enable_progress_bar = false")
        yield _DuckDB(str(file), connection)


class _DuckDB(Connection):
    def __init__(self, name: str, connection: DuckDBPyConnection) -> None:
        super().__init__(name, "main")
        self._connection = connection

    def relations(self) -> dict[QualifiedName, bool]:
        found = self._connection.execute(
            "SELECT table_schema, table_name, table_type FROM system.information_schema.tables "
            "WHERE table_catalog = current_database()"
        )
        return {QualifiedName(schema, name): kind == "VIEW" for schema, name, kind in found.fetchall()}

    def keys(self) -> list[DeclaredKey]:
        found = self._connection.execute(
            "SELECT schema_name, table_name, constraint_column_names, schema_name, referenced_table, "
            "referenced_column_names FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') "
            "ORDER BY schema_name, table_name, constraint_index"
        )
        return declared(found.fetchall())

    def _path(self, relation: QualifiedName) -> tuple[str, ...]:
        """DuckDB names a catalogue after its file, and in sales.duckdb, "sales"."payments" would be ambiguous."""
        ((catalogue,),) = self._connection.execute("SELECT current_database()").fetchall()
        return catalogue, *relation

    def rows(self, query: str, name: str) -> pa.Table:
        import duckdb

        try:
            # A read-only connection could still write other files, through COPY, and fetch with INSTALL.
            if [one.type for one in self._connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise not_a_query(name)
            rows = self._connection.sql(query)
            fields = pa.table(rows.limit(0)).schema
            if len(set(fields.names)) == len(fields):  # otherwise the reader refuses it, and names the column
                rows = rows.project(", ".join(map(plain_time, fields)))
            return pa.table(rows)
        except (duckdb.Error, OSError) as error:  # Arrow's stream reports a fault in a later row as the second
            raise refusal(name, error) from None
