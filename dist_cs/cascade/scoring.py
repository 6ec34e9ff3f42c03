"""Run a cascade's stages on a group of workers. Fitting and prediction both score through here."""

import zlib
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from dist_cs.cascade.features import som
from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.folds import FOLDS, NO_FOLD
from dist_cs.cascade.labels import FOLD, MARKS, SUBSET, TRAINED_IN, Marking, blank_marks, known_in, put_marks
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.sizing import check_workers
from dist_cs.decision.blend import mix
from dist_cs.engine.group import Group
from dist_cs.engine.worker import KEPT, PartitionWorker
from dist_cs.gnn import forward
from dist_cs.gnn.forward import INPUTS, keep_margins
from dist_cs.gnn.network import Array, Network
from dist_cs.gnn.runner import Runner
from dist_cs.gnn.solver import Solve

_MEMO = "margins"


class Scorer:
    """The workers' view of one graph under one model.

    `marks` are those of the graph's rows, and `marking` gives those of any others that the workers hold.
    """

    def __init__(
        self, group: Group, model_input: ModelInput, model: Cascade, marks: Array, marking: Marking | None
    ) -> None:
        check_workers(group, model)
        model_input = model_input.completed(group)
        self.group, self.model_input, self.model = group, model_input, model
        group.submit(blank_marks)
        if marking is not None:
            model_input.mark(group, marking)
        drawn = model_input.sampled
        put_marks(group, drawn, marks[drawn])
        self._terms = [model_input.numbers(drawn), marks[drawn, :SUBSET]]
        self._read_marks()
        self.last_solve: Solve | None = None
        settings = model.settings
        width = model.form(max(len(model.networks) - 1, 0)).inputs
        self.runner = Runner(
            group,
            width=width,
            relations=model.relations,
            average=settings.aggregate == "mean",
            max_sweeps=settings.max_sweeps,
        )
        model_input.load(group, model, width)

    def stage_margins(self, *, out_of_fold: bool = True) -> Array:
        """Return a row of margins for each forest and each network of a finished model.

        The workers keep theirs, so that a fit, its scores and its reasons need only one pass over the graph.
        """
        self.place_on_map()
        memo, networks = self.group.memo.get(_MEMO), self.model.networks
        if memo is None or not memo.serves(self._memo(False)):
            margins = np.concatenate([self.tree_margins(), self.network_margins(networks, out_of_fold=out_of_fold)])
            self.remember(out_of_fold)
            return margins
        self._show_tree_margins()
        if out_of_fold and not memo.out_of_fold:
            self._hide_folds(networks)
            self.remember(True)
        return self.kept_margins(out_of_fold=out_of_fold)

    def remember(self, out_of_fold: bool) -> None:
        """Note that the workers keep this model's margins, and whether those with each fold's labels hidden too."""
        self.group.memo[_MEMO] = self._memo(out_of_fold)

    def forget(self) -> None:
        """Note that the margins which the workers keep are no longer this model's."""
        self.group.memo[_MEMO] = None

    def kept_margins(self, stages: range | None = None, *, out_of_fold: bool = False) -> Array:
        """Read the stages' margins of the model input's nodes. Unless `out_of_fold`, every known label is shown."""
        stages = range(self._forests + len(self.model.networks)) if stages is None else stages
        margins = [self.group.read(self._table(stage, out_of_fold), self._held)[:, 0] for stage in stages]
        return np.reshape(margins, (len(stages), len(self._held)))

    def mix_on_workers(self, table: str, *, out_of_fold: bool = True) -> None:
        """Blend the kept margins of every row into a table of the workers."""
        weights = self.model.weights
        self.group.submit(_mix, [self._table(stage, out_of_fold) for stage in range(len(weights))], weights, table)

    def around(self, nodes: Array) -> Self:
        """Return this scorer over a model input that holds the arcs of these nodes, and their neighbours."""
        near = copy(self)
        near.model_input = self.model_input.around(nodes)
        near.model_input.locate(self.group)
        near._read_marks()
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
            self.model.trees.keep_margins(self.group, tables, self.model_input.wanted(self.group, self.model.finished))
        self._show_tree_margins()
        return self.kept_margins(range(self._forests))

    def network_margins(self, networks: Sequence[Network], *, out_of_fold: bool = True) -> Array:
        """Solve the networks from zero. If `out_of_fold`, a known node is scored with its own fold's labels hidden."""
        self.group.memo[_MEMO], stages = None, range(self._forests, self._forests + len(networks))
        exact = self.model.finished and self.model.spec.history is not None
        solves = self.solve_each(networks, NO_FOLD, in_order=exact)
        for stage, _ in zip(stages, solves, strict=True):
            self.group.submit(keep_margins, _kept(stage))
        if out_of_fold:
            self._hide_folds(networks)
        return self.kept_margins(stages, out_of_fold=out_of_fold)

    def show(self, shown: Array, slot: str, tol: float) -> None:
        """Bring the next network's inputs up to date: these known labels, and what the kept networks make of them."""
        if self.model.settings.label_inputs:
            columns = _label_columns(self.known.targets, shown)
            if self.model_input.graph.unheld_labels:  # the others are hidden as often, by a draw of their own
                draw = zlib.crc32(np.packbits(shown).tobytes()), 1 - shown.mean()
                self.group.submit(_show_labels, self.model.label_column, NO_FOLD, draw)
            self.runner.set_inputs(self._known_rows, self.model.label_column, columns)
        for stage, network in enumerate(self.model.networks):
            self.runner.solve(network, f"{slot}/{stage}", tol)
            self._pass_on(stage)

    def solve_each(self, networks: Sequence[Network], hidden: int, *, in_order: bool = False) -> Iterator[Solve]:
        """Solve the networks from zero, with one fold's labels `hidden`. The workers hold each one at its yield."""
        if self.model.settings.label_inputs:
            self.group.submit(_show_labels, self.model.label_column, hidden, None)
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

    def _read_marks(self) -> None:
        self._held = self.group.select()
        marks = self.group.read(MARKS, self._held)
        self.known, self.trained_in = known_in(marks), marks[:, TRAINED_IN]
        self._known_rows = self.group.select(self.known.nodes)

    def _table(self, stage: int, out_of_fold: bool) -> str:
        """Name the table of a stage's margins. Trees hide a row's own fold by themselves."""
        return _kept(stage, out_of_fold and self.model.settings.label_inputs and stage >= self._forests)

    def _hide_folds(self, networks: Sequence[Network]) -> None:
        """Keep a second table of each network's margins, in which each known row had its own fold hidden."""
        if not self.model.settings.label_inputs or not networks:
            return
        stages = range(self._forests, self._forests + len(networks))
        counts = np.sum(self.group.collect(self.group.submit(_start_hiding, stages)), axis=0)
        for fold in np.flatnonzero(counts[:FOLDS]).tolist():
            for stage, _ in zip(stages, self.solve_each(networks, fold), strict=True):
                self.group.submit(_keep_hidden, stage, fold)

    def _memo(self, out_of_fold: bool) -> "_Memo":
        return _Memo(self.model, self.model_input.identity, self._terms, out_of_fold)

    def _show_tree_margins(self) -> None:
        if self.model.trees and self.model.settings.stages:
            self.group.submit(_copy_margins, self.model.tree_column, self.model.trees.forests[0].base)

    def _pass_on(self, stage: int) -> None:
        self.runner.pass_on(self.model.output_column(stage), with_states=self.model.settings.pass_on == "states")


class _Memo(NamedTuple):
    """What the margins that a group's workers keep were made from."""

    model: Cascade
    graph: object
    terms: list[Array]
    out_of_fold: bool

    def serves(self, other: "_Memo") -> bool:
        alike = all(map(np.array_equal, self.terms, other.terms))
        return self.model is other.model and self.graph is other.graph and alike


def _kept(stage: int, hidden: bool = False) -> str:
    return f"{KEPT}{'hidden' if hidden else 'margins'}/{stage}"


def _label_columns(targets: Array, shown: Array) -> Array:
    return np.asarray(np.column_stack([targets, 1 - targets]) * shown[:, None], np.float32)


def _show_labels(worker: PartitionWorker, column: int, hidden: int, draw: tuple[int, float] | None) -> None:
    """Show every known label but those of one fold. A `draw` is a seed, and a share of the labels to hide as well."""
    for block in worker.blocks:
        known = known_in(worker.tables[MARKS][block.rows])
        shown = (known.folds != hidden) | (hidden == NO_FOLD)
        if draw is not None:
            shown &= np.random.default_rng([draw[0], block.number]).random(len(shown)) >= draw[1]
        worker.tables[INPUTS][block.low + known.nodes, column : column + 2] = _label_columns(known.targets, shown)


def _start_hiding(worker: PartitionWorker, stages: range) -> Array:
    """Copy the margins of these stages, and count the known rows of each fold."""
    for stage in stages:
        worker.table(_kept(stage, True), 1, np.float64)[:] = worker.tables[_kept(stage)]
    return np.bincount(worker.tables[MARKS][:, FOLD], minlength=NO_FOLD + 1)


def _keep_hidden(worker: PartitionWorker, stage: int, fold: int) -> None:
    rows = np.flatnonzero(worker.tables[MARKS][:, FOLD] == fold)
    worker.tables[_kept(stage, True)][rows, 0] = np.concatenate(forward.margins(worker, rows))


def _copy_margins(worker: PartitionWorker, column: int, base: float) -> None:
    worker.tables[INPUTS][:, column] = worker.tables[_kept(0)][:, 0] - base


def _mix(worker: PartitionWorker, names: list[str], weights: Array, table: str) -> None:
    stages = np.array([worker.tables[name][:, 0] for name in names])
    worker.table(table, 1, np.float64)[:, 0] = mix(stages, weights)
