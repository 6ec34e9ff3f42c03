"""The scores of a prepared graph. Each worker decides on its own blocks, and writes them as parts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dist_cs.data.table import Table
from dist_cs.decision.decider import Decider
from dist_cs.decision.leads import Leads, Rehearsal, Totals, ranked_rows
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import Placing, candidates
from dist_cs.engine.group import Group, Selection
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.errors import warn
from dist_cs.read.columns import no_columns
from dist_cs.read.subsets import LATER, NONE
from dist_cs.shards import ranking
from dist_cs.shards.folder import Prepared
from dist_cs.shards.graph import PreparedGraph
from dist_cs.shards.plan import check_reach
from dist_cs.shards.rows import RowMaker, fetch, joined
from dist_cs.store.commit import part_name
from dist_cs.store.location import Location, writing

Array = NDArray[Any]

MARGINS = "margins"
"""The workers' table of final margins."""
MOST_QUEUED = 100_000  # rows of flagged.csv
_MOST_JUDGED = 500_000  # rows, to which a sample of the labelled ones may be filled up for the figures

_LABEL, _SUBSET, _REVIEWED = "labels", "subsets", "reviewed"


@dataclass(frozen=True)
class Deciding:
    """All that turns the margin of a row into its scores."""

    decider: Decider
    policy: Policy
    rehearsal: Rehearsal | None
    has_split: bool

    def leads(self, table: Table, margins: Array, parts: Array, placing: Placing | None) -> Leads:
        split, rehearsal = parts if self.has_split else None, self.rehearsal is not None
        scores = self.decider.decide(table, margins, split, self.policy, rehearsal=rehearsal, placing=placing)
        return Leads(table, scores, self.rehearsal)


class Ranked:
    """Workers that hold every row's margin, and from now on its rank too."""

    def __init__(
        self, group: Group, graph: PreparedGraph, how: Deciding, named_parts: Array | None, own_parts: Array | None
    ) -> None:
        """The two splits are those in force for the named rows, and for the rows that the graph holds."""
        self._group, self._graph, self._how, self._maker = group, graph, how, graph.named.maker
        group.submit(_clear_marks, LATER if graph.named.table.split is None else NONE)
        named = group.at(graph.named.positions)
        put(group, _LABEL, named, graph.named.table.labels)
        put(group, _REVIEWED, named, graph.named.table.has_verdict)
        if named_parts is not None:
            put(group, _SUBSET, named, named_parts)
        if own_parts is not None:
            put(group, _SUBSET, group.at(graph.positions), own_parts)
        group.submit(_make_keys, self._maker, how)
        ranking.rank(group)
        self._last = 0
        if how.policy.budget is not None:
            self._last = int(self._best("allowed", how.policy.budget)[0].max(initial=0))

    def table(self) -> pa.Table:
        """Return every row's scores, in the order of the input."""
        blocks = self._group.per_block(self._group.submit(_scores, self._maker, self._how, self._last))
        return pa.concat_tables(blocks).sort_by("row").drop_columns("row")

    def leads(self, folder: Location | None) -> Leads:
        """Write a part of the scores for each block into `folder`, if there is one, and return the queue.

        Its rows are the graph's own and the head of the queue, with their ranks among all rows.
        """
        group, graph, budget = self._group, self._graph, self._how.policy.budget
        if folder is not None:
            with writing(folder):
                folder.make_folder()
        counts = group.per_block(group.submit(_write, self._maker, self._how, self._last, folder))
        totals = Totals.of_parts(counts)
        ranks, queued = self._best("queued", MOST_QUEUED)
        if totals.queued > len(queued):
            warn(
                f"The queue has {totals.queued:,} rows, of which flagged.csv holds the first {len(queued):,}. Every "
                "flag is in scores.parquet. For a shorter queue, give --budget or a lower --cost."
            )
        if graph.schema.only and len(graph) < graph.prepared.rows and not len(self._best("allowed", 1)[0]):
            warn(f"No row that could be a lead has {' and '.join(graph.schema.only)}. Check --only.")
        wanted = [graph.positions, queued]
        if budget is not None and graph.review.allowed is not None:  # the test figures spend it on every candidate
            wanted.append(self._best("candidates", min(budget, MOST_QUEUED))[1])
        positions = np.unique(np.concatenate(wanted))
        if len(positions) > len(graph):
            rows = group.collect(group.submit(_fetch, graph.prepared, group.at(positions).rows))
            graph = graph.holding(positions, pa.concat_tables(rows))
        graph = graph.among(ranked_rows(graph))
        at = group.at(graph.positions)
        margins, rank, parts = (group.read(name, at)[:, 0] for name in (MARGINS, ranking.RANKS, _SUBSET))
        leads = self._how.leads(graph, margins, parts, Placing(rank, self._last))
        return replace(leads, totals=totals, last_listed=int(ranks.max(initial=0)), figured=representative(graph))

    def _best(self, marked: str, count: int) -> tuple[Array, Array]:
        """Return the ranks and the positions of the best of the rows that the workers have marked under a name."""
        found = self._group.collect(self._group.submit(_own_best, self._graph.prepared, marked, count))
        ranks, positions = np.concatenate(found, axis=1)
        best = np.argsort(ranks)[:count]
        return ranks[best], positions[best]


def representative(graph: PreparedGraph) -> Array:
    """Return the places of the core's rows. Those of a class that was thinned are repeated, to restore its share."""
    core, stands_for = graph.in_core, np.array(graph.named.stands_for)
    places = [np.flatnonzero(core & (graph.labels < 0))]
    for label, times in enumerate(stands_for / stands_for.min()):
        rows = np.flatnonzero(core & (graph.labels == label))
        count = max(len(rows), min(round(times * len(rows)), _MOST_JUDGED))
        if count < round(times * len(rows)):
            warn("The test precision and cost are from a sample that favours the rarer class, and flatter it.")
        places.append(rows[np.arange(count) * len(rows) // max(count, 1)])
    return np.sort(np.concatenate(places))


def every_margin(group: Group, prepared: Prepared) -> Array:
    """Return the workers' margins in the order of the input."""
    margins = np.empty(prepared.rows)
    for rows, values in group.per_block(group.submit(_margins, prepared)):
        margins[rows] = values
    return margins


def put(group: Group, table: str, selection: Selection, values: Array) -> None:
    """Write some rows of one of the workers' tables, which has one column."""
    group.submit(_put, table, selection.rows, selection.split(values))


def _put(worker: PartitionWorker, table: str, rows: Array, values: Array) -> None:
    worker.tables[table][rows, 0] = values


def _clear_marks(worker: PartitionWorker, part: int) -> None:
    worker.table(_LABEL, 1, np.int8)[:] = -1
    worker.table(_SUBSET, 1, np.int8)[:] = part
    worker.table(_REVIEWED, 1, bool)[:] = False


def _own_best(worker: PartitionWorker, prepared: Prepared, marked: str, count: int) -> Array:
    rows = np.flatnonzero(worker.tables[marked][:, 0])
    ranks = worker.tables[ranking.RANKS][rows, 0]
    best = np.argsort(ranks)[:count]
    return np.stack([ranks[best], prepared.starts[worker.partition.first_block] + rows[best]])


def _fetch(worker: PartitionWorker, prepared: Prepared, rows: Array) -> pa.Table:
    return fetch(prepared, prepared.starts[worker.partition.first_block] + rows)


def _margins(worker: PartitionWorker, prepared: Prepared) -> list[tuple[Array, Array]]:
    def work(block: Block) -> tuple[Array, Array]:
        rows = prepared.read(f"{block.number}.ids")["row"].to_numpy()
        return rows, worker.tables[MARGINS][block.low : block.low + len(rows), 0]

    return worker.each_block(work)


class _Scored(NamedTuple):
    """Those rows of a block that are ranked."""

    leads: Leads
    rows: Array  # in the worker's tables
    in_input: Array


def _scored(worker: PartitionWorker, block: Block, maker: RowMaker, how: Deciding, last: int | None) -> _Scored:
    """Decide on a block's rows. `last` is the rank at which a budget runs out, or None while there are no ranks."""
    graph, ids = maker.prepared, maker.prepared.read(f"{block.number}.ids")
    needed = how.policy.cost_column or maker.schema.only or maker.schema.by
    found = joined(
        ids, *(graph.of_block(kind, block.number) if needed else no_columns(0) for kind in ("features", "values"))
    )
    rows = block.low + np.arange(len(ids))
    table = replace(maker.table(found, worker.tables[_LABEL][rows, 0]), reviewed=worker.tables[_REVIEWED][rows, 0])
    if len(table):
        maker = replace(maker, schema=replace(maker.schema, keep=()))
        table = replace(table, review=maker.review(found, None, maker.schema, []))
    ranked = ranked_rows(table)
    rows = rows[ranked]
    parts, margins = (worker.tables[name][rows, 0] for name in (_SUBSET, MARGINS))
    placing = None if last is None else Placing(worker.tables[ranking.RANKS][rows, 0], last)
    return _Scored(how.leads(table.among(ranked), margins, parts, placing), rows, ids["row"].to_numpy()[ranked])


def _make_keys(worker: PartitionWorker, maker: RowMaker, how: Deciding) -> None:
    may_be, allowed = (worker.table(name, 1, bool)[:, 0] for name in ("candidates", "allowed"))

    def work(block: Block) -> tuple[Array, Array]:
        leads, rows, in_input = _scored(worker, block, maker, how, None)
        keys = np.zeros(len(rows), ranking.KEY)
        keys["row"], keys["margin"] = in_input, -worker.tables[MARGINS][rows, 0]
        if leads.rows.timed:
            keys["time"] = leads.rows.times
        if "expected_saving" in leads.scores.column_names:
            keys["saving"] = -leads.scores["expected_saving"].to_numpy()
        known, review = leads.scores["known"].to_numpy(), leads.rows.review
        may_be[rows] = candidates(leads.rows, known, rehearsal=how.rehearsal is not None)
        allowed[rows] = may_be[rows] if review.allowed is None else may_be[rows] & review.allowed
        return rows, keys

    ranking.hold_keys(worker, *map(np.concatenate, zip(*worker.each_block(work), strict=True)))


def _scores(worker: PartitionWorker, maker: RowMaker, how: Deciding, last: int) -> list[pa.Table]:
    def work(block: Block) -> pa.Table:
        leads, _, in_input = _scored(worker, block, maker, how, last)
        return leads.scores.append_column("row", [in_input])

    return worker.each_block(work)


def _write(worker: PartitionWorker, maker: RowMaker, how: Deciding, last: int, folder: Location | None) -> list[Totals]:
    queued = worker.table("queued", 1, bool)[:, 0]
    if folder is not None:
        check_reach(folder.parent, folder)

    def work(block: Block) -> Totals:
        leads, rows, _ = _scored(worker, block, maker, how, last)
        if folder is not None and len(rows):
            content = pa.BufferOutputStream()
            pq.write_table(leads.scores, content)
            with writing(folder):
                (folder / part_name(block.number)).write(content.getvalue())
        queued[rows] = leads.queued
        return leads.counts()

    return worker.each_block(work)
