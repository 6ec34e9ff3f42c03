"""Memory and quality where every row of a prepared folder has a label.

    python jobs/bench/labels_scale.py HANDBOOK --work DIR --out DIR [--only PART...] [--copies N...]

HANDBOOK holds payments.parquet. `memory` measures `prepare`, `fit` and a `backtest` of two periods on copies of the
payments under new ids, with 4 workers; --work then needs 35 GB. `same` sets a generated graph of 270,000 labelled nodes
beside its prepared folder. Each finished measurement is kept in --out, so a second run goes on where the first stopped.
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

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import large_graphs
from dist_cs import CascadeGNN, Graph, PreparedGraph, prepare
from dist_cs.metrics import row_costs
from ledger import Ledger, Row, markdown
from memory import PeakMemory

PARTS = ("same", "memory")
_READING = "--link", "card", "--link", "terminal", "--time", "time", "--label", "label", "--label-delay", "7d"
_RENAMED = ("id", "card", "terminal")
_PART_ROWS = 2**19
_NODES, _ARCS = 300_000, 1_500_000
_LABELLED = 270_000
_COST = 12.5


@dataclass(frozen=True)
class Bench:
    handbook: Path
    work: Path

    def payments(self, copies: int) -> Path:
        """Return a folder of so many copies of the payments, which share no id, card or terminal."""
        folder = self.work / f"payments-{copies}"
        if not folder.exists():
            folder.mkdir(parents=True)
            payments = pq.read_table(self.handbook / "payments.parquet")
            for copy in range(copies):
                moved = {name: pc.add(payments[name], copy * (pc.max(payments[name]).as_py() + 1)) for name in _RENAMED}
                rows = pa.table({name: moved.get(name, payments[name]) for name in payments.column_names})
                for start in range(0, len(rows), _PART_ROWS):
                    pq.write_table(rows.slice(start, _PART_ROWS), folder / f"{copy:02}-{start:08}.parquet")
        return folder

    def command(self, command: str, copies: int) -> Row:
        blocks, out = self.work / f"blocks-{copies}", self.work / f"{command}-{copies}"
        words = {
            "prepare": [self.payments(copies), *_READING, "--out", blocks],
            "fit": [blocks, "--cost", _COST, "--out", out],
            "backtest": [blocks, "--cost", _COST, "--horizon", "14d", "--periods", 2, "--out", out],
        }[command]
        line = [sys.executable, "-m", "dist_cs", command, *map(str, words), "--workers", "4", "--overwrite"]
        began = time.perf_counter()
        with subprocess.Popen(line, stdout=sys.stderr) as process, PeakMemory(process.pid, every=1.0) as peak:
            if process.wait():
                raise SystemExit(f"This failed: {' '.join(line)}")
        row: Row = {"seconds": time.perf_counter() - began, "driver": peak.own, "all": peak.bytes}
        if command != "prepare":
            metrics = json.loads((out / "metrics.json").read_text())
            row["auprc"] = (metrics["splits"]["test"] if command == "fit" else metrics["total"])["auprc"]
        return row

    def same(self) -> Row:
        """Fit on files and on their folder. Score both with the first model, and cost each fit on the hidden labels."""
        folder = self.work / "generated"
        large_graphs.write_parts(folder, *large_graphs.generated(_NODES, _ARCS), labels=_NODES)
        truth = pq.read_table(folder / "nodes", columns=["id", "spam"])
        hidden = np.random.default_rng(0).permutation(len(truth)) >= _LABELLED
        pq.write_table(truth.filter(~hidden), labels := folder / "labels.parquet")
        files, costs = (folder / "nodes", folder / "edges"), []
        with warnings.catch_warnings(action="ignore"):
            inputs: list[Graph | PreparedGraph] = [
                Graph.read(*files, label="spam", labels=labels),
                prepare(*files, label="spam", labels=labels, out=folder / "blocks", workers=1, overwrite=True),
            ]
            models = [CascadeGNN(cost=_COST, epochs=20).fit(graph) for graph in inputs]
            for model, graph in zip(models, inputs, strict=True):
                flags = model.score_table(graph)["flag"].to_numpy()
                costs.append(row_costs(flags[hidden], truth["spam"].to_numpy()[hidden], _COST).sum())
            one, other = (models[0].predict_proba(graph) for graph in inputs)
        return {"difference": float(np.abs(one - other).max()), "cost": float(costs[1] / costs[0])}


def _text(ledger: Ledger) -> str:
    commands = [
        [row["copies"], row["command"], f"{row['seconds']:.0f}"]
        + [f"{row[name] / 1e9:.2f}" for name in ("driver", "all")]
        + [f"{row['auprc']:.3f}" if "auprc" in row else ""]
        for row in ledger.rows(part="memory")
    ]
    same = [[f"{row['difference']:.1e}", f"{row['cost']:.3f}x"] for row in ledger.rows(part="same")]
    tables = (
        (["Copies", "Command", "Seconds", "GB: driver", "All processes", "AUPRC"], commands),
        (["Largest difference of one model's probabilities", "Cost of a fit, folder / files"], same),
    )
    return "\n\n".join(markdown(header, lines) for header, lines in tables if lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("handbook", type=Path)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--copies", nargs="+", type=int, default=(2, 12))
    asked = parser.parse_args()
    bench, ledger = Bench(asked.handbook, asked.work.absolute()), Ledger(asked.out)
    if "same" in asked.only:
        ledger.once(bench.same, part="same")
    for copies in asked.copies if "memory" in asked.only else ():
        for command in ("prepare", "fit", "backtest"):
            ledger.once(partial(bench.command, command, copies), part="memory", copies=copies, command=command)
    ledger.publish(_text(ledger))


if __name__ == "__main__":
    main()
