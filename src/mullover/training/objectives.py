"""The three kinds of verifier as things to train: each gives a logit for some steps, against those steps' labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from mullover.backends.embedded.checkpoint import load_config, load_tokenizer, saving
from mullover.storage.folder import write_whole
from mullover.training.labels import Labelled
from mullover.training.loop import tunable
from mullover.training.recipe import Recipe
from mullover.verifiers.card import BODY, HEAD
from mullover.verifiers.reward_model import OwnLayout
from mullover.verifiers.value_head import ValueNetwork

PORTION_TOKENS = 2048
PORTION_SOLUTIONS = 512
CONTRAST = 8.0  # about one pair in eight is a right solution against a wrong one


class StepObjective:
    network: nn.Module

    def logits(self, examples: Sequence[Labelled]) -> list[Tensor]:
        """For each example, a logit for each of its last few steps: all of them, or for an ORM just one."""
        raise NotImplementedError

    def portions(self, examples: Sequence[Labelled]) -> Iterator[Sequence[Labelled]]:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        raise NotImplementedError

    def losses(self, examples: Sequence[Labelled]) -> Tensor:
        """Binary cross-entropy against soft labels, averaged within a solution so that no long one dominates."""
        return self.losses_of(self.logits(examples), examples)

    @staticmethod
    def losses_of(logits: list[Tensor], examples: Sequence[Labelled]) -> Tensor:
        counts = [len(row) for row in logits]
        labels = [label for example, count in zip(examples, counts, strict=True) for label in example.labels[-count:]]
        flat = torch.cat(logits).float()
        losses = binary_cross_entropy_with_logits(flat, flat.new_tensor(labels), reduction="none")
        return torch.segment_reduce(losses, "mean", lengths=torch.tensor(counts, device=flat.device))


class Contrasted:
    """An objective over whole questions, which also asks each right solution to outscore each wrong one.

    Cross-entropy alone is mostly met by telling easy questions from hard, which is of no use in choosing a solution.
    """

    def __init__(self, objective: StepObjective) -> None:
        self._objective, self.network = objective, objective.network

    def portions(self, questions: Sequence[list[Labelled]]) -> Iterator[Sequence[list[Labelled]]]:
        size = max(1, PORTION_SOLUTIONS // max(map(len, questions)))
        return (questions[start : start + size] for start in range(0, len(questions), size))

    def losses(self, questions: Sequence[list[Labelled]]) -> Tensor:
        examples, sizes = [example for question in questions for example in question], list(map(len, questions))
        logits = self._objective.logits(examples)
        entropies = torch.segment_reduce(
            self._objective.losses_of(logits, examples), "mean", lengths=torch.tensor(sizes)
        )
        last, labels = torch.stack([row[-1] for row in logits]), torch.tensor([e.labels[-1] for e in examples])
        better, worse = (torch.block_diag(*(part[:, None] > part for part in labels.split(sizes)))).nonzero().T
        owner = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))[better]
        contrasts = softplus(last[worse] - last[better]) * CONTRAST / torch.tensor(sizes)[owner] ** 2
        return entropies.index_add(0, owner, contrasts)


class HeadObjective(StepObjective):
    network: ValueNetwork

    def __init__(self, training: Sequence[Labelled], dropout: float) -> None:
        spaced = training[:: max(1, len(training) // 2000)]
        sample = torch.cat([_features(example) for example in spaced]).float()
        self.network = network = ValueNetwork(sample.shape[1], dropout=dropout)
        spread, center = torch.std_mean(sample, 0, correction=0)
        network.center.copy_(center)
        network.spread.copy_(spread.clamp(min=1e-3 * spread.mean().item() + 1e-12))

    def logits(self, examples: Sequence[Labelled]) -> list[Tensor]:
        # Solutions with equally many steps make one batch, with no padding to pay for.
        order = sorted(range(len(examples)), key=lambda index: len(examples[index].labels))
        rows: dict[int, Tensor] = {}
        for _, group in groupby(order, key=lambda index: len(examples[index].labels)):
            indices = list(group)
            features = torch.stack([_features(examples[index]) for index in indices])
            rows.update(zip(indices, self.network(features), strict=True))
        return [rows[index] for index in range(len(examples))]

    def portions(self, examples: Sequence[Labelled]) -> Iterator[Sequence[Labelled]]:
        return (examples[start : start + PORTION_SOLUTIONS] for start in range(0, len(examples), PORTION_SOLUTIONS))

    def save(self, folder: Path) -> None:
        write_whole(folder / HEAD, save(self.network.state_dict()))


class RewardObjective(StepObjective):
    """A PRM or an ORM: a pretrained body with a new linear head."""

    def __init__(self, base: str, recipe: Recipe, device: str, *, sees_earlier: bool) -> None:
        self.twin = partial(RewardObjective, base, recipe, device, sees_earlier=sees_earlier)
        config, dropout = load_config(base), recipe.optimization().dropout
        self.context: int = config.get_text_config().max_position_embeddings
        self._tokenizer = load_tokenizer(base)
        self.layout = OwnLayout(self._tokenizer, outcome_only=recipe.kind == "orm", sees_earlier=sees_earlier)
        self._adapted = bool(recipe.lora)
        body = tunable(base, device, AutoModel, recipe.lora, dropout)
        self._body, self._dropout = body, nn.Dropout(dropout)
        self._head = nn.Linear(config.get_text_config().hidden_size, 1, device=body.device)
        nn.init.zeros_(self._head.weight)
        self.network = nn.ModuleList([self._body, self._dropout, self._head])

    def length(self, example: Labelled) -> int:
        return len(self.layout(example.question, example.solution).tokens)

    def logits(self, examples: Sequence[Labelled]) -> list[Tensor]:
        readings = [self.layout(example.question, example.solution) for example in examples]
        # Padding comes last and attention is causal, so it needs no mask.
        tokens = pad_sequence([torch.tensor(tokens) for tokens, _ in readings], batch_first=True)
        states = self._body(input_ids=tokens.to(self._body.device), use_cache=False).last_hidden_state
        rows = [row for row, (_, marks) in enumerate(readings) for _ in marks]
        marked = states[rows, [mark for _, marks in readings for mark in marks]]
        return list(self._head(self._dropout(marked))[:, 0].split([len(marks) for _, marks in readings]))

    def portions(self, examples: Sequence[Labelled]) -> Iterator[Sequence[Labelled]]:
        ordered, start = sorted(examples, key=self.length, reverse=True), 0
        while start < len(ordered):
            size = max(1, PORTION_TOKENS // self.length(ordered[start]))
            yield ordered[start : (start := start + size)]

    def save(self, folder: Path) -> None:
        with saving(folder):
            (self._body.merge_and_unload() if self._adapted else self._body).save_pretrained(folder / BODY)
            self._tokenizer.save_pretrained(folder / BODY)
        write_whole(folder / HEAD, save(self._head.state_dict()))


def _features(example: Labelled) -> Tensor:
    assert example.features is not None
    return example.features.flatten(1)
