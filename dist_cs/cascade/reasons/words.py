"""Reasons in words: "pays u17, known fraud", or "card c17: 9 rows in the last day, 2 known fraud".

They reach the graph only through a `GraphView`, and say no more than was known at the row's own time.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from dist_cs.cascade.features.model_input import FeatureSpec
from dist_cs.cases.graph_view import EdgeType, GraphView, Nodes, standing
from dist_cs.decision.profile import Profile
from dist_cs.decision.reasons import value_words
from dist_cs.messages import counted
from dist_cs.read.clock import UNITS

_WINDOWS = {f"the last {unit}": UNITS[unit] for unit in ("hour", "day", "week")} | {
    "the last 30 days": 30 * UNITS["day"]
}
_BURST = 2  # earlier rows, from which a window is worth naming


def windows(spec: FeatureSpec, numeric_time: str | None) -> dict[str, float]:
    """Return the spans in which to count rows, shortest first. `numeric_time` names a time column of numbers."""
    if spec.history is None or numeric_time is None:
        return dict(_WINDOWS)
    spans = sorted(float(f"{scale:.1g}") for scale in spec.history.scales)
    return {f"the last {span:,.12g} of {numeric_time}": span for span in spans}


class RowWords:
    """Describes the features, links and neighbours of one row."""

    def __init__(self, view: GraphView, row: int, usual: Profile, spans: dict[str, float]) -> None:
        self._view, self._row, self._usual, self._spans = view, row, usual, spans
        alone = np.array([row])
        self._arcs, self._values = view.arcs(alone), view.features(alone)
        time = float(view.facts(alone).time[0])
        self._timed = not np.isnan(time)
        self._moment = time if self._timed else np.inf
        edge_types = (view.edge_types[edge_type] for edge_type in self._arcs.edge_type)
        self._held = {
            edge_type.name: value
            for edge_type, value in zip(edge_types, self._arcs.target.tolist(), strict=True)
            if edge_type.link
        }

    def feature(self, name: str) -> str | None:
        """Return the value beside the usual one, if this is one of the user's columns."""
        if self._values.schema.get_field_index(name) < 0 or name not in self._usual.features:
            return None
        return value_words(self._values, 0, name, self._usual)

    def name(self, node: int) -> str:
        return self._view.names(np.array([node]))[0]

    def neighbour(self, node: int) -> str:
        view, alone = self._view, np.array([node])
        outgoing, incoming = (
            set(self._arcs.edge_type[ends == node]) for ends in (self._arcs.target, self._arcs.source)
        )
        phrases = [
            _edge(view.edge_types[edge_type], edge_type in outgoing, edge_type in incoming)
            for edge_type in sorted(outgoing | incoming)
        ]
        theirs = view.arcs(alone).target if self._held else ()
        shared = " and ".join(self._titled(link) for link, value in self._held.items() if value in theirs)
        if shared and not phrases:
            words = f"shares {shared} with {self.name(node)}"
        else:
            words = f"{' and '.join(phrases) or 'neighbour'} {self.name(node)}" + (
                f" (same {shared})" if shared else ""
            )
        known = standing(view, int(view.facts(alone, self._moment).label[0]))
        return f"{words}, {known}" if known else words

    def link(self, subject: str, links: Sequence[str]) -> str:
        if blank := [link for link in links if link not in self._held]:
            return f"{subject}: no {blank[0]}"
        others = self._sharing(links)
        facts = self._view.facts(others, self._moment)
        if self._timed:
            earlier = facts.time < self._moment
            said = self._history(self._moment - facts.time[earlier], facts.label[earlier] == 1)
        elif len(others):
            said = counted(len(others), "other row") + self._known_costly(facts.label == 1)
        else:
            said = "no other row"
        return f"{' with '.join(map(self._titled, links))}: {said}"

    def _titled(self, link: str) -> str:
        return f"{link} {self.name(self._held[link])}"

    def _sharing(self, links: Sequence[str]) -> Nodes:
        """Return the other rows that hold this row's pair of values, or its one value in any role."""
        holders = []
        for link in links:
            arcs = self._view.arcs(np.array([self._held[link]]))
            if len(links) > 1:
                arcs = arcs.chosen(
                    arcs.edge_type == self._view.edge_types.index(EdgeType(link, directed=False, link=True))
                )
            holders.append(arcs.source)
        return np.setdiff1d(reduce(np.intersect1d, holders), [self._row])

    def _history(self, ages: np.ndarray, costly: np.ndarray) -> str:
        """Count the earlier rows in the shortest window that holds several, or else all of them."""
        if not len(ages):
            return "first seen"
        for name, span in self._spans.items():
            recent = ages <= span
            if (count := int(np.count_nonzero(recent))) >= _BURST:
                older = self._known_costly(costly[~recent])
                before = f"{older} before that" if older else ""
                return f"{counted(count, 'row')} in {name}{self._known_costly(costly[recent])}{before}"
        return counted(len(ages), "earlier row") + self._known_costly(costly)

    def _known_costly(self, costly: np.ndarray) -> str:
        return f", {np.count_nonzero(costly):,} {standing(self._view, 1)}" if costly.any() else ""


def _edge(edge_type: EdgeType, outgoing: bool, incoming: bool) -> str:
    """Return the words that come before the neighbour's id."""
    if not edge_type.directed:
        return edge_type.name or "neighbour"
    if outgoing and not incoming:
        return edge_type.name or "to neighbour"
    direction = "to and from" if outgoing else "from"
    return f"{edge_type.name} {direction}" if edge_type.name else f"{direction} neighbour"
