"""The paper finds that on the hardest questions, a larger model is a better buy than more thinking."""

from collections.abc import Sequence
from typing import Any

from mullover.core.concurrency import together
from mullover.strategies.context import BlockStrategy, Context, Strategy, attempt, block_size
from mullover.strategies.selection import Outcome, Vote


class Rescue(BlockStrategy):
    """`auto`, and then one greedy solution by the larger model wherever its confidence is below `hopeless`."""

    needs_fallback = True

    def __init__(self, auto: Strategy, hopeless: float) -> None:
        self._auto, self._hopeless, self.block = auto, hopeless, block_size(auto)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_auto"), name)

    def __str__(self) -> str:
        return str(self._auto)

    async def share(self, contexts: Sequence[Context], budget: int) -> list[Outcome]:
        return await together(map(self._rescued, contexts, await attempt(self._auto, contexts, budget)))

    def _is_hopeless(self, outcome: Outcome) -> bool:
        """With no fitted chance, it goes by the winner's weight for each candidate, those with no answer too."""
        if outcome.chance is not None:
            return outcome.chance < self._hopeless
        return not outcome.votes or outcome.votes[0].weight / len(outcome.candidates) <= self._hopeless

    async def _rescued(self, context: Context, outcome: Outcome) -> Outcome:
        if not self._is_hopeless(outcome):
            return outcome
        second = await context.larger().sample(0, greedy=True)
        candidates = [*outcome.candidates, second]
        if second.answer is None:
            return outcome._replace(candidates=candidates, note=f"{outcome.note}; the larger model gave no answer")
        same = (await context.select([second, *(vote.solutions[0] for vote in outcome.votes)])).votes[0].solutions
        agreeing = next((vote for vote in outcome.votes if vote.solutions[0] in same), Vote([], 0.0))
        others = [vote for vote in outcome.votes if vote is not agreeing]
        # Nothing was fitted on the larger model, so the confidence stays what the first gave to that answer.
        return Outcome(
            candidates,
            [Vote([second, *agreeing.solutions], agreeing.weight), *others],
            None if outcome.chance is None else agreeing.weight,
            f"{outcome.note}; the larger model answered",
        )
