"""Forward passes on a GPU. Launching a pass's thousand kernels takes longer than running them, so it is recorded once
as a CUDA graph, and replayed with other indices."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mullover.backends.embedded.attention import Attention, Pools
from mullover.backends.embedded.batch import Rows, Run

FEWEST_ROWS, ROW_STEP, MOST_ROWS = 16, 128, 1024  # past the last, the GPU is busy for as long as launching takes
FIRST_INDICES = 1 << 20

log = logging.getLogger(__name__)


@cache
def has_kernel(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cuda" or dtype == torch.float64:
        return False
    try:
        from mullover.backends.embedded.kernel import attend

        ones, zeros = torch.ones(1, 1, 16, device=device, dtype=dtype), torch.zeros(1, device=device, dtype=torch.long)
        with torch.cuda.device(device):
            attend(ones, ones, ones, zeros, zeros, zeros, 1.0, None, None)
    except Exception as error:  # Windows has no Triton, and it needs a C compiler and a recent card
        log.warning("Triton does not run here, so attention takes a slower way: %s", error)
        return False
    return True


class KernelAttention(Attention):
    """Its launches depend only on the number of rows, so they can be recorded."""

    def __init__(self, indices: Tensor, rows: int, pools: Pools, windows: list[int | None]) -> None:
        tokens, positions, slots, self._starts = indices[: 4 * rows].view(4, rows)
        super().__init__(tokens, positions, slots, pools, windows)
        self._paths = indices[4 * rows :]

    def over(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None, window: int | None
    ) -> Tensor:
        from mullover.backends.embedded.kernel import attend

        return attend(queries, keys, values, self._paths, self._starts, self.positions, scale, cap, window)


class Graphs:
    """Passes into one set of pools, whose addresses the recordings hold."""

    def __init__(
        self, forward: Callable[[Attention], None], pools: Pools, windows: list[int | None], device: torch.device
    ) -> None:
        self._forward, self._pools, self._windows = forward, pools, windows
        self._indices = torch.empty(0, dtype=torch.long, device=device)
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._recordable: dict[int, bool] = {}  # of each size that has run once

    @torch.inference_mode()
    def __call__(self, runs: list[Run]) -> None:
        size = self._upload(Rows(runs))
        attention = KernelAttention(self._indices, size, self._pools, self._windows)
        with torch.cuda.device(self._indices.device):
            if size > MOST_ROWS or not self._recordable.get(size, True):
                self._forward(attention)
            elif size not in self._recordable:  # this also compiles kernels and makes pools, which a recording cannot
                with _waits() as waits:
                    self._forward(attention)
                self._recordable[size] = not waits()
            else:
                (self._graphs.get(size) or self._record(size, attention)).replay()

    def _upload(self, rows: Rows) -> int:
        """Returns the number of rows with padding, which repeats the last row and so writes what it writes."""
        count = len(rows.tokens)
        size = min(max(FEWEST_ROWS, 1 << (count - 1).bit_length()), count + -count % ROW_STEP)
        table = np.stack([rows.tokens, rows.positions, rows.slots, rows.path_starts])
        indices = np.concatenate([table[:, np.minimum(np.arange(size), count - 1)].ravel(), rows.paths])
        if len(indices) > len(self._indices):
            self._indices = self._indices.new_empty(max(FIRST_INDICES, 4 * len(indices)))
            self._graphs.clear()
        self._indices[: len(indices)].copy_(torch.from_numpy(indices))
        return size

    def _record(self, size: int, attention: Attention) -> torch.cuda.CUDAGraph:
        # All results go to the pools, so the graphs can share their working memory.
        graph, shared = torch.cuda.CUDAGraph(), next((other.pool() for other in self._graphs.values()), None)
        # Relaxed, or another thread's use of the GPU, or a collected graph, would spoil the recording.
        with torch.cuda.graph(graph, shared, _recording_stream(self._indices.device), capture_error_mode="relaxed"):
            self._forward(attention)
        return self._graphs.setdefault(size, graph)


_recording_stream = cache(torch.cuda.Stream)  # cuBLAS keeps a workspace for each stream that it has met


@contextmanager
def _waits() -> Iterator[Callable[[], bool]]:
    """Tells whether the block waited for a value from the GPU, as some expert routers do. A recording cannot."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: any("called a synchronizing" in str(warning.message) for warning in caught)
        finally:
            torch.cuda.set_sync_debug_mode(before)
