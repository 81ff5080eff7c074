from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Cost:
    generations: float = 0
    proposer_tokens: int = 0
    verifier_tokens: int = 0
    flops: float | None = 0  # None where a server's model is of unknown size
    seconds: float = 0
    generated_tokens: int = 0  # those of the proposer's that it wrote

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.generations + other.generations,
            self.proposer_tokens + other.proposer_tokens,
            self.verifier_tokens + other.verifier_tokens,
            None if self.flops is None or other.flops is None else self.flops + other.flops,
            self.seconds + other.seconds,
            self.generated_tokens + other.generated_tokens,
        )


class Usage(NamedTuple):
    """Tokens, as a server counted them."""

    read: int
    written: int
    prompt: int  # of those read, one copy of the prompt

    @classmethod
    def of(cls, read: int, written: int) -> "Usage":
        return cls(read, written, read)


@dataclass(frozen=True, slots=True)
class Tariff:
    """What one model's work costs in FLOPs."""

    model: str
    per_token: int  # the layers' matrix products
    per_attended_token: int  # attention, for each earlier token
    per_output: int  # the head, wherever it is read
    window: int | None = None  # set if every layer attends to a sliding window

    def flops(self, position: int) -> int:
        attended = min(position + 1, self.window or position + 1)
        return self.per_token + self.per_attended_token * attended


def describe_flops(flops: float | None) -> str:
    if flops is None:
        return "FLOPs unknown"
    scale, prefix = next((unit for unit in [(1e15, "P"), (1e12, "T"), (1e9, "G")] if flops >= unit[0]), (1e6, "M"))
    return f"{flops / scale:,.1f} {prefix}FLOP"
