"""Rows as a state holds them: a column at a time, since a list of rows then costs few steps of Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from dist_cs.errors import InputError
from dist_cs.features.kernel.code import Array
from dist_cs.read.single_cells import plain

OTHERS = "\0"
"""The name of a column that holds, for each row, a mapping of the cells that not all its fellows have."""

Columns = dict[str, list[Any]]


class Label(NamedTuple):
    code: int
    time: float | None = None
    """With None, one that came with its row counts from the model's delay on."""
    dated: bool = False
    """Whether the time was written as a date, and so may stand for a whole day."""


@dataclass(slots=True)
class TypedRows:
    ids: list[Any]
    """As they were given."""
    names: list[Any]
    """The ids as text. Only a plain table's may be None, and the same holds for the times."""
    times: list[Any]
    cells: Columns
    """The other columns. Those that the model reads are typed, and have the model's names."""
    labels: dict[int, list[Label]] = field(default_factory=dict)
    """Under the place of each row that has any."""

    def __len__(self) -> int:
        return len(self.names)

    def take(self, places: Sequence[int]) -> "TypedRows":
        ids, names, times = (_at(column, places) for column in (self.ids, self.names, self.times))
        labels = {new: self.labels[old] for new, old in enumerate(places) if old in self.labels}
        return TypedRows(ids, names, times, {name: _at(column, places) for name, column in self.cells.items()}, labels)


class LoggedRow(NamedTuple):
    arrival: int
    id: str | None
    time: float | None
    label: int | None
    """One that came with the row, and had no time."""
    margin: float
    probability: float
    flag: bool
    late: bool
    model: int
    cells: dict[str, Any]
    inputs: Array | None
    """The row's history, and what any networks sent it. Its reasons follow from these. See `Log.inputs`."""


class LoggedRows(NamedTuple):
    """Some `LoggedRow`s as columns."""

    arrival: Sequence[int]
    id: Sequence[Any]
    time: Sequence[Any]
    label: Sequence[int | None]
    margin: Sequence[float]
    probability: Sequence[float]
    flag: Sequence[bool]
    late: Sequence[bool]
    model: Sequence[int]
    cells: Columns
    inputs: Any

    @classmethod
    def of(cls, rows: Sequence[LoggedRow]) -> Self:
        *columns, cells, inputs = zip(*rows, strict=True) if rows else [()] * len(cls._fields)
        return cls._make((*columns, {OTHERS: list(cells)}, inputs))

    def take(self, places: Sequence[int]) -> "LoggedRows":
        cells = {name: _at(column, places) for name, column in self.cells.items()}
        return LoggedRows._make(cells if column is self.cells else _at(column, places) for column in self)

    def rows(self) -> list[LoggedRow]:
        return list(map(LoggedRow._make, zip(*self[:-2], by_row(self.cells, len(self.id)), self.inputs, strict=True)))


def by_row(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        for row, value in zip(rows, column, strict=True):
            if name == OTHERS and type(value) is dict:
                row |= value
            else:
                row[name] = value
    return rows


def as_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _for_json)
    except TypeError as error:
        raise InputError(f"The row holds something that JSON cannot: {error}.") from None


def _for_json(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else plain(value)
    return value.isoformat() if isinstance(value, date) else value


def _at(column: Any, places: Sequence[int]) -> Any:
    return column[places.start : places.stop] if type(places) is range else [column[place] for place in places]
