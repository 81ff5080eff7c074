"""Accuracy against FLOPs for a small model, a larger one, and the small one with the larger as its fallback.

    python studies/fallback.py FILE --store S [--model M] [--policy P] [--fallback LARGE] [--limit 100]

The larger model answers greedily. A repeated question counts once. Intervals are 95% bootstrap intervals.
"""

import argparse

import numpy as np

from mullover import Solver, load_questions
from mullover.stats.intervals import over_questions
from mullover.study.cells import Cell
from mullover.study.splits import distinct

BUDGETS = (1, 2, 4, 16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--store", required=True)
    parser.add_argument("--model")
    parser.add_argument("--policy")
    parser.add_argument("--fallback", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--limit", type=int, default=100)
    arguments = parser.parse_args()
    questions = distinct(load_questions(arguments.file))[: arguments.limit]

    with Solver(arguments.fallback, store=arguments.store) as solver:
        large = Cell.measure(solver, questions, "greedy", 1)
    rows = {"the larger model, greedy": large}
    for name, fallback in {"alone": None, "with the fallback": arguments.fallback}.items():
        with Solver(arguments.model, policy=arguments.policy, fallback=fallback, store=arguments.store) as solver:
            rows |= {f"`auto` at {size}, {name}": Cell.measure(solver, questions, "auto", size) for size in BUDGETS}

    print("| | accuracy, % | against the larger model | GFLOP a question | generations |")
    for name, cell in rows.items():
        right = 100.0 * np.array(cell.right)
        accuracy = "{:.0f} ({:.0f} to {:.0f})".format(*over_questions(right))
        gain = "{:+.0f} ({:+.0f} to {:+.0f})".format(*over_questions(right - 100.0 * np.array(large.right)))
        print(f"| {name} | {accuracy} | {gain} | {np.mean(cell.flops) / 1e9:.0f} | {np.mean(cell.generations):.2f} |")


if __name__ == "__main__":
    main()
