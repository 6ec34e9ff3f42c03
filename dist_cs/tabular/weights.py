"""Sample weights. They say how much a row matters, and not how often it was seen.

Copies of a row would score each other wherever a row is held out, and so make the probabilities far too sure.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.data.task import TrainingSet
from dist_cs.errors import InputError
from dist_cs.read.subsets import TRAIN, VALID
from dist_cs.tabular.rows import Floats

_LEAST = 1e-12  # of the largest weight. Sums would lose a smaller one, so it counts as 0.


def checked_weights(sample_weight: Any, table: Table) -> Floats:
    """Return a weight for each row of the table, or refuse them. A sample is given those of all the rows."""
    rows = int(table.counts()[0].sum())
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight is not all numbers ({error}). Give a number for each row.") from None
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight has the shape {weights.shape}, but there are {rows:,} rows. Give one weight for each."
        )
    if len(wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise InputError(
            f"sample_weight is {weights[wrong[0]]:g} at position {wrong[0]:,}. Give a finite number, 0 or more."
        )
    weights = np.where(weights > _LEAST * weights.max(), weights, 0.0)[table.places()]
    for label, name in enumerate(table.classes or (0, 1)):
        if (own := table.labels == label).any() and not weights[own].any():
            raise InputError(f"sample_weight is zero for every row of class {name!r}. Fitting needs both classes.")
    return weights


def without_weightless_labels(table: Table, weights: Floats) -> Table:
    """Return the table to draw the split from, which is then the one that deleting those rows would give."""
    return replace(table, labels=np.where(weights > 0, table.labels, np.int8(-1)))


def weighted_rows(training: TrainingSet[Table], weights: Floats, seed: int) -> tuple[Table, NDArray[np.int8], Floats]:
    """Return the rows that have a weight, their subsets, and weights that average 1 over those that are learnt."""
    kept = weights > 0
    rows, weights = training.rows.among(kept), weights[kept] / weights.max()
    subsets = resolve_split(replace(rows, split=training.subsets[kept]), seed)  # refuses a subset that has lost a class
    return rows, subsets, weights / weights[np.isin(subsets, (TRAIN, VALID))].mean()
