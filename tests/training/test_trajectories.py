from collections import Counter
from random import Random

from mullover import Solution
from mullover.core.solution import Step
from mullover.training.trajectories import trajectories


def solution(text):
    return Solution((Step(text),), "finished")


def context_of(made):
    return [turn.steps[0].text for turn in made.earlier]


WRONG = [solution(text) for text in ("2+2=5 so 9", "four", "2+2=4, and then a long way round to 7", "2-2=0", "no")]


def test_each_right_solution_follows_a_uniform_count_of_distinct_wrong_ones():
    made = trajectories([solution("2+2=4 so 8")] * 5000, WRONG, Random(0))
    counts = Counter(len(one.earlier) for one in made)
    assert len(made) == 5000 and counts.keys() == {0, 1, 2, 3, 4}
    assert all(900 < count < 1100 for count in counts.values())
    assert all(len(set(context_of(one))) == len(one.earlier) for one in made)
    assert {text for one in made for text in context_of(one)[:-1]} == {wrong.text for wrong in WRONG[1:]}


def test_the_last_is_nearest_by_edit_distance_and_not_by_prefix_or_length():
    wrong = [solution(text) for text in ("abcdWXYZ", "ZZZZZZZZ", "Xabcdefgh", "abcdefgh and much more")]
    made = trajectories([solution("abcdefgh"), solution("ZZZZZZZY")] * 50, wrong, Random(0))
    last = {(one.text, context_of(one)[-1]) for one in made if one.earlier}
    assert last == {("abcdefgh", "Xabcdefgh"), ("ZZZZZZZY", "ZZZZZZZZ")}


def test_few_wrong_solutions_shorten_the_context():
    right = [solution("8")] * 100
    assert {len(one.earlier) for one in trajectories(right, WRONG[:2], Random(0))} == {0, 1, 2}
    assert trajectories(right, [], Random(0)) == right


def test_a_share_can_be_taught_again_after_a_right_attempt():
    made = trajectories([solution("8")] * 1000, WRONG, Random(0), confirm=0.3)
    confirming = [one for one in made if context_of(one)[-1:] == ["8"]]
    assert len(made) - 1000 == len(confirming) and 250 < len(confirming) < 350
    assert {len(one.earlier) for one in confirming} == {1, 2, 3, 4}
