"""Cut a graph whose links no process holds: label propagation gathers clusters, and METIS cuts their summary.

The links are spilled in shards, each with those of a run of nodes. Tasks read one shard and every node's cluster,
and propose moves. The caller admits the moves in the order of the nodes, so the cut depends on the links alone. It
holds a few numbers for each node, and no link until the summary.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from dist_cs.compiling import compiled
from dist_cs.engine.spill import SpillStore, batch, gather, partition_by

log = logging.getLogger(__name__)

Array = NDArray[Any]
Tasks = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterator[Any]]
"""(function, shared, items): yield function(shared, item) for each item, in the order of the items."""

SHARD_LINKS = 2**22
_ROUNDS = 3  # on each level
_REFINING_ROUNDS = 3
_CLUSTERS_PER_BLOCK = 16  # at the least, so that METIS can even out the blocks
_MOST_LEVELS = 6
_SUMMARY_LINKS = 2**21
_SLACK = 0.08  # how far from an even share a block may be


@dataclass(frozen=True)
class Level:
    """A symmetric graph without loops, whose shards are in a spill store."""

    spill: SpillStore
    name: str
    bounds: Array
    """The first node of each shard, then the node count."""
    links: int

    @property
    def shards(self) -> range:
        return range(len(self.bounds) - 1)

    def read(self, shard: int) -> tuple[Array, Array, Array]:
        """Return the starts, the ends and the weights of a shard's links."""
        lists = self.spill.get(f"{self.name}/{shard}")
        return lists["ends"].offsets.to_numpy(), lists["ends"].values.to_numpy(), lists["weights"].values.to_numpy()


def shard_bounds(nodes: int, links: int) -> Array:
    count = max(1, min(nodes, -(-(links + 4 * nodes) // SHARD_LINKS)))
    return np.arange(count + 1) * nodes // count


def put_shard(spill: SpillStore, name: str, shard: int, links: csr_array) -> None:
    """Save the links of a shard's nodes, which are the rows of a canonical matrix."""
    starts = pa.array(links.indptr, pa.int64())
    ends, weights = (pa.LargeListArray.from_arrays(starts, x.astype(np.int32)) for x in (links.indices, links.data))
    spill.put(f"{name}/{shard}", [batch(ends=ends, weights=weights)])


def cut(finest: Level, work: Array, count: int, tasks: Tasks, cut_summary: Callable[..., Array]) -> Array:
    """Return each node's block, given its `work` in 32 bits. `cut_summary(links, work, count)` cuts a small graph."""
    share = work.sum() / count
    level, level_work, cluster_of = finest, work, None
    for depth in range(1, _MOST_LEVELS + 1):
        clusters, size = _clusters(level, level_work, share / _CLUSTERS_PER_BLOCK, tasks, depth)
        shrank = size < 0.8 * len(level_work)
        cluster_of = clusters if cluster_of is None else clusters[cluster_of]
        level_work = _sizes(clusters, level_work)
        level = _contracted(level, clusters, size, f"level-{depth}", tasks)
        log.info("  %s clusters with %s links between them", f"{size:,}", f"{level.links // 2:,}")
        if not shrank or (level.links <= _SUMMARY_LINKS // 4 and size <= 4 * _CLUSTERS_PER_BLOCK**2 * count):
            break
    of_cluster = cut_summary(summary(level), level_work, count)
    if np.abs(np.bincount(of_cluster, level_work, count) / share - 1).max() > _SLACK:
        # The clusters are lined up in the order of their blocks, and the line is cut evenly.
        line = np.argsort(of_cluster, kind="stable")
        of_cluster[line] = (np.cumsum(level_work[line]) - level_work[line] / 2) // share
    block = of_cluster.astype(np.int32)[cluster_of]
    _propagate(finest, block, work, ((1 - _SLACK) * share, (1 + _SLACK) * share), tasks, _REFINING_ROUNDS, 0)
    return block


def _clusters(level: Level, work: Array, cap: float, tasks: Tasks, seed: int) -> tuple[Array, int]:
    """Return each node's cluster, numbered from 0, and their number."""
    labels = np.arange(len(work), dtype=np.int32)
    wished = _propagate(level, labels, work, (0.0, cap), tasks, _ROUNDS, seed)
    # The nodes that are left alone have no links, or hang on a hub whose cluster is full. They join each other.
    alone = np.flatnonzero(_sizes(labels, work)[labels] == work)
    alone = alone[np.argsort(wished[alone], kind="stable")]
    _join_in_turn(alone, wished, labels, work, cap)
    used = _sizes(labels, work) > 0
    return (np.cumsum(used, dtype=np.int32) - 1)[labels], int(used.sum())


def _propagate(
    level: Level, labels: Array, work: Array, limits: tuple[float, float], tasks: Tasks, rounds: int, seed: int
) -> Array:
    """Move nodes to the labels that they are most linked to, in place. Return the last that each wished for, or -1."""
    sizes, wished = _sizes(labels, work), np.full(len(labels), -1, np.int32)
    for turn in range(2 * rounds):  # were all nodes to move at once, neighbours would swap their labels for ever
        shared = level, labels.copy(), seed * 2**16 + turn // 2, turn % 2
        for nodes, targets in tasks(_proposals, shared, level.shards):
            wished[nodes] = targets
            _admit(np.array(nodes), np.array(targets), labels, sizes, work, *limits)
    return wished


def _proposals(shared: tuple[Level, Array, int, int], shard: int) -> tuple[Array, Array]:
    level, labels, seed, half = shared
    starts, ends, weights = level.read(shard)
    labels = labels.view()
    labels.flags.writeable = False  # as it comes from Ray's store, so that Numba compiles once
    best = _favourites(starts, ends, weights, labels, int(level.bounds[shard]), seed, half)
    moving = np.flatnonzero(best >= 0)
    return (moving + level.bounds[shard]).astype(np.int32), best[moving]


@compiled(nogil=True, inline="always")
def _mixed(value: int, seed: int) -> Any:
    mixed = (np.uint64(value) + np.uint64(seed) * np.uint64(0x632BE59BD9B4E019)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed >> np.uint64(32)


@compiled(nogil=True)
def _favourites(starts: Array, ends: Array, weights: Array, labels: Array, first: int, seed: int, half: int) -> Array:
    """Return for each node of this half the label that it is most linked to, or -1 if that is its own."""
    best = np.full(len(starts) - 1, -1, np.int32)
    longest = 1
    for row in range(len(best)):
        longest = max(longest, starts[row + 1] - starts[row])
    keys, affinities, seen = (
        np.empty(4 * longest, np.int32),
        np.empty(4 * longest, np.int64),
        np.empty(longest, np.int32),
    )
    for row in range(len(best)):
        degree = starts[row + 1] - starts[row]
        if not degree or _mixed(first + row, seed) & np.uint64(1) != np.uint64(half):
            continue
        for link in range(degree):  # in a loop of their own, the waits for memory overlap
            seen[link] = labels[ends[starts[row] + link]]
        size = 2
        while size < 2 * degree:
            size *= 2
        keys[:size] = -1
        own, own_affinity, top, top_affinity = labels[first + row], 0, -1, 0
        for link in range(degree):
            label = seen[link]
            slot = np.int64(_mixed(label, 0)) & (size - 1)
            while keys[slot] >= 0 and keys[slot] != label:
                slot = (slot + 1) & (size - 1)
            affinity = weights[starts[row] + link] + (affinities[slot] if keys[slot] == label else 0)
            keys[slot], affinities[slot] = label, affinity
            if label == own:
                own_affinity = affinity
            elif affinity > top_affinity or (affinity == top_affinity and _mixed(label, seed) > _mixed(top, seed)):
                top, top_affinity = label, affinity
        if top_affinity > own_affinity:
            best[row] = top
    return best


@compiled(nogil=True)
def _sizes(labels: Array, work: Array) -> Array:
    """Return the work of each label. `np.bincount` would first copy both arrays at twice their width."""
    sizes = np.zeros(labels.max() + 1, np.int32)
    for node in range(len(labels)):
        sizes[labels[node]] += work[node]
    return sizes


@compiled(nogil=True)
def _admit(nodes: Array, targets: Array, labels: Array, sizes: Array, work: Array, floor: float, cap: float) -> None:
    for index in range(len(nodes)):
        node, target = nodes[index], targets[index]
        if sizes[target] + work[node] <= cap and sizes[labels[node]] - work[node] >= floor:
            sizes[labels[node]] -= work[node]
            sizes[target] += work[node]
            labels[node] = target


@compiled(nogil=True)
def _join_in_turn(nodes: Array, wished: Array, labels: Array, work: Array, cap: float) -> None:
    """Give a run of nodes that wished for the same label one label, for as long as they fit under the cap."""
    leader, size = -1, 0.0
    for node in nodes:
        if leader < 0 or wished[node] != wished[leader] or size + work[node] > cap:
            leader, size = node, 0.0
        labels[node] = labels[leader]
        size += work[node]


def _contracted(level: Level, clusters: Array, size: int, name: str, tasks: Tasks) -> Level:
    """Return the graph of the clusters. Two are linked as strongly as all the links between their nodes."""
    coarse = Level(level.spill, name, shard_bounds(size, level.links // 2), 0)
    for _ in tasks(_partition_links, (level, clusters, coarse), level.shards):
        pass
    links = sum(tasks(_add_links, (level, coarse), coarse.shards))
    level.spill.clear(f"{name}-pieces")
    return Level(level.spill, name, coarse.bounds, links)


def _partition_links(shared: tuple[Level, Array, Level], shard: int) -> None:
    level, clusters, coarse = shared
    starts, ends, weights = level.read(shard)
    one, other = np.repeat(clusters[level.bounds[shard] : level.bounds[shard + 1]], np.diff(starts)), clusters[ends]
    between = one != other
    rows = batch(one=one[between], other=other[between], weight=weights[between])
    pieces = partition_by(rows, coarse.bounds.searchsorted(one[between], "right") - 1, len(coarse.shards))
    level.spill.put(f"{coarse.name}-pieces/{shard}", pieces)


def _add_links(shared: tuple[Level, Level], shard: int) -> int:
    level, coarse = shared
    rows = gather(level.spill, (f"{coarse.name}-pieces/{other}" for other in level.shards), shard)
    low, high = coarse.bounds[shard : shard + 2]
    ends = rows["one"].to_numpy() - np.int32(low), rows["other"].to_numpy()
    links = csr_array((rows["weight"].to_numpy(), ends), shape=(high - low, coarse.bounds[-1]))
    links.sum_duplicates()
    put_shard(level.spill, coarse.name, shard, links)
    return int(links.nnz)


def summary(level: Level) -> csr_array:
    """Return the level as one matrix, less its weakest links if there are too many to hold."""
    counts = np.zeros(2**10, np.int64)
    for shard in level.shards:
        counts += np.bincount(np.minimum(level.read(shard)[2], len(counts) - 1), minlength=len(counts))
    weakest = min(int(np.count_nonzero(np.cumsum(counts[::-1]) > _SUMMARY_LINKS)), len(counts) - 1)
    pieces = []
    for shard in level.shards:
        starts, ends, weights = level.read(shard)
        kept = weights * (weights >= weakest)
        pieces.append(csr_array((kept, ends.copy(), starts.copy()), shape=(len(starts) - 1, level.bounds[-1])))
        pieces[-1].eliminate_zeros()
    return csr_array(vstack(pieces, format="csr"))
