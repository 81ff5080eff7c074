"""Strategies by budgets, and the paper's compute-optimal policy over them."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, Self, TypeVar

import numpy as np

from mullover.allocation.difficulty import best_strategies, bin_edges, place, two_fold_choices
from mullover.core.concurrency import together
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.settings import Checked, Progress, Versioned
from mullover.solver import Solver, check_budget
from mullover.strategies import Strategy, needs, parse_strategy, strategy_name
from mullover.study.cells import Cell, require_golds, summarise
from mullover.study.folder import claim, contents, pin_settings, write_whole
from mullover.study.records import Record, fingerprint
from mullover.study.splits import split_questions

SUMMARY, CELLS, SOLUTIONS = "sweep.json", "cells", "solutions"  # only the last holds any question's text
BROWSED_BUDGET = 16  # the largest whose solutions are kept for the report
Entry = str | Strategy | tuple[str | Strategy, Sequence[int]]
C = TypeVar("C", bound=Checked)


class Difficulty(Checked):
    """For each question, from samples of their own that no strategy is scored on."""

    samples: int
    oracle: list[float]  # pass@1
    predicted: list[float] | None  # the verifier's mean final score
    flops: dict[str, list[float]]  # what each kind of estimate adds, once the question has been read

    @classmethod
    def measure(
        cls, solver: Solver, questions: Sequence[Question], samples: int, on_question: Callable[[], None]
    ) -> Self:
        texts, found = solver.checked(questions), dict[int, tuple[float, ...]]()

        async def estimate(index: int) -> None:
            text, scored, unscored = texts[index], Ledger(), Ledger()
            context = solver.context(text, scored, "difficulty")
            drawn = await together(map(context.scored_sample, range(samples)))
            rate = fmean(solver.task.is_right(questions[index].gold or "", sample.answer) for sample in drawn)
            solver.proposer.charge(text, Solution(), unscored)
            prompt = unscored.total().flops or 0
            for sample in drawn:
                solver.proposer.charge(text, sample, unscored)
            costs = [(ledger.total().flops or 0) - prompt for ledger in (unscored, scored)]
            found[index] = rate, fmean(sample.score or 0 for sample in drawn), *costs
            on_question()

        solver.each(range(len(texts)), estimate, rows=samples)
        oracle, predicted, *costs = map(list, zip(*(found[index] for index in range(len(texts))), strict=True))
        flops = dict(zip(("oracle", "predicted"), costs, strict=True))
        return cls(samples=samples, oracle=oracle, predicted=predicted if solver.verifier else None, flops=flops)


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
    require_golds(questions)
    if not solver.counts_flops:
        raise InputError("a sweep compares FLOPs, and the server does not tell its model's size; pass --parameters")
    check_budget(difficulty_samples, "--difficulty-samples")
    folds = split_questions(questions, {"first": 1, "second": 1}, solver.settings.seed)
    if not all(folds.values()):
        raise InputError("a sweep needs enough distinct questions for two folds")
    grid = _grid(solver, strategies, budgets)

    folder = Path(out)
    with claim(folder, (SUMMARY, CELLS, SOLUTIONS)):
        settings = {**solver.describe(), "questions": contents(questions)}
        pin_settings(folder, "sweep", settings, started=any(folder.glob(f"{CELLS}/*.json")))
        for part in (CELLS, SOLUTIONS):
            (folder / part).mkdir(exist_ok=True)

        def kept(kind: type[C], stage: str, key: str, measure: Callable[..., C]) -> C:
            path, done = folder / CELLS / f"{key}.json", count(1)
            if not path.exists():
                on_progress(stage, 0, len(questions))
                made = measure(lambda *_: on_progress(stage, next(done), len(questions)))
                write_whole(path, made.model_dump_json().encode())
            return kind.model_validate_json(path.read_bytes())

        def measure(key: str, on_question: Callable[[], None]) -> Cell:
            (strategy, budget), lines = grid[key], list[str]()

            def note(record: Record) -> None:
                lines.extend([json.dumps(record) + "\n"] if budget <= BROWSED_BUDGET else [])
                on_question()

            cell = Cell.measure(solver, questions, strategy, budget, note)
            if lines:
                write_whole(folder / SOLUTIONS / f"{key}.jsonl", "".join(lines).encode())
            return cell

        estimate = digest((difficulty_samples, solver.identify(None)))
        difficulty = kept(
            Difficulty, "Difficulty", estimate, partial(Difficulty.measure, solver, questions, difficulty_samples)
        )
        # Largest first, and scored before unscored: a sample is then scored while its states are still cached.
        order = sorted(grid, key=lambda key: (not needs(grid[key][0], "verifier"), -grid[key][1]))
        made = {
            key: kept(Cell, f"{strategy_name(grid[key][0])} at {grid[key][1]}", key, partial(measure, key))
            for key in order
        }
        first = set(folds["first"])
        found = Sweep(
            model=solver.settings.model,
            verifier=solver.verifier_name,
            fingerprints=[fingerprint(question.text) for question in questions],
            first_fold=[question in first for question in questions],
            difficulty_file=estimate,
            questions=len(questions),
            cells=[made[key].summary() | {"file": key} for key in grid],
            policies=paper_policies([made[key] for key in grid], difficulty, np.array([q in first for q in questions])),
        )
        write_whole(folder / SUMMARY, found.model_dump_json().encode())
    return found.model_dump(mode="json")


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


def paper_policies(cells: Sequence[Cell], difficulty: Difficulty, first_fold: np.ndarray) -> dict[str, Any]:
    """For oracle and for predicted bins: the edges, the strategy for each bin and budget, and the two-fold scores."""
    policies: dict[str, Any] = {}
    # `auto` is a policy itself, and the paper's is there to be compared with it.
    cells = [cell for cell in cells if cell.method != "auto"]
    for kind, ease in {"oracle": difficulty.oracle, "predicted": difficulty.predicted}.items():
        if ease is None or not cells:
            continue
        bins = place(np.array(ease), edges := bin_edges(np.array(ease)))
        policy = policies[kind] = {"edges": edges, "bins": bins.tolist(), "free": [], "charged": []}
        policy |= {"choices": {}, "by_question": {}}
        for budget in sorted({cell.budget for cell in cells}):
            options = [cell for cell in cells if cell.budget == budget]
            table = np.array([[cell.right, cell.generations, cell.flops] for cell in options]).transpose(1, 2, 0)
            choices = two_fold_choices(table[0], table[2], bins, first_fold)
            right, generations, flops = table[:, np.arange(len(bins)), choices]
            scored = {"right": right, "generations": generations, "flops": flops}
            policy["by_question"][str(budget)] = {field: values.tolist() for field, values in scored.items()}
            name = f"compute-optimal, {kind} bins"
            policy["free"].append(summarise(name, budget, right, generations, flops))
            charged = generations + difficulty.samples, flops + difficulty.flops[kind]
            policy["charged"].append(summarise(f"{name}, estimate charged", budget, right, *charged))
            overall = best_strategies(table[0], table[2], bins)[1 : len(edges) + 2]
            policy["choices"][str(budget)] = [options[index].strategy for index in overall]
    return policies
