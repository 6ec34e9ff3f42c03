"""A store that PyArrow cannot rename in works if it is an object store, as Azure is, and is otherwise refused early."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from pyarrow import ArrowNotImplementedError, fs

from dist_cs import CascadeGNN, Graph, InputError, RunError, load, prepare
from dist_cs.cascade import driver
from dist_cs.run.inputs import Inputs
from dist_cs.run.jobs import fit_job
from dist_cs.shards.folder import Prepared
from dist_cs.store import location
from dist_cs.store.location import Location
from tests.cli.support import contents, write_examples

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

QUICK = {"method": "gnn", "epochs": 2}


class Unmoving:
    """A local file system that cannot move a file."""

    type_name = "unmoving"

    def __getattr__(self, name):
        return getattr(fs.LocalFileSystem(), name)

    def move(self, source, target):
        raise ArrowNotImplementedError("Move is not implemented")


class Blobs(Unmoving):
    """It has no folders to make, either, and deletes only one file at a time."""

    def delete_dir(self, path):
        if any(file.is_file() for file in Path(path).rglob("*")):
            raise OSError("Failed to delete blobs in a directory")
        fs.LocalFileSystem().delete_dir(path)

    def delete_file(self, path):
        Path(path).unlink()
        with suppress(OSError):
            os.removedirs(Path(path).parent)

    def open_output_stream(self, path, **options):
        self.create_dir(path.rpartition("/")[0])
        return fs.LocalFileSystem().open_output_stream(path, **options)

    def copy_file(self, source, target):
        self.create_dir(target.rpartition("/")[0])
        fs.LocalFileSystem().copy_file(source, target)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("files"))
    return str(folder / "nodes.csv"), str(folder / "edges.csv")


def fit(files, out):
    return fit_job(Inputs(*files, {"label": "spam"}), QUICK, out, command_line="", reasons=0, overwrite=True)


def test_an_object_store_that_cannot_move_takes_a_fit_and_a_prepared_graph(files, tmp_path, monkeypatch):
    monkeypatch.setattr(location, "_OBJECT_STORES", (Blobs.type_name,))
    (tmp_path / "bucket").touch()  # or the last deletion would take this folder too
    store = Location(Blobs(), str(tmp_path), "blobs")
    for _ in range(2):
        fit(files, store / "run")
    assert (store / "run").names() == ["flagged.csv", "metrics.json", "model", "report.html", "scores.parquet"]
    assert load(store / "run").method == "gnn"
    prepare(*files, out=store / "graph", label="spam")
    assert Prepared.open(store / "graph").rows == 600


def test_any_other_is_refused_before_the_work(files, tmp_path, monkeypatch):
    store, graph = Location(Unmoving(), str(tmp_path), "elsewhere"), Graph.read(*files, label="spam")
    model = CascadeGNN(**QUICK).fit(graph)
    monkeypatch.setattr(driver.Workers, "run", lambda *_: pytest.fail("the work has begun"))
    for attempt in (
        lambda: fit(files, store),
        lambda: prepare(*files, out=store, label="spam"),
        lambda: CascadeGNN(**QUICK).fit(graph, checkpoint=store),
    ):
        with pytest.raises(InputError, match=r"Cannot write to elsewhere: .*Move is not implemented"):
            attempt()
    with pytest.raises(RunError, match="Move is not implemented"):
        model.save(store)
    assert contents(tmp_path) == {}
