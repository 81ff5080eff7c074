"""One strategy at one budget, on every question of a file."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from statistics import fmean
from typing import Any, Self

from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.result import Result
from mullover.settings import Checked, Progress
from mullover.solver import Solver
from mullover.strategies import Strategy, strategy_name
from mullover.study.intervals import over_questions
from mullover.study.revisions import Chains, Revisions, graded_chains


class Cell(Checked):
    """Each list has one value for each question."""

    strategy: str
    budget: int
    right: list[bool]
    reachable: list[bool]  # some candidate was right
    confidence: list[float]
    generations: list[float]
    flops: list[float | None]
    repeated_steps: list[int]
    very_short: list[int]
    chains: list[Chains]  # empty for a strategy that does not revise

    @classmethod
    def measure(
        cls,
        solver: Solver,
        questions: Sequence[Question],
        strategy: str | Strategy,
        budget: int,
        on_question: Callable[[], None] = lambda: None,
    ) -> Self:
        rows: dict[int, dict[str, Any]] = {}

        def grade(index: int, result: Result) -> None:
            is_right, signs = partial(solver.task.is_right, questions[index].gold or ""), result.exploitation
            rows[index] = {
                "right": is_right(result.answer),
                "reachable": any(map(is_right, {candidate.answer for candidate in result.candidates})),
                "chains": graded_chains(result.candidates, is_right),
                "confidence": result.confidence,
                "generations": result.cost.generations,
                "flops": result.cost.flops,
                "repeated_steps": signs.repeated_steps,
                "very_short": signs.very_short,
            }
            on_question()

        chosen = solver.strategy(strategy, budget)
        solver.attempt_all(solver.checked(questions), chosen, budget, grade)
        columns = {name: [rows[index][name] for index in range(len(questions))] for name in rows[0]}
        return cls(strategy=strategy_name(chosen), budget=budget, **columns)

    @classmethod
    def measure_showing(
        cls, solver: Solver, questions: Sequence[Question], strategy: str | Strategy, budget: int, on_progress: Progress
    ) -> Self:
        done, stage = count(1), f"Testing {strategy} at {budget}"
        return cls.measure(solver, questions, strategy, budget, lambda: on_progress(stage, next(done), len(questions)))

    def summary(self) -> dict[str, Any]:
        summary = summarise(self.strategy, self.budget, self.right, self.generations, self.flops)
        return summary | ({"revisions": found} if (found := Revisions.of(self.chains).summary()) else {})


def summarise(strategy: str, budget: int, right: Any, generations: Any, flops: Any) -> dict[str, Any]:
    """Means for a question."""
    costs = {"generations": fmean(generations), "flops": None if None in flops else fmean(flops)}
    return {"strategy": strategy, "budget": budget, "accuracy": over_questions(right)._asdict(), **costs}


def require_golds(questions: Sequence[Question]) -> None:
    if bare := [question.id for question in questions if question.gold is None]:
        raise InputError(f"question {bare[0]} has no gold answer, and this needs one for each")
