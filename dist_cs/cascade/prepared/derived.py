"""The columns that are derived from edges and links, made on the workers by the code that makes them in memory.

An edge's summaries need only the block's own edges. A link's columns need every row that holds a value, so those rows
are sent to one worker, which sends their columns back.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.cascade.features.edge_columns import case_columns
from dist_cs.cascade.features.model_input import FeatureSpec
from dist_cs.cascade.prepared.holders import (
    PREFIX,
    Columns,
    Gathering,
    Holders,
    forget_holders,
    keep_holders,
    put_columns,
)
from dist_cs.cascade.prepared.related import Relating, of_links_alone
from dist_cs.cascade.prepared.triangles import count_triangles
from dist_cs.data.graph import Graph, MemoryGraph
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import KEPT, Block, PartitionWorker
from dist_cs.features.aggregates import describe
from dist_cs.features.calendar import calendar
from dist_cs.features.declarations import Feature
from dist_cs.features.links import replay_graph
from dist_cs.features.plan import HistoryPlan
from dist_cs.gnn.network import Array
from dist_cs.read.clock import Clock
from dist_cs.read.database import Database
from dist_cs.read.links import Link
from dist_cs.read.names import match
from dist_cs.read.timeline import Timeline
from dist_cs.shards.arcs import Ends, link_codes
from dist_cs.shards.folder import EDGES, FEATURE, LINK_EDGES, TIME, Prepared, prefixed
from dist_cs.shards.labels import Labelling
from dist_cs.shards.rows import RowMaker
from dist_cs.store.records import to_state

_CODES = KEPT + "link codes"
_SETTLED = "/settled/"
_ROWS = 2**18  # that a worker describes at a time, unless one value has more


class _Made(NamedTuple):
    """What the columns that the workers keep were made from."""

    labelling: Labelling
    terms: str
    history: Mapping[str, Feature]
    tables: Database | None

    def serves(self, other: "_Made") -> bool:
        alike = self.labelling is other.labelling and self.tables is other.tables and self.terms == other.terms
        return alike and all(self.history.get(name) == feature for name, feature in other.history.items())


def derive(
    group: Group,
    maker: RowMaker,
    spec: FeatureSpec,
    places: list[int],
    dtypes: dict[str, Any],
    tables: Database | None = None,
) -> None:
    """Leave each derived column in a table of the workers, unless it is there from the last piece of work."""
    history, line = spec.history, maker.line
    bare = replace(spec, history=history and replace(history, features={}))
    terms = json.dumps(
        [to_state(bare), maker.now, line and line.unlabelled, line and line.delay], default=np.ndarray.tolist
    )
    wanted, made = _Made(maker.labelling, terms, history.features if history else {}, tables), group.memo.get(PREFIX)
    if made is not None and made.serves(wanted):
        group.submit(_drop_columns, [name for name in made.history if name not in wanted.history])
    else:
        makers = maker.per_worker(group)
        how = Deriving(maker.within(0, 0), replace(spec, history=history and of_links_alone(history)), places)
        how.run(group, makers, dtypes)
        if tables is not None and history is not None and how.line is not None:
            Relating(history, how.line, maker.labelling.has_labels).run(group, makers, tables)
    group.memo[PREFIX] = wanted


@dataclass(frozen=True)
class Deriving:
    maker: RowMaker
    """It has none of the labels that files gave. Each worker gets those of its own rows."""
    spec: FeatureSpec
    places: list[int]
    """Of each of the feature spec's links among the graph's."""
    settled: Mapping[str, Feature] = field(default_factory=dict)
    """The columns that an earlier round has made, and that travel with the rows."""

    @property
    def line(self) -> Timeline | None:
        return self.maker.line and replace(self.maker.line, now=self.maker.now)

    def run(self, group: Group, makers: PerWorker, dtypes: dict[str, Any]) -> None:
        prepared, spec = self.maker.prepared, self.spec
        group.drop(PREFIX)
        group.submit(_allocate, dtypes)
        if spec.edge_columns:
            group.submit(_summarise_edges, prepared, spec, self.line)
        if spec.calendar and self.line is not None:
            group.submit(_read_calendar, prepared, self.line.clock)
        if spec.triangles:
            count_triangles(group, prepared, spec.triangles == "undirected", PREFIX)
        if spec.looks_ahead:
            group.submit(_mark_cases, makers)
        if spec.links:
            group.submit(_read_holders, self, makers)
            replace(self, settled=self._settle_counterparts(group))._describe_links(group)
            group.submit(forget_holders)
        group.drop(PREFIX + _SETTLED)

    def _settle_counterparts(self, group: Group) -> dict[str, Feature]:
        """A value's history says how its counterparts stood, whose rows are on other workers. Find that out first."""
        history = self.spec.history
        if history is None or not (read := HistoryPlan(history).read_by_events):
            return {}
        settled = {f"{_SETTLED}{place}": feature for place, feature in enumerate(read)}
        group.submit(_allocate, dict.fromkeys(settled, "f4"))
        replace(self, spec=replace(self.spec, history=replace(history, features=settled)))._describe_links(group)
        return settled

    def _describe_links(self, group: Group) -> None:
        """Go through the kinds of link, and through each one's values in turns that no worker is too small for."""
        links, history = self.spec.links, self.spec.history
        for kind in dict.fromkeys(links.values()):
            how, roles = self, [place for place, name in enumerate(links) if links[name] == kind]
            if history is not None:
                own = [name for name, one in history.features.items() if links[describe(one, None).links[0]] == kind]
                if not own:
                    continue
                how = replace(self, spec=replace(self.spec, history=history.among(own)))
            turns = 1 + len(roles) * self.maker.prepared.rows // (group.size * _ROWS)
            Gathering(partial(_codes, roles), partial(_columns, how, roles), turns, list(self.settled)).run(group)


def _drop_columns(worker: PartitionWorker, names: list[str]) -> None:
    for name in names:
        del worker.tables[PREFIX + name]


def _mark_cases(worker: PartitionWorker, maker: RowMaker) -> None:
    for rows, table in maker.tables(worker):
        columns = case_columns(_bare_graph(len(table), timeline=table.timeline, schema=table.schema))
        put_columns(worker, rows, {column.key: column.values for column in columns})


def _allocate(worker: PartitionWorker, dtypes: dict[str, Any]) -> None:
    for name, dtype in dtypes.items():
        worker.table(PREFIX + name, 1, dtype)


def _read_calendar(worker: PartitionWorker, graph: Prepared, clock: Clock) -> None:
    for block in worker.blocks:
        times = graph.read(f"{block.number}.ids")[TIME].to_numpy()
        put_columns(worker, slice(block.low, block.low + len(times)), calendar(times, clock))


def _bare_graph(rows: int, **fields: Any) -> Graph:
    arcs, labels = csr_array((rows, rows), dtype=np.float32), np.full(rows, -1, np.int8)
    return MemoryGraph(ids=pa.nulls(rows), labels=labels, arcs=arcs, **{"features": pa.table({})} | fields)


def _summarise_edges(worker: PartitionWorker, graph: Prepared, spec: FeatureSpec, line: Timeline | None) -> None:
    def work(block: Block) -> None:
        sets = Ends.of_block(graph, EDGES, block.number).edge_sets()
        own = block.high - block.low
        nodes = max(own, *(1 + int(ends.max(initial=0)) for edges in sets for ends in (edges.source, edges.target)))
        small = _bare_graph(nodes, timeline=line, undirected=graph.schema.undirected, edge_sets=sets)
        for column in spec.of_edges(small):
            worker.tables[PREFIX + column.key][block.rows, 0] = column.values[:own]

    worker.each_block(work)


def _read_holders(worker: PartitionWorker, how: Deriving, maker: RowMaker) -> None:
    """Keep all that the links' columns are made from, for each of the worker's rows."""
    graph, compared = maker.prepared, how.spec.compared
    # The values of timed rows are the same at every moment, and take long to read.
    linked, kept = graph.whole if graph.timed else graph, graph.timed and _CODES in worker.tables
    small = graph.nodes + graph.rows * len(graph.links) < 2**31
    all_codes = worker.table(_CODES, len(graph.links), np.int32 if small else np.int64)

    def work(block: Block) -> Holders:
        found = graph.rows_of(range(block.number, block.number + 1), (*maker.kinds, *["features"] * bool(compared)))
        codes, there = all_codes[block.low : block.low + len(found)], maker.exist(found)
        if not kept:
            link_edges = Ends.of_block(linked, LINK_EDGES, block.number)
            codes[:] = link_codes(linked, link_edges, linked.of_block("values", block.number))
        codes, found = codes[there], found.filter(there)
        features = prefixed(found, FEATURE)
        columns = {str(link): codes[:, place] for link, place in enumerate(how.places)}
        columns |= {FEATURE + name: features[match(name, features.column_names)] for name in compared}
        return Holders.of(maker, found, columns)

    keep_holders(worker, work)


def _codes(roles: Sequence[int], worker: PartitionWorker, rows: pa.Table) -> list[Array]:
    return [rows[str(link)].to_numpy() for link in roles]


def _columns(how: Deriving, roles: list[int], worker: PartitionWorker, holders: Holders) -> Mapping[int, Columns]:
    """Return the columns of each of these links. They are right for the values whose holders are all among the rows."""
    spec, rows = how.spec, holders.rows
    codes = np.column_stack(_codes(range(len(spec.links)), worker, rows))
    values, inverse = np.unique(codes, return_inverse=True)
    places = np.where(codes < 0, -1, inverse.reshape(codes.shape)).astype(np.int32)
    links = [Link(*link, places[:, at].copy(), pa.nulls(len(values))) for at, link in enumerate(spec.links.items())]
    line = holders.timeline(how.line, how.maker.labelling.has_labels) if spec.history and how.line else None
    small = _bare_graph(len(rows), features=prefixed(rows, FEATURE), timeline=line)
    replayed = partial(replay_graph, graph=small, links=links, supplied=how.settled)
    by_role: dict[int, dict[str, Array]] = {place: {} for place in range(len(roles))}
    for key, about, column in spec.of_links(small, links, replayed):
        if (link := list(spec.links).index(about.links[0])) in roles:
            by_role[roles.index(link)][key] = column
    return by_role
