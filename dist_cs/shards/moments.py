"""A prepared folder at earlier moments. Each is a filter that is applied as a file is read, and nothing is copied."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.digests import digest
from dist_cs.errors import InputError
from dist_cs.shards.folder import EDGES, LINK_EDGES, MOST_NODES, NODE, OTHER, TIME, TYPE, Prepared
from dist_cs.shards.scanning import Scanner
from dist_cs.shards.writing import row_degrees

Array = NDArray[Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Earlier(Prepared):
    """The folder without the edges and the link edges from some moment on. Later nodes stay, but touch nothing."""

    until: float
    present: Array | None = None
    """With timed edges, a bit for each node: whether it has an earlier edge or verdict, or such nodes share it."""
    type_counts: Array | None = None

    @classmethod
    def of(cls, scanner: Scanner, until: float, judged: Array) -> Self:
        """`judged` are the positions of the nodes that had a verdict by then."""
        whole = scanner.prepared.whole
        then = cls(**_index(whole), until=until)
        if whole.timed:
            return then
        scanner, present = replace(scanner, prepared=then), np.zeros(whole.nodes, bool)
        type_counts = np.zeros(max(len(whole.edges.types), 1), np.int64)
        for run, (linked, counts) in zip(scanner.runs, scanner.each_run(_linked_in_run), strict=True):
            low, high = whole.starts[[run.start, run.stop]]
            present[low:high], type_counts = np.unpackbits(linked, count=high - low), type_counts + counts
        linked_nodes = np.count_nonzero(present)
        present[judged] = True
        facts = replace(whole.edges, count=int(type_counts.sum()), isolated=int(present.sum() - linked_nodes))
        if whole.links:
            for shared in scanner.each_run(_shared_in_run, np.packbits(present)):
                present[shared] = True
        return replace(then, present=np.packbits(present), type_counts=type_counts, edges=facts)

    @property
    def whole(self) -> Prepared:
        return Prepared(**_index(self))

    @property
    def view(self) -> tuple[Any, ...]:
        return self.until, None if self.present is None else digest([self.present])

    @property
    def edge_types(self) -> list[str]:
        names = self.whole.edge_types
        return names if self.type_counts is None else [names[at] for at in np.flatnonzero(self.type_counts)]

    def holds(self, positions: Array) -> NDArray[np.bool_]:
        return super().holds(positions) if self.present is None else _bits(self.present, positions)

    def read(self, name: str) -> pa.Table:
        table, (number, _, kind) = super().read(name), name.partition(".")
        if kind in (EDGES, LINK_EDGES) and TIME in table.column_names:
            return table.filter(table[TIME].to_numpy() < self.until)
        if kind == "shared":
            nodes, rows = self.read(f"{number}.{LINK_EDGES}")[NODE].to_numpy(), self.rows_in(int(number))
            return _with(table, degree=np.bincount(nodes, minlength=rows + len(table))[rows:])
        if self.present is None or kind not in (LINK_EDGES, "values", "ids"):
            return table
        low = int(self.starts[int(number)])
        if kind == LINK_EDGES:
            return table.filter(self.holds(low + table[NODE].to_numpy()) & self.holds(table[OTHER].to_numpy()))
        if kind == "values":
            there = self.holds(low + np.arange(len(table)))
            return _with(table, **{name: pc.if_else(there, table[name], None) for name in table.column_names})
        values = self.of_block("values", int(number))
        return _with(
            table, **row_degrees(self.read(f"{number}.{EDGES}"), values, low, len(table), self.schema.undirected)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SideBySide(Prepared):
    """Several moments as the separate parts of one graph, each moved in time so that its moment is 0."""

    moments: Sequence[Earlier]

    @classmethod
    def of(cls, moments: Sequence[Earlier]) -> Self:
        last, steps = moments[-1], np.arange(len(moments))[:, None]
        if len(moments) * last.nodes > MOST_NODES:
            raise InputError(
                f"The graph's {last.nodes:,} nodes at {len(moments)} earlier moments are more than the limit of "
                f"{MOST_NODES:,}. Give a longer --horizon."
            )
        starts, row_starts = (np.append(0, one[1:] + steps * one[-1]) for one in (last.starts, last.row_starts))
        edges = replace(
            last.edges, arcs=last.edges.arcs * sum(one.edges.count for one in moments) // last.whole.edges.count
        )
        return replace(cls(**_index(last), moments=moments), starts=starts, row_starts=row_starts, edges=edges)

    @property
    def view(self) -> tuple[Any, ...]:
        return tuple(moment.view for moment in self.moments)

    def holds(self, positions: Array) -> NDArray[np.bool_]:
        parts, own = np.divmod(positions, self.moments[0].nodes)
        return np.choose(parts, [moment.holds(own) for moment in self.moments])

    def has(self, name: str) -> bool:
        return self.moments[0].has(self._located(name)[1])

    def read(self, name: str) -> pa.Table:
        part, name = self._located(name)
        moment = self.moments[part]
        table = moment.read(name)
        if name.endswith(".ids"):
            return _with(table, row=table["row"].to_numpy() + part * moment.rows)
        if name.endswith((EDGES, LINK_EDGES)):
            table = _with(table, **{OTHER: table[OTHER].to_numpy() + np.int32(part * moment.nodes)})
        return _with(table, **{TIME: table[TIME].to_numpy() - moment.until}) if name.endswith(EDGES) else table

    def _located(self, name: str) -> tuple[int, str]:
        """Return the moment that a block's file belongs to, and its name there."""
        number, _, kind = name.partition(".")
        part, block = divmod(int(number), len(self.moments[0].blocks))
        return part, f"{block}.{kind}"


def _index(prepared: Prepared) -> dict[str, Any]:
    return {field.name: getattr(prepared, field.name) for field in fields(Prepared)}


def _with(table: pa.Table, /, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def _bits(packed: Array, places: Array) -> NDArray[np.bool_]:
    return np.asarray(packed[places >> 3] >> (7 - (places & 7)) & 1 > 0)


def _linked_in_run(then: Prepared, blocks: range) -> tuple[Array, Array]:
    """Return a bit for each node that says whether it has an edge, and the number of edges of each type."""
    low = then.starts[blocks.start]
    linked, ends = np.zeros(then.starts[blocks.stop] - low, bool), np.zeros(max(len(then.edges.types), 1), np.int64)
    for block in blocks:
        edges = then.read(f"{block}.{EDGES}")
        linked[then.starts[block] - low + edges[NODE].to_numpy()] = True
        sources = edges.filter(pc.invert(edges["incoming"]))
        ends += (
            np.bincount(sources[TYPE].to_numpy(), minlength=len(ends)) if TYPE in edges.column_names else len(sources)
        )
    return np.packbits(linked), ends


def _shared_in_run(then: Prepared, blocks: range, present: Array) -> Array:
    """Return the positions of the values that several present rows hold."""
    found = []
    for block in blocks:
        ends = then.read(f"{block}.{LINK_EDGES}")
        holders = np.bincount(ends[NODE].to_numpy()[_bits(present, ends[OTHER].to_numpy())])
        found.append(then.starts[block] + then.rows_in(block) + np.flatnonzero(holders[then.rows_in(block) :] > 1))
    return np.concatenate(found)
