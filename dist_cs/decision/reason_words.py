"""An input's value in words, against its usual one: "card c17: 9 rows in about the last day (its usual 2.1)"."""

import calendar
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.decision.named_inputs import NamedInput
from dist_cs.features.calendar import WEEKDAY
from dist_cs.features.declarations import NEVER, Feature
from dist_cs.features.descriptions import Description
from dist_cs.features.quoted import COMPARISONS, VERDICTS, of_same_events
from dist_cs.messages import written
from dist_cs.read.dates import DAY
from dist_cs.read.names import match
from dist_cs.read.options import Schema

_DAYS = (-719_162, 2_932_896)  # since 1970: the first and the last that Python can write
_SUMS = ("rows", "total")  # the aggregates that grow with the time over which they are taken
_LATELY = 1.5  # times as far from the usual value of late as from that of all time, at which both are given


class RowValues(NamedTuple):
    """One row's values before they were encoded, each by its key."""

    own: Callable[[str], Any]
    """Dates are days since 1970, and a blank is None or NaN."""
    derived: Callable[[str], float]
    link: Callable[[str], Any]


class Wording:
    def __init__(self, inputs: Sequence[NamedInput], schema: Schema, costly: str) -> None:
        self._schema, self._costly = schema, costly
        self._history = {one.about.feature: one for one in inputs if one.about.feature}
        self._comparisons = {(one.about.unit, one.about.links, one.about.columns): one for one in inputs}

    def own(self, one: NamedInput, value: Any) -> str:
        """Put the value of one of the user's columns beside the usual one."""
        usual = one.usual
        if match(one.key, self._schema.dates) and not isinstance(value, str) and not isinstance(usual, str):
            days = pa.array([value, usual], pa.float64(), from_pandas=True)
            value, usual = as_dates(days, self._schema.zone_of(one.key)).to_pylist()
        return _weekday(one, value) or beside_usual(one.about.name, value, usual)

    def own_and_compared(self, one: NamedInput, comparison: NamedInput, row: RowValues) -> str:
        """Give a column's value, its usual one under the link of a comparison, and its usual one among all rows."""
        value, usual = row.own(one.key), self._usual_amount(comparison, row)
        if usual is None or one.usual is None:
            return self.own(one, value)
        holder = _title(comparison.about, row)
        return (
            f"{one.about.name} {written(value)} (usual {written(usual)} for {holder}, and {written(one.usual)} for "
            "all rows)"
        )

    def derived(self, one: NamedInput, row: RowValues) -> str:
        about, feature, value = one.about, one.about.feature, row.derived(one.key)
        if blank := [link for link in about.links if row.link(link) is None]:
            return f"no {blank[0]}"
        title, what = _title(about, row), about.name.removeprefix(f"{about.title}: ")
        if feature and self._quoted(of_same_events(feature, "rows"), row) == 0:
            said = "no earlier row"
        elif feature and feature.aggregate in VERDICTS and (verdicts := self._verdicts(one, feature, row)):
            said = verdicts
        elif (usual := self._usual_amount(one, row)) is not None and about.unit in ("excess", "spreads"):
            said = self._compared(one, usual, row)
        elif usual is not None:  # the link's usual value or its spread is what is unusual
            said = f"{self._compared(one, usual, row)}, and {what} {about.words(value)}{self._against(one, row)}"
        elif feature and feature.category is not None and feature.aggregate in ("parent", "last"):
            column = f"{'last ' * (feature.aggregate == 'last')}{feature.column}"
            said = f"{column} is {'' if value == 1 else 'not '}{feature.category}"
        elif feature and feature.aggregate == "parent_lacks":
            said = f"{feature.column} is {'missing' if value == 1 else 'given'}"
        elif feature and about.unit == "count":
            said = f"{about.words(value)} {what}{self._against(one, row)}"
        elif feature and feature.scale:  # its name ends in a span of time
            said = f"{what} is {about.words(value)}{self._against(one, row)}"
        else:
            said = _weekday(one, value) or f"{what} {about.words(value)}{self._against(one, row)}"
        return f"{title}: {said}" if title else said

    def looks_usual(self, one: NamedInput, row: RowValues) -> bool:
        """Say whether a derived value would be written just as its usual one is."""
        usual = self._own_usual(one, row)
        usual = one.usual if usual is None else usual
        return usual is not None and one.about.words(row.derived(one.key)) == one.about.words(usual)

    def spreads(self, comparison: NamedInput, row: RowValues) -> float:
        """Return how far the value that is compared lies from its link's usual one, or 0 if nothing says so."""
        about = comparison.about
        if about.feature:
            return abs(self._quoted(replace(about.feature, aggregate="in_spreads", scale=None), row) or 0)
        one = self._comparisons.get(("spreads", about.links, about.columns))
        return 0 if one is None else row.derived(one.key)

    def _against(self, one: NamedInput, row: RowValues) -> str:
        if (usual := self._own_usual(one, row)) is not None:
            return f" (its usual {one.about.words(usual)})"
        return "" if one.usual is None else f" (usual {one.about.words(one.usual)})"

    def _own_usual(self, one: NamedInput, row: RowValues) -> float | None:
        """Return what a feature would be if its key had lately done as it has over all its time."""
        feature = one.about.feature
        if feature is None or feature.aggregate in VERDICTS or one.about.unit in ("excess", "spreads"):
            return None
        rows, age = (self._quoted(of_same_events(feature, name), row) for name in ("rows", "time_since_first"))
        if rows is None or rows < 2:
            return None
        if feature.aggregate == "time_since_last":
            return None if age is None else (age - row.derived(one.key)) / (rows - 1)
        whole = self._quoted(replace(feature, scale=None), row)
        if feature.scale is None or whole is None:
            return None
        if feature.aggregate not in _SUMS:
            return whole
        # Of a key that is no older than the time scale, the late rows are all the rows.
        return whole * feature.scale / age * -math.expm1(-age / feature.scale) if age and age > feature.scale else None

    def _verdicts(self, one: NamedInput, feature: Feature, row: RowValues) -> str | None:
        count, since = (self._quoted(of_same_events(feature, name), row) for name in VERDICTS[::3])
        if count is None:
            return None
        times, cases = replace(one.about, unit="duration"), self._history[of_same_events(feature, "known_costly")]
        said = f"{round(count) or 'no'} known {self._costly}"
        if round(count) and cases.usual is not None:
            said += f" (usual {written(round(cases.usual))})"
        if round(count) and since is not None:
            said += f", {'the last ' * (round(count) > 1)}confirmed {times.words(since)} earlier"
        if feature.aggregate == "time_since_innocent":
            cleared = row.derived(one.key)
            said += ", and no row cleared" + (f" for {times.words(cleared)}" if cleared < NEVER else "")
        elif not round(count) and feature.aggregate == "known_costly_share" and one.usual is not None:
            # With no case, the share falls only as rows are cleared.
            said += f", and {'fewer' if row.derived(one.key) > one.usual else 'more'} rows cleared than usual"
        return said

    def _compared(self, one: NamedInput, usual: float, row: RowValues) -> str:
        about, amount = one.about, _amount(one.about, row)
        assert amount is not None
        digits = _digits(amount, usual)
        said = f"{' per '.join(about.columns)} {written(amount, digits)} (its usual {written(usual, digits)}"
        if about.feature and about.feature.scale and about.unit == "excess":
            excess, whole = row.derived(one.key), _logged(amount, about) - _logged(usual, about)
            if abs(excess) > _LATELY * abs(whole):
                said += f", and {written(_unlogged(_logged(amount, about) - excess, about))} of late"
        return said + ")"

    def _usual_amount(self, one: NamedInput, row: RowValues) -> float | None:
        """Return the usual value, under a comparison's link, of what it compares. There may be none."""
        about = one.about
        if not about.links or not about.columns or any(row.link(link) is None for link in about.links):
            return None
        if (amount := _amount(about, row)) is None:
            return None
        if about.feature and about.feature.aggregate not in COMPARISONS:
            return None
        if about.feature:
            usual = self._quoted(replace(about.feature, aggregate="usual", scale=None), row)
            first = self._quoted(of_same_events(about.feature, "rows"), row) == 0
            return None if usual is None or first else _unlogged(usual, about)
        if (excess := self._comparisons.get(("excess", about.links, about.columns))) is None:
            return None
        return _unlogged(_logged(amount, about) - row.derived(excess.key), about)

    def _quoted(self, feature: Feature, row: RowValues) -> float | None:
        one = self._history.get(feature)
        return None if one is None or math.isnan(value := row.derived(one.key)) else value


def beside_usual(name: str, own: Any, usual: Any) -> str:
    """Write both values, with as many digits as it takes to tell them apart."""
    if usual is None:
        return f"{name} {written(own)}"
    digits = _digits(own, usual)
    return f"{name} {written(own, digits)} (usual {written(usual, digits)})"


def odds_words(effect: float) -> str:
    """Say what an effect does to the odds, as in "40 times the odds" or "odds 20% lower"."""
    factor = math.exp(min(abs(effect), 30))
    if factor < 2:
        return f"odds {abs(math.expm1(effect)):.0%} {'higher' if effect > 0 else 'lower'}"
    times = written(float(f"{factor:.2g}"), 2)
    return f"{times} times the odds" if effect > 0 else f"odds {times} times lower"


def as_dates(days: pa.Array | pa.ChunkedArray, zone: str | None) -> pa.Array:
    seconds = np.round(np.clip(np.asarray(days.cast(pa.float64())), *_DAYS) * DAY)
    return pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s", zone))


def as_days(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo `as_dates`. A column that holds no dates is returned as it is."""
    if not pa.types.is_timestamp(column.type):
        return column
    return pc.divide(column.cast(pa.int64()).cast(pa.float64()), DAY)


def _digits(own: float | str | datetime | None, usual: float | str | datetime) -> int:
    return next((digits for digits in range(3, 7) if written(own, digits) != written(usual, digits)), 3)


def _weekday(one: NamedInput, value: Any) -> str | None:
    """Name the day, if this is the weekday that the model derives. A column of the user's may count otherwise."""
    if one.own or one.key != WEEKDAY:
        return None
    return f"{one.about.name} {calendar.day_name[int(value)]}"


def _title(about: Description, row: RowValues) -> str:
    """Return an input's title with the row's own values in it, as in "card c17 and shop s2"."""
    links = " and ".join(about.links)
    held = " and ".join(f"{link} {row.link(link)}" for link in about.links)
    return held + about.title.removeprefix(links) if about.title.startswith(links) else f"{about.title} ({held})"


def _amount(about: Description, row: RowValues) -> float | None:
    """Return the row's value of the column that is compared, or of the ratio of two."""
    values = [row.own(name) for name in about.columns]
    if any(value is None or isinstance(value, str) or math.isnan(value) for value in values):
        return None
    if len(values) == 1:
        return float(values[0])
    return values[0] / values[1] if min(values) > 0 else None


def _logged(value: float, about: Description) -> float:
    """Amounts are compared on a log scale, which is flat near zero unless they are ratios."""
    return math.copysign(math.log1p(abs(value) / about.typical), value) if about.typical else math.log(value)


def _unlogged(value: float, about: Description) -> float:
    if about.typical:
        return math.copysign(about.typical * math.expm1(min(abs(value), 700)), value)
    return math.exp(min(value, 700))
