"""How many times fewer FLOPs `auto` needs than weighted best-of-N, with every cost charged.

    python studies/savings.py FILE --policy DIR [--model M] [--largest 256] [--store S]

Best-of-N uses the policy's own verifier, and also `--verifier` if one is given. Each N is the mean of up to four
disjoint sets of samples. `--paper DIR` sweeps the paper's searches into DIR, for its policy with the estimate free.
`--fitted-on FILE` fits policies with fewer ingredients on that file, to show what each gives.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from mullover import Question, Solver, load_questions
from mullover.allocation.policy import Arm, Policy
from mullover.settings import DEFAULT_BUDGET, DEFAULT_MODEL
from mullover.stats.curves import Curve, saving
from mullover.strategies import BestOfN, Context, Outcome, Strategy
from mullover.study.cells import Cell
from mullover.study.findings import Findings
from mullover.study.splits import distinct
from mullover.study.sweep import sweep
from mullover.training.arms import arms_for, record

AUTO_BUDGETS = (
    256,
    64,
    32,
    16,
    12,
    8,
    6,
    4,
    3,
    2,
    1,
)  # the largest first: it draws most of what the others will ask for
SETS = 4
PAPER = {"strategies": ["best-of-n", "beam:width=4", "beam:width=sqrt", "lookahead:k=3"], "budgets": [1, 4, 8, 16, 64]}


async def best_of_set(nth: int, context: Context, budget: int) -> Outcome:
    return await BestOfN()(context.apart(nth * budget), budget)


def curve(name: str, solver: Solver, questions: list[Question], runs: dict[int, list[str | Strategy]]) -> Curve:
    """At each budget, the mean of its `runs`."""
    points = {}
    for budget, strategies in runs.items():
        cells = [Cell.measure(solver, questions, strategy, budget) for strategy in strategies]
        points[budget] = np.mean([[cell.right, cell.flops, cell.generations] for cell in cells], 0)
        print("{} at {}: {:.1%} right, {:.3g} FLOPs".format(name, budget, *points[budget].mean(1)), flush=True)
    return Curve(*np.stack([points[budget] for budget in sorted(points)], -1))


def with_fewer_ingredients(solver: Solver, measure: partial, questions: list[Question], more: bool) -> dict[str, Curve]:
    fitted, found = solver.policy, {}
    arms = [*arms_for([], DEFAULT_BUDGET), *fitted.arms]

    def refit(name: str, tried: list[Arm], chosen: list[int]) -> None:
        bank = record(solver, questions, tried, lambda *_: None)
        solver.policy = Policy.fit(bank, tried, chosen, fitted.sampling, seed=0)
        found[name] = measure(name)

    solver.policy = None
    found["no policy"] = measure("no policy")
    refit("plain samples", arms[:1], [0])
    if more:
        solver.verifier.scores_prompts = False
        refit("no estimate from the prompt", arms, list(range(1, len(arms))))
        solver.verifier.scores_prompts = True
    solver.policy = fitted
    return found


def papers_policies(solver: Solver, questions: list[Question], out: str) -> dict[str, Curve]:
    sweep(solver, questions, out, **PAPER)
    found = Findings.load(Path(out))
    return {f"the paper's policy, {kind} bins": found.optimal(found.cells, kind) for kind in ("oracle", "predicted")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--policy", help="by default, the shipped one")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier")
    parser.add_argument("--largest", type=int, default=256, help="the baseline's largest N")
    parser.add_argument("--largest-auto", type=int, default=256, help="the largest budget for auto")
    parser.add_argument("--paper")
    parser.add_argument("--fitted-on")
    parser.add_argument("--without-estimate", action="store_true", help="with --fitted-on; it draws new searches")
    parser.add_argument("--store")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    questions, largest = distinct(load_questions(arguments.file))[: arguments.limit], arguments.largest
    sizes = [2**power for power in range(largest.bit_length())]
    sets = {n: [partial(best_of_set, nth) for nth in range(min(SETS, largest // n))] for n in sizes}
    with Solver(arguments.model, policy=arguments.policy, store=arguments.store) as solver:
        auto = partial(
            curve,
            solver=solver,
            questions=questions,
            runs={b: ["auto"] for b in AUTO_BUDGETS if b <= arguments.largest_auto},
        )
        ours = {"as fitted": auto("as fitted")}
        if arguments.fitted_on:
            others = distinct(load_questions(arguments.fitted_on))
            ours |= with_fewer_ingredients(solver, auto, others, arguments.without_estimate)
        baselines = {}
        for name in ["the same verifier", *["--verifier"] * bool(arguments.verifier)]:
            if name == "--verifier":
                solver.use(arguments.verifier)
            baselines[f"best-of-n, {name}"] = curve(f"best-of-n, {name}", solver, questions, sets)
            if arguments.paper:
                found = papers_policies(solver, questions, arguments.paper)
                baselines |= {f"{policy}, {name}": found[policy] for policy in found}
    for name, own in ours.items():
        for against, baseline in baselines.items():
            if own is not ours["as fitted"] and "paper" in against:
                continue
            found = saving(baseline, own)
            print(f"auto, {name}, against {against}:", found and "{:.2f}x ({:.2f} to {:.2f})".format(*found))


if __name__ == "__main__":
    main()
