"""The scores of a prepared graph. Each worker decides on its own blocks, and writes them as parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.saved_split import SavedSplit, labels_lost
from dist_cs.data.table import Table
from dist_cs.decision import weighting
from dist_cs.decision.decider import Decider
from dist_cs.decision.figures import SEGMENT
from dist_cs.decision.leads import Leads, Rehearsal, Totals, ranked_rows
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import Placing, candidates, may_queue
from dist_cs.decision.scoring import JudgedScores, Judging, warn_of_forgotten
from dist_cs.decision.weighting import with_weights
from dist_cs.engine.group import Group, Selection
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.errors import warn
from dist_cs.read.subsets import LATER, NAMES
from dist_cs.shards import ranking
from dist_cs.shards.folder import Prepared
from dist_cs.shards.plan import check_reach
from dist_cs.shards.rows import RowMaker
from dist_cs.shards.sample import TableSample
from dist_cs.store.commit import part_name, write_parquet
from dist_cs.store.location import Location, writing

Array = NDArray[Any]

MARGINS = "margins"
"""The workers' table of final margins."""
MOST_QUEUED = 100_000  # rows of flagged.csv
_SUBSET, _FORGOTTEN = "subsets", "forgotten"
_GROUPS = (*filter(None, NAMES), None)  # that are sampled apart for the figures. The last is of all the other rows.


@dataclass(frozen=True)
class Deciding:
    """All that turns the margin of a row into its scores."""

    decider: Decider
    policy: Policy
    rehearsal: Rehearsal | None
    has_split: bool
    forgets: bool = False  # whether the rows that have lost their labels since the fit are kept out of the queue

    def leads(self, table: Table, margins: Array, parts: Array, placing: Placing | None) -> Leads:
        split, rehearsal = parts if self.has_split else None, self.rehearsal is not None
        scores = self.decider.decide(table, margins, split, self.policy, rehearsal=rehearsal, placing=placing)
        return Leads(table, scores, self.rehearsal)


class Ranked:
    """Workers that hold every row's margin, and from now on its rank too."""

    def __init__(self, group: Group, sample: TableSample, how: Deciding, split: Array | None, may_forget: bool) -> None:
        """`split` is that in force for the sample. The other rows get theirs from its `saved_split`."""
        self._group, self._sample, self._makers = group, sample, sample.maker.per_worker(group)
        counts = np.sum(group.collect(group.submit(_mark_rows, self._makers, sample.saved_split, may_forget)), axis=0)
        known, other, costly, undecided = counts.tolist()
        if undecided and labels_lost(known, how.decider.profile.costly_share, np.repeat([0, 1], [other, costly])):
            how = replace(how, forgets=True)
            warn_of_forgotten(undecided)
        if split is not None:
            put(group, _SUBSET, group.at(sample.positions[sample.drawn]), split[sample.drawn])
        group.submit(_make_keys, self._makers, how)
        ranking.rank(group)
        self._how, self._last = how, self._last_of("allowed", how.policy.budget)

    def table(self) -> pa.Table:
        """Return every row's scores, in the order of the input."""
        blocks = self._group.per_block(self._group.submit(_scores, self._makers, self._how, self._last))
        return pa.concat_tables(blocks).sort_by("row").drop_columns("row")

    def placed(self) -> tuple[Array, Placing]:
        """Return what `Scoring.placed` does."""
        at = self._group.at(self._sample.positions)
        margins, ranks = (self._group.read(name, at)[:, 0] for name in (MARGINS, ranking.RANKS))
        return margins, Placing(ranks[ranked_rows(self._sample)], self._last_of("candidates", self._how.policy.budget))

    def leads(self, folder: Location | None) -> Leads:
        """Write a part of the scores for each block into `folder`, if there is one, and return the queue.

        Its rows are the sample's own and the head of the queue, with their ranks among all rows.
        """
        group, sample, budget = self._group, self._sample, self._how.policy.budget
        by_workers = bool(sample.unheld_labels) and not sample.schema.positives_only
        counts, figured = self._written(folder, None, sampling=by_workers)
        totals = Totals.of_parts(counts)
        ranks, queued = self._best("queued", MOST_QUEUED)
        if totals.queued > len(queued):
            warn(
                f"The queue has {totals.queued:,} rows, of which flagged.csv holds the first {len(queued):,}. Every "
                "flag is in scores.parquet. For a shorter queue, give --budget or a lower --cost."
            )
        if sample.schema.only and sample.weights_of() is not None and not len(self._best("allowed", 1)[0]):
            warn(f"No row that could be a lead has {' and '.join(sample.schema.only)}. Check --only.")
        wanted = [sample.positions, queued]
        if budget is not None and (sample.review.allowed is not None or self._how.forgets):
            wanted.append(self._best("candidates", min(budget, MOST_QUEUED))[1])  # the test figures spend it on these
        positions = np.unique(np.concatenate(wanted))
        if len(positions) > len(sample):
            rows = group.collect(group.submit(_fetch, sample.prepared, group.at(positions).rows))
            sample = sample.holding(pa.concat_tables(rows))
        sample = sample.among(ranked_rows(sample))
        at = group.at(sample.positions)
        margins, rank, parts, lost = (
            group.read(name, at)[:, 0] for name in (MARGINS, ranking.RANKS, _SUBSET, _FORGOTTEN)
        )
        if sample.split is not None:
            sample = replace(sample, split=parts)
        if self._how.forgets:
            sample = replace(sample, review=sample.review.narrowed(~lost))
        leads = self._how.leads(sample, margins, parts, Placing(rank, self._last))
        if figured is None:
            figured = with_weights(leads.scores, sample.weights_of()).filter(sample.drawn)
        return replace(leads, totals=totals, last_listed=int(ranks.max(initial=0)), figured=figured)

    def judged(self, judging: Judging, folder: Location | None) -> JudgedScores:
        """Write the judged scores into `folder` as parts or, if there is none, gather them."""
        found, sample = self._written(folder, judging, sampling=folder is not None)
        tallies, scores = zip(*found, strict=True)
        if sample is None:
            sample = pa.concat_tables(scores).sort_by("row").drop_columns("row")
        return JudgedScores(sample, list(tallies))

    def each_block(self, tally: Callable[[Leads], Any]) -> list[Any]:
        """Return a tally of the leads of each block."""
        return self._group.per_block(self._group.submit(_tallies, self._makers, self._how, self._last, tally))

    def _written(
        self, folder: Location | None, judging: Judging | None, *, sampling: bool
    ) -> tuple[list[Any], pa.Table | None]:
        """Return what each block came to and, with `sampling`, a weighted sample of the scores."""
        group, how = self._group, (self._makers, self._how, self._last)
        if folder is not None:
            with writing(folder):
                folder.make_folder()
        later = judging and cast(TableSample, judging.later).maker.per_worker(group)
        found = group.per_block(group.submit(_write, *how, folder, judging and judging[1:], later, sampling))
        if not sampling:
            return found, None
        samples = (weighting.drawn(group.collect(group.submit(_candidates, name))) for name in _GROUPS)
        return found, pa.concat_tables(samples)

    def _last_of(self, marked: str, budget: int | None) -> int:
        """Return the rank at which a budget runs out among the rows that the workers have marked under a name."""
        return 0 if budget is None else int(self._best(marked, budget)[0].max(initial=0))

    def _best(self, marked: str, count: int) -> tuple[Array, Array]:
        """Return the ranks and the positions of the best of the rows that the workers have marked under a name."""
        found = self._group.collect(self._group.submit(_own_best, self._sample.prepared, marked, count))
        ranks, positions = np.concatenate(found, axis=1)
        best = np.argsort(ranks)[:count]
        return ranks[best], positions[best]


def every_margin(group: Group, sample: TableSample) -> Array:
    """Return the workers' margins in the order of the input."""
    rows, margins = map(
        np.concatenate, zip(*group.per_block(group.submit(_margins, sample.maker.within(0, 0))), strict=True)
    )
    return np.asarray(margins[np.argsort(rows)])


def put(group: Group, table: str, selection: Selection, values: Array) -> None:
    """Write some rows of one of the workers' tables, which has one column."""
    group.submit(_put, table, selection.rows, selection.split(values))


def _put(worker: PartitionWorker, table: str, rows: Array, values: Array) -> None:
    worker.tables[table][rows, 0] = values


def _mark_rows(worker: PartitionWorker, maker: RowMaker, saved: SavedSplit | None, may_forget: bool) -> Array:
    """Note each row's subset, and whether it has lost the label that the fit knew.

    Count the rows whose label the fit knew, those of each class among them, and those that are ranked and have none.
    """
    subsets, lost = worker.table(_SUBSET, 1, np.int8)[:, 0], worker.table(_FORGOTTEN, 1, bool)[:, 0]
    subsets[:], lost[:], counts = LATER, False, np.zeros(4, np.int64)
    for rows, table in maker.tables(worker, *["features"] * (saved is not None and saved.cells is not None)):
        if (split := table.split if saved is None else saved.match(table).split) is not None:
            subsets[rows] = split
        if saved is not None and may_forget:
            there = table.exists(table.now) & maker.prepared.holds(
                rows + maker.prepared.starts[worker.blocks[0].number]
            )
            known = saved.labelled(table) & there
            lost[rows], left = known & ~table.has_verdict, known & table.has_verdict
            marks = known, left & (table.labels != 1), left & (table.labels == 1), lost[rows] & ranked_rows(table)
            counts += list(map(np.count_nonzero, marks))
    return counts


def _own_best(worker: PartitionWorker, prepared: Prepared, marked: str, count: int) -> Array:
    rows = np.flatnonzero(worker.tables[marked][:, 0])
    ranks = worker.tables[ranking.RANKS][rows, 0]
    best = np.argsort(ranks)[:count]
    return np.stack([ranks[best], prepared.starts[worker.partition.first_block] + rows[best]])


def _fetch(worker: PartitionWorker, prepared: Prepared, rows: Array) -> pa.Table:
    return prepared.rows_at(prepared.starts[worker.partition.first_block] + rows)


def _margins(worker: PartitionWorker, maker: RowMaker) -> list[tuple[Array, Array]]:
    def work(block: Block) -> tuple[Array, Array]:
        found = maker.prepared.rows_of(range(block.number, block.number + 1), ())
        there = np.flatnonzero(maker.exist(found))
        return found["row"].to_numpy()[there], worker.tables[MARGINS][block.low + there, 0]

    return worker.each_block(work)


class _Scored(NamedTuple):
    """Those rows of a block that are ranked."""

    leads: Leads
    rows: Array  # in the worker's tables
    in_input: Array
    found: pa.Table  # as they were read


def _scored(worker: PartitionWorker, block: Block, maker: RowMaker, how: Deciding, last: int | None) -> _Scored:
    """Decide on a block's rows. `last` is the rank at which a budget runs out, or None while there are no ranks."""
    kinds = ("features", "values") if how.policy.cost_column or maker.schema.only or maker.schema.by else ()
    found = maker.prepared.rows_of(range(block.number, block.number + 1), (*maker.kinds, *kinds))
    ranked = maker.ranked(found)
    rows, found = block.low + np.flatnonzero(ranked), found.filter(ranked)
    table = maker.table(found)
    if len(table):
        maker = replace(maker, schema=replace(maker.schema, keep=()))
        review = maker.review(found, None, maker.schema, [])
        table = replace(table, review=review.narrowed(~worker.tables[_FORGOTTEN][rows, 0]) if how.forgets else review)
    parts, margins = (worker.tables[name][rows, 0] for name in (_SUBSET, MARGINS))
    placing = None if last is None else Placing(worker.tables[ranking.RANKS][rows, 0], last)
    return _Scored(how.leads(table, margins, parts, placing), rows, found["row"].to_numpy(), found)


def _make_keys(worker: PartitionWorker, maker: RowMaker, how: Deciding) -> None:
    may_be, allowed = (worker.table(name, 1, bool)[:, 0] for name in ("candidates", "allowed"))

    def work(block: Block) -> tuple[Array, Array]:
        leads, rows, in_input, _ = _scored(worker, block, maker, how, None)
        keys = np.zeros(len(rows), ranking.KEY)
        keys["row"], keys["margin"] = in_input, -worker.tables[MARGINS][rows, 0]
        if leads.rows.timed:
            keys["time"] = leads.rows.times
        if "expected_saving" in leads.scores.column_names:
            keys["saving"] = -leads.scores["expected_saving"].to_numpy()
        known, rehearsal = leads.scores["known"].to_numpy(), how.rehearsal is not None
        may_be[rows] = candidates(leads.rows, known, rehearsal=rehearsal)
        allowed[rows] = may_queue(leads.rows, known, rehearsal=rehearsal)
        return rows, keys

    ranking.hold_keys(worker, *map(np.concatenate, zip(*worker.each_block(work), strict=True)))


def _scores(worker: PartitionWorker, maker: RowMaker, how: Deciding, last: int) -> list[pa.Table]:
    def work(block: Block) -> pa.Table:
        leads, _, in_input, _ = _scored(worker, block, maker, how, last)
        return leads.scores.append_column("row", [in_input])

    return worker.each_block(work)


def _tallies(
    worker: PartitionWorker, maker: RowMaker, how: Deciding, last: int, tally: Callable[[Leads], Any]
) -> list[Any]:
    return worker.each_block(lambda block: tally(_scored(worker, block, maker, how, last).leads))


def _write(
    worker: PartitionWorker,
    maker: RowMaker,
    how: Deciding,
    last: int,
    folder: Location | None,
    judging: tuple[Callable[[Leads, Table], pa.Table], Callable[[pa.Table], Any], int] | None,
    later: RowMaker | None,
    sampling: bool,
) -> list[Any]:
    """Return each block's totals or, if its scores are judged, their tally and any that are not written."""
    queued = worker.table("queued", 1, bool)[:, 0]
    results: list[Any] = []
    candidates: dict[str | None, list[pa.Table]] = {name: [] for name in _GROUPS}
    if folder is not None:
        check_reach(folder.parent, folder)
    for block in worker.blocks:
        leads, rows, in_input, found = _scored(worker, block, maker, how, last)
        queued[rows], part = leads.queued, block.number
        scores = leads.scores.append_column("row", [in_input])
        segments = {SEGMENT + name: values for name, values in leads.rows.review.segments.items()} if sampling else {}
        for name, values in segments.items():
            scores = scores.append_column(name, values)
        if judging is None or later is None:
            results.append(leads.counts())
        else:
            judge, tally, place = judging
            scores, part = (
                judge(replace(leads, scores=scores), later.table(found)),
                place * len(maker.prepared.blocks) + part,
            )
            results.append((tally(scores), scores if folder is None else None))
        scores, numbers = scores.drop_columns("row"), scores["row"].to_numpy()
        if folder is not None and len(scores):
            with writing(folder):
                write_parquet(folder / part_name(part), scores.drop_columns(list(segments)))
        if sampling:
            _enter(candidates, scores, numbers)
    worker.memory["candidates"] = candidates
    return results


def _enter(candidates: dict[str | None, list[pa.Table]], scores: pa.Table, numbers: Array) -> None:
    labels = scores["label"].fill_null(-1).to_numpy()
    entered = weighting.entered(scores, numbers, labels == 1, scores["probability"].to_numpy())
    groups = pc.index_in(scores["split"], pa.array(_GROUPS)).to_numpy()
    for place, name in enumerate(_GROUPS):
        own = candidates[name]
        own.append(entered.filter(np.where(labels < 0, len(_GROUPS) - 1, groups) == place))
        if sum(map(len, own)) > 2 * weighting.MOST:
            own[:] = [weighting.merged(own)]


def _candidates(worker: PartitionWorker, name: str | None) -> pa.Table:
    return weighting.merged(worker.memory["candidates"].pop(name))
