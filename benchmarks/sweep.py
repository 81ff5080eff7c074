"""A sweep against its own cells run apart, and whether they give the same results.

    python -m benchmarks.sweep QUESTION_FILE [--model M --policy DIR --precision float64 --limit 32 --largest 256]

The cells are majority, best-of-N and auto, at each power of two. Apart, each starts with an empty cache and no store.
The sweep's clock also takes in its store, its files and its difficulty samples. Loading is off both clocks. Only
float64 promises equal results, since batch shape moves float32's logits.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.workload import timed
from mullover import Solver, load_questions
from mullover.study.cells import Cell
from mullover.study.findings import Findings
from mullover.study.sweep import sweep

STRATEGIES = ["majority", "best-of-n", "auto"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    for name in ("--model", "--policy"):
        parser.add_argument(name)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--limit", type=int, default=32)
    parser.add_argument("--largest", type=int, default=256)
    parser.add_argument("--difficulty-samples", type=int, default=16)
    arguments = parser.parse_args()
    questions = load_questions(arguments.file, limit=arguments.limit)
    budgets = [2**power for power in range(arguments.largest.bit_length())]
    how = {"model": arguments.model, "policy": arguments.policy, "precision": arguments.precision}

    def alone(strategy: str, budget: int) -> Cell:
        solver.between_passes(solver.backend.scheduler.clear)
        return Cell.measure(solver, questions, strategy, budget)

    with Solver(**how) as solver:
        alone("auto", 2)  # the warm-up
        apart, cells = timed(lambda: [alone(strategy, budget) for strategy in STRATEGIES for budget in budgets])
    with TemporaryDirectory() as out, Solver(**how, store=Path(out, "samples.sqlite")) as solver:
        grid = {"strategies": STRATEGIES, "budgets": budgets, "difficulty_samples": arguments.difficulty_samples}
        together, _ = timed(lambda: sweep(solver, questions, out, **grid))
        pairs = list(zip(cells, Findings.load(Path(out)).cells, strict=True))
    print(f"apart: {apart:.1f} s; as a sweep: {together:.1f} s, which is {together / apart:.2f} of that")
    print(f"{sum(one == other for one, other in pairs)} of {len(pairs)} cells are the same in every field")
    for one, other in pairs:
        for name, values in one:
            if values != getattr(other, name):
                print(f"{one.strategy} at {one.budget} differs in {name}: {values} against {getattr(other, name)}")


if __name__ == "__main__":
    main()
