"""The columns that are derived from edges and links, made on the workers by the code that makes them in memory.

An edge's summaries need only the block's own edges. A link's columns need every row that holds a value, so those rows
are sent to one worker, which sends their columns back.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.cascade.features.model_input import FeatureSpec
from dist_cs.cascade.prepared.triangles import count_triangles
from dist_cs.data.graph import Graph
from dist_cs.engine.group import Group
from dist_cs.engine.worker import KEPT, Block, PartitionWorker
from dist_cs.features.calendar import calendar
from dist_cs.features.declarations import Feature
from dist_cs.features.links import replay_graph
from dist_cs.features.plan import HistoryPlan
from dist_cs.gnn.network import Array
from dist_cs.read.clock import Clock
from dist_cs.read.links import Link
from dist_cs.read.names import match
from dist_cs.shards.arcs import Ends, link_codes
from dist_cs.shards.folder import EDGES, FEATURE, LINK_EDGES, TIME, Prepared, prefixed
from dist_cs.shards.rows import Dating

PREFIX = KEPT + "derived/"
"""Starts the name of the workers' table of each column."""

_SETTLED = "/settled/"
_ROWS = 2**19  # that a worker describes at a time, unless one value has more

_Reply = tuple[Array, dict[str, Array]]  # some positions, and their columns


@dataclass(frozen=True)
class Deriving:
    graph: Prepared
    spec: FeatureSpec
    dating: Dating | None
    places: list[int]
    """Of each of the feature spec's links among the graph's."""
    bounds: Array
    """The first position of each worker, then the node count."""
    settled: Mapping[str, Feature] = field(default_factory=dict)
    """The columns that an earlier round has made, and that travel with the rows."""

    def run(self, group: Group, dtypes: dict[str, Any]) -> None:
        """Leave each column in a table of the workers."""
        group.drop(PREFIX)
        group.submit(_allocate, dtypes)
        if self.spec.edge_columns:
            group.submit(_summarise_edges, self.graph, self.spec, self.dating and self.dating.without_verdicts())
        if self.spec.calendar and self.dating is not None:
            group.submit(_read_calendar, self.graph, self.dating.line.clock)
        if self.spec.triangles:
            count_triangles(group, self.graph, self.spec.triangles == "undirected", PREFIX)
        settled = self._settle_counterparts(group)
        if self.spec.links:
            replace(self, settled=settled)._describe_links(group)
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
        group.shuffle(_send_holders, _describe_values, self)
        group.shuffle(_send_replies, _take_replies, replace(self, dating=None))


def _allocate(worker: PartitionWorker, dtypes: dict[str, Any]) -> None:
    for name, dtype in dtypes.items():
        worker.table(PREFIX + name, 1, dtype)


def _read_calendar(worker: PartitionWorker, graph: Prepared, clock: Clock) -> None:
    for block in worker.blocks:
        for name, values in calendar(graph.read(f"{block.number}.ids")[TIME].to_numpy(), clock).items():
            worker.tables[PREFIX + name][block.rows][: len(values), 0] = values


def _bare_graph(rows: int, **fields: Any) -> Graph:
    arcs, labels = csr_array((rows, rows), dtype=np.float32), np.full(rows, -1, np.int8)
    return Graph(ids=pa.nulls(rows), labels=labels, arcs=arcs, **{"features": pa.table({})} | fields)


def _summarise_edges(worker: PartitionWorker, graph: Prepared, spec: FeatureSpec, dating: Dating | None) -> None:
    def work(block: Block) -> None:
        sets, line = Ends.of_block(graph, EDGES, block.number).edge_sets(), dating and dating.line
        own = block.high - block.low
        nodes = max(own, *(1 + int(ends.max(initial=0)) for edges in sets for ends in (edges.source, edges.target)))
        small = _bare_graph(nodes, timeline=line, undirected=graph.schema.undirected, edge_sets=sets)
        for column in spec.of_edges(small):
            worker.tables[PREFIX + column.key][block.rows, 0] = column.values[:own]

    worker.each_block(work)


def _addresses(rows: pa.Table, links: int) -> tuple[Array, Array]:
    """Return a column for each link: the rows' values, and numbers that only the holders of one value share."""
    codes = np.column_stack([rows[str(link)].to_numpy() for link in range(links)])
    return codes, np.where(codes < 0, rows["position"].to_numpy()[:, None], codes)


def _send_holders(worker: PartitionWorker, how: Deriving) -> list[pa.Table]:
    graph, history = how.graph, how.spec.history

    def work(block: Block) -> pa.Table:
        ids, link_edges = graph.read(f"{block.number}.ids"), Ends.of_block(graph, LINK_EDGES, block.number)
        codes = link_codes(graph, link_edges, graph.of_block("values", block.number))
        columns = {"position": link_edges.positions[: len(ids)], "row": ids["row"]}
        columns |= {str(link): codes[:, place] for link, place in enumerate(how.places)}
        if compared := how.spec.compared:
            features = graph.of_block("features", block.number)
            columns |= {FEATURE + name: features[match(name, features.column_names)] for name in compared}
        if history is None or how.dating is None:
            return pa.table(columns)
        columns |= {FEATURE + name: worker.tables[PREFIX + name][block.rows][: len(ids), 0] for name in how.settled}
        return pa.table({**columns, TIME: ids[TIME]}).filter(ids[TIME].to_numpy() < how.dating.line.now)

    rows, workers = pa.concat_tables(worker.each_block(work)), len(how.bounds) - 1
    receivers = _addresses(rows, len(how.places))[1] % workers
    return [rows.filter((receivers == rank).any(axis=1)) for rank in range(workers)]


def _describe_values(worker: PartitionWorker, messages: Sequence[pa.Table], how: Deriving) -> None:
    rows, workers = pa.concat_tables(messages).sort_by("row"), len(how.bounds) - 1
    rank = how.bounds.searchsorted(how.graph.starts[worker.partition.first_block])
    codes, addresses = _addresses(rows, len(how.places))
    turns = 1 + len(rows) // _ROWS
    replies: list[list[_Reply]] = [[] for _ in range(workers)]
    for turn in range(turns):
        mine = addresses % (workers * turns) == turn * workers + rank
        if not (chosen := mine.any(axis=1)).any():
            continue
        for positions, columns in _columns(how, rows.filter(chosen), codes[chosen], mine[chosen]):
            owners = how.bounds.searchsorted(positions, "right") - 1
            for owner in np.unique(owners):
                theirs = np.flatnonzero(owners == owner)
                replies[owner].append((positions[theirs], {name: values[theirs] for name, values in columns.items()}))
    worker.memory["replies"] = replies


def _columns(how: Deriving, rows: pa.Table, codes: Array, mine: Array) -> Iterator[_Reply]:
    """Yield each link's columns, for the rows whose value of it is `mine`. All its holders are among these rows."""
    spec, positions = how.spec, rows["position"].to_numpy()
    values, inverse = np.unique(codes, return_inverse=True)
    places = np.where(codes < 0, -1, inverse.reshape(codes.shape)).astype(np.int32)
    links = [Link(*link, places[:, at].copy(), pa.nulls(len(values))) for at, link in enumerate(spec.links.items())]
    line = how.dating.at(positions, rows[TIME].to_numpy()) if spec.history and how.dating else None
    small = _bare_graph(len(rows), features=prefixed(rows, FEATURE), timeline=line)
    replayed = partial(replay_graph, graph=small, links=links, supplied=how.settled)
    by_link: list[dict[str, Array]] = [{} for _ in links]
    for key, about, column in spec.of_links(small, links, replayed):
        link = list(spec.links).index(about.links[0])
        by_link[link][key] = column[mine[:, link]]
    return ((positions[mine[:, link]], columns) for link, columns in enumerate(by_link))


def _send_replies(worker: PartitionWorker, how: Deriving) -> Any:
    return worker.memory.pop("replies")


def _take_replies(worker: PartitionWorker, messages: Sequence[list[_Reply]], how: Deriving) -> None:
    first = how.graph.starts[worker.partition.first_block]
    for message in messages:
        for positions, columns in message:
            for name, values in columns.items():
                worker.tables[PREFIX + name][positions - first, 0] = values
