"""Run a cascade's stages on a group of workers. Fitting and prediction both score through here."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from dist_cs.cascade.features import som
from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.folds import FOLDS, NO_FOLD, Known
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.prepared.model_input import PreparedInput
from dist_cs.cascade.sizing import check_workers
from dist_cs.decision.blend import mix
from dist_cs.engine.group import Group
from dist_cs.engine.worker import KEPT, PartitionWorker
from dist_cs.gnn.forward import INPUTS, keep_margins
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.runner import Runner
from dist_cs.gnn.solver import Solve
from dist_cs.memory import release_freed_memory

_MEMO = "margins"


class Scorer:
    """The workers' view of one graph under one model.

    `shown` are the nodes whose labels may be inputs, and `trained_in` has the fold of each row in the fit.
    """

    def __init__(self, group: Group, model_input: ModelInput, model: Cascade, shown: Array, trained_in: Array) -> None:
        check_workers(group, model)
        model_input = model_input.completed(group)
        self.group, self.model_input, self.model = group, model_input, model
        self.trained_in = np.pad(trained_in, (0, len(model_input) - len(trained_in)), constant_values=NO_FOLD)
        self.known: Known = model.fold_assignment.known(
            model_input.graph, shown, trained_in, hiding=model.settings.label_inputs
        )
        self.last_solve: Solve | None = None
        self._known_rows = group.select(shown)
        settings = model.settings
        width = model.form(max(len(model.networks) - 1, 0)).inputs
        self.runner = Runner(
            group,
            width=width,
            relations=model.relations,
            average=settings.aggregate == "mean",
            max_sweeps=settings.max_sweeps,
        )
        self._held = group.select()
        self._load_inputs(width)

    def stage_margins(self, *, out_of_fold: bool = True) -> Array:
        """Return a row of margins for each forest and each network of a finished model.

        The workers keep theirs, so that a fit, its scores and its reasons need only one pass over the graph.
        """
        self.place_on_map()
        memo, networks = self.group.memo.get(_MEMO), self.model.networks
        if memo is None or not memo.serves(self._memo(None)):
            margins = np.concatenate([self.tree_margins(), self.network_margins(networks, out_of_fold=out_of_fold)])
            self.remember(margins if out_of_fold else None)
            return margins
        self._show_tree_margins()
        margins = self.kept_margins()
        if out_of_fold and memo.out_of_fold is not None:
            margins[:, self.known.nodes] = memo.out_of_fold
        elif out_of_fold:
            self._hide_folds(networks, margins[self._forests :])
        return margins

    def remember(self, out_of_fold: Array | None) -> None:
        """Note that the workers keep this model's margins. `out_of_fold` are those with each fold's labels hidden."""
        self.group.memo[_MEMO] = self._memo(None if out_of_fold is None else out_of_fold[:, self.known.nodes])

    def forget(self) -> None:
        """Note that the margins which the workers keep are no longer this model's."""
        self.group.memo[_MEMO] = None

    def kept_margins(self, stages: range | None = None) -> Array:
        """Read the stages' margins of the model input's nodes, as they are when every known label is shown."""
        stages = range(self._forests + len(self.model.networks)) if stages is None else stages
        margins = [self.group.read(_kept(stage), self._held)[:, 0] for stage in stages]
        return np.reshape(margins, (len(stages), len(self._held)))

    def mix_on_workers(self, table: str) -> None:
        """Blend the kept margins of every row into a table of the workers."""
        self.group.submit(_mix, self.model.weights, table)

    def around(self, nodes: Array) -> Self:
        """Return this scorer over a model input that holds the arcs of these nodes, and their neighbours."""
        near = copy(self)
        near.model_input = self.model_input.around(nodes)
        near.model_input.locate(self.group)
        near._held = self.group.select()
        return near

    def place_on_map(self) -> None:
        if self.model.som:
            som.place(self.group, self.model.som, len(self.model.features))

    def tree_margins(self) -> Array:
        """Return a row of margins for each forest, and hand the networks that of the forest which reads no label.

        They must not see the other: a neighbour's score would carry the label that a training step hides.
        """
        self.group.memo[_MEMO] = None
        if self.model.trees:
            tables = [_kept(stage) for stage in range(self._forests)]
            self.model.trees.keep_margins(self.group, self.known, self.trained_in, tables)
        self._show_tree_margins()
        return self.kept_margins(range(self._forests))

    def network_margins(self, networks: Sequence[Network], *, out_of_fold: bool = True) -> Array:
        """Solve the networks from zero. If `out_of_fold`, a known node is scored with its own fold's labels hidden."""
        self.group.memo[_MEMO], stages = None, range(self._forests, self._forests + len(networks))
        exact = self.model.finished and self.model.spec.history is not None
        solves = self.solve_each(networks, np.ones(len(self.known.nodes), bool), in_order=exact)
        for stage, _ in zip(stages, solves, strict=True):
            self.group.submit(keep_margins, _kept(stage))
        margins = self.kept_margins(stages)
        if out_of_fold:
            self._hide_folds(networks, margins)
        return margins

    def show(self, shown: Array, slot: str, tol: float) -> None:
        """Bring the next network's inputs up to date: these known labels, and what the kept networks make of them."""
        self._show_labels(shown)
        for stage, network in enumerate(self.model.networks):
            self.runner.solve(network, f"{slot}/{stage}", tol)
            self._pass_on(stage)

    def solve_each(self, networks: Sequence[Network], shown: Array, *, in_order: bool = False) -> Iterator[Solve]:
        """Solve the networks in turn, from zero. At each yield the workers hold that network's tables."""
        self._show_labels(shown)
        for stage, network in enumerate(networks):
            if stage:
                self._pass_on(stage - 1)
            self.runner.forget()
            if in_order:
                self.last_solve = self.runner.solve_in_order(network)
            else:
                self.last_solve = self.runner.solve(network, "cold", self.model.settings.tol)
            yield self.last_solve

    @property
    def _forests(self) -> int:
        return len(self.model.trees.forests) if self.model.trees else 0

    def _load_inputs(self, width: int) -> None:
        """Give the workers the features and the degrees, unless they still hold them from the last piece of work."""
        group, model_input, model = self.group, self.model_input, self.model
        if isinstance(model_input, PreparedInput):
            group.submit(_blank_inputs, 0)
            model_input.load(group, model.features, model.degrees, model.degree_column)
            return
        held_model, held_graph, held_width = group.memo.get(INPUTS, (None, None, 0))
        if held_model is model and held_graph is model_input.identity and held_width == width:
            group.submit(_blank_inputs, model.tree_column)
        else:
            release_freed_memory()  # the derived columns leave much behind
            group.submit(_blank_inputs, 0)
            group.write(INPUTS, 0, lambda nodes: model.features.of(model_input, nodes))
            degrees = model.degrees.of(model_input)
            group.write(INPUTS, model.degree_column, lambda nodes: degrees[nodes])
            group.memo[INPUTS] = model, model_input.identity, width

    def _hide_folds(self, networks: Sequence[Network], margins: Array) -> None:
        known = self.known
        for fold in range(FOLDS) if self.model.settings.label_inputs else ():
            if len(hidden := known.nodes[known.folds == fold]):
                chosen = self.group.select(hidden)
                for row, _ in zip(margins, self.solve_each(networks, known.folds != fold), strict=True):
                    row[hidden] = self.runner.margins(chosen)

    def _memo(self, out_of_fold: Array | None) -> "_Memo":
        trained, known, places = np.flatnonzero(self.trained_in != NO_FOLD), self.known, self.model_input.numbers
        terms = [places(known.nodes), known.targets, known.folds, places(trained), self.trained_in[trained]]
        return _Memo(self.model, self.model_input.identity, terms, out_of_fold)

    def _show_tree_margins(self) -> None:
        if self.model.trees:
            self.group.submit(_copy_margins, self.model.tree_column, self.model.trees.forests[0].base)

    def _show_labels(self, shown: Array) -> None:
        if self.model.settings.label_inputs:
            targets = self.known.targets
            columns = (np.column_stack([targets, 1 - targets]) * shown[:, None]).astype(np.float32)
            self.runner.set_inputs(self._known_rows, self.model.label_column, columns)

    def _pass_on(self, stage: int) -> None:
        self.runner.pass_on(self.model.output_column(stage), with_states=self.model.settings.pass_on == "states")


class _Memo(NamedTuple):
    """What the margins that a group's workers keep were made from."""

    model: Cascade
    graph: object
    terms: list[Array]
    out_of_fold: Array | None

    def serves(self, other: "_Memo") -> bool:
        alike = all(map(np.array_equal, self.terms, other.terms))
        return self.model is other.model and self.graph is other.graph and alike


def _kept(stage: int) -> str:
    return f"{KEPT}margins/{stage}"


def _blank_inputs(worker: PartitionWorker, first: int) -> None:
    worker.tables[INPUTS][:, first:] = 0


def _copy_margins(worker: PartitionWorker, column: int, base: float) -> None:
    worker.tables[INPUTS][:, column] = worker.tables[_kept(0)][:, 0] - base


def _mix(worker: PartitionWorker, weights: Array, table: str) -> None:
    stages = np.array([worker.tables[_kept(stage)][:, 0] for stage in range(len(weights))])
    worker.table(table, 1, np.float64)[:, 0] = mix(stages, weights)
