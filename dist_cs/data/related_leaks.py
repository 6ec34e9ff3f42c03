"""Columns of related tables that give the label away. They are checked as the rows' and the edges' own are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.graph import Graph
from dist_cs.data.leaks import Floats, Labels, Leak, leaks_in, leaks_in_events
from dist_cs.messages import shown
from dist_cs.read.database import OWN, ROWS, Codes, Database


def names_of(table: str, column: str = "") -> tuple[str, ...]:
    """Return what --trust may call a table's column, or the table itself."""
    return (f"{table}.{column}", column, table) if column else (table,)


def without_column(table: str, column: str) -> str:
    return f'add {shown(column)} to the "drop" of the table {shown(table)}'


def leaks_in_parents(graph: Graph, split: Labels, times: Floats | None) -> Iterator[Leak]:
    """Yield the columns of the rows' parents, and of theirs, that tell the label. Rows are scored at these `times`."""
    if (database := graph.database) is None:
        return
    for name, places in _parents(database, database.kinds, database.keys, times):
        table = database.tables[name]
        columns = {f"{name}.{column}": column for column in table.schema.is_text}
        joined = table.columns.select(list(columns.values())).rename_columns(list(columns))
        if columns:
            joined = joined.take(pa.array(places, mask=places < 0))
            dates = tuple(f"{name}.{column}" for column in table.schema.schema.dates)
            for leak in leaks_in(replace(graph, features=joined, dates=dates), split, times):
                column = columns[leak.names[0]]
                yield leak._replace(names=names_of(name, column), removal=without_column(name, column))


def leaks_in_children(graph: Graph, labels: Labels, until: Floats | None = None) -> Iterator[Leak]:
    """Yield the columns that tell the label of the one row which a child names. Its events count `until` its time."""
    if (database := graph.database) is None or graph.timed:
        return
    dated = graph.timeline is not None and graph.timeline.clock.dated
    for own, kind in database.kinds.items():
        keys = database.keys[own]
        if np.bincount(keys + 1)[1:].max(initial=0) > 1:
            continue
        holders = database.holders(kind, keys)
        for name, table in database.tables.items():
            named = {f"{name}.{column}": column for column in table.schema.is_text}
            columns = {full: (table.columns[one], without_column(name, one)) for full, one in named.items()}
            for link in (link for link, other in table.schema.links.items() if other == kind and link != OWN):
                rows = np.where(holders < 0, len(graph), holders).astype(np.int32)[table.links[link]]
                words = "The children's column", "row", "own times"
                for leak in leaks_in_events(columns, rows, table.times, labels, until, words, dated=dated):
                    yield leak._replace(names=names_of(name, named[leak.names[0]]))


def _parents(
    database: Database, kinds: dict[str, str], keys: dict[str, Codes], times: Floats | None, *, onward: bool = True
) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Yield each parent table that these keys reach, with each row's place in it, or -1."""
    for link, kind in kinds.items():
        if link == OWN or kind == ROWS or kind not in database.tables:
            continue
        table = database.tables[kind]
        places = database.holders(kind, table.links[OWN])[keys[link]]
        if times is not None and table.times is not None:
            places[np.append(table.times, np.inf)[places] > times] = -1
        yield kind, places
        if onward:
            theirs = {name: np.append(codes, np.int32(-1))[places] for name, codes in table.links.items()}
            yield from _parents(database, table.schema.links, theirs, times, onward=False)
