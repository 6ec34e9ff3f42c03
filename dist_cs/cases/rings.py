"""Choose the few nodes and arcs that show why some rows belong together."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dist_cs.cases.graph_view import EdgeType, Facts, GraphView, Nodes
from dist_cs.cases.grouping import HUB, POPULAR

MOST_MEMBERS = 14
MOST_NODES = 22
MOST_ARCS = 60
_BYSTANDERS = 6  # nodes that touch one member and have nothing against them
_LOOKED_THROUGH = 8  # values of links whose other rows may be drawn
_THROUGH_HUBS = 3  # rows that are joined to the members only through a hub or a popular value

Role = Literal["member", "queued", "costly", "cleared", "other", "value"]


class RingNode(NamedTuple):
    name: str
    role: Role
    degree: int
    """Of a value among timed rows, it counts none that came after the members."""


@dataclass(frozen=True)
class Ring:
    nodes: list[RingNode]
    """The members come first."""
    arcs: list[tuple[int, int, EdgeType]]
    """Each goes from one place in `nodes` to another."""
    arcs_left_out: int
    class_words: tuple[str, str]
    timed: bool
    """If so, it shows what was known at the time of the latest member."""


def ring_of(view: GraphView, members: Nodes, queued: Nodes, wanted: Collection[int] = ()) -> Ring:
    """Return the first members with their surroundings. The `wanted` neighbours are chosen before any others."""
    everyone, members = set(members.tolist()), members[:MOST_MEMBERS]
    moment = float(np.nan_to_num(view.facts(members).time.max(), nan=np.inf))
    others = _telling_neighbours(view, members, queued, wanted, moment)
    nodes = np.append(members, others[: MOST_NODES - len(members)])
    arcs = view.arcs(nodes[nodes < view.rows])
    arcs = arcs.chosen(np.isin(arcs.source, nodes) & np.isin(arcs.target, nodes))
    place = {node: at for at, node in enumerate(nodes.tolist())}
    every = [
        (place[source], place[target], view.edge_types[edge_type])
        for source, target, edge_type in zip(*arcs, strict=True)
    ]
    facts = view.facts(nodes, moment)
    roles = _roles(view, nodes, facts, queued)
    for node in everyone & place.keys():
        roles[place[node]] = "member"
    described = list(map(RingNode, view.names(nodes), roles, _degrees(view, nodes, moment).tolist()))
    return Ring(described, _thinned(every), max(0, len(every) - MOST_ARCS), view.class_words, moment < np.inf)


def _degrees(view: GraphView, nodes: Nodes, moment: float) -> Nodes:
    """Count the arcs at each node, but for those from rows that came after the moment."""
    degrees = view.facts(nodes).degree
    is_value = nodes >= view.rows
    if moment == np.inf or not is_value.any():
        return degrees
    arcs = view.arcs(nodes[is_value])
    later = np.sort(arcs.target[view.facts(arcs.source).time > moment])
    return degrees - (later.searchsorted(nodes, "right") - later.searchsorted(nodes, "left"))


def _telling_neighbours(
    view: GraphView, members: Nodes, queued: Nodes, wanted: Collection[int], moment: float
) -> Nodes:
    """Order the members' neighbours. A value comes before the rows that are reached through it."""
    nodes, touched = _neighbours(view, members)
    degree, is_value = _degrees(view, nodes, moment), nodes >= view.rows
    values = np.flatnonzero(is_value & (degree > 1))
    values = values[np.lexsort((degree[values], -touched[values]))][:_LOOKED_THROUGH]
    held = view.arcs(nodes[values])
    # Through a hub, a row is reached only if it is known costly or wanted.
    is_hub = np.isin(held.target, nodes[values[degree[values] > POPULAR]])
    stands_out = (view.facts(held.source, moment).label == 1) | np.isin(held.source, list(wanted))
    held = held.chosen((~is_hub | stands_out) & ~np.isin(held.source, np.append(members, nodes)))
    holders = np.unique(held.source)
    only_by_hub = ~np.isin(holders, held.source[np.isin(held.target, nodes[degree <= POPULAR])])
    rows = np.append(nodes[~is_value], holders)
    touched = np.append(touched[~is_value], np.where(only_by_hub, 0, 1))

    facts = view.facts(rows, moment)
    is_wanted, is_queued = np.isin(rows, list(wanted)), np.isin(rows, queued)
    costly = (facts.label == 1) & ~is_queued
    order = np.lexsort((facts.degree, -facts.time, ~is_queued, -touched, ~costly, ~is_wanted))
    order = order[~(facts.time[order] > moment)]
    far = (touched == 0)[order] & ~is_wanted[order]
    order = order[~far | (np.cumsum(far) <= _THROUGH_HUBS)]
    telling = (is_wanted | costly | is_queued | (touched > 1))[order]
    bystanders = order[~telling][: max(0, _BYSTANDERS + 1 - len(members))]
    return np.concatenate([nodes[values], rows[order[telling]], rows[bystanders]])


def _neighbours(view: GraphView, members: Nodes) -> tuple[Nodes, Nodes]:
    """Return the members' neighbours, and how many members each touches. A hub among the members does not count."""
    arcs, degree = view.arcs(members), view.facts(members).degree
    hubs = members[degree > max(POPULAR, HUB * np.median(degree))]
    nodes, touched = arcs.other_ends(members)
    near, counts = arcs.chosen(~np.isin(arcs.source, hubs) & ~np.isin(arcs.target, hubs)).other_ends(members)
    touched = np.zeros_like(touched)
    touched[nodes.searchsorted(near)] = counts
    return nodes, touched


def _roles(view: GraphView, nodes: Nodes, facts: Facts, queued: Nodes) -> list[Role]:
    by_label: dict[int, Role] = {1: "costly", 0: "cleared", -1: "other"}
    roles: list[Role] = []
    for node, label, is_queued in zip(nodes, facts.label.tolist(), np.isin(nodes, queued), strict=True):
        if node >= view.rows:
            roles.append("value")
        else:
            roles.append("queued" if is_queued else by_label[label])
    return roles


def _thinned(arcs: list[tuple[int, int, EdgeType]]) -> list[tuple[int, int, EdgeType]]:
    """Keep every node's first arc before any node's second, and so on, starting with the arcs nearest the members."""
    seen = np.zeros(MOST_NODES, np.int64)
    turns = []
    for arc in sorted(arcs, key=lambda arc: (min(arc[:2]), max(arc[:2]), arc)):
        ends = list(arc[:2])
        turns.append((seen[ends].min(), arc))
        seen[ends] += 1
    return [arc for _, arc in sorted(turns)[:MOST_ARCS]]
