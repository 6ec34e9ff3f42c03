"""The related tables of `predict --state`. Each may be whole, or hold only what is new, or be left out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError, warn
from dist_cs.live.model import RowModel
from dist_cs.live.related import RelatedTable
from dist_cs.live.runs import TypedRows
from dist_cs.messages import listed, shown
from dist_cs.read.columns import is_text
from dist_cs.read.database import OWN
from dist_cs.read.links import Link
from dist_cs.read.names import match
from dist_cs.read.options import Schema
from dist_cs.read.related import TableReader
from dist_cs.read.single_cells import link_name
from dist_cs.read.table_options import TableOptions, table_options, trusted_in


def read_related(given: Mapping[str, Any], model: RowModel, of_rows: Schema, as_of: Any) -> list["RelatedFile"]:
    if unknown := [name for name in given if match(name, model.tables) is None]:
        warn(f"The fit had no related table {listed(unknown)}, so it was left out.")
    saved = {name: table.saved for name, table in model.tables.items() if match(name, given) and table.saved.schema.id}
    options = table_options(given, replace(of_rows, related=saved), fitted=True)
    return [RelatedFile(model.tables[name], one, model, of_rows, as_of) for name, one in options.items()]


class RelatedFile:
    """One table, read as any later file of it is. It hands out its rows in order of time."""

    def __init__(
        self, table: RelatedTable, options: TableOptions, model: RowModel, of_rows: Schema, as_of: Any
    ) -> None:
        self.table, clock = table, model.reader.clock
        # Its roles are the model's, whatever the job file says by now.
        roles = {role: getattr(table.saved.schema, role) for role in ("id", "time", "link")}
        options = options._replace(wanted=replace(options.wanted, schema=replace(options.wanted.schema, **roles)))
        reader = TableReader.open(table.name, options, trusted_in(table.name, of_rows), fitted=True)
        reader.read_times(as_of, of_rows, clock)
        if reader.clock is not None and reader.clock.dated != clock.dated:
            kinds = "plain numbers", "dates"
            raise InputError(
                f"The times of the table {shown(table.name)} are {kinds[reader.clock.dated]}, but those of the fit "
                f"were {kinds[clock.dated]}. Write them as they were then."
            )
        self._links = {reader.link_name(name): link for name, link in reader.read_links().items()}
        self._columns = reader.read_columns(self._links)[0]
        if missing := table.reader.columns.keys() - {*self._links, *self._columns.column_names}:
            raise InputError(
                f"The table {shown(table.name)} lacks the column {listed(sorted(missing))}, which the model reads. Add "
                "it; it may be blank where the value is not known."
            )
        for message in reader.warnings:
            warn(message)
        self._times = np.full(len(self._links[OWN].codes), -np.inf) if reader.times is None else reader.times
        self._order, self._done = np.argsort(self._times, kind="stable"), 0

    def take(self, until: float, most: int) -> Iterator[TypedRows]:
        """Yield the rows up to a time that have not been taken yet, in lists of at most so many."""
        first, self._done = self._done, int(np.count_nonzero(self._times <= until))
        for start in range(first, self._done, most):
            yield self._rows(self._order[start : min(start + most, self._done)])

    def _rows(self, places: np.ndarray) -> TypedRows:
        schema = self.table.saved.schema
        columns = {name: link_values(link, places) for name, link in self._links.items()}
        for name in [name for name in self._columns.column_names if name != schema.time]:
            columns[name] = typed_cells(self._columns[name].take(places), dates=bool(match(name, schema.dates)))
        keys, times = columns.pop(OWN), self._times[places].tolist() if schema.time else [None] * len(places)
        return TypedRows(keys, keys, times, columns)


def link_values(link: Link, places: np.ndarray) -> list[Any]:
    codes = link.codes[places]
    return list(map(link_name, link.values.take(pa.array(codes, mask=codes < 0)).to_pylist()))


def typed_cells(column: pa.ChunkedArray, *, dates: bool) -> list[Any]:
    """Return a column that a file's reader has typed as the cells of rows are held."""
    values = (column if is_text(column) else column.cast(pa.float64(), safe=False)).to_pylist()
    return [days if days is None else {"days": days} for days in values] if dates else values
