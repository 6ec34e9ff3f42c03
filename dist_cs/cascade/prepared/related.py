"""The features that a prepared graph's rows get from related tables, of which every worker is given a whole copy.

Most need only a row's own keys. The history of the rows that share a parent's key needs all those rows, so they are
sent to one worker, as the holders of a link's value are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from dist_cs.cascade.prepared.holders import (
    HOLDERS,
    Columns,
    Gathering,
    Holders,
    forget_holders,
    keep_holders,
    put_columns,
)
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
from dist_cs.shards.folder import POSITION, TIME, VALUE
from dist_cs.shards.rows import RowMaker

_ROWS = 2**20  # that a worker describes at a time, unless one key has more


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

    def run(self, group: Group, makers: PerWorker, database: Database) -> None:
        """Fill in the workers' tables of the features that need related tables."""
        wanted = {name: one for name, one in self.history.features.items() if _needs_tables(one)}
        if not wanted:
            return
        group.submit(_read_rows, makers, database)
        if own := [name for name, one in wanted.items() if one.table != ROWS]:
            group.submit(_describe_own, self._among(own), PerWorker(group.bounds))
        for path in dict.fromkeys(one.keys[0] for one in wanted.values() if one.table == ROWS):
            how = self._among([name for name, one in wanted.items() if one.table == ROWS and one.keys[0] == path])
            paths = list(dict.fromkeys([path, *(one.held[0] for one in how.history.features.values())]))
            turns = 1 + int(group.blocks.starts[-1]) // (group.size * _ROWS)
            Gathering(partial(_keys_by, paths), how.describe, turns).run(group)
        group.submit(_forget)

    def _among(self, names: list[str]) -> "Relating":
        return replace(self, history=self.history.among(names))

    def describe(self, worker: PartitionWorker, holders: Holders) -> dict[int, Columns]:
        """Return the columns of the first path. The others only bring the rows whose history it reads."""
        return {0: self.columns(worker, holders.rows, holders.timeline(self.line, self.has_labels).known)}

    def columns(self, worker: PartitionWorker, rows: pa.Table, known: Verdicts | None) -> Columns:
        plan, database = HistoryPlan(self.history), worker.memory["related"]
        keys = {link: _keys(database, rows, (link,)) for link in self.history.links[ROWS]}
        events = Events(rows[TIME].to_numpy(), keys, pa.table({}))
        return replay(plan, events, known, table_events(plan, database, at_the_end=False))


def _read_rows(worker: PartitionWorker, maker: RowMaker, database: Database) -> None:
    """Keep the tables, and each row's time, keys and verdicts. A key that no table holds is of no use here."""

    def work(block: Block) -> Holders:
        found = maker.prepared.rows_of(range(block.number, block.number + 1), (*maker.kinds, "values"))
        found = found.filter(maker.exist(found))
        keys = {
            VALUE + link: database.codes(kind, found["id" if link == OWN else VALUE + link])
            for link, kind in database.kinds.items()
        }
        return Holders.of(maker, found, keys)

    worker.memory["related"] = database
    keep_holders(worker, work)


def _forget(worker: PartitionWorker) -> None:
    del worker.memory["related"]
    forget_holders(worker)


def _describe_own(worker: PartitionWorker, how: Relating, first: int) -> None:
    rows = worker.memory[HOLDERS].rows
    for start in range(0, len(rows), _ROWS):
        some = rows.slice(start, _ROWS)
        put_columns(worker, some[POSITION].to_numpy() - first, how.columns(worker, some, None))


def _keys_by(paths: Sequence[Path], worker: PartitionWorker, rows: pa.Table) -> list[Array]:
    return [_keys(worker.memory["related"], rows, path) for path in paths]


def _keys(database: Database, rows: pa.Table, path: Path) -> Array:
    """Return the key to which a path leads from each row, whenever its parent came, or -1."""
    link = match(path[0], database.kinds) or OWN
    keys = np.asarray(rows[VALUE + link].to_numpy())
    if len(path) == 1:
        return keys
    parent = database.tables[database.kinds[link]]
    places = database.holders(database.kinds[link], parent.links[OWN])[keys]
    return np.asarray(np.append(parent.links[path[1]], -1)[places])
