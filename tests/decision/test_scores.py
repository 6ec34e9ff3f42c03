from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from dist_cs.data.table import Table
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.costs import Cost
from dist_cs.decision.cutoffs import Cutoff
from dist_cs.decision.decider import Decider
from dist_cs.decision.policy import Policy
from dist_cs.decision.scores import known_rows, ranks
from dist_cs.errors import InputError, RunError
from dist_cs.metrics import calibration_error
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from dist_cs.store.records import from_state, to_state
from tests.decision.strategies import quick, scored

LABELS = np.array([1, 0, 1, -1, -1], np.int8)
SPLIT = np.array([TRAIN, VALID, TEST, NONE, TRAIN], np.int8)
MARGINS = np.array([50.0, -1, 60, 70, 0])  # the three largest saturate
LOG_ODDS = Decider(Calibration(), Cutoff(0.5, "even odds"))
costs = st.floats(0.01, 1000)


def decide(margins, amounts=None, labels=None, split=None, decider=LOG_ODDS, **policy):
    table = Table(
        ids=pa.array(np.arange(len(margins))),
        features=pa.table({"amount": np.ones(len(margins)) if amounts is None else amounts}),
        labels=np.full(len(margins), -1, np.int8) if labels is None else labels,
    )
    return decider.decide(table, np.asarray(margins, float), split, Policy(**policy))


def flagged(scores):
    return scores.filter(pc.and_not(scores["flag"], scores["known"])).sort_by("rank")


@quick
@given(scored())
def test_ranks_follow_the_margins_and_then_the_input_order(case):
    margins, _ = case
    order = sorted(range(len(margins)), key=lambda row: -margins[row])
    assert list(ranks(margins)[order]) == list(range(1, len(margins) + 1))


def test_a_worked_table():
    scores = decide(MARGINS, labels=LABELS, split=SPLIT)
    assert scores.to_pydict() == {
        "id": [0, 1, 2, 3, 4],
        "rank": [3, 5, 2, 1, 4],
        "probability": [1, expit(-1), 1, 1, 0.5],
        "flag": [True, False, True, True, False],
        "known": [True, True, False, False, False],
        "label": [1, 0, 1, None, None],
        "split": ["train", "valid", "test", None, None],
    }
    assert flagged(scores)["id"].to_pylist() == [3, 2]


def test_without_a_split_every_label_is_known():
    assert list(known_rows(LABELS, None)) == [True, True, True, False, False]


def test_a_score_that_is_not_finite_is_never_written():
    with pytest.raises(RunError, match="not finite"):
        decide(MARGINS * np.nan)


@pytest.mark.parametrize("base_rate", [None, 0.01])
def test_a_published_rule_flags_by_margin_and_survives_saving(base_rate):
    decider = Decider.fit(MARGINS / 50, [1, 0, 1, 0, 0]).with_rule(0.0, "the sign")
    loaded = from_state(Decider, to_state(decider))
    assert loaded == decider
    assert decide(MARGINS, decider=loaded, cost=Cost(9, 9), base_rate=base_rate)["flag"].to_pylist() == list(
        MARGINS > 0
    )


@quick
@given(scored(), st.integers(1, 40))
def test_a_budget_flags_the_best_rows_that_are_not_known(case, budget):
    margins, known = case
    scores = decide(margins, labels=(known - 1).astype(np.int8), budget=budget)
    best = sorted(np.flatnonzero(known == 0), key=lambda row: -margins[row])[:budget]
    assert flagged(scores)["id"].to_pylist() == best
    assert sum(scores["flag"].to_pylist()) == len(best)


@quick
@given(scored(), costs)
def test_equal_costs_in_a_column_are_the_common_cost(case, cost):
    common = decide(case[0], cost=Cost(cost, cost))
    assert decide(case[0], np.full(len(case[0]), cost), cost_column="amount").select(common.column_names) == common


def test_own_costs_rank_by_expected_saving_and_the_common_cost_fills_their_blanks():
    margins, amounts = logit([0.9, 0.1, 0.5, 0.9, 0.25]), [1, 99, 0.5, 0, None]
    scores = decide(margins, amounts, cost_column="amount", cost=Cost(2, 8))
    assert scores["cost"].to_pylist() == [1, 99, 0.5, 0, 5]
    assert scores["expected_saving"].to_pylist() == pytest.approx([0.8, 9, -0.25, -0.1, 0.5])
    assert flagged(scores)["id"].to_pylist() == [1, 0, 4]
    assert scores["flag_holds"].to_pylist() == [True, True, True, True, False]
    assert flagged(decide(margins, amounts, cost_column="amount", cost=Cost(5, 5), budget=1))["id"][0].as_py() == 1


@quick
@given(scored(), costs, costs)
def test_a_flag_holds_when_both_ends_of_the_interval_agree(case, low, width):
    at_low, at_high = (decide(case[0], cost=Cost(end, end))["flag"].to_numpy() for end in (low, low + width))
    assert decide(case[0], cost=Cost(low, low + width))["flag_holds"].to_pylist() == list(at_low == at_high)


def test_the_base_rate_calibrates_a_rich_sample_to_its_population():
    rng = np.random.default_rng(0)

    def draw(share, rows):
        labels = rng.random(rows) < share
        return rng.standard_normal(rows) + 2 * labels, labels

    decider = Decider.fit(*draw(0.4, 5_000))
    margins, labels = draw(0.02, 50_000)
    plain, corrected = (decide(margins, decider=decider, base_rate=rate) for rate in (None, 0.02))
    assert calibration_error(plain["probability"], labels) > 0.1
    assert calibration_error(corrected["probability"], labels) < 0.003
    assert corrected.select(["rank", "flag"]) == plain.select(["rank", "flag"])  # with no cost, the cut-off moves along
    same = decide(margins, decider=replace(decider, share=0.02), base_rate=0.02)
    assert same["probability"].to_numpy() == pytest.approx(plain["probability"].to_numpy())


@pytest.mark.parametrize(
    ("amounts", "policy", "cause"),
    [
        (None, {"budget": 0}, "budget 0"),
        (None, {"budget": 2.5}, "whole number"),
        (None, {"budget": 1, "threshold": 0.5}, "only one"),
        (None, {"threshold": float("nan")}, "not a probability"),
        (None, {"base_rate": 2}, "give 0.02"),
        (None, {"cost_column": "amuont"}, 'Did you mean "amount"'),
        ([1, -3], {"cost_column": "amount"}, "-3 at id 1"),
        ([1, None], {"cost_column": "amount"}, "blank in 1 of 2 rows, first at id 1"),
        (["$1", "$2"], {"cost_column": "amount"}, "holds text"),
    ],
)
def test_a_policy_that_makes_no_sense_is_refused(amounts, policy, cause):
    with pytest.raises(InputError, match=cause):
        decide([0, 1], amounts, **policy)


def test_dates_are_no_costs():
    with pytest.raises(InputError, match="holds dates"):
        Policy(cost_column="day").row_costs(Table.read({"day": ["2024-01-31"]}))
