"""All that a fitted cascade does: score, explain, save and load.

It is apart from `CascadeGNN` so that `predict` and `explain` need not wait a second for scikit-learn to import.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from dist_cs.cascade.driver import workers_for
from dist_cs.cascade.features.model_input import ModelInput
from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.labels import ModelMarking, shown_labels
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.reasons.columns import derived_columns
from dist_cs.cascade.reasons.effects import NodeEffects, Question, effects
from dist_cs.cascade.reasons.inputs import descriptions, named_inputs
from dist_cs.cascade.reasons.table import GraphReasons
from dist_cs.cascade.scoring import Scorer
from dist_cs.cascade.settings import whole_number
from dist_cs.cascade.sizing import check_machine
from dist_cs.cascade.stages.summary import capped_warning
from dist_cs.cases.in_memory import class_words
from dist_cs.data.graph import Graph
from dist_cs.data.saved_split import MatchedSplit
from dist_cs.data.table import Dataset, Table, held
from dist_cs.decision.blend import mix
from dist_cs.decision.costs import optional_cost
from dist_cs.decision.drift import check_rows
from dist_cs.decision.explainer import Explainer
from dist_cs.decision.reasons import check_top, feature_table, find_rows, reason_table
from dist_cs.decision.scores import known_rows
from dist_cs.engine.group import Group
from dist_cs.engine.launch import Resources
from dist_cs.errors import InputError, warn
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.gnn.network import Array
from dist_cs.gnn.runner import Tally
from dist_cs.read.names import match
from dist_cs.read.options import Label
from dist_cs.shards import drawing
from dist_cs.shards.estimator import BlockEstimator
from dist_cs.shards.sample import TableSample
from dist_cs.shards.scores import MARGINS
from dist_cs.store.records import from_state

T = TypeVar("T")


class FittedCascade(BlockEstimator):
    method: str
    preset: str
    workers: int | None = None
    threads: int | None = None
    address: str | None = None
    _model: Cascade
    _KIND = "cascade"

    def predict_proba(self, graph: Graph | Dataset) -> Array:
        """A row per node and a column per class of `classes_`. The second column is the costly class."""
        costly = self.scoring(graph).probabilities()
        return np.column_stack([1 - costly, costly])

    def predict(self, graph: Graph | Dataset) -> Array:
        """Each node's class as decided: the costly one where it is flagged."""
        return self.classes_[self.score_table(graph)["flag"].to_numpy().astype(np.intp)]

    def explain(self, graph: Graph | Dataset, ids: Sequence[Any], *, top: int = 5, raising: bool = False) -> pa.Table:
        """The `top` inputs and neighbours that pushed each node's score the way that it went or, with `raising`, up.

        The columns are id, kind, name, effect, words and code. An effect is what the node's log odds lose when that
        input and those like it take their usual values, or when that neighbour goes.
        """
        graph = check_graph(self.scoring(graph).rows.including(ids))
        matched, model, decider = self._saved_split.match(graph), self._model, self.decider_
        check_top(top)
        model_input, nodes = self._model_input(graph), find_rows(graph, ids)
        named = named_inputs(model, descriptions(model_input), decider.profile)
        explainer = Explainer(named, decider, self.schema_, class_words(graph)[1])
        shares = {one["name"]: one["share"] for one in self.reliance_ or ()}
        given = {link.name: link for link in graph.with_link_values().links}
        links = {name: given[match(name, given) or name] for name in model.spec.links}

        def work(scorer: Scorer) -> list[NodeEffects]:
            scorer.stage_margins(out_of_fold=False)
            return effects(scorer, nodes, Question(named, explainer, shares, links, top, raising))

        found, _ = self._on_workers(model_input, matched, work)
        if not model.reads_neighbours:
            return reason_table(graph.ids.take(nodes), [one.own.reasons for one in found])
        view = model_input.view(known_rows(graph.labels, matched.split))
        probability = partial(decider.probability, base_rate=self.policy().base_rate)
        reasons = GraphReasons(view, decider.calibration.slope, decider.share, probability, explainer.wording.own)
        return reason_table(graph.ids.take(nodes), list(reasons.of(model_input.numbers(nodes), found)))

    def held_features(self, table: Table) -> pa.Table:
        graph = check_graph(table)
        matched, model_input = self._saved_split.match(graph), self._model_input(graph)
        named, words = named_inputs(self._model, descriptions(model_input), self.decider_.profile), class_words(graph)
        derived, _ = self._on_workers(model_input, matched, lambda scorer: list(derived_columns(scorer, named, words)))
        return feature_table(graph, [one.key for one in named.read if one.own], derived)

    @property
    def costly_class_(self) -> Label:
        return self.classes_.tolist()[1]

    @property
    def uses_labels_(self) -> bool:
        """Whether known labels are inputs to the other nodes' scores."""
        model = self._model
        timed = model.spec.looks_ahead or (model.spec.history is not None and model.spec.history.labels)
        return (timed or model.settings.label_inputs) and model.relations > 0

    @property
    def reads_others_(self) -> bool:
        return self._model.relations > 0

    @property
    def encoder_(self) -> FeatureEncoder:
        return self._model.features.encoder

    def _saved_keywords(self) -> dict[str, Any]:
        names = ("method", "preset", "threshold", "budget", "cost_column", "base_rate", "review_cost", "seed")
        cost = optional_cost(self.cost)
        return {name: getattr(self, name) for name in names} | {"cost": cost and [cost.low, cost.high]}

    def _restore_model(self, state: dict[str, Any]) -> None:
        self._model = from_state(Cascade, state)
        vars(self).update(asdict(self._model.asked))
        for forest in self._model.trees.forests if self._model.trees else []:
            forest.check()

    def _resources(self) -> Resources:
        workers, threads = (
            None if value is None else whole_number(name, value, 1)
            for name, value in (("workers", self.workers), ("threads", self.threads))
        )
        return Resources(workers, threads, self.address)

    def _table(self, rows: Any) -> Graph:
        self._check_fitted()
        return check_graph(rows)

    def held_margins(self, table: Table) -> Array:
        graph = check_graph(table)
        margins = self._score(graph, self._saved_split.match(graph), Scorer.stage_margins)
        return mix(margins, self._model.weights)[: len(graph)]

    def with_margins(self, sample: TableSample, matched: MatchedSplit, work: Callable[[Group], T], in_fit: bool) -> T:
        def scored(scorer: Scorer) -> T:
            scorer.stage_margins()
            scorer.runner.release()
            scorer.mix_on_workers(MARGINS)
            return work(scorer.group)

        graph = check_graph(sample)
        return (
            self._in_fit(self._model.model_input(graph), matched, scored)
            if in_fit
            else self._score(graph, matched, scored)
        )

    def _in_fit(self, model_input: ModelInput, matched: MatchedSplit, work: Callable[[Scorer], T]) -> T:
        """Return what `work` makes of rows of the fit, and count any restarts as the fit's."""
        result, run = self._on_workers(model_input, matched, work)
        self.run_["restarts"] = max(self.run_["restarts"], run["restarts"])
        return result

    def _score(self, graph: Graph, matched: MatchedSplit, work: Callable[[Scorer], T]) -> T:
        """Return what `work` makes of the graph, with a warning for each way in which it is unlike the fitted one."""
        model_input = self._model_input(graph)
        notes = self._model.spec.warnings(graph) + check_rows(self, graph)
        if self._model.relations and graph.undirected and not self._model.undirected:
            notes.append("The model was fitted on a directed graph, but this one is undirected, so scores may be off.")
        by_split = self.uses_labels_ and self._model.settings.label_inputs
        if by_split and matched.ids is None and matched.split is None and (graph.labels >= 0).any():
            notes.append(
                "This graph differs from the fitted one, and one of the two has no ids, so the fit's split does not "
                "apply and every label is an input. If they share nodes, give both graphs ids, or give a split."
            )
        for message in notes:
            warn(message)
        result, self.run_ = self._on_workers(model_input, matched, work)
        return result

    def _model_input(self, graph: Graph) -> ModelInput:
        """Return the graph as the model reads it, and refuse what can be refused before Ray starts."""
        if self._model.relations and self._model.undirected and not graph.undirected:
            raise InputError("The model was fitted on an undirected graph, but this one is directed. Add --undirected.")
        self.encoder_.check(graph.features)
        model_input = self._model.model_input(graph)
        check_machine(model_input, self._model, self.address)
        return model_input

    def _on_workers(
        self, model_input: ModelInput, matched: MatchedSplit, work: Callable[[Scorer], T]
    ) -> tuple[T, dict[str, int]]:
        """What `work` makes of workers that hold this graph and the model's inputs, and the workers' summary."""
        model, graph = self._model, model_input.graph
        shown, pu_calibration = shown_labels(graph, matched).any(), self.decider_.pu_calibration
        kept = pu_calibration.kept if pu_calibration is not None and shown else None
        saved = getattr(self, "_saved_split", None)
        folds, by_hash = model.fold_assignment, replace(model.fold_assignment, order_of_new="hash")
        unlabelled, other, costly = graph.counts()[0]
        if folds.hashes_many and other + costly + unlabelled * (kept is not None) > drawing.MOST_LABELLED:
            folds = by_hash
        marking = ModelMarking(saved, folds, model.settings.label_inputs, kept, self.seed)
        if pu_calibration is not None and kept is not None:
            strange = bool((marking.trained_in(graph, matched) == NO_FOLD).all())
            marking = replace(marking, strange=strange, drawn_by_id=pu_calibration.drawn_by_id)
        marks = marking.of(graph, matched)
        marking = replace(marking, folds=by_hash)  # no worker has all the rows among which turns are taken
        needed = model.settings.label_inputs or len(model.fold_assignment.folds)
        if self.uses_labels_ and not shown and not _has_timed_labels(graph):
            warn(
                "The model was fitted with known labels as inputs, but got none, so its ranking is weaker and its "
                "probabilities may be off. Give them with --labels, or with --splits and --split."
            )

        def attempt(group: Group) -> tuple[T, Tally]:
            scorer = Scorer(group, model_input, model, marks, marking if needed else None)
            return work(scorer), scorer.runner.tally

        with workers_for(model_input, model.settings, self._resources(), model.cut) as workers:
            result, tally = workers.run(attempt)
        if tally.capped:
            capped = capped_warning("scoring", tally.residual, model.settings)
            warn(f"{capped} Fit again with more sweeps or a larger tolerance.")
        return result, workers.summary()


def check_graph(graph: object) -> Graph:
    if not isinstance(graph := held(graph), Graph):
        raise InputError(f"CascadeGNN takes a dist_cs.Graph, not {type(graph).__name__}. For a lone table, use CIHL.")
    return graph


def _has_timed_labels(graph: Graph) -> bool:
    return graph.task.by_time and graph.verdicts is not None and len(graph.verdicts.rows) > 0
