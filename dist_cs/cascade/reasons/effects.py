"""The inputs and the neighbours that drove a node's score, found by taking each away in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.reasons.inputs import derived_values
from dist_cs.cascade.reasons.perturbed import Surroundings
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.blend import mix
from dist_cs.decision.explainer import Explained, Explainer
from dist_cs.decision.named_inputs import NamedInput, NamedInputs
from dist_cs.decision.reasons import row_values
from dist_cs.gnn.network import Array
from dist_cs.read.links import Link

_ARCS = 2**17  # of all the copies of one node that lack a neighbour, unless the fewest need more
_FEWEST_TRIED = 24
_CELLS = 2**20  # arcs and inputs of the copies that are scored at a time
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

    own: Explained
    links: dict[str, float]
    """Without the rows that share each link."""
    neighbours: list[Neighbour]


class _Ablations(NamedTuple):
    """Changes to one node that cost it some arcs: first the loss of each link, then of each tried neighbour."""

    node: int
    tried: Array
    inputs: Array
    adjacencies: list[csr_array]
    """With a row for each change."""


def effects(scorer: Scorer, nodes: Array, question: Question) -> list[NodeEffects]:
    """Find the effects for each of `nodes`, on workers that have scored the graph."""
    scorer = scorer.around(nodes)
    hidden = np.full(len(scorer.model_input), NO_FOLD)
    if scorer.model.settings.label_inputs:
        hidden[scorer.known.nodes] = scorer.known.folds
    margins = mix(scorer.kept_margins(), scorer.model.weights)
    found: dict[int, NodeEffects] = {}
    for fold in np.unique(hidden[nodes]):
        some = np.unique(nodes[hidden[nodes] == fold])
        trials = _Trials(scorer, some, fold, question, margins, hidden != NO_FOLD)
        found |= dict(zip(some.tolist(), trials.effects(), strict=True))
    return [found[node] for node in nodes.tolist()]


def arcs_at(scorer: Scorer, nodes: Array) -> list[csr_array]:
    """Return, for each set, the nodes' arcs out and then their arcs in, as far as the model reads them."""
    model_input, adjacencies = scorer.model_input, []
    none = csr_array((len(nodes), len(model_input)), dtype=np.float32)
    for arcs, _ in model_input.wiring.sets:
        if not scorer.model.reads_neighbours:
            adjacencies += [none, none]
        else:  # the arcs out of a timed row lead to later rows
            adjacencies += [none if model_input.graph.timed else arcs[nodes], arcs[:, nodes].T.tocsr()]
    return adjacencies


class _Trials:
    """Scores the copies of some nodes that are of one fold. `margins` and `known` cover the whole model input."""

    def __init__(
        self, scorer: Scorer, nodes: Array, fold: int, question: Question, margins: Array, known: Array
    ) -> None:
        model, adjacencies = scorer.model, arcs_at(scorer, nodes)
        around = Surroundings.read(
            scorer, np.unique(np.concatenate([nodes, *(adjacency.indices for adjacency in adjacencies)])), fold
        )
        self._scorer, self._nodes, self._around, self._margins, self._known = scorer, nodes, around, margins, known
        self._adjacencies = [around.narrowed(adjacency) for adjacency in adjacencies]
        self._own, self._question = around.inputs[around.nodes.searchsorted(nodes)], question
        self._links = {name: index for index, name in enumerate(model.spec.links, model.spec.edge_sets)}

    def effects(self) -> Iterator[NodeEffects]:
        around, question, model_input = self._around, self._question, self._scorer.model_input
        derived = derived_values(self._scorer.model, model_input, self._nodes, self._own)
        values = row_values(model_input.graph.features, self._nodes, derived, question.links)
        margins = partial(around.margins, around.views(self._adjacencies, self._nodes))
        explained = question.explainer.explain(margins, self._own, values, question.top, raising=question.raising)
        if not self._scorer.model.reads_neighbours:
            yield from (NodeEffects(own, {}, []) for own in explained)
            return
        numbers, oddest = model_input.numbers(around.nodes), self._oddest()
        for own, (tried, after) in zip(explained, self._with_fewer_arcs(), strict=True):
            by_link, by_neighbour = np.split(own.margin - after, [len(self._links)])
            strongest = np.argsort(-by_neighbour if own.raised else by_neighbour, kind="stable")
            strongest = strongest[by_neighbour[strongest] != 0][: question.top]
            neighbours = [
                Neighbour(int(numbers[place]), effect, float(self._margins[around.nodes[place]]), oddest[place])
                for place, effect in zip(tried[strongest].tolist(), by_neighbour[strongest].tolist(), strict=True)
            ]
            yield NodeEffects(own, dict(zip(self._links, by_link.tolist(), strict=True)), neighbours)

    def _oddest(self) -> list[NamedInput | None]:
        """Return the `Neighbour.oddest` of every node of the surroundings."""
        named, inputs = self._question.named, self._around.inputs
        shares = [self._question.reliance.get(one.about.name, 1.0) * one.own for one in named.inputs]
        distances = np.abs(inputs - named.typical)
        oddness = np.where(distances >= _ODD, distances, 0) * np.sqrt([*shares, 0], dtype=np.float32)[named.places]
        places = np.where(oddness.any(axis=1), named.places[oddness.argmax(axis=1)], -1)
        return [None if place < 0 else named.inputs[place] for place in places.tolist()]

    def _with_fewer_arcs(self) -> Iterator[tuple[Array, Array]]:
        """Yield each node's tried neighbours, and its margin after each of its changes."""
        batch, cells = [], 0
        for place in range(len(self._nodes)):
            batch.append(changes := self._changes(place))
            cells += changes.inputs.size + sum(adjacency.nnz for adjacency in changes.adjacencies)
            if cells >= _CELLS or place + 1 == len(self._nodes):
                counts = [len(one.inputs) for one in batch]
                adjacencies = [vstack(some, "csr") for some in zip(*(one.adjacencies for one in batch), strict=True)]
                views = self._around.views(adjacencies, np.repeat([one.node for one in batch], counts))
                inputs = np.concatenate([one.inputs for one in batch])
                after = np.split(self._around.margins(views, np.arange(len(inputs)), inputs), np.cumsum(counts[:-1]))
                yield from zip((one.tried for one in batch), after, strict=True)
                batch, cells = [], 0

    def _changes(self, place: int) -> _Ablations:
        model, node, own = self._scorer.model, int(self._nodes[place]), self._own[place]
        rows = [slice(*adjacency.indptr[place : place + 2]) for adjacency in self._adjacencies]
        arcs = [
            (adjacency.indices[row], adjacency.data[row])
            for adjacency, row in zip(self._adjacencies, rows, strict=True)
        ]
        neighbours = np.unique(np.concatenate([ends for ends, _ in arcs]))
        weights = np.zeros((len(arcs), len(neighbours)))
        for row, (ends, data) in zip(weights, arcs, strict=True):
            row[neighbours.searchsorted(ends)] = data
        tried = self._worth_trying(node, self._around.nodes[neighbours], weights.sum(axis=0))

        by_set = weights.reshape(len(arcs) // 2, 2, len(neighbours))
        stays = np.ones((len(self._links) + len(tried), len(neighbours)), bool)
        inputs = np.tile(own, (len(stays), 1))
        for change, index in enumerate(self._links.values()):
            stays[change] = ~by_set[index].any(axis=0)
        stays[len(self._links) + np.arange(len(tried)), tried] = False
        pieces = np.concatenate([by_set > 0, by_set], axis=1).reshape(2 * len(arcs), len(neighbours))
        degrees = np.maximum(pieces.sum(axis=1, keepdims=True) - pieces[:, tried], 0)
        inputs[len(self._links) :, model.degree_column :] = model.degrees.scaled(degrees)
        adjacencies = [self._rows(stays.take(neighbours.searchsorted(ends), axis=1), ends, data) for ends, data in arcs]
        return _Ablations(node, neighbours[tried], inputs, adjacencies)

    def _worth_trying(self, node: int, neighbours: Array, strengths: Array) -> Array:
        """Return places among the neighbours. Of a hub, known and other ones take turns, the most unusual first."""
        margins, known = self._margins[neighbours], self._known[neighbours]
        order = np.argsort(-np.abs(margins - margins.sum() / max(len(margins), 1)) * strengths, kind="stable")
        order = order[(neighbours[order] != node) & self._scorer.model_input.is_row(neighbours[order])]
        turn = np.where(known[order], np.cumsum(known[order]), np.cumsum(~known[order]))
        return order[np.argsort(turn, kind="stable")][: max(_FEWEST_TRIED, _ARCS // max(len(neighbours), 1))]

    def _rows(self, stays: Array, ends: Array, weights: Array) -> csr_array:
        starts = np.append(0, np.cumsum(np.count_nonzero(stays, axis=1))).astype(np.int32)
        ends, weights = (np.broadcast_to(values, stays.shape)[stays] for values in (ends, weights))
        return csr_array((weights, ends, starts), shape=(len(stays), len(self._around.nodes)))
