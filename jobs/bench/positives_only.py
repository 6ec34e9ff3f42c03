"""What a fit loses when a list of some confirmed cases is all its labels, and whether its expected catches come true.

    python jobs/bench/positives_only.py GRAPHS --out DIR

GRAPHS holds a folder per graph, with nodes.parquet (`id`, `label`, features), edges.parquet and splits.parquet
(`split_0`, ...). Each finished fit is kept in DIR, so a second run goes on where the first stopped.
"""

import argparse
import os
import warnings
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dist_cs import CascadeGNN, Graph
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST, TRAIN, VALID
from ledger import Ledger, markdown

GRAPHS: dict[str, dict[str, Any]] = {
    "tolokers": {"undirected": True},
    "amazon": {"undirected": True},
    "amlsim": {"edge_features": ["amount", "time"]},
}
TOP = 200

# The parts of which half the costly nodes are listed, and whether the fit is given the split.
LISTS = {"train and valid": ((TRAIN, VALID), True), "train": ((TRAIN,), True), "train, no split": ((TRAIN,), False)}


def measure(folder: str, options: dict[str, Any], seed: int, labels: str) -> dict[str, Any]:
    read = partial(Graph.read, f"{folder}/nodes.parquet", f"{folder}/edges.parquet", label="label", **options)
    split: dict[str, Any] = {"splits": f"{folder}/splits.parquet", "split": f"split_{seed}"}
    graph = full = read(**split)
    model = CascadeGNN(seed=seed, workers=1, threads=1, budget=TOP)
    if labels in LISTS:
        rng, (parts, given) = np.random.default_rng(seed), LISTS[labels]
        cases = [rng.permutation(np.flatnonzero((full.split == part) & (full.labels == 1))) for part in parts]
        listed = np.concatenate([rows[: len(rows) // 2] for rows in cases])
        graph = read(labels={"id": full.ids.take(listed)}, positives_only=True, **(split if given else {}))
        model.set_params(base_rate=float(full.labels.mean()))
    scores = model.fit(graph).scores_
    probabilities, test = scores["probability"].to_numpy(), full.split == TEST
    queued = scores["flag"].to_numpy() & (graph.labels < 0)
    return {
        "auroc": auroc(probabilities[test], full.labels[test]),
        "expected": float(probabilities[queued].sum()),
        "caught": int(full.labels[queued].sum()),
    }


def summarise(ledger: Ledger, graphs: list[str], lists: list[str], splits: int) -> str:
    def column(name: str, graph: str, labels: str) -> np.ndarray:
        return np.array([ledger.rows(graph=graph, labels=labels, split=split)[0][name] for split in range(splits)])

    def line(graph: str, labels: str) -> list[str]:
        full, own = column("auroc", graph, "all"), column("auroc", graph, labels)
        expected, caught = column("expected", graph, labels), column("caught", graph, labels)
        ranking = [f"{figure:.3f}" for figure in (full.mean(), own.mean(), (full - own).mean(), (full - own).max())]
        catches = [f"{expected.mean():.0f}", f"{caught.mean():.0f}", f"{np.abs(expected / caught - 1).max():.0%}"]
        return [graph, labels, *ranking, *catches]

    header = ["Graph", "Half the cases of", "AUROC, all labels", "AUROC", "Loss", "Worst loss"]
    header += [f"Expected in the top {TOP}", "Caught", "Worst error"]
    return markdown(header, [line(graph, labels) for labels in lists for graph in graphs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", metavar="GRAPHS")
    parser.add_argument("--out", required=True)
    parser.add_argument("--graph", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--list", nargs="+", choices=LISTS, default=list(LISTS))
    parser.add_argument("--splits", type=int, default=3)
    args = parser.parse_args()
    os.environ.pop("RAY_ADDRESS", None)  # as a submitted job too, it measures this machine
    warnings.simplefilter("ignore")

    ledger = Ledger(args.out)
    with threadpool_limits(1):
        for seed in range(args.splits):
            for name in args.graph:
                for labels in ("all", *args.list):
                    fit = partial(measure, f"{args.graphs}/{name}", GRAPHS[name], seed, labels)
                    ledger.once(fit, graph=name, split=seed, labels=labels)
    ledger.publish(summarise(ledger, args.graph, args.list, args.splits))


if __name__ == "__main__":
    main()
