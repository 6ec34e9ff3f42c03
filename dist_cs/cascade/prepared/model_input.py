"""The model input of a prepared graph. The driver holds an excerpt, and asks the workers for the rest."""

import pickle
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.cascade.features.inputs import Degrees, Features
from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.prepared.derived import PREFIX, Deriving
from dist_cs.cases.graph_view import GraphView
from dist_cs.engine.group import Group
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.engine.launch import Source
from dist_cs.engine.partition import Arcs
from dist_cs.engine.wiring import ArcSet
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array
from dist_cs.read.names import match
from dist_cs.shards.arcs import Choice, InFolder, arc_sets
from dist_cs.shards.folder import EDGES, LINK_EDGES, TIME, Prepared
from dist_cs.shards.graph import PreparedGraph
from dist_cs.shards.graph_view import BlockView
from dist_cs.shards.rows import Dating, places_among
from dist_cs.store.records import to_state


@dataclass(frozen=True, eq=False)
class PreparedInput(ModelInput):
    """Its nodes are the rows of the excerpt, and then any neighbours that `around` has added.

    Its degrees and the values of its derived columns are right only once it is `completed`.
    """

    graph: PreparedGraph
    positions: Array
    held_degrees: Array

    @classmethod
    def of(cls, graph: PreparedGraph, empty: ModelInput) -> Self:
        """`empty` is the excerpt's own model input, which has the right relations and columns but no arcs."""
        return cls(graph, empty.spec, empty.wiring, empty.derived, empty.links, graph.positions, empty.degrees())

    @property
    def sampled(self) -> Array:
        return np.flatnonzero(self.graph.in_core)

    @property
    def identity(self) -> object:
        return self.graph.named

    def is_row(self, nodes: Array) -> Array:
        return self.numbers(nodes) < self.graph.prepared.rows

    def numbers(self, nodes: Array) -> Array:
        return self.graph.prepared.numbers(self.positions[nodes])

    def source(self, linked: bool, kept: KeptCut | None = None) -> Source:
        return InFolder(self.graph.prepared, self._choices, self.wiring.relations)

    def degrees(self) -> Array:
        return self.held_degrees

    def locate(self, group: Group) -> None:
        group.blocks = replace(group.blocks, positions=self.positions)

    def completed(self, group: Group) -> Self:
        self.locate(group)
        graph, held = self.graph, group.select()
        terms = pickle.dumps(to_state(self.spec))
        if self.derived and group.memo.get("derived") != terms:
            dating = graph.named.dating and Dating(graph.named.dating.line.before(graph.now))
            bounds = group.blocks.starts[group.blocks.runs(group.size)]
            dtypes = {name: "f4" if one.values.dtype == np.float32 else "f8" for name, one in self.derived.items()}
            Deriving(graph.prepared, self.spec, dating, self._link_places, bounds).run(group, dtypes)
            group.memo["derived"] = terms
        found = group.collect(group.submit(_read_derived, list(self.derived), held.rows))
        columns = zip(self.derived.values(), zip(*found, strict=True), strict=True)
        derived = {one.key: one._replace(values=held.join(pieces)) for one, pieces in columns}
        degrees = held.join(group.per_block(group.submit(_read_degrees, held.rows)))
        return replace(self, derived=derived, held_degrees=np.ascontiguousarray(degrees.T))

    def view(self, known: Array) -> GraphView:
        names = dict(zip(self._link_places, self.spec.links, strict=True))
        links = tuple(replace(link, name=names.get(at, link.name)) for at, link in enumerate(self.graph.links))
        return BlockView(replace(self.graph, links=links), known)

    def around(self, nodes: Array) -> Self:
        nodes = np.unique(nodes)
        pieces = arc_sets(self.graph.prepared, self._choices, self.positions[nodes])
        others = np.setdiff1d(
            np.concatenate([direction.indices for directions in pieces for direction in directions]), self.positions
        )
        positions, sets = np.append(self.positions, others), []
        for directions, (_, undirected) in zip(pieces, self.wiring.sets, strict=True):
            held = []
            for direction in (directions[0].tocoo(), directions[-1].tocoo()):
                ends = nodes[direction.row], places_among(positions, direction.col)
                held.append(csr_array((direction.data, ends), shape=(len(positions),) * 2))
            sets.append(ArcSet(held[0].maximum(held[1].T.tocsr()), undirected))  # an arc may be in both
        return replace(self, wiring=replace(self.wiring, sets=tuple(sets)), positions=positions)

    def load(self, group: Group, features: Features, degrees: Degrees, degree_column: int) -> None:
        """Have each worker write its own rows' features and degrees into its inputs."""
        group.submit(_load, self.graph.prepared, self.graph.now, features, degrees, degree_column)

    @property
    def _link_places(self) -> list[int]:
        names = [link.name for link in self.graph.prepared.links]
        return [names.index(match(name, names) or name) for name in self.spec.links]

    @property
    def _choices(self) -> list[Choice]:
        """What each of the feature spec's sets of arcs is made from."""
        graph, spec, choices = self.graph, self.spec, []
        types = graph.prepared.edges.types
        for name in spec.sets[: spec.edge_sets]:
            wanted = [at for at, kind in enumerate(types) if kind in ([name] if name else spec.types)]
            choices.append(Choice(EDGES, wanted if spec.types else None, graph.undirected))
        places = dict(zip(spec.links, self._link_places, strict=True))
        if spec.history:
            return [
                *choices,
                *(Choice(LINK_EDGES, [len(graph.links) + at], False, graph.now) for at in places.values()),
            ]
        choices += [Choice(LINK_EDGES, [at], True) for at in places.values()]
        for kind in spec.sets[len(choices) :]:
            choices.append(Choice(LINK_EDGES, [at for name, at in places.items() if spec.links[name] == kind], True))
        return choices


def _read_derived(worker: PartitionWorker, names: list[str], rows: Array) -> list[Array]:
    return [worker.tables[PREFIX + name][rows, 0] for name in names]


def _read_degrees(worker: PartitionWorker, rows: Array) -> list[Array]:
    return worker.each_block(lambda block: _degrees(worker, block)[:, rows[block.among(rows)] - block.low].T)


def _degrees(worker: PartitionWorker, block: Block) -> Array:
    """Return the four degrees of a block's nodes in each set."""
    degrees = []
    for directions in worker.partition.sets:
        counts, weights = zip(
            *(_counted(arcs, block) for arcs in (directions.outgoing, directions.incoming)), strict=True
        )
        degrees += [*counts, *weights]
    return np.array(degrees, np.float64)


def _counted(arcs: Arcs, block: Block) -> tuple[Array, Array]:
    starts = arcs.starts[block.low : block.high + 1]
    counts = np.diff(starts)
    nodes = np.repeat(np.arange(len(counts)), counts)
    return counts, np.bincount(nodes, arcs.weights[starts[0] : starts[-1]], len(counts))


def _load(
    worker: PartitionWorker, graph: Prepared, now: float, features: Features, degrees: Degrees, column: int
) -> None:
    def work(block: Block) -> None:
        inputs, rows = worker.tables[INPUTS][block.rows], graph.rows_in(block.number)
        if len(features) and rows:
            derived = {name: worker.tables[PREFIX + name][block.rows][:rows, 0] for name in features.derived.is_text}
            inputs[:rows, : len(features)] = features.encode(graph.of_block("features", block.number), derived)
        if graph.timed:  # a fit must not feel the rows of its test period
            inputs[:rows][graph.read(f"{block.number}.ids")[TIME].to_numpy() >= now] = 0
        if len(degrees):
            inputs[:, column : column + len(degrees)] = degrees.scaled(_degrees(worker, block))

    worker.each_block(work)
    pa.default_memory_pool().release_unused()
