"""--labels reads the file of marks that the report saves. test_queue_in_browser.py saves a real one."""

import pyarrow as pa
import pyarrow.csv
import pytest

from dist_cs import DistCSWarning, Graph, InputError, Table, prepare
from dist_cs.data.table import held
from dist_cs.report.marks import label_file

IDS = ["=1+1", "@a", "'=kept", "b"]
SAVED = '\ufeff"id","\'=verdict"\r\n"\'=1+1","\'+"\r\n"\'@a","\'-"\r\n'
EDGES = {"source": IDS[:-1], "target": IDS[1:]}


@pytest.fixture
def options(tmp_path):
    (tmp_path / "marks.csv").write_text(SAVED, encoding="utf-8", newline="")
    return {"labels": str(tmp_path / "marks.csv"), "label": "=verdict", "positive": "+"}


def labels_of(table):
    return {id: label for id, label in zip(table.ids.to_pylist(), table.labels.tolist(), strict=True) if label >= 0}


@pytest.mark.parametrize("kind", ["table", "no node file", "prepared"])
def test_the_apostrophe_that_guards_a_spreadsheet_is_taken_off(kind, options, tmp_path):
    rows = {"id": IDS, "x": [1, 2, 3, 4]}
    if kind == "prepared":
        for name, columns in (("nodes.csv", rows), ("edges.csv", EDGES)):
            pyarrow.csv.write_csv(pa.table(columns), tmp_path / name)
        read = prepare(str(tmp_path / "nodes.csv"), str(tmp_path / "edges.csv"), out=tmp_path / "out", **options)
    else:
        read = Table.read(rows, **options) if kind == "table" else Graph.read(None, EDGES, **options)
    assert labels_of(held(read)) == {"=1+1": 1, "@a": 0}


def test_an_id_that_really_starts_with_an_apostrophe_keeps_it():
    labels = {"id": ["'=kept", "b"], "y": [1, 0]}
    assert labels_of(Table.read({"id": IDS, "x": [1, 2, 3, 4]}, labels=labels, label="y")) == {"'=kept": 1, "b": 0}


def test_marks_add_to_the_labels_in_the_file_of_rows(tmp_path):
    (tmp_path / "rows.csv").write_text("id,x,spam\n1,5,1\n2,6,0\n3,7,\n4,8,\n")
    (tmp_path / "marks.csv").write_text('\ufeff"id","spam"\r\n"4","1"\r\n', encoding="utf-8", newline="")
    files = [str(tmp_path / name) for name in ("rows.csv", "marks.csv")]
    assert labels_of(Table.read(files[0], labels=files, label="spam")) == {1: 1, 2: 0, 4: 1}


def test_rows_with_no_ids_take_marks_by_their_number_and_no_other_labels(tmp_path):
    rows, marks = str(tmp_path / "rows.csv"), tmp_path / "marks.csv"
    (tmp_path / "rows.csv").write_text("x,spam\n5,1\n6,0\n7,\n8,\n")
    marks.write_text(",".join(label_file(Table.read(rows, label="spam"))["header"]) + "\n3,1\n")
    with pytest.warns(DistCSWarning, match="goes by row number"):
        table = Table.read(rows, labels=[rows, str(marks)], label="spam")
    assert len(table.warnings) == 1
    assert (labels_of(table), table.features.column_names) == ({0: 1, 1: 0, 3: 1}, ["x"])
    marks.write_text("id,spam\n3,1\n2,0\n")
    with pytest.raises(InputError, match="Name the column of ids"):
        Table.read(rows, labels=str(marks), label="spam")
