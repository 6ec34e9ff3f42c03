"""Whether new rows are like the latest ones of the fit: in their flags, their links' values, columns and labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, Self, TypedDict

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.decision.leads import Leads
from dist_cs.decision.policy import Policy
from dist_cs.decision.profile import Profile
from dist_cs.decision.weighting import evenly
from dist_cs.messages import shown, written
from dist_cs.read.clock import Clock, Times
from dist_cs.read.dates import DAY

_LATEST = 0.2  # the share of a fit's timed rows that say how many are flagged
_POINTS = 64  # of the curve of their probabilities
_WINDOWS = 4  # times as many rows in each window as in the one before
_MOST_ROWS = 200_000  # among which those windows lie
_OTHER_SHARE = 4.0  # times as many flags, or as few. Cases come in bursts, so twice as many is an ordinary day.
_MORE_UNSEEN = 0.4  # of the rows that would have had a known value
_LONGEST_WAIT = 14 * DAY  # for a label, unless the fit had longer pauses. Verdicts often come once a week.


class Check(TypedDict):
    """One comparison, as metrics.json holds it."""

    kind: Literal["flagged", "unseen", "drift", "label_age"]
    name: str  # of the link or the column, if it is about one
    value: float
    usual: float | None  # None where the model holds no record of it
    alarm: bool
    words: list[str]  # what is compared, its value, and its usual value


@dataclass(frozen=True)
class Usual:
    """What a fit saw in its latest rows."""

    flagged: float
    base_rate: float | None
    """The one under which the probabilities below were given."""
    probabilities: np.ndarray
    """In rising order."""
    above: np.ndarray
    """The share of the rows from each of those up."""
    budget: int | None
    last_lead: float | None
    """The probability of the row at which that budget ran out."""
    unseen: dict[str, list[float]] = field(default_factory=dict)
    """For each link, the share of rows with a value that is new to their window, for ever longer windows."""
    settled: float = 0.0
    """The middle of the fit's rows. Before it, the history was too short for those shares to hold."""
    label_pause: float | None = None
    """The longest time from then on in which no label arrived."""

    @classmethod
    def of(cls, table: Table, leads: Leads, policy: Policy) -> Self:
        """`leads` are those of the fit's own rows."""
        rows, last = evenly(leads.rows.weights_of(), len(leads.rows)), leads.table()["probability"][-1:].to_pylist()
        if table.timed:
            rows = rows[leads.rows.times[rows] >= np.quantile(leads.rows.times[rows], 1 - _LATEST, method="lower")]
        scores = leads.scores.select(["probability", "flag"]).take(rows)
        probabilities = np.sort(scores["probability"].to_numpy())
        counts = np.unique(np.geomspace(1, len(probabilities), _POINTS).round().astype(np.intp))[::-1]
        curve = probabilities[-counts], counts / len(probabilities)
        flagged, last_lead = float(np.mean(scores["flag"])), last[0] if last and policy.budget else None
        found = flagged, policy.base_rate, *curve, policy.budget, last_lead
        if (times := table.event_times) is None:
            return cls(*found)
        times = times[evenly(table.weights_of(), len(times))] if table.timed else times
        middle, arrivals = float(np.median(times)), _arrivals(table)
        pause = (
            None
            if arrivals is None
            else float(np.diff(arrivals[arrivals > middle], prepend=middle, append=table.now).max())
        )
        return cls(*found, _usually_unseen(table, times), middle, pause)

    def above_cutoff(self, threshold: float, base_rate: float | None) -> float | None:
        """Return the share of the fit's latest rows above a probability."""
        if base_rate != self.base_rate:
            return None
        return float(np.interp(threshold, self.probabilities, self.above, right=0))

    def last_lead_under(self, policy: Policy) -> float | None:
        """Return the probability of the last lead, unless the budget or the base rate has changed since."""
        return self.last_lead if (policy.budget, policy.base_rate) == (self.budget, self.base_rate) else None


class NewCounts(NamedTuple):
    """The new rows among some that were scored."""

    rows: int
    flagged: int
    start: float

    @classmethod
    def counter(cls, table: Table, profile: Profile, threshold: float | None) -> Callable[[Leads], Self]:
        """Return a function that counts them in any part of a table."""
        last = profile.span.last if profile.span else -np.inf
        return partial(cls._of, last if table.timed and table.times.max() > last else -np.inf, threshold)

    @classmethod
    def _of(cls, after: float, threshold: float | None, leads: Leads) -> Self:
        scores, times = leads.scores, leads.rows.times if leads.rows.timed else np.full(len(leads.rows), np.inf)
        flags = scores["flag"].to_numpy() if threshold is None else scores["probability"].to_numpy() > threshold
        new = times > after
        return cls(int(new.sum()), int(flags[new].sum()), float(times[new].min(initial=np.inf)))


class NewRows(NamedTuple):
    """What there is to compare of the rows that were scored."""

    rows: int
    flagged: int
    threshold: float | None
    """Above which they were flagged, if there is one such probability."""
    features: pa.Table
    clock: Clock | None = None
    start: float = np.inf
    unseen: Mapping[str, float] = {}
    """For each link, the share of its values among these rows that no row from before `start` held."""
    label_age: float | None = None
    """The time since a label last became known, if labels are inputs."""

    @classmethod
    def of(cls, table: Table, parts: Sequence[NewCounts], threshold: float | None, reads_labels: bool) -> Self:
        """Describe a table's new rows, given the counts of all its parts."""
        rows, flagged, starts = zip(*parts, strict=True)
        start, clock = min(starts), table.timeline.clock if table.timeline else None
        new = np.flatnonzero(table.times >= start) if table.timed else np.arange(len(table))
        if (weights := table.weights_of(new)) is not None:  # the rows that are kept all count alike
            new = new[np.diff(np.cumsum(weights / weights.max()) // 1, prepend=0) > 0]
        features = table.features.take(new) if table.features.num_columns else table.features
        found = cls(sum(rows), sum(flagged), threshold, features, clock, start)
        if reads_labels and (arrivals := _arrivals(table)) is not None and len(arrivals):
            found = found._replace(label_age=float(table.now - arrivals[-1]))
        if not (table.timed and isinstance(table, Graph) and table.links):
            return found
        _, first_seen = table.first_seen(start)
        return found._replace(unseen={name: share_from(first, start) for name, first in first_seen.items()})


def later_than_fit(times: Times, profile: Profile, scored: np.ndarray) -> np.ndarray:
    later = scored & (times > profile.span.last) if profile.span else scored
    return later if later.any() else scored


def share_from(first_seen: Times, start: float | Times) -> float:
    """Return the share of some values that were first seen from a moment on. A blank has NaN, and does not count."""
    return int(np.count_nonzero(first_seen >= start)) / max(int(np.count_nonzero(~np.isnan(first_seen))), 1)


def compare(rows: NewRows, usual: Usual | None, profile: Profile, policy: Policy) -> tuple[list[Check], list[str]]:
    """Return every comparison, and a warning for each that raises the alarm. Drift has a warning of its own."""
    if not rows.rows:
        return [], []
    found = [_flagged(rows, usual, policy), *_unseen(rows, usual), *_label_age(rows, usual, profile)]
    checks = [check for check, _ in found]
    for name, (distance, marked) in profile.drift(rows.features).items():
        words = [f"Rows that have moved in {name}", _percent(distance), ""]
        checks.append(Check(kind="drift", name=name, value=distance, usual=None, alarm=marked, words=words))
    return checks, [warning for check, warning in found if check["alarm"]]


def _flagged(rows: NewRows, usual: Usual | None, policy: Policy) -> tuple[Check, str]:
    count, share, then = rows.rows, rows.flagged / rows.rows, None
    if usual is not None and rows.threshold is not None:
        then = usual.above_cutoff(rows.threshold, policy.base_rate)
    elif usual is not None and policy.budget is usual.budget is None:
        then = usual.flagged
    alarm = False
    if usual is not None and then is not None:
        # The fit cannot tell a share from none below that of one of its rows.
        low, high = sorted([share, max(then, usual.above[-1]) if share > then else then])
        alarm = bool(high > _OTHER_SHARE * low and np.sqrt(high * count) - np.sqrt(low * count) > 4)
    what = "Rows flagged" if policy.budget is None or rows.threshold is None else "Rows above the fit's last lead"
    words = [what, _percent(share), _percent(then)]
    warning = (
        f"{words[1]} of the new rows are {what.removeprefix('Rows ')}, against {words[2]} of the fit's latest. Check "
        "that they were exported as before. If so, the cases or their share have changed: review some, and fit again."
    )
    return Check(kind="flagged", name="", value=share, usual=then, alarm=alarm, words=words), warning


def _unseen(rows: NewRows, usual: Usual | None) -> Iterator[tuple[Check, str]]:
    count = rows.rows
    for link, share in rows.unseen.items():
        then = None
        if usual is not None and (curve := usual.unseen.get(link)) and rows.start >= usual.settled:
            then = float(np.interp(np.emath.logn(_WINDOWS, count), np.arange(len(curve)), curve))
        alarm = then is not None and _far_more(share, then, count)
        words = [f"Rows whose {link} was never seen before", _percent(share), _percent(then)]
        warning = (
            f"In {words[1]} of the new rows, the link {shown(link)} has a value that was never seen before, against "
            f"{words[2]} at the fit. Those rows have no history, so their scores may be off. Check that the values are "
            "written as before, and that the earlier rows were given."
        )
        yield Check(kind="unseen", name=link, value=share, usual=then, alarm=alarm, words=words), warning


def _far_more(share: float, usual: float, count: int) -> bool:
    """Say whether a share of so many rows has gone much of the way from the usual one to 1, and beyond chance."""
    return (share - usual) > _MORE_UNSEEN * (1 - usual) + 3 * (max(usual, 0.1) * (1 - usual) / count) ** 0.5 + 0.01


def _label_age(rows: NewRows, usual: Usual | None, profile: Profile) -> Iterator[tuple[Check, str]]:
    if rows.label_age is None or rows.clock is None:
        return
    age, then, span, alarm = rows.label_age, usual.label_pause if usual else None, rows.clock.span_words, False
    if then is not None and profile.span is not None:
        wait = min((profile.span.last - profile.span.first) / 10, _LONGEST_WAIT if rows.clock.dated else np.inf)
        alarm = bool(age > max(2 * then, wait))
    words = ["Age of the newest label", span(age), "" if then is None else f"at most {span(then)}"]
    warning = (
        f"The newest label is {words[1]} old, where at the fit it was {words[2]}. Known cases are inputs, so the "
        "scores weaken without them. Give the verdicts that have been reached since."
    )
    yield Check(kind="label_age", name="", value=age, usual=then, alarm=alarm, words=words), warning


def _percent(share: float | None) -> str:
    return "" if share is None else f"{written(round(100 * share, 3), 2)}%"


def _arrivals(table: Table) -> Times | None:
    """Return the times at which labels became known. A delay that passed in silence is no news."""
    if table.timeline is None or table.timeline.verdicts is None or table.now == np.inf:
        return None
    return table.timeline.verdicts.before(table.now).times


def _usually_unseen(table: Table, even_times: Times) -> dict[str, list[float]]:
    if not (table.timed and isinstance(table, Graph) and table.links):
        return {}
    total = table.counts()[0].sum()
    count = min((total + 1) // 2, _MOST_ROWS)
    times, first_seen = table.first_seen(float(np.quantile(even_times, 1 - count / total, method="lower")))
    latest = np.argsort(times, kind="stable")[-count:]
    places, times = np.arange(len(latest)), times[latest]
    sizes = _WINDOWS ** np.arange(1 + int(np.emath.logn(_WINDOWS, len(latest))))
    starts = [times[places - places % size] for size in sizes]
    return {name: [share_from(first[latest], start) for start in starts] for name, first in first_seen.items()}
