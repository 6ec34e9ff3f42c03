"""A score uses only what was known before its moment. tests/run/test_backtest.py says the same of a backtest."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dist_cs import CIHL, Graph, Table
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST
from tests.events import DATED, DAY, MOMENT, READERS, TIMED, brief_fits, cascade, changed, event_tables  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

KINDS = [kind for kind in READERS if kind != "no time"]


def other_future(given, kind, moment, seed):
    """Seed 0 deletes all that is dated from the moment on. Any other deletes some of it, and changes the rest."""
    rng, given = np.random.default_rng(seed), dict(given)
    for name, time in (("tx", "ts"), ("payments", "ts"), ("cases", "confirmed")):
        table = given[name]
        table = table.filter((table[time].to_numpy() < moment) | (rng.random(len(table)) < 0.7 * bool(seed)))
        late, columns = table[time].to_numpy() >= moment, {}
        for column in set(table.column_names) - {"id"}:
            values = table[column].to_numpy()
            if values.dtype.kind == "M":  # some now fall on the moment itself
                fresh = moment + DAY * (rng.integers(0, 30, len(table)) if column == time else 31)
            elif column == "amount":
                fresh = rng.lognormal(9, 3, len(table))
            elif column in ("card", "merchant", "online", "kind"):
                fresh = np.where(rng.random(len(table)) < 0.5, rng.permutation(values), "0 new")
            else:
                fresh = rng.permutation(values)
            columns[column] = pa.array(np.where(late, fresh, values))
        given[name] = changed(table, **columns)
    tx = given["tx"]
    if kind != "no labels as inputs":  # there a label has no date, and counts as known with its row
        due = tx["ts"].to_numpy() + 7 * DAY
        if kind != "a delay":
            due = pc.coalesce(tx["confirmed"], pa.array(due)).to_numpy()
        fraud, unknown = tx["fraud"].to_numpy(), due >= moment
        given["tx"] = changed(tx, fraud=pa.array(np.where(unknown, 1 - fraud, fraud), mask=unknown & (seed == 0)))
    return given


def saved(model, folder):
    """All that a saved model holds but its warnings, which may count what was left out."""
    model.save(folder)
    manifest = json.loads((folder / "dist-cs.json").read_text())
    return manifest["arrays_sha256"], manifest["state"] | {"warnings": None}


@pytest.fixture(scope="module", params=KINDS)
def fitted(request):
    given = event_tables()
    return request.param, given, cascade().fit(READERS[request.param](given, as_of=MOMENT))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_fit_as_of_a_moment_keeps_its_bits_whatever_comes_from_then_on(fitted, seed, tmp_path):
    kind, given, model = fitted
    again = cascade().fit(READERS[kind](other_future(given, kind, MOMENT, seed), as_of=MOMENT))
    assert model.stages_[-1]["name"] == "network 1"
    assert model.stages_[-1]["kept"]
    assert again.scores_ == model.scores_
    assert saved(again, tmp_path / "again") == saved(model, tmp_path / "first")


@pytest.mark.parametrize("seed", range(4))
def test_a_saved_models_earlier_scores_stay_whatever_comes_later(fitted, seed):
    kind, given, model = fitted
    times = given["tx"]["ts"].to_numpy()
    moment = times[np.random.default_rng(seed).integers(300, 590)]
    options = {"like": model, "as_of": moment} if "horizon" in kind else {"like": model}
    before, after = (
        model.margins(READERS[kind](one, **options)) for one in (given, other_future(given, kind, moment, seed))
    )
    if "horizon" in kind:
        np.testing.assert_array_equal(after, before)
    else:  # the solver stops when all rows have settled, so later ones can add a sweep
        earlier = np.count_nonzero(times < moment)
        np.testing.assert_allclose(after[:earlier], before[:earlier], rtol=0, atol=1e-4)


def test_the_test_period_teaches_the_model_nothing():
    given, kind = event_tables(), "a delay"
    tx = given["tx"].append_column("part", pa.array(np.where(given["tx"]["ts"].to_numpy() < MOMENT, "train", "test")))
    other = other_future({**given, "tx": tx}, kind, MOMENT, 1)["tx"]
    other = changed(other, part=np.where(other["ts"].to_numpy() < MOMENT, "train", "test"))
    moved = other["ts"].to_numpy().copy()
    tested = cascade().fit(READERS[kind]({"tx": tx}, split="part"))
    moved[moved >= MOMENT] = tx["ts"].to_numpy()[tested.split_ == TEST].min()
    again = cascade().fit(READERS[kind]({"tx": changed(other, ts=moved)}, split="part"))
    graph = READERS[kind](given, like=tested)
    np.testing.assert_array_equal(again.predict_proba(graph), tested.predict_proba(graph))


def test_a_table_method_as_of_a_moment_keeps_its_bits():
    given = event_tables()
    options = {"drop": ["card", "merchant"], "label_delay": "7d", "as_of": MOMENT, **DATED}
    tables = (Table.read(one["tx"], **options) for one in (given, other_future(given, "dated", MOMENT, 1)))
    first, again = (CIHL(trees=10).fit(table) for table in tables)
    assert again.scores_ == first.scores_


@pytest.mark.parametrize("later", ["pending", "1,5"])
def test_later_cells_do_not_settle_how_a_column_is_read(later):
    given = event_tables()
    for name in ("tx", "payments"):
        late = given[name]["ts"].to_numpy() >= MOMENT
        given[name] = changed(given[name], amount=pc.if_else(late, later, given[name]["amount"].cast(pa.string())))
    rows, plain = (READERS["a delay"](one, as_of=MOMENT) for one in (given, event_tables()))
    assert rows.features == plain.features
    edges, plain = (READERS["a horizon"](one, as_of=MOMENT) for one in (given, event_tables()))
    assert edges.edge_sets[0].columns == plain.edge_sets[0].columns


def test_a_later_id_that_is_no_number_leaves_the_nodes_in_their_order():
    edges = {"source": ["9", "10", "x"], "target": ["100", "9", "9"], "ts": [1, 2, 3]}
    graphs = (Graph.read(None, pa.table(edges)[:count], time="ts", as_of=3) for count in (2, 3))
    assert [graph.ids.cast(pa.string()).to_pylist() for graph in graphs] == [["9", "10", "100"]] * 2


@pytest.mark.parametrize(
    ("tells", "offset", "expected"),
    [
        ("amount", 1, 0.5),  # the future
        ("amount", 0, 0.5),  # a row of the same time
        ("amount", -1, 1.0),
        ("label", 1, 0.5),
        ("label", -4, 0.5),  # a label inside its delay
        ("label", -5, 0.5),  # and one whose delay ends at that very moment
        ("label", -6, 1.0),
    ],
)
def test_a_twin_row_tells_the_label_only_if_it_was_known_earlier(tells, offset, expected):
    """Each card has two rows. Those that are judged are all alike, and only the twin's amount or label differs."""
    count = 200
    card, fraud = np.arange(count), np.random.default_rng(0).random(count) < 0.3
    twins = {"card": card, "ts": 20 * card + offset, "amount": np.where(fraud & (tells == "amount"), 900.0, 7.0)}
    twins["fraud"] = pa.array(fraud, mask=np.full(count, tells != "label"))
    judged = {"card": card, "ts": 20 * card, "amount": np.full(count, 5.0), "fraud": fraud}
    rows = pa.concat_tables([pa.table(twins), pa.table(judged)])
    graph = Graph.read(rows, link="card", label_delay=5, trust="card" if expected == 1 else None, **TIMED)
    model = cascade().fit(graph)
    tested = model.split_[count:] == TEST
    margins = model.margins_[count:][tested]
    assert auroc(np.round(margins - margins[0], 5), fraud[tested]) == expected  # like rows may differ in a last bit


@pytest.mark.parametrize(("offset", "expected"), [(3, 0.5), (0, 0.5), (-1, 1.0)])
def test_an_edge_tells_of_a_case_only_if_it_came_before_the_moment(offset, expected):
    """All accounts are alike, but for one payment by each case, near the start of the period that confirms it."""
    accounts, cases = np.arange(200), np.arange(80)
    starts = 10 * (1 + cases % 8)
    source, times = np.append(accounts, cases), np.append(np.zeros(200), starts + offset)
    edges = {"source": source, "target": source, "ts": times}
    labels = {"id": cases, "fraud": np.ones(80, int), "confirmed": starts + 5}
    model = cascade().fit(Graph.read(None, edges, labels=labels, horizon=10, as_of=90, **DATED))
    tested = model.past_scores_.filter(pc.field("split") == "test")
    assert (len(tested), pc.sum(tested["label"]).as_py()) == (130, 10)
    scores = tested["probability"].to_numpy()
    assert auroc(np.round(scores - scores[0], 6), tested["label"].to_numpy()) == expected  # like rows, as above
