"""`prepare`, and the other commands on its folder."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dist_cs.shards import drawing, ranking, scores, writing
from tests.cli.support import contents, dist_cs, read_metrics, read_queue, succeed
from tests.shards.samples import read_scores, sample_tables, write_parts

READING = ("--label", "spam", "--drop", "card", "ts")
QUICK = ("--epochs", 3, "--stages", 1, "--reasons", 2)
LINKED = ("--label", "spam", "--link", "card", "payer=account", "payee=account")


@pytest.fixture(scope="module")
def made(sample, tmp_path_factory):
    """The sample as prepared/, with a fit of it in run/."""
    folder = tmp_path_factory.mktemp("made")
    succeed("prepare", *files(sample), *READING, "--out", folder / "prepared")
    succeed("fit", folder / "prepared", "--cost", "5:20", *QUICK, "--out", folder / "run")
    return folder


@pytest.fixture
def here(made, sample, tmp_path, monkeypatch):
    for folder in (made, sample):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def files(folder):
    return folder / "nodes", "--edges", folder / "edges"


def refusal(*words):
    result = dist_cs(*words)
    assert result.exit_code == 2, result.stderr
    return result.stderr


def assert_same_run(one, other):
    assert read_scores(one).equals(read_scores(other))
    queues = [read_queue(run) for run in (one, other)]
    assert queues[0].drop_columns("reasons").equals(queues[1].drop_columns("reasons"))
    # An effect adds up the neighbours in another order, and a tree may split just where that rounds differently.
    assert len({re.sub(r" \(\+.*?\)", "", queue["reasons"][0].as_py()) for queue in queues}) == 1
    for name in ("rows", "flagged", "queued", "splits", "since", "rehearsal", "stages"):
        assert read_metrics(one)[name] == read_metrics(other)[name], name
    assert read_metrics(one)["expected_catches"] == pytest.approx(read_metrics(other)["expected_catches"])


def test_a_fit_writes_what_a_fit_of_the_files_writes_with_its_scores_in_parts(here):
    succeed("fit", *files(here), *READING, "--cost", "5:20", *QUICK, "--out", "whole")
    assert_same_run(here / "run", here / "whole")
    assert len(list((here / "run" / "scores.parquet").iterdir())) > 1
    assert "<svg" in (here / "run" / "report.html").read_text()
    succeed("fit", "prepared", "--cost", "5:20", *QUICK, "--out", "run", "--resume")
    shutil.rmtree(here / "whole" / "model")
    succeed("predict", "run", "prepared", "--reasons", 0, "--out", "whole", "--overwrite")
    assert read_scores(here / "whole").equals(read_scores(here / "run"))


@pytest.mark.parametrize(
    "flags",
    [
        ("--budget", 25, "--only", "colour=red", "--keep", "amount", "--exclude", "some.csv", "--since", "run"),
        ("--cost-column", "payer", "--review-cost", 4),
    ],
)
def test_a_driver_that_holds_few_rows_makes_the_queue_of_memory(flags, here, monkeypatch):
    monkeypatch.setattr(drawing, "SAMPLE", 40)
    monkeypatch.setattr(ranking, "STRETCH", 64)
    monkeypatch.setattr(ranking, "_STEP", 8)
    nodes = sample_tables()[0]
    pyarrow.csv.write_csv(nodes.select(["id"])[::5], "some.csv")
    pyarrow.csv.write_csv(nodes.select(["id", "spam"])[:400], "labels.csv")
    for name, source in (("parts", ("prepared",)), ("whole", files(here))):
        succeed(
            "predict", "run", *source, "--labels", "labels.csv", *flags, "--by", "colour", "--reasons", 2, "--out", name
        )
    assert_same_run(here / "parts", here / "whole")
    assert read_metrics(here / "parts")["by"] == read_metrics(here / "whole")["by"]


def test_a_row_that_the_driver_does_not_hold_is_explained_as_in_memory(here, monkeypatch):
    monkeypatch.setattr(drawing, "SAMPLE", 10)
    nodes = sample_tables()[0]
    pyarrow.csv.write_csv(nodes.select(["id", "spam"]), "labels.csv")
    node = ("--node", nodes["id"].filter(nodes["spam"].is_null())[7].as_py())
    whole = succeed("explain", "run", *files(here), "--labels", "labels.csv", *node).stdout
    assert sorted(succeed("explain", "run", "prepared", *node).stdout.split()) == sorted(whole.split())
    succeed("explain", "run", "prepared", *node, "--out", "case.html")
    assert node[1] in (here / "case.html").read_text()


def test_a_row_is_explained_with_the_queue_that_the_run_gave_it(here, monkeypatch):
    monkeypatch.setattr(drawing, "SAMPLE", 10)
    succeed("fit", "prepared", "--stages", 0, "--budget", 7, "--reasons", 0, "--out", "short")
    succeed("explain", "short", "prepared", "--node", read_queue(here / "short")["id"][3], "--out", "case.html")
    assert "are those of the run" in (here / "case.html").read_text()


def test_a_long_queue_is_cut_with_a_warning_and_counted_whole(here, monkeypatch):
    monkeypatch.setattr(scores, "MOST_QUEUED", 12)
    result = succeed("predict", "run", "prepared", "--reasons", 0, "--out", "short")
    assert "flagged.csv holds the first 12" in result.stderr
    assert read_queue(here / "short")["id"].equals(read_queue(here / "run")["id"][:12])
    assert read_metrics(here / "short")["queued"] == len(read_queue(here / "run"))


def test_a_sample_of_the_labels_is_corrected_for(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_LABELLED", 1200)
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    labels = rng.random(len(x)) < 1 / (1 + np.exp(3.5 - 1.5 * x))
    pq.write_table(pa.table({"id": np.arange(len(x)), "x": x, "spam": labels}), tmp_path / "nodes.parquet")
    pq.write_table(pa.table({"source": [0, 1], "target": [1, 2]}), tmp_path / "edges.parquet")
    edges = ("--edges", tmp_path / "edges.parquet")
    succeed("prepare", tmp_path / "nodes.parquet", *edges, "--label", "spam", "--out", tmp_path / "graph")
    succeed("fit", tmp_path / "graph", "--stages", 0, "--reasons", 0, "--out", tmp_path / "run")
    assert pc.mean(read_scores(tmp_path / "run")["probability"]).as_py() == pytest.approx(labels.mean(), rel=0.15)
    test = read_metrics(tmp_path / "run")["splits"]["test"]
    tested = read_scores(tmp_path / "run").filter(pc.field("split") == "test")
    assert (test["n"], test["positives"]) == (len(tested), pc.sum(tested["label"]).as_py())
    assert test["n"] == pytest.approx(len(x) / 5, rel=0.05)


def test_no_test_label_shows_in_reasons_when_the_driver_holds_only_some_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drawing, "MOST_LABELLED", 300)
    rng, ids = np.random.default_rng(0), np.arange(2000)
    spam, part = rng.random(2000) < 0.3, rng.choice(["train", "valid", "test"], 2000)
    pq.write_table(pa.table({"id": ids, "x": rng.normal(size=2000) + spam, "spam": spam, "part": part}), "n.parquet")
    pq.write_table(pa.table({"source": np.repeat(ids, 3), "target": rng.integers(2000, size=6000)}), "e.parquet")
    succeed("prepare", "n.parquet", "--edges", "e.parquet", "--label", "spam", "--split", "part", "--out", "graph")
    succeed("fit", "graph", "--stages", 0, "--cost", 9, "--out", "run")
    shown = re.findall(
        r"neighbour (\d+), known", " ".join(filter(None, read_queue(Path("run"))["reasons"].to_pylist()))
    )
    assert shown
    assert "test" not in part[np.array(shown, int)]


@pytest.mark.parametrize("as_of", [(), ("--as-of", 300)])
def test_timed_rows_without_ids_and_with_cases_alone_are_scored_as_in_memory(as_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = sample_tables()[0].drop_columns("id")
    nodes = nodes.set_column(nodes.column_names.index("spam"), "spam", pc.if_else(pc.equal(nodes["spam"], 1), 1, None))
    write_parts(tmp_path / "rows", nodes, 3, "csv")
    reading = (*LINKED, "--time", "ts", "--label-delay", 20, *as_of)
    succeed("prepare", "rows", *reading, "--out", "prepared")
    succeed("fit", "prepared", "--stages", 0, "--reasons", 0, "--out", "run")
    monkeypatch.setattr(drawing, "SAMPLE", 40)
    for name, source in (("parts", ("prepared",)), ("whole", ("rows", *as_of))):
        succeed("predict", "run", *source, "--from", 250, "--budget", 9, "--keep", "card", "--out", name)
    parts, whole = (read_scores(tmp_path / name).sort_by("id") for name in ("parts", "whole"))
    assert parts.select(["id", "label"]).equals(whole.select(["id", "label"]))
    np.testing.assert_allclose(parts["probability"], whole["probability"], atol=1e-6)
    queues = [read_queue(tmp_path / name).select(["id", "card", "reasons"]) for name in ("parts", "whole")]
    assert queues[0].equals(queues[1])


def test_a_fit_is_compared_with_an_earlier_one(here):
    succeed("fit", "prepared", "--stages", 0, "--cost", 5, "--reasons", 0, "--against", "run", "--out", "parts")
    succeed("fit", *files(here), *READING, "--stages", 0, "--cost", 5, "--against", "run", "--out", "whole")
    assert read_metrics(here / "parts")["against"] == read_metrics(here / "whole")["against"]


def test_a_graph_without_a_node_file_has_the_nodes_of_its_edges_and_labels(here):
    pyarrow.csv.write_csv(pa.table({"id": ["n1", "lonely"], "spam": [1, 0]}), "labels.csv")
    result = succeed("prepare", "--edges", "edges", "--labels", "labels.csv", "--label", "spam", "--out", "bare")
    assert "Nodes: 701 in 4 blocks, 1 of them isolated" in result.stdout


def rewritten(file, column, row, value):
    table = pq.read_table(file)
    values = (
        table[column].to_pylist()
        if isinstance(value, type(table[column][0].as_py()))
        else list(map(str, table[column]))
    )
    values[row] = value
    pq.write_table(table.set_column(table.column_names.index(column), column, [values]), file)


@pytest.mark.parametrize(
    ("file", "column", "value", "message"),
    [
        ("edges/002.parquet", "target", "nobody", 'edges/002.parquet row 41: target "nobody" is not in nodes'),
        ("edges/001.parquet", "source", "", "edges/001.parquet row 41"),
        ("nodes/002.parquet", "id", sample_tables()[0]["id"][4].as_py(), "repeated from nodes/000.parquet row 5"),
        ("nodes/001.parquet", "x", "lots", "nodes/001.parquet row 41"),
        ("nodes/001.parquet", "spam", 7, "spam"),
    ],
)
def test_a_fault_is_named_by_its_part_and_row(file, column, value, message, here):
    rewritten(file, column, 40, value)
    assert message in refusal("prepare", "nodes", "--edges", "edges", *READING, "--out", "new")


def test_unknown_ids_may_be_skipped(here):
    rewritten("edges/002.parquet", "target", 40, "nobody")
    result = succeed("prepare", "nodes", "--edges", "edges", *READING, "--unknown-ids", "skip", "--out", "new")
    assert 'Skipped 1 edge for naming an id that nodes lacks, such as "nobody"' in result.stderr
    assert "Edges: 3,999 directed" in result.stdout


def test_a_preparation_that_was_cut_short_goes_on_and_leaves_the_old_graph_whole(here, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    words = ("prepare", "nodes", "--edges", "edges", *READING, "--undirected")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_write_run", stop)
        assert dist_cs(*words, "--out", "new").exit_code != 0
        assert dist_cs(*words, "--out", "prepared", "--overwrite").exit_code != 0
    assert "not wholly prepared" in refusal("fit", "new", "--out", "never")
    assert "--resume" in refusal(*words, "--out", "new")
    assert "other files or flags" in refusal(*words[:-1], "--out", "new", "--resume")
    succeed("predict", "run", "prepared", "--reasons", 0, "--out", "again")
    assert read_scores(here / "again").equals(read_scores(here / "run"))

    assert "Reading" not in succeed(*words, "--out", "new", "--resume").stderr
    assert "already holds" in succeed(*words, "--out", "new", "--resume").stderr
    succeed(*words, "--out", "prepared", "--overwrite")
    resumed, afresh = ({file.name for file in (here / name).glob("*/*.parquet")} for name in ("new", "prepared"))
    assert resumed == afresh  # a file's name holds its checksum
    assert not (here / "new" / "work").exists()


def test_a_graph_that_is_prepared_again_keeps_no_file_of_the_old_one(here):
    succeed("prepare", *files(here), *READING, "--out", "prepared", "--overwrite")
    (blocks,) = here.glob("prepared/blocks-*")
    before = set(blocks.iterdir())
    (blocks / "labels-0123456789ab.parquet").touch()
    succeed("prepare", *files(here), *READING, "--out", "prepared", "--overwrite")
    assert set(blocks.iterdir()) == before


def test_a_damaged_block_is_found(here):
    (file,) = here.glob("prepared/*/2.edges-*")
    file.write_bytes(file.read_bytes()[::-1])
    assert f"{file.name} is damaged" in refusal("predict", "run", "prepared", "--out", "never")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("prepare", "nodes", "--edges", "edges", "--out", "run"), "not prepared by dist-cs"),
        (("prepare", "nodes", "--edges", "edges", "--out", "prepared"), "--overwrite"),
        (("init", "prepared", "--out", "job.toml"), "prepared already"),
        (("fit", "prepared", "--edges", "edges", "--out", "new"), "Leave out --edges"),
        (("fit", "prepared", "--undirected", "--out", "new"), "Give --undirected to `dist-cs prepare`"),
        (("fit", "prepared", "--horizon", "5", "--out", "new"), "--horizon needs times"),
        (("fit", "prepared", "--drop", "nothing", "--out", "new"), "Check --drop"),
        (("fit", "prepared", "--split", "part", "--out", "new"), "--splits"),
        (("backtest", "prepared", "--label", "spam", "--horizon", 5, "--periods", 2, "--out", "new"), "needs times"),
    ],
)
def test_what_cannot_be_done_is_refused_and_changes_nothing(words, message, here):
    before = contents(here)
    assert message in refusal(*words)
    assert contents(here) == before


def test_a_graph_too_large_to_read_is_refused_from_its_metadata_with_the_way_out(here, monkeypatch):
    monkeypatch.setattr("dist_cs.read.memory_check.memory_limit", lambda: 100_000)
    monkeypatch.setattr(pq.ParquetFile, "read", None)
    assert "dist-cs prepare" in refusal("fit", *files(here), *READING, "--out", "new")
