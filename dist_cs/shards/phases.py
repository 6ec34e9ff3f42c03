"""The phases of `prepare`: read the parts, join their ids and values, cut the graph, and write its blocks.

All the work is in tasks. The caller holds each task's summary, any labels that are kept by id, and about 40 bytes for
each node while the graph is cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dist_cs.engine.propagation import shard_bounds
from dist_cs.errors import InputError
from dist_cs.messages import counted, listed
from dist_cs.read.agreement import check_alike, holds
from dist_cs.read.clock import Clock
from dist_cs.read.edge_files import beside_timed_rows
from dist_cs.read.features import with_dates
from dist_cs.read.formats.parts import Part
from dist_cs.read.names import fold
from dist_cs.read.options import Schema
from dist_cs.read.outlier_times import Outline, check_times
from dist_cs.shards import cutting, edges, links, nodes
from dist_cs.shards.annotations import Annotations
from dist_cs.shards.edges import EdgePart, Partitioned
from dist_cs.shards.folder import EDGES, LINK_EDGES, MOST_NODES, EdgeFacts, Prepared, TimeFacts
from dist_cs.shards.nodes import NodePart
from dist_cs.shards.plan import Phases, Plan
from dist_cs.shards.related import related_kinds
from dist_cs.shards.writing import write_graph
from dist_cs.store.location import Location
from dist_cs.store.records import from_state

_MOST_WARNINGS = 10


@dataclass(frozen=True)
class Sources:
    nodes: list[Part]
    edges: list[tuple[str, Part]]  # each with its type, if it was given one
    home: str  # the name of the node file

    @property
    def size(self) -> int:
        return sum(part.size for part in self.nodes) + sum(part.size for _, part in self.edges)


@dataclass
class Preparation:
    phases: Phases
    plan: Plan
    sources: Sources
    annotations: Annotations

    def run(self, folder: Location, files: str) -> Prepared:
        """Write the blocks into the subfolder `files`, and return their index."""
        phases, plan = self.phases, self.plan
        node_parts, edge_parts = self._read()
        first, rows = next(part for part in node_parts if part["rows"]), sum(part["rows"] for part in node_parts)
        schema = _schema(node_parts, edge_parts)
        time = _time_facts(edge_parts or node_parts, schema, plan.as_of)
        facts = edges.edge_facts(edge_parts, plan.schema) if edge_parts else EdgeFacts()
        _check_size(rows)
        if not first["numbered"]:
            shared = plan, node_parts, len(edge_parts)
            phases.once("joining-the-ids", lambda: list(phases.tasks(edges.join_bucket, shared, range(plan.buckets))))
        buckets = phases.once("joining-the-links", lambda: self._join_links(node_parts)) if first["links"] else []
        for link in links.link_facts(buckets):
            if fold(link.kind) not in related_kinds(plan.schema):
                link.check(rows)
        first_values, link_edges = (
            np.cumsum([rows, *(one["shared"] for one in buckets)]),
            sum(one["link_edges"] for one in buckets),
        )
        _check_size(first_values[-1])

        # A few values may hold half of all the link edges, so each bucket's are a shard of their own.
        bounds = shard_bounds(rows, 2 * (link_edges + sum(part["edges"] for part in edge_parts)))
        bounds = np.union1d(bounds, first_values)
        partitioned: list[Partitioned] = []
        if edge_parts:
            partitioned = phases.once(
                "sorting-the-edges", lambda: self._partition_edges(edge_parts, facts, time, bounds)
            )
        if buckets:
            how = plan, len(first["links"]), first_values, bounds
            phases.once(
                "sorting-the-links", lambda: list(phases.tasks(links.partition_link_edges, how, range(plan.buckets)))
            )
        ends = {
            EDGES: [f"ends/{index}" for index, part in enumerate(edge_parts) if part["edges"]],
            LINK_EDGES: [f"tie-ends/{bucket}" for bucket in range(len(buckets))],
        }
        cut = phases.once("cutting-the-graph", lambda: cutting.cut(phases, plan, ends[EDGES], ends[LINK_EDGES], bounds))
        blocks = folder / files, node_parts, ends, first_values[:-1].tolist(), len(bounds) - 1, cut
        checksums = phases.once("writing-the-blocks", lambda: write_graph(phases, plan, *blocks))

        warnings = [*self.annotations.warnings, *_distinct_warnings([*node_parts, *edge_parts])]
        prepared = Prepared(
            folder=folder,
            files=files,
            annotations=self.annotations.stamp,
            starts=cut["starts"],
            row_starts=cut["starts"] - np.sort(cut["positions"][rows:]).searchsorted(cut["starts"]),
            checksums=checksums,
            schema=schema,
            split=self.annotations.split,
            dropped=first["dropped"],
            numbered=first["numbered"],
            edges=replace(
                facts, count=sum(part["edges"] for part in partitioned), arcs=cut["arcs"], isolated=cut["isolated"]
            ),
            links=links.link_facts(buckets),
            link_edges=link_edges,
            time=time,
            warnings=warnings + _skipped(partitioned, self.sources.home),
        )
        # No phase keeps this, so a run that is resumed with corrected labels reuses all the rest.
        self.annotations.write(phases, plan, prepared, node_parts, cut["positions"], self.sources.home or first["name"])
        return prepared

    def _read(self) -> tuple[list[NodePart], list[EdgePart]]:
        phases, plan, sources = self.phases, self.plan, self.sources
        node_parts: list[NodePart] = []
        self.annotations.read_large(phases, plan)
        if sources.nodes:
            node_parts = phases.once(
                "reading-the-nodes", lambda: nodes.read_nodes(phases, plan, sources.nodes, self.annotations.columns)
            )
            if sources.edges and any(part["dated"] is not None for part in node_parts):
                raise beside_timed_rows(plan.schema.time, sources.home)
            self.annotations.collect(plan.spill, node_parts)
        edge_parts = phases.once("reading-the-edges", self._read_edges) if sources.edges else []
        return node_parts or phases.once("listing-the-nodes", lambda: self._implied_nodes(edge_parts)), edge_parts

    def _read_edges(self) -> list[EdgePart]:
        items = [(index, kind, part) for index, (kind, part) in enumerate(self.sources.edges)]
        (first,) = self.phases.tasks(edges.read_part, self.plan, items[:1])
        # What the first part showed settles the others' doubtful cells. Zones are compared once all have been read.
        plan = replace(self.plan, schema=self.plan.schema.updated(**first["found"] | {"clock_zone": None}))
        parts = [first, *self.phases.tasks(edges.read_part, plan, items[1:])]
        if not any(part["edges"] for part in parts):
            raise InputError(f"{first['name']} has no edges. Check the export that made it.")
        return parts

    def _implied_nodes(self, edge_parts: Sequence[EdgePart]) -> list[NodePart]:
        plan, files = self.plan, [f"queries/{index}" for index in range(len(edge_parts))]
        name, warnings = edge_parts[0]["name"], []
        labels, labelled = self.annotations.labelled_ids(plan)
        if labelled and (found := nodes.unlinked_labels(self.phases, plan, files, labelled)).unlinked:
            warnings.append(found.checked(labels, name, plan.schema))
        files += labelled
        parts: list[NodePart] = list(self.phases.tasks(nodes.implied_part, (plan, files, name), range(plan.buckets)))
        if any(part["text_ids"] for part in parts):
            warnings += nodes.check_implied(self.phases, plan, name)
        parts[0]["warnings"] = warnings
        return parts

    def _join_links(self, parts: Sequence[NodePart]) -> list[links.ValueBucket]:
        starts = np.cumsum([0, *(part["rows"] for part in parts)]).tolist()
        firsts = {index: starts[index] for index, part in enumerate(parts) if part["rows"]}
        shared = self.plan, parts[min(firsts)]["links"], firsts
        return list(self.phases.tasks(links.link_bucket, shared, range(self.plan.buckets)))

    def _partition_edges(
        self, parts: Sequence[EdgePart], facts: EdgeFacts, time: TimeFacts | None, bounds: np.ndarray
    ) -> list[Partitioned]:
        text = {name: any(part["text"].get(name) for part in parts) for name in facts.columns}
        items = [
            (index, kind, source, part["types"])
            for index, ((kind, source), part) in enumerate(zip(self.sources.edges, parts, strict=True))
            if part["edges"]
        ]
        home = self.sources.home
        partitioned = list(
            self.phases.tasks(edges.partition_edges, (self.plan, facts, time, text, bounds, home), items)
        )
        if sum(part["skipped"] for part in partitioned) == sum(part["edges"] for part in parts):
            edges.refuse_unknown(self.plan, *items[0][:3], home)
        if not any(part["edges"] for part in partitioned):
            raise InputError(f"No edge is from before --as-of {self.plan.as_of}. Give a later one.")
        return partitioned


def _check_size(count: int) -> None:
    if count > MOST_NODES:
        raise InputError(f"The graph has {count:,} nodes, and the limit is {MOST_NODES:,}. Use a part of the data.")


def _time_facts(parts: Sequence[NodePart] | Sequence[EdgePart], schema: Schema, as_of: Any) -> TimeFacts | None:
    if schema.time is None:
        return None
    filled = [part for part in parts if part.get("edges") or part.get("rows")]
    for part in filled:
        if part["dated"] is None:
            raise InputError(f'{part["name"]} has no column "{schema.time}". Name the column of times with --time.')
    dated = bool(holds("dates", schema.time, [(part["name"], part["dated"]) for part in filled]))
    spans = [time for part in filled for time in part["span"]]
    clock = Clock.of(dated, schema.time_order, schema.clock_zone)
    check_times([(Outline(*part["outline"]), partial(_row_of, part["name"])) for part in filled], schema, clock)
    as_of = clock.given(as_of, "--as-of", schema)
    last = max(spans) if as_of is None else min(max(spans), as_of)
    return TimeFacts(dated, "edges" in filled[0], min(spans), last, as_of)


def _row_of(file: str, row: int) -> str:
    return f"{file} row {row}"


def _schema(node_parts: Sequence[NodePart], edge_parts: Sequence[EdgePart]) -> Schema:
    """Return the schema with all that the parts showed, and refuse parts whose dates cannot be mixed."""
    node_parts, edge_parts = [part for part in node_parts if part["rows"]], [one for one in edge_parts if one["edges"]]
    for parts in (node_parts, edge_parts):
        check_alike([(part["name"], part["styles"]) for part in parts])
    first = node_parts[0]
    dates = [name for name in first["kinds"] if any(part["kinds"].get(name) == "dates" for part in node_parts)]
    schema = from_state(Schema, first["schema"]).updated(**edge_parts[0]["found"] if edge_parts else {})
    # Of a column's styles, the greatest is one that shows an order.
    styles = {
        name: max((part["styles"][name] for part in node_parts if name in part["styles"]), default=("", ""))
        for name in dates
    }
    return with_dates(schema, dates, styles)


def _skipped(partitioned: Sequence[Partitioned], home: str) -> list[str]:
    if not (count := sum(part["skipped"] for part in partitioned)):
        return []
    unmatched = list(dict.fromkeys(outlier for part in partitioned for outlier in part["unmatched"]))
    return [f"Skipped {counted(count, 'edge')} for naming an id that {home} lacks, such as {listed(unmatched[:3])}."]


def _distinct_warnings(parts: Sequence[NodePart | EdgePart]) -> list[str]:
    """Return the parts' warnings, but of those that differ only in the part's name just the first."""
    by_text: dict[str, str] = {}
    for part in parts:
        for message in part["warnings"]:
            by_text.setdefault(message.replace(part["name"], ""), message)
    return list(by_text.values())[:_MOST_WARNINGS]
