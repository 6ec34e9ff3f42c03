"""Where to cut the probabilities: a row is flagged when its probability is above the cut-off."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dist_cs.decision.costs import CostLike, optional_cost
from dist_cs.metrics import Ranking


@dataclass(frozen=True)
class Cutoff:
    threshold: float | None  # None under a budget or a cost column, which have no one threshold
    source: str  # where it came from, in words


def choose_cutoff(
    cost: CostLike | None, threshold: float | None, fallback: Cutoff, *, cost_decides: bool = True, unit: float = 1.0
) -> Cutoff:
    """The threshold if one is given; else unit / (unit + the cost's midpoint); else `fallback`.

    A method with a published rule of its own passes that as `fallback`, with `cost_decides=False`.
    """
    if threshold is not None:
        return Cutoff(float(threshold), "the given threshold")
    interval = optional_cost(cost)
    if interval is None or not cost_decides:
        return fallback
    origin = "the cost of a miss" if interval.low == interval.high else f"the midpoint of the cost interval {interval}"
    return Cutoff(unit / (unit + interval.mean), f"{unit:g} / ({unit:g} + {interval.mean:g}), from {origin}")


def f1_cutoff(scores: ArrayLike, labels: ArrayLike, weights: ArrayLike = 1) -> float:
    """The cut-off with the best F1, half way between two scores. Among equals, the one that flags fewest."""
    scores = np.asarray(scores, dtype=np.float64)
    positive = np.asarray(labels) == 1
    if not positive.any():
        return float(scores.max()) if len(scores) else 0.5
    ranking = Ranking.of(scores, labels, weights)
    values, best = ranking.scores, int(np.argmax(ranking.cuts.f1))
    lowest_flagged = values[best]
    just_below = np.nextafter(lowest_flagged, -np.inf)
    if best + 1 == len(values):
        return float(just_below)
    # Between neighbouring floats the midpoint can round up onto the score that must stay flagged.
    return float(min((lowest_flagged + values[best + 1]) / 2, just_below))
