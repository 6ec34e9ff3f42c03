"""A graph's rows and its related tables, as the events that a replay takes."""

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.errors import InputError
from dist_cs.features.declarations import ROWS
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import ALWAYS, Events, HistoryPlan
from dist_cs.messages import listed, shown
from dist_cs.read.database import Database, RelatedRows
from dist_cs.read.names import match

_AT_ONCE = 4_096  # rows of a table with no time, that are given the same one


def related_events(plan: HistoryPlan, graph: Graph) -> tuple[Events, dict[str, Events]]:
    """Return the rows, and the tables that a plan reads."""
    database, links = graph.database, plan.history.links
    if missing := [name for name in links if name != ROWS and (database is None or name not in database.tables)]:
        raise InputError(f"The model reads the related table {listed(missing)}. Read the rows with like= and tables=.")
    assert database is not None
    keys = {name: database.keys[found] for name in links[ROWS] if (found := match(name, database.keys)) is not None}
    if len(keys) < len(links[ROWS]):
        raise InputError("The rows lack a link that they had at the fit. Read them with like=, and the same links.")
    tables = table_events(plan, database, at_the_end=not graph.task.by_time)
    return Events(_scored_at(graph, database), keys, graph.features), tables


def table_events(plan: HistoryPlan, database: Database, *, at_the_end: bool) -> dict[str, Events]:
    """Return the tables that a plan reads, and refuse one that lacks a column."""
    for stream, fields in plan.fields.items():
        for kind, name, _ in fields if stream.table != ROWS else ():
            table = database.tables[stream.table]
            if match(name, table.links if kind == "link" else table.columns.column_names) is None:
                raise InputError(
                    f"The table {shown(stream.table)} lacks the column {shown(name)}, which the model reads. Add it; "
                    "it may be blank where the value is not known."
                )
    names = dict.fromkeys(stream.table for stream in plan.fields if stream.table != ROWS)
    return {name: _events(database.tables[name], at_the_end) for name in names}


def _scored_at(graph: Graph, database: Database) -> Array:
    """A row with no time of its own is scored on what was known before its moment, so not on a parent of that time."""
    if graph.timed:
        return graph.times
    moments = (
        np.full(len(graph), graph.now if database.timed else 0.0) if database.moments is None else database.moments
    )
    return np.nextafter(moments, -np.inf)


def _events(table: RelatedRows, at_the_end: bool) -> Events:
    """Where the rows are scored `at_the_end` of the data, every parent is known to all its children."""
    as_parents, as_events = timeless(np.arange(len(table)))
    parents = as_parents if table.times is None or at_the_end else table.times
    times = as_events if table.event_times is None else table.event_times
    return Events(times, table.links, table.columns, parents)


def timeless(places: Array) -> tuple[Array, Array]:
    """Return the times, as parents and as events, of the rows at these places of a table that has none.

    The kernel holds all the events of one time together, so these come a few at a time.
    """
    runs = places // _AT_ONCE * 1e-9
    return ALWAYS * (2 - runs), ALWAYS * (1 - runs)
