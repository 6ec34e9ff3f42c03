"""Signs that a fit's figures would mislead. No test label is looked at."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.copies import copied_rows
from dist_cs.data.table import Table
from dist_cs.messages import listed, shown
from dist_cs.read.clock import named_as_time
from dist_cs.read.columns import is_text
from dist_cs.read.names import fold
from dist_cs.read.subsets import SUBSETS, TRAIN, VALID

SAMPLE = 5_000  # rows
MAJORITY = 0.6  # the share of the labels from which the costly class is surprisingly common
COUNTED = 20  # rows; fewer may rise or differ by chance
SPARSEST = 10  # a counter from which rows were filtered spans at most this many numbers for each row
INDEX_NAME = re.compile(r"unnamed: \d+|level_0|__index_level_\d+__")  # what pandas calls an index that had no name
MASK_NAME = re.compile(r"(?:is|in|mask)?[ _.-]?(train|val|valid|validation|dev|test)(?:ing)?[ _.-]?(?:mask|set)?[_\d]*")


def split_warnings(table: Table, split: NDArray[np.int8]) -> list[str]:
    """Return the warnings for a fit of this table with this resolved split."""
    columns = dict(zip(table.features.column_names, table.features.columns, strict=True))
    counters = [name for name, column in columns.items() if name not in table.dates and _counts_rows(name, column)]
    masks = _masks(columns)
    warnings = [
        f"Column {shown(name)} only numbers the rows, but was used as a feature. If they were sorted or gathered by "
        f"class, the test figures flatter the model. Leave it out with --drop {shown(name)}, or name it with --id."
        for name in counters
    ]
    if masks:
        warnings.append(
            f"The masks {listed(masks)} look like a split, but were used as features. Leave them out with --drop, and "
            "give --split one column that says train, valid or test."
        )
    by_time = table.task.by_time or any(one.schema.time for one in table.schema.related.values())
    dates = [name for name in columns if name in table.dates or named_as_time(name)]
    if table.split is None and dates and not by_time:
        warnings.append(
            f"The split is random, but the data has dates ({listed(dates)}). If the model is to score later "
            "rows, the test figures may flatter it. Name the rows' time with --time, or give a split by time with "
            "--splits."
        )
    if table.split is None:
        warnings += [
            f'Column "{name}" looks like a split, but was used as a feature, and the split is random. To use it as '
            f'the split, give --split "{name}".'
            for name, column in columns.items()
            if _names_subsets(column)
        ]
    content = [column for name, column in columns.items() if name not in (*counters, *masks) and not _is_key(column)]
    if not by_time:  # a later row that is like an earlier one is no leak
        warnings += _copy_warnings(table, content, split)
    return warnings + _majority_warnings(table, split)


def _copy_warnings(table: Table, columns: list[pa.ChunkedArray], split: NDArray[np.int8]) -> list[str]:
    if not (rows := copied_rows(columns, table.labels, split)):
        return []
    return [
        f"{len(rows):,} costly train and valid rows, such as the one with the id {shown(table.ids[rows[0]].as_py())}, "
        "have exact copies of their features in another part of the split. A model scores well on copies by "
        "remembering them, so the figures flatter it. Remove the duplicates (--cost does what oversampling is for), "
        "or give a split that keeps each row's copies in one part."
    ]


def _majority_warnings(table: Table, split: NDArray[np.int8]) -> list[str]:
    """Return a warning if the class that the labels' words made the costly one is by far the commoner."""
    if table.schema.positive is not None or table.schema.negative:
        return []
    other, costly = table.classes or (0, 1)
    share = float(np.mean(table.labels[(split == TRAIN) | (split == VALID)] == 1))
    if table.schema.label is None and (other, costly) == (0, 1) and share >= 0.5:
        # These labels came as an array, so the user may never have written a 1.
        return [
            f"Class 1 is taken as the costly one, but it is {share:.0%} of the labels. VotingClassifier and the like "
            'recode the classes in sorted order, so that "fraud" and "ok" become 0 and 1. Set positive=0 or positive=1.'
        ]
    if share < MAJORITY:
        return []
    return [
        f"The class {shown(costly)} is taken as the costly one, but it is {share:.0%} of the train and valid labels. "
        f"If the rare class is the costly one, give --positive {shown(other)}. To confirm the choice, give "
        f"--positive {shown(costly)}."
    ]


def _counts_rows(name: str, column: pa.ChunkedArray) -> bool:
    """Tell whether a column is a row counter, even one that has since been shuffled, filtered or restarted."""
    if is_text(column) or column.null_count or len(column) < COUNTED:
        return False
    if not INDEX_NAME.fullmatch(fold(name)) and len(column[:COUNTED].unique()) < COUNTED:
        return False  # this spares most long columns the rest
    values = column.cast(pa.float64(), safe=False).to_numpy()
    if not ((np.abs(values) < 2**53).all() and (values == np.round(values)).all()):
        return False
    if INDEX_NAME.fullmatch(fold(name)):
        return True
    steps, span = np.diff(values), np.ptp(values) + 1
    if (steps > 0).all() or (steps < 0).all():
        return bool(span <= SPARSEST * len(values) or (steps == steps[0]).all())
    return bool(span == len(values) == len(column.unique()))


def _is_key(column: pa.ChunkedArray) -> bool:
    """Tell whether a column is text that differs in every row. No model reads it, so it cannot tell copies apart."""
    return is_text(column) and all(len(subset.unique()) == len(subset) for subset in (column[:SAMPLE], column))


def _masks(columns: dict[str, pa.ChunkedArray]) -> list[str]:
    """Return the columns of true and false that are named for the subsets of a split, as PyG's are."""
    subsets = {
        name: found[1]
        for name, column in columns.items()
        if (found := MASK_NAME.fullmatch(fold(name))) and set(column.unique().to_pylist()) <= {0, 1, None}
    }
    # A lone column called "test" or "valid" is as likely to be a fact about the row.
    return [name for name in subsets if "train" in subsets.values() or "mask" in fold(name)]


def _names_subsets(column: pa.ChunkedArray) -> bool:
    if not is_text(column) or len(values := column.unique().drop_null()) > len(SUBSETS):
        return False
    subsets = {SUBSETS.get(fold(value)) for value in values.to_pylist()}
    return len(subsets) > 1 and None not in subsets
