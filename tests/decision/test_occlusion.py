"""The search for the strongest features."""

import numpy as np
import pytest

from dist_cs.decision.occlusion import ALL_TRIED, Occlusion


@pytest.mark.parametrize("features", [1, 7, ALL_TRIED, ALL_TRIED + 1, 2_000])
def test_the_strongest_features_of_a_sum_are_found_with_their_exact_effects(features):
    rng = np.random.default_rng(features)
    source = np.sort(np.append(np.arange(features), rng.integers(features, size=5)))  # some have several columns
    weights, own = rng.normal(size=len(source)) * 0.002, rng.uniform(1, 2, size=(4, len(source)))
    weights[rng.integers(len(source), size=5)] = 1
    scored = []

    def margins(rows, copies):
        scored.append(len(copies))
        return copies @ weights + rows

    for row, found in zip(own, Occlusion(np.zeros(len(source)), source).effects(margins, own), strict=True):
        real = np.bincount(source, row * weights)
        np.testing.assert_allclose(found.effects, real[found.features], atol=1e-9)
        assert set(np.flatnonzero(real > 0.5)) <= set(found.features)
        assert len(found.features) == features or features > ALL_TRIED
    assert sum(scored) <= len(own) * 200
