"""Numeric columns that are compared with the usual values of a link, as sums of money are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.features.aggregates import LEAST_SPREAD
from dist_cs.features.descriptions import Derived
from dist_cs.features.kernel.code import Array
from dist_cs.read.columns import is_text
from dist_cs.read.links import Link
from dist_cs.read.names import match

_MOST = 3


def choose_amounts(graph: Graph) -> dict[str, float]:
    """Return the numeric columns with the longest tails, and the typical size of each. No label is looked at."""
    found = []
    for name, column in zip(graph.features.column_names, graph.features.columns, strict=True):
        if not is_text(column) and name not in graph.dates:
            values = _numbers(graph, name)[:: 1 + len(graph) // 100_000]
            sizes = np.abs(values[np.abs(values) > 0])
            if len(np.unique(sizes)) > 1:
                median, high = np.quantile(sizes, [0.5, 0.99], method="lower")
                found.append((np.log(median) - np.log(high), name, float(median)))
    return {name: size for _, name, size in sorted(found)[:_MOST]}


def _log_amounts(graph: Graph, name: str, size: float) -> Array:
    """Return log(1 + |value| / size) with the value's sign, in a way that cannot overflow."""
    values = _numbers(graph, name)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (np.sign(values) * np.logaddexp(0, np.log(np.abs(values)) - np.log(size))).astype(np.float32)


def against_usual(graph: Graph, links: Sequence[Link], amounts: Mapping[str, float]) -> Iterator[Derived]:
    """Compare rows that have no time with the others of each link, in each amount and each ratio of two.

    A ratio is there for unit prices: a sale is odd when its value is, given its quantity. The usual value is the
    median, which the odd rows themselves hardly move.
    """
    measures: dict[tuple[str, ...], Array] = {
        (name,): _log_amounts(graph, name, size) for name, size in amounts.items()
    }
    for one, other in combinations(amounts, 2):
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log(_numbers(graph, one)) - np.log(_numbers(graph, other))
        measures[one, other] = np.where(np.isfinite(ratios), ratios, np.nan).astype(np.float32)
    for link in links:
        for columns, values in measures.items():
            name, (low, usual, high) = " per ".join(columns), _quartiles(link.codes, values)
            excess = np.nan_to_num(values - usual)
            spreads = np.abs(excess) / (np.nan_to_num(high - low) + np.float32(LEAST_SPREAD))
            like = partial(Derived.of, link.name, family=f"{name} vs usual", links=(link.name,), columns=columns)
            size = amounts[name] if len(columns) == 1 else None
            yield like(f"{name} against the usual", excess, code=f"{name} vs usual", unit="excess", typical=size)
            yield like(
                f"{name} in spreads from the usual", spreads, code=f"{name} spreads", unit="spreads", typical=size
            )


def _quartiles(codes: Array, values: Array) -> Array:
    """Return the three quartiles of the values of the rows that share each row's code, or NaN if there are none."""
    rows = np.flatnonzero((codes >= 0) & ~np.isnan(values))
    ordered = np.append(values[rows[np.lexsort((values[rows], codes[rows]))]], np.float32("nan"))
    counts = np.bincount(codes[rows], minlength=codes.max(initial=0) + 2)  # the last is for the blanks
    places = np.cumsum(counts) - counts + np.outer([0.25, 0.5, 0.75], counts - 1)
    places[:, counts == 0] = len(rows)
    return ((ordered[np.floor(places).astype(np.intp)] + ordered[np.ceil(places).astype(np.intp)]) / 2)[:, codes]


def _numbers(graph: Graph, name: str) -> Array:
    return graph.features[match(name, graph.features.column_names)].cast(pa.float64(), safe=False).to_numpy()
