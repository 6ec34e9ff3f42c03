"""Count triangles on the workers. Each is found by the owner of its node with the fewest arcs.

That worker needs the pairs that lead upward from the triangle's middle node. Its peers send theirs in turns, so that
it holds about as many of them at a time as a worker has of its own, however badly the graph cuts.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dist_cs.cascade.features.triangles import AGAINST, ALONG, KINDS, add_triangles, marked, named
from dist_cs.engine.group import Group
from dist_cs.engine.partition import Arcs
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.network import Array
from dist_cs.shards.folder import Prepared
from dist_cs.shards.labels import places_among

_RANKS = "ranks"  # a node's arcs in the high bits and its position in the low ones, which orders all nodes
_POSITIONS = 2**31
_PAIRS = 2**20  # that a worker may be sent in a turn, even if it has fewer of its own

_Pairs = tuple[Array, Array, Array]  # the positions of the lower and the upper ends, and the bits of the directions


def count_triangles(group: Group, graph: Prepared, undirected: bool, prefix: str) -> None:
    """Write the counts of the first set of arcs into the tables whose names start with `prefix`."""
    group.submit(_write_ranks, graph.starts, share=[_RANKS])
    own, sent = map(np.array, zip(*group.collect(group.submit(_count_own, undirected)), strict=True))
    turns = ceil(max(sent.sum(axis=0).max(), sent.sum(axis=1).max()) / max(own.max(), _PAIRS))
    for turn in range(turns):
        group.shuffle(_send_pairs, _count_crossing, slice(turn, None, turns))
    group.shuffle(_send_counts, _take_counts, undirected, prefix)
    group.drop(_RANKS)


def _write_ranks(worker: PartitionWorker, starts: Array) -> None:
    partition = worker.partition
    arcs = sum(np.diff(direction.starts) for direction in partition.sets[0])
    positions = starts[partition.first_block] + np.arange(partition.own)
    worker.table(_RANKS, 1, np.int64, boundary=True)[: partition.own, 0] = arcs * _POSITIONS + positions


def _count_own(worker: PartitionWorker, undirected: bool) -> tuple[int, list[int]]:
    """Count the triangles whose two lower nodes are here. Return how many pairs are here, and due to each peer."""
    partition, ranks = worker.partition, worker.tables[_RANKS][:, 0]
    upward, wanted = csr_array((partition.own, partition.rows), dtype=np.int8), np.zeros(0, np.int64)
    for direction, arcs in ((ALONG, partition.sets[0].outgoing), (AGAINST, partition.sets[0].incoming)):
        rise = ranks[arcs.ends] - np.repeat(ranks[: partition.own], np.diff(arcs.starts))
        upward += marked(_pattern(arcs, partition.rows), rise > 0, direction)
        down = np.flatnonzero((rise < 0) & (arcs.ends >= partition.own))
        peers = partition.owners(arcs.ends[down])
        wanted = np.union1d(wanted, peers * partition.own + arcs.starts.searchsorted(down, "right") - 1)
    if undirected:
        upward.data[:] = ALONG | AGAINST
    upward.resize(partition.rows, partition.rows)
    counts = np.zeros((KINDS, partition.rows), np.int64)
    add_triangles(upward, upward, counts)

    peers, rows = np.divmod(wanted, partition.own)
    middles = np.split(rows, peers.searchsorted(np.arange(1, len(partition.sends))))
    worker.memory["triangles"] = upward, middles, counts
    sizes = np.diff(upward.indptr)
    return upward.nnz, [int(sizes[rows].sum()) for rows in middles]


def _send_pairs(worker: PartitionWorker, turn: slice) -> list[_Pairs]:
    (upward, middles, _), positions = worker.memory["triangles"], _positions(worker)
    messages = []
    for rows in middles:
        pairs = upward[rows[turn]]
        messages.append((np.repeat(positions[rows[turn]], np.diff(pairs.indptr)), positions[pairs.indices], pairs.data))
    return messages


def _count_crossing(worker: PartitionWorker, messages: Sequence[_Pairs], turn: slice) -> None:
    (upward, _, counts), positions = worker.memory["triangles"], _positions(worker)
    lower, upper, directions = map(np.concatenate, zip(*messages, strict=True))
    upper = places_among(positions, upper)
    near = upper < len(positions)  # any other node is no neighbour of one that is here
    ends = places_among(positions, lower[near]), upper[near]
    add_triangles(upward, csr_array((directions[near], ends), shape=upward.shape), counts)


def _send_counts(worker: PartitionWorker, *_: Any) -> list[Array]:
    counts, partition = worker.memory["triangles"][-1], worker.partition
    return [np.hstack([counts[:, rows] for rows in partition.owned_by(peer)]) for peer in range(len(partition.sends))]


def _take_counts(worker: PartitionWorker, messages: Sequence[Array], undirected: bool, prefix: str) -> None:
    counts = worker.memory.pop("triangles")[-1][:, : worker.partition.own]
    for rows, found in zip(worker.partition.sends, messages, strict=True):
        counts[:, rows] += found
    for name, values in named(counts, undirected).items():
        worker.tables[prefix + name][:, 0] = values


def _positions(worker: PartitionWorker) -> Array:
    return (worker.tables[_RANKS][:, 0] % _POSITIONS).astype(np.int32)


def _pattern(arcs: Arcs, rows: int) -> csr_array:
    return csr_array((arcs.weights, arcs.ends, arcs.starts), shape=(len(arcs.starts) - 1, rows))
