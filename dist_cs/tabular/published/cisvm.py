"""CISVM (Liu and Zhou 2010): a support vector machine whose costly rows must clear a margin of C_max.

The loss is reconstructed: 1/2 |w|^2 + lam (sum over costly rows of [c - f]+, and over the others of [1 + f]+).
Substituting f = (c + 1)/2 g + (c - 1)/2 makes that an ordinary SVM in g with C = 2 lam / (c + 1).
"""

from collections.abc import Sequence

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from dist_cs.decision.costs import Cost
from dist_cs.errors import InputError
from dist_cs.tabular.neighbours import mean_distance
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.scorers import KernelScorer, RowScorer, gaussian
from dist_cs.tabular.search import Learner, Point, grid_of

LAM = (0.01, 0.1, 1.0, 10.0, 100.0)
WIDTH = (0.1, 0.5, 1.0, 2.0, 10.0)  # times the mean distance between training rows
MOST_ROWS = 10_000  # distinct rows in training, and again in validation: 800 MB for each kernel matrix


class CisvmLearner(Learner):
    def __init__(
        self, rows: Rows, *, lam: Sequence[float] = LAM, width: Sequence[float] = WIDTH, seed: int = 0
    ) -> None:
        size = max(len(rows.train.y), len(rows.valid.y))
        if size > MOST_ROWS:
            raise InputError(
                f"cisvm holds a kernel matrix, so it takes at most {MOST_ROWS:,} distinct training rows and as many "
                f"validation rows; {size:,} would need {8e-9 * size**2:.1f} GB. Use the default, CIHL, or fewer rows."
            )
        self.rows = rows
        self.grid = grid_of(width=width, lam=lam)
        self._x = rows.x[rows.train.point]
        self._spread = mean_distance(self._x, seed) or 1.0
        self._latest: tuple[float, Floats, Floats] | None = None

    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        gamma = 1 / (2 * (point["width"] * self._spread) ** 2)
        kernel, valid_kernel = self._kernels(gamma)
        train = self.rows.train
        support, weights, bias = solve(kernel, train.sign, train.count, cost.high, point["lam"])
        return KernelScorer(self._x[support], gamma, weights, bias), valid_kernel[:, support] @ weights + bias

    def _kernels(self, gamma: float) -> tuple[Floats, Floats]:
        """Kept for the latest width only: the grid goes through one width at a time."""
        if self._latest is None or self._latest[0] != gamma:
            self._latest = None  # frees the old matrices first
            valid = self.rows.x[self.rows.valid.point]
            self._latest = gamma, gaussian(self._x, self._x, gamma), gaussian(valid, self._x, gamma)
        return self._latest[1:]


def solve(kernel: Floats, sign: Floats, count: Floats, miss: float, lam: float) -> tuple[np.ndarray, Floats, float]:
    """The support rows, and the weights and bias of f over their kernel values."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        # A fixed random_state only keeps it from drawing on NumPy's global stream.
        machine = SVC(C=2 * lam / (miss + 1), kernel="precomputed", random_state=0).fit(kernel, sign, count)
    stretch = (miss + 1) / 2
    return machine.support_, stretch * machine.dual_coef_[0], float(stretch * machine.intercept_[0] + (miss - 1) / 2)
