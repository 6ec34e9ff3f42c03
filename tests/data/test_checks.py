"""Copied rows, row counters, masks and a common costly class get warnings, and their innocent likenesses get none."""

from dataclasses import replace

import numpy as np
import pytest

from dist_cs.data.checks import split_warnings
from dist_cs.data.graph import Graph
from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.errors import DistCSWarning
from dist_cs.read.subsets import TEST

ROWS = np.arange(300)
RNG = np.random.default_rng(0)
LABELS = RNG.permutation(ROWS) < 60
COLUMNS = {"y": LABELS, "a": RNG.normal(size=300), "b": RNG.normal(size=300), "kind": RNG.choice(["p", "q"], 300)}
OVERSAMPLED = np.concatenate([ROWS, np.flatnonzero(LABELS), np.flatnonzero(LABELS)])


def warnings_of(columns, rows=ROWS, *, added=None, graph=False, **options):
    columns = {name: values[rows] for name, values in columns.items()} | (added or {})
    if graph:
        table = Graph.from_edge_index([[0], [1]], columns, label="y", **options)
    else:
        table = Table.read(columns, label="y", **options)
    return split_warnings(table, resolve_split(table, 0))


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("rows", [OVERSAMPLED, np.tile(ROWS, 2)], ids=["the costly rows", "every row"])
def test_copies_across_the_split_are_named(rows, graph):
    (warning,) = warnings_of(COLUMNS, rows, graph=graph)
    assert "exact copies" in warning


def test_neither_gaps_nor_a_counter_hide_copies():
    gappy = COLUMNS | {"c": np.where(LABELS ^ (ROWS % 2 == 0), np.nan, 1.0)}
    counter, copies = warnings_of(gappy, OVERSAMPLED, added={"n": np.arange(len(OVERSAMPLED))})
    assert '--drop "n"' in counter
    assert "exact copies" in copies


def test_a_column_of_keys_hides_no_copies():
    with pytest.warns(DistCSWarning, match="differs in most rows"):
        (warning,) = warnings_of(COLUMNS, OVERSAMPLED, added={"key": [f"k{row}" for row in range(len(OVERSAMPLED))]})
    assert "exact copies" in warning


def test_copies_within_one_part_are_harmless_and_no_test_label_matters():
    parts = np.array(["train", "train", "valid", "test"])[ROWS % 4]
    assert warnings_of(COLUMNS | {"part": parts}, OVERSAMPLED, split="part") == []
    columns = {name: np.tile(values, 2) for name, values in COLUMNS.items()}
    table = Table.read(columns | {"part": ["train"] * 300 + ["test"] * 300}, label="y", split="part")
    split = resolve_split(table, 0)
    blind = replace(table, labels=np.where(split == TEST, -1, table.labels).astype(np.int8))
    assert split_warnings(blind, split) == split_warnings(table, split) != []


@pytest.mark.parametrize("levels", [2, 3, 5, 10])
def test_rows_that_are_equal_by_chance_are_no_copies(levels):
    rng = np.random.default_rng(levels)
    columns = {name: rng.integers(0, levels, 300) + LABELS * (levels // 2) for name in "abc"}
    assert warnings_of({"y": LABELS, **columns}) == []


@pytest.mark.parametrize(
    ("name", "values", "warned"),
    [
        ("n", ROWS + 1, True),
        ("n", ROWS[::-1] * 1.0, True),
        ("n", ROWS * 100, True),
        ("n", RNG.permutation(ROWS), True),
        ("n", np.sort(RNG.choice(900, 300, replace=False)), True),
        ("Unnamed: 0", ROWS % 10, True),
        ("n", RNG.choice(900, 300, replace=False), False),
        ("n", np.sort(RNG.normal(size=300)), False),
        ("n", np.sort(RNG.integers(18, 80, 300)), False),
    ],
    ids=["from 1", "falling", "by 100", "shuffled", "filtered", "restarted", "distinct", "sorted", "sorted ages"],
)
def test_row_counters(name, values, warned):
    found = [f'--drop "{name}"' in warning for warning in warnings_of(COLUMNS | {name: values})]
    assert found == ([True] if warned else [])


@pytest.mark.parametrize(
    ("names", "warned"),
    [(["train_mask", "val_mask", "test_mask"], True), (["is_train"], True), (["Test Mask"], True), (["valid"], False)],
)
def test_masks(names, warned):
    masks = {name: place == ROWS % 3 for place, name in enumerate(names)}
    found = [all(name in warning for name in names) for warning in warnings_of(COLUMNS | masks)]
    assert found == ([True] if warned else [])


@pytest.mark.parametrize("graph", [False, True])
def test_a_common_costly_class_is_queried_unless_it_was_named(graph):
    columns = COLUMNS | {"y": np.where(LABELS, "no", "yes")}
    (warning,) = warnings_of(columns, graph=graph)
    assert (
        'it is 80% of the train and valid labels. If the rare class is the costly one, give --positive "no"' in warning
    )
    assert warnings_of(columns, graph=graph, positive="yes") == []


@pytest.mark.parametrize("path", ["tables/nasa/PC1.arff", "tables/uci/spect.csv", "graphs/tolokers/nodes.parquet"])
def test_real_data_with_some_equal_rows_gets_no_warning(shared_data, path):
    table = Table.read(shared_data / path, label="Defective" if "nasa" in path else "label")
    assert split_warnings(table, resolve_split(table, 0)) == []
