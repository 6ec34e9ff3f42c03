"""What one worker holds of a graph: a run of blocks, their arcs, and the boundary around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_cs.engine.blocks import Blocks
from dist_cs.engine.wiring import Relation, Wiring

_SECTIONS = 3  # of the boundary


class Arcs(NamedTuple):
    """For each of a worker's own rows, the rows at the other end of its arcs.

    A row's arcs are ordered by the position of that other end, so they add up alike in every partitioning.
    """

    starts: NDArray[np.int64]
    ends: NDArray[np.int32]
    weights: NDArray[np.float32]

    def degrees(self, low: int, high: int) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Return the number and the total weight of the arcs of each row from `low` to `high`."""
        starts = self.starts[low : high + 1]
        counts = np.diff(starts)
        rows = np.repeat(np.arange(len(counts)), counts)
        return counts, np.bincount(rows, self.weights[starts[0] : starts[-1]], len(counts))


class Adjacency(NamedTuple):
    """The arcs of one set into and out of a worker's own rows. Of an undirected set, they are one object."""

    incoming: Arcs
    outgoing: Arcs

    @property
    def distinct(self) -> tuple[Arcs, ...]:
        return (self.incoming,) if self.incoming is self.outgoing else self


@dataclass(frozen=True)
class Partition:
    """Rows are numbered locally: the worker's own nodes first, then the three sections of its boundary.

    Only incoming arcs reach the first section, both kinds the second, and only outgoing arcs the third. A table that
    serves one direction never touches the rest, which then takes neither time nor memory. That rest is one stretch,
    since a huge page is in memory as soon as any of it is touched.
    """

    first_block: int
    block_starts: NDArray[np.int64]
    sets: list[Adjacency]
    relations: tuple[Relation, ...]
    sections: NDArray[np.int64]
    """For each section, the first row that each peer owns, and then its end."""
    sends: list[NDArray[np.int32]]
    """For each peer, the own rows that lie on its boundary, in its order."""
    sent_sections: NDArray[np.int64]
    """For each peer, where its second and third sections start in `sends`."""

    @property
    def own(self) -> int:
        return int(self.block_starts[-1])

    @property
    def rows(self) -> int:
        return int(self.sections[-1, -1])

    @property
    def peers(self) -> list[int]:
        """The workers that share an arc with this one. The relation is symmetric."""
        return [peer for peer, rows in enumerate(self.sends) if len(rows)]

    def arcs(self, relation: Relation) -> Arcs:
        """Return the arcs by which each own row gets this relation's messages."""
        directions = self.sets[relation.arc_set]
        return directions.outgoing if relation.against else directions.incoming

    def reach(self, relation: Relation) -> tuple[int, int]:
        """Return the stretch of the boundary that this relation's messages may come from."""
        sections = self.sections[_reached(relation)]
        return int(sections[0, 0]), int(sections[-1, -1])

    def owned_by(self, peer: int, relation: int | None = None) -> list[slice]:
        """Return the boundary rows that a peer owns: all of them, or those within the reach of a relation."""
        return [slice(*starts[peer : peer + 2]) for starts in self.sections[self._shared(relation)].tolist()]

    def sent_to(self, peer: int, relation: int | None = None) -> list[NDArray[np.int32]]:
        """Return the own rows that match the peer's `owned_by`."""
        return np.split(self.sends[peer], self.sent_sections[peer])[self._shared(relation)]

    def owners(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return the peer that owns each of these boundary rows."""
        return (self.sections[:, :-1].ravel().searchsorted(rows, "right") - 1) % len(self.sends)

    def _shared(self, relation: int | None) -> slice:
        return slice(0, _SECTIONS) if relation is None else _reached(self.relations[relation])


def _reached(relation: Relation) -> slice:
    """Return the sections that a relation's messages come from."""
    return slice(1, 3) if relation.against else slice(0, 2)


def partitions(wiring: Wiring, blocks: Blocks, workers: int) -> Iterator[Partition]:
    """Yield one partition per worker, built one at a time."""
    positions = blocks.positions.astype(np.int32)
    matrices = [[arcs] if undirected else [arcs, arcs.T.tocsr()] for arcs, undirected in wiring.sets]
    for rank, (low, high) in enumerate(pairwise(blocks.starts[blocks.runs(workers)])):
        pieces = [
            [_by_position(matrix[blocks.order[low:high]], positions) for matrix in directions]
            for directions in matrices
        ]
        yield assemble(pieces, wiring.relations, blocks, workers, rank)


def assemble(
    pieces: list[list[csr_array]], relations: tuple[Relation, ...], blocks: Blocks, workers: int, rank: int
) -> Partition:
    """Make a worker's partition from its own arcs, in memory that grows with those alone. This alters the pieces.

    For each set, they hold the outgoing arcs and then, unless those are the same, the incoming ones. Each has a row
    for every own node, and sorted columns that are positions.
    """
    runs = blocks.runs(workers)
    bounds = blocks.starts[runs]
    low, high = bounds[rank : rank + 2].tolist()
    crossings = [[_Crossing.of(piece, low, high) for piece in directions] for directions in pieces]
    incoming, outgoing = ([directions[direction] for directions in crossings] for direction in (-1, 0))

    boundary, kinds = _kinds([one.ends for one in incoming], [one.ends for one in outgoing])
    section = workers * kinds + bounds.searchsorted(boundary, "right") - 1
    local = np.empty(len(boundary), np.int32)
    local[np.argsort(section, kind="stable")] = high - low + np.arange(len(boundary))
    sets = []
    for directions, crossed in zip(pieces, crossings, strict=True):
        held = []
        for piece, crossing in zip(directions, crossed, strict=True):
            ends = piece.indices.astype(np.int32, copy=False)
            ends -= low
            ends[crossing.arcs] = local[boundary.searchsorted(crossing.ends)]
            held.append(Arcs(piece.indptr.astype(np.int64), ends, piece.data.astype(np.float32, copy=False)))
        sets.append(Adjacency(held[-1], held[0]))

    # A row is on a peer's boundary exactly when one of its arcs ends there. An arc out of here is one into the peer.
    sent, kinds = _kinds(
        *([one.by_peer(bounds, high - low) for one in direction] for direction in (outgoing, incoming))
    )
    peers, rows = np.divmod(sent, high - low)
    rows = rows[np.argsort(_SECTIONS * peers + kinds, kind="stable")].astype(np.int32)
    firsts = high - low + np.searchsorted(np.sort(section), np.arange(_SECTIONS * workers + 1))
    counts = np.bincount(_SECTIONS * peers + kinds, minlength=_SECTIONS * workers).reshape(workers, _SECTIONS)
    return Partition(
        first_block=int(runs[rank]),
        block_starts=blocks.starts[runs[rank] : runs[rank + 1] + 1] - low,
        sets=sets,
        relations=relations,
        sections=np.array([firsts[at * workers : (at + 1) * workers + 1] for at in range(_SECTIONS)]),
        sends=np.split(rows, peers.searchsorted(np.arange(1, workers))),
        sent_sections=counts.cumsum(axis=1)[:, :-1],
    )


class _Crossing(NamedTuple):
    """The arcs of a piece that end at another worker."""

    arcs: NDArray[np.int64]
    rows: NDArray[np.int64]
    ends: NDArray[np.integer]

    @classmethod
    def of(cls, piece: csr_array, low: int, high: int) -> "_Crossing":
        arcs = np.flatnonzero((piece.indices < low) | (piece.indices >= high))
        return cls(arcs, piece.indptr.searchsorted(arcs, "right") - 1, piece.indices[arcs])

    def by_peer(self, bounds: NDArray[np.int64], own: int) -> NDArray[np.int64]:
        """Return peer * own + row for each arc."""
        return (bounds.searchsorted(self.ends, "right") - 1) * own + self.rows


def _by_position(rows: csr_array, positions: NDArray[np.int32]) -> csr_array:
    renamed = csr_array((rows.data, positions[rows.indices], rows.indptr), shape=rows.shape)
    renamed.sort_indices()
    return renamed


def _kinds(
    by_incoming: Sequence[NDArray[np.integer]], by_outgoing: Sequence[NDArray[np.integer]]
) -> tuple[NDArray[np.integer], NDArray[np.int64]]:
    """Return the distinct values, and the section of each: whether the first lists hold it, both do, or the second."""
    first, second = _distinct(by_incoming), _distinct(by_outgoing)
    values = _distinct([first, second])
    kinds = np.ones(len(values), np.int64)
    kinds[values.searchsorted(first)] -= 1
    kinds[values.searchsorted(second)] += 1
    return values, kinds


def _distinct(lists: Sequence[NDArray[np.integer]]) -> NDArray[np.integer]:
    values = np.sort(np.concatenate(lists))
    return values[np.diff(values, prepend=-1) > 0]
