"""`dist-cs serve`: the application on Uvicorn, in this process."""

import gc
import logging
import os
import signal
import socket
from collections.abc import Callable, Mapping
from typing import Any

import uvicorn
from starlette.applications import Starlette

from dist_cs.errors import InputError
from dist_cs.live.scoring import Live
from dist_cs.live.service import is_loopback
from dist_cs.run.notices import gathering
from dist_cs.store.location import Place

log = logging.getLogger(__name__)

TOKEN = "DIST_CS_TOKEN"
_GRACE = 10  # seconds, in which the requests that have begun may end


def serve(
    saved: Place, state: Place, host: str, port: int, keywords: Mapping[str, Any], announce: Callable[[str], None]
) -> None:
    """Answer requests until SIGTERM or Ctrl-C. `announce` is told the address once the service is ready."""
    token = os.environ.get(TOKEN, "").strip() or None
    if token is None and not is_loopback(host):
        raise InputError(
            f"--host {host} lets other machines in, so it needs a token. Set {TOKEN} to a long random text, and have "
            "the clients send it as a bearer token."
        )
    # Uvicorn has handlers of its own while it runs. Afterwards it passes the signal on to these.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    with gathering(), Live(saved, state, **keywords) as live, listening(host, port) as listener:
        application = live.application(token, loopback=is_loopback(host))
        cut = "" if live.cutoff.threshold is None else f" {live.cutoff.threshold:.4g}:"
        log.info("Flagging above%s %s", cut, live.cutoff.source)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        run(application, listener)


def run(application: Starlette, listener: socket.socket) -> None:
    gc.freeze()  # a collection of all that is loaded by now would hold a request up
    config = uvicorn.Config(
        application,
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    uvicorn.Server(config).run([listener])


def _stop(*_: object) -> None:
    raise SystemExit(0)


def listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port.") from None
