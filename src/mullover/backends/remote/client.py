"""Requests to servers that share the load: bounded, timed, and tried again until one answers properly."""

import asyncio
import random
import textwrap
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx2

from mullover.backends.remote.keys import KEYS, key_for, origin, parse_url
from mullover.core.errors import InputError, ServerError

T = TypeVar("T")
ATTEMPTS = 9
FIRST_WAIT, LONGEST_WAIT, LONGEST_RETRY_AFTER = 0.25, 30.0, 600.0  # seconds
CONNECT_SECONDS = 30
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)  # what reading a bad reply raises


class Refusal(InputError):
    """The server understood the request and will never accept it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Setback(Exception):
    def __init__(self, message: str, status: int, retry_after: float) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Server:
    """One URL. Redirects are not followed, so its key goes nowhere else."""

    def __init__(self, address: str) -> None:
        self.url = parse_url(address)
        self._key = key_for(self.url)
        self.headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self.load, self.failures = 0, 0
        self.shunned_until = self.closed_until = 0.0  # after a failure; at its own request

    def address(self, path: str) -> str:
        """A path that starts with a slash lies beside /v1, and any other under it."""
        return str(self.url).removesuffix("/v1") + path if path.startswith("/") else f"{self.url}/{path}"

    def look_up(self, path: str, *, needed: bool = False) -> Any:
        """What it says of itself, or None if it has no such page. This blocks, and gives up soon."""
        for attempt in range(4):
            time.sleep(FIRST_WAIT * (2**attempt - 1))
            try:
                response = httpx2.get(self.address(path), headers=self.headers, timeout=CONNECT_SECONDS)
                self.check(response)
                return response.json()
            except (httpx2.RequestError, _Setback) as error:
                problem = self.describe(error)
            except (Refusal, ValueError) as error:
                if needed and isinstance(error, Refusal) and error.status not in (403, 404, 405):
                    raise
                return None
        raise InputError(f"cannot reach {self.url}: {problem}")

    def check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        status, said = response.status_code, response.text
        with suppress(*MALFORMED):
            said = response.json()
            said = said.get("error") or said.get("detail") or said["message"]
            said = said["message"]
        message = f"HTTP {status} {self.describe(said)}".rstrip()
        if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
            raise _Setback(message, status, _retry_after(response))
        hint = f"; set {KEYS}={origin(self.url)}=KEY" if status in (401, 403) and not self._key else ""
        raise Refusal(f"{self.url} refused the request: {message}{hint}", status)

    def describe(self, problem: object) -> str:
        """Some servers quote the key that they were sent."""
        text = "it did not answer within --timeout" if isinstance(problem, TimeoutError) else str(problem)
        text = text.replace(self._key, "[key]") if self._key else text
        return textwrap.shorten(text[:4000] or type(problem).__name__, 300, placeholder=" ...")


class Client:
    def __init__(self, servers: Sequence[Server], limits: Sequence[int], timeout: float) -> None:
        self._limits, self._timeout = dict(zip(servers, limits, strict=True)), timeout
        self._places = {server: asyncio.Semaphore(limit) for server, limit in self._limits.items()}
        self.capacity, self.answered = sum(limits), 0
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(timeout, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=self.capacity, keepalive_expiry=2),
        )

    async def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """`read` turns the reply's JSON into a result. If it cannot, the reply counts as a failure."""

        async def attempt(server: Server) -> T:
            async with self._place(server), asyncio.timeout(self._timeout):
                response = await self._http.post(server.address(path), json=body, headers=server.headers)
                server.check(response)
            return read(response.json())

        return await self._persist(attempt)

    async def stream(self, path: str, body: dict[str, Any], on_event: Callable[[str], None]) -> None:
        """Hand on the data of each server-sent event. Once one is handed on, there is no starting again."""

        async def attempt(server: Server) -> None:
            request, begun = self._http.stream("POST", server.address(path), json=body, headers=server.headers), False
            try:
                async with self._place(server), request as response:
                    if not response.is_success:
                        await response.aread()
                    server.check(response)
                    async for event in httpx2.EventSource(response):
                        if event.data == "[DONE]":
                            return
                        on_event(event.data)
                        begun = True
            except (httpx2.RequestError, *MALFORMED) as error:
                if begun:
                    raise ServerError(f"{server.url} broke off its reply: {server.describe(error)}") from None
                raise

        await self._persist(attempt)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _persist(self, attempt: Callable[[Server], Awaitable[T]]) -> T:
        failed, left = Counter[Server](), ATTEMPTS
        while True:
            answered, now = self.answered, time.monotonic()
            server = min(self._limits, key=lambda s: (failed[s], s.shunned_until > now, s.load / self._limits[s]))
            try:
                if failed[server]:
                    await asyncio.sleep(_wait(failed[server]) * random.uniform(0.5, 1))
                result = await attempt(server)
            except InputError:
                raise
            except (_Setback, httpx2.RequestError, TimeoutError, *MALFORMED) as error:
                status, rest = (error.status, error.retry_after) if isinstance(error, _Setback) else (0, 0.0)
                left -= not (status == 429 and self.answered > answered)  # under a rate limit, its turn will come
                if not left or rest > LONGEST_RETRY_AFTER:
                    kind = "an unreadable reply, " * isinstance(error, MALFORMED)
                    raise ServerError(f"{server.url} keeps failing: {kind}{server.describe(error)}") from None
                failed[server] += 1
                server.failures += 1
                server.closed_until = max(server.closed_until, time.monotonic() + rest)
                server.shunned_until = max(server.closed_until, time.monotonic() + _wait(server.failures))
            else:
                server.failures, server.shunned_until = 0, server.closed_until
                self.answered += 1
                return result

    @asynccontextmanager
    async def _place(self, server: Server) -> AsyncIterator[None]:
        server.load += 1
        try:
            async with self._places[server]:
                while (rest := server.closed_until - time.monotonic()) > 0:
                    await asyncio.sleep(rest)
                yield
        finally:
            server.load -= 1


def _wait(failures: int) -> float:
    return min(FIRST_WAIT * 2 ** min(failures - 1, 16), LONGEST_WAIT)


def _retry_after(response: httpx2.Response) -> float:
    """The header gives seconds or a date."""
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
