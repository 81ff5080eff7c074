"""What a value head sees of each step: hidden states, pooled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from mullover.backends.embedded.engine import Engine
from mullover.backends.embedded.text import Prompter, encode_text
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.solution import Solution
from mullover.storage.store import Store

DEPTHS = (4 / 8, 5 / 8, 6 / 8, 7 / 8)  # middle layers know more about correctness than the last


class StepStates:
    """A step is seen through the states that predicted its tokens, which all exist once it has been sampled.

    Without a `tokenizer` the engine is the proposer's own. With one it is a reader's, which takes the text.
    """

    def __init__(
        self,
        engine: Engine,
        prompter: Prompter,
        store: Store | None,
        layers: Sequence[int],
        tokenizer: Any = None,
        *,
        sees_earlier: bool = False,
    ) -> None:
        self._sees_earlier = sees_earlier
        model = engine.model
        depth = model.config.num_hidden_layers
        self.layers = tuple(layers or sorted({max(1, round(share * depth)) for share in DEPTHS}))
        if not all(0 < layer <= depth for layer in self.layers):
            raise InputError(f"the value head reads layers {self.layers}, and the model has {depth}")
        self.engine, self.prompter, self._store, self._tokenizer = engine, prompter, store, tokenizer
        self.identity = digest(model.fingerprint, str(model.dtype), prompter.template, self.layers, bool(tokenizer))
        if sees_earlier:
            self.identity = digest(self.identity, prompter.longest)  # which decides the attempts that it reads
        self.width = 2 * len(self.layers) * model.config.hidden_size  # of a step's features
        engine.keep_states(self.layers)

    async def features(self, question: str, solution: Solution, *, keep: bool = False) -> Tensor:
        """[steps, layers, 2, width]: each step's mean state and its last, for the steps that fit in the context.

        Training keeps them in the store, since computing them again would cost as much as sampling did.
        """
        if self._store is None:
            return await self.compute(question, solution)

        async def make() -> bytes:
            return save({"features": await self.compute(question, solution)})

        key = digest(self.identity, question, *solution.content)
        kept = await self._store.keep("features", key, make) if keep else self._store.find("features", key)
        return load(kept)["features"] if kept else await self.compute(question, solution)

    async def compute(self, question: str, solution: Solution) -> Tensor:
        tokens, ends = self._reading(question, solution)
        if len(ends) == 1:
            return torch.empty(0, len(self.layers), 2, self.engine.model.config.hidden_size)
        states = (await self.engine.read(tokens, range(ends[0], ends[-1]), self.layers)).float()
        steps = states.split([end - start for start, end in pairwise(ends)])
        means, lasts = torch.stack([step.mean(0) for step in steps]), torch.stack([step[-1] for step in steps])
        return torch.stack([means, lasts], 2).to("cpu", torch.bfloat16)  # as stored, so a store changes no score

    def charge(self, question: str, solution: Solution, ledger: Ledger, head_flops: int) -> None:
        """Tokens that this model wrote itself are on the ledger already, so then only the head is charged."""
        tokens, ends = self._reading(question, solution)
        tariff = replace(self.engine.model.tariff, per_output=head_flops)
        outputs = [end - 1 for end in ends[1:]]
        ledger.charge_tokens("verifier", tariff, tokens, outputs=outputs, preamble=self.prompter.preamble)

    def _reading(self, question: str, solution: Solution) -> tuple[list[int], list[int]]:
        """The tokens to read, and where each step's states end, after where the first begins.

        The empty solution is seen through the question's states, as if that were its one step.
        """
        prompt = self.prompter.before(question, solution.earlier if self._sees_earlier else ())
        if not solution.steps:
            read = list(prompt[: self.engine.model.context])
            return read, [min(self.prompter.preamble, len(read) - 1), len(read)]
        steps: list[Sequence[int]] = [step.tokens for step in solution.steps]
        if self._tokenizer:
            end = [self._tokenizer.eos_token_id]
            steps = [encode_text(self._tokenizer, step.text) or end for step in solution.steps]
            if solution.ending == "finished":
                steps[-1] = [*steps[-1], *end]
        first, *ends = accumulate(map(len, steps), initial=len(prompt) - 1)
        ends = [end for end in ends if end <= self.engine.model.context]
        return [*prompt, *chain.from_iterable(steps)][: ends[-1] if ends else 0], [first, *ends]
