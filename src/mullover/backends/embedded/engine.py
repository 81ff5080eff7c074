"""One model's jobs, advanced together a forward pass at a time."""

import asyncio
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from random import Random

import numpy as np
import torch
from torch import Tensor

from mullover.backends.embedded.attention import Pools
from mullover.backends.embedded.batch import Run
from mullover.backends.embedded.model import FINAL, Model
from mullover.backends.embedded.sampling import Sampling, draw, sent
from mullover.backends.embedded.tree import ROOT, TokenTree
from mullover.core.errors import InputError

MAX_SLOTS = 1 << 20
SLOTS_PER_ROW = 48
LOGIT_ROWS = {"cpu": 128, "cuda": 256}  # bounds the logits held at once


@dataclass(slots=True)
class Writer:
    sampling: Sampling
    random: Random
    is_last: Callable[[int], bool]  # sees each new token once


@dataclass(slots=True, eq=False)
class Job:
    tokens: list[int]
    done: asyncio.Future
    node: int = ROOT  # the end of the cached part: len(path) <= len(tokens)
    path: array = field(default_factory=lambda: array("q"))
    writer: Writer | None = None
    collect: Callable[[array], Tensor] | None = None  # a reader's result, from its path


class Engine:
    """Not thread-safe: jobs are submitted and stepped on one event loop."""

    def __init__(self, model: Model, wake: Callable[[], None], cache_bytes: int) -> None:
        self.model = model
        self.batch_tokens = 512 if model.device.type == "cpu" else 4096
        self.tokens_computed = 0
        self._wake = wake
        self._cache_bytes = cache_bytes
        self._layers: set[int] = set()
        self._waiting: deque[Job] = deque()
        self._running: list[Job] = []  # oldest first; each holds its node
        self._places: float  # how many jobs may run at once
        self.clear()

    def keep_states(self, layers: Collection[int]) -> None:
        """Also cache the hidden states after `layers`, so that reading them needs no second pass."""
        if not self._layers.issuperset(layers):
            self._layers.update(layers)
            self.clear()

    @property
    def rows_in_flight(self) -> int:
        """Enough samples to fill batches, and few enough that a search's parents stay cached between its rounds."""
        return min(2 * self.batch_tokens, self.tree.capacity // SLOTS_PER_ROW)

    @property
    def longest_path(self) -> int:
        return min(self.model.context, self.tree.capacity)

    async def write(self, tokens: Sequence[int], writer: Writer) -> None:
        await self._submit(self._job(tokens, writer=writer))

    async def read(self, tokens: Sequence[int], positions: Sequence[int], layers: Sequence[int] = (FINAL,)) -> Tensor:
        """Hidden states [positions, layers, width]."""

        def collect(path: array) -> Tensor:
            slots = sent([path[position] for position in positions], self.model.device)
            return torch.stack([self._pools[layer].index_select(0, slots) for layer in layers], 1)

        job = self._job(tokens, collect=collect)
        self._follow(job)
        return collect(job.path) if len(job.path) == len(tokens) else await self._submit(job)

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    @property
    def writing(self) -> bool:
        return any(job.writer for jobs in (self._running, self._waiting) for job in jobs)

    @property
    def backlog(self) -> int:
        return sum(len(job.tokens) - len(job.path) for jobs in (self._running, self._waiting) for job in jobs)

    @torch.inference_mode()
    def step(self) -> None:
        try:
            runs = self._schedule()
            self._run(runs)
            self._postprocess()
        except Exception as error:  # half-written slots cannot be trusted, and no caller may be left waiting
            _fail((*self._running, *self._waiting), error)
            self._running, self._waiting = [], deque()
            self.clear()

    def _schedule(self) -> list[Run]:
        """Give slots to the next tokens of each job, oldest first. Jobs with equal text land on the same nodes."""
        self._retire()
        runs: list[Run] = []
        room, index = self.batch_tokens, 0
        while room and (index < len(self._running) or self._admit()):
            job = self._running[index]
            held = job.node
            self._follow(job)
            self.tree.hold(job.node, instead_of=held)
            start = len(job.path)
            for token in job.tokens[start : start + room]:
                if not self._extend(job, token):
                    break
            if new := job.tokens[start : len(job.path)]:
                runs.append(Run(np.array(job.path), new))
                room -= len(new)
            if room and len(job.path) < len(job.tokens):  # memory is full: the next pass takes it from there
                break
            index += 1
        return runs

    def _run(self, runs: list[Run]) -> None:
        if runs:
            self.model.forward(runs, self._passes)
            self.tokens_computed += sum(len(run.tokens) for run in runs)

    def _postprocess(self) -> None:
        writers: defaultdict[Sampling, defaultdict[int, list[Job]]] = defaultdict(lambda: defaultdict(list))
        for job in self._running:
            if len(job.path) < len(job.tokens):
                continue
            if job.writer:
                writers[job.writer.sampling][job.node].append(job)
            elif job.collect:
                job.done.set_result(job.collect(job.path))
        for sampling, by_slot in writers.items():
            slots, at_once = list(by_slot), LOGIT_ROWS[self.model.device.type]
            for start in range(0, len(slots), at_once):
                rows = {slot: by_slot[slot] for slot in slots[start : start + at_once]}
                try:
                    self._sample(sampling, rows)
                except Exception as error:  # the cache is sound, so callers with other settings go on
                    _fail(chain.from_iterable(rows.values()), error)
        self._retire()

    def _sample(self, sampling: Sampling, by_slot: dict[int, list[Job]]) -> None:
        logits = self.model.logits(self._pools[FINAL][sent(list(by_slot), self.model.device)])
        draws = [(row, job, job.writer) for row, jobs in enumerate(by_slot.values()) for job in jobs if job.writer]
        tokens = draw(logits, sampling, [row for row, _, _ in draws], [writer.random.random() for *_, writer in draws])
        for (_, job, writer), token in zip(draws, tokens, strict=True):
            job.tokens.append(token)
            if writer.is_last(token):
                job.done.set_result(None)

    def _follow(self, job: Job) -> None:
        """Move over the tokens that are cached, or that another job brings to this pass."""
        if cached := self.tree.follow(job.node, job.tokens[len(job.path) :]):
            job.path.extend(cached)
            job.node = cached[-1]

    def _extend(self, job: Job, token: int) -> bool:
        while (child := self.tree.grow(job.node, token)) is None:
            if len(self._running) == 1:
                raise InputError(f"{len(job.tokens)} tokens do not fit in the KV cache; raise --cache-gb")
            self._places = len(self._running) - 1
            if self._running[-1] is job:
                return False
            self._preempt()
        job.node = child
        job.path.append(child)
        return True

    def _admit(self) -> bool:
        while self._waiting and len(self._running) < self._places:
            job = self._waiting.popleft()
            if not job.done.done():
                job.node, job.path = ROOT, array("q")  # what it had followed may be gone
                self._running.append(job)
                return True
        return False

    def _preempt(self) -> None:
        """The youngest job gives up its slots. It keeps its tokens and recomputes what is evicted meanwhile."""
        job = self._running.pop()
        self.tree.release(job.node)
        self._waiting.appendleft(job)

    def _retire(self) -> None:
        running = []
        for job in self._running:
            if job.done.done():
                self.tree.release(job.node)
                self._places = min(self._places + 0.25, self.batch_tokens)  # win back slowly what pressure took
            else:
                running.append(job)
        self._running = running

    def _job(self, tokens: Sequence[int], writer: Writer | None = None, collect: Callable | None = None) -> Job:
        if len(tokens) > self.longest_path:
            limit = "model's context" if self.longest_path == self.model.context else "KV cache (--cache-gb)"
            raise InputError(f"{len(tokens)} tokens do not fit in the {limit} of {self.longest_path}")
        done = asyncio.get_running_loop().create_future()
        return Job(list(tokens), done, writer=writer, collect=collect)

    def _submit(self, job: Job) -> asyncio.Future:
        self._waiting.append(job)
        self._wake()
        return job.done

    def clear(self, cache_bytes: int | None = None) -> None:
        """Empty the cache and free its memory, with a new cap if one is given. Jobs in hand recompute."""
        self._cache_bytes = cache_bytes or self._cache_bytes
        while self._running:
            self._preempt()
        states = len(self._layers) * self.model.config.hidden_size * self.model.dtype.itemsize
        capacity = min(self._cache_bytes // (self.model.bytes_per_slot + states), MAX_SLOTS)
        self.tree, self._pools = TokenTree(capacity), Pools(capacity)
        self._passes = self.model.passes_into(self._pools, self._layers)
        self._places = self.batch_tokens


def _fail(jobs: Iterable[Job], error: Exception) -> None:
    for job in jobs:
        if not job.done.done():
            job.done.set_exception(error)
