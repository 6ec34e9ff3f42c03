"""Split timed rows by time: the earliest train, the next validate, and the latest test."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.read.clock import Times
from dist_cs.read.subsets import LATER, NAMES, NONE, TEST, TRAIN, VALID

TESTED = 0.2  # of the labelled rows whose delay has passed
VALIDATED = 0.25  # of those that remain
_ENOUGH = 5  # rows of a class, to get which the validation period reaches further back


def split_by_time(table: Table) -> tuple[NDArray[np.int8], float]:
    """Return each row's subset, and the moment at which the test period starts.

    A row trains or validates only if by that moment its delay had passed and its label was known.
    """
    line, times = table.line, table.times
    if table.split is None:
        tested = _latest(table)
    else:
        tested = table.split == TEST
        _refuse_against_time(table, table.split)
    start = float(times[tested].min()) if tested.any() else line.now
    labels = labels_to_learn(table, start)
    usable = _usable(table, labels, start) & ~tested
    split = np.where(tested, TEST, NONE).astype(np.int8)
    when = f"before {line.clock.words(start)}"
    if table.split is not None and _validates_on_the_latest(table.split, times):
        split[usable] = table.split[usable]
        for subset in (TRAIN, VALID):
            if len(np.unique(labels[split == subset])) < 2:
                raise InputError(
                    f"Of the split's {NAMES[subset]} rows, those whose label was known and whose delay had passed "
                    f"{when} do not hold both classes. Change the split, or shorten --label-delay."
                )
    else:
        what = f"the rows whose label was settled {when}"
        cut = validation_start(times[usable], labels[usable], what, table.weights_of(usable))
        split[usable] = np.where(times[usable] < cut, TRAIN, VALID)
    split[(split == NONE) & (table.labels >= 0)] = LATER  # such a label is only an input, and needs no review
    return split, start


def subsets_between(table: Table, valid_from: float, start: float, end: float) -> NDArray[np.int8]:
    """Return each row's subset under the moments that a split by time has settled. The fit's data ended at `end`."""
    tested = (table.times >= start) & table.line.mature(end) & (table.labels >= 0)
    if table.split is not None:
        tested = table.split == TEST
    usable = _usable(table, labels_to_learn(table, start), start)
    kinds = [tested, usable & (table.times < valid_from), usable]
    return np.select(kinds, [TEST, TRAIN, VALID], LATER).astype(np.int8)


def _usable(table: Table, labels: NDArray[np.int8], start: float) -> NDArray[np.bool_]:
    """Mark the rows that may train or validate, given their `labels_to_learn`."""
    usable = (table.line.mature(start) | _due_at(table, start)) & (labels >= 0)
    return usable if table.split is None else usable & np.isin(table.split, (TRAIN, VALID))


def _time_at(times: Times, weights: Times | None, place: Callable[[float], int]) -> float:
    """Return the time at some place in order of time, which `place` gives for the number of rows."""
    if weights is None:
        return float(np.sort(times)[min(place(len(times)), len(times) - 1)])
    order = np.argsort(times, kind="stable")
    counts = np.cumsum(weights[order])
    return float(times[order[min(int(counts.searchsorted(place(counts[-1]), "right")), len(times) - 1)]])


def _validates_on_the_latest(split: NDArray[np.int8], times: Times) -> bool:
    """Say whether a given split has valid rows, and none of them is earlier than a train row."""
    valid = split == VALID
    return bool(valid.any() and times[valid].min() >= times[split == TRAIN].max(initial=-np.inf))


def labels_to_learn(table: Table, start: float) -> NDArray[np.int8]:
    """Return the labels from before the test period, and those whose delay ends just as it starts."""
    labels, due = table.labels_as_of(start), _due_at(table, start)
    return np.where(due, table.labels_as_of(np.nextafter(start, np.inf)), labels) if due.any() else labels


def _due_at(table: Table, start: float) -> NDArray[np.bool_]:
    """Mark the rows whose label is about the time up to this very moment, as last month's question is."""
    return (table.times < start) & (table.times + (table.line.delay or 0.0) == start) & (start < table.now)


def validation_start(times: Times, labels: NDArray[np.int8], what: str, weights: Times | None = None) -> float:
    """Return the time from which rows validate: the last quarter, moved until both subsets hold both classes."""
    classes = [np.sort(times[labels == label]) for label in (0, 1)]
    if all(len(own) and own[0] < own[-1] for own in classes):
        earliest = max(own[own.searchsorted(own[0], "right")] for own in classes)
        wanted = min(own[-max(1, min(_ENOUGH, len(own) // 4))] for own in classes)
        if earliest <= min(own[-1] for own in classes):
            usual = _time_at(times, weights, lambda rows: int((1 - VALIDATED) * rows))
            return float(max(min(usual, wanted), earliest))
    raise InputError(
        f"Among {what} there are {len(classes[1]):,} of the costly class and {len(classes[0]):,} of the other, which "
        "cannot be divided into an earlier period to train on and a later one to validate on, each with both classes. "
        "Give more history or more labels, a later --as-of, or a shorter --label-delay or --horizon. If only the "
        "costly rows are labelled, --label-delay says after how long the rest count as the other class."
    )


def _latest(table: Table) -> NDArray[np.bool_]:
    """Return the test rows: the latest of the labelled rows whose delay has passed. Equal times stay together."""
    mature = table.line.mature(table.line.now) & (table.labels >= 0)
    if table.no_test or not mature.any():
        return np.zeros(len(table), bool)
    start = _time_at(table.times[mature], table.weights_of(mature), lambda rows: round((1 - TESTED) * rows))
    latest = mature & (table.times >= start)
    return latest if table.earlier_subsets is None else latest & ~np.isin(table.earlier_subsets, (TRAIN, VALID))


def _refuse_against_time(table: Table, split: NDArray[np.int8]) -> None:
    learnt, tested = np.flatnonzero(np.isin(split, (TRAIN, VALID))), np.flatnonzero(split == TEST)
    if len(learnt) and len(tested):
        last, first = learnt[table.times[learnt].argmax()], tested[table.times[tested].argmin()]
        if table.times[last] > table.times[first]:
            words = table.line.clock.words
            raise InputError(
                f"The split runs against time: the {NAMES[split[last]]} row {table.ids[last]} is of "
                f"{words(table.times[last])}, and the test row {table.ids[first]} of {words(table.times[first])}. "
                "Every test row must come after the others. Leave out the split to get one by time."
            )
