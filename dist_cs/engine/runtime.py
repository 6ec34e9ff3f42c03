"""Start a private Ray, attach to a cluster, or borrow the Ray that the caller has running."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from joblib import cpu_count

from dist_cs.errors import InputError, RunError

log = logging.getLogger(__name__)

WAIT_VARIABLE = "DIST_CS_WAIT_SECONDS"
_WAIT_SECONDS = "600"  # long enough for an autoscaler to bring up machines

_LONGEST_TEMPORARY_FOLDER = 32  # bytes. Ray adds up to 71 to it, and a socket's path may have 103.

_MANY_HOSTS = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Ray reads these when it is imported, and hands them on to the processes that it starts.
_PRIVATE = {
    _MANY_HOSTS: "0",  # on every platform: bind to loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # the default of 15 starves the actors on a busy machine
}


def local_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    return int(cpu_count())


def wait_seconds() -> float:
    """How long work waits for a cluster to find room for it."""
    text = os.environ.get(WAIT_VARIABLE) or _WAIT_SECONDS
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"{WAIT_VARIABLE} must be a number of seconds above 0, not {text!r}.")


def _running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def own_node_lost() -> bool:
    """Whether this process started the Ray that it uses, and that Ray has lost a process that it cannot do without."""
    from ray._private import worker

    node = worker._global_node
    return node is not None and any(kind in ("raylet", "gcs_server") for kind, _ in node.dead_processes())


def check_own_node() -> None:
    """Stop waiting for a Ray that nothing will bring back."""
    if own_node_lost():
        raise RunError(
            "The Ray that was started on this machine has died, perhaps killed by the system for want of memory. "
            "Run the command again, perhaps with --workers 1, which needs no Ray."
        )


def _cluster_address(address: str | None) -> str | None:
    # `ray job submit` sets RAY_ADDRESS for its entry point.
    address = address or os.environ.get("RAY_ADDRESS")
    # To Ray, "local" means a new Ray on this machine, which it would open to every network.
    return None if address in ("", "local") else address


def on_cluster(address: str | None = None) -> bool:
    """Whether there is a Ray to work on that this package does not have to start."""
    return _cluster_address(address) is not None or _running()


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Be connected to Ray inside the block, and leave things as they were found.

    A Ray that is already connected is used as it is. Otherwise the cluster at `address` is joined, and
    without one a private Ray with `cpus` CPUs runs for the length of the block.
    """
    if _running():
        yield
        return
    address = _cluster_address(address)
    before = signal.getsignal(signal.SIGTERM)
    try:
        with _attached(address) if address else _private(cpus or local_cores()):
            if callable(before):  # the caller's own handler outranks Ray's, which exits
                _handle_sigterm(before)
            yield
    finally:
        _handle_sigterm(before)


def _handle_sigterm(handler: Any) -> None:
    """Only the main thread may set a handler, and one from outside Python cannot be put back."""
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def _attached(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"{address} (from --address or RAY_ADDRESS) is a job server or a Ray Client port. Give the head's "
            "HOST:PORT, such as 10.0.0.1:6379, or send the command with `ray job submit`."
        )
    import ray

    log.info("Attaching to Ray at %s", address)
    try:
        # A worker's failure comes back as an exception, so its log would only repeat that as a traceback.
        _init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        ray.shutdown()
        words = " ".join(str(error).split())
        if "Version mismatch" in words:
            words = (
                f"{words.rstrip('.')}. Install the cluster's versions here, or send the command with `ray job submit`."
            )
        raise RunError(f"Cannot attach to Ray at {address}: {words}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private(cpus: int) -> Iterator[None]:
    log.info("Starting a private Ray on this machine")
    with ExitStack() as stack:
        stack.callback(_reread_environment)  # last, so that a later cluster meets none of these settings
        # Without a token of ours, Ray would write one to the user's home.
        stack.enter_context(_environment({**_PRIVATE, "RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        stack.enter_context(_short_temporary_folder())
        import ray

        _reread_environment()  # the caller may have imported Ray before it was set
        stack.callback(ray.shutdown)
        try:
            _init(
                address="local",
                num_cpus=cpus,
                num_gpus=0,
                include_dashboard=False,
                # Even with no dashboard, Ray starts a process that asks cloud metadata addresses where it runs.
                # An impossible port keeps that process from starting.
                dashboard_port=-1,
                logging_level=logging.CRITICAL,
                log_to_driver=False,
            )
        except Exception as error:  # Ray raises this very class when its start takes too long
            words = " ".join(str(error).split()).rstrip(".")
            when = "when the machine is less busy, or " if "timed out" in words.lower() else ""
            raise RunError(
                f"Cannot start Ray on this machine: {words}. Run the command again {when}with --workers 1, which needs "
                "no Ray."
            ) from error
        yield


@contextmanager
def _short_temporary_folder() -> Iterator[None]:
    """Ray keeps its sockets in the temporary folder. Where their paths would be too long, it gets a link to it."""
    folder = os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.environ.get("TMPDIR")) or "/tmp"
    if len(os.fsencode(folder := os.path.abspath(folder))) <= _LONGEST_TEMPORARY_FOLDER:
        yield
        return
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="dist-cs-", dir="/tmp") as short:
        os.symlink(folder, link := f"{short}/t")
        with _environment({"RAY_TMPDIR": link}):
            yield


def _init(**options: Any) -> None:
    import ray

    # Some releases announce a change about GPUs at every start, which is nothing to a user of dist-cs.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        ray.init(**options)


def _reread_environment() -> None:
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(_MANY_HOSTS, not ray_constants.IS_WINDOWS_OR_OSX)
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
