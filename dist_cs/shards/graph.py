"""What the driver holds of a prepared graph: some of its rows, as a graph with no arcs.

Those are the labelled rows, an even sample of all rows, and later the head of the queue. Splits, scaling, warnings,
calibration and figures all work on them as on any table, and only the workers see the rest.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_cs.data.graph import Graph
from dist_cs.data.kinds import other_roles
from dist_cs.data.table import Table
from dist_cs.decision.reasons import id_names
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.clock import Times
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.features import date_faults
from dist_cs.read.links import Link, read_links
from dist_cs.read.names import match
from dist_cs.read.nodes import Fitted
from dist_cs.read.options import takes_options
from dist_cs.read.raw_table import RawTable
from dist_cs.read.subsets import NONE
from dist_cs.shards.arcs import Choice, Ends
from dist_cs.shards.folder import ARC_COUNTS, COLUMN, EDGES, NODE, OTHER, TIME, VALUE, Prepared, prefixed
from dist_cs.shards.naming import Named, name_rows
from dist_cs.shards.plan import keys_of
from dist_cs.shards.rows import places_among, roles_of_rows
from dist_cs.shards.scanning import Scanner
from dist_cs.store.location import Place

Array = NDArray[Any]

_EDGE_BLOCKS = 8  # whose edges show the weights, and the categories of the edge columns


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PreparedGraph(Graph):
    """A graph in a folder that `prepare` wrote. `CascadeGNN` takes it as it takes any graph."""

    prepared: Prepared
    named: Named
    positions: Array  # of the rows that are held
    arc_counts: Array  # of each: out, and in
    sampled_weights: Array
    values: pa.Table  # each one's value of each link

    def __repr__(self) -> str:
        return f"PreparedGraph({self.prepared.rows:,} nodes, {self.prepared.edges.arcs:,} arcs)"

    @classmethod
    @takes_options(graph=True)
    def open(
        cls,
        folder: Place,
        *,
        like: Fitted | None = None,
        workers: int | None = None,
        address: str | None = None,
        **options: Any,
    ) -> "PreparedGraph":
        """Open a prepared folder. Of the keywords of `Graph.read`, it takes those about labels, splits and the queue.

        Args:
            folder: The `out` of `prepare`, whose example opens one.
            like: A fitted model. Options that are left out are then its own, and the labels may be absent.
            workers, address: How many processes look through the blocks, and on which Ray cluster.
        """
        return cls.of(Prepared.open(folder), options, like, workers, address)._warned()

    @classmethod
    def of(
        cls,
        prepared: Prepared,
        options: Mapping[str, Any],
        like: Fitted | None,
        workers: int | None,
        address: str | None,
    ) -> "PreparedGraph":
        scanner = Scanner(prepared, workers, address)
        named = name_rows(scanner, options, like)
        rows, warnings = scanner.fetch(named.core), [*prepared.warnings, *named.table.warnings]
        maker, saved = named.maker, None if like is None else like.schema_
        if len(rows) < prepared.rows:  # a value that --only names may well be absent from a sample
            maker = replace(maker, schema=replace(maker.schema, only=()))
        maker.review(rows, None, saved, warnings)
        empty = cls(
            **vars(replace(named.table, warnings=tuple(warnings))),
            arcs=csr_array((0, 0), dtype=np.float32),
            undirected=prepared.schema.undirected,
            counted=not prepared.edges.weighted,
            edge_sets=_edge_sample(prepared),
            prepared=prepared,
            named=named,
            positions=named.positions[:0],
            arc_counts=np.empty((2, 0), np.int64),
            sampled_weights=_weight_sample(prepared),
            values=pa.table({}),
        )
        graph = replace(empty, split=None).holding(named.core, rows).check_trusted(options.get("trust"))
        if like is None:
            if others := other_roles(roles_of_rows(prepared, rows.sort_by("row")), graph.labels >= 0):
                schema = replace(graph.schema, other_roles=others)
                named = replace(named, maker=replace(named.maker, schema=schema))
                graph = replace(graph, schema=schema, named=named).holding(named.core, rows)
            for name in graph.schema.drop:
                if match(name, graph.dropped) is None:
                    raise InputError(f'{prepared.folder} has no column "{name}". Check --drop.')
            return graph
        like.encoder_.check(graph.features, str(prepared.folder))
        used = {
            name: graph.features[name] for name in graph.features.column_names if match(name, like.encoder_.is_text)
        }
        for fault in date_faults(str(prepared.folder), used, graph.dates, like.schema_):
            raise InputError(fault)
        return graph

    def holding(self, positions: Array, rows: pa.Table) -> Self:
        """Return this graph with other rows, in the order of the input. Those that it holds now keep their parts."""
        order = np.argsort(rows["row"].to_numpy())
        rows, positions, named = rows.take(order), positions[order], self.named
        places = named.places(positions)
        table = named.maker.table(rows, np.append(named.table.labels, np.int8(-1))[places])
        split = None if named.table.split is None else np.append(named.table.split, np.int8(NONE))[places]
        if self.split is not None:
            split = np.full(len(rows), NONE, np.int8) if split is None else split
            split[places_among(positions, self.positions)] = self.split
        no_values = np.full(len(rows), -1, np.int32), pa.array([], pa.string())
        return replace(
            self,
            **{name: getattr(table, name) for name in ("ids", "features", "labels", "dates", "dropped", "aside")},
            split=split,
            earlier_subsets=None,
            reviewed=np.append(named.table.has_verdict, False)[places],
            values=prefixed(rows, VALUE),
            review=named.maker.review(rows, named.since, named.maker.schema, []),
            timeline=named.dating.at(positions, table.times if table.timed else None) if named.dating else None,
            arcs=csr_array((len(rows), len(rows)), dtype=np.float32),
            links=tuple(Link(link.name, link.kind, *no_values) for link in self.prepared.links),
            positions=positions,
            arc_counts=np.stack([rows[name].to_numpy() for name in ARC_COUNTS]),
        )

    def including(self, ids: Sequence[Any]) -> Self:
        """Return this graph with the rows of these ids too, as far as there are any."""
        wanted = keys_of(pa.array(id_names(ids), pa.string()))
        missing = wanted.filter(pc.invert(pc.is_in(wanted, keys_of(self.ids))))
        if not len(missing):
            return self
        scanner = Scanner(self.prepared, here=True)
        positions = np.union1d(self.positions, scanner.find([missing])["position"].to_numpy())
        return self.holding(positions, scanner.fetch(positions))

    @property
    def in_core(self) -> NDArray[np.bool_]:
        return np.isin(self.positions, self.named.core)

    @property
    def has_edges(self) -> bool:
        return self.prepared.edges.count > 0

    @property
    def event_times(self) -> Times | None:
        time = self.prepared.time
        return np.array([time.first, time.last]) if time is not None and time.on_edges else super().event_times

    def _trustable(self) -> list[str]:
        return [*super()._trustable(), *self.prepared.edges.types]

    def label_counts(self) -> tuple[float, int, int]:
        mature, *_ = super().label_counts()
        return self.prepared.rows * mature / len(self), *self.named.table.label_counts()[1:]

    def edges_at_rows(self) -> EdgeSet:
        """Return the edges of some blocks."""
        sets = []
        for ends in _some_edges(self.prepared):
            out = ends.sources()
            source = places_among(self.positions, out.positions[out.table[NODE].to_numpy()])
            target = places_among(self.positions, out.table[OTHER].to_numpy())
            times = out.table[TIME].to_numpy() if TIME in out.table.column_names else None
            sets.append(EdgeSet("", source, target, out.weights, times, prefixed(out.table, COLUMN)))
        return EdgeSet.merged(sets)

    def with_link_values(self) -> Self:
        columns = dict(zip(self.values.column_names, self.values.columns, strict=True))
        links = read_links(RawTable(str(self.prepared.folder), columns, range(len(self))), self.prepared.schema.link)
        return replace(self, links=links)

    def reordered(self, order: Array) -> Self:
        return replace(Table.reordered(self, order), **self._of_rows(order))

    def _of_rows(self, rows: Array) -> dict[str, Any]:
        return {
            "arcs": csr_array((len(rows), len(rows)), dtype=np.float32),
            "links": tuple(replace(link, codes=link.codes[rows]) for link in self.links),
            "positions": self.positions[rows],
            "arc_counts": self.arc_counts[:, rows],
            "values": self.values.take(rows) if self.values.num_columns else self.values,
        }

    def degrees(self) -> dict[str, Array]:
        if self.undirected:
            return {"degree": self.arc_counts[0]}
        return dict(zip(("out-degree", "in-degree"), self.arc_counts, strict=True))

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.sampled_weights

    def as_of(self, moment: Any) -> Self:
        raise InputError("The rows and edges of a prepared graph are settled. Give --as-of to `dist-cs prepare`.")

    def before(self, moment: float) -> Self:
        """Return the past that a fit learns from. The workers keep the later rows, so it cannot be ranked."""
        return replace(super().before(moment), named=copy(self.named))  # to the workers, it is another graph

    def among(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        return replace(Table.among(self, kept), **self._of_rows(np.flatnonzero(kept)))

    def describe(self) -> str:
        """Say what the whole graph holds. The features' gaps are those of the rows that are held."""
        prepared, edges = self.prepared, self.prepared.edges
        lines = [f"Nodes: {prepared.rows:,} in {len(prepared.blocks):,} blocks, {edges.isolated:,} of them isolated"]
        if edges.count:
            direction = "undirected" if self.undirected else "directed"
            lines.append(f"Edges: {edges.count:,} {direction}{', with weights' if edges.weighted else ''}")
        for title, names in (("Edge types", edges.types), ("Edge columns", edges.columns)):
            lines += [f"{title}: {listed(names, 16)}"] if names else []
        if prepared.links:
            lines.append("Links: " + ", ".join(f"{shown(one.name)} ({one.values:,} values)" for one in prepared.links))
        lines += [self._features(), *(self.timeline.describe() if self.timeline else [])]
        if self.dropped:
            lines.append(f"Dropped: {listed(self.dropped, 8)}")
        counts = np.bincount(self.labels[self.in_core] + 1, minlength=3)[1:]
        other, costly = np.round(counts * self.named.stands_for).astype(int).tolist()
        lines.append(self._labels_line(max(prepared.rows - other - costly, 0), other, costly))
        return "\n".join([*lines, *self.named.table._split_lines()])


def _some_edges(prepared: Prepared) -> Iterator[Ends]:
    blocks = prepared.blocks[:: math.ceil(len(prepared.blocks) / _EDGE_BLOCKS)]
    return (Ends.of_block(prepared, EDGES, block) for block in blocks)


def _weight_sample(prepared: Prepared) -> Array:
    choice = Choice(EDGES, None, prepared.schema.undirected)
    return np.concatenate([edges.directions(choice)[0].data for edges in _some_edges(prepared)])


def _edge_sample(prepared: Prepared) -> tuple[EdgeSet, ...]:
    """Return some edges of each type, at the earliest time, from which a fit learns their columns."""
    facts, time = prepared.edges, prepared.time
    if not (facts.types or facts.columns or (time is not None and time.on_edges)):
        return ()
    sets = []
    for parts in zip(*(edges.sources().edge_sets() for edges in _some_edges(prepared)), strict=True):
        edges = EdgeSet.merged(parts, parts[0].name)
        times = None if time is None else np.full(len(edges), time.first)
        sets.append(replace(edges, source=edges.source * 0, target=edges.target * 0, times=times))
    return tuple(sets)
