"""The ASGI application: JSON in, `Live`, JSON out."""

import asyncio
import hmac
import ipaddress
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dist_cs import __version__
from dist_cs.errors import InputError, RunError
from dist_cs.live.ledger import ConflictError, Ledger
from dist_cs.live.metrics import CONTENT_TYPE, ServiceMetrics
from dist_cs.live.openapi import MOST_BYTES, MOST_ENTRIES, openapi
from dist_cs.live.scoring import Live
from dist_cs.messages import listed, printable, shown

_SWITCH = {"true": True, "1": True, "false": False, "0": False}
_TOO_LARGE = f"A body may have {MOST_BYTES:,} bytes and {MOST_ENTRIES:,} entries. Divide it."


class Request:
    """What a handler reads of a request. Starlette's own costs a good part of what scoring a row does."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope, self.receive = scope, receive
        self._headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))

    def header(self, name: bytes) -> str:
        """Return the first header of a name, or an empty text."""
        return self._headers.get(name, b"").decode("latin-1")


Handler = Callable[[Request], Awaitable[Any]]


@dataclass
class Endpoint:
    """Starlette calls an endpoint that is no function as an ASGI application, with nothing in between."""

    respond: Callable[[Request], Awaitable[Response]]
    count: Callable[[int, float], None]
    """Is told each status and how long it took, once the client no longer waits for that."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        response = await self.respond(Request(scope, receive))
        seconds = time.perf_counter() - start
        try:
            await response(scope, receive, send)
        finally:
            self.count(response.status_code, seconds)


def application(live: Live, token: str | None, *, loopback: bool) -> Starlette:
    service = Service(live, token, loopback)
    routes = {
        "/score": ("POST", service.score),
        "/labels": ("POST", service.labels),
        "/tables/{name:path}": ("POST", service.tables),
        "/health": ("GET", service.health),
        "/metrics": ("GET", service.metrics),
        "/openapi.json": ("GET", service.openapi),
    }

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with live:
            yield

    return Starlette(
        routes=[
            Route(path, service.endpoint(path.partition("/{")[0], handle), methods=[how])
            for path, (how, handle) in routes.items()
        ],
        exception_handlers={HTTPException: service.no_route},
        lifespan=lifespan,
    )


@dataclass(slots=True, eq=False)
class QueuedCall:
    work: Callable[[], Any]
    result: Any = None
    """What the work returned, or what it or its commit raised."""


class GroupCommit:
    """Does the work of the requests that arrive together in one transaction, so that they share a sync.

    The work runs in the event loop. Requests that come meanwhile wait in their sockets, and make the next group.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: list[QueuedCall] = []

    async def __call__(self, work: Callable[[], Any]) -> Any:
        """Let the other requests that are ready join. Whichever goes on first then does the work of them all."""
        self._waiting.append(job := QueuedCall(work))
        try:
            await asyncio.sleep(0)
        finally:  # the work of a request that is cancelled must not be left for a later one
            if job in self._waiting:
                self._run()
        if isinstance(job.result, BaseException):
            raise job.result
        return job.result

    def _run(self) -> None:
        jobs, self._waiting = self._waiting, []
        try:
            with self._ledger.together():
                for job in jobs:
                    try:
                        job.result = job.work()
                    except InputError as refusal:  # it has changed nothing, so the others go on
                        job.result = refusal
        except BaseException as fault:
            for job in jobs:
                job.result = fault


class Service:
    def __init__(self, live: Live, token: str | None, loopback: bool) -> None:
        self._live, self._token, self._loopback = live, token and token.encode(), loopback
        self._commit, self._metrics = GroupCommit(live.ledger), ServiceMetrics(live)

    async def score(self, request: Request) -> Any:
        options = _options(request, "reasons", "remember")
        reasons, remember = options.get("reasons", "0"), _SWITCH.get(options.get("remember", "true").lower())
        if remember is None:
            raise InputError(f"remember must be true or false, not {shown(options['remember'])}.")
        count = int(reasons) if reasons.isascii() and reasons.isdigit() and len(reasons) < 9 else reasons
        return await self._commit(partial(self._live.score, await _body(request), reasons=count, remember=remember))

    async def labels(self, request: Request) -> Any:
        _options(request)
        body = await _body(request)
        return await self._commit(partial(self._live.label, body if isinstance(body, list) else [body]))

    async def tables(self, request: Request) -> Any:
        _options(request)
        try:
            table = self._live.ledger.model.table(request.scope["path_params"]["name"])
        except InputError as error:
            raise HTTPException(404, printable(str(error))) from None
        return {"taken": await self._commit(partial(self._live.add, table.name, await _body(request)))}

    async def health(self, request: Request) -> Any:
        try:
            await self._commit(lambda: None)  # after a fault, this tries the disk again
        except RunError:
            return _json({"ready": False, "error": "The state cannot be written."}, 503)
        cutoff = self._live.cutoff
        return {"ready": True, "version": __version__, "threshold": cutoff.threshold, "threshold_source": cutoff.source}

    async def metrics(self, request: Request) -> Any:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE)

    async def openapi(self, request: Request) -> Any:
        return openapi(self._live.ledger.model, needs_token=bool(self._token))

    async def no_route(self, request: Any, error: Any) -> Response:
        self._metrics.count("other", error.status_code, 0.0)
        return _json({"error": f"{error.detail}. /openapi.json lists the requests."}, error.status_code, error.headers)

    def endpoint(self, path: str, handle: Handler) -> Endpoint:
        """Guard a handler, turn what it returns or raises into a response, and count that."""

        async def respond(request: Request) -> Response:
            try:
                self._guard(request, needs_token=path != "/health")
                response = await handle(request)
                response = response if isinstance(response, Response) else _json(response)
            except HTTPException as error:
                response = _json({"error": error.detail}, error.status_code, error.headers)
            except InputError as error:
                found = {"error": printable(str(error)), "column": error.column and printable(error.column)}
                response = _json(found, 409 if isinstance(error, ConflictError) else 422)
            except RunError as error:
                response = _json({"error": printable(str(error))}, 503, {"retry-after": "5"})
            return response

        return Endpoint(respond, partial(self._metrics.count, path))

    def _guard(self, request: Request, *, needs_token: bool) -> None:
        """A web page can reach loopback under a name of its own, but then sends that name as the host."""
        if self._loopback and not is_loopback(_host(request.header(b"host"))):
            raise HTTPException(403, "This service answers only to the host names of loopback, such as localhost.")
        if self._token and needs_token:
            scheme, _, given = request.header(b"authorization").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), self._token):
                message = "Send the service's token in the header Authorization: Bearer TOKEN."
                raise HTTPException(401, message, {"www-authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def _host(header: str) -> str:
    """Take the port off a Host header."""
    name, colon, port = header.rpartition(":")
    return (name if colon and port.isdigit() else header).removeprefix("[").removesuffix("]")


def _options(request: Request, *known: str) -> dict[str, str]:
    """A misspelt `remember` would take a row in for good, so no unknown option is passed over."""
    if not (query := request.scope["query_string"]):
        return {}
    options = dict(QueryParams(query))
    if unknown := options.keys() - known:
        raise InputError(f"There is no option {listed(sorted(unknown))} here. There is {listed(known) or 'none'}.")
    return options


async def _body(request: Request) -> Any:
    """A web page can post a form to any host without asking, but not JSON."""
    if request.header(b"content-type").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    if int(request.header(b"content-length") or 0) > MOST_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The body ended early.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MOST_BYTES:
            raise HTTPException(413, _TOO_LARGE)
    try:
        found = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    if isinstance(found, list) and len(found) > MOST_ENTRIES:
        raise HTTPException(413, _TOO_LARGE)
    return found


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")
