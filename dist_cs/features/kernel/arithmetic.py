"""The arithmetic of formulas."""

import math
from typing import Any

import numpy as np

from dist_cs.features.kernel.code import Array, Op, inlined

_LARGEST = float(np.finfo(np.float32).max)
_LOG_2 = math.log(2)
_SERIES = tuple(1 / math.factorial(term) for term in range(12))


@inlined
def compute(steps: Array, r: Array, lanes: int, faded: float) -> None:
    """Do each step for all lanes of the registers `r` before the next, so that finding out what it is costs little."""
    for step in range(len(steps)):
        op, to, a, b, c = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3], steps[step, 4]
        if op == Op.ADD:
            for i in range(lanes):
                r[to, i] = np.float32(r[a, i] + r[b, i])
        elif op == Op.SUBTRACT:
            for i in range(lanes):
                r[to, i] = np.float32(r[a, i] - r[b, i])
        elif op == Op.MULTIPLY:
            for i in range(lanes):
                r[to, i] = np.float32(r[a, i] * r[b, i])
        elif op == Op.DIVIDE:
            for i in range(lanes):
                r[to, i] = np.float32(r[a, i] / r[b, i])
        elif op == Op.LEAST:
            for i in range(lanes):
                r[to, i] = r[a, i] if r[a, i] < r[b, i] else r[b, i]
        elif op == Op.GREATEST:
            for i in range(lanes):
                r[to, i] = r[a, i] if r[a, i] > r[b, i] else r[b, i]
        elif op == Op.ABOVE:
            for i in range(lanes):
                r[to, i] = r[a, i] > r[b, i]
        elif op == Op.GIVEN:
            for i in range(lanes):
                r[to, i] = not np.isnan(r[a, i])
        elif op == Op.WHERE:
            for i in range(lanes):
                if_true, if_false = r[b, i], r[c, i]
                r[to, i] = if_true if r[a, i] else if_false
        elif op == Op.FADING:
            for i in range(lanes):
                r[to, i] = fading(max(r[a, i] - r[b, i], 0.0) * r[c, i], faded)
        else:
            for i in range(lanes):
                r[to, i] = np.float32(_function(op, r[a, i], r[b, i]))


@inlined
def fading(scales: float, faded: float) -> Any:
    """Return what is left of an event after so many time scales, which is e to their negative power.

    The C library's `exp` would take an eighth of the whole kernel's time. This one has no call and no branch.
    """
    power = -min(scales, faded)
    halvings = np.rint(power * (1 / _LOG_2))
    rest = power - halvings * _LOG_2
    square = rest * rest
    even = odd = 0.0
    for term in range(len(_SERIES) - 2, -1, -2):
        even, odd = even * square + _SERIES[term], odd * square + _SERIES[term + 1]
    left = (even + odd * rest) * np.int64(np.int64(halvings) + 1023 << 52).view(np.float64)
    return left if scales < faded else 0.0


@inlined
def put(outputs: Array, registers: Array, out: Array, first: int, lanes: int) -> None:
    """Copy the features of some rows out. What overflowed becomes the largest number, and a NaN stays one."""
    for feature in range(len(outputs)):
        values, line = registers[outputs[feature]], out[feature, first:]
        for lane in range(lanes):
            value = values[lane]
            line[lane] = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value


@inlined
def _function(op: int, a: float, b: float) -> Any:
    if op == Op.ROOT:
        return np.sqrt(a)
    if op == Op.LOG:
        return np.log(a)
    if op == Op.LOG1P:
        return _log1p(a)
    size = abs(a) / b
    return np.copysign(_log1p(size) if size < np.inf else np.log(abs(a)) - np.log(b), a)


@inlined
def _log1p(value: float) -> Any:
    """The plain log is several times as fast, and as exact where the value is not tiny."""
    return np.log1p(value) if abs(value) < 0.01 else np.log(1 + value)
