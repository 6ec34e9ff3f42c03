"""The service: what it answers, what it refuses, and that a refusal changes nothing."""

import asyncio
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dist_cs import Live
from dist_cs.live.log import Log
from dist_cs.live.openapi import MOST_BYTES, MOST_ENTRIES
from dist_cs.live.service import GroupCommit
from tests.cli.support import dist_cs
from tests.live.support import ROWS, Client, as_json, batch, cards, chances, in_a_thread, logged

SENT = as_json(ROWS)
NEXT = SENT[300]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A client, and the state of its service, which holds 300 rows. No test may change it."""
    state = tmp_path_factory.mktemp("state")
    live = Live(cards(), state)
    live.score(SENT[:300])
    with in_a_thread(live.application()) as port:
        yield Client(port), state


def samples(text):
    families = text_string_to_metric_families(text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_rows_and_lists_get_the_batchs_scores_and_a_repeat_its_first_answer(tmp_path):
    with in_a_thread(Live(cards(), tmp_path).application()) as port:
        ask = Client(port)
        answers = [*ask("/score", SENT[:450])[1], *(ask("/score", row)[1] for row in SENT[450:])]
        assert ask("/score", SENT[7] | {"fraud": None}) == (200, answers[7])
        assert ask("/score", []) == (200, [])
        labels = [{"id": "t7", "label": 1}, {"id": "nobody", "label": 0}]
        assert ask("/labels", labels) == (200, {"taken": 1, "unknown": ["nobody"]})
        found = samples(ask("/metrics")[1])
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS))
    assert answers[0].keys() == {"id", "probability", "flag", "late"}
    assert found["dist_cs_rows_total",] == found["dist_cs_state_rows",] == len(ROWS)
    assert found["dist_cs_flagged_total",] == sum(answer["flag"] for answer in answers)
    assert found["dist_cs_requests_total", "/score", "200"] == 53
    assert (tmp_path / "snapshot").exists()


@pytest.mark.parametrize(
    ("path", "body", "status", "column", "cause"),
    [
        ("/score", b'{"id": ', 400, None, "not JSON"),
        ("/score", b"", 400, None, "not JSON"),
        ("/score", b'{"id": "\xff"}', 400, None, "not JSON"),
        ("/score", json.dumps(NEXT | {"amount": float("nan")}).encode(), 400, None, "not JSON"),
        ("/score", b"[" * 100_000 + b"]" * 100_000, 400, None, "not JSON"),
        ("/score", NEXT | {"note": json.loads("[" * 50 + "]" * 50)}, 422, "note", "nested"),
        ("/score", b" " * (MOST_BYTES + 1), 413, None, "8,388,608 bytes"),
        ("/score", [{}] * (MOST_ENTRIES + 1), 413, None, "10,000 entries"),
        ("/score", 17, 422, None, "A row is an object"),
        ("/score", {name: NEXT[name] for name in NEXT if name != "amount"}, 422, "amount", "lacks"),
        ("/score", {name: NEXT[name] for name in NEXT if name != "id"}, 422, "id", "need ids"),
        ("/score", NEXT | {"amount": "plenty"}, 422, "amount", "not a number"),
        ("/score", NEXT | {"card": ["c1"]}, 422, "card", "a list"),
        ("/score", NEXT | {"card": "c" * 2_000}, 422, "card", "longer than"),
        ("/score", NEXT | {"ts": "teatime"}, 422, "ts", "teatime"),
        ("/score", NEXT | {"ts": None}, 422, "ts", "blank"),
        ("/score", NEXT | {"ts": "2042-03-01 10:00:01"}, 422, "ts", "--max-gap"),
        ("/score", NEXT | {"fraud": "perhaps"}, 422, "fraud", "classes"),
        ("/score", [NEXT, SENT[301] | {"amount": "plenty"}], 422, "amount", "Entry 2 of 2"),
        ("/score", SENT[5] | {"amount": 1e6}, 409, "amount", "counts once"),
        ("/score", [NEXT, NEXT | {"card": "other"}], 409, "card", "counts once"),
        ("/score?remembr=false", NEXT, 422, None, "remembr"),
        ("/score?remember=perhaps", NEXT, 422, None, "true or false"),
        ("/score?reasons=-1", NEXT, 422, None, "whole number"),
        ("/labels", [{"id": "t1", "label": 1}, {"id": "t2", "label": "perhaps"}], 422, "label", "classes"),
        ("/labels", [{"id": "t250", "label": 1, "time": "2023-01-01 10:00"}], 422, "time", "before its row"),
        ("/labels", [{"id": "t1", "verdict": 1}], 422, None, "verdict"),
        ("/scores", NEXT, 404, None, "/openapi.json"),
        ("/score", None, 405, None, "/openapi.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_status_and_changes_nothing(service, path, body, status, column, cause):
    ask, state = service
    before = logged(state)
    found, answer = ask(path, body)
    assert (found, answer.get("column")) == (status, column)
    assert cause in answer["error"]
    assert logged(state) == before
    assert ask("/score?remember=false", NEXT)[1]["probability"] == batch(cards(), ROWS)[300]


def test_no_web_page_can_post_to_a_service_on_loopback(service):
    ask, state = service
    before = logged(state)
    assert ask("/score", NEXT, content_type="text/plain")[0] == 415
    assert ask("/score", NEXT, host="shop.example:8000")[0] == 403
    assert ask("/metrics", host="localhost.example")[0] == 403
    assert [ask("/health", host=host)[0] for host in ("localhost:8000", "[::1]:8000", "127.0.0.2")] == [200] * 3
    assert logged(state) == before


def test_a_token_is_needed_for_all_but_health(tmp_path):
    with in_a_thread(Live(cards(), tmp_path).application("sesame")) as port:
        ask, row = Client(port), SENT[0]
        for given in ({}, {"authorization": "Bearer sesam"}, {"authorization": "Basic sesame"}):
            assert [ask(*one, **given)[0] for one in (("/score", row), ("/metrics",), ("/health",))] == [401, 401, 200]
        assert not logged(tmp_path)["rows"]
        assert ask("/score", row, authorization="Bearer sesame", host="scores.example")[0] == 200


def test_a_host_that_lets_others_in_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.delenv("DIST_CS_TOKEN", raising=False)
    result = dist_cs("serve", tmp_path / "no model", "--state", tmp_path / "state", "--host", "0.0.0.0")
    assert result.exit_code == 2
    assert "DIST_CS_TOKEN" in result.stderr
    assert not (tmp_path / "state").exists()


def test_reasons_are_the_same_on_trial_at_first_and_when_asked_again(tmp_path):
    with in_a_thread(Live(cards(), tmp_path).application()) as port:
        ask = Client(port)
        ask("/score", SENT[:300])
        tried, first = ask("/score?reasons=3&remember=false", NEXT), ask("/score?reasons=3", NEXT)
        ask("/score", SENT[301:])
        assert tried == first == ask("/score?reasons=3", NEXT)
    assert 1 <= len(first[1]["reasons"]) <= 3


def test_the_schema_has_the_models_own_columns(service):
    ask, _ = service
    row = ask("/openapi.json")[1]["components"]["schemas"]["Row"]
    assert set(row["required"]) == {"id", "ts", "card", "merchant", "amount", "online"}
    assert row["properties"]["amount"]["type"] == ["number", "null"]


def test_requests_that_arrive_together_share_a_sync_and_not_a_refusal(tmp_path, monkeypatch):
    live, commits, commit = Live(cards(), tmp_path, max_gap="1000d", trust="ts"), [], Log.commit
    monkeypatch.setattr(Log, "commit", lambda log: commits.append(commit(log)))
    bodies = [row | {"amount": "plenty"} if place % 10 == 0 else row for place, row in enumerate(SENT[:400])]

    def send(some):
        ask = Client(port)
        return [ask("/score", body)[0] for body in some]

    with in_a_thread(live.application()) as port, ThreadPoolExecutor(8) as pool:
        statuses = np.concatenate(list(pool.map(send, [bodies[first : first + 50] for first in range(0, 400, 50)])))
    assert statuses.tolist() == [422 if place % 10 == 0 else 200 for place in range(400)]
    assert len(logged(tmp_path)["rows"]) == 360
    assert len(commits) < 360


def test_a_full_disk_refuses_requests_and_loses_nothing(tmp_path):
    """SQLite's limit on a file's pages gives the error of a full disk."""
    live, answers = Live(cards(), tmp_path), []
    log = live.ledger.log
    with in_a_thread(live.application()) as port:
        ask = Client(port)
        log.execute(f"PRAGMA max_page_count={log.execute('PRAGMA page_count').fetchone()[0] + 12}")
        while (found := ask("/score", SENT[len(answers) : len(answers) + 5]))[0] == 200:
            answers += found[1]
        assert found[0] == 503
        assert "full" in found[1]["error"]
        assert ask("/health")[0] == ask("/score", SENT[len(answers)])[0] == 503
        assert samples(ask("/metrics")[1])["dist_cs_ready",] == 0
        assert 0 < len(logged(tmp_path)["rows"]) == len(answers)
        log.execute("PRAGMA max_page_count=1000000")
        assert ask("/health")[1]["ready"]
        answers += ask("/score", SENT[len(answers) :])[1]
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS))


def test_a_commit_that_fails_is_not_answered(tmp_path, monkeypatch):
    def fail(log):
        raise sqlite3.OperationalError("disk I/O error")

    with in_a_thread(Live(cards(), tmp_path).application()) as port:
        ask = Client(port)
        ask("/score", SENT[:300])
        with monkeypatch.context() as patch:
            patch.setattr(Log, "commit", fail)
            assert ask("/score", SENT[300:350])[0] == 503
        answers = ask("/score", SENT[300:])[1]
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS)[300:])


def test_a_cancelled_request_does_not_hold_up_those_that_came_with_it(tmp_path):
    async def three(live):
        commit = GroupCommit(live.ledger)
        tasks = [asyncio.create_task(commit(partial(live.score, row))) for row in SENT[:3]]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with Live(cards(), tmp_path) as live:
        first, *answers = asyncio.run(three(live))
    assert isinstance(first, asyncio.CancelledError)
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS)[1:3])
    assert len(logged(tmp_path)["rows"]) == 3
