"""The nearest-neighbour hypergraph of the CIHL paper's Eq. 3, and the quadratic form of its Laplacian."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from dist_cs.errors import InputError
from dist_cs.tabular.neighbours import mean_distance, nearest, row_blocks
from dist_cs.tabular.rows import Floats


def neighbour_count(K: int | None, usual: int, rows: int) -> int:
    """A K that was asked for must fit the table. The usual one shrinks to fit."""
    if K is None:
        return min(usual, rows - 1)
    if rows <= K:
        raise InputError(
            f"K={K} neighbours need at least {K + 1} distinct rows, but the table has {rows}. "
            f"Set K to {rows - 1} or less, or leave it unset."
        )
    return K


class Hypergraph:
    """Hyperedges by vertices, sparse. The Laplacian is never formed: everything goes through products with this."""

    def __init__(self, incidence: csr_array) -> None:
        self.incidence = incidence  # the transpose of the paper's H
        self._by_vertex = incidence.T.tocsr()
        self._per_size = _reciprocal(incidence.sum(axis=1))

    @classmethod
    def around(cls, x: Floats, K: int, alpha: float | None, seed: int = 0) -> Hypergraph:
        """One hyperedge around each row, holding it and its K nearest, each as firmly as exp(-distance^2 / width).

        With `alpha` the width is the paper's, alpha times the squared mean distance between rows. With None it is
        the mean squared distance to a neighbour, which does not empty the hyperedges when there are many columns.
        """
        found, distances = nearest(x, K, seed)
        width = distances.mean() if alpha is None else alpha * mean_distance(x, seed) ** 2
        members = np.column_stack([np.arange(len(x)), found])
        firmness = np.column_stack([np.ones(len(x)), np.exp(-distances / (width or 1.0))])
        starts = np.arange(len(x) + 1) * (K + 1)
        return cls(csr_array((firmness.ravel(), members.ravel(), starts), shape=(len(x), len(x))))

    @property
    def edges(self) -> int:
        return int(self.incidence.shape[0])

    def degrees(self, weights: Floats) -> Floats:
        return self._by_vertex @ weights

    def roughness(self, f: Floats, weights: Floats) -> Floats:
        """Each hyperedge's part of Eq. 2 per unit of its weight, so that f' Laplacian f = weights . roughness."""
        g = f * np.sqrt(_reciprocal(self.degrees(weights)))
        return self.incidence @ g**2 - (self.incidence @ g) ** 2 * self._per_size

    def slopes(self, f: Floats, weights: Floats) -> Floats:
        """The gradient of f' Laplacian f in the weights, counting what a weight does to its vertices' degrees."""
        per_degree = _reciprocal(self.degrees(weights))
        g = f * np.sqrt(per_degree)
        sums = self.incidence @ g
        means = sums * self._per_size
        return self.incidence @ (g * per_degree * (self._by_vertex @ (weights * means))) - sums * means

    def quadratic(self, features: Floats, weights: Floats, normalised: bool = True) -> Floats:
        """features' Laplacian features. Without `normalised`, values are compared undivided by root degrees."""
        degrees = self.degrees(weights)
        scale = np.sqrt(_reciprocal(degrees)) if normalised else np.ones(len(degrees))
        scaled = features * scale[:, None] if normalised else features
        vertex_roots, edge_roots = np.sqrt(degrees), np.sqrt(weights * self._per_size)
        out = np.zeros((features.shape[1],) * 2)
        for rows in row_blocks(len(features), features.shape[1]):
            part = scaled[rows] * vertex_roots[rows, None]
            out += part.T @ part
        for rows in row_blocks(self.edges, features.shape[1]):
            # Slicing a sparse matrix copies it, which would be most of the time on a small table.
            whole = rows.start == 0 and rows.stop >= self.edges
            part = ((self.incidence if whole else self.incidence[rows]) @ scaled) * edge_roots[rows, None]
            out -= part.T @ part
        return out


def _reciprocal(values: Floats) -> Floats:
    """Zero for zero, so that an empty hyperedge and a vertex in none simply add nothing."""
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > 0)
