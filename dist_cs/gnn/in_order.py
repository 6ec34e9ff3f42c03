"""A network's exact fixed point where every arc leads to a later row: one pass, in which sources come first.

A batch and live scoring share these functions. A row's result depends on its inputs and on what its sources send, and
on neither the order of those nor the rows that come with it, so the two give the same bits.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dist_cs.engine.partition import Arcs
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn import kernels
from dist_cs.gnn.forward import INPUTS, SCRATCH, current
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.perturbed import read_out

SENT = SCRATCH + "sent"
"""What each row sends to later ones: x A + l B of each relation, side by side."""


class EarlierRows(NamedTuple):
    """The rows from which each row gets messages. Those of row n in relation r start at `starts[r, n]`."""

    starts: Array
    ends: Array

    @classmethod
    def of(cls, relations: Sequence[Arcs]) -> Self:
        firsts = np.cumsum([0, *(len(arcs.ends) for arcs in relations)])
        starts = np.array([arcs.starts + first for arcs, first in zip(relations, firsts, strict=False)], np.int64)
        return cls(starts, np.concatenate([arcs.ends for arcs in relations], dtype=np.int32))


def settle(network: Network, encoded: Array, sources: EarlierRows, order: Array, sent: Array, average: bool) -> Array:
    """Return the states of the rows of `order`, and fill in their rows of `sent`. Any other row of that is given."""
    w, x = network.views, np.empty((len(order), network.form.state), np.float32)
    _settle(order, *sources, encoded, *(w[name] for name in "ABCbVv"), network.form.smooth, average, sent, x)
    return x


def allocate(worker: PartitionWorker) -> None:
    run = current(worker)
    form, own = run.network.form, worker.partition.own
    worker.table(SENT, form.relations * form.hidden, np.float32, boundary=True)[:] = 0
    sources = EarlierRows.of([channel.arcs for channel in run.channels])
    worker.memory["sources"] = sources, _sources_first(*sources, own)


def sweep(worker: PartitionWorker, average: bool) -> list[tuple[float, float]]:
    """Settle the own rows, given what the boundary sends. Return each block's norms of the change and of the state.

    A worker with no boundary is done at once, and so reports no change.
    """
    run, (sources, order) = current(worker), worker.memory["sources"]
    x = settle(run.network, run.encoded, sources, order, worker.tables[SENT], average)
    change, run.x[:] = np.abs(x - run.x), x
    alone = worker.partition.rows == worker.partition.own and not any(map(len, worker.partition.sends))
    return worker.each_block(lambda block: (0.0 if alone else change[block.rows].sum(), np.abs(x[block.rows]).sum()))


def finish(worker: PartitionWorker) -> None:
    run = current(worker)
    margins = run.margins = np.empty(worker.partition.own, np.float32)
    worker.memory.pop("sources", None)
    worker.drop(SENT)

    def work(block: Block) -> None:
        rows = block.rows
        margins[rows] = read_out(run.network, worker.tables[INPUTS][rows], run.encoded[rows], run.x[rows])

    worker.each_block(work)


@kernels.kernel
def _sources_first(starts: Array, ends: Array, rows: int) -> Array:
    """Order the first rows so that each comes after those of its sources that are among them."""
    order, stack, seen, done = np.empty(rows, np.int64), np.empty(rows, np.int64), np.zeros(rows, np.bool_), 0
    for first in range(rows):
        depth = 0 if seen[first] else 1
        stack[0], seen[first] = first, True
        while depth:
            row, waiting = stack[depth - 1], -1
            for r in range(len(starts)):
                for source in ends[starts[r, row] : starts[r, row + 1]]:
                    if source < rows and not seen[source]:
                        waiting = source
            if waiting >= 0:
                stack[depth], seen[waiting] = waiting, True
                depth += 1
            else:
                order[done] = row
                done, depth = done + 1, depth - 1
    return order


@kernels.kernel
def _settle(
    order: Array, starts: Array, ends: Array, encoded: Array,
    A: Array, B: Array, C: Array, b: Array, V: Array, v: Array,
    smooth: bool, average: bool, sent: Array, x: Array,
) -> None:  # fmt: skip
    hidden = b.shape[2]
    units, pulled, summed = np.empty(hidden, np.float32), np.empty(hidden, np.float32), np.empty(hidden)
    for n in order:
        x[n] = 0
        for r in range(len(starts)):
            count = starts[r, n + 1] - starts[r, n]
            if not count:
                continue
            for unit in range(hidden):
                units[unit], summed[unit] = b[r, 0, unit], 0
            _add_product(encoded[n], C[r], units)
            for arc in range(starts[r, n], starts[r, n + 1]):
                message = sent[ends[arc], r * hidden :]
                for unit in range(hidden):  # a few float32 numbers add up in float64 to the same in any order
                    value = message[unit] + units[unit]
                    summed[unit] += np.tanh(value) if smooth else max(value, np.float32(0))
            for unit in range(hidden):
                pulled[unit] = summed[unit] / count if average else summed[unit]
            _add_product(pulled, V[r], x[n])
            for unit in range(x.shape[1]):
                x[n, unit] += v[r, unit] * np.float32(1 if average else count)
        for r in range(len(starts)):
            units[:] = 0
            _add_product(encoded[n], B[r], units)
            _add_product(x[n], A[r], units)
            for unit in range(hidden):
                sent[n, r * hidden + unit] = units[unit]


@kernels.inline
def _add_product(row: Array, weights: Array, out: Array) -> None:
    for k in range(len(weights)):
        value = row[k]
        for unit in range(weights.shape[1]):
            out[unit] += value * weights[k, unit]
