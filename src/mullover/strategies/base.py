from typing import ClassVar

from mullover.core.solution import Solution
from mullover.settings import Checked
from mullover.strategies.context import Context
from mullover.strategies.selection import AnswerRule, Outcome, StepRule

MAX_ROUNDS = 40  # the paper's limit; the last round runs to the end of the solution


class BuiltIn(Checked):
    """A strategy that can be written as `name:setting=value,...`."""

    name: ClassVar[str]
    needs_verifier: ClassVar[bool] = False
    needs_reviser: ClassVar[bool] = False
    needs_chat: ClassVar[bool] = False
    needs_steps: ClassVar[bool] = False

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        raise NotImplementedError

    @property
    def identity(self) -> str:
        return str(self)

    def __str__(self) -> str:
        """A search's shape always, and other settings where they are not the defaults."""
        changed = self.model_dump(exclude_defaults=True)
        shown = [f"{key}={value}" for key, value in self if key in changed or key in ("width", "k", "chains")]
        return f"{self.name}:{','.join(shown)}" if shown else self.name


class Verified(BuiltIn):
    needs_verifier = True
    steps: StepRule = "last"
    select: AnswerRule = "weighted"


class Stepwise(Verified):
    needs_steps = True

    async def expand(self, context: Context, parent: Solution, child: int, *, greedy: bool = False) -> Solution:
        """One scored step."""
        step = await context.step(child, parent, to_end=self._is_last_round(parent), greedy=greedy)
        return await self.value(context, step)

    async def value(self, context: Context, solution: Solution) -> Solution:
        return await context.score(solution, self.steps)

    @staticmethod
    def _is_last_round(parent: Solution) -> bool:
        return len(parent.lineage) + 1 == MAX_ROUNDS
