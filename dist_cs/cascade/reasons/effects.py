"""The inputs and the neighbours that drove a node's score, found by taking each away in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dist_cs.cascade.features.model_input import degrees_of
from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.reasons.fewer_arcs import each_once, without_neighbours, without_set, worth_trying
from dist_cs.cascade.reasons.inputs import derived_values
from dist_cs.cascade.reasons.perturbed import Surroundings
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.blend import mix
from dist_cs.decision.explainer import ROUNDING, Explainer, Explanation
from dist_cs.decision.named_inputs import NamedInput, NamedInputs
from dist_cs.decision.reasons import row_values
from dist_cs.gnn.network import Array
from dist_cs.read.links import Link

_CELLS = 2**20  # arcs and inputs of the copies that are scored at a time
_CERTAIN = 4.0  # in log odds: what a known label adds to how suspect a neighbour is, or takes from it
_ODD = 1.0  # spreads from its usual value, from which a neighbour's column is worth naming


@dataclass(frozen=True)
class Question:
    """What is asked about each node, and what the answer needs beside the model."""

    named: NamedInputs
    explainer: Explainer
    reliance: Mapping[str, float]
    """The share of each input, by its name."""
    links: Mapping[str, Link]
    top: int
    raising: bool


class Neighbour(NamedTuple):
    node: int
    effect: float
    margin: float
    oddest: NamedInput | None
    """The user's column in which it is most unusual, of those that the model relies on."""


class NodeEffects(NamedTuple):
    """What one node's margin loses without each thing."""

    own: Explanation
    links: dict[str, float]
    """Without the rows that share each link."""
    neighbours: list[Neighbour]


def effects(scorer: Scorer, nodes: Array, question: Question) -> list[NodeEffects]:
    """Find the effects for each of `nodes`, on workers that have scored the graph."""
    scorer = scorer.around(nodes)
    hidden, shown = np.full(len(scorer.model_input), NO_FOLD, np.int8), np.full(len(scorer.model_input), -1, np.int8)
    if scorer.model.settings.label_inputs:
        hidden[scorer.known.nodes], shown[scorer.known.nodes] = scorer.known.folds, scorer.known.targets
    margins = mix(scorer.kept_margins(), scorer.model.weights)
    found: dict[int, NodeEffects] = {}
    for fold in np.unique(hidden[nodes]):
        some = np.unique(nodes[hidden[nodes] == fold])
        trials = _Trials(scorer, some, fold, question, margins, np.where(hidden == fold, -1, shown))
        found |= dict(zip(some.tolist(), trials.effects(), strict=True))
    return [found[node] for node in nodes.tolist()]


def arcs_at(scorer: Scorer, nodes: Array) -> list[csr_array]:
    """Return, for each set, the nodes' arcs out and then their arcs in, as far as the model reads them."""
    model_input, adjacencies = scorer.model_input, []
    none = csr_array((len(nodes), len(model_input)), dtype=np.float32)
    for arcs, undirected in model_input.wiring.sets:
        if not scorer.model.reads_neighbours:
            adjacencies += [none, none]
        elif undirected and not model_input.graph.timed:
            adjacencies += [arcs[nodes]] * 2
        else:  # the arcs out of a timed row lead to later rows
            adjacencies += [none if model_input.graph.timed else arcs[nodes], arcs[:, nodes].T.tocsr()]
    return adjacencies


class _Trials:
    """Scores the copies of some nodes that are of one fold.

    `margins` and the `labels` that are inputs, or else -1, cover the whole model input.
    """

    def __init__(
        self, scorer: Scorer, nodes: Array, fold: int, question: Question, margins: Array, labels: Array
    ) -> None:
        adjacencies = arcs_at(scorer, nodes)
        held = np.zeros(len(margins), bool)
        for ends in (nodes, *(adjacency.indices for adjacency in adjacencies)):
            held[ends] = True
        around = Surroundings.read(scorer, np.flatnonzero(held), fold)
        self._scorer, self._nodes, self._around, self._question = scorer, nodes, around, question
        self._margins, self._labels, self._places = margins[held], labels[held], around.nodes.searchsorted(nodes)
        self._adjacencies, self._own = each_once(around.narrowed, adjacencies), around.inputs[self._places]

    def effects(self) -> Iterator[NodeEffects]:
        around, question, model_input = self._around, self._question, self._scorer.model_input
        model = self._scorer.model
        derived = derived_values(model, model_input, self._nodes, self._own[:, model.degree_column :])
        values = row_values(model_input.graph.features, self._nodes, derived, question.links)
        margins = partial(around.margins, around.views(self._adjacencies, self._nodes))
        explained = question.explainer.explain(margins, self._own, values, question.top, raising=question.raising)
        if not model.reads_neighbours:
            yield from (NodeEffects(own, {}, []) for own in explained)
            return
        before, raised = np.array([own.margin for own in explained]), np.array([own.raised for own in explained])
        by_link = {name: before - after for name, after in self._without_links()}
        for place, (own, neighbours) in enumerate(zip(explained, self._neighbours(before, raised), strict=True)):
            yield NodeEffects(own, {name: float(lost[place]) for name, lost in by_link.items()}, neighbours)

    def _without_links(self) -> Iterator[tuple[str, Array]]:
        around, spec = self._around, self._scorer.model.spec
        for index, name in enumerate(spec.links, spec.edge_sets):
            views = around.views(without_set(self._adjacencies, index), self._nodes)
            yield name, around.margins(views, np.arange(len(self._nodes)), self._own)

    def _neighbours(self, before: Array, raised: Array) -> list[list[Neighbour]]:
        """Return each node's strongest neighbours, first those that pushed its score the way that it went."""
        model_input, nodes, known = self._scorer.model_input, self._around.nodes, self._labels >= 0
        suspicion = self._margins + np.where(known, 2 * self._labels - 1, 0) * _CERTAIN
        suspicion[~model_input.is_row(nodes)] = np.nan
        rows, columns = worth_trying(self._adjacencies, suspicion, known, raised, self._places)
        lost = before[rows] - self._without_neighbours(rows, columns)
        order = np.lexsort((np.where(raised[rows], -lost, lost), rows))
        order = order[np.abs(lost[order]) > ROUNDING]
        found: list[list[Neighbour]] = [[] for _ in self._nodes]
        numbers, margins, oddest = model_input.numbers(nodes).tolist(), self._margins.tolist(), self._oddest()
        for row, column, effect in zip(*(values[order].tolist() for values in (rows, columns, lost)), strict=True):
            if len(found[row]) < self._question.top:
                found[row].append(Neighbour(numbers[column], effect, margins[column], oddest[column]))
        return found

    def _without_neighbours(self, rows: Array, columns: Array) -> Array:
        """Score a copy of each of these nodes that lacks one neighbour, and has the degrees to match."""
        model, around, margins = self._scorer.model, self._around, [np.empty(0)]
        cells = sum(np.diff(adjacency.indptr) for adjacency in self._adjacencies) + 8 * self._own.shape[1]
        batches = np.cumsum(cells[rows]) // _CELLS
        for some in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(batches)) + 1) if len(rows) else ():
            adjacencies, inputs = (
                without_neighbours(self._adjacencies, rows[some], columns[some]),
                self._own[rows[some]],
            )
            inputs[:, model.degree_column :] = model.degrees.scaled(degrees_of(adjacencies))
            views = around.views(adjacencies, self._nodes[rows[some]])
            margins.append(around.margins(views, np.arange(len(some)), inputs))
        return np.concatenate(margins)

    def _oddest(self) -> list[NamedInput | None]:
        """Return the `Neighbour.oddest` of every node of the surroundings."""
        named, inputs = self._question.named, self._around.inputs
        shares = [self._question.reliance.get(one.about.name, 1.0) * one.own for one in named.inputs]
        distances = np.abs(inputs - named.typical)
        oddness = np.where(distances >= _ODD, distances, 0) * np.sqrt([*shares, 0], dtype=np.float32)[named.places]
        places = np.where(oddness.any(axis=1), named.places[oddness.argmax(axis=1)], -1)
        return [None if place < 0 else named.inputs[place] for place in places.tolist()]
