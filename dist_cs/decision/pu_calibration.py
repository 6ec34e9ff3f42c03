"""Probabilities for a model that learnt from a list of confirmed cases alone.

If each case is as likely as any other to be on the list, then P(listed) = c P(costly), where c is the share of the
cases that are listed (Elkan and Noto 2008). So a model of P(listed) ranks as well as one of P(costly), and the base
rate gives c. Dividing by c would pass 1, so c goes inside the link instead: P(listed) = c sigmoid(a margin + b).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # its optimisers are slow to import, and load at first use
from scipy.special import expit, log_expit, logit

from dist_cs.decision.calibration import Calibration
from dist_cs.errors import InputError

_GROUPS = 2_000  # of margins that a model keeps, for each of the two kinds of row
_PRIOR = 0.5  # the precision of a normal prior on log(slope), as in Platt scaling
_LOG_SLOPES = (-8.0, 4.0)  # for margins of unit spread
_LEAST_RATE = 0.9  # the lowest base rate that is believed, as a multiple of the listed share
_MOST_LISTED = 0.99  # so that the rows that are not on the list keep their order


@dataclass(frozen=True)
class PUCalibration:
    """Held-out margins of listed and other rows. A model keeps them, so that the base rate can change with no refit."""

    margins: np.ndarray
    listed: np.ndarray  # whether each is of listed rows
    counts: np.ndarray  # how many rows each stands for
    kept: float  # the share of the other rows that trained or validated
    tests_apart: bool  # the user named the test rows, so that being off the list says nothing about one
    drawn_by_id: bool = True  # or by row number: how the share `kept` of later unconfirmed rows is drawn

    @classmethod
    def of(
        cls, margins: np.ndarray, labels: np.ndarray, kept: float, tests_apart: bool, weights: np.ndarray | None = None
    ) -> Self:
        """Summarise the train and valid rows. A sampled row counts for those that were left out, too."""
        weights = np.where(labels == 1, 1.0, 1 / kept) * (1 if weights is None else weights)
        (others, other_counts), (cases, counts) = (_grouped(margins[labels == y], weights[labels == y]) for y in (0, 1))
        listed = np.repeat([False, True], [len(others), len(cases)])
        return cls(np.append(others, cases), listed, np.append(other_counts, counts), kept, tests_apart)

    @property
    def share(self) -> float:
        """The share of the rows that are on the list."""
        return float(np.average(self.listed, weights=self.counts))

    def coverage(self, base_rate: float) -> float:
        """Return the share of all cases that are on the list."""
        check_base_rate(base_rate, self.share)
        return min(self.share / base_rate, _MOST_LISTED)

    def calibration(self, base_rate: float) -> Calibration:
        """Return the likeliest calibration among those whose mean probability is the base rate."""
        coverage, shares = self.coverage(base_rate), self.counts / self.counts.sum()
        centre = float((shares * self.margins).sum())
        spread = float(np.sqrt((shares * (self.margins - centre) ** 2).sum()))
        if spread <= 1e-12 * max(1.0, abs(centre)):  # equal margins, but for rounding
            spread = 1.0
        standard = (self.margins - centre) / spread

        def intercept(scaled: np.ndarray) -> float:
            low, high = logit(base_rate) - scaled.max() - 1, logit(base_rate) - scaled.min() + 1
            return float(
                scipy.optimize.brentq(lambda shift: (shares * expit(scaled + shift)).sum() - base_rate, low, high)
            )

        def loss(log_slope: float) -> float:
            scaled = np.exp(log_slope) * standard
            logits = scaled + intercept(scaled)
            likelihoods = np.where(self.listed, log_expit(logits), np.log1p(-coverage * expit(logits)))
            return float(_PRIOR * (log_slope - np.log(spread)) ** 2 / 2 - (self.counts * likelihoods).sum())

        slope = float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=_LOG_SLOPES, method="bounded").x))
        return Calibration(slope / spread, intercept(slope * standard) - slope / spread * centre)

    def discount(self, base_rate: float) -> float:
        """Return what a row's margin loses by not being on the list. Bayes' rule multiplies its odds by 1 - c."""
        return float(-np.log1p(-self.coverage(base_rate)) / self.calibration(base_rate).slope)


def check_base_rate(base_rate: float | None, share: float) -> None:
    """Refuse a base rate that the listed rows, which are this share of all, exceed by more than rounding or chance."""
    if base_rate is not None and base_rate < _LEAST_RATE * share:
        raise InputError(
            f"--base-rate is {base_rate:g}, but the confirmed cases alone are {share:.3g} of the rows. Give the share "
            "of all rows that are costly, confirmed or not."
        )


def bound_warnings(base_rate: float | None) -> list[str]:
    if base_rate is not None:
        return []
    return [
        "Only confirmed cases are labelled, so the probabilities and the expected catches are lower bounds, and a cost "
        "flags too few rows. The ranking holds. Give --base-rate, the share of all rows that are really costly."
    ]


def _grouped(margins: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the total weight of each run of neighbouring margins."""
    order = np.argsort(margins, kind="stable")
    groups = np.arange(len(order)) * min(_GROUPS, len(order)) // len(order)
    counts = np.bincount(groups, weights[order])
    return np.bincount(groups, (weights * margins)[order]) / counts, counts
