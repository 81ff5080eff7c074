"""One strategy at one budget, on every question of a file."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from statistics import fmean
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.result import Result
from mullover.settings import Checked, Progress
from mullover.solver import Solver
from mullover.stats.curves import Curve
from mullover.stats.intervals import over_questions
from mullover.strategies import Strategy
from mullover.study.records import Record, record_of
from mullover.study.revisions import Revisions

# Whether each attempt is right, kept as "0110": a sweep of revisions has millions.
Chain = Annotated[
    list[bool],
    BeforeValidator(lambda chain: list(chain) if isinstance(chain, str) else chain),
    PlainSerializer(lambda chain: "".join("01"[right] for right in chain)),
]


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
    chains: list[list[Chain]]  # empty for a strategy that does not revise
    tokens: list[tuple[int, int, int]]  # read, generated, and read by the verifier

    @classmethod
    def measure(
        cls,
        solver: Solver,
        questions: Sequence[Question],
        strategy: str | Strategy,
        budget: int,
        on_record: Callable[[Record], None] = lambda record: None,
    ) -> Self:
        rows: dict[int, dict[str, Any]] = {}

        def grade(index: int, result: Result) -> None:
            rows[index] = row_of(record := record_of(questions[index], result, solver.task))
            on_record(record)

        solver.attempt_all(solver.checked(questions), solver.strategy(strategy, budget), budget, grade)
        return cls.of_rows([rows[index] for index in range(len(questions))], budget)

    @classmethod
    def of_rows(cls, rows: list[dict[str, Any]], budget: int) -> Self:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return cls.of(columns | {"strategy": rows[0]["strategy"], "budget": budget})

    @classmethod
    def measure_showing(
        cls, solver: Solver, questions: Sequence[Question], strategy: str | Strategy, budget: int, on_progress: Progress
    ) -> Self:
        done, stage = count(1), f"Testing {strategy} at {budget}"
        return cls.measure(
            solver, questions, strategy, budget, lambda _: on_progress(stage, next(done), len(questions))
        )

    @property
    def method(self) -> str:
        """The strategy without its settings."""
        return self.strategy.partition(":")[0]

    def summary(self) -> dict[str, Any]:
        summary = summarise(self.strategy, self.budget, self.right, self.generations, self.flops)
        return summary | ({"revisions": found} if (found := Revisions.of(self.chains).summary()) else {})


def row_of(record: Record) -> dict[str, Any]:
    cost = record["cost"]
    generated = cost["generated_tokens"]
    return {
        "strategy": record["strategy"],
        "right": record.get("correct", False),
        "reachable": any(candidate.get("correct") for candidate in record["candidates"]),
        "chains": record.get("chains", []),
        "confidence": round(record["confidence"], 4),
        "generations": cost["generations"],
        "flops": cost["flops"],
        "tokens": (cost["proposer_tokens"] - generated, generated, cost["verifier_tokens"]),
        **record["exploitation"],
    }


def curve_of(cells: Iterable[Cell]) -> Curve:
    """With FLOPs as the cost."""
    return Curve(*np.array([[cell.right, cell.flops, cell.generations] for cell in cells], float).transpose(1, 2, 0))


def summarise(strategy: str, budget: int, right: Any, generations: Any, flops: Any) -> dict[str, Any]:
    """Means for a question."""
    costs = {"generations": fmean(generations), "flops": None if None in flops else fmean(flops)}
    return {"strategy": strategy, "budget": budget, "accuracy": over_questions(right)._asdict(), **costs}


def require_golds(questions: Sequence[Question]) -> None:
    if bare := [question.id for question in questions if question.gold is None]:
        raise InputError(f"question {bare[0]} has no gold answer, and this needs one for each")
