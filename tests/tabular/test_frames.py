"""A data frame is typed as a file is, and pandas objects in different orders are noticed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dist_cs import CIHL, DistCSWarning, Graph, InputError, Table, load
from dist_cs.tabular.frames import labelled_table, unlabelled_table

ROWS = 60
Y = (np.arange(ROWS) % 3 == 0).astype(int)
NOISE = np.random.default_rng(0).normal(size=ROWS)
FRAME = pd.DataFrame(
    {
        "plain": NOISE + Y,
        "as text": [str(row % 7) if row % 10 else "?" for row in range(ROWS)],
        "money": [f"{row % 8},5 €" for row in range(ROWS)],
        "kind": pd.Categorical(["p", "q", "r", None] * 15),
        "day": pd.date_range("2024-01-01", periods=ROWS),
        "written": pd.date_range("2024-01-01", periods=ROWS).strftime("%d/%m/%Y"),
        "flag": NOISE > 0,
    }
)
EDGES = [list(range(ROWS - 1)), list(range(1, ROWS))]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, lambda frame: pl.from_arrow(pa.table(frame))])
def test_a_frame_has_the_features_of_its_file(convert, tmp_path):
    FRAME.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    table, file = labelled_table(convert(FRAME), Y, None)[0], Table.read(tmp_path / "t.tsv")
    assert table.features.to_pylist() == file.features.to_pylist()
    assert table.dates == file.dates == ("day", "written")


def test_every_column_is_a_feature_under_its_own_name_and_the_index_is_none():
    frame = pd.DataFrame({"id": NOISE, " b ": NOISE**2}, pd.Index(np.arange(ROWS) + 7, name="key"))
    assert CIHL(trees=5).fit(frame, Y).feature_names_in_.tolist() == ["id", " b "]


def test_a_loaded_model_types_one_row_as_it_typed_them_all(tmp_path):
    model = CIHL(trees=5).fit(FRAME, Y)
    model.save(tmp_path / "model")
    later = load(tmp_path / "model")
    for row in (1, 10):  # a date with either order, and a gap among the numbers
        np.testing.assert_allclose(later.margins(FRAME[row : row + 1]), model.margins_[row])
    with pytest.warns(DistCSWarning, match='"day" holds no dates'):
        later.margins(FRAME.assign(day=19_723.0 + np.arange(ROWS)))


def test_a_word_among_numbers_is_refused():
    with pytest.raises(InputError, match=r'X row 1: .*"many" is not a plain number.*For a data frame'):
        CIHL().fit(pd.DataFrame({"a": ["many", *map(str, range(1, ROWS))]}), Y)


def test_a_model_of_the_first_release_keeps_its_question_marks():
    model = CIHL(trees=5).fit(pd.DataFrame({"kind": ["p", "q"] * 30}), Y)
    later = pd.DataFrame({"kind": ["?"]})
    assert unlabelled_table(later, None, model).features["kind"].to_pylist() == [None]
    model.schema_ = replace(model.schema_, frame_text_as_written=True)
    assert unlabelled_table(later, None, model).features["kind"].to_pylist() == ["?"]


NAMES = [f"u{row}" for row in range(ROWS)]
X_NAMED, Y_NAMED = pd.DataFrame({"a": NOISE}, NAMES), pd.Series(Y, NAMES)


@pytest.mark.parametrize(
    "pair",
    [
        lambda: labelled_table(X_NAMED, Y_NAMED[::-1], None),
        lambda: labelled_table(FRAME, pd.Series(Y)[::-1], None),
        lambda: Graph.from_edge_index(EDGES, X_NAMED, Y_NAMED[::-1]),
        lambda: Graph.from_edge_index(EDGES, NOISE[:, None], pd.Series(Y)[::-1]),
        lambda: Graph.from_edge_index(EDGES, NOISE[:, None], Y_NAMED[::-1], ids=NAMES),
        lambda: Graph.from_edge_index(EDGES, pd.DataFrame({"id": NAMES}), Y_NAMED[::-1]),
        lambda: Table.read({"a": X_NAMED["a"], "y": Y_NAMED[::-1]}, label="y"),
    ],
)
def test_an_index_in_another_order_is_named(pair):
    with pytest.warns(DistCSWarning, match="The index of .* is in another order"):
        pair()


@pytest.mark.filterwarnings("error::dist_cs.errors.DistCSWarning")
def test_indexes_that_agree_or_say_nothing_are_paired_in_silence():
    shuffled = pd.DataFrame({"a": NOISE}, np.arange(2 * ROWS, 0, -2))
    for x, y in ((X_NAMED, Y_NAMED), (X_NAMED, pd.Series(Y)), (shuffled, pd.Series(Y))):
        assert labelled_table(x, y, None)[0].labels.tolist() == Y.tolist()
        assert Graph.from_edge_index(EDGES, x, y).labels.tolist() == Y.tolist()


def test_no_row_of_a_frame_is_taken_for_a_header_a_ruler_or_a_total(recwarn):
    rows = pd.DataFrame({"a": ["--", "a", "p", "total"] * 10, "b": ["--", "b", "q", "r"] * 10})
    assert len(CIHL(trees=5).fit(rows, [0, 0, 0, 1] * 10).predict_proba(rows)) == 40
    assert not [warning for warning in recwarn if "X row" in str(warning.message)]
