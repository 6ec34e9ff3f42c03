"""A row's page against the files that it is about, and against the run that it explains."""

import re
import shlex
from html import unescape

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dist_cs
from dist_cs.data.transactions import card_transactions
from tests.cli.support import payment_tables, read_queue, succeed
from tests.report.support import words

PAYMENTS = card_transactions(900, seed=1).to_pandas().drop(columns="confirmed")
TIMED = ("tx.csv", "--link", "card", "--link", "merchant", "--time", "ts", "--label", "fraud", "--label-delay", "7d")
GRAPH = ("accounts.csv", "--edges", "payments.csv")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("evidence"), payment_tables()
    PAYMENTS.to_csv(folder / "tx.csv", index=False)
    given["accounts"].select(["id", "age", "fraud"]).to_pandas().to_csv(folder / "accounts.csv", index=False)
    given["payments"].select(["source", "target"]).to_pandas().to_csv(folder / "payments.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        succeed("fit", *TIMED, "--budget", 20, "--features", "--out", "timed")
        succeed("fit", *GRAPH, "--label", "fraud", "--budget", 12, "--stages", 0, "--features", "--out", "graph")
    return folder


@pytest.fixture(autouse=True)
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder


def explained(folder, *command):
    result = succeed(*command, "--out", "row.html", "--overwrite")
    return (folder / "row.html").read_text(encoding="utf-8"), result


def offered(run):
    """The words of the command that a report offers for a row."""
    page = (run / "report.html").read_text(encoding="utf-8")
    return shlex.split(unescape(re.search(r"<pre>dist-cs (explain .*?) --out row.html", page)[1]))


@pytest.mark.parametrize(("run", "files"), [("timed", TIMED[:1]), ("graph", GRAPH)])
def test_with_the_files_alone_a_row_has_the_rank_the_case_and_the_reasons_of_its_run(here, run, files):
    first = read_queue(here / run).to_pylist()[0]
    assert offered(here / run)[:3] == ["explain", run, files[0]]
    page, result = explained(here, "explain", run, *files, "--node", first["id"])
    assert f"probability {first['probability']:.3g}, rank {first['rank']}, flagged" in result.stdout
    assert f"It is queued for review, in case {first['case']}." in page
    assert f"It is confirmed {'' if first['label'] else 'not '}fraud" in page
    for reason in re.findall(r"(.*?) \(\+[\d.]+\)(?:; |$)", first["reasons"]):
        assert reason in words(page)


def test_the_command_that_a_prediction_offers_explains_that_prediction_with_its_warnings(here):
    succeed("predict", "graph", *GRAPH, "--budget", 3, "--out", "unlabelled")
    first = read_queue(here / "unlabelled").to_pylist()[0]
    page, result = explained(here, *offered(here / "unlabelled"), "--node", first["id"])
    assert f"probability {first['probability']:.3g}, rank {first['rank']}, flagged" in result.stdout
    assert "1 of 3 in the queue" in words(page)
    assert "fitted with known labels as inputs, but got none" in words(result.stderr)
    assert "fitted with known labels as inputs, but got none" in words(page)


def test_other_decision_flags_give_another_queue(here):
    last = read_queue(here / "graph").to_pylist()[-1]
    page, _ = explained(
        here, "explain", "graph", *GRAPH, "--labels", "accounts.csv", "--budget", 1, "--node", last["id"]
    )
    assert "It is not in the queue." in page


def test_a_timed_rows_page_lists_each_links_earlier_rows_with_what_was_known_then_and_later(here):
    rows, week = PAYMENTS.set_index("id"), pd.Timedelta(days=7)
    frauds = rows[rows.fraud == 1]
    row = frauds[frauds.card.duplicated() & (frauds.groupby("card").ts.diff() < week)].iloc[-1]
    page, _ = explained(here, "explain", "timed", "tx.csv", "--node", row.name)
    assert str(row.ts) in page
    assert page.count('class="plot"') == 2
    marked_later = 0
    for link, other in (("card", "merchant"), ("merchant", "card")):
        earlier = rows[(rows[link] == row[link]) & (rows.ts < row.ts)]
        section = page.partition(f"<h2>{link} {row[link]}</h2>")[2].partition("</table>")[0]
        assert f"{len(earlier)} earlier row" in section
        lines = [re.findall(r"<td>(.*?)</td>", line) for line in re.findall(r"<tr class.*?</tr>", section, re.DOTALL)]
        assert [line[-1] for line in lines[:2]] == [row.name, earlier.ts.idxmax()]
        assert len(lines) - 1 == min(len(earlier), 20)
        for time, *cells, then, later, id in lines[1:]:
            one = earlier.loc[id]
            assert (pd.Timestamp(time), cells[-1]) == (one.ts, one[other])
            assert f"{one.amount:.12g}" in cells
            verdict = "fraud" if one.fraud else "not fraud"
            due = one.ts + week
            assert (then, later) == ((verdict, "") if due < row.ts else ("", f"{verdict}, {due.date()}"))
            marked_later += later.startswith("fraud")
    assert marked_later


@pytest.mark.parametrize("run", ["timed", "graph"])
def test_the_features_have_the_names_of_the_reasons_and_of_the_reliance(here, run):
    features, model = pq.read_table(here / run / "features.parquet"), dist_cs.load(here / run)
    assert features["id"] == pq.read_table(here / run / "scores.parquet")["id"]
    assert features.num_columns - 1 == model._model.trees.forests[-1].width
    relied_on = {one["name"] for one in model.reliance_ if one["kind"] != "relation" and one["share"]}
    assert set() < relied_on <= set(features.column_names)
    rows = dist_cs.Graph.read("tx.csv", like=model) if run == "timed" else dist_cs.Graph.read(*GRAPH[::2], like=model)
    reasons = model.explain(rows, features["id"][-50:].to_pylist()).to_pandas().query("kind != 'neighbour'")
    assert set() < set(reasons.name) <= set(features.column_names)


def test_the_features_hold_what_their_names_say(here):
    timed = pd.read_parquet(here / "timed" / "features.parquet")
    assert timed.amount.tolist() == PAYMENTS.amount.tolist()
    model, features = dist_cs.load(here / "graph"), pd.read_parquet(here / "graph" / "features.parquet")
    graph = dist_cs.Graph.read(*GRAPH[::2], like=model)
    np.testing.assert_array_equal(features["arcs out"], np.diff(graph.arcs.indptr))
    known = pq.read_table(here / "graph" / "scores.parquet").to_pandas().eval("split == 'train' and label == 1")
    untrained = pd.read_parquet(here / "graph" / "scores.parquet").split != "train"
    age = model.encoder_.transform(graph.features)[:, 0]
    for way, arcs in (("out", graph.arcs), ("in", graph.arcs.T)):
        for name, values in (("mean scaled age", age), ("share known fraud", known.to_numpy(float))):
            means = arcs @ values / np.maximum(arcs.sum(axis=1), 1e-9)
            np.testing.assert_allclose(
                features[f"neighbours by edges {way}: {name}"][untrained], means[untrained], atol=1e-5
            )


def test_features_go_with_their_run_and_a_users_own_file_of_that_name_stays(here):
    again = ("predict", "timed", "tx.csv", "--from", "2024-04-01", "--reasons", 0, "--out", "later", "--overwrite")
    succeed(*again, "--features")
    assert pq.read_table("later/features.parquet")["id"] == pq.read_table("later/scores.parquet")["id"]
    succeed(*again)
    assert not (here / "later" / "features.parquet").exists()
    (here / "later" / "features.parquet").write_text("mine")
    succeed(*again)
    assert (here / "later" / "features.parquet").read_text() == "mine"
