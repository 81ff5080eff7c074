from pathlib import Path

import numpy as np
import pytest

from mullover.stats.intervals import Estimate, lead_over_questions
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


def test_a_few_questions_that_agree_decide_nothing():
    assert lead_over_questions([1]).low < 0 < lead_over_questions([1] * 10).low
    assert lead_over_questions([0] * 100) == pytest.approx((0, -0.0362, 0.0362), abs=1e-4)


def test_spoilt_answers_are_a_share_of_all_right_ones():
    chains = [[[True] * 10]] * (SIZE // 2) + [[[True] + [False] * 9]] * (SIZE // 2)
    cells = [cell("revise:chains=1", 10, 0).model_copy(update={"chains": chains})]
    (spoils,) = (claim for claim in claims(Findings(Path(), "m", cells, [""] * SIZE), []) if "spoils" in claim.text)
    assert (spoils.estimate.mean, spoils.verdict) == (pytest.approx(0.1), "does not hold")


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
        "The hardest questions barely improve": ("too noisy to say", 0),
        "Compute-optimal search needs 2 to 4 times less compute than best-of-N": ("holds", 13.405),
        "Predicted bins do about as well as oracle bins": ("too noisy to say", 0),
    }
