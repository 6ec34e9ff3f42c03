"""Pseudo-negatives: under --positives-only, unconfirmed rows train as the other class, though they get no label."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.read.hashing import text_hashes, uniform
from dist_cs.read.subsets import LATER, NONE, TEST, TRAIN, VALID

Rows = TypeVar("Rows", bound=Table)

MOST = 200_000  # unconfirmed rows that train and validate
PER_CASE = 20  # or this many for each confirmed one, if that is more


def with_pseudo_negatives(table: Rows, split: NDArray[np.int8] | None) -> Rows:
    """Return a table under this split, in which every row that could have been confirmed has a label."""
    if split is not None and not (table.labels[split == VALID] == 1).any():
        split = np.where(split == VALID, np.int8(TRAIN), split)  # the valid rows are then drawn from both subsets
    return replace(table, labels=np.where(table.askable, np.maximum(table.labels, 0), table.labels), split=split)


def completed_split(table: Table, seed: int) -> NDArray[np.int8] | None:
    """Return the given split. If it trains on labelled rows alone, the others join its subsets in the same shares."""
    split, labelled = table.split, table.labels >= 0
    if split is None or (split[~labelled] == TRAIN).any():
        return split
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(~labelled & (split == NONE) & table.askable))
    lacking = [subset for subset in (TRAIN, VALID, TEST) if not (split[~labelled] == subset).any()]
    subsets = np.sort(split[(table.labels == 1) & np.isin(split, lacking)])
    split = split.copy()
    if len(subsets) and len(rows):
        split[rows] = subsets[np.arange(len(rows)) * len(subsets) // len(rows)]
    return split


def thinned(labels: NDArray[np.int8], subsets: NDArray[np.int8], seed: int) -> tuple[NDArray[np.int8], float]:
    """Sample the pseudo-negatives that train and validate. Return the new subsets, and the share that was kept."""
    learnt = np.isin(subsets, (TRAIN, VALID))
    others = int(np.count_nonzero(learnt & (labels == 0)))
    most = max(MOST, PER_CASE * int(np.count_nonzero(learnt & (labels == 1))))
    if others <= most:
        return subsets, 1.0
    rng, subsets, kept = np.random.default_rng([seed, MOST]), subsets.copy(), most / others
    for subset in (TRAIN, VALID):
        rows = rng.permutation(np.flatnonzero((subsets == subset) & (labels == 0)))
        subsets[rows[max(1, round(kept * len(rows))) :]] = NONE
    return subsets, kept


def sampled_rows(table: Table, share: float, seed: int, by_id: bool) -> NDArray[np.bool_]:
    """Mark a share of the rows, drawn by their ids or else by their places in the table."""
    if by_id:
        return uniform(text_hashes(table.ids), seed, MOST) < share
    return np.random.default_rng([seed, MOST]).random(len(table)) < share


def shown_pseudo_negatives(
    table: Table, split: NDArray[np.int8] | None, trained: NDArray[np.bool_], sampled: NDArray[np.bool_], strange: bool
) -> NDArray[np.bool_]:
    """Return the unlabelled rows that a model reads as the other class, so that its inputs look as in the fit.

    They are those that `trained` it, and the `sampled` ones of the rows that are new to it. The data is `strange`
    if none of its rows trained the model.
    """
    if split is None:
        new = np.ones(len(table), bool)
    elif table.split is None:
        new = split == LATER
    else:
        new = (split == TRAIN) & strange
    return (table.labels < 0) & table.askable & (trained | (new & sampled))
