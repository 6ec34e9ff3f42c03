"""Score altered copies of nodes, with the rest of the graph held as it is.

What the neighbours send is read from the workers. A *view* is one way for a node to have arcs, and many copies may
share one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dist_cs.cascade.features.neighbourhood import PREFIX
from dist_cs.cascade.folds import Known
from dist_cs.cascade.scoring import Scorer
from dist_cs.cascade.stages.boosting import fold_margins
from dist_cs.decision.blend import mix
from dist_cs.engine.partition import Arcs
from dist_cs.gnn import perturbed
from dist_cs.gnn.forward import INPUTS, relation_table
from dist_cs.gnn.network import Array


class Views(NamedTuple):
    """Each array has a row for each view."""

    arcs: list[Arcs]
    """For each relation."""
    summaries: Array
    """What the trees read along those arcs."""
    trained_in: Array


@dataclass(frozen=True)
class Surroundings:
    """What some nodes pass to their neighbours while the labels of one fold, or of none, are hidden."""

    scorer: Scorer
    fold: int
    nodes: Array
    """Sorted. The other arrays have a row for each."""
    inputs: Array
    tables: dict[str, Array]
    """Those that the trees' neighbourhood features are taken from."""
    messages: list[list[Array]]
    """P, for each network and relation."""

    @classmethod
    def read(cls, scorer: Scorer, nodes: Array, fold: int) -> Self:
        group, model, known, tables = scorer.group, scorer.model, scorer.known, {}
        chosen = group.select(nodes)
        inputs = group.read(INPUTS, chosen, slice(model.tree_column))
        if model.trees:
            neighbourhood = model.trees.neighbourhood
            _, places, found = np.intersect1d(nodes, known.nodes, assume_unique=True, return_indices=True)
            tables = neighbourhood.sources(inputs, Known(places, known.targets[found], known.folds[found]))
            tables |= neighbourhood.first_hops(group, chosen)
            group.drop(PREFIX)
        messages = [
            [group.read(relation_table("P", r), chosen) for r in range(model.relations)]
            for _ in scorer.solve_each(model.networks, fold)
        ]
        scorer.runner.release()
        return cls(scorer, fold, nodes, inputs, tables, messages)

    def narrowed(self, arcs: csr_array) -> csr_array:
        """Return arcs that end among these nodes, with a column for each of them."""
        places = np.zeros(arcs.shape[1], np.int32)
        places[self.nodes] = np.arange(len(self.nodes))
        ends = places[arcs.indices]
        return csr_array((arcs.data, ends, arcs.indptr), shape=(arcs.shape[0], len(self.nodes)))

    def views(self, adjacencies: Sequence[csr_array], nodes: Array) -> Views:
        """Return a view for each of `nodes`. `adjacencies` has each set's narrowed arcs out, and then those in."""
        model, arcs = self.scorer.model, []
        for relation in self.scorer.model_input.wiring.relations[: model.relations]:
            adjacency = adjacencies[2 * relation.arc_set + (not relation.against)]
            ends, weights = (
                adjacency.indices.astype(np.int32, copy=False),
                adjacency.data.astype(np.float32, copy=False),
            )
            arcs.append(Arcs(adjacency.indptr.astype(np.int64), ends, weights))
        summaries = np.empty((len(nodes), 0), np.float32)
        if model.trees and arcs:
            summaries = model.trees.neighbourhood.along(arcs, self.tables, self.fold)
        return Views(arcs, summaries, self.scorer.trained_in[nodes])

    def margins(self, views: Views, view: Array, own: Array) -> Array:
        """Return the cascade's margin for copies that have these views, and these inputs that no stage has made."""
        model, settings, stages = self.scorer.model, self.scorer.model.settings, []
        if model.trees:
            wide = np.concatenate([own, views.summaries[view]], axis=1)
            stages = [fold_margins(forest.trees, wide, views.trained_in[view]) for forest in model.trees.forests]
        if model.networks:
            inputs = np.zeros((len(own), model.form(len(model.networks)).inputs), np.float32)
            inputs[:, : model.tree_column] = own
            if model.trees:
                inputs[:, model.tree_column] = stages[0] - model.trees.forests[0].base
            for stage, (network, messages) in enumerate(zip(model.networks, self.messages, strict=True)):
                margins, states = perturbed.outputs(
                    network, inputs, views.arcs, view, messages, settings.aggregate == "mean"
                )
                passed = perturbed.passed_on(network, margins, states, settings.pass_on == "states")
                inputs[:, model.output_column(stage) :][:, : passed.shape[1]] = passed
                stages.append(margins)
        return mix(np.array(stages, np.float64), model.weights)
