"""The cascade learns what there is to learn, and nothing where there is nothing."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from dist_cs import CascadeGNN
from dist_cs.cascade.settings import DEFAULT
from dist_cs.data.splits import resolve_split
from dist_cs.gnn.training import Progress, Trainer, out_of_patience
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST
from tests.graphs import real_graph, split_graph

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


def auroc_on(part, graph, **options):
    model = CascadeGNN(**options).fit(graph)
    return auroc(model.margins_[graph.split == part], graph.labels[graph.split == part]), model


@pytest.mark.parametrize("method", ["cascade", "gnn"])
def test_shuffled_labels_give_chance(method):
    graph, found = split_graph(1000, undirected=True), []
    for seed in range(1, 6):
        labels = np.random.default_rng(seed).permutation(np.arange(len(graph)) % 4 == 0).astype(np.int8)
        shuffled = replace(graph, labels=labels, split=None)
        shuffled = replace(shuffled, split=resolve_split(shuffled, seed))
        found.append(auroc_on(TEST, shuffled, method=method, seed=seed, epochs=30)[0])
    # One AUROC over 200 test nodes has a standard error of 0.047, and the mean of five 0.021.
    assert np.mean(found) == pytest.approx(0.5, abs=0.06)


def test_a_network_that_adds_nothing_stops_after_its_trial_unless_a_patience_is_given(monkeypatch):
    def always_improving(self, progress):
        progress.best_epoch = progress.epoch  # its best weights stay the first ones

    monkeypatch.setattr(Trainer, "_validate", always_improving)
    graph, small = split_graph(300), {"epochs": 160, "stages": 1}
    assert CascadeGNN(**small).fit(graph).stages_[-1]["epochs"] == 100
    assert CascadeGNN(**small, patience=80).fit(graph).stages_[-1]["epochs"] == 160


@pytest.mark.parametrize(
    ("losses", "epochs"),
    [
        pytest.param([3015, 3011, 3014, 3019, 3019, 3015, 2973, 2884], None, id="level, and then falling"),
        pytest.param([313, 312, 309, 305, 300, 298, 286, 299, 304, 301, 289, 269], None, id="a setback on the way"),
        pytest.param([466, 482, 488, 507, 526, 522], 40, id="overfitting from the start"),
        pytest.param([100] * 12, 90, id="level for good"),
    ],
)
def test_only_a_network_that_overfits_is_stopped_early(losses, epochs):
    progress, stopped = Progress(*[np.empty(0)] * 3), None
    for loss in losses:
        progress.epoch += 10
        if loss < progress.best_loss:
            progress.best_loss, progress.best_epoch = loss, progress.epoch
        if stopped is None and out_of_patience(progress, loss, DEFAULT):
            stopped = progress.epoch
    assert stopped == epochs


def test_links_add_to_features_on_a_directed_graph():
    graph = split_graph(4000, features=10)
    assert auroc_on(TEST, graph, epochs=60)[0] > auroc_on(TEST, graph, method="mlp", epochs=60)[0] + 0.05


@pytest.mark.parametrize("undirected", [False, True])
def test_triangles_tell_rings_of_three_from_longer_ones(undirected):
    graph, rng = split_graph(1200, undirected=undirected), np.random.default_rng(1)
    nodes = rng.permutation(len(graph))
    rings, others = nodes[:300].reshape(-1, 3), nodes[300:].reshape(-1, 6)
    following = np.concatenate([np.roll(cycles, 1, axis=1).ravel() for cycles in (rings, others)])
    arcs = csr_array((np.ones(len(nodes), np.float32), (nodes, following)))
    labels = np.isin(np.arange(len(graph)), rings).astype(np.int8)
    graph = replace(graph, arcs=(arcs + arcs.T).tocsr() if undirected else arcs, labels=labels, split=None)
    graph = replace(graph, split=resolve_split(graph, 0))
    counted, model = auroc_on(TEST, graph, stages=0, label_inputs=False, neighbourhood=0)
    assert counted == 1
    assert model.explain(graph, [graph.ids[rings[0, 0]].as_py()])["name"][0].as_py() in ("rings of three", "triangles")
    assert auroc_on(TEST, graph, stages=0, label_inputs=False, neighbourhood=0, triangles=False)[0] < 0.8


@pytest.mark.parametrize(
    ("name", "method", "least"),
    [
        ("tolokers", "cascade", 0.852),
        pytest.param("tolokers", "gnn", 0.84, marks=pytest.mark.slow),
        ("minesweeper", "cascade", 0.982),
        pytest.param("minesweeper", "gnn", 0.955, marks=pytest.mark.slow),
    ],
)
def test_real_graphs(shared_data, name, least, method):
    assert auroc_on(TEST, real_graph(shared_data, name), method=method)[0] >= least


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tolokers", "minesweeper"])
def test_the_papers_network_converges_and_beats_its_mlp(shared_data, name):
    graph = real_graph(shared_data, name)
    with_arcs, model = auroc_on(TEST, graph, preset="paper", method="gnn")
    assert model.stages_[0]["converged"]
    assert model.stages_[0]["contraction"] < 1
    assert with_arcs > auroc_on(TEST, graph, preset="paper", method="mlp")[0] + 0.02
