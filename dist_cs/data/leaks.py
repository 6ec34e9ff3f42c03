"""Inputs that give the label away. A fit that has seen the answer stops, unless --trust vouches for the input."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.metrics import Ranking
from dist_cs.read.columns import is_text
from dist_cs.read.dates import DAY
from dist_cs.read.edge_sets import EdgeSet
from dist_cs.read.names import fold
from dist_cs.read.subsets import TRAIN, VALID

GIVEAWAY = 0.99  # the AUROC of one input alone
FEWEST = 5  # rows of each class; with fewer, one of many columns separates them by chance
SAMPLE = 5_000  # rows of each class
_GLANCE = 200  # rows of each class, on which most inputs can be cleared
_LUCK = 1e-4  # the chance of a perfect column among columns of noise, above which a finding is only a warning
_TELLING = 3.0  # times as often in one class as in the other
_UNIX = 1e8  # from which plain times are taken for seconds since 1970, and from a thousand times that for milliseconds
_DEVIATIONS = 4.0  # beyond which a difference between two shares is not chance

Mask = NDArray[np.bool_]
Labels = NDArray[np.int8]
Floats = NDArray[np.float64]


class Leak(NamedTuple):
    """One input that tells the label."""

    names: tuple[str, ...]  # any of which --trust may name
    finding: str
    removal: str
    certain: bool = True  # or else it may be luck, or real

    @property
    def message(self) -> str:
        return (
            f"{self.finding} If it is derived from the label, or will not be known for new rows, {self.removal}. If it "
            f"really is known before the label, give --trust {shown(self.names[0])}."
        )


def judge(leaks: Iterable[Leak], trusted: Iterable[str], *, refuse: bool = True) -> list[str]:
    """Refuse the leaks that are not trusted, and return warnings about those that are only suspected."""
    vouched = set(map(fold, trusted))
    found: dict[str, Leak] = {}
    for leak in leaks:
        if vouched.isdisjoint(map(fold, leak.names)) and not (leak.names[0] in found and found[leak.names[0]].certain):
            found[leak.names[0]] = leak
    certain = [leak for leak in found.values() if leak.certain]
    if refuse and certain:
        others = ", ".join(shown(leak.names[0]) for leak in certain[1:6])
        raise InputError(certain[0].message + (f" The same holds for {others}." if others else ""))
    return [leak.message for leak in found.values()][:5]


class Sample:
    """Some train and valid rows of each class. No test label is looked at."""

    def __init__(self, labels: NDArray[np.int8], split: NDArray[np.int8]) -> None:
        self.seen = (split == TRAIN) | (split == VALID)
        classes = [np.flatnonzero(self.seen & (labels == label)) for label in (0, 1)]
        self.seen_labels = np.where(self.seen, labels, np.int8(-1))
        self.enough = min(map(len, classes)) >= FEWEST
        self.rows, self._glance = (_thinned(classes, most) for most in (SAMPLE, _GLANCE))
        self.costly, self._labels = labels[self.rows] == 1, labels

    def beyond_luck(self, inputs: int) -> bool:
        """Say whether there are so many rows that none of so many inputs would separate the classes by chance."""
        return math.comb(min(len(self.rows), 200), min(int(self.costly.sum()), int((~self.costly).sum()), 100)) > (
            inputs / _LUCK
        )

    def ranking(self, values: NDArray[np.number] | Mask) -> float:
        """Return the AUROC of ranking by these values, either way round, or 0.5 if it is plainly no giveaway."""
        if not self.enough or _either_way(values[self._glance], self._labels[self._glance] == 1) < 0.9:
            return 0.5
        return _either_way(values[self.rows], self.costly)


def leaks_in(table: Table, split: NDArray[np.int8], times: Floats | None) -> Iterator[Leak]:
    """Yield the columns that tell the label. `times` has the moment at which each row is scored."""
    sample = Sample(table.labels, split)
    if not sample.enough:
        return
    certain = sample.beyond_luck(table.features.num_columns)
    for name, column in zip(table.features.column_names, table.features.columns, strict=True):
        removal = f"leave it out with --drop {shown(name)}"
        if (auroc := _auroc_alone(column.take(sample.rows), sample.costly)) >= GIVEAWAY:
            yield Leak((name,), f"Column {shown(name)} alone {gives_away(auroc)}.", removal, certain)
        elif times is not None and not is_text(column):
            values = column.take(sample.rows).cast(pa.float64(), safe=False).to_numpy()
            if finding := _dates_in(values, times[sample.rows], sample.costly, known=name in table.dates):
                yield Leak((name,), f"Column {shown(name)} holds dates from after their rows, and {finding}.", removal)


def leaks_in_links(graph: Graph, labels: NDArray[np.int8]) -> Iterator[Leak]:
    """Yield the links within whose values the label hardly varies, as when a shop's label is on all its payments."""
    seen = labels >= 0
    if min(np.count_nonzero(labels == label) for label in (0, 1)) < FEWEST:
        return
    for link in graph.links:
        if (auroc := _auroc_by_others(link.codes[seen], labels[seen] == 1)) >= GIVEAWAY:
            name = shown(link.name)
            finding = f"The label hardly varies within a value of {name}, so that link alone {gives_away(auroc)}."
            yield Leak((link.name,), finding, without_link(link.name))


def leaks_in_edges(graph: Graph, labels: NDArray[np.int8], until: Floats | None = None) -> Iterator[Leak]:
    """Yield the edge columns that tell the label of a source or a target. A node's edges count `until` its time."""
    if not graph.has_edges or (graph.counted and not graph.edge_sets):
        return
    edges, dated = graph.edges_at_rows(), graph.timeline is not None and graph.timeline.clock.dated
    columns = _edge_columns(graph, edges)
    for end, nodes in (("source", edges.source), ("target", edges.target)):
        words = "The edges' column", end, "edges"
        yield from leaks_in_events(columns, nodes, edges.times, labels, until, words, dated=dated)


def leaks_in_events(
    columns: dict[str, tuple[pa.ChunkedArray, str]],
    nodes: NDArray[np.int32],
    times: Floats | None,
    labels: Labels,
    until: Floats | None,
    words: tuple[str, str, str],
    *,
    dated: bool,
) -> Iterator[Leak]:
    """Yield the columns that tell the label of each event's node, which may be one past the last.

    Each column comes with the way to leave it out. The `words` are those for a column, a node and the events.
    """
    if not columns:
        return
    labels, (title, end, events) = np.append(labels, np.int8(-1)), words
    own = labels[nodes]
    if until is not None and times is not None:
        own = np.where(times < np.append(until, np.inf)[nodes], own, -1)
    classes = [np.flatnonzero(own == label) for label in (0, 1)]
    if min(len(np.unique(nodes[rows[:SAMPLE]])) for rows in classes) < FEWEST:
        return
    rows, counted = _thinned(classes, SAMPLE), np.concatenate(classes)
    for name, (column, removal) in columns.items():
        some, subject = column.take(rows), f"{title} {shown(name)}"
        auroc = max(_auroc_alone(some, own[rows] == 1), _auroc_of_marks(column, some, counted, nodes, labels))
        if auroc >= GIVEAWAY:
            finding = f"{subject} alone all but gives away the label of their {end}s (AUROC {auroc:.3f})."
            yield Leak((name,), finding, removal)
        elif times is not None and not is_text(some):
            values, known = some.cast(pa.float64()).to_numpy(), dated and _could_be_days(some, times[rows])
            if how := _dates_in(values, times[rows], own[rows] == 1, known=known):
                yield Leak((name,), f"{subject} holds dates from after their {events}, and {how}.", removal)


def _edge_columns(graph: Graph, edges: EdgeSet) -> dict[str, tuple[pa.ChunkedArray, str]]:
    """Return all that the edges say beside their ends and times, each with the way to leave it out."""
    columns = {name: (edges.columns[name], WITHOUT_EDGE_COLUMN) for name in edges.columns.column_names}
    if not graph.counted:
        weights = pa.chunked_array([edges.weights]), "leave the weights out of the edges"
        columns.setdefault(graph.schema.weight or "weight", weights)
    if graph.looks_ahead and graph.schema.edge_type:  # elsewhere the inputs that are made from the types show it
        types = np.repeat(np.arange(len(graph.edge_sets)), list(map(len, graph.edge_sets)))
        columns.setdefault(graph.schema.edge_type, (pa.chunked_array([types]), "leave out --edge-type"))
    return columns


def _auroc_of_marks(
    column: pa.ChunkedArray, some: pa.ChunkedArray, edges: NDArray[np.intp], nodes: NDArray[np.int32], labels: Labels
) -> float:
    """Return the AUROC of whether any of a node's `edges` departs from the value that `some` of them mostly have."""
    counts = pc.value_counts(some)
    usual = counts[int(counts.field("counts").to_numpy().argmax())]
    if 2 * usual["counts"].as_py() < len(some):
        return 0.5
    departs = ~pc.is_in(column.take(edges), pa.repeat(usual["values"], 1)).to_numpy()
    held, marks = np.bincount(nodes[edges]), np.bincount(nodes[edges], departs)
    costly = labels[: len(held)][held > 0] == 1
    return _either_way(marks[held > 0] > 0, costly) if min(costly.sum(), (~costly).sum()) >= 4 * FEWEST else 0.5


WITHOUT_EDGE_COLUMN = "leave it out of --edge-features"


def without_link(name: str) -> str:
    return f"leave it out of --link, and --drop {shown(name)}"


def gives_away(auroc: float) -> str:
    return f"all but gives away the label (AUROC {auroc:.3f} on the train and valid rows)"


def _thinned(classes: list[NDArray[np.intp]], most: int) -> NDArray[np.intp]:
    return np.concatenate([rows[:: max(1, math.ceil(len(rows) / most))] for rows in classes])


def _could_be_days(column: pa.ChunkedArray, times: Floats) -> bool:
    """Tell whether an edge column, which has lost its type, lies within a few years of the edges' own times."""
    return _typical(np.abs(DAY * column.cast(pa.float64()).to_numpy() - times)) < 1000 * DAY


def _typical(values: Floats) -> float:
    present = values[~np.isnan(values)]
    return float(np.median(present)) if len(present) else math.inf


def _in_seconds(times: Floats) -> Floats:
    return times / 1000 if _typical(times) > 1000 * _UNIX else times


def _dates_in(values: Floats, times: Floats, costly: Mask, *, known: bool) -> str | None:
    """Say how a column's dates tell the label, if they do. Unless they are `known` as dates, they may be numbers."""
    seconds, in_steps = _in_seconds(times), np.abs(times).max() < _UNIX
    if known:
        return None if in_steps else _from_afterwards(DAY * values, seconds, costly)
    if np.count_nonzero(filled := values > 0) < FEWEST:
        return None
    if not in_steps:
        for dates in (values, values / 1000, _from_digits(values)):
            if _typical(np.abs(dates - seconds)[filled]) < 1000 * DAY:
                return _from_afterwards(dates, seconds, costly)
    elif (values >= times)[filled].all() and np.ptp(values[filled]) and np.ptp(times[filled]):
        # Such times count steps, and only its keeping pace with them shows that a column does so too.
        near = _typical((values - times)[filled]) < np.ptp(times)
        if near and np.corrcoef(values[filled], times[filled])[0, 1] > 0.8:
            return _from_afterwards(np.where(filled, values, np.nan), times, costly)
    return None


def _from_digits(values: Floats) -> Floats:
    """Read numbers such as 20240131 as dates. Any other number becomes a placeholder."""
    whole = np.where((values > 19e6) & (values < 21e6), values, 19000101).astype(np.int64)
    months = ((whole // 10_000 - 1970) * 12 + whole // 100 % 100 - 1).astype("datetime64[M]")
    return np.where(np.isnan(values), np.nan, DAY * (months.astype("datetime64[D]").astype(float) + whole % 100 - 1))


def _from_afterwards(dates: Floats, times: Floats, costly: Mask) -> str | None:
    """Say how dates that follow their rows tell the label, if they do. A due date, which all have, does not."""
    present, after = ~np.isnan(dates), dates > times + 0.5  # days since 1970 hold no exact seconds
    # A placeholder such as 1900-01-01 or 9999-12-31 stands for a blank.
    real = present & (np.abs(dates - times) < 20 * 365 * DAY)
    mostly = 2 * np.count_nonzero(after & real) > np.count_nonzero(real)
    # A date such as that of the last update follows only the rows to which something happened.
    for filled in (present, real) if mostly else (after & real,):
        if _tells(filled, costly) or (mostly and _tells(~filled, costly)):
            shares = filled[costly].mean(), filled[~costly].mean()
            return f"they tell the label: {shares[0]:.0%} of the costly have one, and {shares[1]:.0%} of the others"
    if mostly and (auroc := _either_way(dates - times, costly)) >= GIVEAWAY:
        return f"the wait until that date {gives_away(auroc)}"
    return None


def _tells(marked: Mask, costly: Mask) -> bool:
    """Say whether a mark is several times as common in one class as in the other, and not by chance."""
    low, high = sorted([marked[costly].mean(), marked[~costly].mean()])
    noise = math.sqrt(marked.mean() * (1 - marked.mean()) * (1 / costly.sum() + 1 / (~costly).sum()))
    return bool(high > _TELLING * low and high - low > max(_DEVIATIONS * noise, 0.05))


def _auroc_by_others(codes: NDArray[np.int32], costly: Mask) -> float:
    """Return the AUROC of the costly share among the other rows that hold a row's value."""
    groups = codes + 1
    others, hits = np.bincount(groups)[groups] - 1, np.bincount(groups, costly)[groups] - costly
    shares = np.where((codes >= 0) & (others > 0), hits / np.maximum(others, 1), costly.mean())
    rows = _thinned([np.flatnonzero(~costly), np.flatnonzero(costly)], SAMPLE)
    return _auroc(shares[rows], costly[rows])


def _auroc_alone(column: pa.ChunkedArray, costly: Mask) -> float:
    """Return the best of ranking by the value, either way and with gaps at either end, and of looking it up."""
    groups = pc.index_in(column, column.unique()).to_numpy()
    # A value that is seen only once or twice proves nothing. All such values together may, as case numbers do.
    groups = np.unique(np.where(np.bincount(groups)[groups] < FEWEST, -1, groups), return_inverse=True)[1]
    best = 0.5
    if groups.max() < max(2, min(costly.sum(), (~costly).sum())):  # with more values, a look-up fits by chance
        sizes, hits = np.bincount(groups)[groups], np.bincount(groups, costly)[groups]
        best = _auroc(np.where(sizes >= FEWEST, hits / sizes, costly.mean()), costly)
    if is_text(column):  # a note that differs in every row tells the label by being there
        return max(best, _either_way(column.is_valid().to_numpy(), costly))
    return max(best, _either_way(column.cast(pa.float64(), safe=False).to_numpy(), costly))


def _either_way(values: NDArray[np.number] | Mask, costly: Mask) -> float:
    gaps = np.isnan(values)
    aurocs = [_auroc(np.where(gaps, end, values), costly) for end in ((-np.inf, np.inf) if gaps.any() else (0.0,))]
    return max(max(aurocs), 1 - min(aurocs))


def _auroc(scores: Floats, costly: Mask) -> float:
    return float(Ranking.of(scores, costly).auroc)
