"""Identities hold to rounding: the two sides add in different orders."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist, pdist

from dist_cs.tabular import neighbours
from dist_cs.tabular.hypergraph import Hypergraph
from dist_cs.tabular.published.cihl import FLOOR, RIDGE, HypergraphLearner, project
from tests.tabular.support import blobs, laplacian, rows_of

quick = settings(max_examples=20, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16)
powers = st.sampled_from([0.01, 1.0, 100.0])


def test_the_incidence_is_equation_3():
    x, _ = blobs(30)
    distances = cdist(x, x)
    inside = distances <= np.sort(distances)[:, [5]]
    expected = inside * np.exp(-(distances**2) / (0.05 * pdist(x).mean() ** 2))
    np.testing.assert_allclose(Hypergraph.around(x, 5, 0.05).incidence.toarray(), expected, rtol=1e-6)


@quick
@given(seeds, st.integers(1, 6), st.sampled_from([None, 0.05, 2.0]))
def test_the_laplacian_equals_equation_2_summed_directly(seed, K, alpha):
    rng = np.random.default_rng(seed)
    x, f, weights = rng.normal(size=(12, 3)), rng.normal(size=12), rng.uniform(0.1, 2, 12)
    hypergraph = Hypergraph.around(x, K, alpha)
    h = hypergraph.incidence.toarray().T
    g, sizes = f / np.sqrt(h @ weights), h.sum(axis=0)
    direct = sum(
        weights[e] * h[u, e] * h[v, e] / sizes[e] * (g[u] - g[v]) ** 2 / 2 for e, u, v in product(range(12), repeat=3)
    )
    assert hypergraph.quadratic(f[:, None], weights).item() == pytest.approx(direct, abs=1e-10)
    assert weights @ hypergraph.roughness(f, weights) == pytest.approx(direct, abs=1e-10)
    assert f @ laplacian(hypergraph, weights) @ f == pytest.approx(direct, abs=1e-10)


@quick
@given(seeds, st.sampled_from([None, 0.05, 2.0]))
def test_the_slopes_equal_finite_differences(seed, alpha):
    rng = np.random.default_rng(seed)
    hypergraph = Hypergraph.around(rng.normal(size=(12, 3)), 4, alpha)
    f, weights = rng.normal(size=12), rng.uniform(0.1, 2, 12)
    differences = approx_fprime(weights, lambda moved: f @ laplacian(hypergraph, moved) @ f)
    np.testing.assert_allclose(hypergraph.slopes(f, weights), differences, atol=1e-5)


def test_blocks_do_not_change_the_quadratic_form(monkeypatch):
    x, _ = blobs(200)
    hypergraph, weights = Hypergraph.around(x, 5, None), np.linspace(0.5, 1.5, 200)
    monkeypatch.setattr(neighbours, "_BLOCK", 1)
    np.testing.assert_allclose(hypergraph.quadratic(x, weights), x.T @ laplacian(hypergraph, weights) @ x)


def test_the_unnormalised_form_leaves_a_constant_free():
    hypergraph = Hypergraph.around(blobs(40)[0], 5, None)
    assert hypergraph.quadratic(np.ones((40, 1)), np.ones(40), False).item() == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize(("miss", "lam", "mu"), [(1, 1, 1), (5, 0.01, 100), (20, 0.1, 10)])
def test_the_closed_form_equals_a_numerical_minimiser(miss, lam, mu):
    x, y = blobs(45)
    rows = rows_of(np.vstack([x, x[:9]]), np.concatenate([y, y[:9]]))
    learner = HypergraphLearner(rows, alpha=0.5)
    solution = learner.solve(miss, lam, mu)
    features, delta = learner.basis.features, laplacian(learner.hypergraph, solution.weights)
    point, sign = rows.train.point[rows.train.of_row], rows.train.sign[rows.train.of_row]

    def objective(w):
        f = features @ w
        return ((np.where(sign > 0, miss, 1) * (f[point] - sign)) ** 2).sum() + mu * f @ delta @ f + RIDGE * w @ w

    found = minimize(objective, np.zeros(features.shape[1]), method="BFGS", jac="3-point")
    np.testing.assert_allclose(solution.mapping, found.x, atol=1e-5)
    assert solution.objectives[-1] == pytest.approx(found.fun + lam * ((solution.weights - 1) ** 2).sum())


@quick
@given(seeds, st.floats(1, 30), powers, powers, st.sampled_from([0.05, 1.0]))
def test_the_objective_never_rises_and_the_weights_stay_feasible(seed, miss, lam, mu, alpha):
    solution = HypergraphLearner(rows_of(*blobs(45, seed=seed)), alpha=alpha).solve(miss, lam, mu)
    assert (np.diff(solution.objectives) <= 1e-9 * solution.objectives[0]).all()
    assert solution.weights.mean() == pytest.approx(1)
    assert solution.weights.min() >= FLOOR - 1e-12


def test_the_weights_are_learnt():
    solution = HypergraphLearner(rows_of(*blobs()), alpha=0.5).solve(5, 0.1, 10)
    assert solution.weights.std() > 0.01
    assert solution.objectives[-1] < solution.objectives[0]


@quick
@given(st.lists(st.floats(-50, 50), min_size=1, max_size=12).map(np.array))
def test_the_projection_is_no_farther_than_any_corner_allows(values):
    nearest = project(values)
    corners = FLOOR + np.eye(len(values)) * len(values) * (1 - FLOOR)
    assert nearest.mean() == pytest.approx(1)
    assert ((corners - nearest) @ (values - nearest) <= 1e-8).all()


def test_exact_neighbours_equal_a_full_sort():
    x, _ = blobs(150)
    np.testing.assert_array_equal(neighbours.nearest(x, 7)[0], np.argsort(cdist(x, x))[:, 1:8])


def test_approximate_neighbours_and_mean_distance_are_close(monkeypatch):
    x, _ = blobs(3000, 8)
    exact, mean = neighbours.nearest(x, 10)[0], neighbours.mean_distance(x)
    for name, value in {"EXACT_ROWS": 1000, "_LEAF": 100, "_SAMPLED_ROWS": 500}.items():
        monkeypatch.setattr(neighbours, name, value)
    found = neighbours.nearest(x, 10)[0]
    assert (found[:, :, None] == exact[:, None, :]).any(axis=2).mean() > 0.95
    assert all(len({row, *others}) == 11 for row, others in enumerate(found))
    assert neighbours.mean_distance(x) == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize("exact_rows", [10, 1000])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_with_no_finite_distance_never_yields_an_index(monkeypatch, exact_rows):
    monkeypatch.setattr(neighbours, "EXACT_ROWS", exact_rows)
    x, _ = blobs(60)
    x[7] = np.nan
    with pytest.raises(ValueError, match="finite distance"):
        neighbours.nearest(x, 3)
    with pytest.raises(ValueError, match="finite distance"):
        neighbours.nearest_among(x[5:9], x[10:], 3)
