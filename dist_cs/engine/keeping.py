"""Keep a graph's workers from one call to the next.

An estimator's methods take no handle on workers, so a `keep_workers` block has to reach them through the context.
That one variable is all the state there is, and it is read in this file alone.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from operator import is_
from typing import Protocol, Self, TypeVar, cast


class Keepable(Protocol):
    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def release_actors(self) -> None: ...


Kept = TypeVar("Kept", bound=Keepable)
Made = TypeVar("Made")


class Keeper(ExitStack):
    """Holds the workers of one graph at a time, so that no work waits for CPUs that idle workers hold."""

    def __init__(self) -> None:
        super().__init__()
        self._workers: Keepable | None = None
        self._graph: object = None
        self._terms: object = None
        self._made: tuple[tuple[object, ...], object] | None = None

    def hold(self, graph: object, terms: object, start: Callable[[], Kept]) -> Kept:
        """The workers that are held, if they are for this very object and for equal terms. Otherwise new ones."""
        if self._workers is None or self._graph is not graph or self._terms != terms:
            self._workers = None
            self.close()
            self._workers, self._graph, self._terms = self.enter_context(start()), graph, terms
        return cast(Kept, self._workers)

    def made_from(self, sources: tuple[object, ...], make: Callable[[], Made]) -> Made:
        """Return what was made last, if it was made from these very objects. Otherwise let it go, and make another."""
        if self._made is None or not all(map(is_, self._made[0], sources)):
            self._made = None
            self._made = sources, make()
        return cast(Made, self._made[1])

    def release_actors(self) -> None:
        if self._workers is not None:
            self._workers.release_actors()


_open_block: ContextVar[Keeper | None] = ContextVar("keep_workers", default=None)


@contextmanager
def keep_workers() -> Iterator[Keeper]:
    """Inside the block, fits, scores and explanations of one graph share their blocks, their workers and their Ray.

    Example:
        >>> import networkx as nx
        >>> from dist_cs import CascadeGNN, Graph
        >>> graph = Graph.from_networkx(nx.karate_club_graph(), label="club", positive="Officer")
        >>> with keep_workers():
        ...     models = [CascadeGNN(stages=0, seed=seed).fit(graph) for seed in (0, 1)]
    """
    if (outer := _open_block.get()) is not None:
        yield outer
        return
    with Keeper() as keeper:
        token = _open_block.set(keeper)
        try:
            yield keeper
        finally:
            _open_block.reset(token)
