"""`--resume` on a folder whose fit has finished."""

import json
import shutil

import pyarrow.compute as pc
import pytest

from dist_cs.run import resuming
from tests.cli.support import FILES, contents, dist_cs, overridden, read_scores, rewrite, succeed, write_examples

QUICK = {"graph": ("--method", "gnn", "--epochs", 2), "table": ("--set", "trees=5")}


def fit(kind, *more):
    return ("fit", *FILES[kind], "--label", "spam", "--reasons", 0, *QUICK[kind], "--out", "run", "--resume", *more)


@pytest.fixture(scope="module", params=["graph", "table"])
def finished(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_examples(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return request.param, folder, succeed(*fit(request.param)).stdout


@pytest.fixture
def kind(finished, tmp_path, monkeypatch):
    shutil.copytree(finished[1], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return finished[0]


def assert_refused(words, folder, cause):
    before, refused = contents(folder), dist_cs(*words)
    assert (refused.exit_code, contents(folder)) == (2, before)
    assert cause in refused.stderr


def test_the_same_fit_is_left_as_it_is(kind, finished, tmp_path):
    before, again = contents(tmp_path), succeed(*fit(kind, "--workers", 2))
    assert "nothing to do" in again.stderr
    assert (again.stdout, contents(tmp_path)) == (finished[2], before)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--seed", 1), "other settings"),
        (("--cost", 7), "other settings"),
        (("--reasons", 1), "other settings"),
        (("--drop", "amount"), "other features"),
        (("--splits", "splits.csv"), "other splits"),
    ],
)
def test_other_flags_are_refused(kind, tmp_path, flags, cause):
    assert_refused(overridden(fit(kind), *flags), tmp_path, cause)


@pytest.mark.parametrize(("column", "cause"), [("amount", "other features"), ("spam", "other labels")])
def test_other_values_under_the_same_file_name_are_refused(kind, tmp_path, column, cause):
    rewrite(tmp_path / "nodes.csv", **{column: lambda table: pc.subtract(1, table[column])})
    assert_refused(fit(kind), tmp_path, cause)


@pytest.mark.parametrize("damage", ["no fingerprint", "no scores"])
def test_results_that_cannot_be_vouched_for_are_refused(kind, tmp_path, damage):
    metrics = tmp_path / "run" / "metrics.json"
    if damage == "no scores":
        (tmp_path / "run" / "scores.parquet").unlink()
    else:
        metrics.write_text(json.dumps({**json.loads(metrics.read_text()), "fingerprint": None}))
    assert_refused(fit(kind), tmp_path, "--overwrite")


def test_a_fit_killed_between_its_results_and_its_tidying_is_tidied(tmp_path, monkeypatch):
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(resuming, "remove_checkpoints", lambda place: None)
        succeed(*fit("graph"))
    scores = read_scores(tmp_path / "run")
    assert (tmp_path / "run" / "checkpoint").exists()
    succeed(*fit("graph"))
    assert read_scores(tmp_path / "run").equals(scores)
    assert not (tmp_path / "run" / "checkpoint").exists()
