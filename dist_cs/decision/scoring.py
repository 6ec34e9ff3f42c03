"""A fitted model at work on some rows: their scores, their queue and their files.

Jobs and estimators reach rows through a `Scoring` alone, and so need not know where those are. This one works on rows
in memory. `shards.estimator` has the one that leaves the work to the workers of a prepared folder.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from dist_cs.data.saved_split import SavedSplit, labels_lost
from dist_cs.data.table import Table
from dist_cs.decision.drift import predates_fit
from dist_cs.decision.leads import Leads, Rehearsal, ranked_rows
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import Placing, score_table
from dist_cs.errors import warn
from dist_cs.messages import counted, shown
from dist_cs.read.subsets import TEST, TRAIN, VALID
from dist_cs.store.commit import part_name, write_parquet
from dist_cs.store.location import Location

if TYPE_CHECKING:
    from dist_cs.decision.estimator import Estimator

T = TypeVar("T")


class Judging(NamedTuple):
    """Sets the scores of one period's rows beside what later came of them."""

    later: Table
    judge: Callable[[Leads, Table], pa.Table]
    """Gives the scores to keep, from the leads and the same rows as they are `later`."""
    tally: Callable[[pa.Table], Any]
    place: int
    """Of the period, among those that write parts into one folder."""


class JudgedScores(NamedTuple):
    scores: pa.Table
    """All of them, or if they were written to a folder a weighted sample."""
    tallies: list[Any]
    """One for each part of the rows."""


@dataclass(frozen=True, eq=False)
class Scoring:
    model: Estimator
    rows: Table
    scores: pa.Table | None = None
    """Those of the rows, if they are known already."""
    in_fit: bool = False
    """Whether the rows are the fit's own, which need no checks."""

    def of_fit(self) -> Self:
        """Return the scoring of these rows, on which the model has just been fitted."""
        return replace(self, scores=self.model.scores_, in_fit=True)

    def first_scores(self) -> tuple[pa.Table, Leads]:
        """At the end of a fit, return its `scores_` and its queue."""
        scores = self.decided(self.model.margins_, self.model.split_)
        return scores, self.leads_of(scores)

    def margins(self) -> np.ndarray:
        """Return each row's margin, in input order."""
        return self.model.held_margins(self.rows)

    def probabilities(self) -> np.ndarray:
        """Return each row's probability of the costly class."""
        model, margins = self.model, self.margins()
        if model.decider_.pu_calibration is not None:
            margins = model.decider_.discounted(self.rows, margins, self._split(), model.base_rate)
        return model.decider_.probability(margins, model.policy().base_rate)

    def table(self) -> pa.Table:
        """Return the columns of scores.parquet."""
        if self.scores is not None:
            return self.scores
        self._check()
        return self.decided(self.margins(), self._split())

    def leads(self) -> Leads:
        """Return the queue."""
        return self.leads_of(self.table())

    def write(self, place: Callable[[], Location], tally: Callable[[Leads], T] | None = None) -> tuple[Leads, list[T]]:
        """Write the scores, and return the queue and a `tally` of each part of the rows.

        The `place` is asked for only once the rows can no longer be refused. It may be an empty folder.
        """
        leads, target = self.leads(), place()
        write_parquet(target / part_name(0) if target.is_folder() else target, leads.scores)
        return leads, [] if tally is None else [tally(leads)]

    def judged(self, judging: Judging, folder: Location | None) -> JudgedScores:
        """Set the scores beside what came of the rows. Only workers write them, as parts into `folder`."""
        scores = judging.judge(self.leads(), judging.later)
        return JudgedScores(scores, [judging.tally(scores)])

    def placed(self, policy: Policy, *, rehearsal: bool) -> tuple[np.ndarray, Placing | None]:
        """Return the margins of `rows` and their `placing` under a policy."""
        return self.margins(), None

    def placing(self) -> Placing | None:
        """Return where `rows` stand among all, if they are a sample. A budget then ignores --only and --exclude."""
        return None

    def rows_behind(self, leads: Leads) -> Table:
        """Return the rows from which the reasons for a queue can be found."""
        return self.rows

    def features(self) -> pa.Table:
        """Return the columns of features.parquet."""
        return self.model.held_features(self.rows)

    def write_features(self, place: Location) -> None:
        write_parquet(place, self.features())

    def leads_of(self, scores: pa.Table) -> Leads:
        """Return the queue that follows from some scores of `rows`."""
        return Leads(self._ranked_rows(), scores, self._rehearsal())

    def decided(self, margins: np.ndarray, split: np.ndarray | None, placing: Placing | None = None) -> pa.Table:
        """Return the scores that follow from the margins and the split of `rows`."""
        ranked, model = ranked_rows(self.rows), self.model
        found = self._ranked_rows(), margins[ranked], None if split is None else split[ranked]
        return model.decider_.decide(*found, model.policy(), rehearsal=self._rehearsal() is not None, placing=placing)

    def with_probabilities(self, margins: np.ndarray, probabilities: np.ndarray) -> pa.Table:
        """Return the scores of rows that have their margins and probabilities already."""
        self._check_known()
        ranked, split, model = ranked_rows(self.rows), self._split(), self.model
        found = self._ranked_rows(), margins[ranked], probabilities[ranked], None if split is None else split[ranked]
        return score_table(*found, model.policy(), model.threshold_, rehearsal=self._rehearsal() is not None)

    @property
    def _saved(self) -> SavedSplit | None:
        """The split of the model's fit, unless that is still going on."""
        return getattr(self.model, "saved_split_", None)

    def _split(self) -> np.ndarray | None:
        return self.model.saved_split_.match(self.rows).split

    def _ranked_rows(self) -> Table:
        """Return the rows that get a rank, of which none whose label the fit knew may be queued."""
        table, forgotten = self.rows, self._forgotten()
        table = replace(table, review=table.review.narrowed(~forgotten)) if forgotten.any() else table
        return table.among(ranked_rows(table))

    def _rehearsal(self) -> Rehearsal | None:
        """Say why rows with labels would be queued, if they would. The fit's own split, handed back, is not named."""
        table, ranked = self.rows, ranked_rows(self.rows)
        if table.schema.other_roles and not table.schema.only and table.review.allowed is not None:
            ranked = ranked & table.review.allowed
        if table.has_verdict[ranked].all():
            return "every row labelled"
        if table.split is None or not (tested := (table.split == TEST) & (table.labels >= 0) & ranked).any():
            return None
        saved = self.model.saved_split_
        subsets = saved.subsets_of(table) if saved.drawn else None
        return None if subsets is not None and (subsets[tested] == TEST).all() else "named test rows"

    def _may_forget(self) -> bool:
        return self._saved is not None and not predates_fit(self.rows, self.model.decider_.profile)

    def _forgotten(self) -> np.ndarray:
        """Mark the rows that have no verdict here, though they had a label in the fit.

        If most of each class still have their labels, the others were blanked on purpose.
        """
        table, undecided = self.rows, ~self.rows.has_verdict
        if not undecided.any() or not self._may_forget():
            return np.zeros(len(table), bool)
        known, share = self.model.saved_split_.labelled(table), self.model.decider_.profile.costly_share
        return undecided & known & labels_lost(int(known.sum()), share, table.labels[known & ~undecided])

    def _check(self) -> None:
        """Refuse rows that cannot be decided, and warn of labels that are not as the fit had them."""
        self.model.policy().row_costs(self.rows)
        self._check_tests()
        self._check_known()

    def _check_known(self) -> None:
        warn_of_forgotten(int(np.count_nonzero(self._forgotten() & ranked_rows(self.rows))))

    def _check_tests(self) -> None:
        """Warn if rows that are given as test rows are ones that the fit learnt from."""
        table, ranked = self.rows, ranked_rows(self.rows)
        if table.split is None or not (tested := (table.split == TEST) & (table.labels >= 0) & ranked).any():
            return
        subsets = self.model.saved_split_.subsets_of(table)
        if subsets is not None and (seen := tested & np.isin(subsets, (TRAIN, VALID))).any():
            warn(
                f"{seen.sum():,} of the {tested.sum():,} test rows trained or validated this model, by their ids, "
                f"such as {shown(table.ids[int(seen.argmax())])}, so the test figures flatter it. Leave out the split "
                "to use that of the fit, or test on other rows."
            )


def warn_of_forgotten(count: int) -> None:
    if count:
        warn(
            f"{counted(count, 'row')} had a label in the fit and none here. They are scored, but not queued. To give "
            "their labels, use --labels."
        )
