"""What the tasks of `prepare` share, and how its phases are run and remembered."""

import logging
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.engine.spill import FolderSpillStore, batch, gather, partition_by
from dist_cs.engine.tasks import fan_out
from dist_cs.errors import InputError
from dist_cs.read.hashing import text_hashes
from dist_cs.read.ids import composed, one_spelling
from dist_cs.read.options import Schema
from dist_cs.shards.claim import Claim
from dist_cs.store.archive import is_archive, read_state, write_state
from dist_cs.store.location import Location

log = logging.getLogger(__name__)

_QUIET_SECONDS = 15.0


@dataclass(frozen=True)
class Plan:
    spill: FolderSpillStore
    schema: Schema
    buckets: int
    """Of ids. Equal ids meet in one bucket, which one task joins."""
    needs_ids: bool
    as_of: Any
    implies_nodes: bool = False
    """Whether there is no node file, so that the nodes are those that the edges and the labels name."""

    def bucket_of(self, keys: pa.Array) -> NDArray[np.int64]:
        """Return each id's bucket. A bucket is a range of hashes, so ids in order of hash are in order of bucket."""
        return (text_hashes(keys) >> np.uint64(32)).astype(np.int64) * self.buckets >> 32

    def put_queries(self, name: int | str, ids: pa.Array) -> NDArray[np.int64]:
        """Spill the ids that some edges or labels name, by bucket, and return each one's bucket."""
        written, keys = ids.cast(pa.large_string()), keys_of(ids)
        spelling = pc.if_else(pc.equal(written, keys), None, written)  # nearly always null, which takes no room
        buckets = self.bucket_of(keys)
        self.spill.put(f"queries/{name}", partition_by(batch(key=keys, spelling=spelling), buckets, self.buckets))
        return buckets

    def queried_ids(self, files: Sequence[str], bucket: int) -> pa.Array:
        """Return the different ids in a bucket of these files, as they were written and in order of their hashes."""
        asked = gather(self.spill, files, bucket)
        ids = one_spelling(pc.coalesce(asked["spelling"], asked["key"]).unique())
        keys = keys_of(ids)
        return ids.take(pc.index_in(by_hash(keys), keys))


@dataclass(frozen=True)
class Phases:
    """Runs tasks, and keeps each phase's result so that a later run can go on from there."""

    claim: Claim
    workers: int
    address: str | None

    @property
    def spill(self) -> FolderSpillStore:
        return FolderSpillStore(self.claim.scratch)

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """Return the result of a phase, which is run unless it has been. The result is JSON values and arrays."""
        place = self.spill.folder / "done" / name
        if not is_archive(place):
            if "-" in name:  # a phase that does no work has a name of one word
                log.info("%s", name.replace("-", " ").capitalize())
            result = work()
            self.claim.check()
            write_state(place, "stage", result, compressed=False)
        return read_state(place)[1]

    def tasks(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
        """Yield each item's result in the order of the items, and say now and then how far they are."""
        waiting, due, said = {}, 0, time.monotonic()
        with closing(
            fan_out(_task, (self.claim, function, shared), items, workers=self.workers, address=self.address)
        ) as ended:
            for count, (place, result) in enumerate(ended, 1):
                waiting[place] = result
                if time.monotonic() - said > _QUIET_SECONDS:
                    log.info("  %s of %s tasks are done", f"{count:,}", f"{len(items):,}")
                    said = time.monotonic()
                    self.claim.check()
                while due in waiting:
                    yield waiting.pop(due)
                    due += 1


def _task(work: tuple[Claim, Callable[[Any, Any], Any], Any], item: Any) -> Any:
    """Run a task, and hand back the memory that Arrow would otherwise hold on to while its worker is idle."""
    claim, function, shared = work
    check_reach(claim.folder, claim.scratch)
    try:
        return function(shared, item)
    finally:
        pa.default_memory_pool().release_unused()


def check_reach(out: Location, made: Location) -> None:
    """Refuse a local path that is another folder on this worker's machine, where the driver has `made` nothing."""
    if made.is_local and not made.is_folder():
        raise InputError(
            f"The worker on {socket.gethostname()} does not see the driver's {out}. Give --out a URI such as "
            "s3://bucket/folder, or a path that every machine has mounted."
        )


def keys_of(ids: pa.Array) -> pa.Array:
    """Return ids as they are compared: as text, and in one Unicode form."""
    return composed(ids.cast(pa.large_string()))


def by_hash(keys: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the different keys, in an order that the number of buckets does not change."""
    distinct = keys.unique().sort()
    return distinct.take(np.argsort(text_hashes(distinct), kind="stable"))
