"""Strategies by budgets, into a folder that keeps each finished cell."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.question import Question
from mullover.settings import Checked, Progress, Versioned, check_budget
from mullover.solver import Solver
from mullover.storage.folder import claim, contents, pin_settings, write_whole
from mullover.strategies import Strategy, needs, parse_strategy, strategy_name
from mullover.study.cells import Cell, require_golds
from mullover.study.optimal import Difficulty, describe_policies
from mullover.study.records import Record, fingerprint
from mullover.study.splits import split_questions

SUMMARY, CELLS, SOLUTIONS = "sweep.json", "cells", "solutions"  # only the last holds any question's text
BROWSED_BUDGET = 16  # the largest whose solutions are kept for the report
Entry = str | Strategy | tuple[str | Strategy, Sequence[int]]
C = TypeVar("C", bound=Checked)


class Sweep(Versioned):
    """`sweep.json`. Each of `cells` is a summary, and names the file that has its results by question."""

    model: str
    verifier: str | None
    questions: int
    cells: list[dict[str, Any]]
    policies: dict[str, Any]
    fingerprints: list[str]
    first_fold: list[bool]
    difficulty_file: str


def sweep(
    solver: Solver,
    questions: Sequence[Question],
    out: str | Path,
    *,
    strategies: Sequence[Entry],
    budgets: Sequence[int],
    difficulty_samples: int = 64,
    on_progress: Progress = lambda stage, done, total: None,
) -> dict[str, Any]:
    """Finished cells are kept in `out`, so a sweep resumes, and a larger grid runs only its new cells.

    A strategy that is paired with budgets of its own runs at those.
    """
    first_fold = check_sweep(solver, questions, difficulty_samples)
    grid, folder = _grid(solver, strategies, budgets), Path(out)
    with claim(folder, (SUMMARY, CELLS, SOLUTIONS)):
        shelf, estimate = (
            _Shelf(solver, questions, folder, on_progress),
            digest((difficulty_samples, solver.identify(None))),
        )
        difficulty = shelf.difficulty(estimate, difficulty_samples)
        # Largest first, and scored before unscored: a sample is then scored while its states are still cached.
        order = sorted(grid, key=lambda key: (not needs(grid[key][0], "verifier"), -grid[key][1]))
        cells = {key: shelf.cell(key, *grid[key]) for key in order}
        found = Sweep(
            model=solver.settings.model,
            verifier=solver.verifier_name,
            fingerprints=[fingerprint(question.text) for question in questions],
            first_fold=first_fold,
            difficulty_file=estimate,
            questions=len(questions),
            cells=[cells[key].summary() | {"file": key} for key in grid],
            policies=describe_policies([cells[key] for key in grid], difficulty, first_fold),
        )
        write_whole(folder / SUMMARY, found.model_dump_json().encode())
    return found.model_dump(mode="json")


def check_sweep(solver: Solver, questions: Sequence[Question], difficulty_samples: int) -> list[bool]:
    """Refuse what cannot be swept. Returns which questions are in the first of two folds."""
    require_golds(questions)
    if not solver.counts_flops:
        raise InputError("a sweep compares FLOPs, and the server does not tell its model's size; pass --parameters")
    check_budget(difficulty_samples, "--difficulty-samples")
    first, second = map(set, split_questions(questions, {"first": 1, "second": 1}, solver.settings.seed).values())
    if not first or not second:
        raise InputError("a sweep needs two folds of questions, and those that differ only in numbers share one")
    return [question in first for question in questions]


def _grid(solver: Solver, strategies: Sequence[Entry], budgets: Sequence[int]) -> dict[str, tuple[Strategy, int]]:
    """By the name of each cell's file."""
    grid = {}
    for entry in strategies:
        named, own = entry if isinstance(entry, tuple) else (entry, budgets)
        strategy = parse_strategy(named)
        for budget in sorted(set(own)):
            check_budget(budget)
            if budget >= getattr(strategy, "smallest_budget", 1):
                grid[digest((solver.identify(solver.strategy(strategy, budget)), budget))] = strategy, budget
    if not grid:
        raise InputError("no strategy fits any of the budgets")
    return grid


class _Shelf:
    """Measures what a folder does not hold yet."""

    def __init__(self, solver: Solver, questions: Sequence[Question], folder: Path, on_progress: Progress) -> None:
        self._solver, self._questions, self._folder, self._on_progress = solver, questions, folder, on_progress
        settings = {**solver.describe(), "questions": contents(questions)}
        pin_settings(folder, "sweep", settings, started=any(folder.glob(f"{CELLS}/*.json")))
        for part in (CELLS, SOLUTIONS):
            (folder / part).mkdir(exist_ok=True)

    def difficulty(self, key: str, samples: int) -> Difficulty:
        return self._kept(
            Difficulty, key, "Difficulty", partial(Difficulty.measure, self._solver, self._questions, samples)
        )

    def cell(self, key: str, strategy: Strategy, budget: int) -> Cell:
        def measure(on_question: Callable[[], None]) -> Cell:
            lines: list[str] = []

            def note(record: Record) -> None:
                lines.extend([json.dumps(record) + "\n"] if budget <= BROWSED_BUDGET else [])
                on_question()

            cell = Cell.measure(self._solver, self._questions, strategy, budget, note)
            if lines:
                write_whole(self._folder / SOLUTIONS / f"{key}.jsonl", "".join(lines).encode())
            return cell

        return self._kept(Cell, key, f"{strategy_name(strategy)} at {budget}", measure)

    def _kept(self, kind: type[C], key: str, stage: str, measure: Callable[[Callable[[], None]], C]) -> C:
        path, done, total = self._folder / CELLS / f"{key}.json", count(1), len(self._questions)
        if not path.exists():
            self._on_progress(stage, 0, total)
            write_whole(path, measure(lambda: self._on_progress(stage, next(done), total)).model_dump_json().encode())
        return kind.read(path)
