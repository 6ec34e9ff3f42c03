"""Boosted trees, one model per fold, so that a training node is scored by the model that never saw it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logit

from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.folds import FOLDS, NO_FOLD
from dist_cs.gnn.network import Array
from dist_cs.store.probe import Probe, misread

if TYPE_CHECKING:
    from dist_cs.boosting.growing import Examples

_RATE, _MOST_RATE = 0.05, 0.1
_COSTLY_AT_RATE = 600
_LEAST_GAIN = 4.0  # of a fork, among timed rows
_WIDEST = 200  # columns that the trees choose from
_FINAL_MODELS = 3  # at most. Their mean is steadier than one of them, which matters less the more cases each sees.
_CASES_IN_ALL = 20_000  # that the final models should see between them
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Forest:
    trees: ShallowTrees
    width: int
    """It reads this many leading columns of a row."""
    rounds: int
    base: float
    """The log odds of the training labels."""
    probe: Probe

    @classmethod
    def fit(cls, train: "Examples", folds: Array, valid: "Examples", seed: int, threads: int, by_time: bool) -> Self:
        """Grow a model for each fold, or one if no row is in any. Rows near in time are too alike to judge by folds."""
        from dist_cs.boosting.growing import grow  # scoring does without XGBoost

        count, columns = 1 if (folds == NO_FOLD).all() else FOLDS, _useful_columns(train, seed)
        narrow = [some.reading(columns) for some in (train, valid)]
        how: dict[str, Any] = {"rounds": _MOST_ROUNDS, "seed": seed, "threads": threads}
        judge = count > 1 and not by_time
        grown = grow(narrow[0], folds, narrow[1], count, pace=pace(train, by_time), folds_judge=judge, **how)
        return cls._of(grown.trees.reading(columns), train, float(logit(train.share)))

    def refitted(self, train: "Examples", every: "Examples", seed: int, threads: int, by_time: bool) -> Self:
        """Return trees that are grown as these were on `train`, but on the validation rows too."""
        from dist_cs.boosting.growing import grow_for

        columns, rounds = _useful_columns(every, seed), round(self.rounds * np.sqrt(_costly(every) / _costly(train)))
        narrow = every.reading(columns)
        count = min(_FINAL_MODELS, math.ceil(_CASES_IN_ALL / _costly(every)))
        trees = grow_for(rounds, narrow, count, pace=pace(train, by_time), seed=seed, threads=threads)
        return self._of(trees.reading(columns), every, self.base)

    @classmethod
    def _of(cls, trees: ShallowTrees, examples: "Examples", base: float) -> Self:
        trees, width = trees.cut_between(examples.rows), examples.rows.shape[1]
        return cls(trees, width, trees.rounds, base, Probe.of(trees.margins, width))

    def among(self, columns: Array) -> Self:
        """Return this forest for rows that have only these columns, which are in order and hold all that it reads."""
        trees = self.trees.reading(columns.searchsorted(np.arange(self.width)))
        return replace(self, trees=trees, width=len(columns), probe=Probe.of(trees.margins, len(columns)))

    def check(self) -> None:
        if not self.probe.holds(self.trees.margins):
            raise misread("The model's trees do", "Numba")


def pace(train: "Examples", by_time: bool) -> dict[str, float]:
    """Return how boldly the trees are grown.

    The noise in a leaf falls with the root of its costly rows, so the steps can grow as much. Among timed rows the
    cases come in bursts, which count for little more than one each, so there the trees are held back instead.
    """
    if by_time:
        return {"learning_rate": _RATE, "subsample": 0.6, "gamma": min(_LEAST_GAIN, _costly(train) / 100)}
    rate = float(np.clip(_RATE * np.sqrt(_costly(train) / _COSTLY_AT_RATE), _RATE, _MOST_RATE))
    return {"learning_rate": rate, "colsample_bytree": 0.5}  # a graph's many summaries of one column are much alike


def _costly(examples: "Examples") -> float:
    return float(examples.targets.sum())


def _useful_columns(examples: "Examples", seed: int) -> Array:
    """Return all the columns or, of very many, those that a quick model gains most from."""
    from dist_cs.boosting.growing import gains

    if examples.rows.shape[1] <= 1.5 * _WIDEST:
        return np.arange(examples.rows.shape[1])
    return np.sort(np.argsort(-gains(examples, seed), kind="stable")[:_WIDEST])


def fold_margins(trees: ShallowTrees, rows: Array, folds: Array | None) -> Array:
    """A row in a fold gets the model that held it out, and any other row the mean of all."""
    each = trees.margins(rows)
    if folds is None:
        return np.add.reduce(each, axis=1, dtype=np.float64) / each.shape[1]
    total = np.zeros(len(rows))
    in_none = folds >= each.shape[1]
    for fold in range(each.shape[1]):
        total += np.where((folds == fold) | in_none, each[:, fold], 0)
    return np.where(in_none, total / each.shape[1], total)
