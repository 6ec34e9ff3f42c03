"""One table, saved in the ways that people save it, gives the same values."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dist_cs import CIHL
from dist_cs.data.table import Table
from dist_cs.errors import DistCSWarning, InputError
from dist_cs.read.formats import delimited
from dist_cs.read.formats.cells import blocks
from dist_cs.read.text import pieces

CSV = "id,amount,city,spam\n007,1.5,Köln,yes\nb,,New York,no\nc,-2000.25,,\n"
IDS, LABELS = ["007", "b", "c"], [1, 0, -1]
FEATURES = {"amount": [1.5, None, -2000.25], "city": ["Köln", "New York", None]}
ARROW = pa.table({"id": IDS, **FEATURES, "spam": [True, False, None]})
ARFF = """% a comment
@relation t
@attribute id string
@attribute 'amount' integer
@attribute city {Köln,'New York'}
@attribute spam {yes,no}
@data
007,1.5,Köln,yes
b,?,'New York',no
c,-2000.25,?,?
"""


def check(source, **options):
    table = Table.read(source, label="spam", **options)
    assert (table.ids.to_pylist(), table.features.to_pydict(), table.labels.tolist()) == (IDS, FEATURES, LABELS)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


LINES = "".join(json.dumps(row) + "\n" for row in ARROW.to_pylist())
FILES = {
    "packed.csv.xz": lzma.compress(CSV.encode()),
    "packed.zip": zipped({"export/": "", "export/t.csv": CSV, "__MACOSX/export/._t.csv": "\0"}),
    "lines.jsonl": LINES,
    "lines.json.gz": gzip.compress(LINES.encode()),
    "unknown.export": CSV,
    "short-rows.csv": CSV.replace("spam", "spam,,").replace("no\n", "no,,,,\n"),
    "plain.csv": CSV,
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "mixed-ends.csv": CSV.replace("\n", "\r", 3),
    "no-last-end.csv": CSV.strip(),
    "tabs.tsv": CSV.replace(",", "\t"),
    "bars.txt": CSV.replace(",", "|"),
    "european.csv": CSV.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
    "thousands.csv": CSV.replace("-2000.25", '"-2,000.25"'),
    "accounts.csv": CSV.replace("-2000.25", '"($2,000.25)"').replace("1.5", "$1.50"),
    "sign-last.csv": CSV.replace("-2000.25", "2000.25-"),
    "typeset.csv": CSV.replace("-", "\u2212"),
    "padded.csv": CSV.replace(",", " , "),
    "quoted.csv": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "blank-rows.csv": CSV.replace("\nb", "\n\n,,,\nb") + "\n\n",
    "spare-commas.csv": CSV.replace("\n", ",,\n"),
    "database.csv": CSV.replace("b,,", "b,NULL,").replace(",,\n", ",\\N,\\N\n"),
    "capitals.csv": CSV.replace("id,", "ID,").replace("spam", "Spam").replace("yes", "YES"),
    "numpy.csv": "# " + CSV,
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "weka.arff": ARFF,
    "weka.arff.gz": gzip.compress(ARFF.encode()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_text_files(write, name):
    check(write(name, FILES[name]))


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("a;b\n1,5;2,5\n", {"a": [1.5], "b": [2.5]}),
        ("1,5;2,5;1\n", {"column1": [1.5], "column2": [2.5], "column3": [1]}),
        ("a\tb\nx, y, z\t1\n", {"a": ["x, y, z"], "b": [1]}),
        ("a,b\nx|y|z,p;q;r\n", {"a": ["x|y|z"], "b": ["p;q;r"]}),
        ("a (m, s, kg);b\n1;2\n", {"a (m, s, kg)": [1], "b": [2]}),
        ('a,b\n5",10.0.0.1\n', {"a": ['5"'], "b": ["10.0.0.1"]}),
    ],
)
def test_a_cell_may_hold_another_separator(write, text, features):
    assert Table.read(write("t.csv", text)).features.to_pydict() == features


def test_a_title_and_an_unnamed_index_are_left_out_with_a_warning(write):
    with pytest.warns(DistCSWarning, match="Export of May"):
        check(write("t.csv", "Export of May\n\n" + CSV))
    indexed = "".join(f"{row or ''},{line}\n" for row, line in enumerate(CSV.splitlines()))
    with pytest.warns(DistCSWarning, match='"column1" has no name'):
        check(write("t.csv", indexed))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(write, encoding):
    with pytest.raises(InputError, match="--encoding"):
        check(write("t.csv", CSV, encoding))
    check("t.csv", encoding=encoding)


def test_parquet_as_a_file_a_uri_and_a_folder(tmp_path):
    pq.write_table(ARROW, tmp_path / "t.parquet", row_group_size=2)
    check(tmp_path / "t.parquet")
    check((tmp_path / "t.parquet").as_uri())
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    pq.write_table(ARROW[:2], tmp_path / "parts" / "part-0.parquet")
    pq.write_table(ARROW[2:], tmp_path / "parts" / "part-1.parquet")
    check(tmp_path / "parts")
    pq.write_table(ARROW[2:].drop_columns("city"), tmp_path / "parts" / "part-1.parquet")
    with pytest.raises(InputError, match='differ in the column "city"'):
        check(tmp_path / "parts")


def test_a_workbook_gives_its_first_sheet_and_names_the_others(tmp_path):
    book = openpyxl.Workbook()
    for row in [ARROW.column_names, *zip(*ARROW.to_pydict().values(), strict=True)]:
        book.active.append(row)
    book.active.title = "Accounts"
    book.save(tmp_path / "t.xlsx")
    check(tmp_path / "t.xlsx")
    notes = book.create_sheet("Notes", 0)
    notes.append(["About"])
    notes.append(["An export"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r'no column "spam".* not "Accounts"'):
        check(tmp_path / "t.xlsx")


def test_a_workbooks_numbers_and_dates_keep_their_values(tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "rate", "day"), (12345678901, 1.234, datetime.date(1970, 2, 1)), (2, 5.678, None)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = Table.read(tmp_path / "t.xlsx")
    assert table.ids.to_pylist() == [12345678901, 2]
    assert table.features.to_pydict() == {"rate": [1.234, 5.678], "day": [31, None]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", "id,spam\n", "has a header but no rows"),
        ("t.csv", CSV + "d,1\n", "row 5 has 2 cells where the header has 4"),
        ("t.csv", CSV + "d,1,Paris, Texas,no\n", "row 5 has 5 cells"),
        ("t.csv", CSV.replace("New", '"New'), "row 3: a quotation mark is not closed"),
        ("t.csv", CSV + 'd,1,Paris,"no', "row 5: a quotation mark is not closed"),
        ("t.csv", CSV.replace("city", "amount"), 'more than one column named "amount"'),
        ("t.csv", CSV + "Total,-1998.75,,\n", 'row 5: the last row is marked "Total"'),
        ("t.csv", bytes(range(256)), "is not text"),
        ("t.db", b"Some other format\0", r"is not text.*\.parquet, \.feather"),
        ("t.zip", zipped({"a.csv": CSV, "b.csv": CSV}), 'holds 2 files ."a.csv", "b.csv"'),
        ("t.zip", CSV, "Cannot read t.zip"),
        ("t.csv.xz", lzma.compress(CSV.encode())[:-12], "Cannot read t.csv.xz"),
        ("t.jsonl", LINES + '{"amount": "much"}', "is not JSON Lines.*amount"),
        ("t.json", "[1, 2]", "is not JSON Lines"),
        ("t.feather", CSV, "not a whole Feather"),
        ("t.mtx", "", "only read as edges"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-12], "Cannot read t.csv.gz"),
        ("t.parquet", CSV, "not a whole Parquet file"),
        ("t.xlsx", CSV, "cannot be read as a workbook"),
        ("t.arff", ARFF + "d,1,Paris,no\n", "not valid ARFF.*Paris"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_with_its_cause(write, name, content, cause):
    with pytest.raises(InputError, match=cause):
        Table.read(write(name, content), label="spam")


CELL = st.text('ab ,;"\n\t|é', max_size=6).map(lambda text: f"x{text}y")


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(CELL, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=20),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(24, 64),
)
def test_what_the_csv_module_writes_comes_back_wherever_batches_end(write, monkeypatch, rows, mark, quoting, block):
    monkeypatch.setattr(delimited, "PIECE", block)
    text = io.StringIO()
    csv.writer(text, delimiter=mark, quoting=quoting).writerows([("word", "number"), *rows])
    features = Table.read(write("t.csv", text.getvalue())).features
    assert list(zip(*features.to_pydict().values(), strict=True)) == rows


def test_a_column_may_stop_being_plain_numbers_in_a_later_batch(write, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE", 64)
    rows = [f"{row:03},{row}.5,{row},{'word' * (row > 60)},0{row % 2}" for row in range(100)]
    rows[90] = '090,90.5,"9,000",word,00'
    table = Table.read(write("t.csv", "\n".join(["id,plain,late,note,zip", *rows])), category=["zip"])
    assert table.ids[7].as_py() == "007"
    assert table.features.to_pydict() == {
        "plain": [row + 0.5 for row in range(100)],
        "late": [9000 if row == 90 else row for row in range(100)],
        "note": [None] * 61 + ["word"] * 39,
        "zip": ["00", "01"] * 50,
    }
    assert {column.num_chunks for column in table.features.columns} == {1}


@pytest.mark.parametrize(
    ("name", "options", "shape", "costly"),
    [
        ("haberman.arff", {"label": "Survival_status", "positive": "2"}, (306, 3), 81),
        ("SPECTF.test", {"label": "column1", "positive": "0"}, (187, 44), 15),
        ("wpbc.data", {"id": "column1", "label": "column2", "positive": "R"}, (198, 33), 47),
        ("labor.arff", {"label": "class", "positive": "bad"}, (57, 16), 20),
        ("colic.arff", {"label": "surgical_lesion", "positive": "no"}, (368, 22), 136),
        ("CM1-uncleaned.arff", {"label": "Defective"}, (505, 40), 48),
        ("heart.dat", {"label": "detected", "positive": "2"}, (270, 13), 120),
    ],
)
def test_public_tables_as_they_are_distributed(shared_data, name, options, shape, costly):
    table = Table.read(shared_data / "tables" / "as-published" / name, **options)
    assert (table.features.shape, (table.labels == 1).sum(), (table.labels < 0).sum()) == (shape, costly, 0)


@pytest.mark.filterwarnings("error")
def test_a_saved_encoding_is_named_wherever_it_matters(write):
    rows = "id,city,y\n" + "".join(f"{row},{('Köln', 'Bonn')[row % 3 % 2]},{row % 2}\n" for row in range(40))
    model = CIHL().fit(Table.read(write("fit.csv", rows, "cp1252"), label="y", encoding="cp1252"))
    with pytest.raises(InputError, match=r"later\.csv is UTF-8.*--encoding utf-8"):
        Table.read(write("later.csv", rows), like=model)
    with pytest.warns(DistCSWarning, match="fit.csv was read in the encoding cp1252"):
        assert Table.read("fit.csv", like=model).features["city"][0].as_py() == "Köln"
    assert Table.read("later.csv", like=model, encoding="utf-8").features["city"][0].as_py() == "Köln"
    Table.read("fit.csv", like=model, encoding="cp1252")
    Table.read(write("ascii.csv", rows.replace("ö", "oe")), like=model)


def test_a_byte_order_mark_is_no_part_of_a_name_when_utf_8_is_named(write):
    check(write("t.csv", CSV, "utf-8-sig"), encoding="utf-8")
    check(write("t.arff", ARFF, "utf-8-sig"), encoding="utf-8")


@pytest.mark.parametrize("row", [7, 152, 5000])
@pytest.mark.parametrize("separator", ",;\t| ")
def test_there_is_one_quoting_rule_wherever_the_row_lies(write, monkeypatch, row, separator):
    monkeypatch.setattr(delimited, "PIECE", 4000)

    def read(cell):
        lines = ["id,k", *(f"{line},{cell if line == row else 'k'}" for line in range(2, 6000))]
        return Table.read(write("t.csv", "\n".join(lines).replace(",", separator))).features["k"][row - 2].as_py()

    for cell in ('"k1"junk', '"k1', '"k"1"'):
        with pytest.raises(InputError, match=f"row {row}: a quotation mark"):
            read(cell)
    assert [read(cell) for cell in ('k"1', ' "k,""1" ', '"k\n\n1"')] == ['k"1', f'k{separator}"1', "k\n\n1"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text('a,"\n\r', max_size=4), max_size=4), min_size=1, max_size=12),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 40),
    st.integers(1, 3),
)
def test_rows_of_any_width_keep_their_cells_and_their_lines(rows, end, size, width):
    lines = [",".join(f'"{cell.replace(chr(34), 2 * chr(34))}"' for cell in row) + end for row in rows]
    starts = [1 + len("".join(lines[:place]).splitlines()) for place in range(len(rows))]
    text, found = io.StringIO("".join(lines), newline=""), []
    for block in blocks("t", pieces("t", text, size), ","):
        for table, numbers in block.split(width):
            found += zip(numbers, (list(row.values()) for row in table.to_pylist()), strict=True)
    assert sorted(found) == [(start, row) for start, row in zip(starts, rows, strict=True) if row]


@pytest.mark.parametrize("name", ["t.feather", "t.arrow", "t.parquet.gz", "t.zip", "000000_0"])
def test_arrow_and_parquet_under_other_names(write, name):
    sink = pa.BufferOutputStream()
    if opener := {"t.feather": pa.ipc.new_file, "t.arrow": pa.ipc.new_stream}.get(name):
        with opener(sink, ARROW.schema) as writer:
            writer.write_table(ARROW)
    else:
        pq.write_table(ARROW, sink)
    content = sink.getvalue().to_pybytes()
    check(write(name, zipped({"t.parquet": content}) if name == "t.zip" else content))


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("date", "1970-02-01T12:00:00"), ('DATE "dd/MM/yyyy HH:mm"', "'01/02/1970 12:00'"), ("date MMddyyHH", "02017012")],
)
def test_wekas_dates_are_read_as_they_are_declared(write, kind, cell):
    table = Table.read(write("t.arff", f"@relation t\n@attribute 'due date' {kind}\n@data\n{cell}\n?\n"))
    assert (table.features.to_pydict(), table.dates) == ({"due date": [31.5, None]}, ("due date",))


def test_a_folder_of_text_parts_is_one_table_whose_faults_name_their_part(write, tmp_path):
    header, first, *rest = CSV.splitlines(keepends=True)
    (tmp_path / "t").mkdir()
    for name, content in {"0.csv": header + first, "1.csv": header, "_SUCCESS": "", ".0.csv.crc": "\0"}.items():
        write(f"t/{name}", content)
    write("t/2.csv.gz", gzip.compress("".join([header, *rest]).encode()))
    check("t")
    write("t/3.csv", f"{header}\nb,1,,\n")
    with pytest.raises(InputError, match=r"t/3.csv row 3: .* repeated from t/2.csv.gz row 2"):
        check("t")


def test_partitions_become_columns_and_keep_their_spelling(write, tmp_path):
    for part, (code, month) in enumerate([("01234", 3), ("1234", "__HIVE_DEFAULT_PARTITION__")]):
        (folder := tmp_path / f"t/zip={code}/month={month}/city=New%20York").mkdir(parents=True)
        pq.write_table(pa.table({"id": [part]}), folder / "0.parquet")
    assert Table.read("t").features.to_pydict() == {
        "zip": ["01234", "1234"],
        "month": [3, None],
        "city": ["New York"] * 2,
    }
    pl.DataFrame({"id": [1, 2], "month": [4, 5]}).write_parquet("polars", partition_by="month")
    assert Table.read("polars").features.to_pydict() == {"month": [4, 5]}


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, log, kind):
    (tmp_path / "t/data/month=1").mkdir(parents=True)
    pq.write_table(ARROW, tmp_path / "t/data/month=1/0.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).write_text("{}")
    for folder in ("", "t", "t/data", "t/data/month=1"):  # Delta's own library is given "t", and finds the log broken
        with pytest.raises(InputError, match=kind):
            Table.read(tmp_path / folder)


def test_a_warehouses_ids_and_far_dates(tmp_path):
    ids = pa.array([0, 10**20], pa.decimal128(38, 9))
    rows = pa.table({"id": ids, "closed": [datetime.datetime(9999, 12, 31), datetime.datetime(1970, 1, 2)]})
    pq.write_table(rows, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    table = Table.read(tmp_path / "t.parquet")
    assert (table.ids.to_pylist(), table.features["closed"].to_pylist()) == (["0", str(10**20)], [2_932_896, 1])


def test_consecutive_ids_that_pandas_saved_as_an_index(tmp_path):
    for start in (10, 14):
        frame = pd.DataFrame({"x": [1, 2]}, pd.RangeIndex(start, start + 4, 2, name="account"))
        frame.to_parquet(tmp_path / f"{start}.parquet")
    assert Table.read(tmp_path, id="account").ids.to_pylist() == [10, 12, 14, 16]


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.int8()), pa.list_(pa.float64(), 2)])
def test_equally_long_lists_of_numbers_are_features(kind):
    rows = pa.table({"v": pa.array([[1, 2], None, [3, None]], kind), "x": [7, 8, 9]})
    assert Table.read(rows).features.to_pydict() == {"v_0": [1, None, 3], "v_1": [2, None, None], "x": [7, 8, 9]}
    assert Table.read(rows, drop=["v"]).features.column_names == ["x"]


def test_json_text_that_looks_like_a_date_is_typed_by_its_part(write):
    table = Table.read(write("t.jsonl", '{"n": 1, "id": "2024-01-31", "day": "1970-01-03T12:00:00Z"}\n'))
    assert table.ids.to_pylist() == ["2024-01-31"]
    assert list(table.features.to_pydict().items()) == [("n", [1]), ("day", [2.5])]
