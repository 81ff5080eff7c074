from pathlib import Path

import numpy as np
import pytest

from mullover.stats.intervals import Estimate
from mullover.study.cells import Cell
from mullover.study.claims import Claim, claims
from mullover.study.findings import Findings
from mullover.study.optimal import Difficulty

SIZE = 100


@pytest.mark.parametrize(
    ("interval", "above", "verdict"),
    [
        ((0.1, 0.3), True, "holds"),
        ((0.1, 0.3), False, "does not hold"),
        ((-0.3, -0.1), False, "holds"),
        ((-0.1, 0.3), True, "too noisy to say"),
        ((0, 0.3), True, "too noisy to say"),
        ((0, 0), True, "does not hold"),
    ],
)
def test_a_verdict_needs_the_whole_interval(interval, above, verdict):
    assert Claim("", "", Estimate(np.mean(interval), *interval), above=above).verdict == verdict


def cell(strategy, budget, solved):
    """It solves the `solved` easiest questions."""
    right, zeros = (np.arange(SIZE) < solved).tolist(), [0] * SIZE
    unused = {"reachable": right, "confidence": zeros, "repeated_steps": zeros, "very_short": zeros}
    costs = {"generations": [budget] * SIZE, "flops": [budget] * SIZE, "tokens": [], "chains": []}
    return Cell(strategy=strategy, budget=budget, right=right, **unused, **costs)


def test_each_claim_reads_its_own_cells_and_questions():
    solved = {"majority": (10, 20, 30, 40), "best-of-n": (10, 30, 50, 70), "beam:width=4": (10, 70, 70, 30)}
    cells = [cell(name, 4**power, count) for name, counts in solved.items() for power, count in enumerate(counts)]
    ease = np.linspace(1, 0, SIZE).tolist()
    difficulty = Difficulty(samples=1, oracle=ease, predicted=ease, flops={})
    found = Findings(Path("nowhere"), "m", cells, [""] * SIZE, difficulty=difficulty, first_fold=[True, False] * 50)
    measured = {
        claim.text: (claim.verdict, round(claim.estimate.mean, 3)) for claim in claims(found, []) if claim.estimate
    }
    assert measured == {
        "A verifier beats a vote": ("holds", 0.3),
        "Beam search beats best-of-N at small budgets": ("holds", 0.3),
        "Its lead shrinks as the budget grows": ("holds", -0.8),
        "On easy questions, beam search gets worse with budget": ("holds", -0.25),
        "On medium questions, it beats best-of-N": ("holds", 0.167),
        "The hardest questions barely improve": ("holds", 0),
        "Compute-optimal search needs 2 to 4 times less compute than best-of-N": ("holds", 13.405),
        "Predicted bins do about as well as oracle bins": ("holds", 0),
    }
