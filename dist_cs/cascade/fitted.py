"""All that a fitted cascade does: score, explain, save and load.

It is apart from `CascadeGNN` so that `predict` and `explain` need not wait a second for scikit-learn to import.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa

from dist_cs.cascade.driver import workers_for
from dist_cs.cascade.features.scene import Scene
from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.prepared.margins import every_margin, leave_margins
from dist_cs.cascade.reasons.effects import Effects, effects
from dist_cs.cascade.reasons.table import reason_table
from dist_cs.cascade.reasons.words import RowWords, windows
from dist_cs.cascade.scoring import Scorer
from dist_cs.cascade.settings import whole_number
from dist_cs.cascade.sizing import check_machine
from dist_cs.cascade.stages.summary import capped_warning
from dist_cs.data.encoding import FeatureEncoder
from dist_cs.data.graph import Graph
from dist_cs.data.kept_split import Recalled, split_from_state
from dist_cs.data.table import Table
from dist_cs.data.unconfirmed import shown_stand_ins
from dist_cs.decision.blend import mix
from dist_cs.decision.costs import optional_cost
from dist_cs.decision.decider import Decider
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads
from dist_cs.decision.profile import Profile
from dist_cs.decision.reasons import check_top, find_rows, typical_row
from dist_cs.decision.scores import known_rows
from dist_cs.engine.group import Group
from dist_cs.engine.launch import Resources
from dist_cs.errors import InputError, warn
from dist_cs.gnn.network import Array
from dist_cs.gnn.runner import Tally
from dist_cs.read.options import Label, Layout
from dist_cs.read.parts import LATER, TRAIN
from dist_cs.shards.graph import PreparedGraph
from dist_cs.shards.scores import Deciding, Ranked
from dist_cs.store.archive import write_state
from dist_cs.store.location import Location, Place, reading

T = TypeVar("T")


class FittedCascade(Estimator):
    method: str
    preset: str
    workers: int | None = None
    threads: int | None = None
    address: str | None = None
    _model: Cascade

    def margins(self, graph: Graph) -> Array:
        """Each node's score before calibration, in input order."""
        if isinstance(graph, PreparedGraph):
            return self._score(graph, self._recall(graph), every_margin)
        return self.held_margins(graph)

    def held_margins(self, table: Table) -> Array:
        graph = check_graph(table)
        margins = self._score(graph, self._recall(graph), Scorer.stage_margins)
        return mix(margins, self._model.weights)[: len(graph)]

    def predict_proba(self, graph: Graph) -> Array:
        """A row per node and a column per class of `classes_`. The second column is the costly class."""
        margins = self.margins(graph)
        costly = self._probability(graph, margins)
        return np.column_stack([1 - costly, costly])

    def predict(self, graph: Graph) -> Array:
        """Each node's class as decided: the costly one where it is flagged."""
        return self.classes_[self.score_table(graph)["flag"].to_numpy().astype(np.intp)]

    def score_table(self, graph: Graph) -> pa.Table:
        """The columns of scores.parquet. Of a prepared graph too this gathers every row, unlike `write_scores`."""
        recalled = self._checked(graph)
        if isinstance(graph, PreparedGraph):
            return self._score(graph, recalled, lambda scorer: self._ranked(scorer, recalled).table())
        return self._scores(graph, self.held_margins(graph), recalled.split)

    def write_scores(self, graph: PreparedGraph, folder: Place) -> Leads:
        """Have the workers write a prepared graph's scores into a new folder of Parquet parts, and return the queue."""
        if not isinstance(graph, PreparedGraph):
            raise InputError("write_scores takes a PreparedGraph. Of a graph in memory, score_table gives the scores.")
        place = Location.of(folder)
        with reading(place):
            if place.exists() and (not place.is_folder() or place.names()):
                raise InputError(f"{place} exists already. Give a new folder.")
        return self._prepared_leads(graph, place)

    def find_leads(self, table: Table) -> Leads:
        return self._prepared_leads(table, None) if isinstance(table, PreparedGraph) else super().find_leads(table)

    def explain(self, graph: Graph, ids: Sequence[Any], *, top: int = 5) -> pa.Table:
        """The `top` features, links and neighbours that drove each of these nodes' scores.

        The columns are id, kind, name, effect, and words, which add the value or the neighbour's standing.
        An effect is what the node's log odds lose when that feature takes its typical value, or that neighbour goes.
        """
        if isinstance(graph, PreparedGraph):
            graph = graph.including(ids)
        recalled, features = self._recall(graph), self._model.features
        check_top(top)
        scene = self._scene(graph)
        nodes, slope = find_rows(graph, ids), self.decider_.calibration.slope
        own = typical_row(features.encoder, self.decider_, graph)[0] if features.encoder.names else np.empty(0)
        typical = features.typical(own)

        def work(scorer: Scorer) -> list[Effects]:
            scorer.stage_margins(honest=False)
            return effects(scorer, nodes, typical)

        found, _ = self._on_workers(scene, recalled, work)
        vicinity = scene.vicinity(known_rows(graph.labels, recalled.split))
        usual, dated = self.decider_.profile or Profile.of(graph), graph.timeline and graph.timeline.clock.dated
        spans = windows(scene.recipe, None if dated else graph.layout.time)
        words = [RowWords(vicinity, node, usual, spans) for node in scene.numbers(nodes).tolist()]
        return reason_table(graph.ids.take(nodes), found, words, scene.recipe, slope, top)

    @property
    def costly_class_(self) -> Label:
        return self.classes_.tolist()[1]

    @property
    def uses_labels_(self) -> bool:
        """Whether known labels are inputs to the other nodes' scores."""
        model = self._model
        timed = model.recipe.looks_ahead or (model.recipe.history is not None and model.recipe.history.labels)
        return (timed or model.settings.label_inputs) and model.relations > 0

    @property
    def reads_others_(self) -> bool:
        return self._model.relations > 0

    @property
    def encoder_(self) -> FeatureEncoder:
        return self._model.features.encoder

    def save(self, location: Place) -> None:
        """Write a folder of JSON and arrays, which `dist_cs.load` reads."""
        self._check_fitted()
        cost = optional_cost(self.cost)
        state = {
            "method": self.method,
            "preset": self.preset,
            "cost": cost and [cost.low, cost.high],
            "threshold": self.threshold,
            "budget": self.budget,
            "cost_column": self.cost_column,
            "base_rate": self.base_rate,
            "seed": self.seed,
            "classes": self.classes_.tolist(),
            "layout": self.layout_.to_state(),
            "decider": self.decider_.to_state(),
            "split": self._kept_split.to_state(),
            "stages": self.stages_,
            "reliance": self.reliance_,
            "warnings": self.warnings_,
            "model": self._model.to_state(),
        }
        write_state(location, "cascade", state)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = Cascade.from_state(state["model"])
        if model.trees:
            for forest in model.trees.forests:
                forest.check()
        names = ("method", "preset", "threshold", "budget", "cost_column", "base_rate", "seed")
        keywords = {name: state[name] for name in names}
        self = cls()
        vars(self).update(keywords, cost=state["cost"] and tuple(state["cost"]), **asdict(model.asked))
        self._model, self._kept_split = model, split_from_state(state["split"])
        self.classes_, self.layout_ = np.array(state["classes"]), Layout.from_state(state["layout"])
        self.decider_, self.stages_ = Decider.from_state(state["decider"]), state["stages"]
        self.warnings_, self.run_, self.reliance_ = state["warnings"], {}, state["reliance"]
        return self

    def _check_fitted(self) -> None:
        if not hasattr(self, "decider_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, "decider_")

    def _resources(self) -> Resources:
        workers, threads = (
            None if value is None else whole_number(name, value, 1)
            for name, value in (("workers", self.workers), ("threads", self.threads))
        )
        return Resources(workers, threads, self.address)

    def _recall(self, graph: Graph) -> Recalled:
        self._check_fitted()
        check_graph(graph)
        return self._kept_split.recall(graph)

    def _checked(self, graph: Graph) -> Recalled:
        recalled = self._recall(graph)
        self._check_policy(graph)
        self._check_tests(graph)
        self._check_known(graph)
        return recalled

    def _prepared_leads(self, graph: PreparedGraph, folder: Location | None) -> Leads:
        recalled = self._checked(graph)
        return self._score(graph, recalled, lambda scorer: self._ranked(scorer, recalled).leads(folder))

    def _ranked(self, scorer: Scorer, recalled: Recalled) -> Ranked:
        """Rank every row of a prepared graph, on the workers."""
        graph = cast(PreparedGraph, scorer.scene.graph)
        leave_margins(scorer)
        how = Deciding(self.decider_, self.policy(), self._rehearsal(graph), recalled.split is not None)
        named = graph.named.table
        return Ranked(scorer.group, graph, how, self._kept_split.recall(named).split, recalled.split)

    def _score(self, graph: Graph, recalled: Recalled, work: Callable[[Scorer], T]) -> T:
        """Return what `work` makes of the graph, with a warning for each way in which it is unlike the fitted one."""
        scene = self._scene(graph)
        notes = self._model.recipe.warnings(graph) + self._drift(graph)
        if self._model.relations and graph.undirected and not self._model.undirected:
            notes.append("The model was fitted on a directed graph, but this one is undirected, so scores may be off.")
        by_split = self.uses_labels_ and self._model.settings.label_inputs
        if by_split and recalled.ids is None and recalled.split is None and (graph.labels >= 0).any():
            notes.append(
                "This graph differs from the fitted one, and one of the two has no ids, so the fit's split does not "
                "apply and every label is an input. If they share nodes, give both graphs ids, or give a split."
            )
        for message in notes:
            warn(message, stacklevel=3)
        result, self.run_ = self._on_workers(scene, recalled, work)
        return result

    def _scene(self, graph: Graph) -> Scene:
        """Return the graph as the model reads it, and refuse what can be refused before Ray starts."""
        if self._model.relations and self._model.undirected and not graph.undirected:
            raise InputError("The model was fitted on an undirected graph, but this one is directed. Add --undirected.")
        self.encoder_.check(graph.features)
        scene = self._model.scene(graph)
        check_machine(scene, self._model, self.address)
        return scene

    def _on_workers(self, scene: Scene, recalled: Recalled, work: Callable[[Scorer], T]) -> tuple[T, dict[str, int]]:
        """What `work` makes of workers that hold this graph and the model's inputs, and the workers' summary."""
        model, graph = self._model, scene.graph
        inputs = graph.labels >= 0
        if graph.timed or graph.looks_ahead:  # their labels are inputs by their times, as derived columns
            inputs[:] = False
        elif recalled.split is not None:
            inputs &= np.isin(recalled.split, (TRAIN, LATER))
        shown = np.intersect1d(np.flatnonzero(inputs), scene.sampled, assume_unique=True)
        if recalled.ids is None:
            trained_in = np.full(len(graph), NO_FOLD, np.int8)
        else:
            trained_in = model.roster.folds_of(recalled.ids)
        if (listing := self.decider_.listing) is not None and len(shown):
            inputs |= shown_stand_ins(graph, recalled.split, trained_in != NO_FOLD, listing.kept, self.seed)
            shown = np.flatnonzero(inputs)
        if self.uses_labels_ and not len(shown) and not _has_timed_labels(graph):
            warn(
                "The model was fitted with known labels as inputs, but got none, so its ranking is weaker and its "
                "probabilities may be off. Give them with --labels, or with --splits and --split.",
                stacklevel=4,
            )

        def attempt(group: Group) -> tuple[T, Tally]:
            scorer = Scorer(group, scene, model, shown, trained_in, len(model.networks))
            return work(scorer), scorer.runner.tally

        with workers_for(scene, model.settings, self._resources(), model.cut) as workers:
            result, tally = workers.run(attempt)
        if tally.capped:
            capped = capped_warning("scoring", tally.residual, model.settings)
            warn(f"{capped} Fit again with more sweeps or a larger tolerance.", stacklevel=4)
        return result, workers.summary()


def check_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise InputError(f"CascadeGNN takes a dist_cs.Graph, not {type(graph).__name__}. For a lone table, use CIHL.")
    return graph


def _has_timed_labels(graph: Graph) -> bool:
    return (graph.timed or graph.looks_ahead) and graph.verdicts is not None and len(graph.verdicts.rows) > 0
