"""The kept state: any order of equal times and any division into calls give the same bits."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs.features import replay as replaying
from dist_cs.features.aggregates import AGGREGATES, describe
from dist_cs.features.declarations import NEVER, OWN, ROWS, Feature, History
from dist_cs.features.kernel.arithmetic import fading
from dist_cs.features.links import link_features, named
from dist_cs.features.plan import ALWAYS, SCORED, VERDICTS, Events, HistoryPlan
from dist_cs.features.replay import replay
from dist_cs.features.state import State
from dist_cs.read.timeline import Verdicts
from dist_cs.store.records import from_state, to_state

KINDS = {"payer": "account", "payee": "account", "shop": "shop"}
HISTORY = History(named(list(link_features(KINDS, [20, 4, 0.5], {"amount": 20}, True)), "ts"), {ROWS: KINDS})
PLAN = HistoryPlan(HISTORY)
seeded = settings(max_examples=20, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)


def payments(rng, count=150):
    """In order of time, with many ties, blank links, gaps, and verdicts of which some overturn others."""
    times = np.sort(rng.integers(40, size=count)).astype(float)
    amounts = pa.array(rng.lognormal(3, 4, count), mask=rng.random(count) < 0.1)
    rows = Events(times, {name: rng.integers(-1, 4, count) for name in KINDS}, pa.table({"amount": amounts}))
    judged, delays = np.unique(rng.integers([[count], [9]], size=(2, count)), axis=1)
    return rows, Verdicts.of(judged, times[judged] + delays, rng.integers(2, size=len(judged)))


def as_matrix(columns):
    return np.array(list(columns.values()))


@seeded
@given(seeds)
def test_neither_the_order_of_the_rows_nor_the_numbers_of_their_keys_change_a_bit(seed):
    rng = np.random.default_rng(seed)
    rows, verdicts = payments(rng)
    order, numbers = rng.permutation(len(rows.times)), np.append(1000 * rng.permutation(4), -1)
    links = {name: numbers[keys[order]] for name, keys in rows.links.items()}
    shuffled = replay(PLAN, Events(rows.times[order], links, rows.columns.take(order)), verdicts.reordered(order))
    np.testing.assert_array_equal(as_matrix(shuffled), as_matrix(replay(PLAN, rows, verdicts))[:, order])


@seeded
@given(seeds)
def test_calls_snapshots_trials_and_verdicts_that_are_taken_back_leave_no_trace(seed):
    rng = np.random.default_rng(seed)
    rows, verdicts = payments(rng)
    records, due = PLAN.records(SCORED, rows), PLAN.records(VERDICTS, rows.verdicts(verdicts))
    state, found, sent = State(PLAN), [], np.zeros(len(due), bool)
    for some in np.split(records, np.unique(rng.integers(1, len(records), 30))):
        now = ~sent & ((due[:, 0] < some[-1, 0]) | (rng.random(len(due)) < 0.1))
        state.update(rng.permutation(due[now]))
        sent |= now
        mistaken = due[due[:, 0] >= state.present][:3]
        state.update(mistaken)
        assert not len(state.retract(mistaken))
        with state.trial(np.inf):
            tried = state.query(records[sum(part.shape[1] for part in found) :])
        found.append(state.query(some))
        np.testing.assert_array_equal(tried[:, : len(some)], found[-1])
        state = State.restored(PLAN, state.snapshot()) if rng.random() < 0.3 else state
    np.testing.assert_array_equal(np.hstack(found), as_matrix(replay(PLAN, rows, verdicts)))


@seeded
@given(seeds)
def test_late_rows_and_verdicts_count_for_later_rows_at_their_true_times(seed):
    """How a late row's counterparts stood is no longer known, so the features about those are left out."""
    plan = HistoryPlan(
        HISTORY.among([key for key, one in HISTORY.features.items() if not AGGREGATES[one.aggregate].of_link])
    )
    rng = np.random.default_rng(seed)
    rows, verdicts = payments(rng)
    records, state = plan.records(SCORED, rows), State(plan)
    early = rows.times < 30
    state.query(rng.permutation(records[early]), answer=False)
    state.update(plan.records(VERDICTS, rows.verdicts(verdicts)))
    expected = as_matrix(replay(plan, rows, verdicts))[:, ~early]
    np.testing.assert_allclose(state.query(records[~early]), expected, rtol=1e-5, atol=1e-12)


def test_a_feature_is_the_same_whichever_others_are_computed():
    rows, verdicts = payments(np.random.default_rng(0))
    together = replay(PLAN, rows, verdicts)
    for key in list(HISTORY.features)[::7]:
        np.testing.assert_array_equal(
            replay(HistoryPlan(HISTORY.among([key])), rows, verdicts)[key], together[key], key
        )
    assert replay(HistoryPlan(HISTORY.among([])), rows, verdicts) == {}


def test_fading_is_the_exponential():
    for scales in np.append(np.geomspace(1e-12, 699, 300), 0):
        assert fading(scales, 700.0) == pytest.approx(np.exp(-scales), rel=2e-13, abs=0)
    assert fading(0.0, 700.0) == 1
    assert fading(40.0, 40.0) == fading(np.inf, 700.0) == 0


@pytest.mark.parametrize("seed", range(3))
def test_other_tables_are_reached_through_parents_from_their_time_on(seed, monkeypatch):
    """Payments have accounts, which have owners, who have no time. Logins name an account."""
    monkeypatch.setattr(replaying, "_EVENTS", 16)
    rng = np.random.default_rng(seed)
    at, account = rng.integers(30, size=(2, 100)), rng.integers(-1, 9, (2, 100))
    opened, owner, age = rng.integers(15, size=8), rng.integers(3, size=8), rng.normal(size=3)
    speed, device = np.where(rng.random(100) < 0.2, np.nan, rng.normal(size=100)), rng.choice(["Phone", "pc"], 100)
    tables = {
        "accounts": Events(opened * 1.0, {OWN: np.arange(8), "owner": owner}, pa.table({})),
        "owners": Events(np.full(3, ALWAYS), {OWN: np.arange(3)}, pa.table({"age": age})),
        "logins": Events(at[1] * 1.0, {"account": account[1]}, pa.table({"speed": speed, "device": device})),
    }
    links = {ROWS: {"payer": "accounts"}, "accounts": {"owner": "owners"}, "logins": {"account": "accounts"}}
    base = Feature("rows", (("payer", "owner"),), (("account", "owner"),), "logins")
    features = {
        name: replace(base, aggregate=name, column="speed") for name in ("total", "mean", "least", "most", "last")
    }
    features |= {
        "rows": replace(base, scale=5),
        "since": replace(base, aggregate="time_since_last"),
        "phone": replace(base, aggregate="mean", column="device", category="phone"),
        "age": Feature("parent", base.keys, ((OWN,),), "owners", "age"),
    }
    rows = Events(at[0] * 1.0, {"payer": account[0]}, pa.table({}))
    found = replay(HistoryPlan(History(features, links)), rows, None, tables)

    known = (account >= 0) & (account < 8) & (opened[account % 8] <= at)
    owners = np.where(known, owner[account % 8], -1)
    for row, (time, own) in enumerate(zip(at[0], owners[0], strict=True)):
        seen = (owners[1] == own) & (own >= 0) & (at[1] < time)
        timed = sorted(zip(at[1][seen & ~np.isnan(speed)], speed[seen & ~np.isnan(speed)], strict=True))
        values = [value for _, value in timed] or [np.nan]
        expected = {
            "total": np.nansum(values),
            "mean": np.mean(values),
            "least": min(values),
            "most": max(values),
            "last": values[-1],
            "rows": np.exp((at[1][seen] - time) / 5).sum(),
            "since": time - at[1][seen].max() if seen.any() else NEVER,
            "phone": np.mean(device[seen] == "Phone") if seen.any() else np.nan,
            "age": age[own] if own >= 0 else np.nan,
        }
        assert {name: found[name][row] for name in expected} == pytest.approx(expected, 1e-5, 1e-6, nan_ok=True)


def test_a_declaration_gives_the_name_the_code_and_the_words():
    recent = describe(replace(Feature.of_link("rows", "card"), scale=100_000))
    assert (recent.name, recent.code, recent.words(2.345)) == ("card: rows in about the last day", "card.rows", "2.35")
    amount = replace(Feature.of_link("against_usual", "Card No."), column="amount", typical=20)
    about, usual = describe(amount), describe(replace(amount, aggregate="usual"))
    assert (about.code, about.links, about.columns) == ("card_no.amount_vs_usual", ("Card No.",), ("amount",))
    assert (usual.family, usual.words(np.log1p(158 / 20))) == (about.code, "158")
    since = describe(Feature.of_link("time_since_costly", "terminal"))
    assert (since.family, since.words(3 * 86_400), since.words(NEVER)) == ("terminal.known_costly", "3 days", "never")
    assert len({describe(one, "ts").name for one in HISTORY.features.values()}) == len(HISTORY.features)
    assert from_state(History, to_state(HISTORY)) == HISTORY
