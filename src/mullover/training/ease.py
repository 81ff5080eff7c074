"""A first estimate of difficulty, before any sampling: a ridge regression on the prompt's hidden states."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mullover.training.labels import Labelled

MOST_QUESTIONS = 4000  # bounds the decomposition's time


class Seen(NamedTuple):
    """One question."""

    features: Tensor
    right: float
    samples: int

    @classmethod
    def of(cls, examples: Sequence[Labelled], features: Tensor) -> Self:
        return cls(features, sum(float(example.labels[-1]) for example in examples), len(examples))


@torch.no_grad()
def fit_ease(probe: nn.Linear, training: Sequence[Seen], validation: Sequence[Seen]) -> None:
    """Set `probe` to give the log odds that one sample is right. The validation questions pick the ridge."""
    features, right, samples = _columns(training[:MOST_QUESTIONS])
    odds = ((right + 0.5) / (samples - right + 0.5)).log()
    spread, center = torch.std_mean(features, 0, correction=0)
    spread = spread.clamp(min=1e-3 * spread.mean().item() + 1e-12)
    left, sizes, directions = torch.linalg.svd((features - center) / spread, full_matrices=False)
    ridges = features.numel() * torch.logspace(-6, 1, 22)[:, None]
    weights = (sizes / (sizes**2 + ridges) * ((odds - odds.mean()) @ left)) @ directions / spread
    biases = odds.mean() - weights @ center

    features, right, samples = _columns(validation)
    logits = weights @ features.T + biases[:, None]
    best = (
        binary_cross_entropy_with_logits(logits, (right / samples).expand_as(logits), reduction="none").sum(1).argmin()
    )
    probe.load_state_dict({"weight": weights[best, None], "bias": biases[best, None]})


@torch.no_grad()
def ease_correlation(probe: nn.Linear, questions: Sequence[Seen]) -> float | None:
    """Between the estimate and the share of samples that were right. None where either never varies."""
    features, right, samples = _columns(questions)
    found = (
        torch.corrcoef(torch.stack([probe(features)[:, 0].sigmoid(), right / samples]))[0, 1]
        if len(right) > 1
        else None
    )
    return None if found is None or found.isnan() else found.item()


def _columns(questions: Sequence[Seen]) -> tuple[Tensor, Tensor, Tensor]:
    features, right, samples = zip(*questions, strict=True)
    return torch.stack(features).flatten(1).float(), torch.tensor(right), torch.tensor(samples)
