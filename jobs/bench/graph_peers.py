"""What a user might run instead of dist-cs on a graph: boosted trees, T, TL, graphspot and two GNNs.

They share no code with the product. Each returns a margin per node, and reads the train and valid labels alone.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost as xgb
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import quantile_transform

from dist_cs.data.graph import MemoryGraph
from dist_cs.read.subsets import TRAIN, VALID

_TREES = {
    "objective": "binary:logistic",
    "max_depth": 6,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "nthread": 1,
}


def raw_features(graph: MemoryGraph) -> np.ndarray:
    return np.column_stack([column.to_numpy() for column in graph.features.columns]).astype(np.float32)


def boosted_trees(graph: MemoryGraph, seed: int, *, neighbours: bool, labels: bool) -> np.ndarray:
    """XGBoost, as the mean of five folds, each stopped on the valid nodes. The graph is taken as undirected.

    `neighbours` adds the degree and each feature's mean, max and min over one and two hops (T). `labels` adds the
    out-of-fold shares of positive labels there (TL).
    """
    rows, arcs = raw_features(graph), graph.arcs
    train, valid = (np.flatnonzero((graph.split == part) & (graph.labels >= 0)) for part in (TRAIN, VALID))
    folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(train, graph.labels[train]))
    if neighbours:
        first = _hop(arcs, rows, rows, rows)
        rows = np.column_stack([rows, np.diff(arcs.indptr), *first, *_hop(arcs, *first)])
    if labels:
        shares = _label_shares(arcs, graph.labels, train)
        for kept, held in folds:
            shares[train[held]] = _label_shares(arcs, graph.labels, train[kept])[train[held]]
        rows = np.column_stack([rows, shares])
    stop_on, margins = xgb.DMatrix(rows[valid], graph.labels[valid], nthread=1), np.zeros(len(rows))
    for kept, _ in folds:
        data = xgb.DMatrix(rows[train[kept]], graph.labels[train[kept]], nthread=1)
        model = xgb.train(
            _TREES | {"seed": seed},
            data,
            1000,
            evals=[(stop_on, "valid")],
            early_stopping_rounds=50,
            verbose_eval=False,
        )
        margins += model.inplace_predict(rows, iteration_range=(0, model.best_iteration + 1), predict_type="margin")
    return margins / len(folds)


def _mean(arcs: csr_array, values: np.ndarray) -> np.ndarray:
    return arcs @ values / np.maximum(arcs.sum(axis=1), 1e-9)[:, None]


def _hop(arcs: csr_array, means: np.ndarray, highs: np.ndarray, lows: np.ndarray) -> list[np.ndarray]:
    linked = np.diff(arcs.indptr) > 0
    parts = [_mean(arcs, means), np.zeros_like(highs), np.zeros_like(lows)]
    for out, values, pick in ((parts[1], highs, np.maximum), (parts[2], lows, np.minimum)):
        for column, by_node in enumerate(np.ascontiguousarray(values.T)):
            out[linked, column] = pick.reduceat(by_node[arcs.indices], arcs.indptr[:-1][linked])
    return parts


def _label_shares(arcs: csr_array, labels: np.ndarray, shown: np.ndarray) -> np.ndarray:
    known = np.zeros((len(labels), 2))
    known[shown] = np.column_stack([labels[shown], np.ones(len(shown))])
    first = _mean(arcs, known)
    with np.errstate(invalid="ignore"):  # no known neighbour: XGBoost takes NaN as missing
        return np.column_stack([hop[:, 0] / hop[:, 1] for hop in (first, _mean(arcs, first))])


def sage_epochs(graph: MemoryGraph, seed: int) -> Iterator[tuple[float, float, np.ndarray]]:
    """PyG's GraphSAGE: two layers of 64 on a sparse adjacency, until 50 epochs bring no better validation AUROC.

    Yields the seconds so far, the validation AUROC and the margins. A directed graph's arcs count both ways.
    """
    import torch
    from torch_geometric.nn import GraphSAGE

    began = time.perf_counter()
    torch.manual_seed(seed)
    rows = torch.tensor(quantile_transform(raw_features(graph), output_distribution="normal", random_state=seed))
    rows = rows.clamp(-3, 3)
    adjacency = torch_csr(graph.arcs if graph.undirected else (graph.arcs + graph.arcs.T).tocsr())
    train, valid = (np.flatnonzero(graph.split == part) for part in (TRAIN, VALID))
    targets = torch.tensor(graph.labels[train], dtype=torch.float32)
    encoder, head = GraphSAGE(rows.shape[1], 64, num_layers=2, dropout=0.2), torch.nn.Linear(64, 1)
    optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=0.01, weight_decay=1e-5)

    def margins(training: bool) -> Any:
        return head(encoder.train(training)(rows, adjacency).relu())[:, 0]

    best, best_epoch = 0.0, 0
    for epoch in range(1000):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(margins(True)[train], targets).backward()
        optimiser.step()
        with torch.no_grad():
            found = margins(False).numpy().astype(np.float64)
        score = float(roc_auc_score(graph.labels[valid], found[valid]))
        yield time.perf_counter() - began, score, found
        if score > best:
            best, best_epoch = score, epoch
        elif epoch - best_epoch >= 50:
            return


def graph_sage(graph: MemoryGraph, seed: int) -> np.ndarray:
    return max(sage_epochs(graph, seed), key=lambda epoch: epoch[1])[2]


def graphspot_detector(name: str, graph: MemoryGraph, seed: int) -> np.ndarray:
    """Return the log odds of graphspot's XGBGraph or RFGraph, as it comes. It reads the train labels."""
    import graphspot
    from graphspot import detectors

    theirs = graphspot.Graph(adj=graph.arcs, x=raw_features(graph))
    fitted = getattr(detectors, name)(random_state=seed).fit(theirs, y=np.where(graph.split == TRAIN, graph.labels, -1))
    return logit(np.clip(fitted.decision_scores_.astype(np.float64), 1e-7, 1 - 1e-7))


def deep_gcn(graph: MemoryGraph, seed: int) -> np.ndarray:
    """Return the margins of the residual GCN, of 4 or of 12 layers, that has the better validation AUROC."""
    return max((_residual_gcn(graph, seed, layers) for layers in (4, 12)), key=lambda found: found[0])[1]


def _residual_gcn(graph: MemoryGraph, seed: int, layers: int) -> tuple[float, np.ndarray]:
    """Train PyG's GCN layers with skips, batch norm and dropout, after Luo et al. (2024), and known labels as inputs.

    Each step hides half of the labels and takes its loss on those. It stops after 100 epochs with no gain.
    """
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits, dropout
    from torch_geometric.nn import GCNConv

    torch.manual_seed(seed)
    rows = torch.tensor(quantile_transform(raw_features(graph), output_distribution="normal", random_state=seed))
    rows, labels = rows.clamp(-3, 3), torch.tensor(graph.labels.clip(0), dtype=torch.long)
    looped = graph.arcs + eye_array(len(graph), dtype=np.float32)
    roots = diags_array(looped.sum(axis=1) ** -0.5)
    adjacency = torch_csr(csr_array(roots @ looped @ roots).sorted_indices())
    train, valid = (torch.tensor(np.flatnonzero(graph.split == part)) for part in (TRAIN, VALID))

    class Spread(torch.autograd.Function):
        """The adjacency is symmetric, which spares PyTorch a transpose in every backward pass."""

        @staticmethod
        def forward(_: Any, values: Any) -> Any:
            return adjacency @ values

        @staticmethod
        def backward(_: Any, *slopes: Any) -> Any:
            return adjacency @ slopes[0]

    class Conv(GCNConv):
        def propagate(self, _: Any, size: Any = None, **given: Any) -> Any:
            return Spread.apply(given["x"])

    widths = [rows.shape[1] + 2, *[64] * (layers - 1)]
    blocks: list[list[torch.nn.Module]] = [
        [Conv(width, 64, normalize=False), torch.nn.Linear(width, 64), torch.nn.BatchNorm1d(64)] for width in widths
    ]
    head = torch.nn.Linear(64, 1)
    model = torch.nn.ModuleList([head, *(part for block in blocks for part in block)])
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

    def margins(shown: Any, training: bool) -> Any:
        model.train(training)
        known = torch.zeros(len(rows), 2)
        known[shown, labels[shown]] = len(train) / len(shown)
        x = torch.cat([rows, known], dim=1)
        for conv, skip, norm in blocks:
            x = dropout(norm(conv(x, adjacency) + skip(x)).relu(), 0.2, training)
        return head(x)[:, 0]

    best, best_epoch = (0.0, np.empty(0)), 0
    for epoch in range(1, 2001):
        shown, hidden = train[torch.randperm(len(train))].chunk(2)
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(margins(shown, True)[hidden], labels[hidden].float()).backward()
        optimiser.step()
        if epoch % 10 == 0:
            with torch.no_grad():
                found = margins(train, False).numpy().astype(np.float64)
            if (score := float(roc_auc_score(labels[valid], found[valid]))) > best[0]:
                best, best_epoch = (score, found), epoch
            elif epoch - best_epoch >= 100:
                break
    return best


def torch_csr(matrix: csr_array) -> Any:
    import torch

    starts, ends, weights = (torch.tensor(part) for part in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(starts, ends, weights, size=matrix.shape, check_invariants=False)
