"""The arcs of a graph as the engine takes them: sets of edges, and the relations along which messages pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array


class ArcSet(NamedTuple):
    """The edges of one type."""

    arcs: csr_array
    """Canonical, with a row for each source."""
    undirected: bool
    """If so, the matrix is symmetric."""


class Relation(NamedTuple):
    """One direction of one set of edges."""

    arc_set: int
    against: bool
    """Whether messages go from an arc's target to its source."""

    @property
    def reverse(self) -> "Relation":
        return Relation(self.arc_set, not self.against)


def relations_of(undirected: Sequence[bool], directions: str) -> tuple[Relation, ...]:
    """Return the relations of sets that are undirected or not. `directions` is "none", "along" or "both"."""
    relations = []
    for index, symmetric in enumerate(undirected):
        if directions != "none":
            relations.append(Relation(index, False))
        if directions == "both" and not symmetric:
            relations.append(Relation(index, True))
    return tuple(relations)


@dataclass(frozen=True, eq=False)
class Wiring:
    sets: tuple[ArcSet, ...]
    """At least one, all over the same nodes."""
    relations: tuple[Relation, ...]
    in_order: bool = False
    """Whether blocks are runs of consecutive nodes. A node then adds up its arcs alike whatever other nodes exist."""

    @classmethod
    def of(cls, arcs: csr_array, undirected: bool, directions: str = "both") -> Self:
        """Return the wiring of a graph with one set of edges."""
        return cls((ArcSet(arcs, undirected),), relations_of([undirected], directions))

    @property
    def nodes(self) -> int:
        return int(self.sets[0].arcs.shape[0])

    @property
    def arcs(self) -> int:
        return sum(one.arcs.nnz for one in self.sets)

    def merged(self) -> ArcSet:
        """Return all the sets as one."""
        return ArcSet(reduce(add, (one.arcs for one in self.sets)), all(one.undirected for one in self.sets))

    def without_arcs(self) -> "Wiring":
        empty = csr_array((self.nodes, self.nodes), dtype=np.float32)
        return Wiring(tuple(ArcSet(empty, one.undirected) for one in self.sets), self.relations, self.in_order)
