"""Neighbourhood features, made on the workers: mean, max and min over one and two hops, and the known labels there.

Columns travel in chunks of one cache line. A worker holds the first hop of one chunk and one relation at a time, for
its own rows and its boundary, and takes the second from that. A node's summaries are many times its own inputs, so
those of a large graph are made in a few batches.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from dist_cs.cascade.folds import FOLDS, Known
from dist_cs.cascade.labels import FOLD, MARKS, known_in
from dist_cs.engine.group import Group, PerWorker, Selection
from dist_cs.engine.partition import Arcs
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.kernels import kernel
from dist_cs.gnn.network import Array
from dist_cs.gnn.vectors import Lanes, at_least, at_most, fma, lanes, load, store, zeros

PREFIX = "near/"
_SOURCE = PREFIX + "source"
_HOP = PREFIX + "hop"
_BATCH = PREFIX + "batch"
_LABELS = "labels"
_CHUNK = 16
_FEWEST_ROWS = 2**12
_BATCH_BYTES, _BATCH_BYTES_PER_NODE = 2**27, 320  # over all workers. A batch may take the larger.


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


class Noted(NamedTuple):
    """Some sorted rows that each worker has noted in its memory, and that the driver never sees."""

    name: str
    total: int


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

    def first_hops(self, group: Group, selection: Selection) -> dict[str, Array]:
        """Return the first hop of the selected rows, for each chunk and relation."""
        return {
            _table(name, r): selection.join(group.collect(group.submit(_hop_of, r, width, selection.rows)))
            for name, width in self._each_source(group)
            for r in range(self.relations)
        }

    def gather(self, group: Group, selection: Selection) -> Array:
        """Return the trees' inputs of some rows."""
        return selection.join(self.apply(group, selection.rows, _inputs_themselves))

    def apply(
        self, group: Group, rows: PerWorker | Noted | None, function: Callable[..., Any], *args: Any
    ) -> list[Any]:
        """Call `function(worker, some rows, the trees' inputs of those, *args)` until it has seen these rows, or all.

        Return its results in the order of the workers and their rows.
        """
        nodes = int(group.blocks.starts[-1])
        count = nodes if rows is None else rows.total if isinstance(rows, Noted) else sum(map(len, rows))
        size = 4 * self.summary_width * count
        batches = max(1, ceil(size / max(_BATCH_BYTES, _BATCH_BYTES_PER_NODE * nodes)))
        results: list[list[Any]] = [[] for _ in range(group.size)]
        for batch in range(batches):
            group.submit(_begin_batch, self.summary_width, rows, batch, batches)
            for name, width in self._each_source(group):
                for r in range(self.relations):
                    group.submit(_hop, r, width)
                    group.exchange(_HOP, width, r)
                    group.submit(_add_to_batch, self, name, r)
            group.drop(_HOP)
            found = group.collect(group.submit(_end_batch, self.width, function, args))
            for earlier, more in zip(results, found, strict=True):
                earlier += more
        return [result for of_worker in results for result in of_worker]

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

        hidden, summaries = np.full((len(rows), 1), fold), [np.empty((len(rows), 0), np.float32)]
        for name in self._names:
            for r, some in enumerate(arcs):
                first = tables[_table(name, r)]
                for table in (tables[name], first):
                    summaries += self.columns_of(name, _summaries(some, table, rows, first.shape[1]), hidden)
        return np.concatenate(summaries, axis=1)

    def columns_of(self, name: str, hop: Array, hidden: Array | None) -> list[Array]:
        """Return the trees' columns from one hop of a chunk, or of the labels with each row's `hidden` fold."""
        if name != _LABELS:
            count = min(_CHUNK, len(self.columns) - int(name))
            return [hop[:, start : start + count] for start in range(0, 3 * _CHUNK, _CHUNK)]
        assert hidden is not None
        masses = np.take_along_axis(hop, 2 * hidden.astype(np.intp) + np.arange(2), axis=1)
        total = masses.sum(axis=1, keepdims=True)
        share = np.full_like(total, self.no_share)
        return [masses, np.divide(masses[:, :1], total, out=share, where=total != 0)]

    def titles(self, inputs: Sequence[str], neighbours: Sequence[str], classes: tuple[str, str]) -> list[str]:
        """Name the columns after the own inputs, given names for those and for each relation's neighbours."""
        groups = [
            [f"{what} scaled {inputs[at]}" for what in ("mean", "greatest", "least") for at in columns]
            for _, columns in self._chunks()
        ]
        if self.labels:
            other, costly = classes
            groups.append([f"share known {costly}", f"share known {other}", f"share {costly} among the known"])
        return [
            f"{near}{hops}: {what}"
            for group in groups
            for near in neighbours
            for hops in ("", ", two hops away")
            for what in group
        ]

    @property
    def summary_width(self) -> int:
        return 6 * self.relations * (len(self.columns) + self.labels)

    @property
    def _names(self) -> list[str]:
        return [name for name, _ in self._chunks()] + [_LABELS] * self.labels

    def _chunks(self) -> Iterator[tuple[str, Array]]:
        for start in range(0, len(self.columns), _CHUNK):
            yield str(start), self.columns[start : start + _CHUNK]

    def _each_source(self, group: Group) -> Iterator[tuple[str, int]]:
        """Put each chunk on the workers in turn, and yield its name and the width of its first hop."""
        for name, columns in self._chunks():
            group.submit(_copy_columns, columns, share=[_SOURCE])
            yield name, 3 * _CHUNK
        if self.labels:
            group.submit(_copy_labels, share=[_SOURCE])
            yield _LABELS, _CHUNK
        group.drop(_SOURCE)


@dataclass
class _Batch:
    """Some of a worker's rows, and their summaries as far as those are made."""

    rows: Array
    summaries: Array
    filled: int = 0


def apply_to_means(group: Group, width: int, relations: int, rows: PerWorker, function: Callable[..., None]) -> None:
    """Call `function(worker, rows, means, column)` with the rows' one-hop means of some inputs, until it has seen all.

    The columns are counted as if the own inputs came first, and then their means in each relation.
    """
    for start in range(0, width, _CHUNK):
        columns = np.arange(start, min(start + _CHUNK, width))
        group.submit(_copy_columns, columns, share=[_SOURCE])
        for r in range(relations):
            group.submit(_with_means, r, rows, len(columns), function, (1 + r) * width + start)
    group.drop(_SOURCE)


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


def _copy_labels(worker: PartitionWorker) -> None:
    source = worker.table(_SOURCE, _CHUNK, np.float32, boundary=True)
    source[:] = 0
    known = known_in(worker.tables[MARKS])
    _mark_labels(source, known.nodes, known.targets, known.folds)


def _hop(worker: PartitionWorker, relation: int, width: int) -> None:
    table, arcs = worker.tables[_SOURCE], worker.partition.arcs(worker.partition.relations[relation])
    if worker.partition.peers:  # each relation fills another stretch of the boundary
        worker.drop(_HOP)
    out = worker.table(_HOP, width, np.float32, boundary=True)
    worker.each_block(
        lambda block: summarise(*arcs, table, np.arange(block.low, block.high), out[block.rows], lanes(_CHUNK))
    )


def _begin_batch(worker: PartitionWorker, width: int, rows: Array | Noted | None, batch: int, batches: int) -> None:
    own = worker.memory[rows.name] if isinstance(rows, Noted) else rows
    rows = np.array_split(np.arange(worker.partition.own) if own is None else own, batches)[batch].copy()
    worker.memory[_BATCH] = _Batch(rows, np.empty((len(rows), width), np.float32))


def _add_to_batch(worker: PartitionWorker, neighbourhood: Neighbourhood, name: str, relation: int) -> None:
    batch, first = worker.memory[_BATCH], worker.tables[_HOP]
    arcs = worker.partition.arcs(worker.partition.relations[relation])

    def work(block: Block) -> int:
        among = block.among(batch.rows)
        rows = batch.rows[among]
        hidden = worker.tables[MARKS][rows, FOLD, None] if name == _LABELS else None
        hops, column = (first[rows], _summaries(arcs, first, rows, first.shape[1])), batch.filled
        for piece in (piece for hop in hops for piece in neighbourhood.columns_of(name, hop, hidden)):
            batch.summaries[among, column : column + piece.shape[1]] = piece
            column += piece.shape[1]
        return column

    batch.filled = worker.each_block(work)[0]


def _end_batch(worker: PartitionWorker, width: int, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
    batch, first = worker.memory.pop(_BATCH), worker.blocks[0].number
    step = max(_FEWEST_ROWS, ceil(len(batch.rows) / len(worker.blocks)))  # a few rows of each block go together

    def work(block: Block) -> list[Any]:
        among = slice((block.number - first) * step, (block.number - first + 1) * step)
        if not len(rows := batch.rows[among]) and among.start:
            return []
        inputs = np.concatenate([worker.tables[INPUTS][rows, :width], batch.summaries[among]], axis=1)
        return [function(worker, rows, inputs, *args)]

    return [result for results in worker.each_block(work) for result in results]


def _hop_of(worker: PartitionWorker, relation: int, width: int, rows: Array) -> Array:
    return _summaries(worker.partition.arcs(worker.partition.relations[relation]), worker.tables[_SOURCE], rows, width)


def _with_means(
    worker: PartitionWorker, relation: int, rows: Array, count: int, function: Callable[..., None], column: int
) -> None:
    function(worker, rows, _hop_of(worker, relation, _CHUNK, rows)[:, :count], column)


def _inputs_themselves(worker: PartitionWorker, rows: Array, inputs: Array) -> Array:
    return inputs
