"""Examples for the question of --horizon: the graph at earlier moments, labelled by what was confirmed next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.read.columns import no_columns
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.timeline import Verdicts

MOST_MOMENTS = 12  # that train and validate


class Moment(NamedTuple):
    """A graph as it was at some moment, and what came of its nodes within the horizon."""

    graph: Graph
    outcomes: NDArray[np.int8]  # 1 if confirmed in time, 0 if not, and -1 if confirmed already or of another kind
    unreachable: int  # cases that were confirmed in time on nodes which did not exist yet

    @property
    def labelled(self) -> Graph:
        """Return the graph with the outcomes as its labels. No model reads these as inputs."""
        return replace(self.graph, labels=self.outcomes)

    def judged(self, scores: pa.Table) -> pa.Table:
        """Return the scores of the nodes that were not yet confirmed, as test rows with their outcomes as labels."""
        asked = scores.filter(self.outcomes >= 0)
        columns = {"label": pa.array(self.outcomes[self.outcomes >= 0]), "split": pa.repeat("test", len(asked))}
        return pa.table({name: columns.get(name, asked[name]) for name in asked.column_names})


def moment_of(graph: Graph, moment: float) -> Moment:
    outcomes = outcomes_after(graph, moment)
    exists = graph.exists(moment)
    unreachable = ~exists & (outcomes == 1)
    if graph.review.allowed is not None:
        unreachable &= graph.review.allowed
    return Moment(graph.before(moment), outcomes[exists], graph.count(unreachable))


def outcomes_after(nodes: Table, moment: float) -> NDArray[np.int8]:
    """Return what came of each node within the horizon after a moment, in the codes of `Moment.outcomes`."""
    horizon = nodes.line.horizon
    assert horizon is not None
    before, after = nodes.labels_as_of(moment), nodes.labels_as_of(moment + horizon)
    return np.where((before == 1) | ~nodes.askable, -1, after == 1).astype(np.int8)


def earlier_moments(graph: Graph, least: int, most: int) -> list[float]:
    """Return the latest moments that have earlier edges and a horizon that is over, a horizon apart and in order."""
    line = graph.line
    assert line.horizon is not None
    times = graph.event_times
    first = line.now if times is None else float(times.min())
    moments = [moment for step in range(most, 0, -1) if (moment := line.now - step * line.horizon) > first]
    if len(moments) < least:
        span = line.clock.span_words
        raise InputError(
            f"The horizon of {span(line.horizon)} is too long for the data: the events before "
            f"{line.clock.words(line.now)} span {span(line.now - first)}, and more than {least} horizons are needed, "
            "to have periods to learn from. Give a shorter --horizon, or more history."
        )
    return moments


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """Join all that any kind of graph has, for `Graph.side_by_side`. Each part is moved so that its moment is 0."""
    starts = np.cumsum([0, *map(len, graphs)])
    typed: dict[str, list[EdgeSet]] = {}
    cases = []
    for graph, start in zip(graphs, starts, strict=False):
        for edges in graph.edge_sets:
            assert edges.times is not None
            moved = replace(edges.renumbered(start + np.arange(len(graph))), times=edges.times - graph.now)
            typed.setdefault(edges.name, []).append(moved)
        if (known := graph.verdicts) is not None:
            cases.append((known.rows + start, known.times - graph.now, known.codes))
    sets = tuple(EdgeSet.merged(typed[name], name) for name in sorted(typed))
    last = graphs[-1]
    verdicts = Verdicts.of(*map(np.concatenate, zip(*cases, strict=True))) if cases else None
    features = pa.concat_tables([graph.features for graph in graphs])
    if not features.num_columns:
        features = no_columns(starts[-1])
    links = []
    for index, link in enumerate(last.links):  # each part gets its own copy of the values
        own = [graph.links[index].codes for graph in graphs]
        codes = [np.where(some < 0, -1, some + part * len(link.values)) for part, some in enumerate(own)]
        links.append(replace(link, codes=np.concatenate(codes), values=pa.concat_arrays([link.values] * len(graphs))))
    database = last.database
    if database is not None:  # the last moment's tables hold those of the earlier ones
        keys = {
            link: np.concatenate([graph.database.keys[link] for graph in graphs if graph.database])
            for link in database.keys
        }
        database = replace(database, keys=keys, moments=np.repeat([graph.now for graph in graphs], np.diff(starts)))
    return replace(
        last,
        database=database,
        ids=pa.concat_arrays([graph.ids for graph in graphs]),
        features=features,
        labels=np.concatenate([graph.labels for graph in graphs]),
        split=None,
        other_kind=None,
        timeline=replace(last.line, now=0.0, verdicts=verdicts),
        edge_sets=sets,
        links=tuple(links),
    )
