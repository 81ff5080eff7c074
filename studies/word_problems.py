"""Two small real models against SmolLM2-1.7B, on test questions that nothing was trained or tuned on. It resumes.

    python -m studies.word_problems runs/splits --out runs/word-problems [--reviser DIR]

Half the questions are MAWPS's and half SVAMP's. The 360M model uses the shipped verifier and policy, and `--reviser` if
one is given. The 135M model gets its own from `fit`, on training questions.
"""

import argparse
from pathlib import Path

from mullover import Question, Solver, load_questions
from mullover.cli.terminal import progress
from mullover.report import write_report
from mullover.settings import Progress
from mullover.storage.folder import SAMPLES
from mullover.study.findings import Findings
from mullover.study.matching import Exchange, Larger
from mullover.study.run import run
from mullover.study.splits import distinct, shuffled
from mullover.study.sweep import sweep
from mullover.training.fitting import Fit

MODEL, LARGE = "HuggingFaceTB/SmolLM2-{}-Instruct", "1.7B"
PARAMETERS = {"135M": 134.5e6, "360M": 361.8e6, LARGE: 1711.4e6}
PRETRAINING_TOKENS = {"135M": 2e12, "360M": 4e12, LARGE: 11e12}

BUDGETS = [1, 2, 4, 8, 16, 32]
SAMPLED = ["majority", "best-of-n", "best-of-n:steps=min", "best-of-n:steps=product", "auto", ("greedy", [1])]
BEAM, LOOKAHEAD = ("beam:width=4", [4, 16]), ("lookahead:k=3,width=4", [16])
GRIDS = {"360M": [*SAMPLED, BEAM, LOOKAHEAD], "135M": [*SAMPLED, BEAM]}
REVISIONS = [
    *((f"revise:chains={chains}{rule}", [1, 2, 4]) for chains in ("1", "all") for rule in ("", ",select=majority")),
    ("revise:chains=sqrt", [4]),
]
DIFFICULTY_SAMPLES = 16
FITTED_ON, FITTED_BUDGET = 500, 8


def untouched(splits: Path, count: int) -> list[Question]:
    sources = [distinct(load_questions(splits / f"{name}-test.jsonl")) for name in ("mawps", "svamp")]
    return shuffled([question for source in sources for question in shuffled(source, 0)[: count // 2]], 0)


def study(size: str, questions: list[Question], arguments: argparse.Namespace, show: Progress) -> None:
    out, reviser = arguments.out, arguments.reviser if size == "360M" else None
    with Solver(MODEL.format(size), reviser=reviser, store=out / SAMPLES) as solver:
        if solver.verifier is None:
            training = load_questions(arguments.splits / "mawps-train.jsonl", limit=FITTED_ON)
            Fit(solver, training, budget=FITTED_BUDGET).run(out / f"{size}-policy", show)
        how = {"budgets": BUDGETS, "difficulty_samples": DIFFICULTY_SAMPLES, "on_progress": show}
        sweep(solver, questions, out / size, strategies=GRIDS[size] + REVISIONS * bool(reviser), **how)
    with Solver(MODEL.format(LARGE), store=out / SAMPLES) as solver:
        run(solver, questions, out / LARGE, budget=1, strategy="greedy")
    exchange = Exchange(
        size=PARAMETERS[LARGE] / PARAMETERS[size], data=PRETRAINING_TOKENS[LARGE] / PRETRAINING_TOKENS[size]
    )
    found = Findings.load(out / size)
    Larger.from_run(out / LARGE, found, exchange).keep_beside(found)
    print(write_report(out / size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("splits", type=Path, help="the folder that studies/split.py wrote")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--reviser", help="one for the 360M model")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--models", nargs="+", choices=GRIDS, default=list(GRIDS))
    arguments = parser.parse_args()
    questions = untouched(arguments.splits, arguments.questions)
    for size in arguments.models:
        with progress() as show:
            study(size, questions, arguments, show)


if __name__ == "__main__":
    main()
