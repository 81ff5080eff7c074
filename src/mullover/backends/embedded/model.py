"""A transformers decoder that reads batches of tree nodes."""

import copy
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mullover.backends.embedded.adapter import Adapter
from mullover.backends.embedded.attention import IMPLEMENTATION, Attention, Pools, TreeAttention
from mullover.backends.embedded.batch import Batch, Run
from mullover.backends.embedded.checkpoint import fingerprint
from mullover.backends.embedded.graphs import Graphs, has_kernel
from mullover.backends.embedded.lanes import Lanes
from mullover.backends.embedded.packing import fuse_norms, pack_linears
from mullover.backends.embedded.sampling import NOT_NUMBERS
from mullover.backends.embedded.tails import soft_capped
from mullover.core.cost import Tariff
from mullover.core.errors import InputError
from mullover.core.hashing import digest

FINAL = -1  # the layer whose states the model's own head reads
Passes = Callable[[list[Run]], None]


class Model:
    """Takes over `network`: its attention and linear layers are replaced."""

    def __init__(self, network: Any) -> None:
        self.config = network.config.get_text_config()
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        self.fingerprint = fingerprint(network.parameters())
        self._network = network
        self._adapter: Adapter | None = None
        self.windows = self._layer_windows()
        self.context = _context_length(self.config)
        self.tariff = self._tariff()
        self._lanes = Lanes(self.device, self.tariff.per_token)
        self._adopt()

    def forward(self, runs: list[Run], passes: Passes) -> None:
        with self._adapter.applied() if self._adapter else nullcontext():
            self._lanes.run(passes, runs)

    def passes_into(self, pools: Pools, layers: Collection[int] = ()) -> Passes:
        """They write new tokens' keys, values and final states to `pools`, and their states after each of `layers`."""
        forward = partial(self._forward, pools, layers)
        if has_kernel(self.device, self.dtype):
            return Graphs(forward, pools, self.windows, self.device)
        return lambda runs: forward(TreeAttention(Batch(runs), pools, self.windows, self.device))

    def adapted(self, folder: Path) -> Self:
        """Another model on the same weights, with the LoRA adapter in `folder` over them."""
        model = copy.copy(self)
        model._adapter = adapter = Adapter(folder, self._network, self.device, self.dtype)
        model.fingerprint = digest(self.fingerprint, adapter.fingerprint)
        model.tariff = replace(
            self.tariff, model=model.fingerprint, per_token=self.tariff.per_token + 2 * adapter.weights
        )
        return model

    @torch.inference_mode()
    def _forward(self, pools: Pools, layers: Collection[int], attention: Attention) -> None:
        output = self._network.base_model(
            input_ids=attention.tokens[None],
            position_ids=attention.positions[None],
            use_cache=False,
            output_hidden_states=bool(layers),
            tree_attention=attention,
        )
        pools.write(FINAL, attention.slots, output.last_hidden_state[0])
        for layer in layers:
            pools.write(layer, attention.slots, output.hidden_states[layer][0])

    def logits(self, states: Tensor) -> Tensor:
        logits = self._network.get_output_embeddings()(states)
        scale = (getattr(self.config, "logit_scale", None) or 1) / (getattr(self.config, "logits_scaling", None) or 1)
        if scale != 1:
            logits *= scale
        return soft_capped(logits, getattr(self.config, "final_logit_softcapping", None))

    @torch.inference_mode()
    def _adopt(self) -> None:
        """Switch to tree attention, and prove on a few tokens that the model still computes what it did."""
        tokens = [token % self.config.vocab_size for token in (11, 47, 23, 5)]
        self._network.set_attn_implementation("eager")
        plain = self._network(input_ids=torch.tensor([tokens], device=self.device), use_cache=False)
        writes = "logits" in plain
        expected = (plain.logits if writes else plain.last_hidden_state)[0, -1].float()
        if expected.isnan().any():
            raise InputError(NOT_NUMBERS)

        self._network.set_attn_implementation(IMPLEMENTATION)
        pack_linears(self._network)
        fuse_norms(self._network)
        pools, path = Pools(len(tokens)), np.arange(len(tokens))
        try:
            # Two passes, so that any state carried outside attention is lost and shows.
            self.forward([Run(path[:-1], tokens[:-1])], self.passes_into(pools))
            self.forward([Run(path, tokens[-1:])], self.passes_into(pools))
        except (TypeError, AttributeError, IndexError, RuntimeError) as error:
            raise self._refusal("its layers do not run on a token tree") from error
        found = (self.logits(pools[FINAL][-1:]) if writes else pools[FINAL])[-1].float()
        tolerance = 1e-3 if self.dtype.itemsize >= 4 else 0.15
        if not (found - expected).norm() <= tolerance * expected.norm():
            raise self._refusal("its outputs change on a token tree")
        self.bytes_per_slot = pools.bytes_per_slot

    def _layer_windows(self) -> list[int | None]:
        if not self._network.is_backend_compatible() or getattr(self.config, "is_encoder_decoder", False):
            raise self._refusal("its attention cannot be replaced")
        # Some configs carry a window that their architecture does not have, and transformers ignores it.
        window = self.config.sliding_window if hasattr(type(self.config), "sliding_window") else None
        uniform = ["sliding_attention" if window else "full_attention"] * self.config.num_hidden_layers
        kinds = getattr(self.config, "layer_types", None) or uniform
        if others := set(kinds) - {"full_attention", "sliding_attention"}:
            raise self._refusal(f"it has {min(others)} layers")
        return [window if kind == "sliding_attention" else None for kind in kinds]

    def _tariff(self) -> Tariff:
        """Two FLOPs for each weight that a token meets, as in the paper, plus attention."""
        config, body = self.config, self._network.get_decoder()
        tables = {id(module.weight) for module in body.modules() if isinstance(module, torch.nn.Embedding)}
        weights = 0
        for parameter in body.parameters():
            if parameter.ndim == 3 and (active := getattr(config, "num_experts_per_tok", None)):
                weights += parameter[0].numel() * active
            elif id(parameter) not in tables:
                weights += parameter.numel()
        heads = config.num_attention_heads
        width = heads * (getattr(config, "head_dim", None) or config.hidden_size // heads)
        return Tariff(
            self.fingerprint,
            per_token=2 * weights,
            per_attended_token=4 * width * config.num_hidden_layers,
            per_output=2 * config.hidden_size * config.vocab_size,
            window=self.windows[0] if all(self.windows) else None,
        )

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"the embedded engine cannot serve {type(self._network).__name__}: {reason}; "
            "serve it elsewhere and use --base-url"
        )


def _context_length(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # past this, one long row would change every row's rotation
        return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    return config.max_position_embeddings
