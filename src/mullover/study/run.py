"""A file of questions, answered into a folder that a later call can resume."""

import json
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mullover.core.cost import Cost
from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.result import Result
from mullover.solver import Solver
from mullover.storage.folder import claim, pin_settings
from mullover.strategies import Strategy
from mullover.strategies.context import block_size
from mullover.study.records import ANSWERS, record_of, records_and_ends
from mullover.study.revisions import Revisions


@dataclass
class Tally:
    questions: int = 0
    graded: int = 0
    correct: int = 0
    unanswered: int = 0
    cost: Cost = field(default_factory=Cost)
    revisions: Revisions = field(default_factory=Revisions)

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.graded if self.graded else None

    def add(self, record: dict[str, Any]) -> None:
        self.questions += 1
        self.graded += "correct" in record
        self.correct += record.get("correct", False)
        self.unanswered += record["answer"] is None
        self.cost += Cost(**record["cost"])
        self.revisions.add(record.get("chains", []))


def run(
    solver: Solver,
    questions: Sequence[Question],
    out: str | Path,
    *,
    budget: int,
    strategy: str | Strategy = "auto",
    on_progress: Callable[[Tally], None] = lambda tally: None,
) -> Tally:
    """Append each answer to `out/answers.jsonl`, in input order, skipping those already there.

    Give the solver a store, and samples of unfinished questions survive a kill too.
    """
    chosen, texts, folder = solver.strategy(strategy, budget), solver.checked(questions), Path(out)
    with claim(folder, (ANSWERS,)):
        started = (folder / ANSWERS).exists() and (folder / ANSWERS).stat().st_size > 0
        pin_settings(folder, "run", {"budget": budget, **solver.describe(), **solver.identify(chosen)}, started=started)
        tally = _resume(folder / ANSWERS, questions, block_size(chosen))
        on_progress(tally)

        written = tally.questions
        ahead: dict[int, dict[str, Any]] = {}  # finished before an earlier question

        def record_answer(index: int, result: Result) -> None:
            nonlocal written
            ahead[index] = record_of(questions[index], result, solver.task)
            tally.add(ahead[index])
            while written in ahead:
                file.write(json.dumps(ahead.pop(written)) + "\n")
                written += 1
            file.flush()
            on_progress(tally)

        with (folder / ANSWERS).open("a", encoding="utf-8") as file:
            solver.attempt_all(texts, chosen, budget, record_answer, start=written)
    return tally


def _resume(path: Path, questions: Sequence[Question], block: int) -> Tally:
    """The tally so far. A line or a block that was cut short is removed, to be written again from the store."""
    tally, whole_blocks, kept_bytes = Tally(), Tally(), 0
    path.touch()
    for question, (record, end) in zip(questions, records_and_ends(path), strict=False):
        if Question(record["id"], record["question"], record.get("gold")) != question:
            raise InputError(f"{path} holds other questions or golds, from id {question.id} on; use a new --out")
        tally.add(record)
        if tally.questions % block == 0:
            whole_blocks, kept_bytes = deepcopy(tally), end
    if tally.questions == len(questions):
        return tally
    os.truncate(path, kept_bytes)
    return whole_blocks
