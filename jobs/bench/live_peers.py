"""What live_speed.py sets beside dist-cs. Each runs in a process of its own.

    python jobs/bench/live_peers.py serve MODEL STATE LOG
    python jobs/bench/live_peers.py snapml PAYMENTS.npy EARLIER

The first is `dist-cs serve` with one more endpoint, /log, which only puts a row on the disk. The second needs NumPy and
Snap ML alone. It takes in the EARLIER rows, and prints what the features of the others cost in batches of some sizes.
"""

import json
import sqlite3
import sys
import time
from typing import Any

import numpy as np

BATCHES = 128, 1_000, 2_048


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

    with Live(model, state) as live, server.listening("127.0.0.1", 0) as listener:
        application = live.application()
        application.router.routes.insert(0, Route("/log", log, methods=["POST"]))
        print(listener.getsockname()[1], flush=True)
        server.run(application, listener)


def snapml(file: str, earlier: str) -> None:
    """Its default features, on one thread. A row is an id, a card, a terminal, a time and an amount."""
    from snapml import GraphFeaturePreprocessor

    (history, rows), found = np.split(np.load(file), [int(earlier)]), {}
    for size in BATCHES:
        features = GraphFeaturePreprocessor()
        features.set_params({"num_threads": 1, "vertex_stats_cols": [4]})
        features.fit(history)
        cpu, seconds = time.process_time(), time.perf_counter()
        for first in range(0, len(rows), size):
            features.transform(rows[first : first + size])
        found[size] = {"cpu": time.process_time() - cpu, "seconds": time.perf_counter() - seconds}
    print(json.dumps(found))


if __name__ == "__main__":
    jobs: dict[str, Any] = {"serve": serve, "snapml": snapml}
    jobs[sys.argv[1]](*sys.argv[2:])
