"""A table gives the same rows from a database as from a file, and the database is only ever read."""

import datetime
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import Graph, Table, prepare
from dist_cs.errors import InputError
from dist_cs.read.formats.databases import sqlite_file
from dist_cs.read.sources import DatabaseTable
from tests.databases import PASSWORD, to_duckdb, to_postgres, to_sqlite

NOON = datetime.datetime(2024, 3, 1, 12, 30, 5, 250_000)
ROWS = pa.table(
    {
        "id": ["p3", "p1", "p2", "p0"],
        "amount": [0.1, None, 1e-7, 123456.789],
        "count": [3, 2**40, None, -1],
        "place": ["Zürich", None, "it's", 'a "b"'],
        "abroad": [True, False, None, True],
        "born": [datetime.date(1980, 2, 29), None, datetime.date(2001, 1, 1), datetime.date(1969, 12, 31)],
        "seen": [NOON, NOON + datetime.timedelta(days=3), None, NOON],
        "fraud": [1, 0, None, 0],
    }
)
EDGES = pa.table({"source": ["p0", "p1"], "target": ["p1", "p3"]})
ODD = 'pay "ments"; DROP TABLE edges; --'


def contents(table):
    return table.ids.to_pylist(), table.features.to_pydict(), table.labels.tolist(), table.dates


def read(source, **keys):
    return Table.read({"source": source, **keys}, label="fraud")


@pytest.fixture(scope="module")
def expected():
    return contents(Table.read(ROWS, label="fraud"))


def test_a_table_a_view_and_a_query_give_the_rows_of_the_frame(database, expected):
    source = database({"Payments": ROWS})
    assert contents(Table.read(source, label="fraud")) == expected  # its only table
    database({}, 'CREATE VIEW recent AS SELECT * FROM "Payments"')
    for keys in ({"table": "payments"}, {"table": "recent"}, {"query": 'select * from "Payments";\n'}):
        assert contents(read(source, **keys)) == expected
    assert read(source, query="select * from recent where amount > 0 -- paid").ids.to_pylist() == ["p3", "p2", "p0"]


def test_edges_labels_and_exclusions_come_from_a_database_too(database, tmp_path):
    source = database({"nodes": ROWS.drop_columns("fraud"), "edges": EDGES, "labels": ROWS.select(["id", "fraud"])})
    nodes, edges, labels = ({"source": source, "table": name} for name in ("nodes", "edges", "labels"))
    graph, plain = Graph.read(nodes, edges, labels=labels, label="fraud"), Graph.read(ROWS, EDGES, label="fraud")
    assert contents(graph) == contents(plain)
    assert (graph.arcs != plain.arcs).nnz == 0
    assert [one.name for one in Graph.read(nodes, {"pays": edges}).edge_sets] == ["pays"]
    done = DatabaseTable(source, query="select id from labels where fraud = 1")
    assert len(Table.read(nodes, exclude=done)) == 4
    prepared = prepare(nodes, edges, labels=labels, label="fraud", out=tmp_path / "blocks", workers=1).sample
    assert contents(prepared.including(ROWS["id"].to_pylist()))[0] == ROWS["id"].to_pylist()


def test_a_name_is_looked_up_and_never_run(database, expected):
    source = database({ODD: ROWS, "edges": EDGES})
    assert contents(read(source, table=ODD)) == expected
    with pytest.raises(InputError, match="has no table"):
        read(source, table="edges; DROP TABLE edges")
    with pytest.raises(InputError, match=r'has no table "egdes"\. Did you mean "edges"'):
        read(source, table="egdes")
    with pytest.raises(InputError, match=r'holds 2 tables \("edges", .*`dist-cs init`'):
        Table.read(source)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM payments",
        "DELETE FROM payments RETURNING *",
        "SELECT * FROM payments; DROP TABLE payments",
        "WITH gone AS (DELETE FROM payments RETURNING *) SELECT * FROM gone",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "COPY payments TO 'other.db'",
        "SELECT nothing FROM payments",
    ],
)
def test_a_query_that_would_write_is_refused_and_changes_nothing(database, query, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = database({"payments": ROWS})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=" query "):
        read(source, query=query)
    assert contents(read(source)) == expected
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_what_is_no_table_is_refused_by_its_cause(write):
    write("rows.csv", "id,fraud\na,1\n")
    write("cut.sqlite", Path(to_sqlite("bank.sqlite", {"payments": ROWS})).read_bytes()[:150])
    for source, keys, cause in [
        ("rows.csv", {"table": "t"}, "neither a SQLite nor a DuckDB file"),
        ("absent.sqlite", {"table": "t"}, "does not exist"),
        ("cut.sqlite", {}, "Cannot read cut.sqlite: .*malformed"),
        ("bank.sqlite", {"table": "payments", "query": "select 1"}, "both"),
        ("bank.sqlite", {"tabel": "payments"}, 'Did you mean "table"'),
        ("sqlite:///bank.sqlite", {}, "SQLite or DuckDB file by its path"),
        ("bank.sqlite", {"table": 3}, "as text"),
        ("bank.sqlite", {"query": "select * from payments where 0"}, "has no rows"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(source, **keys)
    assert not Path("absent.sqlite").exists()


CELLS = st.none() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e18, 1e18) | st.sampled_from(["", "7", "x"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(CELLS, min_size=1, max_size=8), st.integers(1, 4))
def test_sqlites_mixed_cells_do_not_depend_on_where_a_batch_ends(cells, size):
    batches = [sqlite_file._array(cells[at : at + size]) for at in range(0, len(cells), size)]
    assert sqlite_file._joined(batches).to_pylist() == sqlite_file._joined([sqlite_file._array(cells)]).to_pylist()


def test_sqlites_blanks_among_numbers_are_gaps(tmp_path):
    script = "CREATE TABLE t (amount REAL, fraud INT); INSERT INTO t VALUES (1.5, 1), ('', 0), (2, '')"
    table = read(to_sqlite(tmp_path / "a b?#.sqlite", {}, script))
    assert (table.features["amount"].to_pylist(), table.labels.tolist()) == ([1.5, None, 2], [1, 0, -1])


OWN_TYPES = """
    CREATE SCHEMA sales; CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE TABLE sales.typed (id UUID, price DECIMAL(10, 3), mood mood, seen TIMESTAMPTZ, wait INTERVAL, fraud BOOLEAN);
    INSERT INTO sales.typed VALUES
        ('00000000-0000-4000-8000-00000000000a', 1.234, 'calm', '1970-01-02 09:00:00+09', '1 day 6 hours', true),
        ('00000000-0000-4000-8000-00000000000b', 20, 'cross', 'infinity', NULL, false)"""


def check_own_types(source):
    for name in ("sales.typed", "typed"):
        table = read(source, table=name)
        assert table.ids[0].as_py() == "00000000-0000-4000-8000-00000000000a"
        cells = {"price": [1.234, 20], "mood": ["calm", "cross"], "seen": [1, None], "wait": [1.25, None]}
        assert table.features.to_pydict() == cells
        assert table.labels.tolist() == [1, 0]


def test_duckdbs_own_types_and_schemas(tmp_path):
    source = to_duckdb(tmp_path / "bank.duckdb", {}, OWN_TYPES)
    check_own_types(source)
    check_own_types(str(Path(source).rename(tmp_path / "sales.duckdb")))  # its catalogue now has a schema's name


def test_a_duckdb_file_that_is_open_for_writing_is_refused_with_the_way_out(tmp_path):
    source = to_duckdb(tmp_path / "bank.duckdb", {"t": ROWS})
    with duckdb.connect(source), pytest.raises(InputError, match="close any other connection"):
        read(source)


@pytest.mark.slow
def test_postgres_own_types_and_schemas(postgres):
    check_own_types(to_postgres(postgres, {}, OWN_TYPES))
    ids = read(
        postgres, query="select 12345678901234567890123.00 + n as id, n as fraud from generate_series(0, 1) n"
    ).ids
    assert ids.to_pylist() == ["12345678901234567890123", "12345678901234567890124"]


@pytest.mark.slow
def test_postgres_refuses_a_function_that_writes(postgres):
    to_postgres(postgres, {}, "CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only transaction"):
        read(postgres, query="select nextval('counter') as fraud")


@pytest.mark.slow
def test_a_wrong_or_missing_password_is_named_and_not_shown(postgres, monkeypatch):
    to_postgres(postgres, {"t": ROWS})
    monkeypatch.delenv("PGPASSWORD")
    for source in (postgres, postgres.replace("@", ":wrong-one@"), f"{postgres}?password=wrong-one"):
        with pytest.raises(InputError, match="PGPASSWORD") as raised:
            read(source)
        assert "wrong-one" not in str(raised.value)
    assert len(read(postgres.replace("@", f":{PASSWORD}@"))) == len(ROWS)


@pytest.mark.parametrize("secret", ["hunter2", "hun@ter2", "hun/ter2", "hun ter2", "hun%ter2", "hun?ter2", "hun#ter2"])
def test_no_piece_of_a_password_is_shown(secret):
    for address in (
        f"postgresql://me:{secret}@db/bank",
        f"postgres://me@db/bank?sslmode=require&password={secret}",
        f"postgresql+psycopg://me:{secret}@db/bank",
        f"mysql://me:{secret}@db/bank",
        f"host=db password='{secret}' dbname=bank",
    ):
        try:
            said = repr(DatabaseTable(address, "t"))
        except InputError as error:
            said = str(error)
        assert "hun" not in said
        assert "ter2" not in said


@pytest.mark.parametrize(("library", "extra"), [("adbc_driver_postgresql", "postgres"), ("deltalake", "delta")])
def test_a_missing_library_is_named_with_its_extra(library, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match=rf"dist-cs\[{extra}\]"):
        Table.read("postgresql://db/bank" if extra == "postgres" else tmp_path)


def test_a_delta_table_gives_its_newest_rows_in_the_order_of_writing(tmp_path, expected):
    deltalake = pytest.importorskip("deltalake")
    folder = tmp_path / "pay ments"
    deltalake.write_deltalake(folder, ROWS.set_column(0, "id", [list("wxyz")]))
    deltalake.write_deltalake(folder, ROWS[:1], mode="overwrite")
    for row in range(1, len(ROWS)):
        deltalake.write_deltalake(folder, ROWS[row : row + 1], mode="append")
    assert contents(Table.read(folder, label="fraud")) == expected
    pq.write_table(EDGES, tmp_path / "edges.parquet")
    prepared = prepare(folder, tmp_path / "edges.parquet", label="fraud", out=tmp_path / "blocks", workers=1).sample
    assert prepared.including(ROWS["id"].to_pylist()).ids.to_pylist() == ROWS["id"].to_pylist()


@pytest.mark.parametrize("feature", [{}, {"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}])
def test_a_partitioned_delta_table_leaves_out_deleted_rows(tmp_path, feature):
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"id": list("abcd"), "town": ["St Ives", "a/b", "St Ives", "50%"], "fraud": [1, 0, 0, 1]})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["town"], configuration=feature)
    deltalake.DeltaTable(tmp_path).delete("id = 'c'")
    table = Table.read(tmp_path, label="fraud")
    order = np.argsort(table.ids.to_pylist())
    assert table.features["town"].take(order).to_pylist() == ["St Ives", "a/b", "50%"]
    assert table.labels[order].tolist() == [1, 0, 1]
