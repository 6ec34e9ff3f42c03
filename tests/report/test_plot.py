"""A plot puts each point where its axes say."""

from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs.report.plot import Axis, Series, plot
from tests.report.support import HOSTILE, words


def ticks(figure, side):
    """Each label of an axis, and where it stands."""
    labels = figure.findall(f".//g[@class='axis {side}']/g/text")
    return {label.text: float(label.get("x" if side == "bottom" else "y")) for label in labels if label.text}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(1e-6, 1e12), st.floats(0, 1))
@pytest.mark.filterwarnings("error")
def test_a_dot_stands_where_the_labels_of_its_axis_say(high, share):
    figure = fromstring(plot("", "", Axis("", 0, high), Axis("", 0, 1), [Series("", [share * high], [1], "c0 dots")]))
    labelled = sorted((float(text.replace(",", "")), at) for text, at in ticks(figure, "bottom").items())
    assert len(labelled) >= 4
    dot = figure.find(".//circle")
    assert float(dot.get("cx")) == pytest.approx(np.interp(share * high, *zip(*labelled, strict=True)), abs=0.3)
    assert float(dot.get("cy")) == ticks(figure, "left")["1"]


def test_an_axis_of_dates_shows_as_many_as_fit():
    days = {float(day): f"2024-01-{day:02}" for day in range(1, 31)}
    page = plot("", "", Axis.labelled("", 1, 30, days), Axis("", 0, 1), [Series("", [1, 30], [0, 1], "c0")])
    assert list(ticks(fromstring(page), "bottom")) == ["2024-01-01", "2024-01-11", "2024-01-21"]


def test_names_stay_text():
    x = Axis.labelled(HOSTILE, 0, 1, {0.5: HOSTILE})
    page = plot(HOSTILE, HOSTILE, x, Axis("", 0, 1), [Series(HOSTILE, [0, 1], [0, 1], "c0")])
    assert "<script" not in page
    assert words(page).count(HOSTILE) == 5
