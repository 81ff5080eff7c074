from dataclasses import replace
from operator import eq

import numpy as np
import pytest

from mullover import Solution
from mullover.allocation.bank import Bank
from mullover.allocation.evidence import Drawn, gather, round_ends
from mullover.allocation.policy import Arm, Policy, choose_arms
from mullover.allocation.validation import Game, folds
from mullover.strategies.selection import select
from mullover.study.replay import running_vote
from mullover.training.report import calibration_error


def bank(questions=200, arms=((0, 1),), seed=0):
    """Each arm is (how much likelier to be right than a plain sample, its cost). Scores tell a little."""
    random, rows = np.random.default_rng(seed), []
    for chance in random.beta(1, 1.5, questions):
        rows.append(row := [])
        for index, (boost, cost) in enumerate(arms):
            for right in random.random(16) < chance + boost * (1 - chance):
                answer = "right" if right else random.choice(["a", "b", "c", "d", None])
                row.append(Drawn(answer, random.beta(2 + right, 3 - right), 50, 50 * cost, index))
    return Bank.of(["right"] * questions, rows, eq)


@pytest.fixture(scope="module")
def played():
    return Game(bank(400).shuffled(2000, seed=0), [0], 16).cross_validated(seed=0)


@pytest.fixture(scope="module")
def histories(played):
    return played[0]


def test_confidence_is_calibrated_on_other_questions(played):
    histories, forecast = played
    right = forecast.leader == histories.golds[:, None]
    assert calibration_error(forecast.confidence.ravel(), right.ravel()) < 0.03


def test_more_draws_are_worth_most_where_the_vote_is_close(histories, played):
    worth = played[1].worth[:, round_ends(16).index(4)]
    _, first, second = (field[:, 3] for field in running_vote(histories.draws, np.ones((2000, 16))))
    assert worth[(first == 2) & (second == 2)].mean() > 3 * worth[first == 4].mean()


def test_a_folds_golds_change_none_of_its_choices():
    recorded = bank(100, [(0, 1), (0.3, 2)])
    fold, right = folds(100, 0) == 2, recorded.right.copy()
    right[fold] = recorded.draws.answers[fold] == np.random.default_rng(0).integers(1, 4, (fold.sum(), 1))
    decks = [one.shuffled(500, 0, [0, 1]) for one in (recorded, replace(recorded, right=right))]
    before, after = (Game(deck, [0, 1], 16).cross_validated(0)[1] for deck in decks)
    held_out = fold[decks[0].questions]
    assert all(np.array_equal(one[held_out], other[held_out]) for one, other in zip(before, after, strict=True))
    assert not np.array_equal(before.confidence, after.confidence)


def test_evidence_never_looks_ahead(histories):
    draws = histories.draws[:50]
    early = gather(type(draws)(*(field[:, :5] for field in vars(draws).values())), [5], 1)
    whole = gather(draws, [5, 16], 1)
    assert all(
        np.array_equal(a[:, 0], b[:, 0]) for a, b in zip(vars(early).values(), vars(whole).values(), strict=True)
    )


def test_the_running_vote_is_the_products_own_selection(histories):
    draws = histories.draws[::40]
    for rule, weights in {"majority": np.ones_like(draws.scores), "weighted": draws.scores}.items():
        for answers, scores, leaders in zip(draws.answers, draws.scores, running_vote(draws, weights)[0], strict=True):
            samples = [
                Solution(answer=answer or None, score=score) for answer, score in zip(answers, scores, strict=True)
            ]
            winners = [select(samples[:n], rule, eq).winner for n in range(1, 17)]
            assert leaders.tolist() == [winner.answer if winner else 0 for winner in winners]


@pytest.mark.parametrize(("second_arm", "taken"), [((0, 1), False), ((0.5, 1), True), ((0.1, 20), False)])
def test_an_arm_is_taken_only_where_it_clearly_pays(second_arm, taken):
    arms = [Arm(strategy="best-of-n", draws=15), Arm(strategy="beam", draws=15)]
    assert (1 in choose_arms(bank(120, [(0, 1), second_arm]), arms, seed=0)[0]) == taken


def test_a_better_first_draw_opens_and_is_never_drawn_again():
    arms = [Arm(strategy="best-of-n", draws=16), Arm(strategy="backtrack", repeats=False, draws=1)]
    recorded = bank(150, [(0, 1), (0.6, 1)])
    chosen, _ = choose_arms(recorded, arms, seed=0)
    assert chosen == [1, 0]
    assert Policy.fit(recorded, arms, chosen, {}, seed=0).forecaster.gains.keys() == {1}


def test_it_switches_to_the_arm_that_suits_the_question():
    """A search pays only where solutions are long, and is dearer everywhere."""
    random, rows = np.random.default_rng(0), []
    for length in [20, 200] * 100:
        rows.append(row := [])
        for arm, chance in enumerate([0.45, 0.45] if length == 20 else [0.01, 0.6]):
            for right in random.random(12) < chance:
                answer = "right" if right else str(random.integers(30))
                row.append(Drawn(answer, random.beta(2 + right, 3 - right), length, 50 * 4**arm, arm))
    histories, _ = Game(Bank.of(["right"] * 200, rows, eq).shuffled(2000, 0, [0, 1]), [0, 1], 12).cross_validated(0)
    searched, long = histories.draws.arms[:, 1:4].mean(1), histories.draws.lengths[:, 0] == 200
    assert searched[long].mean() > 0.9 > 0.5 > searched[~long].mean()


def test_a_deal_repeats_no_draw_and_takes_each_from_the_arm_asked_for():
    deck = bank(20, [(0, 1), (0, 2)]).shuffled(100, 0, [1, 0])
    arms = np.random.default_rng(0).integers(2, size=(100, 16))
    draws = deck.deal(arms).draws
    assert np.array_equal(draws.costs, np.where(arms == 0, 100, 50))
    assert all(len(set(scores)) == 16 for scores in draws.scores)
