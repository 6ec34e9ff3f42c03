"""Plots as inline SVG. They are drawn by leather, since importing matplotlib takes longer than a whole report."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self
from xml.etree.ElementTree import Element, tostring

import leather
import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from dist_cs.report.markup import render

WIDTH, HEIGHT = 440, 310  # at a phone's width the text is still legible
_ROOM = 40  # letters of tick labels that fit side by side
_LONG_NUMBER = re.compile(r"(?<=\d\.\d)\d+")


@dataclass(frozen=True)
class Axis:
    """The drawn axis runs on to a round number at each end. Values beyond `low` and `high` are left out."""

    title: str
    low: float
    high: float
    form: str = ",.10g"  # of its numbers
    whole: bool = False  # it counts things, so no label falls between two numbers
    labels: Mapping[float, str] | None = None  # in place of round numbers

    @classmethod
    def labelled(cls, title: str, low: float, high: float, labels: Mapping[float, str]) -> Self:
        """Return an axis of dates or other words, with as many of them as fit side by side."""
        fitting = max(2, _ROOM // (2 + max(map(len, labels.values()))))
        return cls(title, low, high, labels=dict(list(labels.items())[:: math.ceil(len(labels) / fitting)]))

    def label(self, value: Any, *_: int) -> str:
        if self.labels is not None:
            return self.labels[value]
        return "" if self.whole and value % 1 else format(float(value), self.form)


@dataclass(frozen=True)
class Series:
    """`style` holds classes of the style sheet: a colour from c0 to c4, and perhaps dashed, dots or hollow dots.

    A line breaks at NaN. A series with no name is not in the legend.
    """

    name: str
    x: ArrayLike
    y: ArrayLike
    style: str

    @classmethod
    def bars(cls, name: str, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str) -> Self:
        """Return a vertical line at each x."""
        ends = np.column_stack(np.broadcast_arrays(low, high, np.full(np.shape(x), np.nan)))
        return cls(name, np.repeat(x, 3), ends.ravel(), style)


class _Styled(leather.Shape):
    """One of leather's shapes, which takes its look from the style sheet and has its legend in the page's text."""

    def __init__(self, style: str) -> None:
        self._style = style
        self._shape = leather.Dots("currentColor", 5) if "dots" in style else leather.Line("currentColor")

    def validate_series(self, series: leather.Series) -> None:
        self._shape.validate_series(series)

    def to_svg(self, *arguments: Any) -> Element:
        group: Element = self._shape.to_svg(*arguments)
        group.set("class", f"marks {self._style}")
        return group

    def legend_to_svg(self, *_: Any) -> list[Element]:
        return []


def plot(title: str, caption: str, x: Axis, y: Axis, series: Sequence[Series]) -> Markup:
    """Draw a figure with its title, legend and caption. With no point inside the axes, there is no figure."""
    chart, drawn = leather.Chart(), []
    _add(x, chart.add_x_scale, chart.add_x_axis)
    _add(y, chart.add_y_scale, chart.add_y_axis)
    for one in series:
        points = zip(np.asarray(one.x, float).tolist(), np.asarray(one.y, float).tolist(), strict=True)
        inside = [(a, b) if x.low <= a <= x.high and y.low <= b <= y.high else (None, None) for a, b in points]
        if any(a is not None for a, _ in inside):
            chart.add_series(leather.Series(inside), _Styled(one.style))
            drawn.append(one)
    if not drawn:
        return Markup()
    group = chart.to_svg_group(WIDTH, HEIGHT)
    for element in group.iter():  # leather writes each coordinate with 28 digits
        element.attrib = {name: _LONG_NUMBER.sub("", value) for name, value in element.items() if value}
    drawing = Markup(tostring(group, "unicode"))
    return render("plot.html", title=title, caption=caption, drawing=drawing, series=drawn, width=WIDTH, height=HEIGHT)


def _add(axis: Axis, add_scale: Callable[..., None], add_axis: Callable[..., None]) -> None:
    add_scale(float(axis.low), float(axis.high))
    add_axis(None if axis.labels is None else list(axis.labels), axis.label, axis.title or None)
