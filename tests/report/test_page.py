"""The report's words and plots follow from the scores, whatever the run looked like."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from dist_cs.cases.in_memory import words_for_classes
from dist_cs.read.subsets import NONE, TEST, TRAIN
from dist_cs.report.queue import HELD, QueueRow
from tests.report.support import FETCHES, HOSTILE, generated, queue_data, run_of, tags, words

# At the cost 4 the cut-off is 0.2. Each ten test rows have one catch, one false alarm and one miss.
BY_HAND = (
    logit([*[0.9, 0.22, 0.1, *[0.01] * 7] * 10, 0.8, 0.99]),
    [*[1, 0, 1, *[0] * 7] * 10, -1, 1],
    [*[TEST] * 100, NONE, TRAIN],
)


def test_the_finding_of_a_case_worked_by_hand():
    said = words(run_of(*BY_HAND, text="fraud", cost=(3, 5)).page)
    assert "This model finds fraud rows better than chance Of 100 test rows, 20 turned out to be fraud." in said
    assert "flagged 20 and caught 10, where as many flags at random would catch about 4" in said
    queue, test = said.split("The queue, as the model expects it")[1].split("The test, on rows whose labels are known")
    assert "Review 1 row to catch about 0.8" in queue
    assert "should save 3 false alarms' worth" in queue  # 0.8 * 4 - 0.2
    assert "1 of the 1 should pay" in queue
    assert "10 of 20 fraud test rows were caught" in test
    assert "mistakes cost 50 false alarms' worth, against 80 for doing nothing and 80 for flagging all" in test
    assert "38% lower cost than doing nothing" in test
    assert "costly" not in said


def test_with_the_price_of_a_review_the_page_speaks_in_money():
    said = words(run_of(*BY_HAND, cost=(7.5, 12.5), review_cost=2.5).page)
    assert "mistakes cost 125.00, against 200.00 for doing nothing and 200.00 for flagging all" in said
    assert "should save 7.50" in said
    assert "false alarms" not in said


@pytest.mark.parametrize(
    ("classes", "label", "word"),
    [
        ((0, 1), "is_fraud", "fraud"),
        ((False, True), "isFraud", "Fraud"),
        (("no", "yes"), "issue", "issue"),
        (("ham", "spam"), "is_junk", "spam"),
        ((0, 1), "label", "costly"),
    ],
)
def test_the_costly_class_is_called_by_the_users_own_word(classes, label, word):
    assert words_for_classes(classes, label)[1] == word


def test_flags_that_do_harm_are_called_so():
    assert "100% higher cost than doing nothing" in words(run_of([5, -5], [0, 1], [TEST, TEST], cost=1).page)


def test_the_parts_come_in_order_and_nothing_is_fetched():
    page = generated(2_000, cost=(5, 20), by=["a", "b"] * 1_000).page
    assert re.findall(r"<h2>([^<]+)<", page) == [
        "The queue",
        "How good the flags are",
        "By segment",
        "What each stage added",
        "To repeat this run",
    ]
    assert page.count("<figure") == 4
    assert not re.search(FETCHES, page)


def test_the_page_holds_the_queue_whole_up_to_a_size_that_it_states():
    whole, cut = (run_of(np.linspace(1, 2, count), [-1] * count, [NONE] * count) for count in (HELD, HELD + 1))
    rows = [QueueRow(*row) for row in queue_data(whole.page)["rows"]]
    assert [(row.place, row.id) for row in rows] == list(enumerate(whole.queue["id"].to_pylist(), 1))
    assert len(rows) == len(queue_data(cut.page)["rows"]) >= 5_000
    assert "holds the first" not in words(whole.page)
    assert "holds the first 5,000 of the queue's 5,001 rows" in words(cut.page)


def test_the_page_does_not_grow_with_the_rows_outside_the_queue():
    assert len(generated(40_000, budget=50).page) < 1.3 * len(generated(4_000, budget=50).page)


def test_every_name_stays_text():
    text = "</script><img>&'\""
    page, plain = (generated(200, text=one, cost_column=one, by=[one] * 200).page for one in (text, "amount"))
    assert tags(page) == tags(plain)
    row = QueueRow(*queue_data(page)["rows"][0])
    assert row.id.startswith(text)
    assert row.reasons == [[f"{text} 9 (usual 1)", "2.7 times the odds"], [text, "odds 65% higher"]]
    assert queue_data(page)["labels"]["classes"] == ["other", text]
    assert HOSTILE in words(generated(200, text=HOSTILE).page)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([-800, -3, 0, 0.5, 800]), st.integers(-1, 1), st.sampled_from([NONE, TRAIN, TEST])),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([None, 1e-6, 1, (5, 20), (1e-3, 1e9)]),
    st.sampled_from([{}, {"threshold": 0}, {"threshold": 1}, {"budget": 3}, {"cost_column": "amount"}]),
    st.sampled_from([None, 1e-6, 0.9]),
    st.sampled_from([None, 0.01, 1e6]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_no_run_puts_an_undefined_number_on_the_page(rows, cost, rule, base_rate, review_cost):
    by = [["a", None, "b"][row % 3] for row in range(len(rows))]
    run = run_of(*zip(*rows, strict=True), cost=cost, base_rate=base_rate, review_cost=review_cost, by=by, **rule)
    assert not re.search(r"(?<![a-z])(nan|NaN|inf|None)(?![a-z])", run.page)
