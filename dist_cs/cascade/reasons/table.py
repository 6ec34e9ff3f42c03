"""All the reasons of some nodes: those in their own inputs, and those in their links and their neighbours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dist_cs.cascade.reasons.effects import Neighbour, NodeEffects
from dist_cs.cascade.reasons.words import GraphWords
from dist_cs.cases.graph_view import GraphView, Nodes
from dist_cs.decision.explainer import ROUNDING, Reason
from dist_cs.decision.named_inputs import NamedInput
from dist_cs.decision.reason_words import as_days
from dist_cs.features.descriptions import Description
from dist_cs.gnn.network import Array
from dist_cs.read.names import match

_ROWS = 5_000  # whose surroundings are read at a time


@dataclass(frozen=True)
class GraphReasons:
    view: GraphView
    slope: float
    share: float
    """That of the costly class among all rows."""
    probability: Callable[[Array], Array]
    """Of margins."""
    own_words: Callable[[NamedInput, object], str]

    def of(self, rows: Nodes, found: Sequence[NodeEffects]) -> Iterator[list[Reason]]:
        """Yield each row's reasons, first those that pushed its score the way that it went."""
        for start in range(0, len(rows), _ROWS):
            some, theirs = rows[start:][:_ROWS], found[start:][:_ROWS]
            pairs = [(row, other) for row, one in zip(some.tolist(), theirs, strict=True) for other in one.neighbours]
            words = GraphWords(self.view, some, [(row, other.node) for row, other in pairs])
            oddities = self._oddities([other for _, other in pairs])
            for row, one in zip(some.tolist(), theirs, strict=True):
                reasons = [self._link(words, row, name, effect) for name, effect in one.links.items()]
                reasons += [self._neighbour(words, row, other, oddities.get(other.node)) for other in one.neighbours]
                felt = [reason for reason in reasons if abs(reason["effect"]) > ROUNDING]
                yield sorted(one.own.reasons + felt, key=lambda reason: reason["effect"], reverse=one.own.raised)

    def _link(self, words: GraphWords, row: int, name: str, effect: float) -> Reason:
        code = Description.of(name, "neighbours").code
        return Reason(kind="link", name=name, effect=self.slope * effect, words=words.link(row, name), code=code)

    def _neighbour(self, words: GraphWords, row: int, other: Neighbour, oddity: str | None) -> Reason:
        """Where a neighbour that is no known case raises the score, say what is suspect about it."""
        said, label = words.neighbour(row, other.node), words.label(row, other.node)
        if label < 0:
            chance = self.probability(np.array([other.margin]))[0]
            said += (
                f", itself at probability {chance:.2f}" if chance >= 0.01 else ", itself at a probability under 0.01"
            )
        if (
            label != 1
            and other.effect > 0
            and (suspect := words.company(other.node, self.share) or oddity or words.company(other.node))
        ):
            said += f", with {suspect}"
        code = Description.of(words.edge_type(row, other.node), "known costly neighbour" if label == 1 else "neighbour")
        name, effect = words.name(other.node), self.slope * other.effect
        return Reason(kind="neighbour", name=name, effect=effect, words=said, code=code.code)

    def _oddities(self, others: Sequence[Neighbour]) -> dict[int, str]:
        """Put each neighbour's most unusual column into words."""
        odd = {other.node: other.oddest for other in others if other.oddest}
        if not odd:
            return {}
        cells = self.view.features(np.array([*odd]))
        names = {one.key for one in odd.values()}
        columns = {name: as_days(cells[match(name, cells.column_names)]).to_pylist() for name in names}
        return {node: self.own_words(one, columns[one.key][place]) for place, (node, one) in enumerate(odd.items())}
