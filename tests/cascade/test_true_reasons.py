"""Reasons against causes that were planted, and their words against the rows themselves."""

import re

import numpy as np
import pandas as pd
import pytest

import dist_cs
from dist_cs import CascadeGNN, Graph

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

CODES = {"large": "total", "inflated": "account.total_vs_usual", "shop": "shop.known_costly", "burst": "account.rows"}


def orders(count=12_000):
    """Each fraud has one cause: a large total, one far above its account's, a rotten shop, or a burst of orders."""
    rng = np.random.default_rng(0)
    account, shop, hours = rng.integers(100, size=count), rng.integers(150, size=count), rng.uniform(0, 2_400, count)
    total, cause = np.geomspace(5, 400, 100)[account] * rng.lognormal(0, 0.25, count), np.full(count, "", object)
    cause[total > 480] = "large"
    inflated = (account < 50) & (rng.random(count) < 0.03)
    total[inflated], cause[inflated] = 6 * total[inflated], "inflated"
    cause[(shop < 24) & (abs(hours - 100 * shop) < 400) & (cause == "")] = "shop"
    for burst in rng.choice(np.flatnonzero((cause == "") & (account < 70)), (40, 7), replace=False):
        account[burst], hours[burst] = account[burst[0]], hours[burst[0]] + np.arange(7) / 20
        total[burst], cause[burst[1:]] = total[burst[0]], "burst"
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h").round("s")
    columns = {"at": at, "account": account, "shop": shop, "total": total.round(2), "fraud": cause != ""}
    return pd.DataFrame(columns).rename_axis("id").reset_index(), cause


ROWS, CAUSE = orders()


@pytest.fixture(scope="module")
def fitted():
    graph = Graph.read(ROWS, link=["account", "shop"], time="at", label="fraud", label_delay="1d")
    model = CascadeGNN(threshold=0.5).fit(graph)
    caught = np.flatnonzero(model.scores_["flag"].to_numpy() & ROWS.fraud)
    return model, graph, model.explain(graph, caught.tolist(), top=1).to_pandas()


def number(pattern, words):
    return float(re.search(pattern, words)[1].replace(",", ""))


def earlier(row, link):
    return ROWS[(ROWS[link] == ROWS[link][row]) & (ROWS["at"] < ROWS["at"][row])]


@pytest.mark.parametrize("cause", CODES)
def test_the_first_reason_names_the_planted_cause(fitted, cause):
    codes = fitted[2].code[CAUSE[fitted[2].id] == cause]
    assert len(codes) >= 50
    assert (codes == CODES[cause]).mean() >= 0.9


def test_an_amount_stands_against_the_usual_one_of_its_own_account(fitted):
    for reason in fitted[2].query("code == 'account.total_vs_usual' and words.str.contains('its usual')").itertuples():
        before = earlier(reason.id, "account").total
        assert reason.words.startswith(f"account {ROWS.account[reason.id]}: total ")
        assert number(r"total ([\d.,]+)", reason.words) == pytest.approx(ROWS.total[reason.id], rel=0.01)
        assert (
            0.99 * np.exp(np.log(before).mean()) <= number(r"usual ([\d.,]*\d)", reason.words) <= 1.01 * before.mean()
        )


def test_a_burst_stands_against_its_accounts_own_pace(fitted):
    pauses = fitted[2].query("name == 'account: time since the last row' and words.str.contains('its usual .* hours')")
    assert len(pauses) >= 20
    for reason in pauses.itertuples():
        times = earlier(reason.id, "account")["at"]
        pace = np.ptp(times) / (len(times) - 1) / pd.Timedelta(hours=1)
        assert number(r"its usual ([\d.]+) hours", reason.words) == pytest.approx(pace, rel=0.05)


def test_known_cases_are_counted_as_they_were_at_the_rows_time(fitted):
    for reason in fitted[2].query("code == 'shop.known_costly'").itertuples():
        before = earlier(reason.id, "shop")
        known = before.fraud[before["at"] + pd.Timedelta(days=1) < ROWS["at"][reason.id]].sum()
        assert reason.words.startswith(f"shop {ROWS.shop[reason.id]}: {known or 'no'} known fraud")


def test_a_rows_reasons_depend_neither_on_later_rows_nor_on_saving(fitted, tmp_path):
    model, _, first = fitted
    model.save(tmp_path / "model")
    loaded, moment = dist_cs.load(tmp_path / "model"), pd.Timestamp("2024-03-20")
    early = first[(ROWS["at"][first.id] < moment).to_numpy()][::7].reset_index(drop=True)
    then = Graph.read(ROWS, like=loaded, as_of=moment)
    pd.testing.assert_frame_equal(loaded.explain(then, early.id.tolist(), top=1).to_pandas(), early)
