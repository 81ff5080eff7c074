"""Tokens from logits. Each draw uses one uniform number from its sample's own stream, so no batch can sway it."""

from typing import NamedTuple

import numpy as np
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
    index, peaks = sent(rows, logits.device), logits.amax(-1, keepdim=True)
    if sampling.temperature < COLDEST:
        tokens = logits.argmax(-1)[index]
    else:
        weights = widened(logits).sub_(peaks).div_(sampling.temperature).exp_()
        tokens = _weighted(weights, sampling.top_p, index, sent(uniforms, logits.device))
    found = tokens.tolist()  # the first wait for a GPU, which has been busy with the pass until now
    if not peaks.isfinite().all():
        raise InputError(NOT_NUMBERS)
    return found


def sent(numbers: list[int] | list[float], device: torch.device) -> Tensor:
    """Unlike `torch.tensor`, it does not wait for the device's earlier work."""
    return torch.from_numpy(np.array(numbers)).to(device, non_blocking=True)


def _weighted(weights: Tensor, top_p: float, index: Tensor, uniforms: Tensor) -> Tensor:
    if top_p < 1:
        _keep_nucleus(weights, top_p)
    if padding := -weights.shape[1] % BLOCK:
        weights = functional.pad(weights, (0, padding))
    # Invert the distribution in two levels: a running sum over the whole vocabulary would be serial and slow.
    blocks = weights.unflatten(1, (-1, BLOCK))
    block, rest = _invert(blocks.sum(-1)[index], uniforms)
    offset, _ = _invert(blocks[index, block], rest)
    return block * BLOCK + offset


def _invert(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """The entry that each uniform falls in, and how far into it, which is again uniform."""
    edges = functional.pad(weights.double().cumsum(-1), (1, 0))
    targets = uniforms.clamp(max=1 - 1e-15)[:, None] * edges[:, -1:]
    upper = torch.searchsorted(edges, targets, right=True).clamp_(1, weights.shape[1])  # NaN may land anywhere
    low, high = edges.gather(1, upper - 1), edges.gather(1, upper)
    return upper[:, 0] - 1, ((targets - low) / (high - low))[:, 0]


def _keep_nucleus(weights: Tensor, top_p: float) -> None:
    ordered, order = weights.sort(descending=True, stable=True)
    running = ordered.cumsum(-1)
    weights.scatter_(1, order, ordered.masked_fill(running - ordered >= max(top_p, 1e-30) * running[:, -1:], 0))
