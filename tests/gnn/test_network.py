"""One network on the workers, in float64 so that differences can be taken."""

from dataclasses import replace

import numpy as np
import pytest

from dist_cs.errors import RunError
from dist_cs.gnn.forward import INPUTS, Dropout
from dist_cs.gnn.losses import LOSSES
from dist_cs.gnn.network import Form, Network, enforce_bound, lipschitz_bound
from dist_cs.gnn.runner import Runner
from dist_cs.gnn.solver import Status
from tests.graphs import local_group, random_arcs

NODES, WIDTH, TOL = 70, 4, 1e-13
ARCS = random_arcs(NODES, 160, seed=3)
ROWS = np.random.default_rng(1).normal(size=(NODES, WIDTH))
TRAIN = np.arange(0, NODES, 3)
TARGETS, WEIGHTS = (TRAIN % 2).astype(float), 1 + TRAIN / NODES

# The presets' forms, at one small width to save compiling.
DEFAULT = Form(WIDTH, 2, 3, 3, 3, 3, "relu", offset=1)
PAPER = Form(WIDTH, 1, 0, 3, 3, 3, "tanh")


def runner_for(form, workers=1, arcs=ARCS):
    group = local_group(arcs, workers=workers)
    average = not form.smooth
    runner = Runner(group, width=WIDTH, relations=form.relations, average=average, max_sweeps=500, dtype=np.float64)
    group.write(INPUTS, 0, lambda nodes: ROWS[nodes])
    return runner


def network_for(form):
    weights = np.random.default_rng(2).normal(0, 0.3 if form.smooth else 0.8, form.size)
    if not form.smooth:
        enforce_bound(form, weights, 0.9)
    return Network(form, weights)


def by_the_equations(network):
    """The states and margins arc by arc, and the blocks of the Jacobian."""
    form, w = network.form, network.form.views(network.weights)
    act = np.tanh if form.smooth else lambda x: np.maximum(x, 0)
    labels = act(ROWS @ w["E"] + w["e"]) if form.encoder else ROWS
    x = np.zeros((NODES, form.state))
    for _ in range(300):
        new, sums = np.zeros_like(x), np.zeros_like(x)
        for r, arcs in enumerate([ARCS, ARCS.T][: form.relations]):
            arcs = arcs.tocoo().astype(float)
            u, n = arcs.coords
            share = arcs.data if form.smooth else arcs.data / arcs.sum(axis=0)[n]
            hidden = act(x[u] @ w["A"][r] + labels[u] @ w["B"][r] + labels[n] @ w["C"][r] + w["b"][r])
            np.add.at(new, n, share[:, None] * (hidden @ w["V"][r] + w["v"][r]))
            jacobian = np.einsum("e,ki,ek,jk->eij", share, w["V"][r], 1 - hidden**2, w["A"][r])
            np.add.at(sums, u, np.abs(jacobian).sum(axis=1))
        x = new
    margins = act(x @ w["Gx"] + labels @ w["Gl"] + w["g"]) @ w["o"] + w["o0"]
    return margins + (0 if form.offset is None else ROWS[:, form.offset]), sums


@pytest.mark.parametrize("form", [DEFAULT, PAPER], ids=["default", "paper"])
def test_the_fixed_point_is_that_of_the_equations(form):
    runner, network = runner_for(form, workers=3), network_for(form)
    assert runner.solve(network, "x", TOL).status is Status.CONVERGED
    np.testing.assert_allclose(runner.margins(runner.group.select()), by_the_equations(network)[0], atol=1e-9)


def test_the_penalty_is_that_of_the_jacobians_column_sums():
    runner, network = runner_for(PAPER, workers=2), network_for(PAPER)
    runner.solve(network, "x", TOL, both_ways=True)
    sums = by_the_equations(network)[1]
    expected = 7 * np.square(np.maximum(sums - 0.2, 0)).sum(), sums.max()
    assert expected[0] > 0
    np.testing.assert_allclose(runner.penalty(0.2, 7.0), expected, rtol=1e-6)  # the arcs' weights are float32


@pytest.mark.parametrize(
    ("form", "loss", "dropout", "penalty"),
    [
        (DEFAULT, "log", None, 0),
        (DEFAULT, "log", Dropout(0.25, (1,)), 0),
        (PAPER, "squared", None, 0),
        (PAPER, "squared", None, 3.0),
        (Form(WIDTH, 2, 3, 3, 3, 3, "tanh"), "log", Dropout(0.25, (1,)), 3.0),
        (Form(WIDTH, 0, 3, 3, 3, 3, "relu"), "log", None, 0),
    ],
    ids=["default", "default with dropout", "paper", "paper with its penalty", "mixed", "mlp"],
)
def test_gradients_equal_finite_differences(form, loss, dropout, penalty):
    runner, network = runner_for(form, workers=2), network_for(form)
    chosen = runner.group.select(TRAIN)

    def objective(weights):
        runner.solve(replace(network, weights=weights), "x", TOL, both_ways=True, dropout=dropout)
        value, slopes = LOSSES[loss](runner.margins(chosen), TARGETS, WEIGHTS)
        extra = runner.penalty(0.2, penalty)[0] if penalty else 0
        assert bool(extra) == bool(penalty)
        return value + extra, slopes

    slopes = objective(network.weights)[1]
    gradient = runner.gradient(chosen, slopes, TOL, penalised=bool(penalty))
    steps = 1e-6 * np.eye(form.size)
    differences = [(objective(network.weights + h)[0] - objective(network.weights - h)[0]) / 2e-6 for h in steps]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


def test_half_precision_moves_the_gradient_by_its_rounding_alone_and_alike_on_any_workers():
    network = Network(DEFAULT, network_for(DEFAULT).weights.astype(np.float32))

    def gradient(half, workers):
        group = local_group(ARCS, workers=workers)
        runner = Runner(group, width=WIDTH, relations=2, average=True, max_sweeps=100)
        group.write(INPUTS, 0, lambda nodes: ROWS[nodes])
        runner.half, chosen = half, group.select(TRAIN)
        assert runner.solve(network, "x", 0.01, both_ways=True).status is Status.CONVERGED
        return runner.gradient(chosen, LOSSES["log"](runner.margins(chosen), TARGETS, WEIGHTS)[1], 0.01)

    full, half = gradient(False, 1), gradient(True, 1)
    assert 0 < np.linalg.norm(half - full) < 0.02 * np.linalg.norm(full)
    assert np.array_equal(half, gradient(True, 3))


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_makes_scores_independent_of_the_start_whatever_the_hubs_and_weights(seed):
    weights = np.random.default_rng(seed).normal(0, 30, DEFAULT.size)
    enforce_bound(DEFAULT, weights, 0.9)
    assert lipschitz_bound(DEFAULT, weights) <= 0.9 + 1e-12
    runner, network = runner_for(DEFAULT, arcs=ARCS * 1e6), Network(DEFAULT, weights)
    everyone = runner.group.select()
    runner.solve(network, "cold", TOL)
    cold = runner.margins(everyone)
    runner.solve(network_for(DEFAULT), "warm", TOL)
    runner.solve(network, "warm", TOL)
    np.testing.assert_allclose(runner.margins(everyone), cold, rtol=1e-8)


def test_a_warm_start_saves_sweeps():
    runner, network = runner_for(DEFAULT), network_for(DEFAULT)
    cold = runner.solve(network, "x", 1e-6)
    assert runner.solve(replace(network, weights=network.weights * 1.0001), "x", 1e-6).needed < cold.needed


def test_the_sweep_limit_is_counted_and_states_that_blow_up_are_an_error():
    runner, network = runner_for(DEFAULT), network_for(DEFAULT)
    runner.max_sweeps = 2
    assert runner.solve(network, "x", TOL).status is Status.CAPPED
    assert (runner.tally.capped, runner.tally.sweeps) == (1, 2)
    runner.max_sweeps = 500
    with pytest.raises(RunError, match="blew up"):
        runner.solve(replace(network, weights=np.full(DEFAULT.size, 9.0)), "x", TOL)
