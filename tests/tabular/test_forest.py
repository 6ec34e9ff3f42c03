"""The forest's kernels index only with numbers that were checked."""

from dataclasses import replace

import numpy as np
import pytest

from dist_cs.errors import InputError
from dist_cs.tabular.default.forest import grow_forest
from tests.tabular.support import blobs, rows_of

ROWS = rows_of(*blobs())


@pytest.mark.parametrize(
    ("part", "value"), [("roots", -1), ("roots", 10**6), ("left", 0), ("left", 10**6), ("column", 99)]
)
def test_trees_that_point_outside_themselves_are_refused(part, value):
    forest, _, _ = grow_forest(ROWS.x, ROWS.known, 2, 0)
    damaged = getattr(forest, part).copy()
    damaged[0] = value
    with pytest.raises(InputError, match="The model's trees"):
        replace(forest, **{part: damaged}).margins(ROWS.x)


@pytest.mark.parametrize("value", [np.nan, -np.inf, np.inf])
def test_a_column_with_no_finite_cut_is_passed_over(value):
    x = np.column_stack([ROWS.x, np.full(len(ROWS.x), value)])
    forest, margins, of_every_row = grow_forest(x, ROWS.known, 5, 0)
    np.testing.assert_array_equal(of_every_row, forest.margins(x))
    assert forest.column.max() < ROWS.x.shape[1]
    assert np.isfinite(margins).all()
