"""The tree stages: forests over neighbourhood features, without and with the neighbours' known labels."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import PREFIX, Neighbourhood, Noted
from dist_cs.cascade.labels import MARKS, TRAINED_IN
from dist_cs.cascade.stages.boosting import Forest, fold_margins
from dist_cs.cascade.stages.tree_rows import TreeRows, TreeSample
from dist_cs.engine.group import Group
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.network import Array
from dist_cs.messages import counted

log = logging.getLogger(__name__)

NAMES = ("trees", "trees with labels")

_PROBED = 2  # relations over which columns are tried. The first two hold the edges of all types.


@dataclass(frozen=True)
class TreeStages:
    neighbourhood: Neighbourhood
    forests: list[Forest]
    """The first reads no label."""

    @classmethod
    def fit(cls, group: Group, wanted: Neighbourhood, most: int, rows: TreeRows, threads: int, by_time: bool) -> Self:
        """Train on a sample of the labelled rows. At most `most` wanted columns are summarised."""
        columns = wanted.columns[:most]
        if 0 < most < len(wanted.columns):
            gains = rows.gains(wanted.width, min(wanted.relations, _PROBED))
            columns = np.sort(np.argsort(-gains, kind="stable")[:most])
        neighbourhood = replace(wanted, columns=columns)
        count, forests = rows.draw(neighbourhood), []
        widths = (neighbourhood.label_free, wanted.width + neighbourhood.summary_width)[: 1 + neighbourhood.labels]
        for name, width in zip(NAMES, widths, strict=False):
            log.info("Training %s on %s and %d columns", name, counted(count, "row"), width)
            forests.append(rows.learn(_grown, width, rows.sampling.seed, threads, by_time))
        return cls(neighbourhood, forests)

    def refitted(self, rows: TreeRows, threads: int, by_time: bool) -> Self:
        """Return trees that have learnt from the validation rows too. Their inputs hold no label of the split."""
        rows.draw(self.neighbourhood)
        log.info("Training the final trees on the validation rows too")
        forests = [rows.learn(_regrown, one, rows.sampling.seed, threads, by_time) for one in self.forests]
        rows.release()
        return replace(self, forests=forests)

    @property
    def columns_read(self) -> Array:
        return np.unique(np.concatenate([forest.trees.columns.ravel() // 2 for forest in self.forests]))

    def among(self, columns: Array) -> Self:
        """Return these trees, which read no neighbours, for rows that have only these of their columns."""
        forests = [forest.among(columns) for forest in self.forests]
        return replace(self, neighbourhood=replace(self.neighbourhood, width=len(columns)), forests=forests)

    def keep_margins(self, group: Group, tables: list[str], rows: Noted | None) -> None:
        """Leave each forest's margins of these rows, or of all, in a table of the workers.

        A row that trained gets the model that held it out.
        """
        group.submit(_begin_margins, tables)
        self.neighbourhood.apply(group, rows, _margins, [forest.trees for forest in self.forests], tables)
        group.drop(PREFIX)


def _grown(sample: TreeSample, width: int, seed: int, threads: int, by_time: bool) -> Forest:
    train, valid = (replace(some, rows=some.rows[:, :width]) for some in (sample.train, sample.valid))
    return Forest.fit(train, sample.folds, valid, seed, threads, by_time)


def _regrown(sample: TreeSample, forest: Forest, seed: int, threads: int, by_time: bool) -> Forest:
    return forest.refitted(sample.train, sample.every, seed, threads, by_time)


def _begin_margins(worker: PartitionWorker, names: list[str]) -> None:
    for name in names:
        worker.table(name, 1, np.float64)


def _margins(
    worker: PartitionWorker, rows: Array, inputs: Array, forests: list[ShallowTrees], names: list[str]
) -> None:
    for name, forest in zip(names, forests, strict=True):
        worker.tables[name][rows, 0] = fold_margins(forest, inputs, worker.tables[MARKS][rows, TRAINED_IN])
