"""The fixed-point loop, shared by states and adjoints. It knows nothing of graphs or workers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")


class Status(Enum):
    CONVERGED = "converged"
    CAPPED = "stopped at the sweep limit"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Solve:
    status: Status
    residuals: list[float]
    """After each sweep."""
    needed: int
    """The first sweep that met the tolerance, which queueing ahead may have passed."""

    @property
    def sweeps(self) -> int:
        return len(self.residuals)


def iterate(
    sweep: Callable[[], T],
    norms: Callable[[T], tuple[float, float]],
    *,
    tol: float,
    max_sweeps: int,
    ahead: int = 1,
    one_follows: bool = False,
) -> Solve:
    """Sweep until |change| <= tol * |state|.

    `sweep` queues a sweep and `norms` waits for its two norms. The first `ahead` sweeps are queued without waiting,
    and all of them run, so where the loop stops never depends on timing. If `one_follows`, the caller does a last
    sweep itself, and the loop stops when that one should meet the tolerance, at the rate of the one before it.
    """
    residuals: list[float] = []
    while True:
        queued = [sweep() for _ in range(1 if residuals else max(1, min(ahead, max_sweeps)))]
        residuals += [_relative(*norms(ticket)) for ticket in queued]
        if math.isnan(residuals[-1]):
            return Solve(Status.DIVERGED, residuals, len(residuals))
        judged = _foreseen(residuals) if one_follows else residuals
        if judged[-1] <= tol:
            return Solve(Status.CONVERGED, residuals, 1 + sum(residual > tol for residual in judged))
        if len(residuals) >= max_sweeps:
            return Solve(Status.CAPPED, residuals, len(residuals))


def _foreseen(residuals: list[float]) -> list[float]:
    """Return what each residual promises of the next."""
    return [now * now / before if now < before else now for before, now in pairwise([1.0, *residuals])]


def _relative(change: float, size: float) -> float:
    if not math.isfinite(change + size):
        return math.nan
    return change / size if size else float(change > 0)
