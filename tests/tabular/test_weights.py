"""CIHL.fit(sample_weight=)."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from dist_cs import CIHL, InputError, Table

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

ROWS = 500
PRESETS = {"default": partial(CIHL, trees=40), "paper": partial(CIHL, preset="paper", cost=3, lam=1, mu=(0.1, 10))}
each_preset = pytest.mark.parametrize("build", PRESETS.values(), ids=PRESETS)


def drawn(rows, seed):
    """Return rows, their labels, and their true log odds."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    odds = 1.2 * x[:, 0] + 0.6 * x[:, 1] - 2.5
    return x, (rng.random(rows) < expit(odds)).astype(int), odds


X, Y, _ = drawn(ROWS, 0)


@each_preset
@pytest.mark.parametrize("weight", [1, 1 / ROWS, 1e300])
def test_equal_weights_are_no_weights(build, weight):
    assert build().fit(X, Y, sample_weight=np.full(ROWS, weight)).scores_ == build().fit(X, Y).scores_


@each_preset
def test_a_weight_of_zero_deletes_the_row(build):
    weights = np.arange(ROWS) % 3
    kept = weights > 0
    spoilt = build().fit(np.where(kept[:, None], X, 50 * X), np.where(kept, Y, 1 - Y), sample_weight=weights)
    clean = build().fit(X[kept], Y[kept], sample_weight=weights[kept])
    np.testing.assert_array_equal(spoilt.predict_proba(X), clean.predict_proba(X))


def test_weighing_a_class_multiplies_its_odds_on_new_rows():
    model = CIHL(trees=40).fit(X, Y, sample_weight=1 + 9 * Y)
    x, y, odds = drawn(4_000, 1)
    best = log_loss(y, expit(odds + np.log(10)), sample_weight=1 + 9 * y)
    assert log_loss(y, model.predict_proba(x), sample_weight=1 + 9 * y) < 1.15 * best


def test_timed_rows_take_a_weight_each_and_those_of_the_test_period_change_nothing():
    table = Table.read({"x": X[:, 0], "at": np.arange(ROWS), "y": Y}, label="y", time="at")
    weights = 1.0 + np.arange(ROWS) % 3
    first = CIHL(trees=20).fit(table, sample_weight=weights).scores_
    assert first != CIHL(trees=20).fit(table).scores_
    weights[-50:] = 100
    assert CIHL(trees=20).fit(table, sample_weight=weights).scores_ == first


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(3), "one weight for each"),
        (-np.ones(ROWS), "0 or more"),
        (np.full(ROWS, np.nan), "finite"),
        (["a"] * ROWS, "not all numbers"),
        (1 - Y, "zero for every row of class 1"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        CIHL().fit(X, Y, sample_weight=weights)
