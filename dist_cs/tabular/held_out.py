"""Scores for unconfirmed rows that trained as the other class, from fits that did not see them. They may be queued."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dist_cs.data.splits import assign_folds
from dist_cs.decision.costs import Cost
from dist_cs.tabular.rows import Floats, Labelled, Rows
from dist_cs.tabular.search import Learner, Point


@dataclass(frozen=True)
class HeldOut:
    """Margins by the content of their rows, so that a saved model gives them again in any file."""

    keys: NDArray[np.int64]  # in ascending order
    margins: Floats

    @classmethod
    def of(cls, x: Floats, subset: Labelled, margins: Floats) -> Self:
        """Keep a margin for each point of `subset`. One with both labels gets that of its unconfirmed entry."""
        keys, first = np.unique(_keys(x[subset.point]), return_index=True)
        return cls(keys, margins[first])

    def replacing(self, x: Floats, margins: Floats) -> Floats:
        """Return the margins of these encoded rows, with the held-out ones in place of those of the rows it knows."""
        keys = _keys(x)
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.margins[at], margins)


def cross_fitted(learner_of: Callable[[Rows], Learner], rows: Rows, point: Point, cost: Cost, seed: int) -> Floats:
    """Return each training entry's margin from a fit, at this point of the grid, that lacks the entry's fold."""
    train = rows.train
    folds = assign_folds(train.y, seed)
    margins = np.empty(len(folds))
    for fold in np.unique(folds):
        held = folds == fold
        # The only entry of a class has to stay, or there would be nothing to learn.
        rest = ~held | (np.bincount(train.y)[train.y] == 1)
        learner = learner_of(replace(rows, train=train.among(rest)))
        scorer, _ = learner.train(point, learner.training_cost(cost))
        margins[held] = scorer.margins(rows.x[train.point[held]])
    return margins


def _keys(x: Floats) -> NDArray[np.int64]:
    """Hash each row. The products wrap round on purpose."""
    keys = np.zeros(len(x), np.uint64)
    for bits in x.astype(np.float32).view(np.uint32).T:
        keys = (keys ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys.view(np.int64)
