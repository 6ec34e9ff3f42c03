"""Linear interpolation with the results of NumPy's, several times as fast on values in no order.

With `np.interp`, `predict` on 300,000 timed rows takes 1.6 times the CPU.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dist_cs.compiling import compiled
from dist_cs.errors import InputError

Floats = NDArray[np.float64]


def interpolated(values: Floats, knots: Floats, scores: Floats) -> Floats:
    """Return the curve through rising `knots` and their `scores` at each value. It is level beyond its ends."""
    if knots.shape != scores.shape or knots.ndim != 1 or not len(knots):  # they may come from a file
        raise InputError("The model's scaling of a feature is damaged. Copy the model again, or fit again.")
    return _interpolated(*(np.require(array, np.float64, ["C", "W"]) for array in (values, knots, scores)))


@compiled(nogil=True, error_model="numpy")
def _interpolated(values: Floats, knots: Floats, scores: Floats) -> Floats:
    curve, last = np.empty(len(values)), len(knots) - 1
    slopes = slopes_of(knots, scores)
    lefts, span = np.zeros(len(values), np.uint32), len(knots)
    while span > 1:  # all values take each step of the search together, so that no step waits for a branch
        half = np.uint32(span // 2)
        for row in range(len(values)):
            lefts[row] += half * np.uint32(knots[lefts[row] + half] <= values[row])
        span -= span // 2
    lowest, highest = knots[0], knots[last]
    for row in range(len(values)):  # nor is there a branch here
        curve[row] = slopes[lefts[row]] * (min(max(values[row], lowest), highest) - knots[lefts[row]])
        curve[row] += scores[lefts[row]]
    for row, value in enumerate(values):
        if not np.isfinite(curve[row]):
            curve[row] = at_extremes(value, lefts[row], last, knots, scores, slopes[lefts[row]])
    return curve


@compiled(nogil=True, error_model="numpy")
def slopes_of(knots: Floats, scores: Floats) -> Floats:
    slopes = np.zeros(len(knots))
    for left in range(len(knots) - 1):
        slopes[left] = (scores[left + 1] - scores[left]) / (knots[left + 1] - knots[left])
    return slopes


@compiled(nogil=True, error_model="numpy")
def at_extremes(value: float, left: int, last: int, knots: Floats, scores: Floats, slope: float) -> Any:
    """Return the curve at a value for which the plain formula overflows, given the knot before it and the last."""
    if left == last or value <= knots[left]:
        return scores[left]
    found = slope * (value - knots[left]) + scores[left]
    if np.isnan(found):  # the distance from the left knot overflows
        found = slope * (value - knots[left + 1]) + scores[left + 1]
    if not np.isfinite(found):  # the slope overflows between knots that are less than about 1e-308 apart
        share = (value - knots[left]) / (knots[left + 1] - knots[left])
        found = scores[left] + share * (scores[left + 1] - scores[left])
    return found
