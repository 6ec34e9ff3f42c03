"""The stored encoding, and later files read for a model."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.errors import InputError
from dist_cs.features.encoding import FeatureEncoder
from dist_cs.read.options import Schema
from dist_cs.store.records import from_state, to_state

NUMBER = st.none() | st.floats(allow_nan=False, allow_infinity=False)
WORD = st.none() | st.sampled_from("abc")
FIRST = "key;x;zip;day;y\n" + "".join(f"u{n};{n},5;0{n % 3};2024-01-{n + 1:02};{'ab'[n % 2]}\n" for n in range(12))


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.tuples(NUMBER, WORD), min_size=1, max_size=30), st.sampled_from(["quantile", "standard"]))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_table_is_encoded_finitely_in_order_and_row_by_row(rows, scaling):
    numbers, words = zip(*rows, strict=True)
    table = pa.table({"x": pa.array(numbers, pa.float64()), "word": pa.array(words, pa.string())})
    encoder = FeatureEncoder.fit(table, scaling)
    whole = encoder.transform(table)
    assert np.isfinite(whole).all()
    restored = from_state(FeatureEncoder, to_state(encoder))
    assert np.array_equal(whole, np.concatenate([restored.transform(table[row : row + 1]) for row in range(len(rows))]))
    if "x" in encoder.names:
        order = sorted((row for row, number in enumerate(numbers) if number is not None), key=numbers.__getitem__)
        assert (np.diff(whole[order, 0]) >= 0).all()


def test_standard_scaling_gives_z_scores_and_marks_gaps():
    table = pa.table({"x": [1, 3, None, None], "constant": [5] * 4})
    encoder = FeatureEncoder.fit(table, "standard")
    assert encoder.names == ["x", "x is missing"]
    assert encoder.transform(table).tolist() == [[-1, -1], [1, -1], [0, 1], [0, 1]]


def test_spellings_share_a_category_and_a_new_one_counts_as_rare():
    encoder = FeatureEncoder.fit(pa.table({"land": ["UK", "uk", "d'Ivoire", "d\u2019Ivoire", "Chad"]}))
    assert encoder.names == ["land=d'ivoire", "land=uk", "land is rare"]
    chad, new = encoder.transform(pa.table({"land": ["Chad", "Peru"]}))
    assert np.array_equal(chad, new)


@pytest.fixture
def first(write):
    return Table.read(write("first.csv", FIRST), id="key", label="y", positive="b", category=["zip"])


@pytest.fixture
def model(first):
    schema = from_state(Schema, to_state(first.schema))
    return SimpleNamespace(
        schema_=schema, classes_=np.array(first.classes), encoder_=FeatureEncoder.fit(first.features)
    )


def test_a_later_graph_may_have_new_nodes_columns_and_categories_and_no_labels(write, first, model):
    later = write("later.csv", "DAY,extra,zip,key,x\n2024-01-02,oops,01,u1,1.5\n,3,77,new,\n")
    graph = Graph.read(later, {"source": ["new"], "target": ["u1"]}, like=model)
    assert graph.labels.tolist() == [-1, -1]
    old, new = model.encoder_.transform(graph.features)
    assert np.array_equal(old, model.encoder_.transform(first.features)[1])
    assert np.isfinite(new).all()


def test_later_labels_may_be_of_one_class(write, model):
    assert Table.read(write("later.csv", FIRST.replace(";a\n", ";\n")), like=model).labels.tolist() == [-1, 1] * 6


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ("key,zip,day\nu,01,2024-01-01\n", 'lacks the model\'s feature "x"'),
        ("key,x,zip,day\nu,high,01,2024-01-01\n", '"high" in column "x", where the model was fitted on numbers'),
        ("key,x,zip,day\nu,1,01,45292\n", '"day" holds no dates, but held dates'),
        ("key,x,zip,day\nu,2024-01-01,01,2024-01-01\n", '"x" holds dates, but held no dates'),
        ("key,x,zip,day,y\nu,1,01,2024-01-01,c\n", "not one of the model's classes"),
    ],
)
def test_a_later_file_that_does_not_fit_the_model_is_refused(write, model, later, cause):
    with pytest.raises(InputError, match=cause):
        Table.read(write("later.csv", later), like=model)
