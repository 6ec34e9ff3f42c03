"""The backtest's page says whether it would have paid, and has the figures of periods.parquet under their names."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dist_cs.data.transactions import card_transactions
from dist_cs.decision.costs import optional_cost
from dist_cs.decision.policy import Policy
from dist_cs.evaluate.backtest_figures import outcome_of, total_of
from dist_cs.report.backtest_verdict import verdict_of, worst_period
from tests.cli.support import read_metrics, succeed
from tests.report.browsers import BROWSERS, opened, too_wide, visit
from tests.report.support import FETCHES, tags, words


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A backtest whose last period is partly within the labels' delay."""
    folder, rows = tmp_path_factory.mktemp("past"), card_transactions(1_500).drop_columns("confirmed")
    pyarrow.csv.write_csv(rows.append_column("shop", [np.arange(len(rows)) % 2]), folder / "tx.csv")
    flags = ("--time", "ts", "--label", "fraud", "--label-delay", "7d", "--horizon", "15d", "--periods", 3)
    flags += ("--drop", "card", "merchant", "--set", "trees=10", "--cost", 80, "--review-cost", 4, "--by", "shop")
    printed = succeed("backtest", folder / "tx.csv", *flags, "--out", folder / "run").stdout
    return folder / "run", printed


def test_a_name_on_the_page_means_the_figure_of_that_name_in_the_file(past):
    page, periods = (past[0] / "report.html").read_text(), pq.read_table(past[0] / "periods.parquet")
    table = re.search("<table>.*?</table>", page, re.DOTALL)[0]
    heading, *rows, _ = (
        list(map(words, re.findall("<t[hd] .*?</t[hd]>", row))) for row in re.findall("<tr>.*?</tr>", table, re.DOTALL)
    )
    assert {"expected catches", "expected labelled", "saving"} <= set(heading)
    for at, title in list(enumerate(heading))[1:]:
        shown = [float(row[at].replace(",", "")) for row in rows]
        assert shown == pytest.approx(periods[title.lower().replace(" ", "_")].to_pylist(), abs=0.051), title
    assert ["labels not all in" in row[0] for row in rows] == [False, False, True]
    assert sum("worst" in row[0] for row in rows[:2]) == 1


def test_the_page_and_the_terminal_give_one_verdict_with_both_baselines(past):
    page, metrics = (past[0] / "report.html").read_text(), read_metrics(past[0])
    total = metrics["total"]
    nothing, everything = 80 * total["positives"], 4 * (total["labelled"] - total["positives"])
    for text in (words(page), " ".join(past[1].split())):
        assert metrics["verdict"]["headline"] in text
        assert f"against {nothing:,.2f} for doing nothing and {everything:,.2f} for flagging all" in text
        assert f"The worst period began on {metrics['worst_period']}" in text
        assert not re.search(r"\bcases?\b", text.split("To repeat")[0])
    assert all(metrics["periods"][0]["start"][:10] in chart for chart in re.findall("<svg.*?</svg>", page, re.DOTALL))
    assert sum(one["test"]["caught"] for one in metrics["by"]["shop"]) == total["caught"]
    assert "script" not in tags(page)
    assert not re.search(FETCHES, page)


def period(start, caught, missed, false_alarms, cost, unlabelled=0):
    """A period of 1,000 labelled rows, whose flagged ones score highest."""
    counts = [caught, false_alarms, missed, 1_000 - caught - missed - false_alarms, unlabelled]
    labels, flags = np.repeat([1, 0, 1, 0, -1], counts), np.repeat([True, True, False, False, False], counts)
    scores = {"probability": 0.1 + 0.5 * flags, "flag": flags, "label": pa.array(labels, mask=labels < 0)}
    scores = pa.table(scores | {"split": ["test"] * len(labels)})
    return {"start": start, **outcome_of(scores, Policy(cost=optional_cost(cost)))}


def verdict(*periods):
    facts = {"label_word": "fraud", "horizon": "1 day", "review_cost": None, "worst_period": worst_period(periods)}
    return verdict_of(facts | {"periods": periods, "total": total_of(periods)})


@pytest.mark.parametrize(
    ("counts", "cost", "headline"),
    [
        ((20, 20, 30), 5, "This would have paid"),
        ((20, 20, 30), 1, "This would not have paid: doing nothing cost no more"),
        ((20, 20, 30), 100, "This would not have paid: flagging all cost no more"),
        ((20, 20, 30), None, "These models found fraud rows better than chance"),
        ((4, 36, 96), 30, "These models were no better than chance"),
        ((0, 0, 9), 5, "No period has labels of both classes, so nothing was tested"),
    ],
)
def test_the_headline_follows_the_cheapest_rule(counts, cost, headline):
    assert verdict(period("a", *counts, cost))["headline"] == headline


def test_with_no_cost_it_says_at_which_costs_the_flags_would_have_paid():
    grounds = verdict(period("a", 20, 20, 30, None))["grounds"]
    assert "more than 1.5 false alarms" in grounds
    assert "less than 46.5" in grounds
    for cost, paid in ((1.4, False), (1.6, True), (46, True), (47, False)):
        assert (verdict(period("a", 20, 20, 30, cost))["headline"] == "This would have paid") == paid


@pytest.mark.parametrize("cost", [None, 5])
def test_neither_a_quiet_period_nor_one_that_lacks_its_labels_is_the_worst(cost):
    quiet, poor, open_ = period("a", 4, 0, 1, cost), period("b", 20, 20, 9, cost), period("c", 0, 3, 9, cost, 3_000)
    assert worst_period([quiet, poor, open_]) == "b"


@pytest.mark.slow
@pytest.mark.parametrize("name", BROWSERS)
def test_a_browser_fits_the_page_to_a_phone_and_a_laptop(past, name, tmp_path):
    with opened(name, tmp_path) as browser:
        for width in (320, 390, 1280):
            visit(browser, past[0] / "report.html", width)
            assert too_wide(browser) == 0
