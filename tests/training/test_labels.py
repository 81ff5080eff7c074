import asyncio
from itertools import accumulate, pairwise
from random import Random
from statistics import fmean

import numpy as np
import pytest

from mullover import Question, Task
from mullover.core.ledger import Ledger
from mullover.core.solution import Continuation, Step
from mullover.stats.intervals import over_questions
from mullover.strategies import Context
from mullover.training.labels import label
from mullover.training.report import auc, calibration_error

CHANCES = {"good\n": 0.9, "bad\n": 0.2}


class Gambler:
    """Its first step sets a known chance of ending right."""

    def __init__(self):
        self.starts = []

    async def propose(self, question, prefix, draw):
        random = Random(draw.stream)
        self.starts.append(prefix.steps)
        first = prefix.steps[0] if prefix.steps else Step(random.choice(list(CHANCES)))
        last = Step(f"The answer is {int(random.random() < CHANCES[first.text])}.")
        return Continuation((first, last)[len(prefix.steps) :], "finished")

    def charge(self, question, solution, ledger):
        pass


def labelled(**how):
    context = Context("?", Task(), proposer := Gambler(), None, Ledger(), seed=0, purpose="label")
    return asyncio.run(label(context, Task(), Question("1", "?", "1"), **how)), proposer.starts


@pytest.mark.parametrize("how", [{"samples": 16, "rollouts": 400}, {"samples": 800, "fork": True}])
def test_labels_estimate_each_steps_true_chance(how):
    examples, _ = labelled(**how)
    assert len(examples) == how["samples"]
    assert {e.solution.steps[0].text: e.labels[0] for e in examples} == pytest.approx(CHANCES, abs=0.06)
    assert all(example.labels[1] == float(example.solution.answer) for example in examples)


def test_the_default_spends_no_rollout_beyond_its_own_leaves():
    examples, starts = labelled(samples=9, fork=True)
    assert len(starts) == 9 and any(starts)
    for example in examples:
        siblings = [other.labels[1] for other in examples if other.solution.steps[0] == example.solution.steps[0]]
        assert example.labels[0] == fmean(siblings)
    assert all(one.solution.lineage != other.solution.lineage for one, other in pairwise(examples))


def test_equal_steps_share_their_rollouts():
    assert len(labelled(samples=16, rollouts=16)[1]) == 16 + 2 * 16


def test_metrics():
    assert auc([0.1, 0.4, 0.4, 0.8], [False, False, True, True]) == 0.875
    assert auc([0.1, 0.4], [True, True]) is None
    assert calibration_error(np.array([0.25] * 4 + [1.0] * 4), np.array([1, 0, 0, 0, 1, 1, 0, 0])) == 0.25
    assert over_questions([0, 1] * 200) == pytest.approx((0.5, 0.451, 0.549), abs=0.006)


class Climber(Gambler):
    """Four steps, each of which slips for good one time in four."""

    async def propose(self, question, prefix, draw):
        random = Random(draw.stream)
        steps = [*prefix.steps, *(Step(random.choice(["up\n"] * 3 + ["slip\n"])) for _ in range(4))][:4]
        steps.append(Step("The answer is 0." if Step("slip\n") in steps else "The answer is 1."))
        return Continuation(tuple(steps[len(prefix.steps) :]), "finished")


def test_a_good_step_is_not_blamed_for_a_later_slip():
    for seed in range(8):
        context = Context("?", Task(), Climber(), None, Ledger(), seed=seed, purpose="label")
        (example,) = asyncio.run(label(context, Task(), Question("1", "?", "1"), samples=1, rollouts=300))
        sound = [text.count("slip") == 0 for text in accumulate(step.text for step in example.solution.steps)]
        assert example.labels == pytest.approx([ok * 0.75 ** max(3 - i, 0) for i, ok in enumerate(sound)], abs=0.09)
