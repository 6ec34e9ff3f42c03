"""What every table method shares: the scikit-learn interface, the decisions, saving and loading."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from dist_cs.data.saved_split import MatchedSplit
from dist_cs.data.table import Table, held
from dist_cs.data.task import TrainingSet
from dist_cs.decision.costs import Cost, CostLike
from dist_cs.decision.decider import Decider
from dist_cs.decision.drift import check_rows
from dist_cs.decision.estimator import Estimator, new_run
from dist_cs.decision.explainer import Explainer
from dist_cs.decision.named_inputs import own_inputs
from dist_cs.decision.policy import Policy
from dist_cs.decision.pu_calibration import PUCalibration
from dist_cs.decision.reasons import feature_table, table_reasons
from dist_cs.decision.reliance import Reliance, feature_reliance, sample_rows
from dist_cs.engine.group import Group
from dist_cs.engine.launch import Resources
from dist_cs.engine.tasks import fan_out, one_thread, worker_count
from dist_cs.errors import InputError, warn
from dist_cs.features.calendar import with_calendar
from dist_cs.features.encoding import FeatureEncoder, Scaling
from dist_cs.metrics import Ranking, auroc
from dist_cs.read.indexes import order_warnings
from dist_cs.read.options import Label
from dist_cs.read.subsets import VALID
from dist_cs.shards.estimator import BlockEstimator, with_row_margins
from dist_cs.shards.sample import TableSample
from dist_cs.store.probe import Probe, misread
from dist_cs.store.records import from_state
from dist_cs.tabular.frames import has_names, labelled_table, unlabelled_table
from dist_cs.tabular.held_out import HeldOut, cross_fitted
from dist_cs.tabular.rows import Floats, Labelled, Points, Rows, encode
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Learner, Point, cheapest, run_trial
from dist_cs.tabular.settings import checked_settings
from dist_cs.tabular.weights import checked_weights, weighted_rows, without_weightless_labels

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_LARGE = 20_000_000  # distinct rows times columns, from which a fit is worth starting Ray for
_EQUAL_COSTS = Cost(1.0, 1.0)


@dataclass(frozen=True)
class Fit:
    scorer: RowScorer
    decider: Decider
    stages: list[dict[str, Any]]
    held_out: Floats | None = None  # a margin for each known entry, from a fit that did not see it
    margins: Floats | None = None  # what the scorer gives each distinct row, if that is known already


@dataclass(frozen=True)
class TableModel:
    """All that turns a table's rows into margins."""

    encoder: FeatureEncoder
    scorer: RowScorer
    probe: Probe
    held_out: HeldOut | None  # under --positives-only
    columns: list[str]
    named: bool  # whether the columns had these names, or were those of an array
    costly_class: Label
    trained_cost: Cost | None

    def margins(self, encoded: np.ndarray) -> Floats:
        return _encoded_margins(self.scorer, encoded)

    def margins_of(self, table: Table) -> Floats:
        encoded = self.encoder.transform(with_calendar(table))
        with one_thread():
            return self.point_margins(Points.of(encoded))

    def point_margins(self, points: Points, margins: Floats | None = None) -> Floats:
        """Return the margins of rows to decide on. Rows that stood in for the other class get held-out ones."""
        if margins is None:
            margins = self.scorer.margins(points.x)
        if self.held_out is not None:
            margins = self.held_out.replacing(points.x, margins)
        return margins[points.of_row]


# A dataclass only for the sake of its constructor, which stores each keyword untouched as scikit-learn asks.
@dataclass(kw_only=True, eq=False, repr=False)
class TableClassifier(BlockEstimator, ClassifierMixin, BaseEstimator):
    cost: CostLike | None = None
    threshold: float | None = None
    budget: int | None = None
    cost_column: str | None = None
    base_rate: float | None = None
    review_cost: float | None = None
    positive: Label | None = None
    seed: int = 0
    workers: int | None = None
    address: str | None = None

    method: ClassVar[str]
    uses_labels_: ClassVar[bool] = False

    _KIND = "table"
    _SHARED_KEYWORDS = (
        f"{Estimator._SHARED_KEYWORDS}\n    positive: The costly class of `y`, if it is not 1, true or yes."
    )

    if TYPE_CHECKING:  # `fit` sets it, so it is no field of the dataclass
        _model: TableModel = field(init=False)

    @property
    def encoder_(self) -> FeatureEncoder:
        return self._model.encoder

    @property
    def costly_class_(self) -> Label:
        return self._model.costly_class

    @property
    def n_features_in_(self) -> int:
        return len(self._model.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._model.named:
            raise AttributeError("feature_names_in_ is there only after a fit on named columns.")
        return np.array(self._model.columns, dtype=object)

    def _learner(self, rows: Rows, settings: dict[str, Any]) -> Learner:
        raise NotImplementedError

    def _training_cost(self) -> Cost | None:
        """What the fit depends on, or None for a method that no cost changes."""
        policy = self._asked_policy()
        return _EQUAL_COSTS if policy.cost is None else policy.cost.times(1 / policy.unit)

    def _scaling(self) -> Scaling:
        return "standard"

    def fit(self, X: Any, y: Any = None, *, against: Estimator | None = None) -> Self:
        """Fit on an array or a data frame with its labels `y`, or on a Table, which has labels and perhaps a split.

        `against` is an earlier model, whose comparison with this one is left in `against_`.
        """
        return self._fit_weighted(X, y, None, against)

    def _fit_weighted(self, X: Any, y: Any, sample_weight: Any, against: Estimator | None) -> Self:
        settings = checked_settings(self.get_params())
        if isinstance(X := held(X), Table):
            if X.looks_ahead:
                raise InputError("A horizon is a question for the graph methods. Use CascadeGNN.")
            if y is not None:
                raise InputError("A Table carries its own labels. Leave out y.")
            table, classes = X, np.array(sorted(X.classes or (0, 1)))
        else:
            table, classes = labelled_table(X, y, self.positive)
        return self._fit_with(lambda fenced: self._learn(fenced, X, sample_weight, settings, classes), table, against)

    def _learn(
        self, table: Table, X: Any, sample_weight: Any, settings: dict[str, Any], classes: np.ndarray
    ) -> TrainingSet[Table]:
        weights = None if sample_weight is None else checked_weights(sample_weight, table)
        labelled = table if weights is None else without_weightless_labels(table, weights)
        training = self._training_set(labelled, self.seed, refuse_leaks=isinstance(X, Table))
        if weights is None:
            training = training.in_order()
        trained_cost = self._training_cost()
        notes = list(training.warnings)
        learnt, subsets = training.rows, training.subsets
        if weights is not None:
            notes += order_warnings({"X": X, "sample_weight": sample_weight})
            weights = weights[table.exists(learnt.now)]
        if training.rule is not None and training.rule.learns:
            weights = cast(Floats, learnt.stands_for) * (1 if weights is None else weights)
        if weights is not None:
            learnt, subsets, weights = weighted_rows(training, weights, self.seed)
        if trained_cost is not None and self.cost is None:
            notes.append(f"{self.method} as published trains on a cost and was given none, so a miss costs 1.")
        self._warn(*notes)
        encoder, points = encode(with_calendar(learnt), self._scaling())
        log.info("Fitting %s on %s distinct rows of %s features", self.method, *(f"{n:,}" for n in points.x.shape))
        self.run_ = new_run()
        with one_thread():
            rows = Rows.of(points, learnt.labels, subsets, weights)
            fit = self._fit(rows, settings, table.schema.positives_only)
            self.decider_, self.stages_, held_out = fit.decider, fit.stages, None
            if table.schema.positives_only:
                assert fit.held_out is not None
                held_out = HeldOut.of(rows.x, rows.known, fit.held_out)
                self.decider_ = _listed_decider(fit.held_out, rows.known, training.kept, table.split is not None)
            probe = Probe.of(partial(_encoded_margins, fit.scorer), len(encoder.names))
            names, costly = table.features.column_names, (table.classes or (0, 1))[1]
            self._model = TableModel(encoder, fit.scorer, probe, held_out, names, has_names(X), costly, trained_cost)
            if learnt.features is table.features:
                self.margins_ = self._model.point_margins(points, fit.margins)
            else:
                self.margins_ = self._model.margins_of(table)
        self.classes_, self.reliance_ = classes, self._reliance(training)
        return training

    def _reliance(self, training: TrainingSet[Any]) -> list[Reliance]:
        features, valid = with_calendar(training.rows), np.flatnonzero(training.subsets == VALID)
        encoded = self.encoder_.transform(
            features.take(sample_rows(valid, training.rows.labels, features.num_columns, self.seed))
        )
        with one_thread():
            found = feature_reliance(self._model.margins, encoded, self.encoder_.sources, features.column_names)
        own = training.rows.features.column_names
        return [one if one["name"] in own else one | {"kind": "summary"} for one in found]

    def _fit(self, rows: Rows, settings: dict[str, Any], positives_only: bool) -> Fit:
        """Follow the published procedure: train over the grid, keep what is cheapest in validation, and flag above 0.

        With positives only, a false alarm cannot be told from a catch, so the best ranking is kept instead.
        """
        learner, valid = self._learner(rows, dict(settings)), rows.valid
        cost = self._training_cost() or _EQUAL_COSTS
        jobs = [(point, learner.training_cost(cost)) for point in learner.grid]
        trials = self._map(run_trial, learner, jobs, rows)
        best, held_out = cheapest(trials, cost), None
        if positives_only:
            best = max(trials, key=lambda trial: float(Ranking.of(trial.valid_margins, valid.y, valid.count).auroc))
            crossed = cross_fitted(lambda some: self._learner(some, dict(settings)), rows, best.point, cost, self.seed)
            held_out = np.empty(len(rows.known.y))
            for subset, margins in ((valid, best.valid_margins), (rows.train, crossed)):
                held_out[rows.known.of_row[rows.known.rows.searchsorted(subset.rows)]] = margins[subset.of_row]
        decider = calibrated(best.valid_margins, rows.valid, "validation")
        decider = decider.with_rule(0.0, "the method's own rule, a score above 0")
        return Fit(best.scorer, decider, [stage(self.method, best.valid_margins, valid, valid, best.point)], held_out)

    def _map(
        self, function: Callable[[Any, Any], Result], shared: Any, items: Sequence[Any], rows: Rows
    ) -> list[Result]:
        workers = min(worker_count(self.workers, self.address, large=rows.x.size >= _LARGE), len(items))
        self.run_["workers"] = workers

        def count_restart() -> None:
            self.run_["restarts"] += 1

        batch = max(1, len(items) // (2 * workers))
        results = dict(
            fan_out(function, shared, items, workers=workers, address=self.address, batch=batch, on_retry=count_restart)
        )
        return [results[at] for at in range(len(items))]

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        costly = self.scoring(X).probabilities()
        return np.column_stack([costly if name == self.costly_class_ else 1 - costly for name in self.classes_])

    def predict(self, X: Any) -> np.ndarray:
        """The costly class where a row is flagged. The cut-off follows the cost, so it is seldom one half."""
        flags = self.score_table(X)["flag"].to_numpy()
        costly = self.classes_.tolist().index(self.costly_class_)
        return np.asarray(self.classes_[np.where(flags, costly, 1 - costly)])

    def explain(self, X: Any, ids: Sequence[Any], *, top: int = 10, raising: bool = False) -> pa.Table:
        """For each id, the `top` features that pushed its score the way that it went or, with `raising`, upwards.

        The columns are id, kind, name, effect, words and code. The ids of an array or a data frame are its row numbers.
        """
        table = self._table(X).including(ids)
        table = replace(table, features=with_calendar(table))
        explainer = Explainer(own_inputs(self.encoder_, self.decider_.profile), self.decider_, self.schema_)
        with one_thread():
            return table_reasons(self._model.margins, self.encoder_, explainer, table, ids, top, raising)

    def held_features(self, table: Table) -> pa.Table:
        self.encoder_.check(table.features)
        return feature_table(replace(table, features=with_calendar(table)), self.encoder_.is_text)

    def _table(self, X: Any) -> Table:
        self._check_fitted()
        if isinstance(X := held(X), Table):
            return X
        by_name = has_names(X) and self._model.named
        return unlabelled_table(X, None if by_name else self._model.columns, self)

    def held_margins(self, table: Table) -> Floats:
        self._check_rows(table)
        return self._model.margins_of(table)

    def with_margins(
        self, sample: TableSample, matched: MatchedSplit, work: Callable[[Group], Result], in_fit: bool
    ) -> Result:
        if not in_fit:
            self._check_rows(sample)
        result, run = with_row_margins(
            sample, self._model.margins_of, Resources(self.workers, None, self.address), work
        )
        self.run_ = run | {"restarts": run["restarts"] + self.run_["restarts"] * in_fit}
        return result

    def _check_rows(self, table: Table) -> None:
        self.policy()
        self.encoder_.check(with_calendar(table))
        for message in check_rows(self, table):
            warn(message)

    def policy(self) -> Policy:
        """Return the way to decide that the settings ask for. A model that trained on a cost refuses any other."""
        policy, trained = super().policy(), self._model.trained_cost if hasattr(self, "_model") else None
        if trained is not None and self.cost is not None and self._training_cost() != trained:
            raise InputError(
                f"This {self.method} model was trained on the cost {trained.times(policy.unit)}, so it cannot decide "
                f"at {policy.cost}. Fit again with that cost, or move the cut-off with --threshold."
            )
        return policy

    def _saved_keywords(self) -> dict[str, Any]:
        keywords = {name: _storable(value) for name, value in self.get_params().items()}
        return keywords | {"workers": None, "address": None}

    def _restore_model(self, state: dict[str, Any]) -> None:
        self._model = from_state(TableModel, state)
        with one_thread():
            if not self._model.probe.holds(self._model.margins):
                raise misread("The model does", f"NumPy {np.__version__}, SciPy {scipy.__version__} or Numba")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return replace(
            tags,
            classifier_tags=replace(tags.classifier_tags, multi_class=False),
            input_tags=replace(tags.input_tags, allow_nan=True),
        )


def _encoded_margins(scorer: RowScorer, encoded: np.ndarray) -> Floats:
    points = Points.of(encoded)
    return scorer.margins(points.x)[points.of_row]


def calibrated(margins: Floats, subset: Labelled, name: str) -> Decider:
    return Decider.fit(margins[subset.of_row], subset.y[subset.of_row], name, subset.weights)


def _listed_decider(margins: Floats, known: Labelled, kept: float, tests_apart: bool) -> Decider:
    pu_calibration = PUCalibration.of(margins, known.y, kept, tests_apart, known.count)
    return Decider.of_pu_calibration(pu_calibration, len(known.rows), "held-out training and validation")


def stage(
    name: str, margins: Floats, subset: Labelled, valid: Labelled, point: Point, weight: float | None = None
) -> dict[str, Any]:
    """An entry of `stages_`, from held-out margins for the entries of `subset`, which includes the validation rows."""
    entries = subset.of_row[np.isin(subset.rows, valid.rows)]
    return {
        "name": name,
        "kept": weight != 0,
        "epochs": None,
        "sweeps": None,
        "converged": None,
        "valid_auroc": auroc(margins[entries], subset.y[entries]),
        "weight": weight,
        "chosen": point,
    }


def _storable(value: Any) -> Any:
    if isinstance(value, Cost):
        return [value.low, value.high]
    return list(value) if isinstance(value, np.ndarray | range) else value
