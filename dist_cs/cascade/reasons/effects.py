"""The features and the neighbours that drove a node's score, found by taking each away in turn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.reasons.measures import Measure, Measures, shown_names
from dist_cs.cascade.reasons.perturbed import Surroundings, Views
from dist_cs.cascade.scoring import Scorer
from dist_cs.decision.blend import mix
from dist_cs.decision.occlusion import feature_effects
from dist_cs.gnn.network import Array

_ARCS = 2**17  # of all the copies of one node that lack a neighbour, unless the fewest need more
_FEWEST_TRIED = 24
_CELLS = 2**20  # arcs and inputs of the copies that are scored at a time


class NodeEffects(NamedTuple):
    """What one node's margin loses without each thing."""

    margin: float
    raised: bool
    """Whether the margin is at least the mean one."""
    features: dict[str, float]
    """By the user's column, by degree, or by the subject of derived columns, such as a link."""
    neighbours: Array
    by_neighbour: Array
    measures: dict[str, Measure]
    """The values behind those of `features` that are not the user's columns."""


class _Ablations(NamedTuple):
    """Changes to one node that cost it some arcs: first the loss of each link, then of each tried neighbour."""

    node: int
    tried: Array
    inputs: Array
    adjacencies: list[csr_array]
    """With a row for each change."""


def effects(scorer: Scorer, nodes: Array, typical: Array) -> list[NodeEffects]:
    """Find the effects for each of `nodes`, on workers that have scored the graph. `typical` is a row of features."""
    scorer = scorer.around(nodes)
    hidden = np.full(len(scorer.model_input), NO_FOLD)
    if scorer.model.settings.label_inputs:
        hidden[scorer.known.nodes] = scorer.known.folds
    margins = mix(scorer.kept_margins(), scorer.model.weights)
    found: dict[int, NodeEffects] = {}
    for fold in np.unique(hidden[nodes]):
        some = np.unique(nodes[hidden[nodes] == fold])
        trials = _Trials(scorer, some, fold, typical, margins, hidden != NO_FOLD)
        found |= dict(zip(some.tolist(), trials.effects(), strict=True))
    return [found[node] for node in nodes.tolist()]


def arcs_at(scorer: Scorer, nodes: Array) -> list[csr_array]:
    """Return, for each set, the nodes' arcs out and then their arcs in, as far as the model reads them."""
    model_input, adjacencies = scorer.model_input, []
    none = csr_array((len(nodes), len(model_input)), dtype=np.float32)
    for arcs, _ in model_input.wiring.sets:
        if not scorer.model.relations:
            adjacencies += [none, none]
        else:  # the arcs out of a timed row lead to later rows
            adjacencies += [none if model_input.graph.timed else arcs[nodes], arcs[:, nodes].T.tocsr()]
    return adjacencies


def input_sources(scorer: Scorer) -> Array:
    """Return the name under which each input that no stage has made is taken away. The map's have none."""
    model, shown = scorer.model, shown_names(scorer.model, scorer.model_input)
    coordinates = [""] * (model.degree_column - len(model.features))
    degrees = map(shown, model.degrees.names(model.spec.sets))
    return np.array([*model.features.sources(scorer.model_input, shown), *coordinates, *degrees], "O")


class _Trials:
    """Scores the copies of some nodes that are of one fold. `margins` and `known` cover the whole model input."""

    def __init__(self, scorer: Scorer, nodes: Array, fold: int, typical: Array, margins: Array, known: Array) -> None:
        model, adjacencies = scorer.model, arcs_at(scorer, nodes)
        around = Surroundings.read(
            scorer, np.unique(np.concatenate([nodes, *(adjacency.indices for adjacency in adjacencies)])), fold
        )
        self._scorer, self._nodes, self._around, self._margins, self._known = scorer, nodes, around, margins, known
        self._adjacencies = [around.narrowed(adjacency) for adjacency in adjacencies]
        self._own, self._sources = around.inputs[around.nodes.searchsorted(nodes)], input_sources(scorer)
        self._typical = np.pad(typical, (0, model.tree_column - len(typical))).astype(np.float32)
        self._links = {name: index for index, name in enumerate(model.spec.links, model.spec.edge_sets)}

    def effects(self) -> Iterator[NodeEffects]:
        around, model_input = self._around, self._scorer.model_input
        views, measures = around.views(self._adjacencies, self._nodes), Measures(self._scorer.model, model_input)
        before = around.margins(views, np.arange(len(self._nodes)), self._own)
        mean, altered = self._margins[model_input.sampled].mean(), self._with_fewer_arcs()
        for node, own, margin, features, (tried, after) in zip(
            self._nodes.tolist(), self._own, before, self._of_features(views), altered, strict=True
        ):
            by_link, by_neighbour = np.split(margin - after, [len(self._links)])
            features |= dict(zip(self._links, by_link, strict=True))
            neighbours = model_input.numbers(around.nodes[tried])
            yield NodeEffects(margin, bool(margin >= mean), features, neighbours, by_neighbour, measures.of(node, own))

    def _of_features(self, views: Views) -> list[dict[str, float]]:
        """Give one of the user's columns, one degree or one subject its typical values."""
        free = np.flatnonzero([name not in ("", *self._links) for name in self._sources])
        names = {name: number for number, name in enumerate(dict.fromkeys(self._sources[free]))}

        def margins(rows: Array, values: Array) -> Array:
            if len(free) == len(self._sources):
                return self._around.margins(views, rows, values)
            inputs = self._own[rows]
            inputs[:, free] = values
            return self._around.margins(views, rows, inputs)

        source, named = np.array([names[name] for name in self._sources[free]], np.intp), np.array([*names], "O")
        found = feature_effects(margins, np.ascontiguousarray(self._own[:, free]), self._typical[free], source)
        return [dict(zip(named[one.features], one.effects, strict=True)) for one in found]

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
        for change, (name, index) in enumerate(self._links.items()):
            stays[change] = ~by_set[index].any(axis=0)
            inputs[change] = np.where(self._sources == name, self._typical, own)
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
