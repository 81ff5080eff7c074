"""Turns whatever was passed as `--verifier` into a verifier for one proposer."""

import hashlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from mullover.backends.embedded.checkpoint import load_tokenizer
from mullover.backends.embedded.proposer import EmbeddedProposer
from mullover.backends.embedded.text import Prompter
from mullover.core.errors import InputError
from mullover.core.hashing import digest
from mullover.core.ports import Verifier
from mullover.study.folder import SETTINGS
from mullover.study.store import Store
from mullover.verifiers.card import BODY, CARD, HEAD, Card, Owner
from mullover.verifiers.features import StepStates
from mullover.verifiers.function import FunctionVerifier, ScoreFunction
from mullover.verifiers.public import load_public_prm
from mullover.verifiers.reward_model import OwnLayout, RewardModel, reading_engine
from mullover.verifiers.value_head import ValueHead, ValueNetwork

VerifierSource = str | Path | Verifier | ScoreFunction


def belongs(folder: Path, proposer: EmbeddedProposer) -> bool:
    return not Card.load(folder).owner.mismatch(Owner.behind(proposer))


def load_verifier(source: VerifierSource, proposer: EmbeddedProposer, store: Store | None) -> Verifier:
    if isinstance(source, Verifier):
        return source
    if callable(source):
        return FunctionVerifier(source)
    if (Path(source) / CARD).exists():
        return _load_trained(Path(source), proposer, store)
    if (Path(source) / SETTINGS).exists():
        raise InputError(f"{source} holds no finished verifier; if training was stopped, run its command again")
    return load_public_prm(str(source), proposer)


def step_states(
    proposer: EmbeddedProposer, store: Store | None, reader: str | None, layers: tuple[int, ...] = ()
) -> StepStates:
    """The proposer's own states, or those of a `reader` model that is given the text under the same task."""
    if reader is None:
        return StepStates(proposer.engine, proposer.prompter, store, layers, sees_earlier=proposer.revises)
    tokenizer = load_tokenizer(reader)
    return StepStates(reading_engine(reader, proposer), Prompter(tokenizer, proposer.task), store, layers, tokenizer)


def _load_trained(folder: Path, proposer: EmbeddedProposer, store: Store | None) -> Verifier:
    card = Card.load(folder)
    if problem := card.owner.mismatch(Owner.behind(proposer)):
        raise InputError(f"cannot use the verifier {folder}: {problem}")
    try:
        weights = load(saved := (folder / HEAD).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read {folder / HEAD}: {error}") from None
    head = hashlib.sha256(saved).hexdigest()

    if card.kind == "head":
        states = step_states(proposer, store, card.reader.name if card.reader else None, card.layers)
        if card.reader and card.reader.fingerprint != states.engine.model.fingerprint:
            raise InputError(f"cannot use the verifier {folder}: its reader {card.reader.name} has other weights now")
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
