"""Cut a graph into blocks: the fixed units of work that make results independent of the worker count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from dist_cs.engine import metis, propagation
from dist_cs.engine.propagation import Level, Tasks
from dist_cs.engine.spill import MemorySpillStore
from dist_cs.errors import RunError

LARGEST_WHOLE = 2**21  # nodes plus links that METIS is given as they are, at about 200 bytes each
_NODE_WORK = 16  # a node's dense products take about as long as this many arcs
_BLOCK_WORK = 2**18  # in arcs; a block's rows then fit a core's second-level cache
_FEWEST_BLOCKS = 4
_MOST_COMPONENTS = 2**14  # METIS's time grows with the square of their number, and from here on that shows
_SMALL_SHARE = 8  # a component is small if this many of its size fit in a block


@dataclass(frozen=True)
class Blocks:
    """Nodes lined up block by block. A node's place in that line is its *position*."""

    starts: NDArray[np.int64]
    """The first position of each block, then the node count. No block is empty."""
    positions: NDArray[np.int64]
    """The position of each node that the driver holds, which of a graph in memory is every node."""

    @classmethod
    def of(cls, block: NDArray[np.integer]) -> "Blocks":
        """Line up the nodes, given the block of each."""
        sizes, positions = np.bincount(block), np.empty(len(block), np.int64)
        positions[np.argsort(block, kind="stable")] = np.arange(len(block), dtype=np.int32)
        return cls(np.concatenate([[0], np.cumsum(sizes[sizes > 0])]), positions)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """The node at each position, if the driver holds them all."""
        order = np.empty_like(self.positions)
        order[self.positions] = np.arange(len(order))
        return order

    def runs(self, workers: int) -> NDArray[np.int64]:
        """Return the first block of each worker, then the block count."""
        return np.arange(workers + 1) * len(self) // workers


def block_count(nodes: int, arcs: int) -> int:
    """A power of two, so that halving the workers follows METIS's own bisections."""
    wanted = max(_FEWEST_BLOCKS, -(-(arcs + _NODE_WORK * nodes) // _BLOCK_WORK))
    return min(1 << (wanted - 1).bit_length(), nodes)


def consecutive_blocks(nodes: int, arcs: int) -> Blocks:
    """Return blocks that are runs of nodes in their given order."""
    count = block_count(nodes, arcs)
    return Blocks(np.arange(count + 1) * nodes // count, np.arange(nodes))


def cut_blocks(arcs: csr_array, undirected: bool, count: int | None = None, *, by_metis: bool = False) -> Blocks:
    """Return blocks of about equal work with few arcs between them. They depend on the graph's structure alone.

    A large graph goes through label propagation first, unless `by_metis`.
    """
    count = count or block_count(arcs.shape[0], arcs.nnz)
    links = csr_array((np.ones(arcs.nnz, bool), arcs.indices, arcs.indptr), shape=arcs.shape, copy=True)
    links = without_loops(links if undirected else links + links.T, 0)
    if by_metis or not is_large(arcs.shape[0], links.nnz):
        return Blocks.of(_cut_whole(links, count))
    level = Level(MemorySpillStore(), "links", propagation.shard_bounds(arcs.shape[0], links.nnz), links.nnz)
    for shard in level.shards:
        propagation.put_shard(level.spill, level.name, shard, links[level.bounds[shard] : level.bounds[shard + 1]])
    degrees = np.diff(links.indptr)
    del links
    return cut_shards(level, degrees, count, lambda function, shared, items: (function(shared, one) for one in items))


def cut_shards(level: Level, degrees: NDArray[np.integer], count: int, tasks: Tasks) -> Blocks:
    """Cut a graph whose links are in a spill store, just as `cut_blocks` would cut it."""
    if not is_large(len(degrees), level.links):
        return Blocks.of(_cut_whole(propagation.summary(level), count))
    return Blocks.of(propagation.cut(level, np.add(degrees, _NODE_WORK, dtype=np.int32), count, tasks, _cut_summary))


def is_large(nodes: int, links: int) -> bool:
    return nodes + links > LARGEST_WHOLE


def without_loops(links: csr_array, first: int) -> csr_array:
    """Take the loops, which METIS refuses, out of the links of the nodes from `first` on. This alters the matrix."""
    rows = np.repeat(np.arange(first, first + links.shape[0], dtype=np.int32), np.diff(links.indptr))
    links.data[links.indices == rows] = 0
    links.eliminate_zeros()
    return links


def _cut_whole(links: csr_array, count: int) -> NDArray[np.integer]:
    if links.nnz == 0:
        return np.arange(links.shape[0]) * count // links.shape[0]
    components, component = connected_components(links, connection="strong")  # the links run both ways
    return _cut_and_fill(links, component, count) if components > _MOST_COMPONENTS else _cut(links, count)


def _cut_summary(links: csr_array, work: NDArray[np.integer], count: int) -> NDArray[np.integer]:
    if links.nnz == 0 or len(work) <= count:
        return ((np.cumsum(work) - work / 2) * count // work.sum()).astype(np.int64)
    # METIS adds these up in 32 bits on some platforms.
    weights, link_weights = (np.maximum(x // (1 + x.sum(dtype=np.int64) // 2**30), 1) for x in (work, links.data))
    return _metis(count, links, weights, link_weights)


def _work(links: csr_array) -> NDArray[np.integer]:
    return np.diff(links.indptr) + _NODE_WORK


def _cut(links: csr_array, count: int) -> NDArray[np.integer]:
    """The block of each node, by METIS unless the blocks are too small for it."""
    nodes = links.shape[0]
    if nodes < 16 * count or count == 1:
        return np.arange(nodes) * count // nodes
    return _metis(count, links, _work(links))


def _metis(
    count: int, links: csr_array, work: NDArray[np.integer], link_weights: NDArray[np.integer] | None = None
) -> NDArray[np.integer]:
    try:
        return np.array(metis.cut(count, links.indptr, links.indices, work, link_weights))
    except ChildProcessError as error:
        raise RunError(
            f"Cannot cut the graph into blocks: {error}. If the system killed it for memory, use a machine with more."
        ) from error


def _cut_and_fill(links: csr_array, component: NDArray[np.integer], count: int) -> NDArray[np.integer]:
    """The block of each node. Only large components are cut; the small ones go whole into the room that is left."""
    work = _work(links)
    component_work = np.bincount(component, work)
    share = component_work.sum() / count
    is_small = component_work <= share / _SMALL_SHARE
    large = np.flatnonzero(~is_small[component])
    block = np.zeros(len(work), np.int64)
    if len(large):
        block[large] = _cut(links[large][:, large], min(count, int(np.ceil(work[large].sum() / share))))

    room = np.maximum(share - np.bincount(block[large], work[large], minlength=count), 0)
    small_work = np.where(is_small, component_work, 0)
    middles = np.cumsum(small_work) - small_work / 2
    filled = np.searchsorted(np.cumsum(room)[:-1], middles)
    return np.where(is_small[component], filled[component], block)
