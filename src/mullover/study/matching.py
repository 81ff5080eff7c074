"""A larger model, or more thinking for the small one, at equal FLOPs over pretraining and inference together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

from mullover.core.errors import InputError
from mullover.settings import Checked, Versioned
from mullover.stats.curves import Curve, cost_at
from mullover.stats.intervals import Estimate, lead_over_questions, over_questions
from mullover.storage.folder import write_whole
from mullover.study.findings import Findings, curves

LARGER = "larger.json"  # in the small model's sweep
RATIOS = (0.16, 0.79, 22.0)  # the paper's
AS_THE_PAPER, ALL_CHARGED = "as the paper counts", "verifier and estimate charged"
PRACTICAL = ("auto", "best-of-n", "majority")  # what a user would run, in that order

Verdict = Literal["more thinking", "larger model", "too close to call", "not measured"]


class Exchange(Checked):
    """Pretraining costs 6ND and inference 2ND. R is inference tokens over the small model's pretraining tokens."""

    size: float = Field(gt=1)  # M: the larger model's parameters over the small one's
    data: PositiveFloat = 1  # the same for their pretraining tokens

    def __str__(self) -> str:
        return f"{self.size:.3g}x the parameters and {self.data:.3g}x the pretraining tokens"

    def budget_factor(self, ratio: float) -> float:
        """By how much the small model's inference may grow. With equal data, M + 3(M - 1)/R."""
        return self.size + 3 * (self.size * self.data - 1) / ratio

    def break_even(self, factor: float) -> float:
        """The largest R that allows this factor."""
        return 3 * (self.size * self.data - 1) / (factor - self.size) if factor > self.size * (1 + 1e-9) else np.inf


class Larger(Versioned):
    """A larger model's greedy results, in the order of a sweep's questions."""

    exchange: Exchange
    right: list[bool]
    flops: list[float]

    @classmethod
    def from_run(cls, run: Path, sweep: Findings, exchange: Exchange) -> Self:
        found = Findings.load(run)
        greedy = next((cell for cell in found.cells if cell.strategy == "greedy"), None)
        if greedy is None or not found.graded or None in greedy.flops:
            raise InputError(f"{run} must be a run with --strategy greedy and golds, and with --parameters if served")
        places = {name: place for place, name in enumerate(found.fingerprints)}
        if missing := sum(name not in places for name in sweep.fingerprints):
            raise InputError(f"{run} lacks {missing} of the sweep's {len(sweep.fingerprints)} questions")
        order = [places[name] for name in sweep.fingerprints]
        return cls.of({"exchange": exchange, **{n: [getattr(greedy, n)[i] for i in order] for n in ("right", "flops")}})

    def keep_beside(self, sweep: Findings) -> None:
        write_whole(sweep.folder / LARGER, self.model_dump_json().encode())

    @classmethod
    def beside(cls, sweep: Findings) -> Self | None:
        return cls.read(path) if (path := sweep.folder / LARGER).exists() else None


class Match(NamedTuple):
    accounting: str
    questions: str  # all, a band or a bin
    ratio: float
    allowed: float  # generations as the paper counts, and otherwise FLOPs
    larger: Estimate
    gain: Estimate | None  # of the small model; None where it cannot afford its cheapest setting
    past_measured: bool  # at either end; past the largest budget, the gain is that budget's
    break_even: float | None  # None if no measured budget is as accurate

    @property
    def is_capped(self) -> bool:
        """Whether the gain is that of the largest budget, which is less than is allowed."""
        return bool(self.gain and self.past_measured)

    @property
    def verdict(self) -> Verdict:
        if self.gain and self.gain.low > 0:
            return "more thinking"
        if self.past_measured:
            return "not measured"
        return "larger model" if self.gain is None or self.gain.high < 0 else "too close to call"


def accountings(sweep: Findings) -> dict[str, Curve]:
    """The small model's curves. The paper's cost is generations, with its oracle bins free; the others' is FLOPs."""
    free, named = sweep.optimal(sweep.cells, "oracle"), curves(sweep.cells)
    practical = [name for name in PRACTICAL if name in named][:1]
    found = {
        AS_THE_PAPER: free and free.in_generations,
        ALL_CHARGED: sweep.optimal(sweep.cells, "predicted", charged=True),
        **{f"{name}, all charged": named[name] for name in practical},
    }
    return {name: curve for name, curve in found.items() if curve}


def compare(sweep: Findings, larger: Larger, ratios: Sequence[float] = RATIOS) -> list[Match]:
    matches, exchange = [], larger.exchange
    groups = {"all": np.ones(len(larger.right), bool), **sweep.bands, **sweep.bins}
    for accounting, whole in accountings(sweep).items():
        estimate = sweep.difficulty.samples if sweep.difficulty and accounting == ALL_CHARGED else 0
        could_be_cheaper = whole.samples[:, 0].mean() - estimate > 1.5  # one generation is the least there is
        for name, members in groups.items():
            curve, right = whole.among(members), np.array(larger.right, float)[members]
            # What a factor of 1 buys: one generation, or the larger model's own cost scaled down.
            unit = 1 if accounting == AS_THE_PAPER else np.array(larger.flops)[members].mean() / exchange.size
            costs, theirs = curve.cost.mean(0), over_questions(right)
            within_reach = costs.clip(exchange.size * unit)  # no R allows less
            needed = cost_at(theirs.mean, np.array(list(map(curve.accuracy_at, within_reach))), within_reach)
            break_even = exchange.break_even(needed / unit) if needed < np.inf else None
            for ratio in ratios:
                allowed = float(exchange.budget_factor(ratio) * unit)
                gain = lead_over_questions(curve.right_at(allowed) - right) if allowed >= costs[0] else None
                past_measured = bool(allowed > costs[-1] if gain else could_be_cheaper)
                matches.append(Match(accounting, name, ratio, allowed, theirs, gain, past_measured, break_even))
    return matches
