"""The arcs along which a network's messages reach timed rows: from the last few earlier rows of each link."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from dist_cs.compiling import compiled
from dist_cs.data.graph import Graph
from dist_cs.features.declarations import History
from dist_cs.gnn.network import Array
from dist_cs.read.links import RECENT, Link


def recent_arcs(graph: Graph, link: Link, links: Sequence[Link], history: History) -> csr_array:
    """Return arcs into each row from the last few earlier rows that held its value, in any role."""
    order = graph.order if history.order_of_ties == "id" else np.argsort(graph.times, kind="stable")
    roles = np.column_stack([other.codes[order] for other in links if other.kind == link.kind])
    earlier = _latest(roles, link.codes[order], graph.times[order], len(link.values), RECENT)
    row, place = np.nonzero(earlier >= 0)
    ends = order[earlier[row, place]].astype(np.int32), order[row].astype(np.int32)
    arcs = csr_array((np.ones(len(row), np.float32), ends), shape=(len(graph), len(graph)))
    arcs.sum_duplicates()
    return arcs


@compiled(nogil=True)
def _latest(event_keys: Array, keys: Array, times: Array, size: int, most: int) -> Array:
    """Return each row's `most` latest strictly earlier rows that hold its key, with -1 where there are fewer.

    The rows are in order of time. `event_keys` has a column for each role in which a row may hold a key.
    """
    recent = np.full((size, most), -1, np.int32)
    turn = np.zeros(size, np.int32)
    out = np.full((len(keys), most), -1, np.int32)
    event = 0
    for row in range(len(keys)):
        while times[event] < times[row]:
            for key in event_keys[event]:
                if key >= 0 and recent[key, (turn[key] + most - 1) % most] != event:
                    recent[key, turn[key]] = event
                    turn[key] = (turn[key] + 1) % most
            event += 1
        if keys[row] >= 0:
            out[row] = recent[keys[row]]
    return out
