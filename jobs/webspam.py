"""Table 2 of the cascade paper: four feature sets by four models, beside the printed figures and the default.

    python jobs/webspam.py FOLDER --out DIR            # after: dist-cs download uk2007 --out FOLDER
    python jobs/webspam.py FOLDER --generate --out DIR # first writes a generated collection into FOLDER

Each finished fit is kept in DIR, so a second run goes on where the first stopped.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bench.ledger import Ledger, Row, markdown
from dist_cs import CascadeGNN, DistCSWarning, keep_workers
from dist_cs.data.webspam import Collection
from dist_cs.data.webspam_generate import write_collection
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST, TRAIN

#: The collection's columns, and the settings that make the paper's inputs of them.
FEATURES: dict[str, tuple[str, dict[str, Any]]] = {
    "L1": ("all", {"l1_count": 100}),
    "L1 + PM-GraphSOM": ("all", {"l1_count": 100, "som": True}),
    "Content + raw link": ("content+link", {}),
    "Content + transformed link": ("content+transformed", {}),
}
METHODS = {"CS-GNNs": "cascade", "Layered GNNs": "layered", "GNN": "gnn", "MLP": "mlp"}

#: Train and test AUC as printed, in the order of FEATURES and of METHODS.
PRINTED = {
    "uk2006": [
        [(0.975, 0.956), (0.972, 0.951), (0.970, 0.948), (0.971, 0.911)],
        [(0.982, 0.965), (0.974, 0.956), (0.973, 0.951), (0.969, 0.913)],
        [(0.969, 0.940), (0.959, 0.934), (0.956, 0.925), (0.965, 0.879)],
        [(0.981, 0.945), (0.976, 0.940), (0.971, 0.936), (0.979, 0.900)],
    ],
    "uk2007": [
        [(0.821, 0.798), (0.819, 0.787), (0.816, 0.795), (0.789, 0.758)],
        [(0.922, 0.853), (0.900, 0.846), (0.899, 0.847), (0.855, 0.792)],
        [(0.801, 0.789), (0.768, 0.769), (0.763, 0.779), (0.722, 0.743)],
        [(0.742, 0.763), (0.736, 0.740), (0.734, 0.738), (0.752, 0.736)],
    ],
}


def measure(collection: Collection, arcs: csr_array, columns: str, seed: int, options: dict[str, Any]) -> Row:
    graph, began = replace(collection.graph(columns, seed=seed), arcs=arcs), time.perf_counter()
    margins = CascadeGNN(seed=seed, **options).fit(graph).margins_
    train, test = ((graph.split == part) & (graph.labels >= 0) for part in (TRAIN, TEST))
    return {
        "train": auroc(margins[train], graph.labels[train]),
        "test": auroc(margins[test], graph.labels[test]),
        "seconds": time.perf_counter() - began,
    }


def cells(runs: list[Row]) -> list[str]:
    """The run with the best training AUC, as the paper reports, and the mean of all."""
    scores = np.array([(run["train"], run["test"]) for run in runs])
    return [pair(*scores[scores[:, 0].argmax()]), pair(*scores.mean(axis=0))]


def pair(train: float, test: float) -> str:
    return f"{train:.3f} / {test:.3f}"


@keep_workers()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--out", required=True)
    parser.add_argument("--generate", action="store_true")
    parser.add_argument("--hosts", type=int, help="of the generated collection; default: as many as UK2007")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, help="the most for a network; default: the preset's")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    warnings.simplefilter("ignore", DistCSWarning)
    ledger = Ledger(args.out)
    if args.generate:
        write_collection(args.folder, "uk2007", hosts=args.hosts)
    collection = Collection.read(args.folder)
    arcs = collection.graph().arcs  # one object for all fits, so that they share their blocks and workers
    key = {"collection": collection.name, "hosts": len(collection.hosts), "generated": collection.generated}
    common = {"epochs": args.epochs, "workers": args.workers, "threads": args.threads}

    def row(features: str, model: str, columns: str, options: dict[str, Any]) -> list[str]:
        name = key | {"epochs": args.epochs, "features": features, "model": model}
        fits = (partial(measure, collection, arcs, columns, seed, common | options) for seed in range(args.seeds))
        return [features, model, *cells([ledger.once(fit, **name, seed=seed) for seed, fit in enumerate(fits)])]

    rows = [
        [*row(features, model, columns, {"preset": "paper", "method": method, **options}), pair(*figures)]
        for (features, (columns, options)), printed in zip(FEATURES.items(), PRINTED[collection.name], strict=True)
        for (model, method), figures in zip(METHODS.items(), printed, strict=True)
    ]
    rows.append([*row("All", "The default", "all", {}), ""])
    title = f"Train / test AUC on {collection.name}, {len(collection.hosts):,} hosts, {args.seeds} seeds."
    if collection.generated:
        title += " The collection is generated, so its figures cannot be compared with the printed ones."
    header = ["Features", "Model", "Best in training", "Mean", "Printed"]
    ledger.publish(f"{title}\n\n{markdown(header, rows)}")


if __name__ == "__main__":
    main()
