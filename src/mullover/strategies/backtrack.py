from collections import Counter
from dataclasses import dataclass
from typing import Literal

from mullover.core.solution import Solution, Step
from mullover.strategies.base import Stepwise
from mullover.strategies.context import ROOT, Context
from mullover.strategies.selection import Outcome, score_of

RETREAT = 0.9  # going back a step throws work away, so it must promise this much more


@dataclass
class _Node:
    solution: Solution
    scores: list[float]  # its own, if it has one, and those of the steps tried from it
    tries: int = 0

    @property
    def promise(self) -> float:
        """What one more step from here should score."""
        return sum(self.scores) / len(self.scores) / RETREAT ** len(self.solution.steps)


class Backtrack(Stepwise):
    """One solution, written a step at a time, always from the most promising place so far.

    So a poor step is dropped at once and written again. The question's own estimate is the bar for a first step.
    At most N steps are tried at any depth. `greedy` says where the first try is the model's likeliest step.
    """

    name = "backtrack"
    greedy: Literal["always", "later", "never"] = "always"

    async def __call__(self, context: Context, budget: int, /) -> Outcome:
        ease = await context.ease()
        nodes: dict[tuple[Step, ...], _Node] = {(): _Node(ROOT, [] if ease is None else [ease])}
        node, tried, tokens = nodes[()], Counter[int](), 0
        while True:
            depth = len(node.solution.steps)
            greedy = not node.tries and self.greedy in (("always", "later") if depth else ("always",))
            step = await self.expand(context, node.solution, node.tries, greedy=greedy)
            node.tries += 1
            tried[depth] += 1
            tokens += len(step.tokens) - len(node.solution.tokens)
            if step.ended:
                break
            node.scores.append(score_of(step))
            nodes.setdefault(step.steps, _Node(step, [score_of(step)]))
            open_ = (node for steps, node in nodes.items() if tried[len(steps)] < budget)
            node = max(open_, key=lambda node: node.promise)
        # Dropped steps cost their share of a solution, where that is less than the rule for a search asks.
        context.refund(max(0, max(tried.values()) - tokens / max(len(step.tokens), 1)))
        outcome = await context.select([step], self.select)
        return outcome._replace(chance=step.score) if outcome.votes else outcome  # a lone vote's share says nothing
