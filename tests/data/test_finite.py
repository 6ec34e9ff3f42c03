"""Every finite double is a safe feature, in the fit and in later rows."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dist_cs.data.table import Table
from dist_cs.data.task import training_set_of
from dist_cs.decision.profile import Profile
from dist_cs.features.encoding import FeatureEncoder

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LARGEST, SMALLEST = sys.float_info.max, 5e-324
# Plain draws seldom put several values at the same end of the range, which is where differences overflow or vanish.
DOUBLES = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-40, 40).map(lambda steps: steps * SMALLEST),
    st.floats(-1, 1).map(lambda share: share * LARGEST),
    st.sampled_from([LARGEST, -LARGEST]),
)
COLUMN = st.lists(DOUBLES, min_size=1, max_size=12)


def encoded(first, later, scaling):
    return FeatureEncoder.fit(pa.table({"x": first}), scaling).transform(pa.table({"x": later}))


@pytest.mark.parametrize("scaling", ["quantile", "standard"])
@settings(max_examples=150, derandomize=True, deadline=None)
@given(first=COLUMN, later=COLUMN)
@example(first=[0.0, 4 * SMALLEST], later=[SMALLEST, LARGEST])
@example(first=[-LARGEST, LARGEST], later=[0.0, LARGEST / 2])
def test_the_encoding_is_finite_and_keeps_the_order(scaling, first, later):
    values = encoded(first, sorted(first + later), scaling)
    assert values.shape[1] == (1 if min(first) < max(first) else 0)
    assert np.isfinite(values).all()
    assert (np.diff(values, axis=0) >= -1e-12).all()  # interpolation rounds just below a knot


@pytest.mark.parametrize("scaling", ["quantile", "standard"])
@pytest.mark.parametrize("unit", [2.0**-1060, 2.0**1022])
def test_the_unit_makes_no_difference(scaling, unit):
    first, later = np.array([-3.0, -3, -3, -1, 0, 3]), np.array([-3.0, -2, 0.5, 3])
    expected = encoded(first, later, scaling)  # a subnormal mean has few digits, hence the tolerance
    np.testing.assert_allclose(encoded(first * unit, later * unit, scaling), expected, atol=1e-3)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(COLUMN)
def test_a_file_reads_exactly_and_the_checks_and_the_profile_hold(values):
    values = np.resize(values, 40).tolist()
    table = Table.read({"x": list(map(repr, values)), "y": np.arange(40) % 2}, label="y")
    assert table.features["x"].to_pylist() == values
    assert all("gives away" in warning for warning in training_set_of(table, 0, refuse_leaks=False).warnings)
    profile = Profile.of(table)
    assert profile.typical("x") in values
    assert profile.unlike(table) == []
