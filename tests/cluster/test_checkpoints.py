"""Checkpoints, in process: going on from any of them gives the bits of an unbroken fit."""

import errno
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from dist_cs.cascade.estimator import CascadeGNN
from dist_cs.data.generate import web_graph
from dist_cs.engine import checkpoints
from dist_cs.engine.checkpoints import Checkpoints, holds_checkpoints, remove_checkpoints
from dist_cs.errors import InputError
from dist_cs.gnn import training
from dist_cs.store.location import Location
from tests.cli.support import GRAPH as FILES
from tests.cli.support import contents, dist_cs, read_metrics, read_scores, succeed, write_examples

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

GRAPH = web_graph(400, 2500, 4, labelled=0.9)
BRIEF = {"method": "gnn", "epochs": 8}


@pytest.fixture(autouse=True)
def _every_checkpoint_is_written(monkeypatch):
    monkeypatch.setattr(checkpoints, "TIME_SHARE", float("inf"))
    monkeypatch.setattr(training, "SPAN", 5)


def after_each_save(monkeypatch, action):
    save = Checkpoints.save

    def watched(self, state):
        save(self, state)
        action()

    monkeypatch.setattr(Checkpoints, "save", watched)


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"method": "gnn", "som": True, "som_side": 3}])
def test_a_fit_resumed_from_any_checkpoint_is_the_unbroken_fit(settings, tmp_path, monkeypatch):
    settings = {"epochs": 12, "stages": 1 if "method" in settings else 2, **settings}
    copies = []
    with monkeypatch.context() as patch:
        after_each_save(patch, lambda: copies.append(shutil.copytree(tmp_path / "own", tmp_path / str(len(copies)))))
        whole = CascadeGNN(**settings).fit(GRAPH, checkpoint=tmp_path / "own")
    assert len(copies) >= 4
    assert not whole.run_["resumed"]
    for copy in copies:
        resumed = CascadeGNN(**settings).fit(GRAPH, checkpoint=copy, resume=True)
        assert resumed.run_["resumed"]
        assert resumed.stages_ == whole.stages_
        np.testing.assert_array_equal(resumed.margins_, whole.margins_)


def _first_changed(values, value):
    changed = np.asarray(values).copy()
    changed[0] = value
    return changed


@pytest.mark.parametrize(
    ("graph", "settings", "message"),
    [
        (GRAPH, {"epochs": 9}, "epochs=8, not 9"),
        (GRAPH, {"seed": 1}, "seed=0, not 1"),
        (replace(GRAPH, arcs=GRAPH.arcs * np.float32(2)), {}, "other edges"),
        (replace(GRAPH, labels=_first_changed(GRAPH.labels, GRAPH.labels[0] != 1)), {}, "other labels"),
        (replace(GRAPH, ids=GRAPH.ids[::-1]), {}, "other ids"),
        (
            replace(GRAPH, features=GRAPH.features.set_column(0, "f0", [_first_changed(GRAPH.features[0], 9)])),
            {},
            "other features",
        ),
    ],
)
def test_other_data_or_settings_are_refused_and_the_checkpoint_stays(graph, settings, message, tmp_path):
    CascadeGNN(**BRIEF).fit(GRAPH, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        CascadeGNN(**BRIEF | settings).fit(graph, checkpoint=tmp_path, resume=True)
    assert contents(tmp_path) == before


def test_another_cost_and_another_chunking_of_the_same_values_may_resume(tmp_path):
    CascadeGNN(**BRIEF).fit(GRAPH, checkpoint=tmp_path)
    chunked = replace(GRAPH, features=pa.concat_tables([GRAPH.features[:7], GRAPH.features[7:]]))
    assert CascadeGNN(**BRIEF, cost=3).fit(chunked, checkpoint=tmp_path, resume=True).run_["resumed"]


def saved(folder, *states):
    store = Checkpoints(folder, {})
    for state in states:
        store.save({"state": state, "array": np.arange(100)})
    return store


@pytest.mark.parametrize("pattern", ["*.npz", "*.json"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_two_are_an_error(pattern, tmp_path, caplog):
    def cut_short(slot):
        (path,) = (tmp_path / slot).glob(pattern)
        path.write_bytes(path.read_bytes()[:40])

    saved(tmp_path, 0, 1, 2)
    assert Checkpoints(tmp_path, {}).load()["state"] == 2
    cut_short("even")
    assert Checkpoints(tmp_path, {}).load()["state"] == 1
    assert "is damaged" in caplog.text
    cut_short("odd")
    with pytest.raises(InputError, match="No checkpoint can be read"):
        Checkpoints(tmp_path, {}).load()


def test_a_fresh_run_is_never_resumed_from_an_older_one(tmp_path):
    saved(tmp_path, 0, 1, 2, 3)
    saved(tmp_path, "fresh")
    assert Checkpoints(tmp_path, {}).load()["state"] == "fresh"


def test_writes_are_spaced_by_what_they_cost(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "TIME_SHARE", 1e-9)
    saved(tmp_path, 0, 1, 2)
    assert Checkpoints(tmp_path, {}).load()["state"] == 0


def test_removal_spares_the_users_files(tmp_path):
    saved(tmp_path, 0, 1)
    (tmp_path / "notes.txt").write_text("mine")
    remove_checkpoints(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


class TestCommand:
    FIT = ("fit", *FILES, "--label", "spam", "--method", "gnn", "--epochs", 12, "--reasons", 0)

    @pytest.fixture(autouse=True)
    def _finished_run(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        write_examples(tmp_path)
        succeed(*self.FIT, "--out", "whole")

    def test_an_interrupted_fit_is_kept_until_it_is_resumed(self, tmp_path, monkeypatch):
        def interrupt():
            raise KeyboardInterrupt

        run = tmp_path / "run"
        with monkeypatch.context() as patch:
            after_each_save(patch, interrupt)
            assert dist_cs(*self.FIT, "--out", run).exit_code != 0
        left = contents(run)
        assert holds_checkpoints(run / "checkpoint")
        for flags, message in [((), "Add --resume"), (("--resume", "--seed", 1), "seed=0, not 1")]:
            refused = dist_cs(*self.FIT, "--out", run, *flags)
            assert (refused.exit_code, message in refused.stderr, contents(run)) == (2, True, left)

        succeed(*self.FIT, "--out", run.as_uri(), "--resume")
        assert read_scores(run).equals(read_scores(tmp_path / "whole"))
        assert read_metrics(run)["run"]["resumed"]
        assert not (run / "checkpoint").exists()

    def test_resume_with_no_checkpoint_starts_afresh(self, tmp_path):
        succeed(*self.FIT, "--out", "run", "--resume")
        assert not read_metrics(tmp_path / "run")["run"]["resumed"]

    def test_a_full_disk_spares_the_results_and_the_last_checkpoint(self, tmp_path, monkeypatch):
        def full(*_):
            raise OSError(errno.ENOSPC, "full")

        run = tmp_path / "whole"
        before, scores = contents(run), read_scores(run)
        with monkeypatch.context() as patch:
            after_each_save(patch, lambda: patch.setattr(Location, "write", full))
            failed = dist_cs(*self.FIT, "--out", run, "--overwrite")
        assert failed.exit_code == 1
        assert failed.stderr.count("The run goes on") == 1
        assert "No space left on device" in failed.stderr.splitlines()[-1]
        assert contents(run).items() >= before.items()

        succeed(*self.FIT, "--out", run, "--overwrite", "--resume")
        assert read_metrics(run)["run"]["resumed"]
        assert read_scores(run).equals(scores)

    def test_an_output_in_the_temporary_folder_of_a_job_is_refused(self, tmp_path, monkeypatch):
        job = tmp_path / "session" / "runtime_resources" / "working_dir_files" / "_ray_pkg_0"
        job.mkdir(parents=True)
        monkeypatch.chdir(job)
        refused = dist_cs(*self.FIT, "--out", "run")
        assert (refused.exit_code, "temporary folder" in refused.stderr, contents(job)) == (2, True, {})
