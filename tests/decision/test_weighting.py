"""A weighted sample of scores merges across workers, and its figures and intervals are those of all the rows."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from dist_cs.decision import weighting
from dist_cs.decision.bootstrap import figures, intervals


def scored(rows, first=0):
    rng = np.random.default_rng(0)
    probabilities = expit(rng.normal(-5, 2, rows))
    labels = rng.random(rows) < probabilities
    table = pa.table({"probability": probabilities, "flag": probabilities > 0.1, "label": labels})
    return weighting.entered(table, first + np.arange(rows), labels, probabilities)


def measured(rows):
    return *(rows[name].to_numpy() for name in ("probability", "flag", "label")), np.full(len(rows), 9.0), 1.0


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 300), st.lists(st.integers(0, 300), max_size=5))
def test_the_sample_does_not_depend_on_how_the_rows_are_divided(count, cuts):
    rows = scored(count)
    parts = [rows.take(some) for some in np.split(np.arange(count)[::-1], sorted(cuts))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weighting, "MOST", 40)
        whole = weighting.drawn([rows])
        assert weighting.drawn(weighting.merged([part]) for part in parts).equals(whole)
    assert len(whole) == min(count, 40)
    assert (weighting.weights_in(whole) is None) == (count <= 40)


def test_the_intervals_of_a_sample_cover_the_figures_of_all_the_rows(monkeypatch):
    monkeypatch.setattr(weighting, "MOST", 600)
    monkeypatch.setattr("dist_cs.decision.bootstrap.RESAMPLES", 200)
    truth, covered, counts = figures(*measured(scored(30_000))), [], []
    for draw in range(20):
        sample = weighting.drawn([scored(30_000, first=draw * 30_000)])
        found = intervals(*measured(sample), weighting.weights_in(sample))
        covered += [low <= truth[name] <= high for name, (low, high) in found.items()]
        counts.append(weighting.weights_in(sample).sum())
    assert np.mean(covered) > 0.9
    assert np.mean(counts) == pytest.approx(30_000, rel=0.05)
