"""A real service that is killed, stopped, starved of disk, and sent a million requests."""

import http.client
import resource
import socket
import sqlite3
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from itertools import count

import numpy as np
import orjson
import psutil
import pytest

from dist_cs import Live
from tests.cli.support import python
from tests.live.support import ROWS, Client, as_json, batch, cards, chances, logged, serving

pytestmark = pytest.mark.slow

CLIENTS, KILLS = 4, 50
CONNECTIONS, REQUESTS = 32, 1_000_000
START = datetime(2024, 1, 1, 0, 0, 1)


@pytest.fixture
def service(tmp_path):
    """Starts the service on one state. Afterwards its log must show no traceback."""
    cards().save(tmp_path / "model")
    yield lambda **how: serving(tmp_path / "model", tmp_path / "state", log=tmp_path / "errors", **how)
    assert "Traceback" not in (tmp_path / "errors").read_text()


def payment(number):
    """There are 200 cards and 20 merchants, and a payment every 20 seconds."""
    mixed = number * 2_654_435_761 % 2**32
    when = (START + timedelta(seconds=20 * number)).isoformat()
    links = {"card": f"c{mixed % 200}", "merchant": f"m{mixed // 200 % 20}"}
    return {"id": f"p{number}", "ts": when, **links, "amount": mixed % 9_973 / 50, "online": "no"}


def send_until_gone(port, numbers, answered, unanswered):
    """Send rows, lists of them and labels, first those that got no answer before, as a careful client would."""
    ask = Client(port)
    with suppress(OSError, http.client.HTTPException):
        while True:
            if not unanswered:
                first = next(numbers)
                unanswered += [payment(first), *(payment(next(numbers)) for _ in range(3 * (first % 5 == 0)))]
            status, answers = ask("/score", unanswered)
            assert status == 200, answers
            answered |= {answer["id"]: answer["probability"] for answer in answers}
            unanswered.clear()
            if len(answered) % 7 == 0:
                assert ask("/labels", [{"id": answers[0]["id"], "label": len(answered) % 2}])[0] == 200


def test_after_fifty_kills_every_answered_row_is_there_once_and_the_scores_are_undisturbed(service, tmp_path):
    """Snapshots are written all the time here, so that some of the kills fall into one."""
    (tmp_path / "sitecustomize.py").write_text("from dist_cs.live import folder\nfolder._BETWEEN = 40\n")
    path = {"PYTHONPATH": ":".join([str(tmp_path), *sys.path])}
    rng, numbers, answered, unanswered = np.random.default_rng(0), count(), {}, [[] for _ in range(CLIENTS)]
    for _ in range(KILLS):
        with ThreadPoolExecutor(CLIENTS) as pool, service(environment=path) as process:
            clients = [pool.submit(send_until_gone, process.port, numbers, answered, own) for own in unanswered]
            time.sleep(rng.uniform(0.1, 0.6))
            process.kill()
        assert [client.result() for client in clients] == [None] * CLIENTS
        found = [(row.id, row.probability) for row in logged(tmp_path / "state")["rows"]]
        assert len(dict(found)) == len(found)
        assert dict(found).items() >= answered.items()
    assert len(answered) > 20 * KILLS

    # The same requests in the same order, to a state that is never disturbed.
    taken, later = logged(tmp_path / "state"), [payment(next(numbers)) for _ in range(500)]
    with Live(cards(), tmp_path / "calm") as calm:
        for _, id, _, label, *rest in sorted(taken["rows"] + taken["labels"]):
            if rest:
                assert calm.score(payment(int(id[1:])))["probability"] == rest[1]
            else:
                calm.label(id, label)
        expected = calm.score(later)
    with service() as process:
        assert Client(process.port)("/score", later) == (200, expected)
        second = python("-m", "dist_cs", "serve", tmp_path / "model", "--state", tmp_path / "state", "--port", 0)
    assert (second.returncode, "one writer" in second.stderr) == (2, True)


def test_sigterm_under_load_ends_cleanly_with_a_snapshot(service, tmp_path):
    answered = {}
    with ThreadPoolExecutor(CLIENTS) as pool, service() as process:
        numbers = count()
        clients = [pool.submit(send_until_gone, process.port, numbers, answered, []) for _ in range(CLIENTS)]
        while len(answered) < 500 and not any(client.done() for client in clients):
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == 0
    assert {row.id: row.probability for row in logged(tmp_path / "state")["rows"]} == answered
    assert (tmp_path / "state" / "snapshot").is_dir()


def test_files_that_can_grow_no_more_refuse_requests_and_lose_nothing(service, tmp_path):
    rows, answers = as_json(ROWS), []
    with service() as process:
        ask = Client(process.port)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (250_000, resource.RLIM_INFINITY))
        while (found := ask("/score", rows[len(answers)]))[0] == 200:
            answers.append(found[1])
        assert found[0] == ask("/health")[0] == 503
        assert 0 < len(answers) == len(logged(tmp_path / "state")["rows"])
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        answers += ask("/score", rows[len(answers) :])[1]
    np.testing.assert_array_equal(chances(answers), batch(cards(), ROWS))


def request(body, token="sesame", kind="application/json"):
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    head = f"POST /score HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\ncontent-type: {kind}\r\n"
    return f"{head}content-length: {len(data)}\r\n\r\n".encode() + data


def status_of(connection):
    """Read one answer, which is a JSON object. `http.client` would take longer than the service does."""
    answer = b""
    while not answer.endswith(b"}"):
        answer += (more := connection.recv(2**16))
        assert more
    return int(answer.split(b" ", 2)[1])


def test_a_million_requests_leave_no_traceback_and_memory_stays_with_the_keys(service, tmp_path):
    """One in ten is bad. All the cards and merchants have met long before the memory is first taken."""
    faults = [
        (400, lambda row: request(orjson.dumps(row)[:-3])),
        (400, lambda row: request(b"[" * 5_000)),
        (401, lambda row: request(row, token="open")),
        (409, lambda row: request(row | {"id": "p0"})),
        (415, lambda row: request(row, kind="text/plain")),
        (422, lambda row: request({"id": row["id"], "ts": row["ts"]})),
        (422, lambda row: request(row | {"amount": f"about {row['id']}", "card": row["id"]})),
        (422, lambda row: request(row | {"ts": "2099-01-01 10:00:01", "merchant": row["id"]})),
    ]

    def send(connection, number):
        status, make = faults[number // 10 % len(faults)] if number % 10 == 9 else (200, request)
        if number % 100_000 == 99:
            status, make = 413, lambda row: request([0] * 20_000)
        connection.sendall(make(payment(number)))
        return status

    memory = []
    with service(environment={"DIST_CS_TOKEN": "sesame"}) as process, ExitStack() as stack:
        address = "127.0.0.1", process.port
        connections = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(CONNECTIONS)]
        assert send(connections[0], 0) == status_of(connections[0])
        waiting = deque((connection, send(connection, number)) for number, connection in enumerate(connections))
        for number in range(CONNECTIONS, REQUESTS + CONNECTIONS):
            connection, status = waiting.popleft()
            assert status_of(connection) == status
            if number < REQUESTS:
                waiting.append((connection, send(connection, number)))
            if number % (REQUESTS // 20) == 0:
                assert Client(process.port)("/metrics", authorization="Bearer sesame")[0] == 200
                memory.append(psutil.Process(process.pid).memory_info().rss)
    print("MB after each twentieth of the requests:", [round(one / 1e6) for one in memory])
    with closing(sqlite3.connect(tmp_path / "state" / "log.sqlite")) as log:
        assert log.execute("SELECT sum(count) FROM runs").fetchone() == (REQUESTS * 9 // 10,)
    assert max(memory[10:]) < max(memory[:6]) + 10e6
