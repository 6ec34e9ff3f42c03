"""What a saved model makes of later rows: it finds its own by id or by content, and never by position alone."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dist_cs import CIHL, CascadeGNN, DistCSWarning, Graph, InputError, Table, load
from dist_cs.cascade.folds import FOLDS, NO_FOLD
from tests.store.keep_models import KEPT, read

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

COUNT = 240
RNG = np.random.default_rng(0)
TRUTH = (np.arange(COUNT) // 20 % 3 == 0).astype(float)  # in runs, so that neighbours' labels tell
X = RNG.normal(size=(COUNT, 2)) + 0.5 * TRUTH[:, None]
Y = np.where(RNG.random(COUNT) < 0.8, TRUTH, np.nan)
NODES = pd.DataFrame({"id": [f"n{row}" for row in range(COUNT)], "a": X[:, 0], "b": X[:, 1], "y": Y})
ARCS = sparse.coo_array(sum(sparse.eye_array(COUNT, k=step) for step in (1, 2, 5)))
EDGES = pd.DataFrame({"source": NODES["id"].to_numpy()[ARCS.row], "target": NODES["id"].to_numpy()[ARCS.col]})
WEIGHTS = RNG.uniform(1, 2, len(EDGES))


def rows_for(model, nodes, edges=EDGES, **options):
    if isinstance(model, CascadeGNN):
        return Graph.read(nodes, edges, label="y", **options)
    return Table.read(nodes, label="y", **options)


def saved(model, tmp_path_factory):
    place = tmp_path_factory.mktemp("model")
    model.save(place)
    return load(place)


def by_id(scores):
    return scores.to_pandas().set_index("id").loc[NODES["id"]]


@pytest.fixture(scope="module", params=["graph", "table"])
def fitted(request, tmp_path_factory):
    """The loaded model, and the scores of its fit."""
    model = CascadeGNN(stages=0) if request.param == "graph" else CIHL(trees=10)
    model.fit(rows_for(model, NODES))
    return saved(model, tmp_path_factory), by_id(model.scores_)


@pytest.fixture(scope="module")
def positional(tmp_path_factory):
    model = CascadeGNN(stages=0).fit(Graph.from_scipy(ARCS, X, Y))
    return saved(model, tmp_path_factory), model.scores_


@pytest.mark.parametrize("seed", range(3))
def test_another_order_and_one_more_row_change_no_part_and_no_score(fitted, seed):
    model, before = fitted
    more = pd.concat([NODES, pd.DataFrame([{"id": "extra", "a": 0.0, "b": 0.0, "y": 1.0}])])
    after = by_id(model.score_table(rows_for(model, more.sample(frac=1, random_state=seed))))
    assert after[["known", "split"]].equals(before[["known", "split"]])
    np.testing.assert_allclose(after["probability"], before["probability"], atol=1e-6)  # sums run in another order


def test_new_labels_are_known_and_their_order_does_not_matter(fitted):
    model, before = fitted
    nodes = NODES.assign(y=TRUTH)
    after, reversed_ = (by_id(model.score_table(rows_for(model, rows))) for rows in (nodes, nodes[::-1]))
    assert after["split"].equals(before["split"])
    assert after["known"].equals(before["split"] != "test")
    np.testing.assert_allclose(after["probability"], reversed_["probability"], atol=1e-6)
    assert after["probability"].equals(before["probability"]) != model.uses_labels_


def test_a_test_label_stays_no_input_when_other_labels_change(fitted):
    model, before = fitted
    flipped = NODES.assign(y=np.where(before["split"] == "test", 1 - Y, Y))
    assert by_id(model.score_table(rows_for(model, flipped)))["probability"].equals(before["probability"])


def test_a_given_split_wins(fitted):
    model, _ = fitted
    scores = model.score_table(rows_for(model, NODES.assign(part="train"), split="part"))
    assert scores["known"].to_pylist() == list(~np.isnan(Y))


def test_a_split_that_the_fit_was_given_is_kept_too(tmp_path_factory):
    nodes = NODES.assign(part=np.resize(["train", "train", "valid", "test", None], COUNT))
    model = CIHL(trees=10).fit(Table.read(nodes, label="y", split="part"))
    assert saved(model, tmp_path_factory).score_table(Table.read(NODES, label="y")).equals(model.scores_)


def test_the_same_content_is_recognised_without_ids(positional):
    model, scores = positional
    assert model.score_table(Graph.from_scipy(ARCS, X, Y)).equals(scores)
    assert model.score_table(Graph.from_edge_index(np.array([ARCS.row, ARCS.col]), X, Y)).equals(scores)
    assert model.score_table(Graph.from_scipy(ARCS, X, TRUTH))["split"].equals(scores["split"])


@pytest.mark.parametrize("later", [(ARCS.T, X), (ARCS, X[::-1])], ids=["other edges", "other features"])
@pytest.mark.parametrize("labels", [None, Y], ids=["unlabelled", "labelled"])
def test_positions_in_other_content_score_as_under_any_other_name(positional, later, labels):
    model, _ = positional
    plain = model.score_table(Graph.from_scipy(*later, labels))
    named = model.score_table(Graph.from_scipy(*later, labels, ids=[f"m{row + 7}" for row in range(COUNT)]))
    assert plain.drop_columns("id").equals(named.drop_columns("id"))
    assert plain["split"].null_count == COUNT


def test_a_split_that_cannot_be_found_again_is_warned_of(positional):
    with pytest.warns(DistCSWarning, match="every label is an input"):
        positional[0].margins(Graph.from_scipy(ARCS.T, X, Y))


def test_row_numbers_in_another_table_are_not_those_of_the_fit():
    nodes = NODES.drop(columns="id")
    model = CIHL(trees=10).fit(Table.read(nodes, label="y"))
    assert model.score_table(Table.read(nodes[["y", "b", "a"]], label="y")).equals(model.scores_)
    assert model.score_table(Table.read(nodes.assign(a=-nodes["a"]), label="y"))["split"].null_count == COUNT
    assert model.score_table(nodes[["a", "b"]] + 1)["split"].null_count == COUNT


def test_a_model_of_format_1_behaves_as_it_did():
    model = load(KEPT / "format-1" / "drawn")
    graph = read(KEPT / "format-1", "drawn", like=model)
    assert "test" in model.score_table(graph)["split"].to_pylist()
    labels = graph.labels.copy()
    labels[np.flatnonzero(labels >= 0)[0]] = -1
    assert model.score_table(replace(graph, labels=labels))["known"].to_pylist() == list(labels >= 0)
    backwards = replace(graph, ids=graph.ids[::-1])
    known = model._model.fold_assignment.known(backwards, np.arange(20), np.full(len(graph), NO_FOLD))
    assert list(known.folds) == [row % FOLDS for row in range(20)]


@pytest.mark.parametrize(
    ("at_fit", "later", "expected"),
    [
        ("weights", "none", "fitted with edge weights"),
        ("weights", "repeats", "fitted with edge weights"),
        ("weights", "cents", "in their weights"),
        ("cents", "weights", "in their weights"),
        ("none", "weights", "fitted without edge weights"),
        ("weights", "redrawn", None),
        ("repeats", "none", None),
        ("none", "repeats", None),
    ],
)
def test_edge_weights_unlike_those_of_the_fit_are_refused_or_warned_of(at_fit, later, expected, tmp_path_factory):
    edges = {
        "none": EDGES,
        "repeats": pd.concat([EDGES, EDGES[:9]]),
        "weights": EDGES.assign(weight=WEIGHTS),
        "cents": EDGES.assign(weight=100 * WEIGHTS),
        "redrawn": EDGES.assign(weight=np.random.default_rng(1).uniform(1, 2, len(EDGES))),
    }
    model = CascadeGNN(method="gnn", epochs=1).fit(Graph.read(NODES, edges[at_fit], label="y"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph = Graph.read(NODES, edges[later], label="y")
        if expected and "fitted with" in expected:
            with pytest.raises(InputError, match=expected):
                saved(model, tmp_path_factory).margins(graph)
            return
        saved(model, tmp_path_factory).margins(graph)
    said = [str(warning.message) for warning in caught if "weight" in str(warning.message)]
    assert [expected in message for message in said] == ([True] if expected else [])
