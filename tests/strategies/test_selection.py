from collections import Counter
from operator import eq
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mullover import InputError, Solution, same_answer
from mullover.core.solution import Step
from mullover.strategies import BUILT_IN, Beam, Lookahead, parse_strategy
from mullover.strategies.exploitation import Exploitation
from mullover.strategies.particles import resample
from mullover.strategies.selection import STEP_RULES, select
from mullover.strategies.voting import chance_of_lead


def scored(*pairs):
    return [Solution(answer=answer, score=score) for answer, score in pairs]


def test_the_three_rules_can_each_pick_another_answer():
    candidates = scored(("1", 0.9), ("2", 0.5), ("2", 0.6), ("3", 0.1), ("3", 0.1), ("3", 0.1))
    winners = {rule: select(candidates, rule, eq).winner for rule in ("top", "weighted", "majority")}
    assert {rule: winner.answer for rule, winner in winners.items()} == {"top": "1", "weighted": "2", "majority": "3"}
    assert winners["weighted"].score == 0.6


def test_step_rules():
    assert {name: rule([0.5, 0.25, 1.0]) for name, rule in STEP_RULES.items()} == {
        "last": 1,
        "min": 0.25,
        "product": 0.125,
    }


def test_equivalent_answers_vote_together_and_silence_never_votes():
    candidates = [
        Solution(answer=answer) for answer in (None, None, None, None, "3", "3", "0.5", "1/2", r"\frac{1}{2}")
    ]
    outcome = select(candidates, "majority", same_answer)
    assert (outcome.winner.answer, outcome.confidence) == ("0.5", 0.6)
    assert select(candidates[:4], "majority", same_answer).winner is None


@given(st.lists(st.sampled_from("abc"), min_size=1))
def test_majority_is_the_most_common_answer_and_the_first_on_a_tie(answers):
    winner = select([Solution(answer=answer) for answer in answers], "majority", eq).winner
    assert winner.answer == Counter(answers).most_common(1)[0][0]


@given(st.lists(st.floats(0.001, 1) | st.just(0.0), min_size=1, max_size=20).filter(any), st.integers(0, 99))
def test_resampling_is_in_proportion(weights, seed):
    counts = resample(weights, Random(seed))
    assert counts.total() == len(weights)
    assert all(abs(counts[i] - w / sum(weights) * len(weights)) < 1 + 1e-9 for i, w in enumerate(weights))


def test_chance_of_lead():
    assert [chance_of_lead(2, 2), chance_of_lead(4, 0)] == pytest.approx([1 / 2, 31 / 32])


def test_signs_of_exploitation_are_counted():
    texts = [["Add.\n", "add. \n", "So 3."], ["3."], ["a\n", "$$\n", "b\n", "$$\n"]]
    assert Exploitation.among([Solution(tuple(map(Step, steps))) for steps in texts]) == Exploitation(1, 1)


def test_strategies_are_parsed_as_people_type_them_and_print_as_they_parse():
    assert parse_strategy(" Beam: width = SQRT ") == Beam(width="sqrt")
    assert str(parse_strategy("lookahead:k=1,steps=min")) == "lookahead:steps=min,width=4,k=1"
    assert parse_strategy(str(Lookahead(k=2, select="top"))) == Lookahead(k=2, select="top")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("bean", "beam"), ("beam:k=1", "no setting 'k'"), ("beam:width=0", "width"), ("beam:width=2,width=3", "twice")],
)
def test_a_bad_strategy_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_strategy(text)


SETTINGS = sorted({name for kind in BUILT_IN.values() for name in kind.model_fields})
VALUES = st.sampled_from(
    ["sqrt", "all", "min", "0", "1", "4", "0.5", "-1", "nan", "inf", "1e400", "9" * 5000, "none", "٣"]
)


@given(
    st.sampled_from(list(BUILT_IN)) | st.text(max_size=4),
    st.lists(
        st.tuples(st.sampled_from(SETTINGS), VALUES | st.text(max_size=3)).map("=".join) | st.text(max_size=3),
        max_size=2,
    ),
)
@settings(max_examples=600)
def test_any_text_is_a_strategy_that_prints_as_it_parses_or_is_refused_in_one_line(name, parts):
    try:
        strategy = parse_strategy(f"{name}:{','.join(parts)}")
    except InputError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert parse_strategy(str(strategy)) == strategy
