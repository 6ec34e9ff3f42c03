"""Refuse times that lie far from all the others, as a mistyped year or a placeholder such as 1900-01-01 does.

The last time is the present, and the span of the times sets the scales of history, so one such time changes every
score. Real data has pauses and thin beginnings too. The rules tell those from outliers by how long the gap is, by how
many times lie beyond it, and by how close together those are. --trust switches them off for a column.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY, YEAR
from dist_cs.read.options import Schema

Ints = NDArray[np.int64]

FEWEST = 20  # times, below which there is no telling what is usual
FEW = 20  # times beyond a gap, which may all be slips however close together they are
HANDFUL = 5  # early times, which are too few to be a thin history
POINTS = 256  # of each kind, in an outline
MONTH = 27 * DAY


class Outline(NamedTuple):
    """A few of a file's times, each with the number of those that it stands for. Outlines of parts can be joined."""

    times: Times
    counts: Ints
    rows: Ints  # where each is

    @classmethod
    def of(cls, times: Times, before: float | None) -> Outline:
        """Keep the first and last times, those around the longest gaps, and some evenly between them."""
        ordered = np.sort(times)
        ordered = ordered[: len(ordered) if before is None else ordered.searchsorted(before)]
        if len(ordered) > 4 * POINTS:
            gaps, ends = np.argpartition(np.diff(ordered), -POINTS)[-POINTS:], np.arange(-POINTS, POINTS)
            even = np.linspace(0, len(ordered) - 1, POINTS).astype(int)
            kept = np.unique(ordered[np.concatenate([gaps, gaps + 1, ends, even])])
        else:
            kept = np.unique(ordered)
        holders = np.flatnonzero(np.isin(times, kept))
        rows = holders[np.unique(times[holders], return_index=True)[1]]
        return cls(kept, np.diff(ordered.searchsorted(kept, "right"), prepend=0), rows)


def check_times(
    files: Sequence[tuple[Outline, Callable[[int], str]]], schema: Schema, clock: Clock, start: float | None = None
) -> None:
    """Refuse an outlier among the times of rows or edges. Each outline comes with the way to name one of its rows.

    `start` is that of --from, where new rows are expected however long the pause before them.
    """
    name = str(schema.time)
    if schema.lenient or any(map(schema.trusts, schema.time_columns)):
        return
    times, place = np.unique(np.concatenate([outline.times for outline, _ in files]), return_inverse=True)
    counts = np.bincount(place, np.concatenate([outline.counts for outline, _ in files])).astype(np.int64)
    if counts.sum() < FEWEST or len(times) < 2:
        return
    if (found := _Gaps(times, counts, clock.dated).outlier(start)) is None:
        return
    gap, late = found
    outlier, nearest = (times[gap + 1], times[gap]) if late else (times[gap], times[gap + 1])
    count = counts[gap + 1 :].sum() if late else counts[: gap + 1].sum()
    where = next(at(int(one.rows[one.times == outlier][0])) for one, at in files if (one.times == outlier).any())
    harm = "move the present" if late else "set the time scales"
    raise InputError(
        f"{_fault(where, name, clock, outlier, nearest, count)} It would {harm} for every score. Correct it or delete "
        f'the row. If such times are true, give --trust "{name}".'
    )


def check_label_times(labels: Times, events: Times, at: Callable[[int], str], name: str, clock: Clock) -> None:
    """Refuse a label's time that is far from the rows or edges, and from the other labels. NaN is passed over.

    A verdict may well come months after the last row, and a case may have been known for years before the first.
    """
    first, last = events.min(), events.max()
    for sign, end, years in ((1, last, 1), (-1, first, 5)):
        longest = max(last - first, years * YEAR) if clock.dated else 10 * (last - first) or np.inf
        outward = np.sort(np.append(sign * labels[sign * labels > sign * end], sign * end))
        if len(gaps := np.flatnonzero(np.diff(outward) > longest)):
            nearest, outlier = sign * outward[gaps[0] : gaps[0] + 2]
            fault = _fault(
                at(int((labels == outlier).argmax())), name, clock, outlier, nearest, len(outward) - gaps[0] - 1
            )
            raise InputError(f'{fault} Correct it or leave it blank. If such times are true, give --trust "{name}".')


def _fault(where: str, name: str, clock: Clock, outlier: float, nearest: float, count: int) -> str:
    value = clock.words(outlier) if clock.dated else f"{outlier:.16g}"
    others = f" ({count:,} such times in all)" if count > 1 else ""
    gap = abs(outlier - nearest)
    distance = f"{gap / YEAR:,.0f} years" if clock.dated and gap > 2 * YEAR else clock.span_words(gap)
    return (
        f'{where}: the time {value} in column "{name}" is {distance} '
        f"{'after' if outlier > nearest else 'before'} the rest, which {'end' if outlier > nearest else 'start'} at "
        f"{clock.words(nearest)}{others}."
    )


@dataclass
class _Gaps:
    """The gaps between distinct, sorted times. Gap i lies between the times i and i + 1."""

    times: Times
    counts: Ints
    dated: bool

    def outlier(self, start: float | None) -> tuple[int, bool] | None:
        """Return a gap beyond which the times are outliers, and whether those are the ones after it."""
        times, total = self.times, self.counts.sum()
        gaps, before = np.diff(times), np.cumsum(self.counts)[:-1]
        if start is not None:
            gaps = np.where((times[:-1] < start) & (start <= times[1:]), times[1:] - start, gaps)
        widest = int(gaps.argmax())
        if self._is_absurd(widest, gaps[widest]):
            alone = [widest == 0, widest == len(gaps) - 1]
            return widest, alone[1] if any(alone) else bool(2 * before[widest] >= total)

        # The bulk is all but a twentieth at each end. A gap that is like one of its own is a season or a pause.
        early, late = 20 * before <= total, 20 * (total - before) <= total
        bulk = times[early.sum() : len(times) - late.sum()]
        if not self.dated and len(bulk) < 10:
            return None
        span, usual = bulk[-1] - bulk[0], np.diff(bulk).max(initial=0)

        def are_few(count: Ints, extent: Times) -> NDArray[np.bool_]:
            """Many times are few only if they are spread far more thinly than the bulk's."""
            return np.asarray((count <= FEW) | (10 * count * span < total * extent))

        least = np.clip(span, MONTH, YEAR / 2) if self.dated else span
        late &= (gaps > max(least, 2 * usual)) & are_few(total - before, times[-1] - times[1:])
        if late.any():
            return int(late.argmax()), True
        least, extent = np.maximum(bulk[-1] - times[1:], MONTH if self.dated else 0), times[:-1] - times[0]
        early &= (gaps > np.maximum(least, 2 * usual)) & are_few(before, extent)
        early &= (before <= HANDFUL) | (gaps > np.minimum(extent, 10 * least))  # or else the history starts thinly
        return (int(np.flatnonzero(early)[-1]), False) if early.any() else None

    def _is_absurd(self, place: int, gap: float) -> bool:
        """Tell a gap that no pause explains, however many times lie beyond it: a placeholder, or another unit."""
        times = self.times
        rest = times[place] - times[0] + times[-1] - times[place + 1]
        if self.dated:
            return bool(gap > max(rest, 10 * YEAR))
        return len(times) > 10 and bool(gap > rest * (10 if place in (0, len(times) - 2) else 100))
