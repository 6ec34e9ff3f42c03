import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from dist_cs import CDDL, CIHL, CISLDM, CISVM, CSHL, NSGLP, HypergraphClassifier
from dist_cs.decision.costs import Cost
from dist_cs.evaluate.study import baselines
from dist_cs.evaluate.study import protocol as study
from dist_cs.evaluate.study.entrants import FAMILIES, NAMES, chosen_names
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.evaluate.study.protocol import Protocol, run_study, thirds
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from dist_cs.report.study_plots import cost_ratios
from dist_cs.store.location import Location
from tests.tabular.support import blobs, rows_of, table_of

COSTS = (Cost(1, 3), Cost(5, 20))
TABLES = {"near": table_of(*blobs(gap=0.7)), "far": table_of(*blobs(60, seed=1))}
SMALL = Protocol(("cihl-paper", "cshl-min", "nsglp", "logistic"), COSTS, 2)


def run(folder, protocol=SMALL, tables=TABLES):
    return run_study(tables, protocol, Location.of(folder), workers=1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 40), st.integers(3, 40), st.integers(0, 5), st.integers(0, 99))
def test_thirds_share_out_each_class(other, costly, unlabelled, repeat):
    labels = np.repeat([0, 1, -1], [other, costly, unlabelled]).astype(np.int8)
    split = thirds(labels, 0, repeat)
    np.testing.assert_array_equal(split == NONE, labels < 0)
    for label in (0, 1):
        assert np.ptp([np.count_nonzero(split[labels == label] == part) for part in (TRAIN, VALID, TEST)]) <= 1


def test_the_study_counts_the_errors_that_the_classifiers_make(tmp_path):
    classifiers = {
        "cihl": CIHL(),
        "cihl-mu0": CIHL(mu=0),
        "cihl-paper": CIHL(preset="paper"),
        **{f"cshl-{at}": CSHL(at=at) for at in ("min", "mean", "max")},
        **{kind.method: kind() for kind in (HypergraphClassifier, CISLDM, CISVM, NSGLP, CDDL)},
    }
    x, y = blobs(120, gap=0.7)
    x, y = np.vstack([x, x[:30]]), np.concatenate([y, y[:30]])
    outcomes, _ = run(tmp_path, Protocol(NAMES, COSTS, 1, seed=3), {"one": table_of(x, y)})
    split = thirds(y, 3, 0)
    for name, model in classifiers.items():
        for cost, counted in zip(COSTS, outcomes.errors[NAMES.index(name), 0, 0], strict=True):
            flags = model.set_params(cost=cost, seed=3).fit(table_of(x, y, split)).scores_["flag"].to_numpy()
            wrong = (split == TEST) & (flags != y)
            assert counted.tolist() == [(wrong & (y == 1)).sum(), (wrong & (y == 0)).sum()], name


def test_the_tuned_threshold_equals_a_search_for_each_cost():
    rows, test = rows_of(*blobs(150, gap=0.7)), blobs(200, seed=1)[0]
    model, costs = baselines.chosen_logistic(rows), [Cost(1.1, 2.37), Cost(5, 20.77)]  # at which no two cut-offs tie
    x, y = baselines.unmerged(rows.x, rows.known)
    order = np.random.default_rng(0).permutation(len(y))
    for cost, flags in zip(costs, baselines.tuned_threshold(model, rows, test, costs, 0), strict=True):
        saving = make_scorer(lambda y, flag, miss: -miss * (y > flag).sum() - (y < flag).sum(), miss=cost.mean)
        direct = TunedThresholdClassifierCV(model, scoring=saving).fit(x[order], y[order])
        np.testing.assert_array_equal(flags, direct.predict(test))


def test_a_resumed_study_equals_an_unbroken_one(tmp_path, monkeypatch):
    unbroken, _ = run(tmp_path / "unbroken")
    calls, real = [], study._run

    def interrupted_once(shared, job):
        calls.append(job)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return real(shared, job)

    monkeypatch.setattr(study, "_run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken")
    resumed, facts = run(tmp_path / "broken")
    assert resumed.cells().equals(unbroken.cells())
    assert facts["reused"] == sum(len(job.names) for job in calls[:4])
    assert len(calls) == len(set(calls)) + 1


def test_a_study_grows_by_methods_repeats_and_tables(tmp_path):
    run(tmp_path / "grown", Protocol(("cshl-min",), COSTS, 1), {"renamed": TABLES["far"]})
    grown, facts = run(tmp_path / "grown")
    assert facts["reused"] == 1
    assert grown.cells().equals(run(tmp_path / "whole")[0].cells())


def test_nothing_is_reused_for_other_rows_labels_costs_or_seeds(tmp_path):
    x, y = blobs()
    same = Protocol(("nsglp",), COSTS, 1)
    for protocol, table in (
        (same, table_of(x, y)),
        (same, table_of(x + np.eye(90, 4), y)),
        (same, table_of(x, y[::-1])),
        (same, table_of(x, y, thirds(y, 5, 5))),
        (Protocol(("nsglp",), COSTS[::-1], 1), table_of(x, y)),
        (Protocol(("nsglp",), COSTS, 1, seed=1), table_of(x, y)),
    ):
        assert run(tmp_path, protocol, {"one": table})[1]["reused"] == 0


@pytest.mark.parametrize("content", [b"", b"[]", b'{"nsglp": [1]}', b"\xff"])
def test_a_damaged_file_runs_again(tmp_path, content):
    protocol = Protocol(("nsglp",), COSTS, 1)
    first, _ = run(tmp_path, protocol)
    next(tmp_path.iterdir()).write_bytes(content)
    second, facts = run(tmp_path, protocol)
    assert facts["reused"] == 1
    assert second.cells().equals(first.cells())


def test_tallies_equal_scipys_paired_t_test():
    errors = np.random.default_rng(0).integers(0, 9, (2, 40, 6, 2, 2))
    outcomes = Outcomes(("cihl", "cddl"), tuple(map(str, range(40))), COSTS, errors, np.full((40, 2), 20))
    test = ttest_rel(outcomes.total("cihl"), outcomes.total("cddl"), axis=1)
    verdict = np.sign(test.statistic) * (test.pvalue < 0.05)
    expected = np.stack([(verdict == sign).sum(axis=(0, 1)) for sign in (-1, 0, 1)], axis=1)
    assert expected.all()
    np.testing.assert_array_equal(outcomes.tally("cihl", "cddl"), expected)
    np.testing.assert_array_equal(outcomes.tally("cddl", "cihl"), expected[:, ::-1])
    np.testing.assert_array_equal(outcomes.tally("cihl", "cihl"), [[0, 80, 0]] * 5)


def test_costs_and_ratios_of_a_case_worked_by_hand():
    errors = np.array([[2, 3], [4, 0]]).reshape(2, 1, 1, 1, 2)
    outcomes = Outcomes(("cihl", "hypergraph"), ("one",), (Cost(1, 5),), errors, np.array([[4, 10]]))
    cells = outcomes.cells().slice(0, 5).to_pydict()
    assert cells["true_cost"] == [1, 2, 3, 4, 5]
    assert cells["total_cost"] == [5, 7, 9, 11, 13]
    assert cells["relative_cost"] == [5 / 4, 7 / 8, 9 / 10, 11 / 10, 13 / 10]
    assert outcomes.mean_relative("cihl").item() == np.mean(cells["total_cost"]) / min(4 * 3, 10)
    assert cost_ratios(outcomes, "cihl").item() == 9 / 12
    np.testing.assert_array_equal(outcomes.tally("cihl", "hypergraph"), [[0, 1, 0]] * 5)


def test_names():
    assert sorted(name for family in FAMILIES for name in family.names) == sorted(NAMES) == sorted(chosen_names())
    assert chosen_names(["cshl", "cihl", "cshl-min"], "paper") == ("cihl-paper", "cshl-min", "cshl-mean", "cshl-max")
    assert chosen_names([], "paper") == NAMES[2:]
