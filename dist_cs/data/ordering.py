"""Orders of rows that do not depend on the order in which a file lists them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.read.columns import is_text


def in_order_of_time(times: NDArray[np.float64], ties: Sequence[pa.Array | pa.ChunkedArray]) -> NDArray[np.intp]:
    """Return the rows in order of time, and those of one time in the counting order of these columns."""
    order = np.argsort(times, kind="stable")
    same = times[order[1:]] == times[order[:-1]]
    if len(places := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        rows = order[places]
        order[places] = rows[counting_order([pa.array(times[rows]), *(column.take(rows) for column in ties)])]
    return order


def counting_order(columns: Sequence[pa.Array | pa.ChunkedArray]) -> NDArray[np.intp]:
    """Sort by each column in turn. Shorter texts come first, so that 9 is before 10 whether they are text or not."""
    keys = [key for column in columns for key in ([pc.utf8_length(column), column] if is_text(column) else [column])]
    table = pa.table({str(place): key for place, key in enumerate(keys)})
    return np.asarray(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]), np.intp)
