"""`predict --state`, and what every `predict` says about rows that are unlike the fit's."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dist_cs import DistCSWarning, Graph, InputError, Live
from dist_cs.data.spellings import loose_names
from dist_cs.data.transactions import card_transactions
from dist_cs.decision.monitoring import NewRows, compare
from tests.cli.support import dist_cs, read_metrics, read_queue, read_scores, succeed
from tests.live.support import TIMED, as_json, batch, chances, fit, logged

ROWS = card_transactions(2_500, days=160).drop_columns("confirmed").to_pandas()
FITTED, NEW = ROWS.ts < "2024-04-20", ROWS.ts >= "2024-06-02"
TODAY = ROWS[NEW].drop(columns="fraud")
RESPELT = {
    "case": (TODAY.card.str.upper(), "spelt in another way"),
    "a prefix": ("visa" + TODAY.card, "hardly any that the earlier rows hold"),
    "blank": (None, "are blank"),
}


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
        (TODAY, {"id": ["t9", "nobody"], "fraud": [1, 1]}, "--unknown-ids skip"),
    ],
    ids=["no ids", "an id again", "a gap", "an unknown label"],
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


@pytest.mark.parametrize(
    ("flagged", "rows", "alarm"),
    [(50, 1_000, False), (110, 1_000, False), (400, 1_000, True), (2, 1_000, True), (4, 10, False), (0, 20, False)],
)
def test_the_share_of_flags_is_unusual_only_if_far_from_the_fits_and_beyond_chance(started, flagged, rows, alarm):
    """The cut-off is one above which a twentieth of the fit's latest rows lay."""
    decider, policy = started[1].decider_, started[1].policy()
    threshold = np.quantile(batch(started[1], ROWS[FITTED])[-FITTED.sum() // 5 :], 0.95)
    new = NewRows(rows, flagged, threshold, pa.table({}))
    (check,), warnings = compare(new, decider.usual, decider.profile, policy)
    assert (check["value"], check["alarm"], len(warnings)) == (flagged / rows, alarm, alarm)
    assert check["usual"] == pytest.approx(0.05, abs=0.015)


def test_less_history_than_the_fits_is_refused_unless_it_is_meant(model):
    result = predict(TODAY, "--state", "new", run=dist_cs)
    assert (result.exit_code, "Too little history" in result.stderr) == (2, True)
    with Live(model, "new") as live, pytest.raises(InputError, match=r"Too little history.*trust"):
        live.score(as_json(TODAY))
    assert not logged("new")["rows"]
    assert "less history than the fit's" in predict(TODAY[:-2], "--state", "new", "--trust", "ts").stderr
    assert "Too little history" in predict(TODAY[-2:], "--state", "new", run=dist_cs).stderr
    with Live(model, "new") as live, pytest.raises(InputError, match="Too little history"):
        live.application()
    with Live(model, "new", trust="ts") as live, pytest.warns(DistCSWarning, match="less history"):
        np.testing.assert_array_equal(chances(live.score(as_json(TODAY))), batch(model, TODAY))


def test_a_state_may_start_later_than_the_fit_with_rows_that_are_only_history(model, tmp_path):
    rows = ROWS[ROWS.ts >= "2024-02-01"]
    assert "--from" in predict(rows, "--state", "new", run=dist_cs).stderr
    predict(rows, "--from", "2024-06-02", "--reasons", 0)
    expected = read_scores(tmp_path / "out").select(["id", "probability"])
    for some, flags in ((rows, ["--from", "2024-06-02"]), (None, [])):
        predict(some, "--state", "new", "--reasons", 0, *flags)
        assert read_scores(tmp_path / "out").select(["id", "probability"]).equals(expected)


def test_a_first_file_that_has_lost_its_cases_is_refused(model):
    result = predict(ROWS.assign(fraud=0), "--state", "new", run=dist_cs)
    assert (result.exit_code, "The fit knew about" in result.stderr) == (2, True)
    assert not logged("new")["rows"]


@pytest.mark.parametrize("name", RESPELT)
def test_a_link_in_another_spelling_is_refused_with_a_state_as_without(model, name):
    card, cause = RESPELT[name]
    today = TODAY.assign(card=card)
    whole, before = pd.concat([ROWS[~NEW], today]), logged("state")
    for rows, flags in ((whole, []), (whole, ["--state", "new"]), (today, ["--state", "state"])):
        result = predict(rows, "--from", "2024-06-02", *flags, run=dist_cs)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    with Live(model, "state") as live, pytest.raises(InputError, match=cause) as refusal:
        live.score(as_json(today))
    assert refusal.value.column == "card"
    assert logged("state") == before
    with Live(model, "state", trust="card") as live:
        assert len(live.score(as_json(today))) == len(today)


def test_one_row_with_a_twin_of_a_known_value_is_refused(model):
    first, second = as_json(TODAY[:2])
    with Live(model, "state") as live:
        live.score(first | {"card": 7})
        for card in ("007", first["card"].upper()):
            with pytest.raises(InputError, match="spelt in another way"):
                live.score(second | {"card": card})
        assert live.score(second | {"card": "7.0"}, remember=False) == live.score(second | {"card": 7})


@given(st.lists(st.text("aZ07", min_size=1), max_size=4))
def test_plain_values_are_loosened_as_any_others(values):
    assert loose_names(values) == loose_names([*values, "x-1"])[:-1]


def test_the_features_of_a_state_are_those_of_a_batch(model, tmp_path):
    predict(ROWS.assign(fraud=ROWS.fraud.mask(NEW)), "--from", "2024-06-02", "--features")
    expected = pd.read_parquet("out/features.parquet")
    for rows in (TODAY, None):
        predict(rows, "--state", "state", "--from", "2024-06-02", "--features")
        pd.testing.assert_frame_equal(pd.read_parquet("out/features.parquet"), expected, check_exact=True)
    fit(Graph.read(ROWS[FITTED], **TIMED), seed=1).save("other")
    result = dist_cs("predict", "other", "--state", "state", "--features", "--out", "none")
    assert (result.exit_code, "another model" in result.stderr) == (2, True)


def test_a_prepared_folder_is_refused_with_the_cause(model, tmp_path):
    ROWS.to_csv("all.csv", index=False)
    succeed("prepare", "all.csv", "--link", "card", "--time", "ts", "--label", "fraud", "--out", "prepared")
    result = dist_cs("predict", "model", "prepared", "--state", "new", "--out", "out")
    assert (result.exit_code, "is a prepared folder" in result.stderr) == (2, True)
    assert not (tmp_path / "new").exists()
