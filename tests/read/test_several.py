"""The files of an option that is given several times add up."""

import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import Graph, InputError, Table

ROWS = {"id": [1, 2, 3, 4], "x": [0.5, 1.5, 2.5, 3.5]}


def test_labels_and_splits_add_up_across_formats(write):
    write("a.csv", "id,y,on,part,note\n1,1,2024-01-01,train,x\n2,0,2024-01-01,test,y\n")
    day = datetime.date(2024, 2, 1)
    pq.write_table(pa.table({"Y": [1, 0], "ID": [2, 3], "on": [day, day], "part": ["test", "valid"]}), "b.parquet")
    files = ["a.csv", Path("b.parquet")]
    table = Table.read(ROWS, labels=files, label="y", label_time="on", splits=files, split="part")
    assert table.labels.tolist() == [1, 1, 0, -1]
    assert "1 train, 1 valid, 1 test" in table.describe()
    with pytest.raises(InputError, match=r"a\.csv row 3: .* in b\.parquet row 1"):
        Table.read(ROWS, labels=files, label="y")
    with pytest.raises(InputError, match=r'c\.csv has no column "y"'):
        Table.read(ROWS, labels=["a.csv", write("c.csv", "id\n4\n")], label="y")


def test_lists_of_ids_add_up_and_a_plain_list_is_still_ids(write):
    files = [write("a.csv", "id\n1\n"), write("none.csv", "id\n"), {"id": [3]}]
    assert Table.read(ROWS, exclude=files).review.allowed.tolist() == [False, True, False, True]
    assert Table.read({"id": ["a.com", "b.com"]}, exclude=["a.com"]).review.allowed.tolist() == [False, True]
    for run, ids in (("one", "1\n2\n"), ("two", "2\n4\n")):
        Path(run).mkdir()
        write(f"{run}/flagged.csv", f"id\n{ids}")
    review = Table.read(ROWS, since=["one", "two"]).review
    assert (review.earlier.tolist(), review.earlier_count) == ([True, True, False, True], 3)


def test_files_of_edges_with_no_type_are_one_list(write):
    header, lines = "source,target,weight\n", ["1,2,2\n2,3,1\n", "1,2,3\n4,1,1\n"]
    whole = Graph.read(ROWS, write("all.csv", header + "".join(lines)))
    apart = Graph.read(ROWS, [write(f"{place}.csv", header + some) for place, some in enumerate(lines)])
    assert (apart.arcs.toarray().tolist(), apart.describe()) == (whole.arcs.toarray().tolist(), whole.describe())
    with pytest.raises(InputError, match="give each file a type"):
        Graph.read(ROWS, ["0.csv", "pays=1.csv"])
