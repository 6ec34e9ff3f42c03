"""Each flag reaches the part that it is meant for."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import dist_cs
from dist_cs.run.models import GRAPH_METHODS, TABLE_METHODS
from tests.cli.support import GRAPH, QUICK, overridden, read_metrics, read_queue, read_scores, rewrite, succeed

FIT = ("fit", *GRAPH, "--label", "spam", *QUICK["graph"])


def test_column_names_are_flags_at_fit_and_come_from_the_model_at_predict(here):
    weights = np.random.default_rng(0).integers(1, 9, 4_000)
    rewrite("edges.csv", weight=lambda _: weights)
    split = ("--splits", "splits.csv", "--split", "split")
    succeed(*FIT, *split, "--undirected", "--out", "plain")

    rewrite("edges.csv", to=lambda t: t["target"], by=lambda t: t["source"], n=lambda t: t["weight"])
    rewrite("edges.csv", source=None, target=None, weight=None)
    rewrite("nodes.csv", user=lambda t: t["id"], id=None, spam=None, note=lambda t: t["f0"], tag=lambda t: t["f1"])
    rewrite("splits.csv", user=lambda t: t["id"], id=None)
    rewrite("labels.csv", user=lambda t: t["id"], verdict=lambda t: pa.array(["ok", "bad"]).take(t["spam"]))
    rewrite("labels.csv", id=None, spam=None)
    names = ("--id", "user", "--source", "by", "--target", "to", "--weight", "n", "--drop", "note", "tag")
    labels = ("--labels", "labels.csv", *split)
    named = overridden(FIT, "--label", "verdict", "--positive", "bad")
    succeed(*named, *labels, *names, "--undirected", "--out", "named")
    succeed("predict", "named", *GRAPH, *labels, "--out", "again")
    assert read_scores(here / "plain") == read_scores(here / "named") == read_scores(here / "again")


def test_text_files_are_read_as_the_flags_say(here):
    rewrite("nodes.csv", country=lambda t: np.where(t["country"].to_numpy() == "fr", "réunion", t["country"]))
    rewrite("nodes.csv", joined=lambda t: np.datetime64("2020-01-01") + np.arange(600) % 12)
    fit = ("fit", "nodes.csv", "--label", "spam", *QUICK["table"], "--category", "amount")
    succeed(*fit, "--out", "plain")
    rewrite("nodes.csv", joined=lambda t: [day.strftime("%d/%m/%Y") for day in t["joined"].to_pylist()])
    text = Path("nodes.csv").read_text(encoding="utf-8")
    Path("nodes.csv").write_text(text.replace(",", ";").replace(".", ","), encoding="cp1252")
    succeed(*fit, "--encoding", "cp1252", "--decimal", ",", "--date-format", "%d/%m/%Y", "--out", "french")
    assert read_scores(here / "french") == read_scores(here / "plain")
    assert dist_cs.load("french").encoder_.is_text["amount"]


def test_a_second_file_of_a_flag_adds_to_the_first(here):
    ids = read_queue(here / "table")["id"].to_pylist()[:4]
    for name, some in (("open", ids[:2]), ("closed", ids[2:])):
        Path(name).write_text("\n".join(["id", *some, ""]))
    succeed("predict", "table", "nodes.csv", "--exclude", "open", "--exclude", "closed", "--reasons", 0, "--out", "run")
    assert len(ids) == 4
    assert not set(ids) & set(read_queue(here / "run")["id"].to_pylist())


def test_training_flags_are_saved_in_the_model(here):
    given = {"seed": 3, "epochs": 4, "stages": 2, "tol": 0.01, "max_sweeps": 60}
    flags = [word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", value)]
    succeed(
        *overridden(FIT, *flags),
        "--l1",
        "--som",
        "--preset",
        "paper",
        "--set",
        "PC=7",
        "--set",
        "som_side=3",
        "--out",
        "run",
    )
    expected = {**given, "l1": True, "som": True, "preset": "paper", "PC": 7, "som_side": 3}
    assert expected.items() <= dist_cs.load("run").get_params().items()
    assert read_scores(here / "run")["split"] != read_scores(here / "graph")["split"]


@pytest.mark.parametrize("method", [*GRAPH_METHODS, *TABLE_METHODS])
def test_every_method_fits_names_itself_and_predicts_the_same(here, method):
    graph = method in GRAPH_METHODS
    files = (*(GRAPH if graph else GRAPH[:1]), "--splits", "splits.csv", "--split", "split", "--reasons", 3)
    brief = QUICK["graph"] if graph else ()
    printed = succeed("fit", *files, "--label", "spam", "--method", method, *brief, "--cost", "5:20", "--out", "run")
    succeed("predict", "run", *files, "--out", "again")
    assert read_scores(here / "again") == read_scores(here / "run")
    preset = "default" if graph or method == "cihl" else "paper"
    assert f"Method {method}, preset {preset}" in printed.stdout
    assert f"method {method} · preset {preset}" in (here / "again" / "report.html").read_text(encoding="utf-8")
    assert {"method": method, "preset": preset}.items() <= read_metrics(here / "again").items()


@pytest.mark.parametrize("count", [0, 2, 100])
def test_reasons_go_to_the_head_of_the_queue(here, count):
    succeed("predict", "table", "nodes.csv", "--budget", 5, "--reasons", count, "--out", "run")
    assert [bool(text) for text in read_queue(here / "run")["reasons"].to_pylist()] == [at < count for at in range(5)]


def test_two_actors_write_the_files_of_one_process(here):
    stderr = succeed(*FIT, "--cost", "5:20", "--workers", 2, "--out", "run").stderr
    assert stderr.count("Starting a private Ray") == 1
    assert read_metrics(here / "run")["run"]["workers"] == 2
    assert read_scores(here / "run") == read_scores(here / "graph")
    assert read_queue(here / "run") == read_queue(here / "graph")


def test_results_and_models_go_to_and_come_from_a_uri(here):
    succeed("fit", "nodes.csv", "--label", "spam", "--cost", "5:20", *QUICK["table"], "--out", (here / "a").as_uri())
    split = ("--splits", (here / "a" / "scores.parquet").as_uri(), "--split", "split")
    succeed("predict", (here / "a").as_uri(), (here / "nodes.csv").as_uri(), *split, "--out", (here / "b").as_uri())
    assert read_scores(here / "b") == read_scores(here / "table")


def test_the_version_is_the_one_that_a_run_records(examples):
    assert succeed("--version").stdout == f"dist-cs {read_metrics(examples / 'table')['version']}\n"


def test_the_cost_column_is_matched_without_regard_to_case(here):
    flags = ("--cost-column", "Amount", "--drop", "AMOUNT", "--reasons", 0)
    succeed("fit", "nodes.csv", "--label", "spam", *QUICK["table"], *flags, "--out", "fitted")
    succeed("predict", "fitted", "nodes.csv", "--positive", "yes", "--reasons", 0, "--out", "later")
    amounts = dist_cs.Table.read("nodes.csv").features["amount"]
    assert read_scores(here / "fitted")["cost"] == read_scores(here / "later")["cost"] == amounts
    assert "amount" not in dist_cs.load("fitted").encoder_.sources


def test_by_default_reasons_stop_where_the_report_does_and_the_terminal_says_so(here, monkeypatch):
    monkeypatch.setattr("dist_cs.run.queue.HELD", 3)
    said = succeed("predict", "table", "nodes.csv", "--budget", 5, "--out", "run").stderr
    assert [bool(text) for text in read_queue(here / "run")["reasons"].to_pylist()] == [True] * 3 + [False] * 2
    assert "add --reasons 5" in said


def test_explain_takes_the_decision_flags_of_predict(here):
    flags = ("--budget", 1, "--base-rate", 0.01)
    succeed("predict", "table", "nodes.csv", *flags, "--reasons", 0, "--out", "later")
    rows = read_scores(here / "later").sort_by("rank").to_pylist()
    second = [row for row in rows if row["label"] is None][1]  # only leads use up the budget
    printed = succeed("explain", "table", "nodes.csv", *flags, "--node", second["id"]).stdout
    assert f"probability {second['probability']:.3g}, rank {second['rank']}, not flagged" in printed


def test_a_split_column_that_no_flag_names_gets_a_warning(here):
    rewrite("nodes.csv", part=lambda table: np.resize(["train", "Train", "test"], len(table)))
    fit = ("fit", "nodes.csv", "--label", "spam", *QUICK["table"], "--reasons", 0)
    assert '--split "part"' in succeed(*fit, "--out", "unnamed").stderr
    assert "looks like a split" not in succeed(*fit, "--split", "part", "--out", "named").stderr
