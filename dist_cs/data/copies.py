"""Find costly rows whose copies lie in other subsets of the split, where they make a model's memory look like skill."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID

MANY = 0.2  # the share of the costly rows that must have such copies, beyond what chance explains
FEWEST = 5  # different rows with copies


def copied_rows(columns: Sequence[pa.ChunkedArray], labels: NDArray[np.int8], split: NDArray[np.int8]) -> list[int]:
    """Return the costly train and valid rows with a copy in another subset, or none if they are too few to matter.

    Equal rows of both classes are no copies, and neither are those that a few coarse columns make equal by chance.
    No test label is looked at.
    """
    known = np.where((split == TRAIN) | (split == VALID), labels, -1)
    costly = np.flatnonzero(known == 1)
    rows = np.flatnonzero(split != NONE)
    groups = np.zeros(len(rows), np.int64)
    for column in columns:
        values = _codes(column.take(rows))
        groups = _codes(pa.chunked_array([groups * (values.max() + 1) + values]))
        kept = (np.bincount(groups) > 1) & _any(groups, known[rows] == 1)
        rows, groups = rows[kept[groups]], groups[kept[groups]]
        if np.count_nonzero(kept) < FEWEST:
            return []
    subsets = np.count_nonzero([_any(groups, split[rows] == subset) for subset in (TRAIN, VALID, TEST)], axis=0)
    leaking = (subsets > 1) & ~_any(groups, known[rows] == 0)
    copied = rows[leaking[groups] & (known[rows] == 1)]
    if np.count_nonzero(leaking) < FEWEST:
        return []
    unexplained = 1 - _chance_of_a_twin(columns, costly)[np.searchsorted(costly, copied)]
    return copied.tolist() if unexplained.sum() >= MANY * len(costly) else []


def _chance_of_a_twin(columns: Sequence[pa.ChunkedArray], rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return each row's chance of having an equal among these rows, were the columns independent."""
    log_shares = np.zeros(len(rows))
    for column in columns:
        values = _codes(column.take(rows))
        log_shares += np.log(np.bincount(values)[values] / len(rows))
    return -np.expm1(-len(rows) * np.exp(log_shares))


def _codes(column: pa.ChunkedArray) -> NDArray[np.int64]:
    return pc.index_in(column, column.unique()).to_numpy().astype(np.int64)


def _any(groups: NDArray[np.int64], marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return for each group whether it has a marked row."""
    return np.bincount(groups, marked) > 0
