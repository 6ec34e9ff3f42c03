"""The report's words and plots follow from the scores, whatever the run looked like."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import Table
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.cutoffs import Cutoff
from dist_cs.decision.decider import Decider
from dist_cs.decision.estimator import Estimator
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from dist_cs.report.page import render
from dist_cs.run.queue import reasoned_queue
from dist_cs.run.results import About, run_metrics
from tests.report.support import HOSTILE, overflow, words

STAGES = [
    {"name": "trees", "kept": True, "valid_auroc": 0.7},
    {"name": "network 1", "kept": True, "valid_auroc": 0.8, "residuals": [[2, 0.1], [4, 1e-3], [6, 0.0]]},
]


class Model(Estimator, SimpleNamespace):
    """Gives one reason, named `text`, for every row."""

    def explain(self, table, ids, top):
        return pa.Table.from_pylist(
            [{"id": one, "kind": "feature", "name": self.text, "effect": 1.0, "words": self.text} for one in ids]
        )


def report(margins, labels, split, *, text="amount", **policy):
    """The page of a run in which every name that a user could choose holds `text`."""
    count = len(margins)
    ids, features = pa.array([f"{text}{row}" for row in range(count)]), pa.table({text: np.arange(count) % 30})
    table = Table(ids=ids, features=features, labels=np.array(labels, np.int8), classes=("other", text))
    decider = Decider(Calibration(), Cutoff(0.5, "a rule"), share=0.1, rows=300)
    undecided = dict.fromkeys(["cost", "threshold", "budget", "cost_column", "base_rate"])
    model = Model(**undecided | policy, decider_=decider, text=text, classes_=table.classes, costly_class_=text)
    model.method, model.preset, model.seed, model.stages_ = "cascade", "default", 0, STAGES
    model.schema_ = table.schema
    scores = model._scores(table, np.array(margins, float), np.array(split, np.int8))
    metrics = run_metrics(About("fit", text, text, text), model, model.leads(table, scores), {"seconds": 1.0}, [text])
    return render(
        json.loads(json.dumps(metrics, allow_nan=False)),
        scores,
        reasoned_queue(model, table, model.leads(table, scores).table(), 200),
    )


def generated(count, **options):
    rng = np.random.default_rng(0)
    margins = rng.normal(-3, 2, count)
    labels = rng.random(count) < 1 / (1 + np.exp(-margins))
    return report(margins, labels, rng.choice([NONE, TRAIN, VALID, TEST], count), **options)


def test_the_finding_of_a_case_worked_by_hand():
    # At the cost 4 the cut-off is 0.2. The ten test rows have one catch, one false alarm and one miss.
    probabilities = np.array([0.9, 0.22, 0.1, *[0.01] * 7, 0.8, 0.99])
    labels, split = [1, 0, 1, *[0] * 7, -1, 1], [*[TEST] * 10, NONE, TRAIN]
    said = words(report(np.log(probabilities / (1 - probabilities)), labels, split, cost=(3, 5)))
    assert "Review 1 row to catch about 0.8" in said
    assert "mistakes cost 5 false alarms' worth, against 8 for flagging all and 8 for flagging none" in said
    assert "38% lower cost than flagging all" in said
    assert "Of the 1 flags, 1 pay at every cost" in said


def test_flags_that_do_harm_are_called_so():
    assert "100% higher cost than flagging none" in words(report([5, -5], [0, 1], [TEST, TEST], cost=1))


def test_the_parts_come_in_order_and_nothing_is_fetched():
    page = generated(2_000, cost=(5, 20))
    assert re.findall(r"<h[23]>(.*?)<", page) == [
        "How good the flags are",
        "Cost of mistakes",
        "Precision and recall",
        "Calibration",
        "The top of the queue",
        "What each stage added",
        "Convergence",
        "Warnings",
        "To repeat this run",
    ]
    assert not re.search(r'src=|href="[^#]|url\(|@import|<script|<link', page)


def test_the_page_does_not_grow_with_the_rows():
    assert len(generated(40_000, cost=(5, 20))) < 1.3 * len(generated(4_000, cost=(5, 20)))


def test_every_name_stays_text():
    page = generated(200, text=HOSTILE, cost_column=HOSTILE)
    assert "<script" not in page
    assert words(page).replace(HOSTILE, "amount") == words(generated(200, cost_column="amount"))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([-800, -3, 0, 0.5, 800]), st.integers(-1, 1), st.sampled_from([NONE, TRAIN, TEST])),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([None, 1e-6, 1, (5, 20), (1e-3, 1e9)]),
    st.sampled_from([{}, {"threshold": 0}, {"threshold": 1}, {"budget": 3}, {"cost_column": "amount"}]),
    st.sampled_from([None, 1e-6, 0.9]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_no_run_puts_an_undefined_number_on_the_page(rows, cost, rule, base_rate):
    page = report(*zip(*rows, strict=True), cost=cost, base_rate=base_rate, **rule)
    assert not re.search(r"(?<![a-z])(nan|inf|None(?!\.))(?![a-z])", page)


@pytest.mark.slow
def test_a_browser_fits_the_page_to_a_phone_and_a_laptop(tmp_path):
    page = generated(2_000, text=HOSTILE + "x" * 200, cost=(5, 20), cost_column=HOSTILE + "x" * 200)
    assert overflow(page, tmp_path) == "0,0,0"
