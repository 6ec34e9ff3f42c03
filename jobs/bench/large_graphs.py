"""Large graphs for the benchmarks, written in parts: copies of a real crawl, or the generated graph."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from dist_cs.data.generate import web_graph

FEATURES, LABELS = 32, 50_000
REWIRED = 0.01  # of the arcs, whose targets move to another copy
_NODES_PER_PART, _EDGES_PER_PART = 250_000, 2_000_000


def crawl_copies(graphs: str, copies: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the number of nodes, the sources and the targets of so many copies of cnr-2000."""
    edges, rng = pq.read_table(f"{graphs}/cnr-2000/edges.parquet"), np.random.default_rng(0)
    size = 1 + max(pc.max(edges[end]).as_py() for end in ("source", "target"))
    source, target = (
        (edges[end].to_numpy().astype(np.int32) + size * np.arange(copies, dtype=np.int32)[:, None]).ravel()
        for end in ("source", "target")
    )
    if copies > 1:
        moved = np.flatnonzero(rng.random(len(target), np.float32) < REWIRED)
        other = (target[moved] // size + rng.integers(1, copies, len(moved))) % copies
        target[moved] = other * size + rng.integers(size, size=len(moved))
    return copies * size, source, target


def generated(nodes: int, arcs: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the same of the generated graph, a third of whose arcs go anywhere."""
    source, target = web_graph(nodes, arcs, 0).arcs.nonzero()
    return nodes, source, target


def write_parts(folder: Path, nodes: int, source: np.ndarray, target: np.ndarray, labels: int | None = None) -> None:
    """Write nodes/ and edges/ with text ids, both in a random order. A label depends on the neighbours' features."""
    rng = np.random.default_rng(1)
    row = rng.permutation(nodes).astype(np.int32)
    source, target = row[source], row[target]
    ids = pc.binary_join_element_wise("site-", pa.array(rng.permutation(nodes) + 10**8).cast(pa.string()), "")
    features = rng.standard_normal((FEATURES, nodes), np.float32)
    arcs = csr_array((np.ones(len(source), np.float32), (source, target)), shape=(nodes, nodes))
    ones = np.ones(nodes, np.float32)
    signal = arcs @ features[0] / np.sqrt(np.maximum(arcs @ ones, 1))
    signal += features[1] @ arcs / np.sqrt(np.maximum(ones @ arcs, 1)) + features[2] / 2 + rng.normal(0, 0.7, nodes)
    unlabelled = np.ones(nodes, bool)
    unlabelled[rng.choice(nodes, labels or min(LABELS, nodes // 2), replace=False)] = False
    spam = pa.array((signal > np.quantile(signal, 0.95)).astype(np.int8), mask=unlabelled)
    table = pa.table({"id": ids, **{f"f{index}": values for index, values in enumerate(features)}, "spam": spam})

    for name in ("nodes", "edges"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for part, start in enumerate(range(0, nodes, _NODES_PER_PART)):
        pq.write_table(
            table.slice(start, _NODES_PER_PART), folder / "nodes" / f"{part:04}.parquet", use_dictionary=False
        )
    order = rng.permutation(len(source))
    for part, start in enumerate(range(0, len(order), _EDGES_PER_PART)):
        some = order[start : start + _EDGES_PER_PART]
        edges = pa.table({"source": ids.take(source[some]), "target": ids.take(target[some])})
        pq.write_table(edges, folder / "edges" / f"{part:04}.parquet", use_dictionary=False)
