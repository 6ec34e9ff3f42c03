"""The edges and link edges of a prepared graph as arcs, for the worker that holds them or for a look at a few nodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from dist_cs.engine.blocks import Blocks
from dist_cs.engine.partition import Partition, assemble
from dist_cs.engine.wiring import Relation
from dist_cs.engine.worker import Loadable
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.shards.folder import COLUMN, INCOMING, LINK_EDGES, NODE, OTHER, TIME, TYPE, WEIGHT, Prepared

Array = NDArray[Any]


class Choice(NamedTuple):
    """The edges or the link edges that make one set of arcs."""

    kind: str
    types: Sequence[int] | None  # None means all
    undirected: bool
    until: float = np.inf  # link edges into timed rows from this moment on are left out


NO_ARCS = Choice("none", None, False)  # no file is of this kind


@dataclass(frozen=True, eq=False)
class Ends:
    """Every edge, or every link edge, at some nodes, once for each of its ends that is among them."""

    graph: Prepared
    positions: Array
    """Of those nodes, which the column `node` counts."""
    table: pa.Table

    @classmethod
    def of_block(cls, graph: Prepared, kind: str, block: int) -> "Ends":
        return cls(graph, np.arange(*graph.starts[block : block + 2]), _read(graph, kind, block))

    @classmethod
    def at(cls, graph: Prepared, kind: str, positions: Array) -> "Ends":
        """Read those at these distinct positions, which may come in any order."""
        tables = []
        for block, places in graph.by_block(positions):
            ends = _read(graph, kind, block)
            number = np.full(graph.starts[block + 1] - graph.starts[block], -1, np.int32)
            number[positions[places] - graph.starts[block]] = places
            nodes = number[ends[NODE].to_numpy()]
            chosen = np.flatnonzero(nodes >= 0)
            tables.append(ends.take(chosen).set_column(ends.column_names.index(NODE), NODE, [nodes[chosen]]))
        return cls(graph, positions, pa.concat_tables(tables) if tables else _read(graph, kind, 0)[:0])

    def sources(self) -> "Ends":
        """Return each once, at its source."""
        return replace(self, table=self.table.filter(~self.table[INCOMING].to_numpy()))

    def directions(self, choice: Choice) -> list[csr_array]:
        """Return the outgoing arcs and then, unless those are the same, the incoming ones, as `assemble` takes them."""
        node, other, incoming = (self.table[name].to_numpy() for name in (NODE, OTHER, INCOMING))
        chosen = np.ones(len(node), bool) if choice.types is None else np.isin(self.types, choice.types)
        if choice.kind == LINK_EDGES and TIME in self.table.column_names:
            chosen &= self.table[TIME].to_numpy() < choice.until
        directions = [chosen & ~incoming, chosen & incoming]
        if choice.undirected:
            directions = [chosen & ~(incoming & (other == self.positions[node]))]  # an undirected loop counts once
        weights, shape = self.weights, (len(self.positions), self.graph.nodes)
        return [csr_array((weights[some], (node[some], other[some])), shape) for some in directions]

    def edge_sets(self) -> tuple[EdgeSet, ...]:
        """Return a set of edges for each type. Further nodes stand for the other ends, even those among these."""
        node, other, incoming = (self.table[name].to_numpy() for name in (NODE, OTHER, INCOMING))
        elsewhere = len(self.positions) + np.unique(other, return_inverse=True)[1].astype(np.int32)
        is_loop = (other == self.positions[node]) & self.graph.schema.undirected  # it stays one, and is listed once
        elsewhere = np.where(is_loop, node, elsewhere)
        everything = EdgeSet(
            "",
            np.where(incoming, elsewhere, node),
            np.where(incoming, node, elsewhere),
            self.weights,
            self.table[TIME].to_numpy() if TIME in self.table.column_names else None,
            pa.table({name: self.table[COLUMN + name] for name in self.graph.edges.columns}),
        )
        once = ~(is_loop & incoming)
        types = enumerate(self.graph.edges.types or [""])
        return tuple(replace(everything.chosen(once & (self.types == at)), name=name) for at, name in types)

    @property
    def types(self) -> Array:
        typed = TYPE in self.table.column_names
        return self.table[TYPE].to_numpy() if typed else np.zeros(len(self.table), np.int8)

    @property
    def weights(self) -> Array:
        weighted = WEIGHT in self.table.column_names
        return self.table[WEIGHT].to_numpy() if weighted else np.ones(len(self.table), np.float32)


def arc_sets(graph: Prepared, choices: Sequence[Choice], nodes: Array | int) -> list[list[csr_array]]:
    """Return the directions of each set at some positions, or at those of one block."""
    kinds = {choice.kind for choice in choices}
    if isinstance(nodes, int):
        ends = {kind: Ends.of_block(graph, kind, nodes) for kind in kinds}
    else:
        ends = {kind: Ends.at(graph, kind, nodes) for kind in kinds}
    return [ends[choice.kind].directions(choice) for choice in choices]


def link_codes(graph: Prepared, link_edges: Ends, values: pa.Table) -> Array:
    """Return a column for each link: the number of each row's value, or -1 for a blank.

    The rows are the first nodes of `link_edges`. A value that only one of them holds is numbered after all the nodes.
    """
    links, rows = len(graph.links), graph.numbers(link_edges.positions[: len(values)])
    codes = graph.nodes + rows[:, None] * links + np.arange(links)
    codes[np.column_stack([column.is_null().to_numpy() for column in values.columns])] = -1
    held = link_edges.sources()
    to_value = held.types < links
    node, other = (held.table[name].to_numpy()[to_value] for name in (NODE, OTHER))
    codes[node, held.types[to_value]] = graph.numbers(other.astype(np.int64))
    return np.asarray(codes)


@dataclass(frozen=True, eq=False)
class InFolder:
    """A source of partitions that the workers load themselves, and load again when they are replaced."""

    graph: Prepared
    choices: Sequence[Choice]
    relations: tuple[Relation, ...]

    def blocks(self) -> Blocks:
        return Blocks(self.graph.starts, np.empty(0, np.int64))

    def partitions(self, blocks: Blocks, workers: int) -> Iterable[Loadable]:
        return [partial(self._load, workers, rank) for rank in range(workers)]

    def _load(self, workers: int, rank: int) -> Partition:
        blocks = self.blocks()
        by_block = [
            arc_sets(self.graph, self.choices, block) for block in range(*blocks.runs(workers)[rank : rank + 2])
        ]
        pieces = [list(_stacked([one[index] for one in by_block])) for index in range(len(self.choices))]
        del by_block
        pa.default_memory_pool().release_unused()
        return assemble(pieces, self.relations, blocks, workers, rank)


def _read(graph: Prepared, kind: str, block: int) -> pa.Table:
    if graph.has(f"{block}.{kind}"):
        return graph.read(f"{block}.{kind}")
    return pa.table({NODE: np.empty(0, np.int32), OTHER: np.empty(0, np.int32), INCOMING: np.empty(0, bool)})


def _stacked(by_block: list[list[csr_array]]) -> Iterator[csr_array]:
    """Yield each way's matrix for all the blocks, and free the blocks' own as it goes."""
    while by_block[0]:
        yield csr_array(vstack([directions.pop(0) for directions in by_block], format="csr"))
