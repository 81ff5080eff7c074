"""Requests to servers that share the load: bounded, timed, and tried again until one answers properly."""

import asyncio
import random
import textwrap
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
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


class Garbled(ServerError):
    """llama.cpp's answer to a sample that is not valid text. The same seed would give it again."""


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
        self.may_use_proxy = self.url.scheme == "https"  # in plain HTTP, a proxy would see the key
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
                how: dict[str, Any] = {"timeout": CONNECT_SECONDS, "trust_env": self.may_use_proxy}
                response = httpx2.get(self.address(path), headers=self.headers, **how)
                self.check(response)
                return response.json()
            except (httpx2.RequestError, _Setback) as error:
                problem = self.describe(error)
            except ImportError as error:  # a SOCKS proxy needs another package
                raise InputError(f"cannot reach {self.url}: {error}") from None
            except (Refusal, ValueError) as error:
                if needed and isinstance(error, Refusal) and error.status not in (403, 404, 405):
                    raise
                return None
        if needed:
            raise InputError(f"cannot reach {self.url}: {problem}")
        return None

    def check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        status, said = response.status_code, response.text
        with suppress(*MALFORMED):
            said = response.json()
            said = said.get("error") or said.get("detail") or said["message"]
            said = said["message"]
        message = f"HTTP {status} {self.describe(said)}".rstrip()
        if status == 500 and "Failed to parse input" in message:
            raise Garbled(f"{self.url} failed: {message}")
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
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()
        self.capacity, self.answered = sum(limits), 0
        self._http = {
            server: httpx2.AsyncClient(
                headers=server.headers,
                timeout=httpx2.Timeout(timeout, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=limit, keepalive_expiry=2),
                trust_env=server.may_use_proxy,
            )
            for server, limit in self._limits.items()
        }

    async def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T], tries: int = ATTEMPTS) -> T:
        """`read` turns the reply's JSON into a result. If it cannot, the reply counts as a failure."""

        async def attempt(server: Server) -> T:
            async with asyncio.timeout(self._timeout):
                response = await self._http[server].post(server.address(path), json=body)
                server.check(response)
            return read(response.json())

        return await self._persist(attempt, tries)

    async def stream(self, path: str, body: dict[str, Any], on_event: Callable[[str], None], tries: int) -> None:
        """Hand on the data of each server-sent event. Once one is handed on, there is no starting again."""

        async def attempt(server: Server) -> None:
            request, begun = self._http[server].stream("POST", server.address(path), json=body), False
            try:
                async with request as response:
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

        await self._persist(attempt, tries)

    async def aclose(self) -> None:
        for http in self._http.values():
            await http.aclose()

    async def _persist(self, attempt: Callable[[Server], Awaitable[T]], left: int) -> T:
        failed = Counter[Server]()
        while True:
            answered = self.answered
            if everywhere := min(failed[server] for server in self._limits):
                await asyncio.sleep(_wait(everywhere) * random.uniform(0.5, 1))
            server = await self._take_place(failed)
            try:
                result = await attempt(server)
            except InputError:
                raise
            except (_Setback, httpx2.RequestError, TimeoutError, *MALFORMED) as error:
                self._rest(server, error)
                failed[server] += 1
                is_busy = getattr(error, "status", 0) == 429
                is_queueing = is_busy and self.answered > answered  # its turn will come
                if not (left := left - (not is_queueing)):
                    kind = "an unreadable reply, " * isinstance(error, MALFORMED)
                    failure = ServerError(f"{server.url} keeps failing: {kind}{server.describe(error)}")
                    failure.is_busy = is_busy
                    raise failure from None
            else:
                server.failures, server.shunned_until = 0, 0
                self.answered += 1
                return result
            finally:
                server.load -= 1
                self._freed.set()

    def _rest(self, server: Server, error: Exception) -> None:
        now, stalled = time.monotonic(), isinstance(error, TimeoutError | httpx2.TimeoutException)
        server.failures += 1
        server.shunned_until = now + max(_wait(server.failures), self._timeout * stalled)
        server.closed_until = max(server.closed_until, now + getattr(error, "retry_after", 0))

    async def _take_place(self, failed: Counter[Server]) -> Server:
        """In turn, on whichever of the least troubled servers first has one."""
        async with self._queue:
            while True:
                now = time.monotonic()
                opening = min(server.closed_until for server in self._limits) - now
                if opening > LONGEST_RETRY_AFTER:
                    raise ServerError(f"the server asks for a pause of {opening / 60:,.0f} minutes; try again then")
                trouble = {s: (failed[s], s.shunned_until > now) for s in self._limits if s.closed_until <= now}
                best = [server for server in trouble if trouble[server] == min(trouble.values())]
                if free := [server for server in best if server.load < self._limits[server]]:
                    server = min(free, key=lambda server: server.load / self._limits[server])
                    server.load += 1
                    return server
                self._freed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(opening if opening > 0 else 1):
                        await self._freed.wait()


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
