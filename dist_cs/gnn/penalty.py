"""Scarselli's soft contraction penalty.

An arc's block of the Jacobian is J[i, j] = share * sum over k of V[k, i] act'[k] A[j, k]. S[u, j] adds |J[i, j]| over
i and over the arcs out of u, and max S < 1 makes the sweep a local contraction. The penalty is
weight * sum of max(0, S - threshold)^2.
"""

import numpy as np

from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import SCRATCH, Pass, current
from dist_cs.gnn.kernels import Array, activate, kernel, times_slope
from dist_cs.gnn.vectors import Lanes, fma, lanes, load, store, total, zeros

PUSH = SCRATCH + "push"
"""The penalty's derivative by S."""


def measure(worker: PartitionWorker, threshold: float, weight: float) -> list[tuple[float, float]]:
    """Fill the PUSH table. Returns each block's penalty and largest S."""
    run = current(worker)
    form = run.network.form
    push = worker.table(PUSH, form.state, run.shared.dtype, boundary=True)
    products = [_products(run, r) for r in range(form.relations)]

    def work(block: Block) -> tuple[float, float]:
        sums = np.zeros((block.high - block.low, form.state))
        for r, M in zip(run.channels, products, strict=True):
            column_sums(*r.reverse, r.scale, r.P, r.Q, M, sums, block.low, block.high, lanes(form.hidden), form.smooth)
        excess = np.maximum(sums - threshold, 0)
        push[block.rows] = 2 * weight * excess
        return weight * float(np.square(excess).sum()), float(sums.max())

    return worker.each_block(work)


def source_gradient(worker: PartitionWorker, r: int, block: Block, grads: dict[str, Array]) -> Array:
    """The penalty's gradient by the block's rows of P. What it owes to A and V directly is added to `grads`."""
    run = current(worker)
    by_rows, by_products = _pull(worker, r, block, at_source=True)
    state = run.network.form.state
    by_products = by_products.reshape(state, state, -1)
    grads["V"][r] += np.einsum("ijk,jk->ki", by_products, run.w["A"][r])
    grads["A"][r] += np.einsum("ijk,ki->jk", by_products, run.w["V"][r])
    return by_rows


def target_gradient(worker: PartitionWorker, r: int, block: Block) -> Array:
    """The penalty's gradient by the block's rows of Q."""
    return _pull(worker, r, block, at_source=False)[0]


def _products(run: Pass, r: int) -> Array:
    """M[i * state + j, k] = V[k, i] A[j, k]."""
    return np.ascontiguousarray(run.w["V"][r].T[:, None] * run.w["A"][r]).reshape(-1, run.network.form.hidden)


def _pull(worker: PartitionWorker, r: int, block: Block, *, at_source: bool) -> tuple[Array, Array]:
    run = current(worker)
    form, relation, M = run.network.form, run.channels[r], _products(run, r)
    by_rows, by_products = np.empty((block.high - block.low, form.hidden), M.dtype), np.zeros_like(M)
    pull_penalty(
        *(relation.reverse if at_source else relation.arcs), relation.scale, relation.P, relation.Q, M,
        worker.tables[PUSH], by_rows, by_products, block.low, block.high, lanes(form.hidden), form.smooth, at_source,
    )  # fmt: skip
    return by_rows, by_products


@kernel
def column_sums(
    starts: Array, ends: Array, weights: Array, scale: Array, P: Array, Q: Array, M: Array, sums: Array,
    low: int, high: int, lanes: Lanes, smooth: bool,
) -> None:  # fmt: skip
    state = sums.shape[1]
    for u in range(low, high):
        p = load(P, u, lanes)
        for arc in range(starts[u], starts[u + 1]):
            n = ends[arc]
            slope = times_slope(weights[arc] * scale[n, 0], p, load(Q, n, lanes), smooth)
            for j in range(state):
                column = 0.0
                for i in range(state):
                    column += abs(total(slope * load(M, i * state + j, lanes)))
                sums[u - low, j] += column


@kernel
def pull_penalty(
    starts: Array, ends: Array, weights: Array, scale: Array, P: Array, Q: Array, M: Array, push: Array,
    by_rows: Array, by_products: Array, low: int, high: int, lanes: Lanes, smooth: bool, at_source: bool,
) -> None:  # fmt: skip
    state = push.shape[1]
    for row in range(low, high):
        summed = zeros(P, lanes)
        for arc in range(starts[row], starts[row + 1]):
            u, n = (row, np.int64(ends[arc])) if at_source else (np.int64(ends[arc]), row)
            for j in range(state):
                if push[u, j] > 0:
                    p, q = load(P, u, lanes), load(Q, n, lanes)
                    slope = times_slope(weights[arc] * scale[n, 0], p, q, smooth)
                    for i in range(state):
                        entry = i * state + j
                        terms = slope * load(M, entry, lanes)
                        force = push[u, j] * np.sign(total(terms))
                        store(by_products, entry, fma(slope, force, load(by_products, entry, lanes)))
                        if smooth:  # ReLU's slope does not change with x
                            summed = fma(terms * activate(p, q, True), -2 * force, summed)
        store(by_rows, row - low, summed)
