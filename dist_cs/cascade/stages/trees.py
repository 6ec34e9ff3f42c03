"""The tree stages: forests over neighbourhood features, without and with the neighbours' known labels."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dist_cs.boosting.sampling import Sampling
from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import PREFIX, Neighbourhood, neighbour_means
from dist_cs.cascade.folds import NO_FOLD, Known
from dist_cs.cascade.stages.boosting import Forest, fold_margins
from dist_cs.engine.group import Group
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
from dist_cs.messages import counted
from dist_cs.read.hashing import Hashes

if TYPE_CHECKING:
    from dist_cs.boosting.growing import Examples

log = logging.getLogger(__name__)

NAMES = ("trees", "trees with labels")
_FOLDS = PREFIX + "folds"
_PROBED = 2  # relations over which columns are tried. The first two hold the edges of all types.


@dataclass(frozen=True)
class TreeStages:
    neighbourhood: Neighbourhood
    forests: list[Forest]
    """The first reads no label."""

    @classmethod
    def fit(cls, group: Group, wanted: Neighbourhood, most: int, rows: "TreeRows", threads: int, by_time: bool) -> Self:
        """Train on the driver, from a sample of the labelled rows. At most `most` wanted columns are summarised."""
        neighbourhood = replace(wanted, columns=_most_useful(group, wanted, most, rows))
        train, folds, valid = rows.drawn(group, neighbourhood)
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

    def refitted(self, group: Group, rows: "TreeRows", threads: int, by_time: bool) -> Self:
        """Return trees that have learnt from the validation rows too. Their inputs hold no label of the split."""
        from dist_cs.boosting.growing import Examples

        train, _, valid = rows.drawn(group, self.neighbourhood)
        every = Examples(
            *(np.concatenate(pair) for pair in zip(vars(train).values(), vars(valid).values(), strict=True))
        )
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

    def keep_margins(self, group: Group, known: Known, folds: Array, tables: list[str]) -> None:
        """Leave each forest's margins in a table of the workers. `folds` says which model, if any, held a node out."""
        self.neighbourhood.spread(group, known)
        trained = np.flatnonzero(folds != NO_FOLD)
        chosen, forests = group.select(trained), [forest.trees for forest in self.forests]
        group.submit(_begin_margins, chosen.rows, chosen.split(folds[trained]), tables)
        self.neighbourhood.apply(group, None, _margins, forests, tables)
        group.drop(PREFIX)


class TreeRows:
    """The train and the valid nodes of a fit, and the sample of them that its trees learn from."""

    def __init__(self, train: Known, valid: Known, hashes: Callable[[Array], Hashes], seed: int) -> None:
        self.train, self._valid, self._hashes = train, valid, [hashes(subset.nodes) for subset in (train, valid)]
        self.sampling = Sampling.of(train.targets.sum(), len(train.nodes) - train.targets.sum(), seed)
        self._drawn: tuple[Examples, Array, Examples] | None = None

    def even(self, read: Callable[[Array], Array]) -> "Examples":
        """Return an even sample of each class of the train nodes, with the rows that `read` gives them."""
        from dist_cs.boosting.growing import Examples  # scoring does without XGBoost

        chosen = self.sampling.even_sample(self._hashes[0], self.train.targets)
        targets = self.train.targets[chosen]
        return Examples(read(self.train.nodes[chosen]), targets, np.where(targets == 1, 1.0, 1 / self.sampling.even))

    def drawn(self, group: Group, neighbourhood: Neighbourhood) -> tuple["Examples", Array, "Examples"]:
        """Return the sample of the train nodes, its folds, and the sample of the valid nodes."""
        from dist_cs.boosting.growing import Examples, quick_trees

        if self._drawn is not None:
            return self._drawn
        neighbourhood.spread(group, self.train)
        quick, pieces, folds = None, [], []
        if self.sampling.by_difficulty:
            even = self.even(lambda nodes: neighbourhood.gather(group, group.select(nodes)))
            # A row that only its neighbours' labels make easy is still hard for the forest that reads none.
            quick = quick_trees(replace(even, rows=even.rows[:, : neighbourhood.label_free]), self.sampling.seed)
        for subset, hashes in zip((self.train, self._valid), self._hashes, strict=True):
            margins, chosen = None, group.select(subset.nodes)
            if quick is not None:
                margins = chosen.join(neighbourhood.apply(group, chosen.rows, _quick_margins, quick))
            weights = self.sampling.weights(hashes, subset.targets, margins)
            kept = weights > 0
            rows = neighbourhood.gather(group, group.select(subset.nodes[kept]))
            pieces.append(Examples(rows, subset.targets[kept], weights[kept]))
            folds.append(subset.folds[kept])
        self._drawn = pieces[0], folds[0], pieces[1]
        return self._drawn


def _quick_margins(worker: PartitionWorker, rows: Array, inputs: Array, trees: ShallowTrees) -> Array:
    return trees.margins(inputs)[:, 0]


def _most_useful(group: Group, wanted: Neighbourhood, most: int, rows: TreeRows) -> Array:
    """The columns that a quick model gains most from, as a node's own values or as its neighbours' means."""
    if len(wanted.columns) <= most or not most:
        return wanted.columns[:most]
    from dist_cs.boosting.growing import gains  # scoring does without XGBoost

    def read(nodes: Array) -> Array:
        chosen = group.select(nodes)
        own = group.read(INPUTS, chosen, slice(wanted.width))[:, None]
        means = neighbour_means(group, wanted.width, min(wanted.relations, _PROBED), chosen)
        return np.concatenate([own, means], axis=1).reshape(len(nodes), -1)

    gain = gains(rows.even(read), rows.sampling.seed).reshape(-1, wanted.width).sum(axis=0)
    return np.sort(np.argsort(-gain, kind="stable")[:most])


def _begin_margins(worker: PartitionWorker, trained: Array, held_in: Array, names: list[str]) -> None:
    folds = worker.table(_FOLDS, 1, np.int8)
    folds[:] = NO_FOLD
    folds[trained, 0] = held_in
    for name in names:
        worker.table(name, 1, np.float64)


def _margins(
    worker: PartitionWorker, rows: Array, inputs: Array, forests: list[ShallowTrees], names: list[str]
) -> None:
    for name, forest in zip(names, forests, strict=True):
        worker.tables[name][rows, 0] = fold_margins(forest, inputs, worker.tables[_FOLDS][rows, 0])
