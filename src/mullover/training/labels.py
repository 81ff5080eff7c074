"""Step labels with no annotator: a step is worth the share of its continuations that end right."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from statistics import fmean

from torch import Tensor

from mullover.answers.tasks import Task
from mullover.core.concurrency import together
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.strategies.context import ROOT, Context
from mullover.strategies.revise import attempts

Observer = Callable[[str, Solution], Awaitable[Tensor]]


@dataclass(frozen=True, slots=True)
class Labelled:
    question: str
    solution: Solution
    labels: tuple[float, ...]  # one for each step; the last says whether the solution is right
    features: Tensor | None = field(default=None, compare=False)


async def label(
    context: Context,
    task: Task,
    question: Question,
    *,
    samples: int,
    rollouts: int = 0,
    fork: bool = False,
    observe: Observer | None = None,
) -> list[Labelled]:
    """Sample a tree for one question, and label each of `samples` solutions in it.

    Each is a rollout for all its ancestors. With `fork`, every second solution branches off the one before,
    which gives shared steps soft labels for fewer tokens. `rollouts` more leaves grow from every step.
    """
    features: dict[tuple[int, ...], Tensor] = {}

    async def grow(child: int, parent: Solution = ROOT) -> Solution:
        solution = await context.sample(child, parent)
        if observe:  # at once, while its states are still cached
            features[solution.lineage] = await observe(context.question, solution)
        return solution

    async def pair(child: int) -> list[Solution]:
        trunk = await grow(child)
        depth = _fork_depth(child // 2)
        return [trunk, await (grow(0, trunk.prefix(depth)) if depth < len(trunk.steps) else grow(child + 1))]

    paired = samples - samples % 2 if fork else 0
    solutions = [solution for two in await together(map(pair, range(0, paired, 2))) for solution in two]
    solutions += await together(map(grow, range(paired, samples)))

    starts = {
        solution.steps[:depth]: solution.prefix(depth)
        for solution in solutions
        for depth in range(1, len(solution.steps))
    }
    leaves = await together(context.sample(child, start) for start in starts.values() for child in range(rollouts))

    drawn_from = [0] * len(solutions) + [len(start) for start in starts for _ in range(rollouts)]
    values = await asyncio.to_thread(_values, task, question.gold or "", solutions + leaves, drawn_from)
    return [
        Labelled(context.question, solution, values(solution), features.get(solution.lineage)) for solution in solutions
    ]


async def label_chain(
    context: Context, task: Task, question: Question, length: int, observe: Observer | None
) -> list[Labelled]:
    """A chain of revisions. Each attempt has a context of its own, so all its steps take its outcome."""
    labelled = []
    async for attempt in attempts(context, 0, length):
        features = await observe(context.question, attempt) if observe else None
        right = await asyncio.to_thread(task.is_right, question.gold or "", attempt.answer)
        labelled.append(Labelled(context.question, attempt, (float(right),) * len(attempt.steps), features))
    return labelled


def _values(
    task: Task, gold: str, leaves: list[Solution], drawn_from: list[int]
) -> Callable[[Solution], tuple[float, ...]]:
    """A rollout says nothing of the steps above its own: so many would blame them for one later mistake."""
    right = task.grades(gold, leaves)
    below: defaultdict[tuple[str, ...], list[bool]] = defaultdict(list)
    for leaf, depth in zip(leaves, drawn_from, strict=True):
        for start in _starts(leaf)[max(depth - 1, 0) :]:
            below[start].append(right[leaf.answer])
    return lambda solution: (*(fmean(below[start]) for start in _starts(solution)[:-1]), float(right[solution.answer]))


def _starts(solution: Solution) -> list[tuple[str, ...]]:
    texts = tuple(step.text.rstrip() for step in solution.steps)
    return [texts[:depth] for depth in range(1, len(texts) + 1)]


def _fork_depth(pair: int) -> int:
    """1, 2, 1, 3, 1, 2, 1, 4, ...: mostly early, where most is undecided, and blind to how the trunk ended."""
    return ((pair + 1) & -(pair + 1)).bit_length()
