"""Faster layers that compute the same: weights laid out once for the CPU's kernels, and fewer kernels on a GPU."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn

BEYOND_HALF = (1 << 13) - 1  # the bits of a float32 that a float16 has no room for
SMALL_MATRIX = 1 << 16  # weights
SAME_INPUT = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))  # siblings that make one wide product


class HalfStoredLinear(nn.Module):
    """FBGEMM: float32 arithmetic on weights kept as float16, which halves what a decoding step reads."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)


class ReorderedLinear(nn.Module):
    """oneDNN: bfloat16 weights, or ones that need all of float32, in its blocked layout."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._packed, self._bias = torch.ops.mkldnn._reorder_linear_weight(weight, 64), bias

    def forward(self, inputs: Tensor) -> Tensor:
        # oneDNN keeps a kernel for each number of rows, so there are only eight numbers to each doubling.
        rows = inputs.flatten(0, -2)
        if spare := -len(rows) % (1 << max(0, len(rows).bit_length() - 4)):
            rows = nn.functional.pad(rows, (0, 0, 0, spare))
        outputs = torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return outputs[: len(rows) - spare].unflatten(0, inputs.shape[:-1])


class PlainLinear(nn.Module):
    """On a GPU, and for a matrix so small that oneDNN's kernels save less than they cost in calls and memory."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._weight, self._bias = weight, bias

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self._weight, self._bias)


class FusedPart(nn.Module):
    """Stands in for one of several siblings. The first to see an input computes for all of them."""

    def __init__(self, whole: nn.Module, widths: list[int], index: int, pending: "_Pending") -> None:
        super().__init__()
        self._whole, self._widths, self._index, self._pending = whole, widths, index, pending

    def forward(self, inputs: Tensor) -> Tensor:
        ready = self._pending.outputs
        if self._index not in ready or ready[self._index][0] is not inputs:
            ready.update(enumerate((inputs, part) for part in self._whole(inputs).split(self._widths, -1)))
        return ready.pop(self._index)[1]


class _Pending(threading.local):
    def __init__(self) -> None:
        self.outputs: dict[int, tuple[Tensor, Tensor]] = {}  # each sibling's input and output, until it asks


def pack_linears(model: nn.Module) -> None:
    """Swap each linear layer with one that computes the same faster: fused with its siblings, and on a CPU packed."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(lambda group: _pack(*group), list(_groups(model))))


def fuse_norms(model: nn.Module) -> None:
    """transformers spells a norm out in eight kernels. Each that agrees with torch's single one is swapped for it."""
    for name, norm in list(model.named_modules()):
        weight, epsilon = getattr(norm, "weight", None), getattr(norm, "variance_epsilon", None)
        if weight is None or not (epsilon and weight.is_cuda and weight.ndim == 1 and weight.itemsize <= 4):
            continue
        fused = nn.RMSNorm(len(weight), epsilon, device="meta")
        fused.weight, probe = weight, torch.linspace(-1, 2, len(weight), device=weight.device).to(weight)[None, None]
        if torch.allclose(fused(probe), norm(probe), rtol=4 * torch.finfo(weight.dtype).eps):
            model.set_submodule(name, fused)


def _has_kernels(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return weight.is_cuda
    return torch.ops.mkldnn._is_mkldnn_bf16_supported() if weight.dtype == torch.bfloat16 else weight.itemsize == 4


def _groups(model: nn.Module) -> Iterator[tuple[nn.Module, tuple[str, ...]]]:
    for parent in model.modules():
        linears = {
            name: (child.in_features, child.bias is None)
            for name, child in parent.named_children()
            if type(child) is nn.Linear and _has_kernels(child.weight)
        }
        for names in SAME_INPUT:
            if linears.keys() >= set(names) and len({linears[name] for name in names}) == 1:
                yield parent, names
                linears = {name: shape for name, shape in linears.items() if name not in names}
        yield from ((parent, (name,)) for name in linears)


def _pack(parent: nn.Module, names: tuple[str, ...]) -> None:
    linears = [getattr(parent, name) for name in names]
    weight = torch.cat([linear.weight for linear in linears]) if len(names) > 1 else linears[0].weight.data
    bias = None if linears[0].bias is None else torch.cat([linear.bias for linear in linears])
    if (kind := _kind(weight)) is PlainLinear and len(names) == 1:
        return  # nothing to gain, and some expert routers read their layer's `weight`
    whole, widths, pending = kind(weight, bias), [linear.out_features for linear in linears], _Pending()
    for index, name in enumerate(names):
        setattr(parent, name, FusedPart(whole, widths, index, pending) if len(names) > 1 else whole)


def _kind(weight: Tensor) -> type[nn.Module]:
    if weight.is_cuda:
        return PlainLinear
    if weight.itemsize == 4 and torch.backends.quantized.engine in ("x86", "fbgemm") and _fits_half(weight):
        return HalfStoredLinear
    return PlainLinear if weight.numel() < SMALL_MATRIX else ReorderedLinear


def _fits_half(weight: Tensor) -> bool:
    """True of 16-bit checkpoints: their weights survive exactly, but for the last bits of those under 0.00001."""
    bits, (low, high) = np.bitwise_or.reduce(weight.detach().numpy().view(np.int32), None), weight.aminmax()
    return not bits & BEYOND_HALF and bool(max(-low, high) <= torch.finfo(torch.float16).max)
