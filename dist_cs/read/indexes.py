"""What pandas indexes say: which rows a Series is about, and where pairing by position goes against them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.messages import shown


def is_pandas(values: Any) -> bool:
    return hasattr(values, "iloc")


def is_series(values: Any) -> bool:
    return is_pandas(values) and values.ndim == 1


def series_ids(series: Any, id: str, frame: Any, ids: pa.Array | None, *, numbered: bool) -> Any:
    """Return the ids of the rows that a Series is about.

    Its index holds them, unless it is part of `frame`, the index of the data frame whose rows have these `ids`.
    """
    index = series.index
    if index.name != id and frame is not None and ids is not None and index.names == frame.names:
        if index.equals(frame):
            rows = np.arange(len(frame))
        else:
            rows = frame.get_indexer(index) if frame.is_unique else np.array([-1])
        if (rows >= 0).all():
            written, known = index.to_flat_index().map(str), ids.cast(pa.string()).to_numpy(zero_copy_only=False)
            if not numbered and written.isin(known).all() and (written != known[rows]).any():
                raise InputError(
                    "The index of the Series may hold ids or be that of the data frame, and those are different rows. "
                    f'If it holds ids, give .rename_axis("{id}"). If not, take it from .set_index("{id}").'
                )
            return ids.take(rows)
    if index.nlevels > 1:
        raise InputError(f"The Series has an index of {index.nlevels} levels. Index it by id alone.")
    return index


def order_warnings(pieces: Mapping[str, Any]) -> list[str]:
    """Compare the index of each named pandas object with that of the first. Other objects have none to compare."""
    indexed = [(name, values) for name, values in pieces.items() if is_pandas(values)]
    if not indexed:
        return []
    (first, reference), *others = indexed
    return [text for name, values in others for text in unlike_keys(name, values, f"that of {first}", reference.index)]


def unlike_keys(name: str, values: Any, reference: str, keys: Any) -> list[str]:
    """Return a warning if `values` has a pandas index that puts some of these keys in other rows.

    The pairing stays by position, as in scikit-learn: an index may be a leftover, and only the caller knows.
    """
    if not is_pandas(values) or len(keys) != len(values) or values.index.equals(keys):
        return []
    import pandas as pd  # the caller has it

    own, other = values.index.to_flat_index(), pd.Index(keys).to_flat_index()
    if own.equals(other):
        return []
    shared = own.isin(other)
    counter = pd.RangeIndex(len(own))
    if not shared.all() and (own.equals(counter) or other.equals(counter)):  # it overlaps the other by accident
        return []
    codes, _ = own.append(other).factorize()
    moved = np.flatnonzero(shared & (codes[: len(own)] != codes[len(own) :]))
    if not len(moved):
        return []
    return [
        f"The index of {name} is in another order than {reference}: position {moved[0]} has {shown(own[moved[0]])} "
        f"against {shown(other[moved[0]])}. They were paired by position. To pair them by index, put {name} in the "
        "same order with .reindex(). If the positions are right, use .to_numpy()."
    ]
