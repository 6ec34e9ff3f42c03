"""States that earlier releases wrote still open whole."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from dist_cs import Live
from dist_cs.live.log import FORMAT_VERSION
from tests.live.keep_state import EVENTS, MODEL, STATES, TAKEN, fill
from tests.live.support import chances, logged


def layout(state):
    with closing(sqlite3.connect(state / "log.sqlite")) as log:
        names = [name for (name,) in log.execute("SELECT name FROM sqlite_schema ORDER BY name")]
        return [(name, log.execute(f"PRAGMA table_info('{name}')").fetchall()) for name in names]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_kept_state_repeats_its_answers_and_goes_on_as_a_new_one_would(version, tmp_path):
    """If the layouts differ, the log has changed with no new format version."""
    kept = shutil.copytree(STATES / f"format-{version}", tmp_path / "kept")
    with Live(MODEL, kept) as old, Live(MODEL, tmp_path / "new") as new:
        fill(new)
        assert layout(kept) == layout(tmp_path / "new")
        assert len(logged(kept)["rows"]) == TAKEN
        assert logged(kept)["labels"] == logged(tmp_path / "new")["labels"]
        found, expected = old.score(EVENTS), new.score(EVENTS)
    np.testing.assert_allclose(chances(found), chances(expected), atol=1e-6)
    assert [place for place, answer in enumerate(found) if answer["late"]] == [40]
