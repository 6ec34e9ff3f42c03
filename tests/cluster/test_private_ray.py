"""The Ray that the product starts for itself: the same bits as in process, and nothing beyond loopback."""

import ipaddress
import os
import signal

import numpy as np
import psutil
import pytest

from dist_cs.cascade.estimator import CascadeGNN
from dist_cs.data.generate import web_graph
from dist_cs.engine.launch import InMemory, Resources, Workers
from dist_cs.engine.runtime import on_cluster, ray_session
from dist_cs.engine.wiring import Wiring
from dist_cs.errors import InputError, RunError

pytestmark = pytest.mark.filterwarnings("ignore::dist_cs.errors.DistCSWarning")

GRAPH = web_graph(600, 4000, 6, labelled=0.8)
PRESETS = ("default", "paper")


def fit(preset, workers):
    return CascadeGNN(preset=preset, epochs=10, stages=2, workers=workers).fit(GRAPH)


@pytest.fixture(scope="module")
def in_process():
    assert not on_cluster()
    return {preset: fit(preset, 1) for preset in PRESETS}


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    """A temporary folder as a batch scheduler makes it, with too long a path for a socket."""
    return tmp_path_factory.mktemp("scratch") / ("job" * 40)


@pytest.fixture(scope="module")
def home(in_process, temporary, tmp_path_factory):
    """The user's home folder while a private Ray runs, with no help from the environment."""
    home, on_sigterm = tmp_path_factory.mktemp("home"), signal.getsignal(signal.SIGTERM)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # should a guard fail, Ray still asks no metadata address
    before = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", raising=False)
        patch.delenv("RAY_TMPDIR", raising=False)
        patch.setenv("TMPDIR", str(temporary))
        environment = dict(os.environ)
        with ray_session(cpus=3):
            yield home
            started = set(psutil.Process().children(recursive=True)) - before
        assert {name for name in os.environ if name.startswith("RAY_AUTH")} <= set(environment)
    assert signal.getsignal(signal.SIGTERM) == on_sigterm
    _, alive = psutil.wait_procs(started, timeout=20)
    assert started
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("scheme", ["http", "ray"])
def test_the_address_of_a_job_server_or_a_client_is_refused(scheme):
    with pytest.raises(InputError, match="ray job submit"), ray_session(f"{scheme}://"):
        pass


def test_a_ray_that_cannot_start_is_one_message(monkeypatch):
    def time_out(**options):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", time_out)
    with pytest.raises(RunError, match=r"timed out during startup\. Run .* --workers 1"), ray_session(cpus=1):
        pass


def test_another_failure_to_start_is_not_blamed_on_a_busy_machine(monkeypatch):
    monkeypatch.setattr("ray.init", lambda **options: open("/no/such/folder"))  # noqa: SIM115
    with pytest.raises(RunError, match="No such file") as failure, ray_session(cpus=1):
        pass
    assert "busy" not in str(failure.value)


@pytest.mark.parametrize(("address", "variable"), [("local", "127.0.0.1:1"), (None, "local")])
def test_the_address_local_is_the_private_start(address, variable, monkeypatch):
    starts = []
    monkeypatch.setenv("RAY_ADDRESS", variable)
    monkeypatch.setattr("ray.init", lambda **options: starts.append((options, os.environ.get("RAY_AUTH_MODE"))))
    for given in (address, "local"):
        with ray_session(given, cpus=1):
            pass
    assert [(options["dashboard_port"], mode) for options, mode in starts] == [(-1, "token")] * 2


def test_a_callers_own_handler_of_sigterm_stays_in_force(monkeypatch):
    def own(*_):
        pass

    monkeypatch.setattr("ray.init", lambda **options: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    before = signal.signal(signal.SIGTERM, own)
    try:
        with ray_session(cpus=1):
            assert signal.getsignal(signal.SIGTERM) is own
        assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("preset", PRESETS)
def test_actors_give_the_bits_of_a_fit_in_process(home, in_process, preset, workers, caplog):
    with caplog.at_level("INFO", "dist_cs"):
        model = fit(preset, workers)
    assert f"{workers} Ray actors hold" in caplog.text
    assert model.run_["workers"] == workers
    assert model.stages_ == in_process[preset].stages_
    np.testing.assert_array_equal(model.margins_, in_process[preset].margins_)
    assert model.scores_.equals(in_process[preset].scores_)


def test_every_socket_is_on_loopback_and_home_is_untouched(home):
    with Workers(InMemory(Wiring.of(GRAPH.arcs, False)), Resources(workers=2)) as workers:
        workers.run(lambda group: None)
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        commands = [" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]) if one in processes]
        sockets = [one for one in psutil.net_connections() if one.pid in {process.pid for process in processes}]

    assert sum("PartitionActor" in command for command in commands) >= 2
    assert sum(one.status == psutil.CONN_LISTEN for one in sockets) >= 5
    for address in {end.ip for one in sockets for end in (one.laddr, one.raddr) if end}:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    # The dashboard's head is the process that reports usage and asks which cloud it is on.
    assert not [command for command in commands if "dashboard/dashboard.py" in command]
    assert [path.name for path in home.iterdir()] == ["ray_bootstrap_config.yaml"]


def test_rays_files_are_in_the_temporary_folder_however_long_its_path(home, temporary):
    assert list(temporary.glob("ray/session_2*/sockets/raylet"))
