import errno
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from dist_cs.errors import InputError, RunError
from dist_cs.run.contents import METRICS, MODEL, SCORES
from dist_cs.run.folder import OutputFolder, model_folder
from dist_cs.store import commit
from dist_cs.store.archive import MANIFEST, read_state, write_state
from dist_cs.store.location import Location
from tests.cli.support import contents

NAMES = (MODEL, SCORES, METRICS)


def fill(stage, text):
    write_state(stage / MODEL, text, {})
    for name in (SCORES, METRICS):
        (stage / name).write(text.encode())


def run(out, text, overwrite=False):
    with OutputFolder.claim(out, NAMES, overwrite=overwrite).staging() as stage:
        fill(stage, text)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, "old")
    return tmp_path


def test_claiming_leaves_nothing_behind(tmp_path):
    OutputFolder.claim(tmp_path / "a" / "b", NAMES, overwrite=False)
    assert list(tmp_path.iterdir()) == []


def test_results_are_refused_without_overwrite(out):
    with pytest.raises(InputError, match="--overwrite"):
        OutputFolder.claim(out, NAMES, overwrite=False)


@pytest.mark.parametrize("as_uri", [False, True])
def test_overwriting_replaces_the_results_and_nothing_else(out, as_uri):
    (out / MODEL / "card.md").write_text("mine")
    run(out.as_uri() if as_uri else out, "new", overwrite=True)
    assert read_state(out / MODEL)[0] == (out / SCORES).read_text() == (out / METRICS).read_text() == "new"
    assert (out / "notes.txt").read_text() == (out / MODEL / "card.md").read_text() == "mine"
    assert {path.name for path in out.iterdir()} == {*NAMES, "notes.txt"}


@pytest.mark.parametrize("failing_file", range(4))
def test_a_disk_that_fills_at_any_file_keeps_the_old_results(out, monkeypatch, failing_file):
    before, calls = contents(out), iter(range(9))
    folder = OutputFolder.claim(out, NAMES, overwrite=True)

    def fsync(descriptor):
        if next(calls) == failing_file:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(RunError, match="No space left"), folder.staging() as stage:
        fill(stage, "new")
    assert contents(out) == before


def visible(out):
    """What a reader sees that knows nothing of commits."""
    files = {name: (out / name).read_text() for name in (SCORES, METRICS) if (out / name).exists()}
    return {MODEL: read_state(out / MODEL)[0], **files}


def assert_whole(out, text):
    assert visible(out) == dict.fromkeys(NAMES, text)
    assert {path.name for path in out.iterdir()} == {*NAMES, "notes.txt"}
    assert len(list((out / MODEL).iterdir())) == 2


def before_each_change(patch, act):
    """Call `act` before every rename and deletion."""
    for name in ("move_to", "remove"):
        method = getattr(Location, name)
        patch.setattr(Location, name, lambda *places, method=method: (act(), method(*places))[1])


def fill_and_commit(out, patch, act):
    with OutputFolder.claim(out, NAMES, overwrite=True).staging() as stage:
        fill(stage, "new")
        before_each_change(patch, act)


@pytest.fixture
def snapshots(out, tmp_path_factory, monkeypatch):
    """The folder as a SIGKILL would leave it at each step, from the first after the commit."""
    copies = []
    monkeypatch.setattr(commit, "_GRACE_SECONDS", 0)
    with monkeypatch.context() as patch:
        fill_and_commit(out, patch, lambda: copies.append(shutil.copytree(out, tmp_path_factory.mktemp("kill") / "o")))
    assert visible(copies[0]) == dict.fromkeys(NAMES, "old")
    assert len(copies) >= 9
    return copies[1:]


def test_a_kill_at_any_step_leaves_no_mix_of_two_runs(snapshots):
    for seen in map(visible, snapshots):
        assert len(set(seen.values())) == 1
        assert METRICS not in seen or SCORES in seen


@pytest.mark.parametrize(
    "reopen",
    [model_folder, lambda out: model_folder(out / MODEL), lambda out: OutputFolder.claim(out, NAMES, overwrite=True)],
)
def test_whatever_opens_the_folder_after_a_kill_makes_it_whole(snapshots, reopen):
    for killed in snapshots:
        reopen(killed)
        assert_whole(killed, "new")


def test_readers_may_finish_a_commit_at_the_same_time(snapshots):
    with ThreadPoolExecutor(4) as pool:
        for killed in snapshots:
            list(pool.map(model_folder, [killed] * 4))
            assert_whole(killed, "new")


@pytest.mark.parametrize("look", range(8))
def test_a_reader_that_loses_a_rename_may_see_the_winner_finish_at_any_moment(snapshots, monkeypatch, look):
    killed, looks = snapshots[0], []
    move_to, type_of = Location.move_to, Location._type

    def overtaken(source, target):
        if source.path.endswith(MANIFEST):
            move_to(source, target)
            looks.append(count())
        move_to(source, target)

    def looking(place):
        if looks and next(looks[0]) == look:
            model_folder(killed)
        return type_of(place)

    monkeypatch.setattr(Location, "move_to", overtaken)
    monkeypatch.setattr(Location, "_type", looking)
    model_folder(killed)
    assert_whole(killed, "new")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_last_rename(out, monkeypatch, number):
    seen = []
    before = signal.signal(number, lambda *_: seen.append(visible(out)))
    try:
        fill_and_commit(out, monkeypatch, lambda: signal.raise_signal(number))
    finally:
        signal.signal(number, before)
    assert seen
    assert all(one == dict.fromkeys(NAMES, "new") for one in seen)


@pytest.mark.parametrize("step", range(1, 10))
def test_a_passing_fault_at_any_step_is_overcome(out, monkeypatch, step):
    steps = count()

    def fail_once():
        if next(steps) == step:
            raise OSError(errno.EIO, "fault")

    fill_and_commit(out, monkeypatch, fail_once)
    assert visible(out) == dict.fromkeys(NAMES, "new")


def test_a_lasting_fault_keeps_the_new_results_for_the_next_command(out, monkeypatch):
    steps = count()

    def fail():
        if next(steps) > 3:
            raise OSError(errno.EIO, "fault")

    monkeypatch.setattr(commit, "_GRACE_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"Input/output error\. They are safe"):
        fill_and_commit(out, patch, fail)
    model_folder(out)
    assert_whole(out, "new")


@pytest.mark.parametrize("note", ["", "[]", '{"stage": "..", "names": ["notes.txt"]}'])
def test_a_damaged_note_moves_nothing(out, monkeypatch, note):
    monkeypatch.setattr(commit, "_GRACE_SECONDS", 0)
    (out / commit.NOTE).write_text(note)
    before = contents(out)
    with pytest.raises(InputError, match="damaged"):
        model_folder(out)
    assert contents(out) == before


def test_a_run_that_finished_meanwhile_is_not_replaced(tmp_path):
    slow = OutputFolder.claim(tmp_path, NAMES, overwrite=False)
    run(tmp_path, "quick")
    with pytest.raises(InputError, match="already holds"), slow.staging() as stage:
        fill(stage, "slow")
    assert (tmp_path / METRICS).read_text() == "quick"


def test_the_users_own_model_folder_is_refused_even_with_overwrite(tmp_path):
    (tmp_path / MODEL).mkdir()
    (tmp_path / MODEL / "weights.pt").write_text("mine")
    with pytest.raises(InputError, match=r"weights\.pt"):
        OutputFolder.claim(tmp_path, NAMES, overwrite=True)


def test_an_input_is_never_replaced(out):
    with pytest.raises(InputError, match="is an input"):
        OutputFolder.claim(out, NAMES, overwrite=True, inputs=[out / MODEL / ".." / SCORES])


@pytest.mark.parametrize(("below", "cause"), [("", "is a file"), ("run", "Cannot write")])
def test_a_place_that_cannot_be_written_is_refused(out, below, cause):
    with pytest.raises(InputError, match=cause):
        OutputFolder.claim(out / "notes.txt" / below, NAMES, overwrite=True)
