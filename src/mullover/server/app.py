"""The routes: who may ask, how much, and what becomes of the work when they leave."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from mullover.backends.remote.client import Refusal
from mullover.core.errors import InputError, ServerError
from mullover.equipment import VerifierSource
from mullover.server.answering import ALIAS, Answerer
from mullover.server.limits import BODY_SECONDS, MAX_BODY_BYTES, Limits, is_loopback
from mullover.server.metrics import LEFT, Metrics
from mullover.server.reply import Json, Reply
from mullover.server.request import ApiError, ChatRequest
from mullover.solver import Solver
from mullover.strategies import Strategy

PAGE, SHARED = Path(__file__).parent / "page", Path(__file__).parent.parent / "web"
PAGE_FILES = {"/": PAGE / "index.html"} | {f"/{path.name}": path for path in (*PAGE.glob("page.*"), *SHARED.glob("*"))}
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
KEEP_ALIVE_SECONDS = 10  # proxies drop a stream that stays silent

log = logging.getLogger("mullover")


def make_app(
    solver: Solver,
    *,
    key: str | None = None,
    strategy: str | Strategy = "auto",
    reply_verifier: VerifierSource | None = None,
    **limits: int,
) -> Starlette:
    """An ASGI app. `limits` are the fields of `Limits`. With no `key`, it answers only under a loopback name."""
    checked = Limits.of(limits)
    routes = _Routes(Answerer(solver, checked, strategy, reply_verifier), checked, key)
    app = Starlette(
        routes=[
            Route("/v1/chat/completions", routes.chat, methods=["POST"]),
            Route("/v1/models", routes.models),
            Route("/v1/models/{name:path}", routes.models),
            Route("/metrics", routes.metrics),
            Route("/health", routes.health),
            *(Route(path, routes.page) for path in PAGE_FILES),
        ],
        exception_handlers=dict.fromkeys([ApiError, HTTPException], _error_response),
    )
    app.state.give_up = routes.give_up
    return app


class _Routes:
    def __init__(self, answerer: Answerer, limits: Limits, key: str | None) -> None:
        self._answerer, self._limits, self._key = answerer, limits, key
        self._metrics, self._started = Metrics(), int(time.time())
        self._stopping = False
        self._jobs: set[asyncio.Task[Json]] = set()
        self._metrics.in_hand.set_function(self._jobs.__len__)

    def give_up(self) -> None:
        """Answer the requests in hand with a 503."""
        self._stopping = True
        for job in self._jobs:
            job.cancel()

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def page(self, request: Request) -> Response:
        return FileResponse(PAGE_FILES["/" + request.url.path.rpartition("/")[2]], headers=PAGE_HEADERS)

    async def metrics(self, request: Request) -> Response:
        self._admit(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def models(self, request: Request) -> Response:
        self._admit(request)
        card = {"id": self._answerer.model, "object": "model", "created": self._started, "owned_by": ALIAS}
        if (name := request.path_params.get("name")) not in (None, card["id"], ALIAS):
            raise ApiError(404, f"this server has only {card['id']}", "model", "model_not_found")
        return JSONResponse(card if name else {"object": "list", "data": [card]})

    async def chat(self, request: Request) -> Response:
        try:
            self._admit(request)
            asked = ChatRequest.parse(await _body(request))
            if len(self._jobs) >= self._limits.max_requests:
                raise ApiError(429, f"{len(self._jobs)} requests are in hand, which is this server's limit")
        except ApiError as error:
            self._metrics.requests.labels(error.status).inc()
            raise
        chunks, loop = asyncio.Queue[Json | None](), asyncio.get_running_loop()

        def send(chunk: Json | None) -> None:
            loop.call_soon_threadsafe(chunks.put_nowait, chunk)

        job = asyncio.create_task(self._answer(asked, Reply(asked, self._answerer.model, send)))
        watch = asyncio.create_task(_cancel_on_leaving(request, job))
        self._jobs.add(job)
        for callback in (self._finish, lambda _: watch.cancel(), lambda _: send(None)):
            job.add_done_callback(callback)
        # The status waits for the first chunk, so that an early failure is a proper HTTP error.
        if (first := await chunks.get()) is not None:
            return StreamingResponse(_events(first, chunks, job), media_type="text/event-stream", headers=_UNBUFFERED)
        return Response(status_code=LEFT) if job.cancelled() else _json(job.result())

    async def _answer(self, asked: ChatRequest, reply: Reply) -> Json:
        try:
            completion = await self._answerer.answer(asked, reply)
        except asyncio.CancelledError:
            if self._stopping:
                raise ApiError(503, "the server is stopping") from None
            raise
        except ApiError:
            raise
        except ServerError as error:
            raise ApiError(429 if error.is_busy else 502, str(error)) from None
        except InputError as error:
            is_ours = isinstance(error, Refusal) and error.status in (401, 403, 404)
            raise ApiError(502 if is_ours else 400, str(error)) from None
        except Exception as error:
            log.exception("a request failed")
            raise ApiError(500, f"mullover failed with {type(error).__name__}; its log has the details") from None
        self._metrics.spent(reply.cost)
        return completion

    def _finish(self, job: asyncio.Task[Json]) -> None:
        self._jobs.discard(job)
        self._metrics.requests.labels(LEFT if job.cancelled() else getattr(job.exception(), "status", 200)).inc()

    def _admit(self, request: Request) -> None:
        if self._key is None:
            # A web page elsewhere can point its own name at loopback, but cannot change the name that it sends.
            if not is_loopback(request.url.hostname or ""):
                raise ApiError(403, "with no key set, this server answers only as localhost or a loopback address")
            return
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(sent.strip().encode(), self._key.encode()):
            raise ApiError(401, "send this server's key as 'Authorization: Bearer KEY'", code="invalid_api_key")


_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


async def _body(request: Request) -> bytes:
    # Another site's page can send JSON as a form or as text without the browser's asking us first.
    if "origin" in request.headers and not request.headers.get("content-type", "").startswith("application/json"):
        raise ApiError(415, "send Content-Type: application/json")
    body, declared = bytearray(), request.headers.get("content-length", "")
    too_large = ApiError(413, f"a request may have at most {MAX_BODY_BYTES:,} bytes")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (ClientDisconnect, TimeoutError):
        raise ApiError(408, f"the request did not arrive whole within {BODY_SECONDS} seconds") from None
    return bytes(body)


async def _cancel_on_leaving(request: Request, job: asyncio.Task[Json]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.cancel()


async def _events(chunk: Json | None, chunks: asyncio.Queue[Json | None], job: asyncio.Task) -> AsyncIterator[str]:
    try:
        while chunk is not None:
            yield f"data: {json.dumps(chunk)}\n\n" if chunk else ": thinking\n\n"
            try:
                chunk = await asyncio.wait_for(chunks.get(), KEEP_ALIVE_SECONDS)
            except TimeoutError:
                chunk = {}
        if not job.cancelled():
            error = job.exception()
            yield f"data: {json.dumps(error.body) if isinstance(error, ApiError) else '[DONE]'}\n\n"
    finally:
        job.cancel()


def _error_response(request: Request, error: Exception) -> Response:
    failure = ApiError(error.status_code, error.detail) if isinstance(error, HTTPException) else error
    assert isinstance(failure, ApiError)
    return _json(failure.body, failure.status, {"Retry-After": "1"} if failure.status == 429 else None)


def _json(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, which can spell any text that a model or a client sends."""
    return Response(json.dumps(body), status, headers, "application/json")
