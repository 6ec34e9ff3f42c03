"""How the user wants to decide. None of it is learnt, so all of it can change with no refit."""

import math
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real

import numpy as np
import pyarrow as pa

from dist_cs.data.table import Table
from dist_cs.decision.costs import Cost
from dist_cs.errors import InputError
from dist_cs.read.columns import is_text
from dist_cs.read.names import match


@dataclass(frozen=True, kw_only=True)
class Policy:
    cost: Cost | None = None
    threshold: float | None = None
    budget: int | None = None
    cost_column: str | None = None
    base_rate: float | None = None
    review_cost: float | None = None  # with it, every cost is money

    def __post_init__(self) -> None:
        if self.threshold is not None and not (_is(self.threshold, Real) and 0 <= self.threshold <= 1):
            raise InputError(f"The threshold {self.threshold!r} is not a probability. Give a number from 0 to 1.")
        if self.budget is not None and not (_is(self.budget, Integral) and self.budget >= 1):
            raise InputError(f"The budget {self.budget!r} is not a number of rows. Give a whole number, 1 or more.")
        if self.budget is not None and self.threshold is not None:
            raise InputError("A threshold and a budget each settle which rows are flagged. Give only one of them.")
        if self.base_rate is not None and not (_is(self.base_rate, Real) and 0 < self.base_rate < 1):
            raise InputError(
                f"The base rate {self.base_rate!r} is not a share between 0 and 1. "
                "If 2% of the population is costly, give 0.02."
            )
        if self.cost_column is not None and not isinstance(self.cost_column, str):
            raise InputError(f"cost_column takes the name of a column, not a {type(self.cost_column).__name__}.")
        if self.review_cost is not None and not (_is(self.review_cost, Real) and 0 < self.review_cost < math.inf):
            raise InputError(f"--review-cost {self.review_cost!r} is not a sum of money. Give a number above 0.")

    @property
    def unit(self) -> float:
        """What a false alarm costs."""
        return 1.0 if self.review_cost is None else float(self.review_cost)

    @property
    def miss(self) -> float | None:
        """What a miss costs, for a row that has no cost of its own."""
        return None if self.cost is None else self.cost.mean

    def row_costs(self, table: Table) -> tuple[np.ndarray, np.ndarray] | None:
        """Each row's lowest and highest cost of a miss: its entry in the cost column, or else the common cost."""
        if self.cost_column is None:
            if self.cost is None:
                return None
            return np.full(len(table), self.cost.low), np.full(len(table), self.cost.high)
        own = _own_costs(table, self.cost_column)
        blank = np.isnan(own)
        if self.cost is not None:
            return np.where(blank, self.cost.low, own), np.where(blank, self.cost.high, own)
        if blank.any():
            raise InputError(
                f'The cost column "{self.cost_column}" is blank in {blank.sum():,} of {len(table):,} rows, first at '
                f"id {table.ids[int(blank.argmax())]}. Fill them in, or add --cost to stand in for the blanks."
            )
        return own, own


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _own_costs(table: Table, name: str) -> np.ndarray:
    columns = dict(zip(table.features.column_names, table.features.columns, strict=True)) | table.aside
    names = list(columns)
    if (found := match(name, names)) is None:
        near = get_close_matches(name, names, n=1)
        hint = f'Did you mean "{near[0]}"?' if near else "Name a column of numbers that is not the id or the label."
        raise InputError(f'There is no cost column "{name}" among the features. {hint}')
    if found in table.dates:
        raise InputError(f'The cost column "{name}" holds dates. Name a column of costs.')
    column = columns[found]
    if is_text(column):
        raise InputError(f'The cost column "{name}" holds text. Give plain numbers, without units or currency signs.')
    costs: np.ndarray = column.cast(pa.float64(), safe=False).to_numpy()
    wrong = (costs < 0) | np.isinf(costs)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f'The cost column "{name}" holds {costs[row]:g} at id {table.ids[row]}. '
            "A cost says how bad it is to miss that row: give a finite number, 0 or more."
        )
    return costs
