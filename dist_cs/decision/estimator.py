"""The base class of the graph and the table estimators: all that a job needs of one, and all that they share.

A subclass turns rows into margins. Its `Decider` is what the fit learnt about margins, and its `Policy` is what the
user asks for now. Together they give the `Cutoff` and the flags, which a `Scoring` applies to some rows.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.data.related_spans import table_spans
from dist_cs.data.saved_split import SavedSplit
from dist_cs.data.spans import Span
from dist_cs.data.spellings import twin_counts
from dist_cs.data.table import Dataset, Table, held
from dist_cs.data.task import Rows, Task, TrainingSet, training_set_of
from dist_cs.decision.baseline import Baseline
from dist_cs.decision.comparison import Against
from dist_cs.decision.costs import CostLike, optional_cost
from dist_cs.decision.decider import Decider
from dist_cs.decision.expectations import expectation_warnings
from dist_cs.decision.figures import Segment, segment_figures
from dist_cs.decision.leads import Leads, ranked_rows
from dist_cs.decision.monitoring import Usual, later_than_fit
from dist_cs.decision.policy import Policy
from dist_cs.decision.profile import Profile, sample_warnings
from dist_cs.decision.pu_calibration import bound_warnings, check_base_rate
from dist_cs.decision.reliance import Reliance
from dist_cs.decision.scores import against_the_rest
from dist_cs.decision.scoring import Scoring
from dist_cs.errors import InputError, warn
from dist_cs.features.calendar import with_calendar
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read.options import Label, Schema
from dist_cs.read.subsets import TRAIN, VALID
from dist_cs.store.archive import write_state
from dist_cs.store.location import Location, Place, reading, writing
from dist_cs.store.records import from_state, to_state
from dist_cs.wording import worded


@dataclass(frozen=True)
class SavedEstimator:
    """What every estimator saves, beside the `_model` of its own family."""

    method: str
    keywords: dict[str, Any]
    classes: list[Label]
    schema: Schema
    decider: Decider
    split: SavedSplit
    stages: list[dict[str, Any]]
    reliance: list[Reliance] | None
    warnings: list[str]


def new_run() -> dict[str, Any]:
    """Return the `run_` of work that was done in this process, with no fault."""
    return {"workers": 1, "blocks": None, "restarts": 0, "resumed": False}


class Estimator:
    """The settings of the policy are read at each use, so `set_params` changes the decisions with no refit.

    Attributes:
        classes_, costly_class_: The two classes, and the costly one.
        threshold_, threshold_source_: The probability above which rows are flagged, and where it came from.
        task_: What it predicts: the class of rows, that of timed rows, or what is confirmed within a horizon.
        stages_: What each stage scored on the validation rows, and its weight.
        reliance_, feature_importances_: How far each input moves the scores, by name, and for the features in order.
        warnings_: The warnings of the fit.
        scores_: The score table of the fit's own rows. A loaded model lacks it.
        against_: The comparison with the model that `fit` was given as `against`.
    """

    cost: CostLike | None
    threshold: float | None
    budget: int | None
    cost_column: str | None
    base_rate: float | None
    review_cost: float | None
    seed: int

    classes_: np.ndarray
    schema_: Schema
    decider_: Decider
    stages_: list[dict[str, Any]]
    reliance_: list[Reliance] | None = None
    warnings_: list[str]
    run_: dict[str, Any]
    _saved_split: SavedSplit
    _model: Any  # a dataclass that turns rows into margins
    _KIND: ClassVar[str]  # of its archive
    _SHARED_KEYWORDS = """Keyword Args:
    cost: What a miss costs in false alarms, as a number or a (low, high) pair.
    threshold: Flag the rows above this probability, whatever the cost.
    budget: Queue this many leads, whatever the cost.
    cost_column: The column that holds each row's own cost of a miss.
    base_rate: The costly class's share of all rows, if its share of the labels is another.
    review_cost: What one review costs. With it `cost`, `cost_column` and every cost or saving are money.
    seed: The seed of every random draw.
    workers: How many processes work. It never changes a score.
    address: The Ray cluster to work on. It never changes a score."""

    # These are about the rows of the fit, so a loaded model lacks them.
    split_: np.ndarray
    margins_: np.ndarray
    scores_: pa.Table
    past_scores_: pa.Table | None = None  # under a horizon: the earlier moments that trained, validated and tested
    against_: Against | None = None  # the comparison with the model that `fit` was given as `against`

    if TYPE_CHECKING:  # each subclass has these as attributes or properties, or from scikit-learn, which has no types

        @property
        def method(self) -> str: ...
        @property
        def preset(self) -> str: ...
        @property
        def costly_class_(self) -> Label: ...
        @property
        def uses_labels_(self) -> bool: ...
        @property
        def encoder_(self) -> FeatureEncoder: ...
        def fit(self, rows: Any, /) -> Self: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__doc__ and "Args:" in cls.__doc__:  # a public class, whose help must list all that it takes
            cls.__doc__ = f"{cleandoc(cls.__doc__)}\n\n{cls._SHARED_KEYWORDS}"

    @abstractmethod
    def held_margins(self, table: Table) -> np.ndarray:
        """Return the margins of rows in memory, with a warning for each way in which they are unlike the fit's."""

    @abstractmethod
    def held_features(self, table: Table) -> pa.Table:
        """Return the inputs of these very rows, as far as they are ranked."""

    @abstractmethod
    def predict_proba(self, rows: Any, /) -> np.ndarray: ...

    @abstractmethod
    def predict(self, rows: Any, /) -> np.ndarray: ...

    @abstractmethod
    def explain(self, rows: Any, /, ids: Sequence[Any], *, top: int = ..., raising: bool = ...) -> pa.Table: ...

    @abstractmethod
    def _table(self, rows: Any) -> Table:
        """Return what the user gave as a table, or refuse it."""

    @abstractmethod
    def _saved_keywords(self) -> dict[str, Any]:
        """Return the keywords that a loaded model gets, as JSON values."""

    @abstractmethod
    def _restore_model(self, state: dict[str, Any]) -> None:
        """Set `_model` from its saved state, and refuse it if this machine would misread it."""

    def save(self, location: Place) -> None:
        """Write a folder of JSON and arrays, which `dist_cs.load` reads. Where the fit ran is not saved."""
        self._check_fitted()
        fitted = self.schema_, self.decider_, self._saved_split, self.stages_, self.reliance_, self.warnings_
        saved = SavedEstimator(self.method, self._saved_keywords(), self.classes_.tolist(), *fitted)
        write_state(location, self._KIND, to_state({"estimator": saved, "model": self._model}))

    def restored(self, state: dict[str, Any]) -> Self:
        """Make this new estimator the one that `save` wrote."""
        saved = from_state(SavedEstimator, state["estimator"])
        vars(self).update({name: tuple(one) if isinstance(one, list) else one for name, one in saved.keywords.items()})
        self.classes_, self.schema_, self.decider_ = np.array(saved.classes), saved.schema, saved.decider
        self.stages_, self.reliance_, self.warnings_ = saved.stages, saved.reliance, saved.warnings
        self._saved_split, self.run_ = saved.split, new_run()
        self._restore_model(state["model"])
        return self

    def _check_fitted(self) -> None:
        if not hasattr(self, "decider_"):
            from sklearn.utils.validation import check_is_fitted  # slow to import, and scoring does without it

            check_is_fitted(self, "decider_")

    def _fit_with(self, learn: Callable[[Rows], TrainingSet[Rows]], table: Rows, against: "Estimator | None") -> Self:
        """Run a fit. `learn` sets `_model`, `decider_`, `margins_` and `stages_`, and returns what it learnt from."""
        baseline = None if against is None else Baseline.of(against, table)
        if baseline is not None:
            table = baseline.fenced(table)
        self._asked_policy().row_costs(table)  # whatever would stop the decisions is refused before the work
        self.warnings_ = list(map(worded, table.warnings))
        vars(self).pop("_saved_split", None)  # that of an earlier fit
        self._warn(*self._remember(table, learn(table)))
        self.against_ = None if baseline is None else baseline.compared(self, table)
        return self

    def _warn(self, *messages: str) -> None:
        for message in messages:
            self.warnings_.append(worded(message))
            warn(message)

    @property
    def threshold_(self) -> float | None:
        """Rows above this probability are flagged. None under a budget or a cost column, which have no one cut-off."""
        return self.decider_.cutoff(self.policy()).threshold

    @property
    def threshold_source_(self) -> str:
        """What settles the flags, in words."""
        return self.decider_.cutoff(self.policy()).source

    @property
    def feature_importances_(self) -> np.ndarray:
        """How far each feature column of the fit moves the scores, in their order, as shares that add up to 1.

        `reliance_` has their names, and sets them beside the links and relations.
        """
        if self.reliance_ is None:
            raise AttributeError(
                "feature_importances_ is measured by fit. This model is not fitted, or was saved without it."
            )
        shares = np.array([one["share"] for one in self.reliance_ if one["kind"] == "feature"])
        return shares / (shares.sum() or 1)

    @property
    def task_(self) -> Task:
        by_time, has_horizon = self._saved_split.until is not None, self.schema_.horizon is not None
        return Task.of(self.schema_, timed=by_time and not has_horizon, looks_ahead=has_horizon)

    @property
    def saved_split_(self) -> SavedSplit:
        """What the model remembers of the rows of its fit."""
        return self._saved_split

    def policy(self) -> Policy:
        """Return the way to decide that the settings ask for, or refuse one that this model cannot follow."""
        return self._asked_policy()

    def scoring(self, rows: Any, /) -> Scoring:
        """Return this model at work on some rows."""
        return Scoring(self, self._table(rows))

    def margins(self, rows: Any, /) -> np.ndarray:
        """Each row's score before calibration, in input order. It is higher for the costly class."""
        return self.scoring(rows).margins()

    def score_table(self, rows: Any, /) -> pa.Table:
        """The columns of scores.parquet. Of a prepared folder too this gathers every row, unlike `write_scores`."""
        return self.scoring(rows).table()

    def write_scores(self, rows: Any, folder: Place) -> Leads:
        """Write the scores into a new folder of Parquet parts, and return the queue."""
        scoring, place = self.scoring(rows), Location.of(folder)
        with reading(place):
            if place.exists() and (not place.is_folder() or place.names()):
                raise InputError(f"{place} exists already. Give a new folder.")

        def made() -> Location:
            place.make_folder()
            return place

        with writing(place):
            return scoring.write(made)[0]

    def feature_table(self, rows: Any, /) -> pa.Table:
        """The columns of features.parquet: the id, and each input under the name that reasons and `reliance_` use."""
        return self.scoring(rows).features()

    def queue(self, rows: Table | Dataset) -> pa.Table:
        """Return the leads among these rows, best first: the rows of flagged.csv, without cases and reasons."""
        if not isinstance(rows := held(rows), Table):
            raise InputError(f"queue takes a Table or a Graph, not a {type(rows).__name__}. Read it with Table.read.")
        return self.scoring(rows).leads().table()

    def segments(self, rows: Table | Dataset) -> dict[str, list[Segment]]:
        """Return the test figures and the flag rate for each value of the columns that `by` named at the reading."""
        if not isinstance(rows := held(rows), Table) or not rows.review.segments:
            raise InputError("segments takes a Table or a Graph that was read with --by.")
        return self.segments_of(self.scoring(rows).leads())

    def segments_of(self, leads: Leads) -> dict[str, list[Segment]]:
        """Return the figures of each segment of these scored rows."""
        rows, counts = leads.rows, leads.counts().segments
        return segment_figures(rows.review.segments, rows.ids, counts, self.judged_scores(leads), self.policy())

    def judged_scores(self, leads: Leads) -> pa.Table:
        """Return the scores from which the figures come. Under a horizon they are those of the earlier moments."""
        judged = leads.judged(self.budget) if self.past_scores_ is None else self.past_scores_
        return against_the_rest(judged) if self.task_.positives_only else judged

    def leads(self, table: Table, scores: pa.Table) -> Leads:
        """Return the queue that follows from the scores which this model gave these rows."""
        return self.scoring(table).leads_of(scores)

    def _asked_policy(self) -> Policy:
        return Policy(
            cost=optional_cost(self.cost),
            threshold=self.threshold,
            budget=self.budget,
            cost_column=self.cost_column,
            base_rate=self.base_rate,
            review_cost=self.review_cost,
        )

    def _training_set(self, table: Rows, seed: int, *, refuse_leaks: bool = True) -> TrainingSet[Rows]:
        """Return what the fit learns from, or refuse a base rate that the confirmed cases rule out."""
        training = training_set_of(table, seed, refuse_leaks=refuse_leaks)
        if table.task.positives_only:
            others, cases = np.bincount(training.rows.labels[np.isin(training.subsets, (TRAIN, VALID))])
            check_base_rate(self.base_rate, cases / (cases + others / training.kept))
        return training

    def _remember(self, table: Table, training: TrainingSet[Any]) -> list[str]:
        """Decide on the fitted rows, and keep their schema, split and profile. Return any warnings about the scores."""
        task, unlabelled = table.task, None if table.timeline is None else table.timeline.settled().unlabelled
        self.schema_, self.split_ = replace(table.schema, unlabelled=unlabelled), training.split
        self._saved_split = kept = SavedSplit.of(table, training, self.encoder_.is_text)
        self.scores_, leads = self.scoring(table).first_scores()
        self._saved_split = kept.with_queue(leads.rows.ids.filter(leads.queued & (leads.rows.labels < 0)))
        usual = task.usual_rows(table, training)
        profile = Profile.of(replace(usual, features=with_calendar(usual)))
        share = float(np.mean(table.labels[table.labels >= 0])) if (table.labels >= 0).any() else 0.0
        twins = twin_counts(table.with_link_values()) if isinstance(table, Graph) else {}
        profile = replace(profile, span=Span.of(table), costly_share=share, twins=twins, tables=table_spans(table))
        self.decider_ = replace(self.decider_, profile=profile, usual=Usual.of(table, leads, self.policy()))
        if task.positives_only:  # its labels are no sample of the rows, and do not count the catches
            return bound_warnings(self.base_rate)
        if self.past_scores_ is not None:
            return expectation_warnings(self.past_scores_)
        if task.by_time:
            return sample_warnings(training.rows) + expectation_warnings(leads.judged(None))
        return sample_warnings(table)

    def new_rows(self, table: Table) -> np.ndarray:
        """Mark the rows that are compared with the fit's: the scored ones and, if any of those are later, only they."""
        ranked = ranked_rows(table)
        return later_than_fit(table.times, self.decider_.profile, ranked) if table.timed else ranked

    def check_times(self, table: Table) -> None:
        """Refuse times that are not written as those of the fit were."""
        if (span := self.decider_.profile.span) is not None:
            span.check_writing(table, gaps=self.reads_others_)

    @property
    def reads_others_(self) -> bool:
        """Whether a score depends on other rows or on edges."""
        return False
