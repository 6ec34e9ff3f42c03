"""A backtest is a loop over fits as of each period's start, and nothing later reaches a period's scores."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from dist_cs import CIHL, CascadeGNN, DistCSWarning, Graph, InputError, Table, backtest
from dist_cs.cascade.stages import boosting
from dist_cs.data.moments import moment_of
from dist_cs.data.transactions import card_transactions
from dist_cs.evaluate.backtest import _once_each
from tests.cli.support import dist_cs, overridden, payment_tables, read_metrics, read_scores, succeed

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

DAY = np.timedelta64(86_400, "s")
END = np.datetime64("2024-04-28T00:00:00")
STARTS = [END - 40 * DAY, END - 20 * DAY]
COLUMNS = [
    "start",
    "rows",
    "positives",
    "unreachable",
    "queued",
    "caught",
    "expected_catches",
    "auroc",
    "auprc",
    "cost",
    *("labelled", "queued_labelled", "expected_labelled", "random_catches"),
    *("cost_flagging_none", "cost_flagging_all", "saving"),
]
KINDS = ["edges", "links", "table"]
TIME = {"time": "ts", "label": "fraud", "label_time": "confirmed", "as_of": END, "horizon": "20d"}
FLAGS = ("--time", "ts", "--label", "fraud", "--label-time", "confirmed", "--label-delay", "7d", "--horizon", "20d")
PLAIN = ("backtest", "tx.csv", *FLAGS, "--drop", "card", "merchant", "--set", "trees=10", "--out", "past")


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "_MOST_ROUNDS", 10)
        yield


def tables():
    payments = payment_tables(accounts=60, payments=300, days=120)
    return {"tx": card_transactions(1_000), "payments": payments["payments"], "cases": payments["cases"]}


def read(kind, given, **options):
    options = TIME | options
    if kind == "edges":
        return Graph.read(None, given["payments"], labels=given["cases"], edge_features="amount", **options)
    if kind == "links":
        return Graph.read(given["tx"], link=["card", "merchant"], label_delay="7d", **options)
    return Table.read(given["tx"], drop=["card", "merchant"], label_delay="7d", **options)


def model(kind, **settings):
    settings = {"budget": 8, "cost": 5, **settings}
    return CIHL(trees=10, **settings) if kind == "table" else CascadeGNN(stages=0, neighbourhood=2, **settings)


def of_period(scores, start):
    return scores.filter(scores["period"].to_numpy() == start)


def changed(table, **columns):
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


@pytest.fixture(scope="module")
def results():
    return {kind: backtest(model(kind), read(kind, tables()), periods=2) for kind in KINDS}


@pytest.fixture
def tx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(tables()["tx"], "tx.csv")
    return tables()["tx"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_figures_follow_from_the_scores(results, kind):
    periods, scores = results[kind].periods, results[kind].scores
    assert periods.column_names == COLUMNS
    assert list(periods["start"].to_numpy()) == STARTS
    for start, period in zip(STARTS, periods.to_pylist(), strict=True):
        own = of_period(scores, start)
        labels, flags, chances = (own[name].to_numpy() for name in ("label", "flag", "probability"))
        judged = ~np.isnan(labels)
        assert not own["known"].to_numpy().any()
        assert (period["rows"], period["queued"], flags.sum()) == (len(own), 8, 8)
        assert (period["positives"], period["caught"]) == ((labels == 1).sum(), (labels[flags] == 1).sum())
        assert period["expected_catches"] == pytest.approx(chances[flags].sum())
        assert period["auroc"] == pytest.approx(roc_auc_score(labels[judged], chances[judged]))
        assert period["auprc"] == pytest.approx(average_precision_score(labels[judged], chances[judged]))
        assert period["cost"] == (labels[flags] == 0).sum() + 5 * (labels[~flags] == 1).sum()
        assert (period["cost_flagging_none"], period["cost_flagging_all"]) == (
            5 * (labels == 1).sum(),
            (labels == 0).sum(),
        )
        assert period["saving"] == period["cost_flagging_none"] - period["cost"]


@pytest.mark.parametrize("kind", ["links", "table"])
def test_timed_rows_are_scored_as_fit_and_predict_would_and_judged_once_their_delay_has_passed(results, kind):
    given, own = tables(), of_period(results[kind].scores, STARTS[1])
    fitted = model(kind).fit(read(kind, given, as_of=STARTS[1], horizon=None, no_test=True))
    later = fitted.score_table(read(kind, given, horizon=None, from_=STARTS[1], like=fitted))
    assert own.select(["id", "probability"]) == later.select(["id", "probability"])
    times = given["tx"]["ts"].to_numpy()
    rows = given["tx"].filter((times >= STARTS[1]) & (times < END))
    assert own["label"] == pc.if_else(rows["ts"].to_numpy() + 7 * DAY < END, rows["fraud"], None)


def test_nodes_are_scored_as_a_fit_would_and_judged_by_the_cases_of_the_period(results):
    given, own = tables(), of_period(results["edges"].scores, STARTS[0])
    fitted = model("edges").fit(read("edges", given, as_of=STARTS[0], no_test=True)).scores_
    columns = ["id", "probability", "flag"]
    assert own.select(columns) == fitted.filter(pc.invert(fitted["known"])).select(columns)
    times = given["cases"]["confirmed"].to_numpy()
    cases = given["cases"]["id"].filter((times >= STARTS[0]) & (times < STARTS[1]))
    assert set(own["id"].filter(pc.equal(own["label"], 1)).to_pylist()) == set(cases.to_pylist())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("deleting", [False, True])
def test_nothing_from_a_moment_on_changes_a_bit_of_an_earlier_period(results, kind, deleting):
    rng, given = np.random.default_rng(deleting), tables()
    for name, table in given.items():
        late = table["confirmed" if name == "cases" else "ts"].to_numpy() >= STARTS[1]
        if deleting:
            given[name] = table.filter(~late | (rng.random(len(late)) < 0.3))
            continue
        columns = {}
        for column in {"amount", "card", "merchant", "online", "target", "id"} & set(table.column_names):
            values = table[column].to_numpy()
            fresh = values * 1e3 if column == "amount" else np.array([f"0{value}" for value in values], object)
            columns[column] = np.where(late, fresh, values)
        given[name] = changed(table, **columns)
    # Labels of earlier rows that were not yet known are turned round as well.
    tx = given["tx"]
    due = pc.coalesce(tx["confirmed"], pa.array(tx["ts"].to_numpy() + 7 * DAY)).to_numpy()
    given["tx"] = changed(tx, fraud=np.where(due >= STARTS[1], 1 - tx["fraud"].to_numpy(), tx["fraud"]))

    before, after = results[kind], backtest(model(kind), read(kind, given), periods=2)
    outcomes = [] if kind == "edges" else ["label"]
    assert of_period(after.scores, STARTS[0]).drop(outcomes) == of_period(before.scores, STARTS[0]).drop(outcomes)
    assert of_period(after.scores, STARTS[1]) != of_period(before.scores, STARTS[1])
    if kind == "edges":
        assert after.periods[:1] == before.periods[:1]


def test_a_case_on_a_node_with_no_earlier_edge_is_unreachable():
    given = tables()
    stranger = {"id": "new", "fraud": 1, "confirmed": (END - DAY).item()}
    given["cases"] = pa.Table.from_pylist([*given["cases"].to_pylist(), stranger])
    result = backtest(model("edges"), read("edges", given), periods=1)
    assert result.periods["unreachable"].to_pylist() == [1]
    assert "new" not in result.scores["id"].to_pylist()


def test_a_period_with_no_rows_or_no_positives_is_reported_and_text_stays_text(tx, tmp_path):
    times, hostile = tx["ts"].to_numpy(), "<img src=x>"
    kept = (times < STARTS[0]) | ((times >= STARTS[1]) & (tx["fraud"].to_numpy() == 0))
    rows = changed(tx, fraud=pa.array(["ok", hostile]).take(tx["fraud"])).filter(kept)
    pyarrow.csv.write_csv(rows, "tx.csv")
    printed = succeed(*PLAIN, "--positive", hostile, "--periods", 3, "--as-of", END, "--cost-column", "amount").stdout
    first, empty, calm = pq.read_table("past/periods.parquet").to_pylist()
    assert (empty["rows"], empty["auroc"], calm["positives"], calm["auroc"], calm["auprc"]) == (0, None, 0, None, None)
    total = read_metrics(tmp_path / "past")["total"]
    assert (total["auroc"], total["cost"]) == (first["auroc"], first["cost"] + calm["cost"])
    assert total["rows"] == len(read_scores(tmp_path / "past"))
    page = (tmp_path / "past" / "report.html").read_text(encoding="utf-8")
    assert all(remark in text for remark in ("no rows", "no positives") for text in (printed, page))
    assert "<img" not in page
    assert "&lt;img src=x&gt;" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--periods", 1, "--horizon", "200d"), "200 days is longer than the data"),
        (("--periods", 10**12), "reach back before the data"),
        (("--periods", 11, "--horizon", "10d"), "Or give --periods 10"),
        (("--periods", 2, "--as-of", "2030-01-01"), "No row falls between"),
        (("--periods", 2, "--from", "2024-03-01"), "Leave out --from"),
        (("--periods", 2, "--cost-column", "price"), 'no cost column "price"'),
        (("--periods", 2, "--budget", 3, "--threshold", 0.5), "only one of them"),
    ],
)
def test_what_cannot_be_finished_is_refused_before_any_training(tx, tmp_path, monkeypatch, flags, message):
    monkeypatch.setattr(CIHL, "fit", lambda *_: pytest.fail("A fit began."))
    result = dist_cs(*overridden(PLAIN, *flags))
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "past").exists()


def test_python_refuses_data_with_no_time_or_no_horizon(tx):
    with pytest.raises(InputError, match="needs times"):
        backtest(CIHL(), Table.read(tx.select(["amount", "fraud"]), label="fraud"), periods=1)
    with pytest.raises(InputError, match="length of a period"):
        backtest(CIHL(), read("table", tables(), horizon=None), periods=1)


def test_a_warning_of_every_period_is_given_once(tx):
    graph = Graph.read(tx.drop("confirmed"), link=["card", "merchant"], time="ts", label="fraud", horizon="20d")
    with pytest.warns(DistCSWarning) as caught:
        backtest(model("links"), graph, periods=2)
    assert sum(str(one.message).startswith("No label is an input") for one in caught) == 1


def test_warnings_that_differ_in_their_numbers_are_one_kind():
    notes = _once_each({"May": ['"f1" has 1,200 gaps.'], "June": ['"f1" has 7 gaps.', '"f2" has 7 gaps.'], "July": []})
    assert notes == [
        'In the period from June, and likewise in 1 earlier one: "f1" has 7 gaps.',
        'In the period from June: "f2" has 7 gaps.',
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_data_that_travelled_to_a_task_has_the_same_past(kind):
    data = read(kind, tables())
    copy, moment = pickle.loads(pickle.dumps(data)), data.now - 100 * 86_400
    assert copy.features.num_rows == len(data)
    assert copy.as_of(moment).ids == data.as_of(moment).ids
    assert copy.as_of(moment).features.num_rows == len(data.as_of(moment))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_ray_tasks_give_the_bits_and_warnings_of_one_process(kind, monkeypatch):
    monkeypatch.setattr(boosting, "_MOST_ROUNDS", 1_000)  # as the workers have it
    settings = {} if kind == "table" else {"stages": 1, "epochs": 3}
    data = read(kind, tables())
    here, there = (backtest(model(kind, workers=count).set_params(**settings), data, periods=2) for count in (1, 2))
    assert there.workers == 2
    assert (there.scores, there.periods, there.warnings) == (here.scores, here.periods, here.warnings)


def test_the_bitcoin_accounts_have_163_reachable_cases(shared_data):
    folder = shared_data / "graphs" / "bitcoin-otc"
    options = {"time": "time", "label": "label", "label_time": "confirmed", "as_of": "2014-01-01", "horizon": "30d"}
    graph = Graph.read(None, folder / "edges.parquet", labels=folder / "cases.parquet", **options)
    assert sum((moment_of(graph, graph.now - back * 30 * 86_400).outcomes == 1).sum() for back in range(1, 13)) == 163


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_rows_that_may_be_queued_are_queued_and_judged(results, kind):
    everyone = results[kind].scores
    barred = everyone["id"].unique()[::2]
    result = backtest(model(kind), read(kind, tables(), exclude=barred.to_pylist()), periods=2)
    others = everyone.filter(pc.invert(pc.is_in(everyone["id"], barred)))
    same = ["id", "period", "rank", "probability", "label"]
    assert result.scores.select(same).equals(others.select(same))
    for start, period in zip(STARTS, result.periods.to_pylist(), strict=True):
        labels = of_period(others, start).sort_by("rank")["label"].to_numpy()
        assert (period["queued"], period["caught"]) == (8, (labels[:8] == 1).sum())
        assert period["positives"] == (labels == 1).sum()
