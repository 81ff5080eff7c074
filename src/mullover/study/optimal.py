"""The paper's compute-optimal policy: how hard each question is, and what choosing a strategy by that earns."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, Literal, Self, get_args

import numpy as np

from mullover.allocation.difficulty import best_strategies, bin_edges, place, two_fold_choices
from mullover.core.concurrency import together
from mullover.core.ledger import Ledger
from mullover.core.question import Question
from mullover.core.solution import Solution
from mullover.settings import Checked
from mullover.solver import Solver
from mullover.stats.curves import Curve
from mullover.study.cells import Cell, curve_of, summarise

Binning = Literal["oracle", "predicted"]


class Difficulty(Checked):
    """For each question, from samples of their own that no strategy is scored on."""

    samples: int
    oracle: list[float]  # pass@1
    predicted: list[float] | None  # the verifier's mean final score
    flops: dict[str, list[float]]  # what each kind of estimate adds, once the question has been read

    @classmethod
    def measure(
        cls, solver: Solver, questions: Sequence[Question], samples: int, on_question: Callable[[], None]
    ) -> Self:
        texts, found = solver.checked(questions), dict[int, tuple[float, ...]]()

        async def estimate(index: int) -> None:
            text, scored, unscored = texts[index], Ledger(pays_for_preamble=False), Ledger(pays_for_preamble=False)
            context = solver.context(text, scored, "difficulty")
            drawn = await together(map(context.scored_sample, range(samples)))
            right = solver.task.grades(questions[index].gold or "", drawn)
            solver.proposer.charge(text, Solution(), unscored)
            prompt = unscored.total().flops or 0
            for sample in drawn:
                solver.proposer.charge(text, sample, unscored)
            costs = [(ledger.total().flops or 0) - prompt for ledger in (unscored, scored)]
            found[index] = fmean(right[one.answer] for one in drawn), fmean(one.score or 0 for one in drawn), *costs
            on_question()

        solver.each(range(len(texts)), estimate, rows=samples)
        oracle, predicted, *costs = map(list, zip(*(found[index] for index in range(len(texts))), strict=True))
        flops = dict(zip(("oracle", "predicted"), costs, strict=True))
        return cls(samples=samples, oracle=oracle, predicted=predicted if solver.verifier else None, flops=flops)

    def bins(self, kind: Binning) -> np.ndarray | None:
        return None if (ease := getattr(self, kind)) is None else binned(ease)

    def charged(self, curve: Curve, kind: Binning) -> Curve:
        """With the samples that place each question on the bill."""
        return Curve(curve.right, curve.cost + np.c_[self.flops[kind]], curve.samples + self.samples)


def binned(ease: Sequence[float]) -> np.ndarray:
    return place(np.array(ease), bin_edges(np.array(ease)))


def options_by_budget(cells: Iterable[Cell]) -> dict[int, list[Cell]]:
    """`auto` is no option: it is a policy itself, and the paper's is there to be compared with it."""
    options: dict[int, list[Cell]] = {}
    for cell in sorted((cell for cell in cells if cell.method != "auto"), key=lambda cell: cell.budget):
        options.setdefault(cell.budget, []).append(cell)
    return options


def optimal_curve(cells: Iterable[Cell], bins: np.ndarray, first_fold: Sequence[bool]) -> Curve | None:
    """At each budget, each question takes the strategy that won its bin on the other fold."""
    columns = []
    for options in options_by_budget(cells).values():
        table = curve_of(options)
        choices = two_fold_choices(table.right, table.cost, bins, np.array(first_fold))
        columns.append([field[np.arange(len(bins)), choices] for field in table])
    return Curve(*np.array(columns).transpose(1, 2, 0)) if columns else None


def describe_policies(cells: Sequence[Cell], difficulty: Difficulty, first_fold: Sequence[bool]) -> dict[str, Any]:
    """For oracle and for predicted bins: the edges, the strategy for each bin and budget, and the two-fold scores."""
    policies, options = {}, options_by_budget(cells)

    def summaries(name: str, curve: Curve) -> list[dict[str, Any]]:
        columns = zip(options, curve.right.T, curve.samples.T, curve.cost.T, strict=True)
        return [summarise(name, *column) for column in columns]

    def winners(among: list[Cell], bins: np.ndarray) -> list[str]:
        right, cost, _ = curve_of(among)
        return [among[index].strategy for index in best_strategies(right, cost, bins)[1 : bins.max() + 1]]

    for kind in get_args(Binning):
        if (bins := difficulty.bins(kind)) is not None and (curve := optimal_curve(cells, bins, first_fold)):
            policies[kind] = {
                "edges": bin_edges(np.array(getattr(difficulty, kind))),
                "bins": bins.tolist(),
                "choices": {str(budget): winners(among, bins) for budget, among in options.items()},
                "free": summaries(name := f"compute-optimal, {kind} bins", curve),
                "charged": summaries(f"{name}, estimate charged", difficulty.charged(curve, kind)),
            }
    return policies
