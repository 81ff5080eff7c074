"""What each kind of server needs to be told, and what it tells. docs/remote.md has the facts and their sources."""

import json
import re
import warnings
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from mullover.answers.tasks import THINK, THOUGHT
from mullover.backends.remote.client import Client, Refusal, Server
from mullover.core.cost import Usage
from mullover.core.errors import InputError

Messages = list[dict[str, str]]
End = Literal["stop string", "finished", "cut off", "withheld"]
ENDS: dict[str, End] = {"stop": "finished", "eos": "finished", "length": "cut off", "content_filter": "withheld"}
RENDERINGS = 4096  # prompts kept, for a search's later steps


class Ask(NamedTuple):
    messages: Messages
    temperature: float
    top_p: float
    max_tokens: int
    thinking: bool
    seed: int = 0
    written: str = ""  # the part of the answer to go on from
    stop: str | None = None


class Piece(NamedTuple):
    text: str  # with the stop string, if that ended it
    end: End


class Reply(NamedTuple):
    pieces: list[Piece]
    usage: Usage | None


class Dialect:
    """Any chat endpoint. Each sample is a request of its own, with its own seed, and the server caches the prompt."""

    name = "this server"
    largest_n = 1
    length_field = "max_tokens"
    concurrency = 16
    neutral: ClassVar[dict[str, Any]] = {}  # turns off the samplers that a server or a model would add unasked
    takes_template_options = False

    def __init__(self, client: Client, model: str) -> None:
        self._client, self._model = client, model
        self._takes_temperature = True

    async def prepare(self, ask: Ask) -> str | None:
        """Find out what can be known before sampling. Returns the prompt as the model reads it, if the server tells."""
        return None

    @property
    def why_no_steps(self) -> str | None:
        return f"{self.name} cannot be relied on to continue a partial answer, or to tell a step's end from the text's"

    async def whole(self, ask: Ask, n: int = 1) -> Reply:
        body = self._sampling(ask) | self._chat(ask) | ({"n": n} if n > 1 else {})
        try:
            return await self._client.post("chat/completions", body, lambda reply: _read(reply, ask))
        except Refusal as refusal:
            if "temperature" not in body or not re.search(r"(?i)temperature.*(support|deprecated)", str(refusal)):
                raise
        warnings.warn(f"{self._model} takes no temperature, so it samples at its own", stacklevel=1)
        self._takes_temperature = False
        return await self.whole(ask, n)

    async def onward(self, ask: Ask) -> Reply:
        """From `ask.written`, up to `ask.stop`."""
        raise InputError(self.why_no_steps)

    def _sampling(self, ask: Ask) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model, "seed": ask.seed, self.length_field: ask.max_tokens}
        body |= {"temperature": ask.temperature} if self._takes_temperature else {}
        body |= {"top_p": ask.top_p} if self.neutral or ask.top_p < 1 else {}  # some hosts take only one of the two
        return body | self.neutral | ({"stop": [ask.stop]} if ask.stop else {})

    def _chat(self, ask: Ask) -> dict[str, Any]:
        options = {"chat_template_kwargs": {"enable_thinking": ask.thinking}} if self.takes_template_options else {}
        return {"messages": ask.messages, **options}


class OpenAI(Dialect):
    """It bills the prompt for each request, so samples that are wanted together go in one."""

    name = "OpenAI's API"
    largest_n = 128
    length_field = "max_completion_tokens"


class Sglang(Dialect):
    name = "SGLang"
    concurrency = 128
    neutral: ClassVar = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
    takes_template_options = True
    why_no_steps = None

    async def onward(self, ask: Ask) -> Reply:
        body = self._sampling(ask) | self._chat(ask) | {"separate_reasoning": False}
        if ask.written:
            body["messages"] = [*ask.messages, {"role": "assistant", "content": ask.written}]
            body["continue_final_message"] = True
        return await self._client.post("chat/completions", body, lambda reply: _read(reply, ask, "matched_stop"))


class Rendering(Dialect):
    """Goes on from plain text after the rendered prompt, since many chat templates would trim a step's separator."""

    takes_template_options = True

    def __init__(self, client: Client, model: str) -> None:
        super().__init__(client, model)
        self._prompts: dict[str, str] = {}
        self._cannot_render: str | None = None

    async def prepare(self, ask: Ask) -> str | None:
        try:
            return await self._render(ask)
        except Refusal as refusal:  # a gateway may pass on only what lies under /v1
            self._cannot_render = f"steps need {self.name} to render a prompt, and {refusal}"
            return None

    @property
    def why_no_steps(self) -> str | None:
        return self._cannot_render

    async def onward(self, ask: Ask) -> Reply:
        if (prompt := self._prompts.get(key := json.dumps(ask.messages))) is None:
            prompt = self._prompts[key] = await self._render(ask)
            if len(self._prompts) > RENDERINGS:
                del self._prompts[next(iter(self._prompts))]
        return await self._complete(prompt + ask.written, ask)

    async def _render(self, ask: Ask) -> str:
        raise NotImplementedError

    async def _complete(self, prompt: str, ask: Ask) -> Reply:
        raise NotImplementedError


class Vllm(Rendering):
    name = "vLLM"
    concurrency = 128
    neutral: ClassVar = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "presence_penalty": 0.0}

    async def _render(self, ask: Ask) -> str:
        named, post = {"model": self._model}, self._client.post
        tokens = await post("/tokenize", named | self._chat(ask), lambda reply: reply["tokens"])
        return await post("/detokenize", named | {"tokens": tokens}, lambda reply: reply["prompt"])

    async def _complete(self, prompt: str, ask: Ask) -> Reply:
        body = self._sampling(ask) | {"prompt": prompt, "add_special_tokens": False}
        return await self._client.post("completions", body, lambda reply: _read(reply, ask, "stop_reason"))


class LlamaCpp(Rendering):
    name = "llama.cpp"
    neutral: ClassVar = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}
    _ENDS: ClassVar[dict[str, End]] = {"word": "stop string", "eos": "finished", "limit": "cut off"}

    async def _render(self, ask: Ask) -> str:
        body = {"model": self._model} | self._chat(ask)
        return await self._client.post("/apply-template", body, lambda reply: reply["prompt"])

    async def _complete(self, prompt: str, ask: Ask) -> Reply:
        def read(reply: Any) -> Reply:
            piece = Piece(reply["content"] + reply["stopping_word"], self._ENDS[reply["stop_type"]])
            return Reply([piece], _usage(reply, "tokens_evaluated", "tokens_predicted"))

        body = self._sampling(ask) | {"prompt": prompt, "n_predict": ask.max_tokens}
        return await self._client.post("/completion", body, read)


class Transformers(Rendering):
    """It renders no prompt for a client, so steps need the model's tokenizer here. It leaves a stop string in."""

    name = "transformers serve"
    concurrency = 8

    @cached_property
    def _tokenizer(self) -> Any:
        from mullover.backends.embedded.checkpoint import load_tokenizer  # loads torch

        return load_tokenizer(self._model.partition("@")[0])

    @property
    def why_no_steps(self) -> str | None:
        try:
            return None if self._tokenizer.chat_template else f"{self._model} has no chat template"
        except InputError as error:
            return f"with {self.name}, steps need the model's tokenizer on this machine: {error}"

    async def prepare(self, ask: Ask) -> None:
        hot = ask._replace(messages=[{"role": "user", "content": "Hi"}], temperature=100, top_p=1, max_tokens=4)
        if await self.whole(hot._replace(seed=1)) == await self.whole(hot._replace(seed=2)):
            raise InputError(
                f"{self.name} gives the same text whatever the temperature, so no vote would mean anything; "
                "leave out --continuous-batching, or set do_sample in the model's generation_config.json"
            )

    def _sampling(self, ask: Ask) -> dict[str, Any]:
        # A temperature alone does not turn sampling on, and every sample would be the greedy one.
        settings = {"do_sample": ask.temperature > 0, "top_k": 0, "top_p": ask.top_p, "repetition_penalty": 1.0}
        return super()._sampling(ask) | {"generation_config": json.dumps(settings)}

    async def _render(self, ask: Ask) -> str:
        from mullover.backends.embedded.text import render_chat

        prompt, start = render_chat(self._tokenizer, ask.messages, ask.thinking), self._tokenizer.bos_token
        adds_start = self._tokenizer.encode("")[:1] == [self._tokenizer.bos_token_id]
        return prompt.removeprefix(start) if adds_start else prompt

    async def _complete(self, prompt: str, ask: Ask) -> Reply:
        body = self._sampling(ask) | {"prompt": prompt}
        (piece,), usage = await self._client.post("completions", body, lambda reply: _read(reply, ask))
        if ask.stop and ask.stop in piece.text:  # under continuous batching, it runs on past the stop string
            piece = Piece(piece.text.partition(ask.stop)[0] + ask.stop, "stop string")
        return Reply([piece], usage)


OWNERS = {"vllm": Vllm, "sglang": Sglang, "llamacpp": LlamaCpp, "openai": OpenAI, "system": OpenAI}


def recognise(server: Server, card: dict[str, Any]) -> type[Dialect]:
    """By the owner on the model's card, or else by the server's own list of its pages."""
    if dialect := OWNERS.get(str(card.get("owned_by"))):
        return dialect
    match server.look_up("/openapi.json"):
        case {"paths": {"/load_model": _}}:
            return Transformers
    return Dialect


def _read(reply: Any, ask: Ask, stop_field: str = "") -> Reply:
    pieces = []
    for choice in sorted(reply["choices"], key=lambda choice: choice.get("index", 0)):
        reason = choice["finish_reason"]
        if reason not in ENDS:
            raise ValueError(f"it ended with {reason!r}")  # such as an abort, which is no sample
        text = choice["text"] if "text" in choice else _with_thinking(choice["message"], reason == "length")
        if not isinstance(text, str):
            raise TypeError("its content is not text")
        if ask.stop and choice.get(stop_field) == ask.stop:
            pieces.append(Piece(text + ask.stop, "stop string"))
        else:
            pieces.append(Piece(text, ENDS[reason]))
    if not pieces:
        raise ValueError("it has no choices")
    return Reply(pieces, _usage(reply.get("usage") or {}, "prompt_tokens", "completion_tokens"))


def _with_thinking(message: dict[str, Any], cut_off: bool) -> str:
    thinking, content = message.get("reasoning_content") or message.get("reasoning"), message.get("content") or ""
    if not thinking:
        return content
    return THINK + thinking + (f"{THOUGHT}\n{content}" if content or not cut_off else "")


def _usage(counts: dict[str, Any], *names: str) -> Usage | None:
    match [counts.get(name) for name in names]:
        case [int(read), int(written)] if read + written > 0 and min(read, written) >= 0 and written < 1 << 24:
            return Usage.of(read, written)
    return None
