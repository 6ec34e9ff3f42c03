"""Splits, and the warnings about figures that would mislead."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.data.task import training_set_of
from dist_cs.errors import InputError
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID

LABELS = np.arange(200) % 5 == 0
NOISE = np.random.default_rng(0).normal(size=200)


def warnings_of(table, **options):
    return training_set_of(table, 0, **options).warnings


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(3, 60), st.integers(3, 60), st.integers(0, 9), st.integers(0, 99))
def test_a_drawn_split_is_seeded_stratified_and_leaves_out_the_unlabelled(costly, other, unlabelled, seed):
    table = Table.read({"y": [1] * costly + [None] * unlabelled + [0] * other}, label="y")
    split = resolve_split(table, seed)
    assert np.array_equal(split, resolve_split(table, seed))
    assert np.array_equal(split == NONE, table.labels < 0)
    for label, count in ((1, costly), (0, other)):
        sizes = np.bincount(split[table.labels == label], minlength=4)[[TRAIN, VALID, TEST]]
        assert sizes.min() >= 1
        assert np.abs(sizes - np.array([0.6, 0.2, 0.2]) * count).max() <= 1


def test_test_labels_change_neither_a_given_split_nor_its_warnings():
    subsets = np.where(np.arange(200) < 120, "train", "test")
    table = Table.read({"y": LABELS, "part": subsets, "copy": LABELS * 2.0}, label="y", split="part")
    split = resolve_split(table, 0)
    assert np.bincount(split).tolist() == [0, 90, 30, 80]
    for other in (1 - table.labels, -1):
        changed = replace(table, labels=np.where(split == TEST, other, table.labels).astype(np.int8))
        assert np.array_equal(resolve_split(changed, 0), split)
        assert warnings_of(changed, refuse_leaks=False) == warnings_of(table, refuse_leaks=False) != []


@pytest.mark.parametrize(
    ("labels", "subsets", "cause"),
    [
        ([1, 1, 0, 0, 0], None, 'Too few labelled rows: 2 of class "1"'),
        ([1, 0, 0, 1], ["train", "train", "valid", "test"], 'valid rows hold none of class "1"'),
        ([1, 0, 0, 1], ["train", "train", "train", "test"], 'train rows hold 1 of class "1"'),
    ],
)
def test_a_split_without_both_classes_is_refused(labels, subsets, cause):
    table = Table.read({"y": labels} | ({"part": subsets} if subsets else {}), label="y", split=subsets and "part")
    with pytest.raises(InputError, match=cause):
        resolve_split(table, 0)


@pytest.mark.parametrize(
    "column",
    [
        NOISE - 10 * LABELS,
        np.where(LABELS, "banned", "active"),
        np.where(LABELS, NOISE, np.nan),
        np.where(LABELS, 0, np.sign(NOISE)),
    ],
    ids=["by size", "by category", "by gaps", "by a middle value"],
)
def test_a_column_that_gives_away_the_label_is_refused_until_it_is_dropped_or_trusted(column):
    columns = {"y": LABELS, "useful": NOISE + 1.5 * LABELS, "leak": column}
    with pytest.raises(InputError, match=r'--drop "leak".*--trust "leak"'):
        warnings_of(Table.read(columns, label="y"))
    assert warnings_of(Table.read(columns, label="y", drop=["leak"])) == []
    assert warnings_of(Table.read(columns, label="y", trust=["LEAK"])) == []


def test_noise_gives_nothing_away():
    rng = np.random.default_rng(0)
    columns = {f"x{place}": rng.integers(0, 2 + place, 200) for place in range(200)}
    assert warnings_of(Table.read({"y": LABELS, **columns}, label="y")) == []


@pytest.mark.parametrize("features", ["obvious", "link_based"])
def test_the_webspam_assessment_score_is_caught(shared_data, features):
    path = shared_data / "webspam" / "uk2007" / f"uk-2007-05.{features}_features.csv.train.arff"
    with pytest.raises(InputError, match='--drop "assessmentscore"'):
        warnings_of(Table.read(path, id="hostid", label="class", positive="spam"))


def test_only_a_random_split_over_dates_is_warned_of():
    columns = {"y": LABELS, "joined": np.datetime64("2024-01-01") + np.arange(200)}
    (warning,) = warnings_of(Table.read(columns, label="y"))
    assert 'The split is random, but the data has dates ("joined")' in warning
    subsets = np.where(np.arange(200) < 150, "train", "test")
    assert warnings_of(Table.read(columns | {"part": subsets}, label="y", split="part")) == []
