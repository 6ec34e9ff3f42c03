"""Ranking quality with links, times, edge types and edge columns, beside XGBoost with and without hand-made aggregates.

    python jobs/bench/event_quality.py DATA --out DIR

DATA holds events/NAME.parquet and graphs/NAME/, as ../shared/data does. Each finished fit is kept in DIR, so a second
run goes on where the first stopped.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from dist_cs import CascadeGNN, Graph
from dist_cs.data.graph import MemoryGraph
from dist_cs.metrics import auprc, auroc
from dist_cs.read.subsets import TEST, VALID
from event_peers import earlier_rows, on_columns, other_rows, own_edges
from ledger import Ledger, markdown


class Case(NamedTuple):
    graph: MemoryGraph
    by_hand: Callable[[], pa.Table]


def timed(name: str, link: Sequence[str], delay: str | int | None, data: str, seed: int) -> Case:
    path = f"{data}/events/{name}.parquet"
    graph = Graph.read(path, label="label", split="split", link=link, time="time", label_delay=delay)
    assert graph.timeline is not None
    links = [one.name for one in graph.links]
    return Case(graph, partial(earlier_rows, path, links, graph.features.column_names, graph.timeline.delay))


def linked(name: str, link: Sequence[str], data: str, seed: int) -> Case:
    path = f"{data}/events/{name}.parquet"
    graph = Graph.read(path, label="label", split="split", link=link)
    return Case(graph, partial(other_rows, path, graph, link, seed))


def with_columns(name: str, columns: Sequence[str], edge_type: str | None, data: str, seed: int) -> Case:
    nodes, edges, splits = (f"{data}/graphs/{name}/{part}.parquet" for part in ("nodes", "edges", "splits"))
    graph = Graph.read(
        nodes, edges, label="label", splits=splits, split=f"split_{seed}", edge_features=columns, edge_type=edge_type
    )
    return Case(graph, partial(own_edges, edges, graph, columns, edge_type is not None))


_TRADERS = ("source=user", "target=user")
CASES: dict[str, Callable[[str, int], Case]] = {
    "bitcoin-otc": partial(timed, "bitcoin-otc", _TRADERS, None),
    "bitcoin-otc, delay 5d": partial(timed, "bitcoin-otc", _TRADERS, "5d"),
    "s-ffsd, delay 250": partial(timed, "s-ffsd", ("source", "target", "location", "type"), 250),
    "yelpchi": partial(linked, "yelpchi", ("user", "product")),
    "amlsim": partial(with_columns, "amlsim", ("amount", "time"), None),
    "nftgraph": partial(with_columns, "nftgraph", ("amount", "time", "tokens", "fee"), "type"),
}
MODELS: dict[str, Callable[[Case, int], np.ndarray]] = {
    "default": lambda case, seed: CascadeGNN(seed=seed, workers=1, threads=1).fit(case.graph).margins_,
    "own columns": lambda case, seed: on_columns(case.graph, seed),
    "aggregates": lambda case, seed: on_columns(case.graph, seed, case.by_hand()),
}


def measure(model: str, case: Case, seed: int) -> dict[str, Any]:
    began, graph = time.process_time(), case.graph
    margins = MODELS[model](case, seed)
    valid, test = ((graph.split == part) & (graph.labels >= 0) for part in (VALID, TEST))
    return {
        "valid_auroc": auroc(margins[valid], graph.labels[valid]),
        "auroc": auroc(margins[test], graph.labels[test]),
        "auprc": auprc(margins[test], graph.labels[test]),
        "seconds": time.process_time() - began,
    }


def summarise(ledger: Ledger, cases: list[str], models: list[str], seeds: int) -> str:
    def cell(case: str, model: str) -> str:
        rows = [ledger.rows(case=case, model=model, seed=seed)[0] for seed in range(seeds)]
        return "{:.3f} / {:.3f} / {:.0f}".format(
            *(np.mean([row[name] for row in rows]) for name in ("auroc", "auprc", "seconds"))
        )

    table = markdown(["Data", *models], [[case, *(cell(case, model) for model in models)] for case in cases])
    return f"Test AUROC / AUPRC / CPU seconds, as the mean of {seeds} seeds\n\n{table}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--out", required=True)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3, help="for the two graphs, each seed is also a split")
    args = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    warnings.simplefilter("ignore")

    ledger = Ledger(args.out)
    with threadpool_limits(1):
        for seed in range(args.seeds):
            for name in args.case:
                case = CASES[name](args.data, seed)
                for model in args.model:
                    ledger.once(partial(measure, model, case, seed), case=name, model=model, seed=seed)
    ledger.publish(summarise(ledger, args.case, args.model, args.seeds))


if __name__ == "__main__":
    main()
