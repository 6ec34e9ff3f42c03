"""The columns and arcs that come from links and edges, against their definitions written out row by row."""

import numpy as np
import pyarrow as pa
import pytest

from dist_cs import Graph
from dist_cs.cascade.features.triangles import triangles
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import DEFAULT
from dist_cs.features.declarations import NEVER
from dist_cs.read.links import RECENT
from tests.graphs import random_arcs

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

ROWS, DELAY = 80, 7
LINKS = ["payer=account", "payee=account"]


def payments(seed):
    """In no order, with ties, blank payers and unlabelled rows."""
    rng = np.random.default_rng(seed)
    payer, payee = rng.integers(6, size=(2, ROWS))
    payer[rng.random(ROWS) < 0.1] = -1
    columns = {"payer": payer, "payee": payee, "ts": rng.integers(50, size=ROWS), "amount": rng.lognormal(3, 1, ROWS)}
    columns["fraud"] = rng.integers(-1, 2, ROWS)
    return columns, pa.table({name: pa.array(values, mask=values == -1) for name, values in columns.items()})


def mean(values):
    return values.mean() if len(values) else -1


@pytest.mark.parametrize("seed", range(3))
def test_history_is_that_of_the_strictly_earlier_rows(seed):
    columns, table = payments(seed)
    payer, payee, ts, amount, fraud = columns.values()
    model_input = input_to_fit(Graph.read(table, link=LINKS, time="ts", label="fraud", label_delay=DELAY), DEFAULT)
    history = model_input.spec.history
    size = np.log1p(amount / history.features["payer: usual amount"].typical)
    earlier = ts[None, :] < ts[:, None]
    payee_rows = (earlier & (payee[None, :] == payee[:, None])).sum(axis=1)
    answers = (earlier & (payer[None, :] == payee[:, None]) & (payee[None, :] == payer[:, None])).any(axis=1)
    for row in range(ROWS):
        age, linked = ts[row] - ts, payer[row] >= 0
        own = linked & (payer == payer[row]) & (age > 0)
        known = own & (age > DELAY) & (fraud == 1)
        expected = {
            "payer: rows so far": own.sum(),
            "payer: rows in about the last 5 of ts": np.exp(-age[own] / history.scales[0]).sum(),
            "payer: time since the last row": age[own].min() if own.any() else NEVER,
            "payer: time since the first row": age[own].max(initial=0),
            "payer: different values of payee": len(set(payee[own])),
            "payer: usual amount": size[own].mean() if own.any() else 0,
            "payer: amount against its usual so far": size[row] - size[own].mean() if own.any() else 0,
            "payer: how busy each payee was, over its rows so far": mean(np.log1p(payee_rows[own])),
            "payer: how often payee was answered, over its rows so far": mean(answers[own]),
            "payer: costly rows confirmed so far": known.sum(),
            "payer: costly rows confirmed in about the last 5 of ts": np.exp(
                -(age[known] - DELAY) / history.scales[0]
            ).sum(),
            "payer as payee: rows so far": (linked & (payee == payer[row]) & (age > 0)).sum(),
            "payer and payee: rows so far": (own & (payee == payee[row])).sum(),
            "payer and payee, the other way: rows so far": (
                earlier[row] & (payer == payee[row]) & (payee == payer[row])
            ).sum(),
        }
        assert {name: model_input.derived[name].values[row] for name in expected} == pytest.approx(expected, 1e-4, 1e-5)
    for arcs, _ in model_input.wiring.sets:
        source, target = arcs.nonzero()
        assert len(source)
        assert (ts[source] < ts[target]).all()


def test_the_latest_known_label_of_a_row_is_the_one_that_counts():
    rows = {"id": list("abcde"), "card": [1, 1, 1, 1, 2], "ts": [0, 10, 20, 30, 40]}
    labels = {"id": ["a", "a", "e"], "fraud": [1, 0, 0], "confirmed": [15, 25, 40]}
    graph = Graph.read(rows, labels=labels, link="card", time="ts", label="fraud", label_time="confirmed")
    assert input_to_fit(graph, DEFAULT).derived["card: costly rows confirmed so far"].values.tolist() == [0, 0, 1, 0, 0]


def test_links_without_time_count_the_rows_that_share_a_value():
    columns, table = payments(0)
    payer, payee = columns["payer"], columns["payee"]
    derived = input_to_fit(Graph.read(table, link=LINKS), DEFAULT).derived
    for row in range(ROWS):
        own = (payer == payer[row]) & (payer >= 0)
        expected = {
            "payer: rows": own.sum(),
            "payer: different payee": len(set(payee[own])),
            "payer as payee: rows": (payee == payer[row]).sum(),
            "payer and payee: rows": (own & (payee == payee[row])).sum(),
        }
        assert {name: derived[name].values[row] for name in expected} == expected


@pytest.mark.parametrize(("options", "per_row"), [({"time": "ts"}, RECENT), ({}, 2)])
def test_one_value_on_nearly_all_rows_gives_arcs_in_proportion_to_the_rows(options, per_row):
    count = 50_000
    graph = Graph.read({"shop": np.arange(count) < 2, "ts": np.arange(count)}, link="shop", **options)
    ((arcs, _),) = input_to_fit(graph, DEFAULT).wiring.sets
    assert 0.99 * per_row * count < arcs.nnz <= per_row * count


def test_edge_columns_are_summarised_by_type_and_direction():
    edges = {
        "source": ["a", "a", "a", "b"],
        "target": ["b", "b", "c", "a"],
        "type": ["pays", "Pays", "refers", "pays"],
        "amount": [1.0, 3.0, None, 10.0],
        "ts": [1, 2, 3, 4],
    }
    graph = Graph.read(None, edges, edge_type="type", edge_features="amount", time="ts", as_of=10)
    derived = input_to_fit(graph, DEFAULT).derived
    expected = {
        "edges out: count": [3, 1, 0],
        "edges out: counterparts": [2, 1, 0],
        "edges in: repeats": [0, 1, 0],
        "edges in: most with one": [1, 2, 1],
        "edges out: counterparts both ways": [1, 1, 0],
        "edges out: mean amount": [2, 10, 0],
        "pays edges out: count": [2, 1, 0],
        "pays edges in: total amount": [10, 4, 0],
        "pays edges in: greatest amount": [10, 3, 0],
        "pays edges in: spread of amount": [0, 1, 0],
        "refers edges in: least age": [NEVER, NEVER, 7],
    }
    assert {name: derived[name].values.tolist() for name in expected} == expected


@pytest.mark.parametrize("seed", range(3))
def test_triangles_are_the_closed_paths_of_the_matrix_without_its_loops(seed):
    arcs = random_arcs(30, 200, seed)
    joined = (arcs.toarray() > 0) * (1 - np.eye(30, dtype=int))
    paths, either = joined @ joined, joined | joined.T
    expected = [(paths * joined.T).sum(axis=1), (paths * joined).sum(axis=1), (paths * joined).sum(axis=0)]
    np.testing.assert_array_equal(list(triangles(arcs, False).values()), expected)
    for given in (arcs, (arcs + arcs.T).tocsr()):
        np.testing.assert_array_equal(triangles(given, True)["triangles"], np.diag(either @ either @ either) // 2)
