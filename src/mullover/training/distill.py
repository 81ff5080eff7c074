"""Fine-tune the proposer on the solutions that test-time compute found, so that one greedy pass gets them."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress, count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from mullover.answers.tasks import Task
from mullover.backends.embedded.proposer import embedded
from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.result import Result
from mullover.settings import Progress, Versioned
from mullover.solver import Solver
from mullover.stats.curves import cost_at
from mullover.stats.intervals import lead_over_questions
from mullover.storage.folder import claim, contents, pin_settings, write_whole
from mullover.strategies import Auto, Strategy, needs, parse_strategy
from mullover.strategies.selection import score_of
from mullover.study.cells import Cell
from mullover.study.splits import distinct, training_splits
from mullover.training.language import FEWEST_EXAMPLES, text_of, training_flops, tune
from mullover.training.loop import CHECKPOINT, reporting_to
from mullover.training.recipe import DistillRecipe

CARD, ROUNDS = "distill.json", "rounds"


class Distilled(Versioned):
    training: dict[str, Any] = Field(default_factory=dict)
    report: dict[str, Any] = Field(default_factory=dict)


def distill(
    solver: Solver,
    questions: Sequence[Question],
    out: str | Path,
    *,
    strategy: str | Strategy = "auto",
    held_out: Sequence[Question] | None = None,
    on_progress: Progress = lambda stage, done, total: None,
    **options: Any,
) -> Distilled:
    """Write an ordinary Hugging Face model to `out`. `options` are the fields of `DistillRecipe`.

    Each round searches with the last round's model, and tunes the original afresh on all that was found so far.
    Give the solver a store, and calling it again resumes.
    """
    recipe, folder = DistillRecipe.of(options), Path(out)
    embedded(solver.backend, "distilling")
    if solver.fallback:
        raise InputError("distilling learns from the model's own solutions, so leave --fallback out")
    identity = solver.identify(solver.strategy(strategy, recipe.budget))
    splits = training_splits(distinct(questions), held_out and distinct(held_out), solver.settings.seed)
    solver.checked([*questions, *(held_out or ())])
    with claim(folder, (CARD, ROUNDS, "config.json", "tokenizer.json", "model.safetensors")):
        settings = {**recipe.model_dump(), **solver.describe(), **identity}
        settings["questions"] = contents(questions, held_out or ())
        started = any((folder / name).exists() for name in (CARD, f"{ROUNDS}/1", CHECKPOINT))
        pin_settings(folder, "train distill", settings, started=started)
        if not (folder / CARD).exists():
            card = _Job(solver, recipe, parse_strategy(strategy), splits, on_progress).run(folder)
            shutil.copytree(folder / ROUNDS / str(recipe.rounds), folder, dirs_exist_ok=True)
            write_whole(folder / CARD, card.model_dump_json(indent=2).encode() + b"\n")  # last: it marks the end
        shutil.rmtree(folder / ROUNDS, ignore_errors=True)
    return Distilled.read(folder / CARD)


def worth_learning(result: Result, gold: str | None, task: Task, confidence: float) -> list[Solution]:
    """The solutions that reach the gold, or with no gold a confident winner's, best first and each on its own."""
    if gold is None:
        # A lone solution wins the whole vote, so it must have a verifier's word too.
        lone = score_of(result.candidates[0]) if len(result.candidates) == 1 else 1
        found = result.votes[0].solutions if result.votes and min(result.confidence, lone) >= confidence else []
    else:
        right = task.grades(gold, result.candidates)
        found = [candidate for candidate in result.candidates if right[candidate.answer]]
    finished = [replace(solution, earlier=()) for solution in found if solution.ending == "finished"]
    return sorted(finished, key=score_of, reverse=True)


def queries_to_pay(spent: float, student: Cell, teacher: Sequence[Cell]) -> float | None:
    """Each query saves what the original model would spend to be as accurate, or at most the teacher's largest cost."""
    accuracies, costs = np.array([[cell.right, cell.flops] for cell in teacher]).mean(2).T
    saved = min(cost_at(float(np.mean(student.right)), accuracies, costs), costs.max()) - np.array(student.flops).mean()
    return float(spent / saved) if saved > 0 and np.mean(student.right) > accuracies[0] else None


class _Job:
    def __init__(
        self,
        solver: Solver,
        recipe: DistillRecipe,
        strategy: Strategy,
        splits: dict[str, list[Question]],
        on_progress: Progress,
    ) -> None:
        self._solver, self._recipe, self._strategy, self._on_progress = solver, recipe, strategy, on_progress
        self._base = embedded(solver.backend, "distilling")
        self._parts = splits["training"], splits["validation"]
        self._graded = [question for question in splits["held-out"] if question.gold is not None]
        self._found: dict[Question, dict[str, Solution]] = {question: {} for part in self._parts for question in part}
        self._flops = {"searching": 0.0, "training": 0.0}

    def run(self, folder: Path) -> Distilled:
        solver, recipe = self._solver, self._recipe
        searcher, strategy, students = solver, self._strategy, list[Cell]()
        with ExitStack() as last_round:
            for number in range(1, recipe.rounds + 1):
                self._search(searcher, strategy, f"Searching, round {number}")
                last_round.close()
                texts = self._tune(model := folder / ROUNDS / str(number), folder, f"Training, round {number}")
                searcher = last_round.enter_context(solver.with_model(model))
                students += self._test(searcher, "greedy", [1], f", round {number}")
                if needs(strategy, "verifier") or needs(strategy, "reviser"):
                    strategy = Auto()  # both belong to the original weights
        training = recipe.model_dump() | recipe.optimization().model_dump() | {"solutions": texts}
        return Distilled(training=training, report=self._report(students))

    def _search(self, searcher: Solver, strategy: Strategy, stage: str) -> None:
        questions, recipe, done = list(self._found), self._recipe, count(1)
        if recipe.missed_only and (graded := [question for question in questions if question.gold is not None]):
            greedy = Cell.measure_showing(searcher, graded, "greedy", 1, self._on_progress)
            known = set(compress(graded, greedy.right))
            questions = [question for question in questions if question not in known]
            self._flops["searching"] += sum(filter(None, greedy.flops))

        def keep(index: int, result: Result) -> None:
            kept = self._found[question := questions[index]]
            for solution in worth_learning(result, question.gold, searcher.task, recipe.confidence):
                if len(kept) < recipe.keep:
                    kept.setdefault(solution.text, solution)
            self._flops["searching"] += result.cost.flops or 0
            self._on_progress(stage, next(done), len(questions))

        self._on_progress(stage, 0, len(questions))
        searcher.attempt_all(
            searcher.checked(questions), searcher.strategy(strategy, recipe.budget), recipe.budget, keep
        )

    def _tune(self, model: Path, folder: Path, stage: str) -> int:
        solver, recipe = self._solver, self._recipe
        training, validation = (
            [text_of(self._base, q.text, solution) for q in part for solution in self._found[q].values()]
            for part in self._parts
        )
        if len(training) < FEWEST_EXAMPLES or not validation:
            raise InputError(
                f"too little to learn from: the search found {len(training)} right or confident solutions to train on "
                f"({FEWEST_EXAMPLES} are needed) and {len(validation)} to validate on; "
                "use more or easier questions, or a larger --budget"
            )
        self._flops["training"] += training_flops(self._base, training, recipe)
        if not model.exists():
            on_step = reporting_to(self._on_progress, stage)
            tune(solver, recipe, training, validation, model, folder / CHECKPOINT, on_step, merged=True)
        return len(training)

    def _test(self, solver: Solver, strategy: str | Strategy, budgets: list[int], note: str = "") -> list[Cell]:
        def show(stage: str, done: int, total: int) -> None:
            self._on_progress(stage + note, done, total)

        return [Cell.measure_showing(solver, self._graded, strategy, b, show) for b in budgets if self._graded]

    def _report(self, students: list[Cell]) -> dict[str, Any]:
        report: dict[str, Any] = {"questions": len(self._graded), "flops": self._flops}
        if not students:
            return report
        top, smallest = self._recipe.budget, getattr(self._strategy, "smallest_budget", 1)
        budgets = [
            budget
            for budget in sorted({top, *(2**power for power in range(1, top.bit_length()))})
            if budget >= smallest
        ]
        before, *teacher = self._test(self._solver, "greedy", [1]) + self._test(self._solver, self._strategy, budgets)
        gain = lead_over_questions(np.subtract(students[-1].right, before.right, dtype=float))
        queries = queries_to_pay(sum(self._flops.values()), students[-1], [before, *teacher])
        return report | {
            "before": before.summary(),
            "teacher": [cell.summary() for cell in teacher],
            "after": [cell.summary() for cell in students],
            "gain": gain._asdict(),
            "queries_to_pay": queries if gain.low > 0 else None,
        }
