import asyncio

import pytest

from mullover import InputError, Solution, Solver, Task
from mullover.core.ledger import Ledger
from mullover.core.ports import Reviser
from mullover.core.solution import Continuation, Step
from mullover.strategies import Context, parse_strategy
from mullover.strategies.revise import CRITIQUE, REWRITE, select_across
from mullover.study.revisions import Revisions, graded_chains


class Counting:
    """Both ports. The nth solution answers n, and scores by a table."""

    identity = "counting"

    def __init__(self, scores=()):
        self.scores, self.shown = dict(enumerate(scores, 1)), []

    async def propose(self, question, prefix, draw):
        self.shown.append([(turn.steps[0].tokens[0], turn.reply) for turn in prefix.earlier])
        return Continuation((Step(f"The answer is {len(self.shown)}.", (len(self.shown),)),), "finished")

    async def score(self, question, solution):
        return [self.scores.get(solution.tokens[0], 0.5)]

    def charge(self, question, solution, ledger):
        pass

    def context(self):
        return Context("?", Task(), self, self, Ledger(), seed=0, purpose="solve", reviser=Reviser(self, self))

    def run(self, strategy, budget):
        context = self.context()
        return asyncio.run(parse_strategy(strategy)(context, budget)), context.generations

    @property
    def attempts_shown(self):
        return [[number for number, _ in turns] for turns in self.shown]


def test_a_chain_keeps_its_four_latest_attempts_and_does_not_just_take_the_last():
    outcome, generations = (model := Counting([0.2, 0.9])).run("revise:chains=1", 7)
    assert model.attempts_shown == [[], [1], [1, 2], [1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5], [3, 4, 5, 6]]
    assert (outcome.winner.answer, generations) == ("2", 7)


@pytest.mark.parametrize(
    ("chains", "budget", "lengths"),
    [("4", 10, [3, 3, 2, 2]), ("sqrt", 9, [3, 3, 3]), ("all", 3, [1, 1, 1]), ("8", 2, [1, 1])],
)
def test_the_budget_is_split_evenly(chains, budget, lengths):
    outcome, generations = Counting().run(f"revise:chains={chains}", budget)
    places = [(attempt.lineage[0], attempt.revision) for attempt in outcome.candidates]
    assert places == [(chain, revision) for chain, length in enumerate(lengths) for revision in range(length)]
    assert generations == budget


def test_the_two_selection_rules_where_they_and_flat_weighting_all_disagree():
    chains = [
        [("a", 0.7), ("a", 0.7), ("a", 0.7), ("c", 0.1), ("c", 0.1)],
        [("b", 0.5), ("c", 0.1)],
        [("b", 0.5), ("c", 0.1)],
    ]
    chains = [[Solution(answer=answer, score=score) for answer, score in chain] for chain in chains]
    context = Counting().context()
    flat = asyncio.run(context.select([attempt for chain in chains for attempt in chain], "weighted"))
    weighted, majority = (asyncio.run(select_across(context, chains, rule)) for rule in ("weighted", "majority"))
    assert [outcome.winner.answer for outcome in (flat, weighted, majority)] == ["a", "b", "c"]
    assert len(weighted.candidates) == 9 and weighted.confidence == pytest.approx(1 / 3.5)


def test_a_revising_search_sees_the_best_attempts_so_far_and_the_best_last():
    outcome, generations = (model := Counting([0.3, 0.9, 0.1, 0.6, 0.2, 0.7])).run("revise-beam:rounds=2", 12)
    assert model.attempts_shown == [[]] * 6 + [[1, 4, 6, 2]] * 6
    assert len({attempt.lineage for attempt in outcome.candidates}) == generations == 12


def test_a_critique_costs_a_generation_and_is_no_candidate():
    outcome, generations = (model := Counting()).run("critique", 5)
    assert model.shown[:3] == [[], [(1, CRITIQUE)], [(1, CRITIQUE), (2, REWRITE)]]
    assert ([attempt.answer for attempt in outcome.candidates], generations) == (["1", "3", "5"], 5)
    assert graded_chains(outcome.candidates, Task().grades("3", outcome.candidates)) == [[False, True, False]]


def test_plain_samples_beside_chains_are_no_chains():
    chain = [Solution(lineage=(9,), answer=answer, revision=n) for n, answer in enumerate("ab")]
    assert graded_chains([Solution(lineage=(0,), answer="a"), *chain], {"a": True, "b": False}) == [[True, False]]


def test_a_draw_is_priced_with_the_attempts_that_it_reads_again():
    asyncio.run(parse_strategy("revise:chains=1")(context := Counting().context(), 7))
    assert context.tokens_written == 5 + 5 + 5


def test_rates_along_chains():
    summary = Revisions.of([[[True, False, True], [True, True]], [[False, False]]]).summary()
    assert summary == {"pass_at_1": [2 / 3, 1 / 3, 1], "right_to_wrong": 0.5, "wrong_to_right": 0.5}


def test_a_chat_model_is_given_the_conversation_that_its_template_would_write():
    with Solver("HuggingFaceTB/SmolLM2-135M-Instruct", task=Task(), max_tokens=40, temperature=0) as solver:
        question = "Say only the word yes."
        first, second = solver.solve(question, budget=3, strategy="critique:chains=1").candidates
        backend, texts = solver.backend, ["".join(step.text for step in turn.steps) for turn in second.earlier]
        said = [question, first.text, CRITIQUE, texts[1], REWRITE]
        turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
        expected = backend.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        assert backend.tokenizer.decode(backend.prompter.before(question, second.earlier)) == expected


@pytest.mark.parametrize(
    ("strategy", "cause"), [("revise", "--reviser"), ("revise-beam", "--reviser"), ("critique", "chat")]
)
def test_what_a_model_cannot_do_is_refused(solver, strategy, cause):
    with pytest.raises(InputError, match=cause):
        solver.solve("1?", strategy=strategy)
