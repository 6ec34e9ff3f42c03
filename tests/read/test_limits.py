"""Input beyond a stated limit is refused by the command, in a process whose memory and CPU time are capped."""

import gzip
import lzma
import os
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read import limits
from dist_cs.read.formats import read_raw
from dist_cs.read.raw_table import Expected

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from dist_cs.cli import main
main()
"""


def endless(path):
    """Write a small file that unpacks to more than the cap."""
    start, piece = (pa.compress(text, "zstd", asbytes=True) for text in (b"y,x\n", b"1,2\n" * 2_500_000))
    path.write_bytes(start + piece * 500)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["y", "x"])
    book.active.cell(1_048_576, 9000, "a note")
    book.save(path)


def wide(path):
    path.write_text(",".join(["y", *(f"c{n}" for n in range(100_000))]) + "\n" + ("1," * 100_000 + "1\n") * 50)


def many_categories(path):
    path.write_text("y,mail\n" + "".join(f"{n % 2},user{n}@example.org\n" for n in range(1_000_000)))


def long_parquet(path):
    rows = pa.table({"y": np.zeros(1_000_000, np.int8)})
    with pq.ParquetWriter(path, rows.schema) as writer:
        for _ in range(limits.ROWS // len(rows) + 1):
            writer.write_table(rows)


def open_document(path, gap):
    cell = '<table:table-cell office:value-type="string"><text:p>y</text:p></table:table-cell>'
    empty = f'<table:table-cell table:number-columns-repeated="{gap}"/>'
    rows = f'<table:table-row>{cell}</table:table-row><table:table-row table:number-rows-repeated="{gap}">{empty}'
    rows += f"</table:table-row><table:table-row>{empty}{cell}</table:table-row>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')


CASES = {
    "columns.csv": (wide, "100,001 columns, and the limit is 10,000"),
    "categories.csv": (many_categories, "more than 100,000 different values"),
    "line.csv": (lambda path: path.write_bytes(b"y,x\n1," + b"a" * 10**7), "more than 1,048,576 characters"),
    "rows.csv.zst": (endless, "expands to more than"),
    "far.xlsx": (far_cell, "reach row 1,048,576 and column 9,000"),
    "rows.parquet": (long_parquet, "more than 50,000,000 rows"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("name", CASES)
def test_refusal_under_a_cap_of_4_gb(tmp_path, name):
    make, cause = CASES[name]
    make(tmp_path / name)
    command = [sys.executable, "-c", CAPPED, "fit", name, "--label", "y", "--out", "run"]
    # Each thread reserves address space, which the cap counts.
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert cause in result.stderr


def test_a_file_at_the_limits_is_read_and_one_more_is_refused(write, monkeypatch):
    for name in ("ROWS", "COLUMNS", "CATEGORIES"):
        monkeypatch.setattr(limits, name, 3)
    assert Table.read(write("t.csv", "a,b,c\n1,2,x\n3,4,y\n5,6,z\n")).features.shape == (3, 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        Table.read(write("t.csv", "a\n1\n2\n3\n4"))
    with pytest.raises(InputError, match="4 columns"):
        Table.read(write("t.csv", "a b c d\n1 2 3 4\n"))
    with pytest.raises(InputError, match="more than 3 rows"):
        Graph.read(None, write("e.csv", "1,2\n3,4\n"))


def test_dates_and_amounts_are_not_held_to_the_limit_for_categories(monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", 3)
    columns = {"day": [f"1970-01-0{n + 1} 00:00:00" for n in range(9)], "price": [f"${n}.00" for n in range(9)]}
    assert Table.read(columns).features.to_pydict() == {"day": list(range(9)), "price": list(range(9))}


def test_a_node_number_beyond_the_limit_allocates_nothing():
    with pytest.raises(InputError, match="more than 50,000,000 rows"):
        Graph.from_edge_index([[0], [10**12]])


def test_too_many_indicators_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "ENCODED", 5)
    with pytest.raises(InputError, match="6 features, and the limit is 5"):
        FeatureEncoder.fit(pa.table({name: list("aabbcc") for name in "xy"}))


@pytest.mark.parametrize("name", ["e.csv.gz", "e.csv.xz", "e.zip", "e.jsonl.gz", "e.mtx.gz"])
def test_every_compression_and_format_is_held_to_the_limit_on_expansion(write, monkeypatch, name):
    monkeypatch.setattr(limits, "EXPANDED", 1000)
    text = b"1,2\n" * 500_000
    if name == "e.zip":
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("e.csv", text)
    else:
        write(name, (lzma if name.endswith("xz") else gzip).compress(text))
    with pytest.raises(InputError, match="500 times a file's own size"):
        Graph.read(None, name)


@pytest.mark.parametrize("above", [0, 150, 300_000])
def test_a_long_line_is_refused_wherever_it_lies(write, above):
    start = "a,b\n" + "1,x\n" * above + "1,"
    assert len(Table.read(write("t.csv", start + "x" * (limits.LINE - 3) + "\n"))) == above + 1
    with pytest.raises(InputError, match="a line of more than"):
        Table.read(write("t.csv", start + "x" * limits.LINE + "\n"))


def test_repeated_rows_and_cells_of_an_open_document_count_towards_its_size(tmp_path):
    open_document(tmp_path / "t.ods", 2)
    assert list(read_raw(tmp_path / "t.ods", "", Expected()).rows) == [4]
    open_document(tmp_path / "t.ods", 5000)
    with pytest.raises(InputError, match="reach row 5,002 and column 5,001"):
        Table.read(tmp_path / "t.ods")


def test_the_limit_on_text_counts_each_id_once_however_many_edges_name_it(monkeypatch):
    ids = [f"node-{number:05}" for number in range(50)]
    edges = {"source": ids * 9, "target": ids[::-1] * 9}
    monkeypatch.setattr(limits, "ID_BYTES", 500)
    assert len(Graph.read(None, edges)) == len(Graph.read({"id": ids}, edges)) == 50
    monkeypatch.setattr(limits, "ID_BYTES", 499)
    for nodes in (None, {"id": ids}):
        with pytest.raises(InputError, match="Use shorter ids"):
            Graph.read(nodes, edges)


@pytest.mark.slow
def test_more_text_than_one_array_holds_is_read_as_edges_and_refused_as_ids(tmp_path):
    def write(name, **columns):
        with pq.ParquetWriter(tmp_path / name, pa.schema(dict.fromkeys(columns, pa.string()))) as writer:
            for group in range(23):
                writer.write_table(pa.table({name: column(group) for name, column in columns.items()}))
        return tmp_path / name

    def long_ids(group):
        return pa.array([f"{group}-{number:x>9990}" for number in range(10_000)])

    with pytest.raises(InputError, match="more than 2 GB"):
        Table.read(write("rows.parquet", id=long_ids))
    edges = write("edges.parquet", source=lambda _: long_ids(0), target=lambda group: [f"t{group}"] * 10_000)
    graph = Graph.read(None, edges)
    assert graph.arcs.nnz == 230_000
    assert Graph.read({"id": graph.ids[1:]}, edges, unknown_ids="skip").arcs.nnz == 230_000 - 23
    with pytest.raises(InputError, match="23 unknown ids"):
        Graph.read({"id": long_ids(0)}, edges)
