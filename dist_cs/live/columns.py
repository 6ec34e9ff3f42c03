"""Rows that are given as mappings, typed a column at a time as the files of their table were."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from dist_cs.errors import InputError
from dist_cs.live.runs import OTHERS, Columns, Label, TypedRows, as_json, by_row
from dist_cs.messages import listed, shown
from dist_cs.read import single_cells as cells
from dist_cs.read import spellings
from dist_cs.read.clock import time_formats
from dist_cs.read.names import fold, match
from dist_cs.read.options import Schema
from dist_cs.read.single_times import DateReader, in_microseconds
from dist_cs.read.zones import DAY

T = TypeVar("T")

DEEPEST = 8  # levels of lists and objects in a column that the model does not read
_FLOAT32 = 2.0**-24
_FLAT = frozenset((str, int, float, bool, type(None)))
_FEW = 4  # cells, which are typed faster one by one


class Typing(NamedTuple):
    one: Callable[[Any], Any]
    plain: Callable[[list[Any]], list[Any] | None] | None = None
    """Does the same for a whole column, or returns None unless all its cells are of the plainest kind."""

    def __call__(self, column: str, values: list[Any]) -> list[Any]:
        if self.plain and len(values) > _FEW and (found := self.plain(values)) is not None:
            return found
        return each(self.one, values, column)


class ColumnReader:
    """Types what a model reads of a table's rows: their ids, their times, some `links` and some `features`.

    Each feature comes with whether it holds categories. Whether the times are `dated` may be left to them to show.
    """

    def __init__(
        self, schema: Schema, links: Sequence[str], features: Mapping[str, bool], dated: bool | None, needs_ids: bool
    ) -> None:
        self.schema, self.links, self.dated, self.needs_ids = schema, list(links), dated, needs_ids
        self.id, self.texts = schema.id or "id", [name for name, text in features.items() if text]
        self.dates = {name: self._date_reader(name) for name in features if match(name, schema.dates)}
        numbers = Typing(partial(cells.number, schema=schema), cells.plain_floats)
        self.columns = {name: self._names(name, cells.link_name) for name in links}
        self.columns |= {name: Typing(cells.category) if text else numbers for name, text in features.items()}
        self.columns |= {name: Typing(partial(_days, reader)) for name, reader in self.dates.items()}
        self._ids = self._names(self.id, cells.id_name if needs_ids else _optional_id)
        self._time_columns = schema.time_columns
        self._times = [
            DateReader(schema, time_formats(name, schema), schema.time_order, schema.clock_zone)
            for name in schema.time_columns
        ]
        self._needed = {*self.columns, *schema.time_columns, *([self.id] if needs_ids else ())}
        self._known = {*self._needed, self.id, *filter(None, (schema.label, schema.label_time))}
        self._met_dates = False
        self._usual = sorted(self._needed)  # the last names that needed no matching

    def read(self, entries: Sequence[Any]) -> TypedRows:
        """Return the typed rows, or refuse them all for one that is at fault."""
        count, found = len(entries), self._usual_columns(entries) or self._any_columns(entries)
        ids = (found[self.id] if self.id in self.columns else found.pop(self.id, None)) or [None] * count
        names = self._ids(self.id, ids)
        for column, typing in self.columns.items():
            found[column] = typing(column, found[column])
        times, labels = self._read_times(found) or [None] * count, self._read_labels(found)
        try:
            as_json([names, found])
        except InputError:
            each(as_json, list(zip(names, by_row(found, count), strict=True)))
        return TypedRows(ids, names, times, found, labels)

    def reread(self, logged: Sequence[Any], faults: Counter[str] | None = None) -> TypedRows:
        """Type logged rows, which may have come under another model. What cannot be read is a gap."""

        def typed(found: Mapping[str, Any], column: str) -> Any:
            try:
                value = found[column if column in found else match(column, found) or column]
                return value if column in self.dates and type(value) is dict else self.columns[column].one(value)
            except (KeyError, ValueError):
                if faults is not None:
                    faults[column] += 1
                return None

        names, found = [row.id for row in logged], {}
        for column, (_, plain) in self.columns.items():
            whole = plain([row.cells.get(column) for row in logged]) if plain and len(logged) > _FEW else None
            found[column] = whole or [typed(row.cells, column) for row in logged]
        return TypedRows(names, names, [row.time for row in logged], found)

    def values(self, rows: TypedRows, column: str) -> list[Any]:
        """Return one typed column of some rows, with dates as days."""
        return list(map(days_of, rows.cells[column])) if column in self.dates else rows.cells[column]

    def difference(self, rows: TypedRows, place: int, others: TypedRows, other: int) -> str | None:
        """Name a column that the model reads, and in which a row differs from another."""
        if rows.times[place] != others.times[other]:
            return self.schema.time
        for column in self.columns:
            own, theirs = rows.cells[column][place], others.cells[column][other]
            if own != theirs and not _alike(own, theirs, column in self.texts):
                return column
        return None

    def _read_labels(self, found: Columns) -> dict[int, list[Label]]:
        """Take any labels out of the columns. Only the rows that are scored have those."""
        return {}

    def _read_times(self, found: Columns) -> list[Any]:
        columns = list(map(found.pop, self._time_columns))
        if len(columns) == 1 and len(columns[0]) > _FEW and self.dated is not None:
            times = self._times[0].plain(columns[0]) if self.dated else cells.plain_floats(columns[0])
            if times is not None:
                return times
        return each(self._time, list(zip(*columns, strict=True)))

    def _time(self, values: tuple[Any, ...]) -> float:
        place = 0
        try:
            if self._is_number(values[0]):
                time = cells.number(values[0], self.schema)
            elif (written := self._times[0].written(values[0])) is None:
                time = None
            else:
                if len(values) > 1:
                    if written[0] % DAY:
                        raise ValueError("has a time of day already, to which the next column's would be added")
                    seconds, zone = self._times[place := 1].time_of_day(values[1])
                    written = written[0] + seconds, zone
                time, self._met_dates = in_microseconds(self._times[0].in_zone(*written)), True
            if time is None:
                raise ValueError("is blank, where a time is needed")
        except ValueError as error:
            raise faulty(self._time_columns[place], values[place], error) from None
        return time

    def _is_number(self, time: Any) -> bool:
        if isinstance(time, bool):
            raise ValueError("is not a time")
        if self.dated is not None:
            return not self.dated
        value = cells.plain(time)
        return not isinstance(value, date) and not any(mark in str(value)[1:] for mark in "-/: ")

    def _usual_columns(self, entries: Sequence[Any]) -> Columns | None:
        """Return the columns of rows that all have the usual names and nothing nested."""
        usual = self._usual
        if len(entries) == 1 and type(row := entries[0]) is dict and row.keys() == set(usual):
            found = {name: [cell] for name, cell in row.items()}
        elif set(map(type, entries)) == {dict} and set(map(len, entries)) == {len(usual)}:
            try:
                found = {name: list(map(itemgetter(name), entries)) for name in usual}
            except KeyError:
                return None
        else:
            return None
        if len(usual) == len(self._needed):
            return found
        unread = chain(*map(found.__getitem__, found.keys() - self._needed))
        return found if _FLAT.issuperset(map(type, unread)) else None

    def _any_columns(self, entries: Sequence[Any]) -> Columns:
        rows = each(self._named, entries)
        held = Counter(chain.from_iterable(rows))
        shared = [name for name in held if name in self._known or (held[name] == len(rows) and name != OTHERS)]
        found = {name: [row.pop(name, None) for row in rows] for name in (shared if rows else self._needed)}
        return found | {OTHERS: rows} if any(rows) else found

    def _named(self, given: Any) -> dict[str, Any]:
        """Return a copy of a row whose columns have the model's names, as a file's header is matched."""
        if type(given) is not dict and not hasattr(given, "keys"):
            raise InputError(f"A row is an object of columns and their values, and not {brief(given)}.")
        found = dict(given)
        if list(found) != self._usual:
            self._match_names(found)
        if len(found) > len(self._needed):
            for name in found.keys() - self._needed:
                if _depth(found[name], DEEPEST) > DEEPEST:
                    raise InputError(f"Column {shown(name)} is nested more than {DEEPEST} levels deep.", column=name)
        return found

    def _match_names(self, found: dict[Any, Any]) -> None:
        if not all(type(name) is str for name in found):
            raise InputError("The names of a row's columns must be text.")
        for name in self._known - found.keys():
            if (spelt := match(name, found)) is not None and spelt not in self._needed:
                found[name] = found.pop(spelt)
        if missing := sorted(self._needed - found.keys()):
            hint = "These rows need ids, so that each counts once" if self.id in missing else "A gap is written as null"
            raise InputError(f"The row lacks the column {listed(missing)}. {hint}.", column=missing[0])
        self._usual = list(found)

    def _names(self, column: str, name_of: Callable[[Any], str | None]) -> Typing:
        def unrounded(value: Any) -> str | None:
            cells.refuse_rounded(name := name_of(value))
            return name

        trusted = self.schema.lenient or self.schema.trusts(column)
        return Typing(name_of if trusted else unrounded, cells.plain_names)

    def _date_reader(self, name: str) -> DateReader:
        schema = self.schema
        place = schema.dates.index(match(name, schema.dates) or name)
        order, basis = ("".join(some[place : place + 1]) for some in (schema.date_orders, schema.date_zones))
        general = [one for one in spellings.formats_for("", schema.date_format) if one not in spellings.UNIX]
        formats = spellings.formats_for(name, schema.date_format) or general
        return DateReader(schema, formats, order, basis or None, loose_dates=True)


def each(read: Callable[[Any], T], entries: Sequence[Any], column: str = "") -> list[T]:
    """Read each of some entries, or of the cells of a column. A refusal says which it was."""
    found: list[T] = []
    try:
        for entry in entries:
            found.append(read(entry))
    except ValueError as error:
        fault = error if isinstance(error, InputError) else faulty(column, entry, error)
        raise InputError(placed(fault.args[0], len(found), len(entries)), column=fault.column) from None
    return found


def placed(message: str, place: int, count: int) -> str:
    return message if count == 1 else f"Entry {place + 1:,} of {count:,}: {message}"


def faulty(column: str, value: Any, error: ValueError) -> InputError:
    subject = "the value" if isinstance(value, dict | list | tuple) else brief(value)
    return InputError(f"In column {shown(column)}, {subject} {error}.", column=column)


def brief(value: Any) -> str:
    """Quote a value, unless writing it out could be much work."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and abs(value) > 1e99:
        return "a huge number"
    return "null" if value is None else shown(value)


def days_of(cell: dict[str, float] | None) -> float | None:
    """A column of dates is held as {"days": since 1970}, which a later model cannot take for a plain number."""
    return None if cell is None else cell["days"]


def _days(reader: DateReader, value: Any) -> dict[str, float] | None:
    return None if (seconds := reader(value)) is None else {"days": seconds / DAY}


def _optional_id(value: Any) -> str | None:
    return None if value is None else cells.id_name(value)


def _alike(one: Any, other: Any, text: bool) -> bool:
    """A category may come in another case or as a number, and a number from a file that holds it as a float32."""
    if one is None or other is None:
        return False
    if isinstance(one, dict):
        return bool(abs(one["days"] - other["days"]) < 1e-10)
    if not text:
        return isinstance(one, float) and math.isclose(one, other, rel_tol=_FLOAT32)
    return fold(str(one)).removesuffix(".0") == fold(str(other)).removesuffix(".0")


def _depth(value: Any, most: int) -> int:
    if not isinstance(value, dict | list | tuple):
        return 0
    inner = value.values() if isinstance(value, dict) else value
    return 1 + (max((_depth(one, most - 1) for one in inner), default=0) if most else 0)
