"""The ways to draw that `fit` tries, and many recorded draws of each."""

from collections.abc import Sequence
from itertools import count

from mullover.allocation.adaptive import draw
from mullover.allocation.bank import Bank
from mullover.allocation.evidence import Drawn
from mullover.allocation.policy import Arm
from mullover.core.concurrency import together
from mullover.core.errors import InputError
from mullover.core.hashing import stream
from mullover.core.ledger import Ledger
from mullover.core.question import Question
from mullover.settings import Progress
from mullover.solver import Solver
from mullover.strategies import Backtrack, BestOfN, Revise, parse_strategy
from mullover.strategies.base import Verified

SEARCHES = ("backtrack", "backtrack:greedy=later")
REVISIONS = ("revise:chains=all", "revise:chains=2", "revise:chains=1")  # from parallel to sequential
SEARCH_BUDGET = 4  # a wider one would be cut short under a small budget, and no longer be what was fitted
MOST_DRAWS = 8  # recorded of each search
STREAMS = 1 << 18  # between the first children of two arms


def arms_for(searches: Sequence[str], budget: int) -> list[Arm]:
    """Plain sampling, on the very samples that best-of-N draws, and then each of `searches`."""
    arms = [Arm(strategy=str(BestOfN()), draws=budget)]
    for search in dict.fromkeys(map(parse_strategy, searches)):
        scores = isinstance(search, Verified) or (isinstance(search, Revise) and search.select == "weighted")
        if not scores or getattr(search, "smallest_budget", 1) > 1:
            raise InputError(f"auto cannot draw by {search}: it needs scored solutions at any budget, as beam gives")
        repeats = not (isinstance(search, Backtrack) and search.greedy == "always")
        arm = Arm(
            strategy=str(search),
            budget=1 if isinstance(search, Revise) and search.chains == "all" else SEARCH_BUDGET,
            repeats=repeats,
            draws=min(budget // 2, MOST_DRAWS) if repeats else 1,
            first_child=(1 + stream(str(search)) % 4096) * STREAMS,
        )
        if not isinstance(search, BestOfN):
            arms.append(arm)
    return arms


def record(solver: Solver, questions: Sequence[Question], arms: Sequence[Arm], on_progress: Progress) -> Bank:
    """A question's arms run together, so that they share its tokens."""
    drawn: dict[int, list[Drawn]] = {}
    done, stage = count(1), "Trying each way to draw"

    async def work(question: int) -> None:
        context = solver.context(questions[question].text.strip(), Ledger())
        draws = [draw(context, arm, nth, arm.budget, i) for i, arm in enumerate(arms) for nth in range(arm.draws)]
        drawn[question] = [found for found, _ in await together(draws)]
        on_progress(stage, next(done), len(questions))

    on_progress(stage, 0, len(questions))
    solver.each(range(len(questions)), work, rows=sum(arm.draws for arm in arms))
    rows = [drawn[question] for question in range(len(questions))]
    return Bank.of([question.gold or "" for question in questions], rows, solver.task.same)
