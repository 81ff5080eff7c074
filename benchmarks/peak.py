"""The best matrix-multiply rate that this machine shows, over the kernels that torch offers."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.workload import timed
from mullover.backends.embedded.packing import HalfStoredLinear, ReorderedLinear

SIZES = {"cpu": (512, 1024, 2048), "cuda": (4096, 8192)}
REPEATS = 5


@torch.inference_mode()
def peak_flops(device: str, dtype: torch.dtype) -> tuple[float, str]:
    """FLOPs a second in the fastest single square product, and which product that was."""
    rates = []
    for size in SIZES[torch.device(device).type]:
        inputs = torch.randn(size, size, device=device, dtype=dtype)
        for name, kernel in _kernels(nn.Linear(size, size, bias=False, device=device, dtype=dtype)).items():
            seconds = min(timed(partial(_multiply, kernel, inputs))[0] for _ in range(REPEATS))
            rates.append((2 * size**3 / seconds, f"{name}, {size} x {size}"))
    return max(rates)


def _kernels(linear: nn.Linear) -> dict[str, Callable]:
    kernels: dict[str, Callable] = {"plain": linear}
    if linear.weight.is_cpu and torch.backends.mkldnn.is_available():
        kernels["prepacked by oneDNN"] = ReorderedLinear(linear.weight)
    if linear.weight.is_cpu and linear.weight.itemsize == 4 and "fbgemm" in torch.backends.quantized.supported_engines:
        kernels["prepacked by FBGEMM"] = HalfStoredLinear(linear.weight)
    return kernels


def _multiply(kernel: Callable, inputs: Tensor) -> float:
    return kernel(inputs)[0, 0].item()  # reading a value waits for a GPU
