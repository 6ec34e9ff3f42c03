"""Whatever command is sent into another's folder, that holds one run afterwards, and all of the user's files."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from dist_cs.errors import InputError
from dist_cs.run.contents import METRICS, PAST, SCORES
from dist_cs.run.folder import OutputFolder, model_folder
from dist_cs.store import commit
from dist_cs.store.archive import write_state
from dist_cs.store.location import Location
from tests.cli.support import contents, dist_cs, read_metrics, succeed, write_examples

TABLE = ("table.csv", "--label", "spam")
FIT = ("fit", *TABLE, "--set", "trees=5", "--reasons", 0)
EVENTS = ("--edges", "payments.csv", "--time", "ts", "--labels", "cases.csv", "--label", "fraud")
AHEAD = (*EVENTS, "--label-time", "confirmed", "--horizon", "60d", "--budget", 5, "--stages", 0)
COMMANDS = {
    "fit": FIT,
    "ahead": ("fit", *AHEAD, "--reasons", 0),
    "predict": ("predict", "saved", "table.csv", "--reasons", 0),
    "backtest": ("backtest", *AHEAD, "--periods", 1),
    "compare": ("compare", *TABLE, "--method", "logistic", "--cost", "2:6", "--repeats", 2),
    "prepare": ("prepare", "nodes.csv", "--edges", "edges.csv", "--label", "spam"),
}
REPLACED = [("ahead", "fit"), ("predict", "fit"), ("predict", "backtest"), ("backtest", "fit"), ("backtest", "predict")]
REFUSED = [
    *((earlier, later) for earlier in ("fit", "unfinished") for later in ("predict", "backtest", "compare", "prepare")),
    *((earlier, later) for earlier in ("predict", "backtest") for later in ("compare", "prepare")),
    *((earlier, later) for earlier in ("compare", "prepare") for later in ("fit", "predict", "backtest")),
    ("compare", "prepare"),
    ("prepare", "compare"),
]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder for each command, named after it."""
    folder = tmp_path_factory.mktemp("made")
    write_examples(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        succeed(*FIT, "--seed", 1, "--out", "saved")
        for name, words in COMMANDS.items():
            succeed(*words, "--out", name)
    write_state(folder / "unfinished" / "checkpoint" / "even", "checkpoint", {})
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(("earlier", "later"), REPLACED)
def test_results_are_replaced_whole(earlier, later, here, made):
    (here / earlier / "notes.txt").write_text("mine")
    assert "--overwrite" in dist_cs(*COMMANDS[later], "--out", earlier).stderr
    succeed(*COMMANDS[later], "--out", earlier, "--overwrite")
    assert names(here / earlier) == names(made / later) | {"notes.txt"}


@pytest.mark.parametrize(("earlier", "later"), REFUSED)
def test_what_another_command_has_built_is_refused(earlier, later, here):
    before = contents(here)
    result = dist_cs(*COMMANDS[later], "--out", earlier, "--overwrite")
    assert result.exit_code == 2
    assert "another --out" in result.stderr
    assert contents(here) == before


def test_predict_may_replace_the_results_of_its_own_model_which_stays(here):
    model = contents(here / "ahead" / "model")
    succeed("predict", "ahead", *EVENTS[:2], "--labels", "cases.csv", "--reasons", 0, "--out", "ahead", "--overwrite")
    assert names(here / "ahead") == names(here / "fit")
    assert contents(here / "ahead" / "model") == model
    assert read_metrics(here / "ahead")["command"] == "predict"


@pytest.mark.parametrize("against", ["fit", "fit/model"])
def test_a_fit_does_not_replace_the_model_that_it_is_compared_with(against, here):
    assert "is an input" in dist_cs(*FIT, "--against", against, "--out", "fit", "--overwrite").stderr


def test_the_users_files_and_folders_stay_though_they_have_names_that_other_commands_use(here):
    out = here / "fit"
    shutil.copy(out / SCORES, out / PAST)
    mine = ["periods.parquet", "study.json", "finished/a.json", "index/a", "work/a"]
    for name in mine:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("{}")
    succeed(*FIT, "--out", out, "--overwrite")
    assert all((out / name).exists() for name in [PAST, *mine])


def test_an_earlier_runs_file_that_is_an_input_is_not_deleted(here):
    with pytest.raises(InputError, match="is an input"):
        OutputFolder.claim("ahead", ("model", METRICS), overwrite=True, inputs=[f"ahead/{PAST}"])


def test_a_commit_that_was_killed_before_it_deleted_a_stale_file_is_finished(here, monkeypatch):
    monkeypatch.setattr(commit, "_GRACE_SECONDS", 0)
    remove = Location.remove

    def copy_and_remove(place):
        if (here / "ahead" / commit.NOTE).exists() and not (here / "killed").exists():
            shutil.copytree(here / "ahead", here / "killed")
        remove(place)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "remove", copy_and_remove)
        succeed(*FIT, "--out", "ahead", "--overwrite")
    assert PAST in names(here / "killed")
    model_folder("killed")
    assert names(here / "killed") == names(here / "fit")


def test_runs_that_end_together_take_turns(tmp_path):
    def run(text):
        with OutputFolder.claim(tmp_path, (SCORES, METRICS), overwrite=True).staging() as stage:
            for name in (SCORES, METRICS):
                (stage / name).write(text.encode())

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            list(pool.map(run, "abcd"))
            assert names(tmp_path) == {SCORES, METRICS}
            assert (tmp_path / SCORES).read_text() == (tmp_path / METRICS).read_text()
