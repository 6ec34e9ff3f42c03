"""Cost-sensitive hypergraph learning as Zhao et al. (AAAI 2018) print it: a linear map and learned hyperedge weights.

    minimise |Phi (S w - y)|^2 + mu (S w)' Laplacian(W) (S w) + lam |W|^2

Phi is the cost of a miss on costly training rows, 1 on other training rows and 0 elsewhere. The paper gives no
update for W, and solving its constraint literally puts all weight on a handful of hyperedges. So here W averages 1
instead of summing to 1 and has a floor, a step takes the hypergraph term as linear in W, and it is shortened until
the true objective falls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dist_cs.decision.costs import Cost
from dist_cs.tabular.bases import LinearBasis
from dist_cs.tabular.hypergraph import Hypergraph, neighbour_count
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Learner, Point, grid_of

GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
ALPHA = 0.05
NEIGHBOURS = 10
ROUNDS = 10
FLOOR = 0.01
RIDGE = 1e-6  # picks the smallest map where columns are collinear or outnumber the labels
_TOLERANCE = 1e-4  # a relative fall of the objective that is not worth another round
_SHORTENINGS = 6  # of a step, each to a quarter


@dataclass(frozen=True)
class Solution:
    mapping: Floats
    weights: Floats
    objectives: list[float]  # after every update of either, less the constant lam * hyperedges


class HypergraphLearner(Learner):
    def __init__(
        self,
        rows: Rows,
        *,
        K: int | None = None,
        alpha: float = ALPHA,
        lam: Sequence[float] = GRID,
        mu: Sequence[float] = GRID,
        seed: int = 0,
    ) -> None:
        self.rows = rows
        self.grid = grid_of(lam=lam, mu=mu)
        self.hypergraph = Hypergraph.around(rows.x, neighbour_count(K, NEIGHBOURS, len(rows.x)), alpha, seed)
        self.basis = LinearBasis(rows.x)
        self._even_roughness = self.hypergraph.quadratic(self.basis.features, np.ones(self.hypergraph.edges))
        # The loss sees the training rows only through each class's moments, whatever the cost.
        self._moments = []
        for label in (0, 1):
            chosen = rows.train.y == label
            features, count = self.basis.features[rows.train.point[chosen]], rows.train.count[chosen]
            self._moments.append(((features.T * count) @ features, count @ features))

    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        mapping = self.solve(cost.high, point["lam"], point["mu"]).mapping
        return self.basis.scorer(mapping), (self.basis.features @ mapping)[self.rows.valid.point]

    def solve(self, miss: float, lam: float, mu: float, rounds: int = ROUNDS) -> Solution:
        """Alternate the closed form for the map with a step on the weights. No update raises the objective."""
        (other_gram, other_sum), (costly_gram, costly_sum) = self._moments
        gram = other_gram + miss**2 * costly_gram + RIDGE * np.eye(len(other_sum))
        target = miss**2 * costly_sum - other_sum
        features, train = self.basis.features, self.rows.train
        row_weights, sign = train.count * np.where(train.y, miss**2, 1.0), train.sign

        weights, quadratic = np.ones(self.hypergraph.edges), self._even_roughness
        objectives: list[float] = []
        for done in range(rounds + 1):
            mapping = np.linalg.solve(gram + mu * quadratic, target)
            f = features @ mapping
            loss = float(row_weights @ (f[train.point] - sign) ** 2 + RIDGE * mapping @ mapping)
            penalty = _penalty(weights, self.hypergraph.roughness(f, weights), lam, mu)
            objectives.append(loss + penalty)
            if done == rounds or (done and objectives[-3] - objectives[-1] <= _TOLERANCE * objectives[-1]):
                break
            step = self._better_weights(f, weights, penalty, lam, mu)
            if step is None:
                break
            weights, penalty = step
            objectives.append(loss + penalty)
            quadratic = self.hypergraph.quadratic(features, weights)
        return Solution(mapping, weights, objectives)

    def _better_weights(
        self, f: Floats, weights: Floats, penalty: float, lam: float, mu: float
    ) -> tuple[Floats, float] | None:
        # With the hypergraph term linearised, the objective is a quadratic whose constrained minimum is a projection.
        # Holding the degrees fixed would give other slopes, which on real tables nearly always point uphill.
        proposal = project(-mu * self.hypergraph.slopes(f, weights) / (2 * lam))
        for _ in range(_SHORTENINGS):
            reached = _penalty(proposal, self.hypergraph.roughness(f, proposal), lam, mu)
            if reached < penalty:
                return proposal, reached
            proposal = weights + (proposal - weights) / 4
        return None


def fixed_cost(cost: Cost, at: str) -> Cost:
    """The one cost that CSHL takes from an interval."""
    value = {"min": cost.low, "mean": cost.mean, "max": cost.high}[at]
    return Cost(value, value)


def _penalty(weights: Floats, roughness: Floats, lam: float, mu: float) -> float:
    # As the weights average 1, |W|^2 is |W - 1|^2 plus a constant, which would swamp the relative tolerance.
    return float(mu * weights @ roughness + lam * (weights - 1) @ (weights - 1))


def project(values: Floats) -> Floats:
    """The nearest weights that average 1 and are at least `FLOOR`."""
    descending = np.sort(values)[::-1]
    shifts = (np.cumsum(descending) - len(values) * (1 - FLOOR)) / np.arange(1, len(values) + 1)
    return np.maximum(values - shifts[np.count_nonzero(descending > shifts) - 1], 0) + FLOOR
