"""What to use at which budget, in plain words."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from mullover.core.cost import describe_flops
from mullover.stats.curves import saving
from mullover.stats.intervals import Estimate, lead_over_questions, over_questions
from mullover.study.cells import Cell
from mullover.study.findings import Findings, curves
from mullover.study.matching import Larger, Match


class Choice(NamedTuple):
    budget: int
    strategy: str
    accuracy: Estimate
    compute: str
    best: str | None  # the most accurate, if that is another
    shortfall: Estimate


class Advice(NamedTuple):
    statements: list[str]
    choices: list[Choice]


def advice(found: Findings, matches: list[Match], larger: Larger | None) -> Advice:
    if not found.graded:
        return Advice(["These questions have no gold answers, so only their cost and solutions are shown."], [])
    if len(found.cells) == 1:
        (cell,) = found.cells
        accuracy = "{:.1%} right ({:.1%} to {:.1%})".format(*over_questions(cell.right))
        return Advice([f"At budget {cell.budget}, {cell.strategy} gets {accuracy}."], [])
    choices = [_choose(found.cells, budget) for budget in sorted({cell.budget for cell in found.cells})]
    return Advice([_summary(choices), *_saving(found), *_larger(matches), *_as_they_stand(found, larger)], choices)


def _choose(cells: list[Cell], budget: int) -> Choice:
    """The cheapest that the most accurate does not measurably beat."""
    options = sorted((cell for cell in cells if cell.budget == budget), key=_flops)
    best = max(options, key=lambda cell: sum(cell.right))
    gaps = ((cell, lead_over_questions(np.subtract(cell.right, best.right, dtype=float))) for cell in options)
    cell, gap = next((cell, gap) for cell, gap in gaps if gap.high >= 0)
    other = None if cell is best else best.strategy
    return Choice(budget, cell.strategy, over_questions(cell.right), describe_flops(_flops(cell)), other, gap)


def _flops(cell: Cell | Larger) -> float:
    return float(np.mean(np.array(cell.flops, float)))


def _summary(choices: list[Choice]) -> str:
    spans: list[list[Choice]] = []
    for choice in choices:
        if not spans or spans[-1][0].strategy != choice.strategy:
            spans.append([])
        spans[-1].append(choice)
    parts = [
        f"{first.strategy} "
        + (f"from budget {first.budget} to {rest[-1].budget}" if rest else f"at budget {first.budget}")
        for first, *rest in spans
    ]
    return f"Use {'; '.join(parts)}."


def _saving(found: Findings) -> list[str]:
    named = curves(found.cells)
    baseline = next((name for name in ("best-of-n", "majority") if name in named), None)
    if not baseline or "auto" not in named or not (ratio := saving(named[baseline], named["auto"])):
        return []
    if not ratio.mean:
        return [f"At these budgets, auto does not make 90% of the gain that {baseline} makes."]
    times = "{:.1f} times ({:.1f} to {:.1f})".format(*ratio)
    return [f"{baseline} needs {times} the FLOPs of auto, to get 90% of the way from its first accuracy to its best."]


def _as_they_stand(found: Findings, larger: Larger | None) -> list[str]:
    """For a user who pays for no pretraining."""
    if larger is None:
        return []
    best = max(found.cells, key=lambda cell: (sum(cell.right), -_flops(cell)))
    theirs, ours = (f"{fmean(one.right):.1%} for {describe_flops(_flops(one))}" for one in (larger, best))
    return [f"Pretraining aside, the larger model gets {theirs} a question, and this one at best {ours}."]


def _larger(matches: list[Match]) -> list[str]:
    overall = [match for match in matches if (match.questions, match.accounting) == ("all", matches[-1].accounting)]
    verdicts = "; ".join(
        f"at R = {match.ratio:g}, {match.verdict.replace('not measured', 'past the budgets measured')}"
        for match in overall
    )
    return [f"The better buy against a larger model ({overall[0].accounting}): {verdicts}."] if overall else []
