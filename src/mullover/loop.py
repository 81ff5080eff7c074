import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """An event loop on a thread of its own.

    Callers from any thread, loop or notebook meet here and share batches, and a forward pass blocks none of them.
    """

    def __init__(self) -> None:
        started = threading.Event()

        async def serve() -> None:
            self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
            started.set()
            await self._closing.wait()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            for close in self._closers:
                await close()

        self._thread = threading.Thread(target=asyncio.run, args=(serve(),), name="mullover", daemon=True)
        self._thread.start()
        started.wait()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("a strategy or callback cannot wait on its own solver; await asolve instead")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C the work must stop too

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def close(self, closers: Sequence[Callable[[], Awaitable[None]]] = ()) -> None:
        """Cancel what is running, run the `closers`, and wait for the forward pass in hand."""
        self._closers = closers
        self._loop.call_soon_threadsafe(self._closing.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()
