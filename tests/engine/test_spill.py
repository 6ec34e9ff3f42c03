"""Spilled pieces take no more room than their rows."""

import numpy as np

from dist_cs.engine.spill import FolderSpillStore, batch, partition_by
from dist_cs.store.location import Location


def test_empty_pieces_of_text_take_next_to_no_room(tmp_path):
    rows = batch(text=np.arange(20_000).astype(str))
    FolderSpillStore(Location.of(tmp_path)).put("rows", partition_by(rows, np.full(len(rows), 49), 50))
    assert (tmp_path / "rows").stat().st_size < 1.2 * rows.nbytes
