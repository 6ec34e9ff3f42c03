"""Group the queue into cases: communities of the queued rows, and of what lies between them."""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, triu

from dist_cs.cases.graph_view import GraphView, Nodes
from dist_cs.metrics import expected_savings

GROUPED = 5_000  # rows at the head of the queue. Each later one is a case of its own.
POPULAR = 50  # arcs, above which a node is a hub
HUB = 8  # in a dense graph, a row is a hub only with this many times the arcs of the median queued row

_BETWEEN = 0.1  # of a row's neighbours: with so many suspects among them, it helps to shape the groups
_MOSTLY = 0.5  # of the rows that hold a value: with so many suspects among them, it always joins them
_FEW = 10  # rows: a value that no more hold may join them, however few are queued
_ENRICHED = 3  # times the queue's share of all rows, from which a value may join its queued rows
_SEARCHED = 10_000  # rows: a value that more hold is not searched for a burst
_AT_A_TIME = 2**17  # rows of such values
_RUNNER_UP = 0.75  # of the share of a row's most telling value, which its other values must reach

# These were chosen on generated link farms, of other seeds than the demo's.
_BARE = 0.1  # the weight of an edge. Each neighbour that its ends share adds 1.
_MUTUAL = 0.8  # the weight of edges both ways, for which each shared neighbour adds 2
_INDIRECT = 0.2  # for each neighbour that two nodes share, if there are several, with an edge or without
_BYSTANDER = 0.5  # what an affinity is multiplied by for each end that is no suspect
_WEAK = 0.3  # of the best affinity at either end, below which one is dropped
_STRONGEST = 10  # affinities that each node keeps
_SCALE = 300.0  # two groups join if their affinity exceeds the product of their total affinities over this


_Affinities = tuple[Nodes, Nodes, NDArray[np.float64]]  # the two ends of each affinity, and its weight


class _Around(NamedTuple):
    """The rows to be grouped, and all that they touch.

    The suspects come first: the queued rows, and then their known costly neighbours. Rows between suspects follow.
    """

    queued: int
    suspected: int
    mutual: csr_array
    """Marks the pairs of those that have arcs both ways."""
    touches: csr_array
    """A row for each of those, and a column for each node."""
    own: Nodes
    """The column of each of those."""
    degree: Nodes
    """Of each node. Among timed rows, a value's counts only those around its queued ones."""
    suspects: Nodes
    """How many each node touches."""
    is_value: NDArray[np.bool_]

    @property
    def share(self) -> NDArray[np.float64]:
        """The share of suspects among each node's other neighbours, as one suspect sees it."""
        return np.asarray(np.maximum(self.suspects - 1, 0) / np.maximum(self.degree - 1, 1))


def savings(queue: pa.Table, cost: float | None, unit: float) -> NDArray[np.float64] | None:
    """Return what a review of each row should save, if there is any cost. A false alarm costs `unit`."""
    if "expected_saving" in queue.column_names:
        return np.asarray(queue["expected_saving"])
    return None if cost is None else expected_savings(np.asarray(queue["probability"]), cost, unit)


def case_numbers(view: GraphView, ids: pa.Array | pa.ChunkedArray, saved: NDArray[np.float64]) -> Nodes:
    """Return each queued row's case. Case 1 should save most, and of equals the one with the earlier row is first."""
    groups = np.arange(len(ids))
    if view.edge_types and len(ids):
        head = view.find(ids[:GROUPED])
        by_row = np.argsort(view.facts(head).place)  # so that the groups do not depend on the ranks
        groups[by_row] = _groups(_look_around(view, head[by_row]), len(head) / view.rows)
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((first, -np.bincount(groups, saved)))
    return np.argsort(order)[groups] + 1


def _look_around(view: GraphView, queued: Nodes) -> _Around:
    # No label may count that arrived after any of the queued rows.
    moment = float(np.nan_to_num(view.facts(queued).time.min(), nan=np.inf))
    near, touched = view.arcs(queued).other_ends(queued)
    facts = view.facts(near, moment)
    suspects = np.append(queued, _most_touched(near, touched, facts.place, facts.label == 1))
    near, touched = view.arcs(suspects).other_ends(suspects)
    facts = view.facts(near)
    between = (near < view.rows) & (facts.degree <= POPULAR) & (touched >= np.maximum(2, _BETWEEN * facts.degree))
    rows = np.append(suspects, _most_touched(near, touched, facts.place, between))

    arcs = view.arcs(rows)
    nodes, places = np.unique(np.concatenate([rows, arcs.source, arcs.target]), return_inverse=True)
    own, source, target = np.split(places, [len(rows), len(rows) + len(arcs.source)])
    linked = csr_array((np.ones(len(source), bool), (source, target)), shape=(len(nodes), len(nodes)))
    touches = (linked + linked.T)[own].astype(np.float64)
    counts = touches[: len(suspects)].sum(axis=0)
    among = linked[own][:, own].astype(np.float64)
    degree, is_value = view.facts(nodes).degree.copy(), nodes >= view.rows
    if moment < np.inf:
        busy = np.flatnonzero(is_value & (counts > 1) & (degree <= _SEARCHED))
        for some in np.split(busy, np.flatnonzero(np.diff(np.cumsum(degree[busy]) // _AT_A_TIME)) + 1):
            degree[some] = _rows_meanwhile(view, nodes[some], queued)
    return _Around(len(queued), len(suspects), among * among.T, touches, own, degree, counts, is_value)


def _rows_meanwhile(view: GraphView, values: Nodes, queued: Nodes) -> Nodes:
    """Count each value's timed rows from its first queued one to its last, so that a long past hides no burst."""
    arcs = view.arcs(values)
    place, time = values.searchsorted(arcs.target), view.facts(arcs.source).time
    first, last = np.full(len(values), np.inf), np.full(len(values), -np.inf)
    is_queued = np.isin(arcs.source, queued)
    np.minimum.at(first, place[is_queued], time[is_queued])
    np.maximum.at(last, place[is_queued], time[is_queued])
    return np.bincount(place[(first[place] <= time) & (time <= last[place])], minlength=len(values))


def _most_touched(nodes: Nodes, touched: Nodes, place: Nodes, chosen: NDArray[np.bool_]) -> Nodes:
    return nodes[chosen][np.lexsort((place[chosen], -touched[chosen]))[:GROUPED]]


def _groups(around: _Around, queued_share: float) -> Nodes:
    """Return for each queued row the place of the first row of its group."""
    dense = HUB * np.median(around.degree[around.own[: around.queued]])
    hub = around.degree > np.where(around.is_value, POPULAR, max(POPULAR, dense))
    affinities = _affinities_by_edges(around, hub[around.own]), _affinities_by_values(around, ~hub, queued_share)
    source, target, weights = (np.concatenate(pieces) for pieces in zip(*affinities, strict=True))
    groups = _communities(around.queued, source, target, weights)
    _gather_at_hubs(groups, around, np.flatnonzero(hub & (around.share >= _MOSTLY)))
    return groups


def _affinities_by_edges(around: _Around, is_hub: NDArray[np.bool_]) -> _Affinities:
    """Weigh pairs of rows by their edge and the neighbours that they share. A hub keeps only its best pair."""
    edges = around.touches[:, around.own]
    quiet = around.touches[:, np.flatnonzero((around.degree <= POPULAR) & ~around.is_value)]
    shared, ordinary = quiet @ quiet.T, diags_array(np.where(is_hub, 0.0, 1.0))
    bare = _BARE * edges + (_MUTUAL - _BARE) * around.mutual
    weights = (edges + around.mutual) * shared + ordinary @ (bare + _INDIRECT * shared * (shared > 1)) @ ordinary
    degree = np.maximum(around.touches.sum(axis=1), 1)
    standing = np.where(np.arange(len(degree)) < around.suspected, 1, _BYSTANDER)
    scale = diags_array(standing * np.median(degree) ** 0.5 / degree)  # an edge between busy rows says less
    affinities = (scale @ weights @ scale).tocoo()
    usable = (affinities.row != affinities.col) & ~is_hub[affinities.col] & (affinities.data > 0)
    row, column, weight = affinities.row[usable], affinities.col[usable], affinities.data[usable]
    order = np.lexsort((column, -weight, row))
    row, column, weight = row[order], column[order], weight[order]

    best = np.zeros(len(is_hub))
    np.maximum.at(best, row, weight)
    kept = np.arange(len(row)) - row.searchsorted(row) < np.where(is_hub[row], 1, _STRONGEST)
    kept &= weight >= _WEAK * np.minimum(best[row], best[column])
    strongest = csr_array((weight[kept], (row[kept], column[kept])), shape=affinities.shape)
    once = triu(strongest.maximum(strongest.T), format="coo")
    return once.row, once.col, once.data


def _affinities_by_values(around: _Around, allowed: NDArray[np.bool_], queued_share: float) -> _Affinities:
    """Join rows to their most telling values, which become nodes of their own, so that no pairs of rows are formed."""
    share = around.share
    telling = (around.degree <= _FEW) | (share >= min(_MOSTLY, _ENRICHED * queued_share))
    values = np.flatnonzero(around.is_value & allowed & telling & (around.suspects > 1))
    row, place = around.touches[:, values].nonzero()
    value, best = values[place], np.zeros(len(around.own))
    np.maximum.at(best, row, share[value])
    kept = share[value] >= np.minimum(_MOSTLY, _RUNNER_UP * best[row])
    return row[kept], len(around.own) + place[kept], around.suspects[value[kept]] ** -0.5


def _communities(queued: int, source: Nodes, target: Nodes, weights: NDArray[np.float64]) -> Nodes:
    """Join the two groups that gain most modularity, until none gain. Each step leaves one group fewer, so it ends.

    The resolution grows with the total weight, so that a longer queue has no larger cases. NetworkX finds the same
    groups, but takes seconds for a queue of a few thousand rows.
    """
    between: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for one, other, weight in zip(source.tolist(), target.tolist(), weights.tolist(), strict=True):
        between[one][other] = between[other][one] = weight
    totals, members = {one: sum(ties.values()) for one, ties in between.items()}, {one: [one] for one in between}

    def loss(one: int, other: int) -> float:
        return totals[one] * totals[other] / _SCALE - between[one][other]

    # A pair's gain rises only with its weight, and then it is queued again. So an old entry is never too low.
    pairs = sorted((loss(one, other), one, other) for one in between for other in between[one] if one < other)
    while pairs and pairs[0][0] < 0:
        queued_loss, one, other = heappop(pairs)
        if one not in members or other not in members:
            continue
        if loss(one, other) != queued_loss:
            heappush(pairs, (loss(one, other), one, other))
            continue
        small, large = sorted((one, other), key=lambda group: len(between[group]))
        members[large] += members.pop(small)
        totals[large] += totals[small]
        for third, weight in between.pop(small).items():
            del between[third][small]
            if third != large:
                between[large][third] = between[third][large] = between[large].get(third, 0.0) + weight
                heappush(pairs, (loss(large, third), large, third))

    groups = np.arange(queued)
    for community in members.values():
        rows = [node for node in community if node < queued]
        groups[rows] = min(rows, default=0)
    return groups


def _gather_at_hubs(groups: Nodes, around: _Around, hubs: Nodes) -> None:
    """Where most of a hub's neighbours are queued rows that nothing else joins, make them one group, with the hub."""
    alone = np.bincount(groups, minlength=len(groups))[groups] == 1
    held = around.touches[: around.queued][:, hubs].T.tocsr()
    for place in np.argsort(around.degree[hubs], kind="stable"):
        itself = np.flatnonzero(around.own[: around.queued] == hubs[place])
        rows = np.append(held.indices[held.indptr[place] : held.indptr[place + 1]], itself)
        rows = rows[alone[rows]]
        if len(rows) >= _MOSTLY * around.degree[hubs[place]]:
            groups[rows], alone[rows] = rows.min(), False
