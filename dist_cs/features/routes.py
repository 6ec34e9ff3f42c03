"""What related tables could tell of the rows: parents' columns, and summaries of children, within two keys."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.graph import Graph
from dist_cs.features.declarations import OWN, ROWS, Feature, Path
from dist_cs.features.descriptions import noun
from dist_cs.features.encoding import folded
from dist_cs.read.columns import is_text
from dist_cs.read.database import Database
from dist_cs.read.dates import DAY

_CATEGORIES = 8  # of a child's column, the commonest
_PARENT_CATEGORIES = 16
_CODES = 3  # the commonest values of whole numbers, which may be codes
_LARGEST_CODE = 100_000  # up to which a whole number is spelt alike in every type
_COMMON = 0.1  # the share of the rows that such a value must have
_SPANS = (60, 600, 3_600, 6 * 3_600, DAY, 7 * DAY, 30 * DAY, 91 * DAY, 365 * DAY, 5 * 365 * DAY)
_SHORTEST, _LONGEST = 1e-4, 0.3  # time scales, as shares of the time that a table spans
_SCALES = 4  # of the summaries other than counts


class Route(NamedTuple):
    """The way from a table's row to a key."""

    path: Path
    kind: str


class ColumnFacts(NamedTuple):
    name: str
    number: bool
    date: bool
    gaps: bool
    categories: list[str]
    """The commonest first."""


def candidates(graph: Graph, labels: bool) -> list[Feature]:
    """Declare all that a graph's related tables could tell, by the shortest ways first. No label is looked at."""
    assert graph.database is not None
    return sorted(_Declaring(graph, graph.database, labels).features(), key=_keys_crossed)


def _keys_crossed(feature: Feature) -> int:
    return sum(link != OWN for link in (*feature.keys[0], *feature.held[0], feature.via))


@dataclass
class _Declaring:
    graph: Graph
    database: Database
    labels: bool

    def features(self) -> Iterator[Feature]:
        for own in self._routes(ROWS):
            if own.kind in self._parents and own.path != (OWN,):
                yield from self._of_parent(own)
            for table in self._children:
                ways = [way for way in self._routes(table) if way.kind == own.kind]
                for way in ways:
                    if own.path != (OWN,) or table != ROWS:
                        base = Feature(
                            "rows", (own.path,), (way.path,), table, title=self._title(own, table, way, ways)
                        )
                        yield from self._of_rows(base) if table == ROWS else self._of_children(base)

    @cached_property
    def _links(self) -> dict[str, dict[str, str]]:
        return self.database.links

    @cached_property
    def _parents(self) -> list[str]:
        """Rows that have no time are none, since it is not known which of them there were at an earlier moment.

        Nor are those of a prepared graph, which are spread over its workers.
        """
        rows_too = self.graph.timed and not self.graph.unheld
        return [name for name, links in self._links.items() if OWN in links and (name != ROWS or rows_too)]

    @cached_property
    def _children(self) -> list[str]:
        """Where time counts, a table that has none would show its later rows, unless it has no such rows."""
        always = not self.graph.task.by_time
        tables = self.database.tables.items()
        named = [name for name, table in tables if always or table.times is not None or table.schema.timeless]
        return [ROWS, *named] if self.graph.timed else named

    def _routes(self, table: str) -> Iterator[Route]:
        for link, kind in self._links[table].items():
            if link != OWN or table == ROWS:
                yield Route((link,), kind)
            if link != OWN and self._reaches(table, kind):
                yield from (Route((link, one), other) for one, other in self._links[kind].items() if one != OWN)

    def _reaches(self, table: str, parent: str) -> bool:
        """Say whether a table's rows can have that parent, which one that was always there cannot if it came later."""
        if parent not in self._parents:
            return False
        return not self.graph.task.by_time or self._is_timed(table) or not self._is_timed(parent)

    def _is_timed(self, table: str) -> bool:
        return table == ROWS or self.database.tables[table].times is not None

    def _title(self, own: Route, table: str, way: Route, ways: Sequence[Route]) -> str:
        """Name a summary's rows, such as "post's owner's comments", with their link if the table has several such."""
        if table == ROWS and len(own.path) == len(way.path) == 1 and OWN not in (*own.path, *way.path):
            return ""  # a link's own history has its name already
        steps = [table, *(self._links[table][link] for link in way.path[:-1])]
        names = [*self._nouns(own.path), *(name or "rows" for name in reversed(steps))]
        if way.path == (OWN,):
            return _owned(names[:-1])
        alike = [one.path for one in ways if one.path != (OWN,) and len(one.path) == len(way.path)]
        alike = [path for path in alike if len(path) == 1 or self._links[table][path[0]] == steps[1]]
        roles = [noun(link) for place, link in enumerate(way.path) if len({path[place] for path in alike}) > 1]
        return _owned(names) + (f" by {_owned(roles)}" if roles else "")

    def _nouns(self, path: Path) -> list[str]:
        return [noun(link) for link in path if link != OWN]

    def _of_parent(self, own: Route) -> Iterator[Feature]:
        base = Feature("parent", (own.path,), ((OWN,),), own.kind, title=_owned(self._nouns(own.path)))
        dated = self.graph.timeline is not None and self.graph.timeline.clock.dated and self.graph.now < np.inf
        for column in self._columns[own.kind]:
            if column.number or column.date:
                yield replace(base, aggregate="parent_age" if column.date and dated else "parent", column=column.name)
            else:
                yield from (replace(base, column=column.name, category=value) for value in column.categories)
                if column.gaps:
                    yield replace(base, aggregate="parent_lacks", column=column.name)
        if own.kind != ROWS and (time := self.database.tables[own.kind].schema.schema.time) is not None:
            yield replace(base, aggregate="parent_since", column=time)

    def _of_rows(self, base: Feature) -> Iterator[Feature]:
        """Yield the history of the rows themselves, by the keys of their parents too."""
        every = [None, *self._scales[ROWS]] if base.held != ((OWN,),) else [None]
        for aggregate in ("rows", *["known_costly", "known_costly_share"] * self.labels):
            yield from (replace(base, aggregate=aggregate, scale=scale) for scale in every)
        for aggregate in (
            "time_since_last",
            "time_since_first",
            *["time_since_innocent", "time_since_costly"] * self.labels,
        ):
            yield replace(base, aggregate=aggregate)

    def _of_children(self, base: Feature) -> Iterator[Feature]:
        table, (way,) = base.table, base.held
        scales, timed = self._scales[table], self._is_timed(table)
        some = [None, *_spread(scales, _SCALES)]
        yield from (replace(base, scale=scale) for scale in (None, *scales))
        if timed:
            yield from (replace(base, aggregate=aggregate) for aggregate in ("time_since_last", "time_since_first"))
        for column in self._columns[table]:
            yield from _summaries(replace(base, column=column.name), column, some, timed)
        for link, kind in self._links[table].items() if len(way) == 1 else ():
            if link in (OWN, *way):
                continue
            yield replace(base, aggregate="different", column=link)
            yield from (replace(base, aggregate="new", column=link, scale=scale) for scale in some[1::2])
            for column in self._columns[kind] if self._reaches(table, kind) else ():
                met = replace(base, aggregate="mean", column=column.name, via=link)
                if column.number or column.date:
                    yield from (replace(met, scale=scale) for scale in some[:3:2])
                else:
                    yield from (replace(met, category=value) for value in column.categories[:_CATEGORIES])

    @cached_property
    def _columns(self) -> dict[str, list[ColumnFacts]]:
        found = {ROWS: _facts(self.graph.features, self.graph.dates)} if ROWS in self._parents else {}
        for name, table in self.database.tables.items():
            names = [column for column in table.schema.is_text if column in table.columns.column_names]
            found[name] = _facts(table.columns.select(names), table.schema.schema.dates)
        return found

    @cached_property
    def _scales(self) -> Mapping[str, list[float]]:
        times = {name: table.times for name, table in self.database.tables.items()}
        times[ROWS] = self.graph.times if self.graph.timed else None
        dated = self.graph.timeline is not None and self.graph.timeline.clock.dated
        return {name: [] if own is None else _time_scales(own, dated) for name, own in times.items()}


def _summaries(base: Feature, column: ColumnFacts, scales: Sequence[float | None], timed: bool) -> Iterator[Feature]:
    def at(scales: Sequence[float | None], aggregate: str, category: str | None = None) -> Iterator[Feature]:
        return (replace(base, aggregate=aggregate, scale=scale, category=category) for scale in scales)

    if column.number:
        yield from at(scales, "mean")
        yield from at(scales[::2], "total")
        yield from (replace(base, aggregate=aggregate) for aggregate in ("least", "most", *["last"] * timed))
    if column.gaps:
        yield from at(scales, "gaps")
    for value in column.categories[:_CATEGORIES]:
        yield from at(scales, "mean", value)
        yield from at(scales[::2], "total", value)


def _facts(columns: pa.Table, dates: Sequence[str]) -> list[ColumnFacts]:
    """Describe the columns that vary. Nothing here depends on the order of the rows."""
    found = []
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        given = column.drop_null() if is_text(column) else column.filter(pc.invert(column.is_null(nan_is_null=True)))
        gaps, text, date = 0 < len(given) < len(column), is_text(column), name in dates
        categories: list[str] = []
        if text:
            categories = _commonest(given, _PARENT_CATEGORIES, 2)
        elif not date and len(given) and not np.any(given.to_numpy() % 1) and pc.count_distinct(given).as_py() > 2:
            small = np.abs(given.to_numpy()).max() < _LARGEST_CODE
            categories = _commonest(given, _CODES, _COMMON * len(given)) if small else []
        varies = not text and len(given) > 0 and pc.min(given) != pc.max(given)
        found.append(ColumnFacts(name, varies and not date, varies and date, gaps, categories))
    return found


def _commonest(values: pa.ChunkedArray, most: int, least: float) -> list[str]:
    """Return the commonest of the values that so many rows have, spelt as categories are compared."""
    counts = pc.value_counts(values)
    if not is_text(values):
        counts = counts.filter(pc.greater_equal(counts.field("counts"), least))
    spelt = pa.table(
        {"value": folded(pa.chunked_array([counts.field("values").cast(pa.string())])), "rows": counts.field("counts")}
    )
    sizes = spelt.group_by("value").aggregate([("rows", "sum")])
    common = sizes.filter((pc.field("rows_sum") >= least) & (pc.field("rows_sum") < len(values)))
    return common.sort_by([("rows_sum", "descending"), ("value", "ascending")])["value"][:most].to_pylist()


def _time_scales(times: np.ndarray, dated: bool) -> list[float]:
    """Return time scales for these events, longest first: from a part of their span down to the steps between them."""
    different = np.unique(times)
    if len(different) < 2:
        return []
    span = float(different[-1] - different[len(different) // 100])  # a few placeholders must not stretch it
    shortest = max(span * _SHORTEST, float(np.median(np.diff(different))) / 2)
    ladder = _SPANS if dated else [float(f"{span * _LONGEST / 4**step:.1g}") for step in range(6, 0, -1)]
    return [float(one) for one in reversed(ladder) if shortest <= one <= span * _LONGEST] or [span]


def _spread(scales: Sequence[float], count: int) -> list[float]:
    places = np.linspace(0, len(scales) - 1, min(count, len(scales)))
    return [scales[place] for place in np.rint(places).astype(int)]


def _owned(names: Sequence[str]) -> str:
    return re.sub(r"s's ", "s' ", "'s ".join(names))
