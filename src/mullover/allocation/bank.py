"""Recorded draws for questions with known answers, from which any number of histories can be dealt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mullover.allocation.evidence import Drawn, Draws, numbered
from mullover.strategies.selection import first_spellings


class Stopped(NamedTuple):
    """Each field is [histories, settings]: how each history ends under each setting of a rule."""

    right: np.ndarray
    cost: np.ndarray
    drawn: np.ndarray


@dataclass(frozen=True)
class Histories:
    """`orders` rows for each question, one question after another."""

    draws: Draws
    golds: np.ndarray  # the right answer's number in each history; -1 where it is never drawn
    orders: int

    @property
    def questions(self) -> int:
        return len(self.golds) // self.orders

    def stopped(self, leaders: np.ndarray, ends: Sequence[int] | np.ndarray, stops: np.ndarray) -> Stopped:
        """`leaders` [histories, rounds] lead after `ends` draws; setting s stops at round `stops[history, s]`."""
        drawn = np.asarray(ends)[stops]
        right = np.take_along_axis(leaders, stops, 1) == self.golds[:, None]
        return Stopped(right, np.take_along_axis(self.draws.costs.cumsum(1), drawn - 1, 1), drawn)


@dataclass(frozen=True)
class Bank:
    """Each field is [questions, draws]. Short rows are padded with draws of arm -1."""

    draws: Draws
    right: np.ndarray

    @classmethod
    def of(cls, golds: Sequence[str], drawn: Sequence[Sequence[Drawn]], same: Callable[[str, str], bool]) -> Self:
        rows, right, width = [], [], max(map(len, drawn))
        for gold, row in zip(golds, drawn, strict=True):
            row = [*row, *[Drawn(None, None, 0, 0, arm=-1)] * (width - len(row))]
            first = first_spellings((draw.answer for draw in row), same)
            is_right = {answer: same(gold, answer) for answer in set(first.values())}
            rows.append(Draws.of(row, first))
            right.append([draw.answer is not None and is_right[first[draw.answer]] for draw in row])
        return cls(Draws.stacked(rows), np.array(right))

    def shuffled(self, histories: int, seed: int, arms: Sequence[int] = (0,)) -> "Deck":
        """About so many orders in all. Under one seed, an arm's draws fall in the same order beside any other arms."""
        orders = max(1, histories // len(self.right))
        questions = np.repeat(np.arange(len(self.right)), orders)
        keys, made_by = np.random.default_rng(seed).random((len(questions), self.right.shape[1])), self.draws.arms
        piles = np.stack([np.argsort(keys + (made_by[questions] != arm), 1) for arm in arms], 1)
        return Deck(self, questions, piles, [int((made_by == arm).sum(1).min()) for arm in arms], orders)


@dataclass(frozen=True)
class Deck:
    """For each history, a shuffled pile of each arm's draws."""

    bank: Bank
    questions: np.ndarray  # [histories]
    piles: np.ndarray  # [histories, arms, draws]: columns of the bank
    depths: list[int]  # of each arm's pile
    orders: int

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, questions=self.questions[rows], piles=self.piles[rows])

    def deal(self, arms: np.ndarray) -> Histories:
        """Each history takes the next draw of the arm that `arms` [histories, draws] names, without replacement."""
        earlier = (arms[..., None] == np.arange(len(self.depths))).cumsum(1) - 1
        places = np.take_along_axis(earlier, arms[..., None], 2)[..., 0]
        dealt = self.questions[:, None], self.piles[np.arange(len(arms))[:, None], arms, places]
        draws, right = self.bank.draws[dealt], self.bank.right[dealt]
        answers = numbered(draws.answers)
        golds = np.where(right.any(1), np.take_along_axis(answers, right.argmax(1)[:, None], 1)[:, 0], -1)
        return Histories(replace(draws, answers=answers, arms=arms), golds, self.orders)
