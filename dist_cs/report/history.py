"""A link's earlier rows as a table and a timeline."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from dist_cs.cases.history import Event, LinkHistory
from dist_cs.messages import counted, written
from dist_cs.read.clock import Clock
from dist_cs.read.dates import DAY
from dist_cs.report.markup import shortened
from dist_cs.report.plot import Axis, Series, plot

_COLUMNS, _LINKS = 3, 3  # of each earlier row
_DOTS = 6  # on a timeline, for each line of its table
_LETTERS = 30  # of a cell


class Line(NamedTuple):
    kind: str
    """One of "itself", "costly", "later" and ""."""
    id: str
    time: str
    cells: list[str]
    then: str
    since: str


class HistorySection(NamedTuple):
    title: str
    summary: str
    since: str
    timeline: Markup
    header: list[str]
    lines: list[Line]
    left_out: int


def history_section(
    history: LinkHistory,
    itself: Event,
    columns: Sequence[str],
    amounts: Sequence[str],
    clock: Clock,
    class_words: tuple[str, str],
    most: int,
) -> HistorySection:
    """List the row itself, its latest earlier rows and its older cases. The first `columns` and `amounts` are shown."""
    words = [shortened(word, _LETTERS) for word in class_words]
    listed = _latest_and_cases(history.events, most)
    # Where links share their values, the link's own column says which role the value had.
    links = dict.fromkeys(link for one in (itself, *listed) for link in one.links)
    if all(one.links.get(history.link) == history.value for one in listed):
        del links[history.link]
    names, counterparts = list(dict.fromkeys([*amounts[:1], *columns]))[:_COLUMNS], list(links)[:_LINKS]

    def line(one: Event) -> Line:
        cells = [*(cell_words(one.cells[name]) for name in names), *(one.links.get(link, "") for link in counterparts)]
        since = ""
        if one.latest not in (-1, one.then):
            since = words[one.latest] + ("" if math.isnan(one.known_at) else f", {_day(one.known_at, clock)}")
        kind = "itself" if one is itself else _kind(one)
        then = words[one.then] if one.then >= 0 else ""
        return Line(kind, one.id, clock.words(one.time), [shortened(cell, _LETTERS) for cell in cells], then, since)

    summary, since = "It had no earlier row.", []
    if history.earlier:
        known = f"{history.costly_then:,}" if history.costly_then else "none"
        summary = f"{counted(history.earlier, 'earlier row')}, {known} of them known {words[1]} at the time."
    if history.costly_since:
        since.append(f"{counted(history.costly_since, 'more earlier row')} turned out {words[1]}")
    if history.later:
        since.append(
            f"{counted(history.later, 'row')} followed, {history.later_costly or 'none'} of them known {words[1]}"
        )
    return HistorySection(
        title=f"{shortened(history.link, _LETTERS)} {shortened(history.value, 120)}",
        summary=summary,
        since=", and ".join(since),
        timeline=_timeline(_latest_and_cases(history.events, _DOTS * most), itself, amounts[:1], clock, words[1]),
        header=[shortened(name, 20) for name in (*names, *counterparts)],
        lines=[line(one) for one in (itself, *listed)] if listed else [],
        left_out=history.earlier - len(listed),
    )


def cell_words(value: Any) -> str:
    """Write a cell with all its digits, since it is evidence."""
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.12g}"
    return str(value) if isinstance(value, int) else written(value)


def _latest_and_cases(events: list[Event], most: int) -> list[Event]:
    """Choose the latest rows, of which up to half give way to older cases."""
    cases = [place for place, one in enumerate(events) if place >= most // 2 and _kind(one)][: most // 2]
    others = [place for place in range(len(events)) if place not in cases][: most - len(cases)]
    return [events[place] for place in sorted(cases + others)]


def _kind(one: Event) -> str:
    return "costly" if one.then == 1 else "later" if one.latest == 1 else ""


def _day(moment: float, clock: Clock) -> str:
    return clock.words(moment).partition(" ")[0]


def _timeline(events: list[Event], itself: Event, amount: Sequence[str], clock: Clock, costly: str) -> Markup:
    """Plot an amount over time or, if there is none, the count of these rows."""
    if not events:
        return Markup()
    rows = [*reversed(events), itself]
    y = np.array([one.cells[amount[0]] for one in rows], float) if amount else np.arange(1.0, len(rows) + 1)
    if np.isnan(y).all():
        return Markup()
    x = np.array([one.time - rows[0].time for one in rows])
    ticks = 0.0, 0.4375, 0.875  # at the very end, a date would be cut off
    if not clock.dated or x[-1] >= 3 * DAY:
        labels = {at: _day(rows[0].time + at * x[-1], clock) for at in ticks}
    else:
        labels = {at: f"{clock.words(rows[0].time + at * x[-1])} 00:00"[5:16] for at in ticks}
    kinds = np.array([*map(_kind, rows[:-1]), "itself"])
    styles = {
        "": ("earlier row", "c2 dots small"),
        "costly": (f"known {costly} at the time", "c3 dots"),
        "later": (f"{costly}, confirmed later", "c3 dots hollow"),
        "itself": ("this row", "c0 dots large"),
    }
    series = [Series(name, x[kinds == kind] / x[-1], y[kinds == kind], style) for kind, (name, style) in styles.items()]
    low, high = min(0.0, float(np.nanmin(y))), max(0.0, float(np.nanmax(y)))
    name = shortened(amount[0], 30) if amount else "rows"
    across, up = Axis("", 0, 1, labels=labels), Axis("", low, high if high > low else low + 1, whole=not amount)
    return plot(f"{name} over time", f"This row and {counted(len(events), 'earlier one')}.", across, up, series)
