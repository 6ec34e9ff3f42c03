"""How often the first reason for a caught fraud names its true cause, on the Fraud Detection Handbook's payments.

    python jobs/bench/reasons_truth.py HANDBOOK --out DIR [--only FILE...] [--seeds N]

HANDBOOK holds payments.parquet, quarter.parquet and causes.parquet, in which the simulator says why each fraud is one.
A fraud is caught if it is a test row and the default fit flags it. No fit sees the causes.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from dist_cs import CascadeGNN, Graph
from dist_cs.engine.keeping import keep_workers
from dist_cs.run.queue import reasoned_queue
from ledger import Ledger, Row, markdown

FILES = {"quarter": "A quarter of the cards", "payments": "All payments"}
CAUSES = {
    1: ("An amount over 220", "amount"),
    2: ("A compromised terminal", "terminal.known_costly"),
    3: ("A compromised card, whose amounts are multiplied", "card.amount_vs_usual"),
}
"""Each of the simulator's scenarios, and the one code that counts as naming it."""
_OF_AMOUNTS = {"amount", "card.amount_vs_usual"}


def measure(handbook: Path, file: str, seed: int) -> Row:
    began = time.process_time()
    graph = Graph.read(
        handbook / f"{file}.parquet", link=["card", "terminal"], time="time", label="label", label_delay="7d"
    )
    with keep_workers():
        model = CascadeGNN(seed=seed).fit(graph)
        queue, fitted = model.leads(graph, model.scores_).table(), time.process_time()
        reasoned_queue(model, graph, queue, None)
        row: Row = {"fit": fitted - began, "reasons": time.process_time() - fitted, "queued": len(queue)}
        caught = model.scores_.filter(pc.field("flag") & (pc.field("label") == 1) & (pc.field("split") == "test"))
        first = model.explain(graph, caught["id"].to_pylist(), top=1).to_pydict()
    said = dict(zip(first["id"], first["code"], strict=True))
    causes = dict(zip(*pq.read_table(handbook / "causes.parquet").to_pydict().values(), strict=True))
    for cause, (_, code) in CAUSES.items():
        codes = [said.get(id) for id in caught["id"].to_pylist() if causes[id] == cause]
        near = sum(one in (_OF_AMOUNTS if code in _OF_AMOUNTS else {code}) for one in codes)
        row[str(cause)] = {"caught": len(codes), "right": codes.count(code), "near": near}
    return row


def _lines(file: str, rows: list[Row]) -> list[list[str]]:
    lines = []
    for cause, (words, code) in CAUSES.items():
        counts = [row[str(cause)] for row in rows]
        caught, right, near = (sum(one[name] for one in counts) for name in ("caught", "right", "near"))
        worst = min(one["right"] / one["caught"] for one in counts)
        either = f"{near / caught:.1%}" if code in _OF_AMOUNTS else ""
        mean = f"{caught / len(rows):,.0f}"
        lines.append([FILES[file], words, f"`{code}`", mean, f"{right / caught:.1%}", f"{worst:.1%}", either])
    return lines


def _cost(file: str, rows: list[Row]) -> str:
    fit, reasons, queued = (sum(row[name] for row in rows) / len(rows) for name in ("fit", "reasons", "queued"))
    return (
        f"{FILES[file]}: the reasons for all {queued:,.0f} queued rows take {reasons / fit:.1%} of the fit's CPU time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("handbook", metavar="HANDBOOK", type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--only", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    ledger, seeds = Ledger(asked.out), range(asked.seeds)
    warnings.simplefilter("ignore")
    found = {
        file: [ledger.once(partial(measure, asked.handbook, file, seed), file=file, seed=seed) for seed in seeds]
        for file in asked.only
    }
    header = ["Data", "True cause", "Code", "Caught", "First reason right", "Worst seed", "Either code of the amount"]
    table = markdown(header, [line for file, rows in found.items() for line in _lines(file, rows)])
    ledger.publish("\n\n".join([table, "\n".join(_cost(file, rows) for file, rows in found.items())]))


if __name__ == "__main__":
    main()
