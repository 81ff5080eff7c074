"""`policy.json`: the ways to draw that paid for one model, and the forecaster that chooses among them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from mullover.allocation.bank import Bank
from mullover.allocation.forecast import Forecaster
from mullover.allocation.validation import Game, stopped_by_price
from mullover.settings import MAX_BUDGET, Checked, Versioned
from mullover.stats.curves import Curve, gain_at_equal_cost
from mullover.stats.intervals import Estimate, over_questions
from mullover.strategies import needs, parse_strategy
from mullover.verifiers.card import Owner

POLICY = "policy.json"
HISTORIES = 4000
MARGIN = 0.003  # the accuracy that one more arm must gain
PLAIN = (0,)


class Arm(Checked):
    """One way to draw: a strategy at a small budget, whose winner counts as one vote."""

    strategy: str
    budget: PositiveInt = 1
    repeats: bool = True  # one that starts greedily would say much the same again, so it can only open
    draws: PositiveInt  # how many were recorded for each question
    first_child: NonNegativeInt = 0  # where its random streams begin, apart from those of other arms

    def needs(self, what: str) -> bool:
        return needs(parse_strategy(self.strategy), what)

    def __str__(self) -> str:
        return self.strategy if self.budget == 1 else f"{self.strategy} at {self.budget}"


class PublicVerifier(Checked):
    """One that is not in the folder, and has no card to say which model the policy belongs to."""

    name: str
    owner: Owner


class Policy(Versioned):
    arms: list[Arm] = Field(min_length=1)  # the first opens
    forecaster: Forecaster
    typical_tokens: PositiveFloat  # of one plain sample
    sampling: dict[str, float]  # the settings that it was fitted under
    most_draws: PositiveInt  # in a history that it was fitted on
    public_verifier: PublicVerifier | None = None
    report: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _forecasts_its_arms(self) -> Self:
        repeating = {index for index, arm in enumerate(self.arms) if arm.repeats}
        if len(self.forecaster.costs) != len(self.arms) or set(self.forecaster.gains) != repeating or not repeating:
            raise ValueError("the forecaster is not for these arms")
        return self

    @property
    def revises(self) -> bool:
        return any(arm.needs("reviser") for arm in self.arms)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.read(folder / POLICY)

    @classmethod
    def fit(cls, bank: Bank, arms: Sequence[Arm], chosen: Sequence[int], sampling: dict[str, float], seed: int) -> Self:
        """For the `chosen` of the bank's arms, whose first is plain sampling."""
        game = _game(bank, arms, chosen, seed)
        return cls(
            arms=[arms[index] for index in chosen],
            forecaster=game.fit(np.ones(len(game.deck.questions), bool), seed),
            typical_tokens=max(bank.draws.costs[bank.draws.arms == 0].mean(), 1),
            sampling=sampling,
            most_draws=game.ends[-1],
        )


def choose_arms(bank: Bank, arms: Sequence[Arm], seed: int) -> tuple[list[int], list[dict[str, Any]]]:
    """Starting from plain sampling, add the arm that gains most in cross-validation, for as long as one does.

    The first may also replace it. A gain is in accuracy at equal cost, over the whole range of budgets, and the
    result stands only if the interval of its gain on plain sampling lies above 0. Also returns each trial.
    """
    trials = []

    @cache
    def curve(chosen: tuple[int, ...]) -> Curve:
        histories, forecast = _game(bank, arms, chosen, seed).cross_validated(seed)
        return Curve.by_question(stopped_by_price(histories, forecast), histories.orders)

    @cache
    def trial(chosen: tuple[int, ...]) -> Estimate:
        found = over_questions(gain_at_equal_cost(curve(PLAIN), curve(chosen)))
        trials.append({"arms": [str(arms[index]) for index in chosen], "gain": found._asdict()})
        return found

    chosen: tuple[int, ...] = PLAIN
    options: list[tuple[int, ...]] = [(index,) for index, arm in enumerate(arms) if index and arm.repeats]
    while True:
        unused = [index for index in range(len(arms)) if index not in chosen]
        options += [(*chosen, index) for index in unused if arms[index].repeats]
        options += [(index, *chosen) for index in unused if arms[chosen[0]].repeats and not arms[index].repeats]
        gains = {option: trial(option).mean - trial(chosen).mean for option in options}
        if max(gains.values(), default=0) <= MARGIN:
            return list(chosen if trial(chosen).low > 0 else PLAIN), trials
        chosen, options = max(gains, key=gains.__getitem__), []


def _game(bank: Bank, arms: Sequence[Arm], chosen: Sequence[int], seed: int) -> Game:
    repeats = [place for place, index in enumerate(chosen) if arms[index].repeats]
    return Game(bank.shuffled(HISTORIES, seed, chosen), repeats, MAX_BUDGET)
