"""What live_speed.py sets beside dist-cs. Each runs in a process of its own.

    python jobs/bench/live_peers.py serve MODEL STATE LOG
    python jobs/bench/live_peers.py snapml PAYMENTS.npy EARLIER

The first is `dist-cs serve` with two more endpoints: /log only puts a row on the disk, and /cpu gives the CPU time so
far. The second needs NumPy and Snap ML alone. It takes in the EARLIER rows, and prints its rates on the rest.
"""

import json
import sqlite3
import sys
import time
from itertools import product
from typing import Any

import numpy as np

BATCHES = 128, 2_048
FEATURES = {
    "default features": {},
    "features with all its patterns": dict.fromkeys(("degree", "scatter-gather", "temp-cycle", "lc-cycle"), True),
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
    """On one thread. A row is an id, a card, a terminal, a time and an amount."""
    from snapml import GraphFeaturePreprocessor

    (history, rows), found = np.split(np.load(file), [int(earlier)]), []
    for name, size in product(FEATURES, BATCHES):
        features = GraphFeaturePreprocessor()
        features.set_params({"num_threads": 1, "vertex_stats_cols": [4], **FEATURES[name]})
        features.fit(history)
        began = time.process_time()
        for first in range(0, len(rows), size):
            features.transform(rows[first : first + size])
        found.append([name, len(rows) / (time.process_time() - began)])
    print(json.dumps(found))


if __name__ == "__main__":
    jobs: dict[str, Any] = {"serve": serve, "snapml": snapml}
    jobs[sys.argv[1]](*sys.argv[2:])
