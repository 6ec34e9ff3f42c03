"""The one way by which cases, pictures and the words of reasons reach a graph: some nodes at a time.

The first nodes are the rows. The others are the values of links, each with an arc from every row that holds it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Nodes = NDArray[np.int64]


class EdgeType(NamedTuple):
    """One type of edge, or one link."""

    name: str
    """It is empty for edges that have no type."""
    directed: bool
    link: bool = False


class ArcList(NamedTuple):
    """Each arc is there once, and none is a loop. An undirected edge starts at the lower of its nodes."""

    source: Nodes
    target: Nodes
    edge_type: Nodes
    """Places in `GraphView.edge_types`."""

    def chosen(self, kept: NDArray[Any]) -> "ArcList":
        return ArcList(self.source[kept], self.target[kept], self.edge_type[kept])

    def other_ends(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """Return the other nodes of these arcs, sorted, and how many of `nodes` each of them touches."""
        own, other = np.append(self.source, self.target), np.append(self.target, self.source)
        outside, span = ~np.isin(other, nodes), nodes.max() + 1
        return np.unique(np.unique(other[outside] * span + own[outside]) // span, return_counts=True)


class Facts(NamedTuple):
    """Each array has an entry for each node that was asked about."""

    degree: Nodes
    """The number of arcs at the node."""
    label: NDArray[np.int8]
    """1 for known costly and 0 for known other. A label that is held out, or not yet known, is -1 like none."""
    time: NDArray[np.float64]
    """NaN unless the node is a timed row."""
    place: Nodes
    """Of a row in the input. It settles ties, since a prepared folder numbers its rows in another order."""


class GraphView(Protocol):
    """A graph that need not be in memory. A plain table is one without arcs."""

    rows: int
    edge_types: Sequence[EdgeType]
    class_words: tuple[str, str]
    """What to call a row of the other and of the costly class, after the word "known"."""

    def find(self, ids: pa.Array | pa.ChunkedArray) -> Nodes:
        """Return the row of each id."""

    def arcs(self, nodes: Nodes) -> ArcList:
        """Return the arcs that start or end at any of these nodes."""

    def facts(self, nodes: Nodes, moment: float = np.inf) -> Facts:
        """Say what was known of these nodes before a moment, which matters only where the rows are timed."""

    def names(self, nodes: Nodes) -> list[str]:
        """Return the id of each row, and the text of each value."""

    def features(self, rows: Nodes) -> pa.Table:
        """Return the user's feature columns for these rows. Dates are timestamps."""


def standing(view: GraphView, label: int) -> str:
    """Put a label of `Facts` into words, such as "known fraud". There are none for an unknown one."""
    return "" if label < 0 else f"known {view.class_words[label]}"
