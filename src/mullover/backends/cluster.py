"""Models on Ray workers. Strategies, the ledger and the store stay in this process, so a run is one run.

A question's draws and scores all go to one worker, whose cache holds its tree.
"""

import asyncio
import logging
import os
import secrets
import signal
import threading
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from operator import methodcaller
from typing import Any, NamedTuple
from unittest.mock import patch

from mullover.answers.tasks import Task
from mullover.backends import load_backend
from mullover.core.errors import InputError, ServerError, install
from mullover.core.naming import portable
from mullover.settings import Settings

RESTARTS = 8  # of one worker
QUESTIONS_PLACED = 1 << 14


class Blueprint(NamedTuple):
    """How a worker makes its own copy of a port. It goes with each call, so a restarted worker needs no set-up."""

    identity: str
    build: Callable[[Any], Any]  # from the parent's copy, or with none from the worker's backend
    parent: "Blueprint | None"


class Worker:
    def __init__(self, settings: Settings, task: Task) -> None:
        self._backend = lru_cache(lambda: load_backend(settings, task))  # on the thread that will run it
        self._ports: dict[str, Any] = {}

    async def call(self, blueprint: Blueprint, method: str, *arguments: Any) -> Any:
        return await getattr(self._port(blueprint), method)(*arguments)

    def _port(self, blueprint: Blueprint) -> Any:
        if blueprint.identity not in self._ports:
            port = blueprint.build(self._port(blueprint.parent) if blueprint.parent else self._backend())
            if port.identity != blueprint.identity:
                raise InputError("a worker has other weights, or another precision, than this machine; set --precision")
            if isinstance(blueprint.build, methodcaller):  # only other sampling, which costs nothing to make again
                return port
            self._ports[blueprint.identity] = port
        return self._ports[blueprint.identity]


class Cluster:
    """`size` workers on the Ray cluster at `address`, or on one that is started here. Each takes a GPU if any has."""

    def __init__(self, size: int, address: str | None, settings: Settings, task: Task) -> None:
        self._ray, self._ours = ray, _ = _join(address, size)
        resources = ray.cluster_resources()
        kind = "GPU" if resources.get("GPU") and settings.device != "cpu" else "CPU"
        if size > (present := int(resources.get(kind, 0))):
            self._leave()
            raise InputError(f"--workers {size} needs as many {kind}s, and the Ray cluster has {present}")
        smallest = min(node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"])
        needs = {"num_gpus": 1} if kind == "GPU" else {"num_cpus": _cores(present, int(smallest), size)}
        actor = ray.remote(max_restarts=RESTARTS, max_task_retries=RESTARTS, max_concurrency=1 << 16, **needs)(Worker)
        there = settings.model_copy(update={"model": portable(settings.model), "device": settings.device.split(":")[0]})
        self.workers = [actor.remote(there, task) for _ in range(size)]
        self.calls = Counter[int]()  # in hand, by worker
        self._place = lru_cache(QUESTIONS_PLACED)(lambda question: min(range(size), key=self.calls.__getitem__))

    def spread(self, port: Any, build: Callable[[Any], Any], parent: Any = None) -> "Spread":
        return Spread(port, self, Blueprint(port.identity, build, parent and parent.blueprint))

    async def call(self, blueprint: Blueprint, method: str, question: str, *arguments: Any) -> Any:
        place, errors = self._place(question), self._ray.exceptions
        pending = self.workers[place].call.remote(blueprint, method, question, *arguments)
        self.calls[place] += 1
        try:
            return await pending
        except asyncio.CancelledError:
            self._ray.cancel(pending)
            raise
        except errors.RayTaskError as error:
            raise error.cause from None
        except errors.RayError as error:
            raise ServerError(f"a Ray worker keeps failing ({type(error).__name__}); see Ray's logs") from error
        finally:
            self.calls[place] -= 1

    def close(self) -> None:
        if self._ray.is_initialized():
            for worker in self.workers:
                self._ray.kill(worker)
        self._leave()

    def _leave(self) -> None:
        if self._ours:
            self._ray.shutdown()


class Spread:
    """A port that does its work on the workers, and all else, such as charging, here."""

    def __init__(self, port: Any, cluster: Cluster, blueprint: Blueprint) -> None:
        self._port, self._cluster, self.blueprint = port, cluster, blueprint

    def __getattr__(self, name: str) -> Any:
        if name in ("propose", "score", "compute"):
            return lambda *arguments: self._cluster.call(self.blueprint, name, *arguments)
        return getattr(self._port, name)

    def at(self, **sampling: Any) -> "Spread":
        return self._cluster.spread(self._port.at(**sampling), methodcaller("at", **sampling), self)


def _cores(total: int, smallest_node: int, workers: int) -> int:
    """An even share, such that the workers fit on the nodes."""
    return max(
        cores
        for cores in range(1, smallest_node + 1)
        if smallest_node // cores * (total // smallest_node) >= workers or cores == 1
    )


def _join(address: str | None, workers: int) -> tuple[Any, bool]:
    """Ray, and whether it was started or joined here. One that is started listens on loopback and calls nobody."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, it means loopback; read on import
    try:
        import ray
    except ImportError:
        raise InputError(f"--workers needs Ray: {install('ray')}") from None
    if ray.is_initialized():
        return ray, False
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address is not None:
        try:
            ray.init(address, **quiet)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
        return ray, True
    os.environ.setdefault("RAY_AUTH_MODE", "token")  # or any user of this machine could run code in it
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # With the dashboard and usage statistics off, Ray still starts a process that probes cloud metadata addresses.
    no_probe = patch("ray._private.node.Node.start_api_server")
    on_termination = signal.getsignal(signal.SIGTERM)
    with no_probe, patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):  # in case Ray was imported before
        cores = max(workers, os.cpu_count() or 1)
        ray.init("local", num_cpus=cores, include_dashboard=False, object_store_memory=1 << 28, **quiet)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler dumps a stack
    return ray, True
