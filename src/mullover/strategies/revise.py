"""The proposer's half of the paper: attempts that are written with earlier ones in view."""

from collections.abc import AsyncIterator, Sequence
from typing import ClassVar, Literal

from pydantic import PositiveInt

from mullover.core.concurrency import together
from mullover.core.solution import WINDOW, Solution
from mullover.strategies.base import BuiltIn
from mullover.strategies.beam import Beam, branching
from mullover.strategies.context import Context, Judge
from mullover.strategies.selection import Outcome, score_of

CRITIQUE = "Check that solution step by step. Say what is wrong in it, if anything. Do not solve the problem yet."
REWRITE = "Now write the whole solution again, corrected where needed, in the same form as before."


class Chained(BuiltIn):
    """The budget is split evenly between chains, from one long chain to all in parallel."""

    shortest: ClassVar[int] = 1  # the generations that a chain needs
    chains: PositiveInt | Literal["sqrt", "all"] = 4
    select: Literal["weighted", "majority"] = "weighted"

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        count = budget if self.chains == "all" else min(branching(self.chains, budget), max(1, budget // self.shortest))
        chains = await together(self.chain(context, child, size) for child, size in enumerate(shares(budget, count)))
        return await select_across(context, chains, self.select if chains[0][0].score is not None else "majority")

    async def chain(self, context: Context, child: int, generations: int) -> list[Solution]:
        raise NotImplementedError


class Revise(Chained):
    """Each attempt is the reviser's, with the chain's latest attempts in its context."""

    name = "revise"
    needs_reviser = True
    judge: Judge = "reviser"

    @property
    def needs_verifier(self) -> bool:  # type: ignore[override]
        return self.judge == "base" and self.select == "weighted"

    async def chain(self, context: Context, child: int, generations: int) -> list[Solution]:
        judge, chain = context.revising([], 0, self.judge), attempts(context, child, generations)
        return [attempt if self.select == "majority" else await judge.score(attempt) async for attempt in chain]


class Critique(Chained):
    """A chat model reviews its last attempt and writes it again, which takes two generations. It needs no training."""

    name = "critique"
    needs_chat = True
    shortest = 3

    async def chain(self, context: Context, child: int, generations: int) -> list[Solution]:
        attempt = Context.sample if self.select == "majority" else Context.scored_sample
        chain = [await attempt(context, child)]
        for revision in range(1, (generations + 1) // 2):
            review = await context.replying([(chain[-1], CRITIQUE)], revision).sample(child)
            chain.append(await attempt(context.replying([(chain[-1], CRITIQUE), (review, REWRITE)], revision), child))
        return chain


class ReviseBeam(Beam):
    """Beam searches by the reviser, one after another. Each sees the best attempts so far, the very best last."""

    name = "revise-beam"
    needs_reviser = True
    rounds: PositiveInt = 4
    judge: Judge = "base"

    @property
    def needs_verifier(self) -> bool:  # type: ignore[override]
        return self.judge == "base"

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        attempts: list[Solution] = []
        # A search narrower than its width has nothing to choose between.
        rounds = max(1, min(self.rounds, budget // branching(self.width, budget)))
        for revision, share in enumerate(shares(budget, rounds)):
            best = sorted({attempt.text: attempt for attempt in attempts}.values(), key=score_of)[-WINDOW:]
            revising = context.revising(best, revision, self.judge).apart(len(attempts))
            attempts += (await super().__call__(revising, share)).candidates
        return await context.select(attempts, self.select)


async def attempts(context: Context, child: int, count: int) -> AsyncIterator[Solution]:
    """The reviser's `child`th chain."""
    latest: list[Solution] = []
    for revision in range(count):
        latest = [*latest, await context.revising(latest, revision).sample(child)][-WINDOW:]
        yield latest[-1]


async def select_across(
    context: Context, chains: Sequence[Sequence[Solution]], rule: Literal["weighted", "majority"]
) -> Outcome:
    """As in the paper: a flat vote, or weighted best-of-N within each chain and then among the chains' winners.

    Never simply the last attempt, since a right answer may be revised into a wrong one.
    """
    attempts = [attempt for chain in chains for attempt in chain]
    flat = await context.select(attempts, rule)
    if rule == "majority":
        return flat
    within = await together(context.select(chain, rule) for chain in chains)
    across = await context.select([outcome.winner for outcome in within if outcome.winner], rule)
    # The votes, and so the confidence, are still those of all the attempts.
    return flat._replace(votes=sorted(flat.votes, key=lambda vote: across.winner not in vote.solutions))


def shares(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]
