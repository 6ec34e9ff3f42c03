"""The rows by which a run is judged, and what its flags cost on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.decision.scores import labelled_in, miss_costs
from dist_cs.decision.weighting import evenly, weights_in
from dist_cs.metrics import row_costs
from dist_cs.report.record import Metrics, Mistakes, given_cost


@dataclass(frozen=True)
class Judged:
    """These are the labelled test rows if they hold both classes, or else the unknown rows at their probabilities."""

    measured: bool
    probabilities: np.ndarray
    flags: np.ndarray
    costly: np.ndarray  # 0 or 1 where measured
    costs: np.ndarray | None  # of missing each row
    unit: float  # what a false alarm costs
    weights: np.ndarray | None = None  # how many rows each stands for, if they are a sample

    @classmethod
    def of(cls, metrics: Metrics, scores: pa.Table) -> Self:
        test = metrics["splits"]["test"]
        if 0 < test["positives"] < test["n"] and not metrics["positives_only"]:
            return cls._of(metrics, labelled_in(scores, "test"), measured=True)
        return cls.expected(metrics, scores.filter(pc.invert(scores["known"])))

    @classmethod
    def expected(cls, metrics: Metrics, rows: pa.Table) -> Self:
        """Take these rows at their probabilities, whatever their labels."""
        return cls._of(metrics, rows, measured=False)

    @classmethod
    def _of(cls, metrics: Metrics, rows: pa.Table, *, measured: bool) -> Self:
        probabilities, cost = rows["probability"].to_numpy(), given_cost(metrics)
        costly = rows["label"].to_numpy().astype(np.float64) if measured else probabilities
        costs = miss_costs(rows, None if cost is None else sum(cost) / 2)
        unit = metrics["review_cost"] or 1.0
        return cls(measured, probabilities, rows["flag"].to_numpy(), costly, costs, unit, weights_in(rows))

    def __len__(self) -> int:
        return len(self.flags) if self.weights is None else round(self.weights.sum())

    def evened(self) -> Self:
        """Return rows that all count alike, for a chart of shares."""
        rows = evenly(self.weights, len(self.flags))
        own = {name: getattr(self, name)[rows] for name in ("probabilities", "flags", "costly")}
        return replace(self, **own, costs=None if self.costs is None else self.costs[rows], weights=None)

    def cost(self, flags: np.ndarray | bool, costs: np.ndarray | float) -> float:
        """Add up the false alarms and the cost of each miss."""
        return float(
            (row_costs(flags, self.costly, costs, self.unit) * (1 if self.weights is None else self.weights)).sum()
        )

    def saving(self) -> float:
        """Return how much less the flags cost than doing nothing."""
        assert self.costs is not None
        return self.cost(False, self.costs) - self.cost(self.flags, self.costs)

    def mistakes(self) -> Mistakes | None:
        if self.costs is None or not len(self):
            return None
        return {
            "measured": self.measured,
            "rows": len(self),
            "these_flags": self.cost(self.flags, self.costs),
            "flagging_none": self.cost(False, self.costs),
            "flagging_all": self.cost(True, self.costs),
        }
