"""Boosted trees, as the mean of models that each lack one fold."""

from dataclasses import dataclass, replace

import numpy as np

from dist_cs.boosting.sampling import Sampling
from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.data.splits import assign_folds
from dist_cs.read.hashing import scrambled
from dist_cs.tabular.rows import Floats, Labelled
from dist_cs.tabular.scorers import RowScorer

_RATE = 0.1
_RARE = 0.05  # the share of a class below which the first steps would overshoot at that rate
_MOST_ROUNDS = 400


@dataclass(frozen=True)
class BoostedScorer(RowScorer):
    kind = "boosted"
    trees: ShallowTrees
    shift: float  # from the classes' shares in the sample to those among all rows

    def margins(self, x: Floats) -> Floats:
        return self.trees.margins(x).mean(axis=1, dtype=np.float64) + self.shift


def boost(x: Floats, known: Labelled, seed: int) -> tuple[BoostedScorer, Floats]:
    """Learn from a sample of the entries. Return the scorer, and each one's margin from models that did not see it."""
    from dist_cs.boosting.growing import Examples, grow, quick_trees  # scoring does without XGBoost

    rows, hashes, margins = x[known.point].astype(np.float32), scrambled(2 * known.point + known.y), None
    every = Examples(rows, known.y, known.count)
    sampling = Sampling.of(known.y.sum(), len(known.y) - known.y.sum(), seed)
    if sampling.by_difficulty:
        even = every.among(sampling.even_sample(hashes, known.y))
        even = replace(even, weights=even.weights / np.where(even.targets == 1, 1.0, sampling.even))
        margins = quick_trees(even, seed).margins(rows)[:, 0]
    weights = sampling.weights(hashes, known.y, margins)
    sampled = weights > 0
    train = replace(every, weights=known.count * weights).among(sampled)
    folds, rate = assign_folds(train.targets, seed), _RATE if min(train.share, 1 - train.share) >= _RARE else _RATE / 2
    none = train.among(folds < 0)
    grown = grow(
        train,
        folds,
        none,
        int(folds.max()) + 1,
        pace={"learning_rate": rate},
        rounds=_MOST_ROUNDS,
        seed=seed,
        threads=1,
    )
    scorer, held_out = BoostedScorer(grown.trees.cut_between(train.rows), 0.0), np.empty(len(sampled))
    held_out[sampled], held_out[~sampled] = grown.held_out, scorer.margins(x[known.point[~sampled]])
    return scorer, held_out
