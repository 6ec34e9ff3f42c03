"""Scoring the rows of a prepared folder. A family of estimators only has to leave their margins on the workers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa

from dist_cs.data.saved_split import MatchedSplit
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads, ranked_rows
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import Placing
from dist_cs.decision.scoring import JudgedScores, Judging, Scoring
from dist_cs.engine.group import Group
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.launch import Resources, Workers
from dist_cs.engine.worker import KEPT, PartitionWorker
from dist_cs.errors import silenced
from dist_cs.shards.arcs import NO_ARCS, InFolder
from dist_cs.shards.folder import POSITION
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.sample import TableSample
from dist_cs.shards.scanning import Scanner
from dist_cs.shards.scores import MARGINS, Deciding, Ranked, every_margin
from dist_cs.store.commit import part_name, write_parquet
from dist_cs.store.location import Location

T = TypeVar("T")

_ROW_MARGINS = KEPT + "row margins"


class BlockEstimator(Estimator):
    """An estimator that scores rows in memory by itself, and has workers score and rank those of a folder."""

    @abstractmethod
    def with_margins(self, sample: TableSample, matched: MatchedSplit, work: Callable[[Group], T], in_fit: bool) -> T:
        """Return what `work` makes of workers that hold every row's margin. The rows of the fit need no checks."""

    def scoring(self, rows: Any, /) -> Scoring:
        if not isinstance(table := self._table(rows), TableSample):
            return Scoring(self, table)
        return BlockScoring(self, replace(table, saved_split=getattr(self, "saved_split_", None)))


@dataclass(frozen=True, eq=False)
class BlockScoring(Scoring):
    """The workers rank, write and judge every row. The driver's `rows` are only a sample."""

    model: BlockEstimator
    rows: TableSample

    def of_fit(self) -> Self:
        return replace(self, rows=self.rows.with_split(self.model.split_, self.model.saved_split_.rule), in_fit=True)

    def first_scores(self) -> tuple[pa.Table, Leads]:
        with silenced():  # what there is to say of the queue is said when it is asked for
            leads = self.of_fit().leads()
        return leads.scores.filter(cast(TableSample, leads.rows).drawn), leads

    def margins(self) -> np.ndarray:
        sample = self.rows
        if not ranked_rows(sample).all():
            sample = replace(sample, scores_history=True, identity=object())
        matched = self.model.saved_split_.match(sample)
        return self.model.with_margins(sample, matched, lambda group: every_margin(group, sample), False)

    def probabilities(self) -> np.ndarray:
        if self.model.decider_.pu_calibration is None:
            return super().probabilities()
        return np.asarray(self.table()["probability"].to_numpy())  # these depend on each row's subset

    def table(self) -> pa.Table:
        return self._ranking(Ranked.table)

    def leads(self) -> Leads:
        return self._ranking(lambda ranked: ranked.leads(None))

    def write(self, place: Callable[[], Location], tally: Callable[[Leads], T] | None = None) -> tuple[Leads, list[T]]:
        return self._ranking(lambda ranked: (ranked.leads(place()), [] if tally is None else ranked.each_block(tally)))

    def judged(self, judging: Judging, folder: Location | None) -> JudgedScores:
        return self._ranking(lambda ranked: ranked.judged(judging, folder))

    def placed(self, policy: Policy, *, rehearsal: bool) -> tuple[np.ndarray, Placing | None]:
        how = Deciding(self.model.decider_, policy, "named test rows" if rehearsal else None, False)
        return self._ranking(Ranked.placed, how)

    def placing(self) -> Placing | None:
        return self._ranking(Ranked.placed)[1]

    def rows_behind(self, leads: Leads) -> Table:
        return leads.rows

    def features(self) -> pa.Table:
        parts, numbers = zip(*self._feature_parts(), strict=True)
        return pa.concat_tables(parts).take(np.argsort(np.concatenate(numbers)))

    def write_features(self, place: Location) -> None:
        place.make_folder()
        for number, (part, _) in enumerate(self._feature_parts()):
            write_parquet(place / part_name(number), part)

    def _feature_parts(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield the features of a run of blocks at a time, with the rows' numbers in the input."""
        sample = self.rows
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
                    features = self.model.held_features(more)
                yield features.filter(np.isin(more.positions[ranked_rows(more)], rows[POSITION])), np.sort(rows["row"])

    def _forgotten(self) -> np.ndarray:
        """The workers find those rows, as they rank them."""
        return np.zeros(len(self.rows), bool)

    def _ranking(self, work: Callable[[Ranked], T], how: Deciding | None = None) -> T:
        """Return what `work` makes of workers that have ranked every row, by default as the model decides."""
        model, sample, saved = self.model, self.rows, self._saved
        if how is None and not self.in_fit:
            self._check()
        matched = MatchedSplit(sample.ids, None) if saved is None else saved.match(sample)
        asked = how or Deciding(model.decider_, model.policy(), self._rehearsal(), False)
        asked, may_forget = replace(asked, has_split=matched.split is not None), not self.in_fit and self._may_forget()
        return model.with_margins(
            sample, matched, lambda group: work(Ranked(group, sample, asked, matched.split, may_forget)), self.in_fit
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
