"""Fit a cascade stage by stage, on one group of workers or, if that is lost, on the next."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.special import expit

from dist_cs.cascade.features import som
from dist_cs.cascade.features.inputs import Degrees, Features
from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.features.neighbourhood import Neighbourhood
from dist_cs.cascade.features.selection import select_l1
from dist_cs.cascade.folds import NO_FOLD, FoldAssignment, Known
from dist_cs.cascade.labels import HASHES, MARKS, SUBSET, TARGET, FitMarking, marks_of, with_targets
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.reasons.reliance import reliance
from dist_cs.cascade.scoring import Scorer
from dist_cs.cascade.settings import Settings
from dist_cs.cascade.stages import trees
from dist_cs.cascade.stages.summary import Stage
from dist_cs.cascade.stages.tree_rows import TreeRows
from dist_cs.cascade.stages.weights import balancing_weights, cascade_weights
from dist_cs.data.split_rule import SplitRule
from dist_cs.data.splits import assign_folds
from dist_cs.decision import weighting
from dist_cs.decision.blend import fit_blend, mix
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.cutoffs import f1_cutoff
from dist_cs.decision.reliance import Reliance
from dist_cs.engine.group import Group
from dist_cs.engine.worker import PartitionWorker
from dist_cs.errors import InputError
from dist_cs.gnn.losses import log_loss
from dist_cs.gnn.network import Array, Network, lipschitz_bound
from dist_cs.gnn.runner import Tally
from dist_cs.gnn.training import LabelledNodes, Progress, Trainer
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TRAIN, VALID

log = logging.getLogger(__name__)

_LEAST_GAIN = 0.5  # in summed validation log loss; one more fitted weight gains this much by chance
_CLEAR_GAIN = 5.0  # in the same loss
_MIXED = "mixed"  # the workers' table of blended margins
_TRIAL = 100  # epochs, after which a network trains on only while it gains that much


@dataclass
class FitState:
    """All that a fit has learnt so far. It holds no node states, so it can go on with any number of workers."""

    model: Cascade
    stages: list[Stage] = field(default_factory=list)
    progress: Progress | None = None
    """Of the network in training."""
    tally: Tally = field(default_factory=Tally)
    """Of that network's solves."""
    reliance: list[Reliance] | None = None
    """It is measured last, so no checkpoint holds it."""

    @classmethod
    def start(cls, model_input: ModelInput, split: Array, asked: Settings, seed: int) -> Self:
        """Learn what needs no workers."""
        graph, settings = model_input.graph, model_input.spec.in_force(asked)
        nodes = np.flatnonzero(split == TRAIN)
        targets = graph.labels[nodes].astype(np.float64)
        known = Known(nodes, targets, assign_folds(targets, seed))
        features = Features.fit(model_input, "quantile" if settings.scaling == "quantile" else "standard")
        if settings.l1 and len(features):
            kept = select_l1(features.of(model_input, nodes), targets, known.folds, settings.l1_count)
            log.info("L1 selection keeps %d of %d feature columns", len(kept), len(features))
            features = replace(features, kept=kept)
        degrees = Degrees.fit(model_input, settings.degrees)
        if not len(features) and (settings.som or not len(degrees)):
            raise InputError(
                "No feature varies between nodes. Add feature columns to the node file, or use the default method "
                "and preset without --som, which can learn from the nodes' degrees if those vary."
            )
        # Only a later stage, or a calibration on the train rows, needs their scores from trees that did not see them.
        by_folds = settings.stages or settings.stop_on == "train" or graph.task.queues_trained_rows or not graph.timed
        fold_assignment = FoldAssignment.of(graph.ids, known) if by_folds else FoldAssignment.nobody()
        return cls(Cascade(asked, graph.undirected, model_input.spec, features, degrees, fold_assignment))


class Validation(NamedTuple):
    """The final margins of the valid rows, or of a weighted sample of them, and their labels."""

    margins: Array
    labels: Array
    weights: Array | None


class Fitting:
    """One group's attempt to finish a fit. It reads the labels of the train and valid nodes, and no others."""

    def __init__(
        self,
        group: Group,
        model_input: ModelInput,
        split: Array,
        state: FitState,
        seed: int,
        threads: int,
        rule: SplitRule | None = None,
    ) -> None:
        """`rule` divides the rows that the model input's graph is a sample of."""
        self._state, self._model, self._settings = state, state.model, state.model.settings
        self._seed, self._threads, self._rule = seed, threads, rule
        shown, trained_in = np.flatnonzero(split == TRAIN), np.full(len(model_input.graph), NO_FOLD, np.int8)
        fold_assignment = state.model.fold_assignment
        if len(fold_assignment.folds):
            trained_in[shown] = (
                fold_assignment.folds_of(model_input.graph.ids.take(shown))
                if model_input.graph.timed
                else fold_assignment.folds
            )
        graph = model_input.graph
        known = fold_assignment.known(graph, shown, trained_in, hiding=self._settings.label_inputs)
        marks = with_targets(marks_of(len(graph), known, trained_in), split, graph.labels)
        marking = None if rule is None else FitMarking(rule, len(fold_assignment.folds) > 0)
        self._scorer = Scorer(group, model_input, state.model, marks, marking)
        self._train = self._scorer.known
        nodes = np.flatnonzero(split == VALID)
        self._valid = Known(nodes, model_input.graph.labels[nodes].astype(np.float64), np.full(len(nodes), NO_FOLD))
        learnt = np.append(shown, nodes)
        self._tree_rows = TreeRows(group, learnt, graph.task.hashes(graph, learnt), seed)
        self.validation = Validation(np.empty(0), np.empty(0), None)
        """At the end, what the fit is calibrated on."""
        self.margins = np.empty((0, len(model_input)))
        """At the end, a row for each kept stage."""

    def steps(self) -> Iterator[None]:
        """Fit what the state lacks. At each yield, a copy of the state would lead to the same model."""
        model, settings, scorer = self._model, self._settings, self._scorer
        graph = scorer.model_input.graph
        refits = not graph.task.queues_trained_rows
        if settings.som and not model.som:
            average = settings.aggregate == "mean"
            model.som = som.fit_map(scorer.group, len(model.features), settings.som_side, average, self._seed)
            yield
        scorer.place_on_map()
        if settings.trees and not model.trees:
            model.trees = self._fit_trees()
            if not refits:
                self._tree_rows.release()
            yield
        by_trees = self.margins = scorer.tree_margins()
        if model.trees and not self._state.stages:
            for name, forest, margins in zip(trees.NAMES, model.trees.forests, by_trees, strict=False):
                self._record(Stage(name, True, rounds=forest.rounds), margins)
        if model.networks:
            self.margins = np.concatenate([by_trees, self._network_margins(model.networks)])
        while len(model.networks) < settings.stages and self._worth_another():
            yield from self._add_network(by_trees)
            yield
        if settings.label_inputs and model.networks and not self._needs_training_scores:
            self.margins = np.concatenate([by_trees, scorer.network_margins(model.networks)])
        model.weights = self._blend(self.margins)
        for stage, weight in zip(self._state.stages, model.weights, strict=False):
            stage.weight = float(weight)
        scorer.remember(True)
        self.validation = self._validation()
        # The latest rows are the most like those to come. The margins above, which calibrate, have not seen them.
        if model.trees and refits:
            model.trees = model.trees.refitted(self._tree_rows, self._threads, graph.timed)
        if graph.task.by_time:  # they are scored again, and timed rows exactly
            scorer.forget()
        self._state.reliance = reliance(scorer, self._valid.nodes, self._seed)

    def _validation(self) -> Validation:
        valid, scorer = self._valid, self._scorer
        if self._rule is None or not self._rule.learns:
            margins = mix(self.margins[:, valid.nodes], self._model.weights)
            return Validation(margins, valid.targets, scorer.model_input.graph.weights_of(valid.nodes))
        scorer.mix_on_workers(_MIXED, out_of_fold=False)
        sample = weighting.drawn(scorer.group.collect(scorer.group.submit(_valid_candidates)))
        return Validation(sample["margin"].to_numpy(), sample["label"].to_numpy(), weighting.weights_in(sample))

    def _worth_another(self) -> bool:
        """Whether every stage was kept, and the last network gained enough for the next to have a chance."""
        if not all(stage.kept for stage in self._state.stages):
            return False
        if not self._model.networks or len(self.margins) < 2 or not self._settings.go_on:
            return True
        before = self._merit(self.margins[:-1])
        return self._merit(self.margins) - before >= self._settings.go_on * abs(before)

    def _fit_trees(self) -> trees.TreeStages:
        model, settings = self._model, self._settings
        width, linked = model.tree_column, model.relations > 0
        wanted = Neighbourhood(width, model.relations, np.arange(width * linked), settings.label_inputs and linked)
        group, most = self._scorer.group, model.summarised
        return trees.TreeStages.fit(group, wanted, most, self._tree_rows, self._threads, model.spec.history is not None)

    def _add_network(self, by_trees: Array) -> Iterator[None]:
        state, model, settings, scorer = self._state, self._model, self._settings, self._scorer
        index, runner = len(model.networks), scorer.runner
        name = f"network {index + 1}"
        log.info("Training %s", name)
        runner.forget()
        scorer.show(np.ones(len(self._train.nodes), bool), "cold", settings.tol)
        # Earlier networks change only with the labels that they are shown.
        show = scorer.show if settings.label_inputs else lambda *_: None
        trainer = Trainer(runner, model.form(index), settings, *self._examples(), show, (self._seed, index))
        progress = state.progress = state.progress or trainer.start()
        runner.tally = state.tally
        with closing(trainer.spans(progress)) as spans:
            for _ in spans:
                if self._is_hopeless(trainer, progress):
                    break
                yield

        runner.release()
        network = trainer.network(progress.best)
        margins = np.concatenate([by_trees, self._network_margins([*model.networks, network])])
        kept = not len(self.margins) or self._merit(margins) > self._merit(self.margins) + self._least_gain
        stage = Stage.of_network(name, kept, progress.epoch, state.tally, self._contraction(network))
        if scorer.last_solve and scorer.last_solve.residuals:
            stage.residuals = [list(point) for point in enumerate(scorer.last_solve.residuals, 1)]
        self._record(stage, margins[-1])
        state.progress, state.tally, runner.tally = None, Tally(), Tally()
        if kept:
            model.networks.append(network)
            self.margins = margins

    def _is_hopeless(self, trainer: Trainer, progress: Progress) -> bool:
        """Whether a network that is still improving has had its trial, and adds next to nothing to the blend."""
        settings = self._settings
        impatient = settings.first_patience < settings.patience and settings.blend and settings.stop_on == "valid"
        if not impatient or progress.epoch < _TRIAL or not len(self.margins):
            return False
        margins = np.zeros((1, self.margins.shape[1]))
        margins[0, self._valid.nodes] = trainer.valid_margins(progress.best)
        trainer.runner.forget()
        return self._merit(np.concatenate([self.margins, margins])) < self._merit(self.margins) + _CLEAR_GAIN

    @property
    def _needs_training_scores(self) -> bool:
        return self._settings.reweight or self._settings.stop_on == "train"

    def _network_margins(self, networks: list[Network]) -> Array:
        return self._scorer.network_margins(networks, out_of_fold=self._needs_training_scores)

    def _examples(self) -> tuple[LabelledNodes, LabelledNodes]:
        """The train and the valid nodes, weighed for the next network."""
        settings, train = self._settings, self._train

        def weights(subset: Known) -> Array:
            if settings.reweight and len(self.margins):
                cutoff = f1_cutoff(expit(self.margins[-1, train.nodes]), train.targets)
                predictions = expit(self.margins[-1, subset.nodes])
                return cascade_weights(subset.targets, predictions, cutoff, settings.PC, settings.NC)
            if settings.balance:
                return balancing_weights(subset.targets, float(train.targets.mean()))
            return np.ones(len(subset.nodes))

        valid = self._valid
        return LabelledNodes(train.nodes, train.targets, weights(train)), LabelledNodes(
            valid.nodes, valid.targets, weights(valid)
        )

    def _blend(self, margins: Array) -> Array:
        if self._settings.blend:
            return fit_blend(margins[:, self._valid.nodes], self._valid.targets)
        return np.eye(len(margins))[-1]

    @property
    def _least_gain(self) -> float:
        return _LEAST_GAIN if self._settings.stop_on == "valid" else 0.0

    def _merit(self, margins: Array) -> float:
        """What a cascade of these stages achieves: its training AUROC, or minus its calibrated validation loss."""
        subset = self._train if self._settings.stop_on == "train" else self._valid
        mixed = mix(margins[:, subset.nodes], self._blend(margins))
        if self._settings.stop_on == "train":
            return auroc(mixed, subset.targets) or -inf
        fitted = Calibration.fit(mixed, subset.targets)
        return -log_loss(fitted.slope * mixed + fitted.intercept, subset.targets, np.ones(len(mixed)))[0]

    def _contraction(self, network: Network) -> float | None:
        """Of the network solved last: its guaranteed factor, or the largest column sum of its Jacobian."""
        settings, runner = self._settings, self._scorer.runner
        if not network.form.relations:
            return None
        if settings.contraction == "bound":
            return lipschitz_bound(network.form, network.weights)
        runner.solve(network, "cold", settings.tol, both_ways=True)
        return runner.penalty(settings.penalty_threshold, settings.penalty_weight)[1]

    def _record(self, stage: Stage, margins: Array) -> None:
        stage.valid_auroc = auroc(margins[self._valid.nodes], self._valid.targets)
        log.info(
            "%s: validation AUROC %.4f%s", stage.name.capitalize(), stage.valid_auroc, ", dropped" * (not stage.kept)
        )
        self._state.stages.append(stage)


def _valid_candidates(worker: PartitionWorker) -> pa.Table:
    rows = np.flatnonzero(worker.tables[MARKS][:, SUBSET] == VALID)
    margins, labels = worker.tables.pop(_MIXED)[rows, 0], worker.tables[MARKS][rows, TARGET]
    found = pa.table({"margin": margins, "label": labels})
    return weighting.merged([weighting.entered(found, worker.tables[HASHES][rows, 0], labels == 1, expit(margins))])
