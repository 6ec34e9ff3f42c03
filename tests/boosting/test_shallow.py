"""Our kernel scores as XGBoost does, to the bit."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost as xgb

from dist_cs import InputError
from dist_cs.boosting.growing import Examples, grow
from dist_cs.boosting.shallow import DEPTH, ShallowTrees
from dist_cs.cascade.stages.boosting import pace


def examples_of(seed, rows=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6)).round(seed % 3).astype(np.float32)  # so that many values equal a cut
    y = (x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=rows) > 1).astype(float)
    x[rng.random(x.shape) < 0.1 * (seed % 4)] = np.nan
    return x, y


def boosters_of(x, y):
    parameters = {"objective": "binary:logistic", "max_depth": DEPTH, "subsample": 0.8, "nthread": 1}
    return [xgb.train(parameters | {"seed": seed}, xgb.DMatrix(x, y), 20) for seed in range(3)]


@pytest.mark.parametrize("seed", range(8))
def test_margins_are_those_of_xgboost(seed):
    x, y = examples_of(seed, rows=[300, 15][seed == 7])
    boosters, later = boosters_of(x, y), np.concatenate([x, np.where(x > 1, np.nan, x), x * 1e30])
    theirs = np.column_stack([booster.inplace_predict(later, predict_type="margin") for booster in boosters])
    np.testing.assert_array_equal(ShallowTrees.of(boosters).margins(later), theirs)


@pytest.mark.parametrize("seed", range(4))
def test_a_held_out_margin_is_that_of_the_model_of_its_fold(seed):
    x, y = examples_of(seed)
    examples, folds = Examples(x, y, np.ones(len(y))), np.arange(len(y)) % 3
    how = {"pace": {"learning_rate": 0.1}, "rounds": 40, "seed": seed, "threads": 1}
    trees, held_out = grow(examples, folds, examples.among(folds < 0), 3, **how)
    np.testing.assert_allclose(trees.margins(x)[np.arange(len(x)), folds], held_out, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_moved_cuts_keep_every_leaf_and_are_deaf_to_the_last_bit(seed):
    x, y = examples_of(seed)
    trees = ShallowTrees.of(boosters_of(x, y))
    for rows in (x, np.nextafter(x, np.float32(9)), np.nextafter(x, np.float32(-9))):
        np.testing.assert_array_equal(trees.cut_between(x).margins(rows), trees.margins(x))


def test_trees_that_point_outside_their_rows_are_refused():
    x, y = examples_of(0)
    trees = ShallowTrees.of(boosters_of(x, y))
    for damage in ({"columns": trees.columns + 12}, {"columns": trees.columns - 12}, {"leaves": trees.leaves[:, 1:]}):
        with pytest.raises(InputError, match="The model's trees"):
            replace(trees, **damage).margins(x)


def test_the_learning_rate_follows_the_root_of_the_costly_rows_between_its_bounds():
    def rate(costly, others, by_time=False):
        targets = np.arange(costly + others) < costly
        return pace(Examples(np.empty((len(targets), 0)), targets, np.ones(len(targets))), by_time)["learning_rate"]

    assert [rate(costly, 99) for costly in (10, 600, 1_350, 10**5)] == pytest.approx([0.05, 0.05, 0.075, 0.1])
    assert rate(10, 10**6) == rate(10**5, 99, by_time=True) == 0.05
