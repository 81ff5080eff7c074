"""From evidence to a belief about the answer, and to what more draws would be worth."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat

from mullover.allocation.bank import Histories
from mullover.allocation.evidence import CONTENDERS, TRUST, Evidence, gather, round_ends
from mullover.allocation.regression import Choice, Means
from mullover.settings import Checked

HORIZONS = (1, 2, 4, 7)  # rounds ahead. One round may be unable to change the answer where several could.
RIDGE = 1.0  # for each question: many histories of one question are still one question
FITTED_STATES = 20_000


class Forecast(NamedTuple):
    """Each field is [histories, rounds]."""

    leader: np.ndarray  # an answer's number; 0 if there is none yet
    confidence: np.ndarray  # the chance that the leader is right
    arm: np.ndarray  # the one that promises most for its tokens
    worth: np.ndarray  # the expected gain in that chance for each of them, at the best horizon


class Forecaster(Checked):
    belief: Choice
    gains: dict[int, Means]  # for each arm that can be drawn again
    costs: list[PositiveFloat]  # the mean tokens in each arm's draw

    @classmethod
    def fit(cls, histories: Histories, questions: int, arms: int) -> Self:
        """An arm's gains are learnt from the states after which a history kept to it."""
        ends = round_ends(histories.draws.arms.shape[1])
        kept = np.random.default_rng(0).permutation(len(histories.golds))[: max(questions, FITTED_STATES // len(ends))]
        draws, evidence = histories.draws, gather(histories.draws[kept], ends, arms)
        is_gold = evidence.contenders == histories.golds[kept, None, None]
        chosen = np.where(is_gold.any(-1), is_gold.argmax(-1), CONTENDERS)
        inputs = (evidence.of_answers, evidence.contenders > 0, evidence.of_question)
        options, present, none = map(_states, inputs)
        trust = np.pad(TRUST, (0, options.shape[-1] - len(TRUST)), constant_values=1)
        belief = Choice.fit(options, present, none, _states(chosen), RIDGE / questions, trust)

        chances = belief(*inputs)
        outlook = _outlook(evidence, chances)
        gains = np.stack([_gain(evidence, chances, rounds) for rounds in HORIZONS], -1)
        to_come = evidence.drawn[:, -1:] - evidence.drawn
        keeps_to = (to_come > 0) & (to_come == to_come.sum(-1, keepdims=True))
        return cls(
            belief=belief,
            gains={
                arm: Means.fit(outlook[states], gains[states], 0.1 / questions)
                for arm, states in enumerate(np.moveaxis(keeps_to, -1, 0))
                if states.any()
            },
            costs=[draws.costs[draws.arms == arm].clip(1).mean() for arm in range(arms)],
        )

    def __call__(self, evidence: Evidence) -> Forecast:
        chances = self.chances(evidence)
        outlook = _outlook(evidence, chances)
        dearness = np.maximum(evidence.spent, 1) / (evidence.drawn @ self.costs)  # of this question against the mean
        worths = np.stack([gains(outlook).max(-1) / self.costs[arm] for arm, gains in self.gains.items()]) / dearness
        arm = np.array(list(self.gains))[worths.argmax(0)]
        return Forecast(_leader(evidence, chances), chances[..., :-1].max(-1), arm, worths.max(0))

    def chances(self, evidence: Evidence) -> np.ndarray:
        """[histories, rounds, CONTENDERS + 1]: that each contender is right, and last that none is."""
        return self.belief(evidence.of_answers, evidence.contenders > 0, evidence.of_question)


def _gain(evidence: Evidence, chances: np.ndarray, rounds: int) -> np.ndarray:
    """For each draw made, how much likelier the later leader proved than today's.

    It is judged by the later belief and not by the gold: the mean is the same, and the noise far less.
    """
    later = np.minimum(np.arange(chances.shape[1]) + rounds, chances.shape[1] - 1)
    then = chances[:, later, :-1]
    todays = (then * (evidence.contenders[:, later] == _leader(evidence, chances)[..., None])).sum(-1)
    return (then.max(-1) - todays) / np.maximum((evidence.drawn[:, later] - evidence.drawn).sum(-1), 1)


def _outlook(evidence: Evidence, chances: np.ndarray) -> np.ndarray:
    *_, second, first = np.moveaxis(np.sort(chances[..., :-1], -1), -1, 0)
    doubts = np.log(np.stack([second, chances[..., -1]], -1) + 0.003)
    draws, length, score, *_ = np.moveaxis(evidence.of_question, -1, 0)
    return np.concatenate([doubts, np.stack([first, first - second, draws, length, score], -1)], -1)


def _leader(evidence: Evidence, chances: np.ndarray) -> np.ndarray:
    return np.take_along_axis(evidence.contenders, chances[..., :-1].argmax(-1)[..., None], -1)[..., 0]


def _states(array: np.ndarray) -> np.ndarray:
    """One row for each history and round."""
    return array.reshape(-1, *array.shape[2:])
