"""The times of a fit's related tables, to which later tables are held."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.clock import Clock, Times
from dist_cs.read.database import OWN
from dist_cs.read.related import at_midnight
from dist_cs.read.timeline import Timeline

_FEWEST = 10  # times, all of which would not be midnights by chance
_FEWEST_DAYS = 3
_MUCH = 0.1  # of the span, or of the rows
_PAUSES = 3  # times the longest of the fit, beyond which a table's silence is suspect


@dataclass(frozen=True)
class TableSpan:
    first: float
    last: float
    pause: float  # the longest between two rows, or from the last of them to the last that was scored
    whole_days: bool

    def check_reach(self, name: str, first: float | None, clock: Clock, now: float, scored_from: float) -> None:
        """A child, whose rows so far begin at `first`, must reach back as far as it did, or be as long."""
        span = self.last - self.first
        needed = max(self.first, scored_from - span)
        if (now if first is None else first) > needed + _MUCH * span > needed:
            start = "has no rows by then" if first is None else f"starts at {clock.words(first)}"
            raise InputError(
                f"Too little history: the table {shown(name)} {start}, and the fit had {clock.span_words(span)} of "
                f"it. Add its rows from {clock.words(needed)} on. If the table is right, give --trust {shown(name)}."
            )

    def refuse_changes(self, name: str, times: Times, line: Timeline, scored_from: float, *, parent: bool) -> None:
        """Old parents are needed only if keys name them."""
        clock, way_out = line.clock, f"If the table is right, give --trust {shown(name)}."
        if not parent:
            self.check_reach(name, float(times.min()) if len(times) else None, clock, line.now, scored_from)
        new = times[times > self.last]
        enough = clock.dated and len(new) >= _FEWEST and len(np.unique(new)) >= _FEWEST_DAYS
        if enough and not self.whole_days and at_midnight(new, clock).mean() > 1 - _MUCH:
            raise InputError(
                f"The new rows of the table {shown(name)} have only dates, but the fit's had times of day, so each "
                f"would count from before it was known. Write the times as they were at the fit. {way_out}"
            )

    def staleness(self, name: str, times: Times, clock: Clock, now: float) -> list[str]:
        if not len(times) or now - times.max() <= max(_PAUSES * self.pause, 1e-3 * (self.last - self.first)):
            return []
        return [
            f"The table {shown(name)} ends at {clock.words(times.max())}, which is "
            f"{clock.span_words(now - times.max())} before the last score, and the fit had no such pause in it. If "
            "this is an old export, the scores miss what has happened since."
        ]


def table_spans(graph: Table) -> dict[str, TableSpan]:
    spans = {}
    for name, times in _times(graph).items():
        if len(times) >= _FEWEST:
            clock, ordered = graph.line.clock, np.sort(times)
            pause = float(np.diff(ordered, append=max(graph.now, ordered[-1])).max())
            whole_days = clock.dated and bool(at_midnight(ordered[-len(ordered) // 10 :], clock).mean() > 0.5)
            spans[name] = TableSpan(float(ordered[len(ordered) // 100]), float(ordered[-1]), pause, whole_days)
    return spans


def check_tables(spans: dict[str, TableSpan], graph: Table) -> list[str]:
    """Refuse tables that are cut short or written otherwise than at the fit, and warn of those that seem stale."""
    warnings = []
    for name, times in _times(graph).items():
        if name not in spans or graph.schema.trusts(name):
            continue
        line, links = graph.line, graph.schema.related[name].links
        scored_from = graph.now if not graph.timed else float(graph.times.min()) if line.start is None else line.start
        spans[name].refuse_changes(name, times, line, scored_from, parent=len(links) == 1 and OWN in links)
        warnings += spans[name].staleness(name, times, line.clock, graph.now)
    return warnings


def _times(graph: Table) -> dict[str, Times]:
    """Return the times of each table that has some, up to the present."""
    if not isinstance(graph, Graph) or graph.database is None:
        return {}
    tables = graph.database.tables.items()
    return {name: table.times[table.times < graph.now] for name, table in tables if table.times is not None}
