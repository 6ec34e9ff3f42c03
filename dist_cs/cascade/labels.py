"""The labels as the workers hold them: which are inputs, which are learnt, and in which fold each row is.

The driver marks the rows that it holds. On a prepared folder, the workers first mark all theirs by the same functions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dist_cs.cascade.folds import NO_FOLD, FoldAssignment, Known, hashed_folds
from dist_cs.data.periods import labels_to_learn
from dist_cs.data.saved_split import MatchedSplit, SavedSplit
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.table import Table
from dist_cs.data.unconfirmed import sampled_rows, shown_pseudo_negatives
from dist_cs.engine.group import Group
from dist_cs.engine.worker import PartitionWorker
from dist_cs.read.subsets import LATER, NONE, TRAIN, VALID

Array = NDArray[Any]

MARKS = "marks"
"""The workers' table, with a row for each node and the columns below."""

SHOWN, FOLD, TRAINED_IN, SUBSET, TARGET = range(5)
"""The label that is an input, or -1; the fold with which it is hidden; the fold of the trees that did not see the row;
and in a fit, whether it trains or validates, and on which label."""

HASHES = "hashes"
"""In a fit, the workers' table of the hashes by which rows are drawn."""

_BLANK = np.array([-1, NO_FOLD, NO_FOLD, NONE, -1], np.int8)

Marking = Callable[[Table], Array]
"""Gives a row of marks for each row of a table. A row's marks must depend on that row alone."""


def marks_of(rows: int, known: Known, trained_in: Array) -> Array:
    marks = np.tile(_BLANK, (rows, 1))
    marks[known.nodes, SHOWN], marks[known.nodes, FOLD], marks[:, TRAINED_IN] = known.targets, known.folds, trained_in
    return marks


def known_in(marks: Array) -> Known:
    nodes = np.flatnonzero(marks[:, SHOWN] >= 0)
    return Known(nodes, marks[nodes, SHOWN].astype(np.float64), marks[nodes, FOLD])


def with_targets(marks: Array, subsets: Array, labels: Array) -> Array:
    """Note which rows train and which validate, and their labels. No other label reaches a fit's workers."""
    learnt = np.isin(subsets, (TRAIN, VALID))
    marks[learnt, SUBSET], marks[learnt, TARGET] = subsets[learnt], labels[learnt]
    return marks


def blank_marks(worker: PartitionWorker) -> None:
    worker.table(MARKS, len(_BLANK), np.int8)[:] = _BLANK


def put_marks(group: Group, nodes: Array, marks: Array) -> None:
    chosen = group.select(nodes)
    group.submit(_put, chosen.rows, chosen.split(marks))


def _put(worker: PartitionWorker, rows: Array, marks: Array) -> None:
    worker.tables[MARKS][rows] = marks


@dataclass(frozen=True)
class FitMarking:
    """Marks the rows that a fit's sample leaves out."""

    rule: SplitRule
    by_folds: bool

    def __call__(self, table: Table) -> Array:
        subsets, moments = self.rule.subsets_of(table), self.rule.moments
        labels = table.labels if moments is None else labels_to_learn(table, moments[1])
        inputs = subsets == TRAIN if self.rule.learns or table.timed else labels >= 0
        nodes, trained_in = np.flatnonzero(inputs), np.full(len(table), NO_FOLD, np.int8)
        if self.by_folds:
            trained_in[nodes] = hashed_folds(table.ids.take(nodes))
        marks = marks_of(
            len(table), Known(nodes, labels[nodes], trained_in[nodes]), np.where(subsets == TRAIN, trained_in, NO_FOLD)
        )
        return with_targets(marks, subsets, labels)


@dataclass(frozen=True)
class ModelMarking:
    """Marks rows as a fitted model reads them."""

    saved: SavedSplit | None
    folds: FoldAssignment
    hiding: bool
    """Whether labels are inputs, and so are hidden by fold."""
    kept: float | None
    """Under --positives-only, the share of the unconfirmed rows that is shown, once any case is."""
    seed: int
    strange: bool = False
    """Whether no row of the data trained the model."""
    drawn_by_id: bool = True

    def __call__(self, table: Table) -> Array:
        return self.of(table, MatchedSplit(table.ids, table.split) if self.saved is None else self.saved.match(table))

    def of(self, table: Table, matched: MatchedSplit) -> Array:
        inputs, trained_in = shown_labels(table, matched), self.trained_in(table, matched)
        if self.kept is not None:
            sampled = sampled_rows(table, self.kept, self.seed, self.drawn_by_id)
            inputs |= shown_pseudo_negatives(table, matched.split, trained_in != NO_FOLD, sampled, self.strange)
        return marks_of(
            len(table), self.folds.known(table, np.flatnonzero(inputs), trained_in, hiding=self.hiding), trained_in
        )

    def trained_in(self, table: Table, matched: MatchedSplit) -> Array:
        if matched.ids is None:
            return np.full(len(table), NO_FOLD, np.int8)
        folds, saved = self.folds.folds_of(matched.ids), self.saved
        if saved is not None and saved.rule is not None and len(self.folds.folds):
            unlisted = np.flatnonzero((folds == NO_FOLD) & (saved.subsets_of(table) == TRAIN))
            folds[unlisted] = hashed_folds(table.ids.take(unlisted))
        return folds


def shown_labels(table: Table, matched: MatchedSplit) -> NDArray[np.bool_]:
    """Mark the rows whose labels may be inputs. Labels that have times are inputs by those, as derived columns."""
    if table.task.by_time:
        return np.zeros(len(table), bool)
    return (table.labels >= 0) & (True if matched.split is None else np.isin(matched.split, (TRAIN, LATER)))
