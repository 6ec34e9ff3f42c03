"""The driver's handle on a set of workers: run a step everywhere, exchange boundary rows, add up blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dist_cs.engine.blocks import Blocks
from dist_cs.engine.worker import Loadable, Message, PartitionWorker, Shared

Step = Callable[..., Any]
Ticket = list[Any]
"""One entry per worker, to be handed to `Group.collect`."""

_BATCH_ROWS = 32768
_MESSAGE_CELLS = 2**22  # that a worker sends in one turn
_NARROW = 16  # columns, which most shared tables do not exceed


class PerWorker(list[Any]):
    """An argument of which each worker gets only its own entry."""


class Selection:
    """Some nodes, and the way between the caller's order of them and the workers' rows."""

    def __init__(self, positions: NDArray[np.int64], bounds: NDArray[np.int64]) -> None:
        self._order = np.argsort(positions)
        ordered = positions[self._order]
        self._cuts = np.searchsorted(ordered, bounds[1:-1])
        self.rows = PerWorker(piece - low for piece, low in zip(np.split(ordered, self._cuts), bounds, strict=False))
        """Each worker's rows, sorted."""

    def __len__(self) -> int:
        return len(self._order)

    def split(self, values: NDArray[Any]) -> PerWorker:
        """One value per selected node, split among the workers to match `rows`."""
        return PerWorker(np.split(values[self._order], self._cuts))

    def join(self, pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """The inverse of `split`, from pieces per worker or per block."""
        ordered = np.concatenate(pieces)
        values = np.empty_like(ordered)
        values[self._order] = ordered
        return values


class Group(ABC):
    """Workers that hold one graph between them. Steps run on each worker in the order they were submitted."""

    def __init__(self, blocks: Blocks, size: int) -> None:
        self.blocks = blocks
        self.size = size
        self.bounds = blocks.starts[blocks.runs(size)]
        """The first position of each worker, then the node count."""
        self.memo: dict[str, Any] = {}
        """What the caller wants to remember of the tables that the workers keep between two pieces of work."""
        self._inboxes: list[dict[int, Any]] = [{} for _ in range(size)]
        self._most_sent = 0
        """The rows that the worker with the most of them has on its peers' boundaries."""

    def submit(self, step: Step, *args: Any, share: Sequence[str] = ()) -> Ticket:
        """Queue `step(worker, *args)` everywhere. The `share` tables' boundary rows arrive before the next step."""
        return self._in_turns(step, args, [Shared(table) for table in share], _NARROW * len(share))

    def exchange(self, table: str, width: int, relation: int | None = None) -> None:
        """Share a wide table. With a `relation`, a worker gets only the rows that its messages come from."""
        if self.size > 1:
            self._in_turns(_nothing, (), [Shared(table, relation)], width)

    def shuffle(self, send: Step, receive: Step, *args: Any) -> None:
        """Run `send(worker, *args)`, which gives each worker a message, and `receive(worker, messages, *args)`."""
        self.submit(_nothing)  # this delivers any boundary rows that are on their way
        self._shuffle(send, receive, args)

    def on_first(self, step: Step, *args: Any) -> Any:
        """Return what `step(worker, *args)` gives on the first worker, while the others wait."""
        calls = PerWorker([(step, args), *[(_nothing, ())] * (self.size - 1)])
        return self.collect(self.submit(_call, calls))[0]

    def per_block(self, ticket: Ticket) -> list[Any]:
        """The results of a step that returns one for each block, in block order."""
        return list(chain.from_iterable(self.collect(ticket)))

    def total(self, ticket: Ticket) -> NDArray[np.float64]:
        """The sum of per-block results, added in block order so that it rounds alike for any worker count."""
        return reduce(np.add, (np.asarray(piece, np.float64) for piece in self.per_block(ticket)))

    def select(self, nodes: NDArray[np.int64] | None = None) -> Selection:
        """Select these distinct nodes, or all that the driver holds."""
        return self.at(self.blocks.positions if nodes is None else self.blocks.positions[nodes])

    def at(self, positions: NDArray[np.int64]) -> Selection:
        return Selection(positions, self.bounds)

    def write(self, table: str, column: int, values_of: Callable[[NDArray[np.int64]], NDArray[Any]]) -> None:
        """Fill a table from `column` on with `values_of(nodes)`, asking for one batch of nodes at a time."""
        owned = np.split(self.blocks.order, self.bounds[1:-1])
        for row in range(0, max(map(len, owned)), _BATCH_ROWS):
            batches = [nodes[row : row + _BATCH_ROWS] for nodes in owned]
            values = PerWorker(values_of(nodes) if len(nodes) else None for nodes in batches)
            self.collect(self.submit(_write, table, row, column, values))

    def read(self, table: str, selection: Selection, columns: slice = slice(None)) -> NDArray[Any]:
        return selection.join(self.collect(self.submit(_read, table, selection.rows, columns)))

    def drop(self, prefix: str) -> None:
        """Free the tables whose names start with `prefix`."""
        self.submit(PartitionWorker.drop, prefix)

    def _in_turns(self, step: Step, args: tuple[Any, ...], share: list[Shared], width: int) -> Ticket:
        """Send a large boundary a few rows at a time, since a message in flight takes about four times its size."""
        turns = max(1, ceil(self._most_sent * width / _MESSAGE_CELLS))
        shares = [tuple(one._replace(turn=turn, turns=turns) for one in share) for turn in range(turns)]
        ticket = self._everywhere(step, args, shares[0] if self.size > 1 else ())
        for later in shares[1:]:
            self._everywhere(_nothing, (), later)
        return ticket

    def _everywhere(self, step: Step, args: tuple[Any, ...], share: tuple[Shared, ...]) -> Ticket:
        inboxes, self._inboxes = self._inboxes, [{} for _ in range(self.size)]
        ticket = []
        for rank, inbox in enumerate(inboxes):
            own = tuple(arg[rank] if isinstance(arg, PerWorker) else arg for arg in args)
            result, outbox = self._execute(rank, step, own, share, inbox)
            ticket.append(result)
            for peer, message in outbox.items():
                self._inboxes[peer][rank] = message
        return ticket

    @abstractmethod
    def _shuffle(self, send: Step, receive: Step, args: tuple[Any, ...]) -> None: ...

    @abstractmethod
    def collect(self, ticket: Ticket) -> list[Any]:
        """Wait for a step's result from each worker. An error in any earlier step is raised here."""

    @abstractmethod
    def close(self) -> None:
        """Release the workers."""

    @abstractmethod
    def _execute(
        self, rank: int, step: Step, args: tuple[Any, ...], share: tuple[Shared, ...], inbox: dict[int, Any]
    ) -> tuple[Any, dict[int, Any]]:
        """Start a step on one worker. Returns its ticket entry and its message for each peer that needs one."""


class LocalGroup(Group):
    """Workers in this process, which take their turns one after another."""

    def __init__(self, blocks: Blocks, partitions: Iterable[Loadable], threads: int) -> None:
        self.workers = [PartitionWorker(partition, threads) for partition in partitions]
        super().__init__(blocks, len(self.workers))
        self._most_sent = max(sum(map(len, worker.partition.sends)) for worker in self.workers)

    def _shuffle(self, send: Step, receive: Step, args: tuple[Any, ...]) -> None:
        sent = [send(worker, *args) for worker in self.workers]
        for worker, messages in zip(self.workers, zip(*sent, strict=True), strict=True):
            receive(worker, messages, *args)

    def collect(self, ticket: Ticket) -> list[Any]:
        return ticket

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _execute(
        self, rank: int, step: Step, args: tuple[Any, ...], share: tuple[Shared, ...], inbox: dict[int, Message]
    ) -> tuple[Any, dict[int, Message]]:
        result, outbox = self.workers[rank].execute(step, args, share, inbox)
        return result, {peer: message for peer, message in enumerate(outbox) if message and peer != rank}


def _nothing(worker: PartitionWorker) -> None:
    pass


def _call(worker: PartitionWorker, call: tuple[Step, tuple[Any, ...]]) -> Any:
    return call[0](worker, *call[1])


def _write(worker: PartitionWorker, table: str, row: int, column: int, values: NDArray[Any] | None) -> None:
    if values is not None:
        worker.tables[table][row : row + len(values), column : column + values.shape[1]] = values


def _read(worker: PartitionWorker, table: str, rows: NDArray[np.int64], columns: slice) -> NDArray[Any]:
    return worker.tables[table][rows, columns]
