"""PM-GraphSOM in batch form: a map whose cells match a node's features and the cells of its neighbours.

H[n, j] counts n's neighbours, either way, that sit in cell j, and M = H G is H blurred over the map. A node sits in
the cell i with the least mix * |l[n] - labels[i]|^2 + (1 - mix) * |M[n] - states[i]|^2. Only cell numbers cross
between workers.
"""

import logging
from dataclasses import dataclass
from functools import reduce
from math import pi, sqrt
from operator import add

import numpy as np
from scipy.sparse import csr_array

from dist_cs.engine.group import Group
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array

log = logging.getLogger(__name__)

_CELLS = "som/cells"
_EPOCHS = 30
_SETTLING = 8  # rounds in which a graph's nodes find their cells on a finished map
_SHARPEST = 1 / sqrt(2 * pi)  # the blur whose peak is 1


@dataclass(frozen=True)
class Map:
    side: int
    average: bool
    """Whether H is divided by the node's degree."""
    labels: Array
    states: Array
    mix: float


def fit_map(group: Group, width: int, side: int, average: bool, seed: int) -> Map:
    """Train on the first `width` input columns of every node. No label is used."""
    log.info("Training a PM-GraphSOM of %d x %d cells", side, side)
    nodes, cells = len(group.blocks.positions), side * side
    first, again = np.unique(np.random.default_rng([seed, cells]).integers(nodes, size=cells), return_inverse=True)
    labels = group.read(INPUTS, group.select(first), slice(width))[again].astype(np.float64)
    states = np.zeros((cells, cells))
    _move(group, Map(side, average, labels, states, 1.0), _blur(side, _SHARPEST))
    for radius in np.linspace(side / 2, 0, _EPOCHS):
        blur = _blur(side, _SHARPEST + radius / 2)
        ticket = group.submit(_tally, width, blur.astype(np.float32), average)
        won, label_sums, counts, squares = (
            reduce(add, pieces) for pieces in zip(*group.per_block(ticket), strict=True)
        )
        state_sums = counts @ blur
        label_spread, state_spread = (
            max(square / nodes - np.square(sums.sum(axis=0) / nodes).sum(), 0.0)
            for square, sums in zip(squares, (label_sums, state_sums), strict=True)
        )
        mix = state_spread / (label_spread + state_spread) if state_spread else 1.0
        near = np.exp(-_distances(side) / (2 * max(radius, 0.5) ** 2))
        mass = (near @ won)[:, None]
        np.divide(near @ label_sums, mass, out=labels, where=mass > 1e-100)
        np.divide(near @ state_sums, mass, out=states, where=mass > 1e-100)
        fitted = Map(side, average, labels, states, float(mix))
        _move(group, fitted, blur)
    return fitted


def place(group: Group, fitted: Map, column: int) -> None:
    """Write each node's two coordinates, from 0 to 1, into the inputs."""
    blur = _blur(fitted.side, _SHARPEST)
    _move(group, Map(fitted.side, fitted.average, fitted.labels, fitted.states, 1.0), blur)
    for _ in range(_SETTLING):
        _move(group, fitted, blur)
    group.submit(_write_coordinates, fitted.side, column)
    group.drop(_CELLS)


def _distances(side: int) -> Array:
    """Squared, between all cells."""
    y, x = np.divmod(np.arange(side * side), side)
    return np.square(x[:, None] - x) + np.square(y[:, None] - y)


def _blur(side: int, sigma: float) -> Array:
    blur = np.exp(-_distances(side) / (2 * sigma**2)) / (sigma * sqrt(2 * pi))
    return np.where(blur > 1e-12, blur, 0)  # subnormal numbers are slow


def _move(group: Group, fitted: Map, blur: Array) -> None:
    """Move every node to its best cell at once. Terms that are the same for all cells are left out."""
    mix, labels, states = fitted.mix, fitted.labels, fitted.states
    base = mix * np.square(labels).sum(axis=1) + (1 - mix) * np.square(states).sum(axis=1)
    terms = np.array([base]), -2 * mix * labels.T, -2 * (1 - mix) * blur @ states.T
    single = [np.where(np.abs(term) > 1e-20, term, 0).astype(np.float32, order="C") for term in terms]
    group.submit(_choose_cells, *single, fitted.average, share=[_CELLS])


def _neighbour_cells(worker: PartitionWorker, block: Block, cells: int, average: bool) -> csr_array:
    """The block's rows of H."""
    partition, where = worker.partition, worker.tables[_CELLS][:, 0]
    counts = csr_array((block.high - block.low, cells), dtype=np.float32)
    for arcs in (arcs for ways in partition.sets for arcs in ways.distinct):
        starts = arcs.starts[block.low : block.high + 1]
        ends = where[arcs.ends[starts[0] : starts[-1]]]
        counts += csr_array((np.ones(len(ends), np.float32), ends, starts - starts[0]), shape=counts.shape)
    if average:
        counts.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
    return counts


def _choose_cells(worker: PartitionWorker, base: Array, by_label: Array, by_cell: Array, average: bool) -> None:
    cells, linked = worker.table(_CELLS, 1, np.int32, boundary=True), by_cell.any()

    def work(block: Block) -> Array:
        distances = worker.tables[INPUTS][block.rows, : len(by_label)] @ by_label
        distances += base
        if linked:
            distances += _neighbour_cells(worker, block, len(by_cell), average) @ by_cell
        return distances.argmin(axis=1)

    cells[: worker.partition.own, 0] = np.concatenate(worker.each_block(work))


def _tally(worker: PartitionWorker, width: int, blur: Array, average: bool) -> list[tuple[Array, ...]]:
    """Per block and cell: the nodes won, and their sums of l and of H. Then the sums of squares of l and of M."""

    def work(block: Block) -> tuple[Array, ...]:
        cells, rows = worker.tables[_CELLS][block.rows, 0], block.high - block.low
        members = csr_array((np.ones(rows), (cells, np.arange(rows))), shape=(len(blur), rows))
        labels = worker.tables[INPUTS][block.rows, :width].astype(np.float64)
        counts = _neighbour_cells(worker, block, len(blur), average)
        blurred = counts @ blur
        squares = np.array([np.vdot(labels, labels), np.vdot(blurred, blurred)])
        return members.sum(axis=1), members @ labels, members @ counts, squares

    return worker.each_block(work)


def _write_coordinates(worker: PartitionWorker, side: int, column: int) -> None:
    y, x = np.divmod(worker.tables[_CELLS][: worker.partition.own, 0], side)
    worker.tables[INPUTS][:, column : column + 2] = np.column_stack([x, y]) / (side - 1)
