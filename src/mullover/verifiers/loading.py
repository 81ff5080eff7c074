"""Loads a trained or a public verifier for one proposer."""

import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from transformers import AutoModel, AutoModelForCausalLM

from mullover.backends.base import Backend
from mullover.backends.embedded.checkpoint import load_tokenizer
from mullover.backends.embedded.proposer import EmbeddedProposer
from mullover.backends.embedded.text import Prompter
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.naming import portable
from mullover.core.ports import Verifier
from mullover.storage.folder import SETTINGS
from mullover.storage.store import Store
from mullover.verifiers.card import BODY, CARD, HEAD, Card, Owner
from mullover.verifiers.features import StepStates
from mullover.verifiers.public import load_public_prm
from mullover.verifiers.reward_model import OwnLayout, RewardModel, reading_engine
from mullover.verifiers.value_head import ValueHead, ValueNetwork


def mismatch(owner: Owner, proposer: Backend) -> str | None:
    """A server that goes by the name of the owner's own weights is taken to serve them."""
    found = Owner.behind(proposer)
    if found.model.is_served and not owner.model.is_served and found.model.name == owner.model.name:
        prompt = digest(Prompter(load_tokenizer(owner.model.name), proposer.task).template)
        found = found.model_copy(update={"model": owner.model, "prompt": prompt})
    return owner.mismatch(found)


def load_verifier(source: str | Path, proposer: Backend, store: Store | None = None) -> Verifier:
    if (Path(source) / CARD).exists():
        return _load_trained(Path(source), proposer, store)
    if (Path(source) / SETTINGS).exists():
        raise InputError(f"{source} holds no finished verifier; if training was stopped, run its command again")
    return load_public_prm(str(source), proposer)


def step_states(proposer: Backend, store: Store | None, reader: str | None, layers: tuple[int, ...] = ()) -> StepStates:
    """The proposer's own states, or those of a `reader` model that is given the text under the same task."""
    if reader is None:
        assert isinstance(proposer, EmbeddedProposer)
        return StepStates(proposer.engine, proposer.prompter, store, layers, sees_earlier=proposer.revises)
    # The served model itself is loaded whole, since its fingerprint takes in its head.
    is_served = proposer.settings.base_url and portable(reader) == portable(proposer.settings.model)
    kind = AutoModelForCausalLM if is_served else AutoModel
    tokenizer = load_tokenizer(reader)
    return StepStates(
        reading_engine(reader, proposer, kind), Prompter(tokenizer, proposer.task), store, layers, tokenizer
    )


def _load_trained(folder: Path, proposer: Backend, store: Store | None) -> Verifier:
    card = Card.load(folder)
    if problem := mismatch(card.owner, proposer):
        raise InputError(f"cannot use the verifier {folder}: {problem}")
    try:
        weights = load(saved := (folder / HEAD).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read {folder / HEAD}: {error}") from None
    head = hashlib.sha256(saved).hexdigest()

    if card.kind == "head":
        # A server shows no hidden states, so then its model reads each solution again here.
        reader = card.reader or (None if isinstance(proposer, EmbeddedProposer) else card.owner.model)
        states = step_states(proposer, store, reader.name if reader else None, card.layers)
        if reader and reader.fingerprint != states.engine.model.fingerprint:
            raise InputError(f"cannot use the verifier {folder}: its reader {reader.name} has other weights now")
        network = ValueNetwork(states.width)
        try:
            network.load_state_dict(weights)
        except RuntimeError:
            raise InputError(f"{folder / HEAD} does not hold this value head's weights; train it again") from None
        return ValueHead(states, network, digest(states.identity, head))

    body = str(folder / BODY)
    engine = reading_engine(body, proposer)
    weight, bias = (weights[name].to(engine.model.device) for name in ("weight", "bias"))
    return RewardModel(
        engine,
        OwnLayout(load_tokenizer(body), outcome_only=card.kind == "orm", sees_earlier=proposer.revises),
        lambda states: torch.addmv(bias, states.float(), weight[0]).sigmoid(),
        head_flops=2 * weight.numel(),
        identity=digest(engine.model.fingerprint, str(engine.model.dtype), card.kind, head),
    )
