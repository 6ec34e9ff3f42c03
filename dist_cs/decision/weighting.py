"""Weighted samples of scored rows, from which figures are taken where the rows are too many to gather.

This is priority sampling. A row's priority is its importance over a uniform draw, and the rows of the highest
priorities are kept. So the samples of any division of the rows merge into the same one, and sums over it are unbiased.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from dist_cs.read.hashing import uniform

WEIGHT = "weight"
"""The column of a sample that says how many rows each stands for."""

MOST = 100_000  # rows of one sample
_LEAST_IMPORTANCE = 0.01  # of a row that is plainly innocent, where a costly row has 1
_MOST_EVENED = 500_000
_DRAW = 3  # keeps these draws apart from the others that use a row's number


def entered(rows: pa.Table, numbers: np.ndarray, costly: np.ndarray, probabilities: np.ndarray) -> pa.Table:
    """Return rows as candidates for a sample. `numbers` tell them apart, and are the order of the result."""
    importance = np.where(costly, 1.0, np.maximum(probabilities, _LEAST_IMPORTANCE))
    priority = importance / (1 - uniform(numbers.astype(np.uint64), _DRAW))
    for name, values in (("number", numbers), ("importance", importance), ("priority", priority)):
        rows = rows.append_column(name, [values])
    return rows


def merged(candidates: Iterable[pa.Table]) -> pa.Table:
    """Return those of the candidates that could still be in the sample, and the best one that could not."""
    rows = pa.concat_tables(candidates, promote_options="default")  # a block with no rows has no segments
    if len(rows) <= MOST + 1:
        return rows
    return rows.take(np.argpartition(-rows["priority"].to_numpy(), MOST)[: MOST + 1]).combine_chunks()


def drawn(candidates: Iterable[pa.Table]) -> pa.Table:
    """Return the sample, with its weights. If the candidates are few it holds them all, each with the weight 1."""
    rows = merged(candidates).sort_by("number")
    priority = rows["priority"].to_numpy()
    bar = priority.min() if len(rows) > MOST else 0.0
    rows = rows.append_column(WEIGHT, [np.maximum(bar / rows["importance"].to_numpy(), 1.0)])
    return rows.filter(priority > bar).drop_columns(["number", "importance", "priority"])


def weights_in(scores: pa.Table) -> np.ndarray | None:
    """Return how many rows each stands for, or None if each stands for itself alone."""
    if WEIGHT not in scores.column_names or ((weights := scores[WEIGHT].to_numpy()) == 1).all():
        return None
    return np.asarray(weights)


def with_weights(scores: pa.Table, weights: np.ndarray | None) -> pa.Table:
    return scores if weights is None else scores.append_column(WEIGHT, [weights])


def evenly(weights: np.ndarray | None, rows: int) -> np.ndarray:
    """Return places among so many rows that all count alike. A heavy row repeats, and a light one may be left out."""
    if weights is None:
        return np.arange(rows)
    totals = np.cumsum(weights)
    count = min(round(totals[-1]), _MOST_EVENED)
    return totals.searchsorted((np.arange(count) + 0.5) * totals[-1] / max(count, 1))
