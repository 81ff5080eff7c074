from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES, AT_ONCE, TAIL = 2000, 50, 0.025


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def over_questions(values: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """A mean of one value a question, with its 95% bootstrap interval. Pass differences for a paired one."""
    values, random = np.asarray(values, float), np.random.default_rng(0)

    def mean(chosen: np.ndarray) -> np.ndarray:
        return np.average(values[chosen], -1, None if weights is None else np.take(weights, chosen))

    means = [mean(random.choice(len(values), (AT_ONCE, len(values)))) for _ in range(RESAMPLES // AT_ONCE)]
    low, high = np.quantile(means, [TAIL, 1 - TAIL])
    return Estimate(float(mean(np.arange(len(values)))), float(low), float(high))


def lead_over_questions(differences: ArrayLike) -> Estimate:
    """For a verdict on two accuracies. Where all questions agree, a bootstrap would be sure, however few they are."""
    if np.ptp(differences := np.asarray(differences, float)) > 0:
        return over_questions(differences)
    lead, unseen = float(differences[0]), 1 - TAIL ** (1 / len(differences))  # the exact binomial bound
    return Estimate(lead, lead - unseen * (1 + lead), lead + unseen * (1 - lead))
