"""The figures of some labelled rows, and how far they could move with another sample of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_cs.metrics import Confusion, Ranking, defined, row_costs

RESAMPLES = 1_000
FEWEST_RESAMPLES = 200  # for so many rows that the intervals are narrow anyway
LEVEL = 0.95
_CELLS = 2_000_000  # rows times resamples, beyond which the resamples are thinned
_BATCH = 100_000  # cells at a time, to stay in the cache


class Measured(NamedTuple):
    """One model's scores for some labelled rows."""

    probabilities: np.ndarray
    flags: np.ndarray
    labels: np.ndarray
    costs: np.ndarray | None
    unit: float = 1.0  # what a false alarm costs

    def taken(self, order: np.ndarray) -> "Measured":
        costs = None if self.costs is None else self.costs[order]
        return Measured(self.probabilities[order], self.flags[order], self.labels[order] == 1, costs, self.unit)


def figures(
    probabilities: np.ndarray,
    flags: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray | None,
    unit: float = 1.0,
    weights: np.ndarray | None = None,
) -> dict[str, float | None]:
    """Measure the rows as they are. `costs` holds the cost of missing each, and an undefined figure is None.

    If the rows are a sample, `weights` says how many each stands for.
    """
    mean_cost, times = np.array(np.nan), 1 if weights is None else weights
    if costs is not None and len(labels):
        mean_cost = np.average(row_costs(flags, labels, costs, unit), weights=weights)
    found = _named(Ranking.of(probabilities, labels, times), Confusion.of(flags, labels, times), mean_cost)
    return {name: defined(figure) for name, figure in found.items()}


def intervals(
    probabilities: np.ndarray,
    flags: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray | None,
    unit: float = 1.0,
    weights: np.ndarray | None = None,
) -> dict[str, list[float] | None]:
    """Take percentile intervals over resampled rows. The model is fixed, so the luck of training is not in them.

    The rows of a weighted sample are resampled as they are and weighed afterwards, so the luck of that sample is.
    """
    order = np.argsort(-probabilities, kind="stable")
    rows = Measured(probabilities, flags, labels, costs, unit).taken(order)
    if weights is not None:
        return _percentiles([weighted_figures(times * weights[order], *rows) for times in _resamples(len(order))])
    firsts = _alike(rows)
    shares, columns = np.diff(firsts, append=len(order)) / len(order), rows.taken(firsts)
    rng = np.random.default_rng(0)
    batches = (rng.multinomial(len(order), shares, size) for size in _batches(len(order), len(firsts)))
    return _percentiles([weighted_figures(times, *columns) for times in batches])


def paired_intervals(new: Measured, old: Measured, weights: np.ndarray | None = None) -> dict[str, list[float] | None]:
    """Take intervals for the new figures less the old. Each resample serves both, so the luck of the rows cancels."""
    orders = [np.argsort(-side.probabilities, kind="stable") for side in (new, old)]
    sides = [(order, side.taken(order)) for order, side in zip(orders, (new, old), strict=True)]
    batches = []
    for drawn in _resamples(len(new.labels)):
        times = drawn if weights is None else drawn * weights
        ours, theirs = (weighted_figures(times[:, order], *columns) for order, columns in sides)
        batches.append({name: ours[name] - theirs[name] for name in ours})
    return _percentiles(batches)


def _alike(rows: Measured) -> np.ndarray:
    """Return the first row of each run whose rows count alike in every figure. The rows come best first.

    Those are the innocent rows between two costly ones, if they have one flag. Where cases are rare, runs are few.
    """
    new_score = np.append(True, np.diff(rows.probabilities) != 0)
    tie = np.cumsum(new_score) - 1
    ties_with_case = np.bincount(tie, rows.labels)[tie] > 0
    apart = rows.labels | (new_score & ties_with_case)
    apart[1:] |= rows.labels[:-1] | (new_score[1:] & ties_with_case[:-1]) | (rows.flags[1:] != rows.flags[:-1])
    apart[0] = True
    return np.flatnonzero(apart)


def _batches(rows: int, cells: int) -> Iterator[int]:
    """Yield the sizes of the batches of resamples of these rows, each of which takes so many cells."""
    count, step = int(np.clip(_CELLS // rows, FEWEST_RESAMPLES, RESAMPLES)), max(1, _BATCH // cells)
    for start in range(0, count, step):
        yield min(step, count - start)


def _resamples(rows: int) -> Iterator[np.ndarray]:
    """Yield batches of resamples, each of which says how many times it holds each row."""
    rng = np.random.default_rng(0)
    for size in _batches(rows, rows):
        drawn = rng.integers(rows, size=(size, rows)) + rows * np.arange(size)[:, None]
        yield np.bincount(drawn.ravel(), minlength=size * rows).reshape(size, rows)


def _percentiles(batches: list[dict[str, np.ndarray]]) -> dict[str, list[float] | None]:
    result: dict[str, list[float] | None] = {}
    for name in batches[0]:
        values = np.concatenate([batch[name] for batch in batches])
        values = values[np.isfinite(values)]
        result[name] = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist() if len(values) else None
    return result


def weighted_figures(
    times: np.ndarray,
    probabilities: np.ndarray,
    flags: np.ndarray,
    costly: np.ndarray,
    costs: np.ndarray | None,
    unit: float = 1.0,
) -> dict[str, np.ndarray]:
    """Measure each resample, in which row j occurs `times[:, j]` times. The rows come best first."""
    starts = np.flatnonzero(np.append(True, np.diff(probabilities) != 0))  # of each run of equal scores
    by_score = (np.add.reduceat(np.where(kind, times, 0), starts, axis=1) for kind in (costly, ~costly))
    mean_cost = np.full(len(times), np.nan)
    if costs is not None:
        mean_cost = (times * row_costs(flags, costly, costs, unit)).sum(axis=1) / times.sum(axis=1)
    return _named(Ranking(probabilities[starts], *by_score), Confusion.of(flags, costly, times), mean_cost)


def _named(ranking: Ranking, confusion: Confusion, mean_cost: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "auroc": ranking.auroc,
        "auprc": ranking.auprc,
        "f1": confusion.f1,
        "precision": confusion.precision,
        "recall": confusion.recall,
        "mean_cost": mean_cost,
    }
