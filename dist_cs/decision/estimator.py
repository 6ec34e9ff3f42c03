"""The base class of the graph and the table estimators: all that a job needs of one, and all that they share.

A subclass turns rows into margins. Its `Decider` is what the fit learnt about margins, and its `Policy` is what the
user asks for now. Together they give the `Cutoff` and the flags.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.data.related_spans import check_tables, table_spans
from dist_cs.data.saved_split import SavedSplit, labels_lost
from dist_cs.data.spans import Span
from dist_cs.data.spellings import check_spellings, twin_counts
from dist_cs.data.table import Dataset, Table, held
from dist_cs.data.task import Rows, Task, TrainingSet, training_set_of
from dist_cs.decision.baseline import Baseline
from dist_cs.decision.comparison import Against
from dist_cs.decision.costs import CostLike, optional_cost
from dist_cs.decision.decider import Decider
from dist_cs.decision.expectations import expectation_warnings
from dist_cs.decision.figures import Segment, segment_figures
from dist_cs.decision.leads import Leads, Rehearsal, ranked_rows
from dist_cs.decision.monitoring import Usual, later_than_fit
from dist_cs.decision.policy import Policy
from dist_cs.decision.profile import Profile, drift_warnings, sample_warnings
from dist_cs.decision.pu_calibration import bound_warnings, check_base_rate
from dist_cs.decision.reliance import Reliance
from dist_cs.decision.scores import Placing, against_the_rest, score_table
from dist_cs.errors import InputError, warn
from dist_cs.features.calendar import with_calendar
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.messages import counted, shown
from dist_cs.read.options import Label, Schema
from dist_cs.read.subsets import TEST, TRAIN, VALID
from dist_cs.store.archive import write_state
from dist_cs.store.location import Place
from dist_cs.store.records import from_state, to_state
from dist_cs.wording import worded

_FEWEST_CASES = 5
_LOST = 0.1  # with a smaller share of the fit's cases, the labels are taken to be missing, and not to be overturned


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


def warn_of_forgotten(count: int) -> None:
    if count:
        warn(
            f"{counted(count, 'row')} had a label in the fit and none here. They are scored, but not queued. To give "
            "their labels, use --labels."
        )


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
    def margins(self, rows: Any, /) -> np.ndarray: ...

    @abstractmethod
    def predict_proba(self, rows: Any, /) -> np.ndarray: ...

    @abstractmethod
    def predict(self, rows: Any, /) -> np.ndarray: ...

    @abstractmethod
    def score_table(self, rows: Any, /) -> pa.Table: ...

    @abstractmethod
    def explain(self, rows: Any, /, ids: Sequence[Any], *, top: int = ..., raising: bool = ...) -> pa.Table: ...

    @abstractmethod
    def feature_table(self, rows: Any, /) -> pa.Table: ...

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
        self._check_policy(table)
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

    def queue(self, rows: Table | Dataset) -> pa.Table:
        """Return the leads among these rows, best first: the rows of flagged.csv, without cases and reasons."""
        if not isinstance(rows := held(rows), Table):
            raise InputError(f"queue takes a Table or a Graph, not a {type(rows).__name__}. Read it with Table.read.")
        return self.find_leads(rows).table()

    def segments(self, rows: Table | Dataset) -> dict[str, list[Segment]]:
        """Return the test figures and the flag rate for each value of the columns that `by` named at the reading."""
        if not isinstance(rows := held(rows), Table) or not rows.review.segments:
            raise InputError("segments takes a Table or a Graph that was read with --by.")
        return self.segments_of(self.find_leads(rows))

    def segments_of(self, leads: Leads) -> dict[str, list[Segment]]:
        """Return the figures of each segment of these scored rows."""
        rows, counts = leads.rows, leads.counts().segments
        return segment_figures(rows.review.segments, rows.ids, counts, self.judged_scores(leads), self.policy())

    def judged_scores(self, leads: Leads) -> pa.Table:
        """Return the scores from which the figures come. Under a horizon they are those of the earlier moments."""
        judged = leads.judged(self.budget) if self.past_scores_ is None else self.past_scores_
        return against_the_rest(judged) if self.task_.positives_only else judged

    def find_leads(self, table: Table) -> Leads:
        """Score these rows, and return the queue that follows."""
        return self.leads(table, self.score_table(table))

    def placed(self, table: Table, policy: Policy, *, rehearsal: bool) -> tuple[np.ndarray, Placing | None]:
        """Return the margins of these very rows and, if they are a sample, where they stand among all.

        A budget is then spent without regard to --only and --exclude.
        """
        return self.margins(table), None

    def leads(self, table: Table, scores: pa.Table) -> Leads:
        """Return the queue that follows from the scores which this model gave these rows."""
        return Leads(self._with_memory(table).among(ranked_rows(table)), scores, self._rehearsal(table))

    def _rehearsal(self, table: Table) -> Rehearsal | None:
        """Say why rows with labels would be queued, if they would. The fit's own split, handed back, is not named."""
        ranked = ranked_rows(table)
        if table.schema.other_roles and not table.schema.only and table.review.allowed is not None:
            ranked = ranked & table.review.allowed
        if table.has_verdict[ranked].all():
            return "every row labelled"
        if table.split is None or not (tested := (table.split == TEST) & (table.labels >= 0) & ranked).any():
            return None
        subsets = self._saved_split.subsets_of(table) if self._saved_split.drawn else None
        return None if subsets is not None and (subsets[tested] == TEST).all() else "named test rows"

    def _asked_policy(self) -> Policy:
        return Policy(
            cost=optional_cost(self.cost),
            threshold=self.threshold,
            budget=self.budget,
            cost_column=self.cost_column,
            base_rate=self.base_rate,
            review_cost=self.review_cost,
        )

    def _check_policy(self, table: Table) -> None:
        """Refuse, before the work starts, whatever would stop these rows from being decided."""
        self._asked_policy().row_costs(table)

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
        self.scores_, leads = self._fitted_leads(table)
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

    def fitted_rows(self, table: Rows) -> Rows:
        """Return the rows of the fit under its split."""
        return table.with_split(self.split_, self._saved_split.rule)

    def _fitted_leads(self, table: Table) -> tuple[pa.Table, Leads]:
        """Return the scores of the rows of the fit, and the queue."""
        scores = self._scores(table, self.margins_, self.split_)
        return scores, self.leads(table, scores)

    def _drift(self, table: Table) -> list[str]:
        """Return warnings about rows that are far from the fitted ones, and about scores that are only bounds.

        Times, links and labels that would give the model other inputs than the fit's are refused.
        """
        bounds, profile = bound_warnings(self.base_rate) if self.decider_.pu_calibration else [], self.decider_.profile
        new = self.new_rows(table)
        self.check_times(table)
        bounds += check_tables(profile.tables, table)
        if self.reads_others_ and profile.span is not None:
            profile.span.check_history(table)
            self._check_cases(table, profile)
        if isinstance(table, Graph) and table.links and profile.costly_share is not None:
            unseen = new if table.timed else ~self._saved_split.labelled(table)
            check_spellings(table.with_link_values(), unseen, profile.twins)
        if self.reads_others_ and profile.weights and isinstance(table, Graph) and len(table.weights):
            bounds += profile.weights.warnings(table)
        return bounds + drift_warnings(profile, table, np.flatnonzero(new))

    def new_rows(self, table: Table) -> np.ndarray:
        """Mark the rows that are compared with the fit's: the scored ones and, if any of those are later, only they."""
        ranked = ranked_rows(table)
        return later_than_fit(table.times, self.decider_.profile, ranked) if table.timed else ranked

    def check_times(self, table: Table) -> None:
        """Refuse times that are not written as those of the fit were."""
        if (profile := self.decider_.profile) is not None and profile.span is not None:
            profile.span.check_writing(table, gaps=self.reads_others_)

    @property
    def reads_others_(self) -> bool:
        """Whether a score depends on other rows or on edges."""
        return False

    def _check_cases(self, table: Table, profile: Profile) -> None:
        """Refuse rows that have lost the cases which the fit knew among them, since those are inputs."""
        if not self.uses_labels_ or not table.task.by_time or self._predates_fit(table):
            return
        known, label = self._saved_split.labelled(table), table.schema.label or "label"
        expected = (profile.costly_share or 0) * known.sum()
        found = np.count_nonzero(known & (table.labels == 1))
        # Only if nearly all the fit's rows are here is it known how many cases they hold. A verdict that was
        # overturned is not lost, so only rows that have none can have held the missing cases.
        whole = isinstance(self._saved_split, SavedSplit) and known.sum() > 0.9 * len(self._saved_split.labelled_ids)
        undecided = np.count_nonzero(known if table.verdicts is None else np.delete(known, table.verdicts.rows))
        lost = found < _LOST * expected or (whole and 2 * min(undecided, expected - found) > expected)
        if lost and expected >= _FEWEST_CASES and not table.schema.trusts(label):
            raise InputError(
                f"The fit knew about {expected:,.0f} cases among these {'rows' if table.timed else 'nodes'}, but "
                f"{found:,} are labelled so now, and the scores rest on them. Give all the labels so far with "
                f"--labels. If these are all, give --trust {shown(label)}."
            )

    def _predates_fit(self, table: Table) -> bool:
        """Say whether this is the data of an earlier day, on which some of the fit's labels had not yet arrived."""
        span = self.decider_.profile.span
        return bool(span and table.verdicts is not None and table.now <= span.last)

    def _forgotten(self, table: Table) -> np.ndarray:
        """Mark the rows that have no verdict here, though they had a label in the fit.

        If most of each class still have their labels, the others were blanked on purpose.
        """
        undecided = ~table.has_verdict
        if table.unheld or not undecided.any() or not self._may_forget(table):  # the workers judge a sample's rows
            return np.zeros(len(table), bool)
        known = self._saved_split.labelled(table)
        share = None if self.decider_.profile is None else self.decider_.profile.costly_share
        return undecided & known & labels_lost(int(known.sum()), share, table.labels[known & ~undecided])

    def _may_forget(self, table: Table) -> bool:
        return hasattr(self, "_saved_split") and not self._predates_fit(table)

    def _with_memory(self, table: Table) -> Table:
        """Return the rows, of which none whose label the fit knew may be queued."""
        forgotten = self._forgotten(table)
        return replace(table, review=table.review.narrowed(~forgotten)) if forgotten.any() else table

    def _check_known(self, table: Table) -> None:
        warn_of_forgotten(int(np.count_nonzero(self._forgotten(table) & ranked_rows(table))))

    def _probability(self, table: Table, margins: np.ndarray) -> np.ndarray:
        if self.decider_.pu_calibration is not None:
            margins = self.decider_.discounted(table, margins, self._saved_split.match(table).split, self.base_rate)
        return self.decider_.probability(margins, self.policy().base_rate)

    def _scores(
        self, table: Table, margins: np.ndarray, split: np.ndarray | None, placing: Placing | None = None
    ) -> pa.Table:
        ranked, rehearsal = ranked_rows(table), self._rehearsal(table) is not None
        split = None if split is None else split[ranked]
        return self.decider_.decide(
            self._with_memory(table).among(ranked),
            margins[ranked],
            split,
            self.policy(),
            rehearsal=rehearsal,
            placing=placing,
        )

    def scores_with(self, table: Table, margins: np.ndarray, probabilities: np.ndarray) -> pa.Table:
        """Return the columns of scores.parquet for rows that have their margins and probabilities already."""
        self._check_known(table)
        ranked, split = ranked_rows(table), self._saved_split.match(table).split
        found = margins[ranked], probabilities[ranked], None if split is None else split[ranked]
        rows, rehearsal = self._with_memory(table).among(ranked), self._rehearsal(table) is not None
        return score_table(rows, *found, self.policy(), self.threshold_, rehearsal=rehearsal)

    def _check_tests(self, table: Table) -> None:
        """Warn if rows that are given as test rows are ones that the fit learnt from."""
        if (
            table.split is None
            or not (tested := (table.split == TEST) & (table.labels >= 0) & ranked_rows(table)).any()
        ):
            return
        subsets = self._saved_split.subsets_of(table)
        if subsets is not None and (seen := tested & np.isin(subsets, (TRAIN, VALID))).any():
            warn(
                f"{seen.sum():,} of the {tested.sum():,} test rows trained or validated this model, by their ids, "
                f"such as {shown(table.ids[int(seen.argmax())])}, so the test figures flatter it. Leave out the split "
                "to use that of the fit, or test on other rows."
            )
