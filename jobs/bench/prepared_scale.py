"""Memory, time and quality of prepared graphs.

    python jobs/bench/prepared_scale.py GRAPHS --work DIR --out DIR [--only PART...]

GRAPHS holds cnr-2000 and the labelled graphs. The large inputs and their results go into --work, which needs 15 GB.
`prepare` is timed against reading and cutting the graph in one process. Each finished measurement is
kept in --out, so a second run goes on where the first stopped.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_array

import large_graphs
from dist_cs import CascadeGNN, Graph, prepare
from dist_cs.data.digests import digest
from dist_cs.engine.blocks import Blocks, cut_blocks
from dist_cs.engine.partition import partitions
from dist_cs.engine.wiring import Wiring
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST
from ledger import Ledger, Row, markdown
from memory import PeakMemory
from speed_cases import Case, with_split
from speed_scale import on_actors

PARTS = ("memory", "workers", "generated", "speed", "cut", "quality")
LABELLED = {"tolokers": True, "minesweeper": True, "amazon": True, "reddit": True, "amlsim": False, "nftgraph": False}
"""Whether each is undirected."""

_GENERATED = 1_145_290, 18_364_410  # ten times UK2007
_COMMAND = [sys.executable, "-m", "dist_cs"]
# With --workers 1 a graph would stay in the driver. On a Ray that is running already, it gets an actor.
_ON_RAY = """
from dist_cs.cli import main
from dist_cs.engine.runtime import ray_session
with ray_session(cpus=2):
    main()
"""
_READ_AND_CUT = """
import sys, time
from dist_cs import Graph
from dist_cs.engine.blocks import cut_blocks
began = time.perf_counter()
graph = Graph.read(*sys.argv[1:], label="spam")
cut_blocks(graph.arcs, False)
print(time.perf_counter() - began)
"""


@dataclass(frozen=True)
class Bench:
    graphs: str
    work: Path
    ledger: Ledger

    def files(self, name: str) -> list[str]:
        """Return the folders of a graph's nodes and edges, which are written at first use."""
        folder = self.work / "data" / name
        if not (folder / "written").exists():
            large_graphs.write_parts(folder, *self._arcs(name))
            (folder / "written").touch()
        return [str(folder / "nodes"), str(folder / "edges")]

    def command(self, name: str, command: str, workers: int) -> Row:
        """Measure one command on a graph. `fit` uses whichever `prepare` came last, and `predict` its own fit."""
        graph, out = self.work / name, self.work / f"{name}-{command}-{workers}"
        nodes, edges = self.files(name)
        words = {
            "prepare": [nodes, "--edges", edges, "--label", "spam", "--out", graph],
            "fit": [graph, "--epochs", 10, "--cost", "5:20", "--out", out],
            "predict": [self.work / f"{name}-fit-{workers}", graph, "--out", out],
        }[command]
        start = _COMMAND
        if workers == 1:
            start, words = [sys.executable, "-c", _ON_RAY], [*words, "--set", "threads=2"]
        line = [*start, command, *map(str, words), "--workers", str(workers), "--overwrite"]
        measure = partial(_measured, line, None if command == "prepare" else out)
        return self.ledger.once(measure, graph=name, command=command, workers=workers)

    def all_commands(self, name: str, workers: int) -> None:
        for command in ("prepare", "fit", "predict"):
            self.command(name, command, workers)

    def above_idle(self, name: str) -> Row:
        """Compare the largest actor of 8 with a lone one. An idle actor has done the same fit on a tiny graph."""
        self.command("tiny", "prepare", 2)
        self.command(name, "prepare", 8)
        idle = self.command("tiny", "fit", 4)["actor"]
        one, eight = (self.command(name, "fit", workers)["actor"] - idle for workers in (1, 8))
        return {"idle": idle, "one": one, "eight": eight, "ratio": eight / one}

    def against_one_process(self) -> Row:
        """Time `prepare` on two workers, and one process that reads and cuts the same rows in two files."""
        wholes = [f"{folder}.parquet" for folder in self.files("copies-4")]
        for whole in wholes:
            pq.write_table(pq.read_table(whole.removesuffix(".parquet")), whole, use_dictionary=False)
        nodes, edges = self.files("copies-4")
        words = ["prepare", nodes, "--edges", edges, "--label", "spam", "--workers", "2", "--overwrite"]
        began = time.perf_counter()
        subprocess.run([*_COMMAND, *words, "--out", str(self.work / "copies-4")], check=True, stdout=sys.stderr)
        ours = time.perf_counter() - began
        alone = float(subprocess.check_output([sys.executable, "-c", _READ_AND_CUT, *wholes]))
        return {"prepare": ours, "alone": alone, "ratio": ours / alone}

    def epochs(self) -> Row:
        case: Case = with_split(Graph.read(*self.files("copies-4"), label="spam"))
        seconds = on_actors(case)
        return {**seconds, "ratio": seconds["1"] / seconds["2"]}

    def cut(self, name: str) -> Row:
        """Compare the boundary rows of label propagation with METIS's, for cuts into 64 blocks of shuffled nodes."""
        nodes, source, target = self._arcs(name)
        shuffled = np.random.default_rng(0).permutation(nodes).astype(np.int32)
        ends = shuffled[source], shuffled[target]
        arcs = csr_array((np.ones(len(source), np.float32), ends), shape=(nodes, nodes))
        ours, metis = (cut_blocks(arcs, False, 64, by_metis=by_metis) for by_metis in (False, True))
        ratios = {str(parts): _boundary(arcs, ours, parts) / _boundary(arcs, metis, parts) for parts in (4, 16, 64)}
        links = (arcs + arcs.T).astype(bool)
        work = np.add.reduceat((np.diff(links.indptr) - links.diagonal() + 16)[ours.order], ours.starts[:-1])
        return {**ratios, "uneven": float(np.abs(work / work.mean() - 1).max())}

    def quality(self, name: str) -> Row:
        """Fit a real graph from its files and from a prepared folder, and compare."""
        nodes, edges, splits = (f"{self.graphs}/{name}/{part}.parquet" for part in ("nodes", "edges", "splits"))
        options: dict[str, Any] = {"label": "label", "splits": splits, "split": "split_0", "undirected": LABELLED[name]}
        with warnings.catch_warnings(action="ignore"):
            whole = Graph.read(nodes, edges, **options)
            prepared = prepare(nodes, edges, out=self.work / name, overwrite=True, **options)
            one, other = (CascadeGNN().fit(graph).margins_ for graph in (whole, prepared))
        test = whole.split == TEST
        in_memory, from_folder = (auroc(margins[test], whole.labels[test]) for margins in (one, other))
        return {"in memory": in_memory, "prepared": from_folder, "same bits": bool(np.array_equal(one, other))}

    def _arcs(self, name: str) -> tuple[int, np.ndarray, np.ndarray]:
        if name.startswith("copies-"):
            return large_graphs.crawl_copies(self.graphs, int(name.removeprefix("copies-")))
        sizes = {"generated": _GENERATED, "uk2007": [size // 10 for size in _GENERATED], "tiny": (2_000, 20_000)}
        return large_graphs.generated(*sizes[name])


def _measured(line: list[str], run: Path | None) -> Row:
    began = time.perf_counter()
    with subprocess.Popen(line, stdout=sys.stderr) as process, PeakMemory(process.pid, every=0.5) as peak:
        if process.wait():
            raise SystemExit(f"This failed: {' '.join(line)}")
    row: Row = {"seconds": time.perf_counter() - began, "driver": peak.own, "largest": peak.largest}
    row |= {"actor": peak.actor, "all": peak.bytes}
    if run is not None:
        scores = pq.read_table(run / "scores.parquet", columns=["rank", "probability"]).sort_by("rank")
        row["scores"] = digest(scores.columns)[-12:]
        row["auroc"] = json.loads((run / "metrics.json").read_text())["splits"]["test"]["auroc"]
    return row


def _boundary(arcs: csr_array, blocks: Blocks, parts: int) -> int:
    return sum(part.rows - part.own for part in partitions(Wiring.of(arcs, False), blocks, parts))


def _text(ledger: Ledger) -> str:
    sizes = {"driver": "GB: driver", "largest": "Largest process", "all": "All processes"}
    commands = [
        [row["graph"], row["command"], row["workers"], f"{row['seconds']:.0f}"]
        + [f"{row[name] / 1e9:.2f}" for name in sizes]
        + [row.get("scores", "")]
        for row in ledger.rows()
        if "command" in row and row["graph"] != "tiny"
    ]
    others = [_line(row) for row in ledger.rows() if "measure" in row]
    tables = (
        (["Graph", "Command", "Workers", "Seconds", *sizes.values(), "Digest of the scores"], commands),
        (["Measure", "Graph", "Result"], others),
    )
    return "\n\n".join(markdown(header, lines) for header, lines in tables if lines)


def _line(row: Row) -> tuple[str, str, str]:
    measure = row["measure"]
    if measure == "above idle":
        result = f"{row['ratio']:.2f}x: {row['eight'] / 1e9:.2f} GB against {row['one'] / 1e9:.2f} GB"
        return "The largest worker above idle, 8 workers / 1", row["of"], result
    if measure == "prepare":
        result = f"{row['ratio']:.2f}x: {row['prepare']:.0f} s against {row['alone']:.0f} s"
        return "`prepare` / reading and cutting in one process", "copies-4", result
    if measure == "epoch":
        result = f"{row['ratio']:.2f}x faster: {row['2']:.2f} s against {row['1']:.2f} s"
        return "An epoch on two actors against one", "copies-4", result
    if measure == "cut":
        result = f"{row['4']:.2f}x, {row['16']:.2f}x, {row['64']:.2f}x, with blocks within {row['uneven']:.0%} of even"
        return "Boundary rows / METIS's, at 4, 16 and 64 parts", row["of"], result
    result = f"{row['prepared']:.4f}, {row['in memory']:.4f}" + ", with the same bits" * row["same bits"]
    return "Test AUROC, prepared and in memory", row["of"], result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs")
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args()
    ledger = Ledger(asked.out)
    bench = Bench(asked.graphs, asked.work.absolute(), ledger)
    for part in asked.only:
        if part == "memory":
            for name, workers in (("copies-16", 8), ("copies-2", 8), ("copies-16", 4)):
                bench.all_commands(name, workers)
        elif part == "workers":
            ledger.once(partial(bench.above_idle, "copies-8"), measure="above idle", of="copies-8")
        elif part == "generated":
            for workers in (8, 4):
                bench.all_commands("generated", workers)
            ledger.once(partial(bench.above_idle, "generated"), measure="above idle", of="generated")
        elif part == "speed":
            ledger.once(bench.against_one_process, measure="prepare")
            ledger.once(bench.epochs, measure="epoch")
        elif part == "cut":
            for name in ("copies-1", "uk2007"):
                ledger.once(partial(bench.cut, name), measure="cut", of=name)
        else:
            for name in LABELLED:
                ledger.once(partial(bench.quality, name), measure="quality", of=name)
    ledger.publish(_text(ledger))


if __name__ == "__main__":
    main()
