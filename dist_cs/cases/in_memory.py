"""The graph view of a table or a graph that this process holds whole."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_cs.cases.graph_view import ArcList, EdgeType, Facts, Nodes
from dist_cs.data.graph import MemoryGraph
from dist_cs.data.table import Table
from dist_cs.decision.reasons import feature_values
from dist_cs.read.labels import implied_costly
from dist_cs.read.names import fold
from dist_cs.read.options import Label

_SAYS_NOTHING = ("label", "labels", "class", "target", "y")


class MemoryView:
    """A `GraphView`. After an index is built at first use, a question costs in proportion to its answer."""

    def __init__(self, table: Table, known: NDArray[np.bool_]) -> None:
        """`known` marks the rows whose labels are not held out. Dated labels of timed rows go by their dates."""
        self._table, self._known = table, known
        self.rows, self.class_words = len(table), class_words(table)
        edge_types: list[EdgeType] = []
        self._edges: list[csr_array] = []
        self._links = table.links if isinstance(table, MemoryGraph) else ()
        if isinstance(table, MemoryGraph) and table.arcs.nnz:
            typed = {edges.name: edges.arcs(len(table), table.undirected) for edges in table.edge_sets if edges.name}
            for name, arcs in (typed or {"": table.arcs}).items():
                edge_types.append(EdgeType(name, not table.undirected))
                self._edges.append(arcs)
        self.edge_types: Sequence[EdgeType] = edge_types + [
            EdgeType(link.name, directed=False, link=True) for link in self._links
        ]
        self._values = {link.kind: link.values for link in self._links}
        self._firsts = np.cumsum([self.rows, *map(len, self._values.values())])

    def find(self, ids: pa.Array | pa.ChunkedArray) -> Nodes:
        return np.asarray(pc.index_in(ids, self._table.ids), np.int64)

    def arcs(self, nodes: Nodes) -> ArcList:
        nodes = np.unique(nodes)
        found = [np.empty((3, 0), np.int64)]
        for index, (edge_type, (outgoing, incoming)) in enumerate(zip(self.edge_types, self._both_ways, strict=True)):
            source, target = _arcs_from(outgoing, nodes)
            end, start = _arcs_from(incoming, nodes)
            from_outside = ~np.isin(start, nodes)
            source, target = np.append(source, start[from_outside]), np.append(target, end[from_outside])
            kept = source != target if edge_type.directed else source < target
            found.append(np.stack([source[kept], target[kept], np.full(np.count_nonzero(kept), index)]))
        return ArcList(*np.concatenate(found, axis=1))

    def facts(self, nodes: Nodes, moment: float = np.inf) -> Facts:
        is_row = nodes < self.rows
        label, time = np.full(len(nodes), -1, np.int8), np.full(len(nodes), np.nan)
        label[is_row] = self._labels(nodes[is_row], moment)
        if self._table.timed:
            time[is_row] = self._table.times[nodes[is_row]]
        return Facts(self._degrees[nodes], label, time, nodes)

    def names(self, nodes: Nodes) -> list[str]:
        columns, firsts = [self._table.ids, *self._values.values()], [0, *self._firsts]
        places = self._firsts.searchsorted(nodes, "right")
        return [str(columns[at][node - firsts[at]].as_py()) for node, at in zip(nodes, places, strict=True)]

    def features(self, rows: Nodes) -> pa.Table:
        return feature_values(self._table, rows)

    def _labels(self, rows: Nodes, moment: float) -> NDArray[np.int8]:
        table = self._table
        if table.looks_ahead:  # its labels are the cases confirmed so far, and what is held out lies in the past
            return table.labels[rows]
        if not table.timed:
            return np.where(self._known[rows], table.labels[rows], -1)
        if table.verdicts is None:  # nothing says when a label arrived, so at any moment it may lie in the future
            return np.where(self._known[rows] & (moment == np.inf), table.labels[rows], -1)
        place, verdict = self._verdicts_by_row[rows].nonzero()
        arrived = table.verdicts.times[verdict] < min(moment, table.now)
        latest = np.full(len(rows), -1)
        np.maximum.at(latest, place[arrived], verdict[arrived])
        labels = np.full(len(rows), -1, np.int8)
        labels[latest >= 0] = table.verdicts.codes[latest[latest >= 0]]
        return labels

    @cached_property
    def _verdicts_by_row(self) -> csr_array:
        assert self._table.verdicts is not None
        rows = self._table.verdicts.rows
        return csr_array((np.ones(len(rows), bool), (rows, np.arange(len(rows)))), shape=(self.rows, len(rows)))

    @cached_property
    def _both_ways(self) -> list[tuple[csr_array, csr_array]]:
        """For each way, a matrix with a row for each source and one with a row for each target."""
        pairs = []
        for edge_type, arcs in zip(self.edge_types, self._edges, strict=False):
            pattern = csr_array((np.ones(arcs.nnz, bool), arcs.indices, arcs.indptr), shape=arcs.shape)
            pairs.append((pattern, pattern.T.tocsr() if edge_type.directed else pattern))
        for link in self._links:
            rows = np.flatnonzero(link.codes >= 0)
            values = self._firsts[list(self._values).index(link.kind)] + link.codes[rows]
            held = csr_array((np.ones(len(rows), bool), (rows, values)), shape=(self.rows, self._firsts[-1]))
            pairs.append((held, held.T.tocsr()))
        return pairs

    @cached_property
    def _degrees(self) -> Nodes:
        degrees = np.zeros(self._firsts[-1], np.int64)
        for outgoing, incoming in self._both_ways:
            for arcs in (outgoing,) if incoming is outgoing else (outgoing, incoming):
                degrees[: arcs.shape[0]] += np.diff(arcs.indptr)
                degrees[np.flatnonzero(arcs.diagonal())] -= 1
        return degrees


def _arcs_from(arcs: csr_array, nodes: Nodes) -> tuple[Nodes, Nodes]:
    nodes = nodes[nodes < arcs.shape[0]]
    place, ends = arcs[nodes].nonzero()
    return nodes[place], ends.astype(np.int64)


def class_words(table: Table) -> tuple[str, str]:
    return words_for_classes(table.classes or (0, 1), table.schema.label)


def words_for_classes(classes: Sequence[Label], label: str | None) -> tuple[str, str]:
    """Use the classes' own names. Where those are only yes and no, or numbers, the label column's name says more."""
    if implied_costly(classes) is None and isinstance(classes[1], str) and not classes[1].isdigit():
        return str(classes[0]) or f"not {classes[1]}", classes[1]
    word = re.sub(r"^[Ii]s(?:[_ ](?=.)|(?=[A-Z]))", "", label or "label")  # as in is_fraud and isFraud
    if fold(word) in _SAYS_NOTHING:
        word = "costly"
    return f"not {word}", word
