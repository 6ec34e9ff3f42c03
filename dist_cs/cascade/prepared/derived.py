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
from dist_cs.cascade.prepared.related import Relating, of_links_alone
from dist_cs.cascade.prepared.triangles import count_triangles
from dist_cs.data.graph import Graph
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import KEPT, Block, PartitionWorker
from dist_cs.features.aggregates import describe
from dist_cs.features.calendar import calendar
from dist_cs.features.declarations import Feature
from dist_cs.features.links import replay_graph
from dist_cs.features.plan import HistoryPlan
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
from dist_cs.read.clock import Clock
from dist_cs.read.database import Database
from dist_cs.read.links import Link
from dist_cs.read.names import match
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.shards.arcs import Ends, link_codes
from dist_cs.shards.folder import EDGES, FEATURE, LINK_EDGES, POSITION, TIME, Prepared, prefixed
from dist_cs.shards.labels import Labelling, verdicts_among
from dist_cs.shards.rows import RowMaker
from dist_cs.store.records import to_state

PREFIX = KEPT + "derived/"
"""Starts the name of the workers' table of each column."""

_CODES = KEPT + "link codes"
_SETTLED = "/settled/"
_ROWS = 2**18  # that a worker describes at a time, unless one value has more

_Reply = tuple[Array, dict[str, Array]]  # some positions, and their columns
_Holders = tuple[pa.Table, pa.Table]  # some rows, and the verdicts about them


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
        bounds, makers = group.blocks.starts[group.blocks.runs(group.size)], maker.per_worker(group)
        how = Deriving(maker.within(0, 0), replace(spec, history=history and of_links_alone(history)), places, bounds)
        how.run(group, makers, dtypes)
        if tables is not None and history is not None and how.line is not None:
            Relating(history, how.line, maker.labelling.has_labels, bounds, PREFIX).run(group, makers, tables)
    group.memo[PREFIX] = wanted


@dataclass(frozen=True)
class Deriving:
    maker: RowMaker
    """It has none of the labels that files gave. Each worker gets those of its own rows."""
    spec: FeatureSpec
    places: list[int]
    """Of each of the feature spec's links among the graph's."""
    bounds: Array
    """The first position of each worker, then the node count."""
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
            group.submit(_forget_holders)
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
            group.submit(_address_holders, roles, group.size * turns)
            for turn in range(turns):
                group.shuffle(_send_holders, _describe_values, how, roles, turn, turns)
                group.shuffle(_send_replies, _take_replies, self.maker.prepared.starts)
                group.collect(group.submit(_release))  # so that the messages of only one turn are held at a time


def _drop_columns(worker: PartitionWorker, names: list[str]) -> None:
    for name in names:
        del worker.tables[PREFIX + name]


def _mark_cases(worker: PartitionWorker, maker: RowMaker) -> None:
    for rows, table in maker.tables(worker):
        for column in case_columns(_bare_graph(len(table), timeline=table.timeline, schema=table.schema)):
            worker.tables[PREFIX + column.key][rows, 0] = column.values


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

    def work(block: Block) -> _Holders:
        found = graph.rows_of(range(block.number, block.number + 1), (*maker.kinds, *["features"] * bool(compared)))
        codes, there = all_codes[block.low : block.low + len(found)], maker.exist(found)
        if not kept:
            link_edges = Ends.of_block(linked, LINK_EDGES, block.number)
            codes[:] = link_codes(linked, link_edges, linked.of_block("values", block.number))
        codes, found = codes[there], found.filter(there)
        features = prefixed(found, FEATURE)
        columns = {name: found[name].cast(pa.int32()) for name in (POSITION, "row")}
        columns |= {str(link): codes[:, place] for link, place in enumerate(how.places)}
        columns |= {FEATURE + name: features[match(name, features.column_names)] for name in compared}
        if how.spec.history is None:
            return pa.table(columns), pa.table({})
        line = maker.table(found).timeline
        given = (line and line.verdicts) or Verdicts(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int8))
        verdicts = {POSITION: columns[POSITION].take(given.rows), TIME: given.times, "code": given.codes}
        return pa.table({**columns, TIME: found[TIME]}), pa.table(verdicts)

    found = zip(*worker.each_block(work), strict=True)
    worker.memory["holders"] = [pa.concat_tables(tables).combine_chunks() for tables in found]
    del found
    _release(worker)


def _forget_holders(worker: PartitionWorker) -> None:
    del worker.memory["holders"]
    worker.memory.pop("addressed", None)
    _release(worker)


def _release(worker: PartitionWorker) -> None:
    pa.default_memory_pool().release_unused()
    release_freed_memory()


def _addresses(rows: pa.Table, roles: list[int], count: int) -> Array:
    """Return a column for each of these links, of numbers below `count`. All the holders of one value get the same."""
    positions = rows[POSITION].to_numpy()
    codes = (rows[str(link)].to_numpy() for link in roles)
    return np.column_stack([np.where(own < 0, positions, own) % count for own in codes]).astype(np.int32)


def _address_holders(worker: PartitionWorker, roles: list[int], count: int) -> None:
    """Note which of the holders, and which of their verdicts, go to each of so many addresses."""
    rows, verdicts = worker.memory["holders"]
    addresses = [_addresses(rows, roles, count)]
    if verdicts.num_columns:
        addresses.append(addresses[0][rows[POSITION].to_numpy().searchsorted(verdicts[POSITION].to_numpy())])
    worker.memory["addressed"] = [
        csr_array(
            (np.ones(own.size, bool), (own.ravel(), np.arange(len(own), dtype=np.int32).repeat(len(roles)))),
            shape=(count, len(own)),
        )
        for own in addresses
    ]


def _send_holders(worker: PartitionWorker, how: Deriving, roles: list[int], turn: int, turns: int) -> list[_Holders]:
    (rows, verdicts), workers = worker.memory["holders"], len(how.bounds) - 1
    first, messages = how.maker.prepared.starts[worker.partition.first_block], []
    for address in range(turn * workers, (turn + 1) * workers):
        sent, *judged = (one.indices[slice(*one.indptr[address : address + 2])] for one in worker.memory["addressed"])
        theirs = rows.take(sent)
        for name in how.settled:
            theirs = theirs.append_column(
                FEATURE + name, [worker.tables[PREFIX + name][theirs[POSITION].to_numpy() - first, 0]]
            )
        messages.append((theirs, verdicts.take(judged[0]) if judged else verdicts))
    return messages


def _describe_values(
    worker: PartitionWorker, messages: Sequence[_Holders], how: Deriving, roles: list[int], turn: int, turns: int
) -> None:
    rows, verdicts = (pa.concat_tables(tables) for tables in zip(*messages, strict=True))
    rows, workers = rows.sort_by("row"), len(how.bounds) - 1
    rank = how.bounds.searchsorted(how.maker.prepared.starts[worker.partition.first_block])
    mine = dict(zip(roles, (_addresses(rows, roles, workers * turns) == turn * workers + rank).T, strict=True))
    replies: list[list[_Reply]] = [[] for _ in range(workers)]
    positions = rows[POSITION].to_numpy()
    owners = how.bounds.searchsorted(positions, "right") - 1
    for link, columns in _columns(how, rows, verdicts, roles).items() if len(rows) else ():
        for owner in range(workers):
            theirs = np.flatnonzero(mine[link] & (owners == owner))
            replies[owner].append((positions[theirs], {name: values[theirs] for name, values in columns.items()}))
    worker.memory["replies"] = replies


def _columns(how: Deriving, rows: pa.Table, verdicts: pa.Table, roles: list[int]) -> dict[int, dict[str, Array]]:
    """Return the columns of each of these links. They are right for the values whose holders are all among the rows."""
    spec, line = how.spec, how.line if how.spec.history else None
    codes = np.column_stack([rows[str(link)].to_numpy() for link in range(len(spec.links))])
    values, inverse = np.unique(codes, return_inverse=True)
    places = np.where(codes < 0, -1, inverse.reshape(codes.shape)).astype(np.int32)
    links = [Link(*link, places[:, at].copy(), pa.nulls(len(values))) for at, link in enumerate(spec.links.items())]
    if line is not None:
        given = verdicts_among(rows[POSITION].to_numpy(), *(column.to_numpy() for column in verdicts.columns))
        line = replace(line, times=rows[TIME].to_numpy(), verdicts=given if how.maker.labelling.has_labels else None)
    small = _bare_graph(len(rows), features=prefixed(rows, FEATURE), timeline=line)
    replayed = partial(replay_graph, graph=small, links=links, supplied=how.settled)
    by_link: dict[int, dict[str, Array]] = {link: {} for link in roles}
    for key, about, column in spec.of_links(small, links, replayed):
        if (link := list(spec.links).index(about.links[0])) in by_link:
            by_link[link][key] = column
    return by_link


def _send_replies(worker: PartitionWorker, starts: Array) -> Any:
    return worker.memory.pop("replies")


def _take_replies(worker: PartitionWorker, messages: Sequence[list[_Reply]], starts: Array) -> None:
    first = starts[worker.partition.first_block]
    for message in messages:
        for positions, columns in message:
            for name, values in columns.items():
                worker.tables[PREFIX + name][positions - first, 0] = values
