"""`auto` under a fitted policy: each question bids for tokens, and is served while it is worth their price."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from mullover.allocation.evidence import Drawn, Draws, gather, next_round
from mullover.allocation.policy import Arm, Policy
from mullover.core.concurrency import together
from mullover.core.hashing import digest
from mullover.core.solution import Solution
from mullover.strategies import Auto, Context, Outcome, parse_strategy
from mullover.strategies.context import BlockStrategy
from mullover.strategies.selection import Vote
from mullover.strategies.voting import LATE, SPENT

GAIN_PER_BUDGET = 0.02  # the price: a whole budget's worth of tokens must buy this much accuracy
NEAR_BEST = 0.25  # a round serves the bids within this factor of the best, so that a tight budget goes to the best


async def draw(context: Context, arm: Arm, nth: int, budget: int, index: int) -> tuple[Drawn, Outcome]:
    """The arm's `nth` draw. The last of a question's generations may pay for less than the arm's own `budget`."""
    apart = context.apart(arm.first_child + nth * arm.budget)
    outcome = await parse_strategy(arm.strategy)(apart, budget)
    best = outcome.winner or outcome.candidates[0]
    return Drawn(best.answer, best.score, len(best.tokens), apart.tokens_written, index, await context.ease()), outcome


@dataclass(frozen=True)
class Adaptive(BlockStrategy):
    policy: Policy
    stops: Auto

    def __str__(self) -> str:
        return str(self.stops)

    @property
    def needs_reviser(self) -> bool:
        return self.policy.revises

    @property
    def needs_steps(self) -> bool:
        return any(arm.needs("steps") for arm in self.policy.arms)

    @property
    def identity(self) -> str:
        return f"{self.stops} under policy {digest(self.policy.model_dump(exclude={'report'}))[:8]}"

    async def share(self, contexts: Sequence[Context], budget: int) -> list[Outcome]:
        """`budget` is a mean over the block. Rounds end together, so no decision hangs on what finished first."""
        bidders = [_Bidder(context, self.policy) for context in contexts]
        price = GAIN_PER_BUDGET / (budget * self.policy.typical_tokens)
        free_rows = contexts[0].free_rows
        opening = self.policy.arms[0].budget + max(0, free_rows // len(bidders) - 1)
        started, served = time.perf_counter(), dict.fromkeys(bidders, min(budget, opening))
        reason = SPENT
        while served:
            round_started = time.perf_counter()
            await together(bidder.advance(grant) for bidder, grant in served.items())
            if self.stops.is_late(started, round_started):
                reason = LATE
                break
            # Rounded, because shares of dropped samples add up in the order that they finished.
            left = math.floor(round(budget * len(bidders) - sum(context.generations for context in contexts), 9))
            bidding = [bidder for bidder in bidders if not self._reason_to_stop(bidder, price)]
            served = _serve(bidding, left, least=max(2 * free_rows, len(bidders)))
        return [bidder.outcome(self._reason_to_stop(bidder, price) or reason) for bidder in bidders]

    def _reason_to_stop(self, bidder: "_Bidder", price: float) -> str | None:
        wanted, hopeless = self.stops.confidence, bidder.confidence < self.stops.hopeless
        if wanted and bidder.confidence >= wanted:
            return "it is confident enough"
        if bidder.worth > price or (wanted and not hopeless):
            return None
        return "it looks hopeless" if hopeless else "more would hardly change the answer"


def _serve(bidders: list["_Bidder"], left: int, least: int) -> dict["_Bidder", int]:
    """How many generations each gets next. A small round is hardly quicker, so a round has at `least` so many."""
    least = left if left < 1.5 * least else least
    bidders = sorted(bidders, key=attrgetter("worth"), reverse=True)
    best = [bidder for bidder in bidders if bidder.worth >= NEAR_BEST * bidders[0].worth]
    served = {}
    for bidder in best:
        draws = max(next_round(len(bidder.drawn)), math.ceil(least / bidder.arm.budget / len(best)))
        if grant := min(draws * bidder.arm.budget, left):
            served[bidder] = grant
            left -= grant
    return served


class _Bidder:
    """One question's draws so far, and what they suggest."""

    def __init__(self, context: Context, policy: Policy) -> None:
        self._context, self._policy = context, policy
        self._arm = 0
        self._candidates: list[Solution] = []
        self._votes: list[Vote] = []
        self.drawn: list[Drawn] = []
        self.confidence = self.worth = 0.0

    @property
    def arm(self) -> Arm:
        return self._policy.arms[self._arm]

    async def advance(self, generations: int) -> None:
        """Draw, judge afresh, and take up the arm that is now worth most here."""
        context, arms, forecaster = self._context, self._policy.arms, self._policy.forecaster
        counts, draws, index = Counter(drawn.arm for drawn in self.drawn), [], self._arm
        while generations:
            draws.append(
                draw(context, arms[index], counts[index], budget := min(arms[index].budget, generations), index)
            )
            counts[index] += 1
            generations -= budget
            index = index if arms[index].repeats else min(forecaster.gains)
        for drawn, outcome in await together(draws):
            self.drawn.append(drawn)
            self._candidates += outcome.candidates

        votes = (await context.select(self._candidates, "weighted")).votes
        group = {solution.answer: index for index, vote in enumerate(votes) for solution in vote.solutions}
        evidence = gather(Draws.of(self.drawn, group), [len(self.drawn)], len(self._policy.arms))
        forecast = forecaster(evidence)
        self._arm, self.confidence = forecast.arm.item(), forecast.confidence.item()
        fading = min(1, self._policy.most_draws / len(self.drawn))  # past what was fitted
        self.worth = forecast.worth.item() * fading

        numbered = list(dict.fromkeys(group[drawn.answer] for drawn in self.drawn if drawn.answer is not None))
        pairs = zip(evidence.contenders[0, 0], forecaster.chances(evidence)[0, 0].tolist(), strict=False)
        chances = {numbered[number - 1]: chance for number, chance in pairs if number}
        ranked = [
            *sorted(chances, key=chances.__getitem__, reverse=True),
            *(i for i in range(len(votes)) if i not in chances),
        ]
        self._votes = [Vote(votes[index].solutions, chances.get(index, 0.0)) for index in ranked]

    def outcome(self, reason: str) -> Outcome:
        counts = Counter(self._policy.arms[drawn.arm].strategy for drawn in self.drawn)
        used = ", ".join(f"{count} by {strategy}" for strategy, count in counts.items())
        return Outcome(self._candidates, self._votes, self.confidence, f"under a fitted policy, {used}; {reason}")
