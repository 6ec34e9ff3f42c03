"""Ranking quality, calibration, cost and time of the cascade, its parts and its peers, on the same splits.

    python jobs/bench/graph_quality.py GRAPHS --out DIR

GRAPHS holds a folder per undirected graph, with nodes.parquet (`id`, `label`, features), edges.parquet and
splits.parquet (`split_0`, ...). Each finished fit is kept in DIR, so a second run goes on where the first stopped.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dist_cs import CascadeGNN, Graph
from dist_cs.data.graph import MemoryGraph
from dist_cs.decision.decider import Decider
from dist_cs.metrics import auprc, auroc, calibration_error, row_costs
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from graph_peers import boosted_trees, deep_gcn, graph_sage, graphspot_detector
from ledger import Ledger, markdown

GRAPHS = ("tolokers", "minesweeper", "amazon", "reddit")
MISS = 10.0  # what a miss costs, in false alarms
FEW = 300


def ours(**options: Any) -> Callable[[MemoryGraph, int], np.ndarray]:
    return lambda graph, seed: CascadeGNN(seed=seed, workers=1, threads=1, **options).fit(graph).margins_


MODELS: dict[str, Callable[[MemoryGraph, int], np.ndarray]] = {
    "default": ours(),
    "TL": partial(boosted_trees, neighbours=True, labels=True),
    "T": partial(boosted_trees, neighbours=True, labels=False),
    "XGBoost": partial(boosted_trees, neighbours=False, labels=False),
    "GraphSAGE": graph_sage,
    "deep GCN": deep_gcn,
    **{name: partial(graphspot_detector, name) for name in ("XGBGraph", "RFGraph")},
    "less trees": ours(trees=False),
    "less networks": ours(stages=0),
    "less later networks": ours(stages=1),
    "less neighbourhood features": ours(neighbourhood=0),
    "less known labels": ours(label_inputs=False),
    "less blend": ours(blend=False),
    "with Algorithm 1's weights": ours(reweight=True),
    **{f"paper {method}": ours(preset="paper", method=method) for method in ("cascade", "layered", "gnn", "mlp")},
}
WITH_FEW_LABELS = ("default", "TL")


def few_labels(graph: MemoryGraph, seed: int) -> MemoryGraph:
    """A stratified sample of FEW labels, two thirds from the train part and one from the valid. The test part stays."""
    assert graph.split is not None
    rng, split = np.random.default_rng([seed, FEW]), graph.split.copy()
    for part, count in ((TRAIN, 2 * FEW // 3), (VALID, FEW // 3)):
        positives = max(5 if part == TRAIN else 2, round(count * graph.labels[graph.split == part].mean()))
        for label, kept in ((1, positives), (0, count - positives)):
            split[rng.permutation(np.flatnonzero((graph.split == part) & (graph.labels == label)))[kept:]] = NONE
    return replace(graph, split=split, labels=np.where(split == NONE, -1, graph.labels).astype(np.int8))


def measure(model: str, graph: MemoryGraph, seed: int) -> dict[str, Any]:
    """Every model's margins get the same calibration on the valid nodes, and the same cut-off."""
    began = time.process_time()
    margins = MODELS[model](graph, seed)
    seconds = time.process_time() - began
    valid, test = graph.split == VALID, graph.split == TEST
    probabilities = Decider.fit(margins[valid], graph.labels[valid]).probability(margins[test])
    labels = graph.labels[test]
    return {
        "valid_auroc": auroc(margins[valid], graph.labels[valid]),
        "auroc": auroc(margins[test], labels),
        "auprc": auprc(margins[test], labels),
        "calibration": calibration_error(probabilities, labels),
        "cost": float(row_costs(probabilities > 1 / (1 + MISS), labels, MISS).sum()),
        "seconds": seconds,
    }


def summarise(ledger: Ledger, graphs: list[str], models: list[str], splits: int) -> str:
    def column(name: str, graph: str, model: str, labels: str = "all") -> np.ndarray:
        keys = ({"graph": graph, "model": model, "labels": labels, "split": split} for split in range(splits))
        return np.array([ledger.rows(**key)[0][name] for key in keys])

    def table(title: str, forms: dict[str, str], names: list[str], labels: str = "all") -> str:
        def cell(graph: str, model: str) -> str:
            return " / ".join(format(column(name, graph, model, labels).mean(), form) for name, form in forms.items())

        return f"{title}\n\n" + markdown(["Model", *graphs], [[m, *(cell(g, m) for g in graphs)] for m in names])

    def lead(graph: str) -> str:
        ahead = column("auroc", graph, "default") - column("auroc", graph, "TL")
        return f"{ahead.mean():+.4f} ({ahead.std(ddof=1) / splits**0.5 if splits > 1 else np.nan:.4f})"

    ranking = {"auroc": ".3f", "auprc": ".3f"}
    parts = [
        table("Test AUROC / AUPRC", ranking, models),
        table(
            "Calibration error / total cost / CPU seconds",
            {"calibration": ".3f", "cost": ".0f", "seconds": ".1f"},
            models,
        ),
    ]
    if set(WITH_FEW_LABELS) <= set(models):
        parts.append(table(f"Test AUROC / AUPRC with {FEW} labels", ranking, list(WITH_FEW_LABELS), "few"))
        leads = [f"{graph} {lead(graph)}" for graph in graphs]
        parts.append(f"The default's lead over TL in AUROC, with its paired standard error: {', '.join(leads)}.")
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", metavar="GRAPHS")
    parser.add_argument("--out", required=True)
    parser.add_argument("--graph", nargs="+", default=list(GRAPHS))
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    warnings.simplefilter("ignore")
    if {"GraphSAGE", "deep GCN"} & set(args.model):
        import torch

        torch.set_num_threads(1)

    ledger = Ledger(args.out)
    with threadpool_limits(1):
        for name in args.graph:
            files = [f"{args.graphs}/{name}/{part}.parquet" for part in ("nodes", "edges", "splits")]
            for seed in range(args.splits):
                graph = Graph.read(*files[:2], label="label", undirected=True, splits=files[2], split=f"split_{seed}")
                for model in args.model:
                    key = {"graph": name, "split": seed, "model": model}
                    ledger.once(partial(measure, model, graph, seed), **key, labels="all")
                    if model in WITH_FEW_LABELS and set(WITH_FEW_LABELS) <= set(args.model):
                        ledger.once(partial(measure, model, few_labels(graph, seed), seed), **key, labels="few")
    ledger.publish(summarise(ledger, args.graph, args.model, args.splits))


if __name__ == "__main__":
    main()
