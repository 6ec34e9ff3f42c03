import numpy as np
import pytest
from hypothesis import given

from dist_cs.decision.bootstrap import Measured, _alike, figures, intervals, weighted_figures
from tests.decision.strategies import quick, scored


@quick
@given(scored())
def test_counting_a_row_several_times_is_repeating_it(case):
    order = np.argsort(-case[0])
    scores, labels = case[0][order], case[1][order]
    rng = np.random.default_rng(len(scores))
    times, costs, flags = rng.integers(1, 4, len(scores)), rng.uniform(1, 9, len(scores)), scores > 0
    times[rng.integers(len(times))] = 0
    expected = figures(*(np.repeat(column, times) for column in (scores, flags, labels, costs)))
    for name, (value,) in weighted_figures(times[None], scores, flags, labels == 1, costs).items():
        assert np.isnan(value) if expected[name] is None else value == pytest.approx(expected[name])


@quick
@given(scored())
def test_a_run_of_alike_rows_counts_as_its_first_row_does(case):
    rng = np.random.default_rng(len(case[0]))
    flags, costs = rng.random(len(case[0])) < 0.2, rng.uniform(1, 9, len(case[0]))
    rows = Measured(case[0], flags, case[1], costs).taken(np.argsort(-case[0]))
    times, firsts = rng.integers(0, 4, (3, len(flags))) + np.eye(1, len(flags), dtype=int), _alike(rows)
    merged = weighted_figures(np.add.reduceat(times, firsts, axis=1), *rows.taken(firsts))
    for name, values in weighted_figures(times, *rows).items():
        np.testing.assert_allclose(merged[name], values)


def test_the_interval_of_a_recall_is_the_binomial_one():
    labels = np.tile([1, 0], 400)
    flags = (labels == 1) & (np.arange(800) < 400)
    found = intervals(flags.astype(float), flags, labels, None)
    assert found["recall"] == pytest.approx(0.5 + np.array([-1.96, 1.96]) * np.sqrt(0.25 / 400), abs=0.008)
    assert found["precision"] == [1, 1]
    assert found["mean_cost"] is None
