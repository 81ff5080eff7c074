"""Accuracy and cost of strategies on one file, each paired with the first.

    python studies/compare.py FILE majority@16 best-of-n@16 beam:width=4@16 [--model M] [--verifier V] [--store S]

A repeated question counts once. Intervals are 95% bootstrap intervals over questions.
Costs and signs of exploitation are means per question.
"""

import argparse
from statistics import fmean

import numpy as np

from mullover import Solver, load_questions
from mullover.settings import DEFAULT_MODEL
from mullover.stats.intervals import over_questions
from mullover.study.cells import Cell
from mullover.study.splits import distinct

COLUMNS = ["strategy", "budget", "accuracy, %", "against the first", "any right, %", "GFLOP", "repeats", "very short"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("entries", nargs="+", metavar="STRATEGY@BUDGET")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier")
    parser.add_argument("--store")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    questions = distinct(load_questions(arguments.file))[: arguments.limit]
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    with Solver(arguments.model, verifier=arguments.verifier, store=arguments.store) as solver:
        baseline = None
        for entry in arguments.entries:
            strategy, _, budget = entry.rpartition("@")
            cell = Cell.measure(solver, questions, strategy, int(budget))
            right = 100.0 * np.array(cell.right)
            gain = "" if baseline is None else "{:+.1f} ({:+.1f} to {:+.1f})".format(*over_questions(right - baseline))
            baseline = right if baseline is None else baseline
            accuracy = "{:.1f} ({:.1f} to {:.1f})".format(*over_questions(right))
            means = [
                100 * fmean(cell.reachable),
                fmean(cell.flops) / 1e9,
                fmean(cell.repeated_steps),
                fmean(cell.very_short),
            ]
            print_row([f"`{strategy}`", budget, accuracy, gain, *(f"{mean:.3g}" for mean in means)])


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
