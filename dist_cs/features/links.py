"""The features of history that a fit gives to timed rows with links, and their values in a graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from dist_cs.data.graph import Graph
from dist_cs.features.aggregates import describe
from dist_cs.features.amounts import choose_amounts
from dist_cs.features.declarations import ROWS, Feature, History
from dist_cs.features.descriptions import Derived
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import Events, HistoryPlan
from dist_cs.features.related import related_events
from dist_cs.features.replay import replay
from dist_cs.read.links import Link

_SCALES = (1e-1, 1e-2, 1e-3)  # as shares of the time that the data of a fit spans
_LATELY = 1  # the time scale at which a value's recent counterparts are described


def time_scales(span: float) -> list[float]:
    """Return the times in which an event fades to 1/e of its weight, longest first."""
    return [(span or 1.0) * share for share in _SCALES]


def fit_history(graph: Graph, labels: bool) -> History:
    """Declare each link's features, and then each pair's. No label is looked at."""
    scales, kinds = time_scales(float(np.ptp(graph.times))), {link.name: link.kind for link in graph.links}
    labels = labels and graph.verdicts is not None
    features = link_features(kinds, scales, choose_amounts(graph), labels)
    return History(named(list(features), numeric_time(graph)), {ROWS: kinds}, scales, labels)


def named(features: Sequence[Feature], numeric_time: str | None) -> dict[str, Feature]:
    """Return features under their readable names. Where the user's names make two of those alike, one gets a number."""
    found: dict[str, Feature] = {}
    for feature in features:
        name = describe(feature, numeric_time).name
        found[f"{name} ({len(found)})" if name in found else name] = feature
    return found


def numeric_time(graph: Graph) -> str | None:
    """Return the name of the column of times, if it holds plain numbers."""
    return None if graph.timeline is None or graph.timeline.clock.dated else graph.time_name


def replay_graph(
    history: History,
    graph: Graph,
    links: Sequence[Link],
    supplied: Mapping[str, Feature] | None = None,
    asked: Array | None = None,
) -> dict[str, Array]:
    """Return a graph's history. The links have the model's names.

    `HistoryPlan` explains `supplied`, and `replay` explains `asked`.
    """
    plan = HistoryPlan(history, supplied)
    if len(history.links) > 1:
        rows, tables = related_events(plan, graph)
    else:
        rows, tables = Events(graph.times, {link.name: link.codes for link in links}, graph.features), {}
    return replay(plan, rows, graph.verdicts, tables, asked)


def described(history: History, columns: Mapping[str, Array], graph: Graph) -> Iterator[Derived]:
    return (Derived(key, describe(one, numeric_time(graph)), columns[key]) for key, one in history.features.items())


class FitHistory:
    """The history of all the rows of a fit, which is computed once, since later rows change nothing of earlier ones.

    `past` are the rows that the fit learns from, which it puts in their `order`.
    """

    def __init__(self, graph: Graph, past: Graph) -> None:
        earlier = graph.exists(past.now)
        self._graph, self._count = graph, len(past)
        self._order = np.append(np.flatnonzero(earlier)[past.order], np.flatnonzero(~earlier))
        self._columns: dict[str, Array] = {}

    def of_past(self, history: History) -> dict[str, Array]:
        graph = self._graph if self._in_order else self._graph.reordered(self._order)
        self._columns = replay_graph(history, graph, graph.links)
        return {key: column[: self._count] for key, column in self._columns.items()}

    def of_all(self, history: History) -> dict[str, Array]:
        """Hand over some of the same features, for the rows as they were given. This can be done only once."""
        columns, self._columns = {key: self._columns[key] for key in history.features}, {}
        if not self._in_order:
            places = np.argsort(self._order)
            for key in columns:
                columns[key] = columns[key][places]
        return columns

    @property
    def _in_order(self) -> bool:
        return bool((np.diff(self._order) > 0).all())


def link_features(
    kinds: Mapping[str, str], scales: Sequence[float], amounts: Mapping[str, float], labels: bool
) -> Iterator[Feature]:
    """`kinds` has the kind of each link, and `amounts` the typical size of each column that is compared."""
    every = [None, *scales]

    def at(scales: Sequence[float | None], base: Feature, aggregate: str, **more: Any) -> Iterator[Feature]:
        return (replace(base, aggregate=aggregate, scale=scale, **more) for scale in scales)

    def once(base: Feature, *aggregates: str) -> Iterator[Feature]:
        return (replace(base, aggregate=aggregate) for aggregate in aggregates)

    def known(base: Feature) -> Iterator[Feature]:
        for aggregate in ("known_costly", "known_costly_share") if labels else ():
            yield from at(every, base, aggregate)

    for link, role in ((link, role) for link in kinds for role in kinds if kinds[link] == kinds[role]):
        own, others = Feature.of_link("rows", link, role), [other for other in kinds if other != role]
        yield from at(every, own, "rows")
        yield from once(own, "time_since_last", "time_since_first")
        for other in others:
            yield replace(own, aggregate="different", column=other)
            yield from at(scales, own, "share_of_new", column=other)
        for name, size in amounts.items():
            amount = replace(own, column=name, typical=size)
            yield from once(amount, "usual", "spread", "in_spreads")
            yield from at(every, amount, "against_usual")
        if labels:
            yield from known(own)
            yield from once(own, "time_since_innocent", "time_since_costly")
        if link != role:
            yield from once(own, "fewer_rows")
            yield from at(every, own, "balance")
        for other in others:
            met, lately = replace(own, column=other), [None, scales[_LATELY]]
            yield from at(lately, met, "counterpart_rows")
            for aggregate in ("counterpart_age", "counterpart_pause"):
                yield from at(lately, met, aggregate, typical=scales[-1])
            for aggregate in ("counterpart_answered", "counterpart_rows_in_role") * (kinds[other] == kinds[role]):
                yield from at(lately, met, aggregate)
    for one, other in combinations(kinds, 2):
        keys = (one,), (other,)
        for held in [keys, keys[::-1]] if kinds[one] == kinds[other] else [keys]:
            pair = Feature("rows", keys, held)
            yield from at(every, pair, "rows")
            yield from once(pair, "time_since_last")
            yield from known(pair)
