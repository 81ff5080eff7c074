"""Pretrain a tiny Llama on fallible worked solutions: `python -m laboratory.pretrain --out DIR`."""

import argparse
import logging
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from laboratory.muon import Muon
from laboratory.problems import LEVELS, PRETRAINING, draw_problem
from laboratory.solutions import sound_lines, write_solution
from laboratory.tokenizer import MAX_POSITIONS, build_tokenizer

HEAD_SIZE = 32
CHECKING_WEIGHT = 0.3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    layers: int
    width: int
    top_level: int
    steps: int
    lines_per_batch: int
    learning_rate: float


FULL = Recipe(layers=3, width=96, top_level=max(LEVELS), steps=2800, lines_per_batch=96, learning_rate=4e-3)
LARGE = replace(FULL, layers=5, width=288)  # 14 times the parameters, and the very same batches
SMALL = Recipe(layers=2, width=64, top_level=2, steps=700, lines_per_batch=64, learning_rate=8e-3)


class Batch(NamedTuple):
    """Each field is [problems, tokens]. Padding is on the right, so no attention mask is needed."""

    ids: torch.Tensor
    in_solution: torch.Tensor
    sound: torch.Tensor  # whether every line finished so far is right


def pretrain(out: Path, recipe: Recipe = FULL, seed: int = 0, device: str = "cpu") -> Path:
    """Train a model, save it with its tokenizer as an ordinary Hugging Face folder, and return that folder."""
    out.mkdir(parents=True, exist_ok=True)
    rng, tokenizer = random.Random(seed), build_tokenizer()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model, checker = _build_model(recipe, tokenizer), torch.nn.Linear(recipe.width, 1)
    trained = torch.nn.ModuleList([model, checker]).to(device)
    optimizers = _build_optimizers(trained, recipe.learning_rate)
    schedules = [torch.optim.lr_scheduler.LambdaLR(o, lambda step: _pace(step / recipe.steps)) for o in optimizers]
    for step in range(recipe.steps):
        # One level a batch needs almost no padding.
        level = 1 + step % recipe.top_level
        batch = _draw_batch(rng, tokenizer, level, recipe.lines_per_batch // (level + 1))
        loss = _loss(model, checker, Batch(*(field.to(device) for field in batch)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if (step + 1) % (20 * recipe.top_level) == 0:
            log.info("step %d of %d: loss %.3f at level %d", step + 1, recipe.steps, loss.item(), level)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    return out


def _build_model(recipe: Recipe, tokenizer: PreTrainedTokenizerFast) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=recipe.width,
        intermediate_size=2 * recipe.width,
        num_hidden_layers=recipe.layers,
        num_attention_heads=recipe.width // HEAD_SIZE,
        max_position_embeddings=MAX_POSITIONS,
        initializer_range=0.06,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return LlamaForCausalLM(config)


def _build_optimizers(model: torch.nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, and AdamW for the embeddings and norms, which Muon does not suit."""
    matrices, others = [], []
    for name, parameter in model.named_parameters():
        (matrices if "_proj" in name else others).append(parameter)
    return [
        Muon(matrices, lr=learning_rate),
        torch.optim.AdamW(others, lr=learning_rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]


def _pace(progress: float) -> float:
    """The share of the learning rate in use: warm up, hold, then decay to zero over the second half."""
    return min(0.05 + progress / 0.02, 1.0, 2 * (1 - progress))


def _draw_batch(rng: random.Random, tokenizer: PreTrainedTokenizerFast, level: int, size: int) -> Batch:
    problems = [draw_problem(rng, level, PRETRAINING) for _ in range(size)]
    solutions = [write_solution(problem, rng) for problem in problems]
    texts = [f"{p.question}\n{solution}{tokenizer.eos_token}" for p, solution in zip(problems, solutions, strict=True)]
    ids = torch.tensor(tokenizer(texts, padding=True)["input_ids"])
    newlines = (ids == tokenizer.convert_tokens_to_ids("\n")).long()
    lines_ended = newlines.cumsum(dim=1)  # the question's line included
    return Batch(
        ids=ids,
        in_solution=(lines_ended > newlines) & (ids != tokenizer.pad_token_id),
        sound=lines_ended - 1 <= torch.tensor(list(map(sound_lines, problems, solutions)))[:, None],
    )


def _loss(model: LlamaForCausalLM, checker: torch.nn.Linear, batch: Batch) -> torch.Tensor:
    """Next-token loss on the solutions, plus the checker's loss at telling whether they have slipped yet.

    A large model's hidden states show whether its work is right. Next-token loss alone barely teaches that to a tiny
    one, which would leave a value head little to read. The checker is thrown away after training.
    """
    hidden = model.model(batch.ids, use_cache=False).last_hidden_state
    targets = batch.in_solution[:, 1:]
    writing = cross_entropy(model.lm_head(hidden[:, :-1][targets]), batch.ids[:, 1:][targets])
    verdicts = checker(hidden[batch.in_solution])[:, 0]
    checking = binary_cross_entropy_with_logits(verdicts, batch.sound[batch.in_solution].float())
    return writing + CHECKING_WEIGHT * checking


def main() -> None:
    parser = argparse.ArgumentParser(description="Pretrain the laboratory model.")
    parser.add_argument("--out", type=Path, required=True, help="folder for the model and its tokenizer")
    parser.add_argument("--small", action="store_true", help="a quick model for tests, which knows the easy levels")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    torch.set_num_threads(1)  # on matrices this small, threads stall each other as soon as one core is busy
    pretrain(arguments.out, SMALL if arguments.small else FULL, arguments.seed)


if __name__ == "__main__":
    main()
