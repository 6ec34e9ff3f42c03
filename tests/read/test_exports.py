"""Spark's folders and people's workbooks give every row once, under its own id, or are refused."""

import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs import DistCSWarning, Graph, InputError, Table
from dist_cs.read.formats.parts import parts_of


def write_parts(folder, *paths):
    """Write a part of one row at each path. Its id is its place among them."""
    for number, path in enumerate(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": [number], "x": [number / 2]}), folder / path)


def ids(folder):
    found = Table.read(folder).ids.to_pylist()
    assert len(parts_of(folder)) == len(found)  # which is what `prepare` reads
    return sorted(found)


def log_batch(folder, name, *paths):
    entries = [json.dumps({"path": f"s3a://elsewhere/out/{path}", "isDir": False, "action": "add"}) for path in paths]
    (folder / "_spark_metadata").mkdir(exist_ok=True)
    (folder / "_spark_metadata" / name).write_text("\n".join(["v1", *entries]))


def test_a_partitions_column_may_start_with_an_underscore(tmp_path):
    write_parts(tmp_path, "_day=1/a.parquet", "_day=2/a.parquet", "_day=2/_a=b", "_temporary/_day=3/a", ".day=4/a")
    assert ids(tmp_path) == [0, 1]
    assert Table.read(tmp_path).features["_day"].to_pylist() == [1, 2]


def test_of_a_stream_only_the_committed_files_are_read(tmp_path):
    paths = [f"day={number % 2}/part-{number}.parquet" for number in range(6)]
    write_parts(out := tmp_path / "streams" / "out", *paths)
    log_batch(out, "8", paths[5])  # expired since
    log_batch(out, "9.compact", *paths[:2])
    log_batch(out, "10", paths[2])
    log_batch(out, "11")
    log_batch(out, ".12.tmp", paths[3])
    assert ids(out) == ids(out.parent) == [0, 1, 2]
    assert ids(out / "day=0") == [0, 2]
    (out / "_spark_metadata" / "12").write_text('v1\n{"path": "s3a://else')
    with pytest.raises(InputError, match=r"_spark_metadata/12 .* damaged"):
        Table.read(out)


def test_of_databricks_writes_only_the_committed_files_that_were_not_replaced_are_read(tmp_path):
    paths = [f"part-0000{number}-tid-{write}-ab.parquet" for number, write in enumerate([1, 2, 2, 3, 4])]
    write_parts(tmp_path, *paths)
    for write in (1, 2, 3):  # the marks of the fourth have been cleared away
        (tmp_path / f"_started_{write}").touch()
    (tmp_path / "_committed_1").write_text(json.dumps({"added": paths[:1], "removed": []}))
    (tmp_path / "_committed_2").write_text(json.dumps({"added": paths[1:2], "removed": paths[:1]}))
    assert ids(tmp_path) == [1, 4]


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_sixteen_digits_that_a_workbook_has_kept_are_the_ids_that_were_written(tmp_path):
    cards = [4111111111111110, 4111111111111111, 5500000000000004, 12]
    assert Table.read(workbook(tmp_path, a=[("id", "x"), *zip(cards, range(4), strict=True)])).ids.to_pylist() == cards


@pytest.mark.parametrize("cards", [(4111111111111110, 5500000000000000), (10**16, 7), (2**53 + 1, 4111111111111111)])
def test_numbers_that_may_have_lost_digits_are_features_but_no_ids_or_links(cards, tmp_path):
    file = workbook(tmp_path, a=[("card", "x"), *zip(cards * 2, range(4), strict=True)])
    assert Table.read(file).features["card"].to_pylist() == pytest.approx(cards * 2, rel=1e-15)
    for attempt in (
        lambda: Table.read(file, id="card"),
        lambda: Graph.read(file, link="card"),
        lambda: Graph.read(None, file, source="card", target="x"),
    ):
        with pytest.raises(InputError, match="spreadsheet"):
            attempt()


@pytest.mark.parametrize("rest", [[("id", "x"), (3, 4)], [("X", "ID"), (4, 3)], [(3, 4), (5, 6)]])
def test_a_table_that_goes_on_over_other_sheets_is_not_cut_short(rest, tmp_path):
    with pytest.raises(InputError, match=r'sheets "January".*"February".*hide'):
        Table.read(workbook(tmp_path, January=[("id", "x"), (1, 2), (2, 3)], February=rest))


@pytest.mark.parametrize("other", [[("About",), ("An export",)], [("id", "x")], [("Total", 5)]])
def test_other_sheets_are_only_named(other, tmp_path):
    with pytest.warns(DistCSWarning, match='not "Notes"'):
        assert len(Table.read(workbook(tmp_path, Rows=[("id", "x"), (1, 2), (2, 3)], Notes=other))) == 2
