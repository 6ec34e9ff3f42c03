"""What must not change a score. Every comparison here is of bits."""

import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from dist_cs import CascadeGNN, load
from dist_cs.cascade.fitting import FitState, Fitting
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import DEFAULT, resolve
from dist_cs.data.generate import write_graph
from dist_cs.decision.blend import mix
from dist_cs.engine import launch
from dist_cs.gnn.forward import INPUTS
from dist_cs.gnn.runner import Runner
from dist_cs.read.subsets import TEST, TRAIN, VALID
from dist_cs.store.records import from_state, to_state
from tests.graphs import local_group, split_graph

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

KINDS = {
    "default": {"preset": "default", "epochs": 20, "stages": 2},
    "paper": {"preset": "paper", "epochs": 30, "stages": 2},
    "layered with l1 and som": {"method": "layered", "epochs": 20, "stages": 2, "l1": True, "som": True, "som_side": 4},
}


def fit_on(graph, options, workers=1, threads=1):
    settings = resolve(options.get("method", "cascade"), options.get("preset"), options)
    state = FitState.start(input_to_fit(graph, settings), graph.split, settings, 0)
    group = local_group(graph.arcs, graph.undirected, workers, threads)
    assert group.size == workers
    fitting = Fitting(group, state.model.model_input(graph), graph.split, state, 0, threads)
    for _ in fitting.steps():
        pass
    return mix(fitting.margins, state.model.weights), [stage.valid_auroc for stage in state.stages]


def uses_a_network(model):
    return any(stage["name"].startswith("network") and stage["weight"] for stage in model.stages_)


@pytest.fixture(scope="module", autouse=True)
def _every_network_is_kept():
    """On graphs this small, validation would often leave the default with its trees alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dist_cs.cascade.fitting._LEAST_GAIN", -np.inf)
        yield


@pytest.fixture(scope="module")
def graph():
    return split_graph()


def test_the_ways_in_which_a_large_graph_saves_memory_change_no_score(graph, monkeypatch):
    roomy, _ = fit_on(graph, KINDS["default"])
    monkeypatch.setattr("dist_cs.gnn.forward._MOST_ROWS_WITH_TERMS", 0)
    monkeypatch.setattr("dist_cs.cascade.features.neighbourhood._BATCH_BYTES", 0)
    monkeypatch.setattr("dist_cs.cascade.features.neighbourhood._BATCH_BYTES_PER_NODE", 100)
    assert np.array_equal(roomy, fit_on(graph, KINDS["default"], workers=3)[0])


@pytest.fixture(scope="module", params=KINDS)
def fitted(request, graph):
    model = CascadeGNN(**KINDS[request.param]).fit(graph)
    assert uses_a_network(model)
    return model, KINDS[request.param]


@pytest.mark.parametrize(("workers", "threads"), [(2, 1), (3, 2)])
def test_workers_and_threads_change_no_score(graph, fitted, workers, threads):
    model, options = fitted
    margins, by_stage = fit_on(graph, options, workers, threads)
    np.testing.assert_array_equal(margins, model.margins_)
    assert by_stage == [stage["valid_auroc"] for stage in model.stages_]
    assert len(np.unique(margins)) > len(graph) // 2


def test_workers_change_no_score_on_an_undirected_graph():
    graph = split_graph(300, undirected=True)
    np.testing.assert_array_equal(fit_on(graph, KINDS["default"], 3)[0], fit_on(graph, KINDS["default"])[0])


def test_test_labels_change_no_score(graph, fitted):
    model, options = fitted
    flipped = replace(graph, labels=np.where(graph.split == TEST, 1 - graph.labels, graph.labels).astype(np.int8))
    assert (flipped.labels != graph.labels).any()
    np.testing.assert_array_equal(CascadeGNN(**options).fit(flipped).predict_proba(graph), model.predict_proba(graph))


def test_predict_repeats_fit(graph, fitted, tmp_path):
    model, _ = fitted
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score_table(graph).equals(model.scores_)


@pytest.mark.parametrize("method", ["cascade", "layered"])
def test_a_nodes_own_label_is_no_input_to_its_score(graph, method):
    model = CascadeGNN(**KINDS["default"], method=method).fit(graph)
    assert uses_a_network(model)
    linked = np.diff(graph.arcs.indptr) > 3
    for part in (TRAIN, VALID):
        node = np.flatnonzero((graph.split == part) & linked)[0]
        labels = graph.labels.copy()
        labels[node] = 1 - labels[node]
        margins = model.margins(replace(graph, labels=labels))
        assert margins[node] == model.margins_[node]
        assert (margins != model.margins_).any() == (part == TRAIN)


def test_a_training_step_takes_its_loss_only_on_the_labels_that_it_hides(graph, monkeypatch):
    gradient, overlaps = Runner.gradient, []

    def watched(runner, selection, *args, **options):
        overlaps.append(runner.group.read(INPUTS, selection, columns).any())
        assert runner.group.read(INPUTS, runner.group.select(), columns).any()
        return gradient(runner, selection, *args, **options)

    first = FitState.start(input_to_fit(graph, DEFAULT), graph.split, DEFAULT, 0).model.label_column
    columns = slice(first, first + 2)
    monkeypatch.setattr(Runner, "gradient", watched)
    CascadeGNN(epochs=5, stages=1).fit(graph)
    assert overlaps == [False] * 5


def test_a_saved_model_repeats_its_scores_in_a_new_process(graph, tmp_path):
    graph = replace(graph, split=None)
    model = CascadeGNN(**KINDS["default"]).fit(graph)
    assert uses_a_network(model)
    model.save(tmp_path / "model")
    write_graph(graph, tmp_path)
    program = (
        "import numpy, dist_cs\n"
        "graph = dist_cs.Graph.read('nodes.parquet', 'edges.parquet', label='label')\n"
        "numpy.save('scores.npy', dist_cs.load('model').predict_proba(graph)[:, 1])"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), model.scores_["probability"])


def test_a_fit_taken_up_at_any_pause_ends_the_same():
    graph, settings = split_graph(300), resolve("cascade", "default", {"epochs": 60, "stages": 2, "patience": 80})

    def finish(state, workers):
        fitting = Fitting(
            local_group(graph.arcs, workers=workers), state.model.model_input(graph), graph.split, state, 0, 1
        )
        return [deepcopy(to_state(state)) for _ in fitting.steps()], mix(fitting.margins, state.model.weights)

    pauses, expected = finish(FitState.start(input_to_fit(graph, settings), graph.split, settings, 0), 1)
    assert any(pause["progress"] for pause in pauses)
    assert from_state(FitState, pauses[-1]).model.networks
    for pause in pauses:
        np.testing.assert_array_equal(finish(from_state(FitState, pause), 2)[1], expected)


@pytest.mark.parametrize("undirected", [False, True])
def test_a_saved_model_cuts_its_own_graph_no_second_time_and_any_other_afresh(undirected, tmp_path, monkeypatch):
    graph, other = (split_graph(seed=seed, undirected=undirected) for seed in (0, 1))
    fitted = CascadeGNN(epochs=5).fit(graph)
    fitted.save(tmp_path / "model")
    cuts, cut_blocks = [], launch.cut_blocks
    monkeypatch.setattr(launch, "cut_blocks", lambda *arcs, **how: cuts.append(1) or cut_blocks(*arcs, **how))
    model, forgetful = load(tmp_path / "model"), load(tmp_path / "model")
    forgetful._model.cut = None

    assert np.array_equal(model.margins(graph), fitted.margins_)
    assert not cuts
    assert np.array_equal(model.margins(other), forgetful.margins(other))
    assert len(cuts) == 2
    assert np.array_equal(forgetful.margins(graph), fitted.margins_)
