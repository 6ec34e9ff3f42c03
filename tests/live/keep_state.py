"""Save a small state, for later releases to open.

    python -m tests.live.keep_state

Run it once after raising the log's format version. The folders of earlier formats are never written again.
"""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from dist_cs import Live
from dist_cs.live.log import FORMAT_VERSION
from tests.store.keep_models import KEPT

STATES, MODEL = Path(__file__).parent / "states", KEPT / "format-2" / "timed"
EVENTS = pq.read_table(KEPT / "format-2" / "events.parquet").to_pylist()
TAKEN = 100


def fill(live):
    """Give a state every kind of entry: rows with and without labels, a late one, and labels that are overturned."""
    rows = [row if place % 2 else row | {"fraud": None, "confirmed": None} for place, row in enumerate(EVENTS[:TAKEN])]
    answers = [*live.score(rows[:40]), *live.score(rows[41:60]), live.score(rows[40])]
    live.label([{"id": row["id"], "label": 1} for row in rows[:20:2]])
    answers += live.score(rows[60:])
    live.label([{"id": row["id"], "label": 0, "time": EVENTS[TAKEN + 5]["ts"]} for row in rows[:10]])
    return answers


if __name__ == "__main__":
    folder = STATES / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    with Live(MODEL, folder) as live:
        fill(live)
    shutil.rmtree(folder / "snapshot")  # it follows from the log, and is dropped by any release that it does not fit
