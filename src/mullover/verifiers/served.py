"""A public PRM whose weights are on a server. Only its tokenizer and config are read here."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import torch
from transformers import AutoModel

from mullover.backends.remote.dialects import Sglang, Vllm
from mullover.backends.remote.endpoint import connect
from mullover.core.cost import Usage
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ledger import Ledger
from mullover.core.solution import Solution
from mullover.settings import Settings
from mullover.verifiers.public import SPECIMEN, describe_prm
from mullover.verifiers.reward_model import Reading


class ServedPrm:
    """vLLM runs a family's own head over every token. SGLang reads two tokens' odds off a language model's head."""

    def __init__(self, source: str, url: str | Sequence[str], settings: Settings) -> None:
        name, family, config, self._layout = describe_prm(source)
        self._client, served = connect(settings.for_another(name, url))
        self._model, self._context = served.model, config.max_position_embeddings
        self._pooled = not hasattr(self._layout, "verdicts")
        if served.dialect is not (wanted := Vllm if self._pooled else Sglang):
            raise InputError(f"a {family} PRM is scored through {wanted.name}, and --verifier-url is another server")
        with torch.device("meta"):
            self._parameters = AutoModel.from_config(config, trust_remote_code=False).num_parameters()
        self.identity: str | None = digest(served.model, served.source, family, self._layout("q", SPECIMEN))
        self._readings = count()

    async def score(self, question: str, solution: Solution) -> Sequence[float]:
        reading, unread = self._layout(question, solution).within(self._context)
        scores = await (self._pool if self._pooled else self._weigh)(reading) if reading.marks else []
        return scores + [0.0] * unread  # it cannot vouch for steps past its context

    def charge(self, question: str, solution: Solution, ledger: Ledger) -> None:
        """Each solution is read from its start: vLLM's pooling skips the prefix cache."""
        (tokens, _), _ = self._layout(question, solution).within(self._context)
        ledger.charge_served("verifier", Usage.of(len(tokens), 0), self._parameters, prompt=next(self._readings))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _pool(self, reading: Reading) -> list[float]:
        def read(reply: Any) -> list[float]:
            rows = reply["data"][0]["data"]  # one for each token, or for each step where the server knows the tag
            return _chances([rows[mark] for mark in reading.marks] if len(rows) == len(tokens) else rows, reading)

        tokens = reading.tokens
        body = {"model": self._model, "input": tokens, "task": "token_classify", "use_activation": True}
        return await self._client.post("/pooling", body, read)

    async def _weigh(self, reading: Reading) -> list[float]:
        tokens, marks = reading
        body: dict[str, Any] = {
            "model": self._model,
            "query": tokens[:1],
            "items": [tokens[1 : mark + 1] for mark in marks],
        }
        body |= {"label_token_ids": list(self._layout.verdicts), "apply_softmax": True}
        return await self._client.post("score", body, lambda reply: _chances(reply["scores"], reading))


def _chances(rows: list[Any], reading: Reading) -> list[float]:
    """A row is a chance, or the chances of a bad step and of a good one."""
    chances = [float(row[-1] if isinstance(row, list) else row) for row in rows]
    if len(chances) != len(reading.marks) or not all(0 <= chance <= 1 for chance in chances):
        raise ValueError("it does not give one chance from 0 to 1 for each step")
    return chances
