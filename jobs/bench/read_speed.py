"""Time `Graph.read` on a CSV of edges with text ids against PyArrow's bare `read_csv`, and weigh what loading holds.

python jobs/bench/read_speed.py [--edges N] [--nodes N] [--features N] [--repeats N] [--only speed|memory]
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from dist_cs.data.generate import web_graph, write_graph
from dist_cs.data.graph import Graph
from ledger import markdown

TARGET = 8  # times the bare read
GB = 1e9


def speed(folder: Path, nodes: int, edges: int, repeats: int) -> str:
    """Edges join random nodes in random order, which is the worst case for the cache."""
    rng = np.random.default_rng(0)
    ids = pa.array([f"user_{number:08x}" for number in rng.choice(1 << 32, nodes, replace=False)])
    ends = rng.integers(0, nodes, (2, edges))
    node_file, edge_file = folder / "ids.csv", folder / "links.csv"
    pyarrow.csv.write_csv(pa.table({"id": ids}), node_file)
    rows = []
    for name, quoting in (("bare", "none"), ("in quotes", "needed")):
        table = pa.table({"source": ids.take(ends[0]), "target": ids.take(ends[1])})
        pyarrow.csv.write_csv(table, edge_file, pyarrow.csv.WriteOptions(quoting_style=quoting))
        del table
        arcs = Graph.read(node_file, edge_file).arcs  # also warms the page cache
        if arcs.sum(dtype=np.float64) != edges or not arcs[ends[0, :100_000], ends[1, :100_000]].all():
            raise SystemExit("The arcs that were read are not those that were written.")
        del arcs
        readers = partial(pyarrow.csv.read_csv, edge_file), partial(Graph.read, node_file, edge_file)
        times = [[seconds(reader) for reader in readers] for _ in range(repeats)]
        bare, ours = map(statistics.median, zip(*times, strict=True))
        rows.append([name, f"{bare:.2f}", f"{ours:.2f}", f"{ours / bare:.1f}x", f"{TARGET}x or less"])
    title = f"{edges:,} edges among {nodes:,} nodes, {pa.cpu_count()} threads, median of {repeats}"
    return f"{title}\n\n{markdown(['Ids', 'read_csv (s)', 'Graph.read (s)', 'Ratio', 'Target'], rows)}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def memory(folder: Path, nodes: int, edges: int, features: int) -> str:
    files = alone(write_files, folder, nodes, edges, features)
    header = ["Format", "Read (s)", "Peak above idle (GB)", "Graph (GB)", "Bytes per node", "Bytes per arc"]
    title = f"{nodes:,} nodes, {edges:,} arcs, {features} features"
    return f"{title}\n\n{markdown(header, [alone(weigh, *paths) for paths in files])}"


def write_files(folder: Path, nodes: int, edges: int, features: int) -> list[tuple[Path, Path]]:
    graph = web_graph(nodes, edges, features)
    return [write_graph(graph, folder, "parquet"), write_graph(graph, folder, "csv")]


def weigh(nodes: Path, edges: Path) -> list[str]:
    idle, start = psutil.Process().memory_info().rss, time.perf_counter()
    graph = Graph.read(nodes, edges, label="label")
    taken = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
    by_node = graph.ids.nbytes + graph.features.nbytes + graph.labels.nbytes + graph.arcs.indptr.nbytes
    by_arc = graph.arcs.indices.nbytes + graph.arcs.data.nbytes
    sizes = [f"{size / GB:.2f}" for size in (peak - idle, by_node + by_arc)]
    return [nodes.suffix[1:], f"{taken:.1f}", *sizes, f"{by_node / len(graph):.0f}", f"{by_arc / graph.arcs.nnz:.0f}"]


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=20_000_000)
    parser.add_argument("--nodes", type=int, help="default: UK2007's one node for every 16.5 edges")
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=["speed", "memory"])
    flags = parser.parse_args()
    nodes = flags.nodes or flags.edges * 114_529 // 1_885_820
    with tempfile.TemporaryDirectory() as folder:
        if flags.only != "speed":
            print(memory(Path(folder), nodes, flags.edges, flags.features), end="\n\n", flush=True)
        if flags.only != "memory":
            print(speed(Path(folder), nodes, flags.edges, flags.repeats))


if __name__ == "__main__":
    main()
