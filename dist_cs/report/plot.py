"""Line plots as inline SVG. Importing a plotting library would take longer than the rest of the report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from dist_cs.report.markup import tag

WIDTH, HEIGHT = 380, 250  # about a phone's width, so that the text is never scaled far
LEFT, RIGHT, TOP, BOTTOM = 54, 366, 10, 208


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    log: bool = False
    whole: bool = False  # it counts things, so no tick falls between two numbers

    def share(self, values: ArrayLike) -> np.ndarray:
        """Say how far along the axis each value lies, from 0 to 1."""
        scale: Callable[..., np.ndarray] = np.log if self.log else np.asarray
        values = np.maximum(values, self.low) if self.log else values
        return np.asarray((scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low)))

    def ticks(self) -> list[float]:
        """Choose three to seven round values."""
        if self.log and self.high / self.low >= 10:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            steps = (1, 2, 5) if self.high / self.low <= 100 else (1,)
            stride = 1 + len(powers) // 8
            ticks = [step * 10.0**power for power in range(powers.start, powers.stop, stride) for step in steps]
        else:
            unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 6))
            gap = next(step * unit for step in (1, 2, 5, 10) if (self.high - self.low) / (step * unit) <= 6)
            gap = max(gap, 1) if self.whole else gap
            ticks = [gap * count for count in range(math.floor(self.low / gap), math.ceil(self.high / gap) + 1)]
        return [tick for tick in ticks if self.low * (1 - 1e-9) <= tick <= self.high * (1 + 1e-9)]


@dataclass(frozen=True)
class Series:
    """`style` holds classes of the style sheet: a colour from c0 to c4, and perhaps dashed or dots."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: str
    spans: tuple[np.ndarray, np.ndarray] | None = None  # a vertical bar through each point


def plot(
    title: str, caption: str, x: Axis, y: Axis, series: Sequence[Series], band: tuple[float, float] | None = None
) -> Element:
    """Draw a figure with its title, legend and caption. `band` shades a stretch of the x axis."""

    def across(values: ArrayLike) -> np.ndarray:
        return np.round(LEFT + x.share(values) * (RIGHT - LEFT), 1)

    def up(values: ArrayLike) -> np.ndarray:
        return np.round(BOTTOM - np.minimum(y.share(values), 1e3) * (BOTTOM - TOP), 1)

    pieces = []
    if band:
        start, end = across(band)
        pieces.append(
            tag("rect", x=start - 1, y=TOP, width=round(end - start + 2, 1), height=BOTTOM - TOP, class_="band")
        )
    for tick in x.ticks():
        pieces.append(tag("path", d=f"M{across(tick)} {TOP}V{BOTTOM}", class_="grid"))
        pieces.append(tag("text", f"{tick:g}", x=across(tick), y=BOTTOM + 16, text_anchor="middle"))
    for tick in y.ticks():
        pieces.append(tag("path", d=f"M{LEFT} {up(tick)}H{RIGHT}", class_="grid"))
        pieces.append(tag("text", f"{tick:g}", x=LEFT - 6, y=up(tick) + 4, text_anchor="end"))
    pieces.append(tag("text", x.title, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6, text_anchor="middle"))
    pieces.append(
        tag("text", y.title, transform=f"translate(11 {(TOP + BOTTOM) / 2}) rotate(-90)", text_anchor="middle")
    )

    shapes = []
    for one in series:
        xs, ys = across(one.x), up(one.y)
        if one.spans:
            bars = "".join(f"M{at} {low}V{high}" for at, low, high in zip(xs, *map(up, one.spans), strict=True))
            shapes.append(tag("path", d=bars, class_=f"{one.style} span"))
        points = [f"{at} {height}" for at, height in zip(xs, ys, strict=True)]
        line = "".join(f"M{point}h0" for point in points) if "dots" in one.style else "M" + "L".join(points)
        shapes.append(tag("path", d=line, class_=one.style))
    # An inner viewport cuts off the lines that leave the plot.
    box = {"x": LEFT - 6, "y": TOP - 6, "width": RIGHT - LEFT + 12, "height": BOTTOM - TOP + 12}
    pieces.append(tag("svg", *shapes, viewBox=" ".join(map(str, box.values())), class_="marks", **box))

    picture = tag("svg", *pieces, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=f"{title}. {caption}")
    legend = tag("ul", *(tag("li", tag("i", class_=one.style), one.name) for one in series), class_="legend")
    return tag("figure", tag("h3", title), picture, legend, tag("figcaption", caption))
