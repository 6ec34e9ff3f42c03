"""The graph view of a prepared graph, which reads only the blocks that a question touches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.cases.graph_view import ArcList, EdgeType, Facts, Nodes
from dist_cs.cases.in_memory import MemoryView, class_words
from dist_cs.data.table import Table
from dist_cs.decision.reasons import feature_values
from dist_cs.decision.scores import known_rows
from dist_cs.shards.arcs import Ends, link_codes
from dist_cs.shards.folder import EDGES, INCOMING, LINK_EDGES, NODE, OTHER, POSITION
from dist_cs.shards.labels import places_among
from dist_cs.shards.plan import keys_of
from dist_cs.shards.sample import GraphSample, TableSample
from dist_cs.shards.scanning import Scanner

_CACHED = 48  # files


class BlockView:
    """A `GraphView`. Its nodes are those of `Prepared.numbers`, and then the values that only one row holds."""

    def __init__(self, graph: TableSample, known: NDArray[np.bool_]) -> None:
        """`known` marks those of the sample's own rows whose labels are not held out."""
        self._graph, self._prepared, self._known = graph, graph.prepared.caching(_CACHED), known
        self._maker = replace(graph.maker, prepared=self._prepared)
        self.rows, self.class_words = graph.prepared.rows, class_words(graph)
        named = graph.links if isinstance(graph, GraphSample) else ()
        types = (graph.prepared.edges.types or [""]) if graph.prepared.edges.count else []
        links = [EdgeType(link.name, directed=False, link=True) for link in named]
        self.edge_types: Sequence[EdgeType] = [
            *(EdgeType(name, not graph.prepared.schema.undirected) for name in types),
            *links,
        ]

    def find(self, ids: pa.Array | pa.ChunkedArray) -> Nodes:
        """Ids that the driver's sample lacks cost one pass over the ids of all the blocks."""
        held, positions = self._graph.ids, self._graph.positions
        if len(missing := ids.filter(pc.invert(pc.is_in(ids, held))).unique()):
            found = Scanner(self._prepared, here=True).find([keys_of(missing)])
            held = pa.concat_arrays([held, found["id"].combine_chunks()])
            positions = np.append(positions, found[POSITION].to_numpy())
        return self._prepared.numbers(positions[np.asarray(pc.index_in(ids, held), np.int64)])

    def arcs(self, nodes: Nodes) -> ArcList:
        nodes, found = np.unique(nodes), [np.empty((3, 0), np.int64)]
        if self._prepared.edges.count:
            found.append(self._edges(nodes[nodes < self.rows]))
        if self._prepared.links:
            found += self._link_edges(nodes)
        arcs = np.concatenate(found, axis=1)
        arcs = arcs[:, np.lexsort(arcs[::-1])]
        edge_type, source, target = arcs[:, np.diff(arcs, prepend=-1).any(axis=0)]
        return ArcList(source, target, edge_type)

    def facts(self, nodes: Nodes, moment: float = np.inf) -> Facts:
        prepared = self._prepared
        degree, label, time = (
            np.ones(len(nodes), np.int64),
            np.full(len(nodes), -1, np.int8),
            np.full(len(nodes), np.nan),
        )
        is_row, is_shared = nodes < self.rows, (nodes >= self.rows) & (nodes < prepared.nodes)
        if is_shared.any():
            degree[is_shared] = prepared.at("shared", prepared.positions(nodes[is_shared]))["degree"].to_numpy()
        positions, again = np.unique(prepared.positions(nodes[is_row]), return_inverse=True)
        found = prepared.rows_at(positions, self._maker.kinds)
        rows = self._maker.table(found)
        if rows.timed:
            time[is_row] = rows.times[again]
        degree[is_row] = found["degree"].to_numpy()[again]
        label[is_row] = MemoryView(rows, self._known_among(rows, positions)).facts(again, moment).label
        place = nodes.astype(np.int64)
        place[is_row] = found["row"].to_numpy()[again]
        return Facts(degree, label, time, place)

    def names(self, nodes: Nodes) -> list[str]:
        prepared, names = self._prepared, np.empty(len(nodes), object)
        holders, roles = np.divmod(nodes - prepared.nodes, max(len(prepared.links), 1))
        lone = nodes >= prepared.nodes
        places = [("ids", 0, nodes < self.rows), ("shared", 0, (nodes >= self.rows) & ~lone)]
        places += [("values", role, lone & (roles == role)) for role in range(len(prepared.links))]
        for kind, column, there in places:
            if there.any():
                positions, again = np.unique(
                    prepared.positions(np.where(lone, holders, nodes)[there]), return_inverse=True
                )
                names[there] = [str(name) for name in prepared.at(kind, positions)[column].take(again).to_pylist()]
        return list(names)

    def features(self, rows: Nodes) -> pa.Table:
        found = self._prepared.rows_at(self._prepared.positions(rows))
        return feature_values(self._maker.table(found), np.arange(len(rows)))

    def _known_among(self, rows: Table, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Mark the rows whose labels are not held out. Without a model's split, only the sample's own can be told."""
        graph, known = self._graph, np.zeros(len(rows), bool)
        if rows.timed and rows.verdicts is not None:  # those go by their dates
            return known
        places = places_among(graph.positions, positions)
        if graph.saved_split is not None and ((places == len(graph)) & (rows.labels >= 0)).any():
            known = known_rows(rows.labels, graph.saved_split.match(rows).split)
        return np.where(places < len(graph), np.append(self._known, False)[places], known)

    def _edges(self, rows: Nodes) -> NDArray[np.int64]:
        """Return the way, the source and the target of each edge at these rows."""
        ends = Ends.at(self._prepared, EDGES, self._prepared.positions(rows))
        node, incoming = rows[ends.table[NODE].to_numpy()], ends.table[INCOMING].to_numpy()
        other = self._prepared.numbers(ends.table[OTHER].to_numpy().astype(np.int64))
        if self._prepared.schema.undirected:
            incoming = other < node
        return np.stack([ends.types, np.where(incoming, other, node), np.where(incoming, node, other)])[
            :, node != other
        ]

    def _link_edges(self, nodes: Nodes) -> list[NDArray[np.int64]]:
        """Return the same for the arcs from these rows to their values, and into these values."""
        prepared, links = self._prepared, len(self._prepared.links)
        rows, shared, lone = np.split(nodes, nodes.searchsorted([self.rows, prepared.nodes]))
        first, positions = len(self.edge_types) - links, prepared.positions(rows)
        codes = link_codes(prepared, Ends.at(prepared, LINK_EDGES, positions), prepared.at("values", positions))
        row, link = np.nonzero(codes >= 0)
        ends = Ends.at(prepared, LINK_EDGES, prepared.positions(shared))
        holders = prepared.numbers(ends.table[OTHER].to_numpy().astype(np.int64))
        holder, role = np.divmod(lone - prepared.nodes, links)
        return [
            np.stack([first + link, rows[row], codes[row, link]]),
            np.stack([first + ends.types, holders, shared[ends.table[NODE].to_numpy()]]),
            np.stack([first + role, holder, lone]),
        ]
