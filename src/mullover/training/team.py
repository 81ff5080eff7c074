"""Training on the processes of `accelerate launch`.

The first leads: it samples, holds the optimizer and writes the folder. For each step it sends out the weights, and the
others send back the gradients of their portions of the batch. So any number of processes take the steps of one.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from accelerate import Accelerator, PartialState
from torch import Tensor, distributed, nn

from mullover.core.errors import InputError

E = TypeVar("E")
T = TypeVar("T")
PATIENCE = timedelta(days=30)  # the others wait while the leader samples

_leading = False


class Objective(Protocol, Generic[E]):
    """One that has `twin`, a function that makes another like it, is shared out. A head is too small to gain."""

    network: nn.Module

    def portions(self, examples: Sequence[E]) -> Iterator[Sequence[E]]:
        """The examples in parts that each fit in memory."""

    def losses(self, examples: Sequence[E]) -> Tensor:
        """One loss for each example."""


class _Order(NamedTuple):
    portions: list[Sequence[Any]]
    seed: int | None  # of dropout; None asks for the loss alone
    scale: float = 1.0  # float16's, against underflow


def lead(job: Callable[[], T]) -> T | None:
    """Run `job` on the first process. The others help with its training, and return None when it ends."""
    global _leading
    state = PartialState(cpu=not torch.cuda.is_available(), timeout=PATIENCE)
    if not state.is_main_process:
        _help()
        result = None
    else:
        _leading = state.num_processes > 1
        try:
            result = job()
        except InputError:  # it comes between steps, where the others can be let go
            _dismiss()
            raise
        _dismiss()
    state.destroy_process_group()
    return result


def _dismiss() -> None:
    global _leading
    if _leading:
        _tell(None)
    _leading = False


class Team(Generic[E]):
    def __init__(self, objective: Objective[E]) -> None:
        self._objective, self.accelerator = objective, Accelerator(device_placement=False)
        self._shared = _leading and hasattr(objective, "twin")
        if self._shared:
            _tell(objective.twin)  # type: ignore[attr-defined]

    def backward(self, batch: Sequence[E], seed: int) -> None:
        """Leave the gradient of the batch's mean loss in the weights."""
        scaler = self.accelerator.scaler
        self._work(_Order(list(self._objective.portions(batch)), seed, scaler.get_scale() if scaler else 1.0))

    def mean_loss(self, examples: Sequence[E]) -> float:
        return self._work(_Order(list(self._objective.portions(examples)), None))

    def _work(self, order: _Order) -> float:
        if self._shared:
            _tell(order)
        return _carry_out(order, self._objective, self.accelerator, shared=self._shared)


def _help() -> None:
    accelerator = Accelerator(device_placement=False)
    objective: Any = None
    while (message := _tell(None)) is not None:
        if isinstance(message, _Order):
            _carry_out(message, objective, accelerator, shared=True)
            objective.network.zero_grad()
        else:
            del objective  # so that two never share the device
            objective = message()


def _carry_out(order: _Order, objective: Objective, accelerator: Accelerator, *, shared: bool) -> float:
    weights = [weight for weight in objective.network.parameters() if weight.requires_grad]
    rank, size = (accelerator.process_index, accelerator.num_processes) if shared else (0, 1)
    learning, examples = order.seed is not None, sum(map(len, order.portions))
    for weight in weights if shared else ():
        distributed.broadcast(weight.data, 0)
    objective.network.train(learning)
    total = torch.zeros((), dtype=torch.float64, device=weights[0].device)
    for index in range(rank, len(order.portions), size):
        with torch.random.fork_rng(), accelerator.autocast(), torch.set_grad_enabled(learning):
            torch.manual_seed((order.seed or 0) + index)
            loss = objective.losses(order.portions[index]).sum() / examples
        total += loss.detach()
        if learning:
            (accelerator.backward if rank == 0 else torch.autograd.backward)(loss * (order.scale if rank else 1))
    if shared:
        for weight in weights if learning else ():
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            distributed.reduce(weight.grad, 0)
        distributed.reduce(total, 0)
    return total.item()


def _tell(message: Any) -> Any:
    """The leader's message, on every process."""
    distributed.broadcast_object_list(box := [message], 0)
    return box[0]
