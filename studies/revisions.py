"""What a reviser is good for: the sequential-to-parallel ratio by difficulty, and `revise-beam` beside its parents.

    python studies/revisions.py FILE --out DIR --reviser R [--model M] [--verifier V] [--budget 128] [--store S]

Difficulty is the base model's pass@1. Each comparison at equal FLOPs reads the other strategy off its own curve over
budgets, with a 95% paired bootstrap interval.
"""

import argparse
from pathlib import Path

import numpy as np

from mullover import Solver, load_questions
from mullover.settings import DEFAULT_MODEL
from mullover.stats.intervals import over_questions
from mullover.study.cells import Cell, curve_of
from mullover.study.findings import Findings
from mullover.study.splits import distinct
from mullover.study.sweep import sweep

PARENTS = ["beam:width=4", "revise:chains=4", "revise:chains=all"]


def show_ratios(summary: dict, cells: list[Cell]) -> None:
    bins = np.array(summary["policies"]["oracle"]["bins"])
    print("| chains | all questions |", *(f"bin {number} ({(bins == number).sum()}) |" for number in np.unique(bins)))
    for cell in cells:
        right = 100.0 * np.array(cell.right)
        overall = "{:.1f} ({:.1f} to {:.1f})".format(*over_questions(right))
        by_bin = (f"{right[bins == number].mean():.0f} |" for number in np.unique(bins))
        print(f"| {cell.strategy} | {overall} |", *by_bin, f"{np.mean(cell.flops):.3g} FLOPs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--reviser", required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier")
    parser.add_argument("--budget", type=int, default=128)
    parser.add_argument("--store")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    questions, budget = distinct(load_questions(arguments.file))[: arguments.limit], arguments.budget
    how = {"verifier": arguments.verifier, "reviser": arguments.reviser, "store": arguments.store}
    with Solver(arguments.model, **how) as solver:
        ratios = [f"revise:chains={chains}" for chains in sorted({budget, *(4**n for n in range(8) if 4**n < budget)})]
        summary = sweep(solver, questions, arguments.out, strategies=ratios, budgets=[budget])
        show_ratios(summary, Findings.load(arguments.out).cells)

        curves = {}
        for strategy in ("revise-beam", *PARENTS):
            budgets = [8, 16, 32] if strategy == "revise-beam" else [4, 8, 16, 32, 64, 128]
            cells = [Cell.measure(solver, questions, strategy, size) for size in budgets]
            curves[strategy] = curve_of(cells)
            print(
                strategy,
                *(f"{c.budget}: {np.mean(c.right):.1%} for {np.mean(c.flops):.3g};" for c in cells),
                flush=True,
            )
    ours = curves["revise-beam"]
    for right, flops in zip(ours.right.T, ours.cost.mean(0), strict=True):
        for parent in PARENTS:
            gain = over_questions(100 * (right - curves[parent].right_at(flops)))
            beyond = " (past its largest cost)" * bool(flops > curves[parent].cost.mean(0).max())
            print(
                f"revise-beam at {flops:.3g} FLOPs against {parent}{beyond}:",
                "{:+.1f} ({:+.1f} to {:+.1f})".format(*gain),
            )


if __name__ == "__main__":
    main()
