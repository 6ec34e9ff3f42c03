"""What live_speed.py sets beside dist-cs. Each runs in a process of its own.

    python jobs/bench/live_peers.py serve MODEL STATE LOG
    python jobs/bench/live_peers.py snapml PAYMENTS.npy EARLIER

The first is `dist-cs serve` with two more endpoints: /log only puts a row on the disk, and /cpu gives the CPU time so
far. The second needs NumPy and Snap ML alone. It takes in the EARLIER rows, and prints its times on the rest.
"""

import json
import sqlite3
import sys
import time
from itertools import product
from typing import Any

import numpy as np

BATCHES, THREADS, DAY = (128, 2_048), (1, 2), 86_400
_PATTERNS = dict.fromkeys(("degree", "scatter-gather", "temp-cycle", "lc-cycle"), True)


def _statistics(days: int) -> dict[str, Any]:
    return {"fan": False, "time_window": days * DAY, "vertex_stats_tw": days * DAY}


#: The settings of some preprocessors. Each has one window, which by default is that of its longest pattern.
FEATURES: dict[str, list[dict[str, Any]]] = {
    "defaults, which keep 12 hours": [{}],
    "defaults, keeping 20 days": [{"time_window": 20 * DAY}],
    "all its patterns, over 20 days": [_PATTERNS],
    "no patterns, only statistics over 20 days": [_statistics(20)],
    "statistics over 1, 7 and 30 days": [_statistics(days) for days in (1, 7, 30)],
}


def serve(model: str, state: str, file: str) -> None:
    import orjson
    from starlette.responses import Response
    from starlette.routing import Route

    from dist_cs import Live
    from dist_cs.live import server

    database = sqlite3.connect(file, isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (id INTEGER PRIMARY KEY, cells BLOB)"
    )

    async def log(request: Any) -> Response:
        row = orjson.loads(body := await request.body())
        database.execute("INSERT INTO rows VALUES (?, ?)", (row["id"], body))
        return Response(orjson.dumps({"id": row["id"]}), media_type="application/json")

    async def cpu(request: Any) -> Response:
        return Response(orjson.dumps({"cpu": time.process_time()}), media_type="application/json")

    with Live(model, state) as live, server.listening("127.0.0.1", 0) as listener:
        application = live.application()
        application.router.routes += [Route("/cpu", cpu, methods=["POST"])]
        application.router.routes.insert(0, Route("/log", log, methods=["POST"]))
        print(listener.getsockname()[1], flush=True)
        server.run(application, listener)


def snapml(file: str, earlier: str) -> None:
    """A row is an id, a card, a terminal, a time and an amount."""
    from snapml import GraphFeaturePreprocessor

    (history, rows), found = np.split(np.load(file), [int(earlier)]), []
    for name, size, threads in product(FEATURES, BATCHES, THREADS):
        makers = [GraphFeaturePreprocessor() for _ in FEATURES[name]]
        for maker, settings in zip(makers, FEATURES[name], strict=True):
            maker.set_params({"num_threads": threads, "vertex_stats_cols": [4], **settings})
            maker.fit(history[history[:, 3] > rows[0, 3] - maker.params["vertex_stats_tw"]])
        began, cpu = time.perf_counter(), time.process_time()
        for first, maker in product(range(0, len(rows), size), makers):
            maker.transform(rows[first : first + size])
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        found.append({"name": name, "size": size, "threads": threads, "seconds": seconds, "cpu": cpu})
    print(json.dumps(found))


if __name__ == "__main__":
    jobs: dict[str, Any] = {"serve": serve, "snapml": snapml}
    jobs[sys.argv[1]](*sys.argv[2:])
