"""`verifier.json`: what a trained verifier is, and what it belongs to."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from mullover.backends.base import SERVED, Backend
from mullover.core.hashing import digest
from mullover.settings import Checked, Versioned

CARD = "verifier.json"
HEAD = "head.safetensors"
BODY = "model"  # the folder of a PRM's or an ORM's fine-tuned layers

Kind = Literal["head", "prm", "orm"]


class Weights(Checked):
    name: str
    fingerprint: str

    @property
    def is_served(self) -> bool:
        return self.fingerprint.startswith(SERVED)

    def __str__(self) -> str:
        return f"{self.name} on a server" if self.is_served else self.name


class Owner(Checked):
    """A verifier learns how one model fares under one prompt. Anywhere else its scores would mislead."""

    model: Weights
    prompt: str  # a digest of the whole rendered prompt
    step_separator: str

    @classmethod
    def behind(cls, proposer: Backend) -> Self:
        return cls(
            model=Weights(name=proposer.settings.model, fingerprint=proposer.fingerprint),
            prompt=digest(proposer.template),
            step_separator=proposer.task.step_separator,
        )

    def mismatch(self, other: "Owner") -> str | None:
        if self.model.fingerprint != other.model.fingerprint:
            return f"it was trained for the weights of {self.model}, and those of {other.model} differ"
        if self.step_separator != other.step_separator:
            return f"it was trained on steps that end in {self.step_separator!r}, not {other.step_separator!r}"
        if self.prompt != other.prompt:
            return "it was trained under another prompt; pass the --task that it was trained with"
        return None


class Card(Versioned):
    kind: Kind
    owner: Owner
    layers: tuple[int, ...] = ()  # those that a value head reads
    reader: Weights | None = None  # the model whose states it reads, if not the owner's
    training: dict[str, Any] = Field(default_factory=dict)
    report: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.read(folder / CARD)
