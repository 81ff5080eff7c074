"""A small network on hidden states that a model has computed anyway."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mullover.core.ledger import Ledger
from mullover.core.solution import Solution
from mullover.verifiers.features import StepStates


class ValueNetwork(nn.Module):
    """Maps each step to a few traits, then judges the step by its own traits and by those of the steps before."""

    center: Tensor
    spread: Tensor

    def __init__(self, inputs: int, traits: int = 128, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.dropout = nn.Dropout(dropout)
        self.traits = nn.Linear(inputs, traits)
        self.judge = nn.Linear(3 * traits, 1)
        self.ease = nn.Linear(inputs, 1).requires_grad_(False)  # of the prompt alone; it is fitted apart

    def forward(self, features: Tensor) -> Tensor:
        """[..., steps, inputs] to logits [..., steps]. No step sees a later one."""
        traits = nn.functional.gelu(self.traits(self.dropout((features - self.center) / self.spread)))
        seen = torch.arange(1, traits.shape[-2] + 1, device=traits.device)[:, None]
        return self.judge(torch.cat([traits, traits.cumsum(-2) / seen, traits.cummax(-2).values], -1))[..., 0]


class ValueHead:
    scores_prompts = True

    def __init__(self, states: StepStates, network: ValueNetwork, identity: str) -> None:
        self.identity: str | None = identity
        self._states, self._network = states, network.eval().requires_grad_(False)
        self._flops = 2 * sum(parameter.numel() for parameter in network.parameters())

    async def score(self, question: str, solution: Solution) -> Sequence[float]:
        features = await self._states.features(question, solution)
        if not solution.steps:
            return self._network.ease(features.flatten().float()).sigmoid().tolist()
        scores = self._network(features.flatten(1)).sigmoid().tolist() if len(features) else []
        return scores + [0.0] * (len(solution.steps) - len(scores))  # it cannot vouch for steps past its context

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        self._states.charge(question, solution, ledger, self._flops)
