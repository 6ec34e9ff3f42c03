"""Bad input exits 2 with its cause, before Ray starts, and changes no file."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from dist_cs.engine import runtime
from tests.cli.support import GRAPH, contents, dist_cs, overridden, python, read_scores, rewrite, succeed

FIT = ("fit", *GRAPH, "--label", "spam", "--workers", 2, "--out", "graph", "--overwrite")
TABLE = ("fit", "nodes.csv", *FIT[4:])
PREDICT = ("predict", "graph", *GRAPH, "--workers", 2, "--out", "graph", "--overwrite")


@pytest.fixture
def refusal(here, monkeypatch):
    monkeypatch.setattr(runtime, "_private", lambda *_: pytest.fail("Ray was about to start"))

    def run(*arguments):
        before = contents(here)
        result = dist_cs(*arguments)
        assert result.exit_code == 2, result.stderr
        assert contents(here) == before
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]

    return run


def first_is(column, value):
    return {column: lambda table: pa.array([value, *table[column].to_pylist()[1:]])}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit", "absent.csv", *FIT[2:]), "absent.csv"),
        (overridden(FIT, "--label", "fraud"), "fraud"),
        (FIT[:-1], "--overwrite"),
        ((*FIT, "--cost", "20:5"), "reversed"),
        ((*FIT, "--budget", 5, "--threshold", 0.5), "only one"),
        ((*FIT, "--base-rate", 5), "base rate 5"),
        ((*FIT, "--cost-column", "country"), "holds text"),
        ((*FIT, "--edges", "edges.csv"), "2 times"),
        ((*FIT, "--method", "cihl"), "takes no --edges"),
        ((*FIT, "--set", "pc=3"), "Did you mean PC"),
        ((*FIT, "--set", "PC"), "NAME=VALUE"),
        ((*FIT, "--epochs", 0), "epochs"),
        ((*FIT, "--preset", "fast"), "preset"),
        ((*FIT, "--set", "preset=none"), "not 'none'"),
        ((*FIT, "--set", "cost_column=7"), 'no cost column "7"'),
        ((*FIT, "--epochs", 3, "--set", "epochs=4"), "twice"),
        (("fit", *FIT[2:], "--labels", "labels.csv", "--method", "mlp"), "Add feature columns"),
        ((*TABLE, "--set", "K=1000"), "K=1000"),
        ((*TABLE, "--set", "K=1000", "--preset", "paper", "--cost", 5), "K=1000"),
        ((*TABLE, "--set", "positive=0"), "--positive 0"),
        ((*TABLE, "--epochs", 3), "no setting 'epochs'"),
        ((*TABLE, "--undirected"), "no --edges"),
        (("fit", *FIT[4:]), "NODES"),
        (("predict", "graph", "nodes.csv", "--out", "new"), "needs --edges"),
        (("predict", "table", *GRAPH, "--out", "new"), "Leave out --edges"),
        (("predict", "nodes.csv", *GRAPH, "--out", "new"), "not a saved model"),
        ((*PREDICT, "--cost-column", "price"), "price"),
        ((*PREDICT, "--positive", 0), 'the model\'s costly class is "1"'),
        ((*PREDICT, "--label", "sapm"), 'no column "sapm"'),
        (("explain", "graph", *GRAPH, "--workers", 2, "--node", "nobody"), '"nobody"'),
        (("demo", "--out", "graph"), "--overwrite"),
    ],
)
def test_bad_flags(refusal, arguments, cause):
    assert cause in refusal(*arguments)


@pytest.mark.parametrize(
    ("command", "file", "change", "cause"),
    [
        (FIT, "edges.csv", first_is("target", "stranger"), "stranger"),
        (FIT, "nodes.csv", first_is("id", "u1"), "u1"),
        (FIT, "nodes.csv", {"spam": lambda table: pc.multiply(table["spam"], 0)}, "class"),
        (FIT, "nodes.csv", first_is("f1", float("inf")), "f1"),
        (FIT, "edges.csv", {"weight": lambda table: [1] * (len(table) - 1) + [-1]}, "weight"),
        (PREDICT, "nodes.csv", {"f2": None}, "f2"),
    ],
)
def test_bad_files(refusal, command, file, change, cause):
    rewrite(file, **change)
    assert cause in refusal(*command)


@pytest.mark.parametrize(("change", "cause"), [({"format_version": 99}, "Upgrade"), ({"kind": "table"}, "damaged")])
def test_a_newer_or_damaged_model(refusal, here, change, cause):
    manifest = here / "graph" / "model" / "dist-cs.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **change}))
    assert cause in refusal(*PREDICT)


@pytest.mark.parametrize("name", ["dist-cs.json", "arrays-*.npz"])
def test_a_model_that_was_cut_short(refusal, here, name):
    (file,) = (here / "graph" / "model").glob(name)
    file.write_bytes(file.read_bytes()[:-100])
    assert f"is damaged: {file.name}" in refusal(*PREDICT)


def test_a_method_that_trained_on_a_cost_refuses_another(refusal):
    succeed("fit", "nodes.csv", "--label", "spam", "--method", "cshl", "--cost", 5, "--reasons", 0, "--out", "five")
    assert "trained on the cost 5" in refusal("predict", "five", "nodes.csv", "--cost", 9, "--out", "nine")


def test_help_imports_nothing_slow():
    result = python("-X", "importtime", "-m", "dist_cs", "--help")
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pyarrow", "rich", "ray", "sklearn"}
    assert "predict" in result.stdout


def test_explaining_a_graph_model_imports_no_library_that_only_fits_need(here):
    graph = "nodes.csv", "--edges", "edges.csv"
    succeed("fit", *graph, "--label", "spam", "--epochs", 2, "--reasons", 0, "--out", "quick")
    node = str(read_scores(here / "quick")["id"][0])
    result = python("-X", "importtime", "-m", "dist_cs", "explain", "quick", *graph, "--node", node)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "rank" in result.stdout
    assert "numba" in imported
    assert not imported & {"sklearn", "xgboost", "ray", "scipy.stats"}
