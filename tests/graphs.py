"""Small graphs, and workers that hold them."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dist_cs.data.generate import web_graph
from dist_cs.data.graph import Graph
from dist_cs.data.splits import resolve_split
from dist_cs.engine.blocks import cut_blocks
from dist_cs.engine.group import LocalGroup
from dist_cs.engine.partition import partitions
from dist_cs.engine.wiring import Wiring


def random_arcs(nodes, arcs, seed, undirected=False):
    """Weighted, with a hub, some loops, and a last node that is in no arc."""
    rng = np.random.default_rng(seed)
    source, target = rng.integers(nodes - 1, size=(2, arcs))
    target[: arcs // 5] = 0
    matrix = csr_array((rng.uniform(0.5, 1.5, arcs).astype(np.float32), (source, target)), shape=(nodes, nodes))
    return (matrix + matrix.T).tocsr() if undirected else matrix


def local_group(arcs, undirected=False, workers=1, threads=1):
    blocks = cut_blocks(arcs, undirected)
    return LocalGroup(blocks, partitions(Wiring.of(arcs, undirected), blocks, min(workers, len(blocks))), threads)


@st.composite
def graphs(draw):
    """(arcs, undirected)"""
    nodes, undirected = draw(st.integers(2, 90)), draw(st.booleans())
    return random_arcs(nodes, draw(st.integers(0, 4 * nodes)), draw(st.integers(0, 999)), undirected), undirected


def split_graph(nodes=600, features=6, seed=0, undirected=False):
    """A generated graph in which half the nodes have labels, with a split of its own."""
    graph = web_graph(nodes, 6 * nodes, features, labelled=0.5, seed=seed)
    arcs = (graph.arcs + graph.arcs.T).tocsr() if undirected else graph.arcs
    return replace(graph, arcs=arcs, undirected=undirected, split=resolve_split(graph, seed))


def real_graph(shared_data, name, split="split_0"):
    folder = shared_data / "graphs" / name
    files = folder / "nodes.parquet", folder / "edges.parquet"
    return Graph.read(*files, label="label", undirected=True, splits=folder / "splits.parquet", split=split)
