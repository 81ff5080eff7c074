"""Strategies that work with no verifier."""

import time
from statistics import fmean
from typing import Any

from pydantic import Field, PositiveFloat

from mullover.core.concurrency import together
from mullover.core.solution import Solution
from mullover.strategies.base import BuiltIn
from mullover.strategies.context import Context
from mullover.strategies.selection import Outcome, Vote

SAFE = 0.95
SPENT, LATE = "the budget is spent", "another round would pass the time limit"


class Greedy(BuiltIn):
    name = "greedy"

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        return await context.select([await context.sample(0, greedy=True)])


class Majority(BuiltIn):
    name = "majority"

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        return await context.select(await together(context.sample(child) for child in range(budget)))


class Auto(BuiltIn):
    """When to stop, and what `auto` does with no fitted policy: it votes until the leader is safe.

    Where there is a verifier, its scores weigh the votes. A tie goes to the answer with the shorter solutions.
    """

    name = "auto"
    confidence: float | None = Field(default=None, gt=0, lt=1)
    seconds: PositiveFloat | None = None
    hopeless: float = Field(default=0.5, ge=0, le=1)  # the confidence below which a larger model is asked

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        samples: list[Solution] = []
        outcome, reason, started = Outcome([], []), "the leader is safe", time.perf_counter()
        while more := _samples_to_safety(outcome, budget - len(samples), self.confidence or SAFE):
            more = min(max(more, len(samples) // 4, context.free_rows if samples else 1), budget - len(samples))
            round_started = time.perf_counter()
            samples += await together(map(context.scored_sample, range(len(samples), len(samples) + more)))
            outcome = await context.select(samples, "weighted" if context.has_verifier else "majority")
            if self.is_late(started, round_started):
                reason = LATE
                break
        basis = "votes and the verifier's scores" if context.has_verifier else "votes and lengths"
        note = f"{basis}, with no fitted policy; {SPENT if len(samples) == budget else reason}"
        return outcome._replace(votes=sorted(outcome.votes, key=_heaviest_then_shortest), note=note)

    def is_late(self, started: float, round_started: float) -> bool:
        """Whether another round as long as the last would pass the time limit."""
        now = time.perf_counter()
        return self.seconds is not None and (now - started) + (now - round_started) > self.seconds


def chance_of_lead(leader: Any, runner_up: Any) -> Any:
    """The chance that the leader is truly the likelier of the two, under a uniform Beta prior."""
    from scipy.special import betainc  # slow to import

    return betainc(runner_up + 1, leader + 1, 0.5)


def _heaviest_then_shortest(vote: Vote) -> tuple[float, float]:
    return -vote.weight, fmean(len(solution.tokens) for solution in vote.solutions)


def _samples_to_safety(outcome: Outcome, left: int, safe: float) -> int:
    """The fewest more that could settle it, if all agreed with the leader. None weighs more than 1."""
    leader, *others = [len(vote.solutions) for vote in outcome.votes] + [0, 0]
    first, second, *_ = [vote.weight for vote in outcome.votes] + [0, 0]
    for more in range(0 if leader else 1, left):
        if first + more - second > left - more or chance_of_lead(leader + more, max(others)) >= safe:
            return more
    return left
