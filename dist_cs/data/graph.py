"""A checked table of nodes with the edges, links and related tables that connect them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.data.kinds import of_labelled_kind, other_roles
from dist_cs.data.ordering import in_order_of_time
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import objects
from dist_cs.read.clock import Times
from dist_cs.read.database import ROWS, Database
from dist_cs.read.edge_sets import EdgeSet, Roles, roles_in
from dist_cs.read.graphs import graph_fields
from dist_cs.read.job_file import with_job
from dist_cs.read.links import Link, check_links
from dist_cs.read.nodes import Fitted, NodeReader
from dist_cs.read.options import Schema, Source, takes_options

EDGES = "edges"  # the name under which --trust takes edges that have no type
_WEIGHED = 1_000_000  # arcs whose weights are compared with the labels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Graph(Table, ABC):
    """A table of nodes, with the arcs between them. Make one with `Graph.read` or one of the `from_` methods."""

    undirected: bool = False
    counted: bool = False  # the edges had no weights, so an arc's weight only counts its repeats
    edge_sets: tuple[EdgeSet, ...] = ()  # one for each type, if the edges have types, times or columns
    links: tuple[Link, ...] = ()
    database: Database | None = None  # the related tables

    @classmethod
    @takes_options(graph=True)
    def read(  # type: ignore[override]
        cls, nodes: Source | None, edges: Source | None = None, *, like: Fitted | None = None, **options: Any
    ) -> MemoryGraph:
        """Read and check a graph. Each file may be given as in `Table.read`.

        Args:
            nodes: The nodes and their features. With None, they are those that the edges and `labels` name. Or a job
                file, such as "job.toml", whose keys stand in for the arguments that are left out.
            edges: The edges, or a dict of them by type. With `link` or `tables` they may be left out.
            like: A fitted model. Options that are left out are then its own, and the labels may be absent.

        Example:
            >>> graph = Graph.read({"id": ["a", "b"], "y": [0, 1]}, {"source": ["a"], "target": ["b"]}, label="y")
            >>> graph.arcs.toarray().tolist()
            [[0.0, 1.0], [0.0, 0.0]]
        """
        nodes, edges, options = with_job(nodes, edges, options)
        reader = NodeReader.of(like, options, graph=True)
        fields = graph_fields(reader, nodes, edges)
        roles = fields.pop("roles")
        graph = MemoryGraph(**fields).check_trusted(options.get("trust")).at_its_moment(reader.read_options)
        roles = roles or roles_in(graph.edge_sets, len(graph))
        if like is None:
            check_links(graph._unrelated_links())
            labelled = graph.labels >= 0
            if graph.looks_ahead and (dated := reader.dated) is not None and graph.verdicts is not None:
                # A node that was cleared has no label there, but it shows what kind of node gets one.
                labelled[graph.verdicts.rows] = True
                undated = fields["ids"].take(dated.rows[(dated.codes == 0) & np.isnan(dated.times)])
                labelled |= pc.is_in(graph.ids, undated).to_numpy(zero_copy_only=False)
            graph = replace(graph, schema=replace(graph.schema, other_roles=other_roles(roles, labelled)))
        return graph.of_labelled_kind(roles)._warned()

    def _unrelated_links(self) -> list[Link]:
        """Return the links that reach no related table, and so are of use only if rows share their values."""
        if self.database is None:
            return list(self.links)
        kinds = {kind for table in self.database.tables.values() for kind in table.schema.links.values()} | {ROWS}
        return [link for link in self.links if self.database.kinds[link.name] not in kinds]

    def of_labelled_kind(self, roles: Roles) -> Self:
        """Keep nodes of another kind than the labelled ones out of the queue, unless --only says who may be in it."""
        if not self.schema.other_roles:
            return self
        alike = of_labelled_kind(roles, self.schema.other_roles, len(self))
        return replace(self, other_kind=~alike, review=self.review if self.schema.only else self.review.narrowed(alike))

    def _trustable(self) -> list[str]:
        schema = self.schema
        ends = schema.source or "source", schema.target or "target", schema.weight or "weight"
        names = [*(link.name for link in self.links), *schema.edge_features, *(one.name for one in self.edge_sets)]
        for name, table in schema.related.items():
            own = [*table.is_text, *filter(None, [*table.links, table.schema.id]), *table.schema.time_columns]
            names += [name, *(f"{name}.{column}" for column in own), *own]
        return [*filter(None, [*names, schema.edge_type]), *super()._trustable(), *ends, EDGES]

    @classmethod
    def from_scipy(cls, adjacency: Any, features: Any = None, labels: Any = None, **options: Any) -> MemoryGraph:
        """Make a graph from a sparse matrix.

        Args:
            adjacency: A square matrix whose entry (i, j) is the weight of the arc from node i to node j.
            features: A matrix or a data frame, in the order of `adjacency`.
            labels: A class, None or NaN for each node. A pandas Series of only some nodes is matched by its index.
            options: `ids`, which names the nodes, and the keywords of `read`.

        Example:
            >>> from scipy import sparse
            >>> Graph.from_scipy(sparse.eye_array(3, k=1), labels=[1, 0, None], ids=["a", "b", "c"]).arcs.nnz
            2
        """
        return cls._from_positions(*objects.from_scipy(adjacency), features, labels, **options)

    @classmethod
    def from_edge_index(
        cls, edge_index: Any, features: Any = None, labels: Any = None, *, edge_weight: Any = None, **options: Any
    ) -> MemoryGraph:
        """Make a graph from the arrays that PyG holds.

        Args:
            edge_index, edge_weight: A 2 x arcs array of node positions, and a weight for each arc.
            features, labels, options: As in `from_scipy`.

        Example:
            >>> len(Graph.from_edge_index([[0, 1], [1, 2]], labels=[1, 0, None]))
            3
        """
        return cls._from_positions(None, objects.from_edge_index(edge_index, edge_weight), features, labels, **options)

    @classmethod
    def from_networkx(cls, graph: Any, **options: Any) -> MemoryGraph:
        """Make a graph from one of NetworkX.

        Args:
            graph: Its node attributes are the columns, one of which `label` may name.
            options: The keywords of `read`.

        Example:
            >>> import networkx as nx
            >>> len(Graph.from_networkx(nx.karate_club_graph(), label="club", positive="Officer"))
            34
        """
        schema = Schema() if options.get("like") is None else options["like"].schema_
        nodes, edges, id = objects.from_networkx(graph, schema.updated(weight=options.get("weight")))
        undirected = options.get("undirected") or not graph.is_directed()
        options.update(id=id, undirected=undirected)
        return cls.read(nodes, edges, **options)

    @classmethod
    def _from_positions(
        cls, count: int | None, edges: dict[str, Any], features: Any, labels: Any, ids: Any = None, **options: Any
    ) -> MemoryGraph:
        schema = Schema() if options.get("like") is None else options["like"].schema_
        schema = schema.updated(id=options.get("id"), label=options.get("label"))
        if objects.by_id(labels, count, edges, features, ids):
            options["labels"], labels = labels, None
        nodes, edges, options["label"], numbered = objects.tables(count, edges, features, labels, ids, schema)
        return replace(cls.read(nodes, edges, **options), numbered=numbered)

    @property
    @abstractmethod
    def has_edges(self) -> bool: ...

    @property
    @abstractmethod
    def weights(self) -> NDArray[np.float32]:
        """The weights of the arcs, or of a sample of them."""

    @abstractmethod
    def degrees(self) -> dict[str, NDArray[np.integer]]:
        """Return the number of each node's arcs: out and in, or if they are undirected just one count."""

    @abstractmethod
    def held_arcs(self) -> sparse.csr_array:
        """Return the arcs that this process holds between these rows: all of them or, if workers have them, none."""

    @abstractmethod
    def edges_at_rows(self) -> EdgeSet:
        """Return the edges of all types, or some of them. An end that is not among these rows has the next number."""

    @abstractmethod
    def with_link_values(self) -> Self:
        """Return these rows with the values of their links, which a sample leaves blank until it is asked."""

    @abstractmethod
    def first_seen(self, start: float) -> tuple[Times, dict[str, Times]]:
        """Return the times of the rows from a moment on and, for each link, when their values were first held.

        A value counts in any role, and a blank has NaN.
        """

    @abstractmethod
    def side_by_side(self, moments: Sequence[Graph]) -> Graph:
        """Return one graph that holds some earlier moments of this one as separate parts."""

    def among(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        links = tuple(link.among(kept) for link in self.links)
        return replace(super().among(kept), links=links, database=self.database and self.database.rows(kept))

    def reordered(self, order: NDArray[np.intp]) -> Self:
        links = tuple(replace(link, codes=link.codes[order]) for link in self.links)
        return replace(super().reordered(order), links=links, database=self.database and self.database.rows(order))

    def _contents(self) -> list[pa.Array | pa.ChunkedArray]:
        return [*(pa.array(link.codes) for link in self.links), *super()._contents()]

    def _cut(self) -> Self:
        return self if self.database is None else replace(self, database=self.database.before(self.now))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MemoryGraph(Graph):
    """A graph of which this process holds every node and edge."""

    arcs: sparse.csr_array  # canonical, float32, a row for each source; symmetric if undirected

    def __repr__(self) -> str:
        return f"Graph({len(self):,} nodes, {self.arcs.nnz:,} arcs, {self.features.num_columns:,} features)"

    def degrees(self) -> dict[str, NDArray[np.integer]]:
        if self.undirected:
            return {"degree": np.diff(self.arcs.indptr)}
        return {
            "out-degree": np.diff(self.arcs.indptr),
            "in-degree": np.bincount(self.arcs.indices, minlength=len(self)),
        }

    @property
    def has_edges(self) -> bool:
        return bool(self.arcs.nnz)

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.arcs.data

    @property
    def event_times(self) -> Times | None:
        times = [edges.times for edges in self.edge_sets if edges.times is not None]
        if self.database is not None and not self.timed:
            times += self.database.times
        return np.concatenate(times) if times else super().event_times

    def edges_at_rows(self) -> EdgeSet:
        if self.edge_sets:
            return EdgeSet.merged(self.edge_sets)
        some = np.arange(0, self.arcs.nnz, 1 + self.arcs.nnz // _WEIGHED)
        source = (self.arcs.indptr.searchsorted(some, "right") - 1).astype(np.int32)
        return EdgeSet("", source, self.arcs.indices[some], self.arcs.data[some], None, pa.table({}))

    def held_arcs(self) -> sparse.csr_array:
        return self.arcs

    def with_link_values(self) -> Self:
        return self

    def first_seen(self, start: float) -> tuple[Times, dict[str, Times]]:
        first, rows = dict[str, Times](), self.times >= start
        for link in self.links:
            np.minimum.at(first.setdefault(link.kind, np.full(len(link.values) + 1, np.inf)), link.codes, self.times)
        seen = {link.name: np.where(link.codes < 0, np.nan, first[link.kind][link.codes])[rows] for link in self.links}
        return self.times[rows], seen

    def exists(self, moment: float) -> NDArray[np.bool_]:
        """Return which nodes there were before a moment. With timed edges, a node needs an edge or a known label."""
        if self.timeline is None or not self.timeline.on_edges:
            return super().exists(moment)
        exists = self.labels >= 0
        if self.verdicts is not None:
            exists = np.bincount(self.verdicts.before(moment).rows, minlength=len(self)) > 0
        if self.database is not None:
            active = self.database.active(moment)
            if active is None and not self.edge_sets:
                return np.ones(len(self), bool)
            exists |= active is not None and active
        for edges in self.edge_sets:
            assert edges.times is not None
            earlier = edges.times < moment
            exists[edges.source[earlier]] = exists[edges.target[earlier]] = True
        return exists

    def among(self, kept: NDArray[np.bool_]) -> Self:
        """Return the kept nodes, and the edges between them."""
        if kept.all():
            return self
        numbers = np.cumsum(kept) - 1
        sets = (edges.chosen(kept[edges.source] & kept[edges.target]).renumbered(numbers) for edges in self.edge_sets)
        return replace(
            super().among(kept),
            arcs=self.arcs[kept][:, kept],
            edge_sets=tuple(edges for edges in sets if len(edges)),
        )

    def reordered(self, order: NDArray[np.intp]) -> Self:
        """Return the nodes in another order, with timed edges in order of time."""
        graph = super().reordered(order)
        if not self.edge_sets:
            return replace(graph, arcs=self.arcs[order][:, order].sorted_indices())
        sets = tuple(_in_order(edges.renumbered(np.argsort(order))) for edges in self.edge_sets)
        return replace(graph, edge_sets=sets, arcs=EdgeSet.merged(sets).arcs(len(self), self.undirected))

    def side_by_side(self, moments: Sequence[Graph]) -> Graph:
        from dist_cs.data.moments import side_by_side  # which builds on this module

        joined = cast(MemoryGraph, side_by_side(moments))
        if not joined.edge_sets:
            return replace(joined, arcs=sparse.csr_array((len(joined),) * 2, dtype=np.float32))
        return replace(joined, arcs=EdgeSet.merged(joined.edge_sets).arcs(len(joined), joined.undirected))

    def _cut(self) -> Self:
        graph = super()._cut()
        if self.timeline is None or not self.timeline.on_edges or (self.database and not self.edge_sets):
            return graph
        earlier = (edges.chosen(edges.times < self.now) for edges in self.edge_sets if edges.times is not None)
        sets = tuple(edges for edges in earlier if len(edges))
        if not sets:
            raise InputError(f"No edge is from before {self.timeline.clock.words(self.now)}. Give a later --as-of.")
        return replace(graph, edge_sets=sets, arcs=EdgeSet.merged(sets).arcs(len(self), self.undirected))

    def _size(self) -> str:
        lines = [self._nodes_and_edges() if self.arcs.nnz or not (self.links or self.database) else super()._size()]
        if any(edges.name for edges in self.edge_sets):
            lines.append(
                "Edge types: " + ", ".join(f"{shown(edges.name)} ({len(edges):,})" for edges in self.edge_sets)
            )
        if self.edge_sets and self.edge_sets[0].columns.num_columns:
            lines.append(f"Edge columns: {listed(self.edge_sets[0].columns.column_names, 8)}")
        if self.links:
            sizes = (np.count_nonzero(np.bincount(link.codes + 1)[1:]) for link in self.links)
            named = (f"{shown(link.name)} ({size:,} values)" for link, size in zip(self.links, sizes, strict=True))
            lines.append("Links: " + ", ".join(named))
        if self.database is not None:
            lines += self.database.describe()
        return "\n".join(lines)

    def _nodes_and_edges(self) -> str:
        linked = np.diff(self.arcs.indptr) > 0
        linked[self.arcs.indices] = True
        loops = np.count_nonzero(self.arcs.diagonal())
        size = f"{(self.arcs.nnz + loops) // 2:,} undirected" if self.undirected else f"{self.arcs.nnz:,} directed"
        if self.arcs.nnz and (self.arcs.data != 1).any():
            size += f", with weights from {self.arcs.data.min():g} to {self.arcs.data.max():g}"
        if loops:
            size += f", {loops:,} of them loops"
        return f"Nodes: {len(self):,}, {len(self) - np.count_nonzero(linked):,} of them isolated\nEdges: {size}"


def _in_order(edges: EdgeSet) -> EdgeSet:
    if edges.times is None:
        return edges
    ties = [*map(pa.array, (edges.source, edges.target, edges.weights)), *edges.columns.columns]
    order = in_order_of_time(edges.times, ties)
    columns = edges.columns.take(order) if edges.columns.num_columns else edges.columns
    source, target = edges.source[order], edges.target[order]
    return EdgeSet(edges.name, source, target, edges.weights[order], edges.times[order], columns)
