"""All that a strategy may do with one question. Everything done here is charged here."""

import asyncio
import copy
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from mullover.core.errors import InputError
from mullover.core.hashing import digest, stream
from mullover.core.ledger import Ledger
from mullover.core.ports import Draw, Proposer, Reviser, Verifier
from mullover.core.solution import Solution, Turn
from mullover.strategies.selection import STEP_RULES, AnswerRule, Outcome, StepRule, select

if TYPE_CHECKING:
    from mullover.answers.tasks import Task

Judge = Literal["reviser", "base"]  # whose verifier scores the reviser's attempts

ROOT = Solution()
FALLBACK_CHILD = 1 << 31  # past every other lineage
NO_REVISER = "this strategy needs a reviser: pass --reviser (`mullover train reviser` makes one for your model)"
NO_VERIFIER = "this strategy needs a verifier: pass --verifier (`mullover train verifier` makes one for your model)"


class Fallback(NamedTuple):
    """A larger model."""

    proposer: Proposer
    task: "Task"


class Context:
    def __init__(
        self,
        question: str,
        task: "Task",
        proposer: Proposer,
        verifier: Verifier | None,
        ledger: Ledger,
        *,
        seed: int,
        purpose: str,
        reviser: Reviser | None = None,
        fallback: Fallback | None = None,
        free_rows: int = 1,
        watch: Callable[[Solution], None] = lambda solution: None,
    ) -> None:
        """`watch` is shown each solution when it is drawn, and again when it is scored."""
        self.question = question
        self.free_rows = free_rows  # so many samples at once cost no more than one
        self._fallback, self._watch = fallback, watch
        self.tree: dict[tuple[int, ...], Solution] = {}  # every node that a search visited, by lineage
        self._task, self._proposer, self._verifier, self._ledger = task, proposer, verifier, ledger
        self._reviser, self._root = reviser, ROOT
        self._closed = threading.Event()
        self._first_child = 0
        self._written: list[Solution] = []
        self._origin = digest(seed, purpose, question)
        self._scoring: dict[object, asyncio.Future[Sequence[float]]] = {}
        self.random = Random(stream(self._origin))  # for the strategy's own choices

    @property
    def has_verifier(self) -> bool:
        return self._verifier is not None

    @property
    def generations(self) -> float:
        return self._ledger.total().generations

    @property
    def tokens_written(self) -> int:
        """In the distinct steps drawn through this context, and in earlier attempts that had to be read again."""
        if counted := [drawn.usage.written for drawn in self._written if drawn.usage]:
            return sum(counted)  # a server writes equal steps anew
        paths = [sum((turn.steps for turn in drawn.earlier), ()) + drawn.steps for drawn in self._written]
        starts = {path[:end] for path in paths for end in range(1, len(path) + 1)}
        return sum(len(start[-1].tokens) for start in starts)

    def apart(self, first_child: int) -> "Context":
        """The same question and ledger for a strategy within a strategy, whose child 0 of the root is `first_child`."""
        inner = copy.copy(self)
        inner._first_child, inner._written = self._first_child + first_child, []
        inner.random = Random(stream(self._origin, "apart", inner._first_child))
        return inner

    def revising(self, attempts: Sequence[Solution], revision: int, judge: Judge = "reviser") -> "Context":
        """The same question and ledger, where the reviser writes each solution with `attempts` before it."""
        if self._reviser is None:
            raise InputError(NO_REVISER)
        inner = self.replying([(attempt, "") for attempt in attempts], revision)
        inner._proposer = self._reviser.proposer
        inner._verifier = self._reviser.verifier if judge == "reviser" else self._verifier
        return inner

    def replying(self, exchanges: Sequence[tuple[Solution, str]], revision: int) -> "Context":
        """The same, where the model has already written each of these and been given that reply."""
        inner, earlier = copy.copy(self), tuple(Turn(written.steps, reply) for written, reply in exchanges)
        inner._root = Solution(earlier=earlier, revision=revision)
        inner._origin = digest(self._origin, "revision", revision, [turn.reply for turn in earlier])
        return inner

    def larger(self) -> "Context":
        """The same question and ledger, where the fallback model writes."""
        if self._fallback is None:
            raise InputError("this strategy needs a larger model: pass --fallback")
        inner = self.apart(FALLBACK_CHILD)
        inner._proposer, inner._task, inner._verifier = *self._fallback, None
        return inner

    def refund(self, generations: float) -> None:
        """What samples that were dropped mid-way left unused. Their tokens stay charged."""
        self._ledger.charge_sample(-generations)

    async def ease(self) -> float | None:
        """The chance that one sample is right, from the prompt alone. None if the verifier cannot tell."""
        if not getattr(self._verifier, "scores_prompts", False):
            return None
        self._proposer.charge(self.question, ROOT, self._ledger)
        return (await self.score(ROOT)).score

    async def sample(self, child: int, parent: Solution = ROOT, *, greedy: bool = False) -> Solution:
        """The `child`th way to finish `parent`. It costs one generation."""
        self._ledger.charge_sample()
        return await self._draw(parent, child, None, greedy)

    async def scored_sample(self, child: int) -> Solution:
        """A sample, scored if there is a verifier."""
        sample = await self.sample(child)
        return await self.score(sample) if self.has_verifier else sample

    async def step(
        self, child: int, parent: Solution = ROOT, *, to_end: bool = False, greedy: bool = False
    ) -> Solution:
        """The `child`th next step after `parent`, or with `to_end` all that remain, as one round of a search."""
        self._ledger.charge_round(self._first_child, len(parent.lineage), 1)
        solution = await self._draw(parent, child, None if to_end else 1, greedy)
        self.tree[solution.lineage] = solution
        return solution

    async def look_ahead(self, solution: Solution, steps: int) -> Solution:
        """Up to `steps` greedy steps further. As in the paper, it costs `steps` even where the solution ends first."""
        self._ledger.charge_round(self._first_child, len(solution.lineage) - 1, steps)
        return solution if solution.ended or not steps else await self._draw(solution, -1, steps, greedy=True)

    async def score(self, solution: Solution, rule: StepRule = "last", *, by: Solution | None = None) -> Solution:
        """`solution` with its scores, or with those that its continuation `by` earns."""
        if self._verifier is None:
            raise InputError(NO_VERIFIER)
        read = by or solution
        if (key := (id(self._verifier), read.content)) not in self._scoring:  # equal text is scored once
            self._verifier.charge(self.question, read, self._ledger)
            self._scoring[key] = asyncio.ensure_future(self._verifier.score(self.question, read))
        scores = await asyncio.shield(self._scoring[key])
        if not all(map(math.isfinite, scores)):  # sorting would carry on, and pick at random
            raise InputError("the verifier gave a score that is not a number; it may need a higher --precision")
        scored = replace(solution, step_scores=tuple(scores[: len(solution.steps)]), score=STEP_RULES[rule](scores))
        if solution.lineage in self.tree:
            self.tree[solution.lineage] = scored
        self._watch(scored)
        return scored

    async def select(self, candidates: Sequence[Solution], rule: AnswerRule = "majority") -> Outcome:
        if len({candidate.answer for candidate in candidates} - {None}) < 2:
            return select(candidates, rule, self._same)
        # Comparing two hard answers can take seconds, and the models must not wait for that.
        return await asyncio.to_thread(select, candidates, rule, self._same)

    def close(self) -> None:
        self._closed.set()
        for scoring in self._scoring.values():
            scoring.cancel()

    def _same(self, one: str, other: str) -> bool:
        return not self._closed.is_set() and self._task.same(one, other)  # so that an abandoned vote ends at once

    async def _draw(self, parent: Solution, child: int, steps: int | None, greedy: bool) -> Solution:
        if parent.ended:
            raise ValueError("a solution that has ended cannot be continued")
        child += 0 if parent.lineage else self._first_child
        parent = self._root if parent == ROOT else parent
        draw = Draw(None if greedy else stream(self._origin, *parent.lineage, child), steps)
        solution = parent.continued(await self._proposer.propose(self.question, parent, draw), child)
        self._written.append(solution)
        self._proposer.charge(self.question, solution, self._ledger)
        solution = replace(solution, answer=self._task.answer(solution)) if solution.ended else solution
        self._watch(solution)
        return solution


class Strategy(Protocol):
    """A short async function of a context and a budget. It holds its settings and no state."""

    async def __call__(self, context: Context, budget: int, /) -> Outcome: ...


class BlockStrategy(ABC):
    """A strategy that moves compute between the questions of a fixed block of the input."""

    block = 32

    @abstractmethod
    async def share(self, contexts: Sequence[Context], budget: int) -> list[Outcome]: ...

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        return (await self.share([context], budget))[0]


async def attempt(strategy: Strategy, contexts: Sequence[Context], budget: int) -> list[Outcome]:
    """One question, or a block of them for a strategy that can share a budget."""
    if isinstance(strategy, BlockStrategy):
        return await strategy.share(contexts, budget)
    return [await strategy(contexts[0], budget)]


def block_size(strategy: Strategy) -> int:
    return strategy.block if isinstance(strategy, BlockStrategy) else 1
