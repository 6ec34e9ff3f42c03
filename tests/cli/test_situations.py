"""What users meet, from the command line and from Python alike. Scores that should agree do so bit for bit."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

from dist_cs import Graph, InputError, RunError, Table, load
from dist_cs.data.generate import web_graph, write_graph
from tests.cli import routes
from tests.cli.support import FILES, read_scores, rewrite, succeed
from tests.report.support import words

both = pytest.mark.parametrize("kind", ["graph", "table"])
SPLIT = {"splits": "splits.csv", "split": "split"}


@pytest.fixture(params=[routes.command_line, routes.python])
def fit(request, here):
    def run(kind="graph", nodes="nodes.csv", edges="edges.csv", **options):
        paper = options.get("preset") == "paper"
        quick = {"epochs": 5, "stages": 1} if kind == "graph" else {} if paper else {"trees": 20}
        return request.param(nodes, edges if kind == "graph" else None, **{"label": "spam", **quick, **options})

    return run


def column(file, name):
    return pyarrow.csv.read_csv(file)[name].to_numpy()


def same(one, other):
    return one.scores.drop_columns("id") == other.scores.drop_columns("id")


@both
def test_the_command_and_the_class_give_the_same_table(examples, fit, kind):
    assert fit(kind, cost="5:20").scores == read_scores(examples / kind)


@both
def test_untidy_ids_change_no_score(fit, kind):
    tidy = fit(kind)
    names = np.random.default_rng(0).permutation(600) * 7 + 10**12

    def renamed(name):
        return lambda table: names[[int(text[1:]) for text in table[name].to_pylist()]]

    rewrite("nodes.csv", id=renamed("id"))
    rewrite("edges.csv", source=renamed("source"), target=renamed("target"))
    untidy = fit(kind)
    assert same(untidy, tidy)
    assert list(untidy["id"]) == list(names)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("edges", [0, 40])
def test_nodes_in_no_edge_get_scores_of_their_own(fit, preset, edges):
    Path("edges.csv").write_text("".join(Path("edges.csv").read_text().splitlines(keepends=True)[: 1 + edges]))
    result = fit(preset=preset)
    assert np.isfinite(result["probability"]).all()
    assert len(set(result["probability"])) > 500
    assert any("No edges" in warning for warning in result.warnings) == (edges == 0)


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "cost": 5, "mu": 1e-6, "K": 2}])
def test_rows_that_no_hyperedge_holds_up_get_scores(fit, options):
    """Copies give hyperedges of no width, an outlier is nobody's neighbour, and a tiny mu zeroes most weights."""
    shape = {name: lambda t, name=name: np.r_[1e9, [0.0] * 200, t[name][201:]] for name in ("f0", "f1", "f2", "f3")}
    rewrite("nodes.csv", **shape, country=None, amount=None)
    probabilities = fit("table", **options)["probability"]
    assert np.isfinite(probabilities).all()
    assert len(set(probabilities[1:201])) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "rows"), [("graph", 100_000), ("table", 15_000)])
def test_memory_grows_with_rows_and_edges(fit, kind, rows):
    def peak(count):
        nodes, edges = write_graph(web_graph(count, 3 * count, 4, labelled=0.02), "large")
        tracemalloc.start()
        try:
            assert np.isfinite(fit(kind, str(nodes), str(edges), label="label")["probability"]).all()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fit(kind)  # so that imports and compiling count in neither
    small, large = peak(rows), peak(3 * rows)
    assert large < 4 * small
    assert large < (3 * rows) ** 2 / 4  # a quarter of a byte for each pair


def test_a_graph_with_no_features_runs_on_its_structure(fit):
    result = fit(nodes=None, labels="labels.csv")
    assert np.isfinite(result["probability"]).all()
    assert len(set(result["probability"])) > 500
    with pytest.raises(InputError, match="Add feature columns"):
        fit(nodes=None, labels="labels.csv", method="mlp")


@both
def test_a_column_that_gives_away_the_label_is_refused_and_can_be_left_out(fit, kind):
    out_of_fold = fit(kind)
    rewrite("nodes.csv", verdict=lambda table: pc.multiply(table["spam"], 0.9))
    with pytest.raises(InputError, match='--drop "verdict"'):
        fit(kind)
    dropped = fit(kind, drop="verdict")
    assert same(dropped, out_of_fold)
    assert dropped.warnings == []


@both
def test_a_random_split_over_dates_is_warned_of(fit, kind):
    rewrite("nodes.csv", joined=lambda table: np.datetime64("2020-01-01") + np.arange(600))
    (warning,) = fit(kind).warnings
    assert '"joined"' in warning
    assert fit(kind, **SPLIT).warnings == []


@both
def test_unlabelled_rows_are_scored_but_never_count_as_negatives(fit, kind):
    blank = np.isnan(column("nodes.csv", "spam"))
    parts = column("splits.csv", "split")
    result = fit(kind, **SPLIT)
    assert np.isfinite(result["probability"][blank]).all()
    assert not result["known"][blank].any()

    rewrite("splits.csv", split=lambda _: pa.array(parts, mask=blank))
    assert list(fit(kind, **SPLIT)["probability"]) == list(result["probability"])

    rewrite("splits.csv", split=lambda _: parts)
    rewrite("nodes.csv", spam=lambda table: table["spam"].fill_null(0))
    assert list(fit(kind, **SPLIT)["probability"]) != list(result["probability"])


def test_unlabelled_nodes_pass_messages(fit):
    fit(method="gnn")
    model, blank = load("out"), np.isnan(column("nodes.csv", "spam"))
    before = model.predict_proba(Graph.read("nodes.csv", "edges.csv", label="spam"))
    rewrite("nodes.csv", f0=lambda table: table["f0"].to_numpy() + blank)
    after = model.predict_proba(Graph.read("nodes.csv", "edges.csv", label="spam"))
    assert (after != before)[~blank].mean() > 0.5


def test_too_few_rows_for_the_neighbour_count(fit):
    with pytest.raises(InputError, match=r"K=1000\b.*\b600\b"):
        fit("table", K=1000)


@both
def test_decisions_follow_the_cost_unless_overridden(fit, kind):
    cheap, dear, overridden = fit(kind, cost=4), fit(kind, cost="50:148"), fit(kind, cost="50:148", threshold=0.2)
    assert (cheap.threshold, dear.threshold) == (0.2, 0.01)
    assert list(dear["flag"]) == list(cheap["probability"] > 0.01)
    assert dear["flag"].sum() > cheap["flag"].sum()
    assert list(overridden["flag"]) == list(cheap["flag"])


@both
@pytest.mark.parametrize("options", [{}, {"preset": "paper"}])
def test_test_labels_change_no_score_cut_off_or_choice(fit, kind, options):
    before = fit(kind, **SPLIT, **options)
    tested = column("splits.csv", "split") == "test"
    rewrite("nodes.csv", spam=lambda table: pc.if_else(tested, pc.subtract(1, table["spam"]), table["spam"]))
    after = fit(kind, **SPLIT, **options)
    assert after.scores["label"] != before.scores["label"]
    assert after.scores.drop_columns("label") == before.scores.drop_columns("label")
    assert (after.threshold, after.stages) == (before.threshold, before.stages)


@pytest.mark.parametrize(
    ("kind", "preset", "cutoff", "settings"),
    [
        ("graph", "default", "best F1 on the validation rows", "validation"),
        ("graph", "paper", "best F1 on the training rows", "training and validation"),
        ("table", "default", "best F1 on the held-out training and validation", "held-out training and validation"),
        ("table", "paper", "the method's own rule", "validation"),
    ],
)
def test_the_report_says_which_rows_made_each_choice(fit, kind, preset, cutoff, settings):
    assert cutoff in fit(kind, preset=preset).threshold_source
    succeed("predict", "out", *FILES[kind], "--reasons", 0, "--out", "again")
    page = words(Path("again/report.html").read_text(encoding="utf-8"))
    assert cutoff in page
    assert f"chosen on the fit's {settings} rows" in page


def test_the_sweep_limit_gives_one_warning(fit):
    result = fit(method="gnn", max_sweeps=2, tol=1e-7)
    (warning,) = result.warnings
    assert re.search(r"network 1.*residual.* \d.*1e-07.*--max-sweeps", warning)
    assert [stage["converged"] for stage in result.stages] == [False]


def test_states_that_blow_up_are_an_error(fit):
    rewrite("edges.csv", weight=lambda table: np.full(len(table), 1e12))
    with pytest.raises(RunError, match="blew up"):
        fit(method="gnn", aggregate="sum", contraction="penalty")
    assert not Path("out/metrics.json").exists()


def test_hubs_and_large_weights_leave_a_contraction(fit):
    rng = np.random.default_rng(0)
    rewrite(
        "edges.csv",
        target=lambda table: np.where(rng.random(len(table)) < 0.5, "u0", table["target"]),
        weight=lambda table: 10 ** rng.uniform(0, 12, len(table)),
    )
    result = fit(method="gnn", learning_rate=1.0)
    (stage,) = result.stages
    assert stage["contraction"] < 1
    assert stage["converged"]
    assert result.warnings == []


@both
def test_a_saved_model_restores_label_names_costs_and_cut_off(fit, kind):
    rewrite("nodes.csv", spam=lambda table: pa.array(["ok", "abuse"]).take(table["spam"]))
    result = fit(kind, positive="abuse", cost="5:20", **SPLIT)
    model = load("out")
    options = {"like": model, **SPLIT}
    rows = Graph.read("nodes.csv", "edges.csv", **options) if kind == "graph" else Table.read("nodes.csv", **options)
    assert model.score_table(rows) == result.scores
    assert list(model.predict(rows)) == list(np.where(result["flag"], "abuse", "ok"))
    assert model.threshold_ == result.threshold
