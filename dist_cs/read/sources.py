"""A table of a database, as a source that may stand wherever a file does."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.names import suggestion
from dist_cs.read.options import Source

SOURCE_KEYS = ("source", "table", "query")

# A list of settings, such as "host=db password=...", counts too. Taken for a path, it would be repeated in a message.
_SERVER = re.compile(r"postgres(ql)?(\+\w+)?://|(?!.*://).*\b(?i:password|pwd) *=")
_OTHER_DATABASE = re.compile(r"(jdbc:\w+|sqlite|duckdb|mysql|mariadb|mssql|oracle|snowflake|redshift)(\+\w+)?://")
# Any of these marks in a name or a password must be escaped. Otherwise the driver would take a piece of the password
# for a host or a port, and repeat it in its complaint.
_PLAIN = r"(?:[^\s@/?#%]|%(?!00)[0-9a-fA-F]{2})*"
_ADDRESS = re.compile(
    rf"(?P<scheme>postgres(?:ql)?://)(?:(?P<login>{_PLAIN})@)?(?P<place>[^\s@/?]*(?:/[^\s@?]*)?)"
    r"(?:\?(?P<parameters>\w+=(?:[^\s&=%@]|%(?!00)[0-9a-fA-F]{2})*(?:&\w+=(?:[^\s&=%@]|%(?!00)[0-9a-fA-F]{2})*)*))?"
)


@dataclass(frozen=True, repr=False)
class DatabaseTable:
    """A table or a view by its name, or the rows of a query. With neither, the database must hold just one table."""

    source: str  # the path of a SQLite or DuckDB file, or the URI of a PostgreSQL database
    table: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        place = without_password(self.source)
        if self.table is not None and self.query is not None:
            raise InputError(f'{place} was given both a "table" and a "query". Keep one of them.')
        for key, value in (("table", self.table), ("query", self.query)):
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise InputError(f'The "{key}" of {place} is {shown(value)}. Give it as text that is not empty.')

    def __str__(self) -> str:
        place = without_password(self.source)
        if self.query is not None:
            return f"{place} query {shown(' '.join(self.query.split()))}"
        return place if self.table is None else f"{place} table {shown(self.table)}"

    __repr__ = __str__

    @property
    def name(self) -> str:
        """What a title calls it."""
        return self.table or os.path.basename(without_password(self.source).partition("?")[0])


def is_server(source: Source) -> bool:
    return isinstance(source, str) and bool(_SERVER.match(source) or _OTHER_DATABASE.match(source))


def without_password(source: str) -> str:
    """Return a database's path or URI as it may be shown or written down."""
    if other := _OTHER_DATABASE.match(source):
        raise InputError(
            f"An address that starts with {other[0]} cannot be read. Give a SQLite or DuckDB file by its path, and "
            "PostgreSQL as postgresql://user@host/database. Export the tables of any other database, best as Parquet."
        )
    if not is_server(source):
        return source
    if (address := _ADDRESS.fullmatch(source)) is None:
        raise InputError(
            "A PostgreSQL address is not of the form postgresql://user@host:port/database. It is not shown, since it "
            "may hold a password. Give that in the environment variable PGPASSWORD, and write any @ in a name as %40."
        )
    user = (address["login"] or "").partition(":")[0]
    parameters = [one for one in (address["parameters"] or "").split("&") if not re.match(r"\w*(password|secret)", one)]
    return f"{address['scheme']}{user and user + '@'}{address['place']}?{'&'.join(parameters)}".removesuffix("?")


def as_source(value: Any) -> Source:
    """Turn a server's URI, or a dict such as {"source": "bank.sqlite", "table": "payments"}, into a DatabaseTable.

    Anything else is returned as it is. A dict of columns is told apart by its values, which are never single words.
    """
    if is_server(value):
        return DatabaseTable(value)
    if isinstance(value, Mapping) and _is_path(value.get("source")):
        if value.keys() <= set(SOURCE_KEYS):
            return source_in(value)
        for key in value.keys() - set(SOURCE_KEYS):
            if hint := suggestion(str(key), SOURCE_KEYS):
                raise InputError(f"A source has no key {shown(key)}.{hint}")
    return value


def source_in(keys: Mapping[str, Any]) -> Source:
    """Return the source that "source" names, with any "table" or "query" beside it. Other keys are passed over."""
    source, table, query = (keys.get(key) for key in SOURCE_KEYS)
    if table is None and query is None:
        return as_source(source)
    if not _is_path(source):
        raise InputError('A "table" or a "query" needs a database as its "source": a file, or a PostgreSQL address.')
    return DatabaseTable(os.fspath(source), table, query)  # type: ignore[arg-type]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
