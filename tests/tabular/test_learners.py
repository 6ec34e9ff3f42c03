"""Each solver against the problem that it claims to solve."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from dist_cs.decision.costs import Cost
from dist_cs.metrics import auroc
from dist_cs.tabular.bases import LinearBasis, NystromBasis
from dist_cs.tabular.default import ensemble
from dist_cs.tabular.default.forest import grow_forest
from dist_cs.tabular.default.logistic import fit_logistic
from dist_cs.tabular.published import cisldm, cisvm, nsglp
from dist_cs.tabular.published.cddl import CddlLearner
from dist_cs.tabular.published.cihl import HypergraphLearner
from dist_cs.tabular.scorers import gaussian
from dist_cs.tabular.search import best_for_each
from tests.tabular.support import blobs, rows_of


def hinge_minimum(smooth, z, goal, bounds):
    """The least of smooth(w) + bounds . [goal - z w]+, by a general solver with slack variables."""
    width = z.shape[1]
    return minimize(
        lambda v: smooth(v[:width]) + bounds @ v[width:],
        np.concatenate([np.zeros(width), goal]),
        method="SLSQP",
        bounds=[(None, None)] * width + [(0, None)] * len(z),
        constraints={"type": "ineq", "fun": lambda v: z @ v[:width] + v[width:] - goal},
        options={"maxiter": 500, "ftol": 1e-10},
    ).fun


def test_cisvm_on_two_points_is_the_line_through_their_margins():
    x = np.array([1.0, -1.0])
    support, weights, bias = cisvm.solve(np.outer(x, x), x, np.ones(2), 5, 10)
    assert (weights @ x[support], bias) == pytest.approx((3, 2))


@pytest.mark.parametrize(("miss", "lam"), [(1, 1), (5, 0.3), (12, 10)])
def test_cisvm_minimises_its_primal(miss, lam):
    x, y = blobs(18, 2)
    sign, goal, count = 2.0 * y - 1, np.where(y, miss, 1.0), 1.0 + np.arange(18) % 2
    support, weights, bias = cisvm.solve(x @ x.T, sign, count, miss, lam)
    w, z = np.append(weights @ x[support], bias), sign[:, None] * np.column_stack([x, np.ones(18)])
    reached = w[:2] @ w[:2] / 2 + lam * count @ np.maximum(goal - z @ w, 0)
    assert reached == pytest.approx(hinge_minimum(lambda w: w[:2] @ w[:2] / 2, z, goal, lam * count), rel=2e-3)


def test_cisldm_minimises_its_primal():
    x, y = blobs(18, 3)
    sign, cost, lam, bounds = 2.0 * y - 1, Cost(2, 6), 0.25, np.full(18, 2.0)
    z, goal, share = sign[:, None] * x, np.where(y, 6.0, 1.0), np.where(y, 4.0, 1.0)

    def smooth(w):
        mean = np.average(z @ w, weights=share)
        return w @ w / 2 + 2 * lam * np.average((z @ w - mean) ** 2, weights=share) - lam * mean

    w = cisldm.solve(x, sign, np.ones(18), bounds, cost, lam, np.zeros(18), 1e-9)
    reached = smooth(w) + bounds @ np.maximum(goal - z @ w, 0)
    assert reached == pytest.approx(hinge_minimum(smooth, z, goal, bounds), rel=1e-5)


def test_nsglp_reaches_the_limit_of_propagation_from_balanced_labels():
    learner = nsglp.NsglpLearner(rows_of(*blobs()))
    values = np.zeros(90)
    for _ in range(300):
        values = 0.9 * learner.graph @ values + 0.1 * learner.seeds
    scorer, _ = learner.train({"spread": 0.9}, Cost(1, 1))
    np.testing.assert_allclose(scorer.margins(learner.rows.x), values, atol=1e-8)
    assert (learner.seeds > 0).sum() == (learner.seeds < 0).sum() == 10


def test_nsglp_codes_meet_the_conditions_for_a_minimum():
    x = nsglp.unit_length(blobs(20, 6)[0])
    codes = nsglp.reconstruct(x[:1], x, np.arange(1, 20)[None])[0]
    gradient = x[1:] @ (codes @ x[1:] - x[0]) + nsglp.SPARSITY
    assert codes.min() == 0
    assert gradient.min() > -1e-6
    np.testing.assert_allclose(gradient[codes > 0], 0, atol=1e-6)


def test_the_cddl_objective_falls_every_round():
    learner = CddlLearner(rows_of(*blobs(60, 6)), atoms=3)

    def objective(atoms, codes):
        total = 0.0
        for label, (sample, code, k) in enumerate(zip(learner.samples, codes, (1, 8), strict=True)):
            own = learner.owner == label
            mine, theirs = code[:, own] @ atoms[own], code[:, ~own] @ atoms[~own]
            total += ((sample - mine - theirs) ** 2 + (sample - mine) ** 2 + k * theirs**2).sum()
            total += 0.01 * np.abs(code).sum()
        assert np.linalg.norm(atoms, axis=1).max() <= 1 + 1e-12
        return total

    assert all(a > b for a, b in pairwise(objective(*learner.solve(8, 0.01, rounds)) for rounds in range(6)))


def test_an_interval_trains_at_its_top_and_chooses_at_its_middle():
    learner = HypergraphLearner(rows_of(*blobs(150, gap=0.6)), alpha=0.5)
    valid = learner.rows.valid

    def cost_at_the_middle(point):
        misses, false_alarms = valid.errors(learner.basis.features[valid.point] @ learner.solve(3, **point).mapping > 0)
        return 2 * misses + false_alarms

    costs = list(map(cost_at_the_middle, learner.grid))
    assert len(set(costs)) > 1
    assert best_for_each(learner, [Cost(5, 9), Cost(1, 3)])[1].point == learner.grid[np.argmin(costs)]


def test_logistic_equals_scikit_learn_and_its_held_out_margins_are_near_real_refits():
    rows = rows_of(*blobs(150))
    copies = 1 + np.arange(len(rows.known.y)) % 2
    known = replace(rows.known, count=copies.astype(float), of_row=np.repeat(np.arange(len(copies)), copies))
    features, penalty = LinearBasis(rows.x).features[known.point], np.diag([1, 1, 1, 1, 1e-9])
    w, held_out = fit_logistic(features, known, penalty, np.zeros(5), 1e-12)
    reference = LogisticRegression(tol=1e-10).fit(features[:, :-1], known.y, known.count)
    np.testing.assert_allclose(w, np.append(reference.coef_, reference.intercept_), atol=1e-5)
    refits = [
        features[at] @ fit_logistic(features, replace(known, count=known.count - less), penalty, w, 1e-12)[0]
        for at, less in enumerate(np.eye(len(features)))
    ]
    assert np.abs(held_out - refits).max() < 0.1 * np.abs(features @ w - refits).max()


@pytest.mark.parametrize("columns", [3, 40])
def test_a_basis_and_its_scorer_agree(columns):
    x, _ = blobs(20, columns)
    nystrom = NystromBasis(x, 0.1, 20, 0)
    np.testing.assert_allclose(nystrom.features @ nystrom.features.T - 1, gaussian(x, x, 0.1), atol=1e-6)
    for basis in (LinearBasis(x, 0.5), nystrom):
        solution = np.linspace(-1, 1, basis.features.shape[1])
        np.testing.assert_allclose(basis.scorer(solution).margins(x), basis.features @ solution, atol=1e-8)


def test_the_forest_learns_an_interaction_and_its_held_out_margins_know_no_noise():
    x, noise = blobs(600, 3, gap=0)
    for y, (low, high) in ((noise, (0.4, 0.6)), ((x[:, 0] * x[:, 1] > 0).astype(np.int8), (0.95, 1))):
        rows = rows_of(x, y)
        scorer, held_out, _ = grow_forest(rows.x, rows.known, 60, 0)
        assert low < auroc(held_out, rows.known.y) <= high
        assert auroc(scorer.margins(rows.x[rows.known.point]), rows.known.y) > 0.9


@pytest.mark.parametrize("name", ensemble.MEMBERS)
def test_a_member_that_learns_from_a_sample_gives_the_odds_of_all_rows(name, monkeypatch):
    y = (np.arange(9000) % 30 == 0).astype(np.int8)
    x = np.random.default_rng(1).normal(size=(len(y), 4)) + 0.8 * y[:, None]
    rows = rows_of(x, y)
    monkeypatch.setattr(ensemble, "_CHOOSING", 300)
    monkeypatch.setattr(ensemble, "_LEARNING", 1000)
    member = ensemble.Ensemble(rows, trees=30).member(name)

    assert auroc(member.held_out, rows.known.y) > 0.75
    for margins in (member.held_out, member.scorer.margins(rows.x)):
        assert expit(margins).mean() == pytest.approx(y.mean(), rel=0.25)
