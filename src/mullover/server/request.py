"""A chat request. Every parameter is honoured, passed on, or refused by name."""

from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mullover.core.conversation import Message
from mullover.server.limits import MAX_MESSAGES

EFFORTS = {"none": 1, "minimal": 1, "low": 4, "medium": 16, "high": 64, "xhigh": 256, "max": 1 << 16}
OURS = {"budget", "strategy", "confidence", "checkable", "progress"}
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
# Only another server can honour these, except at the values that ask for nothing.
PASSED_ON: dict[str, list[object]] = {
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "parallel_tool_calls": [True, False],
    "functions": [[]],
    "function_call": ["none", "auto"],
    "response_format": [{"type": "text"}],
}
IDLE: dict[str, list[object]] = {
    "n": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logit_bias": [{}],
    "logprobs": [False],
    "top_logprobs": [0],
    "store": [False],
    "modalities": [["text"]],
    "service_tier": ["auto", "default"],
}
LABELS = {"user", "metadata", "safety_identifier", "prompt_cache_key"}  # they ask nothing of the reply

Stop = Annotated[str, Field(min_length=1, max_length=256)]


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        kind = {401: "authentication", 429: "rate_limit"}.get(status, "invalid_request" if status < 500 else "server")
        self.status = status
        self.body = {"error": {"message": message, "type": f"{kind}_error", "param": param, "code": code}}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)


class Turn(_Strict):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[dict[str, Any]] | None = None

    def as_text(self) -> Message | None:
        """None for a tool's call or result, an image, or the like."""
        parts: list[dict[str, Any]]
        parts = self.content if isinstance(self.content, list) else [{"type": "text", "text": self.content}]
        extra = self.model_extra or {}
        is_text = all(part.get("type") == "text" and isinstance(part.get("text"), str) for part in parts)
        if self.role not in ROLES or not is_text or extra.get("tool_calls") or extra.get("function_call"):
            return None
        return Message(ROLES[self.role], "\n".join(part["text"] for part in parts).strip())


class StreamOptions(_Strict):
    include_usage: bool | None = None


class ChatRequest(_Strict):
    messages: list[Turn] = Field(min_length=1, max_length=MAX_MESSAGES)
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = Field(default=None, ge=-(1 << 63), lt=1 << 63)
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] | None = None
    max_tokens: int | None = Field(default=None, ge=1, le=1 << 24)
    max_completion_tokens: int | None = Field(default=None, ge=1, le=1 << 24)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    budget: int | None = Field(default=None, ge=1)
    strategy: str | None = Field(default=None, max_length=200)
    confidence: float | None = Field(default=None, gt=0, lt=1)
    checkable: bool | None = None  # overrules our guess
    progress: bool | None = None  # stream each solution and step as it is drawn

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            problem = error.errors()[0]
            param = str(problem["loc"][0]) if problem["loc"] else None
            where = ".".join(map(str, problem["loc"][: 3 if param == "messages" else 1])) or "the body"
            raise ApiError(400, f"{where}: {problem['msg']}", param) from None
        request.refuse_others(only=("n", "best_of"))  # nowhere may a request multiply its cost
        if request.progress and not request.stream:
            raise ApiError(400, "progress needs stream", "progress")
        return request

    def refuse_others(self, only: Collection[str] | None = None) -> None:
        for name, value in (self.model_extra or {}).items():
            is_idle = name in LABELS or name in PASSED_ON or value in (None, *IDLE.get(name, []))
            if not is_idle and (only is None or name in only):
                raise ApiError(400, f"mullover cannot honour {name[:80]}", name[:80], "unsupported_parameter")

    @cached_property
    def turns(self) -> list[Message]:
        return [message for turn in self.messages if (message := turn.as_text())]

    @property
    def for_upstream(self) -> str | None:
        """The parameter, if any, that only a remote proposer can honour."""
        extra = self.model_extra or {}
        for name, idle in PASSED_ON.items():
            if extra.get(name) not in (None, *idle):
                return name
        return "messages" if len(self.turns) < len(self.messages) or self.turns[-1].role != "user" else None

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []

    @property
    def sampling(self) -> dict[str, Any]:
        given = self.model_dump(include={"temperature", "top_p", "seed"})
        given["max_tokens"] = self.max_completion_tokens or self.max_tokens
        return {name: value for name, value in given.items() if value is not None}

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)
