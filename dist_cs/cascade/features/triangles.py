"""The triangles that each node is in. Money that goes round a ring is a classic sign of laundering."""

import numpy as np
from scipy.sparse import csr_array

from dist_cs.compiling import compiled
from dist_cs.features.descriptions import Derived, Description
from dist_cs.gnn.network import Array

ALONG, AGAINST = 1, 2
"""The bits that say which way a pair of nodes is joined."""

_NAMES = ("rings of three", "shortcuts out", "shortcuts in")
KINDS = len(_NAMES)
_IN_WORDS = {
    "shortcuts out": "edges among the nodes that it points to",
    "shortcuts in": "edges among the nodes that point to it",
}


def triangles(arcs: csr_array, undirected: bool) -> dict[str, Array]:
    """Count each node's rings of three, and the arcs out and in that cut short a path of two. Weights are ignored.

    Each pair is listed at its end with fewer arcs, so a hub costs no more than its arcs.
    """
    upward = _upward(arcs)
    if undirected:
        upward.data[:] = ALONG | AGAINST
    counts = np.zeros((KINDS, arcs.shape[0]), np.int64)
    add_triangles(upward, upward, counts)
    return named(counts, undirected)


def triangle_columns(counts: dict[str, Array]) -> list[Derived]:
    about = {key: Description.of("", _IN_WORDS.get(key, key), unit="count") for key in counts}
    return [Derived(key, about[key], values) for key, values in counts.items()]


def named(counts: Array, undirected: bool) -> dict[str, Array]:
    """Return the columns of these counts. An undirected triangle has been counted as a ring each way round."""
    if undirected:
        return {"triangles": counts[0] // 2}
    return dict(zip(_NAMES, counts, strict=True))


def add_triangles(upward: csr_array, onward: csr_array, counts: Array) -> None:
    """Count, at all three nodes, each triangle that two pairs from one row of `upward` make with a pair of `onward`."""
    _count(*_arrays(upward), *_arrays(onward), counts)


def marked(arcs: csr_array, chosen: Array, direction: int) -> csr_array:
    """Return the chosen arcs, with the bit of their way for a weight."""
    index = np.int32 if arcs.nnz < 2**31 else np.int64
    some = csr_array(
        (chosen * np.int8(direction), arcs.indices.astype(index), arcs.indptr.astype(index)), shape=arcs.shape
    )
    some.eliminate_zeros()
    return some


def _upward(arcs: csr_array) -> csr_array:
    """Return each joined pair once, in the row of its end with fewer arcs, with its directions as bits. Loops go."""
    nodes, sizes = arcs.shape[0], np.diff(arcs.indptr)
    rank = np.argsort(np.argsort(sizes + np.bincount(arcs.indices, minlength=nodes), kind="stable")).astype(np.int32)
    rise = rank[arcs.indices] - np.repeat(rank, sizes)
    return csr_array(marked(arcs, rise > 0, ALONG) + marked(arcs, rise < 0, AGAINST).T)


def _arrays(pairs: csr_array) -> tuple[Array, Array, Array]:
    return pairs.indptr.astype(np.int64), pairs.indices.astype(np.int32, copy=False), pairs.data


@compiled(nogil=True)
def _count(
    starts: Array,
    ends: Array,
    directions: Array,
    next_starts: Array,
    next_ends: Array,
    next_directions: Array,
    counts: Array,
) -> None:
    to_first = np.zeros(len(starts) - 1, np.int8)
    for a in range(len(to_first)):
        for arc in range(starts[a], starts[a + 1]):
            to_first[ends[arc]] = directions[arc]
        for arc in range(starts[a], starts[a + 1]):
            b = ends[arc]
            ab, ba = directions[arc] & 1, directions[arc] >> 1
            for onward in range(next_starts[b], next_starts[b + 1]):
                c = next_ends[onward]
                if to_first[c]:
                    bc, cb, ac, ca = (
                        next_directions[onward] & 1,
                        next_directions[onward] >> 1,
                        to_first[c] & 1,
                        to_first[c] >> 1,
                    )
                    rings = ab * bc * ca + ac * cb * ba
                    _add(counts, a, rings, ab * ac * (bc + cb), ba * ca * (bc + cb))
                    _add(counts, b, rings, ba * bc * (ac + ca), ab * cb * (ac + ca))
                    _add(counts, c, rings, ca * cb * (ab + ba), ac * bc * (ab + ba))
        for arc in range(starts[a], starts[a + 1]):
            to_first[ends[arc]] = 0


@compiled(nogil=True, inline="always")
def _add(counts: Array, node: int, rings: int, shortcuts_out: int, shortcuts_in: int) -> None:
    counts[0, node] += rings
    counts[1, node] += shortcuts_out
    counts[2, node] += shortcuts_in
