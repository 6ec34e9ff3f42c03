"""NSGLP (Zhang, Jing and Wang 2017): balance the labels, build a non-negative sparse graph, and propagate.

The three stages are the paper's. Their formulas and values are reconstructed. No cost is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import cg

from dist_cs.decision.costs import Cost
from dist_cs.tabular.hypergraph import neighbour_count
from dist_cs.tabular.neighbours import nearest, nearest_among, row_blocks
from dist_cs.tabular.rows import Floats, Ints, Rows
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Learner, Point, grid_of

NEIGHBOURS = 30
SPREAD = (0.9,)  # the alpha of label propagation
SPARSITY = 0.01
_SCORE_NEIGHBOURS = 5
_SAME = 1e-12  # a squared distance between unit rows that is only rounding
_JITTER = 1e-8  # neighbours are often linearly dependent


@dataclass(frozen=True)
class PropagationScorer(RowScorer):
    """A row of the graph has its propagated value. A new row mixes those of the rows that reconstruct it."""

    kind = "propagation"
    unit_rows: Floats
    values: Floats
    neighbours: int

    def margins(self, x: Floats) -> Floats:
        queries = unit_length(x)
        found, distances = nearest_among(queries, self.unit_rows, self.neighbours)
        out = self.values[found[:, 0]]
        new = distances[:, 0] > _SAME
        shares = reconstruct(queries[new], self.unit_rows, found[new])
        out[new] = (shares * self.values[found[new]]).sum(axis=1) / np.maximum(shares.sum(axis=1), _SAME)
        return out


class NsglpLearner(Learner):
    def __init__(self, rows: Rows, *, K: int | None = None, spread: Sequence[float] = SPREAD, seed: int = 0) -> None:
        self.rows = rows
        self.grid = grid_of(spread=spread)
        self._neighbours = neighbour_count(K, NEIGHBOURS, len(rows.x))
        self._unit = unit_length(rows.x)
        found, _ = nearest(self._unit, self._neighbours, seed)
        shares = _sparse_rows(reconstruct(self._unit, self._unit, found), found)
        graph = (shares + shares.T) / 2
        degrees = graph.sum(axis=1)
        scale = diags_array(np.divide(1, np.sqrt(degrees), out=np.zeros(len(degrees)), where=degrees > 0))
        self.graph = (scale @ graph @ scale).tocsr()
        self.seeds = _balanced_labels(rows, seed)

    def training_cost(self, cost: Cost) -> Cost:
        return Cost(1.0, 1.0)

    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        # The limit of F <- alpha S F + (1 - alpha) Y, for the difference of F's two columns.
        alpha = point["spread"]
        values, _ = cg(eye_array(len(self.seeds)) - alpha * self.graph, (1 - alpha) * self.seeds, rtol=1e-10)
        return PropagationScorer(self._unit, values, self._neighbours), values[self.rows.valid.point]


def unit_length(x: Floats) -> Floats:
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(lengths > 0, lengths, 1)


def reconstruct(queries: Floats, x: Floats, found: Ints) -> Floats:
    """For each query, the a >= 0 that minimises 1/2 |query - a . x[found]|^2 + SPARSITY sum(a)."""
    out = np.empty(found.shape)
    k = found.shape[1]
    for rows in row_blocks(len(queries), k * max(k, x.shape[1])):
        near = x[found[rows]]
        # Completing the square makes it plain non-negative least squares.
        roots = np.linalg.cholesky(near @ near.transpose(0, 2, 1) + _JITTER * np.eye(k))
        targets = np.linalg.solve(roots, near @ queries[rows, :, None] - SPARSITY)[:, :, 0]
        out[rows] = [nnls(root.T, target, maxiter=100 * k)[0] for root, target in zip(roots, targets, strict=True)]
    return out


def _sparse_rows(values: Floats, found: Ints) -> csr_array:
    rows, k = found.shape
    return csr_array((values.ravel(), found.ravel(), np.arange(rows + 1) * k), shape=(rows, rows))


def _balanced_labels(rows: Rows, seed: int) -> Floats:
    """+1 on costly training points, and -1 on as many of the others: those with the lowest Laplacian score."""
    found, distances = nearest(rows.x, min(_SCORE_NEIGHBOURS, len(rows.x) - 1), seed)
    heat = np.exp(-distances / (distances.mean() or 1.0))
    degrees = heat.sum(axis=1)
    centred = rows.x - np.average(rows.x, axis=0, weights=degrees)
    size = degrees * (centred**2).sum(axis=1)
    score = np.divide((heat * distances).sum(axis=1), size, out=np.full(len(found), np.inf), where=size > 0)
    costly, other = (rows.train.point[rows.train.y == label] for label in (1, 0))
    seeds = np.zeros(len(rows.x))
    seeds[costly] += 1
    seeds[other[np.argsort(score[other], kind="stable")[: len(costly)]]] -= 1
    return seeds
