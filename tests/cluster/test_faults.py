"""Faults on one private Ray: what is retried, what is not, and that nothing is held afterwards."""

import os
import signal
import threading
import time
from collections import Counter

import psutil
import pytest

from dist_cs.cascade import driver
from dist_cs.engine import launch, tasks
from dist_cs.engine.keeping import keep_workers
from dist_cs.engine.launch import InMemory, Resources, Workers
from dist_cs.engine.runtime import ray_session
from dist_cs.engine.tasks import fan_out
from dist_cs.engine.wiring import Wiring
from dist_cs.errors import InputError, RunError
from dist_cs.gnn import backward, forward, training
from dist_cs.store.records import to_state
from tests.cli.support import dist_cs, succeed
from tests.cluster.clusters import eventually, named
from tests.graphs import random_arcs

ARCS = random_arcs(100, 400, seed=0)


@pytest.fixture(scope="module")
def two_stages(example, graph_flags):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "SPAN", 4)
        yield example("fit", *graph_flags, "--method", "layered", "--stages", 2, "--epochs", 10)


@pytest.fixture(scope="module")
def private_ray(two_stages):
    with ray_session(cpus=2):
        import ray

        yield ray


@pytest.fixture(autouse=True)
def ray(private_ray):
    yield private_ray
    eventually(lambda: not actors() and private_ray.available_resources().get("CPU") == 2, 60)
    assert {group["state"] for group in private_ray.util.placement_group_table().values()} <= {"REMOVED"}


def actors():
    return named(psutil.Process().children(recursive=True), "PartitionActor")


def workers(count=2):
    return Workers(InMemory(Wiring.of(ARCS, False)), Resources(workers=count))


def dying(folder):
    """A function that leaves its process id in `folder` and then takes a SIGKILL."""

    def die(*_):
        (folder / f"killed-{os.getpid()}").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    return die


def kills(folder):
    return len(list(folder.glob("killed-*")))


def test_kills_in_a_forward_sweep_an_adjoint_sweep_and_between_stages_change_nothing(two_stages, tmp_path, monkeypatch):
    from dist_cs.engine.actors import ActorGroup

    die, calls, fatal = dying(tmp_path), Counter(), {forward.sweep: 30, backward.sweep: 20}
    execute, struck = ActorGroup._execute, []

    def execute_or_die(group, rank, step, *rest):
        calls[step] += rank == 1
        if rank == 1 and calls[step] == fatal.get(step):
            struck.append(step)
            # The sweep has changed the worker's rows, and its peer is waiting for them.
            return execute(group, rank, lambda worker: die(step(worker)), *rest)
        return execute(group, rank, step, *rest)

    def to_state_and_kill(state):
        if len(state.model.networks) == 1 and state.progress is None and "between" not in struck:
            struck.append("between")
            actors()[0].kill()
        return to_state(state)

    monkeypatch.setattr(ActorGroup, "_execute", execute_or_die)
    monkeypatch.setattr(driver, "to_state", to_state_and_kill)
    result = succeed(*two_stages.words, "--workers", 2, "--out", tmp_path / "run")

    assert (set(struck), kills(tmp_path)) == ({forward.sweep, backward.sweep, "between"}, 2)
    assert "Lost the worker of partition 2 of 2" in result.stderr
    assert result.stderr.count("Ray actors hold") == 4  # the reasons are found on the fit's last actors
    two_stages.assert_repeated_in(tmp_path / "run", restarts=3, workers=2, resumed=False)


def test_a_worker_that_always_dies_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "RETRIES", 1)
    with workers(1) as held, pytest.raises(RunError, match=r"partition 1 of 1.* 2 losses with no progress"):
        held.run(lambda group: group.collect(group.submit(dying(tmp_path))))
    assert kills(tmp_path) == 2


def test_a_bug_in_a_step_that_nobody_waits_for_surfaces_with_its_traceback_and_no_retry():
    def faulty_step(worker):
        worker.table("rows", 1, float, boundary=True)
        return 1 / worker.partition.first_block

    def work(group):
        group.submit(faulty_step, share=["rows"])
        return group.collect(group.submit(lambda worker: None))

    with workers() as held, pytest.raises(ZeroDivisionError, match="faulty_step"):
        held.run(work)
    assert held.restarts == 0


def test_a_worker_that_cannot_start_names_the_cause_with_no_retry(monkeypatch):
    from dist_cs.engine import actors

    class Broken(actors.PartitionActor):
        def __init__(self):
            raise ImportError("No module named 'pymetis'")

    monkeypatch.setattr(actors, "PartitionActor", Broken)
    with workers(1) as held, pytest.raises(RunError, match=r"(?s)could not start.*pymetis"):
        held.run(lambda group: None)
    assert held.restarts == 0


def test_too_many_workers_end_in_an_error_that_says_what_there_is(two_stages, tmp_path, monkeypatch):
    monkeypatch.setenv("DIST_CS_WAIT_SECONDS", "1")
    result = dist_cs(*two_stages.words, "--workers", 3, "--out", tmp_path / "run")
    assert result.exit_code == 1
    assert "Asked for 3 workers of 1 CPU, but after 1 s the cluster has room for 2 (2 of its 2 CPUs" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_senseless_wait_is_refused(text, monkeypatch):
    monkeypatch.setenv("DIST_CS_WAIT_SECONDS", text)
    with workers() as held, pytest.raises(InputError, match="DIST_CS_WAIT_SECONDS"):
        held.run(lambda group: None)


@pytest.mark.parametrize("count", [1, 3], ids=["in a step", "waiting for room"])
def test_ctrl_c_releases_everything(count, ray):
    def interrupt_soon():
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()

    def work(group):
        interrupt_soon()
        group.collect(group.submit(lambda worker: time.sleep(600)))

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run starts deaf to it
    placements = len(ray.util.placement_group_table())
    if count == 3:
        interrupt_soon()
    with pytest.raises(KeyboardInterrupt), workers(count) as held:
        held.run(work)
    signal.signal(signal.SIGINT, handler)
    assert len(ray.util.placement_group_table()) == placements + 1


def test_a_killed_task_runs_again(tmp_path):
    die, retries = dying(tmp_path), []

    def add(shared, item):
        if item == 3 and not any(tmp_path.iterdir()):
            die()
        return shared + item

    results = dict(fan_out(add, 10, range(6), workers=2, batch=2, on_retry=lambda: retries.append(1)))
    assert (results, kills(tmp_path), len(retries)) == ({item: 10 + item for item in range(6)}, 1, 1)


def test_a_task_that_always_dies_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "RETRIES", 1)
    with pytest.raises(RunError, match=r"Lost a task.* 2 times"):
        list(fan_out(dying(tmp_path), None, [0], workers=2))
    assert kills(tmp_path) == 2


@pytest.mark.parametrize("error", [KeyError, InputError])
def test_a_task_that_raises_runs_once_and_stops_the_others(error, tmp_path):
    def fail(_, item):
        if item:
            time.sleep(600)
        with (tmp_path / "runs").open("a") as file:
            file.write("x")
        raise error("at fault")

    with pytest.raises(error, match="at fault"):
        list(fan_out(fail, None, [0, 1], workers=2))
    assert (tmp_path / "runs").read_text() == "x"


def test_a_grid_inside_a_task_waits_for_no_cpu():
    def outer(_, item):
        return {pid for _, pid in fan_out(lambda *_: os.getpid(), None, range(3), workers=2)} == {os.getpid()}

    assert dict(fan_out(outer, None, range(4), workers=4)) == dict.fromkeys(range(4), True)


def test_a_grid_takes_the_cpus_of_idle_actors():
    with keep_workers() as keeper:
        keeper.hold(ARCS, (), workers).run(lambda group: None)
        assert len(actors()) == 2
        assert list(fan_out(lambda *_: 1, None, [0], workers=2)) == [(0, 1)]
        eventually(lambda: not actors())


def test_tasks_give_up_on_a_full_cluster_but_not_on_a_long_task(ray, monkeypatch):
    assert list(fan_out(lambda *_: 1, None, [0], workers=2)) == [(0, 1)]  # so that a process is ready
    monkeypatch.setenv("DIST_CS_WAIT_SECONDS", "4")
    assert list(fan_out(lambda *_: time.sleep(6), None, [0], workers=1)) == [(0, None)]

    monkeypatch.setenv("DIST_CS_WAIT_SECONDS", "1")
    taken = ray.util.placement_group([{"CPU": 2}])
    assert taken.wait(60)
    with pytest.raises(RunError, match=r"Asked for 2 workers.*of the cluster's 2 CPUs are free"):
        list(fan_out(lambda *_: 1, None, [0], workers=2))
    ray.util.remove_placement_group(taken)
