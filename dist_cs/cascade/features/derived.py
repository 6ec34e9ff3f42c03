"""What the columns that are made from links and edges have in common."""

from typing import NamedTuple

import numpy as np

from dist_cs.cascade.features.scan import numbered
from dist_cs.gnn.network import Array

_SCALES = (1e-1, 1e-2, 1e-3)  # as shares of the time that the data of a fit spans


class Derived(NamedTuple):
    """One column that the cascade adds to the user's own."""

    name: str
    subject: str
    """What it describes. Reasons take the columns of one subject away together."""
    values: Array
    """A finite number for each row."""
    source: str = ""
    """The edge column that it summarises, if it does."""


def time_scales(span: float) -> list[float]:
    """Return the times in which an event fades to 1/e of its weight, longest first."""
    return [(span or 1.0) * share for share in _SCALES]


def pair_codes(one: Array, other: Array, *, turned: bool = False) -> tuple[Array, Array | None]:
    """Number the pairs of two links' values, with -1 where either is blank.

    With `turned`, the second array numbers each pair the other way round, among the same numbers.
    """
    size = int(max(one.max(initial=0), other.max(initial=0))) + 1
    ways = [(one, other), (other, one)] if turned else [(one, other)]
    keys = np.concatenate([first.astype(np.int64) * size + second for first, second in ways])
    codes = numbered(keys).reshape(len(ways), -1)
    codes = np.where((one < 0) | (other < 0), -1, codes)
    return codes[0], codes[1] if turned else None
