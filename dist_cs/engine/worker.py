"""The one worker class. It takes and returns arrays, and runs in process or as a Ray actor."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dist_cs.engine.partition import Adjacency, Arcs, Partition
from dist_cs.engine.wiring import Relation

T = TypeVar("T")


class Shared(NamedTuple):
    """The rows of a table that cross between workers in one of some turns."""

    table: str
    relation: int | None = None
    """If there is one, a worker gets only the rows that its messages come from."""
    turn: int = 0
    turns: int = 1


Message = dict[Shared, NDArray[Any]]
Loadable = Partition | Callable[[], Partition]
"""A partition, or the way for its worker to load it."""

KEPT = "kept/"
"""The prefix of the tables that outlast a piece of work."""

_CACHE_LINE = 64
_BOUNDARY_CHUNK = 8192


class Block(NamedTuple):
    number: int
    """Counted over the whole graph, so it can seed random draws."""
    low: int
    high: int

    @property
    def rows(self) -> slice:
        return slice(self.low, self.high)

    def among(self, rows: NDArray[np.int64]) -> slice:
        """The stretch of the sorted `rows` that lies in this block."""
        return slice(*rows.searchsorted((self.low, self.high)))


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that a gathered row touches as few lines as it can."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


class PartitionWorker:
    """Holds one partition and named tables with a row per node, and runs the steps it is sent.

    A step is a module-level function whose first argument is the worker.
    """

    def __init__(self, partition: Loadable, threads: int) -> None:
        if not isinstance(partition, Partition):
            partition = partition()
        # Arrays that come from Ray's store are read-only, which Numba would compile a second time.
        self.partition = replace(partition, sets=_writable(partition.sets))
        self.blocks = [
            Block(partition.first_block + index, int(low), int(high))
            for index, (low, high) in enumerate(pairwise(partition.block_starts))
        ]
        self.tables: dict[str, NDArray[Any]] = {}
        self.memory: dict[str, Any] = {}
        """Whatever else steps keep between calls."""
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def table(self, name: str, width: int, dtype: DTypeLike, *, boundary: bool = False) -> NDArray[Any]:
        """The table of this name, made of zeros unless one of this shape is there already."""
        shape = (self.partition.rows if boundary else self.partition.own, width)
        table = self.tables.get(name)
        if table is None or table.shape != shape or table.dtype != dtype:
            table = self.tables[name] = aligned_zeros(shape, dtype)
        return table

    def drop(self, prefix: str) -> None:
        """Free the tables whose names start with `prefix`."""
        self.tables = {name: table for name, table in self.tables.items() if not name.startswith(prefix)}

    def each_block(self, work: Callable[[Block], T]) -> list[T]:
        """Results in block order. `work` may write only its own block's rows."""
        return self._spread(work, self.blocks)

    def each_stretch(self, work: Callable[[int, int, int], object], reached_by: Sequence[Relation]) -> None:
        """Call work(i, low, high) over the own rows and over the boundary rows that send along `reached_by[i]`.

        A row's result must not depend on the stretch that it is in.
        """

        def cover(stretch: tuple[Sequence[int], int, int]) -> None:
            for index in stretch[0]:
                work(index, *stretch[1:])

        own = [(range(len(reached_by)), block.low, block.high) for block in self.blocks]
        boundary = [
            ([index], low, min(low + _BOUNDARY_CHUNK, last))
            for index, (first, last) in enumerate(map(self.partition.reach, reached_by))
            for low in range(first, last, _BOUNDARY_CHUNK)
        ]
        self._spread(cover, [*own, *boundary])

    def execute(
        self, step: Callable[..., T], args: Sequence[Any], share: Sequence[Shared], inbox: dict[int, Message]
    ) -> tuple[T, list[Message]]:
        """Take in the peers' boundary rows, run `step`, and cut each peer's rows out of the `share` tables."""
        for peer, message in inbox.items():
            for shared, rows in message.items():
                self._take_in(shared, peer, rows)
        result, peers = step(self, *args), range(len(self.partition.sends))
        return result, [{shared: self._cut_out(shared, peer) for shared in share} for peer in peers]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
        self.tables.clear()
        self.memory.clear()

    def _take_in(self, shared: Shared, peer: int, rows: NDArray[Any]) -> None:
        for section in self.partition.owned_by(peer, shared.relation):
            due = self.tables[shared.table][section][shared.turn :: shared.turns]
            due[:], rows = rows[: len(due)], rows[len(due) :]

    def _cut_out(self, shared: Shared, peer: int) -> NDArray[Any]:
        sections = [rows[shared.turn :: shared.turns] for rows in self.partition.sent_to(peer, shared.relation)]
        return self.tables[shared.table].take(np.concatenate(sections), axis=0)

    def _spread(self, work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        if self._pool is None:
            return [work(item) for item in items]
        results: list[Any] = [None] * len(items)
        queue = iter(range(len(items)))

        def drain() -> None:
            for index in queue:
                results[index] = work(items[index])

        helpers = [self._pool.submit(drain) for _ in range(min(self._threads, len(items)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
        return results


def _writable(sets: list[Adjacency]) -> list[Adjacency]:
    """Return the sets in writable arrays. Those whose arcs all weigh 1 share one array of weights."""
    plain = [len(arcs.weights) for directions in sets for arcs in directions.distinct if (arcs.weights == 1).all()]
    ones = np.ones(max(plain, default=0), np.float32)

    def held(arcs: Arcs) -> Arcs:
        if (arcs.weights == 1).all():
            arcs = arcs._replace(weights=ones[: len(arcs.weights)])
        return Arcs._make(np.require(array, requirements=["C", "W"]) for array in arcs)

    copies = [[held(arcs) for arcs in directions.distinct] for directions in sets]
    return [Adjacency(directions[0], directions[-1]) for directions in copies]
