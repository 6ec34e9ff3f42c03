import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dist_cs.evaluate.study.entrants import NAMES
from tests.cli.support import contents, dist_cs, succeed
from tests.tabular.support import blobs

QUICK = ("--label", "y", "--method", "nsglp", "--cost", "5:20", "--out", "out")


def write(path, x, y, **more):
    Path(path).parent.mkdir(exist_ok=True)
    pyarrow.csv.write_csv(pa.table({"id": np.arange(len(y)), "a": x[:, 0], "b": x[:, 1], "y": y, **more}), path)


def summary():
    return json.loads(Path("out/study.json").read_text())


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = blobs(60)
    write("one.csv", x, y)
    write("more/one.csv", *blobs(45, seed=1))
    write("few.csv", x, (np.arange(60) < 2).astype(int))
    write("single.csv", x, y * 0)
    for name, test in (("parts", np.arange(60) >= 40), ("one-sided", (np.arange(60) >= 40) & (y == 0))):
        pyarrow.csv.write_csv(pa.table({"id": np.arange(60), "part": np.where(test, "test", "train")}), f"{name}.csv")


def test_compare_writes_every_cell_the_tables_and_the_plots():
    result = succeed("compare", "one.csv", "--label", "y", "--cost", "1:5", "--cost", 8, "--repeats", 2, "--out", "out")
    cells = pq.read_table("out/cells.parquet").to_pandas()
    assert len(cells.drop_duplicates(["method", "repeat", "cost_low", "test_point"])) == len(cells) == 15 * 2 * 2 * 5
    text = Path("out/study.md").read_text()
    for name in NAMES:
        mean = cells[(cells["method"] == name) & (cells["test_point"] == 3)]["relative_cost"].mean()
        assert summary()["methods"][name]["relative_cost"] == pytest.approx(mean)
        assert f"{summary()['methods'][name]['relative_cost']:.3f}" in result.stdout
    assert "Table 2" in text
    assert "Table 3" in text
    for picture in ("rivals.png", "fixed-costs.png", "baselines.png"):
        assert f"({picture})" in text
        assert Path("out", picture).read_bytes().startswith(b"\x89PNG")


def test_results_are_kept_unless_resumed_or_overwritten():
    succeed("compare", "one.csv", "more/one.csv", *QUICK, "--repeats", 2)
    assert summary()["tables"] == ["one.csv", "more/one.csv"]
    before = contents(Path("out"))
    assert dist_cs("compare", "one.csv", *QUICK).exit_code == 2
    assert dist_cs("compare", "few.csv", *QUICK, "--overwrite").exit_code == 2
    assert contents(Path("out")) == before
    Path("out/baselines.png").write_bytes(b"of an earlier study")
    succeed("compare", "one.csv", *QUICK, "--repeats", 3, "--resume")
    assert summary()["run"]["reused"] == 2
    assert not Path("out/baselines.png").exists()
    succeed("compare", "one.csv", *QUICK, "--repeats", 3, "--overwrite")
    assert summary()["run"]["reused"] == 0


def test_an_unfinished_study_asks_for_resume():
    Path("out/finished").mkdir(parents=True)
    result = dist_cs("compare", "one.csv", *QUICK)
    assert result.exit_code == 2
    assert "--resume" in result.stderr


def test_a_given_split_is_used_once():
    succeed("compare", "one.csv", *QUICK, "--splits", "parts.csv", "--split", "part")
    cells = pq.read_table("out/cells.parquet").to_pydict()
    assert set(cells["repeat"]) == {0}
    assert set(cells["positives"]) == {blobs(60)[1][40:].sum()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["few.csv"], "few: Too few labelled rows"),
        (["single.csv"], "single.csv"),
        (["absent.csv"], "absent.csv"),
        (["one.csv"], "given twice"),
        (["--method", "svm"], "no method 'svm'"),
        (["--preset", "best"], "no preset 'best'"),
        (["--cost", "9:2"], "reversed"),
        (["--splits", "parts.csv", "--split", "part", "--repeats", 2], "cannot be drawn 2 times"),
        (["--splits", "one-sided.csv", "--split", "part"], "both classes"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message):
    result = dist_cs("compare", "one.csv", *arguments, *QUICK)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("out").exists()


@pytest.mark.filterwarnings("error::FutureWarning", "error::DeprecationWarning")
def test_the_baselines_use_nothing_that_scikit_learn_has_deprecated():
    methods = ("--method", "logistic", "--method", "tuned-threshold")
    succeed("compare", "one.csv", "--label", "y", *methods, "--cost", 5, "--repeats", 1, "--out", "out")
    assert list(summary()["methods"]) == ["logistic", "tuned-threshold"]
