"""Payments with many equal times, quick models of them, and a service in a process of its own."""

import http.client
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
from collections import namedtuple
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain, count

import numpy as np
import pandas as pd
import pytest
import uvicorn

from dist_cs import CascadeGNN, Graph
from dist_cs.cascade import fitting
from dist_cs.cascade.stages import boosting
from dist_cs.data.transactions import card_transactions

TIMED = {"link": ["card", "merchant"], "time": "ts", "label": "fraud", "label_delay": "7d"}
DATED = {**TIMED, "label_time": "confirmed"}
Entry = namedtuple("Entry", "arrival id time label margin probability flag late")


def payments(count=500, seed=0):
    """In order of time, to the hour but for a few, with blank merchants and amounts."""
    rows, rng = card_transactions(count, seed=seed).to_pandas(), np.random.default_rng(seed)
    rows["ts"] = rows.ts.dt.floor("6h").where(rng.random(count) < 0.6, rows.ts)
    rows["merchant"], rows["amount"] = (rows[name].where(rng.random(count) > 0.05) for name in ("merchant", "amount"))
    return rows.sort_values("ts", kind="stable", ignore_index=True)


ROWS = payments().drop(columns="confirmed")


def fit(graph, **settings):
    """Grow few trees, and keep every network: on data this small, validation would often drop it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "_MOST_ROUNDS", 40)
        patch.setattr(fitting, "_LEAST_GAIN", -np.inf)
        return CascadeGNN(**{"cost": 10, "epochs": 3, "go_on": 0, "workers": 1, "threads": 1, **settings}).fit(graph)


@cache
def cards(**settings):
    return fit(Graph.read(ROWS, **TIMED), **settings)


def as_json(rows):
    """The rows of a data frame as a client would send them."""
    return json.loads(rows.to_json(orient="records", date_format="iso", date_unit="us", double_precision=15))


def batch(model, rows, **options):
    return model.score_table(Graph.read(rows, like=model, trust=["ts", "fraud"], **options))["probability"].to_numpy()


def chances(answers):
    return np.array([answer["probability"] for answer in answers])


def hours(count):
    return pd.Timedelta(hours=count)


def logged(state):
    """The rows, the labels and the related rows in a state's log, read as another program would."""
    with closing(sqlite3.connect(f"file:{state}/log.sqlite?mode=ro", uri=True)) as log:
        found = {table: log.execute(f"SELECT * FROM {table}").fetchall() for table in ("labels", "related")}
        runs = log.execute("SELECT arrival - count + 1, ids, answers FROM runs").fetchall()
    rows = [zip(count(first), json.loads(ids), *json.loads(answers)) for first, ids, answers in runs]
    return found | {"rows": list(map(Entry._make, chain(*rows)))}


class Client:
    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def __call__(self, path, body=None, **headers):
        """Return the status and the answer. A body that is not bytes is sent as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"content-type": "application/json"} | {name.replace("_", "-"): one for name, one in headers.items()}
        self.connection.request("GET" if body is None else "POST", path, data, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.getheader("content-type") else text


@contextmanager
def in_a_thread(application):
    """Serve an application on a free port of loopback, and yield the port."""
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving(model, state, *flags, log, environment=None, **how):
    """Start `dist-cs serve` on a free port of loopback, and yield the process, whose `port` is that."""
    command = [sys.executable, "-m", "dist_cs", "serve", model, "--state", state, "--port", 0, *flags]
    with open(log, "a") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | (environment or {}),
            **how,
        )
    try:
        line = process.stdout.readline()
        assert line.startswith("Listening on http://"), log.read_text()
        process.port = int(line.rpartition(":")[2])
        yield process
    finally:
        process.kill()
        process.communicate()
