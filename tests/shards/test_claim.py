"""`prepare` deletes only what it wrote, shares its folder with no other, and hands ids back as they were written."""

import subprocess
import sys
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import Graph, InputError, PreparedGraph, prepare
from dist_cs.shards import claim, preparing, writing
from dist_cs.shards.folder import BEGUN
from dist_cs.shards.plan import Plan
from dist_cs.store.archive import write_state

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

HOLDER = """
import sys
from dist_cs.store.claims import locked
from dist_cs.store.location import Location
with locked(Location.of(sys.argv[1]), wait=False):
    print(flush=True)
    input()
"""


@pytest.fixture
def run(sample, tmp_path):
    def run(**options):
        return prepare(sample / "nodes", sample / "edges", out=tmp_path, label="spam", drop=["card"], **options)

    return run


@pytest.fixture
def cut_short(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    def cut_short(**options):
        with monkeypatch.context() as patch:
            patch.setattr(writing, "_write_run", stop)
            with pytest.raises(KeyboardInterrupt):
                run(**options)

    return cut_short


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_a_users_file_stays_wherever_it_lies(run, cut_short, tmp_path):
    run()
    cut_short(overwrite=True, undirected=True)
    folders = [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]
    mine = {folder / name for folder in folders for name in ("notes.txt", "new.parquet")} | {tmp_path / "work" / "2024"}
    for file in mine:
        file.write_text("mine")
    prepared = run(overwrite=True, weight="sum").sample.prepared
    assert mine <= files(tmp_path)
    assert len(files(tmp_path) - mine) == len(prepared.checksums) + 2  # and the index


def test_a_held_folder_is_refused_until_its_holder_is_killed(run, cut_short, tmp_path):
    cut_short()
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        before = files(tmp_path)
        with pytest.raises(InputError, match="Another run is writing"):
            run(overwrite=True)
        assert files(tmp_path) == before
        holder.kill()
    assert run(resume=True).sample.prepared.rows == 700


def test_a_second_prepare_in_the_middle_of_the_first_is_refused(run, monkeypatch):
    write_run = writing._write_run

    def meanwhile(*arguments):
        with pytest.raises(InputError, match="Another run is writing"):
            run(overwrite=True, undirected=True)
        return write_run(*arguments)

    monkeypatch.setattr(writing, "_write_run", meanwhile)
    assert not run().sample.schema.undirected


@pytest.mark.parametrize("release", ["one that signs", "one that does not"])
def test_the_work_of_another_release_is_done_again(release, run, cut_short, tmp_path, monkeypatch):
    whole = run().sample.prepared.checksums
    (tmp_path / "index").rename(tmp_path / "old index")
    write_state(tmp_path / BEGUN, "stage", "0123456789abcdef")
    with monkeypatch.context() as patch:
        patch.setattr(claim, "__version__", "0.0.1")
        cut_short(resume=True)
    if release == "one that does not":
        write_state(tmp_path / BEGUN, "stage", "0123456789abcdef")
    read = []
    monkeypatch.setattr("dist_cs.shards.plan.log.info", lambda _, stage: read.append(stage))
    assert run(resume=True).sample.prepared.checksums == whole
    assert "Reading the nodes" in read


def test_an_ids_bucket_is_the_same_with_any_version_of_any_library():
    buckets = Plan(None, None, 4096, True, None).bucket_of(pa.array(["u1", "17", "José8"]))
    assert buckets.tolist() == [2949, 1607, 3193]


def ids_of(graph):
    if isinstance(graph, PreparedGraph):
        return sorted(
            id
            for block in graph.sample.prepared.blocks
            for id in graph.sample.prepared.read(f"{block}.ids")["id"].to_pylist()
        )
    return sorted(graph.ids.to_pylist())


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("node_file", [False, True])
def test_ids_come_back_as_they_were_written(form, node_file, tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "_BUCKET_BYTES", 500)
    ids = [unicodedata.normalize(form, f"{name}{number}") for name in ("José", "한", "u") for number in range(9)]
    pq.write_table(pa.table({"id": ids}), tmp_path / "nodes.parquet")
    pq.write_table(pa.table({"source": ids[1:], "target": ids[:-1]}), tmp_path / "edges.parquet")
    sources = tmp_path / "nodes.parquet" if node_file else None, tmp_path / "edges.parquet"
    assert ids_of(prepare(*sources, out=tmp_path / "graph")) == ids_of(Graph.read(*sources)) == sorted(ids)


@pytest.mark.parametrize("step", [1, -1])
def test_two_forms_of_one_id_are_one_node_without_a_node_file(step, tmp_path):
    forms = [unicodedata.normalize(form, "José8") for form in ("NFC", "NFD")]
    pq.write_table(pa.table({"source": forms[::step], "target": ["a1", "b1"]}), edges := tmp_path / "edges.parquet")
    graph = Graph.read(None, edges)
    assert ids_of(prepare(None, edges, out=tmp_path / "graph")) == ids_of(graph) == [forms[0], "a1", "b1"]
    assert graph.arcs.sum(axis=1).max() == 2
