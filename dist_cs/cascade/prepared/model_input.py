"""The model input of a prepared graph. The driver holds a sample, and asks the workers for the rest."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.cascade.features.inputs import Degrees, Features
from dist_cs.cascade.features.model_input import ModelInput, blank_inputs
from dist_cs.cascade.features.neighbourhood import Noted
from dist_cs.cascade.labels import HASHES, MARKS, SUBSET, FitMarking, Marking
from dist_cs.cascade.prepared.derived import derive
from dist_cs.cascade.prepared.holders import PREFIX
from dist_cs.cascade.prepared.related import check_preparable
from dist_cs.cascade.settings import Settings
from dist_cs.cases.graph_view import GraphView
from dist_cs.engine.group import Group
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.engine.launch import Source
from dist_cs.engine.wiring import ArcSet
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array
from dist_cs.read.hashing import text_hashes
from dist_cs.read.names import match
from dist_cs.read.subsets import VALID
from dist_cs.shards.arcs import NO_ARCS, Choice, InFolder, arc_sets
from dist_cs.shards.folder import EDGES, LINK_EDGES, TIME, Prepared
from dist_cs.shards.graph_view import BlockView
from dist_cs.shards.labels import places_among
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.sample import GraphSample

if TYPE_CHECKING:
    from dist_cs.cascade.model import Cascade

_WANTED = "wanted rows"


@dataclass(frozen=True, eq=False)
class PreparedInput(ModelInput):
    """Its nodes are the rows of the sample, and then any neighbours that `around` has added.

    Its degrees and the values of its derived columns are right only once it is `completed`.
    """

    graph: GraphSample
    positions: Array
    held_degrees: Array
    by_rows: bool
    """Whether only trees read the inputs, and each row's own alone. The workers then need no arcs."""

    @classmethod
    def of(cls, graph: GraphSample, empty: ModelInput, settings: Settings) -> Self:
        """`empty` is the sample's own model input, which has the right relations and columns but no arcs."""
        check_preparable(empty.spec.history, graph)
        by_rows = empty.spec.history is not None and not settings.stages
        return cls(
            graph, empty.spec, empty.wiring, empty.derived, empty.links, graph.positions, empty.degrees(), by_rows
        )

    @property
    def sampled(self) -> Array:
        return np.flatnonzero(self.graph.drawn)

    @property
    def identity(self) -> object:
        return self.graph.identity

    @property
    def partitioned(self) -> tuple[object, object]:
        """The moments of timed rows share their workers, unless those hold arcs."""
        prepared = self.graph.prepared
        return InFolder, (str(prepared.folder), self.graph.unheld, self._choices, () if self.by_rows else prepared.view)

    @property
    def size(self) -> tuple[int, int]:
        prepared, linked = self.graph.prepared, bool(self.wiring.relations) and not self.by_rows
        return prepared.nodes, (prepared.edges.arcs + prepared.link_edges) * linked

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
        held = group.select()
        if self.by_rows:
            group.drop(INPUTS)  # what stood in for it in the last piece of work
        if self.derived:
            dtypes = {name: "f4" if one.values.dtype == np.float32 else "f8" for name, one in self.derived.items()}
            derive(group, self.graph.history_maker, self.spec, self._link_places, dtypes, self.graph.tables)
        derived = {
            name: one._replace(values=group.read(PREFIX + name, held)[:, 0]) for name, one in self.derived.items()
        }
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

    def load(self, group: Group, model: "Cascade", width: int) -> None:
        """Have each worker make its own rows' features and degrees its inputs."""
        encoding = _Encoding(self.graph.prepared, model.features)
        if self.by_rows:
            group.submit(_encode_on_demand, encoding)
        else:
            group.submit(blank_inputs, 0)
            group.submit(_load, encoding, self.graph.now, model.degrees, model.degree_column)

    def wanted(self, group: Group, finished: bool) -> Noted | None:
        """Where rows are scored alone, a fit needs only its valid rows, and a queue only those from --from on."""
        graph, line = self.graph, self.graph.timeline
        if not self.by_rows or line is None:
            return None
        start = -np.inf if line.start is None or graph.scores_history else line.start
        span = (start, line.now) if finished else None
        return Noted(_WANTED, sum(group.collect(group.submit(_note_wanted, graph.prepared, group.select().rows, span))))

    def mark(self, group: Group, marking: Marking) -> None:
        group.submit(_mark, self.graph.maker.per_worker(group), marking)

    @property
    def _link_places(self) -> list[int]:
        names = [link.name for link in self.graph.prepared.links]
        return [names.index(match(name, names) or name) for name in self.spec.links]

    @property
    def _choices(self) -> list[Choice]:
        """What each of the feature spec's sets of arcs is made from."""
        graph, spec, choices = self.graph, self.spec, []
        if self.by_rows:
            return [NO_ARCS] * len(spec.sets)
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


def _mark(worker: PartitionWorker, maker: RowMaker, marking: Marking) -> None:
    learns = isinstance(marking, FitMarking)
    for rows, table in maker.tables(worker):
        there = maker.prepared.holds(rows + maker.prepared.starts[worker.partition.first_block])
        worker.tables[MARKS][rows[there]] = marking(table)[there]
        if learns:
            worker.table(HASHES, 1, np.uint64)[rows, 0] = text_hashes(table.ids)


def _note_wanted(worker: PartitionWorker, prepared: Prepared, held: Array, span: tuple[float, float] | None) -> int:
    wanted = worker.tables[MARKS][:, SUBSET] == VALID
    if span is not None:
        for block in worker.blocks:
            times = prepared.read(f"{block.number}.ids")[TIME].to_numpy()
            wanted[block.low : block.low + len(times)] = (span[0] <= times) & (times < span[1])
    wanted[held] = True
    worker.memory[_WANTED] = np.flatnonzero(wanted)
    return len(worker.memory[_WANTED])


def _read_degrees(worker: PartitionWorker, rows: Array) -> list[Array]:
    return worker.each_block(lambda block: _degrees(worker, block)[:, rows[block.among(rows)] - block.low].T)


def _degrees(worker: PartitionWorker, block: Block) -> Array:
    """Return the four degrees of a block's nodes in each set."""
    degrees = []
    for directions in worker.partition.sets:
        counts, weights = zip(
            *(arcs.degrees(block.low, block.high) for arcs in (directions.outgoing, directions.incoming)), strict=True
        )
        degrees += [*counts, *weights]
    return np.array(degrees, np.float64)


@dataclass(frozen=True)
class _Encoding:
    prepared: Prepared
    features: Features

    def of(self, worker: PartitionWorker, rows: Array) -> Array:
        """Return the features of some of a worker's nodes, which are sorted."""
        prepared, features, first = self.prepared, self.features, self.prepared.starts[worker.partition.first_block]

        def encoded(own: Array) -> Array:
            derived = {name: worker.tables[PREFIX + name][own, 0] for name in features.derived.is_text}
            return features.encode(prepared.at("features", first + own), derived)

        return features.padded(rows, prepared.numbers(first + rows) < prepared.rows, encoded)


@dataclass(frozen=True)
class _InputsOnDemand:
    """Stands in for the table of inputs where rows are only read. The table would double the size of the history."""

    worker: PartitionWorker
    encoding: _Encoding

    def __getitem__(self, key: tuple[Array, slice]) -> Array:
        """Return some columns of some rows, which are sorted."""
        rows, columns = key
        return self.encoding.of(self.worker, rows)[:, columns]


def _encode_on_demand(worker: PartitionWorker, encoding: _Encoding) -> None:
    worker.tables[INPUTS] = cast(Array, _InputsOnDemand(worker, encoding))


def _load(worker: PartitionWorker, encoding: _Encoding, now: float, degrees: Degrees, column: int) -> None:
    prepared = encoding.prepared

    def work(block: Block) -> None:
        inputs = worker.tables[INPUTS][block.rows]
        inputs[:, : len(encoding.features)] = encoding.of(worker, np.arange(block.low, block.high))
        later = ~prepared.holds(prepared.starts[block.number] + np.arange(len(inputs)))
        if prepared.timed:
            later[: prepared.rows_in(block.number)] = prepared.read(f"{block.number}.ids")[TIME].to_numpy() >= now
        inputs[later] = 0  # a fit must not feel the rows of its test period
        if len(degrees):
            inputs[:, column : column + len(degrees)] = degrees.scaled(_degrees(worker, block))

    worker.each_block(work)
    pa.default_memory_pool().release_unused()
