"""The features that a prepared graph's rows get from related tables, of which every worker is given a whole copy.

Most need only a row's own keys. The history of the rows that share a parent's key needs all those rows, so they are
sent to one worker, as the holders of a link's value are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dist_cs.data.graph import Graph
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import Block, PartitionWorker
from dist_cs.errors import InputError
from dist_cs.features.declarations import OWN, ROWS, Feature, History, Path
from dist_cs.features.formulas import Stream
from dist_cs.features.kernel.code import Array
from dist_cs.features.plan import Events, HistoryPlan
from dist_cs.features.related import table_events
from dist_cs.features.replay import replay
from dist_cs.read.database import Database
from dist_cs.read.names import match
from dist_cs.read.timeline import Timeline, Verdicts
from dist_cs.shards.folder import POSITION, TIME, VALUE, prefixed
from dist_cs.shards.labels import verdicts_among
from dist_cs.shards.rows import RowMaker

_ROWS = 2**20  # that a worker describes at a time, unless one key has more

_Holders = tuple[pa.Table, pa.Table]  # some rows with their keys, and the verdicts about them
_Reply = tuple[Array, dict[str, Array]]  # some positions, and their columns


def of_links_alone(history: History) -> History:
    """Return the part of a history that needs no related table."""
    own = [name for name, one in history.features.items() if not _needs_tables(one)]
    links = {link: kind for link, kind in history.links[ROWS].items() if link != OWN}
    return replace(history.among(own), links={ROWS: links})


def _needs_tables(feature: Feature) -> bool:
    return feature.table != ROWS or any(len(path) > 1 or OWN in path for path in (*feature.keys, *feature.held))


def check_preparable(history: History | None, graph: Graph) -> None:
    if history is not None and graph.database and Stream(ROWS, "parents") in HistoryPlan(history).fields:
        raise InputError(
            "The model reads rows as the parents of others, which a prepared graph cannot. Give the files themselves."
        )


@dataclass(frozen=True)
class Relating:
    history: History
    line: Timeline
    has_labels: bool
    bounds: Array
    """The first position of each worker, then the node count."""
    prefix: str
    """Starts the name of the workers' table of each column."""

    def run(self, group: Group, makers: PerWorker, database: Database) -> None:
        """Fill in the workers' tables of the features that need related tables."""
        wanted = {name: one for name, one in self.history.features.items() if _needs_tables(one)}
        if not wanted:
            return
        group.submit(_read_rows, makers, database)
        if own := [name for name, one in wanted.items() if one.table != ROWS]:
            group.submit(_describe_own, self._among(own))
        for path in dict.fromkeys(one.keys[0] for one in wanted.values() if one.table == ROWS):
            how = self._among([name for name, one in wanted.items() if one.table == ROWS and one.keys[0] == path])
            turns = 1 + int(self.bounds[-1]) // (group.size * _ROWS)
            for turn in range(turns):
                group.shuffle(_send_holders, _describe_holders, how, path, turn, turns)
                group.shuffle(_send_replies, _take_replies, how)
        group.submit(_forget)

    def _among(self, names: list[str]) -> "Relating":
        return replace(self, history=self.history.among(names))

    def columns(self, database: Database, rows: pa.Table, verdicts: pa.Table | None) -> dict[str, Array]:
        plan, times, known = HistoryPlan(self.history), rows[TIME].to_numpy(), None
        if verdicts is not None and self.has_labels:
            given = verdicts_among(rows[POSITION].to_numpy(), *(column.to_numpy() for column in verdicts.columns))
            known = replace(self.line, times=times, verdicts=given).known
        keys = {link: _keys(database, rows, (link,)) for link in self.history.links[ROWS]}
        return replay(plan, Events(times, keys, pa.table({})), known, table_events(plan, database, at_the_end=False))

    def put(self, worker: PartitionWorker, positions: Array, columns: dict[str, Array]) -> None:
        for name, values in columns.items():
            worker.tables[self.prefix + name][positions - self.bounds[self.rank(positions[0])], 0] = values

    def rank(self, positions: Array) -> Array:
        return self.bounds.searchsorted(positions, "right") - 1


def _read_rows(worker: PartitionWorker, maker: RowMaker, database: Database) -> None:
    """Keep the tables, and each row's time, keys and verdicts. A key that no table holds is of no use here."""

    def work(block: Block) -> _Holders:
        found = maker.prepared.rows_of(range(block.number, block.number + 1), (*maker.kinds, "values"))
        found = found.filter(maker.exist(found))
        line, values = maker.table(found).timeline, prefixed(found, VALUE)
        given = (line and line.verdicts) or Verdicts(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int8))
        keys = {
            VALUE + link: database.codes(kind, found["id"] if link == OWN else values[link])
            for link, kind in database.kinds.items()
        }
        verdicts = {POSITION: found[POSITION].take(given.rows), TIME: given.times, "code": given.codes}
        return pa.table({POSITION: found[POSITION], TIME: found[TIME], **keys}), pa.table(verdicts)

    rows, verdicts = (pa.concat_tables(tables) for tables in zip(*worker.each_block(work), strict=True))
    worker.memory["related"] = database, rows, verdicts


def _forget(worker: PartitionWorker) -> None:
    del worker.memory["related"]


def _describe_own(worker: PartitionWorker, how: Relating) -> None:
    database, rows, _ = worker.memory["related"]
    for start in range(0, len(rows), _ROWS):
        some = rows.slice(start, _ROWS)
        how.put(worker, some[POSITION].to_numpy(), how.columns(database, some, None))


def _keys(database: Database, rows: pa.Table, path: Path) -> Array:
    """Return the key to which a path leads from each row, whenever its parent came, or -1."""
    link = match(path[0], database.kinds) or OWN
    keys = np.asarray(rows[VALUE + link].to_numpy())
    if len(path) == 1:
        return keys
    parent = database.tables[database.kinds[link]]
    places = database.holders(database.kinds[link], parent.links[OWN])[keys]
    return np.asarray(np.append(parent.links[path[1]], -1)[places])


def _addresses(database: Database, rows: pa.Table, path: Path, count: int) -> Array:
    """Return numbers below `count`, of which all the rows that lead to one key get the same."""
    keys = _keys(database, rows, path)
    return np.asarray(np.where(keys < 0, rows[POSITION].to_numpy(), keys) % count)


def _send_holders(worker: PartitionWorker, how: Relating, path: Path, turn: int, turns: int) -> list[_Holders]:
    (database, rows, verdicts), workers = worker.memory["related"], len(how.bounds) - 1
    paths = dict.fromkeys([path, *(one.held[0] for one in how.history.features.values())])
    addresses, messages = np.stack([_addresses(database, rows, one, workers * turns) for one in paths]), []
    for address in range(turn * workers, (turn + 1) * workers):
        sent = (addresses == address).any(axis=0)
        theirs = rows.filter(sent).append_column("asked", [addresses[0, sent] == address])
        about = np.isin(verdicts[POSITION].to_numpy(), theirs[POSITION].to_numpy())
        messages.append((theirs.combine_chunks(), verdicts.filter(about).combine_chunks()))
    return messages


def _describe_holders(worker: PartitionWorker, messages: Sequence[_Holders], how: Relating, *_: object) -> None:
    rows, verdicts = (pa.concat_tables(tables) for tables in zip(*messages, strict=True))
    columns, positions = how.columns(worker.memory["related"][0], rows, verdicts), rows[POSITION].to_numpy()
    owners = np.where(rows["asked"].to_numpy(), how.rank(positions), -1)
    worker.memory["replies"] = [
        (positions[owners == owner], {name: values[owners == owner] for name, values in columns.items()})
        for owner in range(len(how.bounds) - 1)
    ]


def _send_replies(worker: PartitionWorker, how: Relating) -> list[_Reply]:
    return list(worker.memory.pop("replies"))


def _take_replies(worker: PartitionWorker, messages: Sequence[_Reply], how: Relating) -> None:
    for positions, columns in messages:
        if len(positions):
            how.put(worker, positions, columns)
