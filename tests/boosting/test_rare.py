"""Rare things are learnt, from a sample that depends on the rows and the seed alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import CIHL, CascadeGNN, Graph, Table
from dist_cs.boosting.bins import bin_edges
from dist_cs.boosting.sampling import MOST_COSTLY, Sampling
from dist_cs.metrics import auprc, auroc
from dist_cs.read.hashing import scrambled
from dist_cs.read.subsets import TEST, TRAIN, VALID

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

ROWS = 60_000


def rows_with_a_rule(sentinel):
    """The top 0.1% of one column is costly, and as many other rows at random. A sentinel may lie above them all."""
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=ROWS)
    ruled = x > np.quantile(x, 0.999)
    x[~ruled & (rng.random(ROWS) < sentinel)] = 1e9
    columns = {"id": np.arange(ROWS), "x": x, "noise": rng.normal(size=ROWS), "y": ruled | (rng.random(ROWS) < 0.001)}
    return pd.DataFrame(columns), ruled


@pytest.mark.parametrize(("kind", "sentinel"), [("graph", 0), ("events", 0), ("events", 0.1), ("table", 0)])
def test_a_rule_in_the_top_thousandth_of_a_column_is_learnt(kind, sentinel):
    (rows, ruled), rng = rows_with_a_rule(sentinel), np.random.default_rng(1)
    if kind == "table":
        model = CIHL(trees=10).fit(Table.read(rows, label="y"))
    elif kind == "graph":
        edges = {"source": np.arange(ROWS), "target": rng.permutation(ROWS)}
        model = CascadeGNN(stages=0).fit(Graph.read(rows, edges, label="y"))
    else:
        rows = rows.assign(card=rng.integers(500, size=ROWS), ts=np.arange(ROWS))
        model = CascadeGNN().fit(Graph.read(rows, link="card", time="ts", label="y", label_delay=10))
    tested = model.split_ == TEST
    assert auprc(model.margins_[tested], ruled[tested]) > 0.85


def test_a_column_with_few_values_can_be_cut_between_any_two():
    rows = np.append(np.zeros(9_000), [1, 2, 2, 3]).astype(np.float32)[:, None]
    assert set(bin_edges(rows, np.ones(len(rows)), 0.01)[:, 0]) == {0, 1, 2, 3}


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.floats(0.002, 0.3))
def test_a_sample_keeps_the_costly_rows_weighs_like_the_whole_and_is_the_same_in_any_parts(seed, share):
    rng = np.random.default_rng(seed)
    hashes, targets, margins = scrambled(np.arange(ROWS)), rng.random(ROWS) < share, rng.normal(-5, 2, ROWS)
    sampling = Sampling.of(targets.sum(), (~targets).sum(), seed)
    weights = sampling.weights(hashes, targets, margins)
    assert (weights[targets] == 1).all()
    assert weights.sum() == pytest.approx(ROWS, rel=0.1)
    some = rng.permutation(ROWS)[:999]
    assert np.array_equal(sampling.weights(hashes[some], targets[some], margins[some]), weights[some])


def test_very_many_costly_rows_are_thinned_with_the_others():
    targets = np.arange(10 * MOST_COSTLY) % 2
    weights = Sampling.of(5 * MOST_COSTLY, 5 * MOST_COSTLY, 0).weights(
        scrambled(np.arange(len(targets))), targets, None
    )
    assert np.bincount(targets, weights) == pytest.approx([MOST_COSTLY] * 2, rel=0.02)


def events(rows=6_000):
    rng = np.random.default_rng(0)
    ts = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(100 * 86_400, size=rows)), unit="s")
    return pd.DataFrame({"ts": ts, "card": rng.integers(200, size=rows), "x": rng.normal(size=rows)}), rng.random(rows)


@pytest.mark.parametrize("linked", [True, False], ids=["links", "a table"])
def test_the_hour_and_the_weekday_are_inputs(linked):
    rows, luck = events()
    rows["y"] = luck < np.where((rows.ts.dt.hour < 4) & (rows.ts.dt.dayofweek >= 4), 0.6, 0.005)
    options = {"time": "ts", "label": "y", **({"link": "card"} if linked else {"drop": "card"})}
    model = (CascadeGNN() if linked else CIHL(trees=20)).fit((Graph if linked else Table).read(rows, **options))
    tested = model.split_ == TEST
    assert auroc(model.margins_[tested], rows.y[tested]) > 0.9
    later = (Graph if linked else Table).read(rows, like=model)
    assert model.score_table(later)["probability"] == model.scores_["probability"]
    assert "hour of day" in model.explain(later, [int(model.margins_.argmax())])["name"].to_pylist()


def test_the_final_trees_know_what_began_in_the_validation_period_but_the_calibration_does_not():
    rows, luck = events()
    rows["y"] = luck < np.where((rows.x > 1.5) & (rows.index > 3_700), 0.8, 0.02)
    model = CascadeGNN().fit(Graph.read(rows, link="card", time="ts", label="y"))
    tested = model.split_ == TEST
    assert [stage["name"] for stage in model.stages_] == ["trees"]
    assert model.stages_[0]["valid_auroc"] < 0.7 < auroc(model.margins_[tested], rows.y[tested])


def test_given_validation_rows_that_are_not_the_latest_are_drawn_again():
    rows, luck = events(1_000)
    part = np.where(rows.index >= 800, "test", np.where(rows.index % 4, "train", "valid"))
    graph = Graph.read(rows.assign(y=luck < 0.2, part=part), link="card", time="ts", label="y", split="part")
    split = CascadeGNN().fit(graph).split_
    assert rows.ts[split == TRAIN].max() < rows.ts[split == VALID].min()


def test_sales_are_compared_with_their_products_usual_price():
    rng, count = np.random.default_rng(0), 8_000
    product, odd = rng.integers(300, size=count), rng.random(count) < 0.05
    quantity = rng.lognormal(4, 1.5, count).round() + 1
    price = rng.lognormal(2, 1.5, 300)[product] * rng.lognormal(rng.choice([-1, 1], count) * odd, 0.3)
    sales = {"product": product, "quantity": quantity, "value": quantity * price, "y": odd}
    model = CascadeGNN(stages=0).fit(Graph.read(sales, link="product", label="y"))
    assert auroc(model.margins_[model.split_ == TEST], odd[model.split_ == TEST]) > 0.93
