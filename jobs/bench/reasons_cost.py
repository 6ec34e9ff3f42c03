"""The time of the queue's reasons beside that of the fit, where they are dearest: for hubs, and for many features.

python jobs/bench/reasons_cost.py --out DIR
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from dist_cs import CIHL, CascadeGNN, Graph, Table
from dist_cs.data.generate import web_graph
from dist_cs.engine.keeping import keep_workers
from dist_cs.run.queue import reasoned_queue
from ledger import Ledger, Row, markdown

HUB_LINKS, WIDE, EXPLAINED = 5_000, 2_000, 200


def with_hubs() -> tuple[Graph, np.ndarray]:
    """Return a graph, and those of its unlabelled nodes that have arcs from 5,000 others."""
    graph, rng = web_graph(30_000, 300_000, 32, labelled=0.2), np.random.default_rng(0)
    hubs = rng.choice(np.flatnonzero(graph.labels < 0), EXPLAINED, replace=False)
    sources = np.concatenate([rng.choice(len(graph), HUB_LINKS, replace=False) for _ in hubs])
    more = csr_array((np.ones(len(sources), np.float32), (sources, np.repeat(hubs, HUB_LINKS))), graph.arcs.shape)
    return replace(graph, arcs=graph.arcs.maximum(more)), hubs


def measure(case: str) -> Row:
    graph, hubs = with_hubs() if case == "hubs" else (web_graph(8_000, 80_000, WIDE, labelled=0.5), None)
    if case == "wide table":
        return timed(CIHL(budget=EXPLAINED, workers=1), graph, None)
    return timed(CascadeGNN(budget=EXPLAINED), graph, hubs)


def timed(model: CascadeGNN | CIHL, rows: Table, explained: np.ndarray | None) -> Row:
    """Return the CPU seconds of the fit, and of the reasons for these rows or else for the head of the queue."""
    with keep_workers():
        began = time.process_time()
        model.fit(rows)  # type: ignore[arg-type]
        fitted = time.process_time()
        queue = model.leads(rows, model.scores_).table() if explained is None else model.scores_.take(explained)
        reasoned_queue(model, rows, queue, EXPLAINED)
        return {"fit": fitted - began, "reasons": time.process_time() - fitted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True)
    ledger, lines = Ledger(parser.parse_args().out), []
    warnings.simplefilter("ignore")
    for model in (CascadeGNN(budget=5, epochs=20), CIHL(budget=5)):  # so that compiling counts in neither part
        timed(model, web_graph(2_000, 20_000, 8, labelled=0.5), None)
    for case in ("hubs", "wide graph", "wide table"):
        row = ledger.once(partial(measure, case), case=case)
        lines.append([case, f"{row['fit']:.1f}", f"{row['reasons']:.1f}", f"{row['reasons'] / row['fit']:.2f}x"])
    ledger.publish(markdown(["Case", "Fit, CPU s", f"Reasons for {EXPLAINED} rows", "Reasons / fit"], lines))


if __name__ == "__main__":
    main()
