"""A prepared graph on Ray: tasks and actors give the bits of one process, even when some are killed."""

import os
import signal

import pyarrow as pa
import pytest

from dist_cs.cascade.prepared import holders
from dist_cs.engine.runtime import ray_session
from dist_cs.gnn import backward
from dist_cs.shards import annotations, joining, links, preparing, scores
from dist_cs.shards.folder import Prepared
from tests.cli.support import read_metrics, succeed
from tests.shards.samples import read_scores, sample_tables, write_parts, write_sample

FIT = ("--epochs", 3, "--stages", 1, "--budget", 20, "--reasons", 2)


def dying_once(function, mark):
    """Return the function, but so that the first process to finish it takes a SIGKILL."""

    def work(*arguments):
        result = function(*arguments)
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return result
        os.kill(os.getpid(), signal.SIGKILL)

    return work


@pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")
def test_kills_in_prepare_in_the_fit_and_in_the_writing_change_nothing(tmp_path, monkeypatch):
    write_sample(tmp_path)
    monkeypatch.chdir(tmp_path)
    files = ("nodes", "--edges", "edges", "--label", "spam", "--link", "card", "--edge-features", "sum")
    ids = sample_tables()[0]["id"]
    write_parts(tmp_path / "splits", pa.table({"id": ids, "part": ["train", "train", "valid", "test"] * 175}), 2)
    files += ("--splits", "splits")
    monkeypatch.setattr(annotations, "LARGE_BYTES", 1)
    succeed("prepare", *files, "--workers", 1, "--out", "one")
    succeed("fit", "one", *FIT, "--workers", 1, "--out", "alone")

    monkeypatch.setattr(preparing, "_BUCKET_BYTES", 40_000)
    steps = {
        "link_bucket": links,
        "_join_bucket": joining,
        "_describe_holders": holders,
        "gradient": backward,
        "_write": scores,
    }
    for name, module in steps.items():
        monkeypatch.setattr(module, name, dying_once(getattr(module, name), tmp_path / f"killed-{name}"))
    with ray_session(cpus=2):
        succeed("prepare", *files, "--workers", 2, "--out", "two")
        succeed("fit", "two", *FIT, "--workers", 2, "--out", "together")

    assert len(list(tmp_path.glob("killed-*"))) == len(steps)
    assert Prepared.open("two").checksums == Prepared.open("one").checksums
    assert read_scores(tmp_path / "together").equals(read_scores(tmp_path / "alone"))
    assert (tmp_path / "together" / "flagged.csv").read_text() == (tmp_path / "alone" / "flagged.csv").read_text()
    assert read_metrics(tmp_path / "together")["run"]["restarts"] == 3
