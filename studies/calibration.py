"""How well `auto`'s confidence tells whether it is right, beside the winner's share of the votes in the same run.

python studies/calibration.py FILE [--policy DIR] [--model M] [--budget 4,16] [--store S]
"""

import argparse

import numpy as np

from mullover import Solver, load_questions
from mullover.settings import DEFAULT_MODEL
from mullover.stats.intervals import over_questions
from mullover.study.splits import distinct
from mullover.training.report import calibration_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--policy", help="by default, the shipped one")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--budget", default="4,16")
    parser.add_argument("--store")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    questions = distinct(load_questions(arguments.file))[: arguments.limit]
    with Solver(arguments.model, policy=arguments.policy, store=arguments.store) as solver:
        for budget in map(int, arguments.budget.split(",")):
            results = solver.solve_all(questions, budget=budget)
            right = np.array([solver.task.is_right(q.gold, r.answer) for q, r in zip(questions, results, strict=True)])
            confidence = np.array([result.confidence for result in results])
            share = np.array([len(r.votes[0].solutions) / len(r.candidates) if r.votes else 0 for r in results])
            ours, theirs = (confidence - right) ** 2, (share - right) ** 2
            print(
                f"budget {budget}, {len(questions)} questions: {right.mean():.1%} right, mean confidence "
                f"{confidence.mean():.1%}, calibration error {calibration_error(confidence, right):.3f}, "
                f"Brier {ours.mean():.3f} against {theirs.mean():.3f} for the vote share, "
                "a gain of {:.3f} ({:.3f} to {:.3f})".format(*over_questions(theirs - ours))
            )


if __name__ == "__main__":
    main()
