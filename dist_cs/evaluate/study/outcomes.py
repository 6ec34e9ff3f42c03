"""What a study found: the errors of every fit, and the costs, ratios and t-tests that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from dist_cs.decision.costs import Cost
from dist_cs.evaluate.study.entrants import preset_of
from dist_cs.tabular.rows import Floats, Ints

TEST_POINTS = (0.0, 0.25, 0.5, 0.75, 1.0)  # how far along its interval the true cost lies
LEVEL = 0.05


@dataclass(frozen=True)
class Outcomes:
    methods: tuple[str, ...]
    tables: tuple[str, ...]
    intervals: tuple[Cost, ...]
    errors: Ints  # by method, table, repeat and interval: the misses and the false alarms
    sizes: Ints  # by table: the costly test rows and the others, which are as many in every repeat

    @property
    def repeats(self) -> int:
        return int(self.errors.shape[2])

    @cached_property
    def true_costs(self) -> Floats:
        """The true cost of a miss is given by interval and test point."""
        return np.array([[cost.low + (cost.high - cost.low) * at for at in TEST_POINTS] for cost in self.intervals])

    @cached_property
    def constant(self) -> Floats:
        """This is what the better of flagging all and flagging none costs, by table, interval and test point."""
        costly, other = self.sizes.T[:, :, None, None]
        return np.minimum(costly * self.true_costs, other)

    def total(self, method: str) -> Floats:
        """Return the total cost by table, repeat, interval and test point."""
        errors = self.errors[self.methods.index(method)]
        return errors[..., :1] * self.true_costs + errors[..., 1:]

    def relative(self, method: str) -> Floats:
        """Return the total cost as a multiple of the better constant rule's."""
        return self.total(method) / self.constant[:, None]

    def mean_relative(self, method: str) -> Floats:
        """Divide the mean total cost by the better constant rule's, by table and repeat, and average over intervals.

        Totals are linear in the true cost, so their mean over the test points is their value at the middle one. The
        constant rule is thus chosen for the whole interval, where in `relative` it is told each true cost.
        """
        return np.asarray(self.relative(method)[..., len(TEST_POINTS) // 2].mean(axis=2))

    def standard_error(self, method: str) -> float | None:
        """Return the mean relative cost's standard error. It measures the luck of the splits, not of the tables."""
        means = self.mean_relative(method).mean(axis=0)
        return float(means.std(ddof=1) / np.sqrt(self.repeats)) if self.repeats > 1 else None

    def tally(self, method: str, other: str) -> Ints:
        """Count each test point's wins, ties and losses over tables and intervals, by a two-sided paired t-test."""
        saved = self.total(other) - self.total(method)
        mean = saved.mean(axis=1)
        margin = np.full(mean.shape, np.inf)  # one repeat shows nothing
        if self.repeats > 1:
            margin = stdtrit(self.repeats - 1, 1 - LEVEL / 2) * saved.std(axis=1, ddof=1) / np.sqrt(self.repeats)
        margin += 1e-9  # equal costs may differ by rounding
        verdicts = mean > margin, np.abs(mean) <= margin, mean < -margin
        return np.stack([verdict.sum(axis=(0, 1)) for verdict in verdicts], axis=1)

    def cells(self) -> pa.Table:
        """Make a row for each method, table, repeat, interval and test point."""
        shape = (*self.errors.shape[:4], len(TEST_POINTS))
        method, table, repeat, interval, point = np.indices(shape).reshape(len(shape), -1)
        errors = self.errors[method, table, repeat, interval]
        total = np.stack([self.total(name) for name in self.methods]).ravel()
        return pa.table(
            {
                "method": pa.array(self.methods).take(method),
                "preset": pa.array(map(preset_of, self.methods)).take(method),
                "table": pa.array(self.tables).take(table),
                "repeat": repeat,
                "cost_low": self.true_costs[interval, 0],
                "cost_high": self.true_costs[interval, -1],
                "test_point": point + 1,
                "true_cost": self.true_costs[interval, point],
                "positives": self.sizes[table, 0],
                "negatives": self.sizes[table, 1],
                "misses": errors[:, 0],
                "false_alarms": errors[:, 1],
                "total_cost": total,
                "relative_cost": total / self.constant[table, interval, point],
            }
        )
