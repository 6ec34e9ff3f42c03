"""Turn a model's margins into probabilities, keeping their order."""

from dataclasses import dataclass

import numpy as np
import scipy  # its optimisers are slow to import, and load at first use
from numpy.typing import ArrayLike
from scipy.special import expit

from dist_cs.metrics import log_losses

# The precision of a normal prior on log(slope). A few dozen labels outweigh it.
_PRIOR = 0.5
# Bounds on log(slope), for margins of unit spread. Above the lower one distinct margins keep distinct probabilities.
_LOG_SLOPES = (-10.0, 10.0)


@dataclass(frozen=True)
class Calibration:
    """probability = sigmoid(slope * margin + intercept), with slope > 0. The default reads margins as log odds."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, margins: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> "Calibration":
        """Fit Platt scaling to held-out margins and their 0/1 labels, with a weak prior towards slope 1.

        Each row counts as often as its weight says.
        """
        margins = np.asarray(margins, dtype=np.float64)
        positive = np.asarray(labels) == 1
        if len(margins) == 0:
            return cls()
        # Platt's targets stop short of 0 and 1, so separable labels cannot drive the slope to infinity.
        counts = np.ones(len(margins)) if weights is None else np.asarray(weights, dtype=np.float64)
        positives, others = counts[positive].sum(), counts[~positive].sum()
        targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (others + 2))
        centre, spread = float(margins.mean()), float(margins.std())
        if spread <= 1e-12 * max(1.0, abs(centre)):  # equal margins, but for rounding
            spread = 1.0
        standard = (margins - centre) / spread

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(point[0]) * standard
            logits = scaled + point[1]
            errors = counts * (expit(logits) - targets)
            log_slope = point[0] - np.log(spread)
            value = (counts * log_losses(logits, targets)).sum() + _PRIOR * log_slope**2 / 2
            # Not a dot product: BLAS would make the last bits depend on its thread count.
            return value, np.array([(errors * scaled).sum() + _PRIOR * log_slope, errors.sum()])

        mean = np.average(targets, weights=counts)
        start = [0.0, np.log(mean / (1 - mean))]
        bounds = [_LOG_SLOPES, (None, None)]
        best = scipy.optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-14}
        ).x
        slope = float(np.exp(best[0])) / spread
        return cls(slope, float(best[1]) - slope * centre)

    def probability(self, margins: ArrayLike) -> np.ndarray:
        return np.asarray(expit(self.slope * np.asarray(margins, dtype=np.float64) + self.intercept))
