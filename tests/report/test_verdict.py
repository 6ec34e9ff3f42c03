"""The verdict tells a model from luck."""

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import mannwhitneyu

from dist_cs.cli.summary import run_summary
from dist_cs.decision.bootstrap import figures
from dist_cs.metrics import auroc
from dist_cs.read.subsets import NONE, TEST
from dist_cs.report.verdict import deviations, finding_of
from tests.report.support import generated, run_of, words


def finding(scores, labels, flags):
    counts = {"n": len(labels), "positives": labels.sum(), "flagged": flags.sum(), "caught": (flags & labels).sum()}
    return finding_of(counts | figures(scores, flags, labels, None))


def test_a_model_of_shuffled_labels_is_called_no_better_than_chance_and_claims_no_saving():
    run = generated(4_000, shuffled=True, cost=12)
    assert run.metrics["verdict"]["finding"] == "no better than chance"
    assert "This model is no better than chance</h1>" in run.page
    assert run_summary(run.metrics, "out")[0] == "This model is no better than chance."
    assert "lower cost" not in words(run.page)
    assert "should save" not in words(run.page)


@pytest.mark.parametrize(("rows", "positives"), [(40, 4), (300, 14), (3_000, 300)])
def test_luck_passes_about_once_in_a_hundred(rows, positives):
    rng, labels = np.random.default_rng(0), np.arange(rows) < positives
    found = [finding(scores, labels, scores > 0.9) for scores in rng.random((400, rows))]
    assert found.count("better than chance") <= 8


def test_the_test_of_a_ranking_is_that_of_mann_and_whitney():
    scores, labels = np.random.default_rng(0).random(200), np.arange(200) < 30
    theirs = mannwhitneyu(scores[labels], scores[~labels], alternative="greater", use_continuity=False).pvalue
    assert ndtr(-deviations(auroc(scores, labels), 200, 30)) == pytest.approx(theirs)


def test_a_model_that_finds_one_kind_of_case_well_is_better_than_chance():
    scores, labels = np.linspace(0, 1, 5_000), np.arange(5_000) % 100 == 0
    scores[[0, 100, 200, 300]] = 2
    assert auroc(scores, labels) < 0.6
    assert finding(scores, labels, scores > 1) == "better than chance"


def test_a_test_that_is_too_small_condemns_no_model():
    verdict = run_of([2, 1, 0, -1], [0, 1, 0, 0], [TEST] * 4).metrics["verdict"]
    assert verdict["headline"] == "This model may be no better than chance"
    assert any("only 1 amount row" in caveat for caveat in verdict["caveats"])


@pytest.mark.parametrize(("score", "found"), [(0.52, "no better than chance"), (0.9, "not tested")])
def test_with_no_test_rows_the_fits_own_rows_can_still_condemn_a_model(score, found):
    stages = [{"name": "trees", "kept": True, "valid_auroc": score}]
    assert run_of([1, 2], [-1, -1], [NONE] * 2, stages=stages).metrics["verdict"]["finding"] == found


def test_whatever_undermines_the_headline_stands_before_the_first_figures():
    rng = np.random.default_rng(0)
    labels, blind = rng.random(4_000) < 0.1, np.arange(4_000) < 1_000
    margins = rng.normal(size=4_000) + 3 * labels * ~blind
    run = run_of(margins, labels, [TEST] * 4_000, text="fraud", by=np.where(blind, "fr", "de"), threshold=0.1, cost=1)
    head = words(run.page).split("The queue, as the model expects it")[0]
    assert "better than chance, but its flags do not pay" in head
    assert "doing nothing costs no more than these flags" in head
    assert 'Where "fraud" is "fr", the model is no better than chance.' in head
    assert '"de"' not in head
    assert "This queue is a rehearsal" in head
    assert head.endswith(" fraud ")  # the run's warning
