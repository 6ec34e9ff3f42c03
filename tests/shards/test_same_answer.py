"""A prepared graph gives the answer of the same graph in memory, on any workers and from any division into files."""

import numpy as np
import pytest

from dist_cs import CascadeGNN, Graph, prepare
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import resolve
from dist_cs.cases.in_memory import MemoryView
from dist_cs.data.table import held
from dist_cs.engine.group import LocalGroup
from dist_cs.shards import preparing
from dist_cs.shards.graph_view import BlockView
from tests.shards.samples import QUICK, sample_tables, write_parts

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

LINKS = ["card", "payer=account", "payee=account"]
UNLINKED = {"label": "spam", "drop": ["card", "ts"]}
KINDS = {
    "plain": (True, UNLINKED),
    "undirected": (True, {**UNLINKED, "undirected": True, "weight": "sum", "edge_features": ["day"]}),
    "typed": (True, {**UNLINKED, "edge_type": "kind", "edge_features": ["sum", "channel"], "time": "day"}),
    "edges and links": (True, {"label": "spam", "link": LINKS}),
    "links": (False, {"label": "spam", "link": LINKS}),
    "timed": (False, {"label": "spam", "link": LINKS, "time": "ts", "label_delay": 5}),
}


@pytest.fixture(scope="module", params=KINDS)
def both(request, sample, tmp_path_factory):
    has_edges, options = KINDS[request.param]
    files = sample / "nodes", sample / "edges" if has_edges else None
    return Graph.read(*files, **options), prepare(*files, out=tmp_path_factory.mktemp("graph"), **options)


@pytest.fixture(scope="module")
def fitted(both):
    return [CascadeGNN(**QUICK).fit(graph) for graph in both]


def test_a_fit_has_the_bits_of_one_in_memory_unless_links_change_the_cut(both, fitted):
    in_memory, prepared = (model.scores_ for model in fitted)
    if both[0].links:
        assert prepared.select(["id", "known", "label", "split"]).equals(
            in_memory.select(["id", "known", "label", "split"])
        )
        assert np.corrcoef(in_memory["probability"], prepared["probability"])[0, 1] > 0.9
    else:
        assert prepared.equals(in_memory)
        assert fitted[0].reliance_ == fitted[1].reliance_


def effects(model, graph, ids):
    return {(row["id"], row["words"]): row["effect"] for row in model.explain(graph, ids, top=50).to_pylist()}


def test_either_model_scores_and_explains_either_input(both, fitted):
    if both[0].links:  # sums in another order round differently, and a tree may split just there
        fitted = [CascadeGNN(**QUICK, trees=False).fit(graph) for graph in both]
    ids = fitted[0].queue(both[0])["id"][:3].to_pylist()
    for model in fitted:
        in_memory, prepared = (model.score_table(graph) for graph in both)
        assert prepared["id"].equals(in_memory["id"])
        np.testing.assert_allclose(prepared["probability"], in_memory["probability"], atol=1e-4)
        in_memory, prepared = (effects(model, graph, ids) for graph in both)
        strong = {key: effect for key, effect in in_memory.items() if abs(effect) > 0.01}
        assert strong
        assert {key: prepared[key] for key in strong} == pytest.approx(strong, abs=1e-3)


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_derive_the_columns_and_degrees_of_memory(both, workers):
    settings = resolve("cascade", "default", vars(CascadeGNN()))
    whole, model_input = (input_to_fit(held(graph), settings) for graph in both)
    source = model_input.source(True)
    model_input = model_input.completed(LocalGroup(source.blocks(), source.partitions(source.blocks(), workers), 1))
    assert list(model_input.derived) == list(whole.derived)
    for name, column in whole.derived.items():
        np.testing.assert_allclose(
            model_input.derived[name].values, column.values, rtol=1e-12, atol=1e-12, err_msg=name
        )
    np.testing.assert_array_equal(model_input.degrees(), whole.degrees()[:, : len(both[0])])


def test_the_graph_view_is_that_of_memory(both):
    known, ids, found = both[0].labels >= 0, both[0].ids[::50], []
    for view in (MemoryView(both[0], known), BlockView(both[1].sample, known)):
        near, _ = view.arcs(view.find(ids)).other_ends(view.find(ids))
        arcs, facts = view.arcs(near), view.facts(near, 200)
        named = zip(view.names(arcs.source), view.names(arcs.target), arcs.edge_type, strict=True)
        described = zip(view.names(near), facts.degree, facts.label, np.nan_to_num(facts.time), strict=True)
        directed = [edge_type.directed for edge_type in view.edge_types]
        found.append(
            (
                sorted((*(ends if directed[edge_type] else sorted(ends)), edge_type) for *ends, edge_type in named),
                sorted(described),
            )
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("kind", ["typed", "edges and links", "timed"])
def test_the_blocks_do_not_depend_on_the_division_into_files_or_buckets(kind, sample, tmp_path, monkeypatch):
    has_edges, options = KINDS[kind]
    first = prepare(sample / "nodes", sample / "edges" if has_edges else None, out=tmp_path / "a", **options)
    monkeypatch.setattr(preparing, "_BUCKET_BYTES", 15_000)
    nodes, edges = sample_tables()
    files = write_parts(tmp_path / "nodes", nodes, 7), write_parts(tmp_path / "edges", edges, 1) if has_edges else None
    second = prepare(*files, out=tmp_path / "b", **options)
    assert second.sample.prepared.checksums == first.sample.prepared.checksums
