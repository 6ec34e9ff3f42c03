from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from dist_cs.engine.runtime import on_cluster
from tests.cli.support import read_metrics, read_scores, succeed, write_examples


@dataclass(frozen=True)
class Example:
    """A command, and the results that it gave in process."""

    words: tuple
    out: Path

    def assert_repeated_in(self, out, **run):
        """The same bits, and these entries under `run` in metrics.json."""
        assert read_scores(out).equals(read_scores(self.out))
        assert (out / "flagged.csv").read_text() == (self.out / "flagged.csv").read_text()
        metrics = read_metrics(out)
        assert metrics["stages"] == read_metrics(self.out)["stages"]
        assert metrics["reliance"] == read_metrics(self.out)["reliance"]
        assert metrics["run"].items() >= run.items()
        assert not (out / "checkpoint").exists()

    def assert_cells_repeated_in(self, out):
        own, other = (pq.read_table(folder / "cells.parquet") for folder in (self.out, out))
        assert len(own)
        assert own.equals(other)


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    def run(*words):
        assert not on_cluster()
        out = tmp_path_factory.mktemp("example")
        succeed(*words, "--workers", 1, "--out", out)
        return Example(words, out)

    return run


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_examples(folder)
    return folder


@pytest.fixture(scope="session")
def graph_flags(files):
    return (files / "nodes.csv", "--edges", files / "edges.csv", "--label", "spam", "--reasons", 2)


@pytest.fixture(scope="session")
def fit(example, graph_flags):
    """A lone network, so that every score depends on every epoch. It logs "epoch 50" and takes a checkpoint there."""
    return example("fit", *graph_flags, "--method", "gnn", "--epochs", 90, "--set", "patience=80")


@pytest.fixture(scope="session")
def study(example, files):
    methods = ("--method", "logistic", "--method", "cshl-mean")
    return example("compare", files / "table.csv", "--label", "spam", *methods, "--cost", "2:6", "--repeats", 4)
