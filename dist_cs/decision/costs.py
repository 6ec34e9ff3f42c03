"""What a miss costs, in false alarms or in money."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dist_cs.errors import InputError

MOST = 1e12


@dataclass(frozen=True)
class Cost:
    """An interval of costs. A cost that is known exactly has `low == high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        for end in (self.low, self.high):
            if not 0 < end <= MOST:
                raise InputError(
                    f"A cost must be a number above 0 and at most {MOST:g}, not {end:g}. "
                    "It says how many false alarms are as bad as one miss."
                )
        if self.low > self.high:
            raise InputError(
                f"The cost interval {self} is reversed. Put the lower end first: {self.high:g}:{self.low:g}."
            )

    @classmethod
    def parse(cls, value: "CostLike") -> "Cost":
        """From a number, a pair (low, high), or the text "C" or "LOW:HIGH"."""
        if isinstance(value, Cost):
            return value
        ends: Any = value.split(":") if isinstance(value, str) else value
        try:
            numbers = [float(end) for end in ends] if hasattr(ends, "__len__") else [float(ends)]
        except (TypeError, ValueError):
            numbers = []
        if len(numbers) not in (1, 2) or isinstance(value, bool):
            raise InputError(f"The cost {value!r} is neither a number, such as 5, nor an interval, such as 5:20.")
        return cls(numbers[0], numbers[-1])

    @property
    def mean(self) -> float:
        return self.low + (self.high - self.low) / 2

    def times(self, factor: float) -> "Cost":
        """Return this cost in another unit. It is rounded, so that the way back gives the same numbers."""
        return self if factor == 1 else Cost(float(f"{self.low * factor:.12g}"), float(f"{self.high * factor:.12g}"))

    def __str__(self) -> str:
        return f"{self.low:g}" if self.low == self.high else f"{self.low:g}:{self.high:g}"


CostLike = Cost | float | str | Sequence[float]


def optional_cost(value: CostLike | None) -> Cost | None:
    return None if value is None else Cost.parse(value)
