"""The paper's whole protocol for one model: its verifiers and reviser, its sweeps, and the larger model's run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mullover.core.errors import InputError
from mullover.core.question import Question
from mullover.report import write_report
from mullover.settings import Progress, check_budget
from mullover.solver import Solver
from mullover.study.findings import Findings
from mullover.study.matching import Exchange, Larger
from mullover.study.run import run
from mullover.study.splits import apart_from, distinct, split_questions
from mullover.study.sweep import Entry, check_sweep, sweep
from mullover.training.fitting import FEWEST_QUESTIONS, SMALLEST_BUDGET, Fit
from mullover.training.recipe import Recipe, ReviserRecipe, VerifierTuning
from mullover.training.reviser import train_reviser
from mullover.training.verifier import train_verifier

MODELS, LARGER_RUN = "models", "larger"  # in the sweep's folder
SAMPLING = ["majority", "best-of-n", "best-of-n:steps=min", "best-of-n:steps=product", "auto"]
SEARCHES = [
    "beam:width=4",
    "beam:width=sqrt",
    "lookahead:k=1,width=sqrt",
    "lookahead:k=3,width=4",
    "lookahead:k=3,width=sqrt",
]
REVISIONS = [
    "revise:chains=1",
    "revise:chains=sqrt",
    "revise:chains=all",
    "revise:chains=1,select=majority",
    "revise:chains=all,select=majority",
    "revise:chains=1,judge=base",
]
PAPERS_VERIFIER = {"samples": 16, "rollouts": 16}
POLICY_SHARE, MOST_FOR_POLICY, POLICY_BUDGET = 0.25, 500, 16


def reproduce(
    solver: Solver,
    training: Sequence[Question],
    test: Sequence[Question],
    out: str | Path,
    *,
    budget: int = 256,
    revision_budget: int | None = None,
    difficulty_samples: int = 2048,
    verifier: str | Path | None = None,
    larger: Mapping[str, Any] | None = None,
    verifier_recipe: Mapping[str, Any] | None = None,
    reviser_recipe: Mapping[str, Any] | None = None,
    on_progress: Progress = lambda stage, done, total: None,
) -> Path:
    """Returns the report's page. Each stage resumes, and only the sweeps and the larger model see `test`.

    A `verifier` takes the place of the PRM that would be trained. `larger` holds the arguments of `Solver.with_model`,
    and the recipes the fields of `Recipe` and `ReviserRecipe`. A served model gets no reviser. Revisions cost most,
    since each reads earlier attempts, so a `revision_budget` may end them below `budget`.
    """
    folder, test, models = Path(out), distinct(test), Path(out, MODELS)
    judging = Recipe.of(PAPERS_VERIFIER | dict(verifier_recipe or {})).model_dump(exclude={"kind"})
    alike = {name: judging[name] for name in VerifierTuning.model_fields}  # or the two ORMs could not be compared
    revising = ReviserRecipe.of({"kind": "orm", "judge": alike} | dict(reviser_recipe or {})).model_dump()
    check_budget(budget)
    check_budget(revision_budget := budget if revision_budget is None else revision_budget, "--revision-budget")
    check_sweep(solver, test, difficulty_samples)
    solver.checked([*test, *training])
    if reason := solver.backend.lacks("steps"):
        raise InputError(f"the paper's searches cannot run here: {reason}")
    teaching, fitting = split_training(training, test, solver.settings.seed)
    if verifier:
        solver.use(verifier)

    def stage(name: str) -> Progress:
        return lambda part, done, total: on_progress(f"{name}: {part}", done, total)

    exchange = _run_larger(solver, larger, test, folder / LARGER_RUN, stage("Larger model")) if larger else None
    for kind in ["orm"] if verifier else ["prm", "orm"]:
        train_verifier(solver, teaching, models / kind, kind=kind, on_progress=stage(kind.upper()), **judging)
    if not solver.settings.base_url:
        train_reviser(solver, teaching, models / "reviser", on_progress=stage("Reviser"), **revising)

    solver.use(models / "orm")
    how: dict[str, Any] = {"budgets": _doubling(budget), "difficulty_samples": 1, "on_progress": stage("ORM")}
    sweep(solver, test, folder / "orm", strategies=["best-of-n"], **how)
    fitted_for = max(SMALLEST_BUDGET, min(budget, POLICY_BUDGET))
    Fit(solver, fitting, budget=fitted_for, verifier=verifier or models / "prm").run(models / "policy", stage("auto"))
    how |= {"difficulty_samples": difficulty_samples, "on_progress": on_progress}
    sweep(solver, test, folder, strategies=_grid(solver, budget, revision_budget), **how)
    if exchange:
        found = Findings.load(folder)
        if kept := Larger.beside(found):  # `mullover flops` may have told the pretraining tokens
            exchange = exchange.model_copy(update={"data": kept.exchange.data})
        Larger.from_run(folder / LARGER_RUN, found, exchange).keep_beside(found)
    return write_report(folder)


def split_training(
    training: Sequence[Question], test: Sequence[Question], seed: int
) -> tuple[list[Question], list[Question]]:
    """For the verifiers and the reviser, and for `auto`'s policy, which must meet the verifier's own mistakes."""
    questions = distinct(apart_from(test, [question for question in training if question.gold is not None]))
    size = min(max(POLICY_SHARE * len(questions), 1.2 * FEWEST_QUESTIONS), MOST_FOR_POLICY)
    if len(questions) < 2 * size:
        raise InputError(f"{len(questions)} distinct training questions are too few; {2 * size:.0f} are needed")
    teaching, fitting = split_questions(questions, {"teaching": len(questions) - size, "fitting": size}, seed).values()
    return teaching, fitting


def _run_larger(
    solver: Solver, larger: Mapping[str, Any], test: list[Question], out: Path, on_progress: Progress
) -> Exchange:
    """It runs first, so that a wrong name is refused at once and its memory is free for the rest."""
    with solver.with_model(**larger) as other:
        if (size := (other.backend.parameters or 0) / (solver.backend.parameters or 1)) <= 1:
            raise InputError("--larger must have more parameters than --model; for a server, pass --larger-parameters")
        how: dict[str, Any] = {"budget": 1, "strategy": "greedy"}
        run(other, test, out, on_progress=lambda tally: on_progress("greedy", tally.questions, len(test)), **how)
    return Exchange(size=size)


def _grid(solver: Solver, budget: int, revision_budget: int) -> list[Entry]:
    grid: list[Entry] = [*SAMPLING, *((search, _doubling(budget)[1:]) for search in SEARCHES)]
    if solver.reviser:
        budgets, fours = _doubling(revision_budget), [4**power for power in range(1, revision_budget.bit_length())]
        grid += [(revision, budgets) for revision in REVISIONS]
        grid += [(f"revise:chains={chains}", [each for each in budgets if each > chains]) for chains in fours]
    return grid


def _doubling(largest: int) -> list[int]:
    return sorted({*(2**power for power in range(largest.bit_length())), largest})
