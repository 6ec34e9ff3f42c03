"""Neighbourhood features, made on the workers: mean, max and min over one and two hops, and the known labels there.

Columns travel in chunks of one cache line. A worker keeps the first hop of its own rows and of its boundary, and takes
the second from that for a block of rows at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dist_cs.cascade.folds import FOLDS, NO_FOLD, Known
from dist_cs.engine.group import Group, Selection
from dist_cs.engine.partition import Arcs
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.kernels import kernel
from dist_cs.gnn.network import Array
from dist_cs.gnn.vectors import Lanes, at_least, at_most, fma, lanes, load, store, zeros

PREFIX = "near/"
_SOURCE = PREFIX + "source"
_VIEWS = PREFIX + "views"
_LABELS = "labels"
_CHUNK = 16


@kernel
def summarise(starts: Array, ends: Array, weights: Array, table: Array, rows: Array, out: Array, lanes: Lanes) -> None:
    """out[i] = the weighted mean, the max and the min over the neighbours of rows[i], or zeros if it has none.

    `table` has one row per node, or three like `out`: then means are averaged, maxima maximised, minima minimised.
    If `out` has one row per node, it gets the means alone.
    """
    extremes = out.shape[1] > len(lanes)
    pieces = table.shape[1] // len(lanes)
    step = pieces // 3
    for i in range(len(rows)):
        first, last = starts[rows[i]], starts[rows[i] + 1]
        summed = most = least = zeros(table, lanes)
        mass = 0.0
        for arc in range(first, last):
            at = np.int64(ends[arc]) * pieces
            high, low = load(table, at + step, lanes), load(table, at + 2 * step, lanes)
            most, least = (high, low) if arc == first else (at_least(most, high), at_most(least, low))
            summed = fma(load(table, at, lanes), weights[arc], summed)
            mass += weights[arc]
        store(out, 3 * i if extremes else i, summed / (mass if mass > 0 else 1.0))
        if extremes:
            store(out, 3 * i + 1, most)
            store(out, 3 * i + 2, least)


@dataclass(frozen=True)
class Neighbourhood:
    """What the trees' rows hold: a node's own inputs, then its neighbours' `columns`, then their labels."""

    width: int
    """A node's own inputs."""
    relations: int
    columns: Array
    labels: bool
    no_share: float = -1.0
    """The share of positives among no known neighbours. With NaN, XGBoost would take several times the memory."""

    @property
    def label_free(self) -> int:
        """The leading columns of a row, which depend on no label."""
        return self.width + 6 * self.relations * len(self.columns)

    def spread(self, group: Group, known: Known) -> None:
        """Give every worker the first hop of its own rows and of its boundary."""
        for name, width in self._each_source(group, known):
            for r in range(self.relations):
                group.submit(_hop, r, _table(name, r), width, share=[_table(name, r)])

    def first_hops(self, group: Group, known: Known, selection: Selection) -> dict[str, Array]:
        """Return the selected rows of the tables that `spread` would make, without making those."""
        return {
            _table(name, r): selection.join(group.collect(group.submit(_hop_of, r, width, selection.rows)))
            for name, width in self._each_source(group, known)
            for r in range(self.relations)
        }

    def gather(self, group: Group, selection: Selection) -> Array:
        return selection.join(group.collect(group.submit(_rows, self, selection.rows)))

    def rows(self, worker: PartitionWorker, rows: Array) -> Array:
        views = worker.tables[_VIEWS][rows] if self.labels else None
        summaries = self._summarised(lambda name: self._hops(worker, name, rows), views)
        return np.concatenate([worker.tables[INPUTS][rows, : self.width], *summaries], axis=1)

    def sources(self, inputs: Array, known: Known) -> dict[str, Array]:
        """Return the tables from which the first hop is taken, for nodes with these inputs and labels."""
        tables = {name: np.zeros((len(inputs), _CHUNK), np.float32) for name in self._names}
        for name, columns in self._chunks():
            tables[name][:, : len(columns)] = inputs[:, columns]
        if self.labels:
            _mark_labels(tables[_LABELS], known.nodes, known.targets, known.folds)
        return tables

    def along(self, arcs: Sequence[Arcs], tables: dict[str, Array], fold: int) -> Array:
        """Return the columns after the own inputs, for rows with these arcs in each relation and this fold hidden.

        The arcs end in `tables`, which are the `sources` and the `first_hops` of some nodes.
        """
        rows = np.arange(len(arcs[0].starts) - 1)

        def hops(name: str) -> Iterator[Array]:
            for r, some in enumerate(arcs):
                first = tables[_table(name, r)]
                yield _summaries(some, tables[name], rows, first.shape[1])
                yield _summaries(some, first, rows, first.shape[1])

        summaries = self._summarised(hops, np.full((len(rows), 1), fold))
        return np.concatenate([np.empty((len(rows), 0), np.float32), *summaries], axis=1)

    def _summarised(self, hops: Callable[[str], Iterator[Array]], hidden: Array | None) -> Iterator[Array]:
        for name, columns in self._chunks():
            for hop in hops(name):
                yield from (hop[:, start : start + len(columns)] for start in range(0, 3 * _CHUNK, _CHUNK))
        if self.labels and hidden is not None:
            pair = 2 * hidden.astype(np.intp) + np.arange(2)
            for hop in hops(_LABELS):
                masses = np.take_along_axis(hop, pair, axis=1)
                total = masses.sum(axis=1, keepdims=True)
                share = np.full_like(total, self.no_share)
                yield from (masses, np.divide(masses[:, :1], total, out=share, where=total != 0))

    @property
    def _names(self) -> list[str]:
        return [name for name, _ in self._chunks()] + [_LABELS] * self.labels

    def _chunks(self) -> Iterator[tuple[str, Array]]:
        for start in range(0, len(self.columns), _CHUNK):
            yield str(start), self.columns[start : start + _CHUNK]

    def _each_source(self, group: Group, known: Known) -> Iterator[tuple[str, int]]:
        """Put each chunk on the workers in turn, and yield its name and the width of its first hop."""
        for name, columns in self._chunks():
            group.submit(_copy_columns, columns, share=[_SOURCE])
            yield name, 3 * _CHUNK
        if self.labels:
            chosen = group.select(known.nodes)
            group.submit(
                _copy_labels, chosen.rows, chosen.split(known.targets), chosen.split(known.folds), share=[_SOURCE]
            )
            yield _LABELS, _CHUNK
        group.drop(_SOURCE)

    def _hops(self, worker: PartitionWorker, name: str, rows: Array) -> Iterator[Array]:
        for r, relation in enumerate(worker.partition.relations[: self.relations]):
            first = worker.tables[_table(name, r)]
            yield first[rows]
            yield _summaries(worker.partition.arcs(relation), first, rows, first.shape[1])


def neighbour_means(group: Group, width: int, relations: int, selection: Selection) -> Array:
    """The one-hop mean of every input column for the selected nodes, shaped (nodes, relations, width)."""
    chunks = []
    for start in range(0, width, _CHUNK):
        columns = np.arange(start, min(start + _CHUNK, width))
        group.submit(_copy_columns, columns, share=[_SOURCE])
        chunks.append(selection.join(group.collect(group.submit(_means, relations, selection.rows))))
    group.drop(_SOURCE)
    return np.concatenate(chunks, axis=2)[:, :, :width]


def _table(name: str, relation: int) -> str:
    return f"{PREFIX}{name}/{relation}"


def _summaries(arcs: Arcs, table: Array, rows: Array, width: int) -> Array:
    out = np.empty((len(rows), width), np.float32)
    summarise(*arcs, table, np.array(rows, np.int64), out, lanes(_CHUNK))
    return out


def _copy_columns(worker: PartitionWorker, columns: Array) -> None:
    source = worker.table(_SOURCE, _CHUNK, np.float32, boundary=True)
    inputs = worker.tables[INPUTS]
    for block in worker.blocks:
        source[block.rows, : len(columns)] = inputs[block.rows].take(columns, axis=1)


def _mark_labels(source: Array, rows: Array, targets: Array, folds: Array) -> None:
    """Fill a pair of columns, positive and negative, for each fold hidden in turn and for none hidden."""
    for view in range(FOLDS + 1):
        source[rows, 2 * view] = targets * (folds != view)
        source[rows, 2 * view + 1] = (1 - targets) * (folds != view)


def _copy_labels(worker: PartitionWorker, rows: Array, targets: Array, folds: Array) -> None:
    source = worker.table(_SOURCE, _CHUNK, np.float32, boundary=True)
    source[:] = 0
    _mark_labels(source, rows, targets, folds)
    views = worker.table(_VIEWS, 1, np.int8)
    views[:] = NO_FOLD
    views[rows, 0] = folds


def _hop(worker: PartitionWorker, relation: int, target: str, width: int) -> None:
    table, arcs = worker.tables[_SOURCE], worker.partition.arcs(worker.partition.relations[relation])
    out = worker.table(target, width, np.float32, boundary=True)
    worker.each_block(
        lambda block: summarise(*arcs, table, np.arange(block.low, block.high), out[block.rows], lanes(_CHUNK))
    )


def _hop_of(worker: PartitionWorker, relation: int, width: int, rows: Array) -> Array:
    return _summaries(worker.partition.arcs(worker.partition.relations[relation]), worker.tables[_SOURCE], rows, width)


def _means(worker: PartitionWorker, relations: int, rows: Array) -> Array:
    source = worker.tables[_SOURCE]
    arcs = map(worker.partition.arcs, worker.partition.relations[:relations])
    return np.stack([_summaries(some, source, rows, _CHUNK) for some in arcs], axis=1)


def _rows(worker: PartitionWorker, neighbourhood: Neighbourhood, rows: Array) -> Array:
    return np.concatenate(worker.each_block(lambda block: neighbourhood.rows(worker, rows[block.among(rows)])))
