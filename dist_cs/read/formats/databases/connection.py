"""What the reader and `init` ask of every kind of database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.names import match, suggestion


class QualifiedName(NamedTuple):
    """A table or a view, as its database spells it."""

    schema: str
    name: str


@dataclass(frozen=True)
class DeclaredKey:
    """A table's primary key, or if it has a parent, a foreign key."""

    table: QualifiedName
    columns: tuple[str, ...]
    parent: QualifiedName | None = None
    parent_columns: tuple[str, ...] = ()


class Connection(ABC):
    """An open connection. A name from a job file is only looked up: SQL gets the catalogue's own spelling, quoted."""

    def __init__(self, name: str, schema: str) -> None:
        self.name = name  # as messages call it
        self._schema = schema  # the one whose tables need no prefix

    @abstractmethod
    def relations(self) -> dict[QualifiedName, bool]:
        """Return the tables and views that the user made, and whether each is a view."""

    @abstractmethod
    def keys(self) -> list[DeclaredKey]:
        """Return the primary and foreign keys."""

    @abstractmethod
    def rows(self, query: str, name: str) -> pa.Table:
        """Return the result of one query. `name` is what messages call it."""

    @cached_property
    def tables(self) -> dict[str, QualifiedName]:
        """The tables and views by the names that a job file gives them: "payments", or else "sales.payments"."""
        return {one.name if one.schema == self._schema else ".".join(one): one for one in sorted(self.relations())}

    def select(self, table: str | None) -> str:
        """Return the query for a whole table."""
        return f"SELECT * FROM {'.'.join(map(quoted, self._path(self._find(table))))}"

    def _path(self, relation: QualifiedName) -> tuple[str, ...]:
        return relation

    def _find(self, table: str | None) -> QualifiedName:
        if not self.tables:
            raise InputError(f"{self.name} holds no tables. Check that it is the right database.")
        if table is None:
            if len(self.tables) == 1:
                return next(iter(self.tables.values()))
            raise InputError(
                f"{self.name} holds {counted(len(self.tables), 'table')} ({listed(self.tables, 12)}). Name one in a "
                'job file, as in rows = { source = "...", table = "..." }. `dist-cs init` drafts such a file.'
            )
        uses = Counter(one.name for one in self.tables.values())
        names = {one.name: one for one in self.tables.values() if uses[one.name] == 1}
        names |= {".".join(one): one for one in self.tables.values()} | self.tables
        if (found := match(table, names)) is None:
            raise InputError(
                f"{self.name} has no table {shown(table)}.{suggestion(table, self.tables)} Its tables are "
                f"{listed(self.tables, 12)}."
            )
        return names[found]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def plain_time(field: pa.Field) -> str:
    """Return the SQL for a column: an interval in days, as a file's durations are, and the date 'infinity' as a gap."""
    name = quoted(field.name)
    if pa.types.is_interval(field.type):
        return f"CAST(EXTRACT(epoch FROM {name}) AS DOUBLE PRECISION) / 86400 AS {name}"
    if pa.types.is_date(field.type) or pa.types.is_timestamp(field.type):
        return f"CASE WHEN isfinite({name}) THEN {name} END AS {name}"
    return name


def declared(rows: Iterable[tuple]) -> list[DeclaredKey]:
    """Make keys from rows of a schema, a table and its columns, and the same three of any parent."""
    return [
        DeclaredKey(
            QualifiedName(schema, table), tuple(columns), parent and QualifiedName(home, parent), tuple(others or ())
        )
        for schema, table, columns, home, parent, others in rows
    ]


def refusal(name: str, error: Exception, remedy: str = "") -> InputError:
    """Word a library's complaint. Its later lines only point into the SQL."""
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return InputError(f"Cannot read {name}: {cause}. {remedy}".rstrip())


def not_a_query(name: str) -> InputError:
    return InputError(f"{name} is not one SELECT statement. A database is only ever read.")
