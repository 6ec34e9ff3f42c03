"""Each column gets its type, and a cell that does not fit is named."""

import datetime
import decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from dist_cs.data.table import Table
from dist_cs.errors import DistCSWarning, InputError
from dist_cs.features.encoding import FeatureEncoder


def read(write, cells, **options):
    rows = "".join(f"r{row};{cell}\n" for row, cell in enumerate(cells))
    return Table.read(write("t.csv", f"id;x\n{rows}"), **options)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1e3", "+2", ".5", "NaN", "n/a", "?"], {}, [1000, 2, 0.5, None, None, None]),
        (["1,5", "1.234", "2,25"], {}, [1.5, 1234, 2.25]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1 234,5", "-3,5"], {}, [1234.5, -3.5]),
        (["12.5%", "100%"], {}, [0.125, 1]),
        (["-€5", "€1,000.50"], {}, [-5, 1000.5]),
        (["- $12.00", "+ $5.50", "- $1,200.00", "$ -3", "($4.00)"], {}, [-12, 5.5, -1200, -3, -4]),
        (["- 12.00", "+ 5.50"], {}, [-12, 5.5]),
        (["USD 12.00", "-USD 5.50", "7 USD"], {}, [12, -5.5, 7]),
        (["R$ 1.200,50", "- R$ 3,00"], {}, [1200.5, -3]),
        (["1,5E+3", "2,5"], {}, [1500, 2.5]),
        (["40-47-84", "20-11-05", "09-01-28"], {}, ["40-47-84", "20-11-05", "09-01-28"]),
        (["19700102", "", "19700201"], {"date_format": "%Y%m%d"}, [1, None, 31]),
        (["12", "19700102", "7"], {"date_format": "%Y%m%d"}, [12, 19700102, 7]),
        (["86400", "0"], {"date_format": "unix-s"}, [86400, 0]),
        (["86400", "0"], {"date_format": {"x": "unix-s"}}, [1, 0]),
        (["1970-01-02 12:00"], {"time_zone": "Etc/GMT-6"}, [1.25]),
        (["TRUE", "false", ""], {}, [1, 0, None]),
        (["NA", "UK", ""], {}, ["NA", "UK", None]),
        (["01", "1"], {"category": "x"}, ["01", "1"]),
        (["1970-01-02", "1970-01-02T12:00:00Z", "1970-01-02 12:00:00+06:00"], {}, [1, 1.5, 1.25]),
        (["01/02/1970", "13/02/1970"], {}, [31, 43]),
        (["01/02/1970", "02/13/1970 12:00 PM"], {}, [1, 43.5]),
        (["01/02/1970"], {"date_format": "%d/%m/%Y"}, [31]),
        (["70-01-02", "70-02-01"], {"date_format": "%y-%m-%d"}, [1, 31]),
        (["31-01-24", "15-02-24"], {}, [19753, 19768]),
        (["31/01/24", "01/02/24"], {}, [19753, 19754]),
        (["31.01.24 12:00", "01.02.24 00:00"], {}, [19753.5, 19754]),
        (["1970/01/31", "1970.02.01"], {}, [30, 31]),
        (["2-Jan-70", "Feb 1, 1970"], {}, [1, 31]),
    ],
)
def test_cells_become_their_values(write, cells, options, values):
    assert read(write, cells, **options).features["x"].to_pylist() == values


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "-inf"], 'row 3: column "x" holds the infinite value "-inf"'),
        (["1", "1e999"], 'row 3: column "x" holds the infinite value'),
        (["1", "2", "#DIV/0!"], 'row 4: .*"#DIV/0!" is not a plain number'),
        (["$1", "€2"], "row 2: .* not a plain number"),
        (["1,234", "5"], 'row 2: in "1,234" .*--decimal'),
        (["01/02/2024", "03/04/2024"], "row 2: .*day or the month first.*--date-format"),
        (["24-01-31", "24-02-15", "23-12-01"], "row 2: .*year first or last.*--date-format"),
        (["24.01.31 10:00", "24.02.15 11:30"], "row 2: .*year first or last"),
        (["USD 1", "EUR 2"], "row 2: .* not a plain number"),
        (["13/01/55", "14/01/68", "15/01/69", "16/01/99"], "row 3: .*in the year 2068"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "row 3: .*has no time zone.*--time-zone"),
        (["2024-01-01", "2024-02-30"], 'row 3: .*"2024-02-30" is not a date'),
    ],
)
def test_a_doubtful_cell_is_refused(write, cells, cause):
    with pytest.raises(InputError, match=cause):
        read(write, cells)


def test_a_databases_types():
    columns = {
        "money": [decimal.Decimal("0.10"), None],
        "flag": [True, False],
        "day": [datetime.date(1970, 1, 3), None],
        "seen": pa.array([43_200, 0], pa.timestamp("s", "Asia/Tokyo")),
        "wait": [datetime.timedelta(hours=6), None],
        "code": pa.array([7, 7]).dictionary_encode(),
    }
    table = Table.read(pa.table(columns))
    assert table.features.slice(0, 1).to_pylist() == [
        {"money": 0.1, "flag": 1, "day": 2, "seen": 0.5, "wait": 0.25, "code": "7"}
    ]
    assert table.dates == ("day", "seen")
    with pytest.raises(InputError, match=r'column "tags" holds values of type list.*--drop'):
        Table.read({"tags": [[1], [2, 3]]})


def test_columns_that_cannot_help_are_named():
    with pytest.warns(DistCSWarning) as caught:
        Table.read({"empty": [float("nan")] * 40, "remark": [f"note {row}" for row in range(40)]})
    assert '"empty" has no values' in str(caught[0].message)
    assert '--drop "remark"' in str(caught[1].message)


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["1", "0", "", "1.0"], None, (0, 1)),
        (["Yes", "no", "NULL", " yes"], None, ("no", "yes")),
        (["true", "False", "NA", "TRUE"], None, (False, True)),
        (["Spam", "ham", "?", "spam"], "SPAM", ("ham", "Spam")),
        (["0", "1", "", "0"], 0, (1, 0)),
        (["1", "-1", "", "+1"], "1", (-1, 1)),
    ],
)
def test_labels(write, cells, positive, classes):
    table = read(write, cells, label="x", positive=positive)
    assert (table.labels.tolist(), table.classes) == ([1, 0, -1, 1], classes)


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["1", "1", ""], {}, 'only one class, "1"'),
        (["", ""], {}, "has no labels"),
        (["spam", "ham"], {}, "--positive"),
        (["1", "2"], {}, "--positive"),
        (["spam", "ham"], {"positive": "fraud"}, '--positive is "fraud"'),
        (["1", "0", "1", "0", "maybe"], {}, 'row 6: the label "maybe" is a third class'),
        (["1", "0"], {"drop": ["y"]}, 'no column "y".*--drop'),
        (["1", "0"], {"id": "x"}, "both the id and the label"),
        (["1", "0"], {"encoding": "klingon"}, "not a known encoding"),
    ],
)
def test_doubtful_labels_and_flags_are_refused(write, cells, options, cause):
    with pytest.raises(InputError, match=cause):
        read(write, cells, label="x", **options)


def test_row_numbers_in_place_of_ids_are_announced():
    assert "numbered from 0" in Table.read({"account": [7, 3]}).describe()
    assert Table.read({"account": [7, 3]}, id="account").describe().startswith("Rows: 2\n")


@pytest.mark.parametrize(
    ("other", "options", "first", "warned"),
    [
        ("950", {}, 1.234, True),
        ("0.5", {}, 1.234, False),
        ("9,5", {}, 1234, False),
        ("950", {"decimal": ","}, 1234, False),
    ],
)
def test_a_point_that_may_mark_thousands_gets_a_warning(write, other, options, first, warned):
    table = Table.read(write("t.csv", f"id;x\na;1.234\nb;{other}\n"), **options)
    assert table.features["x"][0].as_py() == first
    assert any("--decimal" in warning for warning in table.warnings) == warned


@pytest.mark.parametrize(
    ("cells", "options", "labels", "classes"),
    [
        (["1", "2", "unknown", "3"], {"positive": "1", "negative": "2"}, [1, 0, -1, -1], (2, 1)),
        ([1, 2, 9, None], {"positive": 1, "negative": np.int64(2)}, [1, 0, -1, -1], (2, 1)),
        ([1.0, 0.0, -1.0], {"positive": 1, "negative": 0}, [1, 0, -1], (0, 1)),
        (["1", "0", "n"], {"positive": 1, "negative": 0}, [1, 0, -1], (0, 1)),
        (["bad", "Fine", "ok", "new"], {"positive": "bad", "negative": ["ok", "fine"]}, [1, 0, 0, -1], ("ok", "bad")),
        (["bad", "fine", "ok", ""], {"negative": ["ok", "fine"]}, [1, 0, 0, -1], ("ok", "bad")),
        (["bad", "NA", ""], {"positive": "bad", "negative": "NA"}, [1, 0, -1], ("NA", "bad")),
        ([1, None, 5], {"positive": 1, "negative": ""}, [1, 0, -1], ("", "1")),
    ],
)
def test_named_classes(cells, options, labels, classes):
    table = Table.read({"y": cells}, label="y", **options)
    assert (table.labels.tolist(), table.classes, table.warnings) == (labels, classes, ())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"positive": "a", "negative": "A"}, "which is the costly class"),
        ({"positive": "a", "negative": "z"}, 'holds "a", "b", "c", but --negative is "z"'),
        ({"positive": "z", "negative": "a"}, 'holds "a", "b", "c", but --positive is "z"'),
        ({"negative": "a"}, "third class.*--positive and --negative"),
    ],
)
def test_named_classes_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Table.read({"y": list("abc")}, label="y", **options)


def test_a_model_keeps_its_named_classes_and_codes_that_match_nothing_are_named():
    with pytest.warns(DistCSWarning, match='never holds "z"'):
        first = Table.read({"y": list("abc")}, label="y", positive="a", negative=["b", "z"])
    model = SimpleNamespace(schema_=first.schema, classes_=first.classes, encoder_=FeatureEncoder([]))
    assert Table.read({"y": list("zqa")}, like=model).labels.tolist() == [0, -1, 1]
    with pytest.warns(DistCSWarning, match="no row is labelled"):
        Table.read({"y": [0, 1]}, like=model)
