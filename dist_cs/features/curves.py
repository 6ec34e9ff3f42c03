"""Linear interpolation with the results of NumPy's, several times as fast on values in no order.

With `np.interp`, `predict` on 300,000 timed rows takes 1.6 times the CPU.
"""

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
    slopes = np.append((scores[1:] - scores[:-1]) / (knots[1:] - knots[:-1]), 0.0)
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
        if np.isfinite(curve[row]):
            continue
        left = np.uint64(lefts[row])
        if left == last or value <= knots[left]:
            curve[row] = scores[left]
            continue
        right = left + np.uint64(1)
        curve[row] = slopes[left] * (value - knots[left]) + scores[left]
        if np.isnan(curve[row]):  # the distance from the left knot overflows
            curve[row] = slopes[left] * (value - knots[right]) + scores[right]
        if not np.isfinite(curve[row]):  # the slope overflows between knots that are less than about 1e-308 apart
            share = (value - knots[left]) / (knots[right] - knots[left])
            curve[row] = scores[left] + share * (scores[right] - scores[left])
    return curve
