"""Tree attention on a GPU, as one Triton kernel that reads keys and values where they lie."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

SMALLEST_SIDE = 16  # of a matrix in `tl.dot`
TILE_BYTES = 1 << 14  # of keys that a program holds at once


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    paths: Tensor,
    starts: Tensor,
    positions: Tensor,
    scale: float,
    cap: float | None,
    window: int | None,
) -> Tensor:
    """Queries are [rows, heads, dim], and the pools [slots, kv heads, dim]. A row's path begins at its `starts`."""
    (rows, heads, key_dim), (_, kv_heads, value_dim) = queries.shape, values.shape
    outputs, group = queries.new_empty(rows, heads, value_dim), heads // kv_heads
    padded = [max(SMALLEST_SIDE, triton.next_power_of_2(side)) for side in (group, key_dim, value_dim)]
    tile = max(SMALLEST_SIDE, min(128, TILE_BYTES // (padded[1] * keys.itemsize)))
    _attend[rows, kv_heads](
        *(outputs, queries, keys, values, paths, starts, positions, *queries.stride(), scale),
        *(cap or 0, window or 0, kv_heads, group, key_dim, value_dim, *padded, tile),
        num_stages=2,
    )
    return outputs


@triton.jit
def _attend(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    outputs,
    queries,
    keys,
    values,
    paths,
    starts,
    positions,
    row_stride,
    head_stride,
    dim_stride,
    scale,
    CAP: tl.constexpr,
    WINDOW: tl.constexpr,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    KEY_DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    PADDED_GROUP: tl.constexpr,
    PADDED_KEY: tl.constexpr,
    PADDED_VALUE: tl.constexpr,
    TILE: tl.constexpr,
):
    """One row's heads that share a KV head, down its path a tile at a time, with a running softmax."""
    row, kv_head = tl.program_id(0), tl.program_id(1)
    members = tl.arange(0, PADDED_GROUP)[:, None]
    key_dims, value_dims = tl.arange(0, PADDED_KEY)[None, :], tl.arange(0, PADDED_VALUE)[None, :]
    heads, in_key, in_value = kv_head * GROUP + members, key_dims < KEY_DIM, value_dims < VALUE_DIM
    query = tl.load(
        queries + row * row_stride + heads * head_stride + key_dims * dim_stride, (members < GROUP) & in_key, 0.0
    )
    path, end = paths + tl.load(starts + row), tl.load(positions + row).to(tl.int32) + 1
    first = tl.maximum(end - WINDOW, 0) if WINDOW else 0

    peak = tl.full([PADDED_GROUP], -float("inf"), tl.float32)
    total, weighted = tl.zeros([PADDED_GROUP], tl.float32), tl.zeros([PADDED_GROUP, PADDED_VALUE], tl.float32)
    for offset in range(first, end, TILE):
        steps = offset + tl.arange(0, TILE)
        seen = steps < end
        cells = (tl.load(path + steps, seen, 0) * KV_HEADS + kv_head)[:, None]
        key = tl.load(keys + cells * KEY_DIM + key_dims, seen[:, None] & in_key, 0.0)
        value = tl.load(values + cells * VALUE_DIM + value_dims, seen[:, None] & in_value, 0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale  # by default, float32 is rounded
        if CAP > 0:
            scores = libdevice.tanh(scores / CAP) * CAP
        scores = tl.where(seen[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        weighted = weighted * shrink[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        total, peak = total * shrink + tl.sum(weights, 1), new_peak

    place = outputs + (row * KV_HEADS * GROUP + heads) * VALUE_DIM + value_dims
    tl.store(place, (weighted / total[:, None]).to(outputs.dtype.element_ty), (members < GROUP) & in_value)
