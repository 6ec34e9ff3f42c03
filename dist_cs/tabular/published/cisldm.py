"""A cisLDM-style learner (after Zhou and Zhou 2016): the margins' distribution, over unlabelled rows too.

Every equation is reconstructed. With z = y [phi(x), 1], and the margins' mean u.w and variance w' Sigma w weighted
C_mean to 1 in favour of costly rows:

    minimise 1/2 |w|^2 + 2 lam w' Sigma w - lam u.w + sum of U [m - z.w]+

where m is C_max on costly rows and 1 on the rest, and U is C on training rows and C / 10 on rows with a guessed label.
"""

from collections.abc import Sequence

import numpy as np

from dist_cs.compiling import compiled
from dist_cs.decision.costs import Cost
from dist_cs.tabular.bases import NystromBasis
from dist_cs.tabular.neighbours import mean_distance
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Learner, Point, grid_of

C_GRID = (1.0, 10.0, 100.0)
LAM = (2.0**-8, 2.0**-5, 2.0**-2)
LANDMARKS = 64
GUESSED_WEIGHT = 0.1
ROUNDS = 10
_TOLERANCE = 0.1  # on any row's margin, which has to reach at least 1; LIBLINEAR's default for the same test
_MOST_SWEEPS = 1000


class CisldmLearner(Learner):
    def __init__(self, rows: Rows, *, C: Sequence[float] = C_GRID, lam: Sequence[float] = LAM, seed: int = 0) -> None:
        self.rows = rows
        self.grid = grid_of(C=C, lam=lam)
        gamma = 1 / (2 * (mean_distance(rows.x, seed) or 1.0) ** 2)
        self.basis = NystromBasis(rows.x, gamma, LANDMARKS, seed)
        train = rows.train
        unlabelled = rows.count - np.bincount(train.point, train.count, len(rows.x))
        self._open = np.flatnonzero(unlabelled)
        # Training entries first, then the points that get a guess.
        self._features = self.basis.features[np.concatenate([train.point, self._open])]
        self._count = np.concatenate([train.count, unlabelled[self._open]])
        self._costly_share = train.count @ train.y / train.count.sum()

    def training_cost(self, cost: Cost) -> Cost:
        return cost

    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        features, count, sign = self._features, self._count, self.rows.train.sign
        known = len(sign)
        bounds = point["C"] * count
        bounds[known:] *= GUESSED_WEIGHT
        dual = np.zeros(len(count))
        w = solve(features[:known], sign, count[:known], bounds[:known], cost, point["lam"], dual[:known])
        guesses = np.zeros(len(self._open))
        for _ in range(ROUNDS):
            before, guesses = guesses, self._guess(features[known:] @ w, count[known:])
            if np.array_equal(before, guesses):
                break
            dual[known:][before != guesses] = 0  # the rest is a warm start
            w = solve(features, np.concatenate([sign, guesses]), count, bounds, cost, point["lam"], dual)
        return self.basis.scorer(w), (self.basis.features @ w)[self.rows.valid.point]

    def _guess(self, margins: Floats, count: Floats) -> Floats:
        """Costly for the top of the ranking, in the share that the training rows have."""
        order = np.argsort(-margins, kind="stable")
        guesses = np.full(len(margins), -1.0)
        guesses[order[np.cumsum(count[order]) - count[order] / 2 <= self._costly_share * count.sum()]] = 1
        return guesses


def solve(
    features: Floats,
    sign: Floats,
    count: Floats,
    bounds: Floats,
    cost: Cost,
    lam: float,
    dual: Floats,
    tolerance: float = _TOLERANCE,
) -> Floats:
    """Minimise the objective for fixed labels. `dual` is where to start, and is updated in place."""
    share = count * np.where(sign > 0, cost.mean, 1.0)
    share /= share.sum()
    mean = (share * sign) @ features
    weighted = features * np.sqrt(share)[:, None]
    curvature = np.eye(len(mean)) + 4 * lam * (weighted.T @ weighted - np.outer(mean, mean))
    # In coordinates where the curvature is the identity, the dual is that of a plain linear SVM.
    whitening = np.linalg.inv(np.linalg.cholesky(curvature)).T
    z = features @ whitening
    v = lam * mean @ whitening + (dual * sign) @ z
    _descend(z, sign, np.where(sign > 0, cost.high, 1.0), bounds, dual, v, tolerance)
    return whitening @ v


# Reassociation lets the inner products vectorise. Their order is still fixed for one kind of CPU.
@compiled(fastmath={"reassoc", "contract"})
def _descend(z: Floats, sign: Floats, goal: Floats, bounds: Floats, dual: Floats, v: Floats, tolerance: float) -> None:
    """Dual coordinate descent in shuffled order. Rows held at a bound are set aside until the rest have settled."""
    rows, width = z.shape
    norms = np.zeros(rows)
    for i in range(rows):
        for j in range(width):
            norms[i] += z[i, j] * z[i, j]
    order = np.arange(rows)
    active, previous, random = rows, np.inf, 1
    for _ in range(_MOST_SWEEPS):
        everyone, worst, at = active == rows, 0.0, 0
        while at < active:
            random = (random * 1103515245 + 12345) & 0x7FFFFFFF
            pick = at + ((random * (active - at)) >> 31)
            order[at], order[pick] = order[pick], order[at]
            i = order[at]
            value = 0.0
            for j in range(width):
                value += z[i, j] * v[j]
            shortfall = goal[i] - sign[i] * value
            held = (dual[i] == 0 and shortfall <= 0) or (dual[i] == bounds[i] and shortfall >= 0)
            if held and abs(shortfall) > previous:
                active -= 1
                order[at], order[active] = order[active], order[at]
                continue
            if not held:
                worst = max(worst, abs(shortfall))
                moved = min(max(dual[i] + shortfall / norms[i], 0.0), bounds[i])
                step = (moved - dual[i]) * sign[i]
                dual[i] = moved
                for j in range(width):
                    v[j] += step * z[i, j]
            at += 1
        previous = worst
        if worst <= tolerance:
            if everyone:
                return
            active, previous = rows, np.inf
