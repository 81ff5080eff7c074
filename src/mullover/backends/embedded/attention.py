"""Tree attention, registered with transformers so that its own model classes run on our cache."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from mullover.backends.embedded.batch import Batch
from mullover.backends.embedded.tails import PaddedTails, Partial, SparseTails, soft_capped, widened

IMPLEMENTATION = "mullover_tree"


class Pools(dict[object, Tensor]):
    """Tensors with a row for each slot of the tree. Each is made at its first write, in the shape written."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def write(self, name: object, slots: Tensor, rows: Tensor) -> Tensor:
        if name not in self:
            self.setdefault(name, _reserve(self.capacity, rows))  # two lanes may get here at once
        return self[name].index_copy_(0, slots, rows)

    @property
    def bytes_per_slot(self) -> int:
        return sum(pool[0].nbytes for pool in self.values())


def _reserve(capacity: int, rows: Tensor) -> Tensor:
    if not rows.is_cpu:
        return rows.new_empty(capacity, *rows.shape[1:])
    # NumPy asks the kernel for huge pages, which makes first writes and scattered reads cheaper.
    memory = torch.from_numpy(np.empty(capacity * rows[0].nbytes, np.uint8))
    return memory.view(rows.dtype).view(capacity, *rows.shape[1:])


class _Block(NamedTuple):
    rows: slice
    slots: Tensor
    hidden: Tensor | None  # [rows, 1, tokens]: true where a row may not look


class Attention(ABC):
    """One forward pass's rows. Index tensors are built once and serve every layer."""

    def __init__(
        self, tokens: Tensor, positions: Tensor, slots: Tensor, pools: Pools, windows: list[int | None]
    ) -> None:
        self.tokens, self.positions, self.slots = tokens, positions, slots
        self._pools, self._layers = pools, enumerate(windows)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None) -> Tensor:
        """Takes the new rows, each [rows, heads, dim], and writes their keys and values to the pools."""
        layer, window = next(self._layers)
        keys = self._pools.write(("keys", layer), self.slots, keys)
        values = self._pools.write(("values", layer), self.slots, values)
        return self.over(queries, keys, values, scale, cap, window)

    @abstractmethod
    def over(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None, window: int | None
    ) -> Tensor:
        """`keys` and `values` are one layer's whole pools."""


class TreeAttention(Attention):
    """From torch's own operations, on any device."""

    def __init__(self, batch: Batch, pools: Pools, windows: list[int | None], device: torch.device) -> None:
        tokens, positions, slots = torch.from_numpy(np.stack([batch.tokens, batch.positions, batch.slots])).to(device)
        super().__init__(tokens, positions, slots, pools, windows)
        self._batch = batch
        self._plans: dict[object, tuple[SparseTails | PaddedTails, list[_Block]]] = {}

    def over(
        self, queries: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float | None, window: int | None
    ) -> Tensor:
        queries = (queries * scale).contiguous().unflatten(1, (keys.shape[1], -1))
        if (kind := (window, queries.shape)) not in self._plans:
            tails = (SparseTails if keys.is_cpu else PaddedTails)(*self._batch.tails(window), queries, keys)
            self._plans[kind] = tails, self._blocks(window)
        tails, blocks = self._plans[kind]
        partial = tails.attend(queries, keys, values, cap)
        for block in blocks:
            _add_block(partial, block, queries, keys, values, cap)
        return partial.weighted.div_(partial.total).flatten(1, 2)

    def _blocks(self, window: int | None) -> list[_Block]:
        blocks, device = [], self.slots.device
        for rows, start, slots in self._batch.blocks:
            positions, end = self._batch.positions[rows], start + len(slots)
            if window and positions.min() - window >= end:
                continue
            hidden = None
            if positions.min() < end or (window and positions.max() - start >= window):
                distance = self.positions[rows, None, None] - torch.arange(start, end, device=device)
                hidden = (distance <= 0) | (distance >= window) if window else distance <= 0
            blocks.append(_Block(rows, torch.from_numpy(slots).to(device), hidden))
        return blocks


def _add_block(
    partial: Partial, block: _Block, queries: Tensor, keys: Tensor, values: Tensor, cap: float | None
) -> None:
    """Fold one shared span into `partial`, in place: a matrix product for each KV head, whatever the rows."""
    weighted, peak, total, queries = (part[block.rows].transpose(0, 1) for part in (*partial, queries))
    shape = (*queries.shape[:3], -1)  # [kv heads, rows, group, ...]
    scores = queries.flatten(1, 2) @ keys.index_select(0, block.slots).permute(1, 2, 0)
    scores = soft_capped(widened(scores), cap).view(shape)
    if block.hidden is not None:
        scores.masked_fill_(block.hidden, -torch.inf)
    new_peak = torch.maximum(peak, scores.amax(-1, keepdim=True))
    weights, shrink = scores.sub_(new_peak).exp_(), (peak - new_peak).exp_()
    added = weights.flatten(1, 2).to(values.dtype) @ values.index_select(0, block.slots).transpose(0, 1)
    weighted.mul_(shrink).add_(added.view(shape))
    total.mul_(shrink).add_(weights.sum(-1, keepdim=True))
    peak.copy_(new_peak)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_attention: Attention,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The signature that transformers calls: [1, heads, rows, dim] in, [1, rows, heads, dim] out."""
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    dtype = value.dtype
    if value.is_cpu:  # its sparse kernels have no half precision, and are far the faster
        query, key, value = map(widened, (query, key, value))
    return tree_attention(query, key, value, scaling or query.shape[-1] ** -0.5, softcap)[None].to(dtype), None


AttentionInterface.register(IMPLEMENTATION, _attend)
