"""The tree stages: forests over neighbourhood features, without and with the neighbours' known labels."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import PREFIX, Neighbourhood, Noted, neighbour_means
from dist_cs.cascade.labels import MARKS, TRAINED_IN
from dist_cs.cascade.stages.boosting import Forest, fold_margins
from dist_cs.cascade.stages.tree_rows import TreeRows
from dist_cs.engine.group import Group, Selection
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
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
        """Train on the driver, from a sample of the labelled rows. At most `most` wanted columns are summarised."""
        neighbourhood = replace(wanted, columns=_most_useful(group, wanted, most, rows))
        train, folds, valid, _ = rows.drawn(neighbourhood)
        forests = []
        widths = (neighbourhood.label_free, train.rows.shape[1])[: 1 + neighbourhood.labels]
        for name, width in zip(NAMES, widths, strict=False):
            release_freed_memory()
            log.info("Training %s on %s and %d columns", name, counted(len(folds), "row"), width)
            own = [replace(some, rows=some.rows[:, :width]) for some in (train, valid)]
            forests.append(Forest.fit(own[0], folds, own[1], rows.sampling.seed, threads, by_time))
        del train, valid, own
        release_freed_memory()
        return cls(neighbourhood, forests)

    def refitted(self, rows: TreeRows, threads: int, by_time: bool) -> Self:
        """Return trees that have learnt from the validation rows too. Their inputs hold no label of the split."""
        train, _, _, every = rows.drawn(self.neighbourhood)
        log.info("Training the final trees on the validation rows too")
        return replace(
            self, forests=[one.refitted(train, every, rows.sampling.seed, threads, by_time) for one in self.forests]
        )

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


def _most_useful(group: Group, wanted: Neighbourhood, most: int, rows: TreeRows) -> Array:
    """The columns that a quick model gains most from, as a node's own values or as its neighbours' means."""
    if len(wanted.columns) <= most or not most:
        return wanted.columns[:most]
    from dist_cs.boosting.growing import gains  # scoring does without XGBoost

    def read(chosen: Selection) -> Array:
        own = group.read(INPUTS, chosen, slice(wanted.width))[:, None]
        means = neighbour_means(group, wanted.width, min(wanted.relations, _PROBED), chosen)
        return np.concatenate([own, means], axis=1).reshape(len(chosen), -1)

    gain = gains(rows.even(read), rows.sampling.seed).reshape(-1, wanted.width).sum(axis=0)
    return np.sort(np.argsort(-gain, kind="stable")[:most])


def _begin_margins(worker: PartitionWorker, names: list[str]) -> None:
    for name in names:
        worker.table(name, 1, np.float64)


def _margins(
    worker: PartitionWorker, rows: Array, inputs: Array, forests: list[ShallowTrees], names: list[str]
) -> None:
    for name, forest in zip(names, forests, strict=True):
        worker.tables[name][rows, 0] = fold_margins(forest, inputs, worker.tables[MARKS][rows, TRAINED_IN])
