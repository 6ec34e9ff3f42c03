"""Look through every block of a prepared folder, in tasks where there is a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.runtime import on_cluster
from dist_cs.engine.tasks import fan_out, worker_count
from dist_cs.shards.folder import POSITION, TIME, Prepared
from dist_cs.shards.plan import keys_of

T = TypeVar("T")

_SHOWN = 2**14  # rows that show the times of all, as a file of labels is checked against them


@dataclass(frozen=True)
class Scanner:
    prepared: Prepared
    workers: int | None = None
    address: str | None = None
    here: bool = False  # whether to do without tasks, which would take the CPUs of the graph's workers

    @property
    def runs(self) -> list[range]:
        return self.prepared.runs(self.prepared.blocks)

    def each_run(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return `function(prepared, blocks, *args)` for each of the `runs`."""
        return self._each(function, self.runs, args)

    def find(self, keys: Sequence[pa.Array], *, others: bool = False) -> pa.Table:
        """Return the id, the row, the position and any time of each row that has one of these keys, in input order.

        With `others`, some rows that have none come too, if there are any. The column `named` tells them apart.
        """
        wanted = pa.chunked_array(keys, pa.large_string()).unique()
        runs = self.runs
        if self._is_local:  # a set of the keys is built for each run, so there are no more runs than the keys warrant
            runs = self.prepared.runs(self.prepared.blocks, len(wanted))
        return pa.concat_tables(self._each(_find_in_run, runs, (wanted, others))).sort_by("row")

    def fetch(self, positions: NDArray[np.int64]) -> pa.Table:
        """Return the rows at these sorted positions."""
        runs = np.split(positions, positions.searchsorted(self.prepared.starts[[run.start for run in self.runs]]))
        return pa.concat_tables(self._each(Prepared.rows_at, [run for run in runs if len(run)] or [positions], ()))

    @property
    def _is_local(self) -> bool:
        return self.here or not on_cluster(self.address)  # on one machine, tasks would not repay starting Ray

    def _each(self, function: Callable[..., T], items: Sequence[Any], args: tuple[Any, ...]) -> list[T]:
        shared = function, self.prepared, args
        if self._is_local:
            return [_call(shared, item) for item in items]
        with keep_workers() as keeper:
            keeper.release_actors()
        workers = worker_count(self.workers, self.address, large=True)
        ended = dict(fan_out(_call, shared, items, workers=workers, address=self.address))
        return [ended[index] for index in range(len(items))]


def _call(shared: tuple[Callable[..., T], Prepared, tuple[Any, ...]], item: Any) -> T:
    function, prepared, args = shared
    return function(prepared, item, *args)


def _find_in_run(prepared: Prepared, blocks: range, wanted: pa.Array, others: bool) -> pa.Table:
    rows = prepared.rows_of(blocks, ()).select(["id", "row", POSITION, *([TIME] if prepared.timed else [])])
    named = pc.is_in(keys_of(rows["id"].combine_chunks()), wanted).to_numpy(zero_copy_only=False)
    chosen = named.copy()
    if others and len(rest := np.flatnonzero(~named)):
        chosen[rest[:: 1 + prepared.rows // _SHOWN]] = True
        if prepared.timed:
            times = rows[TIME].to_numpy()[rest]
            chosen[rest[[times.argmin(), times.argmax()]]] = True
    return rows.append_column("named", [named]).filter(chosen)
