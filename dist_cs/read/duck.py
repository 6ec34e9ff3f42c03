"""DuckDB, set up so that it fetches nothing and is the same in every time zone and locale."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
IN_UTC = "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'"


def connect() -> DuckDBPyConnection:
    return _database().cursor()


def in_zone(local: pa.Array, letters: str) -> NDArray[np.float64] | None:
    """Return the moments of these local times in the zone that DuckDB takes the letters for, if there is one.

    That is Bangladesh for BST. Only models of formats 1 and 2 read times so, because they were fitted so.
    """
    import duckdb

    query = "SELECT epoch(timezone($1, make_timestamp((local * 1e6)::BIGINT))) AS moments FROM times"
    with connect() as database:
        database.register("times", pa.table({"local": local}))
        try:
            return np.asarray(database.execute(query, [letters]).fetchnumpy()["moments"])
        except duckdb.Error:
            return None


@cache
def _database() -> DuckDBPyConnection:
    import duckdb

    database = duckdb.connect(config={**NO_DOWNLOADS, "threads": 1})
    database.execute(IN_UTC)
    return database
