"""Choose how many workers a graph gets and where they run, start them, and replace them when they are lost."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeVar

from threadpoolctl import threadpool_limits

from dist_cs.engine.blocks import Blocks, consecutive_blocks, cut_blocks
from dist_cs.engine.faults import WorkerLost
from dist_cs.engine.group import Group, LocalGroup
from dist_cs.engine.kept_cut import KeptCut
from dist_cs.engine.partition import partitions
from dist_cs.engine.runtime import local_cores, on_cluster, ray_session
from dist_cs.engine.tasks import in_task
from dist_cs.engine.wiring import Wiring
from dist_cs.engine.worker import KEPT, Loadable, PartitionWorker
from dist_cs.errors import RunError

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRIES = 5  # in a row, with no progress between them
_BLOCKS_PER_CLUSTER_WORKER = 32
_FEWEST_BLOCKS_FOR_THREADS = 8  # below this a block's work is over before another thread has woken


@dataclass(frozen=True)
class Resources:
    """What the user asked for. None leaves the choice to `Workers`."""

    workers: int | None = None
    threads: int | None = None
    address: str | None = None


class Source(Protocol):
    """Where the workers' partitions come from: a graph in memory, or a prepared folder."""

    def blocks(self) -> Blocks: ...

    def partitions(self, blocks: Blocks, workers: int) -> Iterable[Loadable]: ...


@dataclass(frozen=True)
class InMemory:
    """A graph that the driver cuts, and sends to the workers."""

    wiring: Wiring
    kept: KeptCut | None = None

    def blocks(self) -> Blocks:
        if self.wiring.in_order:
            return consecutive_blocks(self.wiring.nodes, self.wiring.arcs)
        arcs = self.wiring.merged()
        if self.kept and (blocks := self.kept.blocks_of(arcs)):
            return blocks
        return cut_blocks(*arcs)

    def partitions(self, blocks: Blocks, workers: int) -> Iterable[Loadable]:
        return partitions(self.wiring, blocks, workers)


class Workers:
    """The workers of one graph. They start at the first `run`, and end with the block, as does any Ray of theirs."""

    def __init__(self, source: Source, resources: Resources) -> None:
        self._source, self._resources = source, resources
        self.size = 0
        """Of the latest group."""
        self.restarts = 0
        self.resumed = False
        """Whether the work goes on from an earlier process's."""
        self._losses = 0
        self._group: Group | None = None
        self._session = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._session:
            self._release()

    @cached_property
    def blocks(self) -> Blocks:
        return self._source.blocks()

    def kept_cut(self) -> KeptCut | None:
        """Return the cut in the form that a model keeps, unless having it again would cost nothing."""
        source = self._source
        if not isinstance(source, InMemory) or source.wiring.in_order or not source.wiring.arcs:
            return None
        return KeptCut.of(source.wiring.merged(), self.blocks)

    def run(self, work: Callable[[Group], T]) -> T:
        """`work(group)`, on workers that hold the graph, and no tables but the kept ones.

        If one is lost, `work` is called again with a new group, which may be smaller. So it must either start
        afresh or go on from a copy that it took itself.
        """
        self._losses = 0
        while True:
            try:
                with threadpool_limits(1):
                    group = self._group = self._group or self._start()
                    group.submit(_clear)
                    result = work(group)
            except WorkerLost as loss:
                self._release()
                self._count(loss)
            except BaseException:
                self._release()
                raise
            else:
                return result

    def release_actors(self) -> None:
        """Give back the CPUs that idle actors hold. The next `run` starts new ones."""
        if not isinstance(self._group, LocalGroup):
            self._release()

    def note_progress(self) -> None:
        """Say that a new try would start later than this one did, which earns a full set of retries."""
        self._losses = 0

    def summary(self) -> dict[str, int]:
        """Their part of `run` in metrics.json."""
        return {"workers": self.size, "blocks": len(self.blocks), "restarts": self.restarts, "resumed": self.resumed}

    def _count(self, loss: WorkerLost) -> None:
        if self._losses == RETRIES:
            raise RunError(
                f"{loss}. That makes {RETRIES + 1} losses with no progress between them, so the run stops. Ray's logs "
                "give the cause; if the system killed the workers for memory, use machines with more."
            ) from loss
        self._losses += 1
        self.restarts += 1
        log.info("%s. Going on with new workers (retry %d of %d)", loss, self._losses, RETRIES)

    def _start(self) -> Group:
        source, blocks = self._source, self.blocks
        size, threads, on_ray = self._plan
        if not on_ray:
            self.size = size
            return LocalGroup(blocks, source.partitions(blocks, size), threads)
        self._session.enter_context(ray_session(self._resources.address, cpus=size * threads))
        # These import Ray, so only once the session has set it up.
        from dist_cs.engine.actors import ActorGroup
        from dist_cs.engine.placement import Placement

        placement = Placement(size, threads, or_fewer=self.size > 0)
        self.size = placement.size
        group = ActorGroup(blocks, source.partitions(blocks, self.size), placement)
        log.info("%d Ray actors hold the graph's %d blocks", self.size, len(blocks))
        return group

    @cached_property
    def _plan(self) -> tuple[int, int, bool]:
        """How many workers, the threads of each, and whether they are actors."""
        asked, blocks = self._resources, len(self.blocks)
        clustered = on_cluster(asked.address) and not in_task()
        # On one machine threads share their boundary rows for nothing, so actors are only ever asked for.
        wanted = asked.workers or (max(2, blocks // _BLOCKS_PER_CLUSTER_WORKER) if clustered else 1)
        size = min(wanted, blocks)
        if size < wanted:
            log.info("The graph has only %d blocks, so it gets %d workers", blocks, size)
        single = clustered or blocks < _FEWEST_BLOCKS_FOR_THREADS
        return size, asked.threads or (1 if single else max(1, local_cores() // size)), clustered or size > 1

    def _release(self) -> None:
        group, self._group = self._group, None
        if group is not None:
            group.close()


def _clear(worker: PartitionWorker) -> None:
    worker.tables = {name: table for name, table in worker.tables.items() if name.startswith(KEPT)}
    worker.memory.clear()
