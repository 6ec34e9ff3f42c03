"""The stages of `prepare`: read the parts, join their ids and values, cut the graph, and write its blocks.

All the work is in tasks. The caller holds each task's summary, the labels, and about 40 bytes for each node while the
graph is cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dist_cs.engine.propagation import shard_bounds
from dist_cs.errors import InputError
from dist_cs.messages import counted, listed
from dist_cs.read.clock import Clock
from dist_cs.read.features import with_dates
from dist_cs.read.formats.parts import Part
from dist_cs.read.options import Layout
from dist_cs.read.stray_times import Outline, check_times
from dist_cs.read.zoning import check_alike
from dist_cs.shards import cutting, edges, links, nodes
from dist_cs.shards.edges import Dealt, EdgePart
from dist_cs.shards.folder import EDGES, TIES, EdgeFacts, Prepared, TimeFacts
from dist_cs.shards.marks import Marks
from dist_cs.shards.nodes import NodePart
from dist_cs.shards.plan import Plan, Stages
from dist_cs.shards.writing import write_graph
from dist_cs.store.location import Location

MOST_NODES = 2**31 - 1  # a position is 32 bits wide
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
    stages: Stages
    plan: Plan
    sources: Sources
    marks: Marks

    def run(self, folder: Location, files: str) -> Prepared:
        """Write the blocks into the subfolder `files`, and return an index that still lacks the labels."""
        stages, plan = self.stages, self.plan
        node_parts, edge_parts = self._read()
        first, rows = next(part for part in node_parts if part["rows"]), sum(part["rows"] for part in node_parts)
        layout = _layout(node_parts, edge_parts)
        time = _time_facts(edge_parts or node_parts, layout, plan.as_of)
        facts = edges.edge_facts(edge_parts, plan.layout) if edge_parts else EdgeFacts()
        _check_size(rows)
        if not first["numbered"]:
            shared = plan, node_parts, len(edge_parts)
            stages.once("joining-the-ids", lambda: list(stages.tasks(edges.join_bucket, shared, range(plan.buckets))))
        buckets = stages.once("joining-the-links", lambda: self._join_links(node_parts)) if first["links"] else []
        for link in links.link_facts(buckets):
            link.check(rows)
        first_values, ties = np.cumsum([rows, *(one["shared"] for one in buckets)]), sum(one["ties"] for one in buckets)
        _check_size(first_values[-1])

        # A few values may hold half of all the ties, so each bucket's are a shard of their own.
        bounds = shard_bounds(rows, 2 * (ties + sum(part["edges"] for part in edge_parts)))
        bounds = np.union1d(bounds, first_values)
        dealt: list[Dealt] = []
        if edge_parts:
            dealt = stages.once("sorting-the-edges", lambda: self._deal_edges(edge_parts, facts, time, bounds))
        if buckets:
            how = plan, len(first["links"]), first_values, bounds
            stages.once("sorting-the-links", lambda: list(stages.tasks(links.deal_ties, how, range(plan.buckets))))
        ends = {
            EDGES: [f"ends/{index}" for index, part in enumerate(edge_parts) if part["edges"]],
            TIES: [f"tie-ends/{bucket}" for bucket in range(len(buckets))],
        }
        cut = stages.once("cutting-the-graph", lambda: cutting.cut(stages, plan, ends[EDGES], ends[TIES], bounds))
        blocks = folder / files, node_parts, ends, first_values[:-1].tolist(), len(bounds) - 1, cut
        checksums = stages.once("writing-the-blocks", lambda: write_graph(stages, plan, *blocks))

        warnings = [*self.marks.warnings, *_distinct_warnings([*node_parts, *edge_parts])]
        return Prepared(
            folder=folder,
            files=files,
            marks=self.marks.stamp,
            starts=cut["starts"],
            row_starts=cut["starts"] - np.sort(cut["positions"][rows:]).searchsorted(cut["starts"]),
            checksums=checksums,
            layout=layout,
            split=self.marks.split,
            dropped=first["dropped"],
            numbered=first["numbered"],
            edges=replace(
                facts, count=sum(part["edges"] for part in dealt), arcs=cut["arcs"], isolated=cut["isolated"]
            ),
            links=links.link_facts(buckets),
            ties=ties,
            time=time,
            warnings=warnings + _skipped(dealt, self.sources.home),
        )

    def _read(self) -> tuple[list[NodePart], list[EdgePart]]:
        stages, plan, sources = self.stages, self.plan, self.sources
        node_parts: list[NodePart] = []
        if sources.nodes:
            node_parts = stages.once(
                "reading-the-nodes", lambda: nodes.read_nodes(stages, plan, sources.nodes, self.marks.columns)
            )
            if sources.edges and any(part["dated"] is not None for part in node_parts):
                raise InputError(
                    f'--time names column "{plan.layout.time}" of {sources.home}, and timed rows cannot have --edges. '
                    "Connect the rows with --link, or if the edges are timed, rename the column of the nodes."
                )
            self.marks.collect(plan.shelf, node_parts)
        edge_parts = stages.once("reading-the-edges", self._read_edges) if sources.edges else []
        return node_parts or stages.once("listing-the-nodes", lambda: self._implied_nodes(edge_parts)), edge_parts

    def _read_edges(self) -> list[EdgePart]:
        items = [(index, kind, part) for index, (kind, part) in enumerate(self.sources.edges)]
        (first,) = self.stages.tasks(edges.read_part, self.plan, items[:1])
        # What the first part showed settles the others' doubtful cells. Zones are compared once all have been read.
        plan = replace(self.plan, layout=self.plan.layout.updated(**first["found"] | {"clock_zone": None}))
        parts = [first, *self.stages.tasks(edges.read_part, plan, items[1:])]
        if not any(part["edges"] for part in parts):
            raise InputError(f"{first['name']} has no edges. Check the export that made it.")
        return parts

    def _implied_nodes(self, edge_parts: Sequence[EdgePart]) -> list[NodePart]:
        plan, files = self.plan, [f"queries/{index}" for index in range(len(edge_parts))]
        if (labelled := self.marks.labelled_ids()) is not None:
            plan.put_queries("labels", labelled)
            files.append("queries/labels")
        name = edge_parts[0]["name"]
        parts: list[NodePart] = list(self.stages.tasks(nodes.implied_part, (plan, files, name), range(plan.buckets)))
        if any(part["text_ids"] for part in parts):
            parts[0]["warnings"] = nodes.check_implied(self.stages, plan, name)
        return parts

    def _join_links(self, parts: Sequence[NodePart]) -> list[links.ValueBucket]:
        starts = np.cumsum([0, *(part["rows"] for part in parts)]).tolist()
        firsts = {index: starts[index] for index, part in enumerate(parts) if part["rows"]}
        shared = self.plan, parts[min(firsts)]["links"], firsts
        return list(self.stages.tasks(links.tie_bucket, shared, range(self.plan.buckets)))

    def _deal_edges(
        self, parts: Sequence[EdgePart], facts: EdgeFacts, time: TimeFacts | None, bounds: np.ndarray
    ) -> list[Dealt]:
        text = {name: any(part["text"].get(name) for part in parts) for name in facts.columns}
        items = [
            (index, kind, source, part["types"])
            for index, ((kind, source), part) in enumerate(zip(self.sources.edges, parts, strict=True))
            if part["edges"]
        ]
        home = self.sources.home
        dealt = list(self.stages.tasks(edges.deal_part, (self.plan, facts, time, text, bounds, home), items))
        if sum(part["skipped"] for part in dealt) == sum(part["edges"] for part in parts):
            edges.refuse_unknown(self.plan, *items[0][:3], home)
        if not any(part["edges"] for part in dealt):
            raise InputError(f"No edge is from before --as-of {self.plan.as_of}. Give a later one.")
        return dealt


def _check_size(count: int) -> None:
    if count > MOST_NODES:
        raise InputError(f"The graph has {count:,} nodes, and the limit is {MOST_NODES:,}. Use a part of the data.")


def _time_facts(parts: Sequence[NodePart] | Sequence[EdgePart], layout: Layout, as_of: Any) -> TimeFacts | None:
    if layout.time is None:
        return None
    filled = [part for part in parts if part.get("edges") or part.get("rows")]
    clocks = {part["dated"]: part["name"] for part in filled}
    if None in clocks:
        raise InputError(f'{clocks[None]} has no column "{layout.time}". Name the column of times with --time.')
    if len(clocks) > 1:
        raise InputError(
            f'Column "{layout.time}" holds dates in {clocks[True]} and numbers in {clocks[False]}. Write them alike.'
        )
    dated, spans = bool(filled[0]["dated"]), [time for part in filled for time in part["span"]]
    clock = Clock.of(dated, layout.time_order, layout.clock_zone)
    check_times([(Outline(*part["outline"]), partial(_row_of, part["name"])) for part in filled], layout, clock)
    as_of = clock.given(as_of, "--as-of", layout)
    last = max(spans) if as_of is None else min(max(spans), as_of)
    return TimeFacts(dated, "edges" in filled[0], min(spans), last, as_of)


def _row_of(file: str, row: int) -> str:
    return f"{file} row {row}"


def _layout(node_parts: Sequence[NodePart], edge_parts: Sequence[EdgePart]) -> Layout:
    """Return the layout with all that the parts showed, and refuse parts whose dates cannot be mixed."""
    node_parts, edge_parts = [part for part in node_parts if part["rows"]], [one for one in edge_parts if one["edges"]]
    for parts in (node_parts, edge_parts):
        check_alike([(part["name"], part["styles"]) for part in parts])
    first = node_parts[0]
    dates = [name for name in first["kinds"] if any(part["kinds"].get(name) == "dates" for part in node_parts)]
    layout = Layout.from_state(first["layout"]).updated(**edge_parts[0]["found"] if edge_parts else {})
    # Of a column's styles, the greatest is one that shows an order.
    styles = {
        name: max((part["styles"][name] for part in node_parts if name in part["styles"]), default=("", ""))
        for name in dates
    }
    return with_dates(layout, dates, styles)


def _skipped(dealt: Sequence[Dealt], home: str) -> list[str]:
    if not (count := sum(part["skipped"] for part in dealt)):
        return []
    strays = list(dict.fromkeys(stray for part in dealt for stray in part["strays"]))
    return [f"Skipped {counted(count, 'edge')} for naming an id that {home} lacks, such as {listed(strays[:3])}."]


def _distinct_warnings(parts: Sequence[NodePart | EdgePart]) -> list[str]:
    """Return the parts' warnings, but of those that differ only in the part's name just the first."""
    by_text: dict[str, str] = {}
    for part in parts:
        for message in part["warnings"]:
            by_text.setdefault(message.replace(part["name"], ""), message)
    return list(by_text.values())[:_MOST_WARNINGS]
