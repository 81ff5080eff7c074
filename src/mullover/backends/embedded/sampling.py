"""Tokens from logits. Each draw uses one uniform number from its sample's own stream, so no batch can sway it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mullover.backends.embedded.tails import widened
from mullover.core.errors import InputError

NOT_NUMBERS = "the model's outputs are not numbers: its weights are damaged, or it needs a higher --precision"
BLOCK = 256
COLDEST = 1e-6  # any colder is greedy, and would overflow


class Sampling(NamedTuple):
    temperature: float  # 0 is greedy
    top_p: float = 1.0


def draw(logits: Tensor, sampling: Sampling, rows: list[int], uniforms: list[float]) -> list[int]:
    """One token for each of `rows`, which index `logits` [distinct prefixes, vocabulary]. Overwrites `logits`."""
    index = torch.tensor(rows, device=logits.device)
    if not (peaks := logits.amax(-1, keepdim=True)).isfinite().all():
        raise InputError(NOT_NUMBERS)
    if sampling.temperature < COLDEST:
        return logits.argmax(-1)[index].tolist()
    logits = widened(logits)
    weights = logits.sub_(peaks).div_(sampling.temperature).exp_()
    if sampling.top_p < 1:
        _keep_nucleus(weights, sampling.top_p)
    if padding := -weights.shape[1] % BLOCK:
        weights = functional.pad(weights, (0, padding))
    # Invert the distribution in two levels: a running sum over the whole vocabulary would be serial and slow.
    blocks = weights.unflatten(1, (-1, BLOCK))
    block, rest = _invert(blocks.sum(-1)[index], torch.tensor(uniforms, dtype=torch.float64, device=logits.device))
    offset, _ = _invert(blocks[index, block], rest)
    return (block * BLOCK + offset).tolist()


def _invert(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """The entry that each uniform falls in, and how far into it, which is again uniform."""
    edges = functional.pad(weights.double().cumsum(-1), (1, 0))
    targets = uniforms.clamp(max=1 - 1e-15)[:, None] * edges[:, -1:]
    upper = torch.searchsorted(edges, targets, right=True)
    low, high = edges.gather(1, upper - 1), edges.gather(1, upper)
    return upper[:, 0] - 1, ((targets - low) / (high - low))[:, 0]


def _keep_nucleus(weights: Tensor, top_p: float) -> None:
    ordered, order = weights.sort(descending=True, stable=True)
    running = ordered.cumsum(-1)
    weights.scatter_(1, order, ordered.masked_fill(running - ordered >= max(top_p, 1e-30) * running[:, -1:], 0))
