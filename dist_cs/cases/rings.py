"""Choose the few nodes and arcs that show why some rows belong together."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dist_cs.cases.graph_view import EdgeType, Facts, GraphView, Nodes
from dist_cs.cases.grouping import HUB, POPULAR

MOST_MEMBERS = 14
MOST_NODES = 22  # unless the reasons cite more
MOST_ARCS = 60
_FEW = 3  # members, of which even a value that only one holds is drawn
_BYSTANDERS = 6  # nodes that touch one member and have nothing against them
_LOOKED_THROUGH = 8  # values of links whose other rows may be drawn
_THROUGH_HUBS = 3  # rows that are joined to the members only through a hub or a popular value

Role = Literal["member", "queued", "costly", "cleared", "other", "value"]
Arc = tuple[int, int, EdgeType]


class Cited(NamedTuple):
    """What the reasons that are shown for one row speak of."""

    neighbours: Sequence[int]
    words: str
    """Those of all the reasons. They name each value of a link after the link, as in "card c17"."""


def cited_by(
    view: GraphView, reasons: Mapping[int, Sequence[Mapping[str, Any]]], id_type: pa.DataType
) -> dict[int, Cited]:
    """Read some nodes' rows of the table that `explain` gives. All their neighbours are found in one search."""
    named = {node: [one["name"] for one in own if one["kind"] == "neighbour"] for node, own in reasons.items()}
    names = [name for own in named.values() for name in own]
    node_of = dict(zip(names, view.find(pa.array(names, pa.string()).cast(id_type)).tolist(), strict=True))
    return {
        node: Cited([node_of[name] for name in named[node]], "; ".join(one["words"] for one in own))
        for node, own in reasons.items()
    }


class RingNode(NamedTuple):
    name: str
    role: Role
    degree: int
    """Of a value among timed rows, it counts none that came after the members."""
    link: str = ""
    """Of a value, the link that holds it."""


@dataclass(frozen=True)
class Ring:
    nodes: list[RingNode]
    """The first is the top row."""
    arcs: list[Arc]
    """Each goes from one place in `nodes` to another. The more telling come first."""
    arcs_left_out: int
    class_words: tuple[str, str]
    timed: bool
    """If so, it shows what was known at the time of the latest member."""
    cited: int = 0
    """So many of the first arcs are cited by a reason."""
    needed: int = 0
    """So many of the first arcs are cited, or hold the nodes together. A picture may leave out the others."""


def ring_of(view: GraphView, members: Nodes, queued: Nodes, reasons: Mapping[int, Cited] | None = None) -> Ring:
    """Return the first members with their surroundings. All that the `reasons` of some of them cite is there."""
    everyone, members = set(members.tolist()), members[:MOST_MEMBERS]
    moment = float(np.nan_to_num(view.facts(members).time.max(), nan=np.inf))
    cited = {frozenset(pair) for row, said in (reasons or {}).items() for pair in _cited_pairs(view, row, said)}
    wanted = [int(members[0]), *(reasons or ()), *sorted(node for pair in cited for node in pair)]
    values, rows = _telling_neighbours(view, members, queued, moment)
    ordered = list(
        dict.fromkeys([*wanted, *values[:_FEW].tolist(), *members.tolist(), *values.tolist(), *rows.tolist()])
    )
    kept = ordered[: max(MOST_NODES, len(set(wanted)))]
    nodes = np.array(
        [node for node in members.tolist() if node in kept] + [node for node in kept if node not in members]
    )

    arcs = view.arcs(nodes[nodes < view.rows])
    arcs = arcs.chosen(np.isin(arcs.source, nodes) & np.isin(arcs.target, nodes))
    place = {node: at for at, node in enumerate(nodes.tolist())}
    every = [(place[one], place[other], view.edge_types[kind]) for one, other, kind in np.transpose(arcs).tolist()]
    first, joining, rest = _by_need(every, {frozenset(map(place.get, pair)) for pair in cited}, len(nodes))
    needed, links = len(first) + len(joining), {target: kind.name for _, target, kind in every if kind.link}

    roles = _roles(view, nodes, view.facts(nodes, moment), queued, everyone)
    facts = zip(view.names(nodes), roles, _degrees(view, nodes, moment).tolist(), strict=True)
    described = [RingNode(*fact, links.get(at, "")) for at, fact in enumerate(facts)]
    shown = [*first, *joining, *rest][: max(MOST_ARCS, needed)]
    return Ring(described, shown, len(every) - len(shown), view.class_words, moment < np.inf, len(first), needed)


def _cited_pairs(view: GraphView, row: int, said: Cited) -> Iterator[tuple[int, int]]:
    """Yield the ends of each arc that a row's reasons cite. A value that it shares with a neighbour has two."""
    arcs = view.arcs(np.array([row]))
    held = arcs.chosen(arcs.target >= view.rows)
    for value, name, link in zip(held.target.tolist(), view.names(held.target), held.edge_type, strict=True):
        if re.search(re.escape(f"{view.edge_types[link].name} {name}") + r"(?!\w)", said.words):
            yield row, value
    for neighbour in said.neighbours:
        yield row, neighbour
        if len(held.target):
            for value in np.intersect1d(held.target, view.arcs(np.array([neighbour])).target).tolist():
                yield from ((row, value), (neighbour, value))


def _by_need(arcs: list[Arc], cited: Collection[frozenset[int | None]], nodes: int) -> tuple[list[Arc], ...]:
    """Return the cited arcs, those that then join what else is apart, and the rest. Those nearest the top row lead."""
    piece, pairs = list(range(nodes)), set()
    first, joining, rest = list[Arc](), list[Arc](), list[Arc]()
    for arc in sorted(arcs, key=lambda arc: (frozenset(arc[:2]) not in cited, max(arc[:2]), min(arc[:2]), arc)):
        pair = frozenset(arc[:2])
        if (one := piece[arc[0]]) != (other := piece[arc[1]]):
            piece = [one if number == other else number for number in piece]
            pairs.add(pair)
        (first if pair in cited else joining if pair in pairs else rest).append(arc)
    return first, joining, rest


def _degrees(view: GraphView, nodes: Nodes, moment: float) -> Nodes:
    """Count the arcs at each node, but for those from rows that came after the moment."""
    degrees = view.facts(nodes).degree
    is_value = nodes >= view.rows
    if moment == np.inf or not is_value.any():
        return degrees
    arcs = view.arcs(nodes[is_value])
    later = np.sort(arcs.target[view.facts(arcs.source).time > moment])
    return degrees - (later.searchsorted(nodes, "right") - later.searchsorted(nodes, "left"))


def _telling_neighbours(view: GraphView, members: Nodes, queued: Nodes, moment: float) -> tuple[Nodes, Nodes]:
    """Return the values that the members hold, and the rows around them, each with the most telling first."""
    nodes, touched = _neighbours(view, members)
    degree, is_value = _degrees(view, nodes, moment), nodes >= view.rows
    values = np.flatnonzero(is_value & (degree > 1) & (touched > (len(members) > _FEW)))
    values = values[np.lexsort((degree[values], -touched[values]))][:_LOOKED_THROUGH]
    held = view.arcs(nodes[values])
    # Through a hub, a row is reached only if it is known costly.
    is_hub = np.isin(held.target, nodes[values[degree[values] > POPULAR]])
    stands_out = view.facts(held.source, moment).label == 1
    held = held.chosen((~is_hub | stands_out) & ~np.isin(held.source, np.append(members, nodes)))
    holders = np.unique(held.source)
    only_by_hub = ~np.isin(holders, held.source[np.isin(held.target, nodes[degree <= POPULAR])])
    rows = np.append(nodes[~is_value], holders)
    touched = np.append(touched[~is_value], np.where(only_by_hub, 0, 1))

    facts = view.facts(rows, moment)
    is_queued = np.isin(rows, queued)
    costly = (facts.label == 1) & ~is_queued
    order = np.lexsort((facts.degree, -facts.time, ~is_queued, -touched, ~costly))
    order = order[~(facts.time[order] > moment)]
    far = (touched == 0)[order]
    order = order[~far | (np.cumsum(far) <= _THROUGH_HUBS)]
    telling = (costly | is_queued | (touched > 1))[order]
    bystanders = order[~telling][: max(0, _BYSTANDERS + 1 - len(members))]
    return nodes[values], rows[np.append(order[telling], bystanders)]


def _neighbours(view: GraphView, members: Nodes) -> tuple[Nodes, Nodes]:
    """Return the members' neighbours, and how many members each touches. A hub among the members does not count."""
    arcs, degree = view.arcs(members), view.facts(members).degree
    hubs = members[degree > max(POPULAR, HUB * np.median(degree))]
    nodes, touched = arcs.other_ends(members)
    near, counts = arcs.chosen(~np.isin(arcs.source, hubs) & ~np.isin(arcs.target, hubs)).other_ends(members)
    touched = np.zeros_like(touched)
    touched[nodes.searchsorted(near)] = counts
    return nodes, touched


def _roles(view: GraphView, nodes: Nodes, facts: Facts, queued: Nodes, members: set[int]) -> list[Role]:
    by_label: dict[int, Role] = {1: "costly", 0: "cleared", -1: "other"}
    roles: list[Role] = []
    for node, label, is_queued in zip(nodes, facts.label.tolist(), np.isin(nodes, queued), strict=True):
        if node >= view.rows:
            roles.append("value")
        elif node in members:
            roles.append("member")
        else:
            roles.append("queued" if is_queued else by_label[label])
    return roles
