"""The earlier rows that share each link of a timed row, with what was known of them then and what is known now."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dist_cs.cases.graph_view import GraphView, Nodes

MOST_ROWS = 150  # of one value, of which up to a fifth are older known cases

Verdicts = Callable[[Nodes], tuple[NDArray[np.int8], NDArray[np.float64]]]
"""Gives some rows' latest labels, or -1, and when each became known, or NaN."""


class Event(NamedTuple):
    id: str
    time: float
    cells: dict[str, Any]
    """Its feature columns."""
    links: dict[str, str]
    """The values that it holds."""
    then: int
    """Its label as that was known at the time of the explained row, or -1."""
    latest: int
    known_at: float
    """When the latest label became known, or NaN if nothing says so."""


@dataclass(frozen=True)
class LinkHistory:
    link: str
    value: str
    events: list[Event]
    """The latest of the earlier rows and some older known cases, newest first."""
    earlier: int
    costly_then: int
    costly_since: int
    """Of the earlier rows, those that were not known as cases then, and are now."""
    later: int
    later_costly: int


def histories(view: GraphView, row: int, verdicts: Verdicts) -> Iterator[LinkHistory]:
    """Yield a history for each link that the row holds. Where links share their values, it has every role."""
    alone = np.array([row])
    moment, arcs = float(view.facts(alone).time[0]), view.arcs(alone)
    for value, link in zip(arcs.target.tolist(), arcs.edge_type.tolist(), strict=True):
        if value < view.rows:
            continue
        others = np.setdiff1d(view.arcs(np.array([value])).source, alone)
        facts, now = view.facts(others, moment), view.facts(others).label == 1
        earlier, later, then = facts.time < moment, facts.time > moment, facts.label == 1
        order = np.flatnonzero(earlier)[np.argsort(-facts.time[earlier], kind="stable")]
        latest, older = np.split(order, [MOST_ROWS - MOST_ROWS // 5])
        shown = events(view, others[np.append(latest, older[(then | now)[older]][: MOST_ROWS // 5])], moment, verdicts)
        # A label that is not yet due at the data's end is in no fact.
        undue = sum(one.latest == 1 and one.then != 1 for one in shown[: len(latest)])
        since = undue + np.count_nonzero((now & ~then)[older])
        counts = map(int, (earlier.sum(), then[earlier].sum(), since, later.sum(), now[later].sum()))
        yield LinkHistory(view.edge_types[link].name, view.names(np.array([value]))[0], shown, *counts)


def events(view: GraphView, rows: Nodes, moment: float, verdicts: Verdicts) -> list[Event]:
    if not len(rows):
        return []
    facts, arcs, features = view.facts(rows, moment), view.arcs(rows), view.features(rows)
    held = arcs.chosen(arcs.target >= view.rows)
    links: dict[int, dict[str, str]] = {row: {} for row in rows.tolist()}
    for row, name, link in zip(held.source.tolist(), view.names(held.target), held.edge_type, strict=True):
        links[row][view.edge_types[link].name] = name
    cells = features.to_pylist() if features.num_columns else [{}] * len(rows)
    labels = (values.tolist() for values in (facts.label, *verdicts(rows)))
    return list(map(Event, view.names(rows), facts.time.tolist(), cells, links.values(), *labels))
