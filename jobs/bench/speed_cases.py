"""The graphs of the speed benchmark, and one training epoch of the default network on them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from dist_cs.cascade.settings import DEFAULT
from dist_cs.data.generate import web_graph
from dist_cs.data.graph import Graph, MemoryGraph
from dist_cs.data.splits import resolve_split
from dist_cs.engine.blocks import Blocks, cut_blocks
from dist_cs.engine.group import Group, LocalGroup
from dist_cs.engine.partition import partitions
from dist_cs.engine.wiring import Wiring, relations_of
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.losses import log_loss
from dist_cs.gnn.network import Form, Network, enforce_bound, scaled_weights
from dist_cs.gnn.runner import Runner
from dist_cs.read.subsets import TRAIN
from graph_peers import raw_features

NODES, ARCS = 114_529, 1_885_820  # UK2007
FEATURES, LABELLED = 100, 0.06
SWEEPS = 4  # forward, and as many adjoint, in an epoch


@dataclass(frozen=True)
class Case:
    graph: MemoryGraph

    @cached_property
    def blocks(self) -> Blocks:
        return cut_blocks(self.graph.arcs, self.graph.undirected)

    @cached_property
    def inputs(self) -> np.ndarray:
        values = raw_features(self.graph)
        return ((values - values.mean(axis=0)) / values.std(axis=0).clip(min=1e-6)).clip(-3, 3)

    @cached_property
    def network(self) -> Network:
        s = DEFAULT
        relations = len(relations_of([self.graph.undirected], s.directions))
        form = Form(self.inputs.shape[1], relations, s.encoder, s.hidden, s.state, s.readout, s.activation)
        weights = scaled_weights(form, np.random.default_rng(0), -3.0)
        enforce_bound(form, weights, s.bound)
        return Network(form, weights.astype(np.float32))

    @cached_property
    def train(self) -> tuple[np.ndarray, np.ndarray]:
        nodes = np.flatnonzero(self.graph.split == TRAIN)
        return nodes, self.graph.labels[nodes].astype(np.float32)

    @cached_property
    def reordered(self) -> MemoryGraph:
        """The graph with its nodes in the order of the blocks, which the peers get too."""
        graph, order = self.graph, self.blocks.order
        assert graph.split is not None
        rows: dict[str, Any] = {"ids": graph.ids.take(order), "features": graph.features.take(order)}
        arcs = graph.arcs[order][:, order].sorted_indices()
        return replace(graph, **rows, labels=graph.labels[order], split=graph.split[order], arcs=arcs)

    def parts(self, workers: int) -> Any:
        return partitions(Wiring.of(self.graph.arcs, self.graph.undirected), self.blocks, workers)

    def in_process(self, threads: int) -> LocalGroup:
        return LocalGroup(self.blocks, self.parts(1), threads)

    def epoch_on(self, group: Group) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        """Load the workers. The result runs one epoch, and returns the training margins and the gradient."""
        form, (nodes, targets) = self.network.form, self.train
        runner = Runner(group, width=form.inputs, relations=form.relations, average=True, max_sweeps=SWEEPS)
        group.write(INPUTS, 0, lambda some: self.inputs[some])

        def epoch() -> tuple[np.ndarray, np.ndarray]:
            runner.solve(self.network, "train", 0, both_ways=True)
            selection = group.select(nodes)
            margins = runner.margins(selection)
            return margins, runner.gradient(selection, log_loss(margins, targets, np.ones(len(nodes)))[1], 0)

        return epoch


@cache
def generated(times: float) -> Case:
    """A graph of `times` UK2007's size."""
    return with_split(web_graph(round(times * NODES), round(times * ARCS), FEATURES, labelled=LABELLED))


def tolokers(graphs: str) -> Case:
    files = [f"{graphs}/tolokers/{part}.parquet" for part in ("nodes", "edges", "splits")]
    return Case(Graph.read(*files[:2], label="label", undirected=True, splits=files[2], split="split_0"))


def cnr_2000(graphs: str) -> Case:
    """The real arcs, with generated features and labels."""
    source, target = (column.to_numpy() for column in pq.read_table(f"{graphs}/cnr-2000/edges.parquet").columns)
    nodes = int(max(source.max(), target.max())) + 1
    arcs = csr_array((np.ones(len(source), np.float32), (source, target)), shape=(nodes, nodes))
    return with_split(replace(web_graph(nodes, 0, FEATURES, labelled=LABELLED), arcs=arcs))


def with_split(graph: MemoryGraph) -> Case:
    return Case(replace(graph, split=resolve_split(graph, 0)))


def race(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a busy moment falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - began)
    return {name: float(np.median(times)) for name, times in seconds.items()}
