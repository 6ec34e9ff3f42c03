"""Edges that are kept one by one, because they have types, times or columns of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.read.clock import Times

Roles = dict[str, NDArray[np.bool_]]
"""Which nodes are a source, and which a target, of the edges of each type."""


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The edges of one type, in the order of their file."""

    name: str  # empty if the edges have no types
    source: NDArray[np.int32]
    target: NDArray[np.int32]
    weights: NDArray[np.float32]
    times: Times | None
    columns: pa.Table

    def __len__(self) -> int:
        return len(self.source)

    @classmethod
    def merged(cls, sets: Sequence[EdgeSet], name: str = "") -> EdgeSet:
        """Return the edges of one or more sets as one."""
        if len(sets) == 1:
            return replace(sets[0], name=name)
        times = [one.times for one in sets if one.times is not None]
        return cls(
            name,
            np.concatenate([one.source for one in sets]),
            np.concatenate([one.target for one in sets]),
            np.concatenate([one.weights for one in sets]),
            np.concatenate(times) if times else None,
            pa.concat_tables([one.columns for one in sets]),
        )

    def chosen(self, kept: NDArray[np.bool_]) -> EdgeSet:
        """Return the kept edges."""
        if kept.all():
            return self
        times = None if self.times is None else self.times[kept]
        columns = self.columns.filter(kept) if self.columns.num_columns else self.columns
        return EdgeSet(self.name, self.source[kept], self.target[kept], self.weights[kept], times, columns)

    def renumbered(self, numbers: NDArray[np.integer]) -> EdgeSet:
        """Return these edges between nodes that have new numbers."""
        return replace(self, source=numbers[self.source].astype(np.int32), target=numbers[self.target].astype(np.int32))

    def arcs(self, nodes: int, undirected: bool) -> sparse.csr_array:
        return to_arcs(nodes, self.source, self.target, self.weights, undirected)


def roles_of(name: str, source: NDArray[Any], target: NDArray[Any], nodes: int) -> Roles:
    """Return the roles in some edges of one type."""
    ends = {"source": source, "target": target}
    return {f"{name} {end}".strip(): np.bincount(some, minlength=nodes) > 0 for end, some in ends.items()}


def roles_in(sets: Sequence[EdgeSet], nodes: int) -> Roles:
    return {role: some for one in sets for role, some in roles_of(one.name, one.source, one.target, nodes).items()}


def to_arcs(
    nodes: int, source: NDArray[Any], target: NDArray[Any], weights: NDArray[np.float32] | None, undirected: bool
) -> sparse.csr_array:
    """Repeated edges add their weights, and an edge of weight 0 is no edge. An undirected loop counts once."""
    weights = np.ones(len(source), np.float32) if weights is None else weights
    ends = source.astype(np.int32, copy=False), target.astype(np.int32, copy=False)
    arcs = sparse.csr_array((weights, ends), shape=(nodes, nodes))
    if undirected:
        loops = arcs.diagonal()
        arcs = arcs + arcs.T.tocsr()
        if loops.any():
            arcs = arcs - sparse.diags_array(loops, format="csr")
    arcs.eliminate_zeros()
    arcs.sum_duplicates()
    return arcs
