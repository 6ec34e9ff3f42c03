"""The edges' own columns and ages, summarised for each node by type and direction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.errors import InputError
from dist_cs.features.declarations import NEVER
from dist_cs.features.descriptions import Derived, span_words
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.features.links import numeric_time, time_scales
from dist_cs.gnn.network import Array
from dist_cs.read.columns import is_text
from dist_cs.read.edge_sets import EdgeSet, to_arcs
from dist_cs.read.names import match

_LARGEST = 1e100  # values are cut here, so that sums of their squares stay finite


@dataclass(frozen=True)
class EdgeColumns:
    """What a fit settled about the edges' columns."""

    numbers: list[str]
    categories: FeatureEncoder
    """A node gets the mean of each of its indicators."""
    scales: list[float]
    """Of the edges' ages. There are none if the edges have no times."""
    undirected: bool

    @classmethod
    def fit(cls, graph: Graph) -> Self:
        edges = EdgeSet.merged(graph.edge_sets)
        texts = [name for name in edges.columns.column_names if is_text(edges.columns[name])]
        numbers = [name for name in edges.columns.column_names if name not in texts]
        scales = [] if edges.times is None else time_scales(float(graph.now - edges.times.min()))
        return cls(numbers, FeatureEncoder.fit(edges.columns.select(texts)), scales, graph.undirected)

    def columns(self, graph: Graph, sets: Sequence[EdgeSet]) -> Iterator[Derived]:
        """Yield the summaries of each of these sets."""
        for edges in sets:
            numbers = {name: _numbers(edges, name) for name in self.numbers}
            shares = self.categories.transform(edges.columns).T if self.categories.names else ()
            directions = {"edges out": edges.source, "edges in": edges.target}
            repeats = 2 if self.undirected else 1
            if self.undirected:
                directions = {"edges": np.concatenate([edges.source, edges.target])}
            for (direction, nodes), met in zip(
                directions.items(), _counterparts(edges, len(graph), self.undirected), strict=True
            ):
                title = f"{edges.name} {direction}".strip()
                counts = np.bincount(nodes, minlength=len(graph))
                yield Derived.of(title, "count", counts, subject=f"number of {title}", unit="count")
                for what, summary in met.items():
                    yield _summary(title, what, summary, "counterparts", unit="count")
                for name, values in numbers.items():
                    for what, summary in _summaries(nodes, np.tile(values, repeats), len(graph)).items():
                        yield _summary(title, f"{what} {name}", summary, name, columns=(name,), unit="value")
                for name, source, values in zip(self.categories.names, self.categories.sources, shares, strict=True):
                    mean = _summaries(nodes, np.tile(values, repeats).astype(np.float64), len(graph))["mean"]
                    yield _summary(title, f"share with {name}", mean, source, columns=(source,))
                if self.scales:
                    yield from self._ages(graph, title, edges, nodes, repeats)

    def _ages(self, graph: Graph, title: str, edges: EdgeSet, nodes: Array, repeats: int) -> Iterator[Derived]:
        if edges.times is None:
            raise InputError("The model was fitted on timed edges, but these have no times. Name them with --time.")
        ages, numeric = np.tile(np.minimum(graph.now - edges.times, NEVER), repeats), numeric_time(graph)
        found = _summaries(nodes, ages, len(graph), absent=NEVER)
        for what in ("mean", "least", "greatest", "spread of"):
            yield _summary(title, f"{what} age", found[what], "age", unit="duration", dated=numeric is None)
        for index, scale in enumerate(self.scales):
            counts = np.bincount(nodes, np.exp(-np.minimum(ages / scale, 40)), len(graph))
            column = _summary(title, f"recent count {index}", counts, "age", code="recent count", unit="count")
            name = f"{title}: count in about the last {span_words(scale, numeric)}"
            yield column._replace(about=replace(column.about, name=name))


def case_columns(graph: Graph) -> Iterator[Derived]:
    """Yield which nodes are confirmed cases by now, and since when. Neighbourhood features spread these."""
    labels, times = np.full(len(graph), -1), np.zeros(len(graph))
    if graph.verdicts is not None:
        labels, times = graph.verdicts.latest(len(graph))
    ages, dated = np.where(labels == 1, graph.now - times, NEVER), numeric_time(graph) is None
    yield Derived.of("", "confirmed", (labels == 1).astype(np.float32))
    yield Derived.of(
        "", "time since confirmed", ages, family="confirmed", subject="confirmed", unit="duration", dated=dated
    )


def _summary(title: str, what: str, values: Array, family: str, **more: Any) -> Derived:
    return Derived.of(title, what, values, family=family, subject=f"{family} of {title}", **more)


def _counterparts(edges: EdgeSet, count: int, undirected: bool) -> list[dict[str, Array]]:
    """For each direction, say how a node's edges are shared among its counterparts, and how many of those answer."""
    pairs = to_arcs(count, edges.source, edges.target, None, undirected)
    found = []
    for arcs in [pairs] if undirected else [pairs, pairs.T.tocsr()]:
        different = np.diff(arcs.indptr)
        most = np.ravel(arcs.max(axis=1).toarray())
        found.append({"counterparts": different, "repeats": arcs.sum(axis=1) - different, "most with one": most})
    if not undirected:
        found[0]["counterparts both ways"] = np.diff(pairs.multiply(arcs).tocsr().indptr)
    return found


def _numbers(edges: EdgeSet, name: str) -> Array:
    found = match(name, edges.columns.column_names)
    if found is None or is_text(edges.columns[found]):
        raise InputError(f'The model reads numbers in the edges\' column "{name}", but these edges have none there.')
    return np.clip(edges.columns[found].cast(pa.float64(), safe=False).to_numpy(), -_LARGEST, _LARGEST)


def _summaries(nodes: Array, values: Array, count: int, absent: float = 0.0) -> dict[str, Array]:
    """Summarise each node's values, less the gaps. A node with none gets `absent` for the mean and the extremes."""
    given = ~np.isnan(values)
    nodes, values = nodes[given], values[given]
    sizes, total = np.bincount(nodes, minlength=count), np.bincount(nodes, values, count)
    mean = total / np.maximum(sizes, 1)
    spread = np.sqrt(np.bincount(nodes, np.square(values - mean[nodes]), count) / np.maximum(sizes, 1))
    least, greatest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, nodes, values)
    np.maximum.at(greatest, nodes, values)
    mean, least, greatest = (np.where(sizes > 0, summary, absent) for summary in (mean, least, greatest))
    return {"total": total, "mean": mean, "least": least, "greatest": greatest, "spread of": spread}
