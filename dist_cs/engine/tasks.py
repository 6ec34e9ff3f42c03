"""Apply one function to many independent items, in this process or as Ray tasks, with the same bits either way."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from dist_cs.engine.faults import WorkerLost, raise_for
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.runtime import WAIT_VARIABLE, check_own_node, local_cores, on_cluster, ray_session, wait_seconds
from dist_cs.errors import RunError
from dist_cs.wording import with_flags

log = logging.getLogger(__name__)

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

RETRIES = 3  # per batch, after the loss of its worker
_POLL_SECONDS = 1.0
_CANCELLATIONS = 3
_CLUSTER_WORKERS = 8

_in_task = ContextVar("in_task", default=False)


def worker_count(workers: int | None, address: str | None, *, large: bool) -> int:
    """What was asked for. Otherwise at least 2 on a cluster, and here every core, if the work repays starting Ray."""
    if workers is not None:
        return workers
    if on_cluster(address):
        return _CLUSTER_WORKERS if large else 2
    return local_cores() if large else 1


def in_task() -> bool:
    """Say whether this runs inside one of these tasks, which has a CPU already and must not wait for another."""
    return _in_task.get()


def one_thread() -> AbstractContextManager[Any]:
    """A threaded BLAS adds in an order that depends on its thread count."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1)
    return limit


@cache
def _thread_pools() -> ThreadpoolController:
    # Looking for the libraries takes longer than a small prediction, so it is done once, with both of them loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def fan_out(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    *,
    workers: int = 1,
    address: str | None = None,
    batch: int = 1,
    on_retry: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Result], None, None]:
    """Yield `(position, function(shared, items[position]))` for every item, in the order in which they finish.

    `shared` goes into the object store once, and its arrays reach `function` read-only. A task takes `batch`
    consecutive items. `workers` tasks are kept in flight however few CPUs there are, which is what lets an
    autoscaler see the demand. One worker and no cluster means no Ray at all, and so does a call from inside one
    of these tasks, which has a CPU already and must not wait for another.

    A task whose worker is lost runs again, up to `RETRIES` times. An exception in `function` and a kill for want
    of memory would only happen again, so they surface at once. Close the generator if you leave it early.
    """
    batches = [range(start, min(start + batch, len(items))) for start in range(0, len(items), batch)]
    if not batches:
        return
    if in_task() or (workers == 1 and not on_cluster(address)):
        for span in batches:
            yield from zip(span, _apply(function, shared, [items[at] for at in span]), strict=True)
        return
    with keep_workers() as keeper:
        keeper.release_actors()  # or the tasks might wait for CPUs that this very run holds
    with ray_session(address, cpus=min(workers, len(batches))):
        yield from _on_ray(function, shared, items, batches, workers, on_retry)


def _apply(function: Callable[[Shared, Item], Result], shared: Shared, items: list[Item]) -> list[Result]:
    with one_thread():
        return [function(shared, item) for item in items]


def _task(function: Callable[[Shared, Item], Result], shared: Shared, items: list[Item]) -> list[Result]:
    token = _in_task.set(True)
    try:
        with with_flags():
            return _apply(function, shared, items)
    finally:
        _in_task.reset(token)


def _on_ray(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    batches: list[range],
    workers: int,
    on_retry: Callable[[], None],
) -> Generator[tuple[int, Result], None, None]:
    import ray

    wait, placed = wait_seconds(), False
    # Ray's own retries stay off: with any at all, it reruns a task that was killed for memory without end.
    task: Any = ray.remote(num_cpus=1, max_retries=0)(_task)
    stored = ray.put(shared)
    # An empty batch goes first. It ends as soon as it has a CPU, which tells a full cluster from a long task.
    waiting = deque((span, 0) for span in [range(0), *batches])
    flying: dict[Any, tuple[range, int]] = {}

    def fill() -> None:
        while waiting and len(flying) < workers:
            span, losses = waiting.popleft()
            flying[task.remote(function, stored, [items[at] for at in span])] = span, losses

    try:
        fill()
        while flying:
            finished = _next_finished(list(flying), workers, wait, placed)
            placed = True
            span, losses = flying.pop(finished)
            try:
                results = _results(finished)
            except WorkerLost as loss:
                if losses == RETRIES:
                    raise RunError(f"{loss}, {RETRIES + 1} times over. Ray's logs give the cause.") from loss
                log.info("%s. It runs again (retry %d of %d)", loss, losses + 1, RETRIES)
                on_retry()
                waiting.appendleft((span, losses + 1))
                fill()
            else:
                fill()  # first, so that no worker idles while the caller handles the results
                yield from zip(span, results, strict=True)
    finally:
        _cancel(list(flying))


def _cancel(tasks: list[Any]) -> None:
    """Ray can lose a cancellation that reaches a worker just before its task does, so it is repeated for a while."""
    import ray

    for _ in range(_CANCELLATIONS):
        for task in tasks:
            ray.cancel(task, force=True)
        if not tasks or not (tasks := ray.wait(tasks, num_returns=len(tasks), timeout=_POLL_SECONDS)[1]):
            return


def _results(task: Any) -> Any:
    import ray

    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        raise_for(error, "a task")


def _next_finished(tasks: list[Any], workers: int, wait: float, placed: bool) -> Any:
    """Wait for one of the tasks: as long as it takes, if one was `placed` before and the cluster still has CPUs."""
    import ray

    deadline = time.monotonic() + wait
    while not (finished := ray.wait(tasks, num_returns=1, timeout=_POLL_SECONDS)[0]):
        check_own_node()
        total = ray.cluster_resources().get("CPU", 0)
        if placed and total >= 1:
            deadline = time.monotonic() + wait
        elif time.monotonic() > deadline:
            raise RunError(
                f"Asked for {workers} workers of 1 CPU, but after {wait:g} s none has started "
                f"({ray.available_resources().get('CPU', 0):g} of the cluster's {total:g} CPUs are free). "
                f"Add machines, or wait longer by setting {WAIT_VARIABLE}."
            )
    return finished[0]
