"""What the driver holds of a prepared folder: a weighted sample of its rows, and later the head of the queue.

Splits, scaling and warnings work on a sample as on any table. It also knows the way to all the other rows, which only
the workers see.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dist_cs.data.digests import digest
from dist_cs.data.graph import Graph
from dist_cs.data.moments import side_by_side
from dist_cs.data.saved_split import SavedSplit
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.table import Table
from dist_cs.decision.reasons import id_names
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.clock import Times
from dist_cs.read.database import OWN, Database
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.hashing import uniform
from dist_cs.read.links import Link, read_links
from dist_cs.read.raw_table import RawTable
from dist_cs.read.subsets import NONE
from dist_cs.shards.arcs import Choice, Ends
from dist_cs.shards.drawing import Census, Drawn, draw
from dist_cs.shards.folder import (
    ARC_COUNTS,
    COLUMN,
    EDGES,
    LABELS,
    NODE,
    OTHER,
    POSITION,
    SPLITS,
    TIME,
    VALUE,
    Prepared,
    prefixed,
)
from dist_cs.shards.labels import places_among
from dist_cs.shards.moments import Earlier, SideBySide
from dist_cs.shards.plan import keys_of
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.scanning import Scanner

Array = NDArray[Any]

_EDGE_BLOCKS = 8  # whose edges show the weights, and the categories of the edge columns
_MOST_RECENT = 250_000  # rows whose values are looked for among the earlier rows
_DRAW = 9  # keeps their draw apart from the others that use a row's number
_OF_THE_ROWS = ("ids", "features", "labels", "split", "dates", "dropped", "aside", "reviewed", "other_kind")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableSample(Table):
    """Some rows of a prepared folder, in the order of the input."""

    source: RowMaker
    scanner: Scanner
    census: Census
    positions: Array
    since: Any = None  # the runs of --since
    saved_split: SavedSplit | None = None  # of the model that scores these rows
    scores_history: bool = False  # whether the rows before --from need margins too
    history_until: float | None = None  # a later moment, up to which timed rows are about to be scored
    identity: object = field(default_factory=object)  # it stays the same for as long as all the rows' scores would

    @property
    def prepared(self) -> Prepared:
        return self.source.prepared

    @property
    def maker(self) -> RowMaker:
        """The way to any row of the folder, under the options that this sample has now."""
        line, own = self.source.line, self.timeline
        if line is not None and own is not None:
            line = replace(line, start=own.start, horizon=own.horizon, unlabelled=own.unlabelled)
        return replace(self.source, schema=self.schema, line=line)

    @property
    def history_maker(self) -> RowMaker:
        """The rows whose history is computed. Later rows change nothing of earlier ones, so once serves both."""
        return self.maker if self.history_until is None else self.maker.at(self.history_until, self.scanner)

    @property
    def drawn(self) -> NDArray[np.bool_]:
        """Mark the rows of the sample proper. Any others are held for the queue's sake, and stand for nothing."""
        return np.asarray(cast(Array, self.stands_for) > 0)

    def redrawn(self, drawn: Drawn, rows: pa.Table) -> Self:
        """Return this with the rows of another draw, which were fetched."""
        maker, whole = drawn.maker, drawn.maker.prepared.whole
        table = maker.table(rows[:0])
        empty = replace(
            self,
            **{name: getattr(table, name) for name in (*_OF_THE_ROWS, "timeline")},
            source=maker,
            census=drawn.census,
            positions=drawn.positions[:0],
            stands_for=np.empty(0),
            identity=object(),
        )
        sample = empty.holding(rows)
        sample = replace(sample, stands_for=drawn.stands_for[drawn.positions.searchsorted(sample.positions)])
        in_blocks = [one for name, one in whole.checksums.items() if name.endswith((LABELS, f".{SPLITS}"))]
        unheld = digest([pa.array([maker.labelling.digest, *in_blocks])])
        return replace(
            sample, unheld_labels="" if sample.weights_of(sample.labels >= 0) is None else unheld
        )._of_the_edges()

    def holding(self, rows: pa.Table) -> Self:
        """Return this with other rows, which were fetched. Those that it holds now keep their subsets and weights."""
        rows, maker = rows.sort_by("row"), self.maker
        table, positions = maker.table(rows), rows[POSITION].to_numpy()
        places, split = places_among(self.positions, positions), table.split
        if self.split is not None:
            kept = np.append(self.split, np.int8(NONE))[places]
            split = kept if split is None else np.where(places < len(self), kept, split)
        own: dict[str, Any] = {name: getattr(table, name) for name in _OF_THE_ROWS} | {"split": split}
        return replace(
            self,
            **own | self._of_fetched(rows),
            earlier_subsets=None,
            review=maker.review(rows, self.since, maker.schema, []),
            timeline=table.timeline,
            positions=positions,
            stands_for=np.append(cast(Array, self.stands_for), 0.0)[places],
        )

    def including(self, ids: Sequence[Any]) -> Self:
        wanted = keys_of(pa.array(id_names(ids), pa.string()))
        missing = wanted.filter(pc.invert(pc.is_in(wanted, keys_of(self.ids))))
        if not len(missing):
            return self
        scanner = Scanner(self.prepared, here=True)
        found = scanner.find([missing])
        return self.holding(
            scanner.fetch(np.union1d(self.positions, found[POSITION].to_numpy()[self.source.exist(found)]))
        )

    def places(self) -> NDArray[np.intp]:
        runs = (self.prepared.rows_of(run, ()) for run in self.prepared.runs(self.prepared.blocks))
        every = np.concatenate([rows["row"].to_numpy()[self.source.exist(rows)] for rows in runs])
        return np.sort(every).searchsorted(self.prepared.at("ids", self.positions)["row"].to_numpy())

    def held_as(self, other: Table) -> Self:
        if (
            not isinstance(other, TableSample)
            or other.unheld != self.unheld
            or np.array_equal(other.positions, self.positions)
        ):
            return self
        rows = Scanner(self.prepared, here=True).fetch(np.sort(other.positions))
        return replace(self.holding(rows), stands_for=other.stands_for)

    def with_split(self, split: NDArray[np.int8] | None, rule: SplitRule | None) -> Self:
        return replace(self, split=split, source=replace(self.source, rule=rule))

    def without_labels(self) -> Self:
        return replace(super().without_labels(), source=replace(self.source, hides_labels=True), identity=object())

    def as_of(self, moment: Any) -> Self:
        """Draw a new sample, on which nothing later has any bearing."""
        drawn = draw(self.maker.at(moment := self._moment(moment), self.scanner), self.scanner)
        if not len(drawn.positions):
            raise InputError(f"Nothing in the data is from before {self.line.clock.words(moment)}. Give a later one.")
        return self.redrawn(drawn, replace(self.scanner, prepared=drawn.maker.prepared).fetch(drawn.positions))

    def before(self, moment: float) -> Self:
        """Return the earlier of these very rows. Timed rows keep the way to later ones, and share their history."""
        return replace(super().before(moment), identity=object())

    def among(self, kept: NDArray[np.bool_]) -> Self:
        return self if kept.all() else replace(super().among(kept), **self._of_places(np.flatnonzero(kept)))

    def reordered(self, order: Array) -> Self:
        return replace(super().reordered(order), **self._of_places(order))

    def _of_fetched(self, rows: pa.Table) -> dict[str, Any]:
        """Return the fields of a subclass for these rows."""
        return {}

    def _of_places(self, places: Array) -> dict[str, Any]:
        return {"positions": self.positions[places]}

    def _of_the_edges(self) -> Self:
        """Return this with what it holds of the edges brought up to its moment."""
        return self

    def counts(self) -> tuple[Array, Array]:
        return self.census.labels, self.census.subsets

    def _size(self) -> str:
        return f"Rows: {self.census.labels.sum():,} in {len(self.prepared.blocks):,} blocks"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphSample(TableSample, Graph):
    """Some nodes of a prepared graph. Its arcs stay with the workers, and `edge_sets` only shows types and columns."""

    arc_counts: Array = field(default_factory=lambda: np.empty((2, 0), np.int64))  # of each node: out, and in
    sampled_weights: Array = field(default_factory=lambda: np.empty(0, np.float32))
    values: pa.Table = field(default_factory=lambda: pa.table({}))  # each node's value of each link
    moments: dict[float, RowMaker] = field(default_factory=dict)  # the sources of earlier moments, once they are made
    tables: Database | None = None  # the related tables, with no rows beside them and nothing cut off by time

    @property
    def has_edges(self) -> bool:
        return self.prepared.edges.count > 0

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.sampled_weights

    @property
    def event_times(self) -> Times | None:
        time = self.prepared.time
        return np.array([time.first, min(time.last, self.now)]) if time and time.on_edges else super().event_times

    def degrees(self) -> dict[str, Array]:
        if self.undirected:
            return {"degree": self.arc_counts[0]}
        return dict(zip(("out-degree", "in-degree"), self.arc_counts, strict=True))

    def held_arcs(self) -> csr_array:
        return csr_array((len(self), len(self)), dtype=np.float32)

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

    def first_seen(self, start: float) -> tuple[Times, dict[str, Times]]:
        """Look through the whole folder. Of very many rows, an even sample is described."""
        whole, chance, found = self.prepared.whole, _MOST_RECENT / max(self.count(self.times >= start), 1), []
        for run in whole.runs(whole.blocks):
            rows = whole.rows_of(run, ["values"]).drop_columns("id")
            times, draws = rows[TIME].to_numpy(), uniform(rows["row"].to_numpy().astype(np.uint64), _DRAW)
            found.append(rows.filter((start <= times) & (times < self.now) & (draws < chance)))
        recent, columns = pa.concat_tables(found).sort_by("row"), {link: VALUE + link.name for link in whole.links}
        values = pa.concat_arrays([recent[name].combine_chunks() for name in columns.values()]).unique().drop_null()
        first = {link.kind: np.full(len(values) + 1, np.inf) for link in columns}
        for run in whole.runs(whole.blocks):
            rows = whole.rows_of(run, ["values"])
            for link, name in columns.items():
                np.minimum.at(first[link.kind], _codes(rows[name], values), rows[TIME].to_numpy())
        for times in first.values():
            times[-1] = np.nan
        seen = {link.name: first[link.kind][_codes(recent[name], values)] for link, name in columns.items()}
        return recent[TIME].to_numpy(), seen

    def exists(self, moment: float) -> NDArray[np.bool_]:
        if self.timeline is None or not self.timeline.on_edges:
            return super().exists(moment)
        return self._source_at(moment).prepared.holds(self.positions)

    def side_by_side(self, moments: Sequence[Graph]) -> Graph:
        parts, nodes = cast(Sequence[GraphSample], moments), self.prepared.nodes
        assert self.source.line is not None
        source = replace(
            parts[-1].source,
            prepared=SideBySide.of([cast(Earlier, part.prepared) for part in parts]),
            labelling=self.source.labelling.side_by_side([part.now for part in parts], nodes),
            line=replace(self.source.line, now=0.0),
            moment=0.0,
        )
        joined = cast(GraphSample, side_by_side(moments))
        return replace(
            joined,
            source=source,
            positions=np.concatenate([part.positions + at * nodes for at, part in enumerate(parts)]),
            stands_for=np.concatenate([cast(Array, part.stands_for) for part in parts]),
            arc_counts=np.concatenate([part.arc_counts for part in parts], axis=1),
            values=pa.concat_tables([part.values for part in parts]),
            identity=object(),
        )

    def _source_at(self, moment: float) -> RowMaker:
        if moment not in self.moments:
            self.moments[moment] = self.source.at(moment, self.scanner)
        return self.moments[moment]

    def _cut(self) -> Self:
        if self.timeline is None or not self.timeline.on_edges:
            return super()._cut()
        source = self._source_at(self.now)
        counts = self._of_fetched(source.prepared.rows_at(self.positions, ()))["arc_counts"]
        return replace(self, source=source, arc_counts=counts)._of_the_edges()

    def _of_fetched(self, rows: pa.Table) -> dict[str, Any]:
        values = prefixed(rows, VALUE)
        keys = dict(zip(values.column_names, values.columns, strict=True)) | {OWN: rows["id"]}
        no_values = np.full(len(rows), -1, np.int32), pa.array([], pa.string())
        return {
            "links": tuple(Link(link.name, link.kind, *no_values) for link in self.prepared.links),
            "arc_counts": np.stack([rows[name].to_numpy() for name in ARC_COUNTS]),
            "values": values,
            "database": self.tables and self.tables.before(self.source.now).beside(keys),
        }

    def _of_places(self, places: Array) -> dict[str, Any]:
        return super()._of_places(places) | {
            "arc_counts": self.arc_counts[:, places],
            "values": self.values.take(places) if self.values.num_columns else self.values,
        }

    def _of_the_edges(self) -> Self:
        prepared, edges = self.prepared, list(_some_edges(self.prepared))
        choice = Choice(EDGES, None, prepared.schema.undirected)
        return replace(
            self,
            undirected=prepared.schema.undirected,
            counted=not prepared.edges.weighted,
            edge_sets=_edge_sample(prepared, edges),
            sampled_weights=np.concatenate([some.directions(choice)[0].data for some in edges]),
        )

    def _trustable(self) -> list[str]:
        return [*super()._trustable(), *self.prepared.edges.types]

    def _size(self) -> str:
        prepared, edges = self.prepared, self.prepared.edges
        nodes = self.census.labels.sum()
        lines = [f"Nodes: {nodes:,} in {len(prepared.blocks):,} blocks, {edges.isolated:,} of them isolated"]
        if edges.count:
            direction = "undirected" if self.undirected else "directed"
            lines.append(f"Edges: {edges.count:,} {direction}{', with weights' if edges.weighted else ''}")
        for title, names in (("Edge types", list(filter(None, prepared.edge_types))), ("Edge columns", edges.columns)):
            lines += [f"{title}: {listed(names, 16)}"] if names else []
        if prepared.links:
            lines.append("Links: " + ", ".join(f"{shown(one.name)} ({one.values:,} values)" for one in prepared.links))
        if self.database is not None:  # the keys that match no parent were counted in the sample alone
            lines.append(next(self.database.describe()))
        return "\n".join(lines)


def _codes(column: pa.ChunkedArray, values: pa.Array) -> Array:
    """Return the place of each cell among some values, or else -1."""
    return np.asarray(pc.index_in(column, values).fill_null(-1))


def _some_edges(prepared: Prepared) -> Iterator[Ends]:
    blocks = prepared.blocks[:: math.ceil(len(prepared.blocks) / _EDGE_BLOCKS)]
    return (Ends.of_block(prepared, EDGES, block) for block in blocks)


def _edge_sample(prepared: Prepared, some: Sequence[Ends]) -> tuple[EdgeSet, ...]:
    """Return some edges of each type, at the earliest time, from which a fit learns their columns."""
    facts, time = prepared.edges, prepared.time
    if not (facts.types or facts.columns or (time is not None and time.on_edges)):
        return ()
    sets = []
    for parts in zip(*(edges.sources().edge_sets() for edges in some), strict=True):
        edges = EdgeSet.merged(parts, parts[0].name)
        times = None if time is None else np.full(len(edges), time.first)
        sets.append(replace(edges, source=edges.source * 0, target=edges.target * 0, times=times))
    return tuple(edges for edges in sets if edges.name in prepared.edge_types)
