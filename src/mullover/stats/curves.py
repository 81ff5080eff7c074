"""Accuracy against cost, and how much one curve saves on another."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from mullover.stats.intervals import Estimate

SHARE_OF_GAIN = 0.9  # short of the baseline's best, so that its plateau gives nothing away
RESAMPLES = 500


class Curve(NamedTuple):
    """Each field is [questions, settings]. Settings run from the cheapest up."""

    right: np.ndarray
    cost: np.ndarray
    samples: np.ndarray

    @classmethod
    def by_question(cls, histories: Iterable[np.ndarray], orders: int) -> Self:
        """From the same fields with `orders` rows for each question."""
        return cls(*(field.reshape(-1, orders, field.shape[1]).mean(1) for field in histories))

    @property
    def in_generations(self) -> Self:
        """With the paper's unit as the cost."""
        return self._replace(cost=self.samples)

    def among(self, questions: np.ndarray) -> Self:
        """For these questions alone, in the order of what they cost."""
        order = np.argsort(self.cost[questions].mean(0), kind="stable")
        return type(self)(*(field[questions][:, order] for field in self))

    def points(self) -> list[dict[str, float]]:
        means = dict.fromkeys(zip(*(field.mean(0).tolist() for field in self), strict=True))
        return [{"tokens": cost, "samples": samples, "accuracy": right} for right, cost, samples in means]

    def right_at(self, cost: float) -> np.ndarray:
        """For each question, under the mix of two settings whose mean cost is `cost`."""
        costs = self.cost.mean(0)
        return self.right @ [np.interp(cost, costs, share) for share in np.eye(len(costs))]

    def accuracy_at(self, cost: float) -> float:
        return float(self.right_at(cost).mean())


def saving(baseline: Curve, ours: Curve, target_from: Curve | None = None) -> Estimate | None:
    """The baseline's cost over ours at one accuracy, with a 95% paired bootstrap interval over questions.

    The accuracy is most of the way from one sample to the best of `target_from`, by default the baseline. The saving
    is 0 where we never reach it, and None where the baseline gains nothing or never reaches it.
    """

    def ratio(weights: np.ndarray) -> float:
        accuracies = weights @ (target_from or baseline).right
        target = accuracies[0] + SHARE_OF_GAIN * (accuracies.max() - accuracies[0])
        theirs, own = (cost_at(target, weights @ curve.right, weights @ curve.cost) for curve in (baseline, ours))
        return theirs / own if target > accuracies[0] and theirs < np.inf else np.nan

    size = len(baseline.right)
    evenly = np.full(size, 1 / size)
    if np.isnan(mean := ratio(evenly)):
        return None
    resampled = [ratio(counts / size) for counts in np.random.default_rng(0).multinomial(size, evenly, RESAMPLES)]
    low, high = np.nanquantile([mean, *resampled], [0.025, 0.975])
    return Estimate(float(mean), float(low), float(high))


def gain_at_equal_cost(baseline: Curve, ours: Curve) -> np.ndarray:
    """For each question, in accuracy: the mean over the baseline's range of costs, evenly on a log scale.

    It is far less noisy than a saving. Below our cheapest setting we count as a mix of that and the baseline's.
    """
    least, most = baseline.cost.mean(0)[[0, -1]].clip(1e-9)
    if ours.cost[:, 0].mean() > least:
        ours = Curve(*(np.hstack([cheapest[:, :1], own]) for cheapest, own in zip(baseline, ours, strict=True)))
    return np.mean([ours.right_at(cost) - baseline.right_at(cost) for cost in np.geomspace(least, most, 20)], 0)


def cost_at(target: float, accuracies: np.ndarray, costs: np.ndarray) -> float:
    """Where the curve first reaches `target`. Between two settings it is straight, as mixing them would be."""
    order = np.argsort(costs, kind="stable")
    accuracies, costs = accuracies[order], costs[order]
    reached = np.flatnonzero(accuracies >= target - 1e-12)
    if not len(reached):
        return np.inf
    pair = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(target, accuracies[pair], costs[pair]))
