"""Under --positives-only, the rows that nobody confirmed stand in for the other class. They get no label by that."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.read.parts import LATER, NONE, TEST, TRAIN, VALID

Rows = TypeVar("Rows", bound=Table)

MOST = 200_000  # unconfirmed rows that train and validate
PER_CASE = 20  # or this many for each confirmed one, if that is more


def with_stand_ins(table: Rows, seed: int) -> Rows:
    """Return an ordinary labelled table, in which a row that had its chance to be confirmed is of the other class."""
    table, line = replace(table, layout=replace(table.layout, positives_only=False)), table.timeline
    if table.looks_ahead:  # the outcomes of each earlier moment do this already
        return table
    if table.timed and line is not None and line.verdicts is not None:
        line = replace(line, delay=line.delay or 0.0, unlabelled="innocent", positives_only=False)
        return replace(table, timeline=line, labels=line.final_labels(table.labels, table.split))
    split = _dealt(table, seed)
    if split is not None and not (table.labels[split == VALID] == 1).any():
        split = np.where(split == VALID, np.int8(TRAIN), split)  # the valid rows are then drawn from both parts
    return replace(table, labels=np.maximum(table.labels, 0), split=split)


def _dealt(table: Table, seed: int) -> NDArray[np.int8] | None:
    """Return the given split. If it trains on labelled rows alone, the others join its parts in the same shares."""
    split, labelled = table.split, table.labels >= 0
    if split is None or table.timed or (split[~labelled] == TRAIN).any():
        return split
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(~labelled & (split == NONE)))
    lacking = [part for part in (TRAIN, VALID, TEST) if not (split[~labelled] == part).any()]
    parts = np.sort(split[(table.labels == 1) & np.isin(split, lacking)])
    split = split.copy()
    if len(parts) and len(rows):
        split[rows] = parts[np.arange(len(rows)) * len(parts) // len(rows)]
    return split


def thinned(labels: NDArray[np.int8], parts: NDArray[np.int8], seed: int) -> tuple[NDArray[np.int8], float]:
    """Return the parts with a random sample of the stand-ins that train and validate, and the share that it kept."""
    learnt = np.isin(parts, (TRAIN, VALID))
    others = int(np.count_nonzero(learnt & (labels == 0)))
    most = max(MOST, PER_CASE * int(np.count_nonzero(learnt & (labels == 1))))
    if others <= most:
        return parts, 1.0
    rng, parts, kept = np.random.default_rng([seed, MOST]), parts.copy(), most / others
    for part in (TRAIN, VALID):
        rows = rng.permutation(np.flatnonzero((parts == part) & (labels == 0)))
        parts[rows[max(1, round(kept * len(rows))) :]] = NONE
    return parts, kept


def shown_stand_ins(
    table: Table, split: NDArray[np.int8] | None, trained: NDArray[np.bool_], kept: float, seed: int
) -> NDArray[np.bool_]:
    """Return the unlabelled rows that a model reads as the other class, so that its inputs look as in the fit.

    They are those that `trained` it, and the share `kept` of the rows that are new to it.
    """
    if split is None:
        new = np.ones(len(table), bool)
    elif table.split is None:
        new = split == LATER
    else:
        new = (split == TRAIN) & ~trained.any()
    sampled = np.random.default_rng([seed, MOST]).random(len(table)) < kept
    return (table.labels < 0) & (trained | (new & sampled))
