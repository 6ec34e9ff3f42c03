"""A model keeps the decimal mark and the order of dates that its fit found."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read import values
from dist_cs.read.options import Schema
from dist_cs.store.records import from_state, to_state

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")


def model_of(table):
    schema = from_state(Schema, to_state(table.schema))
    return SimpleNamespace(schema_=schema, classes_=np.array([0, 1]), encoder_=FeatureEncoder.fit(table.features))


def read(write, cells, separator="\t", **options):
    rows = "".join(f"r{row}{separator}{cell}\n" for row, cell in enumerate(cells))
    return Table.read(write("t.csv", f"id{separator}x\n{rows}"), **options)


@pytest.mark.parametrize(
    ("first", "later", "expected", "warning"),
    [
        (["1.234,50", "7"], ["2.500", "750"], [2500, 750], None),
        (["0,5", "7"], ["2,500", "750"], [2.5, 750], None),
        (["0,5", "7"], ["2.500 €", "?"], [2500, None], None),
        (["1,234.50", "7"], ["2,500", "750"], [2500, 750], None),
        (["0.5", "7"], ["2.500", "750"], [2.5, 750], None),
        (["0,5", "7"], ["2.500", "0.25"], [2.5, 0.25], "--decimal"),
        (["0.5", "7"], ["2.500", "0,25"], [2500, 0.25], "--decimal"),
        (["13/02/1970", "01/01/1970"], ["01/02/1970"], [31], None),
        (["02/13/1970", "01/01/1970"], ["01/02/1970"], [1], None),
        (["02/13/1970", "01/01/1970"], ["1970-02-01"], [31], None),
        (["31-01-70", "15-02-70"], ["02-01-70", "02-01-71"], [1, 366], None),
        (["02/13/1970", "01/01/1970"], ["01/02/1970", "13/02/1970"], [31, 43], "--date-format"),
    ],
)
def test_a_later_file_is_read_as_the_first_unless_it_shows_otherwise(write, first, later, expected, warning):
    table = read(write, later, like=model_of(read(write, first)))
    assert table.features["x"].to_pylist() == expected
    assert [warning in text for text in table.warnings] == ([] if warning is None else [True])


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        (["1", "2"], ["2,500"], "--decimal"),
        (["1970-01-13", "1970-01-14"], ["01/02/1970"], "day or the month first"),
        (["13-01-2024", "14-01-2024"], ["24-01-31", "24-02-15"], "year first or last"),
    ],
)
def test_what_the_fit_did_not_show_is_still_asked_for(write, first, later, cause):
    with pytest.raises(InputError, match=cause):
        read(write, later, like=model_of(read(write, first)))


def test_a_flag_wins_and_a_model_that_kept_nothing_reads_as_before(write):
    model = model_of(read(write, ["0,5", "7"]))
    assert read(write, ["2.500"], ";", like=model).warnings == ()
    assert read(write, ["2.500"], like=model, decimal=".").features["x"].to_pylist() == [2.5]
    model.schema_ = replace(model.schema_, feature_decimal=None)
    assert read(write, ["2.500"], like=model).features["x"].to_pylist() == [2.5]


def test_a_mark_that_shows_only_after_the_sampled_rows_is_kept(write):
    model = model_of(read(write, ["7"] * values.SAMPLE + ["0,5"]))
    assert read(write, ["2.500"], like=model).features["x"].to_pylist() == [2500]


def test_each_column_keeps_its_own_order(write):
    first = Table.read(write("a.csv", "id,eu,us\na,13/01/1970,01/13/1970\nb,14/01/1970,01/14/1970\n"))
    later = Table.read(write("b.csv", "id,US,eu\na,01/02/1970,01/02/1970\n"), like=model_of(first))
    assert later.features.to_pylist() == [{"US": 1, "eu": 31}]


def test_the_edge_file_keeps_a_mark_of_its_own(write):
    nodes = write("n.csv", "id,x\na,0.5\nb,1.500\n")
    model = model_of(Graph.read(nodes, write("e.tsv", "source\ttarget\tweight\na\tb\t0,5\n")))
    later = Graph.read(nodes, write("f.tsv", "source\ttarget\tweight\na\tb\t2.500\n"), like=model)
    assert (later.arcs.sum(), later.features["x"].to_pylist()) == (2500, [0.5, 1.5])
