"""Two small ridge regressions, stored as plain numbers."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from mullover.settings import Checked

NEWTON_STEPS, SETTLED = 12, 1e-3  # the step after one so small is a thousandth of it
REACH = 4.0  # standard deviations; past this a quadratic would only guess


class Scale(Checked):
    center: list[float]
    spread: list[float]

    @classmethod
    def of_rows(cls, rows: np.ndarray, stretch: np.ndarray | float = 1) -> Self:
        spread = rows.std(0) if len(rows) else np.zeros(rows.shape[1])
        center = rows.mean(0) if len(rows) else spread
        return cls(center=center.tolist(), spread=(np.where(spread > 1e-9, spread, 1) / stretch).tolist())

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.center) / self.spread


class Choice(Checked):
    """A softmax over some options and, last, "none of these"."""

    option_scale: Scale
    none_scale: Scale
    weights: list[float]

    @classmethod
    def fit(
        cls,
        options: np.ndarray,
        present: np.ndarray,
        none: np.ndarray,
        chosen: np.ndarray,
        ridge: float,
        trust: np.ndarray,
    ) -> Self:
        """`options` [rows, places, features], `present` [rows, places], `none` [rows, features], `chosen` [rows].

        The ridge holds back an option's feature less, the larger its `trust`.
        """
        model = cls(option_scale=Scale.of_rows(options[present], trust), none_scale=Scale.of_rows(none), weights=[])
        options, none = model._scaled(options, none)
        rows = np.arange(len(chosen))

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = _logits(weights, options, present, none).T.copy()  # numpy is slow to reduce a short last axis
            errors = softmax(logits, 0)
            surprise = -np.log(errors[chosen, rows].clip(1e-300)).mean()
            errors[chosen, rows] -= 1
            slope = np.concatenate([np.tensordot(errors[:-1].T, options, 2), errors[-1] @ none]) / len(rows)
            return surprise + ridge * weights @ weights / 2, slope + ridge * weights

        best = minimize(loss, np.zeros(options.shape[-1] + none.shape[-1]), jac=True, method="BFGS", tol=1e-4)
        return model.model_copy(update={"weights": best.x.tolist()})

    def __call__(self, options: np.ndarray, present: np.ndarray, none: np.ndarray) -> np.ndarray:
        options, none = self._scaled(options, none)
        return softmax(_logits(np.array(self.weights), options, present, none), -1)

    def _scaled(self, options: np.ndarray, none: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.option_scale(options), _with_constant(self.none_scale(none))


class Means(Checked):
    """Positive quantities, each the exponential of a quadratic (a Poisson regression)."""

    scale: Scale
    weights: list[list[float]]

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, ridge: float) -> Self:
        """`features` [rows, features] and `targets` [rows, quantities]."""
        scale = Scale.of_rows(features)
        terms = _quadratic(scale(features))
        penalty = ridge * len(terms) * np.diag(np.arange(terms.shape[1]) > 0)
        fitted = []
        for target in targets.T + 1e-9:
            weights, mean = np.zeros(terms.shape[1]), target.mean()
            for _ in range(NEWTON_STEPS):
                expected = np.exp(terms @ weights)
                slope = terms.T @ (expected - target / mean) + penalty @ weights
                weighted = terms * np.sqrt(expected)[:, None]  # a product with its own transpose costs half
                step = np.linalg.solve(weighted.T @ weighted + penalty, slope)
                weights -= step / max(1, -(terms @ step).min() / 3)  # damped, so that no row overflows
                if abs(step).max() < SETTLED:
                    break
            weights[0] += np.log(mean)
            fitted.append(weights.tolist())
        return cls(scale=scale, weights=fitted)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.exp(_quadratic(self.scale(features)) @ np.array(self.weights).T)


def _logits(weights: np.ndarray, options: np.ndarray, present: np.ndarray, none: np.ndarray) -> np.ndarray:
    of_options, of_none = np.split(weights, [options.shape[-1]])
    return np.concatenate(
        [np.where(present, np.tensordot(options, of_options, 1), -np.inf), (none @ of_none)[..., None]], -1
    )


def _with_constant(features: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(features[..., :1]), features], -1)


def _quadratic(features: np.ndarray) -> np.ndarray:
    terms = _with_constant(features.clip(-REACH, REACH))
    first, second = np.triu_indices(terms.shape[-1])
    return terms[..., first] * terms[..., second]
