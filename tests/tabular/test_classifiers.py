from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dist_cs import CDDL, CIHL, CISLDM, CISVM, CSHL, NSGLP, HypergraphClassifier, InputError, load
from dist_cs.data.table import Table
from dist_cs.errors import DistCSWarning
from dist_cs.evaluate.study.protocol import thirds
from dist_cs.metrics import auroc
from dist_cs.read.subsets import TEST
from tests.tabular.support import blobs, table_of

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

QUICK = {
    "cihl": partial(CIHL, trees=20),
    "cihl-paper": partial(CIHL, preset="paper", lam=1, mu=(0.1, 10)),
    "cshl": partial(CSHL, lam=1, mu=(0.1, 10)),
    "hypergraph": partial(HypergraphClassifier, lam=1, mu=(0.1, 10)),
    "cisvm": partial(CISVM, lam=(1, 10), width=1),
    "cisldm": partial(CISLDM, C=10, lam=0.03),
    "nsglp": NSGLP,
    "cddl": CDDL,
}
every_method = pytest.mark.parametrize("method", QUICK)
NOT_COPIES = {"check_sample_weight_equivalence_on_dense_data": "a weighted row is held out whole, and copies are not"}


@every_method
def test_scikit_learn_accepts_it(method):
    cut_off = "predict follows the cost or the method's own rule, not the larger of the two probabilities"
    results = check_estimator(
        QUICK[method](cost=(1, 2)),
        expected_failed_checks={"check_classifiers_train": cut_off, **NOT_COPIES},
        on_skip=None,
    )
    assert sum(result["status"] == "passed" for result in results) > 40


def test_at_equal_costs_the_default_passes_every_check_but_that_weights_are_copies():
    results = check_estimator(CIHL(cost=1, trees=20), expected_failed_checks=NOT_COPIES, on_skip=None)
    assert {one["check_name"] for one in results if one["status"] not in ("passed", "skipped")} == set(NOT_COPIES)


def test_a_zero_width_interval_equals_a_fixed_cost():
    x, y = blobs()
    interval = CIHL(cost=(7, 7), preset="paper").fit(x, y).margins(x)
    for fixed in (CSHL(cost=7), CSHL(cost=(7, 9), at="min"), CSHL(cost=(4, 10)), CSHL(cost=(2, 7), at="max")):
        np.testing.assert_array_equal(fixed.fit(x, y).margins(x), interval)
    np.testing.assert_array_equal(CSHL(cost=1).fit(x, y).margins(x), HypergraphClassifier().fit(x, y).margins(x))


@every_method
def test_a_zero_width_interval_equals_a_number(method):
    table = table_of(*blobs())
    assert QUICK[method](cost=(7, 7)).fit(table).scores_.equals(QUICK[method](cost=7).fit(table).scores_)


def test_the_default_flags_above_the_cut_off_of_any_cost_with_no_refit():
    x, y = blobs()
    model = CIHL(cost=(5, 20), trees=20).fit(x, y)
    for cost, middle in (((5, 20), 12.5), (0.5, 0.5)):
        np.testing.assert_array_equal(
            model.set_params(cost=cost).predict(x), model.predict_proba(x)[:, 1] > 1 / (1 + middle)
        )


def test_a_method_that_trained_on_a_cost_refuses_another():
    x, y = blobs()
    with pytest.raises(InputError, match="trained on the cost 5:20"):
        CIHL(cost=(5, 20), preset="paper").fit(x, y).set_params(cost=3).predict(x)


@every_method
def test_test_labels_do_not_reach_the_fit(method):
    x, y = blobs()
    split = thirds(y, 0, 0)
    margins = [
        QUICK[method](cost=5).fit(table_of(x, labels, split)).margins_
        for labels in (y, np.where(split == TEST, 1 - y, y).astype(np.int8))
    ]
    np.testing.assert_array_equal(*margins)


@every_method
def test_a_loaded_model_repeats_the_scores_of_the_fit(method, tmp_path):
    table = table_of(*blobs())
    model = QUICK[method](cost=(5, 20)).fit(table)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score_table(table).equals(model.scores_)


def odd_tables():
    x, y = blobs(90, gap=2)
    x *= [1, -1, 1, -1]  # a shift along the diagonal would be lost on methods that scale rows to unit length
    frame = pd.DataFrame(x, columns=list("abcd"))
    wide = blobs(45, 200, gap=1)
    return {
        "constant columns": (frame.assign(one=1.0, blank=np.nan, word="same"), y),
        "repeated rows": (pd.concat([frame] * 6), np.tile(y, 6)),
        "gaps": (frame.mask(np.random.default_rng(0).random(x.shape) < 0.15), y),
        "categories": (frame.assign(a=np.where(x[:, 0] > 1, "high", "low"), b=pd.cut(frame["b"], 3).astype(str)), y),
        "collinear columns": (frame.assign(e=frame["a"], f=frame["a"] + frame["b"]), y),
        "huge values": (frame * 1e200, y),
        "tiny values": (frame * 1e-318, y),
        "the whole range": (frame.assign(p=np.exp(-np.linspace(690, 750, 90)), q=[-1.7e308, 1.7e308, 1.7e308] * 30), y),
        "more columns than rows": wide,
    }


@every_method
@pytest.mark.parametrize("kind", odd_tables())
def test_odd_tables_are_learnt(method, kind):
    x, y = odd_tables()[kind]
    probability = QUICK[method](cost=2).fit(x, y).predict_proba(x)
    assert np.isfinite(probability).all()
    assert auroc(probability[:, 1], y) > 0.8


@every_method
@pytest.mark.parametrize("x", [[[0], [1], [2], [3]], [[0], [0], [1], [1]], [[0], [1], [0], [1]]], ids=str)
def test_the_smallest_tables_give_probabilities(method, x):
    probability = QUICK[method](cost=2).fit(x, [0, 0, 1, 1]).predict_proba([*x, [9]])
    assert ((probability >= 0) & (probability <= 1)).all()


@pytest.mark.parametrize("name", ["labor.arff", "colic.arff", "CM1-uncleaned.arff"])
def test_published_files_are_learnt(shared_data, name):
    path = shared_data / "tables" / "as-published" / name
    label, positive = {"la": ("class", "bad"), "co": ("surgical_lesion", "no"), "CM": ("Defective", "Y")}[name[:2]]
    table = Table.read(path, label=label, positive=positive)
    model = CIHL(cost=(5, 20), trees=50).fit(table)
    assert min(stage["valid_auroc"] for stage in model.stages_) > 0.6


def test_frames_and_text_labels_work_in_a_pipeline_and_columns_match_by_name():
    x, y = blobs(gap=2)
    frame, words = pd.DataFrame(x, columns=list("abcd")), np.where(y, "bad", "good")
    model = CIHL(cost=2, positive="bad", trees=20)
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {"cihl__K": [3, 8]}, cv=2).fit(frame, words)
    assert search.best_score_ > 0.85
    model.fit(frame, words)
    assert auroc(model.predict_proba(frame)[:, 0], y) > 0.95
    np.testing.assert_array_equal(model.predict(frame[list("dcba")]), model.predict(frame))


@pytest.mark.parametrize("ensemble", [partial(VotingClassifier, voting="soft"), partial(StackingClassifier, cv=2)])
def test_an_ensemble_that_recodes_the_classes_does_not_swap_the_costly_one_in_silence(ensemble):
    x, y = blobs(gap=2)
    words = np.where(y, "fraud", "ok")
    with pytest.warns(DistCSWarning, match="positive=0"):
        ensemble([("cihl", CIHL(cost=9, trees=5))]).fit(x, words)
    with pytest.raises(InputError, match="recoded as 0 and 1"):
        ensemble([("cihl", CIHL(cost=9, trees=5, positive="fraud"))]).fit(x, words)
    (member,) = ensemble([("cihl", CIHL(cost=9, trees=5, positive=0))]).fit(x, words).estimators_
    assert member.costly_class_ == 0
    assert not any("positive=" in message for message in member.warnings_)


def test_a_column_that_gives_the_label_away_and_drifted_rows_are_warned_of():
    x, y = blobs(300)
    with pytest.warns(DistCSWarning, match="gives away"):
        CIHL(cost=2, trees=5).fit(np.column_stack([x, y]), y)
    model = CIHL(cost=2, trees=5).fit(x, y)
    with pytest.warns(DistCSWarning, match="x0"):
        model.predict(x + 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: replace(table, labels=np.zeros(90, np.int8)), "0 of class"),
        (lambda table: replace(table, labels=(np.arange(90) < 2).astype(np.int8)), "Too few"),
        (lambda table: table_of(np.ones((90, 2)), table.labels), "No feature differs"),
    ],
)
def test_a_table_that_cannot_be_learnt_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        CIHL(cost=2).fit(change(table_of(*blobs())))


@pytest.mark.parametrize(
    "setting",
    [{"K": 0}, {"K": 90}, {"lam": ()}, {"mu": -1}, {"alpha": 0}, {"preset": "x"}, {"trees": 1.5}, {"seed": None}],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))}="):
        CIHL(cost=2, **setting).fit(*blobs())
