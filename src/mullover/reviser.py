"""`reviser.json` and its folder: a model that was tuned to revise, and the verifier of its attempts."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from mullover.backends.base import Backend
from mullover.backends.embedded.checkpoint import load_network
from mullover.backends.embedded.model import Model
from mullover.backends.embedded.proposer import EmbeddedProposer, embedded
from mullover.core.errors import InputError
from mullover.settings import Versioned
from mullover.storage.folder import SETTINGS
from mullover.verifiers.card import Owner

REVISER_CARD = "reviser.json"
WEIGHTS = "model"  # a PEFT folder, or a whole model's
JUDGE = "verifier"


class ReviserCard(Versioned):
    owner: Owner
    training: dict[str, Any] = Field(default_factory=dict)
    report: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (folder / SETTINGS).exists() and not (folder / REVISER_CARD).exists():
            raise InputError(f"{folder} holds no finished reviser; if training was stopped, run its command again")
        return cls.read(folder / REVISER_CARD)


def revising_proposer(weights: Path, base: EmbeddedProposer) -> EmbeddedProposer:
    """An adapter runs on the base model's own weights. Either way the reviser has a KV tree of its own."""
    if (weights / "adapter_config.json").exists():
        return base.revising_with(base.engine.model.adapted(weights))
    return base.revising_with(Model(load_network(str(weights), base.settings.device, base.settings.precision)))


def load_reviser(folder: Path, backend: Backend) -> EmbeddedProposer:
    base = embedded(backend, "a reviser")
    if problem := ReviserCard.load(folder).owner.mismatch(Owner.behind(base)):
        raise InputError(f"cannot use the reviser {folder}: {problem}")
    return revising_proposer(folder / WEIGHTS, base)
