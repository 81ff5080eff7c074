"""Whether saved FLOPs are saved time: each strategy's seconds on one file, from a cold cache and with no store.

    python -m benchmarks.strategies QUESTION_FILE best-of-n@16 auto@8 [--model M --policy DIR --limit 64]

Loading is off the clock. With --singly the questions are put one at a time, as `mullover solve` puts them.
"""

import argparse
import time

from mullover import Solver, load_questions
from mullover.settings import DEFAULT_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("entries", nargs="+", metavar="STRATEGY@BUDGET")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--policy")
    parser.add_argument("--limit", type=int, default=64)
    parser.add_argument("--singly", action="store_true")
    arguments = parser.parse_args()

    questions = load_questions(arguments.file, limit=arguments.limit)
    files = [[question] for question in questions] if arguments.singly else [questions]
    with Solver(arguments.model, policy=arguments.policy) as solver:
        for entry in arguments.entries:
            strategy, _, budget = entry.rpartition("@")
            solver.between_passes(solver.backend.scheduler.clear)
            started = time.perf_counter()
            results = [one for file in files for one in solver.solve_all(file, budget=int(budget), strategy=strategy)]
            seconds, teraflops = time.perf_counter() - started, sum(result.cost.flops for result in results) / 1e12
            print(f"{entry}: {seconds:.1f} s, {teraflops:.3g} TFLOP, {seconds / teraflops:.2f} s for each", flush=True)


if __name__ == "__main__":
    main()
