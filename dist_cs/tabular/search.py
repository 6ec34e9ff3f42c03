"""Train a method at every point of its grid, and keep the one that costs least on the validation rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from dist_cs.decision.costs import Cost
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.scorers import RowScorer

Point = dict[str, float]


def grid_of(**axes: Sequence[float]) -> list[Point]:
    """Every combination, with the last axis turning fastest."""
    return [dict(zip(axes, map(float, values), strict=True)) for values in product(*axes.values())]


class Learner(ABC):
    """One method on one split. Building it does the work that all grid points and all costs share."""

    rows: Rows
    grid: list[Point]

    def training_cost(self, cost: Cost) -> Cost:
        """The part of an interval that training depends on. Intervals that agree in it share their fits."""
        return Cost(cost.high, cost.high)

    @abstractmethod
    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        """The scorer, which flags above zero, and its margins on the validation entries."""


@dataclass(frozen=True)
class Trial:
    point: Point
    scorer: RowScorer
    valid_margins: Floats
    misses: float
    false_alarms: float

    def cost(self, miss: float) -> float:
        return miss * self.misses + self.false_alarms


def run_trial(learner: Learner, job: tuple[Point, Cost]) -> Trial:
    scorer, margins = learner.train(*job)
    return Trial(job[0], scorer, margins, *learner.rows.valid.errors(margins > 0))


def cheapest(trials: Sequence[Trial], cost: Cost) -> Trial:
    """The trial with the least validation cost at C_mean; of equals, the first in the grid."""
    return min(trials, key=lambda trial: trial.cost(cost.mean))


def best_for_each(learner: Learner, costs: Sequence[Cost]) -> list[Trial]:
    """The chosen trial for each interval, training once for each distinct training cost."""
    trials: dict[Cost, list[Trial]] = {learner.training_cost(cost): [] for cost in costs}
    for point in learner.grid:  # outermost, so that a learner can keep what belongs to the point
        for trained_at, found in trials.items():
            found.append(run_trial(learner, (point, trained_at)))
    return [cheapest(trials[learner.training_cost(cost)], cost) for cost in costs]
