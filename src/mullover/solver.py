"""The front door: wires a model, a verifier and a store, and runs strategies on them."""

import asyncio
import os
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from mullover.answers.tasks import Task, load_task
from mullover.core.concurrency import for_each
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.naming import recognise
from mullover.core.ports import Proposer, Reviser
from mullover.core.question import Question
from mullover.loop import BackgroundLoop
from mullover.result import Result
from mullover.settings import DEFAULT_BUDGET, DEFAULT_MODEL, MAX_BUDGET, Settings
from mullover.strategies import Auto, Context, Greedy, Majority, Strategy, parse_strategy, strategy_name
from mullover.strategies.context import NO_REVISER, NO_VERIFIER, BlockStrategy, block_size
from mullover.study.store import Store, stored_proposer

if TYPE_CHECKING:
    from mullover.verifiers.loading import VerifierSource

T = TypeVar("T")
MAX_QUESTION_CHARACTERS = 1_000_000


class Solver:
    """A loaded model. Calls from any thread or event loop share its batches and its cache.

    `settings` are the fields of `mullover.settings.Settings`: device, precision, cache_gb, temperature, top_p,
    max_tokens and seed.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        verifier: "VerifierSource | None" = None,
        policy: str | Path | None = None,
        reviser: str | Path | None = None,
        task: str | Path | Task = "math",
        store: str | Path | None = None,
        **settings: Any,
    ) -> None:
        self.settings = Settings.of({"model": str(model), **settings})
        self.task = load_task(task)
        self._loop, self._resources = BackgroundLoop(), ExitStack()
        self.close = weakref.finalize(self, _shut_down, self._loop, self._resources)
        # On the thread that will run the models: OpenMP gives each thread that uses it a team, and two teams are slow.
        self.between_passes(lambda: self._load(store))
        self.reviser: Reviser | None = None
        self.use(verifier, policy, reviser)

    def _load(self, store: str | Path | None) -> None:
        # Read when torch loads. By default idle threads spin for so long that a busy machine is tens of times slower.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        from mullover.backends.embedded.proposer import EmbeddedProposer

        self.backend = EmbeddedProposer(self.settings, self.task)
        self.task = self.backend.task
        self.store = None if store is None else self._resources.enter_context(closing(Store(store)))
        self.proposer = stored_proposer(self.backend, self.store)

    def use(
        self,
        verifier: "VerifierSource | None" = None,
        policy: str | Path | None = None,
        reviser: str | Path | None = None,
    ) -> None:
        """Change the verifier, or take a fitted policy with all that it was fitted on. A loaded reviser stays."""
        from mullover.equipment import equip

        found = self.between_passes(lambda: equip(self.backend, self.store, verifier, policy, reviser))
        self.verifier, self.policy, self.reviser = found.verifier, found.policy, found.reviser or self.reviser

    def use_reviser(self, folder: str | Path) -> None:
        from mullover.equipment import reviser_in

        self.reviser = self.between_passes(lambda: reviser_in(Path(folder), self.backend, self.store))

    def solve(
        self, question: str | Question, *, budget: int = DEFAULT_BUDGET, strategy: str | Strategy = "auto"
    ) -> Result:
        return self.solve_all([question], budget=budget, strategy=strategy)[0]

    async def asolve(
        self, question: str | Question, *, budget: int = DEFAULT_BUDGET, strategy: str | Strategy = "auto"
    ) -> Result:
        (text,), chosen = self.checked([question]), self.strategy(strategy, budget)
        return (await self._open_loop().arun(self._attempt([text], chosen, budget, opens_run=True)))[0]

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

    def with_model(self, model: str | Path) -> "Solver":
        """A new solver with the same task, settings and store."""
        settings = self.settings.model_dump(exclude={"model"})
        return Solver(model, task=self.task, store=self.store.path if self.store else None, **settings)

    def describe(self) -> dict[str, Any]:
        """All that decides this solver's samples and their answers."""
        model, task = self.backend.engine.model, self.task
        return {
            "model weights": model.fingerprint,
            "precision": str(model.dtype).removeprefix("torch."),
            **self.settings.model_dump(include={"temperature", "top_p", "max_tokens", "seed"}),
            "task prompt": digest(self.backend.prompter.template, task.step_separator),
            "task answers": [getattr(rule, "__qualname__", type(rule).__name__) for rule in (task.extract, task.same)],
        }

    def checked(self, questions: Iterable[str | Question]) -> list[str]:
        """The questions' texts, once all are known to fit, so that no compute is spent before a refusal."""
        texts: list[str] = []
        for question in questions:
            text = check_question(question.text if isinstance(question, Question) else question)
            try:
                self.proposer.check(text)
            except InputError as error:
                name = question.id if isinstance(question, Question) else len(texts) + 1
                raise InputError(f"question {name}: {error}") from None
            texts.append(text)
        return texts

    def strategy(self, strategy: str | Strategy, budget: int) -> Strategy:
        check_budget(budget)
        chosen = parse_strategy(strategy)
        if getattr(chosen, "needs_verifier", False) and self.verifier is None:
            raise InputError(NO_VERIFIER)
        if getattr(chosen, "needs_reviser", False) and self.reviser is None:
            raise InputError(NO_REVISER)
        if getattr(chosen, "needs_chat", False) and not self.backend.prompter.converses:
            raise InputError(f"{chosen} needs a chat model whose template keeps earlier turns")
        if isinstance(chosen, Auto) and self.policy:
            from mullover.allocation.adaptive import Adaptive

            return Adaptive(self.policy, chosen)
        return chosen

    def identify(self, strategy: Strategy | None) -> dict[str, Any]:
        """What decides a strategy's results besides the samples: its settings and the models that it may use."""
        verifier = None if isinstance(strategy, Greedy | Majority) else self.verifier
        reviser = self.reviser if getattr(strategy, "needs_reviser", strategy is not None) else None
        return {
            **({"reviser": [port and port.identity for port in reviser]} if reviser else {}),
            "strategy": strategy and (getattr(strategy, "identity", None) or recognise(strategy)),
            "verifier": verifier and (verifier.identity or recognise(getattr(verifier, "function", verifier))),
        }

    def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]], *, rows: int) -> None:
        """Run `work` on every item, enough at a time to keep batches full if each takes up to `rows` rows."""
        at_once = max(2, self.backend.engine.rows_in_flight // max(rows, 4))
        self._open_loop().run(for_each(items, work, at_once=at_once))

    def between_passes(self, work: Callable[[], T]) -> T:
        """Run `work` on the models' thread, where it may change them."""

        async def call() -> T:
            return work()

        return self._open_loop().run(call())

    def context(
        self, question: str, ledger: Ledger, purpose: str = "solve", proposer: Proposer | None = None
    ) -> Context:
        how: dict[str, Any] = {"seed": self.settings.seed, "purpose": purpose, "reviser": self.reviser}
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
            results = await self._attempt([texts[index] for index in block], strategy, budget, opens_run=0 in block)
            started, clock = clock, time.perf_counter()
            seconds = (clock - started) / len(block)
            async with reporting:
                for index, result in zip(block, results, strict=True):
                    await asyncio.to_thread(
                        on_result, index, replace(result, cost=replace(result.cost, seconds=seconds))
                    )

        self.each(blocks, answer, rows=budget if size == 1 else 2 * size)

    async def _attempt(self, texts: list[str], strategy: Strategy, budget: int, *, opens_run: bool) -> list[Result]:
        """One question, or a block of them for a strategy that can share a budget."""
        started = time.perf_counter()
        ledgers = [Ledger(pays_for_preamble=opens_run and index == 0) for index in range(len(texts))]
        contexts = list(map(self.context, texts, ledgers))
        try:
            if isinstance(strategy, BlockStrategy):
                outcomes = await strategy.share(contexts, int(budget))
            else:
                outcomes = [await strategy(contexts[0], int(budget))]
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


def check_question(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError("a question must be text, and not empty")
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"a question may have at most {MAX_QUESTION_CHARACTERS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("a question must be valid Unicode") from None
    return text.strip()


def check_budget(budget: int, name: str = "the budget") -> None:
    if not isinstance(budget, Integral) or not 1 <= budget <= MAX_BUDGET:
        raise InputError(f"{name} must be a whole number from 1 to {MAX_BUDGET:,}, not {budget!r}")


def _shut_down(loop: BackgroundLoop, resources: ExitStack) -> None:
    loop.close()
    resources.close()
