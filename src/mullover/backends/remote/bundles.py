"""Whole samples that are wanted at the same moment, sent as one request where the server takes `n`."""

import asyncio
import json
from itertools import accumulate, pairwise

from mullover.backends.remote.client import Refusal
from mullover.backends.remote.dialects import Ask, Dialect, Reply
from mullover.core.concurrency import together
from mullover.core.cost import Usage

Waiting = list[tuple[Ask, asyncio.Future[Reply]]]


class Bundler:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._open: dict[str, Waiting] = {}

    async def sample(self, ask: Ask) -> Reply:
        if self._dialect.largest_n == 1:
            return await self._dialect.whole(ask)
        loop, key = asyncio.get_running_loop(), json.dumps(ask._replace(seed=0))
        if key not in self._open:
            loop.call_soon(lambda: self._dispatch(self._open.pop(key)))
        self._open.setdefault(key, []).append((ask, reply := loop.create_future()))
        return await reply

    def _dispatch(self, waiting: Waiting) -> None:
        replies = [reply for _, reply in waiting]

        async def draw() -> list[Reply]:
            drawn = await self._draw(waiting[0][0], len(waiting), self._dialect.largest_n)
            # Those with no counts are asked for again. Apart from the rest, they would be given other seeds.
            return drawn if all(reply.usage for reply in drawn) else [reply._replace(usage=None) for reply in drawn]

        def deliver(request: asyncio.Task[list[Reply]]) -> None:
            for index, reply in enumerate(replies):
                if request.cancelled() or reply.done():
                    reply.cancel()
                elif error := request.exception():
                    reply.set_exception(error)
                else:
                    reply.set_result(request.result()[index])

        request = asyncio.create_task(draw())
        request.add_done_callback(deliver)
        # It is dropped when no one waits for it any longer.
        asyncio.gather(*replies, return_exceptions=True).add_done_callback(lambda _: request.cancel())

    async def _draw(self, ask: Ask, count: int, most: int) -> list[Reply]:
        """Sample i of a request takes seed + i on some servers, so the next request starts past them."""
        if count > most:
            parts = [(ask._replace(seed=ask.seed + start), min(most, count - start)) for start in range(0, count, most)]
            return [reply for part in await together(self._draw(*part, most) for part in parts) for reply in part]
        try:
            pieces, usage = await self._dialect.whole(ask, count)
        except Refusal:
            if count == 1:
                raise
            replies = await self._draw(ask, count, 1)  # a proxy may pass for OpenAI, and not take `n`
            self._dialect.largest_n = 1
            return replies
        pieces = pieces[:count]
        shares = apportion(usage.written if usage else 0, [len(piece.text) for piece in pieces])
        replies = [
            Reply([piece], usage and Usage.of(0 if index else usage.read, share))
            for index, (piece, share) in enumerate(zip(pieces, shares, strict=True))
        ]
        if missing := count - len(pieces):
            replies += await self._draw(ask._replace(seed=ask.seed + len(pieces)), missing, len(pieces))
        return replies


def apportion(total: int, sizes: list[int]) -> list[int]:
    """Whole numbers that sum to `total`, in proportion to `sizes`."""
    edges = list(accumulate(sizes if any(sizes) else [1] * len(sizes), initial=0))
    return [total * end // edges[-1] - total * start // edges[-1] for start, end in pairwise(edges)]
