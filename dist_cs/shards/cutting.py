"""Cut the graph, from the shards of its edges and link edges."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_cs.engine.blocks import block_count, cut_shards, without_loops
from dist_cs.engine.propagation import Level, put_shard
from dist_cs.engine.spill import gather
from dist_cs.shards.folder import INCOMING, NODE, OTHER
from dist_cs.shards.plan import Phases, Plan

Array = NDArray[Any]

_FINEST = "links"  # the name of the level that the cut starts from


class Cut(TypedDict):
    starts: Array
    positions: Array
    arcs: int  # that the edges make
    isolated: int


def cut(phases: Phases, plan: Plan, edges: Sequence[str], link_edges: Sequence[str], bounds: Array) -> Cut:
    shards = phases.tasks(_link_shard, (plan, edges, link_edges, bounds), range(len(bounds) - 1))
    of_shards, arcs, linked, isolated = zip(*shards, strict=True)
    degrees = np.concatenate(of_shards)
    del of_shards
    level = Level(plan.spill, _FINEST, bounds, int(degrees.sum(dtype=np.int64)))
    blocks = cut_shards(level, degrees, block_count(len(degrees), sum(arcs) + sum(linked)), phases.tasks)
    positions = blocks.positions.astype(np.int32)
    return {"starts": blocks.starts, "positions": positions, "arcs": sum(arcs), "isolated": sum(isolated)}


def _link_shard(shared: tuple[Plan, Sequence[str], Sequence[str], Array], shard: int) -> tuple[Array, int, int, int]:
    """Spill a shard's links. Return its degrees, and how many arcs, link arcs and isolated nodes it has."""
    plan, edges, link_edges, bounds = shared
    links, arcs = _pairs(plan, edges, bounds, shard)
    linked, _ = _pairs(plan, link_edges, bounds, shard)
    if linked.nnz:
        links = links + linked
    isolated = int(np.count_nonzero(np.diff(links.indptr) == 0))
    links = without_loops(links, int(bounds[shard]))
    put_shard(plan.spill, _FINEST, shard, links)
    return np.diff(links.indptr).astype(np.int32), arcs, int(linked.nnz), isolated


def _pairs(plan: Plan, files: Sequence[str], bounds: Array, shard: int) -> tuple[csr_array, int]:
    """Return the nodes that each of a shard's nodes touches, and how many different arcs start in the shard."""
    low, high = bounds[shard : shard + 2].tolist()
    shape = high - low, bounds[-1]
    if not files:
        return csr_array(shape, dtype=bool), 0
    ends = gather(plan.spill, files, shard)
    node, other, incoming = ends[NODE].to_numpy() - np.int32(low), ends[OTHER].to_numpy(), ends[INCOMING].to_numpy()
    # Booleans add up by "or", so the matrices hold each pair once.
    out, into = (csr_array((np.ones(way.sum(), bool), (node[way], other[way])), shape) for way in (~incoming, incoming))
    links = out + into
    return links, int(links.nnz if plan.schema.undirected else out.nnz)
