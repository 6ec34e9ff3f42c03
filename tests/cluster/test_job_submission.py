"""`ray job submit`, to a head that runs no partitions."""

import sys
from pathlib import Path

import pytest

from tests.cli.support import read_scores
from tests.cluster.clusters import DIST_CS, RAY, Cluster

pytestmark = pytest.mark.slow

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.head(0, jobs=True)
        cluster.add_node(2)
        yield cluster


def test_a_tolokers_fit_and_its_predictions_equal_the_local_ones(shared_data, cluster, example, tmp_path):
    nodes, edges, splits = (
        (shared_data / "graphs" / "tolokers" / f"{name}.parquet").as_uri() for name in ("nodes", "edges", "splits")
    )
    inputs = (nodes, "--edges", edges, "--splits", splits, "--split", "split_0", "--reasons", 2)
    local = example("fit", *inputs, "--undirected", "--label", "label", "--cost", 5, "--stages", 1, "--epochs", 20)
    run, scored = tmp_path / "run", tmp_path / "scored"

    log = cluster.submit("--", *DIST_CS, *local.words, "--out", run.as_uri()).finish()
    assert "2 Ray actors hold" in log
    assert "Starting a private Ray" not in log
    local.assert_repeated_in(run, workers=2)

    cluster.submit("--", *DIST_CS, "predict", run.as_uri(), *inputs, "--out", scored.as_uri()).finish()
    assert read_scores(scored).equals(read_scores(local.out))
    cluster.assert_released()


def test_a_study_equals_the_local_one(cluster, study, tmp_path):
    log = cluster.submit("--", *DIST_CS, *study.words, "--out", tmp_path.as_uri()).finish()
    assert "Attaching to Ray" in log
    study.assert_cells_repeated_in(tmp_path)


def test_an_output_that_would_vanish_fails_the_job_before_any_work(cluster, fit):
    log = cluster.submit("--working-dir", JOBS, "--", *DIST_CS, *fit.words, "--out", "run").finish(1)
    assert "error: --out run is inside the job's temporary folder" in log
    assert "Attaching to Ray" not in log


def test_a_stopped_job_releases_its_workers_and_keeps_its_checkpoint(cluster, graph_flags, tmp_path):
    endless = ("fit", *graph_flags, "--method", "gnn", "--epochs", 10**6, "--set", "patience=1000000")
    job = cluster.submit("--submission-id", "endless", "--", *DIST_CS, *endless, "--out", tmp_path)
    job.reach("epoch 100")
    assert "\x1b" not in job.output.partition("Attaching to Ray")[2]
    assert len(cluster.processes("PartitionActor")) == 2
    cluster.start(*RAY, "job", "stop", "--address", cluster.job_server, "endless").finish()
    cluster.assert_released()
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


def test_every_script_starts_as_a_job(cluster):
    scripts = [path.name for path in sorted(JOBS.glob("*.py")) if '__name__ == "__main__"' in path.read_text()]
    each = 'for script; do echo "script $script"; "$0" "$script" --help; done'
    log = cluster.submit("--working-dir", JOBS, "--", "sh", "-c", each, sys.executable, *scripts).finish()
    outputs = log.split("\nscript ")[1:]
    assert len(outputs) == len(scripts) >= 2
    for script, output in zip(scripts, outputs, strict=True):
        assert f"usage: {script}" in output or "No module named 'torch" in output  # the bench extra is optional


def test_the_soak_script_runs_as_a_job(cluster):
    small = ("--kills", 2, "--nodes", 500, "--epochs", 10)
    log = cluster.submit("--working-dir", JOBS, "--", sys.executable, "bench/soak.py", *small).finish()
    assert "2 of 2 disturbed fits gave identical scores" in log
