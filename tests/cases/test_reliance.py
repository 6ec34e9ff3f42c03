"""What a model relies on overall."""

import numpy as np
import pytest

import dist_cs
from dist_cs import CIHL, CascadeGNN, Graph

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

ROW = np.arange(600)


def columns(costly, strength):
    rng = np.random.default_rng(0)
    noise = {"noise": rng.normal(size=len(ROW)), "constant": ROW * 0, "word": rng.choice(["a", "b", "c"], len(ROW))}
    return {"id": ROW, **noise, "signal": rng.normal(strength * costly), "fraud": costly.astype(int)}


def shares(model):
    return {(one["kind"], one["name"]): one["share"] for one in model.reliance_}


@pytest.mark.parametrize("graph", [False, True], ids=["table", "graph"])
def test_the_telling_column_is_the_most_important_and_a_saved_model_says_the_same(graph, tmp_path):
    given = columns(ROW % 5 == 0, 3)
    if graph:
        rows = Graph.read(given, {"source": ROW, "target": np.random.default_rng(0).permutation(ROW)}, label="fraud")
    else:
        rows = dist_cs.Table.read(given, label="fraud")
    model = CascadeGNN(stages=1, epochs=5) if graph else CIHL(trees=20)
    assert not hasattr(model, "feature_importances_")
    importance = dict(zip(rows.features.column_names, model.fit(rows).feature_importances_, strict=True))
    assert sum(importance.values()) == pytest.approx(1)
    assert importance["signal"] > 0.6
    assert importance.get("constant", 0) == 0
    model.save(tmp_path / "model")
    assert dist_cs.load(tmp_path / "model").reliance_ == model.reliance_


@pytest.mark.parametrize("telling", [("link", "device"), ("relation", "pays edges")], ids=" ".join)
def test_the_telling_link_or_relation_is_relied_on_most(telling):
    rng, team = np.random.default_rng(1), ROW // 10
    within = team * 10 + rng.integers(10, size=(4, len(ROW)))
    anywhere = [{"source": np.tile(ROW, 4), "target": rng.integers(len(ROW), size=4 * len(ROW))} for _ in range(2)]
    by_link = telling[0] == "link"
    pays = anywhere[0] if by_link else {"source": np.tile(ROW, 4), "target": within.ravel()}
    links = {"device": team if by_link else rng.permutation(team), "shop": rng.permutation(team)}
    edges = {"pays": pays, "refers": anywhere[1]}
    options = {"link": list(links), "label": "fraud", "undirected": True, "trust": "device"}
    graph = Graph.read(columns(team % 5 == 0, 0) | links, edges, **options)
    found = shares(CascadeGNN(stages=1, epochs=5).fit(graph))
    assert max(found, key=found.get) == telling
    assert sum(found.values()) == pytest.approx(1)
