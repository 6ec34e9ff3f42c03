"""What every derived input says about itself, so that nothing has to be read out of its name."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from dist_cs.features.declarations import NEVER, Feature
from dist_cs.messages import written
from dist_cs.read.clock import UNITS

Unit = Literal["count", "duration", "share", "ratio", "value", "excess", "spreads", "level"]
"""A ratio is held as its log. A value is in its column's unit, an excess is a difference of two of those, and a level
has no unit that a reader would know."""
_SPANS = UNITS | {"year": 365 * UNITS["day"]}


@dataclass(frozen=True)
class Description:
    name: str
    """Such as "card: rows in about the last day"."""
    code: str
    """Such as "card.rows". It is the same in every run, and at every time scale."""
    family: str
    """The code that like inputs share, such as "card.amount_vs_usual" for all that compare a card's amounts."""
    subject: str
    """What it describes, such as a link or a pair of them."""
    links: tuple[str, ...] = ()
    """The row's links by which it is found."""
    columns: tuple[str, ...] = ()
    """The user's columns, of the rows or of the edges, from which it is made."""
    unit: Unit = "level"
    typical: float | None = None
    """As in `Feature`."""
    dated: bool = True
    """Whether durations are seconds."""
    feature: Feature | None = None
    """The declaration, if it is a feature of history."""
    title: str = ""
    """The part of the name before its colon, if it has one."""

    @classmethod
    def of(cls, title: str, what: str, *, code: str = "", family: str = "", **more: Any) -> Description:
        """Describe `what` of `title`. The codes are given without the title, and by default follow from `what`."""
        own, like = (".".join(map(_slug, filter(None, (title, one)))) for one in (code or what, family or code or what))
        more.setdefault("subject", title or what)
        return cls(f"{title}: {what}" if title else what, own, like, title=title, **more)

    def words(self, value: float) -> str:
        """Write a value of this input for a person."""
        if math.isnan(value):
            return "none"
        if self.unit == "duration":
            return "never" if value >= NEVER else duration_words(value) if self.dated else written(value)
        if self.unit == "count":
            return written(round(value, 2))
        if self.unit == "share":
            return f"{written(round(100 * value, 2), 2)}%"
        if self.unit == "ratio":
            return f"{written(math.exp(value), 2)} to 1"
        if self.unit == "spreads":
            return f"{written(abs(value), 2)} spreads {'below' if value < 0 else 'above'}"
        if self.unit == "excess":
            return f"{value:+.2f}" + (" on a log scale" if self.typical else "")
        if self.unit == "value" and self.typical:
            return written(math.copysign(self.typical * math.expm1(min(abs(value), 700)), value))
        return written(value)


class Derived(NamedTuple):
    """One column that a model adds to the user's own."""

    key: str
    """The name by which the model's encoder knows it. That of an older model may not be the one to show."""
    about: Description
    values: NDArray[Any]

    @classmethod
    def of(cls, title: str, what: str, values: NDArray[Any], **more: Any) -> Derived:
        """Return a column that is known by the name which `Description.of` gives it."""
        about = Description.of(title, what, **more)
        return cls(about.name, about, values)


def duration_words(seconds: float) -> str:
    unit = next((unit for unit in ("day", "hour", "minute") if abs(seconds) >= 2 * UNITS[unit]), "second")
    return f"{written(round(seconds / UNITS[unit], 3), 2)} {unit}s"


def span_words(span: float, numeric_time: str | None) -> str:
    """Write a time scale roughly, as it follows "in about the last"."""
    if numeric_time is not None:
        return f"{float(f'{span:.1g}'):,.12g} of {numeric_time}"
    unit = next((unit for unit in reversed(_SPANS) if span >= 0.9 * _SPANS[unit]), "second")
    count = round(span / _SPANS[unit]) or float(f"{span:.1g}")
    return unit if count == 1 else f"{count:,} {unit}s"


def noun(link: str) -> str:
    """Return what a link's column names: "owner user" for OwnerUserId, and "payer" for payer_id."""
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|_", " ", link).lower().split()
    return " ".join(words[:-1] if len(words) > 1 and words[-1] in ("id", "key", "fk") else words) or link


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", text.casefold()).strip("_") or text
