"""Bring all the rows that hold one key to one worker, which describes them and sends their columns back.

A key is the value of a link, or the row of a related table to which a path leads.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import KEPT, Block, PartitionWorker
from dist_cs.gnn.network import Array
from dist_cs.memory import release_freed_memory
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.shards.folder import FEATURE, POSITION, TIME
from dist_cs.shards.labels import verdicts_among
from dist_cs.shards.rows import RowMaker

PREFIX = KEPT + "derived/"
"""Starts the name of the workers' table of each derived column."""

HOLDERS = "holders"
"""The name under which a worker remembers its own `Holders`."""

Columns = Mapping[str, Array]
_Reply = tuple[Array, Columns]  # some of a worker's rows, and their columns


class Holders(NamedTuple):
    """Some rows with their keys and, if the rows are timed, the verdicts about them."""

    rows: pa.Table
    verdicts: pa.Table

    @classmethod
    def of(cls, maker: RowMaker, found: pa.Table, columns: Mapping[str, Array]) -> Self:
        """`found` are the rows as they were read, and `columns` are to travel with them."""
        rows = pa.table({**{name: found[name].cast(pa.int32()) for name in (POSITION, "row")}, **columns})
        if not maker.prepared.timed:
            return cls(rows, pa.table({}))
        line = maker.table(found).timeline
        given = (line and line.verdicts) or Verdicts(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int8))
        verdicts = {POSITION: rows[POSITION].take(given.rows), TIME: given.times, "code": given.codes}
        return cls(rows.append_column(TIME, found[TIME]), pa.table(verdicts))

    @classmethod
    def joined(cls, pieces: Sequence["Holders"]) -> Self:
        return cls(*map(pa.concat_tables, zip(*pieces, strict=True)))

    def timeline(self, line: Timeline, has_labels: bool) -> Timeline:
        """Return the timeline of these timed rows, given that of all the data."""
        given = verdicts_among(self.rows[POSITION].to_numpy(), *(column.to_numpy() for column in self.verdicts.columns))
        return replace(line, times=self.rows[TIME].to_numpy(), verdicts=given if has_labels else None)


def keep_holders(worker: PartitionWorker, of_block: Callable[[Block], Holders]) -> None:
    worker.memory[HOLDERS] = Holders(*(table.combine_chunks() for table in Holders.joined(worker.each_block(of_block))))
    _release(worker)


def forget_holders(worker: PartitionWorker) -> None:
    del worker.memory[HOLDERS]
    worker.memory.pop("addressed", None)
    _release(worker)


def put_columns(worker: PartitionWorker, rows: Array | slice, columns: Columns) -> None:
    for name, values in columns.items():
        worker.tables[PREFIX + name][rows, 0] = values


@dataclass(frozen=True)
class Gathering:
    """One way to bring the holders together. The keys are taken in turns, so that no worker is too small."""

    keys: Callable[[PartitionWorker, pa.Table], Sequence[Array]]
    """Gives some columns of keys for some rows, with -1 for a blank. A row goes to the worker of each of its keys."""
    describe: Callable[[PartitionWorker, Holders], Mapping[int, Columns]]
    """Gives, by the place of a column of keys, the derived columns for which all the holders of that key are needed."""
    turns: int
    carried: Sequence[str] = ()
    """The derived columns of an earlier round that travel with the rows, as features."""

    def run(self, group: Group) -> None:
        group.submit(_address_holders, self, group.size, PerWorker(range(group.size)))
        for turn in range(self.turns):
            group.shuffle(_send_holders, _describe_holders, self, group.bounds, turn)
            group.shuffle(_send_replies, _take_replies)
            group.collect(group.submit(_release))  # so that the messages of only one turn are held at a time

    def addresses(self, worker: PartitionWorker, rows: pa.Table, workers: int) -> Array:
        """Return a turn and a worker, as one number, for each row and each column of keys."""
        positions, count = rows[POSITION].to_numpy(), workers * self.turns
        columns = [np.where(keys < 0, positions, keys) % count for keys in self.keys(worker, rows)]
        return np.column_stack(columns).astype(np.int32)


def _address_holders(worker: PartitionWorker, how: Gathering, workers: int, rank: int) -> None:
    """Note which of the holders, and which of their verdicts, go to each address."""
    rows, verdicts = worker.memory[HOLDERS]
    addresses = [how.addresses(worker, rows, workers)]
    if verdicts.num_columns:
        addresses.append(addresses[0][rows[POSITION].to_numpy().searchsorted(verdicts[POSITION].to_numpy())])
    worker.memory["rank"] = rank
    worker.memory["addressed"] = [
        csr_array(
            (np.ones(own.size, bool), (own.ravel(), np.arange(len(own), dtype=np.int32).repeat(own.shape[1]))),
            shape=(workers * how.turns, len(own)),
        )
        for own in addresses
    ]


def _send_holders(worker: PartitionWorker, how: Gathering, bounds: Array, turn: int) -> list[Holders]:
    (rows, verdicts), workers, messages = worker.memory[HOLDERS], len(bounds) - 1, []
    for address in range(turn * workers, (turn + 1) * workers):
        sent, *judged = (one.indices[slice(*one.indptr[address : address + 2])] for one in worker.memory["addressed"])
        theirs = rows.take(sent)
        for name in how.carried:
            places = theirs[POSITION].to_numpy() - bounds[worker.memory["rank"]]
            theirs = theirs.append_column(FEATURE + name, [worker.tables[PREFIX + name][places, 0]])
        messages.append(Holders(theirs, verdicts.take(judged[0]) if judged else verdicts))
    return messages


def _describe_holders(
    worker: PartitionWorker, messages: Sequence[Holders], how: Gathering, bounds: Array, turn: int
) -> None:
    holders, workers = Holders.joined(messages), len(bounds) - 1
    holders = holders._replace(rows=holders.rows.sort_by("row"))
    mine = how.addresses(worker, holders.rows, workers) == turn * workers + worker.memory["rank"]
    positions = holders.rows[POSITION].to_numpy()
    owners = bounds.searchsorted(positions, "right") - 1
    replies: list[list[_Reply]] = [[] for _ in range(workers)]
    for place, columns in how.describe(worker, holders).items() if len(positions) else ():
        for owner in range(workers):
            theirs = np.flatnonzero(mine[:, place] & (owners == owner))
            rows = (positions[theirs] - bounds[owner]).astype(np.int32)
            replies[owner].append((rows, {name: values[theirs] for name, values in columns.items()}))
    worker.memory["replies"] = replies


def _send_replies(worker: PartitionWorker) -> list[list[_Reply]]:
    return list(worker.memory.pop("replies"))


def _take_replies(worker: PartitionWorker, messages: Sequence[list[_Reply]]) -> None:
    for message in messages:
        for rows, columns in message:
            put_columns(worker, rows, columns)


def _release(worker: PartitionWorker) -> None:
    pa.default_memory_pool().release_unused()
    release_freed_memory()
