import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mullover.study.cells import Cell
from mullover.study.claims import claims
from mullover.study.findings import Findings
from mullover.study.matching import ALL_CHARGED, AS_THE_PAPER, Exchange, Larger, compare
from mullover.study.sweep import Difficulty

SIZE = 200


@pytest.mark.parametrize(("ratio", "factor"), [(0.16, 257.75), (0.79, 63.37), (22, 15.77)])
def test_the_papers_exchange_rates(mullover, ratio, factor):
    out = mullover("flops", "--small", "500M", "--large", "7b", "--ratio", ratio, "--json")[1]
    assert json.loads(out)["budget_factor"] == pytest.approx(factor, abs=0.005)


@given(st.floats(1.1, 100), st.floats(1, 100), st.floats(0.01, 100))
def test_the_factor_makes_the_two_totals_equal(size, data, ratio):
    exchange = Exchange(size=size, data=data)
    factor = exchange.budget_factor(ratio)
    assert 6 + 2 * ratio * factor == pytest.approx(6 * size * data + 2 * size * ratio)
    assert exchange.break_even(factor) == pytest.approx(ratio)


def test_pretraining_tokens_are_each_models_own_or_grow_with_it(mullover):
    def data(*more):
        return json.loads(mullover("flops", "--small", "1e9", "--large", "4,000M", "--json", *more)[1])["data"]

    assert (data(), data("--small-tokens", "4T", "--large-tokens", "11T"), data("--scale-data")) == (1, 2.75, 4)


@pytest.mark.parametrize(
    "more", [["--small", "big"], ["--small", "9B"], ["--ratio", "0"], ["--ratio", "nan"], ["--small-tokens", "2T"]]
)
def test_bad_numbers_are_refused(mullover, more):
    code, _, err = mullover("flops", "--small", "1B", "--large", "2B", *more)
    assert code == 2 and err.count("\n") == 1


def sweep_of(solved):
    """At each budget it solves so many of the first questions. The first half are easy. A generation is 10 FLOPs."""
    easy, zeros = (np.arange(SIZE) < SIZE // 2).tolist(), [0] * SIZE
    unused = {"reachable": easy, "confidence": zeros, "repeated_steps": zeros, "very_short": zeros}
    unused |= {"chains": [], "tokens": []}
    cells = [
        Cell(
            strategy="s",
            budget=n,
            right=(np.arange(SIZE) < count).tolist(),
            generations=[n] * SIZE,
            flops=[10 * n] * SIZE,
            **unused,
        )
        for n, count in solved.items()
    ]
    difficulty = Difficulty(samples=10, oracle=easy, predicted=easy, flops={"oracle": zeros, "predicted": [100] * SIZE})
    return Findings(Path(), "small", cells, [""] * SIZE, difficulty=difficulty, first_fold=[True, False] * (SIZE // 2))


LARGER = Larger(exchange=Exchange(size=4), right=[True, False] * (SIZE // 2), flops=[40] * SIZE)


def test_a_budget_below_those_measured_is_no_loss():
    match, *_ = compare(sweep_of({16: SIZE, 64: SIZE}), LARGER, [9])
    assert (match.allowed, match.verdict) == (5, "not measured")


def test_no_r_breaks_even_on_a_peak_below_every_allowance():
    match, *_ = compare(sweep_of({1: 20, 2: 160, 4: 20, 64: 20}), LARGER, [9])
    assert (match.break_even, match.verdict) == (None, "larger model")


def test_a_loss_at_the_largest_budget_is_told_as_one():
    found = sweep_of({1: 0, 4: 0})
    verdicts = {claim.text: claim.verdict for claim in claims(found, compare(found, LARGER))}
    assert verdicts["Thinking wins on easy questions at R = 0.16"] == "does not hold, as far as measured"


def test_who_wins_by_difficulty_and_ratio():
    sweep = sweep_of({1: 0, 8: 0, 16: SIZE // 2, 32: SIZE // 2})
    found = {(m.accounting, m.questions, m.ratio): m for m in compare(sweep, LARGER, [0.1, 0.75, 9])}

    def verdicts(accounting, questions):  # at factors of 94, 16 and 5
        return [found[accounting, questions, ratio].verdict for ratio in (0.1, 0.75, 9)]

    assert verdicts(AS_THE_PAPER, "easy") == ["more thinking", "more thinking", "larger model"]
    assert verdicts(AS_THE_PAPER, "hard") == ["not measured", "larger model", "larger model"]
    assert verdicts(ALL_CHARGED, "easy") == ["more thinking", "larger model", "larger model"]
    assert found[ALL_CHARGED, "easy", 9].gain is None and found[AS_THE_PAPER, "easy", 0.1].past_measured
    evens = [
        found[how, band, 9].break_even
        for how, band in [(AS_THE_PAPER, "easy"), (ALL_CHARGED, "easy"), (ALL_CHARGED, "hard")]
    ]
    assert evens == [pytest.approx(9 / (12 - 4)), pytest.approx(9 / (22 - 4)), None]
