"""Whether revising pays, on questions that played no part in training."""

from statistics import fmean
from typing import Any

import numpy as np

from mullover.core.concurrency import together
from mullover.core.ledger import Ledger
from mullover.core.question import Question
from mullover.core.solution import WINDOW
from mullover.settings import Progress
from mullover.solver import Solver
from mullover.stats.intervals import lead_over_questions
from mullover.strategies import Revise
from mullover.study.cells import Cell


def report(solver: Solver, questions: list[Question], length: int, on_progress: Progress) -> dict[str, Any]:
    """One chain of this `length`, against as many attempts in parallel by the reviser and by the base model."""
    cells = [
        Cell.measure_showing(solver, questions, strategy, length, on_progress)
        for strategy in (Revise(chains=1), Revise(chains="all"), "best-of-n" if solver.verifier else "majority")
    ]
    chains = np.array([chains[0] for chains in cells[0].chains], float)
    return {
        "questions": len(questions),
        "cells": [cell.summary() for cell in cells],
        "later_over_first": lead_over_questions(chains[:, 1:].mean(1) - chains[:, 0])._asdict(),
        "own_over_others": _control(solver, questions, length),
    }


def _control(solver: Solver, questions: list[Question], length: int) -> dict[str, float]:
    """Pass@1 with a chain's own attempts in context, less pass@1 with the next question's attempts in their place.

    A reviser that ignores its context scores 0.
    """
    chains = [result.candidates for result in solver.solve_all(questions, budget=length, strategy=Revise(chains=1))]
    gaps = dict[int, float]()

    async def work(index: int) -> None:
        question, others = questions[index], chains[(index + 1) % len(chains)]
        context = solver.context(question.text.strip(), Ledger())
        misled = await together(context.revising(others[:n][-WINDOW:], n).sample(0) for n in range(1, length))
        own, other = (
            fmean(solver.task.is_right(question.gold or "", a.answer) for a in attempts)
            for attempts in (chains[index][1:], misled)
        )
        gaps[index] = own - other

    solver.each(range(len(questions)), work, rows=length)
    return lead_over_questions([gaps[index] for index in range(len(questions))])._asdict()
