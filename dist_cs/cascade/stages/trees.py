"""The tree stages: forests over neighbourhood features, without and with the neighbours' known labels."""

import ctypes
import logging
import platform
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import PREFIX, Neighbourhood, neighbour_means
from dist_cs.cascade.folds import NO_FOLD, Known
from dist_cs.cascade.stages.boosting import Forest, fold_margins
from dist_cs.engine.group import Group
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array

log = logging.getLogger(__name__)

NAMES = ("trees", "trees with labels")
_PROBED = 2  # relations over which columns are tried. The first two hold the edges of all types.


@dataclass(frozen=True)
class Trees:
    neighbourhood: Neighbourhood
    forests: list[Forest]
    """The first reads no label."""

    @classmethod
    def fit(
        cls, group: Group, wanted: Neighbourhood, most: int, known: Known, valid: Known, seed: int, threads: int
    ) -> Self:
        """Train on the driver, from the labelled rows alone. At most `most` of the wanted columns are summarised."""
        neighbourhood = replace(wanted, columns=_most_useful(group, wanted, most, known, seed))
        neighbourhood.spread(group, known)
        rows, valid_rows = (neighbourhood.gather(group, group.select(part.nodes)) for part in (known, valid))
        forests = []
        for name, width in zip(
            NAMES, (neighbourhood.label_free, rows.shape[1])[: 1 + neighbourhood.labels], strict=False
        ):
            _release_freed_memory()
            log.info("Training %s on %d columns", name, width)
            forests.append(Forest.fit(rows[:, :width], known, valid_rows[:, :width], valid.targets, seed, threads))
        del rows, valid_rows
        _release_freed_memory()
        return cls(neighbourhood, forests)

    def keep_margins(self, group: Group, known: Known, folds: Array, tables: list[str]) -> None:
        """Leave each forest's margins in a table of the workers. `folds` says which model, if any, held a node out."""
        self.neighbourhood.spread(group, known)
        trained = np.flatnonzero(folds != NO_FOLD)
        chosen, forests = group.select(trained), [forest.trees for forest in self.forests]
        group.submit(_margins, self.neighbourhood, forests, chosen.rows, chosen.split(folds[trained]), tables)
        group.drop(PREFIX)

    def to_state(self) -> dict[str, Any]:
        return {"neighbourhood": vars(self.neighbourhood), "forests": [forest.to_state() for forest in self.forests]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Neighbourhood(**state["neighbourhood"]), [Forest.from_state(forest) for forest in state["forests"]])


def _release_freed_memory() -> None:
    """Hand back what glibc keeps for the threads that freed it, and which the next forest's threads cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _most_useful(group: Group, wanted: Neighbourhood, most: int, known: Known, seed: int) -> Array:
    """The columns that a quick model gains most from, as a node's own values or as its neighbours' means."""
    if len(wanted.columns) <= most or not most:
        return wanted.columns[:most]
    from dist_cs.boosting.growing import Examples, gains  # scoring does without XGBoost

    chosen = group.select(known.nodes)
    own = group.read(INPUTS, chosen, slice(wanted.width))[:, None]
    rows = np.concatenate([own, neighbour_means(group, wanted.width, min(wanted.relations, _PROBED), chosen)], axis=1)
    gain = gains(Examples(rows.reshape(len(rows), -1), known.targets), seed).reshape(-1, wanted.width).sum(axis=0)
    return np.sort(np.argsort(-gain, kind="stable")[:most])


def _margins(
    worker: PartitionWorker,
    neighbourhood: Neighbourhood,
    forests: list[ShallowTrees],
    trained: Array,
    held_in: Array,
    names: list[str],
) -> None:
    folds = np.full(worker.partition.own, NO_FOLD, np.int8)
    folds[trained] = held_in
    tables = [worker.table(name, 1, np.float64) for name in names]

    def work(block: Block) -> None:
        rows = neighbourhood.rows(worker, np.arange(block.low, block.high))
        for table, forest in zip(tables, forests, strict=True):
            table[block.rows, 0] = fold_margins(forest, rows, folds[block.rows])

    worker.each_block(work)
