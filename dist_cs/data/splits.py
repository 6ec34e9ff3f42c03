"""Which rows train, which validate and which only report."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.read.subsets import NAMES, NONE, TEST, TRAIN, VALID

HELD_OUT = 0.2  # of the labelled rows, for validation and again for test
CARVED = 0.25  # of a given training subset that comes without validation rows
FEWEST = 3  # labelled rows of each class: one for each subset
FOLDS = 5


def resolve_split(table: Table, seed: int) -> NDArray[np.int8]:
    """Give each row its subset: the table's own split, or a seeded stratified 60/20/20 of the labelled rows.

    Every train and valid row of the result is labelled, and both subsets hold both classes. A given split's test
    labels are never looked at.
    """
    rng = np.random.default_rng(seed)
    if table.split is None:
        return _draw(table, rng)
    split = table.split.copy()
    split[(table.labels < 0) & (split != TEST)] = NONE
    if not (split == VALID).any():
        for label in (0, 1):
            rows = np.flatnonzero((split == TRAIN) & (table.labels == label))
            if len(rows) < 2:
                raise InputError(
                    f"The split has no valid rows, and its train rows hold {len(rows)} of {_class(table, label)}: "
                    "too few to set some aside. Put at least 2 of each class in train."
                )
            split[rng.permutation(rows)[: max(1, round(CARVED * len(rows)))]] = VALID
    for subset in (TRAIN, VALID):
        for label in (0, 1):
            if not (table.labels[split == subset] == label).any():
                raise InputError(
                    f"The split's {NAMES[subset]} rows hold none of {_class(table, label)}. Both train and valid need "
                    "both classes: change the split, or leave out --splits to get a stratified one."
                )
    return split


def assign_folds(labels: np.ndarray, seed: int) -> NDArray[np.int8]:
    """Return a fold for each label, with both classes spread evenly."""
    shuffled = np.random.default_rng([seed, FOLDS]).permutation(len(labels))
    folds = np.empty(len(labels), np.int8)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    return folds


def _draw(table: Table, rng: np.random.Generator) -> NDArray[np.int8]:
    if not (table.labels >= 0).any():
        raise InputError("No row has a label. Name the label column with --label, or give a file with --labels.")
    split = np.full(len(table), NONE, np.int8)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(table.labels == label))
        if len(rows) < FEWEST:
            raise InputError(
                f"Too few labelled rows: {len(rows)} of {_class(table, label)}. Training, validation and test need "
                f"at least {FEWEST} of each class between them, so label more rows."
            )
        held = max(1, round(HELD_OUT * len(rows)))
        if table.no_test:
            split[rows] = TRAIN
            split[rows[:held]] = VALID
            continue
        if table.earlier_subsets is not None:
            tested = _new_to_both(rows, table.earlier_subsets, held)
            others = rows[~np.isin(rows, tested)]
            split[tested], split[others[:held]], split[others[held:]] = TEST, VALID, TRAIN
            continue
        split[rows[:held]] = VALID
        split[rows[held : 2 * held]] = TEST
        split[rows[2 * held :]] = TRAIN
    return split


def _new_to_both(rows: NDArray[np.intp], earlier: NDArray[np.int8], held: int) -> NDArray[np.intp]:
    """Choose test rows of one class: those that tested an earlier fit, and a share of those labelled since."""
    again = rows[earlier[rows] == TEST]
    fresh = rows[~np.isin(earlier[rows], (TRAIN, VALID, TEST))]
    count = round(HELD_OUT * len(fresh))
    if not len(again):  # half of the new labels then test, as nothing else can
        count = min(held, (len(fresh) + 1) // 2)
    return np.append(again, fresh[:count])[: len(rows) - held - 1]


def _class(table: Table, label: int) -> str:
    return f'class "{table.classes[label] if table.classes else label}"'
