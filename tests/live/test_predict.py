"""`predict --state`, and what every `predict` says about rows that are unlike the fit's."""

import shutil

import numpy as np
import pandas as pd
import pytest

from dist_cs import Graph, Live
from dist_cs.data.transactions import card_transactions
from tests.cli.support import dist_cs, read_metrics, read_queue, read_scores, succeed
from tests.live.support import TIMED, as_json, batch, chances, fit, logged

ROWS = card_transactions(2_500, days=160).drop_columns("confirmed").to_pandas()
FITTED, NEW = ROWS.ts < "2024-04-20", ROWS.ts >= "2024-06-02"
TODAY = ROWS[NEW].drop(columns="fraud")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """A model, and a state of all the rows before the new ones."""
    folder = tmp_path_factory.mktemp("started")
    model = fit(Graph.read(ROWS[FITTED], **TIMED))
    model.save(folder / "model")
    with Live(model, folder / "state") as live:
        live.score(as_json(ROWS[~NEW]))
    return folder, model


@pytest.fixture
def model(started, tmp_path, monkeypatch):
    shutil.copytree(started[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return started[1]


def predict(rows, *flags, run=succeed):
    if rows is not None:
        rows.to_csv("rows.csv", index=False)
    return run("predict", "model", *([] if rows is None else ["rows.csv"]), *flags, "--out", "out", "--overwrite")


def alarms(folder):
    return {(check["kind"], check["name"]) for check in read_metrics(folder)["monitoring"] if check["alarm"]}


def test_a_day_gets_the_scores_and_the_queue_of_a_batch_and_a_repeat_changes_nothing(model, tmp_path):
    out = tmp_path / "out"
    predict(ROWS.assign(fraud=ROWS.fraud.mask(NEW)), "--from", "2024-06-02")
    scores, queue, checks = read_scores(out), read_queue(out), read_metrics(out)["monitoring"]
    for _ in range(2):
        predict(TODAY, "--state", "state")
        columns = ["id", "rank", "probability", "flag"]
        assert read_scores(out).select(columns).equals(scores.select(columns))
        assert read_queue(out)["id"] == queue["id"]
        assert read_queue(out)["reasons"].null_count == 0 < len(queue)
        assert [one["words"] for one in read_metrics(out)["monitoring"]] == [one["words"] for one in checks]
        assert not read_metrics(out)["warnings"]
        assert len(logged("state")["rows"]) == len(ROWS)


def test_with_no_rows_it_reads_beside_a_writer_and_gives_the_scores_that_they_got(model, tmp_path):
    with Live(model, "state") as live:
        answers = live.score(as_json(TODAY))
        closed = max(answers, key=lambda answer: answer["probability"])["id"]
        live.label(closed, 1)
        before = logged("state")
        predict(None, "--state", "state", "--from", "2024-06-02", "--budget", 5)
        assert "one writer" in predict(TODAY, "--state", "state", run=dist_cs).stderr
        assert logged("state") == before
    np.testing.assert_array_equal(read_scores(tmp_path / "out")["probability"], chances(answers))
    queue = read_queue(tmp_path / "out")["id"].to_pylist()
    assert len(queue) == 5
    assert closed not in queue


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (TODAY.drop(columns="id"), None, "need ids"),
        (pd.concat([TODAY, ROWS[:1].assign(amount=1e6, fraud=None)])[TODAY.columns], None, "counts once"),
        (TODAY.assign(ts=TODAY.ts + pd.Timedelta(days=30)), {"id": ["t9"], "fraud": [1]}, "--max-gap"),
        (TODAY.assign(card=TODAY.card.str.upper()), None, "spelt in another way"),
        (TODAY, {"id": ["t9", "nobody"], "fraud": [1, 1]}, "--unknown-ids skip"),
    ],
    ids=["no ids", "an id again", "a gap", "spelling", "an unknown label"],
)
def test_a_refused_file_changes_nothing(model, rows, labels, cause):
    pd.DataFrame(labels).to_csv("labels.csv", index=False)
    before = logged("state")
    flags = ["--labels", "labels.csv"] if labels else []
    result = predict(rows, "--state", "state", "--trust", "ts", *flags, run=dist_cs)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert logged("state") == before


@pytest.mark.parametrize("with_state", [True, False])
def test_new_cards_other_amounts_and_labels_that_stopped_are_reported(model, tmp_path, with_state):
    odd = TODAY.assign(card=[f"c{9_000 + row}" for row in range(len(TODAY))], amount=100 * TODAY.amount)
    rows = pd.concat([ROWS[~NEW].assign(fraud=ROWS.fraud.where(FITTED)), odd])
    if with_state:
        with Live(model, "stale") as live:
            live.score(as_json(rows[: -len(odd)]))
        result = predict(odd, "--state", "stale", "--reasons", 0)
    else:
        result = predict(rows, "--from", "2024-06-02", "--reasons", 0)
    assert alarms(tmp_path / "out") - {("flagged", "")} == {("unseen", "card"), ("drift", "amount"), ("label_age", "")}
    for words in ("never seen before", "newest label"):
        assert words in result.stderr
        assert words in result.stdout
        assert words in (tmp_path / "out" / "report.html").read_text()


def test_a_flood_of_flags_raises_the_alarm_and_an_ordinary_week_does_not(model):
    """The costliest payment so far comes again and again."""
    known = batch(model, ROWS[~NEW])
    worst, threshold = ROWS.iloc[known.argmax()], np.quantile(known[FITTED[~NEW]][-300:], 0.97)
    flood = TODAY.assign(id="x" + TODAY.id, ts=TODAY.ts.max() + pd.to_timedelta(TODAY.index, "s"))
    found = []
    for rows in (TODAY, flood.assign(**worst[["card", "merchant", "amount", "online"]])):
        with Live(model, "state", threshold=threshold) as live:
            live.score(as_json(rows))
            found.append({check["kind"] for check in live.checks() if check["alarm"]})
    assert found == [set(), {"flagged", "drift"}]
