"""The paper's revision data: a right solution after some wrong ones, put together from independent samples."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from rapidfuzz.distance import Levenshtein

from mullover.core.solution import WINDOW, Solution, Turn


def trajectories(
    right: Sequence[Solution], wrong: Sequence[Solution], random: Random, confirm: float = 0
) -> list[Solution]:
    """Each right solution, after 0 to 4 wrong ones, the count uniform as far as there are enough.

    The last is the nearest to it, so that the model learns to mend an attempt and not to start again.
    Beyond the paper, a share `confirm` come again after a right attempt, so that it learns to leave one alone.
    """

    def after_mistakes(target: Solution) -> Solution:
        if not (count := min(random.randint(0, WINDOW), len(wrong))):
            return target
        text = target.text
        nearest = min(range(len(wrong)), key=lambda index: Levenshtein.distance(wrong[index].text, text))
        others = random.sample([*wrong[:nearest], *wrong[nearest + 1 :]], count - 1)
        return replace(target, earlier=tuple(Turn(attempt.steps) for attempt in [*others, wrong[nearest]]))

    def after_itself(made: Solution) -> Solution:
        return replace(made, earlier=(*made.earlier, *[Turn(made.steps)] * random.randint(1, WINDOW))[-WINDOW:])

    mended = [after_mistakes(target) for target in right]
    return mended + [after_itself(made) for made in mended if random.random() < confirm]
