"""Copies of some nodes' arcs from which a neighbour or a link is missing, and the neighbours that are worth trying."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add

import numpy as np
from scipy.sparse import csr_array

from dist_cs.gnn.network import Array

_ARCS = 4_096  # of all the copies of one node that lack a neighbour, unless the fewest need more
_FEWEST_TRIED = 12


def worth_trying(
    adjacencies: Sequence[csr_array], suspicion: Array, known: Array, raised: Array, own: Array
) -> tuple[Array, Array]:
    """Return the row and the column of each neighbour to try, in order of the rows.

    Of many neighbours, known and other ones take turns. The most suspect come first if the row's score is `raised`,
    and else the least. `suspicion` is NaN for a column that is no row, and `own` has each row's own column.
    """
    ties = reduce(add, _distinct(adjacencies)).tocoo()
    degrees = np.bincount(ties.row, minlength=len(own))
    usable = (ties.col != own[ties.row]) & ~np.isnan(suspicion[ties.col])
    rows, columns, strengths = ties.row[usable], ties.col[usable], ties.data[usable]
    means = np.bincount(rows, suspicion[columns], len(own)) / np.maximum(np.bincount(rows, minlength=len(own)), 1)
    promise = np.where(raised[rows], 1, -1) * (suspicion[columns] - means[rows]) * strengths
    sides = 2 * rows.astype(np.int64) + known[columns]
    order = np.lexsort((-promise, sides))
    turns, most = _places_within(sides[order]), np.maximum(_FEWEST_TRIED, _ARCS // np.maximum(degrees, 1))
    order, turns = (values[turns < most[rows[order]]] for values in (order, turns))
    order = order[np.lexsort((turns, rows[order]))]
    order = order[_places_within(rows[order]) < most[rows[order]]]
    return rows[order], columns[order]


def without_neighbours(adjacencies: Sequence[csr_array], rows: Array, columns: Array) -> list[csr_array]:
    """Return a copy of each of these rows, less the arcs that end in its column."""

    def less(adjacency: csr_array) -> csr_array:
        copies = adjacency[rows]
        stays = copies.indices != np.repeat(columns, np.diff(copies.indptr))
        starts = copies.indptr - np.flatnonzero(~stays).searchsorted(copies.indptr)
        return csr_array((copies.data[stays], copies.indices[stays], starts.astype(copies.indptr.dtype)), copies.shape)

    return each_once(less, adjacencies)


def without_set(adjacencies: Sequence[csr_array], index: int) -> list[csr_array]:
    """Return the arcs less all that end where those of one set do."""
    ends = (adjacencies[2 * index] + adjacencies[2 * index + 1]).astype(bool)
    return each_once(lambda adjacency: adjacency - adjacency * ends, adjacencies)


def _distinct(adjacencies: Sequence[csr_array]) -> list[csr_array]:
    """The two directions of an undirected set are one object."""
    return list({id(one): one for one in adjacencies}.values())


def each_once(change: Callable[[csr_array], csr_array], adjacencies: Sequence[csr_array]) -> list[csr_array]:
    changed = {id(one): change(one) for one in _distinct(adjacencies)}
    return [changed[id(one)] for one in adjacencies]


def _places_within(groups: Array) -> Array:
    """Number the members of each group from 0. The groups are in order."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
