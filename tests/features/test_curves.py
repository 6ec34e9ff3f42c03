import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import InputError
from dist_cs.features.curves import interpolated

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, deadline=None)
@given(st.lists(FINITE, min_size=1, max_size=40, unique=True), st.lists(FINITE, max_size=20))
def test_the_curve_is_finite_and_has_numpys_bits_wherever_those_are_finite(knots, between):
    knots, values = np.sort(knots), np.array([*knots, *between])
    scores = np.linspace(-3, 3, len(knots))
    ours, theirs = interpolated(values, knots, scores), np.interp(values, knots, scores)
    assert np.isfinite(ours).all()
    assert np.array_equal(ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)])


def test_knots_without_a_score_each_are_refused():
    with pytest.raises(InputError, match="damaged"):
        interpolated(np.zeros(3), np.arange(4.0), np.arange(2.0))
