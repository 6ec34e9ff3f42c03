"""--review-cost changes only the unit, and --by only divides the figures."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from dist_cs import CISVM, InputError, Live, Table, load
from dist_cs.decision.figures import MOST_SEGMENTS
from dist_cs.errors import DistCSWarning
from tests.cli.support import dist_cs, read_metrics, read_scores, succeed, write_examples
from tests.report.support import generated, words

FIT = ("fit", "table.csv", "--label", "spam", "--set", "trees=10", "--reasons", 0)
PREDICT = ("predict", "run", "table.csv", "--labels", "table.csv", "--reasons", 0, "--overwrite", "--out", "again")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("money")
    write_examples(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        succeed(*FIT, "--cost", "5:20", "--by", "country", "--out", "run")
    return folder


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("flags", [("--cost", "20:80"), ()])
def test_money_gives_the_same_flags_and_costs_in_its_own_unit(here, flags):
    succeed(*PREDICT, "--review-cost", 4, *flags)  # with no --cost, the model's own becomes money
    plain, money = read_metrics(here / "run"), read_metrics(here / "again")
    assert read_scores(here / "again") == read_scores(here / "run")
    assert (money["review_cost"], money["cost"]) == (4, {"low": 20, "high": 80})
    for name in ("these_flags", "flagging_none", "flagging_all"):
        assert money["mistakes"][name] == pytest.approx(4 * plain["mistakes"][name])
    ours, theirs = money["splits"]["test"], plain["splits"]["test"]
    assert ours["mean_cost"] == pytest.approx(4 * theirs["mean_cost"])
    assert ours["intervals"]["mean_cost"] == pytest.approx(4 * np.array(theirs["intervals"]["mean_cost"]))


def test_a_cost_column_is_money_too_and_a_model_keeps_the_price(here):
    model = load("run").set_params(cost=None, cost_column="amount", review_cost=2.5)
    model.save("priced")
    rows = Table.read("table.csv", like=model)
    scores, amounts = load("priced").score_table(rows), rows.features["amount"].to_numpy()
    chance = scores["probability"].to_numpy()
    assert scores["cost"].to_pylist() == amounts.tolist()
    assert scores["expected_saving"].to_numpy() == pytest.approx(chance * amounts - (1 - chance) * 2.5)
    assert scores["flag"] == pc.greater(scores["expected_saving"], 0)


def test_a_saved_cost_column_does_not_silently_become_money(here):
    load("run").set_params(cost=None, cost_column="amount").save("by-amount")
    result = dist_cs("predict", "by-amount", "table.csv", "--review-cost", 4, "--out", "never")
    assert result.exit_code == 2
    assert "name it again with --cost-column" in result.stderr


@pytest.mark.parametrize("price", [0, -1, float("nan"), float("inf"), "4", True])
def test_a_price_that_is_no_sum_of_money_is_refused(price):
    with pytest.raises(InputError, match="not a sum of money"):
        CISVM(review_cost=price).fit([[0], [1]] * 9, [0, 1] * 9)


def test_a_method_that_trains_on_the_cost_trains_on_the_same_ratio():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 3 == 0
    plain, money = (CISVM(**costs).fit(X, y) for costs in ({"cost": 3}, {"cost": 0.3, "review_cost": 0.1}))
    assert money.margins(X).tolist() == plain.margins(X).tolist()


def test_each_segments_figures_follow_from_the_scores(here):
    scores, countries = read_scores(here / "run"), pyarrow.csv.read_csv("table.csv")["country"]
    segments = read_metrics(here / "run")["by"]["country"]
    assert sorted(one["value"] for one in segments) == ["de", "fr", "it"]
    for one in segments:
        own = scores.filter(pc.equal(countries, one["value"]))
        test = own.filter(pc.field("split") == "test")
        flagged = pc.sum(own["flag"]).as_py()
        assert (one["rows"], one["flag_rate"], one["test"]["n"]) == (len(own), flagged / len(own), len(test))
        wilson = binomtest(flagged, len(own)).proportion_ci(method="wilson")
        assert one["flag_rate_interval"] == pytest.approx(wilson, abs=1e-4)
        assert one["test"]["positives"] == pc.sum(test["label"]).as_py()
        if one["test"]["positives"]:
            assert one["test"]["auroc"] == pytest.approx(roc_auc_score(test["label"], test["probability"]))
            recall = binomtest(one["test"]["caught"], one["test"]["positives"]).proportion_ci(method="wilson")
            assert one["test"]["intervals"]["recall"] == pytest.approx(recall, abs=1e-4)
        assert f"{one['value']} {len(own)} {one['flag_rate']:.1%}" in words((here / "run/report.html").read_text())


def test_python_gives_the_same_segments_and_a_model_keeps_the_column(here):
    model = load("run")
    assert model.segments(Table.read("table.csv", like=model)) == read_metrics(here / "run")["by"]
    with pytest.raises(InputError, match="read with --by"):
        model.segments(Table.read("table.csv", like=model, by=""))
    with pytest.raises(InputError, match="Check --by"):
        Table.read("table.csv", by="nation")


def test_blanks_are_one_segment_however_they_are_written():
    rows = Table.read({"x": [1.0, np.nan, None, 2.5], "place": ["a ", "", None, "a"]}, by=["x", "place"])
    assert {name: values.to_pylist() for name, values in rows.review.segments.items()} == {
        "x": ["1", None, None, "2.5"],
        "place": ["a", None, None, "a"],
    }


def test_the_rarest_of_very_many_values_are_pooled_and_no_row_is_lost():
    with pytest.warns(DistCSWarning, match="the rest are pooled"):
        run = generated(300, by=pa.array([str(row % 110) for row in range(300)]))
    segments = run.metrics["by"]["amount"]
    assert (len(segments), segments[-1]["pooled"]) == (MOST_SEGMENTS + 1, 10)
    for name in ("rows", "flagged", "queued"):
        assert sum(one[name] for one in segments) == run.metrics[name]
    assert sum(one["test"]["n"] for one in segments) == run.metrics["splits"]["test"]["n"]


def test_live_rows_are_flagged_in_money_as_a_batch_is(here, tmp_path):
    model = load("run").set_params(cost=None, cost_column="amount", review_cost=0.5)
    rows = pyarrow.csv.read_csv("table.csv").drop_columns("spam")[:100]
    flags = model.score_table(Table.read(rows, like=model))["flag"].to_pylist()
    assert flags != model.set_params(review_cost=1).score_table(Table.read(rows, like=model))["flag"].to_pylist()
    with Live("run", tmp_path, cost_column="amount", review_cost=0.5) as live:
        assert [live.score(row)["flag"] for row in rows.to_pylist()] == flags


def test_a_state_gives_the_segments_of_its_rows(here, tmp_path):
    succeed("predict", "run", "table.csv", "--state", tmp_path / "state", "--reasons", 0, "--out", tmp_path / "taken")
    succeed("predict", "run", "--state", tmp_path / "state", "--reasons", 0, "--out", tmp_path / "read")
    for run in (tmp_path / "taken", tmp_path / "read"):
        rates = [[one["flag_rate"] for one in read_metrics(out)["by"]["country"]] for out in (run, here / "run")]
        assert rates[0] == rates[1]


@pytest.mark.slow
def test_under_a_horizon_the_segments_divide_the_test_moment(here):
    accounts = pyarrow.csv.read_csv("accounts.csv").select(["id", "age"])
    pyarrow.csv.write_csv(accounts.append_column("branch", [np.arange(len(accounts)) % 2]), "branches.csv")
    flags = ("--time", "ts", "--labels", "cases.csv", "--label", "fraud", "--label-time", "confirmed", "--stages", 0)
    flags += ("--horizon", "60d", "--budget", 10, "--by", "branch")
    succeed("fit", "branches.csv", "--edges", "payments.csv", *flags, "--out", "ahead")
    metrics = read_metrics(here / "ahead")
    for name in ("n", "positives", "flagged", "caught"):
        assert sum(one["test"][name] for one in metrics["by"]["branch"]) == metrics["splits"]["test"][name]
    assert sum(one["queued"] for one in metrics["by"]["branch"]) == 10
