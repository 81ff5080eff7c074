from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES, AT_ONCE = 2000, 50


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def over_questions(values: ArrayLike) -> Estimate:
    """A mean of one value a question, with its 95% bootstrap interval. Pass differences for a paired one."""
    values, random = np.asarray(values, float), np.random.default_rng(0)
    means = [random.choice(values, (AT_ONCE, len(values))).mean(1) for _ in range(RESAMPLES // AT_ONCE)]
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(values.mean()), float(low), float(high))
