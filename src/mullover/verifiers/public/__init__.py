"""Process reward models that others published, loaded without their code."""

from typing import Any, NamedTuple

import torch

from mullover.backends.base import Backend
from mullover.backends.embedded.checkpoint import fingerprint, load_config, load_tokenizer, reading
from mullover.core.hashing import digest
from mullover.core.solution import Solution, Step
from mullover.verifiers.public.families import FAMILIES, recognise, split_family
from mullover.verifiers.public.layouts import StepLayout
from mullover.verifiers.public.tensors import SavedTensors
from mullover.verifiers.reward_model import RewardModel, reading_engine

SPECIMEN = Solution((Step("a\n"), Step("b")))  # its tokens tell one chat template or tokenizer from another


class PublicPrm(NamedTuple):
    name: str
    family: str
    config: Any
    layout: StepLayout


def describe_prm(source: str) -> PublicPrm:
    """`source` is a hub name or a folder, with `family:` before it where the checkpoint does not tell."""
    family, name = split_family(source)
    config = load_config(name)
    with reading(name):
        family = family or recognise(name, config, SavedTensors(name))
    tokenizer = load_tokenizer(name)
    with reading(name):
        return PublicPrm(name, family, config.get_text_config(), FAMILIES[family].layout(tokenizer))


def load_public_prm(source: str, proposer: Backend) -> RewardModel:
    name, family, config, layout = describe_prm(source)
    with reading(name):  # before the body, so that a refusal does not wait for it
        head = FAMILIES[family].head(SavedTensors(name), config, layout)

    engine = reading_engine(name, proposer)
    model = engine.model
    head.to(model.device, torch.promote_types(model.dtype, torch.float32))
    identity = digest(
        model.fingerprint, str(model.dtype), family, fingerprint(head.parameters()), layout("q", SPECIMEN)
    )
    return RewardModel(engine, layout, head, head.flops, identity)
