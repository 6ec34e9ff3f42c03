"""The ASGI application: JSON in, `Live`, JSON out."""

import asyncio
import hmac
import ipaddress
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from dist_cs import __version__
from dist_cs.errors import InputError, RunError
from dist_cs.live.ledger import ConflictError, Ledger
from dist_cs.live.metrics import CONTENT_TYPE, ServiceMetrics
from dist_cs.live.openapi import MOST_BYTES, MOST_ENTRIES, openapi
from dist_cs.live.scoring import Live
from dist_cs.messages import listed, printable, shown

Handler = Callable[[Request], Awaitable[Any]]

_SWITCH = {"true": True, "1": True, "false": False, "0": False}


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


class GroupCommit:
    """Does the work of the requests that arrive together in one transaction, so that they share a sync.

    The work runs in the event loop. Requests that come meanwhile wait in their sockets, and make the next group.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._waiting = ledger, list[tuple[Callable[[], Any], asyncio.Future[Any]]]()

    def __call__(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        self._waiting.append((work, done := loop.create_future()))
        return done

    def _run(self) -> None:
        waiting, self._waiting, results = self._waiting, [], list[Any]()
        try:
            with self._ledger.together():
                for work, _ in waiting:
                    try:
                        results.append(work())
                    except InputError as refusal:  # it has changed nothing, so the others go on
                        results.append(refusal)
        except Exception as fault:
            results = [fault] * len(waiting)
        for (_, done), result in zip(waiting, results, strict=True):
            if not done.cancelled():
                done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)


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
            table = self._live.ledger.model.table(request.path_params["name"])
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

    async def no_route(self, request: Request, error: Any) -> Response:
        self._metrics.count("other", error.status_code, 0.0)
        return _json({"error": f"{error.detail}. /openapi.json lists the requests."}, error.status_code, error.headers)

    def endpoint(self, path: str, handle: Handler) -> Callable[[Request], Awaitable[Response]]:
        """Guard a handler, turn what it returns or raises into a response, and count that."""

        async def respond(request: Request) -> Response:
            start = time.perf_counter()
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
            self._metrics.count(path, response.status_code, time.perf_counter() - start)
            return response

        return respond

    def _guard(self, request: Request, *, needs_token: bool) -> None:
        """A web page can reach loopback under a name of its own, but then sends that name as the host."""
        if self._loopback and not is_loopback(_host(request.headers.get("host", ""))):
            raise HTTPException(403, "This service answers only to the host names of loopback, such as localhost.")
        if self._token and needs_token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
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
    options = dict(request.query_params) if request.scope["query_string"] else {}
    if unknown := options.keys() - known:
        raise InputError(f"There is no option {listed(sorted(unknown))} here. There is {listed(known) or 'none'}.")
    return options


async def _body(request: Request) -> Any:
    """A web page can post a form to any host without asking, but not JSON."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    too_large = HTTPException(413, f"A body may have {MOST_BYTES:,} bytes and {MOST_ENTRIES:,} entries. Divide it.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise too_large
        found = orjson.loads(body)
    except ClientDisconnect:
        raise HTTPException(400, "The body ended early.") from None
    except orjson.JSONDecodeError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    if isinstance(found, list) and len(found) > MOST_ENTRIES:
        raise too_large
    return found


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")
