"""What is known of a question after each round, as numbers. One history is a live question; many are a replay."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

CONTENDERS = 5  # answers that are weighed one by one; the rest count as "none of these"
SCORE_FLOOR = 1e-4
# How large a weight each feature of an answer is expected to earn: two of votes, three of length, then the others.
# Length says little, and with few questions a fit that is free to trust it picks worse answers than a plain vote.
TRUST = (3, 3, 0.15, 0.15, 0.15)


@dataclass(frozen=True)
class Rows:
    """Arrays whose first axis is the history."""

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class Drawn(NamedTuple):
    """One sample, or one small search's winner."""

    answer: str | None
    score: float | None
    length: float
    cost: float
    arm: int = 0
    ease: float | None = None  # the estimate from the prompt


@dataclass(frozen=True)
class Draws(Rows):
    """Each field is [histories, draws], in the order drawn."""

    answers: np.ndarray  # numbered within a history by first appearance, from 1; 0 is no answer
    scores: np.ndarray  # 0.5 throughout where there is no verifier
    lengths: np.ndarray  # of the solution, in tokens
    costs: np.ndarray  # in tokens, discarded work included
    eases: np.ndarray  # the same all along a history; 0.5 where there is no estimate
    arms: np.ndarray

    @classmethod
    def of(cls, drawn: Sequence[Drawn], group: Mapping[Any, Hashable]) -> Self:
        """One history, in which answers of one `group` are equivalent."""
        numbers: dict[Hashable, int] = {}
        answers = [0 if d.answer is None else numbers.setdefault(group[d.answer], len(numbers) + 1) for d in drawn]
        values = np.nan_to_num(np.array([(d.score, d.length, d.cost, d.ease) for d in drawn], float), nan=0.5)
        scores, lengths, costs, eases = values.T[:, None]
        return cls(np.array([answers]), scores, lengths, costs, eases, np.array([[d.arm for d in drawn]]))


@dataclass(frozen=True)
class Evidence(Rows):
    contenders: np.ndarray  # [histories, rounds, CONTENDERS]: answer numbers; 0 is an empty place
    of_answers: np.ndarray  # [histories, rounds, CONTENDERS, features]
    of_question: np.ndarray  # [histories, rounds, features]
    drawn: np.ndarray  # [histories, rounds, arms]
    spent: np.ndarray  # [histories, rounds]


def next_round(drawn: int) -> int:
    """Each round adds about a quarter, so that there are few."""
    return max(1, round(drawn / 4))


def round_ends(draws: int) -> list[int]:
    ends = [1]
    while ends[-1] < draws:
        ends.append(min(draws, ends[-1] + next_round(ends[-1])))
    return ends


def numbered(answers: np.ndarray) -> np.ndarray:
    """Any non-negative labels [histories, draws], renumbered as `Draws.answers` is."""
    rows = np.arange(len(answers))
    number, seen = np.zeros((len(answers), answers.max() + 1), int), np.zeros(len(answers), int)
    for column in answers.T:
        new = (column > 0) & (number[rows, column] == 0)
        seen += new
        number[rows[new], column[new]] = seen[new]
    return np.take_along_axis(number, answers, 1)


def gather(draws: Draws, ends: Sequence[int], arms: int) -> Evidence:
    """The evidence after each of `ends` draws."""
    rows, width = np.arange(len(draws.answers)), max(draws.answers.max(), CONTENDERS) + 1
    scores, odds, lengths = draws.scores.clip(SCORE_FLOOR), _log_odds(draws.scores), np.log1p(draws.lengths)
    added = np.concatenate([np.stack([scores, odds, lengths], -1), np.eye(arms)[draws.arms]], -1)
    peaked = np.stack([odds, -lengths], -1)
    sums, peaks = np.zeros((len(rows), width, 3 + arms)), np.full((len(rows), width, 2), -np.inf)

    rounds = []
    for n, answers in enumerate(draws.answers.T[: ends[-1]], 1):
        sums[rows, answers] += added[:, n - 1]
        peaks[rows, answers] = np.maximum(peaks[rows, answers], peaked[:, n - 1])
        if n in ends:
            rounds.append(_features(sums, peaks, _log_odds(draws.eases[:, 0]), n))
    columns = (np.stack(column, 1) for column in zip(*rounds, strict=True))
    return Evidence(*columns, spent=draws.costs.cumsum(1)[:, np.array(ends) - 1])  # type: ignore[misc]


def _features(sums: np.ndarray, peaks: np.ndarray, ease: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """A search's vote and a plain sample's may deserve different trust, so each later arm has features of its own."""
    mean_score, mean_odds, mean_length, *shares = sums.sum(1).T / n
    contenders = np.argsort(-sums[:, 1:, 0], 1, kind="stable")[:, :CONTENDERS] + 1
    weight, odds, length, *by_arm = np.moveaxis(np.take_along_axis(sums, contenders[..., None], 1), -1, 0)
    best_odds, brevity = np.moveaxis(np.take_along_axis(peaks, contenders[..., None], 1), -1, 0)
    votes, typical, counts = np.sum(by_arm, 0), mean_length[:, None], sums[..., 3:].sum(-1)
    present = votes > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        shorter = typical - length / votes
        of_answers = [np.log(votes), votes / n, shorter, shorter * votes / n, typical + brevity]
        of_answers += [np.log(weight / votes), odds / votes, best_odds, *(count / n for count in by_arm[1:])]
    distinct, silent = (counts[:, 1:] > 0).sum(1), counts[:, 0] / n
    of_question = [np.full_like(silent, np.log(n)), mean_length, mean_score, mean_odds, np.full_like(silent, 1 / n)]
    of_question += [np.log1p(distinct), silent, ease / n, *shares[1:]]
    of_present = np.where(present[..., None], np.stack(of_answers, -1), 0)
    return contenders * present, of_present, np.stack(of_question, -1), sums[..., 3:].sum(1)


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(chances.clip(SCORE_FLOOR, 1 - SCORE_FLOOR))
