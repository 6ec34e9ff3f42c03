"""The reasons that lie in other rows, in words: "pays u17, known fraud", or "device d1: 4 other rows, 2 known fraud".

They reach the graph only through a `GraphView`, and say no more than was known at the row's own time.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from dist_cs.cases.graph_view import ArcList, EdgeType, GraphView, Nodes, standing
from dist_cs.messages import counted

_LOOKED_AROUND = 500  # arcs of a neighbour, beyond which its own neighbours are not counted


class GraphWords:
    """Describes the links of some rows, and some pairs of a row and a neighbour. It asks about all of them at once."""

    def __init__(self, view: GraphView, rows: Nodes, pairs: Collection[tuple[int, int]]) -> None:
        self._view = view
        others = np.unique(np.array([other for _, other in pairs], np.int64))
        own = view.facts(rows)
        self._moments = dict(zip(rows.tolist(), own.time.tolist(), strict=True))
        self._timed = not np.isnan(list(self._moments.values())).all()
        arcs, facts = view.arcs(rows), view.facts(others)
        self._labels = dict(zip(others.tolist(), facts.label.tolist(), strict=True))

        self._types: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
        wanted = np.array([(pair, pair[::-1]) for pair in pairs], np.int64).reshape(-1, 2) @ [view.rows, 1]
        edges = arcs.chosen(arcs.target < view.rows)
        wanted = np.append(np.sort(wanted), -1)
        keys = edges.source * view.rows + edges.target
        for source, target, edge_type in np.transpose(
            edges.chosen(wanted[wanted[:-1].searchsorted(keys)] == keys)
        ).tolist():
            self._types[source, target].add(edge_type)
        # Of a known case, only the links are needed.
        linked = any(edge_type.link for edge_type in view.edge_types)
        theirs = view.arcs(others[(facts.degree <= _LOOKED_AROUND) & (linked | (facts.label != 1))])
        others_around = others[(facts.degree <= _LOOKED_AROUND) & (facts.label != 1)]
        self._held: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for some in (arcs, theirs):
            for row, value, edge_type in np.transpose(some.chosen(some.target >= view.rows)).tolist():
                self._held[row][view.edge_types[edge_type].name] = value
        values = np.unique(arcs.target[arcs.target >= view.rows])
        named = np.append(others, values)
        self._names = dict(zip(named.tolist(), view.names(named), strict=True))
        self._around = {} if self._timed else self._counted(theirs.chosen(theirs.target < view.rows), others_around)
        if len(values) and not self._timed:
            self._around |= self._counted(view.arcs(values), values)
        self._own = dict(zip(rows.tolist(), own.label.tolist(), strict=True))

    def name(self, node: int) -> str:
        return self._names[node]

    def neighbour(self, row: int, node: int) -> str:
        """Say how a neighbour is tied to a row, and what is known of it."""
        outgoing, incoming = self._types[row, node], self._types[node, row]
        phrases = [
            _edge(self._view.edge_types[edge_type], edge_type in outgoing, edge_type in incoming)
            for edge_type in sorted(outgoing | incoming)
        ]
        theirs = self._held[node].values()
        shared = " and ".join(self._titled(row, link) for link, value in self._held[row].items() if value in theirs)
        if shared and not phrases:
            words = f"shares {shared} with {self.name(node)}"
        else:
            words = f"{' and '.join(phrases) or 'neighbour'} {self.name(node)}" + f" (same {shared})" * bool(shared)
        known = standing(self._view, self.label(row, node))
        return f"{words}, {known}" if known else words

    def edge_type(self, row: int, node: int) -> str:
        """Return the name of the type of edge, or else of the link, that ties a neighbour to a row."""
        if types := self._types[row, node] | self._types[node, row]:
            return self._view.edge_types[min(types)].name
        return next((link for link, value in self._held[row].items() if value in self._held[node].values()), "")

    def company(self, node: int, least: float = 0.0) -> str | None:
        """Count the known cases among a neighbour's own neighbours, if they are more than the `least` share."""
        count, costly = self._around.get(node, (0, 0))
        if costly <= least * count:
            return None
        return f"{costly:,} {standing(self._view, 1)} among its {counted(count, 'neighbour')}"

    def link(self, row: int, link: str) -> str:
        if link not in self._held[row]:
            return f"no {link}"
        if self._timed:
            return passed_on(self._titled(row, link))
        count, costly = self._around[self._held[row][link]]
        count, costly = count - 1, costly - (self._own[row] == 1)
        said = counted(count, "other row") if count else "no other row"
        return f"{self._titled(row, link)}: {said}" + f", {costly:,} {standing(self._view, 1)}" * bool(costly)

    def _titled(self, row: int, link: str) -> str:
        return f"{link} {self.name(self._held[row][link])}"

    def label(self, row: int, node: int) -> int:
        if self._timed and self._labels[node] >= 0:
            return int(self._view.facts(np.array([node]), self._moments[row]).label[0])
        return int(self._labels[node])

    def _counted(self, arcs: ArcList, nodes: Nodes) -> dict[int, Sequence[int]]:
        """Return for each of these nodes, which are in order, how many rows it touches and how many are known cases."""
        own, other = np.append(arcs.source, arcs.target), np.append(arcs.target, arcs.source)
        mine = np.isin(own, nodes)
        pairs = np.sort(nodes.searchsorted(own[mine]) * self._view.rows + other[mine])
        places, rows = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], self._view.rows)
        costly = self._view.facts(rows).label == 1
        counts = [np.bincount(some, minlength=len(nodes)) for some in (places, places[costly])]
        return dict(zip(nodes.tolist(), np.transpose(counts).tolist(), strict=True))


def passed_on(value: str) -> str:
    """Put into words what a timed row got from the earlier rows with a value of a link, such as "card c17"."""
    return f"{value}: what its last rows passed on"


def _edge(edge_type: EdgeType, outgoing: bool, incoming: bool) -> str:
    """Return the words that come before the neighbour's id."""
    if not edge_type.directed:
        return edge_type.name or "neighbour"
    if outgoing and not incoming:
        return edge_type.name or "to neighbour"
    direction = "to and from" if outgoing else "from"
    return f"{edge_type.name} {direction}" if edge_type.name else f"{direction} neighbour"
