"""What an estimator does with a prepared folder, whatever its family. A family only has to leave margins on workers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from dist_cs.data.saved_split import MatchedSplit
from dist_cs.data.table import Dataset, Table, held
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads, ranked_rows
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import Placing
from dist_cs.engine.group import Group
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.launch import Resources, Workers
from dist_cs.engine.worker import KEPT, PartitionWorker
from dist_cs.errors import InputError, silenced
from dist_cs.shards.arcs import NO_ARCS, InFolder
from dist_cs.shards.folder import POSITION
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.sample import TableSample
from dist_cs.shards.scanning import Scanner
from dist_cs.shards.scores import MARGINS, Deciding, JudgedScores, Judging, Ranked, every_margin
from dist_cs.store.location import Location, Place, reading

T = TypeVar("T")

_ROW_MARGINS = KEPT + "row margins"


class BlockEstimator(Estimator):
    """An estimator that scores rows in memory by itself, and has workers score and rank those of a folder."""

    @abstractmethod
    def _table(self, rows: Any) -> Table:
        """Return what the user gave as a table, or refuse it."""

    @abstractmethod
    def _held_margins(self, table: Table) -> np.ndarray:
        """Return the margins of rows in memory, with a warning for each way in which they are unlike the fit's."""

    @abstractmethod
    def _with_margins(self, sample: TableSample, matched: MatchedSplit, work: Callable[[Group], T], fitted: bool) -> T:
        """Return what `work` makes of workers that hold every row's margin. The rows of the fit need no checks."""

    @abstractmethod
    def _feature_table(self, table: Table) -> pa.Table:
        """Return the inputs of these very rows, as far as they are ranked."""

    def margins(self, rows: Any, /) -> np.ndarray:
        """Each row's score before calibration, in input order. It is higher for the costly class."""
        if not isinstance(table := self._table(rows), TableSample):
            return self._held_margins(table)
        sample = replace(table, saved_split=self._saved_split)
        if not ranked_rows(sample).all():
            sample = replace(sample, scores_history=True, identity=object())
        return self._with_margins(
            sample, self._saved_split.match(sample), lambda group: every_margin(group, sample), False
        )

    def score_table(self, rows: Any, /) -> pa.Table:
        """The columns of scores.parquet. Of a prepared folder too this gathers every row, unlike `write_scores`."""
        table = self._checked(self._table(rows))
        if isinstance(table, TableSample):
            return self._ranking(table, Ranked.table)
        return self._scores(table, self._held_margins(table), self._saved_split.match(table).split)

    def write_scores(self, rows: Dataset | Table, folder: Place) -> Leads:
        """Have the workers write a prepared graph's scores into a new folder of Parquet parts, and return the queue."""
        if not isinstance(sample := held(rows), TableSample):
            raise InputError("write_scores takes a PreparedGraph. Of rows in memory, score_table gives the scores.")
        place = Location.of(folder)
        with reading(place):
            if place.exists() and (not place.is_folder() or place.names()):
                raise InputError(f"{place} exists already. Give a new folder.")
        self._checked(self._table(sample))
        return self._ranking(sample, lambda ranked: ranked.leads(place))

    def feature_table(self, rows: Any, /) -> pa.Table:
        """The columns of features.parquet: the id, and each input under the name that reasons and `reliance_` use."""
        if not isinstance(table := self._table(rows), TableSample):
            return self._feature_table(table)
        parts, numbers = zip(*self.feature_parts(table), strict=True)
        return pa.concat_tables(parts).take(np.argsort(np.concatenate(numbers)))

    def feature_parts(self, table: Table) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield the `feature_table` of a folder a run of blocks at a time, with the rows' numbers in the input."""
        sample = cast(TableSample, self._table(table))
        own = Scanner(sample.prepared, here=True).fetch(np.sort(sample.positions))
        with keep_workers():
            for run in sample.prepared.runs(sample.prepared.blocks):
                rows = sample.prepared.rows_of(run)
                if not len(rows := rows.filter(sample.maker.ranked(rows))):
                    continue
                # The sample comes along, as its rows' subsets and folds are those that the workers go by.
                both = pa.concat_tables([rows, own.filter(~np.isin(own[POSITION], rows[POSITION]))])
                more = sample.holding(both)
                with silenced():  # scoring these rows has warned of them
                    features = self._feature_table(more)
                yield features.filter(np.isin(more.positions[ranked_rows(more)], rows[POSITION])), np.sort(rows["row"])

    def find_leads(self, table: Table) -> Leads:
        if not isinstance(table, TableSample):
            return super().find_leads(table)
        self._checked(self._table(table))
        return self._ranking(table, lambda ranked: ranked.leads(None))

    def placed(self, table: Table, policy: Policy, *, rehearsal: bool) -> tuple[np.ndarray, Placing | None]:
        if not isinstance(table, TableSample):
            return super().placed(table, policy, rehearsal=rehearsal)
        how = Deciding(self.decider_, policy, "named test rows" if rehearsal else None, False)
        return self._ranking(table, Ranked.placed, how=how)

    def judged(self, sample: TableSample, judging: Judging, folder: Location | None, *, fitted: bool) -> JudgedScores:
        """Score a folder's rows, which may be those of the fit, and set them beside what came of them."""
        return self._ranking(sample, lambda ranked: ranked.judged(judging, folder), fitted=fitted)

    def _checked(self, table: Table) -> Table:
        self._check_policy(table)
        self._check_tests(table)
        self._check_known(table)
        return table

    def _probabilities(self, rows: Any) -> np.ndarray:
        """Return each row's probability of the costly class."""
        if isinstance(table := self._table(rows), TableSample) and self.decider_.pu_calibration is not None:
            return np.asarray(self.score_table(table)["probability"].to_numpy())  # these depend on each row's subset
        return self._probability(table, self.margins(table))

    def _fitted_leads(self, table: Table) -> tuple[pa.Table, Leads]:
        if not isinstance(table, TableSample):
            return super()._fitted_leads(table)
        with silenced():  # what there is to say of the queue is said when it is asked for
            leads = self._ranking(self.fitted_rows(table), lambda ranked: ranked.leads(None), fitted=True)
        return leads.scores.filter(cast(TableSample, leads.rows).drawn), leads

    def _ranking(
        self, sample: TableSample, work: Callable[[Ranked], T], *, fitted: bool = False, how: Deciding | None = None
    ) -> T:
        """Rank every row of a folder, on the workers. In the middle of a fit, no split has been saved yet."""
        saved = getattr(self, "_saved_split", None)
        sample = replace(sample, saved_split=saved)
        matched = MatchedSplit(sample.ids, None) if saved is None else saved.match(sample)
        asked = how or Deciding(self.decider_, self.policy(), self._rehearsal(sample), False)
        asked, may_forget = replace(asked, has_split=matched.split is not None), not fitted and self._may_forget(sample)
        return self._with_margins(
            sample, matched, lambda group: work(Ranked(group, sample, asked, matched.split, may_forget)), fitted
        )


def with_row_margins(
    sample: TableSample, margins_of: Callable[[Table], np.ndarray], resources: Resources, work: Callable[[Group], T]
) -> tuple[T, dict[str, int]]:
    """Return what `work` makes of workers with the margins of a model that reads each row alone, and their summary."""
    prepared, maker = sample.prepared, sample.maker.within(0, 0)

    def attempt(group: Group) -> T:
        made = group.memo.get(_ROW_MARGINS)
        if made is None or made[0] != margins_of or made[1] is not sample.identity:
            group.submit(_score_rows, maker, margins_of)
            group.memo[_ROW_MARGINS] = margins_of, sample.identity
        group.submit(_copy_margins)
        return work(group)

    with keep_workers() as keeper:
        terms = str(prepared.folder), sample.unheld, resources
        workers = keeper.hold(InFolder, terms, lambda: Workers(InFolder(prepared, [NO_ARCS], ()), resources))
        return workers.run(attempt), workers.summary()


def _score_rows(worker: PartitionWorker, maker: RowMaker, margins_of: Callable[[Table], np.ndarray]) -> None:
    margins = worker.table(_ROW_MARGINS, 1, np.float64)[:, 0]
    for block in worker.blocks:
        found = maker.prepared.rows_of(range(block.number, block.number + 1), (*maker.kinds, "features"))
        if len(rows := np.flatnonzero(maker.exist(found))):
            margins[block.low + rows] = margins_of(maker.table(found.take(rows)))


def _copy_margins(worker: PartitionWorker) -> None:
    worker.tables[MARGINS] = worker.tables[_ROW_MARGINS]
