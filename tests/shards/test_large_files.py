"""The workers put a large file of labels or of subsets into the blocks, with the result of a graph in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import CascadeGNN, DistCSWarning, Graph, InputError, PreparedGraph, prepare
from dist_cs.shards import annotations, preparing
from tests.shards.samples import sample_tables, write_parts

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")

NODES = sample_tables()[0]
LABELS = NODES.select(["id", "spam"]).take(np.random.default_rng(0).permutation(len(NODES))[:600])
SPLITS = pa.table({"id": NODES["id"][50:], "part": ["train", "train", "valid", "test", None] * 130})
UNKNOWN = pa.table({"id": ["gone", "lost"], "spam": [1, 0]}, LABELS.schema)


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(annotations, "LARGE_BYTES", 1)
    monkeypatch.setattr(preparing, "_BUCKET_BYTES", 30_000)


@pytest.fixture
def both(sample, tmp_path):
    def read(labels=LABELS, suffix="parquet", nodes=sample / "nodes", **options):
        options |= {"label": "spam", "labels": write_parts(tmp_path / "labels", labels, 3, suffix)}
        files = nodes, sample / "edges"
        prepared = prepare(*files, out=tmp_path / "graph", workers=1, **options)
        return Graph.read(*files, **options), prepared

    return read


def by_id(table):
    return dict(zip(table.ids.to_pylist(), table.labels.tolist(), strict=True))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_fit_has_the_bits_of_the_files_and_the_driver_holds_no_list(both, tmp_path, suffix):
    repeats = pa.concat_tables([LABELS[:9], LABELS[9:30].set_column(1, "spam", pa.nulls(21, pa.int8()))])
    splits = write_parts(tmp_path / "splits", SPLITS, 2, suffix)
    whole, prepared = both(pa.concat_tables([LABELS, repeats]), suffix, splits=splits, drop=["card", "ts"])
    opened = PreparedGraph.open(tmp_path / "graph")
    for sample in (prepared.sample, opened.sample):
        assert not len(sample.source.labelling.positions)
        np.testing.assert_array_equal(sample.labels, whole.labels)
        np.testing.assert_array_equal(sample.split, whole.split)
    scores = [CascadeGNN(cost=5, stages=0).fit(graph).scores_ for graph in (whole, opened)]
    assert scores[0].equals(scores[1])


def test_a_blank_label_may_be_a_class_though_a_row_that_is_not_listed_is_none(both):
    cases = pa.table({"id": LABELS["id"], "spam": ["spam" if one else None for one in LABELS["spam"].to_pylist()]})
    whole, prepared = both(cases, positive="spam", negative=[""])
    assert by_id(prepared.sample) == by_id(whole)
    assert np.count_nonzero(whole.labels < 0) == len(NODES) - len(LABELS)


def test_without_a_node_file_the_labels_name_nodes(both):
    whole, prepared = both(pa.concat_tables([LABELS, UNKNOWN]), nodes=None)
    for table in (whole, prepared.sample):
        assert any(message.startswith("2 of the labelled ids") for message in table.warnings)
    assert by_id(prepared.sample) == by_id(whole)
    assert by_id(whole)["gone"] == 1


@pytest.mark.parametrize("large", [1, 2**21])
def test_without_a_node_file_labels_that_match_no_edge_are_refused(both, monkeypatch, large):
    monkeypatch.setattr(annotations, "LARGE_BYTES", large)
    with pytest.raises(InputError, match=r"No id in .*labels is in an edge of"):
        both(pa.concat_tables([UNKNOWN] * 3), nodes=None)


def test_unknown_ids_are_skipped_on_request(both):
    with pytest.warns(DistCSWarning, match='labels: skipped 2 of 602 rows for naming an id that .* "gone", "lost"'):
        whole, prepared = both(pa.concat_tables([LABELS, UNKNOWN]), unknown_ids="skip")
    assert by_id(prepared.sample) == by_id(whole)


def test_labels_may_name_the_rows_that_as_of_leaves_out(sample, tmp_path):
    options = {"label": "spam", "link": "card", "time": "ts", "label_delay": 5, "as_of": 200}
    options["labels"] = write_parts(tmp_path / "labels", LABELS, 2)
    prepared = prepare(sample / "nodes", out=tmp_path / "graph", workers=1, **options)
    assert by_id(prepared.sample) == by_id(Graph.read(sample / "nodes", **options))


@pytest.mark.parametrize(
    ("id", "label", "message"),
    [
        ("gone", 1, r'002.parquet row 201: the id "gone" is unknown. 1 of 601 rows .*--unknown-ids skip'),
        (LABELS["id"][0].as_py(), 0, r"000.parquet row 1: the id .* has another label in .*002.parquet row 201"),
        (NODES["id"][0].as_py(), 7, '002.parquet row 201: the label "7" is a third class'),
    ],
)
def test_a_fault_is_named_by_its_part_and_row_and_the_work_can_be_resumed(both, sample, tmp_path, id, label, message):
    first = LABELS[:1].set_column(1, "spam", pa.array([1], pa.int8()))
    with pytest.raises(InputError, match=message):
        both(pa.concat_tables([first, LABELS[1:], pa.table({"id": [id], "spam": [label]}, LABELS.schema)]))
    pq.write_table(LABELS, tmp_path / "right.parquet")
    files, options = (sample / "nodes", sample / "edges"), {"label": "spam", "labels": tmp_path / "right.parquet"}
    prepared = prepare(*files, out=tmp_path / "graph", workers=1, resume=True, **options)
    assert by_id(prepared.sample) == by_id(Graph.read(*files, **options))


def test_a_file_with_more_columns_keeps_them_for_a_fit(both, tmp_path):
    both(LABELS.append_column("other", [[0, 0, 1] * 200]))
    assert np.count_nonzero(PreparedGraph.open(tmp_path / "graph", label="other").sample.labels == 1) == 200


def test_later_files_replace_what_the_blocks_hold(both, tmp_path):
    both(splits=write_parts(tmp_path / "splits", SPLITS, 2))
    later = PreparedGraph.open(tmp_path / "graph", labels=LABELS[:90], splits=SPLITS[:10]).sample
    assert np.count_nonzero(later.labels >= 0) == 90 - LABELS["spam"][:90].null_count
    assert np.count_nonzero(later.split) == 8
