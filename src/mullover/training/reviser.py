"""From labelled questions to a reviser, the verifier of its attempts, and a report on both."""

import asyncio
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from mullover.backends.embedded.proposer import embedded
from mullover.core.concurrency import together
from mullover.core.errors import InputError
from mullover.core.ledger import Ledger
from mullover.core.ports import Reviser
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.reviser import JUDGE, REVISER_CARD, WEIGHTS, ReviserCard, revising_proposer
from mullover.settings import Progress
from mullover.solver import Solver
from mullover.storage.folder import claim, contents, pin_settings, write_whole
from mullover.storage.store import stored_proposer
from mullover.study.splits import split_questions
from mullover.training.examples import Examples
from mullover.training.language import FEWEST_EXAMPLES, text_of, tune
from mullover.training.loop import CHECKPOINT, reporting_to
from mullover.training.recipe import Recipe, ReviserRecipe
from mullover.training.reviser_report import report
from mullover.training.trajectories import trajectories
from mullover.training.verifier import train_on
from mullover.verifiers.card import Owner


def train_reviser(
    solver: Solver,
    questions: Sequence[Question],
    out: str | Path,
    *,
    held_out: Sequence[Question] | None = None,
    on_progress: Progress = lambda stage, done, total: None,
    **options: Any,
) -> ReviserCard:
    """Train a reviser for the solver's model and task, and leave the solver using it. Calling it again resumes.

    `options` are the fields of `ReviserRecipe`.
    """
    recipe, folder = ReviserRecipe.of(options), Path(out)
    base = embedded(solver.backend, "training a reviser")
    judging = Recipe(kind=recipe.kind, samples=recipe.chain, held_out_samples=recipe.chain, **dict(recipe.judge or {}))
    examples = Examples(solver, judging, questions, held_out, revising=True)
    with claim(folder, (REVISER_CARD, WEIGHTS, JUDGE)):
        settings = {**recipe.model_dump(), **solver.describe(), "questions": contents(questions, held_out or ())}
        pin_settings(
            folder, "train reviser", settings, started=any((folder / n).exists() for n in (WEIGHTS, CHECKPOINT))
        )
        if not (folder / REVISER_CARD).exists():
            # The verifier learns from questions of its own: on the reviser's, it would see too few mistakes.
            splits = examples.splits
            tuning, splits["training"] = _split_for_judge(splits["training"], solver.settings.seed)
            if not (folder / WEIGHTS).exists():
                _tune(solver, recipe, tuning, splits["validation"], folder, on_progress)
            proposer = solver.between_passes(lambda: revising_proposer(folder / WEIGHTS, base))
            solver.reviser = Reviser(stored_proposer(proposer, solver.store), None)
            train_on(solver, proposer, examples, folder / JUDGE, settings["questions"], on_progress)
            solver.reviser = solver.between_passes(lambda: solver.wiring.judged(proposer, folder))
            card = ReviserCard(
                owner=Owner.behind(solver.backend),
                training=recipe.model_dump() | recipe.optimization().model_dump() | {"questions": len(tuning)},
                report=report(solver, splits["held-out"], recipe.chain, on_progress),
            )
            write_whole(
                folder / REVISER_CARD, card.model_dump_json(indent=2).encode() + b"\n"
            )  # last: it marks the end
        else:
            solver.use_reviser(folder)
    return ReviserCard.load(folder)


def _split_for_judge(questions: list[Question], seed: int) -> tuple[list[Question], list[Question]]:
    parts = split_questions(questions, {"reviser": 2, "verifier": 1}, seed)
    if not all(parts.values()):
        raise InputError("there are too few distinct questions to train both a reviser and its verifier")
    return parts["reviser"], parts["verifier"]


def _tune(
    solver: Solver,
    recipe: ReviserRecipe,
    training: list[Question],
    validation: list[Question],
    folder: Path,
    on_progress: Progress,
) -> None:
    found = _sample_trajectories(solver, recipe, training + validation, on_progress)
    taught, checked = ([solution for q in part for solution in found[q]] for part in (training, validation))
    revisions = sum(any(turn.steps != solution.steps for turn in solution.earlier) for _, solution in taught)
    if revisions < FEWEST_EXAMPLES or not checked:
        raise InputError(
            f"too little to learn from: {len(taught)} right training samples, {revisions} of them beside a wrong one "
            f"({FEWEST_EXAMPLES} are needed), and {len(checked)} to validate on; "
            "use more questions that the model gets right some of the time, or more --samples"
        )
    on_step = reporting_to(on_progress, "Training the reviser")
    base = embedded(solver.backend, "training")
    texts, checks = ([text_of(base, *pair) for pair in part] for part in (taught, checked))
    tune(solver, recipe, texts, checks, folder / WEIGHTS, folder / CHECKPOINT, on_step, merged=False)


def _sample_trajectories(
    solver: Solver, recipe: ReviserRecipe, questions: list[Question], on_progress: Progress
) -> dict[Question, list[tuple[str, Solution]]]:
    hotter = solver.proposer.at(temperature=recipe.data_temperature)
    found, done = dict[Question, list[tuple[str, Solution]]](), count(1)

    async def work(question: Question) -> None:
        context = solver.context(question.text.strip(), Ledger(), "label", hotter)
        samples = [s for s in await together(map(context.sample, range(recipe.samples))) if s.ending == "finished"]
        is_right = await asyncio.to_thread(solver.task.grades, question.gold or "", samples)
        right, wrong = ([sample for sample in samples if is_right[sample.answer] == kind] for kind in (True, False))
        made = trajectories(right[: recipe.keep], wrong, context.random, recipe.confirm)
        found[question] = [(question.text, solution) for solution in made]
        on_progress("Sampling", next(done), len(questions))

    on_progress("Sampling", 0, len(questions))
    solver.each(questions, work, rows=recipe.samples)
    return found
