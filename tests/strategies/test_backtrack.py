import asyncio
from collections import Counter

import numpy as np
import pytest

from mullover import Solver, Task
from mullover.core.ledger import Ledger
from mullover.core.solution import Continuation, Step
from mullover.strategies import Backtrack, Context


class Script:
    """Both ports. Each step is its own score, and a solution has three."""

    identity = "script"

    def __init__(self, scores, ease=None):
        self.scores, self.ease, self.scores_prompts, self.greedy = iter(scores), ease, ease is not None, []

    async def propose(self, question, prefix, draw):
        self.greedy.append(draw.stream is None)
        step = Step(f"{next(self.scores)}\n", (1,))
        return Continuation((step,), "finished" if len(prefix.steps) == 2 else "open")

    async def score(self, question, solution):
        return [float(step.text) for step in solution.steps] or [self.ease]

    def charge(self, question, solution, ledger):
        pass

    def run(self, budget, **settings):
        context = Context("?", Task(), self, self, Ledger(), seed=0, purpose="solve")
        (solution,) = asyncio.run(Backtrack(**settings)(context, budget)).candidates
        return solution.step_scores, context.generations


def test_a_poor_step_is_written_again_from_the_good_one_before_it():
    script = Script([0.8, 0.2, 0.9, 0.95], ease=0.2)
    assert script.run(4) == ((0.8, 0.9, 0.95), pytest.approx(4 / 3))  # the dropped step is a third of a solution
    assert script.greedy == [True, True, False, True]


def test_the_prompts_estimate_is_the_bar_for_a_first_step():
    scores = [0.2, 0.7, 0.8, 0.9]
    assert Script(scores, ease=0.6).run(4)[0] == (0.7, 0.8, 0.9)
    assert Script(scores, ease=0.1).run(4) == Script(scores).run(4) == ((0.2, 0.7, 0.8), 1)


def test_with_no_budget_to_go_back_it_finishes():
    assert Script([0.01, 0.01, 0.01], ease=0.9).run(1) == ((0.01, 0.01, 0.01), 1)


@pytest.mark.parametrize(("greedy", "tries"), [("later", [False, True, True]), ("never", [False] * 3)])
def test_which_first_tries_are_greedy(greedy, tries):
    (script := Script([0.9] * 3)).run(4, greedy=greedy)
    assert script.greedy == tries


@pytest.mark.parametrize("budget", [1, 3, 8])
def test_it_keeps_to_its_budget_at_every_depth(solver, questions, budget):
    for result in solver.solve_all(questions[:20], budget=budget, strategy="backtrack"):
        assert max(Counter(len(node.lineage) for node in result.tree).values()) <= budget
        assert 1 <= result.cost.generations + 1e-9 <= budget + 2e-9
        assert result.cost.verifier_tokens == 0


def test_at_a_budget_of_one_it_is_greedy_decoding(solver, questions):
    one, greedy = (solver.solve_all(questions[:8], budget=1, strategy=name) for name in ("backtrack", "greedy"))
    assert [result.solution for result in one] == [result.solution for result in greedy]


def test_the_estimate_from_the_prompt_follows_pass_at_one_on_other_questions(solver, questions):
    eases = {}

    async def estimate(question):
        eases[question] = await solver.context(question.text, Ledger()).ease()

    solver.each(questions, estimate, rows=1)
    results = solver.solve_all(questions, budget=8, strategy="majority")
    rates = [np.mean([c.answer == q.gold for c in r.candidates]) for q, r in zip(questions, results, strict=True)]
    assert np.corrcoef([eases[question] for question in questions], rates)[0, 1] > 0.3


def test_it_runs_with_a_verifier_that_cannot_judge_a_prompt(lab_model, trained, questions):
    with Solver(lab_model, verifier=trained("prm")) as solver:
        assert solver.solve(questions[0], budget=4, strategy="backtrack").candidates[0].ended
