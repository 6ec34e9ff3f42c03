"""The commands on a job file whose labels are on entities. The manual's page runs them on events."""

import json

import pyarrow.csv
import pytest

from tests.cli.support import dist_cs, read_metrics, read_queue, read_scores, succeed
from tests.related.samples import clinics


def write_job(job, folder):
    def keys(options):
        return [f"{key} = {json.dumps(value)}" for key, value in options.items()]

    lines = keys({key: one for key, one in job.items() if key != "tables"} | {"rows": "rows.csv"})
    pyarrow.csv.write_csv(job["rows"], folder / "rows.csv")
    for name, table in job["tables"].items():
        pyarrow.csv.write_csv(table["source"], folder / f"{name}.csv")
        lines += [f"[tables.{name}]", *keys(table | {"source": f"{name}.csv"})]
    (folder / "job.toml").write_text("\n".join(lines))


@pytest.mark.parametrize("dated", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_entities_are_fitted_scored_and_explained(dated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_job(clinics(dated=dated), tmp_path)
    succeed("fit", "job.toml", "--budget", 5, "--workers", 1, "--out", "run")
    succeed("predict", "run", "job.toml", "--out", "today")
    queue = read_queue(tmp_path / "run")
    assert "claims: mean patient's age" in queue["reasons"][0].as_py()
    assert read_scores(tmp_path / "today")["probability"] == read_scores(tmp_path / "run")["probability"]
    explained = succeed("explain", "run", "job.toml", "--node", queue["id"][0], "--out", "row.html")
    assert "claims" in explained.stdout
    refused = dist_cs("predict", "run", "rows.csv", "--out", "bare")
    assert (refused.exit_code, 'related table "claims", "patients"' in " ".join(refused.stderr.split())) == (2, True)
    if dated:
        succeed("backtest", "job.toml", "--periods", 2, "--budget", 10, "--workers", 1, "--out", "past")
        assert read_metrics(tmp_path / "past")["total"]["caught"] >= 3
