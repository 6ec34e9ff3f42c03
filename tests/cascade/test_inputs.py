"""The inputs that stages make: neighbourhood features, the lasso's columns and the map's coordinates."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dist_cs import CascadeGNN, DistCSWarning
from dist_cs.cascade.features import som
from dist_cs.cascade.features.neighbourhood import Neighbourhood
from dist_cs.cascade.features.selection import select_l1
from dist_cs.cascade.folds import NO_FOLD, Known
from dist_cs.cascade.labels import blank_marks, marks_of, put_marks
from dist_cs.data.splits import assign_folds
from dist_cs.gnn import forward
from dist_cs.gnn.forward import INPUTS
from tests.graphs import graphs, local_group, split_graph


def loaded(arcs, undirected, values, workers=1, spare=0):
    group = local_group(arcs, undirected, workers)
    group.submit(forward.install, values.shape[1] + spare, 0, True, np.float32)
    group.write(INPUTS, 0, lambda nodes: values[nodes])
    return group


def hop(weights, means, highs, lows):
    """A row of `weights` has the arcs from a node's neighbours."""
    linked, mass = weights[:, :, None] > 0, weights.sum(axis=1, keepdims=True)
    most, least = np.where(linked, highs, -np.inf).max(axis=1), np.where(linked, lows, np.inf).min(axis=1)
    return [np.where(mass > 0, part, 0) for part in (weights @ means / np.maximum(mass, 1e-9), most, least)]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(graphs(), st.integers(1, 3))
def test_neighbourhood_features_equal_their_dense_definition(graph, workers):
    arcs, undirected = graph
    nodes, rng = arcs.shape[0], np.random.default_rng(0)
    values, columns = rng.normal(size=(nodes, 4)).astype(np.float32), np.array([0, 2, 3])
    shown = np.arange(0, nodes, 2)
    targets = rng.integers(2, size=len(shown)).astype(float)
    known = Known(shown, targets, assign_folds(targets, 0))
    directions = [arcs.toarray().T, arcs.toarray()][: 2 - undirected]
    schema = Neighbourhood(4, len(directions), columns, labels=True)
    group = loaded(arcs, undirected, values, workers)
    group.submit(blank_marks)
    put_marks(group, np.arange(nodes), marks_of(nodes, known, NO_FOLD))
    found = schema.gather(group, group.select())

    expected = [values]
    for weights in directions:
        first = hop(weights, *[values[:, columns]] * 3)
        expected += [*first, *hop(weights, *first)]
    np.testing.assert_allclose(found[:, : schema.label_free], np.concatenate(expected, axis=1), atol=1e-5)

    folds = np.full(nodes, NO_FOLD)
    folds[shown] = known.folds
    for node in range(nodes):
        labels = np.zeros((nodes, 2))
        labels[shown] = np.column_stack([targets, 1 - targets]) * (known.folds != folds[node])[:, None]
        first = hop(directions[0], *[labels] * 3)
        masses = found[node, schema.label_free :][[0, 1, 3, 4]]
        np.testing.assert_allclose(masses, [*first[0][node], *hop(directions[0], *first)[0][node]], atol=1e-5)


def test_the_lasso_keeps_the_columns_that_carry_the_label():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(1500, 30))
    targets = (rows[:, 3] - rows[:, 17] + 0.5 * rng.normal(size=1500) > 1).astype(float)
    folds = assign_folds(targets, 0)
    kept = select_l1(rows, targets, folds)
    assert {3, 17} <= set(kept)
    assert len(kept) < 20
    assert select_l1(rows, targets, folds, count=2).tolist() == [3, 17]


@pytest.mark.parametrize("average", [True, False])
def test_the_map_finds_communities_that_features_alone_blur(average):
    rng, side = np.random.default_rng(0), np.arange(300) % 2
    links = np.triu(rng.random((300, 300)) < np.where(side[:, None] == side, 0.08, 0.004), 1)
    values = (rng.normal(size=(300, 2)) + side[:, None]).astype(np.float32)

    def purity(arcs):
        group = loaded(csr_array(arcs, dtype=np.float32), True, values, workers=2, spare=2)
        som.place(group, som.fit_map(group, 2, 6, average, seed=0), 2)
        places = group.read(INPUTS, group.select(), slice(2, 4))
        assert ((places >= 0) & (places <= 1)).all()
        cells = np.unique(places, axis=0, return_inverse=True)[1]
        return np.maximum(np.bincount(cells, side), np.bincount(cells, 1 - side)).sum() / 300

    assert purity(links | links.T) > 0.95
    assert purity(np.zeros((300, 300))) < 0.85


@pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")
def test_the_lasso_and_the_map_apply_to_a_new_graph():
    graph = split_graph(1500, features=12)
    model = CascadeGNN(method="gnn", l1_count=5, som=True, som_side=5, epochs=40).fit(graph)
    order = np.random.default_rng(1).permutation(len(graph))
    shuffled = replace(
        graph,
        ids=graph.ids.take(order),
        features=graph.features.take(order),
        labels=graph.labels[order],
        split=graph.split[order],
        arcs=graph.arcs[order][:, order].sorted_indices(),
    )
    # Sums run in another order, so a rare node may round into a neighbouring cell.
    assert np.isclose(model.margins(shuffled), model.margins_[order], atol=1e-2).mean() > 0.98


def test_scoring_an_undirected_graph_with_a_directed_model_gets_a_warning():
    model = CascadeGNN(method="gnn", epochs=2).fit(split_graph(300))
    with pytest.warns(DistCSWarning, match="fitted on a directed graph"):
        model.margins(split_graph(300, undirected=True))
