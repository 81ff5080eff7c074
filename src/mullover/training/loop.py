"""The one training loop: AdamW, a warm-up and a linear decay, and the weights with the best validation loss."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mullover.backends.embedded.checkpoint import load_network
from mullover.core.errors import InputError
from mullover.core.hashing import stream
from mullover.settings import Progress
from mullover.storage.folder import write_whole
from mullover.training.recipe import Optimization
from mullover.training.team import Objective, Team

E = TypeVar("E")
CHECKPOINT = "checkpoint.safetensors"
BETAS = (0.9, 0.95)
WARM_UP = 0.05
VALIDATIONS_PER_EPOCH = 2
CHECKPOINT_SECONDS, CHECKPOINT_SAVE_SECONDS = 60.0, 3.0  # a slower save is made rarer in proportion


class Status(NamedTuple):
    step: int
    steps: int
    best_loss: float


def reporting_to(on_progress: Progress, stage: str) -> Callable[[Status], None]:
    return lambda status: on_progress(stage, status.step, status.steps)


def tunable(name: str, device: str, kind: Any, lora: int | None, dropout: float) -> Any:
    """A checkpoint in float32, with all its weights to train or else adapters of rank `lora`."""
    network = load_network(name, device, "float32", kind).requires_grad_(True)
    if not lora:
        return network
    from peft import LoraConfig, get_peft_model  # slow to import

    task = "CAUSAL_LM" if network.can_generate() else None
    config = LoraConfig(task_type=task, r=lora, lora_alpha=2 * lora, lora_dropout=dropout, target_modules="all-linear")
    return get_peft_model(network, config)


def fit(
    objective: Objective[E],
    training: Sequence[E],
    validation: Sequence[E],
    settings: Optimization,
    *,
    seed: int,
    checkpoint: Path,
    on_step: Callable[[Status], None] = lambda status: None,
) -> float:
    """Train in place and return the best validation loss. A resumed run takes the very steps of an unbroken one."""
    team, network = Team(objective), objective.network
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), betas=BETAS, weight_decay=settings.weight_decay, fused=True)
    state = _State(trained, optimizer)
    if checkpoint.exists():
        state.load(checkpoint)
    optimizer = team.accelerator.prepare(optimizer)

    per_epoch = math.ceil(len(training) / settings.batch)
    steps, save_at = per_epoch * settings.epochs, time.monotonic() + CHECKPOINT_SECONDS
    order: list[int] = []
    while (step := state.step) < steps:
        epoch, place = divmod(step, per_epoch)
        if not place or not order:
            shuffler = torch.Generator().manual_seed(stream(seed, "order", epoch))
            order = torch.randperm(len(training), generator=shuffler).tolist()
        team.backward([training[index] for index in order[place::per_epoch]], stream(seed, "dropout", step))
        team.accelerator.clip_grad_norm_(trained.values(), 1.0)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * min((step + 1) / (WARM_UP * steps), 1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()

        state.step += 1
        if state.step % math.ceil(per_epoch / VALIDATIONS_PER_EPOCH) == 0 or state.step == steps:
            state.consider(team.mean_loss(validation))
        if (now := time.monotonic()) >= save_at:
            state.save(checkpoint)
            save_at = now + CHECKPOINT_SECONDS * max(1, (time.monotonic() - now) / CHECKPOINT_SAVE_SECONDS)
        on_step(Status(state.step, steps, state.best_loss))

    if not state.best:
        checkpoint.unlink(missing_ok=True)
        raise InputError("training diverged: the validation loss is not a number; lower --learning-rate")
    network.load_state_dict(state.best, strict=False)
    network.eval()
    return state.best_loss


class _State:
    """All that resuming needs, as safetensors: accelerate's own checkpoints are pickles."""

    def __init__(self, trained: dict[str, nn.Parameter], optimizer: torch.optim.Optimizer) -> None:
        self._trained, self._optimizer = trained, optimizer
        self.step, self.best_loss = 0, math.inf
        self.best: dict[str, Tensor] = {}

    def consider(self, loss: float) -> None:
        if loss < self.best_loss:
            self.best_loss = loss
            self.best = {name: parameter.detach().to("cpu", copy=True) for name, parameter in self._trained.items()}

    def save(self, path: Path) -> None:
        tensors = {"progress": torch.tensor([self.step, self.best_loss], dtype=torch.float64)}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        for name, parameter in self._trained.items():
            tensors[f"weight/{name}"] = parameter.detach()
            tensors |= {f"{part}/{name}": value for part, value in self._optimizer.state[parameter].items()}
        write_whole(path, save(tensors))

    def load(self, path: Path) -> None:
        tensors = load_file(path)
        step, self.best_loss = tensors.pop("progress").tolist()
        self.step = int(step)
        for key, value in tensors.items():
            part, name = key.split("/", 1)
            parameter = self._trained[name]
            if part == "best":
                self.best[name] = value
            elif part == "weight":
                parameter.data.copy_(value)
            else:
                self._optimizer.state[parameter][part] = value.to(parameter.device, copy=True)
