"""The times of a fit, to which later files are held: their unit, their fineness, and how far back they reach."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY
from dist_cs.read.hashing import Hashes, text_hashes

_GRAINS = {DAY: "whole days", 3_600: "whole hours", 60: "whole minutes"}
_FEWEST = 10  # times, all of which would not fall on the hour by chance
_FEWEST_DIFFERENT = 3  # or different ones
_UNIX = 1e8  # from which plain numbers are taken for Unix times, which may have lost their time of day too
_REMEMBERED = 64  # rows, by which a change of unit or zone shows
_SEARCHED = 200_000  # rows, among which those are looked for
_OTHER_UNIT = 50  # times as large or as small. Minutes are 60 times as many as hours.
_SLACK = 1e-3  # of the span: the shortest time scale of history
_HOLE = 0.1  # of the span


@dataclass(frozen=True)
class Span:
    """What a model keeps of the times of its rows or edges."""

    dated: bool
    first: float
    last: float
    pause: float  # the longest between two rows
    grain: int  # a key of _GRAINS, or 0 for finer times and for steps
    ids: Hashes  # of a few rows
    times: Times  # of those rows

    @classmethod
    def of(cls, table: Table) -> Span | None:
        if table.timeline is None or (times := table.event_times) is None:
            return None
        clock, ordered = table.timeline.clock, np.sort(times)
        ids, own = np.empty(0, np.uint64), np.empty(0)
        if table.timed and not table.numbered:
            rows = table.order[np.linspace(0, min(len(table), _SEARCHED) - 1, _REMEMBERED).astype(np.intp)]
            ids, own = text_hashes(table.ids.take(rows)), times[rows]
        pause = float(np.diff(ordered).max(initial=0))
        return cls(clock.dated, float(ordered[0]), float(ordered[-1]), pause, _grain(times, clock), ids, own)

    def check_writing(self, table: Table, *, gaps: bool) -> None:
        """Refuse times in another unit, zone or fineness. Unless the model reads `gaps`, it reads only the hour."""
        if table.timeline is None or (times := table.event_times) is None or table.trusts_times:
            return
        if not (gaps or self.dated):
            return
        clock, scored = table.timeline.clock, _scored(table, times)
        new = scored[scored > self.last] if (scored > self.last).any() else scored
        if fault := self._unit(table, times, clock) or self._fineness(new, clock, closely=gaps and table.timed):
            raise InputError(f"{fault} Write the times as they were at the fit. {_way_out(table)}")

    def check_history(self, table: Table) -> None:
        """Refuse a history that is shorter than the fit's, or has a hole."""
        if table.timeline is None or (times := table.event_times) is None or table.trusts_times:
            return
        if fault := self._history(table, times, float(_scored(table, times).min()) if table.timed else table.now):
            raise InputError(f"{fault} {_way_out(table)}")

    def is_short(self, first: float, scored_from: float) -> bool:
        """Say whether a history that begins at `first` neither reaches back as far as the fit's, nor is as long."""
        span = self.last - self.first
        return first > max(self.first, scored_from - span) + max(_SLACK * span, min(self.pause, _HOLE * span))

    def _unit(self, table: Table, times: Times, clock: Clock) -> str | None:
        if clock.dated != self.dated:
            return f"The times are {'dates' if clock.dated else 'plain numbers'}, but those of the fit were not."
        then = f"from {clock.words(self.first)} to {clock.words(self.last)}"
        now = f"from {clock.words(times.min())} to {clock.words(times.max())}"
        size, fitted = float(np.abs(times).max()), max(abs(self.first), abs(self.last))
        apart = times.min() > self.last or times.max() < self.first
        if not self.dated and (size > _OTHER_UNIT * fitted or (apart and size * _OTHER_UNIT < fitted)):
            return f"The times run {now}, and those of the fit ran {then}, so they seem to be in another unit."
        if not len(self.ids) or not table.timed or table.numbered:
            return None
        rows = np.argsort(times, kind="stable")[:_SEARCHED]
        _, ours, theirs = np.intersect1d(self.ids, text_hashes(table.ids.take(rows)), return_indices=True)
        was, now_is = self.times[ours], times[rows[theirs]]
        # Rows that are numbered anew in each export share ids by chance, and their times are then unrelated.
        if len(ours) < _FEWEST or np.mean(np.abs(was - now_is) < 1) > 0.1 or not _in_step(was, now_is):
            return None
        return (
            f"The row {shown(table.ids[rows[theirs[0]]].as_py())} has the time {clock.words(now_is[0])}, but had "
            f"{clock.words(was[0])} at the fit, and the others have moved likewise. Is it another unit or time zone?"
        )

    def _fineness(self, times: Times, clock: Clock, *, closely: bool) -> str | None:
        """Times of day count for every model, and minutes and seconds for those that read the gaps between rows."""
        grain, enough = _grain(times, clock), len(times) >= _FEWEST or len(np.unique(times)) >= _FEWEST_DIFFERENT
        if grain > self.grain and enough and (closely or grain == DAY):
            return f"The new times are {_GRAINS[grain]}, but the fit's were finer, so the model's inputs differ."
        coarse = self.grain == DAY or (closely and enough and self.grain == 3_600)
        if coarse and np.mean(_local(times, clock) % self.grain > 0) > 0.5:
            return f"The new times are finer than the fit's {_GRAINS[self.grain]}, so the model's inputs differ."
        return None

    def _history(self, table: Table, times: Times, scored_from: float) -> str | None:
        """History must reach back as far as the fit's did, or be as long, and have no hole."""
        clock, span = table.line.clock, self.last - self.first
        needed, thing = max(self.first, scored_from - span), "row" if table.timed else "edge"
        remedy = f"Add the {thing}s from {clock.words(needed)} on"
        remedy += ", and say with --from which are to be scored." if table.timed else "."
        if self.is_short(float(times.min()), scored_from):
            has = clock.span_words(scored_from - times.min()) if scored_from > times.min() else "none"
            return f"Too little history: the fit had {clock.span_words(span)}, and what is scored has {has}. {remedy}"
        if not table.timed and table.unheld:  # of a prepared graph's edges, only the first and last times are known
            return None
        earlier = np.sort(times[times <= scored_from])
        holes = np.flatnonzero((np.diff(earlier) > max(_HOLE * span, 3 * self.pause)) & (earlier[1:] > needed))
        if len(holes):
            low, high = (clock.words(time) for time in earlier[holes[-1] : holes[-1] + 2])
            return f"The history has no {thing} between {low} and {high}, and the fit's had no such hole. {remedy}"
        return None


def _scored(table: Table, times: Times) -> Times:
    start = None if table.timeline is None else table.timeline.start
    return times if start is None else times[times >= start]


def _grain(times: Times, clock: Clock) -> int:
    grains = list(_GRAINS) if clock.dated else [DAY] if times.min() > _UNIX else []
    local = _local(times[:: 1 + len(times) // _SEARCHED], clock)
    return next((grain for grain in grains if not (local % grain).any()), 0)


def _local(times: Times, clock: Clock) -> Times:
    return clock.local(times) if clock.dated else times


def _in_step(was: Times, now: Times) -> bool:
    """Say whether one set of times is the other under a shift and a scale, give or take an hour of summer time."""
    if not np.ptp(was) or not np.ptp(now):
        return False
    slope, shift = np.polyfit(was - was.mean(), now, 1)
    return bool(np.abs(slope * (was - was.mean()) + shift - now).max() < 1e-3 * np.ptp(now))


def _way_out(table: Table) -> str:
    return f"If these times are right, and all that there is, give --trust {shown(table.time_name)}."
