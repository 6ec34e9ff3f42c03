"""How good scores and flags are. Every formula is written here and nowhere else.

Labels are 1 for costly and 0 for other. `Ranking` and `Confusion` hold counts, for one sample or for many at once, and
give NaN for an undefined figure. The functions take the rows of one sample, and give None.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Confusion:
    """How many costly rows were flagged, how many others were, and how many costly rows were not."""

    caught: np.ndarray
    false_alarms: np.ndarray
    missed: np.ndarray

    @classmethod
    def of(cls, flags: ArrayLike, labels: ArrayLike, times: ArrayLike = 1) -> Self:
        """Count row j `times[..., j]` times."""
        flagged, costly = np.asarray(flags, dtype=bool), np.asarray(labels) == 1
        kinds = flagged & costly, flagged & ~costly, ~flagged & costly
        return cls(*(np.where(kind, times, 0).sum(axis=-1) for kind in kinds))

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self.caught, self.caught + self.false_alarms)

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self.caught, self.caught + self.missed)

    @property
    def f1(self) -> np.ndarray:
        return _ratio(2 * self.caught, 2 * self.caught + self.false_alarms + self.missed)


@dataclass(frozen=True)
class Ranking:
    """The distinct scores, best first, and along the last axis how many costly and other rows have each."""

    scores: np.ndarray
    costly: np.ndarray
    other: np.ndarray

    @classmethod
    def of(cls, scores: ArrayLike, labels: ArrayLike, weights: ArrayLike = 1) -> Self:
        values, groups = np.unique(-np.asarray(scores, np.float64), return_inverse=True)
        costly = np.asarray(labels) == 1
        return cls(-values, *(np.bincount(groups, np.where(kind, weights, 0)) for kind in (costly, ~costly)))

    @property
    def cuts(self) -> Confusion:
        """For each score, the result of flagging the rows that have it or a better one."""
        caught = np.cumsum(self.costly, axis=-1)
        return Confusion(caught, np.cumsum(self.other, axis=-1), caught[..., -1:] - caught)

    @property
    def auroc(self) -> np.ndarray:
        """The chance that a costly row outscores another row, with ties counting half."""
        above = np.cumsum(self.costly, axis=-1) - self.costly / 2
        return _ratio((self.other * above).sum(axis=-1), self.costly.sum(axis=-1) * self.other.sum(axis=-1))

    @property
    def auprc(self) -> np.ndarray:
        """The average precision, as scikit-learn defines it."""
        gains = np.where(self.costly > 0, self.costly * self.cuts.precision, 0.0)
        return _ratio(gains.sum(axis=-1), self.costly.sum(axis=-1))


def auroc(scores: ArrayLike, labels: ArrayLike) -> float | None:
    return defined(Ranking.of(scores, labels).auroc)


def auprc(scores: ArrayLike, labels: ArrayLike) -> float | None:
    return defined(Ranking.of(scores, labels).auprc)


def calibration_error(probabilities: ArrayLike, labels: ArrayLike, bins: int = 10) -> float | None:
    """Return the mean gap between probability and share of costly rows, over bins of equal count."""
    probabilities = np.asarray(probabilities, dtype=np.float64)
    if len(probabilities) == 0:
        return None
    gaps = (probabilities - (np.asarray(labels) == 1))[np.argsort(probabilities, kind="stable")]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, bins)) / len(gaps))


def log_losses(margins: np.ndarray, targets: np.ndarray | float) -> np.ndarray:
    """Return each row's log loss. Margins are log odds, and a target may lie between 0 and 1."""
    return np.logaddexp(0, margins) - targets * margins


def row_costs(flags: ArrayLike, costly: np.ndarray, miss: np.ndarray | float, unit: float = 1.0) -> np.ndarray:
    """Return what each row costs: `unit` for a false alarm and `miss` for a miss.

    Where `costly` holds probabilities in place of labels, the costs are expected ones.
    """
    return np.where(flags, unit * (1.0 - costly), costly * miss)


def expected_savings(probabilities: np.ndarray, miss: np.ndarray | float, unit: float) -> np.ndarray:
    """Return what reviewing each row should save: the cost of a miss if it is costly, and else minus a false alarm."""
    return probabilities * (unit + miss) - unit


def wilson_interval(share: ArrayLike, count: ArrayLike) -> np.ndarray:
    """Return the ends of the 95% interval for a share that was found among so many rows."""
    share, z2 = np.asarray(share), 1.96**2 / np.asarray(count)
    centre, half = share + z2 / 2, np.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    return np.clip(np.array([centre - half, centre + half]) / (1 + z2), 0, 1)


def defined(figure: np.ndarray) -> float | None:
    """Return one sample's figure as a number, or None if it is undefined."""
    return None if np.isnan(figure) else float(figure)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.true_divide(part, whole)
