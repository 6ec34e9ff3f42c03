"""A state over months: restarts, damage, another model, forgetting, and what is refused."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from dist_cs import CIHL, DistCSWarning, Graph, InputError, Live, RunError, Table, load
from dist_cs.live import folder, log
from dist_cs.live.history import LiveHistory
from tests.cli.support import dist_cs, succeed
from tests.live.support import ROWS, TIMED, as_json, batch, cards, chances, fit, logged
from tests.store.keep_models import KEPT

SENT = as_json(ROWS)


@pytest.fixture
def state(tmp_path):
    """A closed state of the first 300 rows."""
    with Live(cards(), tmp_path / "state") as live:
        live.score([row | {"note": f"note {row['id']}."} for row in SENT[:300]])
    return tmp_path / "state"


@pytest.fixture
def replayed(monkeypatch):
    """How many rows and labels each start has taken from the log."""
    counts, replay = [], LiveHistory.replay
    monkeypatch.setattr(LiveHistory, "replay", lambda *given: counts.append(replay(*given)) or counts[-1])
    return counts


def assert_goes_on(state, model=None):
    with Live(model or cards(), state) as live:
        np.testing.assert_array_equal(chances(live.score(SENT[300:])), batch(model or cards(), ROWS)[300:])


def test_a_restart_replays_only_what_came_after_the_last_snapshot(tmp_path, replayed, monkeypatch):
    monkeypatch.setattr(folder, "_BETWEEN", 250)
    live = Live(cards(), tmp_path)
    live.score(SENT[:260]), live.score(SENT[260:300])
    live.ledger.folder.close(save=False)
    assert_goes_on(tmp_path)
    Live(cards(), tmp_path).close()
    assert replayed == [0, 40, 0]


@pytest.mark.parametrize("damage", ["cut short", "a bit", "empty", "gone"])
def test_a_damaged_snapshot_is_rebuilt_from_the_log(state, damage, replayed, tmp_path):
    for number, file in enumerate(path for path in sorted((state / "snapshot").rglob("*")) if path.is_file()):
        copy = shutil.copytree(state, tmp_path / str(number)) / file.relative_to(state)
        whole = bytearray(file.read_bytes())
        whole[len(whole) // 2] ^= 1
        copy.write_bytes({"cut short": whole[: len(whole) // 3], "a bit": whole}.get(damage, b""))
        if damage == "gone":
            copy.unlink()
        assert_goes_on(tmp_path / str(number))
    assert set(replayed) == {300}


def test_a_snapshot_that_is_ahead_of_a_restored_log_is_not_used(state, tmp_path):
    shutil.copy(state / "log.sqlite", tmp_path / "backup")
    assert_goes_on(state)
    shutil.copy(tmp_path / "backup", state / "log.sqlite")
    assert_goes_on(state)


def test_a_damaged_log_is_named(state):
    (state / "log.sqlite").write_bytes(b"something else" * 1_000)
    with pytest.raises(RunError, match="Restore it from a copy"):
        Live(cards(), state)


def test_a_second_writer_is_refused_until_the_first_has_gone(state):
    with Live(cards(), state) as live, pytest.raises(InputError, match="one writer at a time"):
        Live(cards(), state)
    with pytest.raises(RunError, match="closed"):
        live.score(SENT[300])
    assert_goes_on(state)


def test_a_new_model_gets_the_whole_history_and_earlier_answers_stand(tmp_path):
    """The first model does not read the merchant, which the log keeps all the same."""
    with Live(fit(Graph.read(ROWS, **TIMED | {"link": "card"}, drop="merchant")), tmp_path) as live:
        first = live.score(SENT[:300])
    assert_goes_on(tmp_path)
    with Live(cards(), tmp_path) as live:
        assert live.score(SENT[:300]) == first


def test_a_plain_tables_model_cannot_spoil_a_history(state):
    plain, before = CIHL(cost=5, trees=5).fit(Table.read(ROWS[["amount", "fraud"]], label="fraud")), logged(state)
    with pytest.raises(InputError, match="model of a plain table"):
        Live(plain, state)
    assert logged(state) == before
    Live(cards(), state).close()


def test_forgetting_leaves_the_state_that_the_later_rows_alone_would(state, tmp_path):
    cards().save(tmp_path / "model")
    words, before = ["forget", tmp_path / "model", "--state", state, "--before", "2024-02-01"], logged(state)
    assert "Too little history" in dist_cs(*words).stderr
    assert logged(state) == before
    result = succeed(*words, "--trust", "ts")
    kept = ROWS[ROWS.ts >= "2024-02-01"]
    gone = len(ROWS) - len(kept)
    assert f"Forgot {gone} rows" in result.stdout
    assert "less history than the fit's" in result.stderr
    assert [row[1] for row in logged(state)["rows"]] == ROWS.id[gone:300].tolist()
    left = b"".join(file.read_bytes() for file in state.rglob("*") if file.is_file())
    assert [f"note {id}.".encode() in left for id in ROWS.id[:300]] == [row >= gone for row in range(300)]
    with Live(cards(), state, trust="ts") as live, pytest.warns(DistCSWarning, match="less history"):
        np.testing.assert_array_equal(chances(live.score(SENT[300:])), batch(cards(), kept)[300 - gone :])
    with Live(cards(), state) as live, pytest.raises(InputError, match="nothing would be left"):
        live.forget("2042-01-01")


def test_a_row_far_past_the_present_needs_the_machines_clock_or_a_wider_gap(state):
    far = SENT[300] | {"ts": "2024-05-01 10:00:01"}
    with Live(cards(), state) as live:
        with pytest.raises(InputError, match="--max-gap"):
            live.score(far)
        assert not live.score(far | {"ts": datetime.now()}, remember=False)["late"]
    with Live(cards(), state, max_gap="60d") as live:
        assert not live.score(far)["late"]


def test_a_typo_cannot_start_a_state_in_the_future(tmp_path):
    with Live(cards(), tmp_path) as live:
        with pytest.raises(InputError, match="after the last row of the fit"):
            live.score(SENT[0] | {"ts": "2924-01-01 10:00:01"})
        np.testing.assert_array_equal(chances(live.score(ROWS)), batch(cards(), ROWS))


def test_a_stray_early_time_neither_starts_a_state_nor_joins_one(tmp_path):
    stray = SENT[0] | {"id": "stray", "ts": "1970-01-01 00:00:00"}
    with Live(cards(), tmp_path) as live:
        answers = []
        for rows in (ROWS[:300], ROWS[300:]):
            with pytest.raises(InputError, match="before all other rows"):
                live.score(stray)
            answers += live.score(rows)
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS))
    with Live(cards(), tmp_path, trust="ts") as live:
        assert live.score(stray)["late"]


def test_labels_may_come_as_a_filtered_frame(state):
    with Live(cards(), state) as live:
        assert live.label(ROWS.loc[[3, 20, 21], ["id", "fraud"]]) == {"taken": 3, "unknown": []}


def test_a_word_among_a_frames_numbers_is_refused_by_its_column(state):
    rows = ROWS.tail(2).drop(columns="fraud").assign(amount=[1.5, "x"])
    with Live(cards(), state) as live, pytest.raises(InputError, match="amount"):
        live.score(rows)


def test_a_budget_flags_above_its_last_lead(tmp_path):
    graph = Graph.read(ROWS.assign(fraud=ROWS.fraud.where(ROWS.index < 420)), **TIMED)
    model = fit(graph, budget=5)
    last = model.queue(graph)["probability"][-1].as_py()
    with pytest.warns(DistCSWarning, match="last lead"), Live(model, tmp_path) as live:
        answers = live.score(SENT)
    assert live.cutoff.threshold == last
    assert [answer["flag"] for answer in answers] == (chances(answers) > last).tolist()


def test_an_older_model_with_a_budget_needs_a_threshold(tmp_path):
    model = load(KEPT / "format-2" / "timed").set_params(budget=5)
    with pytest.raises(InputError, match="--threshold"):
        Live(model, tmp_path)
    with Live(model, tmp_path, threshold=0.3) as live:
        assert live.cutoff.threshold == 0.3


def test_a_static_graph_is_refused_and_no_state_is_made(tmp_path):
    with pytest.raises(InputError, match="static graph"):
        Live(KEPT / "format-2" / "linked", tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        Live(cards(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_state_of_a_later_format_is_refused(state):
    with closing(sqlite3.connect(state / "log.sqlite")) as database:
        database.execute("PRAGMA user_version=99")
    with pytest.raises(InputError, match="Upgrade dist-cs"):
        Live(cards(), state)


@pytest.mark.parametrize("order", ["counting", "mostly counting", "random", "one hash"])
def test_every_id_is_found_again_however_ids_come_and_memory_holds_few(order, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_UNINDEXED", 60)
    if order == "one hash":
        monkeypatch.setattr(log, "_hashes", lambda ids: [7] * len(ids))
    rng = np.random.default_rng(0)
    spread = {"counting": 0, "mostly counting": 5}.get(order, 1e6)
    ids = np.argsort(np.arange(len(SENT)) + spread * rng.random(len(SENT))).tolist()
    rows, answers = [row | {"id": 2 * id} for row, id in zip(SENT, ids, strict=True)], []
    for _ in range(3):
        with Live(cards(), tmp_path, trust="ts") as live:
            for count in rng.integers(1, 20, 15).tolist():
                answers += live.score(rows[len(answers) :][:count])
                assert len(live.ledger.log._ends.unindexed) < 60
            with pytest.raises(ZeroDivisionError), live.ledger.together():
                live.score(rows[len(answers) :][:70]), 1 / 0
            assert live.score(rows[: len(answers)]) == answers
            assert live.label([{"id": 2 * id + 1, "label": 0} for id in ids])["taken"] == 0
    assert len(logged(tmp_path)["rows"]) == len(answers)
    with Live(cards(), tmp_path, trust="ts") as live, pytest.warns(DistCSWarning, match="less history"):
        gone = live.forget("2024-02-01")
    with Live(cards(), tmp_path) as live:
        assert live.label([{"id": row["id"], "label": 0} for row in rows])["taken"] == len(answers) - gone
