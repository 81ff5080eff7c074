"""Selection and stopping rules on recorded samples, in many seeded orders, with no model."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mullover.allocation.bank import Bank
from mullover.allocation.evidence import Drawn, Draws, round_ends
from mullover.allocation.validation import FOLDS, Game, first_stop, stopped_by_price
from mullover.core.errors import InputError
from mullover.files.pools import Pool
from mullover.stats.curves import Curve, saving
from mullover.stats.intervals import Estimate
from mullover.strategies.voting import chance_of_lead

HISTORIES = 16_000
MAX_DRAWS = 1024
THRESHOLDS = 1 - np.geomspace(0.4, 1e-6, 60)


class Replay(NamedTuple):
    curves: dict[str, Curve]
    savings: dict[str, Estimate | None]  # auto's against each other rule, where majority has made 90% of its gain
    brier: dict[str, float]  # of auto's confidence and of the vote share, over all rounds


def replay(pool: Pool, same: Callable[[str, str], bool], *, budget: int, seed: int = 0) -> Replay:
    """Each rule draws at most `budget` samples, or as many as the question with the fewest has."""
    if len(pool.golds) < FOLDS or min(map(len, pool.samples)) < 2:
        raise InputError(f"a replay needs at least {FOLDS} questions, with at least 2 samples each")
    if not 2 <= budget <= MAX_DRAWS:
        raise InputError(f"a replay's budget must be from 2 to {MAX_DRAWS:,}")
    scored = any(sample.score is not None for row in pool.samples for sample in row)
    drawn = [[Drawn(s.answer, s.score if scored else None, s.tokens, s.tokens) for s in row] for row in pool.samples]
    deck = Bank.of(pool.golds, drawn, operator.eq if pool.normalised else same).shuffled(HISTORIES, seed)
    histories, forecast = Game(deck, [0], budget).cross_validated(seed)
    draws = histories.draws
    every = np.arange(1, draws.answers.shape[1] + 1)
    leaders, first, second = running_vote(draws, np.ones_like(draws.scores))
    fixed = np.broadcast_to(every - 1, leaders.shape)

    rules = {"majority": histories.stopped(leaders, every, fixed)}
    if scored:
        rules["weighted"] = histories.stopped(running_vote(draws, draws.scores)[0], every, fixed)
    rules["beta"] = histories.stopped(leaders, every, first_stop(-chance_of_lead(first, second), -THRESHOLDS))
    rules["auto"] = stopped_by_price(histories, forecast)
    curves = {name: Curve.by_question(stopped, histories.orders) for name, stopped in rules.items()}

    golds, at_ends = histories.golds[:, None], np.array(round_ends(len(every))) - 1
    return Replay(
        curves,
        {name: saving(curves[name], curves["auto"], curves["majority"]) for name in curves if name != "auto"},
        {
            "auto": float(np.mean((forecast.confidence - (forecast.leader == golds)) ** 2)),
            "vote share": float(np.mean(((first / every - (leaders == golds)) ** 2)[:, at_ends])),
        },
    )


def running_vote(draws: Draws, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """After each draw: the winner that `select` would pick, its weight, and the runner-up's."""
    rows, totals = np.arange(len(weights)), np.zeros((len(weights), draws.answers.max() + 2))
    leaders, tops = [], []
    for answers, weight in zip(draws.answers.T, weights.T, strict=True):
        totals[rows, answers] += np.maximum(weight, 1e-300) * (answers > 0)
        leaders.append(totals.argmax(1))
        tops.append(np.partition(totals, -2, 1)[:, -2:].copy())
    second, first = np.moveaxis(np.stack(tops, 1), -1, 0)
    return np.stack(leaders, 1), first, second
