"""The cascade as a scikit-learn style estimator of graphs."""

from dataclasses import asdict, replace
from typing import Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from dist_cs.cascade.driver import fit_cascade
from dist_cs.cascade.features.model_input import Replayed
from dist_cs.cascade.fitted import FittedCascade, check_graph
from dist_cs.cascade.fitting import Validation
from dist_cs.cascade.folds import FoldAssignment
from dist_cs.cascade.scoring import Scorer
from dist_cs.cascade.settings import NAMES, Settings, resolve, whole_number
from dist_cs.cascade.stages.summary import stage_warnings
from dist_cs.data.graph import Graph
from dist_cs.data.saved_split import MatchedSplit
from dist_cs.data.table import Dataset
from dist_cs.data.task import TrainingSet
from dist_cs.decision.blend import mix
from dist_cs.decision.costs import CostLike
from dist_cs.decision.cutoffs import Cutoff, f1_cutoff
from dist_cs.decision.decider import Decider
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.pu_calibration import PUCalibration
from dist_cs.decision.weighting import with_weights
from dist_cs.engine.keeping import keep_workers
from dist_cs.features.links import FitHistory
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
from dist_cs.read.subsets import NONE, TRAIN, VALID
from dist_cs.store.location import Place


class CascadeGNN(FittedCascade, BaseEstimator):
    """Boosted trees and fixed-point graph networks in stages, each building on the ones before.

    A setting that is left at None takes the preset's value. docs/methods.md lists those values.

    Args:
        method: "cascade", or one of its simpler forms: "layered", "gnn" or "mlp".
        preset: "default", or "paper" for the method as published.
        threads: The threads of each worker. It never changes a score.
        stages, go_on: The most networks, and the share of the loss that one must save for another to follow.
        stop_on, blend: Which rows decide whether a stage is kept, and whether to blend the stages or use the last.
        pass_on: What a network hands to the next: "states" or "probability".
        trees, neighbourhood: Whether trees come first, and the most columns that they summarise over neighbours.
        scaling: How numeric features are scaled: "quantile" or "standard".
        l1, l1_count: Whether a lasso selects the features, and how many.
        som, som_side: Whether a self-organising map adds features, and its cells along one side.
        degrees, triangles: Whether these counts are features of each node.
        label_inputs, hide: Whether known labels are inputs, and the share of them that a training step hides.
        directions, aggregate: Whether messages go "along" arcs, "both" ways or "none", and their "mean" or "sum".
        encoder, hidden, state, readout: The widths of a network's layers.
        activation, init: "relu" or "tanh", and "scaled" or "small" starting weights.
        contraction, bound: Whether a "bound" or a "penalty" makes the states converge, and the bound's factor.
        penalty_threshold, penalty_weight: Where the penalty starts, and its strength.
        tol, train_tol, max_sweeps: The relative change that ends a solve in scoring and in training, and its cap.
        half_precision: Whether training rounds its tables to 16 bits.
        loss, optimiser: "log" or "squared", and "adamw" or "rprop".
        learning_rate, weight_decay, dropout, averaging: AdamW's settings, dropout, and the weights' running average.
        epochs, patience, first_patience: The most epochs of a network, and how many may pass without a gain.
        balance, reweight, PC, NC: The paper's class weights at first, its weights after that, and their factors.

    Example:
        >>> import networkx as nx
        >>> graph = Graph.from_networkx(nx.karate_club_graph(), label="club", positive="Officer")
        >>> CascadeGNN(cost=(5, 20), stages=0).fit(graph).predict_proba(graph).shape
        (34, 2)
    """

    def __init__(
        self,
        *,
        method: str = "cascade",
        preset: str = "default",
        cost: CostLike | None = None,
        threshold: float | None = None,
        budget: int | None = None,
        cost_column: str | None = None,
        base_rate: float | None = None,
        review_cost: float | None = None,
        seed: int = 0,
        workers: int | None = None,
        threads: int | None = None,
        address: str | None = None,
        epochs: int | None = None,
        stages: int | None = None,
        tol: float | None = None,
        max_sweeps: int | None = None,
        l1: bool | None = None,
        l1_count: int | None = None,
        som: bool | None = None,
        som_side: int | None = None,
        scaling: str | None = None,
        degrees: bool | None = None,
        triangles: bool | None = None,
        trees: bool | None = None,
        neighbourhood: int | None = None,
        label_inputs: bool | None = None,
        hide: float | None = None,
        directions: str | None = None,
        aggregate: str | None = None,
        activation: str | None = None,
        encoder: int | None = None,
        hidden: int | None = None,
        state: int | None = None,
        readout: int | None = None,
        contraction: str | None = None,
        bound: float | None = None,
        penalty_threshold: float | None = None,
        penalty_weight: float | None = None,
        train_tol: float | None = None,
        half_precision: bool | None = None,
        loss: str | None = None,
        optimiser: str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        dropout: float | None = None,
        averaging: float | None = None,
        init: str | None = None,
        patience: int | None = None,
        first_patience: int | None = None,
        go_on: float | None = None,
        pass_on: str | None = None,
        balance: bool | None = None,
        reweight: bool | None = None,
        PC: float | None = None,
        NC: float | None = None,
        stop_on: str | None = None,
        blend: bool | None = None,
    ) -> None:
        given = locals()
        self.method, self.preset, self.cost, self.threshold, self.seed = method, preset, cost, threshold, seed
        self.budget, self.cost_column, self.base_rate, self.review_cost = budget, cost_column, base_rate, review_cost
        self.workers, self.threads, self.address = workers, threads, address
        for name in NAMES:
            setattr(self, name, given[name])

    def fit(
        self,
        graph: Graph | Dataset,
        *,
        checkpoint: Place | None = None,
        resume: bool = False,
        against: Estimator | None = None,
    ) -> Self:
        """Learn from the train nodes and tune on the valid nodes, of the graph's split or else of a seeded one.

        `checkpoint` is a folder to keep the fit's progress in. With `resume`, the fit goes on from what it holds.
        `against` is an earlier model, whose comparison with this one is left in `against_`.
        """
        graph = check_graph(graph)
        with keep_workers():
            return self._fit_with(lambda fenced: self._learn(fenced, checkpoint, resume), graph, against)

    def _learn(self, graph: Graph, checkpoint: Place | None, resume: bool) -> TrainingSet[Graph]:
        unconnected = graph.database is not None and not (graph.has_edges or graph.links)
        settings = resolve(self.method, self.preset, vars(self), timed=graph.timed or unconnected)
        if unconnected:
            settings = replace(settings, neighbourhood=0, label_inputs=settings.label_inputs and graph.timed)
        resources = self._resources()
        seed = whole_number("seed", self.seed, 0)
        training = self._training_set(graph, seed)
        self._warn(*training.warnings)
        history = FitHistory(graph, training.rows) if graph.timed and not graph.unheld else None
        with threadpool_limits(1):
            state, training, margins, valid, self.run_, warnings = fit_cascade(
                training,
                settings,
                seed,
                resources,
                checkpoint=checkpoint,
                resume=resume,
                replayed=history.of_past if history else None,
            )
            self._model, self.reliance_ = state.model, state.reliance
            self.margins_ = mix(margins, state.model.weights)
            self.decider_ = _decider(valid, self.margins_, training, settings)
            if graph.task.positives_only:
                self.decider_ = _listed_decider(self.margins_, training, graph, self.decider_.tuned_on)
        self.classes_, self.past_scores_ = np.array(graph.classes or (0, 1)), None
        self.stages_ = [asdict(stage) for stage in state.stages]
        if graph.task.by_time:
            self._score_after(training, graph, history.of_all if history else None)
        self._warn(*warnings, *stage_warnings(state.stages, settings))
        return training

    def _score_after(self, training: TrainingSet[Graph], graph: Graph, replayed: Replayed | None) -> None:
        """Score what the fit was not allowed to see, just as a saved model would."""
        if not graph.task.queues_trained_rows:  # a row's score must not depend on whether it is recognised
            self._model.fold_assignment = FoldAssignment.nobody()
        if training.moments is not None:
            clock = graph.line.clock
            learnt = with_weights(
                self.scoring(training.rows).decided(self.margins_, training.subsets), _weights(training.rows, graph)
            )
            periods = [learnt.append_column("period", clock.column(training.moments)).filter(training.subsets != NONE)]
            if training.test is not None:
                then = training.test.graph
                margins, scoring = self._later_margins(then), replace(self.scoring(then), in_fit=True)
                placing = None if self.budget is None else scoring.placing()
                scores = with_weights(scoring.decided(margins, None, placing), _weights(then, graph))
                tested = training.test.judged(scores)
                periods.append(tested.append_column("period", clock.column(np.full(len(tested), then.now))))
            self.past_scores_ = pa.concat_tables(periods)
        self.margins_ = self._later_margins(graph, replayed)

    def _later_margins(self, graph: Graph, replayed: Replayed | None = None) -> Array:
        model_input = self._model.model_input(graph, replayed)
        margins = self._in_fit(model_input, MatchedSplit(graph.ids, None), Scorer.stage_margins)
        release_freed_memory()
        return mix(margins, self._model.weights)[: len(graph)]


def _weights(moments: Graph, graph: Graph) -> Array | None:
    """Return the weights of some moments of a graph, if it is a sample that leaves nodes out."""
    return None if graph.weights_of() is None else moments.stands_for


def _listed_decider(margins: Array, training: TrainingSet[Graph], graph: Graph, tuned_on: str) -> Decider:
    """Calibrate on the train nodes too. Their margins are held out by fold, and confirmed cases are few."""
    learnt = np.isin(training.subsets, (TRAIN, VALID))
    pu_calibration = PUCalibration.of(
        margins[learnt], training.rows.labels[learnt], training.kept, graph.split is not None
    )
    return replace(
        Decider.of_pu_calibration(pu_calibration, int(learnt.sum()), "training and validation"), tuned_on=tuned_on
    )


def _decider(valid: Validation, margins: Array, training: TrainingSet[Graph], settings: Settings) -> Decider:
    decider = Decider.fit(valid.margins, valid.labels, weights=valid.weights)
    if valid.weights is not None:
        decider = replace(decider, rows=round(valid.weights.sum()))
    if settings.stop_on == "valid":
        return decider
    train = training.subsets == TRAIN
    weights = training.rows.weights_of(train)
    best = f1_cutoff(
        decider.probability(margins[train]), training.rows.labels[train], 1 if weights is None else weights
    )
    fallback = Cutoff(max(best, 0.0), "the best F1 on the training rows")
    return replace(decider, fallback=fallback, tuned_on="training and validation")
