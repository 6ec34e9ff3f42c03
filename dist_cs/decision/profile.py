"""What a population of rows looks like, and whether other rows are markedly unlike it.

Probabilities and test figures hold only for rows like those that were labelled. Columns are compared one at a
time, so a change that shows only in their combinations goes unnoticed.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.graph import Graph
from dist_cs.data.related_spans import TableSpan
from dist_cs.data.spans import Span
from dist_cs.data.table import Table
from dist_cs.decision.weighting import evenly
from dist_cs.errors import InputError
from dist_cs.read.columns import is_text
from dist_cs.read.edge_sets import EdgeSet

SAMPLE = 4_000  # rows that are looked at
LARGE_SHIFT = 0.25  # the share of rows that must have moved, over and above what chance could explain
CHANCE = 0.01  # of sampling noise passing its allowance in any column
_DECILES = np.arange(1, 10) / 10
_COMMONEST = 9
_GROUPS = ("features", "degrees", "edge_columns")
_NAMED = 5  # columns that a warning lists


@dataclass(frozen=True)
class _Column:
    """The share of rows that are blank, and below and up to each knot (numbers) or at each and at none (text)."""

    knots: list[Any]
    shares: list[float]
    text: bool

    @classmethod
    def of(cls, values: pa.ChunkedArray) -> "_Column":
        text = is_text(values)
        if text:
            counts = pa.Table.from_struct_array(pc.value_counts(pc.utf8_lower(values).drop_null()))
            common = counts.filter(pc.field("counts") > 1).sort_by([("counts", "descending"), ("values", "ascending")])
            knots = common["values"][:_COMMONEST].to_pylist()
        else:
            numbers = _numbers(values)
            numbers = numbers[np.isfinite(numbers)]
            knots = np.quantile(numbers, _DECILES, method="lower").tolist() if len(numbers) else []
        return cls(knots, _shares(values, knots, text).tolist(), text)

    def distance(self, values: pa.ChunkedArray) -> float:
        """For numbers, the Kolmogorov-Smirnov distance at the knots."""
        if is_text(values) != self.text and values.null_count < len(values):
            return 0.0  # the encoder converts such a column or refuses it
        return float(np.abs(_shares(values, self.knots, self.text) - self.shares).max())


@dataclass(frozen=True)
class _Weights:
    """The weights of a sample of a graph's arcs."""

    arcs: int
    column: _Column
    given: bool  # whether the edges came with weights, other than all ones

    @classmethod
    def of(cls, table: Table) -> "_Weights | None":
        if not (isinstance(table, Graph) and len(table.weights)):
            return None
        sample = _sampled_weights(table)
        return cls(len(sample), _Column.of(sample), _is_weighted(table))

    def warnings(self, graph: Graph) -> list[str]:
        if self.given and not _is_weighted(graph):
            raise InputError(
                "The model was fitted with edge weights, but these edges have none. Add the column of weights, or name "
                "it with --weight."
            )
        if _is_weighted(graph) and not self.given and not np.isin(graph.weights, (1, 2)).all():  # or both ways
            raise InputError(
                "The model was fitted without edge weights, but these edges have some. Leave out the column of "
                "weights, or fit again with them."
            )
        sample = _sampled_weights(graph)
        if self.column.distance(sample) > LARGE_SHIFT + _noise(1, len(sample), self.arcs):
            return [_drifted("edges", "their weights")]
        return []


@dataclass(frozen=True)
class Profile:
    rows: int = 0
    features: dict[str, _Column] = field(default_factory=dict)
    degrees: dict[str, _Column] = field(default_factory=dict)
    weights: _Weights | None = None
    edge_columns: dict[str, _Column] = field(default_factory=dict)
    span: Span | None = None  # of the times of the rows or the edges
    costly_share: float | None = None  # of the rows that had a label
    twins: dict[str, int] = field(default_factory=dict)  # link values that were spelt in two ways, by kind
    tables: dict[str, TableSpan] = field(default_factory=dict)  # of the related tables that have times

    @classmethod
    def of(cls, table: Table, rows: np.ndarray | None = None) -> "Profile":
        count, *groups = _sample(table, rows)
        features, degrees = ({name: _Column.of(values) for name, values in group.items()} for group in groups)
        if rows is not None:
            return cls(count, features, degrees)
        edge_columns = {name: _Column.of(values) for name, values in _edge_sample(table, -np.inf).items()}
        return cls(count, features, degrees, _Weights.of(table), edge_columns)

    def unlike_edges(self, table: Table) -> list[str]:
        """The edge columns that differ markedly, among the edges that are later than the fit's if there are any."""
        sample = _edge_sample(table, self.span.last if self.span else -np.inf)
        return [
            f'"{name}"'
            for name, column in self.edge_columns.items()
            if name in sample
            and column.distance(sample[name]) > LARGE_SHIFT + _noise(len(sample), len(sample[name]), self.rows)
        ]

    def unlike(self, table: Table, rows: np.ndarray | None = None) -> list[str]:
        """The columns and degrees in which these rows differ markedly, named for a message, the worst first."""
        count, features, degrees = _sample(table, rows)
        distances = {
            f'"{name}"': column.distance(features[name]) for name, column in self.features.items() if name in features
        }
        distances |= {name: column.distance(degrees[name]) for name, column in self.degrees.items() if name in degrees}
        if not (distances and count):
            return []
        noise = _noise(len(distances), count, self.rows)
        return sorted(
            (name for name in distances if distances[name] > LARGE_SHIFT + noise), key=lambda n: -distances[n]
        )

    def drift(self, features: pa.Table) -> dict[str, tuple[float, bool]]:
        """Return the share of some rows that have moved in each column, and whether that is marked."""
        sample = features.take(np.arange(0, len(features), 1 + len(features) // SAMPLE))
        found = {name: one.distance(sample[name]) for name, one in self.features.items() if name in sample.column_names}
        bound = LARGE_SHIFT + _noise(len(found), len(sample), self.rows) if found else 0.0
        return {name: (distance, distance > bound) for name, distance in found.items()}

    def typical(self, name: str) -> Any:
        """A feature's median or commonest value; None if it has neither."""
        column = self.features[name]
        return column.knots[0 if column.text else len(column.knots) // 2] if column.knots else None


def sample_warnings(table: Table) -> list[str]:
    """Whether the labelled rows are a poor guide to the rest."""
    labelled = table.labels >= 0
    if labelled.all() or not labelled.any():
        return []
    names = Profile.of(table, np.flatnonzero(~labelled)).unlike(table, np.flatnonzero(labelled))
    if not names:
        return []
    return [
        f"The labelled rows differ markedly from the unlabelled ones in {_listed(names)}, so the probabilities and the "
        "test figures may not hold for the rest. Label some rows picked at random. If the sample is only richer in "
        "the costly class, --base-rate corrects for that."
    ]


def drift_warnings(profile: Profile, table: Table, scored: np.ndarray | None = None) -> list[str]:
    """Whether the `scored` rows, or the edges, are far from those that the model was fitted on."""
    messages = []
    if names := profile.unlike(table, scored):
        messages.append(_drifted("rows", _listed(names)))
    if names := profile.unlike_edges(table):
        messages.append(_drifted("edges", _listed(names)))
    return messages


def _drifted(things: str, respect: str) -> str:
    return (
        f"These {things} differ markedly from those of the fit in {respect}, so the probabilities may be wrong. "
        "Check that they were exported the same way, in the same units; if the data has changed, fit again."
    )


def _noise(columns: int, count: int, other_count: int) -> float:
    """Return the distance between two samples that chance could explain in any of so many columns."""
    return float(np.sqrt(np.log(2 * columns / CHANCE) / 2 * (1 / count + 1 / other_count)))


def _is_weighted(graph: Graph) -> bool:
    return not graph.counted and bool((graph.weights != 1).any())


def _sampled_weights(graph: Graph) -> pa.ChunkedArray:
    weights = graph.weights
    if len(weights) > SAMPLE:
        weights = weights[np.random.default_rng(0).integers(len(weights), size=SAMPLE)]
    return pa.chunked_array([weights])


def _edge_sample(table: Table, after: float) -> dict[str, pa.ChunkedArray]:
    """Return the columns of some edges, which are from after a moment if any are."""
    if not isinstance(table, Graph) or not table.edge_sets or not table.edge_sets[0].columns.num_columns:
        return {}
    edges = EdgeSet.merged(table.edge_sets)
    later = np.ones(len(edges), bool) if edges.times is None else edges.times > after
    rows = np.flatnonzero(later) if later.any() else np.arange(len(edges))
    sample = edges.columns.take(rows[:: 1 + len(rows) // SAMPLE])
    return dict(zip(sample.column_names, sample.columns, strict=True))


def _sample(table: Table, rows: np.ndarray | None) -> tuple[int, dict[str, Any], dict[str, Any]]:
    rows = np.arange(len(table)) if rows is None else rows
    rows = rows[evenly(table.weights_of(rows), len(rows))]
    if len(rows) > SAMPLE:
        rows = np.sort(np.random.default_rng(0).choice(rows, SAMPLE, replace=False))
    features = {name: table.features[name].take(rows) for name in table.features.column_names}
    degrees = table.degrees() if isinstance(table, Graph) else {}
    return len(rows), features, {name: pa.chunked_array([values[rows]]) for name, values in degrees.items()}


def _shares(values: pa.ChunkedArray, knots: list[Any], text: bool) -> np.ndarray:
    if text:
        found = pc.index_in(pc.utf8_lower(values.cast(pa.string())).drop_null(), pa.array(knots, pa.string()))
        present = len(found)
        counts = np.bincount(found.fill_null(len(knots)).to_numpy(), minlength=len(knots) + 1)
    else:
        numbers = _numbers(values)
        numbers = np.sort(numbers[~np.isnan(numbers)])
        present = len(numbers)
        counts = np.concatenate([np.searchsorted(numbers, knots, "left"), np.searchsorted(numbers, knots, "right")])
    return np.append(counts, len(values) - present) / max(len(values), 1)


def _numbers(values: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy())


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
