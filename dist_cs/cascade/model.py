"""A cascade as far as it has been fitted, and where each of its inputs sits in the workers' table."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from dist_cs.cascade.features.inputs import Degrees, Features
from dist_cs.cascade.features.model_input import FeatureSpec, ModelInput, Replayed
from dist_cs.cascade.features.som import Map
from dist_cs.cascade.folds import FoldAssignment
from dist_cs.cascade.prepared.model_input import PreparedInput
from dist_cs.cascade.settings import Settings
from dist_cs.cascade.stages.trees import TreeStages
from dist_cs.data.graph import Graph
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.features.quoted import with_quoted
from dist_cs.gnn.network import Array, Form, Network
from dist_cs.read.subsets import NONE, TRAIN
from dist_cs.shards.sample import GraphSample

_FEWEST_SUMMARISED = 4


@dataclass
class Cascade:
    """The input columns are: features, map coordinates, degrees, the trees' score, the label, earlier networks.

    Each stage reads a prefix of them.
    """

    asked: Settings
    undirected: bool
    spec: FeatureSpec
    features: Features
    degrees: Degrees
    fold_assignment: FoldAssignment
    som: Map | None = None
    trees: TreeStages | None = None
    networks: list[Network] = field(default_factory=list)
    weights: Array = field(default_factory=lambda: np.empty(0))
    """Of each forest and each network, in the final margin."""
    cut: KeptCut | None = None

    @property
    def finished(self) -> bool:
        return len(self.weights) > 0

    @cached_property
    def settings(self) -> Settings:
        """Those in force: the ones asked for, less what time forbids."""
        return self.spec.in_force(self.asked)

    @cached_property
    def relations(self) -> int:
        return len(self.spec.relations(self.undirected, self.settings.directions))

    @property
    def reads_neighbours(self) -> bool:
        """Whether anything reaches a node along its arcs. Among timed rows, only networks pass anything on."""
        return self.relations > 0 and bool(self.networks or self.spec.history is None)

    @property
    def summarised(self) -> int:
        """The most columns that the trees summarise over each relation. Many relations share what two would get."""
        most = self.settings.neighbourhood
        return min(most, max(_FEWEST_SUMMARISED, 2 * most // max(self.relations, 1)))

    def model_input(self, graph: Graph, replayed: Replayed | None = None) -> ModelInput:
        with keep_workers() as keeper:
            make = partial(_model_input, self.spec, graph, self.undirected, self.settings, replayed)
            return keeper.made_from((self, graph), make)

    def narrowed(self) -> Self:
        """Return this finished model without the history that nothing reads, so that it is never computed again."""
        if self.spec.history is None or self.trees is None or self.networks:
            return self
        features, stays = self.features.narrowed(self.trees.columns_read)
        wanted = with_quoted(features.derived.is_text, self.spec.history.features)
        spec = replace(self.spec, history=self.spec.history.among(wanted))
        return replace(self, spec=spec, features=features, trees=self.trees.among(stays))

    def keep_input(self, model_input: ModelInput) -> None:
        """Let `model_input` return this for its graph, until the `keep_workers` block around the call ends."""
        with keep_workers() as keeper:
            keeper.made_from((self, model_input.graph), lambda: model_input)

    @property
    def degree_column(self) -> int:
        return len(self.features) + 2 * self.settings.som

    @property
    def tree_column(self) -> int:
        """Also the number of inputs that no stage has made."""
        return self.degree_column + len(self.degrees)

    @property
    def label_column(self) -> int:
        return self.tree_column + self.settings.trees

    def output_column(self, stage: int) -> int:
        """Where the network of this stage, counted from 0, leaves its output for the next."""
        first = self.label_column + 2 * self.settings.label_inputs
        return first + stage * (1 + self.settings.state) if self.settings.pass_on == "states" else first

    def form(self, stage: int) -> Form:
        s = self.settings
        inputs = self.output_column(stage) + (stage > 0 and s.pass_on == "probability")
        # A network corrects the latest margin among its inputs, so it starts as good as the stage before it.
        offset = self.tree_column if s.trees else None
        if stage and s.pass_on == "states":
            offset = self.output_column(stage - 1)
        return Form(inputs, self.relations, s.encoder, s.hidden, s.state, s.readout, s.activation, offset)


def input_to_fit(
    graph: Graph, settings: Settings, replayed: Replayed | None = None, split: Array | None = None, seed: int = 0
) -> ModelInput:
    """Return the model input of a graph under a feature spec that is learnt from it, or from its train rows."""
    split = np.where(graph.labels >= 0, TRAIN, NONE) if split is None else split
    spec = FeatureSpec.fit(graph, settings, split, seed)
    return _model_input(spec, graph, graph.undirected, spec.in_force(settings), replayed)


def _model_input(
    spec: FeatureSpec, graph: Graph, undirected: bool, settings: Settings, replayed: Replayed | None
) -> ModelInput:
    model_input = spec.model_input(graph, undirected, settings, replayed)
    return PreparedInput.of(graph, model_input, settings) if isinstance(graph, GraphSample) else model_input
