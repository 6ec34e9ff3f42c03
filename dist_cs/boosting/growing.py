"""Grow boosted trees: one model, or one for each fold of the rows, so that every row has one that never saw it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np
import xgboost as xgb
from scipy.special import logit

from dist_cs.boosting.bins import bin_edges
from dist_cs.boosting.shallow import DEPTH, ShallowTrees
from dist_cs.gnn.network import Array
from dist_cs.metrics import log_losses

_PARAMETERS: dict[str, Any] = {
    "objective": "binary:logistic",
    "max_depth": DEPTH,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "nthread": 1,
    "seed_per_iteration": True,  # XGBoost keeps its generator per thread, and a fold moves between threads
    "verbosity": 0,
}
_STEP = 10
_PATIENCE = 20
_QUICK = {"learning_rate": 0.3, "max_delta_step": 2.0}  # the limit keeps the first steps short where a class is rare
_QUICK_ROUNDS = 15


@dataclass(frozen=True)
class Examples:
    rows: Array
    targets: Array
    weights: Array

    def among(self, chosen: Array | slice) -> "Examples":
        """Return some of these. A slice, or a mask of them all, copies nothing."""
        if not isinstance(chosen, slice) and chosen.dtype == bool and chosen.all():
            return self
        return Examples(self.rows[chosen], self.targets[chosen], self.weights[chosen])

    def reading(self, columns: Array) -> "Examples":
        """Return these with only some columns, which are in order."""
        return self if len(columns) == self.rows.shape[1] else replace(self, rows=self.rows.take(columns, axis=1))

    def loss(self, margins: Array) -> float:
        return float(np.sum(log_losses(margins.astype(np.float64), self.targets) * self.weights))

    @property
    def share(self) -> float:
        """Of the costly class."""
        return float(np.clip(np.average(self.targets, weights=self.weights), 1e-6, 1 - 1e-6))


class _Bins:
    """The places at which the trees of some examples may cut."""

    def __init__(self, examples: Examples) -> None:
        edges = bin_edges(examples.rows, examples.weights, examples.share)
        self.count = len(edges) + 1
        self.parameters = _PARAMETERS | {"max_bin": self.count}
        self._like = xgb.QuantileDMatrix(edges, max_bin=self.count, nthread=1)

    def matrix(self, some: Examples) -> xgb.QuantileDMatrix:
        rows, weights = some.rows, some.weights
        return xgb.QuantileDMatrix(rows, some.targets, weight=weights, ref=self._like, max_bin=self.count, nthread=1)

    def train(self, examples: Examples, rounds: int, seed: int, **own: float) -> xgb.Booster:
        parameters = self.parameters | {"base_score": examples.share, "seed": seed % 2**31} | own
        return xgb.train(parameters, self.matrix(examples), rounds)


class Grown(NamedTuple):
    trees: ShallowTrees
    held_out: Array
    """Each row's margin from the model of its fold."""


def grow(
    train: Examples,
    folds: Array,
    valid: Examples,
    count: int,
    *,
    pace: Mapping[str, float],
    rounds: int,
    seed: int,
    threads: int,
    folds_judge: bool = True,
) -> Grown:
    """Grow `count` models in step, each without the rows of its fold, until their loss stops falling.

    That is the loss over the validation rows and, if the `folds_judge`, over the held-out rows too. `pace` holds
    XGBoost's learning rate, and any other of its parameters.
    """
    bins = _Bins(train)
    parameters = bins.parameters | {**pace, "base_score": train.share}
    valid_rows, held_out = np.ascontiguousarray(valid.rows), np.zeros(len(folds))
    best_loss, best_rounds, best = inf, _STEP, held_out

    def start(fold: int) -> _Fold:
        own = parameters | {"seed": (seed * count + fold + 1) % 2**31}
        return _Fold(bins.matrix(train.among(folds != fold)), [train.rows[folds == fold], valid_rows], own)

    with ThreadPoolExecutor(threads) as pool:
        growing = list(pool.map(start, range(count)))
        for grown in range(_STEP, rounds + 1, _STEP):
            held, validated = zip(*pool.map(_Fold.grow, growing), strict=True)
            for fold, margins in enumerate(held):
                held_out[folds == fold] = margins
            if (loss := folds_judge * train.loss(held_out) + valid.loss(np.mean(validated, axis=0))) < best_loss:
                best_loss, best_rounds, best = loss, grown, held_out.copy()
            elif grown - best_rounds >= _PATIENCE * (1 if folds_judge else 2):
                break
    return Grown(ShallowTrees.of([fold.booster[:best_rounds] for fold in growing]), best)


def grow_for(
    rounds: int, examples: Examples, count: int, *, pace: Mapping[str, float], seed: int, threads: int
) -> ShallowTrees:
    """Grow `count` models on all the examples, for a number of rounds that is settled already."""
    bins = _Bins(examples)

    def one(model: int) -> xgb.Booster:
        return bins.train(examples, rounds, seed * count + model, **pace)

    with ThreadPoolExecutor(threads) as pool:
        return ShallowTrees.of(list(pool.map(one, range(count))))


def quick_trees(sample: Examples, seed: int) -> ShallowTrees:
    """Grow a few trees that tell the hard rows from the easy ones. The sample's weights only place the bins."""
    unweighted = Examples(sample.rows, sample.targets, np.ones(len(sample.targets)))
    return ShallowTrees.of([_Bins(sample).train(unweighted, _QUICK_ROUNDS, seed, **_QUICK)])


def gains(examples: Examples, seed: int) -> Array:
    """Return how much a quick model's splits gain from each column."""
    booster = _Bins(examples).train(examples, 50, seed, colsample_bytree=0.4, learning_rate=0.1, max_delta_step=4.0)
    found = booster.get_score(importance_type="total_gain")
    return np.array([found.get(f"f{column}", 0.0) for column in range(examples.rows.shape[1])])


class _Fold:
    def __init__(self, train: xgb.QuantileDMatrix, others: list[Array], parameters: dict[str, Any]) -> None:
        self.booster, self._train, self._others = xgb.Booster(parameters, [train]), train, others
        self._margins = [np.full(len(rows), logit(parameters["base_score"]), np.float32) for rows in others]

    def grow(self) -> list[Array]:
        """Add some trees, and return the margins of the other rows."""
        added = self.booster.num_boosted_rounds(), self.booster.num_boosted_rounds() + _STEP
        for number in range(*added):
            self.booster.update(self._train, number)
        self._margins = [
            self.booster.inplace_predict(rows, iteration_range=added, predict_type="margin", base_margin=before)
            if len(rows)
            else before
            for rows, before in zip(self._others, self._margins, strict=True)
        ]
        return self._margins
