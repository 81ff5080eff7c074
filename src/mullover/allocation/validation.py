"""Fitting a forecaster on a deck, and what it would do on questions that it was not fitted on."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from mullover.allocation.bank import Deck, Histories, Stopped
from mullover.allocation.evidence import gather, round_ends
from mullover.allocation.forecast import Forecast, Forecaster

FOLDS = 5
PRICES = np.concatenate([[np.inf], np.geomspace(0.3, 1e-5, 60), [0]])  # in accuracy, for one typical draw's tokens


@dataclass(frozen=True)
class Game:
    """The first draw is of the deck's first arm, and each later round of any that `repeats`."""

    deck: Deck
    repeats: list[int]
    most_draws: int

    @property
    def ends(self) -> list[int]:
        longest = min(self.deck.depths[arm] + (arm > 0) for arm in self.repeats)
        return round_ends(min(longest, self.most_draws))

    def fit(self, rows: np.ndarray, seed: int) -> Forecaster:
        """On histories that keep to one arm, and as many that switch once, after any round."""
        deck, ends, random = self.deck[rows], self.ends, np.random.default_rng(seed)
        before, after = random.choice(self.repeats, (2, len(deck.questions), 1))
        switch = random.choice(ends[:-1], before.shape) * random.integers(2, size=before.shape)
        arms = after + (before - after) * (np.arange(ends[-1]) < switch)
        arms[:, 0] = 0
        with threadpool_limits(1, "blas"):  # on a busy machine, threads make these small products many times slower
            return Forecaster.fit(deck.deal(arms), len(arms) // deck.orders, len(deck.depths))

    def play(self, rows: np.ndarray, forecaster: Forecaster) -> np.ndarray:
        """[histories, draws]: the arms that the forecaster takes. No price changes them; it only says where to stop."""
        deck = self.deck[rows]
        arms = np.full((len(deck.questions), self.ends[-1]), self.repeats[0])
        arms[:, 0] = 0
        for end in self.ends[:-1] if len(self.repeats) > 1 else ():
            arms[:, end:] = forecaster(gather(deck.deal(arms[:, :end]).draws, [end], len(deck.depths))).arm
        return arms

    def cross_validated(self, seed: int) -> tuple[Histories, Forecast]:
        """Each fold is played and judged by a forecaster that saw only the other folds."""
        deck, ends = self.deck, self.ends
        fold_of = folds(len(deck.bank.right), seed)[deck.questions]
        arms = np.empty((len(fold_of), ends[-1]), int)
        forecast = Forecast(*(np.empty((len(fold_of), len(ends)), kind) for kind in (int, float, int, float)))
        for held_out in fold_of == np.unique(fold_of)[:, None]:
            forecaster = self.fit(~held_out, seed)
            arms[held_out] = self.play(held_out, forecaster)
            evidence = gather(deck[held_out].deal(arms[held_out]).draws, ends, len(deck.depths))
            for whole, part in zip(forecast, forecaster(evidence), strict=True):
                whole[held_out] = part
        return deck.deal(arms), forecast


def folds(questions: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(questions) % FOLDS


def stopped_by_price(histories: Histories, forecast: Forecast) -> Stopped:
    prices = PRICES / max(histories.draws.costs[:, 0].mean(), 1)
    ends = round_ends(histories.draws.answers.shape[1])
    return histories.stopped(forecast.leader, ends, first_stop(forecast.worth, prices))


def first_stop(worth: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """[histories, prices]: the first round after which going on is worth no more than the price, or else the last."""
    lowest_yet = np.minimum.accumulate(worth[:, :-1], 1)
    return np.stack([(lowest_yet > price).sum(1) for price in prices], 1)
