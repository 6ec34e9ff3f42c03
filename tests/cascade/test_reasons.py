"""Reasons against what really happens when a feature is changed or a neighbour is removed."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.sparse import csr_array

from dist_cs import CascadeGNN, Graph, InputError
from dist_cs.cascade.driver import keep_workers
from dist_cs.cascade.reasons.effects import effects
from dist_cs.read.subsets import TRAIN
from tests.graphs import real_graph, split_graph

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


def without(graph, pairs):
    """The graph less the arcs, either way, between each (node, neighbour)."""
    cut = csr_array((np.ones(len(pairs), bool), np.transpose(pairs)), shape=graph.arcs.shape)
    arcs = graph.arcs - graph.arcs * (cut + cut.T)
    arcs.eliminate_zeros()
    return replace(graph, arcs=arcs)


@pytest.mark.parametrize(
    "options", [{}, {"method": "layered", "som": True, "som_side": 3}, {"preset": "paper"}, {"method": "mlp"}], ids=str
)
def test_an_unaltered_stand_in_has_its_nodes_score(options, monkeypatch):
    graph, found = split_graph(400), []
    model, nodes = CascadeGNN(epochs=30, tol=1e-6, **options).fit(graph), np.arange(40)
    assert (graph.split[nodes] == TRAIN).any()
    monkeypatch.setattr("dist_cs.cascade.fitted.effects", lambda *asked: found.extend(effects(*asked)) or found)
    model.explain(graph, nodes.tolist())
    np.testing.assert_allclose([one.own.margin for one in found], model.margins_[nodes], atol=1e-4)


def test_without_arcs_a_features_effect_is_exact():
    graph = split_graph(400)
    model = CascadeGNN(method="mlp", epochs=30).fit(graph)
    reasons = model.explain(graph, [7], top=6).to_pylist()
    assert {reason["kind"] for reason in reasons} == {"feature"}
    for reason in reasons:
        values = graph.features[reason["name"]].to_numpy().copy()
        values[7] = model.decider_.profile.typical(reason["name"])
        column = graph.features.column_names.index(reason["name"])
        altered = replace(graph, features=graph.features.set_column(column, reason["name"], pa.array(values)))
        lost = model.decider_.calibration.slope * (model.margins_[7] - model.margins(altered)[7])
        assert reason["effect"] == pytest.approx(lost, abs=1e-4)


def test_a_neighbours_effect_is_near_that_of_removing_it():
    graph = split_graph(1500)
    model = CascadeGNN(method="gnn", epochs=40, triangles=False).fit(graph)
    said, real = [], []
    for reason in model.explain(graph, np.argsort(-model.margins_)[:12], top=1).to_pylist():
        if reason["kind"] == "neighbour":
            node, after = reason["id"], model.margins(without(graph, [(reason["id"], int(reason["name"]))]))
            said.append(reason["effect"])
            real.append(model.decider_.calibration.slope * (model.margins_[node] - after[node]))
    assert len(said) >= 10
    # The neighbours' own states are held as they were, so it is not exact.
    np.testing.assert_allclose(said, real, rtol=0.25, atol=0.05)


def test_models_and_graphs_that_take_turns_on_kept_workers_get_their_own_scores():
    graphs = [split_graph(400, seed=seed) for seed in (0, 1)]
    models = [CascadeGNN(stages=0, triangles=counted).fit(graphs[0]) for counted in (True, False)]
    turns = [(models[model], graphs[graph]) for model, graph in ((0, 0), (0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
    alone = [model.margins(graph) for model, graph in turns]
    with keep_workers():
        np.testing.assert_array_equal([model.margins(graph) for model, graph in turns], alone)


@pytest.mark.parametrize("name", ["triangles", "arcs out"])
def test_a_column_with_the_name_of_a_derived_one_keeps_its_own_effect(name):
    rng = np.random.default_rng(0)
    edges, noise = rng.integers(600, size=(2, 5000)), rng.normal(1000, 1, (600, 1))
    joined = (Graph.from_edge_index(edges, None, None, undirected=True).arcs.toarray() > 0).astype(float)
    telling = np.diag(joined @ joined @ joined) if name == "triangles" else joined.sum(axis=1)
    graph = Graph.from_edge_index(edges, noise, (telling > np.median(telling)) * 1, undirected=True)
    found = []
    for column in ("noise", name):
        named = replace(graph, features=graph.features.rename_columns([column]))
        model = CascadeGNN(stages=0).fit(named)
        reasons, reliance = model.explain(named, range(20)).to_pylist(), model.reliance_
        assert len({one["code"] for one in reliance}) == len(reliance)
        found.append(json.dumps([one | {"code": None} for one in reasons + reliance]))
    assert f'"{name} (derived)"' in found[1]
    assert found[1] == found[0].replace(f'"{name}', f'"{name} (derived)').replace("noise", name)


def test_an_unknown_id_is_refused():
    graph = split_graph(300)
    with pytest.raises(InputError, match='No row has the id "nobody"'):
        CascadeGNN(epochs=10).fit(graph).explain(graph, ["nobody"])


@pytest.mark.slow
def test_losing_the_named_neighbours_lowers_a_score_more_than_losing_others_on_tolokers(shared_data):
    """Of the first 100 leads that have a choice of neighbours, and one that is said to raise the odds by 1% or more.

    Up to five go, and at most half of a node's. The whole graph is scored again, for four distant leads at a time.
    """
    graph, rng = real_graph(shared_data, "tolokers"), np.random.default_rng(0)
    model = CascadeGNN(cost=5).fit(graph)
    row = {str(one): place for place, one in enumerate(graph.ids.to_pylist())}
    reasons = model.explain(graph, model.queue(graph)["id"][:200].to_pylist()).to_pandas()
    choices = {}
    for one, named in reasons.query("kind == 'neighbour' and effect >= 0.01").groupby("id", sort=False).name:
        linked = graph.arcs[[row[str(one)]]].indices
        if (first := [row[name] for name in named][: len(linked) // 2]) and len(choices) < 100:
            others = np.setdiff1d(linked, first)
            choices[row[str(one)]] = first, *(rng.choice(others, len(first), replace=False) for _ in range(3))
    assert len(choices) == 100
    wins, left = 0, list(choices)
    while left:
        together = []
        for node in left:
            if len(together) < 4 and not any((graph.arcs[[node]] * graph.arcs[[other]]).nnz for other in together):
                together += [node] * (not graph.arcs[[node]][:, together].nnz)
        left = [node for node in left if node not in together]
        cuts = [[(node, other) for node in together for other in choices[node][turn]] for turn in range(4)]
        ours, *random = (model.margins(without(graph, cut))[together] for cut in cuts)
        wins += np.count_nonzero(ours < np.mean(random, axis=0) - 1e-6)
    print(f"Losing the named neighbours lowered {wins} of 100 scores more")
    assert wins >= 90


def test_a_links_effect_takes_only_its_own_arcs_when_a_kind_has_its_name():
    rng = np.random.default_rng(0)
    rows = {"account": rng.integers(40, size=400), "payee": rng.integers(40, size=400)}
    rows["y"] = (rows["payee"] < 10) ^ (rng.random(400) < 0.1)
    effects = []
    for kind in ("account", "party"):
        graph = Graph.read(rows, link=[f"account={kind}", f"payee={kind}"], label="y")
        reasons = CascadeGNN(stages=0).fit(graph).explain(graph, range(20)).filter(pc.field("kind") == "link")
        effects.append(reasons.select(["id", "name", "code", "effect"]))
    assert effects[0] == effects[1]
