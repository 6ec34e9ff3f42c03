"""A fitted model as live scoring uses it: from typed rows and their history to probabilities and flags."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dist_cs.cascade.fitted import FittedCascade
from dist_cs.cascade.folds import NO_FOLD
from dist_cs.cascade.model import Cascade
from dist_cs.cascade.stages.boosting import fold_margins
from dist_cs.decision.blend import mix
from dist_cs.decision.decider import Decider
from dist_cs.decision.estimator import Estimator
from dist_cs.engine.tasks import one_thread
from dist_cs.errors import InputError
from dist_cs.features.calendar import CALENDAR, hour_and_weekday
from dist_cs.features.declarations import OWN, ROWS, History
from dist_cs.features.encoding import Categories
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import HistoryPlan
from dist_cs.features.row_encoder import CategoryCodes, RowEncoder
from dist_cs.gnn import perturbed
from dist_cs.gnn.network import Network
from dist_cs.live.columns import each
from dist_cs.live.related import RelatedTable
from dist_cs.live.rows import RowReader
from dist_cs.live.runs import TypedRows, by_row
from dist_cs.messages import listed, shown
from dist_cs.read import single_cells, zones
from dist_cs.read.names import match
from dist_cs.read.subsets import TRAIN, VALID
from dist_cs.store.codec import encode
from dist_cs.store.records import to_state

if TYPE_CHECKING:
    from dist_cs.tabular.classifier import TableModel

States = Callable[[int, Network, Array], Array]
"""Gives the rows' states in one network, from its place among the networks, itself, and the rows' encoded inputs."""


class RowModel:
    """A row's numbers are its own columns, the hour and the weekday if they are read, and then its history."""

    def __init__(self, estimator: Estimator, trust: str | Sequence[str] | None = None) -> None:
        if trust:
            estimator = copy(estimator)
            estimator.schema_ = estimator.schema_.updated(trust=trust)
        self.estimator, self.policy, self.decider = estimator, estimator.policy(), estimator.decider_
        self.cascade: Cascade | None = estimator._model if isinstance(estimator, FittedCascade) else None
        self.history: History | None = None
        self.cutoff = self.decider.row_cutoff(self.policy)
        encoder, made = estimator.encoder_, set(CALENDAR)
        if self.cascade is None:
            made = made - set(self._table.columns) if estimator.schema_.time else set()
            self.own = [name for name in encoder.is_text if name not in made]
            self.calendar = len(self.own) < len(encoder.is_text)
        elif self.cascade.spec.history is None:
            raise InputError(
                "This is a model of a static graph, whose rows have no times of their own. A new row or edge there "
                "changes the scores of the others, so it cannot score rows one by one. Use `dist-cs predict` without "
                "--state, or fit on timed rows with --link and --time."
            )
        else:
            history, derived = self.cascade.spec.history, self.cascade.features.derived.is_text.keys()
            self.history = history if self.cascade.relations or derived & history.features.keys() else history.among([])
            self.own, self.calendar = list(encoder.is_text), bool(made & derived)
        self.names = [*self.own, *(CALENDAR if self.calendar else ()), *(self.history.features if self.history else ())]
        places = {name: place for place, name in enumerate(self.names)}
        if self.cascade is None:
            self.encoder = RowEncoder([(encoder, places)])
        else:
            features, own = self.cascade.features, {name: place for place, name in enumerate(self.own)}
            self.encoder = RowEncoder([(encoder, own), (features.derived, places)], features.kept)
        self.kinds = self.history.links[ROWS] if self.history else {}
        """Of the rows' links, and under `OWN` of their ids, if some link refers to those."""
        self.links = {link: kind for link, kind in self.kinds.items() if link != OWN}
        compared = dict.fromkeys(self.history.columns if self.history else (), False)
        columns = compared | {name: encoder.is_text[name] for name in self.own}
        self.reader = RowReader(estimator, list(self.links), columns, needs_ids=self.history is not None)
        self._zone = self.reader.schema.clock_zone
        self._codes = {one.name: CategoryCodes(one) for one in encoder.columns if isinstance(one, Categories)}
        self.plan = HistoryPlan(self.history) if self.history else None
        self.tables = {
            name: RelatedTable(name, saved, self.plan, self.reader.dated)
            for name, saved in estimator.schema_.related.items()
            if self.plan
        }
        self.networks = self.cascade.networks if self.cascade else []

    def table(self, name: str) -> RelatedTable:
        if (found := match(str(name), self.tables)) is None:
            known = f"Its tables are {listed(self.tables, 12)}." if self.tables else "It was fitted with none."
            raise InputError(f"The model has no related table {shown(name)}. {known}")
        return self.tables[found]

    @cached_property
    def for_rows_alone(self) -> Estimator:
        """The model, for `like=`, as one that asks for no related tables. The state has those."""
        estimator = copy(self.estimator)
        estimator.schema_ = replace(estimator.schema_, related={})
        return estimator

    @property
    def children(self) -> list[str]:
        """The related tables to which no link refers, so that their old rows can be forgotten."""
        links = [self.links, *(table.saved.links for table in self.tables.values())]
        parents = {kind for own in links for link, kind in own.items() if link != OWN}
        return [name for name in self.tables if name not in parents]

    @cached_property
    def digest(self) -> str:
        """It is the same for models that make the same of the same rows."""
        arrays: list[Array] = []
        schema = self.estimator.schema_
        values = encode(
            to_state([self.estimator._model, schema.label_delay, schema.unlabelled, schema.related]), arrays
        )
        digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data if array.size else b"")
        return digest.hexdigest()

    def numbers(self, rows: TypedRows) -> Array:
        """Return the numbers of these rows but for their history."""
        numbers = np.empty((len(rows), len(self.own) + len(CALENDAR) * self.calendar))
        for place, name in enumerate(self.own):
            values = self.reader.values(rows, name)
            numbers[:, place] = list(map(self._codes[name], values)) if name in self._codes else values
        if self.calendar:
            local = zones.locals_of(rows.times, self._zone)
            numbers[:, -2], numbers[:, -1] = hour_and_weekday(local[0] if len(rows) == 1 else np.array(local))
        return numbers

    def margins(self, inputs: Array, rows: TypedRows, states: States | None = None) -> Array:
        """Score encoded rows as a batch does, or many copies of one. A model with networks needs their `states`."""
        if self.cascade is None:
            table, points = self._table, (inputs + np.float32(0)).astype(np.float64)
            with one_thread():
                margins = table.scorer.margins(points)
            return margins if table.held_out is None else table.held_out.replacing(points, margins)
        cascade, stages = self.cascade, []
        folds, learnt = self._in_the_fit(rows) if self.decider.pu_calibration else (None, None)
        if cascade.trees:
            (forest,) = cascade.trees.forests
            stages.append(fold_margins(forest.trees, inputs, folds))
        if self.networks:
            own, inputs = inputs, np.zeros((len(inputs), cascade.form(len(self.networks)).inputs), np.float32)
            inputs[:, : cascade.tree_column] = own
            if cascade.trees:
                inputs[:, cascade.tree_column] = stages[0] - forest.base
        for place, network in enumerate(self.networks):
            encoded = perturbed.encode(network, inputs)
            x = cast(States, states)(place, network, encoded)
            stages.append(perturbed.read_out(network, inputs, encoded, x))
            passed = perturbed.passed_on(network, stages[-1], x, cascade.settings.pass_on == "states")
            inputs[:, cascade.output_column(place) :][:, : passed.shape[1]] = passed
        margins = (
            mix(np.array(stages, np.float64), cascade.weights) if self.networks else stages[0] * cascade.weights[0]
        )
        return margins if learnt is None else margins - learnt * self._discount

    def probabilities(self, margins: Array) -> Array:
        return self._decider.probability(margins, None if self.decider.pu_calibration else self.policy.base_rate)

    def thresholds(self, rows: TypedRows) -> float | Array:
        """Return the probability above which each row is flagged, which may follow from its own cost."""
        if self.cutoff is None:
            return 1.0
        if self.cutoff.threshold is not None:
            return self.cutoff.threshold
        return np.array(each(self._threshold_of, by_row(rows.cells, len(rows))))

    def _threshold_of(self, row: Mapping[str, Any]) -> float:
        name, common = str(self.policy.cost_column), self.policy.cost
        try:
            value = row.get(match(name, row) or name)
            cost = single_cells.number(value, self.reader.schema)
        except ValueError:
            cost = -1.0
        if cost is None and common is not None:
            cost = common.low + (common.high - common.low) / 2
        if cost is None or cost < 0:
            raise InputError(f"Column {shown(name)} must hold the row's cost: a number, 0 or more.", column=name)
        return self.policy.unit / (self.policy.unit + cost)

    @property
    def _table(self) -> "TableModel":
        return cast("TableModel", self.estimator._model)

    @cached_property
    def _decider(self) -> Decider:
        """Under a base rate, a list of cases is calibrated anew, which is too much work to do for each row."""
        if self.decider.pu_calibration is None or self.policy.base_rate is None:
            return self.decider
        return replace(self.decider, calibration=self.decider.pu_calibration.calibration(self.policy.base_rate))

    @cached_property
    def _discount(self) -> float:
        calibration, rate = self.decider.pu_calibration, self.policy.base_rate
        return 0.0 if calibration is None or rate is None else calibration.discount(rate)

    def _in_the_fit(self, rows: TypedRows) -> tuple[Array | None, Array | None]:
        """Under --positives-only, rows of the fit may be queued. Return their folds, and which of them it learnt."""
        if min(rows.times) >= (self.estimator.saved_split_.until or np.inf):
            return None, None
        folds, learnt = self._fitted
        return np.array([folds.get(name, NO_FOLD) for name in rows.names]), np.array(
            [name in learnt for name in rows.names]
        )

    @cached_property
    def _fitted(self) -> tuple[dict[str | None, int], set[str | None]]:
        folds, split = cast(Cascade, self.cascade).fold_assignment, self.estimator.saved_split_
        learnt = split.ids.filter(np.isin(split.plain_subsets, (TRAIN, VALID)))
        return dict(zip(folds.ids.to_pylist(), folds.folds.tolist(), strict=True)), set(learnt.to_pylist())
