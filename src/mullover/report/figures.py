"""Which figures a folder's results can fill, and their numbers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from scipy.stats import binomtest

from mullover.report.chart import Chart, Point
from mullover.stats.curves import Curve
from mullover.stats.intervals import Estimate, over_questions
from mullover.study.cells import Cell
from mullover.study.findings import REVISING, Findings, curves
from mullover.study.matching import AS_THE_PAPER, Larger, Match, accountings
from mullover.study.optimal import Binning

GENERATIONS, FLOPS = "Generations a question", "FLOPs a question"
STEP_RULES = {"best-of-n": "last step", "best-of-n:steps=min": "minimum", "best-of-n:steps=product": "product"}
SELECTIONS = {
    "revise:chains=1": "sequential, verifier",
    "revise:chains=all": "parallel, verifier",
    "revise:chains=1,select=majority": "sequential, vote",
    "revise:chains=all,select=majority": "parallel, vote",
    "revise:chains=1,judge=base": "sequential, the base model's verifier",
}
TOKENS = ("read by the model", "written by the model", "read by the verifier")
CONFIDENCE_BINS, FEWEST_IN_A_BIN = 5, 5
PAPERS_BUDGET = 128  # of its ratio by difficulty

Groups = Mapping[str, np.ndarray | slice]
EVERY: Groups = {"": slice(None)}


class Section(NamedTuple):
    title: str
    charts: list[Chart]


def sections(found: Findings, larger: Larger | None, matches: list[Match]) -> list[Section]:
    parts = {
        "Accuracy and cost": _accuracy(found),
        "A strategy for each difficulty": _optimal(found),
        "Revisions": _revisions(found),
        "Verifiers": _verifiers(found),
        "A larger model, or more thinking?": _matched(found, larger, matches) if larger else (),
        "Confidence": _calibration(found.cells),
    }
    parts = {**(parts if found.graded else {}), "Where the compute went": _spending(found.cells)}
    filled = [Section(title, [chart for chart in charts if chart.points]) for title, charts in parts.items()]
    return [section for section in filled if section.charts]


def curve_points(named: Mapping[str, Curve | None], axis: str, groups: Groups = EVERY) -> list[Point]:
    return [
        Point(name, float(cost), over_questions(right), panel)
        for panel, members in groups.items()
        for name, curve in named.items()
        if curve is not None
        for cost, right in zip(
            (curve.cost if axis == FLOPS else curve.samples)[members].mean(0), curve.right[members].T, strict=True
        )
        if cost > 0  # not where FLOPs are unknown
    ]


def _panels(found: Findings) -> Groups:
    ends = {0: ", easiest", len(found.bins) - 1: ", hardest"}
    bins = enumerate(found.bins.items() if len(found.bins) > 1 else ())
    return {f"{name.capitalize()}{ends.get(place, '')} ({members.sum()})": members for place, (name, members) in bins}


def _headline(cells: Sequence[Cell]) -> list[Cell]:
    """Step rules and ratios have figures of their own, and would crowd the others."""
    ratios = {cell.strategy for cell in cells if cell.method == "revise"}
    aside = {*list(STEP_RULES)[1:], *(ratios - {"revise:chains=sqrt"} if "revise:chains=sqrt" in ratios else ())}
    return [cell for cell in cells if cell.strategy not in aside] or list(cells)


def _accuracy(found: Findings) -> Iterator[Chart]:
    named = curves(_headline(found.cells)) if len(found.cells) > 1 else {}
    unit = "A generation is the paper's unit: one sampled solution, or one place in a search."
    charged = "Every cost is charged: the question, discarded branches, lookahead and the verifier."
    binned = (
        "Bins are fifths of the questions, as near as ties allow, by pass@1 on samples that no strategy is scored on."
    )
    for name, noun, axis, caption in [("budget", "budget", GENERATIONS, unit), ("flops", "FLOPs", FLOPS, charged)]:
        yield Chart(name, f"Accuracy against {noun}", caption, curve_points(named, axis), axis)
    for name, noun, axis in [("budget", "budget", GENERATIONS), ("flops", "FLOPs", FLOPS)]:
        points = curve_points(named, axis, _panels(found))
        yield Chart(f"{name}-by-bin", f"Accuracy against {noun}, by difficulty", binned, points, axis)


def _optimal(found: Findings) -> Iterator[Chart]:
    named = curves(found.cells)
    for family, cells in {"search": found.searches, "revisions": found.ratios}.items():
        if len({cell.strategy for cell in cells}) < 2:
            continue
        plain = ["majority", "best-of-n", "auto"] if family == "search" else ["revise:chains=all", "revise:chains=1"]
        shown = {name: named.get(name) for name in plain}
        shown |= {f"{kind} bins": found.optimal(cells, kind) for kind in get_args(Binning)}
        caption = (
            "For each bin and budget, the best strategy is picked on half the questions and scored on the rest. "
            "Oracle bins need the gold answers; predicted bins use the verifier. As in the paper, binning is free here."
        )
        yield Chart(
            f"optimal-{family}", f"Compute-optimal {family}", caption, curve_points(shown, GENERATIONS), GENERATIONS
        )
        shown["predicted bins, estimate charged"] = found.optimal(cells, "predicted", charged=True)
        caption = "The same in FLOPs, and once more with the samples that place a question in its bin on the bill."
        title = f"Compute-optimal {family}, against FLOPs"
        yield Chart(f"optimal-{family}-flops", title, caption, curve_points(shown, FLOPS), FLOPS)


def _revisions(found: Findings) -> Iterator[Chart]:
    chained, points = [cell for cell in found.cells if cell.method in REVISING and all(cell.chains)], []
    for cell in sorted(chained, key=_chain_length)[-1:]:
        firsts = np.array([np.mean([chain[: _chain_length(cell)] for chain in own], 0) for own in cell.chains])
        points = [Point(cell.strategy, place, over_questions(right)) for place, right in enumerate(firsts.T, 1)]
    caption = "The share of attempts that are right at each place in the longest chains, with nothing selected."
    yield Chart("revisions", "Pass@1 along a chain of revisions", caption, points, "Attempt", "Pass@1", "steps")

    named = curves(found.cells)
    ends = {label: named[strategy] for strategy, label in SELECTIONS.items() if strategy in named}
    caption = "One chain against parallel attempts, by how the answer is picked. The verifier is the reviser's own."
    yield Chart(
        "selection",
        "Picking among revisions",
        caption,
        curve_points(ends if len(ends) > 1 else {}, GENERATIONS),
        GENERATIONS,
    )

    ratios = {(c.budget, _ratio(c)): c for c in found.ratios}
    budgets = [budget for budget in {budget for budget, _ in ratios} if sum(b == budget for b, _ in ratios) > 1]
    axis, caption = (
        "Attempts in a chain, over the number of chains",
        "All parallel on the left, one chain on the right.",
    )
    points = [Point(f"budget {b}", r, over_questions(c.right)) for (b, r), c in sorted(ratios.items()) if b in budgets]
    yield Chart("ratio", "Sequential against parallel", caption, points, axis)
    shown = PAPERS_BUDGET if PAPERS_BUDGET in budgets else max(budgets, default=0)
    points = [
        Point(name, ratio, over_questions(np.array(cell.right)[members]))
        for name, members in _panels(found).items()
        for (budget, ratio), cell in ratios.items()
        if budget == shown
    ]
    yield Chart("ratio-by-bin", f"Sequential against parallel at budget {shown}, by difficulty", caption, points, axis)


def _chain_length(cell: Cell) -> int:
    return min(len(chain) for chains in cell.chains for chain in chains)


def _ratio(cell: Cell) -> float:
    return cell.budget / (len(cell.chains[0]) or cell.budget) ** 2  # with no revising, each attempt is a chain


def _verifiers(found: Findings) -> Iterator[Chart]:
    named = curves(found.cells)
    rules = {rule: named[strategy] for strategy, rule in STEP_RULES.items() if strategy in named}
    caption = "Weighted best-of-N on the same samples, by how the scores of a solution's steps become one score."
    yield Chart(
        "steps", "Step aggregation", caption, curve_points(rules if len(rules) > 1 else {}, GENERATIONS), GENERATIONS
    )

    sweeps = [sweep for sweep in (found, *found.others) if "best-of-n" in curves(sweep.cells)]
    kinds = [str(sweep.verifier) for sweep in sweeps]
    labels = [
        k if kinds.count(k) == 1 else f"{k} ({s.folder.resolve().name})" for k, s in zip(kinds, sweeps, strict=True)
    ]
    shown = {"majority": named.get("majority")} | {
        label: curves(sweep.cells)["best-of-n"] for label, sweep in zip(labels, sweeps, strict=True)
    }
    points = curve_points(shown if len(sweeps) > 1 else {}, GENERATIONS)
    yield Chart(
        "verifiers", "One verifier against another", "Weighted best-of-N on the same samples.", points, GENERATIONS
    )


def _matched(found: Findings, larger: Larger, matches: list[Match]) -> Iterator[Chart]:
    groups = {"All questions": slice(None), **_panels(found)}
    keys = dict(zip(groups, ["all", *found.bins], strict=False))
    for number, (accounting, curve) in enumerate(accountings(found).items(), 1):
        axis = GENERATIONS if accounting == AS_THE_PAPER else FLOPS
        points = curve_points({"the small model": curve}, axis, groups) + [
            Point(f"the larger model, R = {match.ratio:g}", match.allowed, match.larger, panel, star=True)
            for panel, key in keys.items()
            for match in matches
            if (match.accounting, match.questions) == (accounting, key)
        ]
        caption = (
            f"A star is the greedy accuracy of a model with {larger.exchange}, placed at what the "
            "small model may spend for the same total FLOPs. R is inference tokens over pretraining tokens. Where the "
            "line passes above a star, thinking wins. Past the line's end, nothing was measured."
        )
        yield Chart(f"matched-{number}", f"At equal FLOPs: {accounting}", caption, points, axis)
    points = [
        Point(match.questions, f"R = {match.ratio:g}", match.gain, match.accounting.capitalize())
        for match in matches
        if match.questions in found.bands and match.gain
    ]
    short = sorted({match.ratio for match in matches if match.is_capped and match.questions in found.bands})
    caption = "In points. Above zero, thinking is the better buy. With no bar, no measured budget is cheap enough."
    if short:
        caption += (
            f" At R = {', '.join(f'{ratio:g}' for ratio in short)}, some bars would allow more than was measured; "
            "they show the largest budget that was."
        )
    yield Chart(
        "matched-bars", "Easy, medium and hard questions", caption, points, "R", "Gain on the larger model", "bars"
    )


def _calibration(cells: Sequence[Cell]) -> Iterator[Chart]:
    largest = {cell.strategy: cell for cell in sorted(cells, key=lambda cell: cell.budget)}
    points = []
    for cell in [largest[name] for name in ("majority", "best-of-n", "auto") if name in largest] or cells[-1:]:
        confidence, right = np.array(cell.confidence), np.array(cell.right)
        bins = np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
        for members in (bins == number for number in np.unique(bins)):
            if members.sum() >= FEWEST_IN_A_BIN:  # an exact interval: a bin is often all right, or all wrong
                test = binomtest(int(right[members].sum()), int(members.sum()))
                points.append(
                    Point(cell.strategy, confidence[members].mean(), Estimate(test.statistic, *test.proportion_ci()))
                )
    caption = (
        "Each strategy at its largest budget. On the dotted line, a confidence is a true chance. Only auto under a "
        "fitted policy claims that; the others state a share of the vote."
    )
    yield Chart("calibration", "Is the confidence a chance?", caption, points, "Stated confidence", kind="calibration")


def _spending(cells: Sequence[Cell]) -> Iterator[Chart]:
    budgets = [cell.budget for cell in _headline(cells)]
    budget = max(budgets, key=lambda budget: (budgets.count(budget), budget))
    points = [
        Point(kind, cell.strategy, over_questions(tokens))
        for cell in _headline(cells)
        if cell.budget == budget and cell.tokens
        for kind, tokens in zip(TOKENS, np.array(cell.tokens).T, strict=True)
        if tokens.any()
    ]
    caption = (
        "Text that solutions share is counted once. A value head reads states that the model has computed anyway, "
        "so it has no tokens of its own."
    )
    yield Chart("tokens", f"Tokens at budget {budget}", caption, points, "Strategy", "Tokens a question", "amounts")
