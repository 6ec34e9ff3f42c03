"""The tables of a folder or a database, each with its columns and whatever keys it declares."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.read import spellings, text
from dist_cs.read.columns import blank, count_matches, decoded, is_text
from dist_cs.read.dates import is_dated
from dist_cs.read.formats import READERS, read_raw
from dist_cs.read.formats.databases import is_database, open_database
from dist_cs.read.formats.databases.connection import DeclaredKey, QualifiedName
from dist_cs.read.formats.delta import is_delta
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.links import read_links
from dist_cs.read.names import fold, match
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.sources import is_server
from dist_cs.read.values import NUMERIC
from dist_cs.store.location import Location, reading

log = logging.getLogger(__name__)

MOST_ROWS = 1_000_000  # that are fetched of a database's table
_GLANCE = 1_000  # cells, by which text is told from numbers and dates
_TEXT = (".csv", ".tsv", ".txt")
_DATABASES = (".sqlite", ".sqlite3", ".duckdb", ".db")


class ValueCounts(NamedTuple):
    values: pa.Array  # the different ones, sorted: integers, or else text
    counts: NDArray[np.int64]


@dataclass(eq=False)
class SurveyedColumn:
    table: SurveyedTable
    name: str

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        """Those that are not blank."""
        cells = decoded(self.table.raw.columns[self.name])
        return cells.filter(pc.invert(blank(cells)))

    @property
    def complete(self) -> bool:
        return len(self.cells) == len(self.table.raw)

    @property
    def unreadable(self) -> bool:
        """Whether it holds something other than one number, date or word in a row."""
        kind = self.cells.type
        return pa.types.is_nested(kind) or any(word in str(kind) for word in ("binary", "interval"))

    @cached_property
    def dated(self) -> bool:
        return is_dated(self.cells) or self._mostly(spellings.SHAPE)

    @cached_property
    def tally(self) -> ValueCounts | None:
        """Its values as a link would read them, unless they are dates, fractions or the like, which name nothing."""
        cells = self.cells
        if self.dated or self.unreadable or pa.types.is_boolean(cells.type) or pa.types.is_temporal(cells.type):
            return None
        with suppress(InputError):
            (link,) = read_links(self.table.raw, [self.name])
            fractions = is_text(link.values) and count_matches(link.values[:_GLANCE], r"^-?\d*[.,]\d+$") > 0
            if not (fractions and (not is_text(cells) or self._mostly(NUMERIC))):
                return ValueCounts(link.values, np.bincount(link.codes[link.codes >= 0], minlength=len(link.values)))
        return None

    @property
    def distinct(self) -> int:
        return 0 if self.tally is None else len(self.tally.values)

    @property
    def unique(self) -> bool:
        """Whether every row has a value of its own."""
        return 0 < self.distinct == len(self.table.raw)

    @property
    def is_text(self) -> bool:
        return self.tally is not None and is_text(self.tally.values)

    def _mostly(self, pattern: str) -> bool:
        some = self.cells[:_GLANCE]
        return is_text(some) and 2 * count_matches(pc.utf8_trim_whitespace(some), pattern) > len(some)


@dataclass(eq=False)
class SurveyedTable:
    name: str  # for its section of the job file
    source: str
    raw: RawTable
    table: str | None = None  # its name in a database
    select: str = ""  # the query for all of it there
    primary: tuple[str, ...] = ()  # the columns of its declared key
    foreign: list[tuple[tuple[str, ...], SurveyedTable, tuple[str, ...]]] = field(default_factory=list)

    @cached_property
    def columns(self) -> dict[str, SurveyedColumn]:
        return {name: SurveyedColumn(self, name) for name in self.raw.columns if name not in self.raw.unnamed}

    @property
    def whole(self) -> bool:
        """Whether all its rows were looked at."""
        return self.table is None or len(self.raw) < MOST_ROWS


@dataclass
class Survey:
    encoding: str | None = None
    view: str | None = None  # the one view that is wanted, since a view mostly repeats its tables
    tables: list[SurveyedTable] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # a sentence for each

    def look_at(self, source: str) -> None:
        if is_server(source):
            self._database(source)
            return
        place = Location.of(source)
        with reading(place):
            if not place.is_folder() or is_delta(place):
                self._file(source)
                return
            for name in _table_files(place):
                try:
                    self._file(_within(source, name))
                except InputError as error:
                    self.left_out.append(str(error))
        alike = {(tuple(one.raw.columns), one.table) for one in self.tables}
        if len(self.tables) > 1 and len(alike) == 1 and self.tables[0].table is None:  # they are parts of one table
            self.tables.clear()
            self._file(source)

    def _file(self, source: str) -> None:
        file = Location.of(source)
        if file.is_file():
            with file.filesystem.open_input_file(file.path) as stream:
                if is_database(stream.read(16)):
                    self._database(source)
                    return
        log.info("Looking at %s", file)
        raw = read_raw(source, "a table", Expected(encoding=self.encoding))
        name = PurePosixPath(file.path).name
        self.tables.append(SurveyedTable(self._unused(name.partition(".")[0] or name), source, raw))

    def _database(self, source: str) -> None:
        with open_database(source) as connection:
            names, views, keys = connection.tables, connection.relations(), connection.keys()
            selects = {name: connection.select(name) for name in names}
        wanted = [name for name in names if not views[names[name]] or match(self.view or "", names) == name] or names
        self.left_out += [f'The view "{name}" may repeat its tables.' for name in names if name not in wanted]
        found: dict[QualifiedName, SurveyedTable] = {}
        for name in wanted:
            log.info('Looking at the table "%s"', name)
            about = f'the table "{name}"'
            try:
                with open_database(source) as connection:  # anew, as a refusal ends PostgreSQL's transaction
                    raw = from_arrow(about, connection.rows(f"{selects[name]} LIMIT {MOST_ROWS}", about), Expected())
            except InputError as error:
                self.left_out.append(str(error))
                continue
            found[names[name]] = SurveyedTable(self._unused(name), source, raw, name, selects[name])
            self.tables.append(found[names[name]])
        for key in keys:
            _declare(key, found)

    def _unused(self, name: str) -> str:
        """A link spells a table's name after an equals sign, where "rows" has a meaning of its own."""
        name, taken = name.replace("=", "_").strip() or "table", {"rows", *(fold(one.name) for one in self.tables)}
        return next(one for one in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if fold(one) not in taken)


def _table_files(folder: Location) -> Iterator[str]:
    for name in folder.names():
        file = folder / name
        if name.startswith((".", "_", "~$")):
            continue
        packed = text.extension(file) in text.COMPRESSIONS
        if file.is_folder() or packed or text.extension(file) in (*READERS, *_TEXT, *_DATABASES):
            yield name


def _within(folder: str, name: str) -> str:
    head, mark, query = folder.partition("?") if "://" in folder else (folder, "", "")
    return f"{head.rstrip('/')}/{name}{mark}{query}"


def _declare(key: DeclaredKey, tables: dict[QualifiedName, SurveyedTable]) -> None:
    if (table := tables.get(key.table)) is None or not (columns := _found(table, key.columns)):
        return
    if key.parent is None:
        table.primary = columns
    elif (parent := tables.get(key.parent)) and len(others := _found(parent, key.parent_columns)) == len(columns):
        table.foreign.append((columns, parent, others))


def _found(table: SurveyedTable, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the columns as the table spells them, or none if it lacks any."""
    found = tuple(filter(None, map(table.raw.find, names)))
    return found if len(found) == len(names) else ()
