"""All the edges of a graph, from one file or from one for each type."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.errors import InputError
from dist_cs.messages import listed
from dist_cs.read import limits
from dist_cs.read.agreement import check_alike, holds
from dist_cs.read.clock import Clock, Times, blank_from
from dist_cs.read.columns import blank, first_true, holds_words
from dist_cs.read.edge_sets import EdgeSet, Roles, roles_of, to_arcs
from dist_cs.read.edges import EdgeList
from dist_cs.read.formats.parts import Part
from dist_cs.read.ids import id_column
from dist_cs.read.names import fold
from dist_cs.read.options import Schema, Source
from dist_cs.read.outlier_times import Outline, check_times
from dist_cs.read.rounded import check_unrounded
from dist_cs.read.sources import DatabaseTable, as_source
from dist_cs.read.time_columns import read_times
from dist_cs.read.timing import Timed
from dist_cs.read.values import TypeInference
from dist_cs.read.zoning import Style
from dist_cs.store.location import Location

ADD_THE_NODES = "Add those nodes, or delete their edges, as --unknown-ids skip does."
_TYPED = re.compile(r"([^=/\\:]+)=(.+)")


def edge_sources(edges: Any) -> list[tuple[str, Source]]:
    """Return each source with its type, which is empty if none was given.

    `edges` is a source, the text TYPE=FILE, a list of those, or a dict of sources by type.
    """
    edges = as_source(edges)
    if isinstance(edges, Mapping) and edges and all(map(_is_source, edges.values())):
        return [(fold(str(name)), as_source(source)) for name, source in edges.items()]
    if isinstance(edges, list | tuple) and edges and all(map(_is_source, edges)):
        return [pair for one in edges for pair in edge_sources(one)]
    if isinstance(edges, str) and (typed := _TYPED.fullmatch(edges)) and not os.path.exists(edges):
        return [(fold(typed[1]), typed[2])]
    return [("", edges)]


def check_sources(sources: Sequence[tuple[str, Source]], schema: Schema) -> None:
    """Refuse files that cannot be added up. Among files with types, those with none would be a type with no name."""
    files = Counter((name, str(source)) for name, source in sources if isinstance(source, str | os.PathLike))
    for (_, file), count in files.items():
        if count > 1:
            raise InputError(f"--edges names {file} {count} times, so each edge would count as often. Give it once.")
    if schema.edge_type is None and len({bool(name) for name, _ in sources}) > 1:
        raise InputError(
            "Some files of --edges have a type and some have none. Leave out the types, or give each file a type, as "
            "in --edges pays=payments.csv."
        )


def _is_source(value: Any) -> bool:
    """Tell a file or a table from a column."""
    return (
        isinstance(value, str | os.PathLike | Location | Mapping | Part | DatabaseTable)
        or len(getattr(value, "columns", ())) > 0
    )


class Edges(NamedTuple):
    arcs: sparse.csr_array  # of all types together
    sets: tuple[EdgeSet, ...]  # none, if the arcs say all that there is to say
    timed: Timed | None
    roles: Roles | None = None  # if there are no sets to tell them


@dataclass
class EdgeFiles:
    lists: list[EdgeList]
    schema: Schema
    decimal: str | None = None  # the decimal mark that their numbers showed
    in_parts: bool = False  # whether these are only a part of the edges, whose times are checked together

    # These are filled as the edges are read.
    outlines: list[Outline] = field(default_factory=list)  # of the times in each file
    styles: list[tuple[str, dict[str, Style]]] = field(default_factory=list)  # of each column of dates, with its file

    @classmethod
    def read(
        cls, edges: Any, schema: Schema, ids: pa.Array | None, saved_encoding: bool, *, in_parts: bool = False
    ) -> EdgeFiles:
        """Read the files. One that is only a part of the edges may lack a column that another part has."""
        sources = edge_sources(edges)
        check_sources(sources, schema)
        lists = [EdgeList.read(source, schema, ids, saved_encoding) for _, source in sources]
        for one, (name, _) in zip(lists, sources, strict=True):
            one.type = name
        untyped = [one.raw for one in lists if not one.type and len(one.raw) and schema.edge_type is None]
        for raw in untyped[1:]:
            if set(map(fold, raw.columns)) != set(map(fold, untyped[0].columns)):
                raise InputError(
                    f"{untyped[0].name} and {raw.name} have different columns, so they are not one list of edges. "
                    "Make them agree, or give each file a type, as in --edges pays=payments.csv."
                )
        files = cls(lists, schema, next((one.decimal for one in lists if one.decimal), None), in_parts)
        named = [(schema.weight, "--weight"), *((name, "--edge-features") for name in schema.edge_features)]
        for column, flag in named:  # one type may have a column that another lacks
            if column is not None and len(files) and not in_parts and not files.have(column):
                lists[0].raw.require(column, f"Check {flag}.")
        return files

    def __len__(self) -> int:
        return sum(len(one.raw) for one in self.lists)

    @property
    def name(self) -> str:
        return " and ".join(one.raw.name for one in self.lists)

    @property
    def warnings(self) -> list[str]:
        return [message for one in self.lists for message in one.raw.warnings]

    @property
    def weighted(self) -> bool:
        return any(one.weights is not None for one in self.lists)

    def have(self, column: str) -> bool:
        return any(one.raw.find(column) for one in self.lists)

    def named_ids(self) -> list[pa.Array]:
        return [ids for one in self.lists for ids in one.named_ids()]

    def edges(self, ids: pa.Array, home: str, remedy: str, as_of: Any = None) -> Edges:
        """Find each edge's ends among the ids. This empties the raw tables."""
        schema = self.schema
        if schema.unknown_ids == "skip":
            for one in self.lists:
                one.skip_unknown(ids, home)
        if not (self.lists[0].type or schema.edge_type or schema.edge_features or schema.time):
            source, target, weights = self._plain(ids, home, remedy)
            arcs = to_arcs(len(ids), source, target, weights, schema.undirected)
            return Edges(arcs, (), None, roles_of("", source, target, len(ids)))
        sets, clock = self.sets(ids, home, remedy, as_of)
        merged = EdgeSet.merged(sets)
        if not len(merged):
            raise InputError(f"Every edge of {self.name} has the weight 0, which is no edge. Check the weights.")
        timed = None if clock is None or merged.times is None else Timed(merged.times, clock, on_edges=True)
        return Edges(merged.arcs(len(ids), schema.undirected), tuple(one for one in sets if len(one)), timed)

    def sets(self, ids: pa.Array, home: str, remedy: str, as_of: Any = None) -> tuple[list[EdgeSet], Clock | None]:
        """Return the edges of each type, and the clock of their times. This empties the raw tables."""
        schema, lists = self.schema, [one for one in self.lists if len(one.raw)]
        if not lists:
            raise InputError(f"{self.name} has no edges. Check the export that made it.")
        times, clock = self._times(lists, as_of)
        moment = None if clock is None else clock.given(as_of, "--as-of", schema)
        for one, own_times in zip(lists, times, strict=True):
            self._check_ends(one, None if own_times is None or moment is None else own_times < moment)
            if own_times is not None and clock is not None:
                blank_from(as_of, one.raw, self._only_features(one), own_times, clock, schema)
        tables = self._columns(lists)
        check_alike(self.styles)
        by_type: dict[str, list[EdgeSet]] = {}
        for one, own_times, columns in zip(lists, times, tables, strict=True):
            names, codes = _types(one, schema)
            source, target = one.located(ids, home, remedy)
            weights = np.ones(len(source), np.float32) if one.weights is None else one.weights
            everything = EdgeSet("", source, target, weights, own_times, columns)
            for code, name in enumerate(names):
                by_type.setdefault(name, []).append(everything.chosen((codes == code) & (weights > 0)))
        if len(by_type) > limits.EDGE_TYPES:
            raise too_many_types(self.name, list(by_type))
        sets = [EdgeSet.merged(by_type[name], name) for name in sorted(by_type)]
        return sets, clock

    def _plain(self, ids: pa.Array, home: str, remedy: str) -> tuple[Any, Any, NDArray[np.float32] | None]:
        """Return the sources, the targets and any weights of edges that have nothing else."""
        if len(self.lists) > 1 and len(self):
            (joined,), _ = self.sets(ids, home, remedy)
            return joined.source, joined.target, joined.weights
        self._check_ends(self.lists[0], None)
        source, target = self.lists[0].located(ids, home, remedy)
        return source, target, self.lists[0].weights

    def _check_ends(self, edges: EdgeList, counted: NDArray[np.bool_] | None) -> None:
        for name in edges.ends:
            if not self.schema.trusts(self.schema.id or "id"):
                check_unrounded(edges.raw, name, self.schema, counted)

    def _times(self, lists: list[EdgeList], as_of: Any) -> tuple[list[Times | None], Clock | None]:
        schema = self.schema
        if schema.time is None:
            return [None] * len(lists), None
        for one in lists:
            one.raw.require(schema.time, "Name the column of times with --time. Every file of edges needs it.")
        times, clocks = zip(*(read_times(one.raw, schema, as_of) for one in lists), strict=True)
        holds("dates", schema.time, [(one.raw.name, clock.dated) for one, clock in zip(lists, clocks, strict=True)])
        self.styles = [(one.raw.name, {schema.time: clock.style}) for one, clock in zip(lists, clocks, strict=True)]
        check_alike(self.styles)
        self.outlines = [Outline.of(some, clocks[0].given(as_of, "--as-of", schema)) for some in times]
        if not self.in_parts:
            check_times(list(zip(self.outlines, [one.raw.at for one in lists], strict=True)), schema, clocks[0])
        return list(times), clocks[0]

    def _only_features(self, edges: EdgeList) -> set[str]:
        """Return the columns of --edge-features that play no other part."""
        find, schema = edges.raw.find, self.schema
        others = {*edges.ends, find(schema.edge_type or "")}
        return {found for name in schema.edge_features if (found := find(name)) and found not in others}

    def _columns(self, lists: list[EdgeList]) -> list[pa.Table]:
        """Type the columns of --edge-features alike in every file. Where a file lacks one, it is all gaps."""
        schema = self.schema
        times = set(map(fold, schema.time_columns))
        wanted = {fold(name): name for name in schema.edge_features if fold(name) not in times}
        tables: list[dict[str, Any]] = [{} for _ in lists]
        for name in wanted.values():
            typed = [self._typed(one, name) for one in lists]
            words = holds("words", name, zip([one.raw.name for one in lists], map(holds_words, typed), strict=True))
            for table, column in zip(tables, typed, strict=True):
                table[name] = column.cast(pa.string() if words else pa.float64(), safe=False)
        return [pa.table(table) for table in tables]

    def _typed(self, edges: EdgeList, name: str) -> pa.ChunkedArray:
        raw = edges.raw
        if (found := raw.find(name)) is None:
            return pa.chunked_array([pa.nulls(len(raw))])
        inference = TypeInference(
            raw, filter(None, map(raw.find, self.schema.edge_features)), self.schema, self.schema.weight_decimal
        )
        column, _ = inference.feature(found)
        if found in inference.styles:
            self.styles.append((raw.name, {name: inference.styles[found]}))
        self.decimal = self.decimal or inference.found_mark
        raw.warnings += inference.warnings
        return column


def _types(edges: EdgeList, schema: Schema) -> tuple[list[str], np.ndarray]:
    """Return the types in a file, and each edge's place among them. Letter case makes no other type."""
    raw = edges.raw
    if edges.type or schema.edge_type is None:
        return [edges.type], np.zeros(len(raw), np.int8)
    name = raw.require(schema.edge_type, "Check --edge-type.")
    column = id_column(raw, name).cast(pa.string())
    if (row := first_true(blank(column))) is not None:
        raise InputError(f'{raw.at(row)}: the type in column "{name}" is blank. Give every edge a type.')
    written = column.unique()
    names, places = np.unique(
        [fold(value) for value in written[: 100 * limits.EDGE_TYPES].to_pylist()], return_inverse=True
    )
    if len(names) > limits.EDGE_TYPES or len(places) < len(written):
        raise too_many_types(raw.name, written.to_pylist())
    return names.tolist(), places[pc.index_in(column, written).to_numpy()]


def beside_timed_rows(time: str | None, nodes: str) -> InputError:
    return InputError(
        f'--time names column "{time}" of {nodes}, and timed rows cannot have --edges. Connect the rows with --link '
        "instead. If it is the edges that are timed, give them that column, and rename the one of the nodes."
    )


def too_many_types(file: str, names: list[str]) -> InputError:
    return InputError(
        f"{file} has {len(names):,} types of edge, such as {listed(names[:3])}, and the limit is {limits.EDGE_TYPES}. "
        "Merge the rare ones, or name the column with --edge-features instead."
    )
