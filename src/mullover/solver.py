"""The front door: wires a model, a verifier and a store, and runs strategies on them."""

import asyncio
import copy
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from mullover.answers.tasks import Task, load_task
from mullover.backends import load_backend
from mullover.backends.base import Ability, Backend
from mullover.core.concurrency import for_each
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.naming import recognise
from mullover.core.ports import Proposer, Reviser
from mullover.core.question import Question, check_question
from mullover.core.solution import Solution
from mullover.equipment import VERIFIER, VerifierSource, Wiring, is_trained, name_of
from mullover.loop import BackgroundLoop
from mullover.result import Result
from mullover.settings import DEFAULT_BUDGET, Settings, check_budget
from mullover.storage.store import Store, stored_proposer
from mullover.strategies import Auto, Context, Greedy, Majority, Strategy, needs, parse_strategy, strategy_name
from mullover.strategies.context import NO_REVISER, NO_VERIFIER, ROOT, Fallback, attempt, block_size
from mullover.strategies.rescue import Rescue

if TYPE_CHECKING:
    from mullover.backends.cluster import Cluster

T = TypeVar("T")
Urls = str | Sequence[str] | None
Closers = list[Callable[[], Awaitable[None]]]
Watch = Callable[[Solution], None]


class Solver:
    """A loaded model. Calls from any thread or event loop share its batches and its cache.

    `settings` are the fields of `mullover.settings.Settings`: device, precision, cache_gb, temperature, top_p,
    max_tokens and seed, and for a server base_url, concurrency, timeout and parameters.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        verifier: VerifierSource | None = None,
        policy: str | Path | None = None,
        reviser: str | Path | None = None,
        fallback: str | Path | None = None,
        verifier_url: Urls = None,
        fallback_url: Urls = None,
        fallback_parameters: float | None = None,
        task: str | Path | Task = "math",
        store: str | Path | None = None,
        workers: int | None = None,
        ray_address: str | None = None,
        **settings: Any,
    ) -> None:
        if model == "":
            raise InputError("the model's name is empty")
        if verifier_url and verifier is None and policy is None:
            raise InputError("--verifier-url needs --verifier, to name the PRM that is served there")
        if verifier_url and is_trained(Path(policy, VERIFIER) if policy else verifier):
            raise InputError("--verifier-url is for a public PRM; a verifier that mullover trained runs here")
        asked, task = Settings.of({"model": str(model or ""), **settings}), load_task(task)
        self._loop, self._resources = BackgroundLoop(), ExitStack()
        closers: Closers = []
        self.close = weakref.finalize(self, _shut_down, self._loop, closers, self._resources)
        # On the thread that will run the models: OpenMP gives each thread that uses it a team, and two teams are slow.
        self.backend = backend = self._loop.run(_opened(asked, task, closers))
        self.settings, self.task = backend.settings, backend.task
        self.free_rows, self.counts_flops = backend.free_rows, backend.parameters is not None
        self.store = None if store is None else self._resources.enter_context(closing(Store(store)))
        self.wiring = Wiring(backend, self.store, self._start_workers(workers, ray_address, task), closers)
        self.proposer, self._verifier_url = self.wiring.proposer(), verifier_url
        self.reviser: Reviser | None = None
        self.fallback: Fallback | None = None
        self.use(verifier, policy, reviser)
        if fallback or fallback_url:
            larger = asked.for_another(str(fallback or ""), fallback_url, fallback_parameters)
            second = self._loop.run(_opened(larger, task, closers, beside=backend))
            self.fallback = Fallback(stored_proposer(second, self.store), second.task)
            self.counts_flops &= second.parameters is not None

    def _start_workers(self, workers: int | None, address: str | None, task: Task) -> "Cluster | None":
        if workers is None and address is None:
            return None
        if self.settings.base_url:
            raise InputError("--workers each load the model; to spread requests over servers, repeat --base-url")
        if workers is None:
            raise InputError("--ray-address needs --workers")
        check_budget(workers, "--workers")
        from mullover.backends.cluster import Cluster

        return self._resources.enter_context(closing(Cluster(workers, address, self.settings, task)))

    def use(
        self,
        verifier: VerifierSource | None = None,
        policy: str | Path | None = None,
        reviser: str | Path | None = None,
    ) -> None:
        """Change the verifier, or take a fitted policy with all that it was fitted on. A loaded reviser stays."""
        source, fitted, reviser = self.wiring.resolve(verifier, policy, reviser)
        load = partial(self.wiring.verifier, url=self._verifier_url)
        self.verifier = None if source is None else self.between_passes(partial(load, source))
        self.policy, self.verifier_name = fitted, None if source is None else name_of(source)
        if reviser is not None:
            self.use_reviser(reviser)

    def use_reviser(self, folder: str | Path) -> None:
        """Change the reviser alone."""
        self.reviser = self.between_passes(lambda: self.wiring.reviser(Path(folder)))

    def solve(
        self, question: str | Question, *, budget: int = DEFAULT_BUDGET, strategy: str | Strategy = "auto"
    ) -> Result:
        return self.solve_all([question], budget=budget, strategy=strategy)[0]

    async def asolve(
        self,
        question: str | Question,
        *,
        budget: int = DEFAULT_BUDGET,
        strategy: str | Strategy = "auto",
        watch: Watch = lambda solution: None,
    ) -> Result:
        """`watch` is shown each solution as it is drawn or scored. It runs on the models' thread, so must be quick."""
        (text,), chosen = await asyncio.to_thread(self.checked, [question]), self.strategy(strategy, budget)
        return (await self.arun(self._attempt([text], chosen, budget, [Ledger()], watch)))[0]

    def solve_all(
        self, questions: Iterable[str | Question], *, budget: int = DEFAULT_BUDGET, strategy: str | Strategy = "auto"
    ) -> list[Result]:
        """Results in the order of the questions. The first pays for the few-shot prefix that all share."""
        if isinstance(questions, str):
            raise InputError("solve_all takes a list of questions; use solve for one")
        texts, chosen = self.checked(questions), self.strategy(strategy, budget)
        results: dict[int, Result] = {}
        self.attempt_all(texts, chosen, budget, results.__setitem__)
        return [results[index] for index in range(len(texts))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What runs and trainers build on.

    def at(self, **changes: Any) -> "Solver":
        """The same models with another temperature, top_p, max_tokens or seed, and no policy if it no longer fits."""
        other = copy.copy(self)
        other.backend, other.proposer = self.backend.at(**changes), self.proposer.at(**changes)
        other.settings = other.backend.settings
        other.policy = self.policy if other.settings.sampling == self.settings.sampling else None
        other.reviser = self.reviser and self.reviser._replace(proposer=self.reviser.proposer.at(**changes))
        other.fallback = self.fallback and self.fallback._replace(proposer=self.fallback.proposer.at(**changes))
        return other

    def with_model(self, model: str | Path, base_url: Urls = None, parameters: float | None = None) -> "Solver":
        """A new solver with the same task, settings and store."""
        settings = self.settings.for_another(str(model), base_url, parameters).model_dump()
        return Solver(task=self.task, store=self.store.path if self.store else None, **settings)

    def describe(self) -> dict[str, Any]:
        """All that decides this solver's samples and their answers."""
        backend, task = self.backend, self.task
        return {
            "model weights": backend.fingerprint,
            "precision": backend.precision.removeprefix("torch."),
            **self.settings.model_dump(include={"temperature", "top_p", "max_tokens", "seed"}),
            "task prompt": digest(backend.template, task.step_separator),
            "task answers": [getattr(rule, "__qualname__", type(rule).__name__) for rule in (task.extract, task.same)],
        }

    def checked(self, questions: Iterable[str | Question]) -> list[str]:
        """The questions' texts, once all are known to fit, so that no compute is spent before a refusal."""
        texts: list[str] = []
        for question in questions:
            text = check_question(question.text if isinstance(question, Question) else question)
            try:
                self.proposer.check(text)
                if self.fallback:
                    self.fallback.proposer.check(text)
            except InputError as error:
                name = question.id if isinstance(question, Question) else len(texts) + 1
                raise type(error)(f"question {name}: {error}") from None
            texts.append(text)
        return texts

    def strategy(self, strategy: str | Strategy, budget: int) -> Strategy:
        check_budget(budget)
        chosen = asked = parse_strategy(strategy)
        if isinstance(asked, Auto) and self.policy:
            from mullover.allocation.adaptive import Adaptive

            chosen = Adaptive(self.policy, asked)
        if needs(chosen, "verifier") and self.verifier is None:
            raise InputError(NO_VERIFIER)
        if needs(chosen, "reviser") and self.reviser is None:
            raise InputError(NO_REVISER)
        for ability in get_args(Ability):
            if needs(chosen, ability) and (reason := self.backend.lacks(ability)):
                raise InputError(f"{strategy_name(chosen)} cannot run here: {reason}")
        return Rescue(chosen, asked.hopeless) if isinstance(asked, Auto) and self.fallback else chosen

    def identify(self, strategy: Strategy | None) -> dict[str, Any]:
        """What decides a strategy's results besides the samples: its settings and the models that it may use."""
        verifier = None if isinstance(strategy, Greedy | Majority) else self.verifier
        reviser = self.reviser if getattr(strategy, "needs_reviser", strategy is not None) else None
        return {
            **({"reviser": [port and port.identity for port in reviser]} if reviser else {}),
            **({"fallback": self.fallback.proposer.identity} if self.fallback and needs(strategy, "fallback") else {}),
            "strategy": strategy and (getattr(strategy, "identity", None) or recognise(strategy)),
            "verifier": verifier and (verifier.identity or recognise(getattr(verifier, "function", verifier))),
        }

    def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]], *, rows: int) -> None:
        """Run `work` on every item, enough at a time to keep batches full if each takes up to `rows` rows."""
        engines = len(self.wiring.cluster.workers) if self.wiring.cluster else 1
        at_once = engines * max(2, self.backend.rows_in_flight // max(rows, 4))
        self._open_loop().run(for_each(items, work, at_once=at_once))

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on the models' thread, from any other event loop."""
        return await self._open_loop().arun(work)

    def between_passes(self, work: Callable[[], T]) -> T:
        """Run `work` on the models' thread, where it may change them."""

        async def call() -> T:
            return work()

        return self._open_loop().run(call())

    def context(
        self, question: str, ledger: Ledger, purpose: str = "solve", proposer: Proposer | None = None, **how: Any
    ) -> Context:
        how |= {"seed": self.settings.seed, "purpose": purpose, "free_rows": self.free_rows}
        how |= {"reviser": self.reviser, "fallback": self.fallback}
        return Context(question, self.task, proposer or self.proposer, self.verifier, ledger, **how)

    def attempt_all(
        self,
        texts: Sequence[str],
        strategy: Strategy,
        budget: int,
        on_result: Callable[[int, Result], None],
        start: int = 0,
    ) -> None:
        """Questions overlap, so each is charged the seconds since the last one ended, and they sum to the whole.

        `on_result` is called for one result at a time, off the models' thread.
        """
        size = block_size(strategy)
        blocks = [range(first, min(first + size, len(texts))) for first in range(start, len(texts), size)]
        clock, reporting = time.perf_counter(), asyncio.Lock()

        async def answer(block: range) -> None:
            nonlocal clock
            ledgers = [Ledger(pays_for_preamble=index == 0) for index in block]
            if 0 in block and len(texts) > 1 and self.fallback and needs(strategy, "fallback"):
                self.fallback.proposer.charge("", ROOT, ledgers[0])  # its few-shot prefix, which later questions use
            results = await self._attempt([texts[index] for index in block], strategy, budget, ledgers)
            started, clock = clock, time.perf_counter()
            seconds = (clock - started) / len(block)
            async with reporting:
                for index, result in zip(block, results, strict=True):
                    await asyncio.to_thread(
                        on_result, index, replace(result, cost=replace(result.cost, seconds=seconds))
                    )

        self.each(blocks, answer, rows=budget if size == 1 else 2 * size)

    async def _attempt(
        self, texts: list[str], strategy: Strategy, budget: int, ledgers: list[Ledger], watch: Watch = lambda _: None
    ) -> list[Result]:
        started = time.perf_counter()
        contexts = [self.context(text, ledger, watch=watch) for text, ledger in zip(texts, ledgers, strict=True)]
        try:
            outcomes = await attempt(strategy, contexts, int(budget))
        finally:
            for context in contexts:
                context.close()
        name, seconds = strategy_name(strategy), time.perf_counter() - started
        return [
            Result.of(outcome, name, ledger.total(seconds), context.tree)
            for outcome, ledger, context in zip(outcomes, ledgers, contexts, strict=True)
        ]

    def _open_loop(self) -> BackgroundLoop:
        if not self.close.alive:
            raise RuntimeError("this solver is closed")
        return self._loop


def solve(
    question: str | Question, *, budget: int = DEFAULT_BUDGET, strategy: str | Strategy = "auto", **options: Any
) -> Result:
    """Answer one question. `options` are those of `Solver`; the last solver stays loaded for the next call."""
    return _last_solver(**options).solve(question, budget=budget, strategy=strategy)


_last_solver = lru_cache(maxsize=1)(Solver)


async def _opened(settings: Settings, task: Task, closers: Closers, beside: Backend | None = None) -> Backend:
    closers.append((backend := load_backend(settings, task, beside)).aclose)
    await backend.prepare()
    return backend


def _shut_down(loop: BackgroundLoop, closers: Closers, resources: ExitStack) -> None:
    loop.close(closers)
    resources.close()
