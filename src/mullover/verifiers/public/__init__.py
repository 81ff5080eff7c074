"""Process reward models that others published, loaded without their code."""

import torch

from mullover.backends.embedded.checkpoint import fingerprint, load_config, load_tokenizer, reading
from mullover.backends.embedded.proposer import EmbeddedProposer
from mullover.core.hashing import digest
from mullover.core.solution import Solution, Step
from mullover.verifiers.public.families import FAMILIES, recognise, split_family
from mullover.verifiers.public.tensors import SavedTensors
from mullover.verifiers.reward_model import RewardModel, reading_engine

SPECIMEN = Solution((Step("a\n"), Step("b")))  # its tokens tell one chat template or tokenizer from another


def load_public_prm(name: str, proposer: EmbeddedProposer) -> RewardModel:
    """`name` is a hub name or a folder, with `family:` before it where the checkpoint does not tell."""
    family, name = split_family(name)
    config, saved = load_config(name), SavedTensors(name)
    with reading(name):
        family = family or recognise(name, config, saved)
    tokenizer = load_tokenizer(name)
    with reading(name):  # before the body, so that a refusal does not wait for it
        layout = FAMILIES[family].layout(tokenizer)
        head = FAMILIES[family].head(saved, config.get_text_config(), layout)

    engine = reading_engine(name, proposer)
    model = engine.model
    head.to(model.device, torch.promote_types(model.dtype, torch.float32))
    identity = digest(
        model.fingerprint, str(model.dtype), family, fingerprint(head.parameters()), layout("q", SPECIMEN)
    )
    return RewardModel(engine, layout, head, head.flops, identity)
