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

_GRAINS = {DAY: "whole days", 3_600: "whole hours"}
_FEWEST = 10  # times, all of which would not fall on the hour by chance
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
    grain: int  # a key of _GRAINS, or 0 for finer times and for plain numbers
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

    def check(self, table: Table) -> None:
        """Refuse times that would give the model other inputs than it was fitted on, unless --trust names them."""
        if table.timeline is None or (times := table.event_times) is None or table.trusts_times:
            return
        clock, start = table.timeline.clock, table.timeline.start
        scored = times if start is None else times[times >= start]
        new = scored[scored > self.last] if (scored > self.last).any() else scored
        if fault := self._unit(table, times, clock) or self._fineness(new, clock):
            raise InputError(f"{fault} Write the times as they were at the fit. {_way_out(table)}")
        if fault := self._history(table, times, float(scored.min()) if table.timed else table.now):
            raise InputError(f"{fault} {_way_out(table)}")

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

    def _fineness(self, times: Times, clock: Clock) -> str | None:
        grain = _grain(times, clock)
        if grain > self.grain and len(times) >= _FEWEST:
            return (
                f"The new rows' times are {_GRAINS[grain]}, but the fit's were finer, so the gaps between rows differ."
            )
        if self.grain == DAY and np.mean(clock.local(times) % DAY > 0) > 0.5:
            return "The new rows have times of day, but the fit's had only dates, so the gaps between rows differ."
        return None

    def _history(self, table: Table, times: Times, scored_from: float) -> str | None:
        """History must reach back as far as the fit's did, or be as long, and have no hole."""
        assert table.timeline is not None
        clock, span = table.timeline.clock, self.last - self.first
        needed = max(self.first, scored_from - span)
        remedy = f"Add the {'rows' if table.timed else 'edges'} from {clock.words(needed)} on"
        remedy += ", and say with --from which are to be scored." if table.timed else "."
        if times.min() > needed + max(_SLACK * span, min(self.pause, _HOLE * span)):
            has = clock.span_words(scored_from - times.min()) if scored_from > times.min() else "none"
            return f"Too little history: the fit had {clock.span_words(span)}, and what is scored has {has}. {remedy}"
        if not table.timed:
            return None
        earlier = np.append(np.sort(times[times < scored_from]), scored_from)
        holes = np.flatnonzero((np.diff(earlier) > max(_HOLE * span, 3 * self.pause)) & (earlier[1:] > needed))
        if len(holes):
            low, high = (clock.words(time) for time in earlier[holes[-1] : holes[-1] + 2])
            return f"The history has no row between {low} and {high}, and that of the fit had no such hole. {remedy}"
        return None


def _grain(times: Times, clock: Clock) -> int:
    if not clock.dated:
        return 0
    local = clock.local(times[:: 1 + len(times) // _SEARCHED])
    return next((grain for grain in _GRAINS if not (local % grain).any()), 0)


def _in_step(was: Times, now: Times) -> bool:
    """Say whether one set of times is the other under a shift and a scale, give or take an hour of summer time."""
    if not np.ptp(was) or not np.ptp(now):
        return False
    slope, shift = np.polyfit(was - was.mean(), now, 1)
    return bool(np.abs(slope * (was - was.mean()) + shift - now).max() < 1e-3 * np.ptp(now))


def _way_out(table: Table) -> str:
    return f"If these times are right, and all that there is, give --trust {shown(table.time_name)}."
