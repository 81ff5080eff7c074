"""The paper's whole protocol on the synthetic laboratory model, from pretraining to the report. It resumes.

    python -m studies.laboratory --out runs/laboratory [--questions 500] [--budget 256] [--difficulty-samples 2048] ...

Beside `mullover reproduce`'s sweep it makes two more, which the report compares with it: best-of-N under a PRM that
learnt from another model's solutions, and `auto` as `mullover fit` makes it, with a value head.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from laboratory.pretrain import FULL, LARGE, Recipe, pretrain
from laboratory.problems import SPLIT_SIZES, Problem, make_split
from laboratory.solutions import sound_lines
from mullover import Question, Solver
from mullover.backends.embedded.checkpoint import choose_device
from mullover.cli.terminal import progress
from mullover.files.step_labels import LabelledSteps
from mullover.protocol import MODELS, PAPERS_VERIFIER, reproduce, split_training
from mullover.report import write_report
from mullover.settings import Progress
from mullover.stats.intervals import lead_over_questions
from mullover.storage.folder import SAMPLES, drafted
from mullover.study.claims import Claim
from mullover.study.findings import Findings
from mullover.study.optimal import binned, optimal_curve
from mullover.study.sweep import sweep
from mullover.training.fitting import Fit
from mullover.training.verifier import train_verifier

OTHER_LABELS, VALUE_HEAD = "other-labels", "value-head"
MAX_TOKENS = 100  # twice a usual solution
# The paper's learning rates are for models a thousand times as large. These were chosen without the test questions.
VERIFIER = {"learning_rate": 1e-3, "batch": 32}
REVISER = {"lora": 0, "keep": 4, "learning_rate": 3e-3, "epochs": 3, "batch": 32}


def questions_of(problems: list[Problem]) -> list[Question]:
    return [Question(problem.id, problem.question, str(problem.gold)) for problem in problems]


def pretrained(folder: Path, recipe: Recipe, device: str = "cpu") -> Path:
    if not folder.exists():
        print(f"Pretraining {folder}", flush=True)
        with drafted(folder) as draft:
            pretrain(draft, recipe, device=device)
    return folder


def checked_steps(writer: Solver, problems: list[Problem], samples: int) -> Iterator[LabelledSteps]:
    """Another model's solutions, where a step's label is whether the solution is still sound.

    PRM800K's labels stop at the first mistake. A PRM taught so never sees a wrong solution's end, and scores all alike.
    """
    results = writer.solve_all(questions_of(problems), budget=samples, strategy="majority")
    for problem, result in zip(problems, results, strict=True):
        for solution in result.candidates:
            lines, sound = solution.text.split("\n"), sound_lines(problem, solution.text)
            yield LabelledSteps(problem.question, tuple(lines), tuple(float(n < sound) for n in range(len(lines))))


def study(out: Path, small: Path, large: Path, problems: dict[str, list[Problem]], sizes: dict, show: Progress) -> Path:
    """`sizes` has the options of `main`."""
    training, test = questions_of(problems["train"]), questions_of(problems["test"])
    labelling = {name: sizes[name] for name in PAPERS_VERIFIER}
    with Solver(small, max_tokens=MAX_TOKENS, store=out / SAMPLES) as solver:
        reproduce(
            solver,
            training,
            test,
            out,
            budget=sizes["budget"],
            revision_budget=sizes["revision_budget"],
            difficulty_samples=sizes["difficulty_samples"],
            larger={"model": large},
            verifier_recipe=VERIFIER | labelling,
            reviser_recipe=REVISER | {"samples": sizes["revision_samples"], "chain": min(8, sizes["budget"])},
            on_progress=show,
        )
        budgets = list(Findings.load(out).right("best-of-n"))
        how = {"budgets": budgets, "difficulty_samples": 1, "on_progress": show}

        taught = {question.id for question in split_training(training, test, solver.settings.seed)[0]}
        with solver.with_model(large) as writer:
            labelled = list(checked_steps(writer, [p for p in problems["train"] if p.id in taught], sizes["samples"]))
        train_verifier(solver, labelled, out / MODELS / OTHER_LABELS, kind="prm", on_progress=show, **VERIFIER)
        solver.use(out / MODELS / OTHER_LABELS)
        sweep(solver, test, out / OTHER_LABELS, strategies=["best-of-n"], **how)

        Fit(solver, training, budget=max(8, min(16, sizes["budget"]))).run(out / MODELS / VALUE_HEAD, show)
        sweep(solver, test, out / VALUE_HEAD, strategies=["best-of-n", "auto"], **how)
    return write_report(out)


def side_claims(found: Findings, test: list[Problem]) -> list[Claim]:
    """The two that need what only a synthetic task has: true levels, and true labels for another model's steps."""
    by_bins = found.optimal(found.searches, "oracle")
    by_levels = optimal_curve(found.searches, binned([-problem.level for problem in test]), found.first_fold)
    own, others = (sweep.right("best-of-n") for sweep in (found, Findings.load(found.folder / OTHER_LABELS)))
    return [
        Claim(
            "The model's own pass@1 bins questions better than their levels do",
            "its lead in compute-optimal search, over all budgets,",
            lead_over_questions(np.mean((by_bins.right - by_levels.right)[:, 1:], 1)),
        ),
        Claim(
            "Rollout labels beat true labels on another model's solutions",
            "their PRM's lead in best-of-N, at the largest budget,",
            lead_over_questions(own[max(own)] - others[max(own)]),
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--split", default="test", choices=["test", "development"], help="the latter, for a pilot")
    defaults = {"questions": SPLIT_SIZES["test"], "training": SPLIT_SIZES["train"], "budget": 256}
    defaults |= {"revision_budget": 256, "difficulty_samples": 2048, "revision_samples": 64}
    for name, size in (defaults | PAPERS_VERIFIER).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=size, help=f"by default, {size}")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # on matrices this small, threads only stall one another

    out = arguments.out
    problems = {
        "train": make_split("train", arguments.training),
        "test": make_split(arguments.split, arguments.questions),
    }
    small = pretrained(out / MODELS / "small", FULL)
    large = pretrained(out / MODELS / "large", LARGE, str(choose_device("auto")))
    with progress() as show:
        print(study(out, small, large, problems, vars(arguments), show))
    for claim in side_claims(Findings.load(out), problems["test"]):
        print(f"{claim.text}: {claim.verdict}, {claim.figure}")


if __name__ == "__main__":
    main()
