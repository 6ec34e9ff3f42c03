"""Live scoring on the Fraud Detection Handbook's payments: that it gives the batch's scores, and what it costs.

    python jobs/bench/live_speed.py PAYMENTS.parquet --snapml PYTHON --work DIR

PYTHON is the interpreter of an environment that has Snap ML. A state starts from the rows before the default fit's test
period, which then goes through it in lists, in daily files, row by row and over HTTP. Every answer is compared with the
fit's own score. The two sides of a ratio take turns. It needs about 5 GB in --work. The fit and the first state are
kept there, so that a second run only measures.
"""

import argparse
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

from checkouts import HERE, measured
from dist_cs import Live
from dist_cs.store.boosters import DEPTH
from ledger import Row, markdown, stamped

FLAGS = "--link", "card", "--link", "terminal", "--time", "time", "--label", "label", "--label-delay", "7d"
MEANT = "--trust", "time"  # that a state has a tenth of the history
DELAY, DAY = np.timedelta64(7, "D"), np.timedelta64(1, "D")
LIST, CLIENTS = 1_000, 8
SINGLE, TURN = 2_000, 50  # rows on each side of a ratio, and in one turn
DAYS = 3  # that go through `predict --state`. As many more are left for single rows.
PEERS = Path(__file__).with_name("live_peers.py")
SNAP_WINDOW, SNAP_ROWS = 30 * DAY, 40_000  # its longest window here, and the rows on which it is timed


class Payments:
    """The rows in order of time, and what each has been scored as."""

    def __init__(self, file: Path, work: Path) -> None:
        self.table, self.work, self.model = pq.read_table(file).sort_by("time"), work, work / "run"
        self.times, self.scores = self.table["time"].to_numpy(), dict[Any, float]()
        if not self.model.exists():
            self.command("fit", file, *FLAGS, "--cost", "5:20", "--reasons", 0, out="run")
        split = pq.read_table(self.model / "scores.parquet", columns=["id"], filters=[("split", "=", "test")])
        self.tested = self.done = int(np.isin(self.table["id"], split["id"]).argmax())
        self.last_day = self.times[-1].astype("datetime64[D]")

    def command(self, *words: object, out: str) -> Row:
        return measured(["-m", "dist_cs", *words, "--out", self.work / out, "--overwrite"], HERE)

    def predict(self, first: int, end: int, state: str, *flags: object) -> Row:
        pq.write_table(self.table[first:end], file := self.work / "rows.parquet")
        return self.command("predict", self.model, file, "--state", self.work / state, *flags, out=f"{state}-out")

    def open(self, state: str) -> Live:
        return Live(self.model, self.work / state, trust="time" if state == "tenth" else None)

    def at(self, moment: np.datetime64) -> int:
        return int(self.times.searchsorted(moment))

    def take(self, count: int) -> list[Row]:
        """Return the next rows as a client would send them. Their labels would not be due before the data ends."""
        rows = self.table[self.done : self.done + count]
        self.done += len(rows)
        return _as_json(rows.drop_columns("label"))

    def labels_due(self, after: np.datetime64, until: np.datetime64) -> list[Row]:
        """Return the labels of the test period that become known between two moments."""
        rows = self.table[max(self.at(after - DELAY), self.tested) : max(self.at(until - DELAY), self.tested)]
        return _as_json(pa.table({"id": rows["id"], "label": rows["label"], "time": rows["time"].to_numpy() + DELAY}))

    def note(self, answers: Sequence[Any]) -> None:
        self.scores.update((answer["id"], answer["probability"]) for answer in answers)

    def parity(self) -> list[str]:
        batch = pq.read_table(self.model / "scores.parquet", columns=["id", "probability"])
        expected = dict(zip(*batch.to_pydict().values(), strict=True))
        assert len(self.scores) == len(self.table) - self.tested
        largest = max(abs(score - expected[id]) for id, score in self.scores.items())
        found = f"they differ by {largest:.1g} at most" if largest else "the same bits"
        return ["Live against batch, with delayed labels", f"{len(self.scores):,} rows", "", found]


def _as_json(rows: pa.Table) -> list[Row]:
    return list(rows.set_column(rows.column_names.index("time"), "time", rows["time"].cast(pa.string())).to_pylist())


def _line(what: str, ours: float, theirs: float, form: str) -> list[str]:
    line = [what, form.format(ours), form.format(theirs), f"{ours / theirs:.2f}x"]
    print(line, file=sys.stderr, flush=True)
    return line


def _timed(work: Callable[[], Any], times: list[float], clock: Callable[[], float] = time.perf_counter) -> Any:
    began = clock()
    result = work()
    times.append(clock() - began)
    return result


def in_lists(payments: Payments, python: str) -> tuple[list[list[str]], str]:
    """Send all but the last days in lists: to two states with no labels, as Snap ML has none, and then with them."""
    first, end = payments.done, payments.at(payments.last_day - (2 * DAYS - 1) * DAY)
    ways = {"plain": "start", "random": "start-random", "all": "start"}
    ours = {}
    for name, start in ways.items():
        shutil.copytree(payments.work / start, payments.work / name)
        os.sync()
        payments.done = first
        ours[name] = _send_lists(payments, name, end)
    earlier = payments.at(payments.times[first] - SNAP_WINDOW)
    table = payments.table[earlier : min(end, first + SNAP_ROWS)]
    id, card, terminal, amount = (table[name].to_numpy() for name in ("id", "card", "terminal", "amount"))
    moments = table["time"].to_numpy().astype("datetime64[s]").astype(np.int64)
    np.save(file := payments.work / "snap.npy", np.column_stack([id, card, terminal + card.max() + 1, moments, amount]))
    runs = json.loads(subprocess.check_output([python, PEERS, "snapml", file, str(first - earlier)]))
    lines, count = [], len(table) - (first - earlier)
    for name in dict.fromkeys(run["name"] for run in runs):
        for clock, unit in (("seconds", "a second"), ("cpu", "for a second of CPU")):
            theirs = count / min(run[clock] for run in runs if run["name"] == name)
            what = f"Rows {unit}, in lists of {LIST:,} / Snap ML with {name}"
            lines.append(_line(what, ours["plain"][clock], theirs, "{:,.0f}"))
    return lines, (
        f"With random ids, lists went at {ours['random']['seconds']:,.0f} rows a second, and with a later label for "
        f"each row at {ours['all']['seconds']:,.0f}."
    )


def _send_lists(payments: Payments, state: str, end: int) -> dict[str, float]:
    """Return the rows for a second and for one of CPU, snapshots included. Only "all" gets labels, the last early."""
    seconds, cpu, first, heard = list[float](), list[float](), payments.done, payments.times[payments.tested]

    def timed(work: Callable[[], Any]) -> Any:
        return _timed(partial(_timed, work, cpu, time.thread_time), seconds)

    with payments.open(state) as live:
        live.ledger.warm_up()
        aside = time.process_time() - time.thread_time()
        while payments.done < end:
            rows = payments.take(min(LIST, end - payments.done))
            if state == "all":
                timed(partial(live.label, payments.labels_due(heard, heard := payments.times[payments.done - 1])))
                payments.note(timed(partial(live.score, rows)))
            else:
                timed(
                    partial(
                        live.score, [row | {"id": _random(row["id"])} for row in rows] if state == "random" else rows
                    )
                )
        timed(live.ledger.folder.save)  # about these rows' share of the snapshots
        live.ledger.folder.save()  # waits for it
        cpu.append(time.process_time() - time.thread_time() - aside)
        if state == "all":
            live.label(payments.labels_due(heard, payments.times[-1]))
    return {"seconds": (end - first) / sum(seconds), "cpu": (end - first) / sum(cpu)}


def _random(id: int) -> str:
    return hashlib.blake2s(b"%d" % id, digest_size=16).hexdigest()


def by_days(payments: Payments) -> list[list[str]]:
    """The state with a tenth of the history has the latest rows."""
    payments.predict(payments.done * 9 // 10, payments.done, "tenth", "--reasons", 0, *MEANT)
    cpu = defaultdict(list)
    for day in range(2 * DAYS - 2, DAYS - 2, -1):
        first, payments.done = payments.done, payments.at(payments.last_day - day * DAY)
        for state in ("tenth", "all"):
            cpu[state].append(payments.predict(first, payments.done, state, *MEANT)["cpu"])
        payments.note(pq.read_table(payments.work / "all-out" / "scores.parquet").to_pylist())
    medians = (float(np.median(cpu[state])) for state in ("all", "tenth"))
    return [
        _line(
            "One day's `predict --state`, in CPU / with a tenth of the history",
            next(medians),
            next(medians),
            "{:.1f} s",
        )
    ]


def one_by_one(payments: Payments) -> list[list[str]]:
    """XGBoost has as many trees and inputs as the model, and one thread. The logs are written, but not synced."""
    times = defaultdict[str, list[float]](list)
    with payments.open("all") as live, payments.open("tenth") as small:
        model = live.ledger.model
        assert model.cascade
        assert model.cascade.trees
        trees, rng = model.cascade.trees.forests[0].trees.columns[..., 0].size, np.random.default_rng(0)
        inputs = rng.random((2_000, len(model.encoder.places)), np.float32)
        examples = xgboost.DMatrix(inputs, rng.random(len(inputs)) < 0.3)
        booster = xgboost.train({"max_depth": DEPTH, "objective": "binary:logistic", "nthread": 1}, examples, trees)
        for one in (live, small):
            one.ledger.log.execute("PRAGMA synchronous=OFF")
        for _ in range(SINGLE // TURN):
            rows = payments.take(TURN)
            payments.note([_timed(partial(live.score, row), times["all"]) for row in rows])
            for row in rows:
                _timed(partial(small.score, row), times["tenth"])
            for place in range(len(rows)):
                _timed(partial(booster.inplace_predict, inputs[place : place + 1]), times["xgboost"])
    ours, tenth, theirs = (1e3 * float(np.median(times[name])) for name in ("all", "tenth", "xgboost"))
    return [
        _line(
            f"`Live.score` of one row, less the sync / `inplace_predict` of {trees} trees", ours, theirs, "{:.3f} ms"
        ),
        _line("The same / with a tenth of the history", ours, tenth, "{:.3f} ms"),
    ]


@contextmanager
def _client(port: int) -> Iterator[Callable[[str, Any], Any]]:
    """Yield a function that posts a row. It does as little as it can, since its time counts for both sides."""
    with socket.create_connection(("127.0.0.1", port)) as connection:

        def post(path: str, row: Any) -> Any:
            body = orjson.dumps(row)
            head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
            connection.sendall(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
            answer = connection.recv(2**16)
            while not answer.endswith(b"}]" if isinstance(row, list) else b"}"):
                answer += connection.recv(2**16) or sys.exit("The service has gone.")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            return orjson.loads(answer.partition(b"\r\n\r\n")[2])

        yield post


def over_http(payments: Payments) -> tuple[list[list[str]], str]:
    """One client sends rows to each path in turn. It then sends the rest, and several clients send some again."""
    paths, work = ("/log", "/score", "/score?reasons=3"), payments.work
    times, cpu = defaultdict[str, list[float]](list), dict.fromkeys(paths, 0.0)
    command = [sys.executable, PEERS, "serve", payments.model, work / "all", work / "peer" / "log.sqlite"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            with _client(port := int(process.stdout.readline())) as post:
                count = min(SINGLE, (len(payments.table) - payments.done) // 2) // TURN * TURN
                for _ in range(count // TURN):
                    rows = payments.take(2 * TURN)
                    for path, some in zip(paths, (rows[:TURN], rows[:TURN], rows[TURN:]), strict=True):
                        began = post("/cpu", {})["cpu"]
                        answers = [_timed(partial(post, path, row), times[path]) for row in some]
                        cpu[path] += 1e3 * (post("/cpu", {})["cpu"] - began) / count
                        payments.note(answers if path != "/log" else [])
                while rest := payments.take(LIST):
                    payments.note(post("/score", rows := rest))
            rows = [
                row | {"time": rows[-1]["time"]}
                for row in _as_json(payments.table[-2 * SINGLE :].drop_columns("label"))
            ]

            def send(client: int) -> None:
                with _client(port) as post:
                    for row in rows[client::CLIENTS]:
                        post("/score", row | {"id": f"again {row['id']}"})

            with ThreadPoolExecutor(CLIENTS) as pool:
                _timed(lambda: list(pool.map(send, range(CLIENTS))), times["together"])
            memory = psutil.Process(process.pid).memory_info().rss
        finally:
            process.terminate()
    figures = {
        name: [1e3 * float(np.percentile(times[path], percent)) for path in paths]
        for name, percent in (("median", 50), ("99th percentile", 99))
    }
    figures["the server's CPU"] = list(cpu.values())
    lines = [
        _line(f"{what}: {name}", values[place + 1], values[place], "{:.2f} ms")
        for place, what in enumerate(("One row over HTTP / only logging it", "With three reasons / without"))
        for name, values in figures.items()
    ]
    rate = len(rows) / times["together"][0]
    return lines, f"The service took {rate:,.0f} single rows a second from {CLIENTS} clients, in {memory / 1e9:.2f} GB."


def restarts(payments: Payments) -> tuple[list[list[str]], str]:
    """Open the state in a new process, with its snapshot and without. The imports and the model are part of both."""
    state = payments.work / "all"
    opening = ["-c", "import dist_cs, sys; dist_cs.Live(*sys.argv[1:]).close()", payments.model, state]
    with_snapshot = measured(opening, HERE)["cpu"]
    shutil.rmtree(state / "snapshot")
    from_log = measured(opening, HERE)["cpu"]
    with payments.open("all") as live:
        history = live.ledger.folder.history
    assert history
    log, snapshot = (sum(file.stat().st_size for file in state.glob(one)) for one in ("log.sqlite", "snapshot/*"))
    sizes = (
        f"Its {history.rows:,} rows take {log / history.rows:,.0f} bytes each in the log. They have {history.keys:,} "
        f"keys, which take {snapshot / history.keys:,.0f} bytes each in a snapshot."
    )
    return [_line("A restart, in CPU / replaying the whole log", with_snapshot, from_log, "{:.1f} s")], sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", metavar="PAYMENTS.parquet", type=Path)
    parser.add_argument("--snapml", metavar="PYTHON", required=True)
    parser.add_argument("--work", required=True, type=Path)
    asked = parser.parse_args()
    asked.work.mkdir(parents=True, exist_ok=True)
    payments = Payments(asked.file.absolute(), work := asked.work.absolute())
    if not (work / "start-out").exists():
        payments.predict(0, payments.tested, "start", "--reasons", 0)
    if not (work / "start-random-out").exists():
        rows = payments.table[: payments.tested]
        ids = pa.array(map(_random, rows["id"].to_pylist()))
        pq.write_table(rows.set_column(rows.column_names.index("id"), "id", ids), file := work / "rows.parquet")
        payments.command("predict", payments.model, file, "--state", work / "start-random", out="start-random-out")
    for name in ("all", "plain", "random", "tenth", "peer"):
        shutil.rmtree(work / name, ignore_errors=True)
    (work / "peer").mkdir()
    lines, other_lists = in_lists(payments, asked.snapml)
    lines += by_days(payments)
    lines += one_by_one(payments)
    (requests, rate), (restart, sizes) = over_http(payments), restarts(payments)
    table = markdown(["Measure", "dist-cs", "The other", "Ratio"], [payments.parity(), *lines, *requests, *restart])
    print(stamped(f"{table}\n\n{other_lists} {rate} {sizes}"))


if __name__ == "__main__":
    main()
