"""Every task gives on a prepared folder what it gives on the files, whether or not the driver holds every label."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from dist_cs import CIHL, CascadeGNN, Graph, PreparedGraph, Table, backtest, load, prepare
from dist_cs.cascade.model import input_to_fit
from dist_cs.cascade.settings import DEFAULT
from dist_cs.data.table import held
from dist_cs.data.task import training_set_of
from dist_cs.decision import weighting
from dist_cs.engine.group import LocalGroup
from dist_cs.engine.launch import Workers
from dist_cs.read.subsets import TRAIN
from dist_cs.shards import drawing, folder
from tests.cli.support import read_metrics, succeed
from tests.shards.samples import read_scores, sample_tables, write_parts

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

UNLINKED = {"label": "spam", "drop": ["card", "ts"]}
TIMED = {"label": "spam", "link": ["card", "payer=account", "payee=account"], "time": "ts", "label_delay": 5}
AHEAD = {
    "label": "spam",
    "drop": ["card", "ts"],
    "time": "day",
    "label_time": "when",
    "edge_type": "kind",
    "horizon": 20,
}
#: Which rows, whether there are edges, the options of `prepare`, and those that only a fit needs.
TASKS = {
    "nodes": ("all", True, UNLINKED, {}),
    "given split": ("divided", True, {**UNLINKED, "split": "part"}, {}),
    "positives only": ("cases", True, {**UNLINKED, "positives_only": True}, {}),
    "timed rows": ("all", False, TIMED, {}),
    "timed rows as of": ("all", False, TIMED, {"as_of": 280}),
    "timed cases alone": ("cases", False, TIMED, {}),
    "timed positives only": ("cases", False, TIMED, {"positives_only": True}),
    "timed edges as of": ("all", True, {**UNLINKED, "time": "day"}, {"as_of": 15}),
    "horizon": ("dated", True, AHEAD, {"horizon": 20}),
    "horizon and links": ("dated", True, {**AHEAD, "drop": ["ts"], "link": "card"}, {"horizon": 20}),
    "table": ("all", False, UNLINKED, {}),
    "timed table": ("all", False, {"label": "spam", "drop": ["card"], "time": "ts", "label_delay": 5}, {}),
    "table of positives only": ("cases", False, {**UNLINKED, "positives_only": True}, {}),
}


def tasks(*names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names or TASKS]


def rows_of(kind):
    nodes, rng = sample_tables()[0], np.random.default_rng(1)
    cases = pc.if_else(pc.equal(nodes["spam"], 1), 1, None)
    if kind == "divided":
        return nodes.append_column("part", [rng.choice(["train", "train", "test"], len(nodes))])
    if kind != "all":
        nodes = nodes.set_column(nodes.column_names.index("spam"), "spam", cases)
    if kind == "dated":
        return nodes.append_column("when", pc.if_else(cases.is_valid(), rng.integers(10, 99, len(nodes)), None))
    return nodes


@pytest.fixture(scope="module")
def opened(sample, tmp_path_factory):
    """Return a function that gives a task's files as they are read, and its folder as it is opened."""
    made = {}

    def both(task, **more):
        kind, has_edges, reading, asking = TASKS[task]
        if task not in made:
            made[task] = tmp_path_factory.mktemp("task")
            write_parts(made[task] / "rows", rows_of(kind), 2)
            prepare(made[task] / "rows", sample / "edges" if has_edges else None, out=made[task] / "blocks", **reading)
        files = [made[task] / "rows", *[sample / "edges"] * has_edges]
        whole = (Graph if has_edges or "link" in reading else Table).read(*files, **reading | asking | more)
        return whole, PreparedGraph.open(made[task] / "blocks", **asking | more)

    return both


@pytest.fixture
def few_held(monkeypatch):
    monkeypatch.setattr(drawing, "MOST_LABELLED", 200)
    monkeypatch.setattr(drawing, "SAMPLE", 200)
    monkeypatch.setattr(folder, "_RUN_ROWS", 300)


def estimator(rows, **settings):
    if not isinstance(rows, Graph):
        return CIHL(budget=20, trees=10, **settings)
    networks = not rows.timed and not rows.links and not rows.looks_ahead
    return CascadeGNN(budget=20, stages=int(networks), epochs=2, neighbourhood=2 * (not rows.links), **settings)


def assert_same_scores(one, other):
    exact = [name for name in one.column_names if name not in ("probability", "rank", "flag")]
    assert one.select(exact).to_pydict() == other.select(exact).to_pydict()
    np.testing.assert_allclose(one["probability"], other["probability"], atol=1e-6)
    assert pc.sum(one["flag"]).as_py() == pytest.approx(pc.sum(other["flag"]).as_py(), abs=1)  # ties may go either way


@pytest.mark.parametrize("task", tasks(quick=["nodes"]))
def test_a_model_of_the_files_scores_their_folder_alike_though_the_driver_holds_few_labels(task, opened, few_held):
    whole, prepared = opened(task)
    assert len(prepared.sample) < len(prepared) == len(whole)
    model = estimator(whole).fit(whole)
    assert_same_scores(model.score_table(prepared), model.score_table(whole))
    np.testing.assert_allclose(model.predict_proba(prepared), model.predict_proba(whole), atol=1e-6)


@pytest.mark.parametrize("task", tasks(quick=["timed rows", "table"]))
def test_a_model_of_a_folder_finds_its_split_and_folds_again_in_the_files(task, opened, few_held, tmp_path):
    whole, prepared = opened(task)
    fitted = estimator(whole).fit(prepared)
    fitted.save(tmp_path / "model")
    model = load(tmp_path / "model")
    scores = model.score_table(whole)
    assert_same_scores(model.score_table(prepared), scores)
    if whole.split is None:  # a given split's valid rows are carved by the fit alone
        assert_same_scores(fitted.scores_, scores.filter(pc.is_in(scores["id"], fitted.scores_["id"].combine_chunks())))
    assert len(model.explain(prepared, model.queue(prepared)["id"][:2].to_pylist()))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_fit_that_holds_every_row_has_the_split_of_one_on_the_files(task, opened):
    whole, prepared = opened(task)
    models = [estimator(whole).fit(rows) for rows in (whole, prepared)]
    one, other = (model.scores_ if model.past_scores_ is None else model.past_scores_ for model in models)
    assert one.select(["id", "label", "split"]).to_pydict() == other.select(["id", "label", "split"]).to_pydict()
    if not whole.looks_ahead:  # there the cases come at random
        assert np.corrcoef(one["probability"], other["probability"])[0, 1] > 0.8


@pytest.mark.parametrize("task", tasks("nodes", "timed rows", quick=["nodes"]))
def test_the_trees_learn_from_rows_that_the_driver_does_not_hold(task, opened, few_held, caplog):
    whole, prepared = opened(task)
    with caplog.at_level("INFO"):
        model = estimator(whole).set_params(stages=0).fit(prepared)
    subsets = model.score_table(whole)["split"].to_pylist()
    assert subsets.count("train") > np.count_nonzero(model.split_ == TRAIN)
    assert f"Training trees on {subsets.count('train')} rows" in caplog.text
    assert model.decider_.rows == subsets.count("valid")


@pytest.mark.parametrize("task", tasks("nodes", "timed rows", "horizon", "positives only", quick=["nodes"]))
def test_the_number_of_workers_changes_no_bit_when_labels_stay_with_them(task, opened, few_held, monkeypatch):
    monkeypatch.setattr(weighting, "MOST", 60)
    (whole, prepared), found = opened(task), []
    for workers in (1, 3):
        monkeypatch.setattr(Workers, "_plan", (workers, 1, False))
        model = estimator(whole).fit(prepared)
        found.append((model.score_table(prepared), model.scoring(prepared).leads().judged(None)))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "task", tasks("timed rows", "timed table", "timed positives only", "horizon", quick=["timed rows"])
)
def test_a_backtest_judges_the_same_rows_by_the_same_labels(task, opened, few_held):
    whole, prepared = opened(task, horizon=15)
    one, other = (backtest(estimator(whole), rows, periods=2) for rows in (whole, prepared))
    same = ["id", "label", "known", "split", "period"]
    assert one.scores.select(same).to_pydict() == other.scores.select(same).to_pydict()
    same = ["start", "rows", "positives", "unreachable", "queued"]
    assert one.periods.select(same).equals(other.periods.select(same))


@pytest.mark.slow
def test_the_periods_of_timed_rows_share_their_actors(opened, caplog):
    with caplog.at_level("INFO"):
        backtest(CascadeGNN(budget=20, workers=2), opened("timed rows", horizon=15)[1], periods=2)
    assert caplog.text.count("Ray actors hold") == 1


@pytest.mark.parametrize("task", tasks("nodes", "timed rows as of", "horizon", "timed table", quick=[]))
def test_a_folder_has_the_feature_table_of_its_files(task, opened, few_held):
    whole, prepared = opened(task)
    model = estimator(whole).fit(whole)
    one, other = (model.feature_table(rows).to_pandas() for rows in (whole, prepared))
    pd.testing.assert_frame_equal(one, other, check_dtype=False, atol=1e-6)


@pytest.mark.parametrize("task", tasks("horizon", "horizon and links", quick=["horizon and links"]))
def test_earlier_moments_side_by_side_have_the_inputs_of_those_in_memory(task, opened):
    whole, prepared = (training_set_of(held(rows), 0).in_order().rows for rows in opened(task))
    assert (prepared.ids.to_pylist(), prepared.labels.tolist()) == (whole.ids.to_pylist(), whole.labels.tolist())
    expected, found = (input_to_fit(rows, DEFAULT) for rows in (whole, prepared))
    source = found.source(True)
    found = found.completed(LocalGroup(source.blocks(), source.partitions(source.blocks(), 3), 1))
    assert list(found.derived) == list(expected.derived)
    for name, column in expected.derived.items():
        np.testing.assert_allclose(found.derived[name].values, column.values, rtol=1e-6, atol=1e-9, err_msg=name)
    np.testing.assert_array_equal(found.degrees(), expected.degrees()[:, : len(whole)])


@pytest.mark.slow
@pytest.mark.parametrize("task", ["timed rows", "timed table", "horizon"])
def test_the_commands_write_figures_that_follow_from_all_the_scores(task, opened, few_held, tmp_path, monkeypatch):
    blocks, asked = opened(task)[1].sample.prepared.folder, ("--cost", 4, "--by", "colour")
    succeed("backtest", blocks, "--horizon", 15, "--periods", 2, *asked, "--out", tmp_path / "past")
    scores, metrics = pq.read_table(tmp_path / "past" / "scores.parquet"), read_metrics(tmp_path / "past")
    assert scores.column_names[-1] == "period"
    assert metrics["total"]["rows"] == len(scores) == sum(one["rows"] for one in metrics["by"]["colour"])
    assert metrics["total"]["caught"] == len(scores.filter(pc.field("flag") & (pc.field("label") == 1)))

    monkeypatch.setattr(weighting, "MOST", 60)
    succeed("fit", blocks, *asked, "--out", tmp_path / "run")
    succeed("predict", tmp_path / "run", blocks, "--features", "--out", tmp_path / "again")
    assert len(pq.read_table(tmp_path / "again" / "features.parquet")) == len(opened(task)[0])
    scores = read_scores(tmp_path / "run")
    assert read_scores(tmp_path / "again").equals(scores)
    succeed("explain", tmp_path / "run", blocks, "--node", scores["id"][-1], "--out", tmp_path / "row.html")
    test, segments = (read_metrics(tmp_path / "run")[name] for name in ("splits", "by"))
    assert sum(one["test"]["n"] for one in segments["colour"]) == pytest.approx(test["test"]["n"], abs=2)
    assert (tmp_path / "run" / "past.parquet").exists() == (task == "horizon")
    if task != "horizon":
        assert test["test"]["sampled"] == 60
        assert test["test"]["n"] == pytest.approx(len(scores.filter(pc.field("split") == "test")), rel=0.3)


@pytest.mark.slow
def test_a_moment_of_a_folder_does_not_depend_on_later_labels(few_held, tmp_path):
    nodes, margins = sample_tables()[0], []
    flipped = pc.if_else(pc.less(nodes["ts"], 250), nodes["spam"], pc.subtract(1, nodes["spam"]).cast(pa.int8()))
    for name, rows in (
        ("true", nodes),
        ("flipped", nodes.set_column(nodes.column_names.index("spam"), "spam", flipped)),
    ):
        then = prepare(write_parts(tmp_path / name, rows, 2), out=tmp_path / f"{name}-blocks", **TIMED).as_of(250)
        margins.append(CascadeGNN().fit(then).margins(then))
    np.testing.assert_array_equal(*margins)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["nodes", "table"])
def test_two_models_are_compared_on_rows_that_neither_learnt_from(task, opened, few_held):
    whole, prepared = opened(task)
    old = estimator(whole).fit(prepared)
    new = estimator(whole, seed=1).fit(prepared, against=old)
    assert 0 < new.against_["n"] <= np.count_nonzero(old.split_ == new.split_)


@pytest.mark.parametrize("task", tasks("nodes", "timed rows", "timed table", "horizon", quick=["timed rows"]))
def test_predict_compares_a_folder_with_the_fit_as_it_does_the_files(task, opened, sample, tmp_path):
    whole, prepared = opened(task)
    blocks = prepared.sample.prepared.folder
    files = [blocks.parent / "rows", *["--edges", sample / "edges"] * TASKS[task][1]]
    usual = []
    for rows in opened(task, as_of=300) if whole.timed else (whole, prepared):
        model = estimator(whole).set_params(budget=None, cost=4).fit(rows)
        usual.append(model.decider_.usual)
    assert (usual[0].unseen, bool(usual[0].unseen)) == (usual[1].unseen, task == "timed rows")
    assert usual[0].label_pause == usual[1].label_pause or not whole.timed
    model.save(tmp_path / "model")
    for name, source in (("whole", files), ("parts", [blocks])):
        labels = ["--labels", files[0]] * (task == "nodes")
        succeed("predict", tmp_path / "model", *source, *labels, "--reasons", 0, "--out", tmp_path / name)
    checks = [read_metrics(tmp_path / name)["monitoring"] for name in ("whole", "parts")]
    assert checks[0] == checks[1]


def test_the_first_times_of_values_come_from_rows_that_the_driver_does_not_hold(opened, few_held):
    whole, prepared = opened("timed rows as of")
    np.testing.assert_equal(prepared.sample.first_seen(200), whole.first_seen(200))


@pytest.mark.parametrize("task", ["table", "timed table"])
def test_sample_weights_follow_their_rows_in_a_folder(task, opened):
    whole, prepared = opened(task, **{"as_of": 300} if task == "timed table" else {})
    weights = np.random.default_rng(0).integers(4, size=len(whole))
    one, other = (estimator(whole).fit(rows, sample_weight=weights).margins(whole) for rows in (whole, prepared))
    np.testing.assert_array_equal(one, other)


def test_a_sample_takes_the_weights_of_its_own_rows(opened, few_held):
    whole, prepared = opened("timed table", as_of=300)
    assert whole.ids.take(prepared.sample.places()).equals(prepared.sample.ids)
    weights = np.where(whole.labels == 1, 5, 1)
    plain, weighted = (estimator(whole).fit(prepared, sample_weight=some) for some in (None, weights))
    assert weighted.predict_proba(whole)[:, 1].mean() > 1.3 * plain.predict_proba(whole)[:, 1].mean()


def test_written_scores_are_those_of_the_score_table(opened, tmp_path):
    whole, prepared = opened("table")
    model = estimator(whole).fit(whole)
    for name, rows in (("whole", whole), ("parts", prepared)):
        model.write_scores(rows, tmp_path / name)
        assert pq.read_table(tmp_path / name).sort_by("rank").equals(model.score_table(rows).sort_by("rank"))
