"""When each row happened, and when each label became known."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dist_cs.read.clock import Clock, Times
from dist_cs.read.subsets import TEST


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Labels in the order in which they became known. A row may have several, of which the latest holds."""

    rows: NDArray[np.int64]
    times: Times
    codes: NDArray[np.int8]  # 1 costly, 0 other

    @classmethod
    def of(cls, rows: NDArray[np.integer], times: Times, codes: NDArray[np.int8]) -> Verdicts:
        order = np.lexsort((rows, times))
        return cls(rows[order].astype(np.int64), times[order], codes[order].astype(np.int8))

    @classmethod
    def after_delay(cls, times: Times, labels: NDArray[np.int8], delay: float) -> Verdicts:
        """Return those of rows whose labels have no date, and so are known once the delay has passed."""
        rows = np.flatnonzero(labels >= 0)
        return cls.of(rows, times[rows] + delay, labels[rows])

    def before(self, moment: float) -> Verdicts:
        count = self.times.searchsorted(moment)
        return Verdicts(self.rows[:count], self.times[:count], self.codes[:count])

    def among(self, kept: NDArray[np.bool_]) -> Verdicts:
        """Return those about the kept rows, under the numbers that the rows have once the others are gone."""
        mine = kept[self.rows]
        return Verdicts((np.cumsum(kept) - 1)[self.rows[mine]], self.times[mine], self.codes[mine])

    def reordered(self, order: NDArray[np.intp]) -> Verdicts:
        """Return these under the numbers that the rows have once they are put in this order."""
        return Verdicts.of(np.argsort(order)[self.rows], self.times, self.codes)

    def latest(self, count: int) -> tuple[NDArray[np.int8], Times]:
        """Return the label of each of `count` rows and when it became known, or -1 and NaN."""
        last = np.full(count, -1)
        np.maximum.at(last, self.rows, np.arange(len(self.rows)))
        return np.append(self.codes, np.int8(-1))[last], np.append(self.times, np.nan)[last]


@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """The part that time plays in a table or a graph."""

    clock: Clock
    now: float  # the data holds what was known before this moment
    times: Times | None = None  # each row's, if the rows are timed
    on_edges: bool = False  # whether the edges are timed instead
    verdicts: Verdicts | None = None  # None if the labels have no date and no delay
    delay: float | None = None
    horizon: float | None = None
    start: float | None = None  # only the rows from here on are ranked
    unlabelled: str | None = None  # what a row with no label is after the delay, once that has been settled
    positives_only: bool = False  # a row that is not confirmed stays unlabelled, whatever the delay

    @property
    def innocent_by_default(self) -> bool:
        """Say whether a row that has no label when its delay has passed is taken for one of the other class.

        Until a flag or a fit has settled that, it is so if all the labels that are known by now are cases.
        """
        if self.positives_only or self.delay is None:
            return False
        if self.unlabelled is not None:
            return self.unlabelled == "innocent"
        codes = () if self.verdicts is None else self.verdicts.before(self.now).codes
        return len(codes) > 0 and bool(np.all(codes))

    def settled(self) -> Timeline:
        """Return this timeline with the present meaning of a missing label, which other labels then cannot change."""
        if self.delay is None or self.positives_only:
            return self
        return replace(self, unlabelled="innocent" if self.innocent_by_default else "unknown")

    @cached_property
    def known(self) -> Verdicts | None:
        """Return the verdicts that were given, and those that follow from a delay that passed without one."""
        if self.verdicts is None or self.times is None or self.delay is None or not self.innocent_by_default:
            return self.verdicts
        given, due = self.verdicts, self.times + self.delay
        silent = due < self.now
        silent[given.rows[given.times <= due[given.rows]]] = False
        rows = np.flatnonzero(silent)
        codes = np.append(given.codes, np.zeros(len(rows), np.int8))
        return Verdicts.of(np.append(given.rows, rows), np.append(given.times, due[rows]), codes)

    def final_labels(self, labels: NDArray[np.int8], split: NDArray[np.int8] | None) -> NDArray[np.int8]:
        """Return each row's latest label. One that may yet turn out costly has none, unless it is a given test row."""
        if self.known is None:
            return labels
        labels, times = self.known.latest(len(labels))
        if self.times is not None:
            unsettled = (labels == 0) & (times >= self.now) & ~self.mature(self.now)
            labels[unsettled if split is None else unsettled & (split != TEST)] = -1
        return labels

    def reviewed(self, count: int) -> NDArray[np.bool_] | None:
        """Mark those of `count` rows that have a verdict. That a node was cleared holds for one horizon."""
        if self.verdicts is None:
            return None
        rows = self.verdicts.rows
        if self.on_edges and self.horizon is not None:
            rows = rows[self.verdicts.times >= self.now - self.horizon]
        return np.bincount(rows, minlength=count) > 0

    def describe(self, events: str = "edges") -> list[str]:
        """Say what was understood, in a line or two. The `events` are what is timed, if the rows are not."""
        words, span = self.clock.words, self.clock.span_words
        if self.times is not None:
            lines = [f"Time: rows from {words(self.times.min())} to {words(self.times.max())}"]
            if self.delay is not None:
                lines[0] += f"; a label is due {span(self.delay)} after its row"
            if self.innocent_by_default:
                lines.append("A row that was not confirmed within that delay counts as one of the other class")
            return lines
        if self.on_edges:
            ahead = "" if self.horizon is None else f"; looking {span(self.horizon)} ahead"
            return [f"Time: {events} before {words(self.now)}{ahead}"]
        return []

    def mature(self, moment: float) -> NDArray[np.bool_]:
        """Return which timed rows were older than the delay at this moment."""
        assert self.times is not None
        return self.times + (self.delay or 0.0) < moment

    def before(self, moment: float) -> Timeline:
        return replace(self, now=moment, verdicts=self.verdicts and self.verdicts.before(moment))

    def reordered(self, order: NDArray[np.intp]) -> Timeline:
        times = None if self.times is None else self.times[order]
        return replace(self, times=times, verdicts=self.verdicts and self.verdicts.reordered(order))

    def among(self, kept: NDArray[np.bool_]) -> Timeline:
        times = None if self.times is None else self.times[kept]
        return replace(self, times=times, verdicts=self.verdicts and self.verdicts.among(kept))
