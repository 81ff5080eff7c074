"""A LoRA adapter that is laid over a network for one pass at a time, so that both share the base weights."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mullover.backends.embedded.checkpoint import fingerprint, reading

PREFIX, DOWN, UP = "base_model.model.", ".lora_A.weight", ".lora_B.weight"  # as PEFT names them


class Adapter:
    def __init__(self, folder: Path, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        with reading(str(folder)):
            config = json.loads((folder / "adapter_config.json").read_bytes())
            saved = load_file(folder / "adapter_model.safetensors")
            scale = config["lora_alpha"] / config["r"]
            self._layers = [
                (
                    network.get_submodule(name.removeprefix(PREFIX)),
                    saved[name + DOWN].to(device, dtype),
                    saved[name + UP].to(device, dtype) * scale,
                )
                for name in sorted({key.removesuffix(DOWN).removesuffix(UP) for key in saved})
            ]
        matrices = [matrix for _, *pair in self._layers for matrix in pair]
        self.weights, self.fingerprint = sum(map(Tensor.numel, matrices)), fingerprint(matrices)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer, down, up in self._layers:
                hooks.enter_context(layer.register_forward_hook(partial(_add_update, down, up)))
            yield


def _add_update(down: Tensor, up: Tensor, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + nn.functional.linear(nn.functional.linear(inputs[0], down), up)
