"""Boosted trees, one model per fold, so that a training node is scored by the model that never saw it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.folds import FOLDS, NO_FOLD, Known
from dist_cs.gnn.network import Array
from dist_cs.store.probe import Probe, misread

_RATE, _MOST_RATE = 0.05, 0.2
_ROWS_AT_RATE = 6000
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Forest:
    trees: ShallowTrees
    width: int
    """It reads this many leading columns of a row."""
    rounds: int
    base: float
    """The log odds of the training labels."""
    probe: Probe | None
    """Models of format 1 have none."""

    @classmethod
    def fit(cls, rows: Array, known: Known, valid_rows: Array, valid_targets: Array, seed: int, threads: int) -> Self:
        from dist_cs.boosting.growing import Examples, grow  # scoring does without XGBoost

        train, valid, share = Examples(rows, known.targets), Examples(valid_rows, valid_targets), known.targets.mean()
        rate = learning_rate(len(rows))
        boosters, _ = grow(train, known.folds, valid, FOLDS, rate=rate, rounds=_MOST_ROUNDS, seed=seed, threads=threads)
        trees, width = ShallowTrees.of(boosters).cut_between(rows), rows.shape[1]
        base = float(np.log(share / (1 - share)))
        return cls(trees, width, boosters[0].num_boosted_rounds(), base, Probe.of(trees.margins, width))

    def check(self) -> None:
        if self.probe and not self.probe.holds(self.trees.margins):
            raise misread("The model's trees do", "Numba")

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"trees": vars(self.trees), "probe": self.probe and vars(self.probe)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        trees = ShallowTrees(**state["trees"]) if state["trees"] else _from_xgboost(state["models"], state["base"])
        return cls(trees, state["width"], state["rounds"], state["base"], state["probe"] and Probe(**state["probe"]))


def learning_rate(rows: int) -> float:
    """Return the share of its leaves' values that a tree adds, when it is grown from this many rows.

    The noise in a leaf falls with the root of its rows, so the steps can grow as much. At one rate for all sizes, more
    rows would also take more rounds.
    """
    return float(np.clip(_RATE * np.sqrt(rows / _ROWS_AT_RATE), _RATE, _MOST_RATE))


def _from_xgboost(models: list[Array], base: float) -> ShallowTrees:
    """Read the trees of format 1, which are the bytes of XGBoost's own format.

    Some versions misread those without a word. The starting score is the only one that format 1 holds, and it is the
    one that XGBoost 3.0 loses.
    """
    import xgboost as xgb

    quiet = {"nthread": 1, "verbosity": 0}
    trees = ShallowTrees.of([xgb.Booster(quiet, model_file=bytearray(model)) for model in models])
    if not np.allclose(trees.starts, base, atol=1e-3):
        raise misread("The model's trees do", f"XGBoost {xgb.__version__}")
    return trees


def fold_margins(trees: ShallowTrees, rows: Array, folds: Array) -> Array:
    """A row in a fold gets the model that held it out, and any other row the mean of all."""
    each, total = trees.margins(rows), np.zeros(len(rows))
    for fold in range(FOLDS):
        total += np.where((folds == fold) | (folds == NO_FOLD), each[:, fold], 0)
    return np.where(folds == NO_FOLD, total / FOLDS, total)
