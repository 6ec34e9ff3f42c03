"""The arc sweeps and the row-wise products around them.

Each kernel fills rows `low` to `high` of a buffer that it is given, and a row's result depends on nothing but that
row's inputs. Both sweeps pull, so threads and workers never write to the same row. The hidden layer of an arc
u -> n is act(P[u] + Q[n]); `smooth` selects tanh over ReLU. Tables are C-contiguous.

Under tanh the two tables hold e^(2P) and e^(2Q), made per node by `exponentiate`. An arc then costs one division:
tanh(P + Q) = 1 - 2 / (1 + e^(2P) e^(2Q)). Going forward, two arcs share that division.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dist_cs.compiling import compiled
from dist_cs.gnn.vectors import (
    Lanes,
    at_least,
    at_most,
    exp_twice,
    fma,
    load,
    magnitude,
    prefetch,
    store,
    total,
    where_positive,
    zeros,
)

Array = NDArray[Any]

kernel: Any = compiled(nogil=True, error_model="numpy")
inline = njit(inline="always")

# Arcs are counted without a sign, which spares every look-up Numba's test for a negative index.
_NEXT = np.uint64(1)
_AHEAD = np.uint64(32)  # arcs between asking for a row and using it
_HUGE = 1e15  # a denominator at which tanh is 1 to the last bit or two, and whose square is still a float32


@inline
def activate(p: Any, q: Any, smooth: bool) -> Any:
    return 1.0 - 2.0 / fma(p, q, 1.0) if smooth else at_least(p + q, 0.0)


@inline
def _two_tanh(p: Any, other_p: Any, q: Any, weight: Any, other_weight: Any) -> Any:
    """The weighted sum of two arcs' tanh, over their common denominator."""
    below, other_below = at_most(fma(p, q, 1.0), _HUGE), at_most(fma(other_p, q, 1.0), _HUGE)
    return fma(fma(below, other_weight, other_below * weight) / (below * other_below), -2.0, weight + other_weight)


@inline
def times_slope(value: Any, p: Any, q: Any, smooth: bool) -> Any:
    """value * act'(P + Q)."""
    if smooth:
        below_one = 2.0 / fma(p, q, 1.0)
        return value * below_one * (2.0 - below_one)
    return where_positive(p + q, value)


@kernel
def exponentiate(table: Array, out: Array, low: int, high: int, lanes: Lanes) -> None:
    """out[n] = e^(2 table[n]), for tanh. `out` may be `table`."""
    for n in range(low, high):
        store(out, n, exp_twice(load(table, n, lanes)))


@kernel
def pull(
    starts: Array, ends: Array, weights: Array, scale: Array, P: Array, Q: Array, out: Array,
    low: int, high: int, lanes: Lanes, smooth: bool,
) -> None:  # fmt: skip
    """The forward arc sweep: out[n] = scale[n] * sum over arcs u -> n of weight * act(P[u] + Q[n])."""
    last = np.uint64(len(ends)) - _NEXT
    for n in range(low, high):
        q = load(Q, n, lanes)
        summed = zeros(Q, lanes)
        start = starts[n]
        pairs = (starts[n + 1] - start) // 2 if smooth else 0
        for pair in range(pairs):
            first = np.uint64(start + 2 * pair)
            second = first + _NEXT
            prefetch(P, ends[min(first + _AHEAD, last)], lanes)
            prefetch(P, ends[min(second + _AHEAD, last)], lanes)
            p, other_p = load(P, ends[first], lanes), load(P, ends[second], lanes)
            summed = summed + _two_tanh(p, other_p, q, weights[first], weights[second])
        for arc in range(np.uint64(start + 2 * pairs), np.uint64(starts[n + 1])):
            prefetch(P, ends[min(arc + _AHEAD, last)], lanes)
            summed = fma(activate(load(P, ends[arc], lanes), q, smooth), weights[arc], summed)
        store(out, n, summed * scale[n, 0])


@kernel
def pull_back(
    starts: Array, ends: Array, weights: Array, P: Array, Q: Array, G: Array, out: Array,
    low: int, high: int, lanes: Lanes, smooth: bool,
) -> None:  # fmt: skip
    """The adjoint arc sweep: out[u] = sum over arcs u -> n of weight * G[n] * act'(P[u] + Q[n])."""
    last = np.uint64(len(ends)) - _NEXT
    for u in range(low, high):
        p = load(P, u, lanes)
        summed = zeros(P, lanes)
        for arc in range(np.uint64(starts[u]), np.uint64(starts[u + 1])):
            later, n = ends[min(arc + _AHEAD, last)], ends[arc]
            prefetch(Q, later, lanes)
            prefetch(G, later, lanes)
            summed = fma(times_slope(load(G, n, lanes), p, load(Q, n, lanes), smooth), weights[arc], summed)
        store(out, u, summed)


@kernel
def pull_slopes(
    starts: Array, ends: Array, weights: Array, scale: Array, P: Array, Q: Array, G: Array, out: Array, pulled: Array,
    low: int, high: int, lanes: Lanes, smooth: bool,
) -> None:  # fmt: skip
    """The gradient of Q: out[n - low] = G[n] * sum over arcs u -> n of weight * act'(P[u] + Q[n]).

    pulled[n - low] gets what `pull` gives, which comes almost free here.
    """
    last = np.uint64(len(ends)) - _NEXT
    for n in range(low, high):
        q = load(Q, n, lanes)
        slopes = units = zeros(Q, lanes)
        for arc in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
            prefetch(P, ends[min(arc + _AHEAD, last)], lanes)
            p = load(P, ends[arc], lanes)
            slopes = slopes + times_slope(weights[arc], p, q, smooth)
            units = fma(activate(p, q, smooth), weights[arc], units)
        store(out, n - low, slopes * load(G, n, lanes))
        store(pulled, n - low, units * scale[n, 0])


@kernel
def affine(X: Array, W: Array, base: Array, out: Array, low: int, high: int, lanes: Lanes) -> None:
    """out[n] = base[n] + X[n, :len(W)] @ W. A base of one row serves every n, and `out` may be `base`.

    BLAS would do, but it does not promise a row the same bits whichever rows come with it, and a boundary row is
    computed again by every worker that needs it.
    """
    step = 1 if len(base) > 1 else 0
    n = low
    while n + 4 <= high:  # four rows at once hide the latency of the multiply-add
        a, b = load(base, n * step, lanes), load(base, (n + 1) * step, lanes)
        c, d = load(base, (n + 2) * step, lanes), load(base, (n + 3) * step, lanes)
        xa, xb, xc, xd = X[n], X[n + 1], X[n + 2], X[n + 3]
        for k in range(len(W)):
            w = load(W, k, lanes)
            a, b, c, d = fma(w, xa[k], a), fma(w, xb[k], b), fma(w, xc[k], c), fma(w, xd[k], d)
        store(out, n, a)
        store(out, n + 1, b)
        store(out, n + 2, c)
        store(out, n + 3, d)
        n += 4
    for rest in range(n, high):
        a = load(base, rest * step, lanes)
        for k in range(len(W)):
            a = fma(load(W, k, lanes), X[rest, k], a)
        store(out, rest, a)


@kernel
def convert(table: Array, out: Array, lanes: Lanes) -> None:
    """Copy a table into one of the same shape. Either may be of half precision."""
    for n in range(len(table)):
        store(out, n, load(table, n, lanes))


@kernel
def scale_rows(scale: Array, table: Array, low: int, high: int, lanes: Lanes) -> None:
    """table[n] *= scale[n]."""
    for n in range(low, high):
        store(table, n, load(table, n, lanes) * scale[n, 0])


@kernel
def settle(new: Array, state: Array, low: int, high: int, lanes: Lanes) -> tuple[float, float]:
    """Copy `new` over `state`. Returns the L1 norms of the change and of the new state."""
    change, size = zeros(new, lanes), zeros(new, lanes)
    for n in range(low, high):
        row = load(new, n, lanes)
        change = change + magnitude(row - load(state, n, lanes))
        size = size + magnitude(row)
        store(state, n, row)
    return total(change), total(size)


@kernel
def drop(values: Array, draws: Array, below: float, gain: float) -> None:
    """Zero the values whose draw is under `below`, and multiply the rest by `gain`."""
    for i in range(len(values)):
        values[i] *= gain * (draws[i] >= below)
