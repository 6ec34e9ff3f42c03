"""What fit and predict write, for a graph and for a table alike."""

import os
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn import metrics as sk

import dist_cs
from dist_cs.data.table import Table
from dist_cs.errors import DistCSWarning
from tests.cli.support import FILES, GRAPH, QUICK, python, read_metrics, read_queue, read_scores, rewrite, succeed

both = pytest.mark.parametrize("kind", FILES)


def predict(kind, *flags, model=None, out="again"):
    split = ("--splits", f"{kind}/scores.parquet", "--split", "split")
    return succeed("predict", model or kind, *FILES[kind], *split, *flags, "--out", out)


def fit(kind, *flags, out="refit"):
    return succeed("fit", *FILES[kind], "--label", "spam", *QUICK[kind], *flags, "--out", out)


def read(kind, **options):
    if kind == "graph":
        return dist_cs.Graph.read("nodes.csv", "edges.csv", **options)
    return Table.read("nodes.csv", **options)


@both
def test_a_run_leaves_its_files_and_the_queue_follows_from_the_scores(examples, kind):
    names = {path.name for path in (examples / kind).iterdir()}
    assert names == {"scores.parquet", "flagged.csv", "metrics.json", "report.html", "model"}
    scores = read_scores(examples / kind).to_pandas()
    assert list(scores["id"]) == [f"u{row}" for row in range(600)]
    expected = scores[scores["flag"] & scores["label"].isna()].sort_values("rank")
    assert read_queue(examples / kind)["id"].to_pylist() == list(expected["id"]) != []


@both
@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_the_user_can_recompute_the_metrics(examples, kind, split):
    metrics, scores = read_metrics(examples / kind), read_scores(examples / kind).to_pandas()
    assert list(scores["flag"]) == list(scores["probability"] > metrics["threshold"])
    rows = scores[(scores["split"] == split) & scores["label"].notna()]
    label, flag = rows["label"] == 1, rows["flag"]
    expected = {
        "n": len(rows),
        "positives": label.sum(),
        "auroc": sk.roc_auc_score(label, rows["probability"]),
        "auprc": sk.average_precision_score(label, rows["probability"]),
        "f1": sk.f1_score(label, flag),
        "precision": sk.precision_score(label, flag),
        "recall": sk.recall_score(label, flag),
        "mean_cost": ((flag & ~label) + 12.5 * (label & ~flag)).mean(),
    }
    assert {name: metrics["splits"][split][name] for name in expected} == pytest.approx(expected)


@both
def test_a_saved_model_repeats_its_scores_in_a_new_process(here, kind):
    split = ("--splits", f"{kind}/scores.parquet", "--split", "split")
    result = python("-m", "dist_cs", "predict", f"{kind}/model", *FILES[kind], *split, "--out", "again")
    assert result.returncode == 0, result.stderr
    assert read_scores(here / "again") == read_scores(here / kind)  # bit for bit
    assert read_queue(here / "again") == read_queue(here / kind)
    assert read_metrics(here / "again")["splits"] == read_metrics(here / kind)["splits"]


@both
def test_no_way_of_deciding_needs_a_refit_and_each_is_saved(here, kind):
    flags = ("--budget", 30, "--cost-column", "amount", "--base-rate", 0.01)
    fit(kind, "--cost", "5:20", *flags)
    predict(kind, *flags)
    predict(kind, model="refit", out="restored")
    scores = read_scores(here / "refit")
    assert scores == read_scores(here / "again") == read_scores(here / "restored")
    savings = read_queue(here / "refit")["expected_saving"].to_pylist()
    assert savings == sorted(scores.filter(scores["label"].is_null())["expected_saving"].to_pylist())[:-31:-1]

    model = dist_cs.load(kind).set_params(budget=30, cost_column="amount", base_rate=0.01)
    rows = read(kind, label="spam", splits=f"{kind}/scores.parquet", split="split")
    assert model.score_table(rows) == scores
    assert list(model.predict(rows)) == scores["flag"].to_pylist()
    assert list(model.predict_proba(rows)[:, 1]) == scores["probability"].to_pylist()

    predict(kind, "--cost", 3, model="refit", out="plain")  # a new rule replaces the saved budget and column
    assert read_metrics(here / "plain")["threshold"] == 0.25


def test_a_dropped_cost_column_decides_but_is_no_feature(here):
    fit("table", "--drop", "amount", "country", "--cost-column", "amount")
    assert set(dist_cs.load("refit").encoder_.sources) == {"f0", "f1", "f2", "f3"}
    predict("table", model="refit")
    assert read_scores(here / "again") == read_scores(here / "refit")
    test = read_scores(here / "refit").filter(pc.field("split") == "test").to_pandas()
    lost = np.where(test["flag"], test["label"] == 0, test["label"] * test["cost"])
    assert read_metrics(here / "refit")["splits"]["test"]["mean_cost"] == pytest.approx(lost.mean())


def test_a_label_column_alone_makes_no_row_known_at_predict(here):
    assert "got none" in succeed("predict", "graph", *GRAPH, "--out", "with").stderr
    rewrite("nodes.csv", spam=None)
    succeed("predict", "graph", *GRAPH, "--out", "without")
    assert read_scores(here / "with").drop_columns("label") == read_scores(here / "without").drop_columns("label")
    assert not pc.any(read_scores(here / "with")["known"]).as_py()
    assert "got none" not in succeed("predict", "graph", *GRAPH, "--labels", "labels.csv", "--out", "given").stderr


@both
def test_labels_at_predict_keep_the_split_of_the_fit_and_new_ones_are_known(here, kind):
    before = read_scores(here / kind).to_pandas()
    new = before.index[before["label"].isna()][:10]
    with (here / "labels.csv").open("a") as labels:
        labels.writelines(f"u{row},0\n" for row in new)
    succeed("predict", kind, *FILES[kind], "--labels", "labels.csv", "--out", "again")
    after = read_scores(here / "again").to_pandas()
    assert after["split"].equals(before["split"])
    assert list(after.index[after["known"] != before["known"]]) == list(new)


def test_predict_advises_only_flags_that_it_has(here):
    assert "Raise --max-sweeps" in fit("graph", "--method", "gnn", "--max-sweeps", 1).stderr
    stderr = predict("graph", model="refit").stderr
    assert "had not settled" in stderr
    assert set(re.findall("--[a-z-]+", stderr)) <= set(re.findall("--[a-z-]+", succeed("predict", "--help").stdout))


@both
def test_changed_units_are_warned_of_once_at_predict(here, kind):
    assert read_metrics(here / kind)["warnings"] == []
    rewrite("nodes.csv", amount=lambda table: pc.multiply(table["amount"], 100))
    stderr = predict(kind).stderr
    (warning,) = read_metrics(here / "again")["warnings"]
    assert 'those of the fit in "amount"' in warning
    assert stderr.count(warning) == 1
    with pytest.warns(DistCSWarning, match="amount"):
        dist_cs.load(kind).score_table(read(kind, label="spam"))


@both
def test_a_skewed_labelled_sample_is_warned_of(here, kind):
    rewrite("nodes.csv", spam=lambda table: pc.if_else(pc.greater(table["amount"], 12), table["spam"], None))
    fit(kind)
    assert any('unlabelled ones in "amount"' in warning for warning in read_metrics(here / "refit")["warnings"])


def test_formulas_and_markup_stay_text(here):
    odd = ["=1+1", "<script>alert(1)</script>", "@a", "-7", 'a,"b"\nc', "+é"]
    rewrite(
        "table.csv",
        id=lambda table: pa.array([*odd, *table["id"].to_pylist()[len(odd) :]]),
        spam=lambda table: pa.array([None] * len(odd) + table["spam"].to_pylist()[len(odd) :]),
        **{"=<b>": lambda table: np.r_[[9] * len(odd), np.arange(594) % 3 + 2 * table["spam"].to_numpy()[len(odd) :]]},
        **dict.fromkeys(["f0", "f1", "f2", "f3", "country", "amount"]),
    )
    succeed("fit", "table.csv", "--label", "spam", *QUICK["table"], "--budget", 20, "--out", "odd")
    assert read_scores(here / "odd")["id"][: len(odd)].to_pylist() == odd
    queue = read_queue(here / "odd")
    assert {"'=1+1", odd[1], "'@a", "-7", odd[4], "'+é"} <= set(queue["id"].to_pylist())
    assert queue["reasons"][0].as_py().startswith("'=<b> 9 (usual 1) (+")
    page = (here / "odd" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert "=&lt;b&gt; 9 (usual 1)" in page
    assert "<script>alert" not in page
    assert "=<b>" not in page


@both
def test_explain_gives_the_reasons_of_the_queue(here, kind):
    first = read_queue(here / kind).slice(0, 1).to_pylist()[0]
    split = ("--splits", f"{kind}/scores.parquet", "--split", "split")
    printed = succeed("explain", kind, *FILES[kind], *split, "--node", first["id"], "--top", 12).stdout.splitlines()
    assert printed[0] == f"{first['id']}: probability {first['probability']:.3g}, rank {first['rank']}, flagged"
    effects = {name: float(effect) for effect, _, name in (line.split(maxsplit=2) for line in printed[1:-2])}
    listed = [reason.rsplit(" ", 1) for reason in first["reasons"].split("; ")]
    assert listed[0][0] == max(effects, key=effects.get)
    for name, effect in listed:
        assert effects[name] == pytest.approx(float(effect.strip("()")), abs=0.006)  # both are rounded
    assert ("neighbour u" in first["reasons"]) == (kind == "graph")


def test_an_id_that_the_terminal_cannot_show_is_escaped(here):
    rewrite("nodes.csv", id=lambda table: ["中", *table["id"].to_pylist()[1:]])
    arguments = ("-m", "dist_cs", "explain", "table", "nodes.csv", "--node", "中")
    assert python(*arguments, env={**os.environ, "PYTHONIOENCODING": "cp1252"}).stdout.startswith(r"\u4e2d: ")
